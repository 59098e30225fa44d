//! Which key the run publishes: the local one, the escrowed one, a new one, or none.

use super::Resolver;
use crate::model::documents::KEYS;
use crate::model::error::{Error, Result, keep};
use crate::model::host::{DIRECTORY, Host};
use crate::model::inventory::secret_name;
use crate::model::keys::local::{self, SigningKey};
use crate::model::keys::{Jwks, PrivateKey, PublicKey, Retired, is_retired};
use crate::model::manifests::{self, Manifest};
use crate::model::names::Issuer;
use crate::model::refusal::Refusal;
use crate::model::time::DAY;
use crate::model::{Fact, FailedRead, join, shell_word};
use crate::planner::{Goal, sharing};

impl Resolver<'_> {
    pub(super) fn key(&mut self) {
        let located = self.located;
        let local = &self.wanted.key;
        let Some(host) = self
            .desired
            .location
            .as_ref()
            .map(|location| location.host.clone())
        else {
            self.desired.key = local.clone();
            return;
        };
        self.take_out_resurfaced_keys();
        if self.wanted.is_migrating() {
            self.desired.key = SigningKey::Elsewhere;
            return;
        }
        let retired = self.retired(&host);
        if self.wanted.goal == Goal::Recover {
            return self.clusters_keys(&retired);
        }
        let key = self.with_escrow(local, &retired).unwrap_or_else(|problem| {
            self.desired.problems.push(problem);
            local.clone()
        });
        let key = self.without_retired(key, &retired);
        self.desired.key_is_retired = key.public().is_some_and(|key| retired.has(key));
        let published = located.published(&host);
        // What others publish may be out of this host's sight.
        let has_key = !published.kids().is_empty()
            || host.folder().is_none() && located.in_service().is_some();
        let has_none = matches!(key, SigningKey::NotMade);
        let use_shown = self
            .sign_of_use()
            .filter(|_| self.wanted.goal != Goal::Verify);
        if let Some(sign) = &use_shown
            && let Err(refusal) = self.check_key_is_asked_for(&key, &published, sign)
        {
            self.desired.problems.push(refusal);
            self.desired.key = SigningKey::Elsewhere;
            return;
        }
        let is_kept = has_none && (self.desired.keeps_keys || use_shown.is_some() && !has_key);
        self.desired.key = if is_kept && has_key {
            SigningKey::Elsewhere
        } else {
            key
        };
        if let (Host::Elsewhere(_), Some(read)) =
            (&host, located.document_at(&host, KEYS).unknown())
        {
            self.without_sight_of_the_keys(read);
        }
        if is_kept && self.wanted.goal != Goal::Verify && !self.wanted.switches.aws_only {
            self.desired
                .problems
                .extend(self.check_needs_no_key(&host, has_key).err());
        }
        if self.wanted.goal != Goal::Verify
            && !(is_kept && (has_key || located.in_service().is_some()))
        {
            let checked = self.check_publishing(&published);
            self.desired.problems.extend(checked.err());
            let checked = self.check_is_the_stacks_alone(&published);
            self.desired.problems.extend(checked.err());
        }
    }

    fn check_is_the_stacks_alone(&self, published: &Jwks) -> Result<()> {
        let mut new = self.desired.key_change(self.wanted).add;
        new.retain(|key| !published.has(key));
        sharing::check_serves_no_other_stack(
            self.wanted,
            self.inventory,
            self.desired.issuer(),
            &new,
        )
    }

    fn take_out_resurfaced_keys(&mut self) {
        if self.wanted.goal == Goal::Verify {
            return;
        }
        let retire = self.located.key_history().resurfaced_keys();
        let revoked = retire
            .iter()
            .find(|name| self.located.key_history().is_revoked(name));
        if let Some(kid) = revoked {
            self.desired.warnings.push(format!(
                "the revoked key {kid} is published again, and may have begun new sessions; \
                 after this run, `credstrap keys revoke --kid {kid}` cuts those off"
            ));
        }
        self.desired.revoked_again = revoked.cloned();
        self.desired.resurfaced_keys = retire;
    }

    /// A recovery publishes these, and leaves the escrow alone.
    fn clusters_keys(&mut self, retired: &Retired) {
        self.desired.key = self.without_retired(self.wanted.key.clone(), retired);
        if let Some(key) = self.desired.key.public().filter(|key| retired.has(key)) {
            let hint = format!(
                "give the cluster a new one, with `credstrap keys revoke --kid {} --kubeconfig`",
                key.kid()
            );
            self.desired
                .problems
                .push(is_retired(&key.kid()).hint(hint));
        }
    }

    /// What AWS has recorded, and the keys at hand that only the output directory has. The latter
    /// count only while they are not published.
    fn retired(&mut self, host: &Host) -> Retired {
        let problems = &mut self.desired.problems;
        let mut retired = keep(
            problems,
            self.located
                .key_history()
                .retired_keys(std::slice::from_ref(host)),
        );
        let in_directory = keep(problems, self.inventory.retired_in_directory());
        let published = self.located.published(host);
        let at_hand = self.wanted.key.all_public().iter();
        retired.extend(
            at_hand
                .filter(|key| in_directory.has(key) && !published.has(key))
                .map(PublicKey::fingerprint),
        );
        retired
    }

    /// What shows that a cluster may be running on the stack. The rerun of a failed install comes
    /// within a day.
    fn sign_of_use(&self) -> Option<String> {
        let first_made = self.located.usage().creation_times().min()?;
        self.located
            .usage()
            .sign_of_recent_use()
            .filter(|_| self.inventory.is_older(first_made, DAY))
    }

    /// Any key in the set signs for every role, so a cluster in use gets none by accident.
    fn check_key_is_asked_for(&self, key: &SigningKey, published: &Jwks, sign: &str) -> Result<()> {
        let wanted = self.wanted;
        let name = &self.wanted.stack.name;
        let output = shell_word(&wanted.output);
        if published.kids().is_empty()
            && self
                .desired
                .location
                .as_ref()
                .is_some_and(|it| it.host.folder().is_some())
        {
            return Ok(());
        }
        let (problem, hint) = match key.public() {
            None if self.desired.keeps_keys || wanted.goal != Goal::Everything => return Ok(()),
            None => (
                format!(
                    "{output} has no signing key, and a new one would be trusted by every role"
                ),
                format!(
                    "to leave the keys as they are, pass --keep-keys. For a reinstall, \
                     run `credstrap create-key-pair --output-dir {output}` first"
                ),
            ),
            Some(local)
                if !published.has(local)
                    && let Some(other) = self.other_issuer_of_the_directory() =>
            {
                (
                    format!(
                        "the key in {output} is not published, and the manifests there are for {other}"
                    ),
                    "check --output-dir; if the key is meant for this stack, \
                     publish it with `credstrap keys add`"
                        .into(),
                )
            }
            Some(_) => return Ok(()),
        };
        Err(Refusal::KeyConflict
            .because(format!("{name} may be in use ({sign}), but {problem}"))
            .hint(hint))
    }

    /// If the key is the directory's own, and that is another cluster's.
    fn other_issuer_of_the_directory(&self) -> Option<Issuer> {
        let inputs = &self.wanted.spec.inputs;
        let path = manifests::authentication_path(&self.wanted.output);
        let named: Issuer = Manifest::at(self.inventory, &path)
            .ok()??
            .issuer()
            .parse()
            .ok()?;
        let is_given = inputs.public_key_file.is_some() || inputs.keys_from_cluster;
        (!is_given && !self.located.known_issuers().own().contains(&named)).then_some(named)
    }

    /// The run hands no key set over, so a key that it made would never be published.
    fn without_sight_of_the_keys(&mut self, read: &FailedRead) {
        match self.desired.key {
            _ if self.wanted.goal == Goal::Verify => {}
            SigningKey::NotMade => self.desired.problems.push(read.into()),
            SigningKey::Elsewhere => {}
            _ => self.desired.warnings.push(format!(
                "no key set is written to {DIRECTORY}/: {}",
                Error::from(read).with_remedy()
            )),
        }
    }

    /// Of several keys, those that are retired are passed over.
    fn without_retired(&mut self, key: SigningKey, retired: &Retired) -> SigningKey {
        let (gone, rest): (Vec<_>, Vec<_>) = key
            .all_public()
            .iter()
            .cloned()
            .partition(|it| retired.has(it));
        if gone.is_empty() || rest.is_empty() {
            return key;
        }
        self.desired.warnings.push(format!(
            "these keys are retired, and not published: {}",
            join(gone.iter().map(|it| it.kid()))
        ));
        SigningKey::PublicOnly(rest)
    }

    /// For a run that has no key, and is to make none if the issuer has one.
    fn check_needs_no_key(&self, host: &Host, has_key: bool) -> Result<()> {
        let is_in_service = self.located.in_service().is_some();
        let escrow = &self.inventory.escrow;
        let lacks_escrow = escrow.is_absent() || escrow.shows(|secret| secret.is_released());
        match has_key {
            false if is_in_service => Err(Refusal::KeyConflict
                .because(
                    "the issuer has lost its keys, and a new key would not let its cluster log in",
                )
                .hint(
                    "run `credstrap recover --kubeconfig`, or pass the cluster's key as \
                     --public-key-file. If there is no cluster yet, run create-key-pair first",
                )),
            true if !is_in_service && host.folder().is_none() => Err(Refusal::KeyConflict
                .because(
                    "the issuer has keys, but with none of its own this run \
                     cannot tell that it is the cluster's",
                )
                .hint("pass the cluster's key as --public-key-file")),
            true if self.desired.settings.escrow_key && lacks_escrow => Err(escrow_needs_key()),
            _ => Ok(()),
        }
    }

    fn with_escrow(&self, local: &SigningKey, retired: &Retired) -> Result<SigningKey> {
        let name = &self.wanted.stack.name;
        let is_on = self.desired.settings.escrow_key;
        let secret = secret_name(name);
        let held: Option<&PrivateKey> = match &self.inventory.escrow {
            // An escrow that cannot be read matters only if the stack is known to have one.
            Fact::Unknown(denial) if self.desired.state.settings.escrow_key => {
                return Err(denial.clone().into());
            }
            Fact::Present(live)
                if is_on
                    && live.is_ours(name)
                    && live.scheduled_for_deletion
                    && !live.is_released()
                    && local.private().is_none()
                    && !self.wanted.switches.aws_only =>
            {
                return Err(Refusal::Missing
                    .because(format!(
                        "the secret {secret}, which holds the signing \
                         key, is scheduled for deletion"
                    ))
                    .hint(format!(
                        "run `aws secretsmanager restore-secret --secret-id \
                         {secret}`, then the same command again"
                    )));
            }
            Fact::Present(live) => live.key.as_ref(),
            Fact::Absent | Fact::Unknown(_) => None,
        };

        let key = match (held, local.public()) {
            (Some(held), None) if retired.has(&held.public) => {
                SigningKey::PublicOnly(vec![held.public.clone()])
            }
            (Some(held), _) if retired.has(&held.public) => local.clone(),
            (Some(held), Some(public))
                if !local.all_public().contains(&held.public) && is_on && !retired.has(public) =>
            {
                return Err(Refusal::KeyConflict
                    .because(format!(
                        "the local signing key ({}) differs from the one escrowed in {secret} ({})",
                        public.kid(),
                        held.public.kid()
                    ))
                    .hint("to restore the escrowed key, use an --output-dir without key files"));
            }
            (Some(held), _)
                if local
                    .all_public()
                    .iter()
                    .all(|public| held.public == *public) =>
            {
                SigningKey::Pair(held.clone())
            }
            _ => local.clone(),
        };
        match &key {
            SigningKey::PublicOnly(keys)
                if is_on
                    && held.is_none()
                    && !retired.has(&keys[0])
                    && !self.wanted.switches.aws_only =>
            {
                Err(escrow_needs_key())
            }
            _ => Ok(key),
        }
    }

    fn check_publishing(&mut self, published: &Jwks) -> Result<()> {
        let kids = published.kids();
        self.wanted
            .check_is_the_issuers_cluster(published, &self.located.issuers())?;
        match self.desired.key.public() {
            None if self.wanted.goal == Goal::Issuer => {
                return Err(local::no_public_key(&self.wanted.output));
            }
            Some(key) if self.desired.key_is_retired && kids.is_empty() => {
                return Err(is_retired(&key.kid()));
            }
            Some(key) if self.desired.key_is_retired => {
                self.desired.warnings.push(format!(
                    "the signing key {} is retired: it is not \
                     published, and must not go to an installer",
                    key.kid()
                ));
                return Ok(());
            }
            Some(_)
                if self
                    .desired
                    .key
                    .all_public()
                    .iter()
                    .all(|key| published.has_kid(&key.kid())) =>
            {
                return Ok(());
            }
            _ => {}
        }
        if !kids.is_empty() {
            self.desired.warnings.push(format!(
                "this run's signing key is new to the issuer, and joins the \
                 published {}; those stay valid until `credstrap keys remove`",
                join(kids)
            ));
        }
        Ok(())
    }
}

fn escrow_needs_key() -> Error {
    Error::input("--escrow-key needs the private key, which this run does not have").hint(
        "put serviceaccount-signer.private into the output directory, or pass --unset escrow-key",
    )
}
