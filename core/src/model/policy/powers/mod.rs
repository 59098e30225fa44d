//! Whether a role can take over the account, and how.

mod table;
#[cfg(test)]
mod tests;

use super::effective::{Effective, Target};
use super::exposure::UNHEARD_OF;
use super::{Grant, Policy, exposure};
use crate::model::inventory::RoleSummary;
use crate::model::names::{PolicyArn, RoleArn};
use serde_json::json;
use std::fmt;
pub use table::Reach;
use table::{ASSUME_ROLE, PASS_ROLE, PATHS, RUNNERS};

const ANY_ACTION: &str = "any action";

/// One way to more permissions.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Power {
    pub actions: Vec<&'static str>,
    /// An ARN, or words such as "any role".
    pub on: String,
    pub reach: Reach,
    result: &'static str,
}

/// Follows "can" in a sentence.
impl fmt::Display for Power {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "use {} on {}, and so {}",
            self.actions.join(" with "),
            self.on,
            self.result
        )
    }
}

impl Power {
    /// Whether a request of OpenShift's own has it: the machine API passes roles to instances, the
    /// ingress operator assumes any role, and the registry writes any bucket.
    pub fn is_usual_for_openshift(&self) -> bool {
        matches!(
            self.actions[..],
            [PASS_ROLE, "ec2:RunInstances"] | [ASSUME_ROLE] | ["s3:PutObject"]
        )
    }

    pub fn is_an_administrators(&self) -> bool {
        self.actions == [ANY_ACTION]
    }

    pub fn is_like(&self, other: &Self) -> bool {
        self.actions == other.actions
    }
}

/// What a role could go for.
#[derive(Clone, Copy, Default)]
pub struct Prizes<'a> {
    /// The parts of issuers.
    pub of_issuers: &'a [(Reach, Target)],
    /// The roles that are known to have a power.
    pub stronger_roles: &'a [&'a RoleSummary],
    /// The managed policies that the role has, and its boundary.
    pub own_policies: &'a [PolicyArn],
}

/// The gravest first. An administrator's other powers are not listed.
pub fn of(role: &Effective<'_>, prizes: Prizes<'_>) -> Vec<Power> {
    let any_action = format!("{UNHEARD_OF}:{UNHEARD_OF}");
    let any_role = any(role, "role");
    if [&any_action, "iam:PutRolePolicy"]
        .iter()
        .all(|action| role.ability(action, None).reaches(&any_role))
    {
        let result = "do all that an administrator can";
        return vec![Power {
            actions: vec![ANY_ACTION],
            on: "any resource".into(),
            reach: Reach::OwnRole,
            result,
        }];
    }
    let mut powers = Vec::new();
    for path in &PATHS {
        let found = path
            .actions
            .iter()
            .find_map(|action| Some((*action, reached(role, action, None, path.reach, prizes)?)));
        powers.extend(found.map(|(action, on)| Power {
            actions: vec![action],
            on,
            reach: path.reach,
            result: path.result,
        }));
    }
    powers.extend(by_passing_a_role(role, prizes));
    powers
}

