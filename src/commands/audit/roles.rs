//! Who can assume a stack's roles, and what was added to them.

use futures::join;

use super::Report;
use crate::aws::Reply;
use crate::model::added::{Added, Addition};
use crate::model::host::Located;
use crate::model::inventory::{Inventory, LiveRole, RoleSummary};
use crate::model::names::{AUDIENCES, ProviderArn};
use crate::model::policy::{Grant, Policy, exposure, trust};
use crate::model::{join, shell_word, tags};
use crate::planner::resource::Role;
use crate::planner::resource::role::EXTRA_POLICY;
use crate::report::finding::Concern;
use crate::resource::role::read;

const SUBJECT_GAP: &str = "SUBJECTGAP";

/// Of every role on the stack's own provider, and of its own roles on any other's.
pub async fn check_open_trust(report: &Report<'_>, inventory: &Inventory, is_anothers: impl Fn(&RoleSummary) -> bool) {
    let (located, listed) =
        (&inventory.located(), report.read("the account's roles", read::list(report.aws).await).unwrap_or_default());
    let is_ours = |role: &RoleSummary| inventory.our_roles().any(|ours| ours.summary.arn == role.arn);
    for issuer in located.all_issuers() {
        let (provider, Some(live)) = (report.aws.provider_arn(&issuer), located.provider(&issuer).present()) else {
            continue;
        };
        let others = listed
            .all()
            .filter(|role| role.trusts(&provider) && located.owns(&issuer) && !is_ours(role) && !is_anothers(role));
        for role in inventory.our_roles().map(|role| &role.summary).chain(others) {
            if exposure::is_open(&role.trust, &provider, live.audiences.iter().map(String::as_str).chain(AUDIENCES)) {
                let detail = format!("any service account with a token from {issuer} can assume it");
                report.add(
                    Concern::OpenTrust,
                    &role.arn,
                    detail,
                    narrowing(report, role, &provider, inventory.request_roles().any(|it| it.summary.arn == role.arn)),
                );
            }
        }
    }
}

fn narrowing(report: &Report<'_>, role: &RoleSummary, provider: &ProviderArn, is_a_requests: bool) -> String {
    if is_a_requests && role.trusts(provider) {
        return report.with_requests(&format!("create-iam-roles --identity-provider-arn {provider}"));
    }
    let subject = role.workload.as_ref().map_or(SUBJECT_GAP.into(), |(_, account)| account.subject());
    let named = role.trust.with_ours(|_, principal| principal == "*", []);
    let narrowed = trust::with_subjects(&named, provider, &[], &[subject]).to_string();
    let pieces: Vec<_> = narrowed.split(SUBJECT_GAP).map(shell_word).collect();
    put_trust(report, role, &pieces.join("\"system:serviceaccount:${NAMESPACE:?}:${SERVICE_ACCOUNT:?}\""))
}

fn put_trust(report: &Report<'_>, role: &RoleSummary, document: &str) -> String {
    report.aws_cli(&format!("iam update-assume-role-policy --role-name {} --policy-document {document}", role.name()))
}

pub async fn check_additions(report: &Report<'_>, located: &Located<'_>, role: &LiveRole, wanted: &[Role]) {
    check_principals(report, located, &role.summary);
    check_policies(report, role, wanted.iter().find(|it| it.arn == role.summary.arn)).await;
}

fn check_principals(report: &Report<'_>, located: &Located<'_>, role: &RoleSummary) {
    let owners =
        |issuer| Vec::from_iter(located.provider(issuer).present().into_iter().flat_map(|it| tags::owners(&it.tags)));
    // An add-on follows the migration of the stack whose issuer it uses.
    let issuers_owners = located.in_service().map(owners).unwrap_or_default();
    let is_expected = |ProviderArn { account, issuer, .. }: &ProviderArn| {
        let live = located.provider(issuer);
        let is_twin =
            live.present().is_some_and(|it| issuers_owners.iter().any(|owner| tags::is_ours(&it.tags, owner)));
        *account == report.aws.account && (live.is_absent() || located.all_issuers().contains(issuer) || is_twin)
    };
    let principals = role.trust.grants().into_iter().filter(Grant::allows).filter_map(|grant| grant.principal);
    let foreign: std::collections::BTreeSet<_> =
        principals.filter(|it| !it.parse().is_ok_and(|arn| is_expected(&arn))).collect();
    if !foreign.is_empty() {
        let rest = role.trust.with_ours(|_, principal| foreign.contains(principal), []);
        let remedy = match rest.grants().iter().any(Grant::allows) {
            true => put_trust(report, role, &shell_word(rest.to_string())),
            false => report.with_requests("create-all --keep-keys") + "  # and then audit again",
        };
        report.add(Concern::ForeignTrust, &role.arn, format!("it trusts {}", join(foreign)), remedy);
    }
}

async fn check_policies(report: &Report<'_>, role: &LiveRole, wanted: Option<&Role>) {
    let (aws, name, arn, added) = (report.aws, role.summary.name(), &*role.summary.arn, Added::read(&role.tags));
    let own = async { read::inline_policy(aws, name, name).await.or_absent() };
    let (own, inline, attached) = join!(own, read::other_policies(aws, name), read::attached(aws, name));
    let is_asked = |policy: &Policy| {
        wanted.is_some_and(|it| {
            it.inline_policies().any(|(_, asked)| asked.means(policy))
                || it.written.extra_digest == Some(policy.digest())
        })
    };
    // Version 0.1 left no marks, and a request's policy never has one.
    let is_ours = |policy: &Policy, kind| match added.only(kind).is_empty() {
        _ if is_asked(policy) => true,
        true => !exposure::is_administrators(policy),
        false => added.has(kind, &policy.digest()),
    };
    if report.read(arn, own).flatten().is_some_and(|policy| !is_ours(&policy, Addition::WorkloadPolicy)) {
        let account = role.workload().map_or(r#""${NAMESPACE:?}/${SERVICE_ACCOUNT:?}""#.into(), |it| it.to_string());
        let add = format!(r#"workloads add {account} --policy-file "${{POLICY_FILE:?}}""#);
        let (detail, remedy) = match role.is_a_workloads() {
            true => ("was changed by hand", report.credstrap(&add) + "  # repeat its --policy-arn too"),
            false => ("makes it an administrator", report.with_requests("create-all --keep-keys")),
        };
        report.add(Concern::ForeignPolicy, arn, format!("its own policy {detail}"), remedy);
    }
    for (policy_name, policy) in report.read(arn, inline).unwrap_or_default() {
        if policy_name != EXTRA_POLICY || !is_ours(&policy, Addition::ExtraPolicy) {
            let remedy =
                report.aws_cli(&format!("iam delete-role-policy --role-name {name} --policy-name {policy_name}"));
            report.add(
                Concern::ForeignPolicy,
                arn,
                format!("its inline policy {policy_name} is not one that credstrap put there"),
                remedy,
            );
        }
    }
    for policy in report.read(arn, attached).unwrap_or_default() {
        let is_asked =
            wanted.is_some_and(|it| it.managed_policies().contains(&policy) || it.written.attached.contains(&policy));
        if !is_asked && !added.has(Addition::ManagedPolicy, &policy) {
            let remedy = report
                .aws_cli(&format!("iam detach-role-policy --role-name {name} --policy-arn {}", shell_word(&*policy)));
            report.add(Concern::ForeignPolicy, arn, format!("nothing shows that credstrap attached {policy}"), remedy);
        }
    }
}
