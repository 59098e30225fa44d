//! `verify` is the plan, in which a needed write is a failure, plus what only a live check shows. What cannot be
//! checked is skipped, never passed.

mod issuer;
mod login;
mod roles;
mod tokens;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use super::Job;
use super::converge::report_roles;
use super::observe::{self, View};
use crate::aws::Aws;
use crate::inventory::Reader;
use crate::model::change::Action;
use crate::model::error::{Error, Kind, Result};
use crate::model::inventory::Inventory;
use crate::model::join;
use crate::model::names::RoleArn;
use crate::planner::resource::Resource;
use crate::planner::{Aspect, Desired, Step, resolve};
use crate::platform::cluster::Cluster;
use crate::report::audit::{self, Findings};
use crate::report::finding::{Concern, Finding};
use crate::report::outcome::{Check, Status};
use crate::system::files;
use crate::system::token::Token;

const REPAIR: &str = "run create-all --keep-keys to repair it";

/// Where the tokens for the logins come from.
enum Tokens {
    Signed,
    File(Token),
    Cluster(Cluster),
}

struct Verifier<'a> {
    aws: &'a Aws,
    job: &'a Job,
    inventory: &'a Inventory,
    desired: &'a Desired,
    steps: &'a [Step],
    role_steps: BTreeMap<&'a RoleArn, &'a Step>,
    tokens: &'a Tokens,
    /// The failed links that every login depends on, in order.
    broken_links: RefCell<Vec<String>>,
}

/// A check's status and detail.
struct Verdict(Status, String);

fn passed(detail: impl ToString) -> Verdict {
    Verdict(Status::Passed, detail.to_string())
}

fn failed(problem: impl std::fmt::Display, remedy: &str) -> Verdict {
    Verdict(Status::Failed, format!("{problem}; {remedy}"))
}

fn skipped(reason: impl ToString) -> Verdict {
    Verdict(Status::Skipped, reason.to_string())
}

fn behind(link: &str) -> Verdict {
    skipped(format!("behind the failed {link} check"))
}

impl From<Error> for Verdict {
    fn from(error: Error) -> Self {
        // A permission that the verifier lacks says nothing about the stack.
        Self(
            if error.kind == Kind::Denied {
                Status::Skipped
            } else {
                Status::Failed
            },
            error.with_remedy(),
        )
    }
}

/// What the plan says of some aspects of a resource. `None` if it has nothing against them.
fn planned(step: &Step, aspects: &[Aspect], remedy: &str) -> Option<Verdict> {
    let (diff, resource) = (&step.diff, &step.change.resource);
    // What a write would need is no reason to pass over the difference that it is for.
    let hides_a_write =
        |fault: &Error| fault.kind == Kind::Denied && diff.needed().next().is_some();
    if let Some((_, fault)) = diff
        .faults
        .iter()
        .find(|(aspect, fault)| aspects.contains(aspect) && !hides_a_write(fault))
    {
        return Some(fault.clone().into());
    }
    if let Some((_, reason)) = diff
        .unreadable
        .iter()
        .find(|(aspect, _)| aspects.contains(aspect))
    {
        return Some(skipped(reason));
    }
    let needed: Vec<_> = diff
        .needed()
        .filter(|write| aspects.contains(&write.aspect))
        .collect();
    let details = join(needed.iter().flat_map(|write| &write.details));
    match step.change.action {
        _ if needed.is_empty() => None,
        Action::Create => Some(failed(format!("the {resource} is missing"), remedy)),
        _ => Some(failed(
            format!("the {resource} needs these changes: {details}"),
            remedy,
        )),
    }
}

