//! Every stack in an account, found by its tags and comments, and read side by side.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use futures::future::{join_all, try_join_all};
use futures::{join, try_join};

use super::{Reader, RoleQuery, Search, may_be_a_stacks};
use crate::aws::{Aws, AwsResult, Reply};
use crate::model::documents::KEYS;
use crate::model::error::{Error, Result};
use crate::model::inventory::{Inventory, Ownership};
use crate::model::names::{AccessKind, Region, Stack, StackName};
use crate::model::spec::State;
use crate::model::{Fact, FailedRead, tags};
use crate::resource::role::read;
use crate::resource::{distribution, origin_access, provider, s3};
use crate::system::clock;

pub struct Survey {
    pub stacks: Vec<Inventory>,
    /// The stacks that could not be read at all.
    pub failures: Vec<(StackName, Error)>,
    /// Each may hide a stack.
    pub gaps: Vec<FailedRead>,
}

/// The names that something in the account points to, and what could not be asked.
#[derive(Default)]
struct Names {
    found: BTreeSet<StackName>,
    gaps: Vec<FailedRead>,
}

/// Stacks whose names the quick listings show are read while IAM, which is slow, still gives the providers' tags.
pub async fn survey(aws: &Aws, is_chosen: impl Fn(&StackName) -> bool) -> Result<Survey> {
    let title = format!("Reading the account {}", aws.account);
    let work = async {
        let quick = async {
            let mut names = Names::default();
            let (listed, in_cloudfront) = join!(s3::buckets(aws), names.follow_cloudfront(aws));
            in_cloudfront?;
            let buckets = Buckets::new(names.tolerate(listed.fact()?));
            names.found.extend(buckets.regions.keys().cloned());
            names.found.retain(&is_chosen);
            let looks = names.found.iter().map(|name| look(aws, name, &buckets)).collect();
            let found = aws.journal.counting(&title, looks).await;
            Ok::<_, Error>((found, names, buckets))
        };
        let ((mut found, names, buckets), in_iam) = try_join!(quick, Names::in_iam(aws))?;
        let rest = in_iam.found.difference(&names.found).filter(|name| is_chosen(name));
        found.extend(join_all(rest.map(|name| look(aws, name, &buckets))).await);
        found.sort_by(|one, other| one.0.cmp(&other.0));
        let mut survey = Survey { stacks: Vec::new(), failures: Vec::new(), gaps: [names.gaps, in_iam.gaps].concat() };
        for (name, result) in found {
            match result {
                Ok(stack) if stack.located().exists() => survey.stacks.push(stack),
                Ok(other) => survey.gaps.extend(other.located().failed_reads()),
                Err(error) => survey.failures.push((name, error)),
            }
        }
        Ok(survey)
    };
    aws.journal.stage(&title, work).await
}

impl Names {
    async fn in_iam(aws: &Aws) -> Result<Self> {
        let on_roles = async {
            let listed = read::list(aws).await?;
            let are_all_read = read::has_snapshot(aws).await;
            let described =
                listed.all().filter(|role| are_all_read || role.secret.is_some() || role.workload.is_some());
            let roles = try_join_all(described.map(|role| read::look_up(aws, role.name()))).await?;
            AwsResult::Ok(Vec::from_iter(roles.into_iter().map(|fact| fact.map(|role| role.tags))))
        };
        let on_providers = async {
            let listed = provider::list(aws).await?;
            let likely = listed.iter().filter(|issuer| may_be_a_stacks(issuer));
            let providers = try_join_all(likely.map(|issuer| provider::read(aws, issuer))).await?;
            Ok(Vec::from_iter(providers.into_iter().map(|fact| fact.map(|provider| provider.tags))))
        };
        let ((on_roles, on_providers), mut names) = (try_join!(on_roles, on_providers)?, Self::default());
        for fact in on_roles.into_iter().chain(on_providers) {
            let tags = names.tolerate(fact);
            names.found.extend(tags::owners(&tags));
        }
        Ok(names)
    }

    async fn follow_cloudfront(&mut self, aws: &Aws) -> AwsResult<()> {
        if aws.partition().has_cloudfront() {
            let (distributions, identities) =
                join!(distribution::list(aws), origin_access::list(aws, AccessKind::Identity));
            let (distributions, identities) = (self.tolerate(distributions.fact()?), self.tolerate(identities.fact()?));
            self.found.extend(distributions.all.iter().filter_map(|any| StackName::from_owner_key(&any.comment)));
            self.found.extend(identities.into_iter().map(|(name, _)| name));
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
        for (stack, region) in created.keys().filter_map(|bucket| StackName::of_bucket(bucket)) {
            let known = regions.entry(stack).or_default();
            *known = known.take().or(region);
        }
        Self { created, regions }
    }
}

async fn look(aws: &Aws, name: &StackName, buckets: &Buckets) -> (StackName, Result<Inventory>) {
    (name.clone(), Box::pin(stack_in_any_region(aws, name, buckets)).await)
}

async fn stack_in_any_region(aws: &Aws, name: &StackName, buckets: &Buckets) -> Result<Inventory> {
    let in_name = buckets.regions.get(name).cloned().flatten();
    let mut reader = stack_in(aws, name, in_name.unwrap_or(aws.region.clone())).await?;
    if let Ownership::InOtherRegion(region) = reader.ask(|located| located.own.ownership.clone()) {
        reader = stack_in(aws, name, region).await?;
    }
    reader.roles_trusting(&reader.ask(|located| located.issuers_in_use()), |_| true).await?;
    let without_policy = reader.ask(|located| {
        let is_bare = located.own.ownership.is_ours() && located.own.live.policy.is_absent();
        located.location().filter(|it| is_bare && it.host.is_public() && it.host.is_own())?.issuer
    });
    if let Some(issuer) = without_policy {
        reader.url(format!("{issuer}/{KEYS}")).await;
    }
    let mut inventory = reader.finish();
    for (name, bucket) in &mut inventory.buckets {
        bucket.created = buckets.created.get(name).copied().flatten();
    }
    Ok(inventory)
}

async fn stack_in<'a>(aws: &'a Aws, name: &StackName, region: Region) -> Result<Reader<'a>> {
    let stack = Stack { name: name.clone(), region };
    let reader = Reader::new(aws, Inventory::unread(&stack, State::new(&stack, &aws.account), clock::now()));
    reader.stack(&RoleQuery { includes_others: true, ..RoleQuery::default() }, Search::Always).await?;
    Ok(reader)
}
