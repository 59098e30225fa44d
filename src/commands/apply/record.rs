//! What a run records in state.

use super::{Prepared, Run};
use crate::commands::desired::Assigned;
use crate::model::names::{AccessRef, BucketRef};
use crate::model::spec::{RoleRecord, State};
use crate::resource::role::{self, Written};
use crate::resource::{Phase, bucket, provider};

impl Run<'_> {
    /// State, with all that the run has found or made so far.
    pub(super) fn state(&self) -> State {
        let Prepared { desired, parts, view, live_roles, .. } = self.prepared;
        let mut state = desired.state.clone();
        let resources = &mut state.resources;
        let is_done = |label: &str| self.plan.step(label).is_some_and(|step| step.is_done());
        if let Some(location) = &desired.location {
            let is_made = |bucket: &&BucketRef| {
                self.plan.step(&bucket::label(bucket)).is_some_and(|step| !step.is_due(Phase::Bucket))
            };
            let exists = desired.issuer().is_some_and(|it| view.inventory.located().provider(it).present().is_some());
            let distribution = parts.distribution.as_ref();
            resources.bucket = location.host.folder().map(|it| &it.bucket).filter(is_made).map(|it| it.name.clone());
            resources.origin_access =
                distribution.and_then(|it| Some(AccessRef { kind: it.access_kind, id: it.access_id.get()?.clone() }));
            resources.distribution = distribution.and_then(|it| it.id.get().cloned());
            resources.provider = desired.provider.get().filter(|_| exists || is_done(provider::LABEL)).cloned();
            resources.other_issuer = desired.other_provider().map(|arn| arn.issuer);
            resources.escrow =
                parts.escrow_arn.get().cloned().or(resources.escrow.take()).filter(|_| desired.settings.escrow_key);
        }
        for stale in desired.stale_roles.iter().filter(|it| is_done(&role::label(it.summary.name()))) {
            resources.roles.retain(|_, record| record.arn != stale.summary.arn);
        }
        let mut live_roles = live_roles.iter();
        for assigned in &desired.roles {
            let written = match assigned.own().and_then(|role| Some((role, live_roles.next()?))) {
                None => Written::default(),
                Some((role, live)) if is_done(&role::label(role.name())) => role.written_after(live),
                // Recorded before they are made: nothing else tells our attachments from other people's.
                Some((role, _)) if !role.managed_policies().is_empty() => {
                    Written { attached: &role.written.attached | &role.managed_policies(), ..role.written.clone() }
                }
                Some(_) => continue,
            };
            resources.roles.extend(assigned.secret.clone().map(|secret| (secret, record(assigned, written))));
        }
        state
    }
}

fn record(assigned: &Assigned, Written { policy_digest, extra_digest, attached }: Written) -> RoleRecord {
    let (arn, subjects) = (assigned.arn().clone(), assigned.subjects().to_vec());
    RoleRecord { arn, subjects, supplied: assigned.own().is_none(), policy_digest, extra_digest, attached }
}
