//! How a cluster is given an issuer, for people to do themselves.

use serde_json::json;

use crate::model::ShellLine;
use crate::model::keys::local;
use crate::model::names::{Issuer, ProviderArn, RoleArn};
use crate::shell;

/// kubeadm's and k3s's.
const USUAL_ISSUER: &str = "https://kubernetes.default.svc.cluster.local";

/// kubeadm's.
pub const KEY_DIRECTORY: &str = "/etc/kubernetes/pki";

pub fn patch_command(issuer: &Issuer) -> String {
    let patch = json!({"spec": {"serviceAccountIssuer": issuer}});
    shell!(
        "oc patch authentication.config.openshift.io cluster --type=merge -p {}\n",
        patch
    )
    .text()
}

/// The first issuer signs. Without the second, running pods would lose the API.
pub fn api_server_flags(issuer: &Issuer, previous: Option<&str>) -> String {
    let flag = |issuer: &str| shell!("--service-account-issuer={}\n", issuer).text();
    flag(&issuer.to_string()) + &flag(previous.unwrap_or(USUAL_ISSUER))
}

/// For a key that credstrap has made. The API server's earlier `--service-account-key-file` has to
/// stay beside it.
pub fn key_flags() -> String {
    format!(
        "--service-account-signing-key-file={KEY_DIRECTORY}/{}\n--service-account-key-file={KEY_DIRECTORY}/{}\n",
        local::PRIVATE_FILE,
        local::PUBLIC_FILE
    )
}

pub fn subscription_line(role: &RoleArn) -> String {
    format!(
        "# For an OLM operator, under its Subscription's \
         spec.config.env:\n- {{name: ROLEARN, value: {}}}\n",
        json!(role)
    )
}

/// The masters go first: an API server signs with a new key only from its next start.
pub const RESTART_NODES: &str = "  oc adm wait-for-stable-cluster
  oc adm reboot-machine-config-pool mcp/master
  oc adm wait-for-node-reboot nodes -l node-role.kubernetes.io/master
  oc adm wait-for-stable-cluster
  oc adm reboot-machine-config-pool mcp/worker
  oc adm wait-for-node-reboot nodes --all
  oc adm wait-for-stable-cluster
";

/// Restarts the API servers alone, once they have been handed the operator's next key. It waits for
/// no other operator, since those cannot log in to AWS during a revocation. `reason` has to be new.
pub fn restart_api_servers(reason: &str) -> String {
    let public_key = |namespace: &str, secret: &str| {
        shell!(
            "\"$(oc -n {} get secret {} -o jsonpath='{{.data.service-account\\.pub}}')\"",
            namespace,
            secret
        )
    };
    let next = public_key(
        "openshift-kube-apiserver-operator",
        "next-bound-service-account-signing-key",
    );
    let active = public_key(
        "openshift-kube-apiserver",
        "bound-service-account-signing-key",
    );
    let patch = json!({"spec": {"forceRedeploymentReason": reason}});
    let lines = [
        "# Wait until the operator has handed the new key to \
         the API servers, and restart only them:"
            .into(),
        shell!("until [ {} = {} ]; do sleep 10; done", next, active).text(),
        shell!("oc patch kubeapiserver cluster --type=merge -p {}", patch).text(),
        "# Afterwards every older pod needs a new API token. \
         That comes by itself within 48 minutes, or"
            .into(),
        "# with a restart of the pod, as by: oc adm \
         reboot-machine-config-pool mcp/master mcp/worker"
            .into(),
    ];
    lines.map(|line: String| line + "\n").concat()
}

pub fn add_audience(provider: &ProviderArn, audience: &str) -> ShellLine {
    shell!(
        "aws iam add-client-id-to-open-id-connect-provider \
         --open-id-connect-provider-arn {} --client-id {}",
        provider,
        audience
    )
}
