//! What a procedure knows. A fact counts only until the next write or pause, and is then read again
//! when a task asks for it.

use std::convert::Infallible;
use std::mem::{Discriminant, discriminant};

use crate::model::cluster::{LiveCluster, NextKey, Reading, RoleUse, Unanswered};
use crate::model::error::Error;
use crate::model::inventory::{Inventory, LoginFacts};
use crate::model::keys::PublicKey;
use crate::model::login::{self, LoginTry, Trial};
use crate::model::names::Issuer;
use crate::model::spec::State;
use crate::model::{Fact, FailedRead};
use crate::planner::keys::Published;
use crate::planner::resource::Resources;
use crate::planner::{Edit, Plan, Played, Schedule, Wanted};

/// The answer to a question about the facts.
pub(super) type Asked<T> = Result<T, Halt>;

pub enum Halt {
    /// The question can be answered once this has been read.
    Unread(Topic),
    Failed(Error),
}

/// Something to read.
pub enum Topic {
    /// The issuer and the roles, as `create-all` reads them. The next five add to that.
    Stack,
    /// Every role that trusts the stack's issuers, whoever's it is, in all the stack's accounts.
    TrustingRoles,
    EscrowedKey,
    /// What else the stack's buckets hold.
    OtherObjects,
    /// An issuer to which nothing of the stack may lead any more.
    IssuerOfCluster(Issuer),
    /// An issuer's provider alone, with whatever credentials there are. It may stay unknown.
    Provider(Issuer),
    /// The account that the access key of this ID belongs to.
    AccountOfKey(String),
    /// What the diffs of these need.
    Resources(Resources),
    Cluster(Reading),
    /// The title is shown meanwhile, unless it is empty.
    Trials(&'static str, Vec<LoginTry>),
    /// AWS's side of these pods' logins, with a real try of each.
    Logins(Vec<RoleUse>),
}

/// What a preview takes for the outcome of a wait.
#[derive(Clone)]
pub(super) enum Assumption {
    OperatorMadeAKey,
    ServersSignAs(Issuer),
}

/// What a preview has done in memory.
enum Pretended {
    /// In another account, or else in the stack's own.
    Write(Option<String>, Box<Edit>),
    Outcome(Assumption),
}

pub struct Facts {
    pub wanted: Wanted,
    pub has_cluster: bool,
    pub is_preview: bool,
    /// Unix time.
    pub now: i64,
    /// For how many seconds the current task has been waiting.
    pub(super) waited: i64,
    pub(super) last_write_failed: bool,
    read: Inventory,
    fresh: Vec<Discriminant<Topic>>,
    trials: Option<Vec<Fact<Trial>>>,
    logins: Option<LoginFacts>,
    pretended: Vec<Pretended>,
    /// `read`, with all that is pretended played on it.
    played: Option<Inventory>,
}

impl Facts {
    /// `cluster` is the one that `--kubeconfig` names, with what has been read of it.
    pub fn new(wanted: Wanted, cluster: Option<LiveCluster>, now: i64) -> Self {
        let is_preview = wanted.switches.is_dry_run;
        let mut read = Inventory::of_account("", &wanted.stack.region, now);
        let has_cluster = cluster.is_some();
        *read.cluster = cluster.unwrap_or_default();
        read.cluster.may_do_without_tokens = is_preview;
        Self {
            wanted,
            has_cluster,
            is_preview,
            now,
            waited: 0,
            last_write_failed: false,
            read,
            fresh: Vec::new(),
            trials: None,
            logins: None,
            pretended: Vec::new(),
            played: None,
        }
    }

    /// What has really been read. A further read goes on from this.
    pub fn as_read(&self) -> &Inventory {
        &self.read
    }

    /// Takes the inventory that a read of this topic has left.
    pub fn learn(&mut self, topic: &Topic, mut inventory: Inventory) {
        if matches!(topic, Topic::Stack) {
            inventory.cluster = std::mem::take(&mut self.read.cluster);
        }
        self.read = inventory;
        self.fresh.push(discriminant(topic));
        self.replay();
    }

    pub fn learn_of_cluster(&mut self, learned: impl FnOnce(&mut LiveCluster)) {
        learned(&mut self.read.cluster);
        self.replay();
    }

    pub fn learn_trials(&mut self, trials: Vec<Fact<Trial>>) {
        self.trials = Some(trials);
    }

    pub fn learn_logins(&mut self, logins: LoginFacts) {
        self.logins = Some(logins);
    }

    /// As the tasks see it, whether it is fresh or not.
    pub fn inventory(&self) -> &Inventory {
        self.played.as_ref().unwrap_or(&self.read)
    }

    pub(super) fn cluster(&self) -> &LiveCluster {
        &self.inventory().cluster
    }

    pub(super) fn stack(&self) -> Asked<&Inventory> {
        self.with(Topic::Stack)
    }

    /// The stack, with this read on top.
    pub(super) fn stack_with(&self, topic: Topic) -> Asked<&Inventory> {
        self.stack()?;
        self.with(topic)
    }

    pub(super) fn with(&self, topic: Topic) -> Asked<&Inventory> {
        match self.fresh.contains(&discriminant(&topic)) {
            true => Ok(self.inventory()),
            false => Err(Halt::Unread(topic)),
        }
    }

