//! `audit`: what is exposed, adrift or neglected in whole accounts. It writes nothing, and logs in
//! as nobody.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use futures::join;

use super::accounts::Account;
use crate::aws::{Aws, Reach};
use crate::driver::{Job, observe};
use crate::inventory::{self, Depth, SurveyQuery};
use crate::platform::cluster::Kubeconfig;
use crate::system::{Journal, clock};
use credstrap_core::model::FailedRead;
use credstrap_core::model::error::{Error, Kind, Result, keep};
use credstrap_core::model::inventory::Survey;
use credstrap_core::model::names::Issuer;
use credstrap_core::model::refusal::Refusal;
use credstrap_core::model::spec::{Access, Spec};
use credstrap_core::planner::{Goal, Switches, resolve};
use credstrap_core::report::accepted::{self, AcceptedRisk};
use credstrap_core::report::audit::{self, FileDrift, Findings, Limits};
use credstrap_core::report::evidence::{Coverage, Evidence, Format};
use credstrap_core::report::finding::{self, Severity};
use credstrap_core::report::outcome::Report;

pub struct AuditArgs {
    /// One for each account that the flags name.
    pub accesses: Vec<Access>,
    pub files: Vec<Spec>,
    /// Names the stack files in subdirectories, which are not audited.
    pub unread_files: Option<Error>,
    pub fail_on: Severity,
    pub limits: Limits,
    /// The files are meant to cover their accounts.
    pub expects_files: bool,
    pub accepted: Vec<AcceptedRisk>,
    pub format: Format,
    /// With `--kubeconfig`.
    pub running: Option<audit::RunningPods>,
}

/// One account, the options that reach it, and its stack files.
struct Target {
    aws: Aws,
    spec: Spec,
    files: Vec<Spec>,
}

/// `flags` has no profile and no file.
pub async fn run(flags: Spec, args: AuditArgs, journal: &Journal) -> Result<()> {
    let mut problems = Vec::from_iter(args.unread_files.clone());
    let targets = targets(&flags, &args, journal, &mut problems).await;
    let results = join_all(
        targets
            .iter()
            .map(|target| Box::pin(of_account(target, &args))),
    )
    .await;
    let audited: Vec<_> = results
        .into_iter()
        .filter_map(|result| keep(&mut problems, result.map(Some)))
        .collect();
    if let Some(name) = flags
        .inputs
        .name
        .filter(|_| problems.is_empty() && audited.iter().all(|it| it.saw_no_stack))
    {
        let hint = "check --name and the credentials; `credstrap list` shows the stacks";
        return Err(Refusal::Missing
            .because(format!("there is no stack {name} to audit"))
            .hint(hint));
    }
    if let Some(running) = args.running.as_ref().filter(|it| {
        !audited
            .iter()
            .any(|account| account.issuers.contains(&it.issuer))
    }) {
        let problem = format!(
            "no audited stack or provider has the cluster's issuer, {}",
            running.issuer
        );
        problems.push(
            Refusal::WrongPlace
                .because(problem)
                .hint("check --kubeconfig and the credentials"),
        );
    }
    if !audited.is_empty() {
        report(&audited, &problems, &args, journal);
    }
    Error::all(problems)
}

/// `problems` are the accounts and files that could not be audited.
fn report(audited: &[Audited], problems: &[Error], args: &AuditArgs, journal: &Journal) {
    let now = clock::now();
    let mut findings = Vec::from_iter(audited.iter().flat_map(|it| it.report.sorted()));
    findings.extend(audit::shared_keys(
        audited.iter().map(|it| (&it.report, &it.keys[..])),
    ));
    finding::sort(&mut findings);
    let gaps = || {
        audited
            .iter()
            .flat_map(|it| it.report.unchecked.iter().cloned())
    };
    gaps()
        .chain(accepted::apply(&args.accepted, &mut findings, now))
        .for_each(|warning| journal.warn(warning));

    let mut outcome = journal.outcome();
    outcome.has_findings = findings
        .iter()
        .any(|finding| finding.counts_at(args.fail_on));
    let evidence = Evidence {
        time: now,
        version: env!("CARGO_PKG_VERSION"),
        coverage: audited.iter().map(|it| it.coverage.clone()).collect(),
        unchecked: gaps()
            .chain(problems.iter().map(Error::to_string))
            .collect(),
        format: args.format,
    };
    outcome.report = Report::Audit { evidence, findings };
}

