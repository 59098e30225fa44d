//! All that a command has read, as one value. What it has not read is unknown, unless a listing
//! shows it absent.

mod bucket;
mod cloudfront;
mod guests;
mod holdings;
mod neighbour;
mod provider;
mod role;
mod role_listing;
mod secret;
mod served;
mod source;
mod survey;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use super::added::{Added, Addition};
use super::error::Result;
use super::host::HostOptions;
use super::names::{
    Folder, Issuer, PolicyArn, ProviderArn, Region, RoleArn, ServiceAccount, Stack, StackName,
};
use super::policy::{Policy, trust};
use super::spec::State;
use super::{Fact, FailedRead};
use crate::model::cluster::LiveCluster;
use crate::model::documents::RETIRED_KEYS;
use crate::model::keys::{Jwks, Retired};
use crate::model::refusal::Refusal;
use crate::model::tags;

pub use bucket::{BlockFlags, Listing, LiveBucket, Object, Ownership};
pub use cloudfront::{CloudFront, LiveDistribution, OLDEST_TLS, is_new_tls};
pub use guests::{AccountAccesses, GuestAccount};
pub use holdings::Holdings;
pub use neighbour::Neighbour;
pub use provider::{LiveProvider, LostIssuer};
pub use role::{LiveRole, RolePolicies, RoleSummary, Simulation};
pub use role_listing::RoleListing;
pub use secret::{KmsKey, RELEASED, Secret, secret_name};
pub use served::Fetched;
pub use source::{IssuerBucket, Stray};
pub use survey::{LoginFacts, Survey};

#[derive(Clone, Debug)]
pub struct Inventory {
    pub stack: Stack,
    pub account: String,
    /// Unix time of the reading.
    pub time: i64,
    /// It stands for an empty account, for a command that makes no call.
    pub is_offline: bool,
    /// As recorded, or else empty.
    pub state: State,
    pub hints: SearchHints,
    pub buckets: BTreeMap<String, LiveBucket>,
    pub cloudfront: CloudFront,
    pub provider_listing: Fact<Rc<BTreeSet<Issuer>>>,
    pub providers: BTreeMap<Issuer, Fact<LiveProvider>>,
    /// What IAM really has for [`SearchHints::lost`], which `providers` shows as absent.
    pub lost_provider: Fact<LiveProvider>,
    pub role_listing: Fact<Rc<RoleListing>>,
    /// By name in lower case: IAM's names are unique whatever their case.
    pub roles: BTreeMap<String, Fact<LiveRole>>,
    /// By the same names.
    pub role_policies: BTreeMap<String, RolePolicies>,
    /// The account's quota for a trust policy's size.
    pub trust_limit: Fact<usize>,
    pub managed_policies: BTreeMap<PolicyArn, Fact<()>>,
    /// Of those that roles have, as a policy or as a boundary.
    pub managed_documents: BTreeMap<PolicyArn, Fact<Policy>>,
    /// Of the issuers whose documents may be in a bucket that the stack does not have.
    pub sources: BTreeMap<Issuer, IssuerBucket>,
    /// By a supplied role and what it is for.
    pub simulations: BTreeMap<(RoleArn, String), Simulation>,
    pub escrow: Fact<Secret>,
    /// By the ID, ARN or alias that was given.
    pub kms_keys: BTreeMap<String, Fact<KmsKey>>,
    /// The AWS account of a static key in the cluster.
    pub account_of_key: Fact<String>,
    /// That the account's buckets can be listed, which tells another account's from a hidden one.
    pub bucket_listing: Fact<()>,
    /// The cluster that `--kubeconfig` names.
    pub cluster: Box<LiveCluster>,
    /// What this host got from each URL.
    pub served: BTreeMap<String, Fetched>,
    /// Of a key file, only that it is there.
    pub files: BTreeMap<PathBuf, Fact<Vec<u8>>>,
    /// By ID, the other accounts that the run has tried to enter.
    pub guest_accounts: BTreeMap<String, GuestAccount>,
    /// By name, the account of each profile that was given as a way into one.
    pub profiles: BTreeMap<String, Fact<String>>,
    /// The other stacks that have used the output directory. They are looked for only when a key is
    /// about to be published.
    pub neighbours: Vec<Neighbour>,
}

