//! Reading the objects for which a controller requests a service account's token: cert-manager's
//! Issuers, and external-secrets' stores.

use kube::ResourceExt;
use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind};
use serde_json::Value;

use super::{Cluster, has_status};
use credstrap_core::model::cluster::TokenRequester;
use credstrap_core::model::error::{Kind, Result};
use credstrap_core::model::json::{many, texts};
use credstrap_core::model::names::ServiceAccount;

/// Where cert-manager looks for a ClusterIssuer's service account, unless a flag of its says otherwise.
const CERT_MANAGER: &str = "cert-manager";

struct Controller {
    group: &'static str,
    /// There is a cluster-wide kind too, whose name starts with `Cluster`.
    kind: &'static str,
    /// From an object's spec: each reference to a service account, with the role beside it.
    references: fn(&Value) -> Vec<(&Value, &Value)>,
}

const CONTROLLERS: [Controller; 2] = [
    Controller {
        group: "cert-manager.io",
        kind: "Issuer",
        references: |spec| {
            let zones = many(&spec["acme"]["solvers"])
                .iter()
                .map(|solver| &solver["dns01"]["route53"]);
            zones
                .map(|zone| {
                    (
                        &zone["auth"]["kubernetes"]["serviceAccountRef"],
                        &zone["role"],
                    )
                })
                .collect()
        },
    },
    Controller {
        group: "external-secrets.io",
        kind: "SecretStore",
        // The first role is the annotation's. One in the store is assumed after that.
        references: |spec| {
            vec![(
                &spec["provider"]["aws"]["auth"]["jwt"]["serviceAccountRef"],
                &Value::Null,
            )]
        },
    },
];

impl Cluster {
    /// Of one namespace, or of all.
    pub async fn token_requesters(&self, namespace: Option<&str>) -> Result<Vec<TokenRequester>> {
        let mut all = Vec::new();
        for controller in &CONTROLLERS {
            let Some(version) = self.preferred_version(controller.group).await? else {
                continue;
            };
            all.extend(
                self.requesters_of(controller, controller.kind, &version, namespace)
                    .await?,
            );
            match self
                .requesters_of(
                    controller,
                    &format!("Cluster{}", controller.kind),
                    &version,
                    None,
                )
                .await
            {
                // A namespace's admin may not list these, and does not own their logins.
                Err(denial) if denial.kind == Kind::Denied && namespace.is_some() => {}
                listed => all.extend(listed?),
            }
        }
        Ok(all)
    }

    /// `None` if the cluster has no such group. Anyone may ask this, whereas a list of a kind that
    /// does not exist can be denied.
    async fn preferred_version(&self, group: &str) -> Result<Option<String>> {
        let groups = self
            .client
            .list_api_groups()
            .await
            .map_err(self.failed("list the API groups"))?;
        let found = groups.groups.into_iter().find(|it| it.name == group);
        Ok(found
            .and_then(|it| it.preferred_version)
            .map(|it| it.version))
    }

    async fn requesters_of(
        &self,
        controller: &Controller,
        kind: &str,
        version: &str,
        namespace: Option<&str>,
    ) -> Result<Vec<TokenRequester>> {
        let resource =
            ApiResource::from_gvk(&GroupVersionKind::gvk(controller.group, version, kind));
        let api = match namespace {
            Some(namespace) => {
                Api::<DynamicObject>::namespaced_with(self.client.clone(), namespace, &resource)
            }
            None => Api::all_with(self.client.clone(), &resource),
        };
        match self
            .list(api, "", |object| {
                Some(requesters_in(controller, kind, &object))
            })
            .await
        {
            Err(error) if has_status(&error, 404) => Ok(Vec::new()),
            listed => Ok(listed
                .map_err(self.failed(&format!("list the {kind}s")))?
                .concat()),
        }
    }
}

fn requesters_in(
    controller: &Controller,
    kind: &str,
    object: &DynamicObject,
) -> Vec<TokenRequester> {
    let requester = |(reference, role): (&Value, &Value)| {
        let named = reference["namespace"].as_str().map(String::from);
        let namespace = object.namespace().or(named).unwrap_or(CERT_MANAGER.into());
        Some(TokenRequester {
            object: format!("{kind} {}", object.name_any()),
            account: ServiceAccount {
                namespace,
                name: reference["name"].as_str()?.into(),
            },
            role: role.as_str().map(String::from),
            audience: texts(&reference["audiences"]).next(),
        })
    };
    (controller.references)(&object.data["spec"])
        .into_iter()
        .filter_map(requester)
        .collect()
}
