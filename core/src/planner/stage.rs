//! The order of a plan, as data. The executor follows it, and `play` tries it before that.

use std::path::PathBuf;

use super::FirstLogin;
use crate::model::host::Location;
use crate::model::keys::KeyChange;
use crate::model::names::{Folder, Issuer};

pub const DEPLOYMENT: &str = "CloudFront deployment";

/// The places in the order of a run. A plan's stages say which of them overlap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    /// A mark that other runs have to see before anything changes, such as a migration's.
    Announcement,
    /// A live issuer's documents in another folder, and then its distribution's way to them.
    MovedDocuments,
    OriginPath,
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
    /// What a new role may do. No login depends on it.
    NewPermissions,
    /// In other accounts, once the provider's marks lead there.
    GuestProviders,
    GuestRoles,
    /// The mark of a newer release, once the roles are that one's.
    Release,
    Manifests,
    StaleManifests,
    /// The mark on a role that is given up, before whatever shows that it was made for this stack
    /// goes.
    Leaving,
    RemoveRoles,
    RemoveGuestRoles,
    RemoveGuestProviders,
    /// The mark of an account, once nothing is left there.
    ForgetAccounts,
    RemoveEscrow,
    RemoveDocuments,
    RemoveProviders,
    RemoveDistributions,
    RemoveAccesses,
    RemoveBuckets,
    /// Settings that cannot be read, and are put only if the issuer answers 403.
    IfForbidden,
}

#[derive(Clone)]
pub struct Stage {
    /// What a terminal shows while it runs. Empty for nothing.
    pub title: String,
    pub work: Work,
    /// It begins once these have ended well.
    pub after: Vec<StageId>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct StageId(pub usize);

#[derive(Clone)]
pub enum Work {
    /// The writes of each phase in turn.
    Writes(Vec<Phase>),
    /// The same, but a write for which AWS is not ready stays for a later stage.
    EarlyWrites(Phase),
    /// Makes the reads that this phase's writes begin with, while another stage holds those up.
    ReadAhead(Phase),
    /// Until then, some edges serve the distribution's earlier configuration.
    AwaitDeployment(String),
    /// Fails unless the issuer's distribution can serve this folder, which lies below the one that
    /// it serves.
    ProbeFolder(Issuer, Folder),
    Register(Box<Registration>),
    SaveState,
    LookAgain(Watch),
    LogIn(Box<FirstLogin>),
}

/// Waits until the issuer serves, proves that it does, and only then registers it with IAM.
#[derive(Clone)]
pub struct Registration {
    pub location: Location,
    /// The ID of its distribution, unless that is yet to be made or it has none.
    pub distribution: Option<String>,
    /// Nothing but a fetch shows that a name which the user gave leads to our documents.
    pub needs_proof: bool,
    /// The run may end while CloudFront deploys, if IAM lets it.
    pub may_skip_the_wait: bool,
    /// The documents are checked through the S3 API, or not at all.
    pub is_internal: bool,
    /// The issuer is a migration's.
    pub is_migrating: bool,
    /// What the key set has to show.
    pub keys: KeyChange,
    pub output: PathBuf,
    pub watch: Watch,
}

/// What a second look covers, beyond the resources that the run has written.
#[derive(Clone)]
pub struct Watch {
    /// Where the issuer's documents are.
    pub folder: Option<Folder>,
    /// A new role meets any rival at its creation, and `delete` takes the issuer along with the
    /// roles. So new roles are watched only where no issuer is.
    pub new_roles: bool,
}

impl Registration {
    /// Those that follow the deployment, and precede the provider.
    pub const AFTER_DEPLOYMENT: [Phase; 2] = [Phase::AfterDeployment, Phase::OldAccess];
}

#[derive(Clone, Default)]
pub struct Stages(pub Vec<Stage>);

impl Stages {
    pub fn add(&mut self, title: &str, work: Work, after: &[StageId]) -> StageId {
        self.0.push(Stage {
            title: title.into(),
            work,
            after: after.to_vec(),
        });
        StageId(self.0.len() - 1)
    }

    pub fn writes(&mut self, title: &str, phases: &[Phase], after: &[StageId]) -> StageId {
        self.add(title, Work::Writes(phases.to_vec()), after)
    }

    /// Adds one that follows the latest.
    pub fn then(&mut self, title: &str, work: Work) -> StageId {
        let latest = Vec::from_iter(self.0.len().checked_sub(1).map(StageId));
        self.add(title, work, &latest)
    }

    pub fn then_writes(&mut self, title: &str, phases: &[Phase]) -> StageId {
        self.then(title, Work::Writes(phases.to_vec()))
    }
}
