//! Reading pods, the API servers' among them.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::{Api, ListParams};

use super::{Cluster, pod_spec};
use credstrap_core::model::cluster;
use credstrap_core::model::cluster::ApiServer;
use credstrap_core::model::error::Result;

impl Cluster {
    /// Of one namespace or of all, and by a field selector if that is not empty.
    pub async fn pods(&self, namespace: Option<&str>, fields: &str) -> Result<Vec<cluster::Pod>> {
        let listed = self
            .list(self.api(namespace), fields, |pod: Pod| {
                Some(pod_spec::read(&pod))
            })
            .await;
        listed.map_err(self.failed("list pods"))
    }

    pub async fn api_servers(&self) -> Result<Vec<ApiServer>> {
        let mut pods = Vec::new();
        for (namespace, label) in [
            ("openshift-kube-apiserver", "apiserver=true"),
            ("kube-system", "component=kube-apiserver"),
        ] {
            let listed = Api::<Pod>::namespaced(self.client.clone(), namespace)
                .list(&ListParams::default().labels(label))
                .await;
            pods.extend(listed.map_err(self.failed("list the API servers' pods"))?);
        }
        // A node's reboot restarts the container, and keeps the pod.
        let start = |pod: &Pod| {
            let containers = pod.status.as_ref()?.container_statuses.as_ref()?;
            let running = containers
                .iter()
                .find(|it| it.name == "kube-apiserver")?
                .state
                .as_ref()?
                .running
                .as_ref()?;
            Some(running.started_at.as_ref()?.0.as_second())
        };
        Ok(pods
            .iter()
            .map(|pod| ApiServer {
                name: pod.name_any(),
                started: start(pod),
            })
            .collect())
    }
}
