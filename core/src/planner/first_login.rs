//! The real login that ends a creating run. An organisation's policy can refuse what every setting
//! of the account allows, and an install would find that out only 40 minutes later.

use super::resource::role::RoleFacts;
use super::{Assigned, Desired, Generated, Goal, Wanted};
use crate::model::Fact;
use crate::model::error::{Error, Result};
use crate::model::host::Located;
use crate::model::inventory::Inventory;
use crate::model::keys::PrivateKey;
use crate::model::login::{
    Expectation, IssuerLinks, Login, LoginTry, Proof, ProvedLogin, SampleLogin, Trial,
};
use crate::model::names::Issuer;

#[derive(Clone)]
pub struct FirstLogin {
    sample: SampleLogin,
    /// `None` while its distribution is yet to be made.
    issuer: Option<Issuer>,
    /// `None` while it is yet to be made.
    key: Option<PrivateKey>,
    expects: Expectation,
}

impl Desired {
    /// `None` if the run cannot log in, is not meant to, or has no need.
    pub(super) fn first_login(&self, wanted: &Wanted, located: &Located<'_>) -> Option<FirstLogin> {
        let switches = wanted.switches;
        if wanted.goal != Goal::Everything
            || switches.no_wait
            || switches.aws_only
            || self.settings.internal
        {
            return None;
        }
        let key = match self.has_key_pair() {
            true => self.key.private().cloned(),
            false => Some(self.published_local_key(wanted, located.inventory)?),
        };
        if key
            .as_ref()
            .zip(self.issuer())
            .is_some_and(|(key, issuer)| self.state.has_proved(issuer, key))
        {
            return None;
        }
        let joins_a_key_set = self.location.as_ref().is_some_and(|location| {
            let published = located.published(&location.host);
            !published.kids().is_empty() && self.key_change(wanted).adds_to(&published)
        });
        Some(FirstLogin {
            sample: self.sample_login(located.inventory)?,
            issuer: self.issuer().cloned(),
            key,
            expects: if joins_a_key_set {
                Expectation::AcceptanceOfANewKey
            } else {
                Expectation::Acceptance
            },
        })
    }

    /// For a run that is given its provider: the output directory's key, if that issuer serves it.
    fn published_local_key(&self, wanted: &Wanted, inventory: &Inventory) -> Option<PrivateKey> {
        let key = wanted.local_key.private().filter(|_| self.is_add_on)?;
        let links = IssuerLinks::of(inventory, self.issuer()?);
        let verdict = links.validate(self.settings.platform().audience(), Some(&key.public.kid()));
        matches!(verdict, Login::Works).then(|| key.clone())
    }

    /// To the last of the stack's own roles by name, if that will do. A later run relies on this
    /// order to tell the login from a cluster's.
    fn sample_login(&self, inventory: &Inventory) -> Option<SampleLogin> {
        let mut roles = Vec::from_iter(&self.roles);
        roles.sort_by_key(|role| (role.own().is_some(), role.arn().name()));
        roles
            .into_iter()
            .rev()
            .find_map(|role| self.sample_login_to(role, inventory))
    }

    fn sample_login_to(&self, assigned: &Assigned, inventory: &Inventory) -> Option<SampleLogin> {
        let name = assigned.arn().name();
        let (trust, provider) = match assigned.own() {
            Some(role) => (
                role.trust(&RoleFacts::of(inventory, name).ok()?),
                role.provider(),
            ),
            None => (
                inventory
                    .role_summary(name)
                    .into_known()
                    .ok()??
                    .trust
                    .clone(),
                self.provider.clone()?,
            ),
        };
        SampleLogin::to(
            assigned.arn(),
            &trust,
            &provider,
            &[self.audience_of(assigned)],
        )
    }
}

impl FirstLogin {
    pub fn to_try(&self, generated: &Generated) -> Result<LoginTry> {
        let (issuer, key) = self.filled(generated)?;
        Ok(self.sample.signed(&key, &issuer, self.expects))
    }

    /// What state is to remember, or why the run is not done.
    pub fn judge(
        &self,
        generated: &Generated,
        trial: &Fact<Trial>,
        now: i64,
    ) -> Result<ProvedLogin> {
        let (issuer, key) = self.filled(generated)?;
        let role = self.sample.role.clone();
        match Proof::of([(&self.to_try(generated)?, trial)]) {
            Proof::Accepted => Ok(ProvedLogin {
                issuer,
                kid: key.public.kid(),
                role,
                time: now,
            }),
            Proof::Refused(rejection) => {
                let then = "All else is made, so then run the same command again";
                Err(rejection.error(&role, &issuer, then))
            }
            Proof::NotMade(read) => Err(read.into()),
            Proof::ShutOut | Proof::NoToken => Err(Error::undescribed()),
        }
    }

    fn filled(&self, generated: &Generated) -> Result<(Issuer, PrivateKey)> {
        let issuer = self
            .issuer
            .clone()
            .or(generated.provider().map(|provider| provider.issuer));
        let key = self.key.clone().or(generated.key.clone());
        issuer.zip(key).ok_or_else(Error::undescribed)
    }
}
