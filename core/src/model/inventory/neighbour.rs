//! Another stack that the output directory's state or manifests name.

use crate::model::Fact;
use crate::model::keys::Jwks;
use crate::model::names::{Issuer, StackName};

#[derive(Clone, Debug)]
pub struct Neighbour {
    /// `None` if only a manifest names its issuer, and nothing shows whose that is.
    pub name: Option<StackName>,
    /// `None` if its creation stopped before it had a provider.
    pub issuer: Option<Issuer>,
    /// Whether IAM has its provider.
    pub provider: Fact<()>,
    pub keys: Fact<Jwks>,
}
