//! `verify` is the plan, in which a needed write is a failure, plus what only a live check shows.
//! What cannot be checked is skipped, never passed.

mod issuer;
mod login;
mod pods;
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
use crate::platform::cluster::Cluster;
use crate::system::files;
use crate::system::token::Token;
use credstrap_core::model::change::Action;
use credstrap_core::model::error::{Error, Kind, Result};
use credstrap_core::model::inventory::Inventory;
use credstrap_core::model::login::{Cause, Login};
use credstrap_core::model::names::RoleArn;
use credstrap_core::model::{Message, join};
use credstrap_core::planner::resource::Resource;
use credstrap_core::planner::{Aspect, Desired, Step, resolve};
use credstrap_core::report::audit::{self, Findings};
use credstrap_core::report::finding::Concern;
use credstrap_core::report::outcome::{Check, Status};

const REPAIR: &str = "run create-all --keep-keys to repair it, or recover for a running cluster";

/// Where the tokens for the logins come from.
enum Tokens {
    Signed,
    File(Token),
    Cluster(Cluster),
}

impl Tokens {
    async fn from_flags(
        token_file: Option<PathBuf>,
        kubeconfig: Option<Option<PathBuf>>,
    ) -> Result<Self> {
        match (token_file, kubeconfig) {
            (Some(path), _) => {
                if !path.exists() {
                    // The value is not shown, because it may be the token itself.
                    let problem = Error::new(Kind::Io, "--token-file names no file");
                    return Err(problem.hint("save the token in a file, and pass that file's path"));
                }
                let no_token =
                    || Error::input(format!("{}: not a service-account token", path.display()));
                Token::parse(&files::read_text(&path)?)
                    .map(Self::File)
                    .ok_or_else(no_token)
            }
            (None, Some(path)) => Cluster::connect(path.as_deref()).await.map(Self::Cluster),
            (None, None) => Ok(Self::Signed),
        }
    }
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
struct Verdict(Status, Message);

fn passed(detail: impl ToString) -> Verdict {
    Verdict(Status::Passed, Message::new(detail.to_string()))
}

fn failed(problem: impl std::fmt::Display, remedy: &str) -> Verdict {
    Verdict(Status::Failed, format!("{problem}; {remedy}").into())
}

fn skipped(reason: impl ToString) -> Verdict {
    Verdict(Status::Skipped, Message::new(reason.to_string()))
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
    mut job: Job,
    token_file: Option<PathBuf>,
    kubeconfig: Option<Option<PathBuf>>,
    is_strict: bool,
) -> Result<()> {
    let journal = job.journal.clone();
    let tokens = Tokens::from_flags(token_file, kubeconfig).await?;
    let look = async {
        let mut view = observe::in_any_region(&mut job).await?;
        let desired = resolve(&job.wanted, &view.inventory);
        let mut steps = view.compare(&job.wanted, &desired).await?;
        steps.retain(Step::is_shown);
        view.inventory = with_live_facts(&view, &desired).await?;
        Ok((view, desired, steps))
    };
    let (view, desired, steps) = journal.stage("Reading AWS", look).await?;
    let job = &job;
    journal.outcome().set_provider(desired.provider.as_ref());
    report_roles(job, &desired, &view.inventory);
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
    verifier.note_failing_issuer();
    verifier.roles(signer.as_ref()).await;
    for (guest, inventory) in desired
        .guests
        .iter()
        .map(|it| &it.desired)
        .zip(inventory.guests())
        .filter(|(it, _)| !it.roles.is_empty())
    {
        let (role_steps, broken_links) =
            (verifier.role_steps.clone(), verifier.broken_links.clone());
        Verifier {
            inventory,
            desired: guest,
            role_steps,
            broken_links,
            ..verifier
        }
        .roles(signer.as_ref())
        .await;
    }
    verifier.pods().await;

    verifier.findings(is_strict);
    verifier.warn_of_missing_tags();
    verifier.result()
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
            let folder = location.and_then(|location| location.host.folder());
            let through = folder.filter(|_| is_internal);
            if !is_internal || through.is_some() {
                reader.documents_as_served(issuer, through).await?;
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

impl Verifier<'_> {
    /// Those that `audit` would call critical or high.
    fn findings(&self, is_strict: bool) {
        let (inventory, journal) = (self.inventory, &self.job.journal);

        let mut report = Findings::new(
            &inventory.account,
            &inventory.stack.region,
            self.job.wanted.spec.access(),
        );
        let wanted = self
            .desired
            .own_roles()
            .map(|role| (&role.arn, role))
            .collect();
        audit::check_stack(&mut report, &inventory.located(), &wanted, &BTreeSet::new());

        let findings = report.sorted();
        for finding in &findings {
            journal.warn(finding);
            if is_strict || matches!(finding.id, Concern::LoginsFail | Concern::RetiredKey) {
                let problem = format!("{}: {}", finding.resource, finding.detail);
                self.check(
                    finding.id.to_string(),
                    failed(problem, &finding.remedy.text()),
                );
            }
        }
        journal.outcome().findings = Some(findings).filter(|all| !all.is_empty());
    }

    /// A real login that is bound to fail takes half a minute of retries, and STS names no cause.
    fn note_failing_issuer(&self) {
        if let Some(Login::Fails(Cause::IssuerUnreachable(_) | Cause::NoProvider(_))) =
            self.inventory.located().logins()
        {
            self.broken_links
                .borrow_mut()
                .push(Concern::LoginsFail.to_string());
        }
    }

    fn warn_of_missing_tags(&self) {
        let is_untagged = |step: &&Step| {
            step.diff
                .needed()
                .any(|write| write.aspect == Aspect::OwnerTag)
        };
        let untagged = join(
            self.steps
                .iter()
                .filter(is_untagged)
                .map(|step| &step.change.resource),
        );
        if !untagged.is_empty() {
            self.job.journal.warn(format!("these lack the owner tag or the tag Name, which create-all --keep-keys adds: {untagged}"));
        }
    }

    fn result(&self) -> Result<()> {
        let outcome = self.job.journal.outcome();
        let failures = outcome
            .checks
            .iter()
            .flatten()
            .filter(|check| check.status == Status::Failed);
        let names = join(failures.map(|check| &check.name));
        if names.is_empty() {
            return Ok(());
        }
        Err(
            Error::new(Kind::Check, format!("these checks failed: {names}"))
                .hint("each names its remedy"),
        )
    }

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
        Resource::Join(role) => Some(&role.arn),
        _ => None,
    }
}
