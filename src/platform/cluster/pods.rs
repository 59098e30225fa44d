//! When the API servers started, and which pods may still hold a token from before that.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::{Api, ListParams};

use super::{Cluster, pod_spec};
use crate::system::clock;
use credstrap_core::model::error::{Error, Result};
use credstrap_core::model::{Message, cluster, time};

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

    /// Each API server that is a pod, as OpenShift's and kubeadm's are, with the time from which it
    /// has run, if it runs.
    pub async fn api_server_starts(&self) -> Result<Vec<(String, Option<i64>)>> {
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
            .map(|pod| (pod.name_any(), start(pod)))
            .collect())
    }

    /// Refuses while any pod may hold a token for one of these audiences that it got no later than
    /// `switch`.
    pub async fn check_tokens_are_renewed(&self, switch: i64, audiences: &[String]) -> Result<()> {
        let (now, mut old) = (clock::now(), Vec::new());
        for pod in self.pods(None, "").await? {
            let until = pod
                .old_token_until(switch, audiences)
                .filter(|until| *until >= now);
            old.extend(until.map(|until| (until + 1, pod.full_name())));
        }
        let Some((last, _)) = old.iter().max() else {
            return Ok(());
        };
        let lines = old
            .iter()
            .map(|(until, pod)| format!("{pod}, until {}", time::rfc3339(*until)));
        let problem = format!(
            "these pods started before the switch at {}, and may hold old tokens:",
            time::rfc3339(switch)
        );
        Err(
            Error::refused(Message::new(problem).items(lines)).hint(format!(
                "run the same command again from {}, or delete these pods first",
                time::rfc3339(*last)
            )),
        )
    }
}
