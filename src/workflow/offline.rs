//! The commands that need no credentials: a dry run, `export` and `permissions`. Each describes the stack as it
//! would be in an empty account.

use std::path::Path;

use super::converge::complete_key_files;
use super::desired::{AnyRole, Desired};
use super::observe::{Observed, wish};
use super::resolve::resolve;
use super::{Goal, Job};
use crate::base::error::{Error, Result};
use crate::base::keys::local::SigningKey;
use crate::base::names::{ISSUER_URL_PLACEHOLDER, ProviderArn, RoleArn, role};
use crate::base::outcome::{Action, Change, Place};
use crate::base::policy::Policy;
use crate::base::{Setting, files};
use crate::host;
use crate::platform::manifests;
use crate::resource::escrow::Escrow;
use crate::resource::role::{Extra, Live, Role, export};
use crate::resource::supplied_role::SuppliedRole;
use crate::resource::{Permission, Scope, allow, anything, file, kms};
use crate::spec::{Key, State};

#[derive(Clone, Copy)]
pub enum Language {
    CloudFormation,
    Terraform,
}

/// Refuses what a real run would, as far as that can be known. The account is `None` if it is not known.
fn describe(job: &Job, edit: impl FnOnce(&mut State)) -> Result<(Desired, Observed, Option<String>)> {
    let recorded = job.read_state()?.recorded();
    let account =
        job.given_provider().map(|arn| arn.account.clone()).or(recorded.as_ref().map(|state| state.account.clone()));
    account.iter().try_for_each(|account| job.spec.check_account(account))?;
    let account = account.or(job.spec.inputs.account.as_ref().map(ToString::to_string));
    let mut state = recorded.unwrap_or_else(|| State::new(&job.stack, ""));
    state.account = job.given_provider().cloned().unwrap_or_else(ProviderArn::pending).account;
    edit(&mut state);
    let mut observed = Observed::offline(&job.stack);
    if wish(&job.spec.applied_to(&state.settings)).is_regional {
        observed.located.bucket =
            job.stack.regional_bucket(account.as_ref().unwrap_or(&ProviderArn::pending().account));
    }
    let desired = resolve(job, state, &observed);
    let too_large = desired.own_roles().filter_map(|role| role.check_policy_size(&Live::default()).err());
    Error::all(desired.problems.iter().cloned().chain(too_large))?;
    Ok((desired, observed, account))
}

/// Writes input files for `aws … --cli-input-json`.
pub async fn dry_run(job: &Job) -> Result<()> {
    let (journal, output) = (&job.journal, &job.output);
    journal.expect_changes();
    let (mut desired, observed, _) = describe(job, |_| ())?;
    if desired.home.is_some() {
        desired.key = SigningKey::PublicOnly(complete_key_files(output, &job.key, journal).await?);
    }
    let parts = desired.in_aws(job, &observed);
    let fill = |text: String| {
        text.replace(&format!("-oidc-{}-", ProviderArn::pending().account), "-oidc-<enter_account_id_here>-")
    };
    for (name, content) in parts.resources.render() {
        let (path, content) = (output.join(&name), fill(format!("{content:#}\n")));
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
            files::write_new(path, &content)?;
            journal.did(Change::new(Action::Create, file::label(path)).at(Place::File));
        }
        Ok(())
    };
    if desired.home.is_some() {
        for file in desired.issuer_files(job, &observed, &parts) {
            save_if_missing(&file.path, (file.content)()?.unwrap_or_default())?;
        }
        let issuer = fill(desired.issuer().map_or(ISSUER_URL_PLACEHOLDER.into(), ToString::to_string));
        let path = manifests::authentication_path(output);
        save_if_missing(&path, manifests::authentication(&issuer))?;
        // Offline, a distribution's domain is known only from state.
        let recorded = desired.state.resources.provider.as_ref().filter(|_| desired.issuer().is_none());
        let is_ours = |named: &String| *named == issuer || recorded.is_some_and(|it| it.issuer.to_string() == *named);
        if let Some(named) = manifests::issuer_in(output).ok().flatten().filter(|named| !is_ours(named)) {
            journal.warn(format!("{} is kept, and names the issuer {named}, not {issuer}", path.display()));
        }
    }
    for request in job.active_requests() {
        let arn = desired.settings.role_arns.get(&request.secret).map_or("<enter_role_arn_here>", |arn| arn);
        save_if_missing(&manifests::secret_path(output, &request.secret), manifests::secret(request, arn))?;
    }
    journal.note(format!(
        "Dry run: nothing was sent to AWS. The files are in {}; fill in each <enter_…_here>.",
        output.display()
    ));
    Ok(())
}

