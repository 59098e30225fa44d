//! The one list of an issuer's resources.

use super::{Home, Host, Located};
use crate::base::added::{Added, Addition};
use crate::base::error::Error;
use crate::base::keys::KeyChange;
use crate::base::names::{AccessKind, BucketName, BucketRef, CertificateArn, Folder, ProviderArn, Stack, WebAclArn};
use crate::base::tags::{Tagging, mark};
use crate::base::{Late, Seen, Setting};
use crate::resource::access_log::AccessLog;
use crate::resource::block::Block;
use crate::resource::bucket::Bucket;
use crate::resource::bucket_policy::{BucketPolicy, Principal};
use crate::resource::discovery::Discovery;
use crate::resource::distribution::{Distribution, ViewerSettings};
use crate::resource::key_set::KeySet;
use crate::resource::lifecycle::Lifecycle;
use crate::resource::object::Documents;
use crate::resource::origin_access::{self, OriginAccess};
use crate::resource::provider::Provider;
use crate::resource::retired_keys::RetiredKeys;
use crate::resource::versioning::Versioning;
use crate::resource::{Permission, Phase, Resources, Scope, allow, anything};

/// How the issuer should be.
pub struct IssuerSpec {
    pub home: Home,
    pub provider: Late<ProviderArn>,
    pub tagging: Tagging,
    /// What the provider has beside `tagging`.
    pub marks: Vec<(&'static str, Option<String>)>,
    pub has_escrow: bool,
    pub keys: KeyChange,
    pub hardening: Hardening,
}

#[derive(Clone, Default)]
pub struct Hardening {
    pub is_on: bool,
    pub access_log: Setting<BucketName>,
    pub web_acl: Setting<WebAclArn>,
    pub certificate: Option<CertificateArn>,
}

impl IssuerSpec {
    /// Returns the distribution too, whose deployment a run has to wait for.
    pub fn add_resources(&self, list: &mut Resources, located: &Located) -> Option<Distribution> {
        let (host, distribution) = (&self.home.host, self.distribution(located));
        let marked = self.tagging.clone().marked(mark::ESCROW.0, self.has_escrow.then_some(mark::ESCROW.1));
        if let Some(folder) = host.folder() {
            let mut documents = located.documents_of(host, folder, self.tagging.clone());
            if folder.bucket.is_own {
                self.add_bucket(list, located, &folder.bucket, marked.clone(), distribution.as_ref());
                // Our policy precedes them, unless it cannot be read.
                documents.may_rely_on_acls &= !host.is_managed() || located.policy.denial().is_some();
            }
            list.add(Discovery { documents: documents.clone(), provider: self.provider.clone() });
            located.add_key_resources(list, documents, &self.keys);
        }
        let place = (!host.is_own()).then(|| host.folder().map_or(mark::ELSEWHERE.into(), ToString::to_string));
        let marks = self.marks.iter().cloned().chain([(mark::DOCUMENTS, place)]);
        let tagging = marks.fold(marked, |tagging, (key, value)| tagging.marked(key, value.as_deref()));
        let tagging = tagging.listing(Added::default().with(Addition::Tag, self.tagging.user_keys()));
        list.add(Provider { stack: located.stack.name.clone(), arn: self.provider.clone(), tagging });
        distribution
    }

    fn add_bucket(
        &self,
        list: &mut Resources,
        located: &Located,
        bucket: &BucketRef,
        mut tagging: Tagging,
        distribution: Option<&Distribution>,
    ) {
        let (stack, host, is_hardened) = (&located.stack.name, &self.home.host, self.hardening.is_on);
        let (has_control, is_in_service) = (host.access() == Some(AccessKind::Control), located.in_service().is_some());
        if has_control {
            tagging = tagging.marked(mark::CONTROL.0, Some(mark::CONTROL.1));
        }
        list.add(Bucket { bucket: bucket.clone(), stack: stack.clone(), tagging });
        if !host.is_managed() {
            return;
        }
        list.add(Block { bucket: bucket.clone(), is_public: host.is_public(), is_in_service });
        let principal = match distribution {
            None => Principal::Anyone,
            Some(it) if has_control => Principal::Distribution(it.arn.clone()),
            Some(it) => Principal::Identity(it.access_id.clone()),
        };
        if let Some(it) = distribution {
            list.add(OriginAccess {
                stack: stack.clone(),
                kind: it.access_kind,
                id: it.access_id.clone(),
                replaces_identity: is_hardened,
            });
            list.add(it.clone());
        }
        let old_identity = located.accesses.iter().find(|it| has_control && it.kind == AccessKind::Identity);
        let (leaving, veto) = (old_identity.map(|it| it.id.clone()), located.policy_veto());
        list.add(BucketPolicy {
            bucket: bucket.clone(),
            principal,
            leaving,
            demands_tls: is_hardened,
            is_in_service,
            veto,
        });
        if is_hardened {
            list.add(Versioning(bucket.clone()));
            list.add(Lifecycle(bucket.clone()));
            old_identity.into_iter().for_each(|it| list.remove(Phase::OldAccess, origin_access::removal(it.clone())));
        }
        if !self.hardening.access_log.is_kept() {
            list.add(AccessLog { bucket: bucket.clone(), target: self.hardening.access_log.value().cloned() });
        }
    }

    fn distribution(&self, located: &Located) -> Option<Distribution> {
        let Host::CloudFront { folder, access } = &self.home.host else { return None };
        let live = self.home.issuer.as_ref().and_then(|issuer| located.distribution_of(issuer));
        let live = live.or(located.distributions.first().filter(|_| self.home.alias().is_some()));
        let made = live
            .and_then(|live| live.access.as_ref())
            .into_iter()
            .chain(&located.accesses)
            .find(|it| it.kind == *access);
        let (stack, access_id) = (located.stack.name.clone(), Late::new(made.map(|access| access.id.clone())));
        let Hardening { is_on, web_acl, certificate, .. } = self.hardening.clone();
        Some(Distribution {
            id: Late::new(live.map(|live| live.id.clone())),
            arn: Late::new(live.map(|live| live.arn.clone())),
            viewer: ViewerSettings {
                alias: self.home.alias().map(String::from),
                certificate,
                web_acl,
                has_root_object: is_on,
            },
            ..Distribution::new(stack, folder.clone(), *access, access_id, self.tagging.clone(), self.provider.clone())
        })
    }
}

impl Located {
    pub fn documents_of(&self, host: &Host, folder: &Folder, tagging: Tagging) -> Documents {
        let may_rely_on_acls = match (host, &self.policy) {
            _ if !folder.bucket.is_own => true,
            (Host::CloudFront { .. }, _) | (Host::Cdn(_), Seen::Present(_)) => false,
            (_, Seen::Present(policy)) => {
                !policy.grants().iter().any(|it| it.allows() && it.principal.as_deref() == Some("*"))
            }
            _ => true,
        };
        Documents { folder: folder.clone(), tagging, may_rely_on_acls }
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
    vec![
        // A public stack looks too, since a distribution of ours may be its issuer.
        allow("FindCloudFront", "cloudfront", "", anything()).and_if(
            stack.region.partition().has_cloudfront(),
            "ListDistributions ListCloudFrontOriginAccessIdentities",
        ),
        allow("FindProviders", "iam", "ListOpenIDConnectProviders", anything()),
        allow("ReadProviders", "iam", "GetOpenIDConnectProvider", [scope.arn("iam", "oidc-provider/*")]),
        allow("ListBuckets", "s3", "ListBucket", [stack.bucket().arn(), stack.regional_bucket(&scope.account).arn()]),
    ]
}
