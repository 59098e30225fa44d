//! The exports that read a stack from AWS. They write nothing, and need no state and no key.

use super::{check_options, check_workloads};
use crate::commands::describe;
use crate::driver::job::Job;
use crate::driver::observe;
use crate::inventory::Reader;
use crate::resource::terraform;
use credstrap_core::model::error::{Error, Result};
use credstrap_core::model::manifests;
use credstrap_core::model::refusal::Refusal;
use credstrap_core::model::spec::Key;
use credstrap_core::planner::adoption::Adoption;
use credstrap_core::planner::{Blueprint, Goal, OnExported, resolve};
use std::collections::BTreeMap;

/// The module of the stack as it is, with the given options on top, and blocks that import it.
pub async fn module(mut job: Job) -> Result<()> {
    let journal = job.journal.clone();
    if job.wanted.given_provider().is_some() {
        return Err(only_roles());
    }
    let described = journal
        .stage(
            "Reading AWS",
            describe::live(job.wanted.spec.inputs.clone(), None, &journal),
        )
        .await?;
    if described.desired.is_add_on {
        return Err(only_roles());
    }
    let wanted = &mut job.wanted;
    wanted.stack.region = described.spec.inputs.region.clone().unwrap_or_default();
    wanted.spec.take_from_live(described.spec);
    if wanted.requests.is_none() {
        // The roles keep what they have.
        wanted.goal = Goal::Verify;
    }
    check_workloads(&wanted.spec)?;
    check_options(&wanted.spec, &wanted.spec.settings, |key| match key {
        Key::Escrow => "first end the escrow, with `create-all --unset escrow-key`".into(),
        _ => "Terraform cannot take over a stack that has this".into(),
    })?;

    let mut view = observe::open(&job, &job.read_state()?).await?;
    let reader = Reader::new(&view.memory, view.inventory);
    reader.for_findings().await?;
    view.inventory = reader.finish();
    let mut desired = resolve(&job.wanted, &view.inventory);
    // Roles that no request names any more go into the module as they are.
    desired
        .warnings
        .retain(|warning| !warning.contains("--prune"));
    let blueprint = Blueprint {
        on_exported: OnExported::Write,
        ..desired.blueprint(&job.wanted, &view.inventory)
    };
    let resources = blueprint.resources.clone();
    let (plan, inventory) = view.plan(blueprint, None).await?;

    let adoption = Adoption::of(&job.wanted, &desired, &plan, &inventory)?;
    adoption
        .warnings
        .iter()
        .for_each(|warning| journal.warn(warning));
    let text = terraform::of_stack(&desired, &resources, Some(&adoption), &journal)?;
    journal.outcome().text = Some(text);
    journal.advise(
        "Put that into a root module. Its plan should import and update, and replace nothing.",
    );
    Ok(())
}

fn only_roles() -> Error {
    Error::input("--import is for a stack with an issuer of its own, and this one is roles alone")
        .hint("export them with --identity-provider-arn, and import each role by its name")
}

/// The Secrets and the ServiceAccounts, in an order that does not change.
pub async fn manifests(mut job: Job) -> Result<()> {
    let journal = job.journal.clone();
    let view = journal
        .stage("Reading AWS", observe::in_any_region(&mut job))
        .await?;
    let inventory = &view.inventory;
    inventory.check_roles_are_readable()?;
    let desired = resolve(&job.wanted, inventory);
    Error::all(desired.problems.clone())?;
    if job.wanted.requests.is_none() && desired.roles.iter().any(|role| role.workload.is_none()) {
        let problem = "a Secret depends on its request, so --release-image or \
             --credentials-requests-dir is needed";
        return Err(Error::usage(problem));
    }
    for (desired, inventory) in desired.in_each_account().zip(inventory.in_each_account()) {
        let missing = desired
            .own_roles()
            .filter(|role| !inventory.is_our_role(role.name()));
        Error::all(missing.map(|role| {
            Refusal::Missing
                .because(format!("the stack has no role {}", role.name()))
                .hint("run create-all first")
        }))?;
    }
    // A tool that syncs the stream deletes what is missing from it.
    Error::all(inventory.located().failed_reads().iter().map(Error::from))?;

    let requests = job.wanted.active_requests().iter().zip(&desired.roles);
    let secrets: BTreeMap<_, _> = requests
        .map(|(it, role)| (&it.secret, manifests::secret(it, role.arn())))
        .collect();
    let mut accounts = BTreeMap::new();
    for role in desired.all_roles() {
        accounts.extend(role.service_accounts().map(|it| (it, role.arn().clone())));
    }
    accounts.extend(inventory.service_accounts_with_roles());
    if secrets.is_empty() && accounts.is_empty() {
        let problem = format!(
            "{} has no role, so there is no manifest",
            inventory.stack.name
        );
        return Err(Refusal::Missing
            .because(problem)
            .hint("check --name; `credstrap list` shows the stacks"));
    }
    let accounts = accounts
        .iter()
        .map(|(account, arn)| manifests::service_account(account, arn));
    let documents = secrets.into_values().chain(accounts);
    journal.outcome().text = Some(
        documents
            .map(|text| format!("---\n{}\n", text.trim_end()))
            .collect(),
    );
    Ok(())
}
