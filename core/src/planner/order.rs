//! The order of a creating command's writes.
//!
//! ```text
//! bucket ∥ identity ─► distribution ─┬─► bucket policy ───────────┬─► deployed ─► check ─► provider ─► login ─► manifests
//!                                    ├─► key, escrow ─► documents ┘
//!                                    └─► roles
//! ```

use super::folder_move::{FolderMove, await_earlier_change};
use super::resource::{Listed, Resources};
use super::stage::{StageId, Stages};
use super::{Desired, Phase, Registration, Wanted, Watch, Work};
use crate::model::host::Located;
use crate::planner::resource::Resource;

impl Desired {
    /// Only the bucket and CloudFront's resources precede the deployment; the rest runs during it.
    pub(super) fn stages(
        &self,
        wanted: &Wanted,
        located: &Located<'_>,
        resources: &Resources,
    ) -> Stages {
        let mut stages = Stages::default();
        self.announce_migration(&mut stages, located, resources);
        stages.then_writes("End of the escrow", &[Phase::KeyRescue, Phase::EscrowEnd]);
        let bucket = stages.then_writes("Bucket", &[Phase::Bucket]);
        // Only the settings stand between a new public bucket and its policy.
        let read_ahead = (self.is_public() && !located.own.ownership.is_ours())
            .then(|| stages.add("", Work::ReadAhead(Phase::BucketPolicy), &[bucket]));
        stages.writes("Bucket settings", &[Phase::BucketSettings], &[bucket]);
        stages.then("", Work::SaveState);
        stages.then_writes(
            "CloudFront distribution",
            &[Phase::OriginAccess, Phase::Distribution],
        );
        let named = stages.then("", Work::SaveState);

        let policy = stages.writes(
            "Bucket policy",
            &[Phase::BucketPolicy, Phase::AfterPolicy],
            &Vec::from_iter(read_ahead.into_iter().chain([named])),
        );
        let documents = self.publish(&mut stages, located, named, policy);
        let mut ready = vec![stages.writes(
            "Hardening",
            &[Phase::Hardening, Phase::Switch],
            &[policy, documents],
        )];
        if let Some(registration) = self.registration(wanted, located, resources) {
            ready = vec![stages.add("", Work::Register(Box::new(registration)), &ready)];
        }

        self.add_role_stages(&mut stages, ready, named, policy);
        let written = stages.then_writes(
            "Other accounts",
            &[Phase::Provider, Phase::GuestProviders, Phase::GuestRoles],
        );
        let mut checked = vec![stages.then("", Work::LookAgain(self.watch()))];
        if let Some(login) = self.first_login(wanted, located) {
            checked.push(stages.add("A real login", Work::LogIn(Box::new(login)), &[written]));
        }
        checked.push(stages.writes("Permissions", &[Phase::NewPermissions], &[written]));
        stages.writes("", &[Phase::Release, Phase::Manifests], &checked);
        stages.then_writes(
            "Pruning",
            &[
                Phase::StaleManifests,
                Phase::Leaving,
                Phase::RemoveRoles,
                Phase::RemoveGuestRoles,
                Phase::RemoveGuestProviders,
                Phase::ForgetAccounts,
            ],
        );
        stages
    }

    /// `ready` ends with the provider, and `named` once the issuer's URL is known.
    fn add_role_stages(
        &self,
        stages: &mut Stages,
        mut ready: Vec<StageId>,
        named: StageId,
        policy: StageId,
    ) {
        const WHOLE: &[Phase] = &[Phase::Roles, Phase::NewPermissions];
        const WAITED: &str = "Roles that waited for the identity provider";
        let is_outside = self
            .location
            .as_ref()
            .is_some_and(|location| !location.host.is_own());
        if self.is_migrating || is_outside {
            // The roles' trust makes an issuer count as the stack's, so one that is outside has to
            // prove itself first.
            stages.writes("Roles", WHOLE, &ready);
        } else if self.is_public() {
            // An account's block on public buckets may yet force another issuer.
            ready.push(stages.add("Roles", Work::EarlyWrites(Phase::Roles), &[policy]));
            // No deployment hides the time of new roles' permissions, so the last checks do.
            stages.writes(WAITED, &[Phase::Roles], &ready);
        } else {
            stages.add("Roles", Work::EarlyWrites(Phase::Roles), &[named]);
            ready.push(stages.then("Permissions", Work::EarlyWrites(Phase::NewPermissions)));
            stages.writes(WAITED, WHOLE, &ready);
        }
    }

