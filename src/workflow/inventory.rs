//! Every stack in the account, found by its tags and comments.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use futures::{join, try_join};

use super::job;
use super::observe::{self, Names, Observed};
use crate::aws::{Aws, AwsResult, Reply};
use crate::base::error::Result;
use crate::base::names::{AccessKind, Issuer, Stack, StackName};
use crate::base::outcome::StackEntry;
use crate::base::{Journal, Seen, clock, tags};
use crate::host::{self, Host, Migration, Search};
use crate::resource::bucket::Standing;
use crate::resource::role::read;
use crate::resource::{discovery, distribution, origin_access, provider, s3};
use crate::spec::{Spec, State};

pub async fn list(spec: &Spec, journal: &Journal) -> Result<()> {
    let region = job::region(spec, job::name(spec).ok().as_ref(), journal).await?;
    let aws = Aws::connect(&spec.login(&region), journal).await?.remembering();
    spec.check_account(&aws.account)?;
    let entries = async {
        let (mut names, buckets) = names(&aws).await?;
        names.retain(|name| spec.inputs.name.as_ref().is_none_or(|only| only == name));
        let all = try_join_all(names.iter().map(|name| observe_anywhere(&aws, name, &buckets))).await?;
        Ok(all.iter().filter_map(|observed| entry(&aws, observed, &buckets)).collect())
    };
    let stacks = journal.stage("Reading AWS", entries).await?;
    journal.outcome().stacks = Some(stacks);
    Ok(())
}

/// The names that anything in the account points to, and when each bucket was made.
async fn names(aws: &Aws) -> Result<(BTreeSet<StackName>, BTreeMap<String, Option<i64>>)> {
    let on_roles = async {
        let listed = read::list(aws).await?;
        let described = listed.iter().filter(|role| role.secret.is_some());
        let roles = try_join_all(described.map(|role| read::look_up(aws, role.name()))).await?;
        Ok(roles.into_iter().map(|seen| tolerate(aws, seen.map(|role| role.tags))).collect::<Vec<_>>())
    };
    let on_providers = async {
        let is_likely = |issuer: &&Issuer| host::may_be_a_stacks(issuer);
        let listed = provider::list(aws).await?;
        let providers = try_join_all(listed.iter().filter(is_likely).map(|issuer| provider::read(aws, issuer))).await?;
        AwsResult::Ok(providers.into_iter().map(|seen| tolerate(aws, seen.map(|it| it.tags))).collect::<Vec<_>>())
    };
    let buckets = async { Ok(tolerate(aws, s3::buckets(aws).await.seen()?)) };
    let (on_roles, on_providers, buckets, mut names) = try_join!(on_roles, on_providers, buckets, in_cloudfront(aws))?;
    names.extend(on_roles.iter().chain(&on_providers).flat_map(tags::owners));
    names.extend(buckets.iter().filter_map(|(name, _)| Some(StackName::of_bucket(name)?.0)));
    Ok((names, buckets.into_iter().collect()))
}

async fn in_cloudfront(aws: &Aws) -> AwsResult<BTreeSet<StackName>> {
    if !aws.partition().has_cloudfront() {
        return Ok(BTreeSet::new());
    }
    let (distributions, identities) = join!(distribution::list(aws), origin_access::list(aws, AccessKind::Identity));
    let (distributions, identities) = (tolerate(aws, distributions.seen()?), tolerate(aws, identities.seen()?));
    let commented = distributions.iter().filter_map(|any| StackName::from_owner_key(&any.comment));
    Ok(commented.chain(identities.into_iter().map(|(name, _)| name)).collect())
}

fn tolerate<T: Default>(aws: &Aws, seen: Seen<T>) -> T {
    let known = seen.known().map_err(|denial| aws.journal.warn(format!("the list may be incomplete: {denial}")));
    known.ok().flatten().unwrap_or_default()
}

/// In whatever region its bucket lies.
async fn observe_anywhere(aws: &Aws, name: &StackName, buckets: &BTreeMap<String, Option<i64>>) -> Result<Observed> {
    let look = async |region| {
        let stack = Stack { name: name.clone(), region };
        observe::stack_of(aws, &stack, &State::new(&stack, &aws.account), &Names::default(), Search::Always, None).await
    };
    let in_name = buckets
        .keys()
        .filter_map(|bucket| StackName::of_bucket(bucket))
        .find_map(|(owner, region)| region.filter(|_| owner == *name));
    let observed = look(in_name.unwrap_or(aws.region.clone())).await?;
    match &observed.located.standing {
        Standing::InOtherRegion(region) => look(region.clone()).await,
        _ => Ok(observed),
    }
}

/// `None` if nothing of that name is a stack's after all.
fn entry(aws: &Aws, observed: &Observed, buckets: &BTreeMap<String, Option<i64>>) -> Option<StackEntry> {
    let (located, home) = (&observed.located, observed.located.home());
    if let Standing::Unreadable(denial) = &located.standing {
        tolerate(aws, Seen::<()>::Unreadable(denial.clone()));
    }
    let at_home = home.as_ref().and_then(|home| home.issuer.clone().or(located.named_at(&home.host)));
    let issuer = located.in_service().cloned().or(at_home).or(located.trust.by_ours.first().cloned());
    let has_provider = issuer.as_ref().is_some_and(|issuer| !located.provider(issuer).is_absent());
    let is_lost = home.is_none() && issuer.as_ref().is_some_and(|issuer| located.is_tagged(issuer));
    if home.is_none() && !is_lost && observed.our_roles().count() == 0 {
        return None;
    }
    let (host, has_bucket) = (home.as_ref().map(|home| &home.host), located.standing.is_ours());
    let is_served = issuer.as_ref().and_then(|issuer| located.distribution_of(issuer)).is_some_and(|live| live.enabled);
    let own_parts = [
        ("bucket", has_bucket || host.is_some_and(|host| !host.is_own())),
        ("bucket policy", !located.policy.is_absent() || host.is_some_and(|host| !host.is_managed())),
        (distribution::LABEL, is_served || host.is_some_and(|host| host.access().is_none())),
        (discovery::LABEL, issuer.is_some() && host.and_then(|host| located.named_at(host)) == issuer),
        ("key set", host.is_some_and(|host| !located.published(host).kids().is_empty())),
    ];
    let is_trusted = issuer.as_ref().is_some_and(|issuer| located.trust.by_anyone.contains(issuer));
    let parts = own_parts
        .into_iter()
        .filter(|_| home.is_some() || is_lost)
        .chain([(provider::LABEL, has_provider), ("roles", is_trusted)]);
    let missing: Vec<_> = parts.filter(|(_, is_there)| !is_there).map(|(part, _)| part).collect();
    let providers = located.providers.iter().filter(|(issuer, _)| located.is_tagged(issuer));
    let times = providers
        .filter_map(|(_, seen)| seen.present()?.created)
        .chain(observed.our_roles().map(|role| role.summary.created));
    let bucket_time = buckets.get(&located.bucket.name).copied().flatten().filter(|_| has_bucket);
    Some(StackEntry {
        name: located.stack.name.clone(),
        mode: match host {
            None if !is_lost => "roles-only",
            Some(Host::S3(_)) => "public",
            Some(Host::Elsewhere(_)) => "external",
            _ => "private",
        },
        issuer,
        roles: observed.our_roles().count(),
        created: times.chain(bucket_time).min().map(clock::rfc3339),
        complete: missing.is_empty(),
        missing,
        migration: located.migration.as_ref().map(Migration::entry),
    })
}
