//! Plays a plan through in memory, and rejects it if any write ends a login that may have worked
//! before.

use std::collections::{BTreeMap, BTreeSet};

use super::play::Played;
use super::resource::{Resource, Role};
use super::schedule::Schedule;
use super::{Edit, Plan, Removal, RoleEdit, Step};
use crate::model::FailedRead;
use crate::model::error::Error;
use crate::model::inventory::{Inventory, RoleSummary};
use crate::model::login::{self, Cause, Claims, IssuerLinks, Login};
use crate::model::names::{AUDIENCES, Issuer, ProviderArn};
use crate::model::policy::{joined, trust};
use crate::model::refusal::Refusal;

/// Logins that it is a command's purpose to end.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ending {
    /// All that go through this issuer.
    Issuer(Issuer),
    /// All that are signed by the key of this kid.
    Key(String),
    /// All to the role of this name.
    Role(String),
    /// All in this other account.
    Account(String),
}

/// The logins that a plan must not end, in the two halves that its writes affect apart.
struct Guard {
    /// By the role's name in lower case: the claims that it admits, whatever key signs them.
    roles: BTreeMap<String, Vec<Claims>>,
    issuers: BTreeMap<Issuer, Vec<Token>>,
}

/// A kind of token that some guarded login uses.
struct Token {
    audience: String,
    kid: Option<String>,
    before: Login,
}

pub fn check(plan: &Plan, inventory: &Inventory) -> Result<(), Error> {
    super::cluster_check::check(plan, inventory)?;
    if !plan
        .steps
        .iter()
        .flat_map(|step| &step.diff.writes)
        .any(|write| may_end_a_login(&write.edit))
    {
        return Ok(());
    }
    let mut start = inventory.clone();
    // A fetch says nothing of what follows a write.
    start
        .served
        .retain(|url, _| !login::is_hosted_in_aws(inventory, url));
    let accounts = start
        .guests()
        .map(|guest| &guest.account)
        .filter(|id| !plan.ends(&Ending::Account(id.to_string())));
    let places = [None]
        .into_iter()
        .chain(accounts.map(|id| Some(id.as_str())));
    let guards: BTreeMap<_, _> = places
        .filter_map(|place| Some((place, Guard::new(plan, start.at(place)?))))
        .collect();
    if guards.values().all(|guard| guard.issuers.is_empty()) {
        return Ok(());
    }
    Schedule::ALL.into_iter().try_for_each(|schedule| {
        schedule.play(
            plan,
            inventory,
            &mut Played::new(start.clone()),
            |now, step, edit| {
                let place = step.listed.account.as_deref();
                let Some((guard, now)) = guards.get(&place).zip(now.at(place)) else {
                    return Ok(());
                };
                guard
                    .after(edit, now)
                    .map_err(|harm| ends_a_login(step, &harm))
            },
        )
    })
}

enum Harm {
    Certain(Cause),
    /// The login worked, and now depends on this.
    Possible(FailedRead),
}

fn ends_a_login(step: &Step, harm: &Harm) -> Error {
    let change = format!("the change to the {}", step.change.title());
    match harm {
        Harm::Possible(read) => Refusal::cannot_tell(&format!("whether {change} is safe"), read),
        Harm::Certain(cause) => Refusal::EndsLogin
            .because(format!(
                "{change} would end logins that may work now: {cause}"
            ))
            .hint(
                "look there for what was added by hand, such as a public \
                 statement; then run the same command again",
            ),
    }
}

fn may_end_a_login(edit: &Edit) -> bool {
    match edit {
        Edit::Role(_, edit) => matches!(edit, RoleEdit::Trust(_)),
        Edit::Remove(removal) => !matches!(
            removal,
            Removal::File { .. } | Removal::Secret { .. } | Removal::SecretForGood(_)
        ),
        Edit::Bucket(..) | Edit::PutObject(_) | Edit::UpdateDistribution(_) => true,
        Edit::TagObject { .. }
        | Edit::CreateAccess(..)
        | Edit::CreateDistribution(_)
        | Edit::TagDistribution { .. }
        | Edit::Provider(..)
        | Edit::Secret(..)
        | Edit::WriteFile { .. }
        | Edit::SaveKeyFiles { .. }
        | Edit::Cluster(_) => false,
    }
}

