//! The stack file of a live stack.

use std::collections::BTreeSet;

use super::{Job, observe};
use crate::config::file;
use crate::model::Setting;
use crate::model::documents::DOCUMENTS;
use crate::model::error::{Error, Result};
use crate::model::inventory::Inventory;
use crate::model::names::role::workload_spellings;
use crate::model::names::{AccessKind, IamPath, PolicyArn, ServiceAccount};
use crate::model::policy::Policy;
use crate::model::policy::entry::Statement;
use crate::model::spec::extra::Extra;
use crate::model::spec::{Inputs, Spec, Workload};
use crate::model::tags::{self, Owner, Tags};
use crate::planner::resource::role::{EXTRA_POLICY, RoleFacts};
use crate::planner::resource::{OBJECT_TAG_LIMIT, Resources, Role};
use crate::planner::{Desired, Goal, Switches, resolve};
use crate::system::Journal;

pub async fn run(given: Spec, journal: &Journal) -> Result<()> {
    // A file only names the stack here.
    let spec = Spec {
        inputs: Inputs {
            requests: Vec::new(),
            public_key_file: None,
            ..given.inputs
        },
        ..Spec::default()
    };
    let job = &Job::new(
        spec,
        Goal::Verify,
        Switches {
            aws_only: true,
            ..Switches::default()
        },
        journal,
    )
    .await?;
    let view = job
        .journal
        .stage("Reading AWS", observe::open(job, &job.read_state()?))
        .await?;
    let (inventory, desired) = (&view.inventory, resolve(&job.wanted, &view.inventory));
    let located = &inventory.located();
    located
        .obstacle(located.location().as_ref().map(|location| &location.host))
        .filter(|_| !desired.is_add_on)
        .map_or(Ok(()), Err)?;
    if located.location().is_none() && inventory.our_roles().count() == 0 && !desired.is_add_on {
        return Err(
            Error::refused(format!("there is no stack {}", job.wanted.stack.name))
                .hint("`credstrap list` shows the stacks"),
        );
    }
    // A file that lacks what could not be read would take it away.
    inventory.check_roles_are_readable()?;
    Error::all(desired.problems.clone())?;

    let mut spec = Spec {
        settings: desired.settings.clone(),
        ..Spec::default()
    };
    let (inputs, settings) = (&mut spec.inputs, &mut spec.settings);
    (inputs.name, inputs.region) = (
        Some(job.wanted.stack.name.clone()),
        Some(job.wanted.stack.region.clone()),
    );
    (inputs.account, inputs.profile) = (
        view.aws.account.parse().ok(),
        job.wanted.spec.inputs.profile.clone(),
    );
    inputs.provider = desired
        .provider
        .as_ref()
        .filter(|_| desired.is_add_on)
        .cloned();
    settings
        .origin_access
        .take_if(|kind| *kind == AccessKind::Identity);
    settings.escrow_key &= !inventory.escrow.is_absent();
    let secret = if settings.escrow_key {
        inventory.escrow.known()?
    } else {
        None
    };
    settings.kms_key_id = secret.and_then(|secret| secret.kms_key.clone());
    settings
        .kms_key_id
        .take_if(|key| key.ends_with("alias/aws/secretsmanager"));
    settings.tags = tags_on_everything(inventory, &desired);
    if inventory.our_roles().count() > 0 {
        settings.permissions_boundary = inventory
            .shared_by_roles(|role| role.boundary.clone())
            .flatten();
        settings.iam_path = settings.iam_path.take().or(inventory
            .shared_by_roles(|role| role.summary.arn.path())
            .and_then(|it| it.parse().ok()));
    }
    settings
        .iam_path
        .take_if(|path| *path == IamPath::default());
    let trusting = inventory
        .roles
        .values()
        .filter_map(|fact| fact.present())
        .filter(|role| {
            tags::owner(&role.tags, &job.wanted.stack.name) == Owner::Nobody
                && desired
                    .provider
                    .as_ref()
                    .is_some_and(|provider| role.summary.providers.contains(provider))
        });
    for summary in trusting
        .map(|role| &role.summary)
        .filter(|_| !desired.settings.existing_roles)
    {
        if let Some(secret) = summary.secret.clone() {
            settings
                .role_arns
                .entry(secret)
                .or_insert_with(|| summary.arn.clone());
        }
    }
    let owned: Vec<_> = desired
        .roles
        .iter()
        .filter_map(|it| Some((it.secret.as_ref()?, it.own()?)))
        .collect();
    // Wanting none of their policies makes a run read them all.
    let mut stripped = Resources::default();
    for role in desired.own_roles() {
        let policy = role.workload.as_ref().map(|_| Policy::default());
        stripped.add(Role {
            policy,
            extra: Setting::Clear,
            ..role.clone()
        });
    }
    let inventory = &view.completed(&stripped, None).await?;
    let extras = owned
        .iter()
        .map(|(_, role)| extra_of(inventory, role))
        .collect::<Result<Vec<_>>>()?;
    let extras = owned
        .iter()
        .map(|(secret, _)| secret.to_string())
        .zip(extras);
    settings.extra_permissions = extras
        .filter(|(_, extra)| *extra != Extra::default())
        .collect();

    for (account, role) in desired
        .own_roles()
        .filter_map(|role| Some((role.workload.clone()?, role)))
    {
        let workload = workload_of(inventory, role, &account)?;
        if workload.policy.statements().is_empty() && workload.managed.is_empty() {
            job.journal.warn(format!(
                "the role of {account} has no policy of credstrap's, so that workload is left out"
            ));
        } else {
            spec.workloads.insert(account, workload);
        }
    }
    let reminder =
        "# AWS cannot tell these:\n# credentials-requests-dir: requests\n# output-dir: out\n";
    job.journal
        .outcome()
        .set_provider(desired.provider.as_ref());
    job.journal.outcome().text = Some(file::write(&spec)? + reminder);
    Ok(())
}

