//! Makes a write in memory, so that a plan can be tried before it runs.

use super::resource::{Distribution, Lifecycle};
use super::{
    BucketEdit, Edit, Generated, NewDistribution, ProviderEdit, Removal, RoleEdit, SecretEdit,
    Upload,
};
use crate::model::documents::{DISCOVERY, DOCUMENTS};
use crate::model::inventory::{
    BlockFlags, Inventory, Listing, LiveBucket, LiveDistribution, LiveProvider, LiveRole,
    OLDEST_TLS, Object, RolePolicies, RoleSummary, Secret,
};
use crate::model::keys::local;
use crate::model::names::{AccessRef, Issuer, ProviderArn};
use crate::model::policy::{joined, trust};
use crate::model::{Fact, documents};

/// Stands in for what only AWS can tell.
const NEW_ID: &str = "ENEW";

/// An account as the writes so far have left it.
pub struct Played {
    pub inventory: Inventory,
    pub generated: Generated,
}

impl Played {
    pub fn new(inventory: Inventory) -> Self {
        Self {
            inventory,
            generated: Generated::default(),
        }
    }

    /// In another account, or else in the stack's own.
    pub fn apply_at(&mut self, account: Option<&str>, edit: &Edit) {
        let Some(account) = account else {
            return self.apply(edit);
        };
        match (self.inventory.guest_mut(account), edit) {
            (Some(guest), Edit::Provider(arn, edit)) => edit_provider(guest, arn, edit),
            (Some(guest), Edit::Role(name, edit)) => edit_role(guest, name, edit),
            (Some(guest), Edit::Remove(removal)) => remove(guest, removal),
            _ => {}
        }
    }

    pub fn apply(&mut self, edit: &Edit) {
        let inventory = &mut self.inventory;
        match edit {
            Edit::Bucket(bucket, edit) => edit_bucket(inventory.bucket_mut(&bucket.name), edit),
            Edit::PutObject(upload) => put_object(inventory, upload),
            Edit::TagObject { bucket, key, tags } => {
                if let Some(Fact::Present(object)) =
                    inventory.bucket_mut(&bucket.name).objects.get_mut(key)
                {
                    object.tags = Fact::Present(tags.clone());
                }
            }
            Edit::CreateAccess(_, kind) => {
                let access = AccessRef {
                    kind: *kind,
                    id: format!("{NEW_ID}{}", inventory.cloudfront.accesses.len()),
                };
                inventory.cloudfront.accesses.push(access.clone());
                self.generated.accesses.push(access);
            }
            Edit::CreateDistribution(wanted) => self.create_distribution(wanted),
            Edit::UpdateDistribution(wanted) => {
                if let Some(live) = wanted
                    .id
                    .as_ref()
                    .and_then(|id| distribution_mut(inventory, id))
                {
                    configure(live, wanted);
                }
            }
            Edit::TagDistribution { id, change, .. } => {
                if let Some(live) = distribution_mut(inventory, id) {
                    live.tags = live.tags.as_ref().map(|tags| change.applied_to(tags));
                }
            }
            Edit::Provider(arn, edit) => edit_provider(inventory, arn, edit),
            Edit::Role(name, edit) => edit_role(inventory, name, edit),
            Edit::Secret(_, edit) => edit_secret(&mut inventory.escrow, edit),
            Edit::WriteFile { path, content } => {
                inventory
                    .files
                    .insert(path.clone(), Fact::Present(content.clone().into()));
            }
            Edit::SaveKeyFiles {
                output, platform, ..
            } => {
                let saved = local::files_for(*platform)
                    .iter()
                    .map(|name| (output.join(name), Fact::Present(Vec::new())));
                inventory.files.extend(saved);
            }
            Edit::Cluster(edit) => edit.play(&mut inventory.cluster),
            Edit::Remove(removal) => remove(inventory, removal),
        }
    }

    fn create_distribution(&mut self, wanted: &Distribution) {
        let inventory = &mut self.inventory;
        let id = format!("{NEW_ID}{}", inventory.cloudfront.distributions.len());
        let mut live = LiveDistribution {
            arn: format!(
                "arn:aws:cloudfront::{}:distribution/{id}",
                inventory.account
            ),
            domain: Issuer::placeholder(inventory.cloudfront.distributions.len())
                .without_scheme()
                .into(),
            comment: wanted.stack.owner_key(),
            deployed: true,
            modified: inventory.time,
            origin_path: wanted.origin_path(),
            tags: Fact::Present(wanted.tagging.for_new()),
            id,
            ..LiveDistribution::default()
        };
        configure(&mut live, wanted);
        let provider = inventory.provider_arn(&Issuer::at(&live.domain));
        inventory
            .providers
            .insert(provider.issuer.clone(), Fact::Absent);
        self.generated.distribution = Some(NewDistribution {
            id: live.id.clone(),
            arn: live.arn.clone(),
            provider,
        });
        inventory.cloudfront.put(live);
    }
}

