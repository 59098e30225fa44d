//! The OIDC discovery document.

use serde_json::Value;

use super::object::{self, Documents, Edit};
use super::{Attempt, Diff, Permission, Phase, Resource, Scope};
use crate::aws::Aws;
use crate::model::documents::{self, Algorithms, DISCOVERY, discovery, discovery_faults, parse_discovery};
use crate::model::error::Result;
use crate::model::inventory::Object;
use crate::model::names::{ISSUER_URL_PLACEHOLDER, ProviderArn};
use crate::model::{Fact, Late};

pub const LABEL: &str = "discovery document";

pub struct Discovery {
    pub documents: Documents,
    pub provider: Late<ProviderArn>,
    pub algorithms: Algorithms,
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
        let gained = discovery_faults(body, &issuer, &self.algorithms)
            .into_iter()
            .map(|(field, value)| format!("+ {field}: {value}"));
        let lost = documents::issuer_in(body)
            .filter(|named| named.to_string() != issuer)
            .map(|named| format!("- issuer: \"{named}\""));
        self.documents.diff(live, gained.chain(lost).collect())
    }

    async fn write(&self, attempt: Attempt<'_, Self>) -> Result<()> {
        let body = attempt.live.present().map_or(&[][..], |object| &object.body);
        let mut fields = parse_discovery(body).as_object().cloned().unwrap_or_default();
        fields.extend(discovery_faults(body, &self.provider.need()?.issuer.to_string(), &self.algorithms));
        self.documents
            .write(&attempt, DISCOVERY, attempt.live.present(), format!("{:#}\n", Value::Object(fields)), None)
            .await
    }

    fn permissions(&self, _: &Scope) -> Vec<Permission> {
        self.documents.permissions(DISCOVERY)
    }

    fn render(&self) -> Vec<(String, Value)> {
        vec![("02-openid-configuration".into(), discovery(&self.issuer(), &self.algorithms))]
    }

    fn check(&self) -> Option<(&'static str, String)> {
        Some((LABEL, "names the issuer".into()))
    }
}