/// Each account once. Credentials that do not work are a problem, and stop no other account.
async fn targets(
    flags: &Spec,
    args: &AuditArgs,
    journal: &Journal,
    problems: &mut Vec<Error>,
) -> Vec<Target> {
    let without_files = |Account { aws, spec }| Target {
        aws,
        spec,
        files: Vec::new(),
    };
    let reached_by = |access: Access| {
        let mut spec = flags.clone().with_access(access);
        spec.inputs.region = spec.inputs.region.or(args
            .files
            .iter()
            .find_map(|file| file.inputs.region.clone()));
        spec
    };
    let is_default = args.accesses.is_empty() && args.files.is_empty();
    let accesses = args
        .accesses
        .iter()
        .cloned()
        .chain(is_default.then(Access::default));
    let accounts =
        Account::connect_all(accesses.map(reached_by).collect(), journal, problems).await;
    let mut targets: Vec<_> = accounts.into_iter().map(without_files).collect();
    let by_account: BTreeMap<_, _> = targets
        .iter()
        .map(|it| (it.aws.account.clone(), it.spec.access()))
        .collect();
    for mut file in args.files.iter().cloned() {
        if file.access() == Access::default() && !args.accesses.is_empty() {
            let of_account = file
                .inputs
                .account
                .as_ref()
                .and_then(|account| by_account.get(&**account));
            let Some(access) =
                of_account.or(args.accesses.first().filter(|_| args.accesses.len() == 1))
            else {
                let problem = format!(
                    "{}: it is for none of these accounts",
                    file.file.unwrap_or_default().display()
                );
                problems.push(
                    Error::input(problem).hint("give it the key account, profile or assume-role"),
                );
                continue;
            };
            file = file.with_access(access.clone());
        }
        let Some(new) = keep(
            problems,
            Account::connect(file.clone(), journal).await.map(Some),
        ) else {
            continue;
        };
        match targets
            .iter_mut()
            .find(|old| old.aws.account == new.aws.account)
        {
            Some(old) => old.files.push(file),
            None => targets.push(Target {
                spec: reached_by(file.access()),
                files: vec![file],
                aws: new.aws,
            }),
        }
    }
    targets
}

pub async fn running_pods(
    kubeconfig: &Kubeconfig,
    context: Option<&str>,
) -> Result<audit::RunningPods> {
    let cluster = kubeconfig.connect(context).await?;
    let (issuer, pods) = futures::try_join!(cluster.issuer(), cluster.pods(None, ""))?;
    let without = || {
        Refusal::Missing
            .because("the cluster has no issuer that AWS could trust")
            .hint("check --kubeconfig")
    };
    Ok(audit::RunningPods {
        issuer: issuer
            .and_then(|text| text.parse().ok())
            .ok_or_else(without)?,
        pods,
    })
}

struct Audited {
    report: Findings,
    keys: Vec<audit::StackKeys>,
    issuers: BTreeSet<Issuer>,
    coverage: Coverage,
    /// It could have seen one.
    saw_no_stack: bool,
}

async fn of_account(target: &Target, args: &AuditArgs) -> Result<Audited> {
    let Target { aws, spec, files } = target;
    let only = spec.inputs.name.as_ref();
    let internal_files = files.iter().filter(|file| file.settings.internal);
    let internal: BTreeSet<_> = internal_files
        .filter_map(|file| file.inputs.name.as_ref())
        .collect();
    let query = SurveyQuery {
        is_chosen: &|name| only.is_none_or(|only| only == name),
        depth: Depth::Policies,
        is_internal: &|name| spec.settings.internal || internal.contains(name),
        includes_strays: only.is_none(),
        account_accesses: None,
    };
    let drifts = aws
        .journal
        .counting("", files.iter().collect(), async |file| {
            drift_of(target, file).await
        });
    let (survey, drifts) = join!(inventory::survey(aws, &query), drifts);
    let drifts = drifts.into_iter().collect::<Result<Vec<_>>>()?;

    let mut report = Findings::new(&aws.account, &aws.region, spec.access());
    drifts
        .iter()
        .for_each(|drift| audit::check_drift(&mut report, drift));
    let survey = match survey {
        Err(error) if error.kind == Kind::Denied => Survey {
            gaps: vec![FailedRead::failed(error)],
            ..Survey::default()
        },
        other => other?,
    };
    let wanted = drifts
        .iter()
        .flat_map(FileDrift::wanted_roles)
        .map(|role| (&role.arn, role))
        .collect();
    audit::check_account(&mut report, &survey, &wanted, &args.limits);
    audit::check_powers(&mut report, &survey, args.running.as_ref());
    if args.expects_files {
        audit::check_each_has_a_file(&mut report, &survey, &drifts);
    }
    let saw_no_stack = survey.stacks.is_empty()
        && survey.failures.is_empty()
        && survey.gaps.is_empty()
        && files.is_empty();
    Ok(Audited {
        report,
        keys: survey
            .stacks
            .iter()
            .filter_map(audit::StackKeys::of)
            .collect(),
        issuers: survey
            .stacks
            .iter()
            .flat_map(|it| it.located().issuer())
            .chain(survey.cluster_issuers().into_keys())
            .chain(survey.strays.keys().cloned())
            .collect(),
        coverage: Coverage::of(&aws.account, &survey),
        saw_no_stack,
    })
}

/// Fails only for a file that cannot be used.
async fn drift_of(target: &Target, file: &Spec) -> Result<FileDrift> {
    // Without its requests, a file still says how everything else should be.
    let goal = if file.has_requests() {
        Goal::Everything
    } else {
        Goal::Verify
    };
    let switches = Switches {
        aws_only: true,
        ..Switches::default()
    };
    let job = Job::new(file.clone(), goal, switches, &Journal::new(|_| ())).await?;
    Error::all(job.problems())?;
    if file.access() == target.spec.access() {
        job.shared_reads
            .set(Some(target.aws.reaching(Reach::ManyStacks)));
    }
    let compare = async {
        let mut view = observe::open(&job, &job.read_state()?).await?;
        let desired = resolve(&job.wanted, &view.inventory);
        let steps = view.compare(&job.wanted, &desired).await?;
        Ok((desired, steps))
    };
    let found = Box::pin(compare).await;
    Ok(FileDrift {
        stack: job.wanted.stack,
        file: job.wanted.spec,
        found,
    })
}
