//! How each resource should be, and the writes that make it so.

mod annotation;
mod block;
mod bucket;
pub mod bucket_policy;
mod distribution;
mod documents;
mod escrow;
pub mod file;
mod hardening;
pub mod in_cluster;
mod key_set;
mod marks;
mod origin_access;
mod provider;
mod removal;
pub mod role;
#[cfg(test)]
mod tests;

use super::{Diff, Generated, Phase, Removal};
use crate::model::change::Place;
use crate::model::inventory::Inventory;
use crate::planner::ReleaseMark;

pub use annotation::Annotation;
pub use block::Block;
pub use bucket::Bucket;
pub use bucket_policy::{BucketPolicy, Principal};
pub use distribution::{Distribution, ViewerSettings};
pub use documents::{Discovery, Documents, OBJECT_TAG_LIMIT};
pub use escrow::{Escrow, EscrowedKey};
pub use file::{Content, KeyFiles, TextFile};
pub use hardening::{AccessLog, Lifecycle, Versioning};
pub use in_cluster::{InCluster, OtherKeys};
pub use key_set::{KeySet, RetiredKeys, RetiredRecord};
pub use marks::{Marked, Marks};
pub use origin_access::OriginAccess;
pub use provider::Provider;
pub use role::{Cutoff, Join, ManagedPolicy, Release, Role, SuppliedRole, TrustEdit};

/// A value of this trait says how one resource should be.
pub trait Converge {
    /// When it is written, unless a write says otherwise.
    fn phase(&self) -> Phase;

    /// The same in a plan and a run, so it holds no generated ID.
    fn label(&self) -> String;

    fn diff(&self, inventory: &Inventory) -> Diff;

    fn place(&self) -> Place {
        Place::Aws
    }

    /// Whether its writes need a value that an earlier write has yet to generate.
    fn is_waiting(&self) -> bool {
        false
    }

    fn fill(&mut self, _generated: &Generated) {}
}

macro_rules! resources {
    ($($kind:ident),+ $(,)?) => {
        #[derive(Clone)]
        pub enum Resource { $($kind(Box<$kind>)),+ }

        impl Resource {
            fn spec(&self) -> &dyn Converge {
                match self { $(Self::$kind(spec) => &**spec),+ }
            }

            fn spec_mut(&mut self) -> &mut dyn Converge {
                match self { $(Self::$kind(spec) => &mut **spec),+ }
            }
        }

        $(impl From<$kind> for Resource {
            fn from(spec: $kind) -> Self {
                Self::$kind(Box::new(spec))
            }
        })+
    };
}

resources!(
    AccessLog,
    Annotation,
    Block,
    Bucket,
    BucketPolicy,
    Cutoff,
    Discovery,
    Distribution,
    Escrow,
    InCluster,
    Join,
    KeyFiles,
    KeySet,
    Lifecycle,
    ManagedPolicy,
    Marks,
    OriginAccess,
    Provider,
    Release,
    ReleaseMark,
    Removal,
    RetiredKeys,
    RetiredRecord,
    Role,
    SuppliedRole,
    TextFile,
    TrustEdit,
    Versioning
);

impl Resource {
    pub fn label(&self) -> String {
        self.spec().label()
    }

    pub fn phase(&self) -> Phase {
        self.spec().phase()
    }

    pub fn place(&self) -> Place {
        self.spec().place()
    }

    pub fn diff(&self, inventory: &Inventory) -> Diff {
        self.spec().diff(inventory)
    }

    pub fn is_waiting(&self) -> bool {
        self.spec().is_waiting()
    }

    /// What tells it from others of its label.
    pub fn id(&self) -> Option<String> {
        if let Self::Removal(removal) = self {
            removal.id()
        } else {
            None
        }
    }

