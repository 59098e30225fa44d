//! Every stack in an account, found by its tags and comments, and read side by side.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, join, stream, try_join};

use super::{Reader, RoleQuery, SIDE_BY_SIDE, Search, exposure, may_be_a_stacks};
use crate::aws::{Aws, AwsResult, Reply};
use crate::resource::role::read;
use crate::resource::{distribution, origin_access, provider, s3};
use crate::system::clock;
use credstrap_core::model::error::{Error, Result};
use credstrap_core::model::inventory::{AccountAccesses, Inventory, Ownership, Stray, Survey};
use credstrap_core::model::login::Login;
use credstrap_core::model::names::{AccessKind, Issuer, Region, Stack, StackName};
use credstrap_core::model::spec::State;
use credstrap_core::model::{Fact, FailedRead, tags};

/// The names that something in the account points to, and what could not be asked.
#[derive(Default)]
struct Names {
    found: BTreeSet<StackName>,
    gaps: Vec<FailedRead>,
}

/// What a survey is to cover.
pub struct SurveyQuery<'a> {
    pub is_chosen: &'a dyn Fn(&StackName) -> bool,
    pub depth: Depth,
    /// Whether a stack's issuer is not to be contacted.
    pub is_internal: &'a dyn Fn(&StackName) -> bool,
    /// The providers that are no stack's are wanted too, which takes choosing every stack.
    pub includes_strays: bool,
    /// With these, each stack's other accounts are read too.
    pub account_accesses: Option<AccountAccesses>,
}

/// Each includes the ones before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Depth {
    Parts,
    /// What the issuers serve, and whether their buckets exist.
    Logins,
    Policies,
}

pub async fn survey(aws: &Aws, query: &SurveyQuery<'_>) -> Result<Survey> {
    let title = format!("Reading the account {}", aws.account);
    aws.journal
        .stage(&title, read_account(aws, query, &title))
        .await
}

/// Stacks whose names the quick listings show are read while IAM, which is slow, still gives the
/// providers' tags.
async fn read_account(aws: &Aws, query: &SurveyQuery<'_>, title: &str) -> Result<Survey> {
    let quick = async {
        let (names, buckets) = Names::outside_iam(aws).await?;
        let chosen = names.found.iter().filter(|name| (query.is_chosen)(name));
        let found = aws
            .journal
            .counting(title, chosen.collect(), async |name| {
                look(aws, name, &buckets, query).await
            })
            .await;
        Ok::<_, Error>((found, names, buckets))
    };
    let ((mut found, names, buckets), in_iam) = try_join!(quick, Names::in_iam(aws))?;
    let rest = in_iam
        .found
        .difference(&names.found)
        .filter(|name| (query.is_chosen)(name));
    found.extend(
        aws.journal
            .counting(title, rest.collect(), async |name| {
                look(aws, name, &buckets, query).await
            })
            .await,
    );
    found.sort_by(|one, other| one.0.cmp(&other.0));

    let roles = read::list(aws).await.unwrap_or_default();
    let mut survey = Survey {
        gaps: [names.gaps, in_iam.gaps].concat(),
        roles,
        ..Survey::default()
    };
    for (name, result) in found {
        match result {
            Ok(stack) if stack.located().has_any_part() => survey.stacks.push(stack),
            Ok(other) => survey.gaps.extend(other.located().failed_reads()),
            Err(error) => survey.failures.push((name, error)),
        }
    }
    if query.includes_strays {
        survey.strays = strays(aws, &survey.stacks).await?;
    }
    if query.depth == Depth::Policies {
        survey.others = Some(Box::pin(super::reachable::read(aws, &survey)).await?);
    }
    Ok(survey)
}

async fn strays(aws: &Aws, stacks: &[Inventory]) -> Result<BTreeMap<Issuer, Stray>> {
    let mut issuers = BTreeSet::clone(&*provider::list(aws).await?);
    for located in stacks.iter().map(Inventory::located) {
        for issuer in located
            .known_issuers()
            .own()
            .iter()
            .filter(|issuer| located.owns(issuer))
        {
            issuers.remove(issuer);
        }
    }
    let read = async |issuer: Issuer| {
        // The others' tags have not been read, and nothing here needs them.
        let provider = if may_be_a_stacks(&issuer) {
            provider::read(aws, &issuer).await?
        } else {
            Fact::NOT_ASKED
        };
        let source = exposure::source_of(aws, &issuer).await;
        Ok((issuer, Stray { provider, source }))
    };
    stream::iter(issuers)
        .map(read)
        .buffer_unordered(SIDE_BY_SIDE)
        .try_collect()
        .await
}

impl Names {
    async fn in_iam(aws: &Aws) -> Result<Self> {
        let on_roles = async {
            let listed = read::list(aws).await?;
            let are_all_read = read::has_snapshot(aws).await;
            let described = listed
                .all()
                .filter(|role| are_all_read || role.secret.is_some() || role.workload.is_some());
            let roles = try_join_all(described.map(|role| read::look_up(aws, role.name()))).await?;
            AwsResult::Ok(Vec::from_iter(
                roles.into_iter().map(|fact| fact.map(|role| role.tags)),
            ))
        };
        let on_providers = async {
            let listed = provider::list(aws).await?;
            let likely = listed.iter().filter(|issuer| may_be_a_stacks(issuer));
            let providers = try_join_all(likely.map(|issuer| provider::read(aws, issuer))).await?;
            Ok(Vec::from_iter(
                providers
                    .into_iter()
                    .map(|fact| fact.map(|provider| provider.tags)),
            ))
        };
        let ((on_roles, on_providers), mut names) =
            (try_join!(on_roles, on_providers)?, Self::default());
        for fact in on_roles.into_iter().chain(on_providers) {
            let tags = names.tolerate(fact);
            names.found.extend(tags::owners(&tags));
        }
        Ok(names)
    }

