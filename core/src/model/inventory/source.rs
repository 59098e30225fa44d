//! The bucket behind an issuer's URL, which need not be a stack's.

use super::{LiveProvider, RoleListing, RoleSummary};
use crate::model::Fact;
use crate::model::names::{Folder, Issuer, Platform};
use crate::model::policy::trust;

#[derive(Clone, Debug)]
pub struct IssuerBucket {
    pub folder: Folder,
    /// Whether anyone has a bucket of that name.
    pub bucket: Fact<()>,
}

/// A provider that is no stack's.
#[derive(Clone, Debug)]
pub struct Stray {
    pub provider: Fact<LiveProvider>,
    pub source: Option<IssuerBucket>,
}

impl Stray {
    /// Where they were not read, there are none.
    pub fn audiences(&self) -> &[String] {
        match &self.provider {
            Fact::Present(live) => &live.audiences,
            Fact::Absent | Fact::Unknown(_) => &[],
        }
    }

    /// Whether its tokens are a Kubernetes cluster's, and not Cognito's or a pipeline's, say.
    pub fn is_a_clusters(&self, issuer: &Issuer, roles: &RoleListing) -> bool {
        let names_service_accounts = |role: &RoleSummary| {
            let providers = role
                .providers
                .iter()
                .filter(|provider| provider.issuer == *issuer);
            providers
                .flat_map(|it| trust::listed(&role.trust, it, "sub"))
                .any(|subject| subject.starts_with("system:"))
        };
        issuer.host_and_path().0.starts_with("oidc.eks.")
            || self
                .audiences()
                .iter()
                .any(|audience| audience == Platform::OpenShift.audience())
            || self.source.is_some()
            || roles.trusting(issuer).any(names_service_accounts)
    }
}
