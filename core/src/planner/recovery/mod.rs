//! Getting a running cluster's logins back: what the cluster knows, and the end of a lost issuer.

mod knowledge;
mod route;

use std::collections::BTreeMap;

pub use route::{Route, route};

use super::resource::Resource;
use super::{Aspect, Blueprint, Desired, Phase, Plan, Removal, Step};
use crate::model::change::Place;
use crate::model::error::Error;
use crate::model::inventory::{Inventory, LostIssuer};
use crate::model::names::{Issuer, RoleArn, S3Url, SecretRef, ServiceAccount, StackName, role};
use crate::model::policy::Policy;
use crate::model::refusal::Refusal;
use crate::model::spec::Workloads;
use crate::model::tags::{self, Owner};
use crate::planner::OnExported;

/// What a cluster says of its way to AWS.
#[derive(Clone)]
pub struct Recovery {
    pub issuer: Issuer,
    pub requests: Vec<RequestedRole>,
    /// The roles that annotations and pods name.
    pub workloads: BTreeMap<ServiceAccount, RoleArn>,
    /// The issuer that has to make way for a successor, once that is decided.
    pub lost: Option<LostIssuer>,
}

/// A request, and the role that its Secret names.
#[derive(Clone)]
pub struct RequestedRole {
    pub secret: SecretRef,
    pub role: RoleArn,
    pub subjects: Vec<String>,
    pub policy: Option<Policy>,
    /// The request itself names that role.
    pub names_its_role: bool,
}

impl RequestedRole {
    pub fn stack_by_name(&self) -> Option<StackName> {
        role::stack_of(self.role.name(), &self.secret)
    }
}

impl Recovery {
    /// Each with what it is for.
    fn roles(&self) -> impl Iterator<Item = (String, &RoleArn)> {
        let of_requests = self
            .requests
            .iter()
            .map(|request| (request.secret.to_string(), &request.role));
        of_requests.chain(
            self.workloads
                .iter()
                .map(|(account, role)| (account.to_string(), role)),
        )
    }

    pub fn role_named(&self, account: &str, name: &str) -> Option<&RoleArn> {
        self.roles()
            .map(|(_, role)| role)
            .find(|role| role.account() == account && role.name() == name)
    }

    /// The stacks that the roles are named for, once for each role.
    fn stacks_by_roles(&self) -> impl Iterator<Item = StackName> {
        let of_workloads = self
            .workloads
            .iter()
            .filter_map(|(account, arn)| role::stack_of(arn.name(), &account.as_secret()));
        self.requests
            .iter()
            .filter_map(RequestedRole::stack_by_name)
            .chain(of_workloads)
    }

    /// The stack whose own bucket the issuer's URL leads to.
    fn stack_by_bucket(&self) -> Option<StackName> {
        let url = S3Url::parse(self.issuer.without_scheme()).filter(|url| url.path.is_empty())?;
        StackName::of_bucket(url.bucket).map(|(name, _)| name)
    }

    /// By its bucket, or else by most of its roles.
    pub fn likely_stack(&self) -> Option<StackName> {
        let all: Vec<_> = self.stacks_by_roles().collect();
        let commonest = all
            .iter()
            .max_by_key(|name| all.iter().filter(|other| other == name).count());
        self.stack_by_bucket().or(commonest.cloned())
    }

    /// Has a stack file's workloads keep the names that their roles have in the cluster.
    pub fn name_roles(&self, stack: &StackName, workloads: &mut Workloads) {
        for (account, workload) in workloads
            .iter_mut()
            .filter(|(_, it)| it.join.is_none() && it.role_name.is_none())
        {
            let [usual, _] = role::workload_spellings(stack, account);
            let named = self.workloads.get(account).map(RoleArn::name);
            workload.role_name = named
                .filter(|name| *name != usual)
                .and_then(|name| name.parse().ok());
        }
    }

    /// A problem for each role that is gone, and that the run cannot make.
    pub fn unknown_roles(&self, desired: &Desired, inventory: &Inventory) -> Vec<Error> {
        let is_gone = |arn: &RoleArn| {
            inventory
                .in_each_account()
                .any(|it| it.account == arn.account() && it.role(arn.name()).is_absent())
        };
        let unknown = self
            .roles()
            .filter(|(_, arn)| is_gone(arn) && desired.all_roles().all(|role| role.arn() != *arn));
        let problem = |(user, arn)| {
            Refusal::Missing
                .because(format!(
                    "the role {arn}, which {user} uses, is gone, \
                     and nothing says what it allowed"
                ))
                .hint(
                    "give its policy under `workloads` in a stack file, \
                     and run the command again with -f; or have its owners make it again",
                )
        };
        unknown.map(problem).collect()
    }
}

/// Whether a plan does more than tags and hardening, which a sound cluster can do without.
pub fn restores_anything(plan: &Plan) -> bool {
    let restores = |step: &Step| {
        let is_a_role = matches!(step.resource(), Resource::Role(_));
        step.diff.needed().any(|write| match write.aspect {
            Aspect::Login | Aspect::Permissions => true,
            Aspect::Settings => is_a_role,
            Aspect::Tags | Aspect::OwnerTag | Aspect::Marks => false,
        })
    };
    plan.shown()
        .any(|step| step.change.scope == Place::Aws && restores(step))
}

/// Removes the lost issuer's providers, in every account that can be entered.
pub fn retirement(inventory: &Inventory) -> Blueprint {
    let mut blueprint = Blueprint::default();
    let mut problems = Vec::new();
    for account in inventory.in_each_account() {
        let (Some(issuer), is_home) = (account.lost_issuer(), account.account == inventory.account)
        else {
            continue;
        };
        let arn = account.provider_arn(issuer);
        match account
            .lost_provider
            .known()
            .map(|live| live.map(|live| tags::owner(&live.tags, &account.stack.name)))
        {
            Ok(None) => {}
            Ok(Some(owner)) if owner == Owner::Us || owner == Owner::Nobody && is_home => {
                blueprint.resources.add_in(
                    (!is_home).then_some(&account.account),
                    Removal::Provider(arn),
                );
            }
            Ok(Some(_)) => problems.push(
                Refusal::NotOurs
                    .because(format!(
                        "credstrap did not make the identity provider {arn}, so that stays"
                    ))
                    .hint(
                        "have it deleted: whoever has the lost issuer's \
                         name could log in through it",
                    ),
            ),
            Err(read) => problems.push(Refusal::cannot_tell(
                &format!("whether {arn} exists"),
                &read,
            )),
        }
    }
    // A stranger may be logging in through it, which cannot wait for Terraform's next apply.
    blueprint.on_exported = OnExported::Write;
    blueprint.leftovers = Some(problems);
    blueprint
        .stages
        .then_writes("The lost issuer's provider", &[Phase::RemoveProviders]);
    blueprint
}
