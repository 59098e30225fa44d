//! Where a migration may go, and which of its two issuers a run is for.

use super::{Choice, MOVE, check_regional};
use crate::model::documents::DOCUMENTS;
use crate::model::error::{Error, Result};
use crate::model::hints::RECOVER;
use crate::model::host::{Direction, HostOptions, Located, Migration, Side};
use crate::model::names::AccessKind;
use crate::model::refusal::Refusal;
use crate::model::tags::{self, mark};

impl Located<'_> {
    /// The migration to the host that `options` describe, begun or not. `None` if the issuer lives
    /// there already.
    pub fn migration_to(&self, options: &HostOptions) -> Result<Option<Migration>> {
        let name = &self.stack.name;
        let old = self
            .migration
            .as_ref()
            .map(|it| it.old.clone())
            .or_else(|| self.side_at(self.in_service()?));
        let old = old.ok_or_else(|| match self.in_service() {
            Some(issuer) if let Err(lost) = self.check_is_not_lost(issuer) => lost,
            Some(issuer) => Refusal::NotOurs
                .because(format!(
                    "the roles of {name} trust {issuer}, which is not its own issuer"
                ))
                .hint(
                    "migrate the stack that has the issuer, \
                     and name these roles with --include-role",
                ),
            None => Refusal::Missing
                .because(format!("{name} has no issuer in service"))
                .hint(format!(
                    "check --name and --region; create-all makes one. {RECOVER}"
                )),
        })?;
        self.named(options)?;
        let mut options = HostOptions {
            is_private: options.is_private || options.certificate.is_some(),
            ..options.clone()
        };
        if options.is_private {
            let kept = old.location.host.access();
            options.access = Some(
                self.access_for(
                    options
                        .is_hardened
                        .then_some(AccessKind::Control)
                        .or(options.access)
                        .or(kept),
                )?,
            );
        }
        let new = self.side_beside(&old.location, &options)?;
        match &self.migration {
            Some(begun) if !begun.new.options().is_same_place(&new.options()) => {
                Err(Refusal::OutOfOrder
                    .because(format!(
                        "{name} is moving from {} to {} already",
                        begun.old.name(),
                        begun.new.name()
                    ))
                    .hint("end that first, with --finish or --abort"))
            }
            Some(begun) if begun.new.is_registered => Ok(Some(begun.clone())),
            None if old.options().is_same_place(&new.options()) && !self.is_lost_side(&old) => {
                match &self.inventory.cloudfront.distributions_unseen {
                    Some(read) if options.is_private => Err(Refusal::cannot_tell(
                        "whether the issuer's distribution exists",
                        read,
                    )),
                    _ => Ok(None),
                }
            }
            _ => {
                let migration = Migration {
                    old,
                    new,
                    direction: Direction::Forward,
                    is_ending: false,
                };
                check_regional(&migration.new.location, &options)?;
                self.check_can_move(&migration).map(|()| Some(migration))
            }
        }
    }

    fn check_can_move(&self, migration: &Migration) -> Result<()> {
        let Migration { old, new, .. } = migration;
        let from = &old.location.host;
        let to = &new.location.host;
        Error::all(
            [from, to]
                .map(|host| self.obstacle(Some(host)))
                .into_iter()
                .flatten(),
        )?;
        if let Some(unknown) = self
            .cloudfront_unknown
            .clone()
            .filter(|_| from.access().or(to.access()).is_some())
        {
            return Err(unknown.into());
        }
        if to.is_own() && !from.is_own() {
            self.stack.name.check_fits_new_issuer()?;
        }
        let refuse =
            |problem: String, hint: &str| Err(Refusal::Impossible.because(problem).hint(hint));
        if old.location.issuer == new.location.issuer {
            let problem = format!(
                "the issuer would still be {}, and two hosts cannot share a URL",
                old.name()
            );
            return refuse(
                problem,
                "move to another URL first, and then back to this one",
            );
        }
        if let Some(folder) = to
            .folder()
            .filter(|it| Some(*it) == migration.old_aside().host.folder())
        {
            return refuse(
                format!("{folder} cannot hold the documents of both issuers"),
                "choose another prefix",
            );
        }
        if from.is_own()
            && !from.is_managed()
            && from.own_bucket() == to.own_bucket()
            && to.is_managed()
        {
            return refuse(
                format!(
                    "someone else's CDN serves {} from the stack's bucket, \
                     and a new bucket policy could shut it out",
                    old.name()
                ),
                "move to another bucket, with --bucket-namespace account-regional or --existing-bucket",
            );
        }
        if [old, new].iter().any(|side| {
            !tags::fits_value(&migration.mark_on(side))
                || !tags::fits_value(&format!("finish {}", side.options()))
        }) {
            return refuse(
                format!("the two hosts do not fit the mark {}", mark::MIGRATION),
                "choose a shorter URL or prefix, without ~ or %",
            );
        }
        if self.published(from).kids().is_empty() {
            DOCUMENTS
                .iter()
                .try_for_each(|name| self.document_at(from, name).known().map(drop))?;
            return refuse(
                format!("no key of {} can be found", old.name()),
                "repair the issuer first, with `credstrap recover --kubeconfig`",
            );
        }
        match &new.location.issuer {
            Some(issuer) if !to.is_managed() || new.location.alias().is_some() => {
                self.check_not_a_strangers(issuer, to.folder().filter(|_| !to.is_own()))
            }
            _ => Ok(()),
        }
    }

    /// During a migration, flags may name either host.
    pub fn choose_in(&self, migration: &Migration, main: &Side, asked: &HostOptions) -> Choice {
        let fits = |side: &Side| {
            self.fits(&side.location, asked) && (!asked.is_regional || side.options().is_regional)
        };
        let name = &self.stack.name;
        let old = migration.old.name();
        let new = migration.new.name();
        let third = (!fits(&migration.old) && !fits(&migration.new)).then(|| {
            Refusal::IssuerWouldChange
                .because(format!(
                    "{name} is moving from {old} to {new}, and the flags name a third host"
                ))
                .hint(MOVE)
        });
        let lost = main
            .location
            .issuer
            .as_ref()
            .filter(|_| main.is_registered)
            .and_then(|it| self.check_is_not_lost(it).err());
        let refusal = self.obstacle(Some(&main.location.host)).or(lost).or(third);
        Choice {
            location: Some(main.location.clone()).filter(|_| refusal.is_none()),
            issuer: main.location.issuer.clone(),
            refusal,
            warning: None,
        }
    }
}
