//! Deleting a stack. Trust is cut before any name is released: whoever claimed the bucket's name could
//! otherwise mint tokens for a provider that still points at it.

mod find;
mod remains;
mod similar;

use std::collections::BTreeSet;

use futures::future::join_all;
use futures::join;

use super::Job;
use crate::aws::{Aws, Backoff, PROPAGATION_PATIENCE};
use crate::config::Store;
use crate::model::error::{Error, Result, Retry};
use crate::model::host::Located;
use crate::model::inventory::RoleSummary;
use crate::model::names::{AccessRef, BucketRef, Issuer, Stack};
use crate::model::spec::State;
use crate::resource::role::read;
use crate::resource::{Removal, distribution, origin_access, provider, s3};

pub use remains::Remains;

/// What is ours, and what stands in the way of deleting it.
#[derive(Default)]
struct Teardown {
    roles: Vec<Removal>,
    escrow: Vec<Removal>,
    /// In other people's buckets.
    documents: Vec<Removal>,
    providers: Vec<Removal>,
    distributions: Vec<Removal>,
    accesses: Vec<Removal>,
    bucket: Vec<Removal>,
    /// Everything that is known to be left at the end.
    problems: Vec<Error>,
    /// A provider may stay that points at the distribution and the bucket.
    is_still_trusted: bool,
    is_bucket_needed: bool,
    is_protected: bool,
    /// It is all that leads a rerun to documents that stay.
    is_provider_needed: bool,
    own_bucket: Option<BucketRef>,
    /// What `--no-wait` leaves to a later run.
    left: Vec<String>,
    /// Those that lead to the stack, with a provider or without.
    issuers: Vec<Issuer>,
    /// Roles that only look like the stack's.
    other_roles: BTreeSet<String>,
}

pub async fn run(job: &Job, is_dry_run: bool) -> Result<()> {
    let (journal, stack) = (&job.journal, &job.stack);
    journal.expect_changes();
    let has_directory = job.spec.inputs.output_dir.as_ref().is_some_and(|output| output.exists());
    let store = has_directory.then(|| if is_dry_run { job.read_state() } else { job.lock_state() }).transpose()?;
    let aws = Aws::connect(&job.login(), journal).await?;
    job.spec.check_account(&aws.account)?;
    let recorded = match &store {
        Some(store) => store.for_account(stack, &aws.account)?,
        None => State::new(stack, &aws.account),
    };
    let memory = job.first_look(&aws);
    let teardown = journal.stage("Reading AWS", Teardown::find(&memory, job, &recorded)).await?;
    if teardown.removals().count() == 0 && teardown.problems.is_empty() && teardown.left.is_empty() {
        similar::suggest(&memory, &stack.name).await;
    }
    if is_dry_run {
        journal.would(teardown.removals().map(|removal| removal.change.clone()));
        return Error::all(teardown.problems);
    }
    let (mut teardown, mut backoff) = (teardown, Backoff::start());
    loop {
        teardown.run(&aws, job.switches.roles_go_last).await?;
        let memory = aws.remembering();
        if teardown.removals().count() == 0 || !teardown.may_be_back(&memory, stack).await {
            break;
        }
        if !backoff.again_within(PROPAGATION_PATIENCE).await {
            return Err(Error::overtaken(format!("the stack {}", stack.name)));
        }
        teardown = Teardown::find(&aws.remembering(), job, &recorded).await?;
    }
    if teardown.left.is_empty() {
        store.map_or(Ok(()), Store::remove)?;
    } else {
        let left = crate::model::join(&teardown.left);
        journal
            .warn(format!("CloudFront needs some minutes, so these are left for a later `credstrap delete`: {left}"));
        journal.outcome().left = teardown.left;
    }
    journal.outcome().has_tally = true;
    Ok(())
}

impl Teardown {
    /// What a run would delete, in order.
    fn removals(&self) -> impl Iterator<Item = &Removal> {
        let names = self
            .distributions
            .iter()
            .chain(&self.accesses)
            .chain(self.bucket.iter().filter(|_| !self.is_bucket_needed));
        self.roles
            .iter()
            .chain(&self.escrow)
            .chain(&self.documents)
            .chain(self.providers.iter().filter(|_| !self.is_provider_needed))
            .chain(names.filter(|_| !self.is_still_trusted))
    }

