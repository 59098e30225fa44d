//! Which role serves each workload.

use super::Resolver;
use super::joins::{JoinedRoles, has_another_role};
use super::roles::RoleSpec;
use crate::model::added::Addition;
use crate::model::error::{Error, Result};
use crate::model::inventory::{LiveProvider, LiveRole};
use crate::model::names::{ServiceAccount, WEBHOOK_AUDIENCE, role};
use crate::model::refusal::Refusal;
use crate::model::spec::Workload;
use crate::model::tags::mark;
use crate::model::{Fact, Setting, advice};
use crate::planner::resource::role::ExtraPolicies;
use crate::planner::resource::{Role, SuppliedRole};
use crate::planner::{AnyRole, Assigned, Goal};

/// With `.yaml`, the longest name of a file.
const ACCOUNT_NAME_LIMIT: usize = 250;

impl Resolver<'_> {
    /// Those that are asked for. A run on the whole stack keeps the others' tags, boundary and
    /// trust in repair too.
    pub(super) fn workloads(&mut self) {
        let wanted = self.wanted;
        let inventory = self.inventory;
        let joined = inventory.joined();
        for (account, workload) in wanted
            .spec
            .workloads
            .iter()
            .filter(|(account, _)| !self.is_placed_elsewhere(account))
            .collect::<Vec<_>>()
        {
            let role = self
                .check_fits(account, workload)
                .and_then(|()| match &workload.join {
                    Some(arn) => self.joining(account, workload, arn, &joined),
                    None => self.own_role(account, workload, &joined),
                });
            self.assign(account, role);
        }
        let is_pruned = wanted.switches.prune && wanted.spec.file.is_some();
        if wanted.goal != Goal::Workloads && !is_pruned {
            self.keep_the_others(&joined);
        }
        let lacks_audience =
            |live: &LiveProvider| live.missing_audiences().any(|it| it == WEBHOOK_AUDIENCE);
        let given_issuer = self
            .desired
            .issuer()
            .filter(|_| self.desired.location.is_none());
        if self
            .desired
            .roles
            .iter()
            .any(|role| role.workload.is_some())
            && !wanted.spec.workloads.is_empty()
            && let Some(issuer) =
                given_issuer.filter(|it| self.located.provider(it).shows(lacks_audience))
        {
            let remedy = match self.located.owns(issuer) {
                true => "create-all --keep-keys".into(),
                false => {
                    advice::add_audience(&self.inventory.provider_arn(issuer), WEBHOOK_AUDIENCE)
                        .text()
                }
            };
            self.desired.warnings.push(format!(
                "the identity provider lacks the audience {WEBHOOK_AUDIENCE}, which `{remedy}` adds"
            ));
        }
        self.check_cluster();
    }

    fn keep_the_others(&mut self, joined: &JoinedRoles<'_>) {
        let wanted = self.wanted;
        let inventory = self.inventory;
        for (account, role) in inventory
            .workloads()
            .filter(|(account, _)| !wanted.spec.workloads.contains_key(account))
        {
            let role = self.role_of(role.summary.name().into(), &role.service_accounts(), None);
            self.assign(&account, role);
        }
        for (account, role) in joined
            .iter()
            .filter(|(account, _)| !wanted.spec.workloads.contains_key(account))
        {
            let join = self.join_as_it_is(role).ok_or_else(Error::undescribed);
            self.assign(account, join.map(|join| AnyRole::Joined(join.into())));
        }
    }

    fn own_role(
        &mut self,
        account: &ServiceAccount,
        workload: &Workload,
        joined: &JoinedRoles<'_>,
    ) -> Result<AnyRole> {
        if let Some(role) = joined.get(account) {
            return Err(has_another_role(account, role));
        }
        let name = self.role_name(account, workload)?;
        self.role_of(name, &workload.service_accounts(account), Some(workload))
    }

    fn check_fits(&self, account: &ServiceAccount, workload: &Workload) -> Result<()> {
        for other in workload.service_accounts(account) {
            if other.name.len() > ACCOUNT_NAME_LIMIT {
                return Err(Error::input(format!(
                    "{other}: a name of more than {ACCOUNT_NAME_LIMIT} characters does not fit its file"
                )));
            }
            let has_its_own = self.index.by_workload.contains_key(&other)
                || self.wanted.spec.workloads.contains_key(&other);
            if other != *account && has_its_own {
                return Err(Error::input(format!(
                    "{account}: {other} is a workload of its own, and can name only one role"
                )));
            }
        }
        let ours = self.wanted.stack.region.partition().id;
        let grants = self.filled(&workload.policy).grants();
        let is_foreign = |arn: &&String| {
            arn.split(':')
                .nth(1)
                .is_some_and(|it| it != ours && !it.contains(['*', '$']))
        };
        match grants
            .iter()
            .filter_map(|it| it.resource.as_ref())
            .find(is_foreign)
        {
            Some(arn) => Err(Error::input(format!(
                "{account}: the policy names {arn}, and IAM takes only the partition {ours} here"
            ))
            .hint(format!("have its ARNs start with arn:{ours}:"))),
            None => Ok(()),
        }
    }

    /// A workload keeps the role that it has, and never takes one that is for anything else.
    fn role_name(&self, account: &ServiceAccount, workload: &Workload) -> Result<String> {
        let stack = &self.wanted.stack.name;
        let given = workload.role_name.as_deref();
        if let Some(live) = self.index.by_workload.get(account) {
            let name = live.summary.name();
            return match given.filter(|given| !given.eq_ignore_ascii_case(name)) {
                None => Ok(name.into()),
                Some(given) => Err(Refusal::Impossible
                    .because(format!(
                        "{account} has the role {name}, and IAM cannot rename it to {given}"
                    ))
                    .hint(format!(
                        "leave --role-name out; or run `credstrap workloads remove \
                         {account}` first, which ends its logins"
                    ))),
            };
        }

        if account.is_pattern() && given.is_none() {
            return Err(Error::input(format!(
                "{account} is a pattern, which makes no name for a role"
            ))
            .hint("pass --role-name"));
        }
        let is_for_another = |live: &LiveRole| {
            live.summary.secret.is_some()
                || live.is_ours(stack)
                || live.workload().is_some_and(|other| other != *account)
        };
        let gated = || {
            self.wanted
                .requests
                .iter()
                .flat_map(|requests| requests.left_out.keys())
                .map(|it| role::spellings(stack, it))
        };
        let is_taken = |name: &str| {
            self.index.is_assigned(name)
                || self.recorded_secret(name).is_some()
                || gated().any(|[cut, _]| cut == name)
                || self.inventory.role(name).shows(is_for_another)
        };
        let candidates = given.map_or_else(
            || role::workload_spellings(stack, account).into(),
            |name| vec![name.to_string()],
        );
        candidates
            .iter()
            .find(|name| !is_taken(name))
            .cloned()
            .ok_or_else(|| {
                Refusal::NotOurs
                    .because(format!(
                        "the role {}, needed for {account}, is a request's or another workload's",
                        candidates[0]
                    ))
                    .hint("choose another --role-name")
            })
    }

    /// Takes the role, or the reason for which there is none.
    fn assign(&mut self, account: &ServiceAccount, role: Result<AnyRole>) {
        match role {
            Ok(role) => self.add_role(Assigned {
                secret: None,
                workload: Some(account.clone()),
                role,
            }),
            Err(problem) => self.desired.problems.push(problem),
        }
    }

    /// The first of `accounts` is the workload's own. Without `workload`, the permissions are left
    /// alone.
    pub(super) fn role_of(
        &mut self,
        name: String,
        accounts: &[ServiceAccount],
        workload: Option<&Workload>,
    ) -> Result<AnyRole> {
        let (account, others) = accounts.split_first().ok_or_else(Error::undescribed)?;
        let stack = &self.wanted.stack.name;
        let is_others = match self.inventory.role(&name) {
            Fact::Present(live) => !live.is_ours(stack),
            Fact::Absent | Fact::Unknown(_) => self.wanted.goal != Goal::Workloads,
        };
        let spec = RoleSpec {
            name,
            secret: None,
            subjects: accounts.iter().map(ServiceAccount::subject).collect(),
            policy: workload.map(|it| it.policy.clone()),
            origin: format!("the workload {account}"),
            is_supplied: self.desired.settings.existing_roles && is_others,
        };
        if spec.is_supplied {
            let role = SuppliedRole {
                purpose: account.to_string(),
                audience: WEBHOOK_AUDIENCE,
                ..self.supplied(spec)?
            };
            return Ok(AnyRole::Supplied(role.into()));
        }
        let role = self.own(spec, self.desired.roles.len());
        let extra = workload.map(|it| ExtraPolicies {
            managed: it.managed.clone(),
            ..ExtraPolicies::default()
        });
        let added = role
            .tagging
            .added
            .clone()
            .unwrap_or_default()
            .with(Addition::ServiceAccount, others);
        Ok(AnyRole::Own(Box::new(Role {
            description: role::workload_description(stack, account),
            workload: Some(account.clone()),
            keeps_trust: workload.is_none(),
            extra: Setting::new(extra, false),
            tagging: role
                .tagging
                .clone()
                .marked(mark::WORKLOAD.0, Some(mark::WORKLOAD.1))
                .listing(added),
            ..role
        })))
    }

    /// In another cluster, the annotation could replace one that works.
    fn check_cluster(&mut self) {
        let wanted = self.wanted;
        let desired = &mut self.desired;
        let is_needed = wanted.goal == Goal::Workloads || !wanted.spec.workloads.is_empty();
        let Some(cluster) = wanted
            .cluster
            .as_ref()
            .filter(|_| is_needed && !desired.is_its_cluster(wanted))
        else {
            return;
        };
        let problem = format!(
            "the cluster's issuer is {}, which is not this stack's",
            cluster.issuer.as_deref().unwrap_or("not set")
        );
        if wanted.goal == Goal::Workloads {
            desired.problems.push(
                Refusal::WrongPlace
                    .because(problem)
                    .hint("check --kubeconfig and its current context, or leave the flag out"),
            );
        } else {
            desired
                .warnings
                .push(format!("no service account is annotated: {problem}"));
        }
    }
}
