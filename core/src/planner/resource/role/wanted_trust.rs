//! Whom a role is to let in through the stack's providers.

use crate::model::names::ProviderArn;
use crate::model::policy::{Policy, trust};

/// The other provider of a stack that moves to another issuer.
#[derive(Clone)]
pub struct SecondProvider {
    pub arn: ProviderArn,
    /// It is on its way out, so a role that does not trust it stays so.
    pub is_leaving: bool,
}

pub struct WantedTrust<'a> {
    pub main: ProviderArn,
    pub second: Option<&'a SecondProvider>,
    /// Providers that no longer exist. The main one takes their place.
    pub dead: &'a [ProviderArn],
    pub subjects: &'a [String],
    /// Only the usual two audiences are let in.
    pub names_audiences: bool,
}

impl WantedTrust<'_> {
    /// Those that it has to trust.
    pub fn providers(&self) -> impl Iterator<Item = ProviderArn> {
        let staying = self
            .second
            .filter(|it| !it.is_leaving)
            .map(|it| it.arn.clone());
        [self.main.clone()].into_iter().chain(staying)
    }

    pub fn applied_to(&self, before: &Policy) -> Policy {
        let providers = self.providers().filter(|_| self.names_audiences);
        providers.fold(self.for_any_audience(before.clone()), |policy, provider| {
            trust::with_audiences(&policy, &provider)
        })
    }

    fn for_any_audience(&self, mut policy: Policy) -> Policy {
        let has = |policy: &Policy, provider| trust::providers(policy).contains(provider);
        if let Some(second) = self.second.filter(|_| !has(&policy, &self.main)) {
            policy = trust::beside(&policy, &second.arn, &self.main);
        }
        policy = trust::with_subjects(&policy, &self.main, self.dead, self.subjects);
        match self.second {
            Some(second) if has(&policy, &second.arn) => {
                trust::with_subjects(&policy, &second.arn, &[], self.subjects)
            }
            Some(second) if !second.is_leaving => trust::beside(&policy, &self.main, &second.arn),
            _ => policy,
        }
    }
}
