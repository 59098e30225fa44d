//! The loop that runs a procedure. It decides nothing: it reads, writes and pauses as the cursor
//! says, and tells users what the cursor has to tell.

use futures::FutureExt;

use super::observe::{self, View};
use super::{Job, converge, job};
use crate::aws::{Aws, Backoff, SignIn};
use crate::config::Store;
use crate::executor::Run;
use crate::inventory::logins::{self, Actions, Connections};
use crate::inventory::trials::{self, TokenSources};
use crate::inventory::{Reader, live_cluster};
use crate::platform::cluster::Cluster;
use crate::resource::provider;
use crate::system::{Journal, clock};
use credstrap_core::model::cluster::RoleUse;
use credstrap_core::model::error::Result;
use credstrap_core::model::inventory::{LiveProvider, LoginFacts};
use credstrap_core::model::names::Issuer;
use credstrap_core::model::{Fact, FailedRead};
use credstrap_core::planner::Plan;
use credstrap_core::procedure::{Cursor, Effect, Facts, Notice, Procedure, Topic};
use credstrap_core::report::outcome::Resume;

struct Driver {
    job: Job,
    store: Store,
    facts: Facts,
    /// That of the latest look at the stack. A command for the cluster alone may never have one.
    connection: Option<Connection>,
}

struct Connection {
    aws: Aws,
    /// Answers from what that look has read.
    memory: Aws,
}

pub async fn run(job: Job, store: Store, procedure: impl Procedure) -> Result<()> {
    let journal = job.journal.clone();
    journal.expect_changes();
    if job.wanted.switches.is_dry_run {
        journal.would([]);
    }
    let known = job
        .cluster
        .as_ref()
        .map(|cluster| job.known_of_cluster.take().unwrap_or(cluster.unread()));
    let facts = Facts::new(job.wanted.clone(), known, clock::now());
    let mut driver = Driver {
        job,
        store,
        facts,
        connection: None,
    };
    let mut cursor = Cursor::new(procedure);

    let mut effect = driver.decide(&mut cursor).await;
    loop {
        let result = match effect {
            Effect::End(result) => return result,
            Effect::Pause(title) => {
                effect = journal
                    .stage(title, driver.wait(title, &mut cursor).map(Ok))
                    .await?;
                continue;
            }
            Effect::Execute(plan) => Box::pin(driver.execute(&plan)).await,
            Effect::Converge => Box::pin(driver.converge()).await,
            Effect::Record(state) => driver.store.save(*state),
            Effect::Confirm(question) => journal.confirm(&question),
            Effect::Read(_) => Ok(()),
        };
        cursor.performed(result, &mut driver.facts);
        effect = driver.decide(&mut cursor).await;
    }
}

impl Driver {
    /// Reads what the cursor asks for, until it has decided on something else.
    async fn decide(&mut self, cursor: &mut Cursor<impl Procedure>) -> Effect {
        loop {
            self.facts.now = clock::now();
            let effect = cursor.next(&mut self.facts);
            cursor
                .take_notices()
                .into_iter()
                .for_each(|notice| self.tell(notice));
            let Effect::Read(topic) = effect else {
                return effect;
            };
            if let Err(error) = Box::pin(self.read(topic)).await {
                cursor.performed(Err(error), &mut self.facts);
            }
        }
    }

    /// Returns the first effect that is no part of this wait.
    async fn wait(&mut self, title: &str, cursor: &mut Cursor<impl Procedure>) -> Effect {
        let mut backoff = Backoff::start();
        loop {
            backoff.pause().await;
            match self.decide(cursor).await {
                Effect::Pause(next) if next == title => {}
                other => return other,
            }
        }
    }

    async fn read(&mut self, topic: Topic) -> Result<()> {
        match topic {
            Topic::Stack => self.look_at_the_stack().await?,
            Topic::Cluster(reading) => {
                let learned = live_cluster::read(self.cluster()?, reading).await;
                self.facts.learn_of_cluster(learned);
            }
            Topic::Trials(title, tries) => {
                let aws = self.connect().await?.aws.clone();
                let sources = TokenSources {
                    cluster: self.job.cluster.as_ref(),
                    given: None,
                };
                let all = trials::make_all(&aws, sources, &tries);
                let results = if title.is_empty() {
                    all.await
                } else {
                    aws.journal.stage(title, all.map(Ok)).await?
                };
                self.facts.learn_trials(results);
            }
            Topic::Logins(role_uses) => {
                let logins = self.logins(&role_uses).await?;
                self.facts.learn_logins(logins);
            }
            Topic::Provider(issuer) => {
                let mut inventory = self.facts.as_read().clone();
                inventory.put_provider(
                    issuer.clone(),
                    self.provider(&issuer).await.unwrap_or_else(Fact::failed),
                );
                self.facts.learn(&Topic::Provider(issuer), inventory);
            }
            detail => self.read_more(&detail).await?,
        }
        Ok(())
    }

    async fn look_at_the_stack(&mut self) -> Result<()> {
        self.job.wanted = self.facts.wanted.clone();
        let look = observe::open(&self.job, &self.store);
        let View {
            aws,
            memory,
            inventory,
        } = match self.connection {
            Some(_) => look.await?,
            None => self.job.journal.stage("Reading AWS", look).await?,
        };
        self.connection = Some(Connection { aws, memory });
        self.facts.learn(&Topic::Stack, inventory);
        Ok(())
    }

