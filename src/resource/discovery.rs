//! The OIDC discovery document.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::object::{self, DISCOVERY, Documents, Edit, KEYS, Object};
use super::{Attempt, Diff, Permission, Phase, Resource, Scope};
use crate::aws::Aws;
use crate::model::error::Result;
use crate::model::json::many;
use crate::model::names::{ISSUER_URL_PLACEHOLDER, Issuer, ProviderArn};
use crate::model::{Fact, Late};

pub const LABEL: &str = "discovery document";
const ALGORITHMS: &str = "id_token_signing_alg_values_supported";

pub struct Discovery {
    pub documents: Documents,
    pub provider: Late<ProviderArn>,
    pub algorithms: Algorithms,
}

/// Those of the issuer's keys.
pub type Algorithms = BTreeSet<&'static str>;

pub fn document(issuer: &str, algorithms: &Algorithms) -> Value {
    json!({
        "issuer": issuer,
        "jwks_uri": format!("{issuer}/{KEYS}"),
        "response_types_supported": ["id_token"],
        "subject_types_supported": ["public"],
        ALGORITHMS: algorithms,
        "claims_supported": ["aud", "exp", "sub", "iat", "iss", "sub"],
    })
}

pub fn issuer_in(body: &[u8]) -> Option<Issuer> {
    parse(body)["issuer"].as_str()?.parse().ok()
}

/// The fields that are missing or wrong, with their right values. Other people's fields and values are fine.
pub fn faults(body: &[u8], issuer: &str, algorithms: &Algorithms) -> Vec<(String, Value)> {
    let live = parse(body);
    let is_right = |field: &str, wanted: &Value| match wanted.as_array() {
        Some(items) => live[field].is_array() && items.iter().all(|item| many(&live[field]).contains(item)),
        None => live[field] == *wanted,
    };
    let mut wanted = document(issuer, algorithms);
    // A key that another run has just added needs its algorithm still.
    let listed = many(&live[ALGORITHMS]).iter().filter_map(Value::as_str);
    wanted[ALGORITHMS] = listed.chain(algorithms.iter().copied()).collect::<BTreeSet<_>>().into_iter().collect();
    let fields = wanted.as_object().cloned().unwrap_or_default();
    fields.into_iter().filter(|(field, value)| !is_right(field, value)).collect()
}

fn parse(body: &[u8]) -> Value {
    serde_json::from_slice(body).unwrap_or_default()
}

impl Discovery {
    fn issuer(&self) -> String {
        self.provider.get().map_or(ISSUER_URL_PLACEHOLDER.into(), |provider| provider.issuer.to_string())
    }
}

impl Resource for Discovery {
    type Live = Fact<Object>;
    type Edit = Edit;
    const PHASE: Phase = Phase::Documents;

    fn label(&self) -> String {
        LABEL.into()
    }

    async fn observe(&self, aws: &Aws) -> Result<Fact<Object>> {
        object::read(aws, &self.documents.folder, DISCOVERY).await
    }

    fn diff(&self, live: &Fact<Object>) -> Diff<Edit> {
        let (body, issuer) = (live.present().map_or(&[][..], |object| &object.body), self.issuer());
        let gained =
            faults(body, &issuer, &self.algorithms).into_iter().map(|(field, value)| format!("+ {field}: {value}"));
        let lost =
            issuer_in(body).filter(|named| named.to_string() != issuer).map(|named| format!("- issuer: \"{named}\""));
        self.documents.diff(live, gained.chain(lost).collect())
    }

    async fn write(&self, attempt: Attempt<'_, Self>) -> Result<()> {
        let body = attempt.live.present().map_or(&[][..], |object| &object.body);
        let mut fields = parse(body).as_object().cloned().unwrap_or_default();
        fields.extend(faults(body, &self.provider.need()?.issuer.to_string(), &self.algorithms));
        self.documents
            .write(&attempt, DISCOVERY, attempt.live.present(), format!("{:#}\n", Value::Object(fields)), None)
            .await
    }

    fn permissions(&self, _: &Scope) -> Vec<Permission> {
        self.documents.permissions(DISCOVERY)
    }

    fn render(&self) -> Vec<(String, Value)> {
        vec![("02-openid-configuration".into(), document(&self.issuer(), &self.algorithms))]
    }

    fn check(&self) -> Option<(&'static str, String)> {
        Some((LABEL, "names the issuer".into()))
    }
}