    fn is_public(&self) -> bool {
        self.location
            .as_ref()
            .is_some_and(|location| location.host.is_public())
    }

    /// Marks a migration, and has the old issuer make room if the new one needs its folder.
    fn announce_migration(
        &self,
        stages: &mut Stages,
        located: &Located<'_>,
        resources: &Resources,
    ) {
        let old = self.old_aside();
        if let Some(old) = &old {
            await_earlier_change(stages, located, old);
        }
        stages.then_writes(
            if self.migration.is_some() {
                "Marking the migration"
            } else {
                ""
            },
            &[Phase::Announcement],
        );
        if let Some(moving) = old.and_then(|old| FolderMove::new(located, &old)) {
            // A policy may let the old reader into the root alone. It is repaired first, unless it
            // waits for the new reader.
            let is_waiting = |it: &Listed| {
                matches!(it.resource, Resource::BucketPolicy(_)) && it.resource.is_waiting()
            };
            if !resources.0.iter().any(is_waiting) {
                stages.then_writes(
                    "Bucket policy",
                    &[Phase::BucketSettings, Phase::BucketPolicy],
                );
            }
            moving.add_stages(stages, self.settings.internal);
        }
    }

    fn publish(
        &self,
        stages: &mut Stages,
        located: &Located<'_>,
        named: StageId,
        policy: StageId,
    ) -> StageId {
        let mut before = vec![stages.writes("Signing key", &[Phase::Key, Phase::Escrow], &[named])];
        // Until the policy is there a document may be public by its ACL, which a write resets.
        if (self.is_public() || self.migration.is_some()) && located.own.ownership.is_ours() {
            before.push(policy);
        }
        stages.writes(
            "Discovery document and key set",
            &[Phase::RetiredKeys, Phase::Documents],
            &before,
        )
    }

    fn registration(
        &self,
        wanted: &Wanted,
        located: &Located<'_>,
        resources: &Resources,
    ) -> Option<Registration> {
        let location = self.location.clone()?;
        let listed = resources.0.iter().find_map(|listed| match listed.main()? {
            Resource::Distribution(distribution) => distribution.id.clone(),
            _ => None,
        });
        let serving = self
            .issuer()
            .and_then(|issuer| located.distribution_of(issuer));
        let distribution = listed.or(serving.map(|live| live.id.clone()));
        let is_new = self
            .issuer()
            .is_none_or(|issuer| located.provider(issuer).is_absent());
        let has_alias = location.alias().is_some();
        Some(Registration {
            needs_proof: if has_alias {
                is_new || distribution.is_none()
            } else {
                is_new && !location.host.is_managed()
            },
            may_skip_the_wait: wanted.switches.no_wait && !has_alias && self.guests.is_empty(),
            is_internal: self.settings.internal,
            is_migrating: self.migration.is_some(),
            keys: located.key_change_for(
                self.migration.as_ref(),
                &location.host,
                &self.key_change(wanted),
            ),
            output: wanted.output.clone(),
            watch: self.watch(),
            distribution,
            location,
        })
    }

    fn watch(&self) -> Watch {
        let folder = self
            .location
            .as_ref()
            .and_then(|location| location.host.folder());
        Watch {
            folder: folder.cloned(),
            new_roles: self.location.is_none(),
        }
    }
}
