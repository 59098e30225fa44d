//! The writing commands, with the arguments that the tests give them.

use std::time::Duration;

use super::world::World;
use super::{cluster, fixture};
use crate::model::cluster::Unanswered;
use crate::model::error::Result;
use crate::model::host::Direction;
use crate::model::host::testing::stack;
use crate::model::keys::local::SigningKey;
use crate::model::policy::entry::Statement;
use crate::model::request::{Request, Requests};
use crate::model::spec::{Spec, Workload};
use crate::model::testing::key;
use crate::planner::recovery::Recovery;
use crate::planner::{self, Goal, Move, Wanted};
use crate::procedure::cluster_target::ClusterTarget;
use crate::procedure::conversion::{ConversionArgs, Convert};
use crate::procedure::keys::KeyEdit;
use crate::procedure::migration::{Migrate, MigrationArgs};
use crate::procedure::recovery::Recover;
use crate::procedure::revocation::{RevocationArgs, Revoke};
use crate::procedure::rotation::Rotate;
use crate::procedure::secrets::ApplySecrets;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::VariantArray,
)]
pub enum Command {
    #[strum(serialize = "create-all")]
    Create,
    #[strum(serialize = "create-all, with key 1")]
    CreateWithSecondKey,
    #[strum(serialize = "create-all --create-private-s3-bucket --harden")]
    CreateHardened,
    #[strum(serialize = "keys add, key 1")]
    AddKey,
    #[strum(serialize = "keys remove, key 1")]
    RemoveKey,
    #[strum(serialize = "keys revoke, key 0")]
    Revoke,
    #[strum(serialize = "workloads add shop/cart")]
    AddWorkload,
    #[strum(serialize = "workloads remove shop/cart")]
    RemoveWorkload,
    #[strum(serialize = "migrate-issuer --create-private-s3-bucket")]
    MoveToPrivate,
    #[strum(serialize = "migrate-issuer --unset create-private-s3-bucket")]
    MoveToPublic,
    #[strum(serialize = "migrate-issuer --finish")]
    Finish,
    #[strum(serialize = "migrate-issuer --abort")]
    Abort,
    #[strum(serialize = "delete")]
    Delete,
    #[strum(serialize = "rotate-signing-key")]
    Rotate,
    #[strum(serialize = "rotate-signing-key --finish")]
    FinishRotation,
    #[strum(serialize = "convert")]
    Convert,
    #[strum(serialize = "convert --finish")]
    FinishConversion,
    #[strum(serialize = "recover")]
    Recover,
    #[strum(serialize = "apply secrets")]
    ApplySecrets,
}

impl Command {
    pub fn needs_a_cluster(self) -> bool {
        self >= Self::Rotate
    }

    /// The others are one plan each, which `plan` or a dry run shows as it is.
    pub fn is_a_procedure(self) -> bool {
        use Command::*;
        !matches!(
            self,
            Create | CreateWithSecondKey | CreateHardened | AddWorkload | RemoveWorkload | Delete
        )
    }

