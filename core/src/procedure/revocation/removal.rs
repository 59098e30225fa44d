//! The first step of a revocation: the key leaves the key sets and the escrow.

use super::Revoke;
use crate::model::documents::MAX_AGE;
use crate::model::error::Error;
use crate::model::host::DIRECTORY;
use crate::model::join;
use crate::model::keys::{KeyChange, Milestone, Timeline};
use crate::model::refusal::Refusal;
use crate::planner::deletion::{EscrowSigns, escrow_signs};
use crate::planner::keys::{self, Published};
use crate::planner::{OnExported, revocation};
use crate::procedure::{Asked, Decision, Facts, Halt, Next, Notice, Topic};
use crate::report::keys::KeyEntry;

impl Revoke {
    /// Refuses a mistyped name or kid, and another stack's cluster. Nothing else holds it up.
    pub(super) fn identify_the_key(&mut self, facts: &Facts) -> Decision {
        let inventory = facts.stack()?;
        let located = inventory.located();
        let kid = self.args.kid.clone();
        let mut next = Next::pass();

        let published = Published::of(&facts.wanted, inventory);
        let issuers = match &published {
            Ok(published) => published.issuers()?,
            Err(problem) if located.issuers().is_empty() || !located.has_own_issuer() => {
                return Err(problem.clone().into());
            }
            Err(_) => located.issuers(),
        };
        if facts.has_cluster {
            match facts
                .cluster()
                .check_issuer(&issuers)
                .map_err(Into::into)
                .map_err(Halt::into_failure)
            {
                Ok(_) => self.has_cluster = true,
                Err(failure) => match failure? {
                    unseen if unseen.reason == Some(Refusal::Unknown) => {
                        next = next
                            .leaving([unseen
                                .reworded(|why| format!("the cluster's steps are left: {why}"))]);
                    }
                    wrong => return Err(wrong.into()),
                },
            }
        }

        if let Ok(published) = &published {
            self.names = Vec::from_iter(published.keys().names_for(&kid));
            self.was_published = !published.keys().kids_named(&self.names).is_empty();
            self.published = Some(KeyEntry::all(published, &facts.wanted.local_key));
            if !self.was_published {
                self.check_is_no_typo(facts, published)?;
            }
        }
        let local = facts.wanted.local_key.private();
        self.private_key = local.filter(|key| self.is_the_leaked(&key.public)).cloned();

        // All that an earlier run proved was from before the key came back.
        let earlier = located.key_history().revocation_of(&kid);
        let involved_cluster = earlier.as_ref().is_some_and(|it| it.involves_cluster);
        self.timeline = earlier
            .filter(|_| !self.was_published)
            .unwrap_or(Timeline::new(&kid));
        self.timeline.involves_cluster = involved_cluster || facts.has_cluster;
        if let Ok(published) = &published
            && self.was_published
        {
            self.timeline.max_age = published.max_age();
            next = next.warn_of_each(self.timeline.max_age.filter(|it| *it > MAX_AGE).map(|seconds| {
        format!(
            "keys.json has max-age={seconds}, and the cut-off allows for only {MAX_AGE} seconds. Once that \
             time has passed, revoke the roles' sessions again in IAM"
        )
    }));
        }
        if let Some(other) = located
            .key_history()
            .open_revocation()
            .filter(|open| open.kid.as_ref() != Some(&kid))
        {
            next = next.warn(format!(
                "{other}; afterwards, run `credstrap {}`",
                other.command().text()
            ));
        }
        Ok(next.with(Notice::Issuer(issuers.first().cloned())))
    }

    /// Someone may have taken the key down by hand. Its kid then has to be known from elsewhere,
    /// since a typo would cut off every session and leave the leaked key in service.
    fn check_is_no_typo(&self, facts: &Facts, published: &Published<'_>) -> Asked<()> {
        let kid = &self.args.kid;
        let is_known = self.args.is_unpublished
            || published.keys().kids().is_empty()
            || published.retired()?.has_name(kid)
            || facts
                .wanted
                .local_key
                .all_public()
                .iter()
                .any(|key| self.is_the_leaked(key))
            || facts.stack()?.located().key_history().is_revoked(kid)
            || self.is_in_the_cluster(facts)?
            || self.is_in_escrow(facts)?;
        if is_known {
            return Ok(());
        }
        let unknown = keys::unknown_kid(kid, &published.keys());
        let hint = unknown.hint.clone().unwrap_or_default();
        Err(unknown
            .hint(
                hint.followed_by(
                    ". If someone has taken this one down by hand, pass --unpublished",
                ),
            )
            .into())
    }

    fn is_in_the_cluster(&self, facts: &Facts) -> Asked<bool> {
        Ok(self.has_cluster
            && facts
                .cluster()
                .accepted_keys()?
                .iter()
                .any(|key| self.is_the_leaked(key)))
    }