/// Where the options say to look, beyond the stack's name and its state.
#[derive(Clone, Debug, Default)]
pub struct SearchHints {
    pub host: HostOptions,
    /// Where the issuer is to move.
    pub target: Option<HostOptions>,
    /// Where the files of an issuer that others publish are.
    pub output: Option<PathBuf>,
    /// The issuer's URL is not to be contacted.
    pub is_internal: bool,
    /// The run is given its provider, and looks at nothing that is behind it.
    pub is_roles_only: bool,
    /// No distribution is too new for the listing.
    pub believes_listings: bool,
    pub account_accesses: AccountAccesses,
    /// In another account than the stack's: the stack's issuers.
    pub issuers_at_home: Vec<Issuer>,
    pub lost: Option<LostIssuer>,
}

impl Inventory {
    /// Before any read.
    pub fn unread(stack: &Stack, state: State, time: i64) -> Self {
        Self {
            stack: stack.clone(),
            account: state.account.clone(),
            time,
            is_offline: false,
            state,
            hints: SearchHints::default(),
            buckets: BTreeMap::new(),
            cloudfront: CloudFront::unread(),
            provider_listing: Fact::NOT_ASKED,
            providers: BTreeMap::new(),
            lost_provider: Fact::NOT_ASKED,
            role_listing: Fact::NOT_ASKED,
            roles: BTreeMap::new(),
            role_policies: BTreeMap::new(),
            trust_limit: Fact::NOT_ASKED,
            managed_policies: BTreeMap::new(),
            managed_documents: BTreeMap::new(),
            sources: BTreeMap::new(),
            simulations: BTreeMap::new(),
            escrow: Fact::NOT_ASKED,
            kms_keys: BTreeMap::new(),
            account_of_key: Fact::NOT_ASKED,
            bucket_listing: Fact::NOT_ASKED,
            cluster: Box::default(),
            served: BTreeMap::new(),
            files: BTreeMap::new(),
            guest_accounts: BTreeMap::new(),
            profiles: BTreeMap::new(),
            neighbours: Vec::new(),
        }
    }

    pub fn of_empty_account(stack: &Stack, state: State, time: i64) -> Self {
        let own_buckets = [stack.bucket(), stack.regional_bucket(&state.account)];
        Self {
            buckets: own_buckets
                .map(|bucket| (bucket.name, LiveBucket::missing()))
                .into(),
            cloudfront: CloudFront::empty(),
            provider_listing: Fact::Present(Rc::default()),
            role_listing: Fact::Present(Rc::default()),
            escrow: Fact::Absent,
            ..Self::unread(stack, state, time)
        }
    }

    /// For facts that are about no stack.
    pub fn of_account(account: &str, region: &Region, time: i64) -> Self {
        let stack = Stack {
            name: StackName::none(),
            region: region.clone(),
        };
        Self::unread(&stack, State::new(&stack, account), time)
    }

    pub fn provider_arn(&self, issuer: &Issuer) -> ProviderArn {
        issuer.provider(&self.stack.region, &self.account)
    }

    /// Whether a Unix time lay further back than this when the inventory was read.
    pub fn is_older(&self, time: i64, than: Duration) -> bool {
        u64::try_from(self.time - time).is_ok_and(|age| age > than.as_secs())
    }

    pub fn provider(&self, issuer: &Issuer) -> &Fact<LiveProvider> {
        let is_unlisted = || {
            self.provider_listing
                .shows(|listed| !listed.contains(issuer))
        };
        match self.providers.get(issuer) {
            Some(Fact::Unknown(_)) | None if is_unlisted() => &Fact::Absent,
            Some(fact) => fact,
            None => const { &Fact::NOT_ASKED },
        }
    }