fn edit_bucket(live: &mut LiveBucket, edit: &BucketEdit) {
    match edit {
        BucketEdit::Create { .. } => {
            *live = LiveBucket {
                listings: [(String::new(), Fact::Present(Listing::default()))].into(),
                tags: Fact::Present(Default::default()),
                block: Fact::Present(BlockFlags::ALL),
                ..LiveBucket::missing()
            };
        }
        BucketEdit::Tags { all, .. } => live.tags = Fact::Present(all.clone()),
        BucketEdit::Block { flags, .. } => live.block = Fact::Present(*flags),
        BucketEdit::Policy { policy, .. } => live.policy = Fact::Present(policy.clone()),
        BucketEdit::EnableVersioning => live.versioning = Fact::Present(()),
        BucketEdit::ExpireOldVersions => change(&mut live.lifecycle, |ids| {
            ids.extend(DOCUMENTS.map(Lifecycle::rule_id))
        }),
        BucketEdit::LogTo(target) => {
            live.log_target = target.as_ref().map(ToString::to_string).into()
        }
    }
}

fn put_object(inventory: &mut Inventory, upload: &Upload) {
    let object = Object {
        cache_control: Some(documents::cache_control()),
        body: upload.body.clone().into(),
        etag: None,
        modified: Some(inventory.time),
        metadata: upload.metadata.clone(),
        tags: Fact::Present(upload.tags.clone()),
        public_acl: upload.has_public_acl.then_some(()).into(),
    };
    let bucket = inventory.bucket_mut(&upload.bucket.name);
    if let Some(Fact::Present(listing)) = bucket.listings.get_mut("")
        && !listing.keys.contains(&upload.key)
    {
        listing.keys.push(upload.key.clone());
    }
    bucket
        .objects
        .insert(upload.key.clone(), Fact::Present(object));
}

fn distribution_mut<'a>(
    inventory: &'a mut Inventory,
    id: &str,
) -> Option<&'a mut LiveDistribution> {
    inventory
        .cloudfront
        .distributions
        .iter_mut()
        .find(|live| live.id == id)
}

fn configure(live: &mut LiveDistribution, wanted: &Distribution) {
    let viewer = &wanted.viewer;
    live.enabled = true;
    live.origins = vec![wanted.folder.bucket.host()];
    live.access = wanted.access();
    live.aliases.extend(
        viewer
            .alias
            .clone()
            .filter(|alias| !live.aliases.contains(alias)),
    );
    if wanted.sets_path {
        live.origin_path = wanted.origin_path();
    }
    if let Some(certificate) = &viewer.certificate {
        live.certificate = Some(certificate.to_string());
        live.oldest_tls = OLDEST_TLS.into();
    }
    if !viewer.web_acl.is_kept() {
        live.web_acl = viewer.web_acl.value().map(ToString::to_string);
    }
    if viewer.has_root_object && live.root_object.is_empty() {
        live.root_object = DISCOVERY.into();
    }
}

fn edit_provider(inventory: &mut Inventory, arn: &ProviderArn, edit: &ProviderEdit) {
    let created = Some(inventory.time);
    match (
        inventory.providers.entry(arn.issuer.clone()).or_default(),
        edit,
    ) {
        (fact, ProviderEdit::Create { tags, audiences }) => {
            *fact = Fact::Present(LiveProvider {
                audiences: audiences.clone(),
                tags: tags.clone(),
                created,
            });
        }
        (Fact::Present(live), ProviderEdit::AddAudience(audience)) => {
            live.audiences.push(audience.clone())
        }
        (Fact::Present(live), ProviderEdit::Tags(change)) => {
            live.tags = change.applied_to(&live.tags)
        }
        _ => {}
    }
}

