//! `verify` is the plan, in which a needed write is a failure, plus what only a live check shows.
//! What cannot be checked is skipped, never passed.

mod install_dir;
mod issuer;
mod login;
mod pods;
mod roles;
mod tokens;

pub use issuer::url_around_cloudfront;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::model::change::Action;
use crate::model::cluster::{Reading, Unanswered};
use crate::model::error::{Error, Kind, Result};
use crate::model::inventory::Inventory;
use crate::model::keys::local::SigningKey;
use crate::model::login::{Cause, Login, LoginTry};
use crate::model::manifests::{self, Manifest};
use crate::model::names::{Folder, Issuer, RoleArn};
use crate::model::{FailedRead, Message, join};
use crate::planner::resource::Resource;
use crate::planner::{Aspect, Desired, Step, Wanted, exported};
use crate::report::audit::{self, Findings};
use crate::report::finding::{Concern, Finding};

const REPAIR: &str = "run create-all --keep-keys to repair it, or recover for a running cluster";

/// Where the tokens for the logins come from.
pub enum Tokens {
    /// The output directory's key signs them, if it has one.
    Signed(SigningKey),
    File(GivenToken),
    Cluster,
}

/// The claims of the token in `--token-file`.
pub struct GivenToken {
    pub kid: String,
    pub issuer: String,
    pub subject: String,
    pub audiences: Vec<String>,
    pub expired: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Passed,
    Failed,
    Skipped,
}

#[derive(Clone, Debug, Serialize)]
pub struct Check {
    pub name: String,
    pub status: Status,
    pub detail: Message,
    /// The role that it is about.
    #[serde(skip)]
    pub role: Option<String>,
}

/// The checks of one stack. They are made in rounds, since a real login is tried only where no
/// earlier link is broken.
#[derive(Default)]
pub struct Verification {
    pub checks: Vec<Check>,
    pub findings: Vec<Finding>,
    pub warnings: Vec<Message>,
    /// The failed links that every login depends on, in order.
    broken_links: Vec<String>,
    /// By the index of its check, the logins that are yet to be tried.
    untried: BTreeMap<usize, Vec<LoginTry>>,
}

/// All that was read before any login.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub wanted: &'a Wanted,
    pub inventory: &'a Inventory,
    pub desired: &'a Desired,
    pub steps: &'a [Step],
    pub tokens: &'a Tokens,
}

/// Judges one account's part of the stack.
struct Verifier<'a> {
    wanted: &'a Wanted,
    inventory: &'a Inventory,
    desired: &'a Desired,
    steps: &'a [Step],
    tokens: &'a Tokens,
    /// That of the stack's own account, which has the files and the cluster too.
    home: &'a Inventory,
    role_steps: &'a BTreeMap<&'a RoleArn, &'a Step>,
    found: &'a RefCell<Verification>,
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

