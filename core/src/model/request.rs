//! CredentialsRequests, once they are read and checked.

use std::collections::{BTreeMap, BTreeSet};

use super::join;
use super::names::SecretRef;
use super::policy::{Policy, entry as statement};
use crate::model::error::Error;
use crate::model::policy::entry::Statement;
use crate::model::release::ReleaseVersion;

#[derive(Clone, Debug)]
pub struct Request {
    pub secret: SecretRef,
    pub service_accounts: BTreeSet<String>,
    pub statements: Vec<Statement>,
    pub token_path: Option<String>,
    /// File and line, for messages.
    pub origin: String,
    /// Only the tech preview has it.
    pub is_preview: bool,
    /// Its feature gates of which nothing says whether the cluster has them on.
    pub open_gates: Vec<String>,
}

impl Request {
    pub fn policy(&self) -> Policy {
        statement::policy(&self.statements)
    }

    pub fn subjects(&self) -> Vec<String> {
        self.service_accounts
            .iter()
            .map(|account| self.secret.subject(account))
            .collect()
    }

    pub fn asks_the_same_as(&self, other: &Self) -> bool {
        self.service_accounts == other.service_accounts
            && self.token_path == other.token_path
            && self.policy().means(&other.policy())
    }

    /// The refusal for a request with open gates.
    pub fn unanswered(&self) -> Error {
        let problem = format!(
            "{}: the request for {} depends on the feature gate {}, and nothing says whether the cluster has that on. \
         If the request does not apply, its Secret's namespace never comes, and the install hangs",
            self.origin,
            self.secret,
            join(&self.open_gates)
        );
        let flags: Vec<_> = self
            .open_gates
            .iter()
            .map(|gate| format!("--feature-gate {gate}=false"))
            .collect();
        Error::input(problem).hint(format!(
            "pass {} or =true; or use --release-image, which can tell",
            flags.join(" ")
        ))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Requests {
    pub active: Vec<Request>,
    /// The requests that the cluster does not apply, each with the reason. They get no role, but keep
    /// one that exists.
    pub left_out: BTreeMap<SecretRef, String>,
    /// The release whose image they are from, any add-ons aside.
    pub release: Option<ReleaseVersion>,
    pub deleted: usize,
    pub other_clouds: usize,
    pub other_kinds: usize,
    pub combinations: usize,
}

impl Requests {
    pub fn names(&self, secret: &SecretRef) -> bool {
        self.secrets().any(|named| named == secret)
    }

    pub fn secrets(&self) -> impl Iterator<Item = &SecretRef> {
        self.active
            .iter()
            .map(|request| &request.secret)
            .chain(self.left_out.keys())
    }

    /// What was passed over, as ` (skipped: …)`, or nothing.
    pub fn skipped(&self) -> String {
        let counts = [
            (self.left_out.len(), "left out"),
            (self.deleted, "marked for deletion"),
            (self.other_clouds, "for other clouds"),
            (self.other_kinds, "of other kinds"),
        ];
        let counts = join(
            counts
                .iter()
                .filter(|(count, _)| *count > 0)
                .map(|(count, what)| format!("{count} {what}")),
        );
        if counts.is_empty() {
            counts
        } else {
            format!(" (skipped: {counts})")
        }
    }

    /// A line for each request that is left out.
    pub fn omissions(&self) -> impl Iterator<Item = String> {
        self.left_out
            .iter()
            .map(|(secret, reason)| format!("Left out {secret}: {reason}"))
    }
}
