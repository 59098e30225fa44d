//! Which role serves each workload.

use super::Resolver;
use super::roles::RoleSpec;
use crate::model::Setting;
use crate::model::error::{Error, Result};
use crate::model::inventory::LiveRole;
use crate::model::names::{ServiceAccount, WEBHOOK_AUDIENCE, role};
use crate::model::refusal::Refusal;
use crate::model::spec::Workload;
use crate::model::tags::mark;
use crate::planner::resource::role::ExtraPolicies;
use crate::planner::resource::{Role, SuppliedRole};
use crate::planner::{AnyRole, Assigned, Goal};

/// With `.yaml`, the longest name of a file.
const ACCOUNT_NAME_LIMIT: usize = 250;

impl Resolver<'_> {
    /// Those that are asked for. A run on the whole stack keeps the others' tags, boundary and
    /// trust in repair too.
    pub(super) fn workloads(&mut self) {
        let (wanted, inventory) = (self.wanted, self.inventory);
        for (account, workload) in &wanted.spec.workloads {
            let role = self
                .check_fits(account, workload)
                .and_then(|()| self.role_name(account, workload));
            self.assign(account, role, Some(workload));
        }
        let is_pruned = wanted.switches.prune && wanted.spec.file.is_some();
        for (account, role) in inventory
            .workloads()
            .filter(|_| wanted.goal != Goal::Workloads && !is_pruned)
        {
            if !wanted.spec.workloads.contains_key(&account) {
                self.assign(&account, Ok(role.summary.name().into()), None);
            }
        }
        let provider = self
            .desired
            .issuer()
            .and_then(|it| self.located.provider(it).present())
            .filter(|_| self.desired.location.is_none());
        if !wanted.spec.workloads.is_empty()
            && provider.is_some_and(|it| it.missing_audiences().any(|it| it == WEBHOOK_AUDIENCE))
        {
            self.desired.warnings.push(format!(
                "the identity provider lacks the audience {WEBHOOK_AUDIENCE}, which create-all --keep-keys adds"
            ));
        }
        self.check_cluster();
    }

    fn check_fits(&self, account: &ServiceAccount, workload: &Workload) -> Result<()> {
        if account.name.len() > ACCOUNT_NAME_LIMIT {
            return Err(Error::input(format!(
                "{account}: a name of more than {ACCOUNT_NAME_LIMIT} characters does not fit its file"
            )));
        }
        let (ours, grants) = (
            self.wanted.stack.region.partition().id,
            self.filled(&workload.policy).grants(),
        );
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
        let (stack, given) = (&self.wanted.stack.name, workload.role_name.as_deref());
        if let Some(live) = self.index.by_workload.get(account) {
            let name = live.summary.name();
            return match given.filter(|given| !given.eq_ignore_ascii_case(name)) {
                None => Ok(name.into()),
                Some(given) => Err(Refusal::Impossible.because(format!(
                    "{account} has the role {name}, and IAM cannot rename it to {given}"
                ))
                .hint(format!(
                    "leave --role-name out; or run `credstrap workloads remove {account}` first, which ends its logins"
                ))),
            };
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
                .flat_map(|requests| &requests.gated)
                .map(|it| role::spellings(stack, it))
        };
        let is_taken = |name: &str| {
            self.index.is_assigned(name)
                || self.recorded_secret(name).is_some()
                || gated().any(|[cut, _]| cut == name)
                || self
                    .inventory
                    .role(name)
                    .present()
                    .is_some_and(is_for_another)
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

    /// Without `workload`, its permissions are left alone.
    fn assign(
        &mut self,
        account: &ServiceAccount,
        name: Result<String>,
        workload: Option<&Workload>,
    ) {
        match name.and_then(|name| self.role_of(account, name, workload)) {
            Ok(role) => self.add_role(Assigned {
                secret: None,
                workload: Some(account.clone()),
                role,
            }),
            Err(problem) => self.desired.problems.push(problem),
        }
    }

    fn role_of(
        &mut self,
        account: &ServiceAccount,
        name: String,
        workload: Option<&Workload>,
    ) -> Result<AnyRole> {
        let stack = &self.wanted.stack.name;
        let is_others = self
            .inventory
            .role(&name)
            .present()
            .map_or(self.wanted.goal != Goal::Workloads, |live| {
                !live.is_ours(stack)
            });
        let spec = RoleSpec {
            name,
            secret: None,
            subjects: vec![account.subject()],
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
        Ok(AnyRole::Own(Box::new(Role {
            description: role::workload_description(stack, account),
            workload: Some(account.clone()),
            keeps_trust: workload.is_none(),
            extra: Setting::new(extra, false),
            tagging: role
                .tagging
                .clone()
                .marked(mark::WORKLOAD.0, Some(mark::WORKLOAD.1)),
            ..role
        })))
    }

    /// In another cluster, the annotation could replace one that works.
    fn check_cluster(&mut self) {
        let (wanted, desired) = (self.wanted, &mut self.desired);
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