    /// The stacks whose owner tag an issuer's provider was seen to have.
    pub fn seen_owners(&self, issuer: &Issuer) -> Vec<StackName> {
        match self.provider(issuer) {
            Fact::Present(live) => tags::owners(&live.tags).collect(),
            Fact::Absent | Fact::Unknown(_) => Vec::new(),
        }
    }

    pub fn lost_issuer(&self) -> Option<&Issuer> {
        self.hints.lost.as_ref().map(|lost| &lost.issuer)
    }

    pub fn put_provider(&mut self, issuer: Issuer, mut live: Fact<LiveProvider>) {
        if self.lost_issuer() == Some(&issuer) {
            self.lost_provider = std::mem::replace(&mut live, Fact::Absent);
        }
        self.providers.insert(issuer, live);
    }

    pub fn bucket(&self, name: &str) -> &LiveBucket {
        self.buckets
            .get(name)
            .unwrap_or(const { &LiveBucket::UNREAD })
    }

    pub fn bucket_mut(&mut self, name: &str) -> &mut LiveBucket {
        self.buckets
            .entry(name.into())
            .or_insert(LiveBucket::UNREAD)
    }

    pub fn document(&self, folder: &Folder, name: &str) -> &Fact<Object> {
        if self.is_offline {
            return &Fact::Absent;
        }
        self.bucket(&folder.bucket.name).object(&folder.key(name))
    }

    pub fn role(&self, name: &str) -> &Fact<LiveRole> {
        match self.roles.get(&name.to_lowercase()) {
            Some(fact) => fact,
            None if self.role_listing.shows(|listing| listing.rules_out(name)) => &Fact::Absent,
            None => const { &Fact::NOT_ASKED },
        }
    }

    /// The roles that a lookup has shown. [`Self::unseen_roles`] says why there may be more.
    pub fn seen_roles(&self) -> impl Iterator<Item = &LiveRole> {
        self.roles.values().filter_map(|role| match role {
            Fact::Present(role) => Some(role),
            Fact::Absent | Fact::Unknown(_) => None,
        })
    }

    /// The listing of the account's roles, if it could be read.
    pub fn listed_roles(&self) -> impl Iterator<Item = &RoleListing> {
        match &self.role_listing {
            Fact::Present(listing) => Some(&**listing).into_iter(),
            Fact::Absent | Fact::Unknown(_) => None.into_iter(),
        }
    }

    /// The providers that a lookup has shown. `Located::check_issuers_are_seen` refuses if one that
    /// matters is not among them.
    pub fn seen_providers(&self) -> impl Iterator<Item = (&Issuer, &LiveProvider)> {
        self.providers
            .iter()
            .filter_map(|(issuer, provider)| match provider {
                Fact::Present(provider) => Some((issuer, provider)),
                Fact::Absent | Fact::Unknown(_) => None,
            })
    }

    /// A lookup is newer than the listing, which serves where there was none.
    pub fn role_summary(&self, name: &str) -> Fact<&RoleSummary> {
        match (
            self.role(name),
            self.listed_roles().find_map(|listing| listing.get(name)),
        ) {
            (Fact::Unknown(_), Some(summary)) => Fact::Present(summary),
            (fact, _) => fact.as_ref().map(|role| &role.summary),
        }
    }

    /// The roles that are known to trust this issuer, whoever's they are.
    pub fn roles_trusting(&self, issuer: &Issuer) -> Vec<&RoleSummary> {
        let listed = self
            .listed_roles()
            .flat_map(|listing| listing.trusting(issuer));
        let only_listed = listed.filter(|role| self.role(role.name()).unknown().is_some());
        let looked_up = self.seen_roles().map(|role| &role.summary);
        let provider = self.provider_arn(issuer);
        let mut all: Vec<_> = looked_up
            .chain(only_listed)
            .filter(|role| role.trusts(&provider))
            .collect();
        all.sort_by_key(|role| role.name());
        all
    }

