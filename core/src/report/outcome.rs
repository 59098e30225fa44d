//! What a command found and did for one stack. `--json` prints it as one flat object; the field
//! names are a public format.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::Serialize;
use serde_json::Value;

use super::diagnosis::Diagnosis;
use super::evidence::Evidence;
use super::finding::Finding;
use super::keys::{KeyEntry, RevocationEntry, StepEntry};
use super::stack_entry::StackEntry;
use super::verification::Check;
use crate::model::change::{Action, Change};
use crate::model::entries::{RoleEntry, WorkloadEntry};
use crate::model::error::Error;
use crate::model::host::{Migration, MigrationEntry};
use crate::model::inventory::Inventory;
use crate::model::names::{Issuer, ProviderArn, Stack, StackName};
use crate::model::release::ReleaseVersion;
use crate::model::{Message, ShellLine};
use crate::planner::{Desired, Goal, Wanted};
use crate::report::self_test::TimedCheck;

/// What every command has, around the [`Report`] that is its own. It grows during the run, so that
/// a run that is cut off can still be reported.
#[derive(Default, Serialize)]
pub struct Outcome {
    #[serde(flatten)]
    pub stack: StackSummary,
    #[serde(flatten)]
    pub log: ChangeLog,
    #[serde(flatten)]
    pub report: Report,
    /// For stdout, such as a file or commands to paste.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// What is left to a later run, or to people.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub left: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resume: Option<Resume>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Message>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
    #[serde(skip)]
    pub advice: Vec<Message>,
    /// The stages that have begun and not ended.
    #[serde(skip)]
    pub running: Vec<String>,
    /// The command was to look for something wrong, and found it.
    #[serde(skip)]
    pub has_findings: bool,
    /// One of many stacks has come to its end.
    #[serde(skip)]
    pub has_ended: bool,
}

/// The result that is particular to a command.
#[derive(Serialize)]
#[serde(untagged)]
pub enum Report {
    Nothing {},
    /// Of a command on many stacks.
    Results {
        results: Vec<StackResult>,
        /// The stacks that `cleanup` leaves.
        #[serde(skip_serializing_if = "Option::is_none")]
        kept: Option<Vec<KeptEntry>>,
    },
    Audit {
        #[serde(flatten)]
        evidence: Evidence,
        findings: Vec<Finding>,
    },
    Verification {
        checks: Vec<Check>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        findings: Vec<Finding>,
    },
    SelfTest {
        /// Of the throwaway stack.
        name: StackName,
        checks: Vec<TimedCheck>,
    },
    List {
        stacks: Vec<StackEntry>,
    },
    Diagnoses {
        logins: Vec<Diagnosis>,
        /// The user named one pod or service account, whose login is shown link by link.
        #[serde(skip)]
        shows_links: bool,
    },
    Keys {
        keys: Vec<KeyEntry>,
        #[serde(skip_serializing_if = "Option::is_none")]
        revocation: Option<RevocationEntry>,
        #[serde(skip)]
        view: KeysView,
    },
    Revocation {
        #[serde(skip_serializing_if = "Option::is_none")]
        keys: Option<Vec<KeyEntry>>,
        /// What this run or an earlier one has done.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        steps: Vec<StepEntry>,
    },
    Recovery {
        #[serde(skip_serializing_if = "Option::is_none")]
        logins: Option<Vec<Diagnosis>>,
        /// The pods that hold tokens of a lost issuer, as `NAMESPACE/NAME`.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        restart: Vec<String>,
    },
    /// The stack's workloads are the result.
    Workloads {},
    NewWorkload {
        /// All that `-q` prints.
        #[serde(skip)]
        role_arn: String,
    },
    Permissions {
        policy: Value,
    },
}

impl Default for Report {
    fn default() -> Self {
        Self::Nothing {}
    }
}

impl Report {
    /// Empty unless the command was for many stacks.
    pub fn results(&self) -> &[StackResult] {
        match self {
            Self::Results { results, .. } => results,
            _ => &[],
        }
    }
}

/// How much of the keys goes to stdout.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum KeysView {
    Hidden,
    Kids,
    Described,
}

/// The stack as the command found it, or leaves it.
#[derive(Default, Serialize)]
pub struct StackSummary {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub issuer: Option<Issuer>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider_arn: Option<ProviderArn>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub migration: Option<MigrationEntry>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub roles: Option<Vec<RoleEntry>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workloads: Option<Vec<WorkloadEntry>>,
    /// The release whose image the requests are from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<ReleaseVersion>,
    /// The one that the stack had before, if that is another.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous_release: Option<ReleaseVersion>,
    /// Only in a plan.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub settings: Option<Vec<String>>,
}

