//! Follows one login link by link. The model names the cause, and STS has the last word.

use std::collections::{BTreeMap, BTreeSet};

use super::remedy::Remedies;
use super::{Diagnosis, Link, Verdict};
use crate::model::cluster::{RoleUse, Via};
use crate::model::error::Error;
use crate::model::inventory::{Inventory, LoginFacts};
use crate::model::login::{Attempt, Cause, Claims, IssuerLinks, Login, Outage, Trial};
use crate::model::names::{Issuer, RoleArn};
use crate::model::policy::{admission, trust};
use crate::model::{Fact, FailedRead, join, login};

/// AWS's links, each with the cause that it has when it is broken.
const IN_AWS: [(&str, &str); 6] = [
    ("provider", "no-provider"),
    ("audience", "wrong-audience"),
    ("issuer", "issuer-unreachable"),
    ("key", "key-not-published"),
    ("role", "no-such-role"),
    ("trust", "trust-mismatch"),
];
/// How many of them say whether the token is genuine.
const OF_THE_TOKEN: usize = 4;

pub struct Judge<'a> {
    facts: &'a LoginFacts,
    resource: Option<&'a str>,
    /// By account and issuer.
    issuers: BTreeMap<(&'a str, &'a Issuer), IssuerLinks>,
}

/// A diagnosis in the making.
#[derive(Default)]
struct Chain {
    links: Vec<Link>,
    cause: Option<Cause>,
    /// What could not be checked, and that nothing else has settled.
    doubts: Vec<String>,
    /// What is said if nothing is broken or in doubt.
    summary: String,
}

impl Chain {
    fn add(&mut self, name: &'static str, status: Verdict, detail: impl ToString) {
        self.links.push(Link {
            name,
            status,
            detail: detail.to_string(),
        });
    }

    fn doubt(&mut self, name: &'static str, reason: impl ToString) {
        self.doubts.push(reason.to_string());
        self.add(name, Verdict::Unknown, reason);
    }

    /// `more` follows the cause's own words.
    fn break_at(&mut self, name: &'static str, cause: Cause, more: &str) {
        self.add(name, Verdict::Failed, format!("{cause}{more}"));
        self.cause = Some(cause);
    }
}

impl<'a> Judge<'a> {
    pub fn new(facts: &'a LoginFacts, resource: Option<&'a str>) -> Self {
        let mut issuers = BTreeMap::new();
        for (account, inventory) in &facts.accounts {
            issuers.extend(inventory.providers.keys().map(|issuer| {
                (
                    (account.as_str(), issuer),
                    IssuerLinks::of(inventory, issuer),
                )
            }));
        }
        Self {
            facts,
            resource,
            issuers,
        }
    }

    pub fn diagnose(&self, role_use: &RoleUse) -> Diagnosis {
        let mut chain = in_cluster(role_use);
        let key = role_use.attempt();
        let tried = key.as_ref().and_then(|key| {
            Some((
                &key.role,
                self.facts.accounts.get(key.role.account())?,
                self.facts.attempts.get(key)?,
            ))
        });
        match (tried, &role_use.role) {
            (Some((role, inventory, attempt)), _) => {
                self.in_aws(&mut chain, role, inventory, attempt)
            }
            (None, Some(text)) if chain.cause.is_none() && text.parse::<RoleArn>().is_err() => {
                chain.break_at(
                    "role",
                    Cause::NoSuchRole(text.clone()),
                    ": that is not arn:aws:iam::ACCOUNT:role/NAME",
                );
            }
            _ if chain.cause.is_none() && chain.doubts.is_empty() => {
                chain.doubt("STS", FailedRead::NotAsked)
            }
            _ => {}
        }
        let remedies = Remedies {
            role_use,
            inventory: tried.map(|(_, inventory, _)| inventory),
            claims: tried.and_then(|(.., attempt)| attempt.seen_claims()),
            resource: self.resource,
        };
        let (status, detail) = match (&chain.cause, chain.links.last()) {
            (Some(_), Some(broken)) => (Verdict::Failed, broken.detail.clone()),
            _ if chain.doubts.is_empty() => (Verdict::Passed, chain.summary),
            _ => (
                Verdict::Unknown,
                format!("not checked: {}", chain.doubts.join("; ")),
            ),
        };
        Diagnosis {
            service_account: role_use.account.clone(),
            role_arn: role_use.role.clone(),
            pods: role_use.pods.clone(),
            status,
            cause: chain.cause.as_ref().map(Cause::name),
            detail,
            remedy: chain.cause.as_ref().map(|cause| remedies.for_cause(cause)),
            links: chain.links,
        }
    }

