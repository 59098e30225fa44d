//! The statements with which a stack joins a role that is not its own. Their Sid says whose they
//! are, so the role needs no tag, and a run without state finds them in IAM's listing.
//!
//! A Sid is `credstrap`, and then a short digest of each of these: the stack's name, the workload's
//! service account, and the statement's principal and position. That is stored data.

use super::{Policy, trust};
use crate::model::names::{AUDIENCES, ProviderArn, ServiceAccount, StackName};
use crate::model::short_digest;
use serde_json::{Value, json};
use std::collections::BTreeSet;

const SID_START: &str = "credstrap";
const DIGEST_LENGTH: usize = 8;

/// One such statement.
#[derive(Clone, Debug)]
pub struct Joined {
    /// The stack, by [`digest_of`].
    pub joiner: String,
    pub workload: ServiceAccount,
    /// The workload's among them.
    pub service_accounts: BTreeSet<ServiceAccount>,
    pub provider: ProviderArn,
}

impl Joined {
    pub fn is_of(&self, stack: &StackName) -> bool {
        self.joiner == digest_of(stack)
    }

    /// `None` unless the statement lets in nothing but service accounts of named namespaces.
    pub fn read(statement: &Value) -> Option<Self> {
        let (joiner, rest) = statement["Sid"]
            .as_str()?
            .strip_prefix(SID_START)?
            .split_at_checked(DIGEST_LENGTH)?;
        let provider: ProviderArn = statement["Principal"]["Federated"].as_str()?.parse().ok()?;
        let alone = Policy::of([statement.clone()]);
        let subjects = trust::listed(&alone, &provider, "sub");
        let service_accounts: BTreeSet<_> = subjects
            .iter()
            .map(|it| ServiceAccount::from_subject(it))
            .collect::<Option<_>>()?;
        let workload = service_accounts
            .iter()
            .find(|it| rest.starts_with(&short_digest(it.to_string())))?
            .clone();
        let is_narrow = statement["Principal"] == json!({"Federated": provider})
            && super::exposure::open_to(&alone, &provider, &AUDIENCES).is_none();
        is_narrow.then(|| Self {
            joiner: joiner.into(),
            workload,
            service_accounts,
            provider,
        })
    }
}

pub fn digest_of(stack: &StackName) -> String {
    short_digest(&**stack)
}

pub fn all_in(trust: &Policy) -> Vec<Joined> {
    trust.statements().iter().filter_map(Joined::read).collect()
}

fn is_of(statement: &Value, stack: &StackName) -> bool {
    statement["Sid"]
        .as_str()
        .is_some_and(|sid| sid.starts_with(&format!("{SID_START}{}", digest_of(stack))))
}

/// The stack's statements alone.
pub fn part_of(trust: &Policy, stack: &StackName) -> Policy {
    Policy::of(
        trust
            .statements()
            .iter()
            .filter(|it| is_of(it, stack))
            .cloned(),
    )
}

/// `trust`, with `part` in place of the stack's statements.
pub fn with_part(
    trust: &Policy,
    stack: &StackName,
    workload: &ServiceAccount,
    part: &Policy,
) -> Policy {
    let named = part
        .statements()
        .iter()
        .cloned()
        .enumerate()
        .map(|(position, mut statement)| {
            let digests = [
                stack.to_string(),
                workload.to_string(),
                format!("{}{position}", statement["Principal"]),
            ]
            .map(short_digest);
            statement["Sid"] = json!(format!("{SID_START}{}", digests.concat()));
            statement
        });
    let others = trust
        .statements()
        .iter()
        .filter(|it| !is_of(it, stack))
        .cloned();
    trust.with_statements(others.chain(named))
}

/// `trust`, without the chosen ones.
pub fn without(trust: &Policy, is_chosen: impl Fn(&Joined) -> bool) -> Policy {
    trust.with_statements(
        trust
            .statements()
            .iter()
            .filter(|it| !Joined::read(it).is_some_and(|joined| is_chosen(&joined)))
            .cloned(),
    )
}