fn by_passing_a_role(role: &Effective<'_>, prizes: Prizes<'_>) -> Vec<Power> {
    if !role.ability(PASS_ROLE, None).reaches_anything() {
        return Vec::new();
    }
    let through = |(service, actions): &(&str, &[&'static str])| {
        let runs = actions
            .iter()
            .find(|action| role.ability(action, None).reaches_anything())?;
        let on = reached(role, PASS_ROLE, Some(service), Reach::StrongerRole, prizes)?;
        Some(Power {
            actions: vec![PASS_ROLE, runs],
            on,
            reach: Reach::StrongerRole,
            result: "run its own code as that role",
        })
    };
    RUNNERS.iter().filter_map(through).collect()
}

/// The first thing of this kind on which the role may use the action.
fn reached(
    role: &Effective<'_>,
    action: &str,
    service: Option<&str>,
    reach: Reach,
    prizes: Prizes<'_>,
) -> Option<String> {
    let ability = role.ability(action, service);
    let any_of = |kind: &str| {
        ability
            .reaches(&any(role, kind))
            .then(|| format!("any {kind}"))
    };
    let named = |arn: &str| {
        ability
            .reaches(&Target {
                arn: arn.into(),
                ..Target::default()
            })
            .then(|| arn.to_string())
    };
    match reach {
        Reach::Any(kind) => any_of(kind),
        Reach::OwnRole => any_of("role")
            .or_else(|| named(role.role).filter(|_| gains_by_editing_itself(role, action, prizes))),
        Reach::OwnPolicy => any_of("policy").or_else(|| {
            prizes
                .own_policies
                .iter()
                .find_map(|arn| named(arn).filter(|_| !arn.contains(":aws:policy/")))
        }),
        Reach::StrongerRole => any_of("role").or_else(|| {
            let others = prizes
                .stronger_roles
                .iter()
                .filter(|it| it.arn != *role.role);
            let mut reached = others.filter_map(|it| Some((it, named(&it.arn)?)));
            reached
                .find(|(other, _)| would_take(&other.trust, role, action, service))
                .map(|(_, arn)| arn)
        }),
        Reach::Documents | Reach::Bucket | Reach::Distribution | Reach::Escrow => {
            let mut targets = prizes
                .of_issuers
                .iter()
                .filter(|(kind, _)| *kind == reach)
                .map(|(_, target)| target);
            targets
                .find(|target| ability.reaches(target))
                .map(|target| target.arn.clone())
        }
    }
}

/// New policies take a role no further than its boundary.
fn gains_by_editing_itself(role: &Effective<'_>, action: &str, prizes: Prizes<'_>) -> bool {
    match role.within_its_boundary() {
        Some(_) if action.ends_with("Boundary") => true,
        Some(widest) => of(&widest, prizes)
            .iter()
            .any(|power| power.on != **role.role),
        None => !action.ends_with("Boundary"),
    }
}

/// Whether a stronger role's trust lets this role, or that service, use it.
fn would_take(trust: &Policy, role: &Effective<'_>, action: &str, service: Option<&str>) -> bool {
    match (action, service) {
        (_, Some(service)) => trust
            .grants()
            .iter()
            .any(|it: &Grant| it.allows() && it.covers_principal(service)),
        (ASSUME_ROLE, _) => {
            let let_in = exposure::principals_let_in(trust, "");
            ["*", role.role.account(), role.role]
                .iter()
                .any(|principal| let_in.contains(*principal))
        }
        _ => true,
    }
}

/// A resource that only a wildcard takes in.
fn any(role: &Effective<'_>, kind: &str) -> Target {
    let start = role.role.split(":role/").next().unwrap_or_default();
    Target {
        arn: format!("{start}:{kind}/{UNHEARD_OF}"),
        ..Target::default()
    }
}

/// The roles, by ARN or by a pattern, that the role may use although it may not use any. Whether
/// that is a power depends on them.
pub fn named_roles(role: &Effective<'_>) -> Vec<String> {
    let actions = PATHS
        .iter()
        .filter(|path| path.reach == Reach::StrongerRole)
        .flat_map(|path| path.actions);
    named(role, actions.chain(&[PASS_ROLE]).copied(), "role")
}

/// The same for users and groups.
pub fn named_people(role: &Effective<'_>) -> Vec<String> {
    let of_kind = |kind| {
        let actions = PATHS
            .iter()
            .filter(|path| path.reach == Reach::Any(kind))
            .flat_map(|path| path.actions);
        named(role, actions.copied(), kind)
    };
    [of_kind("user"), of_kind("group")].concat()
}

fn named(
    role: &Effective<'_>,
    actions: impl Iterator<Item = &'static str>,
    kind: &str,
) -> Vec<String> {
    let (any, infix) = (any(role, kind), format!(":{kind}/"));
    let mut all = Vec::new();
    for ability in actions.map(|action| role.ability(action, None)) {
        if ability.reaches_anything() && !ability.reaches(&any) {
            // A role has no `${aws:username}`.
            all.extend(
                ability
                    .resources()
                    .filter(|it| it.contains(&infix) && !it.contains("${"))
                    .cloned(),
            );
        }
    }
    all.sort();
    all.dedup();
    all
}

/// What a grant of these actions would let a role do, where the role's other permissions are not known.
pub fn of_a_grant(
    role: &RoleArn,
    actions: &[String],
    resource: &str,
    of_issuers: &[(Reach, Target)],
) -> Option<Power> {
    let allow =
        |actions, resource| json!({"Effect": "Allow", "Action": actions, "Resource": resource});
    // A role to pass is of use only with a service that takes it.
    let policy = Policy::of([
        allow(json!(actions), resource),
        allow(json!(RUNNERS[0].1), "*"),
    ]);
    of(
        &Effective::of(role, [&policy], None),
        Prizes {
            of_issuers,
            ..Prizes::default()
        },
    )
    .into_iter()
    .next()
}
