//! The one list of an issuer's resources.

use super::{Home, Host, Located};
use crate::base::added::{Added, Addition};
use crate::base::error::Error;
use crate::base::keys::KeyChange;
use crate::base::names::{AccessKind, ProviderArn, Stack};
use crate::base::tags::{Tagging, mark};
use crate::base::{Late, Seen};
use crate::resource::block::Block;
use crate::resource::bucket::Bucket;
use crate::resource::bucket_policy::{BucketPolicy, Principal};
use crate::resource::discovery::Discovery;
use crate::resource::distribution::Distribution;
use crate::resource::key_set::KeySet;
use crate::resource::object::Documents;
use crate::resource::origin_access::OriginAccess;
use crate::resource::provider::Provider;
use crate::resource::retired_keys::RetiredKeys;
use crate::resource::{Permission, Resources, Scope, allow, anything};

/// How the issuer should be.
pub struct IssuerSpec {
    pub home: Home,
    pub provider: Late<ProviderArn>,
    pub tagging: Tagging,
    pub has_escrow: bool,
    pub keys: KeyChange,
}

impl IssuerSpec {
    /// Returns the distribution too, whose deployment a run has to wait for.
    pub fn add_resources(&self, list: &mut Resources, located: &Located) -> Option<Distribution> {
        let (stack, host) = (located.stack.name.clone(), &self.home.host);
        let (bucket, is_in_service) = (host.folder().bucket.clone(), located.in_service().is_some());
        let marked = self.tagging.clone().marked(mark::ESCROW.0, self.has_escrow.then_some(mark::ESCROW.1));
        let mut on_bucket = marked.clone();
        if host.access() == Some(AccessKind::Control) {
            on_bucket = on_bucket.marked(mark::CONTROL.0, Some(mark::CONTROL.1));
        }
        let distribution = self.distribution(located);
        let principal = match (host, &distribution) {
            (Host::Cdn(_), _) => None,
            (_, None) => Some(Principal::Anyone),
            (_, Some(it)) if it.access_kind == AccessKind::Identity => Some(Principal::Identity(it.access_id.clone())),
            (_, Some(it)) => Some(Principal::Distribution(it.arn.clone())),
        };
        let mut documents = located.documents_of(host, self.tagging.clone());
        // Our policy precedes them, unless it cannot be read.
        documents.may_rely_on_acls &= principal.is_none() || located.policy.denial().is_some();

        list.add(Bucket { bucket: bucket.clone(), stack: stack.clone(), tagging: on_bucket });
        if principal.is_some() {
            list.add(Block { bucket: bucket.clone(), is_public: host.is_public(), is_in_service });
        }
        if let Some(distribution) = &distribution {
            list.add(OriginAccess {
                stack: stack.clone(),
                kind: distribution.access_kind,
                id: distribution.access_id.clone(),
            });
            list.add(distribution.clone());
        }
        if let Some(principal) = principal {
            list.add(BucketPolicy { bucket, principal, is_in_service, veto: located.policy_veto() });
        }
        list.add(Discovery { documents: documents.clone(), provider: self.provider.clone() });
        located.add_key_resources(list, documents, &self.keys);
        let added = Added::default().with(Addition::Tag, self.tagging.user_keys());
        list.add(Provider { stack, arn: self.provider.clone(), tagging: marked.listing(added) });
        distribution
    }

    fn distribution(&self, located: &Located) -> Option<Distribution> {
        let Host::CloudFront { folder, access } = &self.home.host else { return None };
        let live = self.home.issuer.as_ref().and_then(|issuer| located.distribution_of(issuer));
        let made = live.and_then(|live| live.access.as_ref()).or(located.accesses.iter().find(|it| it.kind == *access));
        let (stack, access_id) = (located.stack.name.clone(), Late::new(made.map(|access| access.id.clone())));
        Some(Distribution {
            id: Late::new(live.map(|live| live.id.clone())),
            arn: Late::new(live.map(|live| live.arn.clone())),
            ..Distribution::new(stack, folder.clone(), *access, access_id, self.tagging.clone(), self.provider.clone())
        })
    }
}

impl Located {
    pub fn documents_of(&self, host: &Host, tagging: Tagging) -> Documents {
        let may_rely_on_acls = match (host, &self.policy) {
            (Host::CloudFront { .. }, _) | (Host::Cdn(_), Seen::Present(_)) => false,
            (_, Seen::Present(policy)) => {
                !policy.grants().iter().any(|it| it.allows() && it.principal.as_deref() == Some("*"))
            }
            _ => true,
        };
        Documents { folder: host.folder().clone(), tagging, may_rely_on_acls }
    }

    pub fn add_key_resources(&self, list: &mut Resources, documents: Documents, change: &KeyChange) {
        list.add(RetiredKeys { documents: documents.clone(), kids: change.retire.clone() });
        list.add(KeySet { documents, change: change.clone() });
    }

    fn policy_veto(&self) -> Option<Error> {
        let other = self.other_distributions.first()?;
        let message = format!(
            "the bucket policy of {} would have to change, but the distribution {} ({}) reads the bucket and is not ours",
            self.bucket.name, other.id, other.domain
        );
        Some(Error::refused(message).hint("have its owners point it elsewhere, or choose another --name"))
    }
}

/// What [`super::locate`] needs beyond each resource's own permissions.
pub fn discovery_permissions(stack: &Stack, scope: &Scope) -> Vec<Permission> {
    let providers =
        [&stack.bucket().host(), "*.cloudfront.net"].map(|host| scope.arn("iam", &format!("oidc-provider/{host}")));
    vec![
        // A public stack looks too, since a distribution of ours may be its issuer.
        allow("FindCloudFront", "cloudfront", "", anything()).and_if(
            stack.region.partition().has_cloudfront(),
            "ListDistributions ListCloudFrontOriginAccessIdentities",
        ),
        allow("FindProviders", "iam", "ListOpenIDConnectProviders", anything()),
        allow("ReadProviders", "iam", "GetOpenIDConnectProvider", providers),
    ]
}
