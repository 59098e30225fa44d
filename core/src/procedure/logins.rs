//! Proving with the cluster's own tokens that logins work.

use std::collections::BTreeSet;

use super::{Asked, Decision, Facts, Next, Topic, Wait};
use crate::model::error::Error;
use crate::model::inventory::{Inventory, RoleSummary};
use crate::model::keys::PrivateKey;
use crate::model::login::{Expectation, LoginTry, Proof, SampleLogin, TokenSource};
use crate::model::names::AUDIENCE;
use crate::model::names::{Issuer, ProviderArn, RoleArn};
use crate::model::policy::trust;
use crate::model::refusal::Refusal;
use crate::planner::deletion::{EscrowSigns, escrow_signs};
use crate::planner::migration::OtherAccounts;
use crate::report::diagnosis::{self, Verdict};

pub(super) const TITLE: &str = "Logins with the cluster's tokens";

/// Logs in to each role with fresh tokens of the service accounts that it trusts. `way_back` ends
/// the hint for a refusal.
pub(super) fn prove(
    facts: &Facts,
    issuer: &Issuer,
    roles: &[&RoleArn],
    way_back: &str,
) -> Decision {
    let Some(proofs) = with_the_clusters_tokens(facts, issuer, roles)? else {
        return Ok(Next::wait(Wait::titled(TITLE)));
    };
    let mut next = Next::pass();
    let mut problems = Vec::new();
    let mut proved = 0;
    for (arn, proof) in roles.iter().zip(proofs) {
        let name = arn.name();
        match proof {
            Proof::Accepted => proved += 1,
            Proof::ShutOut | Proof::NoToken => {
                let why = "its service accounts do not exist, or a condition keeps this host out";
                next = next.warn(format!("no login to {name} is proved: {why}"));
            }
            Proof::NotMade(read) if facts.is_preview => {
                next = next.warn(format!("no login to {name} is tried: {read}"))
            }
            Proof::NotMade(read) => problems.push(read.into()),
            Proof::Refused(rejection) => problems.push(rejection.error(arn, issuer, way_back)),
        }
    }
    Error::all(problems)?;
    Ok(next.note(format!(
        "The cluster's tokens carry {issuer}, and log in to {proved} of {} roles",
        roles.len()
    )))
}

/// For each role, what tokens of this issuer show. `None` in a preview that cannot try any.
pub(super) fn with_the_clusters_tokens(
    facts: &Facts,
    issuer: &Issuer,
    roles: &[&RoleArn],
) -> Asked<Option<Vec<Proof>>> {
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
        return Ok(None);
    };
    let proof_for = |arn: &&RoleArn| {
        Proof::of(
            tries
                .iter()
                .zip(trials)
                .filter(|(tried, _)| tried.role == **arn),
        )
    };
    Ok(Some(roles.iter().map(proof_for).collect()))
}

/// Logs in through an issuer that the cluster does not use yet, with a token that credstrap signs.
/// It fails if STS refuses. Returns false if the run has no private key, or no role to try.
pub(super) fn prove_with_the_private_key(facts: &Facts, issuer: &Issuer) -> Asked<bool> {
    let Some(key) = published_private_key(facts, issuer)? else {
        return Ok(false);
    };
    let inventory = facts.stack()?;
    let provider = inventory.provider_arn(issuer);
    let audiences = inventory.located().audiences();
    let mut samples = inventory
        .roles_in_use()
        .filter_map(|role| SampleLogin::to(&role.arn, &role.trust, &provider, &audiences));
    let Some(sample) = samples.next() else {
        return Ok(false);
    };
    let tries = [sample.signed(&key, issuer, Expectation::Acceptance)];
    let Some(trials) = facts.trials("A real login through that issuer", &tries)? else {
        return Ok(true);
    };
    match Proof::of(tries.iter().zip(trials)) {
        Proof::Refused(rejection) => {
            let then = "The cluster is not switched, so then run the same command again";
            Err(rejection.error(&sample.role, issuer, then).into())
        }
        Proof::NotMade(read) => Err(read.into()),
        proof => Ok(matches!(proof, Proof::Accepted)),
    }
}

/// The output directory's or the escrow's, if the issuer publishes it.
fn published_private_key(facts: &Facts, issuer: &Issuer) -> Asked<Option<PrivateKey>> {
    let located = facts.stack()?.located();
    let published = located
        .host_of(issuer)
        .map(|host| located.published(&host))
        .unwrap_or_default();
    let is_published = |key: &&PrivateKey| published.has_kid(&key.public.kid());
    if let Some(key) = facts.wanted.local_key.private().filter(is_published) {
        return Ok(Some(key.clone()));
    }
    if escrow_signs(&located) != EscrowSigns::Marked {
        return Ok(None);
    }
    // An escrow that this caller may not read is no key at hand.
    let secret = facts
        .stack_with(Topic::EscrowedKey)?
        .escrow
        .known()
        .unwrap_or_default();
    Ok(secret
        .and_then(|secret| secret.key.as_ref())
        .filter(is_published)
        .cloned())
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
            token: TokenSource::Cluster {
                subject,
                audience,
                issuer: Some(provider.issuer.clone()),
            },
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