    /// A quick look for what another run may have made meanwhile.
    async fn may_be_back(&self, aws: &Aws, stack: &Stack) -> bool {
        let (root, providers) = (
            self.own_bucket.clone().unwrap_or(stack.bucket()).folder(""),
            self.issuers.iter().map(|it| provider::read(aws, it)),
        );
        let (bucket, providers, roles) = join!(s3::list(aws, &root), join_all(providers), read::list(aws));
        let is_new = |role: &RoleSummary| role.may_belong_to(&stack.name) && !self.other_roles.contains(role.name());
        bucket.is_ok() && self.left.is_empty()
            || providers.iter().flatten().any(|fact| fact.present().is_some())
            || roles.is_ok_and(|all| all.all().any(is_new))
    }

    /// Goes on with whatever is independent of a failure, and fails with a list of what is left.
    async fn run(&self, aws: &Aws, roles_go_last: bool) -> Result<()> {
        let issuer = async {
            let trust = async {
                let mut problems = remove(aws, "Documents", &self.documents, true).await;
                let is_safe = problems.is_empty() && !self.is_provider_needed;
                problems.extend(remove(aws, "Identity provider", &self.providers, is_safe).await);
                problems
            };
            let (escrow, mut problems) = join!(remove(aws, "Escrowed key", &self.escrow, true), trust);
            for (title, group) in [("CloudFront distribution", &self.distributions), ("Origin access", &self.accesses)]
            {
                problems.extend(remove(aws, title, group, problems.is_empty() && !self.is_still_trusted).await);
            }
            // The bucket goes last: its documents and tags lead a rerun to everything else.
            problems.extend(escrow);
            let is_safe = problems.is_empty() && !self.is_still_trusted && !self.is_bucket_needed;
            problems.extend(remove(aws, "Bucket", &self.bucket, is_safe).await);
            problems
        };
        let roles = remove(aws, "Roles", &self.roles, true);
        let (issuer, roles) = if roles_go_last { (issuer.await, roles.await) } else { join!(issuer, roles) };
        Error::all(self.problems.iter().cloned().chain(roles).chain(issuer))
    }
}

/// Returns a problem for each resource that is left.
async fn remove(aws: &Aws, title: &str, group: &[Removal], is_safe: bool) -> Vec<Error> {
    if !is_safe || group.is_empty() {
        let kept =
            |removal: &Removal| Error::refused(format!("{} is kept until the above is solved", removal.change.title()));
        return group.iter().map(kept).collect();
    }
    let attempt = async |removal: &Removal| {
        removal
            .run(aws)
            .await
            .err()
            .map(|error| error.reworded(|why| format!("{} is left: {why}", removal.change.title())))
    };
    let attempts = async { Error::all(join_all(group.iter().map(attempt)).await.into_iter().flatten()) };
    aws.journal.stage(title, attempts).await.err().into_iter().collect()
}

/// "In use" may be CloudFront's lag, a distribution of ours that no listing showed yet, or someone else's.
fn access_removal(located: &Located<'_>, access: &AccessRef) -> Removal {
    let (name, bucket, access) = (located.stack.name.clone(), located.own.bucket.clone(), access.clone());
    origin_access::removal(access.clone()).around(async move |aws, destroy| {
        let mut backoff = Backoff::start();
        loop {
            let in_use = match destroy.run(aws).await {
                Err(error) if error.retry == Retry::Later => error,
                other => return other,
            };
            for user in distribution::list(aws).await?.all.iter().filter(|any| any.access.as_ref() == Some(&access)) {
                let Some(user) = distribution::with_tags(aws, user.clone()).await? else { continue };
                if !user.is_ours(&name, &bucket)? {
                    return Err(Error::refused(format!("the distribution {} uses it, and is not ours", user.id)));
                }
                // A provider follows the discovery document, and one that it named was found and deleted.
                distribution::removal(&user.id).run(aws).await?;
                backoff = Backoff::start();
            }
            if !backoff.again_within(PROPAGATION_PATIENCE).await {
                return Err(in_use);
            }
        }
    })
}