impl StackSummary {
    pub fn of(wanted: &Wanted, desired: &Desired, inventory: &Inventory) -> Self {
        let workloads = desired.workload_entries(inventory);
        let release = wanted.release().cloned();
        let marked = release.as_ref().and_then(|_| inventory.located().release());
        Self {
            previous_release: marked.filter(|it| Some(it) != release.as_ref()),
            release,
            issuer: desired
                .provider
                .as_ref()
                .map(|provider| provider.issuer.clone()),
            provider_arn: desired.provider.clone(),
            migration: desired.migration.as_ref().map(Migration::entry),
            roles: (wanted.requests.is_some() || wanted.goal == Goal::Verify)
                .then(|| desired.role_entries()),
            workloads: (!workloads.is_empty() || wanted.goal == Goal::Workloads)
                .then_some(workloads),
            settings: None,
        }
    }

    pub fn planned(wanted: &Wanted, desired: &Desired, inventory: &Inventory) -> Self {
        Self {
            settings: Some(desired.settings.as_flags()),
            ..Self::of(wanted, desired, inventory)
        }
    }

    pub fn set_provider(&mut self, provider: Option<&ProviderArn>) {
        self.issuer = provider.map(|provider| provider.issuer.clone());
        self.provider_arn = provider.cloned();
    }
}

/// What a run has changed, or would.
#[derive(Default, Serialize)]
pub struct ChangeLog {
    /// `None` for a command that never writes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changes: Option<Vec<Change>>,
    /// What a preview would wait for, in order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub waits: Vec<String>,
    /// `None` for a real run.
    #[serde(skip)]
    pub preview: Option<Preview>,
    /// Whether a run wrote to the resource of each title.
    #[serde(skip)]
    pub visited: BTreeMap<String, bool>,
    /// Whether to end with the number of resources that were created, updated and deleted.
    #[serde(skip)]
    pub has_tally: bool,
}

#[derive(Default)]
pub struct Preview {
    pub is_a_deletion: bool,
    pub lines: Vec<PreviewLine>,
}

pub enum PreviewLine {
    /// An unchanged resource has one too.
    Change(Change),
    Wait(String),
}

impl ChangeLog {
    /// The first thing that is done to a resource counts.
    pub fn is_news(&self, change: &Change) -> bool {
        self.visited
            .get(&change.title())
            .is_none_or(|was_written| !was_written && change.writes())
    }

    pub fn add(&mut self, change: Change) {
        self.visited.insert(change.title(), change.writes());
        if change.action != Action::Unchanged {
            self.changes.get_or_insert_default().push(change);
        }
    }

    /// Adds one plan to the preview.
    pub fn would_change(&mut self, changes: impl IntoIterator<Item = Change>) {
        self.changes.get_or_insert_default();
        let earlier_lines = self.preview.get_or_insert_default().lines.len();
        for change in changes {
            let change = Change {
                after: self.waits.last().cloned(),
                ..change
            };
            let is_news = self.is_news(&change);
            let lines = &mut self.preview.get_or_insert_default().lines;
            // People see a resource again if it changes after a further wait.
            let is_shown_already = |line: &PreviewLine| {
                matches!(line,
                PreviewLine::Change(old) if old.writes() && old.title() == change.title() && old.after == change.after)
            };
            if is_news || change.writes() && !lines.iter().any(is_shown_already) {
                if earlier_lines > 0 {
                    lines.retain(|line| {
                        !matches!(line,
                        PreviewLine::Change(old) if !old.writes() && old.title() == change.title())
                    });
                }
                lines.push(PreviewLine::Change(change.clone()));
            }
            if is_news {
                self.add(change);
            }
        }
    }

    pub fn would_wait(&mut self, title: String) {
        self.preview
            .get_or_insert_default()
            .lines
            .push(PreviewLine::Wait(title.clone()));
        self.waits.push(title);
    }
}

/// How to go on with a procedure that is unfinished.
#[derive(Serialize)]
#[serde(transparent)]
pub struct Resume {
    /// The flags to add, until the command line puts its own words in front.
    pub command: ShellLine,
    /// The command has to name it, so that it needs no state file.
    #[serde(skip)]
    pub stack: Stack,
}

/// Clones share the outcome, so that it can still be reported when a run is cut off.
#[derive(Clone, Default)]
pub struct SharedOutcome(Arc<Mutex<Outcome>>);

impl SharedOutcome {
    pub fn lock(&self) -> MutexGuard<'_, Outcome> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Serialize for SharedOutcome {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.lock().serialize(serializer)
    }
}

#[derive(Serialize)]
pub struct StackResult {
    pub name: StackName,
    /// `None` if its credentials do not work.
    pub account: Option<String>,
    #[serde(flatten)]
    pub outcome: SharedOutcome,
}

#[derive(Clone, Debug, Serialize)]
pub struct KeptEntry {
    pub name: StackName,
    pub reason: String,
}
