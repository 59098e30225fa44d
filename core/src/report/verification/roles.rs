//! The links of each role: trust, permissions, settings and its Secret.

use super::{
    REPAIR, Status, Tokens, Verdict, Verifier, behind, failed, passed, planned, skipped, unseen,
};
use crate::model::change::Detail;
use crate::model::cluster::Answer;
use crate::model::inventory::LiveRole;
use crate::model::keys::PrivateKey;
use crate::model::login::Claims;
use crate::model::names::{ProviderArn, RoleArn, SecretRef};
use crate::model::{Fact, FailedRead, join, manifests};
use crate::planner::{AnyRole, Aspect, Assigned, Step};

impl Verifier<'_> {
    pub(super) fn roles(&self, signer: Option<&PrivateKey>) {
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
        roles
            .iter()
            .for_each(|role| self.role(role, provider, signer));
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

    fn role(&self, assigned: &Assigned, provider: &ProviderArn, signer: Option<&PrivateKey>) {
        let arn = assigned.arn();
        let of = match (&assigned.secret, &assigned.workload) {
            (Some(secret), _) => secret.to_string(),
            (_, Some(account)) => format!("the workload {account}"),
            _ => arn.name().into(),
        };
        let add = |what: &str, verdict| {
            self.found
                .borrow_mut()
                .add(format!("{what} of {of}"), verdict, Some(of.clone()))
        };
        let (live, step) = match (self.inventory.role(arn.name()), self.role_steps.get(arn)) {
            (Fact::Present(live), Some(step)) => (live, *step),
            (Fact::Unknown(read), _) => return add("role", unseen(read)),
            _ => {
                return add(
                    "role",
                    failed(format!("the role {} does not exist", arn.name()), REPAIR),
                );
            }
        };

        let trust = self.trust(assigned, live, step, provider);
        let broken_link = self.found.borrow().broken_links.first().cloned();
        let broken_link = broken_link.or((trust.0 == Status::Failed).then(|| "trust".into()));
        add("trust", trust);
        let is_by_cluster = assigned
            .secret
            .as_ref()
            .is_some_and(|it| self.wanted.asked_by_cluster.contains_key(it));
        let by_cluster = is_by_cluster
            .then(|| permissions_for_the_cluster(step))
            .flatten();
        add(
            "permissions",
            by_cluster.unwrap_or_else(|| permissions(assigned, step)),
        );
        if self.has_settings(assigned) {
            let wrong = planned(
                step,
                &[Aspect::Settings, Aspect::Tags],
                "run create-all --keep-keys with the setting's flag",
            );
            add("settings", wrong.unwrap_or(passed("as recorded")));
        }
        if let Some(secret) = &assigned.secret {
            add("manifest", self.secret_manifest(secret, arn));
            if matches!(self.tokens, Tokens::Cluster) {
                add(
                    "Secret",
                    self.on_the_right_cluster(|| self.live_secret(secret, arn)),
                );
            }
        }
        match broken_link.map_or_else(
            || self.logins_to(&live.summary, assigned, signer),
            |link| Err(behind(&link)),
        ) {
            Err(verdict) => add("login", verdict),
            Ok(tries) => {
                // It stays a failure unless the logins are tried.
                add("login", unseen(&FailedRead::NotAsked));
                let mut found = self.found.borrow_mut();
                let index = found.checks.len() - 1;
                found.untried.insert(index, tries);
            }
        }
    }

    fn has_settings(&self, assigned: &Assigned) -> bool {
        let settings = &self.desired.settings;
        assigned.own().is_some_and(|it| {
            !it.boundary.is_kept()
                || !it.extra.is_kept()
                || !settings.tags.is_empty()
                || settings.iam_path.is_some()
        })
    }

    fn live_secret(&self, secret: &SecretRef, arn: &RoleArn) -> Answer<Verdict> {
        let live = self.home.cluster.secret(secret)?;
        if live.is_some_and(|live| live.keeps_static_keys() && live.role.is_none()) {
            return Ok(skipped(
                "it keeps its static keys, as convert --keep-static asked",
            ));
        }
        let named = live.and_then(|live| live.role.as_ref());
        Ok(names_role(
            named,
            &format!("the cluster's Secret {secret}"),
            arn,
            "run `apply secrets`",
        ))
    }

    fn secret_manifest(&self, secret: &SecretRef, arn: &RoleArn) -> Verdict {
        let output = &self.wanted.output;
        let file = secret.manifest_name();
        let was_written = self.desired.state.resources.roles.contains_key(secret);
        let has_manifests = self
            .home
            .file(&manifests::authentication_path(output))
            .is_present();
        match self
            .manifest_at(&manifests::secret_path(output, secret))
            .transpose()
        {
            Some(Err(problem)) => problem.into(),
            Some(Ok(manifest)) => names_role(
                manifests::role_in(&manifest.credentials()).as_ref(),
                &file,
                arn,
                REPAIR,
            ),
            None if was_written && has_manifests => {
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
        let name = live.summary.name();
        let subjects = assigned.subjects();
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
            crate::model::login::trust_link(self.inventory, &claims, name)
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

fn names_role(named: Option<&RoleArn>, place: &str, arn: &RoleArn, remedy: &str) -> Verdict {
    match named == Some(arn) {
        true => passed(format!("names {}", arn.name())),
        false => failed(format!("{place} does not name {arn}"), remedy),
    }
}

/// Before an upgrade a role has more than the running release asks for. `None` if it does not differ.
fn permissions_for_the_cluster(step: &Step) -> Option<Verdict> {
    let writes = step
        .diff
        .needed()
        .filter(|write| write.aspect == Aspect::Permissions);
    let (mut lacking, mut beyond) = (Vec::new(), Vec::new());
    for detail in writes.flat_map(|write| &write.details) {
        match detail {
            Detail::Gain(what) => lacking.push(what),
            Detail::Loss(what) => beyond.push(what),
            Detail::Note(_) => return None,
        }
    }
    if !lacking.is_empty() {
        let problem = format!(
            "the cluster's request asks for what the role lacks: {}",
            join(lacking)
        );
        return Some(failed(
            problem,
            "run create-all --keep-keys with the cluster's --release-image",
        ));
    }
    (!beyond.is_empty()).then(|| {
        passed(format!(
            "all that the cluster's request asks for, and also {}",
            join(beyond)
        ))
    })
}

fn permissions(assigned: &Assigned, step: &Step) -> Verdict {
    let has_a_broken_trust = step
        .diff
        .faults
        .iter()
        .any(|(aspect, _)| *aspect == Aspect::Login);
    planned(step, &[Aspect::Permissions], REPAIR).unwrap_or_else(|| match &assigned.role {
        AnyRole::Joined(_) => skipped("they are for the role's owners to set"),
        _ if !assigned.has_policy() && assigned.workload.is_some() => {
            skipped("needs a stack file that has the workload")
        }
        _ if !assigned.has_policy() => {
            skipped("needs --release-image, --credentials-requests-dir or --kubeconfig")
        }
        _ if has_a_broken_trust && assigned.own().is_some() => behind("trust"),
        AnyRole::Supplied(role) if role.skips_check => skipped("--skip-role-check is set"),
        AnyRole::Supplied(_) if !step.diff.warnings.is_empty() => {
            skipped(join(&step.diff.warnings))
        }
        _ => passed("as requested"),
    })
}
