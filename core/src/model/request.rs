//! CredentialsRequests, once they are read and checked.

use std::collections::BTreeSet;

use super::join;
use super::names::SecretRef;
use super::policy::{Policy, entry as statement};
use crate::model::policy::entry::Statement;

pub const EXTRACT: &str = "oc adm release extract --credentials-requests --cloud=aws --included";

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
    /// Only `oc` can tell whether the cluster has these on.
    pub gates: Vec<String>,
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
}

#[derive(Clone, Debug, Default)]
pub struct Requests {
    pub active: Vec<Request>,
    /// Requests of another feature set: they get no role, but keep one that exists.
    pub gated: BTreeSet<SecretRef>,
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
            .chain(&self.gated)
    }

    /// What was passed over, as ` (skipped: …)`, or nothing.
    pub fn skipped(&self) -> String {
        let counts = [
            (self.gated.len(), "behind a feature set"),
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

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.active.iter().filter(|request| !request.gates.is_empty()).map(|request| {
            format!(
                "{}: the request for {} has the feature gate {}. If the cluster has that off, the Secret's namespace \
                 never comes, and the install times out. `{EXTRACT}`, with the release's own oc, \
                 leaves such requests out",
                request.origin,
                request.secret,
                join(&request.gates)
            )
        })
    }
}