    pub fn policies_of(&self, role: &str) -> &RolePolicies {
        if self.role(role).is_absent() {
            return const { &RolePolicies::NONE };
        }
        self.role_policies
            .get(&role.to_lowercase())
            .unwrap_or(const { &RolePolicies::UNREAD })
    }

    pub fn policies_mut(&mut self, role: &str) -> &mut RolePolicies {
        self.role_policies
            .entry(role.to_lowercase())
            .or_insert(RolePolicies::UNREAD)
    }

    /// The managed policies that a role was seen to have, and that its mark does not show as
    /// credstrap's.
    pub fn unmarked_attachments(&self, role: &str) -> Vec<PolicyArn> {
        let (Fact::Present(live), Fact::Present(attached)) =
            (self.role(role), &self.policies_of(role).attached)
        else {
            return Vec::new();
        };
        let added = Added::read(&live.tags);
        attached
            .iter()
            .filter(|arn| !added.has(Addition::ManagedPolicy, arn))
            .cloned()
            .collect()
    }

    /// Those that have the stack's owner tag.
    pub fn our_roles(&self) -> impl Iterator<Item = &LiveRole> {
        self.seen_roles()
            .filter(|role| role.is_ours(&self.stack.name))
    }

    pub fn is_our_role(&self, name: &str) -> bool {
        self.role(name).shows(|role| role.is_ours(&self.stack.name))
    }

    /// IAM's default, unless the account is known to have more.
    pub fn trust_limit(&self) -> usize {
        match self.trust_limit {
            Fact::Present(limit) => limit,
            Fact::Absent | Fact::Unknown(_) => trust::DEFAULT_LIMIT,
        }
    }

    /// The stack's roles but for the workloads'.
    pub fn request_roles(&self) -> impl Iterator<Item = &LiveRole> {
        self.our_roles().filter(|role| !role.is_a_workloads())
    }

    pub fn workloads(&self) -> impl Iterator<Item = (ServiceAccount, &LiveRole)> {
        self.our_roles()
            .filter_map(|role| Some((role.workload()?, role)))
    }

    /// Other people's roles that the stack has joined, by workload.
    pub fn joined(&self) -> BTreeMap<ServiceAccount, &RoleSummary> {
        let name = &self.stack.name;
        let listed = self
            .listed_roles()
            .flat_map(|listing| listing.joined_by(name));
        let only_listed = listed.filter(|role| self.role(role.name()).unknown().is_some());
        let looked_up = self
            .seen_roles()
            .filter(|role| !role.summary.joins.is_empty() && !role.is_ours(name));
        let all = looked_up.map(|role| &role.summary).chain(only_listed);
        all.filter_map(|role| Some((role.join_of(name)?.workload.clone(), role)))
            .collect()
    }

    /// The role of each workload in this account, the stack's own or joined.
    pub fn workload_roles(&self) -> BTreeMap<ServiceAccount, &RoleSummary> {
        self.workloads()
            .map(|(account, role)| (account, &role.summary))
            .chain(self.joined())
            .collect()
    }

    /// Each one that a workload's role names, in any account, and that is no pattern.
    pub fn service_accounts_with_roles(&self) -> Vec<(ServiceAccount, RoleArn)> {
        let mut all = Vec::new();
        for inventory in self.in_each_account() {
            for (_, role) in inventory.workloads() {
                all.extend(
                    role.service_accounts()
                        .into_iter()
                        .map(|account| (account, role.summary.arn.clone())),
                );
            }
            for role in inventory.joined().into_values() {
                let accounts = role
                    .join_of(&inventory.stack.name)
                    .into_iter()
                    .flat_map(|joined| &joined.service_accounts);
                all.extend(accounts.map(|account| (account.clone(), role.arn.clone())));
            }
        }
        all.retain(|(account, _)| !account.is_pattern());
        all
    }

