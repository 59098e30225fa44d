//! `recover`: getting a running cluster's logins back, whatever was deleted in AWS.

mod knowledge;

use std::path::PathBuf;

use super::converge::{self, Prepared};
use super::observe::{self, View};
use super::{Job, diagnose, switch};
use crate::aws::{Backoff, LAG_PATIENCE};
use crate::config::Store;
use crate::inventory::Reader;
use crate::platform::advice;
use crate::platform::cluster::Cluster;
use crate::resource::s3;
use crate::system::{Journal, clock};
use credstrap_core::model::change::{Action, Change, Detail, Place};
use credstrap_core::model::cluster::ClusterFacts;
use credstrap_core::model::error::{Error, Kind, Result, keep};
use credstrap_core::model::inventory::LostIssuer;
use credstrap_core::model::join;
use credstrap_core::model::keys::local::SigningKey;
use credstrap_core::model::login::IssuerLinks;
use credstrap_core::model::names::{AUDIENCE, Issuer};
use credstrap_core::model::refusal::Refusal;
use credstrap_core::model::spec::Spec;
use credstrap_core::planner::migration::OtherAccounts;
use credstrap_core::planner::recovery::{self, Recovery, Route};
use credstrap_core::planner::{self, Goal, Switches};
use credstrap_core::report::diagnosis::{Diagnosis, Verdict};
use credstrap_core::shell;

/// The causes that may pass within seconds of a write to IAM.
const SETTLING: [&str; 4] = ["rejected", "no-provider", "no-such-role", "trust-mismatch"];

pub struct Order {
    pub kubeconfig: Option<PathBuf>,
    /// Other people's roles, by name, that are to trust a successor too.
    pub included_roles: Vec<String>,
    pub is_dry_run: bool,
}

struct Recoverer {
    job: Job,
    /// It is only read: the next create-all brings state and manifests up to date.
    store: Store,
    cluster: Cluster,
    facts: ClusterFacts,
    recovery: Recovery,
    /// What could not be done. It stops nothing else.
    left: Vec<Error>,
}

/// What the first look has shown.
struct Findings {
    is_taken: bool,
    /// STS could not take the cluster's tokens.
    is_down: bool,
}

pub async fn run(mut spec: Spec, order: Order, journal: &Journal) -> Result<()> {
    journal.expect_changes();
    let cluster = Cluster::connect(order.kubeconfig.as_deref()).await?;
    let (mut recovery, facts) = journal
        .stage("Reading the cluster", knowledge::read(&cluster))
        .await?;
    knowledge::complete(&mut spec, &recovery, &cluster).await?;
    // A stack file only adds here.
    spec.file = None;
    let mut job = Job::new(spec, Goal::Recover, Switches::default(), journal).await?;
    let wanted = &mut job.wanted;
    knowledge::add_requests(
        &mut recovery,
        &wanted.requests.take().unwrap_or_default().active,
        &cluster,
    )
    .await?;
    recovery.name_roles(&wanted.stack.name, &mut wanted.spec.workloads);
    wanted.key = SigningKey::PublicOnly(cluster.public_keys_from_config().await?);
    (wanted.recovery, wanted.included_roles) = (Some(recovery.clone()), order.included_roles);

    let store = job.read_state()?;
    let mut recoverer = Recoverer {
        job,
        store,
        cluster,
        facts,
        recovery,
        left: Vec::new(),
    };
    let findings = journal
        .stage("Reading AWS", recoverer.choose_route())
        .await?;
    if order.is_dry_run {
        return Box::pin(recoverer.show()).await;
    }
    let result = Box::pin(recoverer.recover(&findings)).await;
    Error::all(recoverer.left.into_iter().chain(result.err()))
}

impl Recoverer {
    async fn look(&self) -> Result<View> {
        observe::open(&self.job, &self.store).await
    }