/// A read that was denied skips its check. One that nobody made is credstrap's own fault, and fails
/// it.
fn unseen(read: &FailedRead) -> Verdict {
    if read.was_tried() {
        skipped(read)
    } else {
        Error::from(read).into()
    }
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
    let diff = &step.diff;
    let resource = &step.change.resource;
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

/// What the checks need of the cluster.
pub fn readings(desired: &Desired) -> Vec<Reading> {
    let secrets = desired
        .all_roles()
        .filter_map(|role| role.secret.clone())
        .collect();
    vec![
        Reading::Issuer,
        Reading::Tokens,
        Reading::NextKey,
        Reading::Secrets(secrets),
    ]
}

/// The manifests that they need.
pub fn files(wanted: &Wanted, desired: &Desired) -> Vec<PathBuf> {
    let secrets = desired.all_roles().filter_map(|role| role.secret.as_ref());
    let of_secrets = secrets.map(|secret| manifests::secret_path(&wanted.output, secret));
    of_secrets
        .chain([manifests::authentication_path(&wanted.output)])
        .collect()
}

/// The issuers whose documents they need. With `--internal`, each has the folder to read them from.
pub fn documents(desired: &Desired) -> Vec<(&Issuer, Option<&Folder>)> {
    let main = desired
        .issuer()
        .filter(|_| !desired.is_add_on)
        .map(|issuer| (issuer, desired.location.as_ref()));
    let other = desired
        .other_side()
        .and_then(|side| Some((side.location.issuer.as_ref()?, Some(&side.location))));
    let both = main.into_iter().chain(other);
    if !desired.settings.internal {
        return both.map(|(issuer, _)| (issuer, None)).collect();
    }
    both.filter_map(|(issuer, location)| Some((issuer, Some(location?.host.folder()?))))
        .collect()
}

impl Verification {
    /// The first round: every link up to the logins.
    pub fn of(subject: Subject<'_>) -> Result<Self> {
        let Subject {
            wanted,
            inventory,
            desired,
            steps,
            tokens,
        } = subject;
        let warnings = desired.warnings.iter().map(Message::new).collect();
        let found = RefCell::new(Self {
            warnings,
            ..Self::default()
        });
        let role_steps = steps
            .iter()
            .filter_map(|step| Some((role_of(step)?, step)))
            .collect();

        let verifier = Verifier {
            wanted,
            inventory,
            desired,
            steps,
            tokens,
            home: inventory,
            role_steps: &role_steps,
            found: &found,
        };

        desired
            .problems
            .iter()
            .for_each(|problem| verifier.check("stack", problem.clone().into()));
        let keys = verifier.issuer()?;
        let signer = verifier.token_source(keys.as_ref());
        if let Some(directory) = &wanted.install_dir {
            verifier.install_dir(directory, keys.as_ref());
        }
        verifier.note_failing_issuer();
        verifier.roles(signer);
        for (guest, inventory) in desired.guests.iter().zip(inventory.guests()) {
            if !guest.desired.roles.is_empty() {
                Verifier {
                    inventory,
                    desired: &guest.desired,
                    ..verifier
                }
                .roles(signer);
            }
        }
        let mut found = found.into_inner();
        if inventory.located().is_exported() {
            found.speak_of_terraform();
        }
        Ok(found)
    }

    /// Of the writing commands, such a stack takes only those that write its files.
    fn speak_of_terraform(&mut self) {
        let is_about_a_file = |check: &Check| {
            ["manifest", "installer's"]
                .iter()
                .any(|it| check.name.starts_with(it))
        };
        for check in self
            .checks
            .iter_mut()
            .filter(|it| it.status == Status::Failed && !is_about_a_file(it))
        {
            check.detail = check.detail.reworded(|text| {
                let parts = text.rsplit_once("; ");
                let other = parts.and_then(|(problem, remedy)| {
                    Some((problem, exported::remedy_in_place_of(remedy)?))
                });
                other.map_or(text.into(), |(problem, instead)| {
                    format!("{problem}; Terraform manages the stack: {instead}")
                })
            });
        }
    }

    /// The last round: the findings that `audit` would call critical or high.
    pub fn add_findings(&mut self, subject: Subject<'_>, is_strict: bool) {
        let inventory = subject.inventory;
        let mut report = Findings::new(
            &inventory.account,
            &inventory.stack.region,
            subject.wanted.spec.access(),
        );
        let wanted = subject
            .desired
            .own_roles()
            .map(|role| (&role.arn, role))
            .collect();
        audit::check_stack(&mut report, &inventory.located(), &wanted, &BTreeSet::new());
        audit::check_powers_of_stack(&mut report, &inventory.located());
        for finding in report.sorted() {
            self.warnings.push((&finding).into());
            if is_strict
                || matches!(
                    finding.id,
                    Concern::LoginsFail | Concern::RetiredKey | Concern::RevocationOpen
                )
            {
                let problem = format!("{}: {}", finding.resource, finding.detail);
                self.add(
                    finding.id.to_string(),
                    failed(problem, &finding.remedy.text()),
                    None,
                );
            }
            self.findings.push(finding);
        }

        let is_untagged = |step: &&Step| {
            step.diff
                .needed()
                .any(|write| write.aspect == Aspect::OwnerTag)
        };
        let untagged = join(
            subject
                .steps
                .iter()
                .filter(is_untagged)
                .map(|step| &step.change.resource),
        );
        if !untagged.is_empty() {
            let warning = format!(
                "these lack the owner tag or the tag Name, \
                 which create-all --keep-keys adds: {untagged}"
            );
            self.warnings.push(warning.into());
        }
    }

    pub fn result(&self) -> Result<()> {
        let failures = self
            .checks
            .iter()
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

    fn add(
        &mut self,
        name: impl Into<String>,
        Verdict(status, detail): Verdict,
        role: Option<String>,
    ) {
        self.checks.push(Check {
            name: name.into(),
            status,
            detail,
            role,
        });
    }
}

impl Verifier<'_> {
    /// A real login that is bound to fail takes half a minute of retries, and STS names no cause.
    fn note_failing_issuer(&self) {
        if let Some(Login::Fails(Cause::IssuerUnreachable(_) | Cause::NoProvider(_))) =
            self.inventory.located().logins()
        {
            self.found
                .borrow_mut()
                .broken_links
                .push(Concern::LoginsFail.to_string());
        }
    }

    fn check(&self, name: impl Into<String>, verdict: Verdict) {
        self.found.borrow_mut().add(name, verdict, None);
    }

    /// A check that every login depends on.
    fn link(&self, name: &str, verdict: Verdict) {
        if verdict.0 == Status::Failed {
            self.found.borrow_mut().broken_links.push(name.into());
        }
        self.check(name, verdict);
    }

    /// `None` if the output directory has no such file.
    fn manifest_at(&self, path: &Path) -> Result<Option<Manifest>> {
        Manifest::at(self.home, path)
    }

    fn manifests_issuer(&self) -> Result<Option<String>> {
        let manifest = self.manifest_at(&manifests::authentication_path(&self.wanted.output))?;
        Ok(manifest.map(|it| it.issuer()))
    }
}

impl From<Unanswered> for Verdict {
    fn from(unanswered: Unanswered) -> Self {
        Error::from(unanswered).into()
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
