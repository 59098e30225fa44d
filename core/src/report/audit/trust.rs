//! Who can assume a role.

use std::collections::BTreeSet;

use super::Findings;
use crate::model::added::{Added, Addition};
use crate::model::host::Located;
use crate::model::inventory::{LiveRole, RoleListing, RoleSummary, Stray};
use crate::model::names::{AUDIENCES, Issuer, ProviderArn, RoleArn, ServiceAccount};
use crate::model::policy::joined::Joined;
use crate::model::policy::{Grant, exposure, joined, trust};
use crate::model::{Fact, ShellLine, join, tags};
use crate::report::finding::{Concern, Distinction};
use crate::shell;

const SUBJECT_GAP: &str = "SUBJECTGAP";

/// Of the stack's own roles, and of every other role on its own providers.
pub fn check(report: &mut Findings, stack: &Located<'_>, of_any_stack: &BTreeSet<&RoleArn>) {
    let inventory = stack.inventory;
    report.known("the account's roles", &inventory.role_listing);
    let expected = expected_providers(stack);
    for role in inventory.our_roles() {
        check_principals(report, stack, &role.summary, &expected);
    }
    for issuer in stack.known_issuers().own() {
        let Fact::Present(live) = stack.provider(&issuer) else {
            continue;
        };
        let provider = inventory.provider_arn(&issuer);
        for role in inventory.our_roles() {
            if !check_open(
                report,
                &role.summary,
                &provider,
                &live.audiences,
                Some(role),
            ) {
                check_widened(report, role, &provider);
            }
        }
        let is_strangers = |role: &&RoleSummary| {
            !inventory.is_our_role(role.name()) && !of_any_stack.contains(&role.arn)
        };
        if stack.owns(&issuer) {
            for role in inventory
                .roles_trusting(&issuer)
                .into_iter()
                .filter(is_strangers)
            {
                check_open(report, role, &provider, &live.audiences, None);
            }
        }
    }
}

/// Other kinds of issuer, such as Cognito's, are rightly trusted by their audience alone.
pub fn check_stray(
    report: &mut Findings,
    issuer: &Issuer,
    stray: &Stray,
    roles: &RoleListing,
    of_any_stack: &BTreeSet<&RoleArn>,
) {
    if !stray.is_a_clusters(issuer, roles) {
        return;
    }
    let provider = report.provider_arn(issuer);
    for role in roles
        .trusting(issuer)
        .filter(|role| !of_any_stack.contains(&role.arn))
    {
        check_open(report, role, &provider, stray.audiences(), None);
    }
}

/// Returns whether it is open. `ours` is the same role, if it is a stack's own.
fn check_open(
    report: &mut Findings,
    role: &RoleSummary,
    provider: &ProviderArn,
    audiences: &[String],
    ours: Option<&LiveRole>,
) -> bool {
    let audiences: Vec<_> = audiences
        .iter()
        .map(String::as_str)
        .chain(AUDIENCES)
        .collect();
    let Some(whom) = exposure::open_to(&role.trust, provider, &audiences) else {
        return false;
    };
    let detail = format!("{whom} with a token from {} can assume it", provider.issuer);
    report
        .add(
            Concern::OpenTrust,
            &role.arn,
            detail,
            narrowing(report, role, provider, ours),
        )
        .about(Distinction::Issuer(provider.issuer.clone()));
    true
}

/// credstrap writes the marked accounts for a workload, and for a request those of one namespace.
fn check_widened(report: &mut Findings, role: &LiveRole, provider: &ProviderArn) {
    let subjects = trust::listed(&role.summary.trust, provider, "sub");
    let accounts = subjects
        .iter()
        .map(|it| ServiceAccount::from_subject(it).filter(|_| !it.contains(['*', '?'])));
    let namespaces: Option<BTreeSet<_>> =
        accounts.map(|account| Some(account?.namespace)).collect();
    let vouched: BTreeSet<_> = role
        .service_accounts()
        .iter()
        .map(ServiceAccount::subject)
        .collect();
    let is_widened = if role.is_a_workloads() {
        !subjects.is_subset(&vouched)
    } else {
        namespaces.is_none_or(|all| all.len() > 1)
    };
    if is_widened {
        let remedy = narrowing(report, &role.summary, provider, Some(role));
        let detail = format!("its trust was widened to {}", join(&subjects));
        let principals = subjects.difference(&vouched).cloned().collect();
        report
            .add(Concern::ForeignTrust, &role.summary.arn, detail, remedy)
            .about(Distinction::Principals(principals));
    }
}

