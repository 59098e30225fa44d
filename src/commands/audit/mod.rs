//! `audit`: what is exposed, adrift or neglected in whole accounts. It writes nothing, and logs in as nobody.

mod drift;
mod issuer;
mod report;
mod roles;
mod upkeep;

use std::collections::BTreeMap;

use futures::future::join_all;
use futures::join;
use report::Report;

use super::{Job, job};
use crate::aws::{Aws, Reach};
use crate::inventory::{self, Survey};
use crate::model::error::{Error, Kind, Result, keep};
use crate::model::inventory::{Inventory, RoleSummary};
use crate::model::spec::Spec;
use crate::planner::Desired;
use crate::planner::resource::Role;
use crate::report::finding::{self, Concern, Finding, Severity};
use crate::system::Journal;

pub use upkeep::Limits;

pub struct Order {
    pub profiles: Vec<String>,
    pub files: Vec<Spec>,
    pub fail_on: Severity,
    pub limits: Limits,
}

/// One account, the options that reach it, and its stack files.
struct Target {
    aws: Aws,
    spec: Spec,
    files: Vec<Spec>,
}

/// `flags` has no profile and no file.
pub async fn run(flags: Spec, order: Order, journal: &Journal) -> Result<()> {
    let mut problems = Vec::new();
    let targets = targets(&flags, &order, journal, &mut problems).await;
    let results = join_all(targets.iter().map(|target| Box::pin(of_account(target, &order.limits)))).await;
    let has_result = results.iter().any(Result::is_ok);
    let mut findings: Vec<_> = results.into_iter().flat_map(|result| keep(&mut problems, result)).collect();
    finding::sort(&mut findings);
    let mut outcome = journal.outcome();
    outcome.has_findings = findings.iter().any(|finding| finding.severity >= order.fail_on);
    outcome.findings = has_result.then_some(findings);
    Error::all(problems)
}

/// Each account once. Credentials that do not work are a problem, and stop no other account.
async fn targets(flags: &Spec, order: &Order, journal: &Journal, problems: &mut Vec<Error>) -> Vec<Target> {
    let mut targets: Vec<Target> = Vec::new();
    let connect = async |spec: Spec| -> Result<Target> {
        let region = job::region(&spec, spec.inputs.name.as_ref(), journal).await?;
        let aws = Aws::connect(&spec.login(&region), journal).await?.reaching(Reach::Overview);
        spec.check_account(&aws.account)?;
        Ok(Target { aws, spec, files: Vec::new() })
    };
    let with_profile = |profile: Option<String>| {
        let mut spec = flags.clone();
        spec.inputs.profile = profile;
        spec.inputs.region = spec.inputs.region.or(order.files.iter().find_map(|file| file.inputs.region.clone()));
        spec
    };
    let is_default = order.profiles.is_empty() && order.files.is_empty();
    let profiles = order.profiles.iter().cloned().map(Some).chain(is_default.then_some(None));
    for target in join_all(profiles.map(with_profile).map(connect)).await {
        let target = keep(problems, target.map(Some));
        targets.extend(target.filter(|new| targets.iter().all(|old| old.aws.account != new.aws.account)));
    }
    let by_account: BTreeMap<_, _> =
        targets.iter().map(|it| (it.aws.account.clone(), it.spec.inputs.profile.clone())).collect();
    for mut file in order.files.iter().cloned() {
        let of_account = file.inputs.account.as_ref().and_then(|account| by_account.get(&**account).cloned().flatten());
        file.inputs.profile = file.inputs.profile.or(of_account).or(order
            .profiles
            .first()
            .cloned()
            .filter(|_| order.profiles.len() == 1));
        if file.inputs.profile.is_none() && !order.profiles.is_empty() {
            let problem = format!("{}: it is for none of these profiles", file.file.unwrap_or_default().display());
            problems.push(Error::input(problem).hint("give it the key account or profile"));
            continue;
        }
        let Some(new) = keep(problems, connect(file.clone()).await.map(Some)) else { continue };
        match targets.iter_mut().find(|old| old.aws.account == new.aws.account) {
            Some(old) => old.files.push(file),
            None => targets.push(Target { spec: with_profile(file.inputs.profile.clone()), files: vec![file], ..new }),
        }
    }
    targets
}

async fn of_account(Target { aws, spec, files }: &Target, limits: &Limits) -> Result<Vec<Finding>> {
    let (report, only) = (Report::new(aws, spec), spec.inputs.name.as_ref());
    let drifts = join_all(files.iter().map(|file| drift::check(&report, file)));
    let (survey, wanted) = join!(inventory::survey(aws, |name| only.is_none_or(|only| only == name)), drifts);
    let wanted = wanted.into_iter().collect::<Result<Vec<_>>>()?.concat();
    let survey = match survey {
        Err(error) if error.kind == Kind::Denied => {
            report.failed("the account", &error);
            return Ok(report.findings());
        }
        other => other?,
    };
    survey.gaps.iter().for_each(|gap| report.denied("the account", gap));
    survey.failures.iter().for_each(|(name, error)| report.named(name).failed("the stack", error));
    let owners: BTreeMap<_, _> =
        survey.stacks.iter().flat_map(|it| it.our_roles().map(|role| (&role.summary.arn, &it.stack.name))).collect();
    let of_stack = async |inventory: &Inventory| {
        let stack = &inventory.located();
        let report = report.about(stack.stack);
        stack.failed_reads().iter().for_each(|denial| report.denied("the stack", denial));
        upkeep::check(&report, stack, limits);
        let is_anothers = |role: &RoleSummary| owners.get(&role.arn).is_some_and(|owner| **owner != stack.stack.name);
        exposure(&report, inventory, &wanted, is_anothers).await;
    };
    join!(join_all(survey.stacks.iter().map(of_stack)), issuer::check_strays(&report, &survey));
    Ok(report.findings())
}

/// The critical and high findings that AWS alone shows. `wanted` has what state or a file says of the roles.
async fn exposure(
    report: &Report<'_>,
    inventory: &Inventory,
    wanted: &[Role],
    is_anothers: impl Fn(&RoleSummary) -> bool,
) {
    let located = &inventory.located();
    join!(
        issuer::check_claims(report, located),
        issuer::check_writers(report, located),
        roles::check_open_trust(report, inventory, is_anothers),
        join_all(inventory.our_roles().map(|role| roles::check_additions(report, located, role, wanted))),
    );
}

/// For `verify`.
pub(super) async fn of_stack(aws: &Aws, job: &Job, inventory: &Inventory, desired: &Desired) -> Vec<Finding> {
    let report = Report::new(aws, &job.wanted.spec).about(&job.wanted.stack);

    inventory.located().failed_reads().into_iter().for_each(|denial| report.denied("the stack", &denial));
    exposure(&report, inventory, &Vec::from_iter(desired.own_roles().cloned()), |_| false).await;
    report.findings()
}

/// For `list`.
pub(super) async fn claimable_issuers(aws: &Aws, spec: &Spec, survey: &Survey) -> Vec<Finding> {
    let report = Report::new(aws, spec);
    let of_stack = async |inventory: &Inventory| {
        let stack = &inventory.located();
        issuer::check_claims(&report.about(stack.stack), &stack).await;
    };
    join!(join_all(survey.stacks.iter().map(of_stack)), issuer::check_strays(&report, survey));
    report.findings().into_iter().filter(|finding| finding.id == Concern::IssuerClaimable).collect()
}
