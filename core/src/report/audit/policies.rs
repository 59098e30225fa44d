//! What was added to a role's permissions. A policy that only denies adds nothing, and removing it
//! could revive revoked sessions.

use super::Findings;
use crate::model::added::{Added, Addition};
use crate::model::inventory::{Inventory, LiveRole};
use crate::model::names::PolicyArn;
use crate::model::policy::{Grant, Policy, exposure};
use crate::model::{Fact, ShellLine};
use crate::planner::resource::Role;
use crate::planner::resource::role::{EXTRA_POLICY, SECOND_POLICY};
use crate::report::finding::{Concern, Distinction};
use crate::shell;

/// Managed policies of AWS's that only deny. Others have to be read for that.
const DENIALS_OF_AWS: [&str; 2] = [
    ":aws:policy/AWSDenyAll",
    ":aws:policy/AWSCompromisedKeyQuarantine",
];

pub fn check(report: &mut Findings, inventory: &Inventory, role: &LiveRole, wanted: Option<&Role>) {
    let name = role.summary.name();
    let arn = &*role.summary.arn;
    let live = inventory.policies_of(name);
    if report
        .known(arn, &live.own)
        .is_some_and(|policy| !is_explained(policy, Addition::WorkloadPolicy, role, wanted))
    {
        own_policy_changed(report, inventory, role);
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
            let remedy = report.aws_cli(shell!(
                "iam delete-role-policy --role-name {} --policy-name {}",
                name,
                policy_name
            ));
            report
                .add(Concern::ForeignPolicy, arn, detail, remedy)
                .about(Distinction::Policy(policy_name.clone()));
        }
    }
    report.known(arn, &live.attached);
    for policy in inventory.unmarked_attachments(name) {
        let is_asked = wanted.is_some_and(|it| {
            it.managed_policies().contains(&policy) || it.written.attached.contains(&policy)
        });
        if !is_asked && !only_denies(inventory, &policy) {
            let remedy = report.aws_cli(shell!(
                "iam detach-role-policy --role-name {} --policy-arn {}",
                name,
                policy
            ));
            report
                .add(
                    Concern::ForeignPolicy,
                    arn,
                    format!("nothing shows that credstrap attached {policy}"),
                    remedy,
                )
                .about(Distinction::Policy(policy.to_string()));
        }
    }
}

fn allows_anything(policy: &Policy) -> bool {
    policy.grants().iter().any(Grant::allows)
}

fn only_denies(inventory: &Inventory, arn: &PolicyArn) -> bool {
    let document = inventory.managed_documents.get(arn);
    DENIALS_OF_AWS.iter().any(|name| arn.contains(name))
        || matches!(document, Some(Fact::Present(policy)) if !allows_anything(policy))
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

fn own_policy_changed(report: &mut Findings, inventory: &Inventory, role: &LiveRole) {
    let (detail, remedy) = if role.is_a_workloads() {
        (
            "was changed by hand",
            report.credstrap(add_again(inventory, role)),
        )
    } else {
        (
            "makes it an administrator",
            report.with_requests(shell!("create-all --keep-keys")),
        )
    };
    report.add(
        Concern::ForeignPolicy,
        &role.summary.arn,
        format!("its own policy {detail}"),
        remedy,
    );
}

/// Repeats all that the workload has, because `workloads add` takes away what its flags leave out.
pub(super) fn add_again(inventory: &Inventory, role: &LiveRole) -> ShellLine {
    let account = match role.workload() {
        Some(account) => shell!("{}", account),
        None => shell!("\"${{NAMESPACE:?}}/${{SERVICE_ACCOUNT:?}}\""),
    };
    let add = shell!(
        "workloads add {} --policy-file {}",
        account,
        ShellLine::gap("POLICY_FILE")
    )
    .flags("--also", role.service_accounts().into_iter().skip(1));
    let marked = Added::read(&role.tags).only(Addition::ManagedPolicy);
    match inventory.policies_of(role.summary.name()).attached.known() {
        Ok(attached) => {
            let ours = attached
                .into_iter()
                .flatten()
                .filter(|arn| marked.has(Addition::ManagedPolicy, arn));
            add.flags("--policy-arn", ours)
        }
        Err(_) if marked.is_empty() => add,
        Err(_) => add.and(shell!("--policy-arn {}", ShellLine::gap("POLICY_ARN"))),
    }
}