/// The command that leaves a role to the service accounts that it is meant for.
fn narrowing(
    report: &Findings,
    role: &RoleSummary,
    provider: &ProviderArn,
    ours: Option<&LiveRole>,
) -> ShellLine {
    if ours.is_some_and(|live| !live.is_a_workloads()) && role.trusts(provider) {
        return report.with_requests(shell!(
            "create-iam-roles --identity-provider-arn {}",
            provider
        ));
    }
    let accounts = match ours {
        Some(live) => live.service_accounts(),
        None => role
            .workload
            .iter()
            .map(|(_, account)| account.clone())
            .collect(),
    };
    let mut subjects: Vec<_> = accounts.iter().map(ServiceAccount::subject).collect();
    // The mark has only digests, so the user has to name each account that the trust has lost.
    let expected = 1 + ours.map_or(0, |live| {
        Added::read(&live.tags)
            .only(Addition::ServiceAccount)
            .count()
    });
    if subjects.len() < expected {
        subjects.push(SUBJECT_GAP.into());
    }
    let named = role.trust.with_ours(|_, principal| principal == "*", []);
    let narrowed = trust::with_subjects(&named, provider, &[], &subjects).to_string();
    let gap = shell!("\"system:serviceaccount:${{NAMESPACE:?}}:${{SERVICE_ACCOUNT:?}}\"");
    put_trust(
        report,
        role,
        ShellLine::word_with_gap(&narrowed, SUBJECT_GAP, &gap),
    )
}

fn put_trust(report: &Findings, role: &RoleSummary, document: ShellLine) -> ShellLine {
    report.aws_cli(shell!(
        "iam update-assume-role-policy --role-name {} --policy-document {}",
        role.name(),
        document
    ))
}

/// The ARNs of the stack's own, and of those that it has or had. An add-on follows the migration of
/// the stack whose issuer it uses.
fn expected_providers(stack: &Located<'_>) -> BTreeSet<String> {
    let owners: Vec<_> = stack
        .in_service()
        .map(|issuer| stack.inventory.seen_owners(issuer))
        .unwrap_or_default();
    let is_other_or_gone = |issuer: &&Issuer| match stack.provider(issuer) {
        Fact::Present(live) => owners.iter().any(|owner| tags::is_ours(&live.tags, owner)),
        fact => fact.is_absent(),
    };
    let issuers = stack
        .trusted
        .iter()
        .filter(is_other_or_gone)
        .cloned()
        .chain(stack.known_issuers().own());
    issuers
        .map(|issuer| stack.inventory.provider_arn(&issuer).to_string())
        .collect()
}

fn check_principals(
    report: &mut Findings,
    stack: &Located<'_>,
    role: &RoleSummary,
    expected: &BTreeSet<String>,
) {
    let is_a_stacks = |joined: &Joined| {
        let live = stack.provider(&joined.provider.issuer);
        joined.provider.account == stack.inventory.account
            && (live.is_absent() || live.shows(|it| tags::owners(&it.tags).next().is_some()))
    };
    let mut foreign =
        exposure::principals_let_in(&joined::without(&role.trust, is_a_stacks), &role.arn);
    foreign.retain(|principal| !expected.contains(principal));
    if foreign.is_empty() {
        return;
    }
    let rest = role
        .trust
        .with_ours(|_, principal| foreign.contains(principal), []);
    let remedy = if rest.grants().iter().any(Grant::allows) {
        put_trust(report, role, shell!("{}", rest))
    } else {
        report.repair(stack).comment("and then audit again")
    };
    report
        .add(
            Concern::ForeignTrust,
            &role.arn,
            format!("it trusts {}", join(&foreign)),
            remedy,
        )
        .about(Distinction::Principals(foreign.into_iter().collect()));
}