pub fn export(mut job: Job, language: Language) -> Result<()> {
    job.spec.settings.existing_roles = false;
    let (desired, ..) = describe(&job, |state| state.settings.existing_roles = false)?;
    let roles: Vec<_> = desired.own_roles().cloned().collect();
    let text = match language {
        Language::CloudFormation => export::cloudformation(&roles, &job.journal)?,
        Language::Terraform => export::terraform(&roles, &job.journal),
    };
    job.journal.outcome().text = Some(text);
    Ok(())
}

/// The least policy for create, rerun, repair, verify and delete with these options; or for `plan --aws-only`.
pub fn permissions(mut job: Job, is_read_only: bool) -> Result<()> {
    // The policy is to serve any release's requests, and whatever key a run has.
    (job.requests, job.key, job.goal) = (None, SigningKey::NotMade, Goal::Everything);
    let (mut desired, observed, account) = describe(&job, |_| ())?;
    let removes_tags = job.spec.unsets(Key::Tag) || job.spec.unsets(Key::Escrow);
    let scope = Scope {
        region: job.stack.region.clone(),
        account: account.unwrap_or("*".into()),
        removes_tags,
        removes_marks: Key::MARKED.iter().any(|(key, _)| job.spec.unsets(*key)),
    };
    desired.roles =
        any_roles(&job, &desired, &scope).map(|role| super::desired::Assigned { secret: None, role }).collect();
    let mut parts = desired.in_aws(&job, &observed);
    if job.spec.unsets(Key::Escrow) {
        let (stack, tagging) = (job.stack.name.clone(), desired.tagging.clone());
        let (key, arn) = (None, Default::default());
        parts.resources.add(Escrow { stack, key, replaces: None, kms_key: Setting::Keep, tagging, arn });
    }
    let mut needed: Vec<_> = parts.resources.permissions(&scope).collect();
    needed.push(allow("FindRoles", "iam", "ListRoles", anything()));
    needed.extend(match job.given_provider() {
        Some(provider) => vec![allow("ReadProviders", "iam", "GetOpenIDConnectProvider", [provider.to_string()])],
        None => host::discovery_permissions(&job.stack, &scope),
    });
    if job.spec.unsets(Key::Escrow) || job.spec.unsets(Key::KmsKeyId) {
        needed.push(kms::permission_to_read(&scope, &job.stack.name));
    }
    if is_read_only {
        needed = needed.into_iter().map(Permission::read_only).collect();
    }
    let text = Policy::of(Permission::statements(needed)).to_string();
    let text = text.replace(&format!("-oidc-{}-", ProviderArn::pending().account), "-oidc-*-");
    job.journal.outcome().policy = Some(Policy::parse(&text).to_json());
    Ok(())
}

/// Roles that stand for all that these settings may make or use.
fn any_roles(job: &Job, desired: &Desired, scope: &Scope) -> impl Iterator<Item = AnyRole> {
    let (stack, settings) = (&job.stack.name, &desired.settings);
    let any_at =
        |path: &str| RoleArn::new(scope.region.partition(), &scope.account, path, &format!("{}*", role::prefix(stack)));
    let managed = settings.extra_permissions.values().flat_map(|extra| extra.managed_policy_arns.clone()).collect();
    let own = Role {
        boundary: Setting::new(settings.permissions_boundary.clone(), job.spec.unsets(Key::Boundary)),
        extra: Setting::Set(Extra { managed, ..Extra::default() }),
        ..Role::new(stack.clone(), any_at(&settings.iam_path.clone().unwrap_or_default()), desired.tagging.clone())
    };
    let supplied = |arn| SuppliedRole {
        arn,
        purpose: String::new(),
        trust: None,
        provider: ProviderArn::pending(),
        subjects: Vec::new(),
        audience: settings.platform().audience(),
        policy: None,
        skips_check: settings.skip_role_check,
    };
    let existing = ["/", "/*/"].map(any_at).into_iter().filter(|_| settings.existing_roles);
    let supplied: Vec<_> = settings
        .role_arns
        .values()
        .cloned()
        .chain(existing)
        .map(|arn| AnyRole::Supplied(supplied(arn).into()))
        .collect();
    (!settings.existing_roles).then_some(AnyRole::Own(own.into())).into_iter().chain(supplied)
}
