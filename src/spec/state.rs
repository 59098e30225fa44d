//! The state file: an index of what AWS holds, and the few settings that AWS cannot show.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::Settings;
use crate::base::names::{AccessRef, PolicyArn, ProviderArn, Region, RoleArn, SecretRef, Stack, StackName};

/// Version 2 only adds fields, so a file of version 1 reads as it is.
pub(super) const FORMAT_VERSION: u64 = 2;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct State {
    pub version: u64,
    pub name: StackName,
    pub account: String,
    pub partition: String,
    pub region: Region,
    pub settings: Settings,
    pub resources: Resources,
    pub rotation: Option<Rotation>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Resources {
    pub bucket: Option<String>,
    pub origin_access: Option<AccessRef>,
    pub distribution: Option<String>,
    /// Without `bucket`, this is someone else's provider, given to `create-iam-roles`.
    pub provider: Option<ProviderArn>,
    pub escrow: Option<String>,
    pub roles: BTreeMap<SecretRef, RoleRecord>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RoleRecord {
    pub arn: RoleArn,
    pub subjects: Vec<String>,
    /// Someone else's role, which is never written or deleted.
    pub supplied: bool,
    /// Of the role's own policy as last written; a live policy with another digest was edited by hand.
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
    pub fn new(stack: &Stack, account: &str) -> Self {
        Self {
            version: FORMAT_VERSION,
            name: stack.name.clone(),
            account: account.into(),
            partition: stack.region.partition().id.into(),
            region: stack.region.clone(),
            settings: Settings::default(),
            resources: Resources::default(),
            rotation: None,
        }
    }
}
