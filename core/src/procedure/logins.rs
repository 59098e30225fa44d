//! Proving with the cluster's own tokens that logins work.

use std::collections::BTreeSet;

use super::{Asked, Decision, Facts, Next, Wait};
use crate::model::error::{Error, Kind};
use crate::model::inventory::{Inventory, RoleSummary};
use crate::model::login::{Expectation, LoginTry, Proof, TokenSource};
use crate::model::names::AUDIENCE;
use crate::model::names::{Issuer, ProviderArn, RoleArn};
use crate::model::policy::trust;
use crate::model::refusal::Refusal;
use crate::planner::migration::OtherAccounts;
use crate::report::diagnosis::{self, Verdict};

pub(super) const TITLE: &str = "Logins with the cluster's tokens";

/// Logs in to each role with fresh tokens of the service accounts that it trusts. `remedy` is the
/// hint for a refusal.
pub(super) fn prove(facts: &Facts, issuer: &Issuer, roles: &[&RoleArn], remedy: &str) -> Decision {
    let inventory = facts.stack()?;
    let audiences = inventory.located().audiences();
    let mut tries = Vec::new();
    for arn in roles {
        if let Some(account) = inventory
            .in_each_account()
            .find(|it| it.account == arn.account())
            && let Some(role) = account.role_summary(arn.name()).into_known()?
        {
            tries.extend(tries_of(role, account.provider_arn(issuer), &audiences));
        }
    }
    let Some(trials) = facts.trials(TITLE, &tries)? else {
        return Ok(Next::wait(Wait::titled(TITLE)));
    };

    let mut next = Next::pass();
    let mut problems = Vec::new();
    let mut proved = 0;
    for arn in roles {
        let name = arn.name();
        match Proof::of(
            tries
                .iter()
                .zip(trials)
                .filter(|(tried, _)| tried.role == **arn),
        ) {
            Proof::Accepted => proved += 1,
            Proof::ShutOut | Proof::NoToken => {
                let why = "its service accounts do not exist, or a condition keeps this host out";
                next = next.warn(format!("no login to {name} is proved: {why}"));
            }
            Proof::NotMade(read) if facts.is_preview => {
                next = next.warn(format!("no login to {name} is tried: {read}"))
            }
            Proof::NotMade(read) => problems.push(read.into()),
            Proof::Refused(why) => {
                let problem = format!("the role {name}, through {issuer}: {why}");
                problems.push(Error::new(Kind::Check, problem).hint(remedy));
            }
        }
    }
    Error::all(problems)?;
    Ok(next.note(format!(
        "The cluster's tokens carry {issuer}, and log in to {proved} of {} roles",
        roles.len()
    )))
}

fn tries_of(role: &RoleSummary, provider: ProviderArn, audiences: &[String]) -> Vec<LoginTry> {
    let expects = Expectation::of(role, std::slice::from_ref(&provider));
    let subjects = BTreeSet::from_iter(trust::subjects(&role.trust, &provider));
    let try_as = |subject: String| {
        let admitted = audiences
            .iter()
            .find(|it| trust::admits(&role.trust, &provider, &subject, it));
        let audience = admitted.map_or(AUDIENCE, String::as_str).into();
        LoginTry {
            role: role.arn.clone(),
            token: TokenSource::Cluster { subject, audience },
            expects,
        }
    };
    subjects.into_iter().map(try_as).collect()
}

/// The pods' logins to roles that are in another account, and that the stack does not manage.
pub(super) fn in_other_accounts(facts: &Facts) -> Asked<OtherAccounts> {
    let inventory = facts.stack()?;
    let managed: Vec<_> = inventory
        .guests()
        .flat_map(Inventory::roles_in_use)
        .map(|role| role.arn.clone())
        .collect();
    Ok(OtherAccounts::of(
        facts.cluster().workloads()?,
        &inventory.account,
        &managed,
    )?)
}

/// Tries those logins with fresh tokens, which takes no credentials for their accounts.
pub(super) fn prove_other_accounts(facts: &Facts) -> Decision {
    let mut ways = in_other_accounts(facts)?.0;
    ways.retain(|way| way.attempt().is_some());
    if ways.is_empty() {
        return Ok(Next::pass());
    }
    let Some(logins) = facts.logins(&ways)? else {
        return Ok(Next::wait(Wait::titled(
            "Logins to roles in other accounts",
        )));
    };
    let mut next = Next::pass();
    let mut problems = Vec::new();
    for login in diagnosis::of_all(&ways, logins, None) {
        let account = &login.service_account;
        let role = login.role_arn.unwrap_or_default();
        match login.status {
            Verdict::Passed => {}
            Verdict::Unknown => {
                next = next.warn(format!(
                    "the login of {account} to {role} is not proved: {}",
                    login.detail
                ))
            }
            Verdict::Failed => {
                let problem = format!(
                    "{account} cannot log in to {role} with a fresh token: {}",
                    login.detail
                );
                let hint = format!(
                    "`credstrap diagnose {account}`, with that \
                     account's credentials, says what it needs"
                );
                problems.push(Refusal::EndsLogin.because(problem).hint(hint));
            }
        }
    }
    Error::all(problems)?;
    Ok(next)
}
