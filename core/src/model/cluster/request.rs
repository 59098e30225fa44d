//! A CredentialsRequest for AWS, as a cluster has it.

use crate::model::names::SecretRef;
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