    /// The stack's own roles in this account, and those that it has joined.
    pub fn roles_in_use(&self) -> impl Iterator<Item = &RoleSummary> {
        self.our_roles()
            .map(|role| &role.summary)
            .chain(self.joined().into_values())
    }

    /// The roles that the stack made itself. One that it inherited came with another stack's
    /// settings, and says nothing of this one's.
    pub fn native_roles(&self) -> impl Iterator<Item = &LiveRole> {
        self.our_roles().filter(|role| role.inherited().is_none())
    }

    /// The stack's boundary: one that a role's mark vouches for, or else one that at least half of
    /// the roles have. A role with another boundary, or with none, does not make it absent.
    pub fn usual_boundary(&self) -> Option<&PolicyArn> {
        let marked = self.native_roles().filter_map(LiveRole::marked_boundary);
        commonest(marked)
            .map(|(arn, _)| arn)
            .or_else(|| self.usual(|role| role.boundary.as_ref()))
    }

    /// The path that at least half of the roles have, unless that is IAM's default.
    pub fn usual_path(&self) -> Option<&str> {
        self.usual(|role| Some(role.summary.arn.path()).filter(|path| *path != "/"))
    }

    fn usual<'a, T: Ord>(&'a self, limit_of: impl Fn(&'a LiveRole) -> Option<T>) -> Option<T> {
        let (limit, count) = commonest(self.native_roles().filter_map(limit_of))?;
        (count * 2 >= self.native_roles().count()).then_some(limit)
    }

    pub fn check_roles_are_readable(&self) -> Result<()> {
        self.roles
            .values()
            .filter_map(Fact::unknown)
            .try_for_each(|read| Err(read.into()))
    }

    /// Why roles that may be the stack's could not be read. Other people's are often out of a
    /// policy's reach.
    pub fn unseen_roles(&self) -> Vec<&FailedRead> {
        let records = self.state.resources.roles.values();
        let own: BTreeSet<_> = records
            .filter(|it| !it.supplied)
            .map(|it| it.arn.name().to_lowercase())
            .collect();
        let may_be_ours = |name: &String| {
            let listed = self.listed_roles().find_map(|listing| listing.get(name));
            own.contains(name) || listed.is_some_and(|role| role.may_belong_to(&self.stack.name))
        };
        self.roles
            .iter()
            .filter(|(name, _)| may_be_ours(name))
            .filter_map(|(_, fact)| fact.unknown())
            .collect()
    }

    /// The keys that the output directory has recorded as retired. That record only keeps a key
    /// from being published: another stack of the directory may still depend on it.
    pub fn retired_in_directory(&self) -> Result<Retired> {
        let mut retired = Retired::default();
        if let Some(output) = &self.hints.output {
            retired.extend(self.retired_record(&output.join(RETIRED_KEYS))?.kids());
        }
        Ok(retired)
    }

    /// The content of the output directory's list of retired keys.
    pub fn retired_record(&self, path: &Path) -> Result<Jwks> {
        let Some(bytes) = self.file(path).known()? else {
            return Ok(Jwks::default());
        };
        Jwks::parse(bytes).ok_or_else(|| {
            Refusal::Damaged
                .because(format!("{} is damaged", path.display()))
                .hint(r#"restore it as {"keys": [{"kid": "…"}]}, or delete it"#)
        })
    }

    pub fn file(&self, path: &Path) -> &Fact<Vec<u8>> {
        self.files.get(path).unwrap_or(const { &Fact::NOT_ASKED })
    }
}

/// The value that occurs most often, and how often.
fn commonest<T: Ord>(values: impl Iterator<Item = T>) -> Option<(T, usize)> {
    let mut counts = BTreeMap::new();
    values.for_each(|value| *counts.entry(value).or_insert(0) += 1);
    counts.into_iter().max_by_key(|(_, count)| *count)
}
