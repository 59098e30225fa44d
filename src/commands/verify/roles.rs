//! The links of each role: trust, permissions, settings and its Secret.

use futures::future::join_all;

use super::{REPAIR, Tokens, Verdict, Verifier, behind, failed, passed, planned, skipped};
use crate::platform::manifest_files;
use credstrap_core::model::error::Result;
use credstrap_core::model::inventory::LiveRole;
use credstrap_core::model::keys::PrivateKey;
use credstrap_core::model::login::Claims;
use credstrap_core::model::names::{ProviderArn, RoleArn, SecretRef};
use credstrap_core::model::{Fact, join, manifests};
use credstrap_core::planner::{AnyRole, Aspect, Assigned, Step};
use credstrap_core::report::outcome::Status;

impl Verifier<'_> {
    pub(super) async fn roles(&self, signer: Option<&PrivateKey>) {
        let (Some(provider), roles) = (self.desired.provider.as_ref(), &self.desired.roles) else {
            return;
        };
        if roles.is_empty() {
            self.check(
                "roles",
                skipped(
                    "the stack has none; with --credentials-requests-dir, missing ones are named",
                ),
            );
        }
        let all = async {
            Ok(join_all(roles.iter().map(|role| self.role(role, provider, signer))).await)
        };
        for (role, checks) in roles.iter().zip(
            self.job
                .journal
                .stage("Roles and logins", all)
                .await
                .unwrap_or_default(),
        ) {
            let of = match (&role.secret, &role.workload) {
                (Some(secret), _) => secret.to_string(),
                (_, Some(account)) => format!("the workload {account}"),
                _ => role.arn().name().into(),
            };
            checks.into_iter().for_each(|(what, verdict)| {
                self.check_of_role(format!("{what} of {of}"), verdict, Some(of.clone()))
            });
        }
        let mut live = roles
            .iter()
            .map(|role| self.inventory.role(role.arn().name()));
        if let Tokens::File(token) = self.tokens
            && !live.any(|live| live.shows(|live| self.admits(&live.summary, token)))
        {
            let problem = format!("no role's trust policy admits {}", token.subject);
            self.check(
                "token login",
                failed(problem, "check the request's serviceAccountNames"),
            );
        }
    }

    async fn role(
        &self,
        assigned: &Assigned,
        provider: &ProviderArn,
        signer: Option<&PrivateKey>,
    ) -> Vec<(&str, Verdict)> {
        let (arn, settings) = (assigned.arn(), &self.desired.settings);

        let (live, step) = match (
            self.inventory.role(arn.name()),
            self.role_steps.get(arn).copied(),
        ) {
            (Fact::Present(live), Some(step)) => (live, step),
            (Fact::Unknown(denial), _) => return vec![("role", skipped(denial))],
            _ => {
                return vec![(
                    "role",
                    failed(format!("the role {} does not exist", arn.name()), REPAIR),
                )];
            }
        };
        let trust = self.trust(assigned, live, step, provider);
        let broken_link = self.broken_links.borrow().first().cloned();
        let login = match broken_link.or((trust.0 == Status::Failed).then(|| "trust".into())) {
            Some(link) => behind(&link),
            None => self
                .login(live, assigned, signer)
                .await
                .unwrap_or_else(Verdict::from),
        };
        let permissions =
            planned(step, &[Aspect::Permissions], REPAIR).unwrap_or_else(|| match &assigned.role {
                AnyRole::Joined(_) => skipped("they are for the role's owners to set"),
                _ if !assigned.has_policy() && assigned.workload.is_some() => {
                    skipped("needs a stack file that has the workload")
                }
                _ if !assigned.has_policy() => skipped("needs --credentials-requests-dir"),
                _ if step
                    .diff
                    .faults
                    .iter()
                    .any(|(aspect, _)| *aspect == Aspect::Login)
                    && assigned.own().is_some() =>
                {
                    behind("trust")
                }
                AnyRole::Supplied(role) if role.skips_check => skipped("--skip-role-check is set"),
                AnyRole::Supplied(_) if !step.diff.warnings.is_empty() => {
                    skipped(join(&step.diff.warnings))
                }
                _ => passed("as requested"),
            });
        let mut checks = vec![("trust", trust), ("permissions", permissions)];
        if assigned.own().is_some_and(|it| {
            !it.boundary.is_kept()
                || !it.extra.is_kept()
                || !settings.tags.is_empty()
                || settings.iam_path.is_some()
        }) {
            let wrong = planned(
                step,
                &[Aspect::Settings, Aspect::Tags],
                "run create-all --keep-keys with the setting's flag",
            );
            checks.push(("settings", wrong.unwrap_or(passed("as recorded"))));
        }
        if let Some(secret) = &assigned.secret {
            checks.push(("manifest", self.secret_manifest(secret, arn)));
            if let Tokens::Cluster(cluster) = self.tokens {
                let live_secret = async {
                    let live = cluster
                        .credentials(secret)
                        .await
                        .map(Option::unwrap_or_default);
                    names_role(
                        live,
                        &format!("the cluster's Secret {secret}"),
                        arn,
                        "run `apply secrets`",
                    )
                };
                checks.push(("Secret", self.on_the_right_cluster(live_secret).await));
            }
        }
        checks.push(("login", login));
        checks
    }

    fn secret_manifest(&self, secret: &SecretRef, arn: &RoleArn) -> Verdict {
        let (output, file) = (&self.job.wanted.output, secret.manifest_name());
        let was_written = self.desired.state.resources.roles.contains_key(secret);
        match manifest_files::credentials_in(output, secret).transpose() {
            Some(credentials) => names_role(credentials, &file, arn, REPAIR),
            None if was_written && manifests::authentication_path(output).exists() => {
                failed(format!("manifests/{file} is missing"), REPAIR)
            }
            None => skipped(format!("the output directory has no manifests/{file}")),
        }
    }

    fn trust(
        &self,
        assigned: &Assigned,
        live: &LiveRole,
        step: &Step,
        provider: &ProviderArn,
    ) -> Verdict {
        let (name, subjects) = (live.summary.name(), assigned.subjects());
        let remedy = if !matches!(assigned.role, AnyRole::Supplied(_)) {
            REPAIR
        } else {
            "ask its owners; `credstrap export` prints what it should be"
        };
        let provider = if let AnyRole::Supplied(role) = &assigned.role {
            &role.provider
        } else {
            provider
        };
        let audience = self.desired.audience_of(assigned);
        let is_kept_out = |subject: &&String| {
            let claims = Claims {
                issuer: provider.issuer.clone(),
                subject: subject.to_string(),
                audience: audience.into(),
                kid: None,
            };
            credstrap_core::model::login::trust_link(self.inventory, &claims, name)
                .cause()
                .is_some()
        };
        let kept_out = join(subjects.iter().filter(is_kept_out));
        match planned(step, &[Aspect::Login], remedy) {
            Some(verdict) => verdict,
            None if !live.summary.providers.contains(provider) => failed(
                format!("the trust policy of {name} does not name {provider}"),
                remedy,
            ),
            None if !kept_out.is_empty() => failed(
                format!("the trust policy of {name} does not admit {kept_out}"),
                "check the conditions and denials that were added to it",
            ),
            None if subjects.is_empty() => skipped(format!(
                "the trust policy of {name} names no single service account"
            )),
            None => passed(join(subjects)),
        }
    }
}

fn names_role(credentials: Result<String>, place: &str, arn: &RoleArn, remedy: &str) -> Verdict {
    match credentials {
        Ok(text) if manifests::names_role(&text, arn) => passed(format!("names {}", arn.name())),
        Ok(_) => failed(format!("{place} does not name {arn}"), remedy),
        Err(problem) => problem.into(),
    }
}
