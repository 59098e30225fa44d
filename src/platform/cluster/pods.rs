//! When the API servers started, and which pods may still hold a token from before that.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::{Api, ListParams};

use super::Cluster;
use crate::model::error::{Error, Result};
use crate::model::time;
use crate::system::clock;

const PAGE: u32 = 250;
const DEFAULT_TOKEN_SECONDS: i64 = 3600;
const LONGEST_RENEWAL_SECONDS: i64 = 24 * 3600;

impl Cluster {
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

    /// Refuses while any pod may hold a token for one of these audiences that it got no later than `switch`.
    pub async fn check_tokens_are_renewed(&self, switch: i64, audiences: &[String]) -> Result<()> {
        let (api, now) = (Api::<Pod>::all(self.client.clone()), clock::now());
        let (mut page, mut old) = (ListParams::default().limit(PAGE), Vec::new());
        loop {
            let pods = api.list(&page).await.map_err(self.failed("list pods"))?;
            for pod in &pods {
                let until = old_token_until(pod, switch, audiences).filter(|until| *until >= now);
                old.extend(until.map(|until| {
                    (
                        until + 1,
                        format!("{}/{}", pod.namespace().unwrap_or_default(), pod.name_any()),
                    )
                }));
            }
            page.continue_token = pods.metadata.continue_.filter(|token| !token.is_empty());
            if page.continue_token.is_none() {
                break;
            }
        }
        let Some((last, _)) = old.iter().max() else {
            return Ok(());
        };
        let lines: String = old
            .iter()
            .map(|(until, pod)| format!("\n  {pod}, until {}", time::rfc3339(*until)))
            .collect();
        Err(Error::refused(format!(
            "these pods started before the switch at {}, and may hold old tokens:{lines}",
            time::rfc3339(switch)
        ))
        .hint(format!(
            "run the same command again from {}, or delete these pods first",
            time::rfc3339(*last)
        )))
    }
}

/// The kubelet renews a token after 80% of its life, or after a day if that is sooner.
fn old_token_until(pod: &Pod, switch: i64, audiences: &[String]) -> Option<i64> {
    let volumes = pod
        .spec
        .iter()
        .flat_map(|spec| spec.volumes.iter().flatten());
    let sources = volumes
        .filter_map(|volume| volume.projected.as_ref()?.sources.as_ref())
        .flatten();
    let tokens = sources.filter_map(|source| source.service_account_token.as_ref());
    let for_aws = tokens.filter(|token| {
        token
            .audience
            .as_ref()
            .is_some_and(|it| audiences.contains(it))
    });
    let life = for_aws
        .map(|token| token.expiration_seconds.unwrap_or(DEFAULT_TOKEN_SECONDS))
        .max()?;
    (live_since(pod)? <= switch).then_some(switch + (life * 4 / 5).min(LONGEST_RENEWAL_SECONDS))
}

/// A restarted container keeps its pod's token, so the pod's start counts. A pending pod may have
/// its token already.
fn live_since(pod: &Pod) -> Option<i64> {
    let status = pod.status.as_ref();
    if matches!(
        status.and_then(|status| status.phase.as_deref()),
        Some("Succeeded" | "Failed")
    ) {
        return None;
    }
    let start = status
        .and_then(|status| status.start_time.as_ref())
        .or(pod.metadata.creation_timestamp.as_ref());
    start.map(|time| time.0.as_second())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pod_is_old_until_the_kubelet_must_have_renewed_its_token() {
        for (audience, life, started, phase, until) in [
            ("openshift", Some(3600), 900, "Running", Some(1000 + 2880)),
            ("openshift", None, 1000, "Pending", Some(1000 + 2880)),
            (
                "sts.amazonaws.com",
                Some(86_400),
                900,
                "Running",
                Some(1000 + 69_120),
            ),
            (
                "sts.amazonaws.com",
                Some(1_000_000),
                900,
                "Running",
                Some(1000 + 86_400),
            ),
            ("openshift", Some(3600), 1001, "Running", None),
            ("openshift", Some(3600), 900, "Succeeded", None),
            ("vault", Some(3600), 900, "Running", None),
        ] {
            let token = json!({"serviceAccountToken": {"audience": audience, "expirationSeconds": life, "path": "token"}});
            let spec = json!({"containers": [], "volumes": [{"name": "token", "projected": {"sources": [token]}}]});
            let pod = json!({"metadata": {}, "spec": spec, "status": {"phase": phase, "startTime": time::rfc3339(started)}});
            assert_eq!(
                old_token_until(
                    &serde_json::from_value(pod.clone()).unwrap(),
                    1000,
                    &crate::model::names::AUDIENCES.map(String::from)
                ),
                until,
                "{pod}"
            );
        }
    }
}
