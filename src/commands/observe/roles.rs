//! Finding a stack's roles among all of the account's.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use futures::join;

use super::{Roles, ours};
use crate::aws::{Aws, Reply};
use crate::commands::Job;
use crate::host::Trust;
use crate::model::Fact;
use crate::model::error::Result;
use crate::model::inventory::{LiveRole, RoleSummary};
use crate::model::names::{Issuer, ProviderArn, ServiceAccount, StackName};
use crate::model::policy::trust;
use crate::model::spec::State;
use crate::resource::role::read;

/// The roles to look at, beyond those whose names and descriptions fit the stack.
#[derive(Default)]
pub struct Names {
    /// Looked up if the listing has them, or cannot be read.
    pub(super) usual: Vec<String>,
    pub(super) exact: Vec<String>,
    pub(super) reads_policies: bool,
}

/// A role of any name may be the stack's. This looks up the chosen ones that trust these issuers.
pub async fn trusting(aws: &Aws, issuers: &[Issuer], is_chosen: impl Fn(&RoleSummary) -> bool) -> Result<Roles> {
    let listed = read::list(aws).await.fact()?.present().cloned().unwrap_or_default();
    let providers: Vec<_> = issuers.iter().map(|issuer| aws.provider_arn(issuer)).collect();
    let chosen: Vec<_> =
        listed.iter().filter(|role| providers.iter().any(|it| role.trusts(it)) && is_chosen(role)).collect();
    let found = try_join_all(chosen.iter().map(|role| read::look_up(aws, role.name()))).await?;
    Ok(chosen.iter().map(|role| role.name().to_lowercase()).zip(found).collect())
}

/// A least policy cannot read other people's roles, which is what these most likely are.
pub(super) fn readable(roles: Roles) -> impl Iterator<Item = (String, Fact<LiveRole>)> {
    roles.into_iter().filter(|(_, fact)| fact.denial().is_none())
}

/// A run must not take a workload's role for missing because it cannot read it.
pub(super) async fn check_workloads_are_readable(aws: &Aws, job: &Job) -> Result<()> {
    if job.spec.workloads.is_empty() && job.leaving.is_empty() {
        return Ok(());
    }
    let is_asked = |(stack, account): &(StackName, ServiceAccount)| {
        *stack == job.stack.name && (job.spec.workloads.contains_key(account) || job.leaving.contains(account))
    };
    for role in read::list(aws).await?.iter().filter(|role| role.workload.as_ref().is_some_and(is_asked)) {
        read::look_up(aws, role.name()).await?.known()?;
    }
    Ok(())
}

/// With a description that someone has changed.
pub(super) fn may_be_a_workloads(role: &RoleSummary) -> bool {
    role.secret.is_none() && role.workload.is_none() && trust::names_both_audiences(&role.trust)
}

pub(super) async fn roles(aws: &Aws, recorded: &State, wanted: &Names) -> Result<(Roles, Trust)> {
    let stack = &recorded.name;
    let usual: BTreeSet<_> = wanted.usual.iter().map(|name| name.to_lowercase()).collect();
    let listing = read::list(aws).await.fact()?;
    let mut names: BTreeSet<&str> = match listing.present() {
        Some(listed) => {
            let listed =
                listed.iter().filter(|it| it.may_belong_to(stack) || usual.contains(&it.name().to_lowercase()));
            listed.map(|role| role.name()).collect()
        }
        None => wanted.usual.iter().map(String::as_str).collect(),
    };
    names.extend(recorded.resources.roles.values().map(|record| record.arn.name()));
    names.extend(wanted.exact.iter().map(String::as_str));
    let look_up = async |name: &&str| -> Result<_> {
        // Read now only so that the plan finds it remembered.
        let policy = async {
            if wanted.reads_policies && usual.contains(&name.to_lowercase()) {
                drop(read::inline_policy(aws, name, name).await);
            }
        };
        Ok((name.to_lowercase(), join!(read::look_up(aws, name), policy).0?))
    };
    let mut found = try_join_all(names.iter().map(look_up)).await?;
    // Of two spellings that differ in case, the one that was found counts.
    found.sort_by_key(|(_, fact)| !fact.is_absent());
    let roles: Roles = found.into_iter().collect();
    let issuers = |providers: &mut dyn Iterator<Item = &ProviderArn>| {
        providers.filter(|arn| arn.account == aws.account).map(|arn| arn.issuer.clone()).collect()
    };
    let (listed, fact) =
        (listing.present().into_iter().flat_map(|it| it.iter()), roles.values().filter_map(Fact::present));
    let trust = Trust {
        by_ours: issuers(&mut ours(&roles, stack).flat_map(|role| &role.summary.providers)),
        by_each_of_ours: ours(&roles, stack)
            .map(|role| issuers(&mut role.summary.providers.iter()))
            .filter(|its: &BTreeSet<_>| !its.is_empty())
            .collect(),
        by_anyone: issuers(&mut listed.chain(fact.map(|role| &role.summary)).flat_map(|role| &role.providers)),
    };
    Ok((roles, trust))
}