/// `kubeconfig` is `Some(None)` for kubectl's default.
pub async fn run(
    job: &Job,
    token_file: Option<PathBuf>,
    kubeconfig: Option<Option<PathBuf>>,
    is_strict: bool,
) -> Result<()> {
    let journal = &job.journal;
    let tokens = match (token_file, kubeconfig) {
        (Some(path), _) => {
            let token = Token::parse(&files::read_text(&path)?);
            Tokens::File(token.ok_or_else(|| {
                Error::input(format!("{}: not a service-account token", path.display()))
            })?)
        }
        (None, Some(path)) => Tokens::Cluster(Cluster::connect(path.as_deref()).await?),
        (None, None) => Tokens::Signed,
    };
    let look = async {
        let mut view = observe::open(job, &job.read_state()?).await?;
        let desired = resolve(&job.wanted, &view.inventory);
        let mut steps = view.compare(&job.wanted, &desired).await?;
        steps.retain(Step::is_shown);
        view.inventory = with_live_facts(&view, &desired).await?;
        Ok((view, desired, steps))
    };
    let (view, desired, steps) = journal.stage("Reading AWS", look).await?;
    journal.outcome().set_provider(desired.provider.as_ref());
    report_roles(&job, &desired, &view.inventory);
    desired
        .warnings
        .iter()
        .for_each(|warning| journal.warn(warning));
    let (aws, inventory) = (&view.aws, &view.inventory);
    let verifier = Verifier {
        aws,
        job,
        inventory,
        desired: &desired,
        steps: &steps,
        role_steps: steps
            .iter()
            .filter_map(|step| Some((role_of(step)?, step)))
            .collect(),
        tokens: &tokens,
        broken_links: RefCell::default(),
    };
    desired
        .problems
        .iter()
        .for_each(|problem| verifier.check("stack", problem.clone().into()));
    let keys = verifier.issuer()?;
    let signer = verifier.token_source(keys.as_ref()).await;
    verifier.roles(signer.as_ref()).await;

    let findings = findings(job, inventory, &desired);
    for finding in &findings {
        journal.warn(finding);
        if is_strict || finding.id == Concern::LoginsFail {
            verifier.check(
                finding.id.to_string(),
                failed(
                    format!("{}: {}", finding.resource, finding.detail),
                    &finding.remedy,
                ),
            );
        }
    }
    journal.outcome().findings = Some(findings).filter(|all| !all.is_empty());
    let is_untagged = |step: &&Step| {
        step.diff
            .needed()
            .any(|write| write.aspect == Aspect::OwnerTag)
    };
    match join(
        steps
            .iter()
            .filter(is_untagged)
            .map(|step| &step.change.resource),
    ) {
        none if none.is_empty() => {}
        some => journal.warn(format!(
            "these lack the owner tag or the tag Name, which create-all --keep-keys adds: {some}"
        )),
    }

    let checks = journal.outcome().checks.clone().unwrap_or_default();
    match join(
        checks
            .iter()
            .filter(|check| check.status == Status::Failed)
            .map(|check| &check.name),
    ) {
        none if none.is_empty() => Ok(()),
        names => Err(
            Error::new(Kind::Check, format!("these checks failed: {names}"))
                .hint("each names its remedy"),
        ),
    }
}

/// What the issuers serve, and all that `audit` would read of this stack.
async fn with_live_facts(view: &View, desired: &Desired) -> Result<Inventory> {
    let reader = Reader::new(&view.memory, view.inventory.clone());
    let is_internal = desired.settings.internal;
    let main = desired
        .issuer()
        .filter(|_| !desired.is_add_on)
        .map(|issuer| (issuer, desired.location.as_ref()));
    let other = desired
        .other_side()
        .and_then(|side| Some((side.location.issuer.as_ref()?, Some(&side.location))));
    let served = async {
        for (issuer, location) in main.into_iter().chain(other) {
            match location.and_then(|location| location.host.folder()) {
                folder if !is_internal || folder.is_some() => {
                    reader
                        .documents_as_served(issuer, folder.filter(|_| is_internal))
                        .await?
                }
                _ => {}
            }
        }
        reader.issuers_as_served().await;
        Ok(())
    };
    let around_cloudfront = async {
        if let Some(url) = issuer::url_around_cloudfront(desired) {
            reader.url(url).await;
        }
    };
    let (served, policies, (), ()): (Result<()>, _, _, _) = futures::join!(
        served,
        reader.policies(),
        reader.sources(),
        around_cloudfront
    );
    served.and(policies).map(|()| reader.finish())
}

/// Those that `audit` would call critical or high.
fn findings(job: &Job, inventory: &Inventory, desired: &Desired) -> Vec<Finding> {
    let mut report = Findings::new(
        &inventory.account,
        &inventory.stack.region,
        job.wanted.spec.inputs.profile.as_deref(),
    );
    let wanted = desired.own_roles().map(|role| (&role.arn, role)).collect();
    audit::check_stack(&mut report, &inventory.located(), &wanted, &BTreeSet::new());
    report.sorted()
}

impl Verifier<'_> {
    fn check(&self, name: impl Into<String>, verdict: Verdict) {
        self.check_of_role(name, verdict, None);
    }

    fn check_of_role(
        &self,
        name: impl Into<String>,
        Verdict(status, detail): Verdict,
        role: Option<String>,
    ) {
        self.job
            .journal
            .outcome()
            .checks
            .get_or_insert_default()
            .push(Check {
                name: name.into(),
                status,
                detail,
                role,
            });
    }

    /// A check that every login depends on.
    fn link(&self, name: &str, verdict: Verdict) {
        if verdict.0 == Status::Failed {
            self.broken_links.borrow_mut().push(name.into());
        }
        self.check(name, verdict);
    }
}

fn role_of(step: &Step) -> Option<&RoleArn> {
    match step.resource() {
        Resource::Role(role) => Some(&role.arn),
        Resource::SuppliedRole(role) => Some(&role.arn),
        _ => None,
    }
}
