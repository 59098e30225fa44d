//! What a resource is, and what can be done with a list of them.

mod diff;
mod list;
mod permission;
mod plan;

pub use diff::{Aspect, Diff, Write};
pub use list::{Removal, Resources};
pub use permission::{Permission, Scope, allow, anything};
pub use plan::{Plan, Step};
use serde_json::Value;

use crate::aws::Aws;
use crate::model::change::Place;
use crate::model::error::Result;

/// A value of this trait says how one resource should be.
pub trait Resource: 'static {
    /// How it is.
    type Live: 'static;
    /// Tells its writes apart.
    type Edit: 'static;
    /// When it is written, unless a write says otherwise.
    const PHASE: Phase;
    const PLACE: Place = Place::Aws;

    /// The same in a plan and a run, so it holds no generated ID.
    fn label(&self) -> String;

    async fn observe(&self, aws: &Aws) -> Result<Self::Live>;

    fn diff(&self, live: &Self::Live) -> Diff<Self::Edit>;

    async fn write(&self, _attempt: Attempt<'_, Self>) -> Result<()> {
        Ok(())
    }

    /// For observing, writing and deleting it.
    fn permissions(&self, _scope: &Scope) -> Vec<Permission> {
        Vec::new()
    }

    /// Name and content of its files in a dry run.
    fn render(&self) -> Vec<(String, Value)> {
        Vec::new()
    }

    /// The name of its check in `verify`, and what that says if nothing needs writing. Without one, it is
    /// checked under its label, and shown only if it fails.
    fn check(&self) -> Option<(&'static str, String)> {
        None
    }

    /// What ccoctl logs once the resource is there.
    fn ccoctl_line(&self, _is_new: bool) -> Option<String> {
        None
    }
}

/// One write of a diff, as its turn has come.
pub struct Attempt<'a, R: Resource + ?Sized> {
    pub aws: &'a Aws,
    /// The IAM action that the plan named.
    pub action: &'static str,
    pub edit: &'a R::Edit,
    pub live: &'a R::Live,
    /// What it depends on may not be ready. If AWS minds, the write fails with `Retry::Later`.
    pub is_early: bool,
}

/// The places in the order of a run. `workflow::apply` says which of them overlap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    /// The mark that tells other runs of a migration, before anything is made for it.
    Announcement,
    /// Saving a key, and then giving up its escrow.
    KeyRescue,
    EscrowEnd,
    Bucket,
    BucketSettings,
    OriginAccess,
    Distribution,
    BucketPolicy,
    /// What may only be shut once the policy lets the issuer's reader in.
    AfterPolicy,
    /// Settings of the bucket that no login depends on.
    Hardening,
    Key,
    Escrow,
    RetiredKeys,
    Documents,
    /// A change to the distribution that the bucket policy has to allow first.
    Switch,
    /// What only the distribution's old configuration needed, once the new one is deployed.
    AfterDeployment,
    OldAccess,
    Provider,
    Roles,
    Manifests,
    StaleManifests,
    StaleRoles,
    /// Settings that cannot be read, and are put only if the issuer answers 403.
    IfForbidden,
}
