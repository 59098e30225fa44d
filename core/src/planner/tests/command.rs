//! The writing commands, as the rounds in which each reads, plans and writes.

use super::fixture;
use crate::model::Fact;
use crate::model::error::Result;
use crate::model::host::testing::stack;
use crate::model::host::{Direction, Migration};
use crate::model::inventory::Inventory;
use crate::model::keys::local::{self, SigningKey};
use crate::model::names::Platform;
use crate::model::policy::entry::Statement;
use crate::model::request::{Request, Requests};
use crate::model::spec::Spec;
use crate::model::testing::key;
use crate::planner::keys::Published;
use crate::planner::play::Played;
use crate::planner::resource::Resource;
use crate::planner::schedule::Schedule;
use crate::planner::{self, Blueprint, Goal, Move, Plan, Wanted, migration, resolve};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::VariantArray)]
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
}

/// Gives `None` if the command has nothing more to do.
type Round = Box<dyn Fn(&Inventory) -> Result<Option<Blueprint>>>;

type MigrationRound = Box<dyn Fn(&Inventory, Migration) -> Result<Blueprint>>;

/// Sees each plan, with the inventory that it was made from and the account as it really is.
pub type Watcher<'a> = &'a mut dyn FnMut(&Plan, &Inventory, &Inventory);

impl Command {
    /// Changes `truth` as a run would that reads it through `see`.
    pub fn run(
        self,
        truth: &mut Inventory,
        see: &dyn Fn(&Inventory) -> Inventory,
        watch: Watcher<'_>,
    ) -> Result<()> {
        for round in self.rounds() {
            let mut seen = see(truth);
            seen.leads.target = self.moves().then(Default::default);
            let Some(blueprint) = round(&seen)? else {
                break;
            };
            find_no_files(&mut seen, &blueprint);
            let plan = planner::plan(blueprint, &seen)?;
            watch(&plan, &seen, truth);
            let mut played = Played::new(truth.clone());
            Schedule::ALL[0].play(&plan, &seen, &mut played, |_, _, _| Result::<()>::Ok(()))?;
            *truth = played.inventory;
            fixture::relist(truth);
        }
        Ok(())
    }

    fn moves(self) -> bool {
        matches!(
            self,
            Self::MoveToPrivate | Self::MoveToPublic | Self::Finish | Self::Abort
        )
    }

    fn wanted(self, goal: Goal) -> Wanted {
        let mut spec = Spec::default();
        spec.settings.private = matches!(self, Self::CreateHardened | Self::MoveToPrivate);
        spec.settings.harden = self == Self::CreateHardened;
        spec.unsets.extend(
            (self == Self::MoveToPublic).then(|| "create-private-s3-bucket".parse().unwrap()),
        );
        let mut wanted = Wanted::new(spec, goal, stack());
        if goal == Goal::Everything {
            wanted.key = SigningKey::Pair(key((self == Self::CreateWithSecondKey).into()));
            wanted.requests = Some(Requests {
                active: ["alpha", "beta"].map(request).into(),
                ..Requests::default()
            });
        }
        wanted
    }

    fn converging(self, goal: Goal) -> Round {
        let wanted = self.wanted(goal);
        Box::new(move |seen| Ok(Some(resolve(&wanted, seen).blueprint(&wanted, seen))))
    }

    fn rounds(self) -> Vec<Round> {
        let plain = self.wanted(Goal::Other);
        match self {
            Self::Create | Self::CreateWithSecondKey | Self::CreateHardened => {
                vec![self.converging(Goal::Everything)]
            }
            Self::AddKey | Self::RemoveKey => {
                vec![Box::new(move |seen| self.key_change(&plain, seen))]
            }
            Self::MoveToPrivate | Self::MoveToPublic => {
                let has_target: Round = Box::new(move |seen| {
                    Ok(migration::target(&plain, &seen.located())?.map(|_| Blueprint::default()))
                });
                vec![
                    has_target,
                    self.converging(Goal::Migrate(Move::Steer(Direction::Forward))),
                ]
            }
            Self::Finish => self.ending(Direction::Finishing),
            Self::Abort => self.ending(Direction::Aborting),
            Self::Delete => vec![Box::new(move |seen| {
                Ok(Some(planner::deletion(&plain, seen)?.blueprint))
            })],
        }
    }

    fn key_change(self, wanted: &Wanted, seen: &Inventory) -> Result<Option<Blueprint>> {
        let second = key(1).public;
        let published = Published::of(wanted, seen)?;
        let change = if self == Self::AddKey {
            published.adding(&[second])?
        } else {
            published.removing(&[second.kid()])?
        };
        change
            .map(|change| published.blueprint(&change, wanted))
            .transpose()
    }

    fn ending(self, direction: Direction) -> Vec<Round> {
        let steer = Goal::Migrate(Move::Steer(direction));
        let while_migrating = |plan: MigrationRound| -> Round {
            Box::new(move |seen| {
                migration::ending(&seen.located(), direction)?
                    .map(|it| plan(seen, it))
                    .transpose()
            })
        };
        let remains = move |seen: &Inventory, it: Migration| {
            migration::remains(&seen.located(), &resolve(&self.wanted(steer), seen), &it)
        };
        vec![
            while_migrating(Box::new(move |seen, it| {
                let wanted = self.wanted(steer);
                let is_registered = it.kept_and_left().1.is_registered;
                Ok(if is_registered {
                    resolve(&wanted, seen).blueprint(&wanted, seen)
                } else {
                    Blueprint::default()
                })
            })),
            while_migrating(Box::new(|seen, it| Ok(migration::cut_trust(seen, &it)))),
            while_migrating(Box::new(move |seen, it| Ok(remains(seen, it)?.serving))),
            self.converging(steer),
            while_migrating(Box::new(move |seen, it| Ok(remains(seen, it)?.rest))),
            self.converging(Goal::Migrate(Move::Settle)),
        ]
    }
}

fn request(namespace: &str) -> Request {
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
        gates: Vec::new(),
    }
}

/// The output directory holds only what earlier rounds wrote.
fn find_no_files(seen: &mut Inventory, blueprint: &Blueprint) {
    for listed in &blueprint.resources.0 {
        let paths = match &listed.resource {
            Resource::TextFile(file) => vec![file.path.clone()],
            Resource::KeyFiles(files) => local::files_for(Platform::OpenShift)
                .iter()
                .map(|name| files.output.join(name))
                .collect(),
            _ => Vec::new(),
        };
        for path in paths {
            seen.files.entry(path).or_insert(Fact::Absent);
        }
    }
}
