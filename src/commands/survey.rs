//! Every stack in an account, found by its tags and comments, and read side by side.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::{join_all, try_join_all};
use futures::{join, try_join};

use super::observe::{self, Names, Observed, Roles};
use crate::aws::{Aws, AwsResult, Fetched, Reply};
use crate::host::{self, Host, Location, Search};
use crate::model::documents::KEYS;
use crate::model::error::{Error, Result};
use crate::model::inventory::LiveRole;
use crate::model::names::{AccessKind, Issuer, Stack, StackName};
use crate::model::spec::State;
use crate::model::{Fact, FailedRead, tags};
use crate::resource::bucket::Ownership;
use crate::resource::role::read;
use crate::resource::{discovery, distribution, origin_access, provider, s3};

pub const ROLES: &str = "roles";

pub struct Survey {
    pub stacks: Vec<Surveyed>,
    /// The stacks that could not be read at all.
    pub failures: Vec<(StackName, Error)>,
    /// Each may hide a stack.
    pub gaps: Vec<FailedRead>,
}

pub struct Surveyed {
    pub observed: Observed,
    /// Every role on its provider, whoever's it is.
    pub users: Roles,
    /// Unix time.
    bucket_created: Option<i64>,
    /// As buckets from before April 2023 do, with no policy.
    serves_by_acl: bool,
}

/// The names that something in the account points to, and what could not be asked.
#[derive(Default)]
struct Leads {
    names: BTreeSet<StackName>,
    gaps: Vec<FailedRead>,
}

/// Stacks whose names the quick listings show are read while IAM, which is slow, still gives the providers' tags.
pub async fn read(aws: &Aws, is_chosen: impl Fn(&StackName) -> bool) -> Result<Survey> {
    let title = format!("Reading the account {}", aws.account);
    let work = async {
        let quick = async {
            let (mut leads, mut buckets) = (Leads::default(), BTreeMap::new());
            let (listed, in_cloudfront) = join!(s3::buckets(aws), leads.follow_cloudfront(aws));
            in_cloudfront?;
            buckets.extend(leads.tolerate(listed.fact()?));
            leads.names.extend(buckets.keys().filter_map(|name| Some(StackName::of_bucket(name)?.0)));
            leads.names.retain(&is_chosen);
            let looks = leads.names.iter().map(|name| look(aws, name, &buckets)).collect();
            let found = aws.journal.counting(&title, looks).await;
            Ok::<_, Error>((found, leads, buckets))
        };
        let ((mut found, leads, buckets), in_iam) = try_join!(quick, Leads::in_iam(aws))?;
        let rest = in_iam.names.difference(&leads.names).filter(|name| is_chosen(name));
        found.extend(join_all(rest.map(|name| look(aws, name, &buckets))).await);
        found.sort_by(|one, other| one.0.cmp(&other.0));
        let mut survey = Survey { stacks: Vec::new(), failures: Vec::new(), gaps: [leads.gaps, in_iam.gaps].concat() };
        for (name, result) in found {
            match result {
                Ok(stack) if stack.exists() => survey.stacks.push(stack),
                Ok(other) => survey.gaps.extend(other.denials()),
                Err(error) => survey.failures.push((name, error)),
            }
        }
        Ok(survey)
    };
    aws.journal.stage(&title, work).await
}

impl Leads {
    async fn in_iam(aws: &Aws) -> Result<Self> {
        let on_roles = async {
            let listed = read::list(aws).await?;
            let are_all_read = read::has_snapshot(aws).await;
            let described =
                listed.iter().filter(|role| are_all_read || role.secret.is_some() || role.workload.is_some());
            let roles = try_join_all(described.map(|role| read::look_up(aws, role.name()))).await?;
            AwsResult::Ok(Vec::from_iter(roles.into_iter().map(|fact| fact.map(|role| role.tags))))
        };
        let on_providers = async {
            let listed = provider::list(aws).await?;
            let likely = listed.iter().filter(|issuer| host::may_be_a_stacks(issuer));
            let providers = try_join_all(likely.map(|issuer| provider::read(aws, issuer))).await?;
            Ok(Vec::from_iter(providers.into_iter().map(|fact| fact.map(|provider| provider.tags))))
        };
        let ((on_roles, on_providers), mut leads) = (try_join!(on_roles, on_providers)?, Self::default());
        for fact in on_roles.into_iter().chain(on_providers) {
            let tags = leads.tolerate(fact);
            leads.names.extend(tags::owners(&tags));
        }
        Ok(leads)
    }

    async fn follow_cloudfront(&mut self, aws: &Aws) -> AwsResult<()> {
        if aws.partition().has_cloudfront() {
            let (distributions, identities) =
                join!(distribution::list(aws), origin_access::list(aws, AccessKind::Identity));
            let (distributions, identities) = (self.tolerate(distributions.fact()?), self.tolerate(identities.fact()?));
            self.names.extend(distributions.iter().filter_map(|any| StackName::from_owner_key(&any.comment)));
            self.names.extend(identities.into_iter().map(|(name, _)| name));
        }
        Ok(())
    }

    fn tolerate<T: Default + Clone>(&mut self, fact: Fact<T>) -> T {
        self.gaps.extend(fact.denial().cloned());
        fact.present().cloned().unwrap_or_default()
    }
}