    /// Those in S3's and CloudFront's listings.
    async fn outside_iam(aws: &Aws) -> Result<(Self, Buckets)> {
        let mut names = Self::default();
        let (listed, in_cloudfront) = join!(s3::buckets(aws), names.follow_cloudfront(aws));
        in_cloudfront?;
        let buckets = Buckets::new(names.tolerate(listed.fact()?));
        names.found.extend(buckets.regions.keys().cloned());
        Ok((names, buckets))
    }

    async fn follow_cloudfront(&mut self, aws: &Aws) -> AwsResult<()> {
        if aws.partition().has_cloudfront() {
            let (distributions, identities) = join!(
                distribution::list(aws),
                origin_access::list(aws, AccessKind::Identity)
            );
            let distributions = self.tolerate(distributions.fact()?);
            let identities = self.tolerate(identities.fact()?);
            self.found.extend(
                distributions
                    .all
                    .iter()
                    .filter_map(|any| StackName::from_owner_key(&any.comment)),
            );
            self.found
                .extend(identities.into_iter().map(|(name, _)| name));
        }
        Ok(())
    }

    fn tolerate<T: Default>(&mut self, fact: Fact<T>) -> T {
        self.gaps.extend(fact.unknown().cloned());
        fact.into_known().ok().flatten().unwrap_or_default()
    }
}

/// What the account's listing says of the buckets that have a stack's name.
struct Buckets {
    created: Rc<BTreeMap<String, Option<i64>>>,
    /// Only an account-regional name tells its region.
    regions: BTreeMap<StackName, Option<Region>>,
}

impl Buckets {
    fn new(created: Rc<BTreeMap<String, Option<i64>>>) -> Self {
        let mut regions = BTreeMap::<StackName, Option<Region>>::new();
        for (stack, region) in created
            .keys()
            .filter_map(|bucket| StackName::of_bucket(bucket))
        {
            let known = regions.entry(stack).or_default();
            *known = known.take().or(region);
        }
        Self { created, regions }
    }
}

async fn look(
    aws: &Aws,
    name: &StackName,
    buckets: &Buckets,
    query: &SurveyQuery<'_>,
) -> (StackName, Result<Inventory>) {
    (
        name.clone(),
        Box::pin(stack_in_any_region(aws, name, buckets, query)).await,
    )
}

async fn stack_in_any_region(
    aws: &Aws,
    name: &StackName,
    buckets: &Buckets,
    query: &SurveyQuery<'_>,
) -> Result<Inventory> {
    let in_name = buckets.regions.get(name).cloned().flatten();
    let mut reader = stack_in(aws, name, in_name.unwrap_or(aws.region.clone()), query).await?;
    if let Ownership::InOtherRegion(region) = reader.ask(|located| located.own.ownership.clone()) {
        reader = stack_in(aws, name, region, query).await?;
    }
    reader
        .roles_trusting(
            &reader.ask(|located| located.known_issuers().in_use()),
            |_| true,
        )
        .await?;
    match query.depth {
        Depth::Policies => reader.for_findings().await?,
        Depth::Logins => drop(futures::join!(reader.issuers_as_served(), reader.sources())),
        // Only a request shows whether a bucket without a policy serves by its ACLs.
        Depth::Parts
            if reader.ask(|it| it.own.ownership.is_ours() && it.own.live.policy.is_absent()) =>
        {
            reader.issuers_as_served().await
        }
        Depth::Parts => {}
    }
    if query.depth >= Depth::Logins
        && reader.ask(|located| !matches!(located.logins(), None | Some(Login::Works)))
    {
        reader.blocks().await?;
    }
    if let Some(account_accesses) = &query.account_accesses {
        reader.record().hints.account_accesses = account_accesses.clone();
        reader
            .guests(&RoleQuery {
                includes_others: true,
                ..RoleQuery::default()
            })
            .await?;
    }
    let mut inventory = reader.finish();
    for (name, bucket) in &mut inventory.buckets {
        bucket.created = buckets.created.get(name).copied().flatten();
    }
    Ok(inventory)
}

async fn stack_in<'a>(
    aws: &'a Aws,
    name: &StackName,
    region: Region,
    query: &SurveyQuery<'_>,
) -> Result<Reader<'a>> {
    let stack = Stack {
        name: name.clone(),
        region,
    };
    let mut unread = Inventory::unread(&stack, State::new(&stack, &aws.account), clock::now());
    let is_internal = (query.is_internal)(name);
    unread.hints.is_internal = is_internal;
    let reader = Reader::new(aws, unread);
    let roles = RoleQuery {
        includes_others: true,
        ..RoleQuery::default()
    };
    let head_start = async {
        if query.depth >= Depth::Logins && !is_internal {
            reader.likely_issuer_as_served().await;
        }
    };
    let (found, ()) = join!(reader.stack(&roles, Search::Always), head_start);
    found.map(|()| reader)
}
