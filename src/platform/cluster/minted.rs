//! What the cloud credential operator has provisioned with long-lived credentials, and making it
//! stop.

use kube::ResourceExt;
use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use serde_json::{Value, json};
use std::path::Path;

use super::{Cluster, has_status, text_in};
use credstrap_core::model::cluster::{LiveRequest, STATIC_KEYS};
use credstrap_core::model::error::Result;
use credstrap_core::model::json::texts;
use credstrap_core::model::manifests::role_in;
use credstrap_core::model::names::{Region, RoleArn, SecretRef, is_account};
use credstrap_core::model::policy::{Policy, entry};
use credstrap_core::model::source::{Field, Source};

const LAST_POLICY: &str = "cloudcredential.openshift.io/aws-policy-last-applied";

/// What a Secret shows of whose credentials it holds.
pub struct Credentials {
    pub account: Option<String>,
    /// Its ID, if the Secret holds static keys.
    pub access_key: Option<String>,
}

impl Cluster {
    /// Empty on a cluster that has no such kind.
    pub async fn requests(&self) -> Result<Vec<LiveRequest>> {
        match self
            .list(
                self.custom("cloudcredential.openshift.io", "CredentialsRequest"),
                "",
                request,
            )
            .await
        {
            Err(error) if has_status(&error, 404) => Ok(Vec::new()),
            listed => listed.map_err(self.failed("list the CredentialsRequests")),
        }
    }

    /// Such as `AWS` or `GCP`.
    pub async fn cloud(&self) -> Result<Option<String>> {
        let status = self.setting("Infrastructure").await?["status"].take();
        Ok(text(&status["platformStatus"]["type"]).or(text(&status["platform"])))
    }

    pub async fn region(&self) -> Result<Option<Region>> {
        let infrastructure = self.setting("Infrastructure").await?;
        Ok(
            text(&infrastructure["status"]["platformStatus"]["aws"]["region"])
                .and_then(|region| region.parse().ok()),
        )
    }

    /// The role in a shared VPC's account, through which the cluster writes its private zone.
    pub async fn private_zone_role(&self) -> Result<Option<String>> {
        let dns = ApiResource::from_gvk_with_plural(
            &GroupVersionKind::gvk("config.openshift.io", "v1", "DNS"),
            "dnses",
        );
        let live = Api::<DynamicObject>::all_with(self.client.clone(), &dns)
            .get_opt("cluster")
            .await;
        let live = live.map_err(self.failed("read the DNS `cluster`"))?;
        Ok(live.and_then(|it| text(&it.data["spec"]["platform"]["aws"]["privateZoneIAMRole"])))
    }

    async fn setting(&self, kind: &str) -> Result<Value> {
        let live = self
            .custom("config.openshift.io", kind)
            .get_opt("cluster")
            .await;
        Ok(live
            .map_err(self.failed(&format!("read the {kind} `cluster`")))?
            .map(|it| it.data)
            .unwrap_or_default())
    }

    /// The names of OLM's Subscriptions in a namespace.
    pub async fn subscriptions(&self, namespace: &str) -> Result<Vec<String>> {
        let kind = ApiResource::from_gvk(&GroupVersionKind::gvk(
            "operators.coreos.com",
            "v1alpha1",
            "Subscription",
        ));
        let api = Api::<DynamicObject>::namespaced_with(self.client.clone(), namespace, &kind);
        match self.list(api, "", |it| it.metadata.name).await {
            Err(error) if has_status(&error, 404) => Ok(Vec::new()),
            listed => {
                listed.map_err(self.failed(&format!("list the Subscriptions in {namespace}")))
            }
        }
    }

    /// `None` if there is no such Secret.
    pub async fn credentials_in(&self, name: &SecretRef) -> Result<Option<Credentials>> {
        Ok(self
            .secret(&name.namespace, &name.name)
            .await?
            .map(|secret| {
                let minted = secret
                    .annotations()
                    .get(LAST_POLICY)
                    .map(|text| Policy::parse(text).grants())
                    .unwrap_or_default();
                // The operator lets each user read itself.
                let users = minted
                    .iter()
                    .filter(|grant| grant.action.0 == "iam:GetUser")
                    .filter_map(|grant| grant.resource.as_deref());
                let of_user = users
                    .filter_map(|arn| arn.split(':').nth(4))
                    .find(|account| is_account(account));
                let role = text_in(&secret, "credentials").as_deref().and_then(role_in);
                Credentials {
                    account: of_user
                        .or(role.as_ref().map(RoleArn::account))
                        .map(String::from),
                    access_key: text_in(&secret, STATIC_KEYS[0]).map(|id| id.trim().into()),
                }
            }))
    }

    /// Returns whether that is a change.
    pub async fn set_manual_mode(&self) -> Result<bool> {
        let api = self.custom("operator.openshift.io", "CloudCredential");
        let live = api
            .get("cluster")
            .await
            .map_err(self.failed("read the CloudCredential `cluster`"))?;
        if live.data["spec"]["credentialsMode"] == "Manual" {
            return Ok(false);
        }
        let patch = Patch::Merge(json!({"spec": {"credentialsMode": "Manual"}}));
        api.patch("cluster", &PatchParams::default(), &patch)
            .await
            .map(|_| true)
            .map_err(self.failed("patch the CloudCredential `cluster`"))
    }
}

fn request(object: DynamicObject) -> Option<LiveRequest> {
    let (spec, status) = (&object.data["spec"], &object.data["status"]);
    let user = text(&status["providerStatus"]["user"]).map(|user| {
        let policy = text(&status["providerStatus"]["policy"]).unwrap_or(format!("{user}-policy"));
        (user, policy)
    });
    (spec["providerSpec"]["kind"] == "AWSProviderSpec").then_some(LiveRequest {
        secret: SecretRef {
            namespace: text(&spec["secretRef"]["namespace"])?,
            name: text(&spec["secretRef"]["name"])?,
        },
        service_accounts: texts(&spec["serviceAccountNames"]).collect(),
        policy: policy_of(&spec["providerSpec"]["statementEntries"]),
        is_provisioned: status["provisioned"] == true,
        user,
        names_its_role: text(&spec["providerSpec"]["stsIAMRoleARN"]).is_some(),
        is_of_the_release: object
            .annotations()
            .keys()
            .any(|key| key.starts_with("include.release.openshift.io/")),
    })
}

fn policy_of(entries: &Value) -> Option<Policy> {
    let text = entries.to_string();
    let mut source = Source::new(Path::new("the cluster"), &text);
    let documents = source.documents();
    let statements = entry::read_all(&mut source, &Field::root(documents.first()?))?;
    (!statements.is_empty()).then(|| entry::policy(&statements))
}

fn text(value: &Value) -> Option<String> {
    value.as_str().filter(|it| !it.is_empty()).map(String::from)
}
