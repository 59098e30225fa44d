//! `list`: one line for each stack in the account.

use super::{audit, job};
use crate::aws::{Aws, Reach};
use crate::inventory;
use crate::model::error::{Error, Result};
use crate::model::host::{Host, Located, Migration};
use crate::model::spec::Spec;
use crate::model::time;
use crate::report::outcome::StackEntry;
use crate::system::Journal;

pub async fn run(spec: &Spec, journal: &Journal) -> Result<()> {
    let (region, only) = (job::region(spec, job::name(spec).ok().as_ref(), journal).await?, spec.inputs.name.as_ref());
    let aws = Aws::connect(&spec.login(&region), journal).await?.reaching(Reach::Overview);
    spec.check_account(&aws.account)?;
    let survey = inventory::survey(&aws, |name| only.is_none_or(|only| only == name)).await?;
    let mut gaps: Vec<_> =
        survey.stacks.iter().flat_map(|stack| stack.located().failed_reads()).chain(survey.gaps.clone()).collect();
    let mut permissions = std::collections::BTreeSet::new();
    gaps.retain(|gap| permissions.insert(gap.in_short()));
    gaps.iter().for_each(|gap| journal.warn(format!("the list may be incomplete: {gap}")));
    audit::claimable_issuers(&aws, spec, &survey).await.iter().for_each(|finding| journal.warn(finding));
    journal.outcome().stacks = Some(survey.stacks.iter().map(|stack| entry(&aws, &stack.located())).collect());
    Error::all(survey.failures.into_iter().map(|(_, error)| error))
}

fn entry(aws: &Aws, stack: &Located<'_>) -> StackEntry {
    let (issuer, missing) = (stack.issuer(), stack.missing());
    let host = stack.location().map(|location| location.host);
    StackEntry {
        name: stack.stack.name.clone(),
        mode: match host {
            None if !stack.has_own_issuer() => "roles-only",
            Some(Host::S3(_)) => "public",
            Some(Host::Elsewhere(_)) => "external",
            _ => "private",
        },
        provider_arn: issuer.as_ref().filter(|it| !stack.provider(it).is_absent()).map(|it| aws.provider_arn(it)),
        issuer,
        roles: stack.inventory.our_roles().count(),
        created: stack.creation_times().min().map(time::rfc3339),
        complete: missing.is_empty(),
        missing,
        region: host.as_ref().and_then(Host::folder).map(|folder| folder.bucket.region.clone()),
        tags: stack.common_tags(),
        protected: stack.is_protected(),
        last_used: stack.last_used().map(time::rfc3339),
        migration: stack.migration.as_ref().map(Migration::entry),
    }
}