/// In whatever region its bucket lies.
async fn look(aws: &Aws, name: &StackName, buckets: &BTreeMap<String, Option<i64>>) -> (StackName, Result<Surveyed>) {
    let observe_in = async |region| {
        let stack = Stack { name: name.clone(), region };
        let (state, names) = (State::new(&stack, &aws.account), Names::default());
        Box::pin(observe::stack_of(aws, &stack, &state, &names, Search::Always, None)).await
    };
    let work = async {
        let mut named = buckets.keys().filter_map(|bucket| StackName::of_bucket(bucket));
        let in_name = named.find_map(|(owner, region)| region.filter(|_| owner == *name));
        let mut observed = observe_in(in_name.unwrap_or(aws.region.clone())).await?;
        if let Ownership::InOtherRegion(region) = &observed.located.ownership {
            observed = observe_in(region.clone()).await?;
        }
        let located = &observed.located;
        let mut issuers = located.all_issuers();
        issuers.extend(located.trust.by_ours.iter().filter(|_| located.in_service().is_none()).cloned());
        let users = observe::trusting(aws, &issuers, |_| true).await?;
        let bucket_created =
            buckets.get(&located.bucket.name).copied().flatten().filter(|_| located.ownership.is_ours());
        let is_bare = |location: &Location| {
            location.host.is_public()
                && location.host.is_own()
                && located.ownership.is_ours()
                && located.policy.is_absent()
        };
        let serves_by_acl = match located.location().filter(is_bare).and_then(|location| location.issuer) {
            Some(issuer) => matches!(aws.fetch(&format!("{issuer}/{KEYS}")).await, Fetched::Body(_)),
            None => false,
        };
        Ok(Surveyed { observed, users, bucket_created, serves_by_acl })
    };
    (name.clone(), work.await)
}

impl Surveyed {
    pub fn name(&self) -> &StackName {
        &self.observed.located.stack.name
    }

    /// The one in service, or else the one that it had or was to have.
    pub fn issuer(&self) -> Option<Issuer> {
        let located = &self.observed.located;
        let at_location =
            located.location().and_then(|location| location.issuer.clone().or(located.named_at(&location.host)));
        located.in_service().cloned().or(at_location).or(located.trust.by_ours.first().cloned())
    }

    /// Whether it is more than roles for someone else's issuer.
    pub fn has_own_issuer(&self) -> bool {
        let located = &self.observed.located;
        located.location().is_some() || self.issuer().is_some_and(|issuer| located.is_tagged(&issuer))
    }

    fn exists(&self) -> bool {
        self.has_own_issuer() || self.observed.our_roles().count() > 0
    }

    /// The parts that a working stack has, and this one lacks.
    pub fn missing(&self) -> Vec<&'static str> {
        let (located, issuer, location) = (&self.observed.located, self.issuer(), self.observed.located.location());
        let host = location.as_ref().map(|location| &location.host);
        let is_served =
            issuer.as_ref().and_then(|issuer| located.distribution_of(issuer)).is_some_and(|live| live.enabled);
        let own_parts = [
            ("bucket", located.ownership.is_ours() || host.is_some_and(|host| !host.is_own())),
            (
                "bucket policy",
                !located.policy.is_absent() || self.serves_by_acl || host.is_some_and(|host| !host.is_managed()),
            ),
            (distribution::LABEL, is_served || host.is_some_and(|host| host.access().is_none())),
            (discovery::LABEL, issuer.is_some() && host.and_then(|host| located.named_at(host)) == issuer),
            ("key set", host.is_some_and(|host| !located.published(host).kids().is_empty())),
        ];
        let has_provider = issuer.as_ref().is_some_and(|issuer| !located.provider(issuer).is_absent());
        let is_trusted = issuer.as_ref().is_some_and(|issuer| located.trust.by_anyone.contains(issuer));
        let parts = own_parts
            .into_iter()
            .filter(|_| self.has_own_issuer())
            .chain([(provider::LABEL, has_provider), (ROLES, is_trusted)]);
        parts.filter(|(_, is_there)| !is_there).map(|(part, _)| part).collect()
    }

    /// An issuer with no role here, whose documents are in place or out of sight.
    pub fn may_serve_another_account(&self) -> bool {
        let (missing, location) = (self.missing(), self.observed.located.location());
        // This host may have no route to a bucket that serves by its ACLs.
        let works = missing.iter().all(|part| [ROLES, provider::LABEL, "bucket policy"].contains(part));
        missing.contains(&ROLES)
            && location.is_some_and(|location| works || matches!(location.host, Host::Elsewhere(_)))
    }

    pub fn roles(&self) -> impl Iterator<Item = &LiveRole> {
        self.observed.our_roles().chain(self.users.values().filter_map(Fact::present))
    }

    pub fn last_used(&self) -> Option<i64> {
        self.roles().filter_map(|role| role.last_used).max()
    }

    /// Of its bucket, providers and own roles.
    pub fn creation_times(&self) -> impl Iterator<Item = i64> {
        let located = &self.observed.located;
        let providers = located.providers.iter().filter(|(issuer, _)| located.owns(issuer));
        let providers = providers.filter_map(|(_, fact)| fact.present()?.created);
        providers.chain(self.observed.our_roles().map(|role| role.summary.created)).chain(self.bucket_created)
    }

    /// When its newest part was made. A reinstall makes roles or publishes a key long before it uses them.
    pub fn last_built(&self) -> Option<i64> {
        let located = &self.observed.located;
        let keys =
            located.location().and_then(|location| located.document_at(&location.host, KEYS).present()?.modified);
        let keys = keys.and_then(|time| Some(time.duration_since(std::time::UNIX_EPOCH).ok()?.as_secs().cast_signed()));
        let times = self.creation_times().chain(keys).chain(self.roles().map(|role| role.summary.created));
        times.max().or(located.distributions.iter().map(|ours| ours.modified).max())
    }

    pub fn denials(&self) -> Vec<FailedRead> {
        let roles = self.observed.roles.values().chain(self.users.values()).filter_map(Fact::denial);
        self.observed.located.denials().into_iter().chain(roles.cloned()).collect()
    }
}
