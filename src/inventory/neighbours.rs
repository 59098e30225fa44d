//! The other stacks that have used the output directory: whether they still exist, and which keys
//! they publish. A read that fails here stays unknown.

use futures::future::join_all;

use crate::aws::Aws;
use crate::config::Store;
use crate::resource::{object, provider, s3};
use credstrap_core::model::documents::KEYS;
use credstrap_core::model::error::{Error, Kind};
use credstrap_core::model::inventory::{Fetched, Inventory, Neighbour};
use credstrap_core::model::keys::Jwks;
use credstrap_core::model::names::{BucketRef, Issuer};
use credstrap_core::model::{Fact, tags};
use credstrap_core::planner::Wanted;
use credstrap_core::planner::sharing::{self, Trace};

pub async fn read(aws: &Aws, wanted: &Wanted, inventory: &Inventory) -> Vec<Neighbour> {
    let is_internal = inventory.hints.is_internal;
    let traces = traces(wanted, inventory);
    join_all(
        traces
            .into_iter()
            .map(|trace| Box::pin(look_up(aws, trace, is_internal))),
    )
    .await
}

/// For a command that makes no call. It goes by names alone, since a manifest's issuer that has no
/// stack's name in it may be this stack's.
pub fn offline(wanted: &Wanted, inventory: &Inventory) -> Vec<Neighbour> {
    let unseen = Error::refused("this command makes no call to AWS");
    let named = traces(wanted, inventory)
        .into_iter()
        .filter(|trace| trace.name.is_some());
    let neighbour = |trace: Trace| Neighbour {
        name: trace.name,
        issuer: trace.issuer,
        provider: Fact::failed(unseen.clone()),
        keys: Fact::failed(unseen.clone()),
    };
    named.map(neighbour).collect()
}

fn traces(wanted: &Wanted, inventory: &Inventory) -> Vec<Trace> {
    if !sharing::may_publish_a_key(wanted, inventory) {
        return Vec::new();
    }
    sharing::traces(wanted, inventory, &Store::all_in(&wanted.output))
}

async fn look_up(aws: &Aws, trace: Trace, is_internal: bool) -> Neighbour {
    let other_account = trace
        .account
        .as_ref()
        .filter(|account| **account != aws.account);
    let live = match (other_account, &trace.issuer) {
        (Some(account), _) => Fact::failed(Error::new(
            Kind::Credentials,
            format!("it is in the account {account}"),
        )),
        (None, None) => Fact::Absent,
        (None, Some(issuer))
            if provider::list(aws)
                .await
                .is_ok_and(|all| !all.contains(issuer)) =>
        {
            Fact::Absent
        }
        (None, Some(issuer)) => provider::read(aws, issuer)
            .await
            .unwrap_or_else(|error| Fact::Unknown(error.failed_read())),
    };

    let mut keys = Fact::NOT_ASKED;
    if let Some(issuer) = trace.issuer.as_ref().filter(|_| !is_internal) {
        keys = served_keys(aws, issuer).await;
    }
    if let Some(bucket) = trace
        .bucket
        .as_ref()
        .filter(|_| keys.unknown().is_some() && other_account.is_none())
    {
        keys = stored_keys(aws, bucket).await;
    }

    let owner = match &live {
        Fact::Present(live) => tags::owners(&live.tags).next(),
        Fact::Absent | Fact::Unknown(_) => None,
    };
    Neighbour {
        name: trace.name.or(owner),
        issuer: trace.issuer,
        provider: live.map(drop),
        keys,
    }
}

async fn served_keys(aws: &Aws, issuer: &Issuer) -> Fact<Jwks> {
    let url = format!("{issuer}/{KEYS}");
    let fetched = aws.fetch(&url).await;
    match &fetched {
        Fetched::Body(body) if let Some(keys) = Jwks::parse(body) => Fact::Present(keys),
        Fetched::Status(404) => Fact::Absent,
        _ => Fact::Unknown(fetched.failed_read(&url)),
    }
}

async fn stored_keys(aws: &Aws, bucket: &BucketRef) -> Fact<Jwks> {
    match s3::list(aws, &bucket.folder("")).await {
        Err(error) if error.is("NoSuchBucket") => Fact::Absent,
        Err(error) => Fact::Unknown(error.failed_read()),
        Ok(_) => match object::read(aws, bucket, KEYS).await {
            Ok(object) => object.and_then(|object| Jwks::parse(&object.body)),
            Err(error) => Fact::failed(error),
        },
    }
}
