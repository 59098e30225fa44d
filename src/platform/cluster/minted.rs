//! Reading what OpenShift says of its cloud and its credentials.

use kube::ResourceExt;
use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind};
use serde_json::Value;
use std::path::Path;

use super::{Cluster, UPGRADEABLE_TO, has_status};
use credstrap_core::model::cluster::{CloudCredential, Infrastructure, LiveRequest, Version};
use credstrap_core::model::error::Result;
use credstrap_core::model::json::{many, texts};
use credstrap_core::model::names::SecretRef;
use credstrap_core::model::policy::{Policy, entry};
use credstrap_core::model::source::{Field, Source};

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

    pub async fn infrastructure(&self) -> Result<Option<Infrastructure>> {
        let object = self
            .singleton("config.openshift.io", "Infrastructure", "cluster")
            .await?;
        Ok(object.map(|object| {
            let status = &object.data["status"];
            Infrastructure {
                is_hosted: status["controlPlaneTopology"] == "External",
                cloud: text(&status["platformStatus"]["type"]).or(text(&status["platform"])),
                region: text(&status["platformStatus"]["aws"]["region"])
                    .and_then(|region| region.parse().ok()),
            }
        }))
    }

    /// The history is newest first, and may start with an upgrade in progress.
    pub async fn version(&self) -> Result<Option<Version>> {
        let object = self
            .singleton("config.openshift.io", "ClusterVersion", "version")
            .await?;
        Ok(object.and_then(|object| {
            let completed = many(&object.data["status"]["history"])
                .iter()
                .find(|entry| entry["state"] == "Completed");
            completed?["version"].as_str()?.parse().ok()
        }))
    }

    pub async fn cloud_credential(&self) -> Result<Option<CloudCredential>> {
        let object = self
            .singleton("operator.openshift.io", "CloudCredential", "cluster")
            .await?;
        Ok(object.map(|object| CloudCredential {
            is_manual: object.data["spec"]["credentialsMode"] == "Manual",
            upgradeable_to: object.annotations().get(UPGRADEABLE_TO).cloned(),
        }))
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
}

fn request(object: DynamicObject) -> Option<LiveRequest> {
    let spec = &object.data["spec"];
    let status = &object.data["status"];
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