    /// Adds to the latest look.
    async fn read_more(&mut self, topic: &Topic) -> Result<()> {
        let memory = self.connect().await?.memory.clone();
        let reader = Reader::new(&memory, self.facts.as_read().clone());
        match topic {
            Topic::TrustingRoles => reader.all_trusting_roles().await?,
            Topic::EscrowedKey => reader.escrow_if_in_reach(true).await,
            Topic::OtherObjects => reader.other_objects().await?,
            Topic::IssuerOfCluster(issuer) => reader.issuer_of_cluster(issuer).await?,
            Topic::AccountOfKey(access_key) => reader.account_of_key(access_key).await,
            Topic::Resources(resources) => {
                reader
                    .resources(resources, self.job.cluster.as_ref())
                    .await?
            }
            Topic::Stack
            | Topic::Cluster(_)
            | Topic::Provider(_)
            | Topic::Trials(..)
            | Topic::Logins(_) => {}
        }
        self.facts.learn(topic, reader.finish());
        Ok(())
    }

    async fn provider(&self, issuer: &Issuer) -> Result<Fact<LiveProvider>> {
        let Job {
            wanted, journal, ..
        } = &self.job;
        let aws = match self
            .connection
            .as_ref()
            .filter(|it| !it.aws.account.is_empty())
        {
            Some(connection) => connection.memory.clone(),
            None => {
                let recorded = Store::all_in(&wanted.output)
                    .pop()
                    .map(|state| state.region);
                let named = job::named_region(&wanted.spec, None, journal).await?;
                Aws::connect(
                    &SignIn::of(&wanted.spec, &named.or(recorded).unwrap_or_default()),
                    journal,
                )
                .await?
            }
        };
        Ok(provider::read(&aws, issuer).await?)
    }

    /// Credentials only help to name a cause here, so the run goes on without them.
    async fn logins(&self, role_uses: &[RoleUse]) -> Result<LoginFacts> {
        let Job {
            wanted, journal, ..
        } = &self.job;
        let mut signed = Vec::from_iter(
            self.connection
                .as_ref()
                .map(|it| it.aws.clone())
                .filter(|aws| !aws.account.is_empty()),
        );
        if let Some(partition) = logins::partitions(role_uses)
            .next()
            .filter(|_| signed.is_empty())
        {
            let inputs = &wanted.spec.inputs;
            let region =
                logins::region_in(partition, inputs.region.as_ref(), inputs.profile.as_ref()).await;
            signed.extend(
                Aws::connect(&SignIn::of(&wanted.spec, &region), journal)
                    .await
                    .ok(),
            );
        }
        let connections =
            Connections::to(role_uses, signed, Some(&wanted.stack.region), journal).await?;
        logins::read(
            self.cluster()?,
            role_uses,
            &connections,
            &Actions::default(),
            journal,
        )
        .await
    }

    async fn execute(&mut self, plan: &Plan) -> Result<()> {
        let aws = self.connect().await?.aws.clone();
        let mut run = Run::new(&aws, plan, self.facts.inventory());
        run.cluster = self.job.cluster.as_ref();
        run.execute().await
    }

    async fn converge(&mut self) -> Result<()> {
        self.job.wanted = self.facts.wanted.clone();
        converge::until_done(&mut self.job, &self.store)
            .await
            .map(drop)
    }

    /// A plan for the cluster alone makes no call to AWS, and so needs no credentials.
    async fn connect(&mut self) -> Result<&Connection> {
        let connection = match self.connection.take() {
            Some(connection) => connection,
            None => {
                let sign_in = SignIn::anonymous(self.job.wanted.stack.region.clone());
                let aws = Aws::assuming_account(String::new(), &sign_in, &self.job.journal).await?;
                Connection {
                    memory: aws.clone(),
                    aws,
                }
            }
        };
        Ok(self.connection.insert(connection))
    }

    fn cluster(&self) -> Result<&Cluster> {
        Ok(self.job.cluster.as_ref().ok_or(FailedRead::NotAsked)?)
    }

    fn tell(&self, notice: Notice) {
        let journal: &Journal = &self.job.journal;
        match notice {
            Notice::Step {
                number,
                count,
                title,
            } => journal.note(format!("Step {number} of {count}: {title}")),
            Notice::Note(line) => journal.note(line),
            Notice::Warning(line) => journal.warn(line),
            Notice::Advice(line) => journal.advise(line),
            Notice::Text(text) => journal.outcome().text = Some(text),
            Notice::Issuer(issuer) => journal.outcome().stack.issuer = issuer,
            Notice::Provider(provider) => journal.outcome().stack.set_provider(provider.as_ref()),
            Notice::Migration(migration) => journal.outcome().stack.migration = migration,
            Notice::Report(report) => journal.report(*report),
            Notice::Resume(flags) => {
                let stack = self.facts.wanted.stack.clone();
                journal.outcome().resume = flags.map(|command| Resume { command, stack });
            }
            Notice::WouldMake(stack) => journal.outcome().stack = *stack,
            Notice::WouldChange(changes) => journal.would(changes),
            Notice::WouldWait(title) => journal.outcome().log.would_wait(title),
        }
    }
}
