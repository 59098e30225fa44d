//! The order in which a plan's writes are performed.

mod issuer;
mod record;

use futures::{FutureExt, try_join};

use super::converge::Prepared;
use super::folder_move::FolderMove;
use super::{Job, overlap, recovery};
use crate::aws::Aws;
use crate::config::Store;
use crate::model::error::Result;
use crate::model::spec::State;
use crate::resource::{Phase, Plan};
use crate::system::files;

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
    prepared.desired.report_roles(job, &prepared.view.inventory);
    Ok(())
}

impl Run<'_> {
    /// Only the bucket and CloudFront's resources precede the deployment; the rest runs during it.
    async fn in_order(&self) -> Result<()> {
        use Phase::*;
        let desired = &self.prepared.desired;
        self.announce_migration().await?;
        self.stage("End of the escrow", &[KeyRescue, EscrowEnd]).await?;
        for (title, phases) in
            [("Bucket", [Bucket, BucketSettings]), ("CloudFront distribution", [OriginAccess, Distribution])]
        {
            self.stage(title, &phases).await?;
            self.store.save(self.state())?;
        }
        self.job.journal.outcome().set_provider(desired.provider.get());

        let is_public = desired.location.as_ref().is_some_and(|location| location.host.is_public());
        let is_outside =
            desired.is_migrating || desired.location.as_ref().is_some_and(|location| !location.host.is_own());
        let policy = self.stage("Bucket policy", &[BucketPolicy, AfterPolicy]).boxed_local().shared();
        let documents = async {
            self.stage("Signing key", &[Key, Escrow]).await?;
            // Until the policy is there a document may be public by its ACL, which a write resets.
            if (is_public || desired.migration.is_some())
                && self.prepared.view.inventory.located().own.ownership.is_ours()
            {
                policy.clone().await?;
            }
            self.stage("Discovery document and key set", &[RetiredKeys, Documents]).await
        };
        let provider = async {
            try_join!(policy.clone(), documents)?;
            self.stage("Hardening", &[Hardening, Switch]).await?;
            self.provider().await
        };
        let roles = async {
            // Their trust makes an issuer count as the stack's, so it has to prove itself first.
            if is_outside {
                return Ok(());
            }
            // An account's block on public buckets may yet force another issuer.
            if is_public {
                policy.clone().await?;
            }
            self.titled("Roles", &[Roles], self.plan.run_early(self.aws, Roles)).await
        };
        try_join!(provider, roles)?;
        self.stage(if is_outside { "Roles" } else { "Roles that waited for the identity provider" }, &[Roles]).await?;
        overlap::look_again(self.prepared).await?;
        self.plan.run(self.aws, Manifests).await?;
        self.stage("Pruning", &[StaleManifests, StaleRoles]).await
    }

    /// Marks a migration, and has the old issuer make room if the new one needs its folder.
    async fn announce_migration(&self) -> Result<()> {
        let Prepared { desired, view, .. } = self.prepared;
        let folder_move = desired.old_aside().and_then(|location| FolderMove::new(view, desired, &location));
        if let Some(folder_move) = &folder_move {
            folder_move.await_earlier_change().await?;
        }
        self.stage("Marking the migration", &[Phase::Announcement]).await?;
        if let Some(folder_move) = folder_move.filter(FolderMove::moves) {
            self.stage("Bucket policy", &[Phase::BucketSettings, Phase::BucketPolicy]).await?;
            folder_move.run().await?;
        }
        Ok(())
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
}
