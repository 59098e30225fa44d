//! Which account has each workload's role, and how the stack should be in the other accounts.

use super::Resolver;
use crate::model::error::{Error, Result};
use crate::model::inventory::{Inventory, RoleSummary};
use crate::model::names::{AUDIENCES, PolicyArn, RoleArn, ServiceAccount};
use crate::model::refusal::Refusal;
use crate::model::spec::{Settings, Spec, Workload};
use crate::model::tags::{Tagging, mark};
use crate::model::{Fact, tags};
use crate::planner::guest::Guest;
use crate::planner::resource::Provider;
use crate::planner::{Desired, Goal, Removal, Wanted};
use std::collections::BTreeMap;

impl Resolver<'_> {
    /// A workload stays in the account that has its role.
    pub(super) fn place_workloads(&mut self) {
        let wanted = self.wanted;
        let inventory = self.inventory;
        let roles = inventory
            .in_each_account()
            .filter(|_| !wanted.spec.workloads.is_empty());
        let live: BTreeMap<_, _> = roles.flat_map(Inventory::workload_roles).collect();
        for (account, workload) in &wanted.spec.workloads {
            match self.account_for(account, workload, live.get(account).copied()) {
                Ok(id) if id == inventory.account => continue,
                Ok(id) => self.elsewhere.insert(account.clone(), id),
                Err(problem) => {
                    self.desired.problems.push(problem);
                    self.elsewhere.insert(account.clone(), String::new())
                }
            };
        }
    }

    pub(super) fn is_placed_elsewhere(&self, account: &ServiceAccount) -> bool {
        self.elsewhere.contains_key(account)
    }

    fn account_for(
        &mut self,
        account: &ServiceAccount,
        workload: &Workload,
        live: Option<&RoleSummary>,
    ) -> Result<String> {
        let inventory = self.inventory;
        let way = workload
            .account_access
            .as_ref()
            .map(|account_access| &account_access.way);
        if inventory.is_offline {
            let is_out_of_sight = way.is_some() || workload.join.is_some();
            self.desired.warnings.extend(
                is_out_of_sight
                    .then(|| format!("{account} is left out, since its role takes a look at AWS")),
            );
            return Ok(if is_out_of_sight {
                String::new()
            } else {
                inventory.account.clone()
            });
        }
        let asked = way.map(|way| inventory.account_behind(way)).transpose()?;
        let of_role = workload
            .join
            .as_ref()
            .or(live.map(|role| &role.arn))
            .map(RoleArn::account);
        let id = asked.as_deref().or(of_role).unwrap_or(&inventory.account);
        if let Some(role) = live.filter(|role| role.arn.account() != id) {
            return Err(super::joins::has_another_role(account, role));
        }
        if id != inventory.account
            && !self.located.has_own_issuer()
            && self.desired.location.is_none()
        {
            let problem = format!(
                "{account}: only a stack with an issuer of its own can have roles in another account"
            );
            return Err(Refusal::Impossible
                .because(problem)
                .hint("add the workload to the stack that has the issuer"));
        }
        if of_role.is_some_and(|its| its != id)
            || id != inventory.account && !inventory.guest_accounts.contains_key(id)
        {
            let problem = format!(
                "{account}: no way into the account {} is given",
                of_role.unwrap_or(id)
            );
            return Err(Error::input(problem)
                .hint("pass --in-account, with a role or a profile of that account"));
        }
        Ok(id.into())
    }

    pub(super) fn guests(&mut self) {
        let inventory = self.inventory;
        let marked = self.located.marked_accounts();
        for (account, problem) in inventory.unentered() {
            self.desired.unentered.extend(
                marked
                    .get(account)
                    .map(|mark| (account.clone(), mark.clone())),
            );
            if self.concerns(account) {
                self.desired.problems.push(problem);
            } else {
                self.desired
                    .warnings
                    .push(problem.with_remedy().to_string());
            }
        }
        let forgotten = marked
            .keys()
            .filter(|account| inventory.hints.account_accesses.forgets(account));
        self.desired.forgotten = forgotten.cloned().collect();
        self.desired.state.accounts.retain(|account, _| {
            marked.contains_key(account) && !inventory.hints.account_accesses.forgets(account)
        });
        for (account, guest_account) in &inventory.guest_accounts {
            let (Fact::Present(live), Some(account_access)) =
                (&guest_account.guest, &guest_account.account_access)
            else {
                continue;
            };
            let is_asked = inventory
                .hints
                .account_accesses
                .asked
                .iter()
                .any(|it| it.way == account_access.way);
            let mark = marked
                .get(account)
                .filter(|_| !is_asked)
                .map_or(account_access.way.as_mark(), String::as_str);
            let mut guest = self.guest(live, mark);
            if !tags::fits_value(mark) {
                guest.desired.problems.push(
                    Refusal::Impossible
                        .because(format!("{mark} does not fit a tag's value"))
                        .hint("use a profile"),
                );
            }
            self.desired.problems.append(&mut guest.desired.problems);
            self.desired.warnings.append(&mut guest.desired.warnings);
            self.desired.state.accounts.extend(
                guest
                    .mark
                    .is_some()
                    .then(|| (account.clone(), account_access.clone())),
            );
            self.desired.guests.push(guest);
        }
    }

    /// A command on one workload need not see an account that is not that workload's, and a
    /// recovery does what it can.
    fn concerns(&self, account: &str) -> bool {
        let wanted = self.wanted;
        let is_found = |leaving| {
            self.inventory
                .in_each_account()
                .any(|it| it.workload_roles().contains_key(leaving))
        };
        let is_about_one = !wanted.spec.workloads.is_empty()
            || !wanted.leaving.is_empty() && wanted.leaving.iter().all(is_found);
        match wanted.goal {
            Goal::Recover => false,
            Goal::Workloads => !is_about_one || self.elsewhere.values().any(|id| id == account),
            _ => true,
        }
    }

    fn guest(&self, live: &Inventory, mark: &str) -> Guest {
        let wanted = self.wanted_of(live);
        let located = live.located();
        let mut resolver = Resolver::new(&wanted, &located);
        self.share_settings(&mut resolver.desired, live);
        match located.doubts().check_roles_are_seen() {
            Ok(()) => resolver.roles_or_their_trust(),
            Err(doubt) => resolver.desired.problems.push(doubt),
        }
        let mut desired = resolver.desired;
        desired
            .warnings
            .extend(self.lost_boundaries(&desired, live));
        let departing: Vec<_> = desired.departing().collect();
        let keeps_a_role = live
            .workload_roles()
            .values()
            .any(|role| !departing.contains(&&role.arn));
        let is_covered = wanted.goal != Goal::Workloads || !desired.roles.is_empty();
        let providers = Vec::new();
        let mut removals = Vec::new();
        let mut is_trusting = false;
        if keeps_a_role || !desired.roles.is_empty() {
            let providers = if is_covered {
                self.providers_of(&desired, live)
            } else {
                providers
            };
            return Guest {
                desired,
                providers,
                removals,
                mark: Some(mark.into()),
            };
        }
        // Our provider goes with the last role that trusts it, whoever's that is.
        let may_tidy = matches!(wanted.goal, Goal::Everything | Goal::Workloads);
        for issuer in live
            .hints
            .issuers_at_home
            .iter()
            .filter(|issuer| !live.provider(issuer).is_absent())
        {
            let is_unused = live
                .roles_trusting(issuer)
                .iter()
                .all(|role| departing.contains(&&role.arn));
            if may_tidy && is_unused && located.is_tagged(issuer) {
                removals.push(Removal::Provider(live.provider_arn(issuer)));
            } else {
                is_trusting = true;
            }
        }
        Guest {
            desired,
            providers,
            removals,
            mark: (is_trusting || !may_tidy).then(|| mark.into()),
        }
    }

    /// What the command asks of the guest: its own workloads, and no requests.
    fn wanted_of(&self, guest: &Inventory) -> Wanted {
        let is_its = |(account, _): &(&ServiceAccount, &Workload)| {
            self.elsewhere.get(account) == Some(&guest.account)
        };
        let workloads = self
            .wanted
            .spec
            .workloads
            .iter()
            .filter(is_its)
            .map(|(account, it)| (account.clone(), it.clone()));
        let spec = Spec {
            file: self.wanted.spec.file.clone(),
            workloads: workloads.collect(),
            ..Spec::default()
        };
        Wanted {
            switches: self.wanted.switches,
            leaving: self.wanted.leaving.clone(),
            recovery: self.wanted.recovery.clone(),
            ..Wanted::new(spec, self.wanted.goal, guest.stack.clone())
        }
    }

    /// Tags, path and protection carry over, and a boundary only if it is AWS's own.
    fn share_settings(&self, guest: &mut Desired, live: &Inventory) {
        let home = &self.desired;
        let settings = &self.desired.settings;
        let usual_path = self.index.usual_path.and_then(|path| path.parse().ok());
        guest.settings = Settings {
            tags: settings.tags.clone(),
            protect: settings.protect,
            iam_path: settings.iam_path.clone().or(usual_path),
            permissions_boundary: self
                .boundary_at_home()
                .filter(|arn| arn.contains(":aws:policy/"))
                .cloned(),
            ..Settings::default()
        };
        guest.tagging = Tagging {
            set: Tagging::new(&live.stack.name, &settings.tags).set,
            ..home.tagging.clone()
        };
        guest.provider = home.issuer().map(|issuer| live.provider_arn(issuer));
        guest.migration.clone_from(&home.migration);
    }

    fn boundary_at_home(&self) -> Option<&PolicyArn> {
        self.desired
            .settings
            .permissions_boundary
            .as_ref()
            .or(self.index.usual_boundary.as_ref())
    }

    fn lost_boundaries(&self, guest: &Desired, live: &Inventory) -> Vec<String> {
        let lacking = guest
            .own_roles()
            .filter(|role| role.boundary.value().is_none() && live.role(role.name()).is_absent());
        lacking
            .filter_map(|role| {
                Some(format!(
                    "{} gets no boundary, since {} is another account's",
                    role.arn,
                    self.boundary_at_home()?
                ))
            })
            .collect()
    }

    /// A migration's step makes only the provider that is to stay.
    fn providers_of(&self, guest: &Desired, live: &Inventory) -> Vec<Provider> {
        let is_ending = guest
            .migration
            .as_ref()
            .is_some_and(|migration| migration.is_ending);
        let other = guest
            .other_provider()
            .filter(|_| !guest.is_migrating && !is_ending);
        let of_guest = live
            .seen_providers()
            .filter(|(issuer, _)| live.hints.issuers_at_home.contains(issuer));
        let mut audiences = Vec::from(AUDIENCES.map(String::from));
        for audience in of_guest
            .flat_map(|(_, provider)| &provider.audiences)
            .filter(|_| guest.is_migrating)
        {
            if !audiences.contains(audience) {
                audiences.push(audience.clone());
            }
        }
        let provider = |arn| Provider {
            stack: live.stack.name.clone(),
            arn,
            tagging: guest
                .tagging
                .clone()
                .marked(mark::DOCUMENTS, Some(mark::ELSEWHERE)),
            audiences: audiences.clone(),
            has_new_domain: false,
            adopts: false,
        };
        [guest.provider.clone()]
            .into_iter()
            .chain(other.map(Some))
            .map(provider)
            .collect()
    }
}
