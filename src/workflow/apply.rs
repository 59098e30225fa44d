//! The order in which a plan's writes are performed.

use std::time::Duration;

use futures::{FutureExt, try_join};

use super::converge::Prepared;
use super::desired::Assigned;
use super::{Job, overlap, recovery};
use crate::aws::{Aws, Backoff};
use crate::base::error::{Error, Kind, Result};
use crate::base::files;
use crate::base::names::{AccessRef, Issuer};
use crate::host::Home;
use crate::host::serving::{self, Fault};
use crate::resource::role::{self, Written};
use crate::resource::{Phase, Plan, bucket, provider, s3};
use crate::spec::{RoleRecord, State, Store};

/// How long S3 and CloudFront may go on serving what was there before a write.
const SERVING_PATIENCE: Duration = Duration::from_secs(30);

struct Run<'a> {
    job: &'a Job,
    store: &'a Store,
    prepared: &'a Prepared,
    aws: &'a Aws,
    plan: &'a Plan,
}

pub async fn run(job: &Job, store: &Store, prepared: &Prepared) -> Result<()> {
    let run = Run { job, store, prepared, aws: &prepared.view.aws, plan: &prepared.plan };
    for (phases, directory) in [(&[Phase::Manifests][..], "manifests"), (&[Phase::Key, Phase::KeyRescue], "tls")] {
        if run.plan.has_writes(phases) {
            files::check_writable(&job.output.join(directory))?;
        }
    }
    store.save(run.state())?;
    recovery::save_what_would_be_lost(job, prepared).await?;
    if let Err(error) = run.in_order().await {
        return store.save(run.state()).and(Err(error));
    }
    store.save(State { settings: prepared.desired.settings.clone(), ..run.state() })?;
    run.plan.report_the_rest(&job.journal);
    job.journal.outcome().roles = job.requests.as_ref().map(|_| prepared.desired.role_entries());
    Ok(())
}

