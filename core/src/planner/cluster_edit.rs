//! One write to the cluster. The executor makes it there, and `play` makes it in memory.

use crate::model::Fact;
use crate::model::cluster::{LiveCluster, NextKey, SecretManifest, Version};
use crate::model::inventory::LostIssuer;
use crate::model::names::{Issuer, RoleArn, SecretRef, ServiceAccount};

#[derive(Clone)]
pub enum ClusterEdit {
    SetIssuer(Issuer),
    SetManualMode,
    SetUpgradeableTo(Version),
    CreateSecret(SecretManifest),
    /// One write merges the manifest in, and takes the `dropped` keys out.
    PatchSecret {
        manifest: SecretManifest,
        dropped: Vec<String>,
    },
    MarkAsKeepingStaticKeys(SecretRef),
    /// The operator then makes another.
    DiscardNextKey(NextKey),
    /// It starts a rollout. `entries` are the key's in the ConfigMap of this version.
    RemoveBoundKey {
        kid: String,
        entries: Vec<String>,
        resource_version: Option<String>,
    },
    NoteLoss(LostIssuer),
    ForgetLoss,
    /// Without a role, it removes the annotation.
    Annotate(ServiceAccount, Option<RoleArn>),
}

impl ClusterEdit {
    /// Makes the write in memory. What an operator does in answer to it is left to a wait.
    pub(super) fn play(&self, cluster: &mut LiveCluster) {
        match self {
            Self::SetIssuer(issuer) => cluster.issuer = Fact::Present(issuer.to_string()),
            Self::SetManualMode => {
                change(&mut cluster.cloud_credential, |live| live.is_manual = true)
            }
            Self::SetUpgradeableTo(version) => {
                change(&mut cluster.cloud_credential, |live| {
                    live.upgradeable_to = Some(version.to_string())
                });
            }
            Self::CreateSecret(manifest) => {
                cluster.secrets.insert(
                    manifest.name.clone(),
                    Fact::Present(manifest.summary.clone()),
                );
            }
            Self::PatchSecret { manifest, dropped } => {
                if let Some(secret) = cluster.secrets.get_mut(&manifest.name) {
                    change(secret, |live| {
                        *live = live.merged_with(&manifest.summary, dropped)
                    });
                }
            }
            Self::MarkAsKeepingStaticKeys(name) => {
                if let Some(secret) = cluster.secrets.get_mut(name) {
                    change(secret, |live| live.mark_as_keeping_static_keys());
                }
            }
            Self::DiscardNextKey(_) => cluster.next_key = Fact::Absent,
            Self::RemoveBoundKey { kid, .. } => {
                change(&mut cluster.bound_keys, |live| {
                    live.kids.retain(|_, its| its != kid)
                });
            }
            Self::NoteLoss(lost) => cluster.noted_loss = Fact::Present(lost.clone()),
            Self::ForgetLoss => cluster.noted_loss = Fact::Absent,
            Self::Annotate(account, role) => {
                let role = role.as_ref().map(ToString::to_string);
                if let Some(annotations) = cluster.annotations.get_mut(account) {
                    change(annotations, |live| live.role = role);
                }
            }
        }
    }
}

fn change<T>(fact: &mut Fact<T>, edit: impl FnOnce(&mut T)) {
    if let Fact::Present(live) = fact {
        edit(live);
    }
}
