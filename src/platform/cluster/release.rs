//! What a running cluster says of the releases that it could take: its shape, and its way to images.

use super::{Cluster, has_status, text_in};
use credstrap_core::model::error::{Error, Kind, Result, keep};
use credstrap_core::model::json::{many, texts};
use credstrap_core::model::release::{
    Capabilities, ClusterShape, GateSetting, Mirror, PullSecret, RegistryAccess,
};
use futures::try_join;
use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind};
use serde_json::Value;

const CONFIG: &str = "config.openshift.io";
const NAMESPACE: &str = "openshift-config";

impl Cluster {
    /// By what is asked of the cluster, and not by the gates of the release that it runs now.
    pub async fn shape(&self) -> Result<ClusterShape> {
        let (gate, version, infrastructure, requests) = try_join!(
            self.config("FeatureGate", "cluster"),
            self.config("ClusterVersion", "version"),
            self.infrastructure(),
            self.requests(),
        )?;
        let custom = |key: &str, is_on| -> Vec<_> {
            texts(&gate["spec"]["customNoUpgrade"][key])
                .map(|name| GateSetting { name, is_on })
                .collect()
        };
        let capabilities = |key: &str| texts(&version["status"]["capabilities"][key]).collect();
        let baseline = version["spec"]["capabilities"]["baselineCapabilitySet"].as_str();
        let overrides = many(&version["spec"]["overrides"]).iter();
        let unmanaged =
            overrides.filter(|it| it["kind"] == "CredentialsRequest" && it["unmanaged"] == true);
        Ok(ClusterShape {
            is_hosted: infrastructure.is_some_and(|it| it.is_hosted),
            feature_set: gate["spec"]["featureSet"]
                .as_str()
                .filter(|it| !it.is_empty())
                .map(String::from),
            custom_gates: [custom("enabled", true), custom("disabled", false)].concat(),
            capabilities: Capabilities::of_cluster(
                baseline,
                capabilities("enabledCapabilities"),
                capabilities("knownCapabilities"),
            ),
            unmanaged: unmanaged
                .filter_map(|it| {
                    Some(format!(
                        "{}/{}",
                        it["namespace"].as_str()?,
                        it["name"].as_str()?
                    ))
                })
                .collect(),
            requested: requests
                .into_iter()
                .filter(|it| it.is_of_the_release)
                .map(|it| it.secret)
                .collect(),
        })
    }

    /// Also returns why parts of it could not be read. The pull may well work without those.
    pub async fn registry_access(&self) -> (RegistryAccess, Vec<Error>) {
        let (pull_secret, digest_sets, policies, authorities) = futures::join!(
            self.pull_secret(),
            self.mirrors((CONFIG, "v1", "ImageDigestMirrorSet"), "imageDigestMirrors"),
            self.mirrors(
                (
                    "operator.openshift.io",
                    "v1alpha1",
                    "ImageContentSourcePolicy"
                ),
                "repositoryDigestMirrors"
            ),
            self.registry_authorities(),
        );
        let mut unread = Vec::new();
        let access = RegistryAccess {
            pull_secrets: Vec::from_iter(keep(&mut unread, pull_secret)),
            mirrors: [keep(&mut unread, digest_sets), keep(&mut unread, policies)].concat(),
            authorities: keep(&mut unread, authorities),
        };
        (access, unread)
    }

    /// Null if there is no such object.
    async fn config(&self, kind: &str, name: &str) -> Result<Value> {
        Ok(self
            .singleton(CONFIG, kind, name)
            .await?
            .map(|it| it.data)
            .unwrap_or_default())
    }

    async fn pull_secret(&self) -> Result<Option<PullSecret>> {
        let secret = self.secret(NAMESPACE, "pull-secret").await?;
        let parsed = secret
            .and_then(|it| text_in(&it, ".dockerconfigjson"))
            .map(|text| PullSecret::parse(&text));
        parsed
            .transpose()
            .map_err(|reason| Error::new(Kind::Cluster, format!("in the cluster, {reason}")))
    }

    async fn mirrors(
        &self,
        (group, version, kind): (&str, &str, &str),
        key: &str,
    ) -> Result<Vec<Mirror>> {
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
        let api = Api::<DynamicObject>::all_with(self.client.clone(), &resource);
        match self
            .list(api, "", |it| Some(Mirror::all_in(&it.data["spec"][key])))
            .await
        {
            Err(error) if has_status(&error, 404) => Ok(Vec::new()),
            listed => Ok(listed
                .map_err(self.failed(&format!("list the kind {kind}")))?
                .concat()),
        }
    }

    /// The install's additional trust bundle, and those that were added for registries later.
    async fn registry_authorities(&self) -> Result<Vec<String>> {
        let images = self.config("Image", "cluster").await?;
        let added = images["spec"]["additionalTrustedCA"]["name"]
            .as_str()
            .filter(|name| !name.is_empty());
        let mut bundles = Vec::new();
        for name in ["user-ca-bundle"].into_iter().chain(added) {
            let data = self
                .config_map(NAMESPACE, name)
                .await?
                .and_then(|map| map.data);
            bundles.extend(data.unwrap_or_default().into_values());
        }
        Ok(bundles)
    }
}
