//! What a command found and did for one stack. `--json` prints it as it is; the field names are a
//! public format.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::Serialize;
use serde_json::Value;

use super::diagnosis::Diagnosis;
use super::finding::Finding;
use super::stack_entry::StackEntry;
use crate::model::Message;
use crate::model::change::{Action, Change};
use crate::model::entries::{RoleEntry, WorkloadEntry};
use crate::model::error::Error;
use crate::model::host::MigrationEntry;
use crate::model::names::{Issuer, ProviderArn, StackName};
use crate::report::evidence::Evidence;

#[derive(Default, Serialize)]
pub struct Outcome {
    /// For a command on many stacks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub results: Option<Vec<StackResult>>,
    #[serde(flatten)]
    pub evidence: Option<Evidence>,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub settings: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changes: Option<Vec<Change>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checks: Option<Vec<Check>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stacks: Option<Vec<StackEntry>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub logins: Option<Vec<Diagnosis>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub findings: Option<Vec<Finding>>,
    /// The stacks that `cleanup` leaves.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kept: Option<Vec<KeptEntry>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keys: Option<Vec<KeyEntry>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// What `-q` prints in place of `text`.
    #[serde(skip)]
    pub quiet_text: Option<String>,
    /// What `keys revoke` has done, in this run or an earlier one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<StepEntry>,
    /// The pods that hold tokens of a lost issuer, as `NAMESPACE/NAME`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub restart: Vec<String>,
    /// What is left to a later run, or to people.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub left: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Message>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
    /// Every resource of a plan, the unchanged ones too.
    #[serde(skip)]
    pub plan: Option<Vec<Change>>,
    /// Whether a run wrote to the resource of each title.
    #[serde(skip)]
    pub visited: BTreeMap<String, bool>,
    /// Whether to end with the number of resources that were created, updated and deleted.
    #[serde(skip)]
    pub has_tally: bool,
    /// Whether `keys` is the result, and not only a field of it.
    #[serde(skip)]
    pub shows_keys: bool,
    #[serde(skip)]
    pub describes_keys: bool,
    /// Whether each of `logins` is shown link by link.
    #[serde(skip)]
    pub shows_links: bool,
    /// Whether `workloads` is the result, and not only a field of it.
    #[serde(skip)]
    pub shows_workloads: bool,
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

impl Outcome {
    pub fn is_news(&self, change: &Change) -> bool {
        self.visited
            .get(&change.title())
            .is_none_or(|was_written| !was_written && change.writes())
    }

    /// Records a change without telling of it.
    pub fn add(&mut self, change: Change) {
        self.visited.insert(change.title(), change.writes());
        if change.action != Action::Unchanged {
            self.changes.get_or_insert_default().push(change);
        }
    }

    pub fn set_provider(&mut self, provider: Option<&ProviderArn>) {
        self.issuer = provider.map(|provider| provider.issuer.clone());
        self.provider_arn = provider.cloned();
    }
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

#[derive(Debug, Serialize)]
pub struct KeyEntry {
    pub kid: String,
    #[serde(rename = "type")]
    pub kind: Option<String>,
    pub bits: Option<usize>,
    /// RFC 3339. It was published then or earlier.
    pub published_since: Option<String>,
    /// The output directory holds it.
    pub local: bool,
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

#[derive(Clone, Debug, Serialize)]
pub struct KeptEntry {
    pub name: StackName,
    pub reason: String,
}

#[derive(Serialize)]
pub struct StepEntry {
    pub step: String,
    /// RFC 3339.
    pub time: String,
}