/// A tag that a scanner put on every resource but the documents is not the stack's.
fn tags_on_everything(inventory: &Inventory, desired: &Desired) -> Tags {
    let located = inventory.located();
    let documents = desired
        .location
        .iter()
        .flat_map(|location| DOCUMENTS.map(|name| located.document_at(&location.host, name)));
    let with_room: Vec<_> = documents
        .filter_map(|fact| fact.present()?.tags.present())
        .filter(|tags| tags.len() < OBJECT_TAG_LIMIT)
        .collect();
    let common = desired
        .tagging
        .inherited
        .iter()
        .filter(|(key, value)| with_room.iter().all(|tags| tags.get(*key) == Some(*value)));
    let known = located
        .tag_sets()
        .flatten()
        .filter(|(key, _)| desired.settings.tags.contains_key(*key));
    let mut tags = Tags::new();
    for (key, value) in common.chain(known) {
        tags.entry(key.clone()).or_insert_with(|| value.clone());
    }
    tags
}

fn extra_of(inventory: &Inventory, role: &Role) -> Result<Extra> {
    let live = RoleFacts::of(inventory, role.name());
    live.other_policies.known()?;

    let statements = live
        .extra_policy()
        .map(|policy| policy.statements())
        .unwrap_or_default()
        .iter()
        .map(Statement::from_iam);
    let statement_entries = statements.collect::<Option<_>>().ok_or_else(|| {
        Error::refused(format!(
            "the policy {} of {} has NotAction or NotResource, which a stack file cannot hold",
            EXTRA_POLICY,
            role.name()
        ))
        .hint("move those statements into a policy of another name")
    })?;
    Ok(Extra {
        statement_entries,
        managed_policy_arns: attached_by_us(role, &live)?,
    })
}

fn workload_of(inventory: &Inventory, role: &Role, account: &ServiceAccount) -> Result<Workload> {
    let (live, [usual, _]) = (
        RoleFacts::of(inventory, role.name()),
        workload_spellings(&role.stack, account),
    );
    Ok(Workload {
        policy: live.policy.known()?.cloned().unwrap_or_default(),
        managed: attached_by_us(role, &live)?,
        role_name: role.name().parse().ok().filter(|_| role.name() != usual),
    })
}

/// The attachments are listed only if state or the mark says that credstrap made some.
fn attached_by_us(role: &Role, live: &RoleFacts<'_>) -> Result<BTreeSet<PolicyArn>> {
    if live.attached.is_unasked() {
        return Ok(BTreeSet::new());
    }
    Ok(live
        .attached
        .known()?
        .map(|attached| &role.attached_by_us(live) & attached)
        .unwrap_or_default())
}
