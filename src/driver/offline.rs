//! A stack as it would be in an empty account, which takes no credentials, and the dry run that
//! writes that down.

use std::path::Path;

use super::key_pair::complete_key_files;
use crate::driver::Job;
use crate::inventory::{neighbours, output};
use crate::platform::manifest_files;
use crate::resource;
use crate::system::{clock, files};
use credstrap_core::model::change::{Action, Change, Place};
use credstrap_core::model::error::{Error, Result};
use credstrap_core::model::host::HostOptions;
use credstrap_core::model::inventory::{Inventory, SearchHints};
use credstrap_core::model::keys::local::SigningKey;
use credstrap_core::model::manifests;
use credstrap_core::model::names::{ISSUER_URL_PLACEHOLDER, Platform, ProviderArn};
use credstrap_core::model::spec::State;
use credstrap_core::planner::resource::file;
use credstrap_core::planner::resource::role::RoleFacts;
use credstrap_core::planner::{Assigned, Desired, resolve};

/// Refuses what a real run would, as far as that can be known. The account is `None` if it is not
/// known.
pub fn describe(
    job: &Job,
    edit: impl FnOnce(&mut State),
) -> Result<(Desired, Inventory, Option<String>)> {
    let recorded = job.read_state()?.recorded();
    let account = job
        .wanted
        .given_provider()
        .map(|arn| arn.account.clone())
        .or(recorded.as_ref().map(|state| state.account.clone()));
    account
        .iter()
        .try_for_each(|account| job.wanted.spec.check_account(account))?;
    let account = account.or(job
        .wanted
        .spec
        .inputs
        .account
        .as_ref()
        .map(ToString::to_string));
    let mut state = recorded.unwrap_or_else(|| State::new(&job.wanted.stack, ""));
    state.account = job
        .wanted
        .given_provider()
        .cloned()
        .unwrap_or_else(ProviderArn::pending)
        .account;
    edit(&mut state);
    let host = HostOptions::from_settings(&job.wanted.spec.applied_to(&state.settings));
    // The account shows in an account-regional name.
    state.account = account
        .clone()
        .filter(|_| host.is_regional)
        .unwrap_or(state.account);
    let hints = SearchHints {
        host,
        output: Some(job.wanted.output.clone()),
        ..SearchHints::default()
    };
    let mut inventory = Inventory {
        is_offline: true,
        hints,
        ..Inventory::of_empty_account(&job.wanted.stack, state, clock::now())
    };
    output::read_retired_keys(&mut inventory);
    output::read_manifests(&mut inventory, &job.wanted);
    inventory.neighbours = neighbours::offline(&job.wanted, &inventory);
    let desired = resolve(&job.wanted, &inventory);
    let too_large = desired
        .own_roles()
        .filter_map(|role| role.check_policy_size(&RoleFacts::NONE).err());
    Error::all(desired.problems.iter().cloned().chain(too_large))?;
    Ok((desired, inventory, account))
}

/// Writes input files for `aws … --cli-input-json`.
pub async fn dry_run(job: &Job) -> Result<()> {
    let journal = &job.journal;
    let output = &job.wanted.output;
    journal.expect_changes();
    let (mut desired, inventory, _) = describe(job, |_| ())?;
    job.wanted.check_has_requests(desired.settings.platform())?;
    desired
        .warnings
        .iter()
        .for_each(|warning| journal.warn(warning));
    if desired.location.is_some() {
        desired.key = SigningKey::PublicOnly(
            complete_key_files(
                output,
                &job.wanted.key,
                desired.settings.platform(),
                journal,
            )
            .await?,
        );
    }
    let located = inventory.located();
    let fill =
        |text: String| text.replace(&ProviderArn::pending().account, "<enter_account_id_here>");
    for (name, content) in resource::render(&desired.in_aws(&job.wanted, &located)) {
        let path = output.join(&name);
        let content = fill(format!("{content:#}\n"));
        let action = match std::fs::read(&path) {
            Ok(present) if present == content.as_bytes() => Action::Unchanged,
            Ok(_) => Action::Update,
            Err(_) => Action::Create,
        };
        files::write(&path, &content)?;
        journal.did(Change::new(action, format!("file {name}")).at(Place::File));
    }
    // A placeholder must never replace a real manifest.
    let save_if_missing = |path: &Path, content: String| -> Result<()> {
        if !files::exists(path)? {
            files::write_new(path, &manifests::broken_if_unfilled(content))?;
            journal.did(Change::new(Action::Create, file::manifest_label(path)).at(Place::File));
        }
        Ok(())
    };
    if desired.location.is_some() {
        for file in desired.issuer_files(&job.wanted, &located) {
            save_if_missing(&file.path, file.text()?.unwrap_or_default())?;
        }
    }
    if desired.location.is_some() && desired.settings.platform() == Platform::OpenShift {
        let issuer = fill(
            desired
                .issuer()
                .map_or(ISSUER_URL_PLACEHOLDER.into(), ToString::to_string),
        );
        let path = manifests::authentication_path(output);
        save_if_missing(&path, manifests::authentication(&issuer))?;
        // Offline, a distribution's domain is known only from state.
        let recorded = desired
            .state
            .resources
            .provider
            .as_ref()
            .filter(|_| desired.issuer().is_none());
        let is_ours = |named: &String| {
            *named == issuer || recorded.is_some_and(|it| it.issuer.to_string() == *named)
        };
        if let Some(named) = manifest_files::issuer_in(output)
            .ok()
            .flatten()
            .filter(|named| !is_ours(named))
        {
            journal.warn(format!(
                "{} is kept, and names the issuer {named}, not {issuer}",
                path.display()
            ));
        }
    }
    for request in job.wanted.active_requests() {
        let arn = desired
            .settings
            .role_arns
            .get(&request.secret)
            .map_or("<enter_role_arn_here>", |arn| arn);
        save_if_missing(
            &manifests::secret_path(output, &request.secret),
            manifests::secret(request, arn),
        )?;
    }
    for account in desired.roles.iter().flat_map(Assigned::service_accounts) {
        save_if_missing(
            &output.join(manifests::service_account_file(&account)),
            manifests::service_account(&account, "<enter_role_arn_here>"),
        )?;
    }
    journal.note(format!(
        "Dry run: nothing was sent to AWS. The files are in {}; fill in each <enter_…_here>.",
        output.display()
    ));
    Ok(())
}