    /// Has the job lead to the cluster's issuer, or to its successor.
    async fn choose_route(&mut self) -> Result<Findings> {
        let (view, issuer) = (self.look().await?, self.recovery.issuer.clone());
        let reader = Reader::new(&view.memory, view.inventory);
        reader.issuer_of_cluster(&issuer).await?;
        let inventory = reader.finish();
        let is_in_doubt = inventory
            .buckets
            .values()
            .any(|bucket| bucket.is_another_accounts);
        let unlisted = if is_in_doubt {
            s3::buckets(&view.memory)
                .await
                .err()
                .map(|error| error.failed_read())
        } else {
            None
        };
        let located = inventory.located();
        let route = recovery::route(
            &self.job.wanted,
            &self.recovery,
            &located,
            unlisted.as_ref(),
        )?;

        let noted = self.cluster.noted_loss().await?;
        self.recovery.lost = match route {
            Route::Successor { .. } => {
                let earlier = noted
                    .filter(|noted| noted.issuer == issuer)
                    .map(|noted| noted.provider);
                let provider = inventory
                    .provider(&issuer)
                    .known()?
                    .cloned()
                    .or(earlier)
                    .unwrap_or_default();
                Some(LostIssuer {
                    issuer: issuer.clone(),
                    provider,
                })
            }
            // An earlier run has switched the cluster, and did not get to its end.
            _ => noted.filter(|noted| {
                noted.issuer != issuer && !located.issuers().contains(&noted.issuer)
            }),
        };
        let wanted = &mut self.job.wanted;
        route.steer(
            &mut wanted.spec,
            wanted.stack.region.partition().has_cloudfront(),
        );
        (wanted.recovery, wanted.switches.believes_listings) = (Some(self.recovery.clone()), true);
        let kid = wanted.key.public().map(|key| key.kid());
        Ok(Findings {
            is_taken: matches!(route, Route::Successor { is_taken: true }),
            is_down: IssuerLinks::of(&inventory, &issuer)
                .validate(AUDIENCE, kid.as_deref())
                .cause()
                .is_some(),
        })
    }

    async fn show(&self) -> Result<()> {
        let Prepared {
            view,
            desired,
            plan,
        } = converge::prepare(&self.job, &self.store).await?;
        let (restores, journal) = (recovery::restores_anything(&plan), &self.job.journal);
        let mut changes: Vec<_> = plan
            .shown()
            .filter(|step| restores || !step.change.writes())
            .map(|step| step.change.clone())
            .collect();
        let removals = planner::compare(
            recovery::retirement(&view.inventory).resources,
            &view.inventory,
        );
        changes.extend(removals.into_iter().map(|step| step.change));
        if self.recovery.lost.is_some() && desired.issuer() != Some(&self.recovery.issuer) {
            let details = vec![
                Detail::gain(Issuer::describe(desired.issuer())),
                Detail::loss(&self.recovery.issuer),
            ];
            changes.push(Change {
                details,
                ..Change::new(Action::Update, "issuer of the cluster").at(Place::Cluster)
            });
        }
        journal.would(changes);
        journal.outcome().set_provider(desired.provider.as_ref());
        journal.outcome().settings = Some(desired.settings.as_flags());
        self.recovery
            .unknown_roles(&desired, &view.inventory)
            .iter()
            .for_each(|problem| journal.warn(problem.with_remedy()));
        Ok(())
    }

    async fn recover(&mut self, findings: &Findings) -> Result<()> {
        if let Some(lost) = &self.recovery.lost {
            self.cluster.note_loss(lost).await?;
        }
        if findings.is_taken {
            let view = self.look().await?;
            self.retire(&view).await;
            self.warn_other_accounts(&view);
        }
        let mut prepared = converge::prepare(&self.job, &self.store).await?;
        let writes = findings.is_down || recovery::restores_anything(&prepared.plan);
        if writes {
            prepared = Box::pin(converge::until_done(&mut self.job, &self.store)).await?;
        }
        let Prepared { view, desired, .. } = &prepared;
        self.job
            .journal
            .outcome()
            .set_provider(desired.provider.as_ref());
        self.left
            .extend(view.inventory.unentered().map(|(_, problem)| problem));
        self.left
            .extend(self.recovery.unknown_roles(desired, &view.inventory));
        if self.recovery.lost.is_some() {
            let is_retired = self.retire(view).await && view.inventory.unentered().next().is_none();
            self.switch(desired.issuer().ok_or_else(Error::undescribed)?)
                .await?;
            if is_retired {
                self.cluster.forget_loss().await?;
            }
        }
        self.prove(view, writes).await
    }