    fn in_aws(&self, chain: &mut Chain, role: &RoleArn, inventory: &Inventory, attempt: &Attempt) {
        let claims = attempt.seen_claims();
        let mut verdicts = claims
            .map(|claims| self.verdicts(role, inventory, claims))
            .unwrap_or_default();
        // What STS has got past is sound, whatever the model or this host's own view says.
        let proved = match attempt.trial {
            Trial::Accepted => IN_AWS.len(),
            Trial::Refused {
                by_the_role: true, ..
            } => OF_THE_TOKEN,
            _ => 0,
        };
        let overruled = verdicts
            .iter()
            .take(proved)
            .find_map(|(verdict, _)| verdict.cause())
            .cloned();
        for (verdict, detail) in verdicts
            .iter_mut()
            .take(proved)
            .filter(|(verdict, _)| !matches!(verdict, Login::Works))
        {
            (*verdict, *detail) = (Login::Works, "as STS's answer shows".into());
        }
        let mut unseen = Vec::new();
        for ((name, cause), (verdict, detail)) in IN_AWS.into_iter().zip(verdicts) {
            match verdict {
                Login::Works => chain.add(name, Verdict::Passed, detail),
                Login::Unknown(read) => {
                    chain.add(name, Verdict::Unknown, &read);
                    unseen.push((cause, read.in_short()));
                }
                Login::Fails(cause) => {
                    let more = claims
                        .map(|claims| what_is_there(&cause, inventory, claims, role))
                        .unwrap_or_default();
                    return chain.break_at(name, cause, &more);
                }
            }
        }
        let has_conditions = |claims: &Claims| {
            let live = inventory.role_summary(role.name());
            live.shows(|it| {
                trust::has_other_conditions(&it.trust, &inventory.provider_arn(&claims.issuer))
            })
        };
        match &attempt.trial {
            Trial::Accepted => {
                let note = overruled.map(|cause| {
                    format!(". That settles it, although it looks from here as if {cause}")
                });
                chain.summary = format!("STS accepts a fresh token{}", note.unwrap_or_default());
                chain.add("STS", Verdict::Passed, chain.summary.clone());
                actions(chain, &attempt.denied_actions);
            }
            Trial::NotMade(read) => chain.doubt("STS", read),
            Trial::Refused {
                by_the_role: true, ..
            } if claims.is_some_and(has_conditions) => {
                chain.doubt(
                    "STS",
                    "STS accepts the token, but a condition in the \
                     trust policy keeps this host out",
                );
            }
            Trial::Refused {
                by_the_role, text, ..
            } => {
                // STS looks at the role only once it has taken the token.
                unseen.retain(|(cause, _)| {
                    *by_the_role || IN_AWS[..OF_THE_TOKEN].iter().any(|(_, its)| its == cause)
                });
                chain.break_at("STS", Cause::Rejected(text.clone()), &what_remains(&unseen));
            }
        }
    }

    /// For each of [`IN_AWS`], with what to say if it holds.
    fn verdicts(
        &self,
        role: &RoleArn,
        inventory: &Inventory,
        claims: &Claims,
    ) -> Vec<(Login, String)> {
        let Claims {
            issuer,
            subject,
            audience,
            kid,
        } = claims;
        let Some(links) = self.issuers.get(&(role.account(), issuer)) else {
            return Vec::new();
        };
        let [mut provider, mut accepted, mut documents, mut key] =
            links.each(audience, kid.as_deref());
        if issuer.is_in_cluster() {
            // No provider can be made for it, so its lack is not the first cause.
            let unseen = unchecked("not until the issuer is public");
            provider = unseen.clone();
            accepted = unseen;
            documents = Login::Fails(Cause::IssuerUnreachable(Outage::NotPublic(
                issuer.to_string(),
            )));
        }
        if kid.is_none() && key.cause().is_none() {
            key = unchecked("only a token shows which key signs");
        }
        let exists = match inventory.role_summary(role.name()) {
            Fact::Present(live) if live.arn == *role => Login::Works,
            Fact::Unknown(read) => Login::Unknown(read),
            _ => Login::Fails(Cause::NoSuchRole(role.to_string())),
        };
        vec![
            (provider, inventory.provider_arn(issuer).to_string()),
            (accepted, format!("the provider accepts {audience}")),
            (documents, format!("{issuer} serves both documents")),
            (
                key,
                format!("{} is published", kid.as_deref().unwrap_or_default()),
            ),
            (exists, format!("{} exists", role.name())),
            (
                login::trust_link(inventory, claims, role.name()),
                format!("it admits {subject}"),
            ),
        ]
    }
}