    pub fn run(self, world: &mut World<'_>) -> Result<()> {
        world.events.clear();
        let mut wanted = self.wanted();
        wanted.local_key = world.local_key.clone();
        match self {
            Self::Create
            | Self::CreateWithSecondKey
            | Self::CreateHardened
            | Self::AddWorkload
            | Self::RemoveWorkload => world.converge(&wanted),
            Self::Delete => world.write(&wanted, |seen| {
                Ok(planner::deletion(&wanted, seen)?.blueprint)
            }),
            Self::AddKey => {
                wanted.key = SigningKey::PublicOnly(vec![key(1).public]);
                world.run(wanted, KeyEdit::Add)
            }
            Self::RemoveKey => world.run(
                wanted,
                KeyEdit::Remove {
                    kids: vec![key(1).public.kid()],
                },
            ),
            Self::Revoke => {
                let args = RevocationArgs {
                    kid: key(0).public.kid(),
                    included_roles: Vec::new(),
                    wait: Duration::from_secs(30),
                    is_confirmed: true,
                    is_unpublished: false,
                    old_tokens_expired: false,
                };
                world.run(wanted, Revoke::new(args))
            }
            Self::MoveToPrivate | Self::MoveToPublic | Self::Finish | Self::Abort => {
                let args = MigrationArgs {
                    direction: self.direction(),
                    old_tokens_expired: !world.has_cluster,
                    ready_accounts: Vec::new(),
                };
                world.run(wanted, Migrate::new(args))
            }
            Self::Rotate | Self::FinishRotation => world.run(
                wanted,
                Rotate {
                    finishes: self == Self::FinishRotation,
                },
            ),
            Self::Convert | Self::FinishConversion => {
                let args = ConversionArgs {
                    finishes: self == Self::FinishConversion,
                    ready_accounts: Vec::new(),
                    keep_static: Vec::new(),
                };
                world.run(wanted, Convert::new(args))
            }
            Self::Recover => {
                let recovery = what_the_cluster_knows(world)?;
                world.run(wanted, Recover::new(recovery))
            }
            Self::ApplySecrets => {
                let target = ClusterTarget {
                    is_named: true,
                    states: Vec::new(),
                    manifests_issuer: None,
                };
                let manifests = ["alpha", "beta"]
                    .map(|namespace| cluster::manifest(namespace, &fixture::role_name(namespace)));
                world.run(
                    wanted,
                    ApplySecrets {
                        target,
                        manifests: manifests.into(),
                    },
                )
            }
        }
    }

    fn direction(self) -> Direction {
        match self {
            Self::Finish => Direction::Finishing,
            Self::Abort => Direction::Aborting,
            _ => Direction::Forward,
        }
    }

    pub fn wanted(self) -> Wanted {
        use Command::*;
        let goal = match self {
            Create | CreateWithSecondKey | CreateHardened | Convert | FinishConversion => {
                Goal::Everything
            }
            MoveToPrivate | MoveToPublic | Finish | Abort => {
                Goal::Migrate(Move::Steer(self.direction()))
            }
            AddWorkload | RemoveWorkload => Goal::Workloads,
            Recover => Goal::Recover,
            AddKey | RemoveKey | Revoke | Delete | Rotate | FinishRotation | ApplySecrets => {
                Goal::Other
            }
        };
        let mut spec = Spec::default();
        spec.settings.private = matches!(self, CreateHardened | MoveToPrivate);
        spec.settings.harden = self == CreateHardened;
        spec.unsets
            .extend((self == MoveToPublic).then(|| "create-private-s3-bucket".parse().unwrap()));
        let mut wanted = Wanted::new(spec, goal, stack());
        if goal == Goal::Everything {
            wanted.key = SigningKey::Pair(key((self == CreateWithSecondKey).into()));
            wanted.requests = Some(Requests {
                active: ["alpha", "beta"].map(request).into(),
                ..Requests::default()
            });
        }
        let cart = "shop/cart".parse().unwrap();
        if self == AddWorkload {
            let workload = Workload {
                policy: fixture::allowed(),
                ..Workload::default()
            };
            wanted.spec.workloads.insert(cart, workload);
        } else if self == RemoveWorkload {
            wanted.leaving = vec![cart];
            wanted.switches.prune = true;
        }
        wanted
    }
}

fn what_the_cluster_knows(world: &World<'_>) -> Result<Recovery> {
    let mut live = world.truth.cluster.unread();
    loop {
        match Recovery::of(&live) {
            Err(Unanswered::Unread(reading)) => {
                cluster::read(&world.truth.cluster, &reading, None, &mut live)
            }
            answer => return Ok(answer?),
        }
    }
}

pub fn request(namespace: &str) -> Request {
    Request {
        secret: format!("{namespace}/aws").parse().unwrap(),
        service_accounts: ["operator".into()].into(),
        statements: fixture::allowed()
            .statements()
            .iter()
            .filter_map(Statement::from_iam)
            .collect(),
        token_path: None,
        origin: format!("{namespace}.yaml"),
        is_preview: false,
        open_gates: Vec::new(),
    }
}
