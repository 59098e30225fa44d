//! The manifests of another stack that still exists, which a mistyped `--name` would replace.

use std::collections::BTreeSet;

use super::Job;
use super::converge::Prepared;
use crate::config::Store;
use crate::platform::manifest_files;
use crate::resource::provider;
use crate::resource::role::read;
use crate::system::files;
use credstrap_core::model::error::{Error, Result};
use credstrap_core::model::names::{Issuer, RoleArn};
use credstrap_core::model::spec::State;
use credstrap_core::model::tags::{self, Tags};
use credstrap_core::model::{Fact, join, manifests, shell_word, short_digest};

pub async fn save_other_stacks(job: &Job, prepared: &Prepared) -> Result<()> {
    let owners = owners_of_replaced(job, prepared).await?;
    if owners.is_empty() {
        return Ok(());
    }
    let directory = manifests::directory(&job.wanted.output);
    let paths = files::yaml_in(&directory)
        .map_err(|cause| Error::io("read the directory", &directory, cause))?;
    let texts: Vec<_> = paths
        .iter()
        .map(|path| files::read_text(path))
        .collect::<Result<_>>()?;
    let copy = job.wanted.output.join(format!(
        "recovered-manifests-{}",
        short_digest(texts.concat())
    ));
    for (path, text) in paths.iter().zip(&texts) {
        files::write(&copy.join(path.file_name().unwrap_or_default()), text)?;
    }
    job.journal.warn(format!(
        "this run for {} replaces manifests of the stack {}, \
         which still exists; they are saved in {}. Check --name and --output-dir",
        job.wanted.stack.name,
        join(owners),
        shell_word(copy)
    ));
    Ok(())
}

async fn owners_of_replaced(
    job: &Job,
    Prepared { desired, view, .. }: &Prepared,
) -> Result<BTreeSet<String>> {
    let aws = &view.memory;
    let output = &job.wanted.output;
    let name = &job.wanted.stack.name;
    let states = Store::all_in(output);
    // What these credentials cannot see may well exist, and then only a state file can name its
    // stack.
    let owners =
        |live: Fact<Tags>, records: &dyn Fn(&State) -> bool, unknown: String| -> Vec<String> {
            let recorded = states.iter().find(|state| records(state));
            let owners: Vec<_> = match (live, recorded) {
                (Fact::Present(tags), _) if tags::owners(&tags).next().is_some() => {
                    tags::owners(&tags).collect()
                }
                (Fact::Absent, Some(state)) if state.account == aws.account => Vec::new(),
                (_, Some(state)) => vec![state.name.clone()],
                (Fact::Unknown(_), None) => return vec![unknown],
                _ => Vec::new(),
            };
            owners
                .iter()
                .filter(|owner| *owner != name)
                .map(ToString::to_string)
                .collect()
        };
    let mut all = BTreeSet::new();
    let named = manifest_files::issuer_in(output)
        .ok()
        .flatten()
        .and_then(|text| text.parse::<Issuer>().ok());
    if let Some(named) =
        named.filter(|named| desired.location.is_some() && desired.issuer() != Some(named))
    {
        let records = |state: &State| {
            state
                .resources
                .provider
                .as_ref()
                .is_some_and(|arn| arn.issuer == named)
        };
        all.extend(owners(
            provider::read(aws, &named).await?.map(|live| live.tags),
            &records,
            format!("at {named}"),
        ));
    }
    for (request, assigned) in job.wanted.active_requests().iter().zip(&desired.roles) {
        let credentials = manifest_files::credentials_in(output, &request.secret)
            .ok()
            .flatten()
            .unwrap_or_default();
        let Some(named) =
            manifests::role_in(&credentials).filter(|named: &RoleArn| named != assigned.arn())
        else {
            continue;
        };
        let records = |state: &State| {
            state
                .resources
                .roles
                .values()
                .any(|record| record.arn == named)
        };
        if all.is_empty() {
            all.extend(owners(
                read::look_up(aws, named.name())
                    .await?
                    .map(|live| live.tags),
                &records,
                format!("of {named}"),
            ));
        }
    }
    Ok(all)
}