    pub(super) fn published(&self) -> Asked<Published<'_>> {
        Ok(Published::of(&self.wanted, self.stack()?)?)
    }

    /// The result of each try. `None` in a preview that has pretended a write, since a real login
    /// would then show nothing.
    pub(super) fn trials(
        &self,
        title: &'static str,
        tries: &[LoginTry],
    ) -> Asked<Option<&[Fact<Trial>]>> {
        match &self.trials {
            _ if self.has_pretended() => Ok(None),
            Some(trials) => Ok(Some(trials)),
            None => Err(Halt::Unread(Topic::Trials(title, tries.to_vec()))),
        }
    }

    /// `None` for the same reason.
    pub(super) fn logins(&self, role_uses: &[RoleUse]) -> Asked<Option<&LoginFacts>> {
        match &self.logins {
            _ if self.has_pretended() => Ok(None),
            Some(logins) => Ok(Some(logins)),
            None => Err(Halt::Unread(Topic::Logins(role_uses.to_vec()))),
        }
    }

    pub(super) fn has_pretended(&self) -> bool {
        !self.pretended.is_empty()
    }

    pub(super) fn record(&mut self, state: State) {
        self.read.state = state;
        self.replay();
    }

    /// After a write or a pause, nothing that was read before can be relied on.
    pub(super) fn forget(&mut self) {
        *self.read.cluster = self.read.cluster.unread();
        self.forget_the_stack();
    }

    pub(super) fn forget_the_stack(&mut self) {
        self.fresh.clear();
        self.forget_what_one_task_asked();
        self.replay();
    }

    /// These reads depend on the question, so the next task has to ask its own.
    pub(super) fn forget_what_one_task_asked(&mut self) {
        let resources = discriminant(&Topic::Resources(Resources::default()));
        self.fresh.retain(|topic| *topic != resources);
        self.trials = None;
        self.logins = None;
    }

    pub(super) fn pretend_to_execute(&mut self, plan: &Plan) {
        let mut writes = Vec::new();
        let before = self.inventory();
        let Ok(()) = Schedule::ALL[0].play(
            plan,
            before,
            &mut Played::new(before.clone()),
            |_, step, edit| {
                writes.push(Pretended::Write(
                    step.listed.account.clone(),
                    Box::new(edit.clone()),
                ));
                Ok::<_, Infallible>(())
            },
        );
        self.pretended.extend(writes);
        self.replay();
    }

    pub(super) fn assume(&mut self, outcome: Assumption) {
        self.pretended.push(Pretended::Outcome(outcome));
        self.replay();
    }

    /// A later read knows nothing of what is pretended, so that is played again after each.
    fn replay(&mut self) {
        if self.pretended.is_empty() {
            return;
        }
        let mut played = Played::new(self.read.clone());
        // A fetch says nothing of what follows a write.
        played
            .inventory
            .served
            .retain(|url, _| !login::is_hosted_in_aws(&self.read, url));
        for pretended in &self.pretended {
            match pretended {
                Pretended::Write(account, edit) => played.apply_at(account.as_deref(), edit),
                Pretended::Outcome(outcome) => {
                    outcome.play(&mut played.inventory.cluster, self.now)
                }
            }
        }
        self.played = Some(played.inventory);
    }
}

impl Assumption {
    fn play(&self, cluster: &mut LiveCluster, now: i64) {
        match self {
            Self::OperatorMadeAKey => {
                let public = PublicKey::placeholder();
                cluster.next_key = Fact::Present(NextKey {
                    public,
                    uid: None,
                    resource_version: None,
                });
            }
            Self::ServersSignAs(issuer) => {
                cluster.rollout = Fact::Absent;
                cluster.announced_issuer = Fact::Present(issuer.to_string());
                if let Fact::Present(tokens) = &mut cluster.tokens {
                    tokens
                        .iter_mut()
                        .for_each(|token| token.issuer = issuer.to_string());
                }
                if let Fact::Present(servers) = &mut cluster.servers {
                    servers
                        .iter_mut()
                        .for_each(|server| server.started = Some(now));
                }
            }
        }
    }
}

impl Halt {
    /// The failure of a check, for a task that goes on after one. A missing read still halts it.
    pub(super) fn into_failure(self) -> Asked<Error> {
        match self {
            Self::Failed(error) => Ok(error),
            unread => Err(unread),
        }
    }
}

/// Fails with the problems of all these checks together.
pub(super) fn all_of(checks: impl IntoIterator<Item = Asked<()>>) -> Asked<()> {
    let halts = checks.into_iter().filter_map(Result::err);
    let problems: Vec<_> = halts.map(Halt::into_failure).collect::<Asked<_>>()?;
    Ok(Error::all(problems)?)
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<FailedRead> for Halt {
    fn from(read: FailedRead) -> Self {
        Self::Failed(read.into())
    }
}

impl From<Unanswered> for Halt {
    fn from(unanswered: Unanswered) -> Self {
        match unanswered {
            Unanswered::Unread(reading) => Self::Unread(Topic::Cluster(reading)),
            Unanswered::Failed(error) => Self::Failed(error),
        }
    }
}
