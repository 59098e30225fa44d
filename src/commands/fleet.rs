//! One command on many stacks: all are checked first, and then they run side by side.

use std::collections::BTreeMap;
use std::path::Path;

use futures::FutureExt;
use futures::future::join_all;
use tracing::Instrument;

use crate::aws::{Aws, Reach};
use crate::driver::{Job, job};
use crate::system::{Journal, files};
use credstrap_core::model::error::{Error, Result};
use credstrap_core::model::join;
use credstrap_core::model::spec::Spec;
use credstrap_core::report::outcome::{KeptEntry, Report, StackResult};
use credstrap_core::shell;

pub async fn run(
    specs: Vec<Spec>,
    job_for: impl AsyncFn(Spec, &Journal) -> Result<Job>,
    journal: &Journal,
    work: impl AsyncFn(Job) -> Result<()>,
) -> Result<()> {
    let mut jobs = Vec::new();
    let mut problems = Vec::new();
    for spec in specs {
        let file = file_of(&spec);
        let name = job::name(&spec)
            .map(|name| name.to_string())
            .unwrap_or_default();
        match job_for(spec, &journal.of_stack(name)).await {
            Ok(job) => {
                problems.extend(
                    job.problems()
                        .into_iter()
                        .map(|problem| problem.reworded(|why| format!("{file}: {why}"))),
                );
                jobs.push(job);
            }
            Err(problem) => problems.push(problem.reworded(|why| format!("{file}: {why}"))),
        }
    }
    problems.extend(clashes(&jobs, |_, job| {
        format!(
            "the output directory {}",
            files::resolved(&job.wanted.output).display()
        )
    }));
    Error::all(problems)?;

    // Two profiles may lead to one account. Credentials that do not work fail only their own
    // stacks.
    let connect = async |job: &Job| {
        if job.wanted.switches.is_offline {
            None
        } else {
            Aws::connect(&job.login(), &job.journal).await.ok()
        }
    };
    let connections = join_all(jobs.iter().map(connect)).await;
    let account = |(job, aws): (&Job, &Option<Aws>)| match job.wanted.switches.is_offline {
        true => job
            .wanted
            .spec
            .inputs
            .account
            .as_ref()
            .map(ToString::to_string),
        false => aws.as_ref().map(|aws| aws.account.clone()),
    };
    let accounts: Vec<_> = jobs.iter().zip(&connections).map(account).collect();
    Error::all(clashes(&jobs, |index, job| match &accounts[index] {
        Some(account) => format!(
            "the stack {} in the account {account}",
            job.wanted.stack.name
        ),
        None => shell!("the stack {}", job.wanted.stack.name)
            .and(job.login().access.as_flags())
            .text(),
    }))?;

    share_reads(&jobs, &connections);
    side_by_side(jobs, accounts, None, journal, work).await
}

/// Among the stacks that have the same credentials, and so may read the same.
fn share_reads(jobs: &[Job], connections: &[Option<Aws>]) {
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (job, aws) in jobs
        .iter()
        .zip(connections)
        .filter_map(|(job, aws)| Some((job, aws.as_ref()?)))
    {
        groups
            .entry((job.login().access, aws.partition().id))
            .or_default()
            .push((job, aws));
    }
    for group in groups.into_values().filter(|group| group.len() > 1) {
        let shared = group[0].1.reaching(Reach::ManyStacks);
        group
            .iter()
            .for_each(|(job, _)| job.shared_reads.set(Some(shared.clone())));
    }
}

/// One failure stops no other stack. Each job needs a journal of its own.
pub(super) async fn side_by_side(
    jobs: Vec<Job>,
    accounts: Vec<Option<String>>,
    kept: Option<Vec<KeptEntry>>,
    journal: &Journal,
    work: impl AsyncFn(Job) -> Result<()>,
) -> Result<()> {
    let result = |(job, account): (&Job, _)| StackResult {
        name: job.wanted.stack.name.clone(),
        account,
        outcome: job.journal.shared.clone(),
    };
    journal.report(Report::Results {
        results: jobs.iter().zip(accounts).map(result).collect(),
        kept,
    });
    let one = async |job: Job| {
        let journal = job.journal.clone();
        let span = tracing::debug_span!("stack", name = %job.wanted.stack.name);
        journal.end(Box::pin(work(job)).instrument(span).await);
    };
    journal
        .stage("Stacks", journal.counting("Stacks", jobs, one).map(Ok))
        .await?;

    let mut outcome = journal.outcome();
    let results = outcome.report.results();
    let failed: Vec<_> = results
        .iter()
        .filter_map(|it| Some((it.name.clone(), it.outcome.lock().error.as_ref()?.kind)))
        .collect();
    let count = results.len();
    outcome.has_findings = results.iter().any(|it| it.outcome.lock().has_findings);
    match failed.first() {
        None => Ok(()),
        Some((_, kind)) => Err(Error::new(
            *kind,
            format!(
                "{} of {count} stacks failed: {}",
                failed.len(),
                join(failed.iter().map(|(name, _)| name))
            ),
        )),
    }
}

fn file_of(spec: &Spec) -> String {
    spec.file
        .as_deref()
        .unwrap_or(Path::new(""))
        .display()
        .to_string()
}

/// A problem for each thing that several files name.
fn clashes(jobs: &[Job], thing: impl Fn(usize, &Job) -> String) -> Vec<Error> {
    let mut files: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (index, job) in jobs.iter().enumerate() {
        files
            .entry(thing(index, job))
            .or_default()
            .push(file_of(&job.wanted.spec));
    }
    let shared = files.into_iter().filter(|(_, files)| files.len() > 1);
    shared
        .map(|(thing, files)| {
            Error::refused(format!("these files share {thing}: {}", join(files)))
                .hint("give each stack one file, and its own output-dir")
        })
        .collect()
}
