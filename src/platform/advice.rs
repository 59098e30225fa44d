//! How a cluster is given an issuer, for people to do themselves.

use serde_json::json;

use crate::base::names::Issuer;

/// kubeadm's and k3s's.
const USUAL_ISSUER: &str = "https://kubernetes.default.svc.cluster.local";

pub fn patch_command(issuer: &Issuer) -> String {
    let patch = json!({"spec": {"serviceAccountIssuer": issuer}});
    format!("oc patch authentication.config.openshift.io cluster --type=merge -p '{patch}'\n")
}

/// The first issuer signs. Without the second, running pods would lose the API.
pub fn api_server_flags(issuer: &Issuer, previous: Option<&str>) -> String {
    let flag = |issuer: &str| format!("--service-account-issuer={issuer}\n");
    flag(&issuer.to_string()) + &flag(previous.unwrap_or(USUAL_ISSUER))
}
