//! Which issuer the stack has, and the settings that follow from where it lives.

use super::Resolver;
use crate::model::error::Error;
use crate::model::hints::RECOVER;
use crate::model::host::{Direction, Host, HostOptions, Location, Migration};
use crate::model::inventory::is_new_tls;
use crate::model::names::{Issuer, Namespace, ProviderArn};
use crate::model::refusal::Refusal;
use crate::model::spec::{Key, Settings};
use crate::model::{Fact, Setting, join};
use crate::planner::choose::Choice;
use crate::planner::issuer_resources::Hardening;
use crate::planner::{Goal, Move};

impl Resolver<'_> {
    /// A stack of roles alone is verified against the provider that they trust.
    pub(super) fn provider_of_add_on(&self) -> Option<ProviderArn> {
        let located = self.located;
        let state = &self.desired.state;
        let settings = &self.desired.settings;
        let recorded = state
            .resources
            .provider
            .as_ref()
            .filter(|_| state.resources.bucket.is_none());
        let trusted = located
            .trusted
            .first()
            .filter(|_| located.location().is_none());
        let issuer = located
            .in_service()
            .or(recorded.map(|arn| &arn.issuer))
            .or(trusted)?;
        let is_named = settings.existing_bucket.is_some() || settings.issuer_url.is_some();
        let is_own = is_named || located.host_of(issuer).is_some() || located.is_tagged(issuer);
        (self.wanted.goal == Goal::Verify && !is_own)
            .then(|| issuer.provider(&self.wanted.stack.region, &state.account))
    }

    pub(super) fn given_issuer(&mut self, provider: ProviderArn) {
        let desired = &mut self.desired;
        if provider.account != desired.state.account {
            let account = &desired.state.account;
            desired.problems.push(Refusal::WrongPlace.because(format!(
                "{provider} is in another account than these credentials' {account}"
            )));
        } else if self.located.provider(&provider.issuer).is_absent() && !self.inventory.is_offline
        {
            let problem = Refusal::Missing
                .because(format!("the identity provider {provider} does not exist"));
            desired
                .problems
                .push(problem.hint("run create-identity-provider first"));
        }
        if desired.state.resources.bucket.is_none() {
            desired.state.resources.provider = Some(provider.clone());
        }
        desired.is_add_on = true;
        desired.provider = Some(provider);
    }

    /// For a run that leaves the issuer as it is, whoever's it is.
    pub(super) fn issuer_in_service(&mut self) {
        let stack = &self.wanted.stack;
        let located = self.located;
        let desired = &mut self.desired;
        desired.migration.clone_from(&located.migration);
        if let Some(issuer) = located.in_service() {
            desired.provider = Some(issuer.provider(&stack.region, &desired.state.account));
        } else if let Some(issuer) = self
            .wanted
            .issuer_for_new_workloads()
            .filter(|_| !located.has_any_part())
        {
            self.begin_on(&issuer);
        } else if !self.wanted.spec.workloads.is_empty()
            || self.inventory.our_roles().count() == 0
                && self.inventory.joined().is_empty()
                && located.location().is_none()
        {
            let unreadable = located
                .inventory
                .providers
                .values()
                .find_map(|it| it.unknown().cloned().map(Error::from));
            let missing = Refusal::Missing
                .because(format!("{} has no identity provider", stack.name))
                .hint(format!(
                    "check --name and --region; `credstrap list` shows the stacks. For a cluster whose issuer is \
    someone else's, pass --kubeconfig or --identity-provider-arn. {RECOVER}"
                ));
            desired.problems.push(unreadable.unwrap_or(missing));
        }
    }

    /// A new stack of roles alone, for a cluster whose issuer is not ours.
    fn begin_on(&mut self, issuer: &Issuer) {
        let provider = self.inventory.provider_arn(issuer);
        let problem = match self.inventory.provider(issuer) {
            Fact::Unknown(read) => read.into(),
            Fact::Absent => {
                let problem = format!(
                    "this account has no identity provider for the cluster's issuer, {issuer}"
                );
                let hint = "check the credentials. \
                            On EKS, `eksctl utils associate-iam-oidc-provider` makes one";
                Refusal::Missing.because(problem).hint(hint)
            }
            // More likely a slip in the name than a wish for a second stack.
            Fact::Present(_) if let Some(owner) = self.inventory.seen_owners(issuer).pop() => {
                let name = &self.wanted.stack.name;
                let problem = format!(
                    "there is no stack {name}, and the cluster's issuer is that of {owner}"
                );
                let hint = format!(
                    "pass --name {owner}; \
                     or for a stack of its own, --identity-provider-arn {provider}"
                );
                Refusal::WrongPlace.because(problem).hint(hint)
            }
            Fact::Present(_) => return self.given_issuer(provider),
        };
        self.desired.problems.push(problem);
        self.desired.provider = Some(provider);
    }

    pub(super) fn own_issuer(&mut self) {
        let wanted = self.wanted;
        let located = self.located;
        let migration = self.migration();
        let desired = &mut self.desired;
        let asked = if wanted.is_migrating() {
            HostOptions::default()
        } else {
            HostOptions::from_settings(&wanted.spec.settings)
        };
        let choice = match migration {
            Err(refusal) => Choice {
                refusal: Some(refusal),
                ..Choice::default()
            },
            Ok(None) => located.choose(&asked, &HostOptions::from_settings(&desired.settings)),
            Ok(Some(migration)) => {
                let (main, _) = migration.sides(wanted.is_migrating());
                desired.settings.certificate.clone_from(&main.certificate);
                let choice = located.choose_in(&migration, main, &asked);
                desired.migration = Some(migration);
                choice
            }
        };

        desired.problems.extend(choice.refusal);
        desired.warnings.extend(choice.warning);
        desired.provider = choice
            .issuer
            .map(|issuer| issuer.provider(&wanted.stack.region, &desired.state.account));
        desired.state.region = wanted.stack.region.clone();
        if let Some(location) = &choice.location {
            self.record_host(location);
            self.harden(location);
        }
        self.desired.location = choice.location;
    }

    /// The settings come to describe the host, whatever they asked for.
    fn record_host(&mut self, location: &Location) {
        let spec = &self.wanted.spec;
        let located = self.located;
        let desired = &mut self.desired;
        let host = &location.host;
        let live = location
            .issuer
            .as_ref()
            .and_then(|issuer| located.distribution_of(issuer));
        // Someone may have renewed it by hand, and the recorded one may have expired. A domain that
        // was set up by hand keeps its TLS policy until the flag is given.
        let live = live
            .filter(|live| desired.settings.certificate.is_some() || is_new_tls(&live.oldest_tls));
        let in_use = live.and_then(|live| live.certificate.as_ref()?.parse().ok());
        let given = spec.settings.certificate.clone().filter(|_| {
            desired.migration.is_none()
                || HostOptions::from_settings(&spec.settings).url == location.issuer
        });
        let certificate = given.or(in_use).or(desired.settings.certificate.clone());
        let place = HostOptions::of(location);
        for settings in [&mut desired.settings, &mut desired.state.settings] {
            settings.private = place.is_private;
            settings.origin_access = place.access;
            settings.existing_bucket = place.existing.clone().filter(|_| !host.is_managed());
            settings.issuer_url = place
                .url
                .as_ref()
                .and_then(|it| it.to_string().parse().ok());
            settings.certificate = certificate.clone().filter(|_| location.alias().is_some());
            settings.namespace = place.is_regional.then(Namespace::account_regional);
        }
        let lacking = Key::OF_HOST
            .into_iter()
            .filter(|key| !desired.settings.texts(*key).is_empty() && !spec.has(*key));
        if let (Some(file), lacking) = (&spec.file, join(lacking.map(Key::flag)))
            && !lacking.is_empty()
        {
            desired.warnings.push(format!(
                "the issuer stays where it is, although {} lacks {lacking}",
                file.display()
            ));
        }
    }

    /// A setting that only state or a mark has, and that the issuer has moved away from, ends.
    fn drop_outlived(&mut self, hosts: &[Host]) {
        let is_managed = hosts.iter().any(Host::is_managed);
        let is_private = hosts.iter().any(|it| it.access().is_some());
        for (key, is_met) in [
            (Key::Harden, is_managed),
            (Key::AccessLog, is_managed),
            (Key::WebAcl, is_private),
        ] {
            let is_given =
                self.wanted.spec.has(key) && self.wanted.goal != Goal::Migrate(Move::Settle);
            if !is_met && !is_given && self.located.in_service().is_some() {
                self.desired.settings.clear(key);
                self.desired.state.settings.clear(key);
            }
        }
    }

    pub(super) fn harden(&mut self, location: &Location) {
        let mut hosts = vec![location.host.clone()];
        hosts.extend(
            self.desired
                .migration
                .iter()
                .flat_map(Migration::registered)
                .map(|it| it.location.host.clone()),
        );
        self.drop_outlived(&hosts);
        let spec = &self.wanted.spec;
        let desired = &mut self.desired;
        // A migration's new host has to suit the flags that are given for it.
        let suits = |key, test: fn(&Host) -> bool| {
            if self.wanted.goal == Goal::Migrate(Move::Steer(Direction::Forward)) && spec.has(key) {
                test(&location.host)
            } else {
                hosts.iter().any(test)
            }
        };
        let lacks_alias = location.alias().is_none()
            && desired.migration.is_none()
            && !self.wanted.is_migrating();
        let (before, after): (&Settings, &Settings) = (&desired.state.settings, &desired.settings);
        let mut need = |is_asked: bool, key: Key, is_met: bool, what: &str| {
            if is_asked && !is_met {
                let flag = key.flag();
                desired.problems.push(
                    Error::input(format!("--{flag} needs {what}"))
                        .hint(format!("correct that, or pass --unset {flag}")),
                );
            }
        };
        let own_bucket = "a bucket that credstrap manages, which this issuer lacks";
        need(
            after.harden,
            Key::Harden,
            suits(Key::Harden, Host::is_managed),
            own_bucket,
        );
        need(
            after.access_log.is_some(),
            Key::AccessLog,
            suits(Key::AccessLog, Host::is_managed),
            own_bucket,
        );
        need(
            true,
            Key::AccessLog,
            after.access_log.as_deref() != Some(&self.located.own.bucket.name),
            "another bucket than the issuer's",
        );
        need(
            after.web_acl.is_some(),
            Key::WebAcl,
            suits(Key::WebAcl, |it| it.access().is_some()),
            "--create-private-s3-bucket",
        );
        need(
            spec.settings.certificate.is_some(),
            Key::Certificate,
            !lacks_alias,
            "--create-private-s3-bucket and --issuer-url",
        );
        for (key, arn) in [
            (Key::Certificate, after.certificate.as_deref()),
            (Key::WebAcl, after.web_acl.as_deref()),
        ] {
            let part = |index| arn.and_then(|arn| arn.split(':').nth(index));
            need(
                arn.is_some(),
                key,
                part(3) == Some("us-east-1"),
                "an ARN in us-east-1, where CloudFront looks",
            );
            let account = &desired.state.account;
            let is_known = !self.inventory.is_offline;
            need(
                arn.is_some() && is_known,
                key,
                part(4) == Some(account),
                &format!("an ARN of the account {account}"),
            );
        }
        let by_name = |key| {
            self.wanted.spec.unsets_by_name(key)
                || self.inventory.is_offline && self.wanted.spec.unsets(key)
        };
        let asked = HostOptions::from_settings(&spec.settings);
        desired.hardening = Hardening {
            is_on: after.harden,
            replaces_identity: self
                .located
                .wants_a_control(&asked, &HostOptions::from_settings(after)),
            access_log: Setting::new(
                after.access_log.clone(),
                before.access_log.is_some() || by_name(Key::AccessLog),
            ),
            web_acl: Setting::new(
                after.web_acl.clone(),
                before.web_acl.is_some() || by_name(Key::WebAcl),
            ),
            certificate: after.certificate.clone(),
        };
    }
}
