//! The objects in a cluster, other than pods, that ask for a login to AWS.

use crate::model::names::{SecretRef, ServiceAccount};
use crate::model::policy::Policy;

#[derive(Clone, Debug)]
pub struct LiveRequest {
    pub secret: SecretRef,
    pub service_accounts: Vec<String>,
    pub is_provisioned: bool,
    /// The IAM user that the operator minted for it, and that user's inline policy.
    pub user: Option<(String, String)>,
    /// It names its role, and the operator writes its Secret from that.
    pub names_its_role: bool,
    /// It came with OpenShift, and not with an add-on.
    pub is_of_the_release: bool,
    /// `None` if its statements cannot be understood.
    pub policy: Option<Policy>,
}

/// An object whose controller requests a service account's token itself. Such a login needs neither
/// a pod of that account nor the webhook.
#[derive(Clone, Debug)]
pub struct TokenRequester {
    /// Its kind and name.
    pub object: String,
    pub account: ServiceAccount,
    /// `None` if the account's annotation names it.
    pub role: Option<String>,
    pub audience: Option<String>,
}