impl Guard {
    fn new(plan: &Plan, inventory: &Inventory) -> Self {
        let mut roles = admitted_claims(plan, inventory);
        let mut audiences: BTreeMap<Issuer, BTreeSet<String>> = BTreeMap::new();
        for claims in roles.values().flatten() {
            audiences
                .entry(claims.issuer.clone())
                .or_default()
                .insert(claims.audience.clone());
        }
        // Roles in other accounts may use the stack's issuers too.
        for issuer in inventory
            .located()
            .issuers()
            .into_iter()
            .filter(|it| !plan.ends(&Ending::Issuer(it.clone())))
        {
            audiences
                .entry(issuer)
                .or_default()
                .extend(inventory.located().audiences());
        }
        let mut issuers = BTreeMap::new();
        for (issuer, audiences) in audiences {
            let tokens = valid_tokens(plan, &IssuerLinks::of(inventory, &issuer), &audiences);
            issuers.extend((!tokens.is_empty()).then_some((issuer, tokens)));
        }
        // What an issuer that is down would admit is no working login.
        roles
            .values_mut()
            .for_each(|all| all.retain(|claims| issuers.contains_key(&claims.issuer)));
        Self { roles, issuers }
    }

    /// Says what is worse than at the start, of all that this write can have changed.
    fn after(&self, edit: &Edit, now: &Inventory) -> Result<(), Harm> {
        match edit {
            _ if !may_end_a_login(edit) => Ok(()),
            Edit::Role(name, _) | Edit::Remove(Removal::Role(name)) => {
                let guarded = self.roles.get(&name.to_lowercase()).into_iter().flatten();
                guarded
                    .into_iter()
                    .try_for_each(|it| compare(&Login::Works, &login::trust_link(now, it, name)))
            }
            _ => self.issuers.iter().try_for_each(|(issuer, tokens)| {
                let links = IssuerLinks::of(now, issuer);
                tokens.iter().try_for_each(|it| {
                    compare(&it.before, &links.validate(&it.audience, it.kid.as_deref()))
                })
            }),
        }
    }
}

fn compare(before: &Login, now: &Login) -> Result<(), Harm> {
    match (before, now) {
        (_, Login::Fails(cause)) => Err(Harm::Certain(cause.clone())),
        (Login::Works, Login::Unknown(read)) => Err(Harm::Possible(read.clone())),
        _ => Ok(()),
    }
}

/// Those that are not known to be refused already, and that the plan is not meant to end.
fn valid_tokens(plan: &Plan, links: &IssuerLinks, audiences: &BTreeSet<String>) -> Vec<Token> {
    let kept = links
        .kids()
        .into_iter()
        .filter(|kid| !plan.ends(&Ending::Key(kid.clone())));
    let mut tokens = Vec::new();
    for kid in kept.map(Some).chain([None]) {
        for audience in audiences {
            let before = links.validate(audience, kid.as_deref());
            if before.cause().is_none() {
                tokens.push(Token {
                    audience: audience.clone(),
                    kid: kid.clone(),
                    before,
                });
            }
        }
    }
    tokens
}

/// For each role that was read, or that trusts a provider that was.
pub(super) fn admitted_claims(plan: &Plan, inventory: &Inventory) -> BTreeMap<String, Vec<Claims>> {
    let own_roles = plan.steps.iter().filter_map(|step| match step.resource() {
        Resource::Role(role) if role.arn.account() == inventory.account => {
            Some((role.name().to_lowercase(), &**role))
        }
        _ => None,
    });
    let wanted: BTreeMap<_, _> = own_roles.collect();
    let looked_up = inventory.seen_roles().map(|role| &role.summary);
    let trusting = inventory
        .providers
        .keys()
        .flat_map(|issuer| inventory.roles_trusting(issuer));
    let roles: BTreeMap<_, _> = looked_up
        .chain(trusting)
        .map(|role| (role.name().to_lowercase(), role))
        .collect();

    let joins = plan.steps.iter().filter_map(|step| match step.resource() {
        Resource::Join(join) => Some((&join.arn, &join.stack)),
        _ => None,
    });
    let joins: BTreeMap<_, _> = joins.collect();
    let mut admitted = BTreeMap::new();
    for (key, role) in roles
        .into_iter()
        .filter(|(_, role)| !plan.ends(&Ending::Role(role.name().into())))
    {
        // The stack's own statements in a joined role are to admit exactly what is asked.
        let theirs = joins.get(&role.arn).map(|stack| RoleSummary {
            trust: joined::without(&role.trust, |it| it.is_of(stack)),
            ..role.clone()
        });
        let role = theirs.as_ref().unwrap_or(role);
        let providers = role
            .providers
            .iter()
            .filter(|provider| provider.account == inventory.account);
        let kept =
            providers.filter(|provider| !plan.ends(&Ending::Issuer(provider.issuer.clone())));
        let claims = kept
            .flat_map(|provider| claims_through(role, provider, wanted.get(&key).copied()))
            .collect();
        admitted.insert(key, claims);
    }
    admitted
}

