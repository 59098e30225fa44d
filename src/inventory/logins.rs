//! AWS's side of some pods' logins: the roles, the providers, the documents and a real try of each.
//! Whatever cannot be read stays unknown, so this works with no credentials too.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use futures::{FutureExt, StreamExt, stream};

use super::{Reader, SIDE_BY_SIDE};
use crate::aws;
use crate::aws::{Aws, Reply, SignIn};
use crate::platform::cluster::Cluster;
use crate::resource::role::read;
use crate::resource::{provider, supplied_role};
use crate::system::token::Token;
use crate::system::{Journal, clock};
use credstrap_core::model::cluster::RoleUse;
use credstrap_core::model::error::{Error, Kind, Result};
use credstrap_core::model::inventory::{Inventory, LoginFacts};
use credstrap_core::model::login::{Attempt, AttemptKey, Claims, Trial};
use credstrap_core::model::names::{Issuer, Partition, Region, RoleArn};
use credstrap_core::model::{Fact, FailedRead};

/// With more roles than this in one account, a listing is quicker than a lookup of each.
const FEW_ROLES: usize = 8;
const TITLE: &str = "Trying the logins";

/// The ways into AWS that a run has.
pub struct Connections {
    /// One for each account whose credentials work.
    pub signed: Vec<Aws>,
    /// One for each partition, for the calls that need no credentials.
    pub anonymous: Vec<Aws>,
}

/// What to ask IAM's simulation about each role.
#[derive(Default)]
pub struct Actions {
    pub names: Vec<String>,
    pub resource: Option<String>,
}

impl Connections {
    /// Adds an anonymous connection for each partition of these roles that no signed one reaches.
    pub async fn to(
        role_uses: &[RoleUse],
        signed: Vec<Aws>,
        region: Option<&Region>,
        journal: &Journal,
    ) -> Result<Self> {
        let mut anonymous = Vec::new();
        for partition in partitions(role_uses)
            .filter(|partition| signed.iter().all(|aws| aws.partition() != *partition))
        {
            let sign_in = SignIn::anonymous(region_in(partition, region, None).await);
            anonymous.push(Aws::assuming_account(String::new(), &sign_in, journal).await?);
        }
        Ok(Self { signed, anonymous })
    }
    fn signed_for(&self, role: &RoleArn) -> Result<&Aws, FailedRead> {
        let found = self
            .signed
            .iter()
            .find(|aws| aws.account == role.account() && aws.partition() == role.partition());
        found.ok_or_else(|| {
            FailedRead::failed(Error::new(
                Kind::Credentials,
                format!(
                    "this run has no credentials for the account {}",
                    role.account()
                ),
            ))
        })
    }

    fn any_for(&self, role: &RoleArn) -> Option<&Aws> {
        self.signed
            .iter()
            .chain(&self.anonymous)
            .find(|aws| aws.partition() == role.partition())
    }
}

/// The partitions of the roles that are to be tried.
pub fn partitions(role_uses: &[RoleUse]) -> impl Iterator<Item = &'static Partition> + use<> {
    let all = role_uses
        .iter()
        .filter_map(RoleUse::attempt)
        .map(|key| key.role.partition());
    BTreeMap::from_iter(all.map(|partition| (partition.id, partition))).into_values()
}

/// The given or the configured region, if it reaches this partition's STS.
pub async fn region_in(
    partition: &'static Partition,
    given: Option<&Region>,
    profile: Option<&String>,
) -> Region {
    let configured = aws::configured_region(profile.map(String::as_str)).await;
    let mut candidates = given.cloned().into_iter().chain(configured);
    candidates
        .find(|region| region.partition() == partition)
        .unwrap_or_else(|| partition.home_region())
}

pub async fn read(
    cluster: &Cluster,
    role_uses: &[RoleUse],
    connections: &Connections,
    actions: &Actions,
    journal: &Journal,
) -> Result<LoginFacts> {
    journal
        .stage(
            TITLE,
            gather(cluster, role_uses, connections, actions).map(Ok),
        )
        .await
}

async fn gather(
    cluster: &Cluster,
    role_uses: &[RoleUse],
    connections: &Connections,
    actions: &Actions,
) -> LoginFacts {
    let keys: BTreeSet<_> = role_uses.iter().filter_map(RoleUse::attempt).collect();
    let Some(aws) = keys.first().and_then(|key| connections.any_for(&key.role)) else {
        return LoginFacts::default();
    };
    let mut roles: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for key in &keys {
        roles
            .entry(key.role.account())
            .or_default()
            .insert(&key.role);
    }
    let attempts = aws
        .journal
        .counting(TITLE, keys.iter().collect(), async |key: &AttemptKey| {
            (
                key.clone(),
                attempt(cluster, connections, key, actions).await,
            )
        });
    let accounts = join_all(
        roles
            .into_values()
            .map(|roles| account_with(connections, roles)),
    );
    let (attempts, accounts) = futures::join!(attempts, accounts);
    let mut facts = LoginFacts {
        attempts: attempts.into_iter().collect(),
        accounts: accounts
            .into_iter()
            .flatten()
            .map(|it| (it.account.clone(), it))
            .collect(),
    };
    add_issuers(&mut facts, connections, aws).await;
    facts
}

