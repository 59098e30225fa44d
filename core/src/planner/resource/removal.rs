//! A resource that is to go.

use super::{Converge, bucket, escrow, origin_access, provider, role};
use crate::model::change::{Action, Change, Detail, Place};
use crate::model::inventory::Inventory;
use crate::planner::{Diff, Edit, Phase, Removal, Write};

impl Removal {
    pub fn id(&self) -> Option<String> {
        match self {
            Self::Provider(arn) => Some(arn.to_string()),
            Self::Secret { arn, .. } => arn.clone(),
            Self::Objects { folder, .. } => folder.as_ref().map(ToString::to_string),
            Self::Disabling(id) | Self::Distribution(id) => Some(id.clone()),
            Self::Access { access, .. } => Some(access.id.clone()),
            Self::SecretForGood(_) | Self::Role(_) | Self::Bucket { .. } | Self::File { .. } => {
                None
            }
        }
    }

    /// As a plan shows it.
    pub fn change(&self) -> Change {
        Change {
            id: self.id(),
            ..Change::new(Action::Delete, self.label()).at(self.place())
        }
    }
}

impl Converge for Removal {
    fn phase(&self) -> Phase {
        match self {
            Self::Role(_) => Phase::RemoveRoles,
            Self::Provider(_) => Phase::RemoveProviders,
            Self::Secret { .. } | Self::SecretForGood(_) => Phase::RemoveEscrow,
            Self::Objects { .. } => Phase::RemoveDocuments,
            Self::Disabling(_) | Self::Distribution(_) => Phase::RemoveDistributions,
            Self::Access { .. } => Phase::RemoveAccesses,
            Self::Bucket { .. } => Phase::RemoveBuckets,
            Self::File { .. } => Phase::StaleManifests,
        }
    }

    fn label(&self) -> String {
        match self {
            Self::Role(name) => role::label(name),
            Self::Provider(_) => provider::LABEL.into(),
            Self::Secret { .. } | Self::SecretForGood(_) => escrow::LABEL.into(),
            Self::Objects { .. } => "documents in the bucket".into(),
            Self::Disabling(_) | Self::Distribution(_) => "distribution".into(),
            Self::Access { access, .. } => origin_access::label(access.kind),
            Self::Bucket { bucket, .. } => bucket::label(bucket),
            Self::File { label, .. } => label.clone(),
        }
    }

    fn diff(&self, _: &Inventory) -> Diff {
        let write = Write::new(Edit::Remove(self.clone()));
        match self {
            Self::Disabling(_) => {
                Diff::default().with(write.details([Detail::note("it is disabled")]))
            }
            _ => Diff {
                whole: Some(Action::Delete),
                ..Diff::default()
            }
            .with(write),
        }
    }

    fn place(&self) -> Place {
        if matches!(self, Self::File { .. }) {
            Place::File
        } else {
            Place::Aws
        }
    }
}