impl Run<'_> {
    /// Only the bucket and CloudFront's resources precede the deployment; the rest runs during it.
    async fn in_order(&self) -> Result<()> {
        use Phase::*;
        let desired = &self.prepared.desired;
        self.stage("End of the escrow", &[KeyRescue, EscrowEnd]).await?;
        for (title, phases) in
            [("Bucket", [Bucket, BucketSettings]), ("CloudFront distribution", [OriginAccess, Distribution])]
        {
            self.stage(title, &phases).await?;
            self.store.save(self.state())?;
        }
        self.job.journal.outcome().set_provider(desired.provider.get());

        let is_public = desired.home.as_ref().is_some_and(|home| home.host.is_public());
        let policy = self.stage("Bucket policy", &[BucketPolicy, AfterPolicy]).boxed_local().shared();
        let documents = async {
            self.stage("Signing key", &[Key, Escrow]).await?;
            // Until the policy is there a document may be public by its ACL, which a write resets.
            if is_public && self.prepared.view.observed.located.standing.is_ours() {
                policy.clone().await?;
            }
            self.stage("Discovery document and key set", &[RetiredKeys, Documents]).await
        };
        let provider = async {
            try_join!(policy.clone(), documents)?;
            self.provider().await
        };
        let roles = async {
            // An account's block on public buckets may yet force another issuer.
            if is_public {
                policy.clone().await?;
            }
            self.titled("Roles", &[Roles], self.plan.run_early(self.aws, Roles)).await
        };
        try_join!(provider, roles)?;
        self.stage("Roles that waited for the identity provider", &[Roles]).await?;
        overlap::look_again(self.prepared).await?;
        self.plan.run(self.aws, Manifests).await?;
        self.stage("Pruning", &[StaleManifests, StaleRoles]).await
    }

    async fn stage(&self, title: &str, phases: &[Phase]) -> Result<()> {
        let work = async {
            for phase in phases {
                self.plan.run(self.aws, *phase).await?;
            }
            Ok(())
        };
        self.titled(title, phases, work).await
    }

    /// A stage with nothing to write is not shown.
    async fn titled(&self, title: &str, phases: &[Phase], work: impl Future<Output = Result<()>>) -> Result<()> {
        if self.plan.has_writes(phases) { self.job.journal.stage(title, work).await } else { Ok(()) }
    }

    /// Waits until the issuer serves, proves that it does, and only then registers it with IAM.
    async fn provider(&self) -> Result<()> {
        let (journal, desired, title) = (&self.job.journal, &self.prepared.desired, "Identity provider");
        let Some(home) = &desired.home else { return Ok(()) };
        let issuer = &desired.provider.need()?.issuer;
        if let Some(distribution) = self.prepared.parts.distribution.as_ref().filter(|it| it.is_deploying.get()) {
            if self.job.switches.no_wait {
                self.titled(title, &[Phase::Provider], self.plan.run_early(self.aws, Phase::Provider)).await?;
                if !self.plan.has_writes(&[Phase::Provider]) {
                    journal.note(format!(
                        "CloudFront is still deploying: {issuer} will serve in a few minutes, and `credstrap verify` will show it"
                    ));
                    return Ok(());
                }
                journal.warn("IAM insists on reading the issuer, so this run waits for CloudFront after all");
            }
            journal.stage("CloudFront deployment", distribution.await_deployed(self.aws)).await?;
        }
        journal.stage("Issuer check", self.confirm_serving(home, issuer)).await?;
        self.stage(title, &[Phase::Provider]).await
    }

    async fn confirm_serving(&self, home: &Home, issuer: &Issuer) -> Result<()> {
        let through = Some(home.host.folder()).filter(|_| self.prepared.desired.settings.internal);
        let mut backoff = Backoff::start();
        loop {
            let served = serving::read(self.aws, issuer, through).await?;
            let lacking = |keys| self.prepared.parts.keys.added().find(|key| !crate::base::keys::Jwks::has(&keys, key));
            let fault = match served.discovery.and(served.keys.map(lacking)) {
                Ok(None) => return Ok(()),
                Ok(Some(key)) => Fault::Wrong(format!("{issuer}/keys.json lacks the key {}", key.kid())),
                Err(Fault::NoRoute(reason)) => {
                    self.job.journal.warn(format!("{reason}; the documents are not checked as STS will see them"));
                    return Ok(());
                }
                Err(fault) => fault,
            };
            if matches!(fault, Fault::Forbidden(_)) {
                self.plan.run_one_by_one(self.aws, Phase::IfForbidden).await?;
            }
            if !backoff.again_within(SERVING_PATIENCE).await {
                return overlap::look_again(self.prepared).await.and(Err(not_serving(home, fault)));
            }
        }
    }

    /// State, with all that the run has found or made so far.
    fn state(&self) -> State {
        let Prepared { desired, parts, view, live_roles, .. } = self.prepared;
        let mut state = desired.state.clone();
        let resources = &mut state.resources;
        let is_done = |label: &str| self.plan.step(label).is_some_and(|step| step.is_done());
        if let Some(bucket) = desired.home.as_ref().map(|home| &home.host.folder().bucket) {
            let is_made = self.plan.step(&bucket::label(bucket)).is_some_and(|step| !step.is_due(Phase::Bucket));
            let exists = desired.issuer().is_some_and(|it| view.observed.located.provider(it).present().is_some());
            let distribution = parts.distribution.as_ref();
            resources.bucket = is_made.then(|| bucket.name.clone());
            resources.origin_access =
                distribution.and_then(|it| Some(AccessRef { kind: it.access_kind, id: it.access_id.get()?.clone() }));
            resources.distribution = distribution.and_then(|it| it.id.get().cloned());
            resources.provider = desired.provider.get().filter(|_| exists || is_done(provider::LABEL)).cloned();
            resources.escrow =
                parts.escrow_arn.get().cloned().or(resources.escrow.take()).filter(|_| desired.settings.escrow_key);
        }
        for stale in
            desired.stale_roles.iter().filter(|it| self.job.switches.prune && is_done(&role::label(it.summary.name())))
        {
            resources.roles.retain(|_, record| record.arn != stale.summary.arn);
        }
        let mut live_roles = live_roles.iter();
        for assigned in &desired.roles {
            let written = match assigned.own().and_then(|role| Some((role, live_roles.next()?))) {
                None => Written::default(),
                Some((role, live)) if is_done(&role::label(role.name())) => role.written_after(live),
                // Recorded before they are made: nothing else tells our attachments from other people's.
                Some((role, _)) if !role.managed_policies().is_empty() => {
                    Written { attached: &role.written.attached | &role.managed_policies(), ..role.written.clone() }
                }
                Some(_) => continue,
            };
            resources.roles.extend(assigned.secret.clone().map(|secret| (secret, record(assigned, written))));
        }
        state
    }
}

fn record(assigned: &Assigned, Written { policy_digest, extra_digest, attached }: Written) -> RoleRecord {
    let (arn, subjects) = (assigned.arn().clone(), assigned.subjects().to_vec());
    RoleRecord { arn, subjects, supplied: assigned.own().is_none(), policy_digest, extra_digest, attached }
}

fn not_serving(home: &Home, fault: Fault) -> Error {
    let (Fault::Forbidden(reason) | Fault::Wrong(reason) | Fault::NoRoute(reason)) = &fault;
    let error = Error::new(Kind::Check, format!("the issuer does not work: {reason}")).hint(
        "look for a Deny in the bucket policy, SSE-KMS on the bucket, a changed distribution or a filtering proxy \
         (--internal skips this check), then run the same command again",
    );
    if home.host.is_public() && matches!(fault, Fault::Forbidden(_)) { s3::suggest_private(error) } else { error }
}
