//! What each resource's diff needs, beyond what finding the stack has read.

use super::{Reader, each, live_cluster, output};
use crate::platform::cluster::Cluster;
use crate::resource::role::read;
use crate::resource::{
    access_log, block, bucket, bucket_policy, distribution, kms, lifecycle, managed_policy, object,
    supplied_role, versioning,
};
use credstrap_core::model::Fact;
use credstrap_core::model::cluster::{Reading, Unanswered};
use credstrap_core::model::documents::{DISCOVERY, KEYS, RETIRED_KEYS};
use credstrap_core::model::error::Result;
use credstrap_core::model::inventory::{LiveBucket, LiveRole};
use credstrap_core::model::keys::Jwks;
use credstrap_core::model::names::BucketRef;
use credstrap_core::model::policy::{Policy, trust};
use credstrap_core::planner::resource::role::RoleFacts;
use credstrap_core::planner::resource::{
    Content, Distribution, Documents, Escrow, EscrowedKey, Marked, Resource, Resources, Role,
};
use credstrap_core::planner::{Edit, Write};
use std::collections::BTreeMap;

impl Reader<'_> {
    pub async fn resources(&self, resources: &Resources, cluster: Option<&Cluster>) -> Result<()> {
        let mut by_account: BTreeMap<_, Vec<_>> = BTreeMap::new();
        resources.0.iter().for_each(|listed| {
            by_account
                .entry(listed.account.as_deref())
                .or_default()
                .push(listed)
        });
        each(by_account, async |(account, all)| match account {
            Some(account) => self.resources_in(account, &all).await,
            None => {
                each(all, async |listed| {
                    self.resource(&listed.resource, cluster).await
                })
                .await
            }
        })
        .await
    }

    pub(super) async fn resource(
        &self,
        resource: &Resource,
        cluster: Option<&Cluster>,
    ) -> Result<()> {
        let aws = self.aws;
        match resource {
            Resource::Bucket(it) => {
                self.setting(
                    &it.bucket,
                    |live| &mut live.tags,
                    bucket::read_tags(aws, &it.bucket),
                )
                .await
            }
            Resource::Block(it) => {
                self.setting(
                    &it.bucket,
                    |live| &mut live.block,
                    block::read(aws, &it.bucket),
                )
                .await
            }
            Resource::BucketPolicy(it) => self.bucket_policy(&it.bucket).await,
            Resource::Versioning(it) => {
                self.setting(
                    &it.0,
                    |live| &mut live.versioning,
                    versioning::read(aws, &it.0),
                )
                .await
            }
            Resource::Lifecycle(it) => {
                self.setting(
                    &it.0,
                    |live| &mut live.lifecycle,
                    lifecycle::read(aws, &it.0),
                )
                .await
            }
            Resource::AccessLog(it) => {
                self.setting(
                    &it.bucket,
                    |live| &mut live.log_target,
                    access_log::read(aws, &it.bucket),
                )
                .await
            }
            Resource::Discovery(it) => {
                self.documents(resource, &it.documents, DISCOVERY, None)
                    .await
            }
            Resource::KeySet(it) => {
                let retired = it.change.adds_to(&Jwks::default()).then_some(RETIRED_KEYS);
                self.documents(resource, &it.documents, KEYS, retired).await
            }
            Resource::RetiredKeys(it) => {
                self.documents(
                    resource,
                    &it.documents,
                    RETIRED_KEYS,
                    (!it.kids.is_empty()).then_some(KEYS),
                )
                .await
            }
            Resource::Distribution(it) => self.distribution(it).await,
            Resource::Provider(it) => {
                self.providers(Vec::from_iter(it.arn.clone().map(|arn| arn.issuer)))
                    .await
            }
            Resource::Marks(it) => self.marked(&it.on).await,
            Resource::Escrow(it) => self.secret_and_its_key(it).await,
            Resource::Role(it) => self.role_and_policies(it).await,
            Resource::Cutoff(it) => self.other_policies(it.role.name()).await,
            Resource::Release(it) => self.role_if_unread(&it.role).await,
            Resource::TrustEdit(it) => self.trust(&it.role, |before| it.after(before)).await,
            Resource::Join(it) => self.trust(it.arn.name(), |before| it.after(before)).await,
            Resource::SuppliedRole(it) => {
                let simulation = supplied_role::simulate_all(aws, it).await?;
                self.record()
                    .simulations
                    .insert((it.arn.clone(), it.purpose.clone()), simulation);
                Ok(())
            }
            Resource::ManagedPolicy(it) => {
                let policy = managed_policy::read(aws, &it.0).await?;
                self.record().managed_policies.insert(it.0.clone(), policy);
                Ok(())
            }
            Resource::Annotation(it) => {
                self.in_cluster(Reading::Annotations(it.account.clone()), cluster)
                    .await
            }
            Resource::InCluster(it) => {
                let diff = it.diff_with(&self.so_far().cluster);
                match diff {
                    Err(Unanswered::Unread(reading)) => self.in_cluster(reading, cluster).await,
                    _ => Ok(()),
                }
            }
            // No private key goes into an inventory. The job has looked at this one.
            Resource::TextFile(it) if matches!(it.content, Content::PrivateKey(_)) => Ok(()),
            Resource::TextFile(it) => {
                output::read_file(&mut self.record(), &it.path);
                Ok(())
            }
            Resource::RetiredRecord(it) => {
                output::read_file(&mut self.record(), &it.path);
                Ok(())
            }
            Resource::KeyFiles(it) => output::find_key_files(&mut self.record(), &it.output),
            Resource::OriginAccess(_) | Resource::ReleaseMark(_) | Resource::Removal(_) => Ok(()),
        }
    }

    pub(super) async fn bucket_policy(&self, bucket: &BucketRef) -> Result<()> {
        self.setting(
            bucket,
            |live| &mut live.policy,
            bucket_policy::read(self.aws, bucket),
        )
        .await
    }

    /// Makes `read` only if the setting has not been asked for.
    pub(super) async fn setting<T>(
        &self,
        bucket: &BucketRef,
        slot: impl Fn(&mut LiveBucket) -> &mut Fact<T>,
        read: impl Future<Output = Result<Fact<T>>>,
    ) -> Result<()> {
        if slot(self.record().bucket_mut(&bucket.name)).is_unasked() {
            let fact = Box::pin(read).await?;
            *slot(self.record().bucket_mut(&bucket.name)) = fact;
        }
        Ok(())
    }

    /// The resource's document, then another that it depends on, and its ACL if an upload could
    /// drop that.
    async fn documents(
        &self,
        resource: &Resource,
        place: &Documents,
        name: &str,
        other: Option<&str>,
    ) -> Result<()> {
        let folder = &place.folder;
        let key = place.folder.key(name);
        let unread_other = other.filter(|other| self.so_far().document(folder, other).is_unasked());
        each([name].into_iter().chain(unread_other), async |name| {
            self.document(folder, name).await
        })
        .await?;
        let is_uploaded = || {
            let is_upload = |write: &Write| matches!(write.edit, Edit::PutObject(_));
            resource.diff(&self.so_far()).writes.iter().any(is_upload)
        };
        // A removal writes the list of retired keys before the key set. So before an upload the
        // list is read last, and no removal can slip in between.
        if let Some(other) = unread_other.filter(|_| is_uploaded()) {
            self.document_again(folder, other).await?;
        }
        if place.may_rely_on_acls
            && self.so_far().document(folder, name).is_present()
            && is_uploaded()
        {
            let acl = object::read_public_acl(self.aws, &folder.bucket, &key).await?;
            if let Some(Fact::Present(object)) = self
                .record()
                .bucket_mut(&folder.bucket.name)
                .objects
                .get_mut(&key)
            {
                object.public_acl = acl;
            }
        }
        Ok(())
    }

    async fn distribution(&self, wanted: &Distribution) -> Result<()> {
        let Some(id) = &wanted.id else { return Ok(()) };
        // No listing shows the root object.
        if self.so_far().cloudfront.distribution(id).is_some() && !wanted.viewer.has_root_object {
            return Ok(());
        }
        let mut live = distribution::get_in_full(self.aws, id).await?;
        if let Some(untagged) = live {
            live = distribution::with_tags(self.aws, untagged).await?;
        }
        let cloudfront = &mut self.record().cloudfront;
        match live {
            Some(live) => cloudfront.put(live),
            None => cloudfront.distributions.retain(|gone| gone.id != *id),
        }
        Ok(())
    }

    async fn secret_and_its_key(&self, wanted: &Escrow) -> Result<()> {
        if self.so_far().escrow.is_unasked() {
            self.escrow(!matches!(wanted.key, EscrowedKey::Any)).await?;
        }
        if let Some(key) = wanted.kms_key.value() {
            let live = kms::read(self.aws, key).await;
            self.record().kms_keys.insert(key.clone(), live);
        }
        Ok(())
    }

    async fn marked(&self, resource: &Marked) -> Result<()> {
        match resource {
            Marked::Provider(arn) => return self.providers(vec![arn.issuer.clone()]).await,
            Marked::Secret(_) if self.so_far().escrow.is_unasked() => {
                self.escrow_if_in_reach(false).await
            }
            Marked::Secret(_) => {}
            Marked::Bucket(it) => {
                return self
                    .setting(it, |live| &mut live.tags, bucket::read_tags(self.aws, it))
                    .await;
            }
            Marked::Role(name) => return self.role_if_unread(name).await,
        }
        Ok(())
    }

    async fn role_and_policies(&self, role: &Role) -> Result<()> {
        let name = role.name();
        self.role_if_unread(name).await?;
        let needs = |need: fn(&Role, &RoleFacts<'_>) -> bool| {
            RoleFacts::of(&self.so_far(), name).is_ok_and(|live| need(role, &live))
        };
        if self.so_far().is_our_role(name) {
            if role.policy.is_some() {
                self.own_policy(name).await?;
            }
            if needs(Role::needs_other_policies) {
                self.other_policies(name).await?;
            }
            if needs(Role::needs_attachments) {
                self.attachments(name).await?;
            }
        }
        if needs(Role::needs_trust_limit) {
            self.trust_limit().await;
        }
        Ok(())
    }

    async fn trust(&self, role: &str, edited: impl Fn(&Policy) -> Policy) -> Result<()> {
        self.role_if_unread(role).await?;
        let outgrows_default =
            |live: &LiveRole| edited(&live.summary.trust).size() > trust::DEFAULT_LIMIT;
        if self.so_far().role(role).shows(outgrows_default) {
            self.trust_limit().await;
        }
        Ok(())
    }

    async fn trust_limit(&self) {
        let limit = read::trust_limit(self.aws).await;
        self.record().trust_limit = limit;
    }

    async fn in_cluster(&self, reading: Reading, cluster: Option<&Cluster>) -> Result<()> {
        if let Some(cluster) = cluster {
            let learned = Box::pin(live_cluster::read(cluster, reading)).await;
            learned(&mut self.record().cluster);
        }
        Ok(())
    }
}
