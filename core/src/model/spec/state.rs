//! The state file: an index of what AWS holds, and the few settings that AWS cannot show.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Key, Settings, Shape, Spec};
use crate::model::keys::PrivateKey;
use crate::model::login::ProvedLogin;
use crate::model::names::{
    AccessRef, AccountAccess, Issuer, PolicyArn, ProviderArn, Region, RoleArn, SecretRef, Stack,
    StackName, is_account, made_of,
};
use crate::model::release::ReleaseVersion;

/// Each version only adds fields, so an earlier file reads as it is.
pub const FORMAT_VERSION: u64 = 4;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct State {
    pub version: u64,
    pub name: StackName,
    pub account: String,
    pub partition: String,
    pub region: Region,
    pub settings: Settings,
    pub resources: Resources,
    /// By ID, the other accounts that have roles of the stack.
    #[serde(default)]
    pub accounts: BTreeMap<String, AccountAccess>,
    pub rotation: Option<Rotation>,
    /// The latest one that ended a creating run.
    pub login: Option<ProvedLogin>,
    /// A copy of the provider's mark, for a run that cannot read that.
    pub release: Option<ReleaseVersion>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Resources {
    pub bucket: Option<String>,
    pub origin_access: Option<AccessRef>,
    pub distribution: Option<String>,
    /// Without `bucket`, this is someone else's provider, given to `create-iam-roles`.
    pub provider: Option<ProviderArn>,
    /// During a migration.
    pub other_issuer: Option<Issuer>,
    pub escrow: Option<String>,
    pub roles: BTreeMap<SecretRef, RoleRecord>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RoleRecord {
    pub arn: RoleArn,
    pub subjects: Vec<String>,
    /// Someone else's role, which is never written or deleted.
    pub supplied: bool,
    /// Of the role's own policy as last written; a live policy with another digest was edited by
    /// hand.
    pub policy_digest: Option<String>,
    /// The same for the policy of its extra permissions.
    pub extra_digest: Option<String>,
    /// The managed policies that credstrap attached, and so may detach.
    pub attached: BTreeSet<PolicyArn>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rotation {
    /// The published keys that `--finish` removes.
    pub old_kids: Vec<String>,
    /// The key that the operator's Secret held at the start. Only that one is ever deleted.
    pub replaced_kid: String,
    pub new_kid: Option<String>,
    /// Unix times at which a fresh token last carried another key, and first carried the new one.
    pub old_key_seen_at: Option<i64>,
    pub new_key_seen_at: Option<i64>,
}

impl State {
    /// Without the records that would make AWS reject a call; a run finds those resources again.
    /// `None` if the account or a setting is unusable, since nothing could stand in for those.
    pub fn usable(mut self) -> Option<Self> {
        let is_id = |id: &str| (1..=64).contains(&id.len()) && made_of(id, "");
        let is_role = |name: &str| (1..=64).contains(&name.len()) && made_of(name, "_+=,.@-");
        let resources = &mut self.resources;
        resources.distribution.take_if(|id| !is_id(id));
        resources.origin_access.take_if(|access| !is_id(&access.id));
        resources
            .roles
            .retain(|_, record| is_role(record.arn.name()));
        let is_typable = |key: &Key| {
            let read = |text: &String| Spec::default().value(*key).read(text.as_ref()).is_ok();
            key.shape() == Shape::Files || self.settings.texts(*key).iter().all(read)
        };
        let is_usable = is_account(&self.account)
            && self.partition == self.region.partition().id
            && Key::SETTINGS.iter().all(is_typable);
        is_usable.then_some(self)
    }

    /// Whether a login with this key through this issuer has worked.
    pub fn has_proved(&self, issuer: &Issuer, key: &PrivateKey) -> bool {
        self.login
            .as_ref()
            .is_some_and(|login| login.issuer == *issuer && login.kid == key.public.kid())
    }

    pub fn new(stack: &Stack, account: &str) -> Self {
        Self {
            version: FORMAT_VERSION,
            name: stack.name.clone(),
            account: account.into(),
            partition: stack.region.partition().id.into(),
            region: stack.region.clone(),
            settings: Settings::default(),
            resources: Resources::default(),
            accounts: BTreeMap::new(),
            rotation: None,
            login: None,
            release: None,
        }
    }
}
