//! An issuer whose provider someone else has made, beside roles that others have made too. It is
//! checked, and never written.

use super::Resolver;
use crate::model::error::{Error, Result};
use crate::model::host::{Host, HostOptions, Location};
use crate::model::keys::PublicKey;
use crate::model::keys::local::SigningKey;
use crate::model::login::{Cause, IssuerLinks, Login};
use crate::model::names::Issuer;
use crate::model::refusal::Refusal;
use crate::planner::Goal;

impl Resolver<'_> {
    pub(super) fn their_issuer(&self) -> Option<Issuer> {
        let settings = &self.desired.settings;
        let located = self.located;
        let host = HostOptions::from_settings(settings);
        let issuer = host
            .url
            .clone()
            .filter(|_| host.is_elsewhere() && settings.existing_roles)?;
        // A stack that has anything of its own has an issuer that must not change by a flag.
        let has_own_parts = located.tag_sets().next().is_some();
        let uses_it = matches!(
            self.wanted.goal,
            Goal::Everything | Goal::Verify | Goal::Workloads
        );
        (uses_it && !has_own_parts && located.provider(&issuer).is_present()).then_some(issuer)
    }

    pub(super) fn use_their_issuer(&mut self, issuer: Issuer) {
        self.harden(&Location {
            issuer: Some(issuer.clone()),
            host: Host::Elsewhere(issuer.clone()),
        });
        let desired = &mut self.desired;
        if desired.settings.escrow_key {
            let problem = Error::input("--escrow-key needs an issuer that credstrap makes");
            desired
                .problems
                .push(problem.hint("leave it out, or pass --unset escrow-key"));
        }
        desired.provider = Some(self.inventory.provider_arn(&issuer));
        desired
            .state
            .resources
            .provider
            .clone_from(&desired.provider);
        desired.has_their_issuer = true;
        desired.key = match &self.wanted.key {
            SigningKey::NotMade => SigningKey::Elsewhere,
            key => key.clone(),
        };
        if self.wanted.goal == Goal::Everything {
            let checked = self.check_tokens_are_taken(&issuer);
            self.desired.problems.extend(checked.err());
        }
    }

    fn check_tokens_are_taken(&mut self, issuer: &Issuer) -> Result<()> {
        let links = IssuerLinks::of(self.inventory, issuer);
        let audience = self.desired.settings.platform().audience();
        let of_keys = self
            .desired
            .key
            .all_public()
            .iter()
            .map(PublicKey::kid)
            .map(|kid| links.validate(audience, Some(&kid)));
        match of_keys.fold(links.validate(audience, None), Login::and) {
            Login::Works => {}
            Login::Unknown(read) => self
                .desired
                .warnings
                .push(format!("the documents of {issuer} are not checked: {read}")),
            Login::Fails(cause) => {
                let reason = if matches!(cause, Cause::KeyNotPublished(_)) {
                    Refusal::KeyConflict
                } else {
                    Refusal::NotOurs
                };
                let problem = format!(
                    "someone else has made the issuer {issuer}, \
                     and logins through it would fail: {cause}"
                );
                return Err(reason.because(problem).hint(
                    "check --issuer-url and the signing key, \
                     or have the issuer's owners correct that",
                ));
            }
        }
        Ok(())
    }
}