    /// Returns whether none of the lost issuer's providers is left.
    async fn retire(&mut self, view: &View) -> bool {
        let result = view.carry_out(recovery::retirement(&view.inventory)).await;
        keep(&mut self.left, result.map(|()| true))
    }

    /// The stranger can log in there too, and only the cluster shows that they exist.
    fn warn_other_accounts(&self, view: &View) {
        let entered: Vec<_> = view
            .inventory
            .visits
            .keys()
            .filter_map(|account| account.parse().ok())
            .collect();
        let others = OtherAccounts::of(&self.facts, &view.inventory.account, &[]);
        for account in others
            .iter()
            .flat_map(|others| others.accounts_but(&entered))
        {
            self.job.journal.warn(format!("pods have roles in the account {account}. Have its identity provider for {} deleted at once: another account has that bucket's name", self.recovery.issuer));
        }
    }

    async fn switch(&self, issuer: &Issuer) -> Result<()> {
        let journal = &self.job.journal;
        journal.advise(format!("Issuer URL (serviceAccountIssuer) is {issuer}"));
        if *issuer != self.recovery.issuer && self.cluster.cloud().await?.is_none() {
            journal.outcome().text = Some(advice::api_server_flags(
                issuer,
                Some(&self.recovery.issuer.to_string()),
            ));
            return Err(Refusal::OutOfOrder.because(format!("AWS is ready, but the cluster still signs as {}", self.recovery.issuer))
                .hint("give each API server the flags above, in that order and before any other issuer that it has. Then run the same command again"));
        }
        let view = self.look().await?;
        switch::point_at(&view, &self.cluster, issuer).await?;
        let last_start = self
            .cluster
            .api_server_starts()
            .await?
            .into_iter()
            .filter_map(|(_, start)| start)
            .max();
        let (switched, audiences) = (
            last_start.unwrap_or_else(clock::now),
            view.inventory.located().audiences(),
        );
        let pods = self.cluster.pods(None, "").await?;
        let stale: Vec<_> = pods
            .iter()
            .filter(|pod| pod.old_token_until(switched, &audiences) >= Some(clock::now()))
            .collect();
        if !stale.is_empty() {
            let mut outcome = journal.outcome();
            outcome.restart = stale.iter().map(|pod| pod.full_name()).collect();
            outcome.text = Some(
                stale
                    .iter()
                    .map(|pod| {
                        shell!(
                            "kubectl -n {} delete pod {}\n",
                            pod.account.namespace,
                            pod.name
                        )
                        .text()
                    })
                    .collect(),
            );
            outcome.advice.push("Restart the pods above. They hold tokens of the lost issuer, and may take up to a day to renew them.".into());
        }
        journal.advise("The manifests in any output directory name the lost issuer, until the next create-all --keep-keys.");
        Ok(())
    }

    async fn prove(&self, view: &View, has_written: bool) -> Result<()> {
        let (ways, mut backoff) = (self.facts.ways(), Backoff::start());
        let logins = loop {
            let logins = diagnose::with_credentials(&self.cluster, &ways, &view.aws).await?;
            let may_settle =
                |login: &Diagnosis| login.cause.is_some_and(|cause| SETTLING.contains(&cause));
            if !has_written
                || !self.left.is_empty()
                || !logins.iter().any(may_settle)
                || !backoff.again_within(LAG_PATIENCE).await
            {
                break logins;
            }
        };
        let failed = join(
            logins
                .iter()
                .filter(|login| login.status == Verdict::Failed)
                .map(|login| &login.service_account),
        );
        let mut outcome = self.job.journal.outcome();
        (outcome.logins, outcome.has_tally) = (Some(logins), true);
        if failed.is_empty() {
            return Ok(());
        }
        Err(Error::new(
            Kind::Check,
            format!("these service accounts cannot log in: {failed}"),
        )
        .hint("each has its remedy above"))
    }
}
