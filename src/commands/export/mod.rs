//! `export`: roles, or a whole stack, for a team that makes everything with its own tools. Only what
//! is about a live stack needs credentials.

pub mod live;

use crate::driver::Job;
use crate::driver::offline::describe;
use crate::resource::role::export;
use crate::resource::terraform;
use credstrap_core::model::error::{Error, Result};
use credstrap_core::model::host::HostOptions;
use credstrap_core::model::keys::local::{self, SigningKey};
use credstrap_core::model::spec::{Key, Settings, Spec, group};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Language {
    CloudFormation,
    Terraform,
}

pub fn run(job: Job, language: Language) -> Result<()> {
    check_workloads(&job.wanted.spec)?;
    let journal = job.journal.clone();
    let text = match (job.wanted.given_provider(), language) {
        (Some(_), _) => roles(job, language)?,
        (None, Language::Terraform) => whole_stack(job)?,
        (None, Language::CloudFormation) => {
            let problem =
                "--format cloudformation prints roles alone, and needs --identity-provider-arn";
            return Err(Error::usage(problem).hint("for the whole stack, use --format terraform"));
        }
    };
    journal.outcome().text = Some(text);
    Ok(())
}

fn roles(mut job: Job, language: Language) -> Result<String> {
    let spec = &mut job.wanted.spec;
    // One file serves every command, and each takes the part of it that it can reach.
    let is_for_the_issuer =
        |key: &&Key| key.is_in(group::ISSUER) && !key.is_in(group::ROLES) && spec.has(**key);
    if let Some(key) = Key::ALL
        .iter()
        .find(is_for_the_issuer)
        .filter(|_| spec.file.is_none())
    {
        let problem = format!(
            "--{} is for the issuer, and with --identity-provider-arn only roles are printed",
            key.flag()
        );
        return Err(Error::usage(problem).hint("leave one of the two out"));
    }
    spec.settings.existing_roles = false;
    let (desired, ..) = describe(&job, |state| state.settings.existing_roles = false)?;
    job.wanted.check_has_requests(desired.settings.platform())?;
    let roles: Vec<_> = desired.own_roles().cloned().collect();
    match language {
        Language::CloudFormation => export::cloudformation(&roles, &job.journal),
        Language::Terraform => Ok(terraform::of_roles(&roles, &job.journal)),
    }
}

fn whole_stack(mut job: Job) -> Result<String> {
    let recorded = job
        .read_state()?
        .recorded()
        .map(|state| state.settings)
        .unwrap_or_default();
    let wanted = &mut job.wanted;
    let settings = wanted.spec.applied_to(&recorded);
    wanted.check_has_requests(settings.platform())?;
    check_options(&wanted.spec, &settings, |key| match wanted.spec.has(key) {
        true => "leave it out".into(),
        false => format!("the state file has it; pass --unset {}", key.flag()),
    })?;
    wanted.key = match wanted.key.all_public() {
        [] => {
            let hint = "if the stack exists, pass --import, which takes its published keys. For a new one, \
                run create-key-pair first, or pass --public-key-file";
            return Err(local::no_public_key(&wanted.output).hint(hint));
        }
        keys => SigningKey::PublicOnly(keys.into()),
    };
    wanted.switches.is_export = true;

    let (desired, inventory, _) = describe(&job, |state| {
        state.account = terraform::ACCOUNT_STAND_IN.into()
    })?;
    desired
        .warnings
        .iter()
        .for_each(|warning| job.journal.warn(warning));
    let module = terraform::of_stack(
        &desired,
        &desired.in_aws(&job.wanted, &inventory.located()),
        None,
        &job.journal,
    )?;
    job.journal.advise(
        "Once that is applied, create-all with the same flags checks it and writes the manifests.",
    );
    Ok(module)
}

/// `settings` are those in force, with what state has recorded.
fn check_options(spec: &Spec, settings: &Settings, hint: impl Fn(Key) -> String) -> Result<()> {
    let ruled_out = [
        (
            Key::Escrow,
            settings.escrow_key,
            "the private key would be in the module, and in Terraform's state",
        ),
        (
            Key::KeysFromCluster,
            spec.inputs.keys_from_cluster,
            "an export reads no cluster; pass what `kubectl get --raw \
             /openid/v1/jwks` prints as --public-key-file",
        ),
        (
            Key::ExistingRoles,
            settings.existing_roles,
            "the module makes the roles",
        ),
        (
            Key::ExistingBucket,
            settings.existing_bucket.is_some(),
            "Terraform would overwrite any other issuer's documents there without a word",
        ),
        (
            Key::IssuerUrl,
            HostOptions::from_settings(settings).is_elsewhere(),
            "without --certificate-arn, others publish the documents",
        ),
    ];
    let problems =
        ruled_out
            .into_iter()
            .filter(|(_, is_set, _)| *is_set)
            .map(|(key, _, reason)| {
                Error::input(format!("--{} cannot be exported: {reason}", key.flag()))
                    .hint(hint(key))
            });
    Error::all(problems)
}

fn check_workloads(spec: &Spec) -> Result<()> {
    let problems = spec.workloads.iter().filter_map(|(account, workload)| {
        let key = workload
            .account_access
            .as_ref()
            .map(|_| "in-account")
            .or(workload.join.as_ref().map(|_| "join-role"))?;
        Some(
            Error::input(format!(
                "the workload {account} has {key}, which an export cannot hold"
            ))
            .hint("export a file without that workload"),
        )
    });
    Error::all(problems)
}
