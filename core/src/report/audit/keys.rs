//! Published keys that should not be: one that was retired, and one that two stacks have.

use std::collections::{BTreeMap, BTreeSet};

use super::Findings;
use crate::model::documents::KEYS;
use crate::model::host::Located;
use crate::model::inventory::Inventory;
use crate::model::join;
use crate::model::names::{Issuer, Stack};
use crate::model::spec::Key;
use crate::report::finding::{Concern, Distinction, Finding};
use crate::shell;

pub fn check_retired(report: &mut Findings, stack: &Located<'_>) {
    let resource = format!("{}/{KEYS}", Issuer::describe(stack.issuer().as_ref()));
    for kid in stack.key_history().resurfaced_keys() {
        // An earlier revocation leaves no mark of its own, so any retired key may have leaked.
        let remedy = if stack.key_history().is_revoked(&kid) || stack.is_exported() {
            report.credstrap(shell!("keys revoke --kid {}", kid))
        } else {
            report
                .credstrap(shell!("keys remove --kid {}", kid))
                .comment("if it has leaked: keys revoke")
        };
        let detail =
            format!("the key {kid} is retired, but it is published and signs for every role");
        report
            .add(Concern::RetiredKey, &resource, detail, remedy)
            .about(Distinction::Kid(kid));
    }
}

pub fn check_revocation(report: &mut Findings, stack: &Located<'_>) {
    if let Some(open) = stack.key_history().open_revocation() {
        let resource = format!("{}/{KEYS}", Issuer::describe(stack.issuer().as_ref()));
        let remedy = report.credstrap(open.command());
        report
            .add(Concern::RevocationOpen, resource, &open, remedy)
            .about(Distinction::Kid(open.kid.unwrap_or_default()));
    }
}

/// The keys that one stack publishes.
pub struct StackKeys {
    stack: Stack,
    account: String,
    issuers: Vec<Issuer>,
    fingerprints: BTreeSet<String>,
    remedy_is_a_rotation: bool,
}

impl StackKeys {
    /// `None` for a stack that only uses another's issuer.
    pub fn of(inventory: &Inventory) -> Option<Self> {
        let located = inventory.located();
        let issuers = located.issuers();
        if inventory.stack.name.home().is_some() || issuers.is_empty() {
            return None;
        }
        let hosts = issuers.iter().filter_map(|issuer| located.host_of(issuer));
        let sets: Vec<_> = hosts.map(|host| located.published(&host)).collect();
        Some(Self {
            stack: inventory.stack.clone(),
            account: inventory.account.clone(),
            fingerprints: sets.iter().flat_map(|keys| keys.fingerprints()).collect(),
            remedy_is_a_rotation: !located.is_exported() && !located.has_mark(Key::Platform.mark()),
            issuers,
        })
    }

    /// Two stacks of one issuer serve one cluster, as when its roles are in another partition.
    fn serves_another_cluster_than(&self, other: &Self) -> bool {
        self.issuers
            .iter()
            .all(|issuer| !other.issuers.contains(issuer))
    }
}

/// Compares the stacks of all accounts, each with the report of its own account.
pub fn shared_keys<'a>(
    accounts: impl Iterator<Item = (&'a Findings, &'a [StackKeys])>,
) -> Vec<Finding> {
    let mut by_key: BTreeMap<&String, Vec<(&Findings, &StackKeys)>> = BTreeMap::new();
    for (report, stacks) in accounts {
        for stack in stacks {
            stack
                .fingerprints
                .iter()
                .for_each(|key| by_key.entry(key).or_default().push((report, stack)));
        }
    }
    let mut findings = Vec::new();
    for (key, holders) in &by_key {
        for (report, stack) in holders {
            let others = holders
                .iter()
                .map(|(_, other)| *other)
                .filter(|other| stack.serves_another_cluster_than(other));
            findings.extend(shared_key(report.blank(), stack, key, others.collect()));
        }
    }
    findings
}

/// More would bury the remedy.
const STACKS_TO_NAME: usize = 5;

fn shared_key(
    mut report: Findings,
    stack: &StackKeys,
    key: &str,
    others: Vec<&StackKeys>,
) -> Vec<Finding> {
    if others.is_empty() {
        return Vec::new();
    }
    let name = |other: &&StackKeys| match other.account == stack.account {
        true => other.stack.name.to_string(),
        false => format!("{} in the account {}", other.stack.name, other.account),
    };
    let mut names = join(others.iter().take(STACKS_TO_NAME).map(name));
    if others.len() > STACKS_TO_NAME {
        names += &format!(" and {} more", others.len() - STACKS_TO_NAME);
    }
    let detail = format!(
        "the key {key} also serves {names}, so either cluster can log in to the other's roles"
    );
    report.turn_to(Some(&stack.stack));
    let remedy = if stack.remedy_is_a_rotation {
        report
            .credstrap(shell!("rotate-signing-key"))
            .comment("and then with --finish")
    } else {
        report
            .credstrap(shell!("keys list"))
            .comment("rotate this key by hand: publish a new one, switch, and remove this one")
    };
    let resource = format!("{}/{KEYS}", stack.issuers[0]);
    report
        .add(Concern::SharedKey, resource, detail, remedy)
        .about(Distinction::Kid(key.into()));
    report.sorted()
}