/// A statement that names our provider is ours, and repairing it may end the logins that nobody
/// asked for.
fn claims_through(
    role: &RoleSummary,
    provider: &ProviderArn,
    wanted: Option<&Role>,
) -> Vec<Claims> {
    let mut audiences = BTreeSet::from(AUDIENCES.map(String::from));
    let subjects = match wanted.filter(|wanted| wanted.has_say_over(provider)) {
        Some(wanted) => wanted.subjects.clone(),
        None => {
            audiences.extend(trust::listed(&role.trust, provider, "aud"));
            trust::example_subjects(&role.trust, provider)
        }
    };
    let mut claims = Vec::new();
    for subject in subjects {
        for audience in audiences
            .iter()
            .filter(|it| trust::admits(&role.trust, provider, &subject, it))
        {
            let issuer = provider.issuer.clone();
            claims.push(Claims {
                issuer,
                subject: subject.clone(),
                audience: audience.clone(),
                kid: None,
            });
        }
    }
    claims
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::host::testing::{PUBLIC, stack};
    use crate::planner::resource::role::TrustChange;
    use crate::planner::resource::{Block, TrustEdit};
    use crate::planner::{Blueprint, Phase, plan};
    use crate::procedure::tests::fixture;

    fn verdict(account: &str, resource: impl Into<Resource>, endings: &[Ending]) -> String {
        let mut blueprint = Blueprint {
            endings: endings.iter().cloned().collect(),
            ..Blueprint::default()
        };
        blueprint.resources.add_during(Phase::Roles, resource);
        blueprint.stages.then_writes("", &[Phase::Roles]);
        plan(blueprint, &fixture::named(account).truth())
            .map_or_else(|error| error.to_string(), |_| "accepted".into())
    }

    #[test]
    fn a_write_that_ends_a_login_is_refused_unless_that_is_its_purpose() {
        let provider = fixture::named("public")
            .truth()
            .provider_arn(&PUBLIC.parse().unwrap());
        let block = Block {
            bucket: stack().bucket(),
            is_public: true,
            is_in_service: true,
            acl_doubt: None,
        };
        let distrust = TrustEdit {
            role: "prod-beta-aws".into(),
            from: provider.clone(),
            change: TrustChange::Distrust,
        };
        let role = Removal::Role("prod-beta-aws".into());
        let issuer_ends = [Ending::Issuer(provider.issuer.clone())];
        for (verdict, expected) in [
            (
                verdict("public-by-acls", block, &[]),
                "do not let anonymous callers read",
            ),
            (
                verdict("private", Removal::Distribution("D1".into()), &[]),
                "d1.cloudfront.net is gone",
            ),
            (
                verdict("migrating", distrust.clone(), &[]),
                "does not admit system:serviceaccount:beta:operator",
            ),
            (verdict("migrating", distrust, &issuer_ends), "accepted"),
            (
                verdict("public", Removal::Provider(provider.clone()), &[]),
                "IAM has no identity provider",
            ),
            (
                verdict("public", Removal::Provider(provider), &issuer_ends),
                "accepted",
            ),
            (
                verdict("public", role.clone(), &[]),
                "prod-beta-aws does not exist",
            ),
            (
                verdict(
                    "public",
                    role.clone(),
                    &[Ending::Role("prod-beta-aws".into())],
                ),
                "accepted",
            ),
            (verdict("lost-distribution", role, &[]), "accepted"),
        ] {
            assert!(
                verdict.contains(expected),
                "`{expected}` is not in `{verdict}`"
            );
        }
    }
}