fn edit_role(inventory: &mut Inventory, name: &str, edit: &RoleEdit) {
    let time = inventory.time;
    match (
        inventory.roles.entry(name.to_lowercase()).or_default(),
        edit,
    ) {
        (
            fact,
            RoleEdit::Create {
                arn,
                description,
                trust,
                boundary,
                tags,
            },
        ) => {
            let summary =
                RoleSummary::described(arn.clone(), trust.clone(), Some(description), time);
            *fact = Fact::Present(LiveRole {
                summary,
                tags: tags.clone(),
                boundary: boundary.clone(),
                last_used: None,
            });
            *inventory.policies_mut(name) = RolePolicies::NONE;
        }
        (Fact::Present(live), RoleEdit::Trust(policy)) => {
            live.summary.providers = trust::providers(policy);
            live.summary.joins = joined::all_in(policy);
            live.summary.trust = policy.clone();
        }
        (Fact::Present(live), RoleEdit::Description(text)) => {
            live.summary.secret = None;
            live.summary.workload = crate::model::names::role::described_workload(text);
        }
        (Fact::Present(live), RoleEdit::Tags(change)) => live.tags = change.applied_to(&live.tags),
        (Fact::Present(live), RoleEdit::Boundary(boundary)) => live.boundary.clone_from(boundary),
        _ => edit_policies(inventory.policies_mut(name), name, edit),
    }
}

fn edit_policies(live: &mut RolePolicies, role: &str, edit: &RoleEdit) {
    match edit {
        RoleEdit::PutPolicy(name, policy) if name == role => {
            live.own = Fact::Present(policy.clone())
        }
        RoleEdit::DeletePolicy(name) if name == role => live.own = Fact::Absent,
        RoleEdit::PutPolicy(name, policy) => change(&mut live.others, |all| {
            drop(all.insert(name.clone(), policy.clone()))
        }),
        RoleEdit::DeletePolicy(name) => change(&mut live.others, |all| drop(all.remove(name))),
        RoleEdit::Attach(arn) => change(&mut live.attached, |all| all.extend([arn.clone()])),
        RoleEdit::Detach(arn) => change(&mut live.attached, |all| all.retain(|it| it != arn)),
        RoleEdit::Create { .. }
        | RoleEdit::Trust(_)
        | RoleEdit::Description(_)
        | RoleEdit::Tags(_)
        | RoleEdit::Boundary(_) => {}
    }
}

/// A collection that is unknown stays so.
fn change<T: Default>(fact: &mut Fact<T>, edit: impl FnOnce(&mut T)) {
    if fact.is_absent() {
        *fact = Fact::Present(T::default());
    }
    if let Fact::Present(all) = fact {
        edit(all);
    }
}

fn edit_secret(fact: &mut Fact<Secret>, edit: &SecretEdit) {
    let version = Some(NEW_ID.to_string());
    change(fact, |live| match edit {
        SecretEdit::Create { key, kms_arn, tags } => {
            *live = Secret {
                tags: tags.clone(),
                kms_key: kms_arn.clone(),
                version,
                key: key.clone(),
                ..Secret::default()
            };
        }
        SecretEdit::Restore => live.scheduled_for_deletion = false,
        SecretEdit::Encrypt(kms_key) => live.kms_key = Some(kms_key.clone()),
        SecretEdit::Value { key, .. } => (live.key, live.version) = (key.clone(), version),
        SecretEdit::Tags(change) => live.tags = change.applied_to(&live.tags),
    });
}

fn remove(inventory: &mut Inventory, removal: &Removal) {
    match removal {
        Removal::Role(name) => drop(inventory.roles.insert(name.to_lowercase(), Fact::Absent)),
        Removal::Provider(arn) => {
            drop(inventory.providers.insert(arn.issuer.clone(), Fact::Absent))
        }
        Removal::Secret { .. } => change(&mut inventory.escrow, |live| {
            live.scheduled_for_deletion = true
        }),
        Removal::SecretForGood(_) => inventory.escrow = Fact::Absent,
        Removal::Objects { bucket, keys, .. } => {
            let live = inventory.bucket_mut(&bucket.name);
            live.objects
                .extend(keys.iter().map(|key| (key.clone(), Fact::Absent)));
            if let Some(Fact::Present(listing)) = live.listings.get_mut("") {
                listing.keys.retain(|key| !keys.contains(key));
            }
        }
        Removal::Disabling(id) => {
            if let Some(live) = distribution_mut(inventory, id) {
                live.enabled = false;
            }
        }
        Removal::Distribution(id) => inventory
            .cloudfront
            .distributions
            .retain(|live| live.id != *id),
        Removal::Access { access, .. } => {
            inventory.cloudfront.accesses.retain(|live| live != access);
        }
        Removal::Bucket { bucket, .. } => {
            *inventory.bucket_mut(&bucket.name) = LiveBucket::missing()
        }
        Removal::File { path, .. } => drop(inventory.files.insert(path.clone(), Fact::Absent)),
    }
}
