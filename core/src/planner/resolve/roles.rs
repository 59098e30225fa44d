//! Which role serves each request, and what it is to be.

use std::collections::BTreeSet;

use super::Resolver;
use super::index::RoleIndex;
use crate::model::added::{Added, Addition};
use crate::model::error::Result;
use crate::model::inventory::{LiveRole, RoleSummary};
use crate::model::manifests::{self, Manifest};
use crate::model::names::{IamPath, PolicyArn, ProviderArn, RoleArn, SecretRef, role};
use crate::model::policy::{Policy, trust};
use crate::model::refusal::Refusal;
use crate::model::request::Request;
use crate::model::spec::{Key, RoleRecord, extra};
use crate::model::tags::{self, Tagging, mark};
use crate::model::{Fact, Setting};
use crate::planner::resource::role::{ExtraPolicies, SecondProvider, Written};
use crate::planner::resource::{Role, SuppliedRole};
use crate::planner::{AnyRole, Assigned, Desired, Goal};

/// What a role is asked to be, whoever asks.
pub(super) struct RoleSpec {
    pub name: String,
    pub secret: Option<SecretRef>,
    pub subjects: Vec<String>,
    /// `None` if only the role itself is known.
    pub policy: Option<Policy>,
    pub origin: String,
    pub is_supplied: bool,
}

