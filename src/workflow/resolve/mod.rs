//! The one pure decision: from options, state and what AWS holds to issuer, key and roles, or a refusal.

mod key;
mod roles;
mod settings;
#[cfg(test)]
mod tests;

use super::desired::Desired;
use super::observe::Observed;
use super::{Goal, Job};
use crate::base::Late;
use crate::base::added::Added;
use crate::base::error::Error;
use crate::base::keys::local::SigningKey;
use crate::base::names::ProviderArn;
use crate::base::tags::Tagging;
use crate::host::Wish;
use crate::spec::{Settings, State};

/// The decision in the making.
struct Resolver<'a> {
    job: &'a Job,
    observed: &'a Observed,
    desired: Desired,
    /// By the marks and by state.
    added: Added,
}

pub fn resolve(job: &Job, recorded: State, observed: &Observed) -> Desired {
    let desired = Desired {
        state: recorded,
        settings: Settings::default(),
        tagging: Tagging::default(),
        home: None,
        is_add_on: false,
        provider: Late::default(),
        key: SigningKey::NotMade,
        key_is_retired: false,
        roles: Vec::new(),
        stale_roles: Vec::new(),
        problems: Vec::new(),
        warnings: Vec::new(),
    };
    let mut resolver = Resolver { job, observed, desired, added: observed.added() };
    resolver.settings();
    match job.given_provider().cloned().or_else(|| resolver.provider_of_add_on()) {
        Some(provider) => resolver.given_issuer(provider),
        None => {
            resolver.own_issuer();
            resolver.key();
        }
    }
    resolver.roles();
    resolver.desired
}

impl Resolver<'_> {
    /// A stack of roles alone is verified against the provider that they trust.
    fn provider_of_add_on(&self) -> Option<ProviderArn> {
        let (located, state) = (&self.observed.located, &self.desired.state);
        let recorded = state.resources.provider.as_ref().filter(|_| state.resources.bucket.is_none());
        let trusted = located.trust.by_ours.first().filter(|_| located.home().is_none());
        let issuer = located.in_service().or(recorded.map(|arn| &arn.issuer)).or(trusted)?;
        let is_own = located.host_of(issuer).is_some() || located.is_tagged(issuer);
        (self.job.goal == Goal::Verify && !is_own).then(|| issuer.provider(&self.job.stack.region, &state.account))
    }

    fn given_issuer(&mut self, provider: ProviderArn) {
        let desired = &mut self.desired;
        if provider.account != desired.state.account {
            let account = &desired.state.account;
            desired
                .problems
                .push(Error::refused(format!("{provider} is in another account than these credentials' {account}")));
        } else if self.observed.located.provider(&provider.issuer).is_absent() && !self.observed.is_offline {
            let problem = Error::refused(format!("the identity provider {provider} does not exist"));
            desired.problems.push(problem.hint("run create-identity-provider first"));
        }
        if desired.state.resources.bucket.is_none() {
            desired.state.resources.provider = Some(provider.clone());
        }
        desired.is_add_on = true;
        desired.provider.set(provider);
    }

    fn own_issuer(&mut self) {
        let (located, desired) = (&self.observed.located, &mut self.desired);
        let wish = |settings: &Settings| Wish { is_private: settings.private, access: settings.origin_access };
        let choice = located.choose(&wish(&self.job.spec.settings), &wish(&desired.settings));
        desired.problems.extend(choice.refusal);
        desired.warnings.extend(choice.warning);
        desired.provider =
            Late::new(choice.issuer.map(|issuer| issuer.provider(&self.job.stack.region, &desired.state.account)));
        let access = choice.home.as_ref().and_then(|home| home.host.access());
        if let Some(file) = self.job.spec.file.as_ref().filter(|_| access.is_some() && !self.job.spec.settings.private)
        {
            let file = file.display();
            desired
                .warnings
                .push(format!("the stack stays private, although {file} lacks `create-private-s3-bucket: true`"));
        }
        for settings in [&mut desired.settings, &mut desired.state.settings] {
            (settings.private, settings.origin_access) = (access.is_some(), access);
        }
        desired.state.region = self.job.stack.region.clone();
        desired.home = choice.home;
    }
}