fn in_cluster(role_use: &RoleUse) -> Chain {
    let mut chain = Chain::default();
    let role = role_use.role.as_deref().unwrap_or_default();
    let audience = role_use
        .token
        .clone()
        .and_then(|token| token.audience)
        .unwrap_or("the API server".into());
    let (named, token) = match &role_use.via {
        Via::Controller(object) => (
            format!("{role}, for the {object}"),
            format!("its controller requests one for {audience}"),
        ),
        Via::Store(store) => (format!("{role}, in the {store}"), format!("for {audience}")),
        Via::Variables => (
            format!("{role}, in AWS_ROLE_ARN"),
            format!("for {audience}"),
        ),
        Via::Annotation | Via::Nothing => (
            format!("{role}, on the service account"),
            format!("a new pod's is for {audience}"),
        ),
    };
    let broken = match role_use.fault {
        Some(Cause::NoRoleNamed(_)) => Some("role named"),
        Some(Cause::NotInjected(_) | Cause::StalePod(_)) => Some("pod"),
        Some(Cause::NoToken(_)) => Some("token"),
        Some(_) => Some("static keys"),
        None => None,
    };
    let has_pods = !role_use.pods.is_empty();
    let links = [
        ("role named", role_use.role.is_some().then_some(named)),
        (
            "pod",
            (has_pods && role_use.via == Via::Variables).then(|| "it has that role".into()),
        ),
        ("token", role_use.token.is_some().then_some(token)),
        (
            "static keys",
            (has_pods && role_use.token.is_some() && role_use.doubt.is_none())
                .then(|| "none".into()),
        ),
    ];
    for (name, detail) in links {
        if let Some(cause) = role_use.fault.clone().filter(|_| broken == Some(name)) {
            let is_half_set = cause == Cause::NoToken(None) && role_use.via == Via::Variables;
            let more = ": AWS_ROLE_ARN is set without AWS_WEB_IDENTITY_TOKEN_FILE, \
                and the webhook adds no variable to such a container";
            chain.break_at(name, cause, if is_half_set { more } else { "" });
            return chain;
        }
        detail
            .into_iter()
            .for_each(|detail| chain.add(name, Verdict::Passed, detail));
    }
    role_use
        .doubt
        .iter()
        .for_each(|read| chain.doubt("cluster", read));
    chain
}

fn actions(chain: &mut Chain, denied: &Fact<Vec<String>>) {
    match denied {
        Fact::Absent => {}
        Fact::Present(none) if none.is_empty() => {
            chain.add("actions", Verdict::Passed, "IAM's simulation allows them")
        }
        Fact::Present(denied) => chain.break_at("actions", Cause::ActionDenied(denied.clone()), ""),
        Fact::Unknown(read) => chain.doubt("actions", read),
    }
}

fn unchecked(reason: &str) -> Login {
    Login::Unknown(FailedRead::failed(Error::refused(reason)))
}

/// What AWS has instead of what the token needs.
fn what_is_there(cause: &Cause, inventory: &Inventory, claims: &Claims, role: &RoleArn) -> String {
    let provider = inventory.provider_arn(&claims.issuer);
    let live = inventory.role_summary(role.name());
    match (cause, live) {
        (Cause::NoProvider(_), _) => format!(" in the account {}", inventory.account),
        (Cause::WrongAudience(_), _)
            if let Fact::Present(live) = inventory.provider(&claims.issuer) =>
        {
            format!("; it accepts {}", join(&live.audiences))
        }
        (Cause::NoSuchRole(_), Fact::Present(live)) => format!("; there is {}", live.arn),
        (Cause::TrustMismatch { .. }, Fact::Present(live)) => format!(
            ": {}",
            admission::obstacle(&live.trust, &provider, &claims.subject, &claims.audience)
        ),
        _ => String::new(),
    }
}

/// The causes that a refusal may have, each with why it was not checked.
fn what_remains(unseen: &[(&str, String)]) -> String {
    let reasons: BTreeSet<_> = unseen.iter().map(|(_, reason)| reason.as_str()).collect();
    match join(unseen.iter().map(|(cause, _)| cause)) {
        none if none.is_empty() => ", although every link looks sound from here. STS is right: it \
            may have cached an older key set, \
            or be kept from the issuer by a firewall; or a change in IAM is seconds old, or a \
            resource control policy (RCP) of the organisation does not list the issuer"
            .into(),
        causes => format!(
            ". The causes that remain: {causes} ({})",
            Vec::from_iter(reasons).join("; ")
        ),
    }
}