impl Resolver<'_> {
    pub(super) fn roles(&mut self) {
        self.index = RoleIndex::new(self.inventory, &self.desired.state);
        let specs = if self.wanted.requests.is_none() && self.wanted.goal == Goal::Verify {
            self.known()
        } else {
            self.requested()
        };
        self.check_gates_are_answered(&specs);
        for (index, spec) in specs.into_iter().enumerate() {
            let secret = spec.secret.clone();
            let role = if spec.is_supplied {
                self.supplied(spec)
                    .map(|role| AnyRole::Supplied(role.into()))
            } else {
                Ok(AnyRole::Own(self.own(spec, index).into()))
            };
            match role {
                Ok(role) => self.add_role(Assigned {
                    secret,
                    workload: None,
                    role,
                }),
                Err(problem) => self.desired.problems.push(problem),
            }
        }
        self.recovered_roles();
        self.desired
            .problems
            .extend(self.wanted.unmatched_options());
        self.check_manifest_names();
        if self.wanted.goal != Goal::Issuer {
            self.workloads();
        }
        self.stale_roles();
        if matches!(self.wanted.goal, Goal::Everything | Goal::Issuer) {
            self.protect_the_rest();
        }
    }

    pub(super) fn add_role(&mut self, role: Assigned) {
        self.index.assign(role.arn().name());
        self.desired.roles.push(role);
    }

    /// A role that exists shows that someone has answered before.
    fn check_gates_are_answered(&mut self, specs: &[RoleSpec]) {
        for (request, spec) in self.wanted.active_requests().iter().zip(specs) {
            let supplied = self.desired.settings.role_arns.get(&request.secret);
            let is_recorded = self.inventory.is_offline
                && self
                    .desired
                    .state
                    .resources
                    .roles
                    .contains_key(&request.secret);
            let has_role =
                supplied.is_some() || is_recorded || self.inventory.role(&spec.name).is_present();
            if !request.open_gates.is_empty() && !has_role {
                self.desired.problems.push(request.unanswered());
            }
        }
    }

    fn check_manifest_names(&mut self) {
        for request in self
            .wanted
            .active_requests()
            .iter()
            .filter(|_| !self.wanted.switches.aws_only)
        {
            let path = manifests::secret_path(&self.wanted.output, &request.secret);
            // One that cannot be understood is replaced.
            if let Ok(Some(manifest)) = Manifest::at(self.inventory, &path) {
                self.desired
                    .problems
                    .extend(manifest.check_not_anothers(&path, &request.secret).err());
            }
        }
    }

    pub(super) fn second_provider(&self) -> Option<SecondProvider> {
        if let Some(migration) = &self.desired.migration {
            return Some(SecondProvider {
                arn: self.desired.other_provider()?,
                is_leaving: migration.is_ending,
            });
        }
        let main = self.desired.provider.as_ref()?;
        let (other_issuer, is_leaving) = self.located.other_issuer_of(&main.issuer)?;
        Some(SecondProvider {
            arn: ProviderArn {
                issuer: other_issuer.clone(),
                ..main.clone()
            },
            is_leaving,
        })
    }

    /// A role that has no room for the mark does without: the provider and the other roles have it.
    fn with_protection(&self, tagging: Tagging, live: Option<&LiveRole>) -> Tagging {
        if live.is_some_and(|it| {
            it.tags.len() >= tags::TAG_LIMIT && !it.tags.contains_key(mark::PROTECT)
        }) {
            return tagging;
        }
        tagging.marked(
            mark::PROTECT,
            self.desired.settings.protect.then_some("true"),
        )
    }

    /// A role that kept the mark would keep the whole stack protected.
    fn protect_the_rest(&mut self) {
        let stale: BTreeSet<_> = self
            .desired
            .stale_roles
            .iter()
            .map(|role| role.summary.arn.clone())
            .collect();
        for live in self.inventory.our_roles() {
            let RoleSummary {
                arn,
                secret,
                providers,
                ..
            } = &live.summary;
            let tagging = self.with_protection(Tagging::default(), Some(live));
            let is_covered = self.index.is_assigned(arn.name()) || stale.contains(arn);
            if !is_covered && tagging.diff(&live.tags).keys().next().is_some() {
                self.desired.marked_roles.push(Role {
                    description: secret.as_ref().map(role::description).unwrap_or_default(),
                    workload: live.workload(),
                    provider: providers.first().cloned(),
                    ..Role::new(self.wanted.stack.name.clone(), arn.clone(), tagging)
                });
            }
        }
    }

    fn requested(&self) -> Vec<RoleSpec> {
        let requests = self.wanted.active_requests();
        let inventory = self.inventory;
        let holder = |name: &str| match inventory.role(name) {
            Fact::Present(role) => role
                .summary
                .secret
                .clone()
                .or_else(|| self.recorded_secret(name)),
            Fact::Absent | Fact::Unknown(_) => {
                self.recorded_secret(name).filter(|_| inventory.is_offline)
            }
        };
        let is_a_workloads = |name: &str| inventory.role(name).shows(LiveRole::is_a_workloads);
        let names = role::assign(
            &self.wanted.stack.name,
            requests.iter().map(|request| &request.secret),
            holder,
            is_a_workloads,
        );
        let spec = |request: &Request| RoleSpec {
            name: names[&request.secret].clone(),
            secret: Some(request.secret.clone()),
            subjects: request.subjects(),
            policy: Some(request.policy()),
            origin: request.origin.clone(),
            is_supplied: self.desired.settings.supplies(&request.secret),
        };
        requests.iter().map(spec).collect()
    }

    /// Without requests: every role that AWS or state knows of, for the subjects that either names.
    fn known(&self) -> Vec<RoleSpec> {
        let records = &self.desired.state.resources.roles;
        let recorded = records
            .iter()
            .map(|(secret, record)| (record.arn.name(), Some(secret), Some(record)));
        let found = self
            .inventory
            .request_roles()
            .map(|role| (role.summary.name(), role.summary.secret.as_ref(), None));
        let spec = |(name, secret, record): (&str, Option<&SecretRef>, Option<&RoleRecord>)| {
            let mut subjects = Vec::new();
            if let Fact::Present(live) = self.inventory.role(name) {
                let providers = self.desired.providers();
                subjects.extend(
                    providers
                        .iter()
                        .flat_map(|it| trust::subjects(&live.summary.trust, it)),
                );
            }
            subjects.extend(record.iter().flat_map(|record| record.subjects.clone()));
            subjects.sort();
            subjects.dedup();
            let is_supplied = record.is_some_and(|record| record.supplied);
            RoleSpec {
                name: name.into(),
                secret: secret.cloned(),
                subjects,
                policy: secret
                    .and_then(|it| self.wanted.asked_by_cluster.get(it))
                    .cloned(),
                origin: name.into(),
                is_supplied,
            }
        };
        let unrecorded = found.filter(|(name, secret, _)| {
            self.recorded_secret(name).is_none()
                && secret.is_none_or(|it| !records.contains_key(it))
        });
        recorded.chain(unrecorded).map(spec).collect()
    }

    pub(super) fn recorded_secret(&self, role_name: &str) -> Option<SecretRef> {
        self.index.recorded_secrets.get(role_name).cloned()
    }

    pub(super) fn filled(&self, policy: &Policy) -> Policy {
        policy.filled(&self.wanted.stack.region, &self.desired.state.account)
    }

    /// A new role gets the stack's boundary, so that lost state cannot cost it that. A stack file
    /// that has none removes only one that credstrap set.
    fn boundary(&mut self, live: Option<&LiveRole>) -> Setting<PolicyArn> {
        let spec = &self.wanted.spec;
        let asked = self.desired.settings.permissions_boundary.clone();
        if let Some(role) = live
            && let Some(own) = &role.boundary
        {
            if role.inherited().is_some() {
                return Setting::Keep;
            }
            // Nothing shows which of two boundaries is the tighter, so only the flag replaces one.
            let is_only_recorded =
                spec.settings.permissions_boundary.is_none() && self.wanted.goal != Goal::Verify;
            let is_someone_elses = !self.added.has(Addition::Boundary, own);
            if let Some(recorded) = asked
                .as_ref()
                .filter(|_| is_only_recorded && is_someone_elses)
            {
                self.desired.warnings.push(format!(
                    "the role {} keeps its boundary {own}, although the stack's is {recorded}; \
                     --permissions-boundary-arn replaces it",
                    role.summary.name()
                ));
                return Setting::Keep;
            }
        }
        let present = live.map_or_else(
            || self.index.usual_boundary.clone(),
            |live| live.boundary.clone(),
        );
        let is_ours = present
            .as_ref()
            .is_some_and(|arn| self.added.has(Addition::Boundary, arn));
        let is_unset = spec.unsets_by_name(Key::Boundary) || spec.unsets(Key::Boundary) && is_ours;
        match Setting::new(asked, is_unset) {
            Setting::Keep if live.is_none() => Setting::new(present, false),
            boundary => boundary,
        }
    }

    pub(super) fn own(&mut self, spec: RoleSpec, index: usize) -> Role {
        // A role that cannot be read is refused by its own diff.
        let live = self.inventory.role(&spec.name).known().unwrap_or_default();
        let boundary = self.boundary(live);
        let wanted = self.wanted;
        let Desired {
            settings, state, ..
        } = &self.desired;
        let usual_path = self
            .index
            .usual_path
            .filter(|_| !wanted.spec.unsets(Key::IamPath));
        let path = settings.iam_path.as_deref().or(usual_path).unwrap_or("/");
        let new_arn = || {
            RoleArn::new(
                wanted.stack.region.partition(),
                &state.account,
                path,
                &spec.name,
            )
        };
        let in_cluster = || {
            wanted
                .recovery
                .as_ref()?
                .role_named(&state.account, &spec.name)
                .cloned()
        };
        let arn = live
            .map(|live| live.summary.arn.clone())
            .or_else(in_cluster)
            .unwrap_or_else(new_arn);
        let boundary_after = boundary.value().or(live
            .and_then(|live| live.boundary.as_ref())
            .filter(|_| boundary.is_kept()));
        let added = Added::default()
            .with(Addition::Tag, self.desired.tagging.user_keys())
            .with(
                Addition::Boundary,
                boundary_after.filter(|arn| self.added.has(Addition::Boundary, arn)),
            );
        let secret = spec.secret.as_ref();
        let unsets_extra = wanted.spec.unsets(Key::ExtraPermissions);
        let extra_of = |extras| secret.and_then(|secret| extra::for_secret(extras, secret));
        let is_recalled = !unsets_extra
            && wanted.goal != Goal::Verify
            && extra_of(&wanted.spec.settings.extra_permissions).is_none();
        let extra = extra_of(&settings.extra_permissions).map(|it| ExtraPolicies {
            policy: it.policy().map(|policy| self.filled(&policy)),
            managed: it.managed_policy_arns,
            is_recalled,
        });
        let record = secret
            .and_then(|secret| state.resources.roles.get(secret))
            .filter(|record| live.is_some() && record.arn == arn);
        let is_dead = |arn: &&ProviderArn| self.located.provider(&arn.issuer).is_absent();
        let role = Role {
            stack: wanted.stack.name.clone(),
            description: secret.map(role::description).unwrap_or_default(),
            origin: spec.origin,
            file_stem: format!(
                "{index}-{}",
                secret.map_or(spec.name, |secret| role::uncut(&wanted.stack.name, secret))
            ),
            provider: self.desired.provider.clone(),
            second: self.second_provider(),
            dead_providers: live
                .iter()
                .flat_map(|live| live.summary.providers_for(&wanted.stack.name))
                .filter(is_dead)
                .cloned()
                .collect(),
            subjects: spec.subjects,
            keeps_trust: false,
            workload: None,
            policy: spec.policy.map(|policy| self.filled(&policy)),
            boundary,
            extra: Setting::new(extra, unsets_extra),
            tagging: self
                .with_protection(self.desired.tagging.clone(), live)
                .listing(added),
            written: record.map_or_else(Written::default, |record| Written {
                policy_digest: record.policy_digest.clone(),
                extra_digest: record.extra_digest.clone(),
                attached: record.attached.clone(),
            }),
            arn,
        };
        let asked: Option<&IamPath> = if wanted.goal == Goal::Verify {
            settings
        } else {
            &wanted.spec.settings
        }
        .iam_path
        .as_ref();
        if let Some(path) = asked.filter(|path| ***path != *role.arn.path()) {
            let warning = format!(
                "the role {} stays at {}: IAM cannot move it to {path}",
                role.name(),
                role.arn.path()
            );
            self.desired.warnings.push(warning);
        }
        role
    }

    pub(super) fn supplied(&mut self, spec: RoleSpec) -> Result<SuppliedRole> {
        let policy = spec.policy.as_ref().map(|policy| self.filled(policy));
        let stack = &self.wanted.stack;
        let desired = &mut self.desired;
        let inventory = self.inventory;
        let purpose = spec
            .secret
            .as_ref()
            .map_or(spec.name.clone(), ToString::to_string);
        let given = spec
            .secret
            .as_ref()
            .and_then(|secret| desired.settings.role_arns.get(secret));
        let name = given.map_or(&*spec.name, RoleArn::name);
        let account = &desired.state.account;
        let main = desired
            .provider
            .clone()
            .unwrap_or_else(ProviderArn::pending);
        let live = inventory.role(name);
        // Its owners may be yet to follow a migration.
        let is_behind = |other: &ProviderArn| {
            live.shows(|it| it.summary.trusts(other) && !it.summary.trusts(&main))
        };
        let provider = desired
            .other_provider()
            .filter(is_behind)
            .unwrap_or(main.clone());
        if provider != main {
            desired.warnings.push(format!(
                "the supplied role {name} does not trust {} yet; \
                 `credstrap migrate-issuer` prints what it needs",
                main.issuer
            ));
        }
        let arn = match (live, given) {
            _ if inventory.is_offline => {
                given
                    .cloned()
                    .unwrap_or(RoleArn::new(stack.region.partition(), account, "/", name))
            }
            _ if self.located.provider(&provider.issuer).is_absent() => {
                return Err(Refusal::Missing
                    .because("the issuer does not exist yet, so no supplied role can trust it")
                    .hint(
                        "run create-identity-provider first, and have the roles \
                         made for its ARN (see `credstrap export`)",
                    ));
            }
            (_, Some(arn)) if arn.account() != account => {
                return Err(Refusal::WrongPlace.because(format!(
                    "{arn} is not in the identity provider's account, {account}"
                )));
            }
            (Fact::Present(live), Some(arn)) if live.summary.arn != *arn => {
                return Err(Refusal::UnfitRole
                    .because(format!("there is no role {arn}"))
                    .hint(format!("the role {name} is {}", live.summary.arn)));
            }
            (Fact::Present(live), _) if live.is_ours(&stack.name) => {
                return Err(Refusal::UnfitRole
                    .because(format!(
                        "the supplied role {name} has the owner tag, so `delete` would remove it"
                    ))
                    .hint(format!(
                        "remove its tag {}, or let credstrap manage the role",
                        stack.name.owner_key()
                    )));
            }
            (Fact::Present(live), _) => live.summary.arn.clone(),
            (Fact::Unknown(_), Some(arn)) if desired.settings.skip_role_check => arn.clone(),
            (Fact::Unknown(denial), _) => return Err(denial.clone().into()),
            (Fact::Absent, _) => {
                return Err(Refusal::Missing
                    .because(format!(
                        "the supplied role {name}, for {purpose}, does not exist"
                    ))
                    .hint(
                        "have it made (see `credstrap export`), or name another with --role-arn",
                    ));
            }
        };
        if spec.secret.is_some_and(|secret| {
            extra::for_secret(&self.wanted.spec.settings.extra_permissions, &secret).is_some()
        }) {
            desired.warnings.push(format!(
                "the role {name} is supplied, so it gets no extra permissions from credstrap"
            ));
        }
        let trust = match live {
            Fact::Present(live) => Some(live.summary.trust.clone()),
            Fact::Absent | Fact::Unknown(_) => None,
        };
        let skips_check = desired.settings.skip_role_check;
        Ok(SuppliedRole {
            arn,
            purpose,
            trust,
            provider,
            subjects: spec.subjects,
            audience: desired.settings.platform().audience(),
            policy,
            skips_check,
        })
    }
}
