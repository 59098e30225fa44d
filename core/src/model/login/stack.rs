//! The one verdict on all of a stack's logins, which `verify`, `audit` and `list` share.

use super::{Claims, IssuerLinks, Login};
use crate::model::host::Located;
use crate::model::inventory::LiveRole;
use crate::model::names::{Platform, WEBHOOK_AUDIENCE};
use crate::model::policy::trust;
use crate::model::spec::Key;

impl Located<'_> {
    /// `None` for a stack that nothing could log in to yet.
    pub fn logins(&self) -> Option<Login> {
        let issuers: Vec<_> = self
            .known_issuers()
            .for_logins()
            .iter()
            .map(|it| IssuerLinks::of(self.inventory, it))
            .collect();
        let audience = self.audience();
        let of_issuers = issuers
            .iter()
            .map(|links| links.validate(audience, None))
            .reduce(Login::and)?;
        let of_roles = self
            .inventory
            .our_roles()
            .map(|role| self.logins_to(role, &issuers, audience));
        let unseen = self
            .inventory
            .unseen_roles()
            .into_iter()
            .chain(self.inventory.role_listing.failure());
        Some(
            of_roles
                .chain(unseen.cloned().map(Login::Unknown))
                .fold(of_issuers, Login::and),
        )
    }

    /// That of the operators' tokens.
    fn audience(&self) -> &'static str {
        let has_only_workloads =
            !self.has_own_issuer() && self.inventory.request_roles().next().is_none();
        let is_kubernetes = self.has_mark(Key::Platform.mark()) || has_only_workloads;
        if is_kubernetes {
            Platform::Kubernetes
        } else {
            Platform::OpenShift
        }
        .audience()
    }

    /// During a migration, a role may trust only one of the two issuers so far.
    fn logins_to(&self, role: &LiveRole, issuers: &[IssuerLinks], audience: &str) -> Login {
        let inventory = self.inventory;
        let summary = &role.summary;
        let audience = if role.is_a_workloads() {
            WEBHOOK_AUDIENCE
        } else {
            audience
        };
        let is_trusted =
            |links: &&IssuerLinks| summary.trusts(&inventory.provider_arn(&links.issuer));
        let trusted: Vec<_> = issuers.iter().filter(is_trusted).collect();

        let mut verdict = Login::Works;
        for links in if trusted.is_empty() {
            issuers.iter().collect()
        } else {
            trusted
        } {
            let subjects = match role.workload() {
                Some(account) => vec![account.subject()],
                None => {
                    trust::example_subjects(&summary.trust, &inventory.provider_arn(&links.issuer))
                }
            };
            for subject in subjects {
                let claims = Claims {
                    issuer: links.issuer.clone(),
                    subject,
                    audience: audience.into(),
                    kid: None,
                };
                verdict = verdict.and(links.login(inventory, &claims, summary.name()));
            }
        }
        verdict
    }
}
