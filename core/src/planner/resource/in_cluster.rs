//! How an object in the cluster should be.

use super::Converge;
use crate::model::change::{Action, Detail, Place};
use crate::model::cluster::{
    Answer, KEEP_STATIC, LiveCluster, STATIC_KEYS, SecretManifest, SecretSummary, Version,
};
use crate::model::inventory::{Inventory, LostIssuer};
use crate::model::names::{Issuer, SecretRef};
use crate::planner::{ClusterEdit, Diff, Edit, Phase, Write};

pub const NEXT_KEY: &str = "next-bound-service-account-signing-key";
pub const BOUND_KEYS: &str = "bound-sa-token-signing-certs";
pub const RECOVERY_NOTE: &str = "credstrap-recovery";

#[derive(Clone)]
pub enum InCluster {
    Issuer(Issuer),
    ManualMode,
    UpgradeableTo(Version),
    Secret(Box<SecretManifest>, OtherKeys),
    /// This Secret remembers that it keeps its static keys.
    KeepsStaticKeys(SecretRef),
    /// The operator's next key is not the one of this kid.
    NextKeyOtherThan(String),
    /// The API servers' next revision does not accept the key of this kid.
    WithoutBoundKey(String),
    /// `None` once the recovery is over.
    RecoveryNote(Option<LostIssuer>),
}

/// What becomes of the keys in a live Secret that its manifest lacks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OtherKeys {
    /// They stay, but static credentials give way to a role.
    Stay,
    Go,
}

impl OtherKeys {
    /// The keys that applying `wanted` takes out of `live`.
    pub fn dropped(self, live: &SecretSummary, wanted: &SecretSummary) -> Vec<String> {
        let gives_way = |key: &str| wanted.role.is_some() && STATIC_KEYS.contains(&key);
        let others = live.keys().filter(|key| !wanted.has_key(key));
        others
            .filter(|key| self == Self::Go || gives_way(key))
            .cloned()
            .collect()
    }
}

impl InCluster {
    /// Fails as `Unread` until the object has been read.
    pub fn diff_with(&self, cluster: &LiveCluster) -> Answer<Diff> {
        Ok(match self {
            Self::Issuer(issuer) if !cluster.has_issuer(issuer)? => {
                let gained = Detail::gain(format!("serviceAccountIssuer {issuer}"));
                update(ClusterEdit::SetIssuer(issuer.clone()), [gained])
            }
            Self::ManualMode if !cluster.cloud_credential()?.is_manual => update(
                ClusterEdit::SetManualMode,
                [Detail::gain("credentialsMode Manual")],
            ),
            Self::UpgradeableTo(version)
                if cluster.cloud_credential()?.upgradeable_to != Some(version.to_string()) =>
            {
                update(
                    ClusterEdit::SetUpgradeableTo(*version),
                    [Detail::gain(format!("upgradeable to {version}"))],
                )
            }
            Self::Secret(manifest, others) => {
                secret_diff(manifest, *others, cluster.secret(&manifest.name)?)
            }
            Self::KeepsStaticKeys(name)
                if cluster
                    .secret(name)?
                    .is_some_and(|live| !live.keeps_static_keys()) =>
            {
                let gained = Detail::gain(format!("annotation {KEEP_STATIC}"));
                update(ClusterEdit::MarkAsKeepingStaticKeys(name.clone()), [gained])
            }
            Self::NextKeyOtherThan(kid) => {
                match cluster.next_key()?.filter(|next| next.public.kid() == *kid) {
                    Some(next) => delete(ClusterEdit::DiscardNextKey(next.clone())),
                    None => Diff::default(),
                }
            }
            Self::WithoutBoundKey(kid) => bound_key_diff(kid, cluster)?,
            Self::RecoveryNote(wanted) => match (wanted, cluster.noted_loss()?) {
                (Some(lost), None) => Diff::create(write(ClusterEdit::NoteLoss(lost.clone()))),
                (Some(lost), Some(noted)) if noted != lost => {
                    update(ClusterEdit::NoteLoss(lost.clone()), [])
                }
                (None, Some(_)) => delete(ClusterEdit::ForgetLoss),
                _ => Diff::default(),
            },
            Self::Issuer(_)
            | Self::ManualMode
            | Self::UpgradeableTo(_)
            | Self::KeepsStaticKeys(_) => Diff::default(),
        })
    }
}

fn secret_diff(manifest: &SecretManifest, others: OtherKeys, live: Option<&SecretSummary>) -> Diff {
    let wanted = &manifest.summary;
    let gained = wanted
        .role
        .iter()
        .map(|role| Detail::gain(format!("role {role}")));
    let Some(live) = live else {
        return Diff::create(write(ClusterEdit::CreateSecret(manifest.clone())).details(gained));
    };
    let dropped = others.dropped(live, wanted);
    if dropped.is_empty() && live.has_all_of(wanted) {
        return Diff::default();
    }
    let mut details = Vec::new();
    if live.role != wanted.role && wanted.has_key("credentials") {
        details.extend(gained);
        details.extend(
            live.role
                .iter()
                .map(|role| Detail::loss(format!("role {role}"))),
        );
    }
    details.extend(dropped.iter().map(|key| Detail::loss(format!("key {key}"))));
    update(
        ClusterEdit::PatchSecret {
            manifest: manifest.clone(),
            dropped,
        },
        details,
    )
}

fn bound_key_diff(kid: &str, cluster: &LiveCluster) -> Answer<Diff> {
    let live = cluster.bound_keys()?;
    let entries: Vec<_> = live
        .kids
        .into_iter()
        .filter(|(_, its)| its == kid)
        .map(|(entry, _)| entry)
        .collect();
    if entries.is_empty() {
        return Ok(Diff::default());
    }
    let edit = ClusterEdit::RemoveBoundKey {
        kid: kid.into(),
        entries,
        resource_version: live.resource_version,
    };
    Ok(update(edit, [Detail::loss(format!("key {kid}"))]))
}

fn write(edit: ClusterEdit) -> Write {
    Write::new(Edit::Cluster(Box::new(edit)))
}

fn update(edit: ClusterEdit, details: impl IntoIterator<Item = Detail>) -> Diff {
    Diff::default().with(write(edit).details(details))
}

fn delete(edit: ClusterEdit) -> Diff {
    Diff {
        whole: Some(Action::Delete),
        ..update(edit, [])
    }
}

impl Converge for InCluster {
    fn phase(&self) -> Phase {
        Phase::Manifests
    }

    fn label(&self) -> String {
        match self {
            Self::Issuer(_) => "Authentication cluster".into(),
            Self::ManualMode | Self::UpgradeableTo(_) => "CloudCredential cluster".into(),
            Self::Secret(manifest, _) => format!("Secret {}", manifest.name),
            Self::KeepsStaticKeys(name) => {
                format!("Secret {name}")
            }
            Self::NextKeyOtherThan(_) => format!("Secret {NEXT_KEY}"),
            Self::WithoutBoundKey(_) => format!("ConfigMap {BOUND_KEYS}"),
            Self::RecoveryNote(_) => format!("ConfigMap {RECOVERY_NOTE}"),
        }
    }

    fn diff(&self, inventory: &Inventory) -> Diff {
        self.diff_with(&inventory.cluster)
            .unwrap_or_else(Diff::fault)
    }

    fn place(&self) -> Place {
        Place::Cluster
    }
}
