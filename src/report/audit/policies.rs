//! What was added to a role's permissions. A policy that only denies adds nothing, and removing it
//! could revive revoked sessions.

use super::Findings;
use crate::model::added::{Added, Addition};
use crate::model::inventory::{Inventory, LiveRole};
use crate::model::names::PolicyArn;
use crate::model::policy::{Grant, Policy, exposure};
use crate::model::{Fact, shell_word};
use crate::planner::resource::Role;
use crate::planner::resource::role::{EXTRA_POLICY, SECOND_POLICY};
use crate::report::finding::Concern;

/// Managed policies of AWS's that only deny. Others have to be read for that.
const DENIALS_OF_AWS: [&str; 2] = [
    ":aws:policy/AWSDenyAll",
    ":aws:policy/AWSCompromisedKeyQuarantine",
];

pub fn check(report: &mut Findings, inventory: &Inventory, role: &LiveRole, wanted: Option<&Role>) {
    let (name, arn) = (role.summary.name(), &*role.summary.arn);
    let live = inventory.policies_of(name);
    if report
        .known(arn, &live.own)
        .is_some_and(|policy| !is_explained(policy, Addition::WorkloadPolicy, role, wanted))
    {
        own_policy_changed(report, role);
    }
    for (policy_name, policy) in report.known(arn, &live.others).into_iter().flatten() {
        let is_ours = match policy_name.as_str() {
            EXTRA_POLICY => is_explained(policy, Addition::ExtraPolicy, role, wanted),
            SECOND_POLICY => is_explained(policy, Addition::SecondPolicy, role, wanted),
            _ => false,
        };
        if !is_ours && allows_anything(policy) {
            let detail =
                format!("its inline policy {policy_name} is not one that credstrap put there");
            let remedy = report.aws_cli(&format!(
                "iam delete-role-policy --role-name {name} --policy-name {policy_name}"
            ));
            report.add(Concern::ForeignPolicy, arn, detail, remedy);
        }
    }
    report.known(arn, &live.attached);
    for policy in inventory.unmarked_attachments(name) {
        let is_asked = wanted.is_some_and(|it| {
            it.managed_policies().contains(&policy) || it.written.attached.contains(&policy)
        });
        if !is_asked && !only_denies(inventory, &policy) {
            let remedy = report.aws_cli(&format!(
                "iam detach-role-policy --role-name {name} --policy-arn {}",
                shell_word(&*policy)
            ));
            report.add(
                Concern::ForeignPolicy,
                arn,
                format!("nothing shows that credstrap attached {policy}"),
                remedy,
            );
        }
    }
}

fn allows_anything(policy: &Policy) -> bool {
    policy.grants().iter().any(Grant::allows)
}

fn only_denies(inventory: &Inventory, arn: &PolicyArn) -> bool {
    let document = inventory.managed_documents.get(arn).and_then(Fact::present);
    DENIALS_OF_AWS.iter().any(|name| arn.contains(name))
        || document.is_some_and(|policy| !allows_anything(policy))
}

/// By state, a stack file or the role's mark. A request's policy has no mark, nor has any that 0.1
/// wrote.
fn is_explained(policy: &Policy, kind: Addition, role: &LiveRole, wanted: Option<&Role>) -> bool {
    let is_asked = |wanted: &Role| {
        wanted
            .inline_policies()
            .any(|(_, asked)| asked.means(policy))
            || wanted.written.extra_digest == Some(policy.digest())
    };
    let marked = Added::read(&role.tags).only(kind);
    if wanted.is_some_and(is_asked) {
        true
    } else if marked.is_empty() {
        !exposure::is_administrators(policy)
    } else {
        marked.has(kind, &policy.digest())
    }
}

fn own_policy_changed(report: &mut Findings, role: &LiveRole) {
    let (detail, remedy) = if role.is_a_workloads() {
        let account = role
            .workload()
            .map_or(r#""${NAMESPACE:?}/${SERVICE_ACCOUNT:?}""#.into(), |it| {
                it.to_string()
            });
        let add = format!(r#"workloads add {account} --policy-file "${{POLICY_FILE:?}}""#);
        (
            "was changed by hand",
            report.credstrap(&add) + "  # repeat its --policy-arn too",
        )
    } else {
        (
            "makes it an administrator",
            report.with_requests("create-all --keep-keys"),
        )
    };
    report.add(
        Concern::ForeignPolicy,
        &role.summary.arn,
        format!("its own policy {detail}"),
        remedy,
    );
}