    fn is_in_escrow(&self, facts: &Facts) -> Asked<bool> {
        if escrow_signs(&facts.stack()?.located()) != EscrowSigns::Marked {
            return Ok(false);
        }
        let escrow = &facts.stack_with(Topic::EscrowedKey)?.escrow;
        Ok(escrow.shows(|secret| {
            secret
                .key
                .as_ref()
                .is_some_and(|key| self.is_the_leaked(&key.public))
        }))
    }

    pub(super) fn ask_first(&mut self, _: &Facts) -> Decision {
        if !self.was_published {
            return Ok(Next::pass());
        }
        let kid = &self.args.kid;
        let next = if self.args.is_confirmed {
            Next::pass()
        } else {
            Next::confirm(format!("Revoke {kid}?"))
        };
        Ok(next.warn(format!(
            "every login that {kid} signs stops now, until the cluster signs with a new key and that is \
             published. Then all sessions of the stack's roles are cut off"
        )))
    }

    pub(super) fn take_the_key_down(&mut self, facts: &Facts) -> Decision {
        let inventory = facts.stack()?;
        let only_records = || {
            let mut blueprint = keys::recording(&facts.wanted, inventory, &self.names);
            keys::add_marks(&mut blueprint.resources, &inventory.located(), &self.names);
            blueprint.on_exported = OnExported::Write;
            Next::write(blueprint)
        };
        let published = match Published::of(&facts.wanted, inventory) {
            Ok(published) => published,
            Err(problem) => return Ok(only_records().leaving([problem])),
        };
        Ok(match published.retiring(&self.names) {
            Some(change) => Next::write(published.blueprint(
                &KeyChange {
                    is_revocation: true,
                    ..change
                },
                &facts.wanted,
            )?),
            None => only_records(),
        })
    }

    /// If the write failed, it may have been only the marks.
    pub(super) fn check_it_is_down(&mut self, facts: &Facts) -> Decision {
        let inventory = facts.stack()?;
        match Published::of(&facts.wanted, inventory) {
            Ok(published) if !published.keys().kids_named(&self.names).is_empty() => {
                return match facts.last_write_failed {
                    true => Ok(Next::done()),
                    false => Err(Error::overtaken("the key set").into()),
                };
            }
            Ok(published) => {
                self.is_down = true;
                self.published = Some(KeyEntry::all(&published, &facts.wanted.local_key));
            }
            // A bucket that is gone serves no key. One that cannot be read may.
            Err(problem) => {
                self.is_down = problem.reason == Some(Refusal::Missing)
                    || problem.reason == Some(Refusal::IssuerLost)
            }
        }
        if self.is_down {
            self.reach_once(Milestone::KeyRemoved, facts);
        }
        if !inventory.located().is_exported() {
            return Ok(Next::pass());
        }
        Ok(Next::pass().warn(format!(
            "Terraform manages this stack, and its next apply would publish {} again. Before that, replace \
             the module by a new export, with a --public-key-file that holds only the cluster's new key",
            self.args.kid
        )))
    }

    /// An escrow that holds another key stays.
    pub(super) fn destroy_the_escrow(&mut self, facts: &Facts) -> Decision {
        if escrow_signs(&facts.stack()?.located()) != EscrowSigns::Marked {
            return Ok(Next::pass());
        }
        let inventory = facts.stack_with(Topic::EscrowedKey)?;
        let secret = inventory
            .escrow
            .known()
            .map_err(|read| Refusal::cannot_tell("which key is in escrow", &read))?;
        let Some(key) = secret
            .and_then(|secret| secret.key.as_ref())
            .filter(|key| self.is_the_leaked(&key.public))
        else {
            return Ok(Next::pass());
        };
        self.private_key = Some(key.clone());
        self.destroys_the_escrow = true;
        Ok(Next::write(revocation::escrows_end(&inventory.stack.name)))
    }

    pub(super) fn tell_of_the_escrow(&mut self, facts: &Facts) -> Decision {
        if !self.destroys_the_escrow || facts.last_write_failed {
            return Ok(Next::pass());
        }
        Ok(Next::pass().advise(
            "The escrow is destroyed. The next create-all needs a new private key for it, \
             or --unset escrow-key.",
        ))
    }

    /// Others publish some issuers' documents, and the run can only write the files for them.
    pub(super) fn check_it_is_served_no_more(&mut self, facts: &Facts) -> Decision {
        let published = Published::of(&facts.wanted, facts.stack()?);
        let issuers = join(
            published
                .map(|it| it.still_served_by(&self.args.kid))
                .unwrap_or_default(),
        );
        if issuers.is_empty() {
            return Ok(Next::pass());
        }
        let directory = facts.wanted.output.join(DIRECTORY);
        let hint = format!(
            "have the files in {}/ published at once, then run the same command again",
            directory.display()
        );
        Ok(Next::your_turn(
            Refusal::OutOfOrder
                .because(format!("{issuers} may still serve the key"))
                .hint(hint),
        ))
    }
}