    /// What ccoctl logs once it is there. Pipelines search for these lines.
    pub fn ccoctl_line(&self, is_new: bool) -> Option<String> {
        match (self, is_new) {
            (Self::Provider(it), true) => Some(format!(
                "Identity Provider created with ARN: {}",
                it.arn.as_ref()?
            )),
            (Self::Provider(it), false) => Some(format!(
                "Existing Identity Provider created with ARN: {}",
                it.arn.as_ref()?
            )),
            (Self::InCluster(it), _) if let InCluster::Secret(manifest, _) = &**it => {
                Some(format!("Applied Secret {}", manifest.name))
            }
            (Self::Role(role), true) => Some(format!("Role {} created", role.arn)),
            (Self::Role(role), false) => Some(format!("Existing role {} found", role.arn)),
            _ => None,
        }
    }
}

/// A resource in a list.
#[derive(Clone)]
pub struct Listed {
    pub resource: Resource,
    /// The list has another of its label, and this tells them apart. It then has no check, log line
    /// or file of its own.
    pub suffix: Option<String>,
    /// When all its writes are made, if not at their usual times.
    pub phase: Option<Phase>,
    /// It is not to be written until a problem that the plan names is solved.
    pub is_held: bool,
    /// The ID of its account, if that is not the stack's.
    pub account: Option<String>,
}

impl Listed {
    pub fn label(&self) -> String {
        let label = self.resource.label();
        let place = self
            .account
            .as_ref()
            .map(|account| format!("in the account {account}"));
        let suffixes = self
            .suffix
            .iter()
            .chain(&place)
            .filter(|suffix| !suffix.is_empty());
        suffixes.fold(label, |label, suffix| format!("{label} {suffix}"))
    }

    /// `None` for one with a suffix, and for one in another account.
    pub fn main(&self) -> Option<&Resource> {
        (self.suffix.is_none() && self.account.is_none()).then_some(&self.resource)
    }

    pub fn filled(&self, generated: &Generated) -> Self {
        let mut listed = self.clone();
        match &self.account {
            Some(account) => listed
                .resource
                .spec_mut()
                .fill(&generated.for_account(account)),
            None => listed.resource.spec_mut().fill(generated),
        }
        listed
    }
}

/// The one list that feeds a plan, `permissions` and a dry run.
#[derive(Clone, Default)]
pub struct Resources(pub Vec<Listed>);

impl Resources {
    pub fn add(&mut self, resource: impl Into<Resource>) {
        self.add_in(None, resource);
    }

    /// The first of the stack's own roles in its own account.
    pub fn first_role(&mut self) -> Option<&mut Role> {
        self.0
            .iter_mut()
            .find_map(|listed| match &mut listed.resource {
                Resource::Role(role) if listed.account.is_none() => Some(&mut **role),
                _ => None,
            })
    }

    pub fn add_during(&mut self, phase: Phase, resource: impl Into<Resource>) {
        self.0.push(Listed {
            resource: resource.into(),
            suffix: None,
            phase: Some(phase),
            is_held: false,
            account: None,
        });
    }

    pub fn add_with_suffix(&mut self, copies: Self, suffix: &str) {
        self.0.extend(copies.0.into_iter().map(|listed| Listed {
            suffix: Some(suffix.into()),
            ..listed
        }));
    }

    /// In another account, or else in the stack's own.
    pub fn add_in(&mut self, account: Option<&str>, resource: impl Into<Resource>) {
        self.0.push(Listed {
            resource: resource.into(),
            suffix: None,
            phase: None,
            is_held: false,
            account: account.map(String::from),
        });
    }

    pub fn add_all_in(&mut self, account: &str, others: Self) {
        self.0.extend(others.0.into_iter().map(|listed| Listed {
            account: Some(account.into()),
            ..listed
        }));
    }

    pub fn add_all_during(&mut self, phase: Phase, others: Self) {
        self.0.extend(others.0.into_iter().map(|listed| Listed {
            phase: Some(phase),
            ..listed
        }));
    }
}