async fn attempt(
    cluster: &Cluster,
    connections: &Connections,
    key: &AttemptKey,
    actions: &Actions,
) -> Attempt {
    let AttemptKey {
        account,
        role,
        audience,
    } = key;
    let token = cluster
        .token(&account.namespace, &account.name, audience.as_deref())
        .await;
    let token = token.and_then(|token| {
        token.ok_or_else(|| {
            Error::new(
                Kind::Cluster,
                format!("the service account {account} does not exist"),
            )
        })
    });
    let (claims, trial) = match token {
        Ok(token) => (
            Fact::Present(claims_of(&token)),
            try_login(connections, role, &token).await,
        ),
        Err(error) => (
            expected_claims(cluster, key).await,
            Trial::NotMade(FailedRead::failed(error)),
        ),
    };
    let denied_actions = match connections.signed_for(role) {
        _ if actions.names.is_empty() => Fact::Absent,
        Ok(aws) => {
            let resource = actions.resource.as_deref().unwrap_or("*");
            let denied = supplied_role::denied_actions(aws, role, &actions.names, resource).await;
            denied.map_or_else(|error| Fact::Unknown(error.failed_read()), Fact::Present)
        }
        Err(read) => Fact::Unknown(read),
    };
    Attempt {
        claims,
        trial,
        denied_actions,
    }
}

fn claims_of(token: &Token) -> Claims {
    Claims {
        issuer: issuer_at(&token.issuer),
        subject: token.subject.clone(),
        audience: token.audiences.first().cloned().unwrap_or_default(),
        kid: Some(token.kid.clone()),
    }
}

/// Without a token, all but the key may still be known.
async fn expected_claims(cluster: &Cluster, key: &AttemptKey) -> Fact<Claims> {
    let issuer = cluster
        .announced_issuer()
        .await
        .map_or_else(Fact::failed, Fact::from);
    issuer.map(|issuer| Claims {
        subject: key.account.subject(),
        audience: key.audience.clone().unwrap_or_else(|| issuer.clone()),
        issuer: issuer_at(&issuer),
        kid: None,
    })
}

fn issuer_at(url: &str) -> Issuer {
    Issuer::at(url.trim_start_matches("https://"))
}

async fn try_login(connections: &Connections, role: &RoleArn, token: &Token) -> Trial {
    let Some(aws) = connections.any_for(role) else {
        return Trial::NotMade(FailedRead::NotAsked);
    };
    super::trials::once(aws, role, token).await
}

/// The inventory of the account that these roles are in.
async fn account_with(connections: &Connections, roles: BTreeSet<&RoleArn>) -> Option<Inventory> {
    let first = roles.first()?;
    let mut inventory = Inventory::of_account(
        first.account(),
        &connections.any_for(first)?.region,
        clock::now(),
    );
    let signed = connections.signed_for(first);
    if let Ok(aws) = signed.as_ref().map(|aws| *aws)
        && roles.len() > FEW_ROLES
        && let Ok(listing @ Fact::Present(_)) = read::list(aws).await.fact()
    {
        inventory.role_listing = listing;
        return Some(inventory);
    }
    let look_up = async |role: &RoleArn| {
        let live = match &signed {
            Ok(aws) => read::look_up(aws, role.name())
                .await
                .unwrap_or_else(|error| Fact::Unknown(error.failed_read())),
            Err(read) => Fact::Unknown(read.clone()),
        };
        (role.name().to_lowercase(), live)
    };
    inventory.roles = stream::iter(roles)
        .map(look_up)
        .buffer_unordered(SIDE_BY_SIDE)
        .collect()
        .await;
    Some(inventory)
}

/// Each issuer's documents once, and its provider once in each account.
async fn add_issuers(facts: &mut LoginFacts, connections: &Connections, aws: &Aws) {
    let mut providers = BTreeMap::new();
    for (key, attempt) in &facts.attempts {
        providers.extend(
            attempt
                .seen_claims()
                .map(|claims| ((key.role.account(), &claims.issuer), &key.role)),
        );
    }
    let issuers: BTreeSet<_> = providers
        .keys()
        .map(|(_, issuer)| *issuer)
        .filter(|it| !it.is_in_cluster())
        .collect();
    let reader = Reader::new(aws, Inventory::of_account("", &aws.region, clock::now()));
    let documents = join_all(
        issuers
            .into_iter()
            .map(|issuer| reader.issuer_as_sts_reads_it(issuer)),
    );
    let look_up = async |((account, issuer), role): ((&str, &Issuer), &RoleArn)| {
        let live = match connections.signed_for(role) {
            Ok(aws) => provider::read(aws, issuer)
                .await
                .unwrap_or_else(|error| Fact::Unknown(error.failed_read())),
            Err(read) => Fact::Unknown(read),
        };
        (account.to_string(), issuer.clone(), live)
    };
    let (_, providers) = futures::join!(documents, join_all(providers.into_iter().map(look_up)));
    let served = reader.finish().served;
    for (account, issuer, live) in providers {
        if let Some(inventory) = facts.accounts.get_mut(&account) {
            inventory.providers.insert(issuer, live);
            inventory.served.clone_from(&served);
        }
    }
}
