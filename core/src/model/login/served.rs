//! What a URL gives STS, which reads it anonymously: through a distribution, a bucket's policy and
//! block, and an ACL.

use std::collections::BTreeSet;

use super::{Login, Outage};
use crate::model::error::{Error, Kind};
use crate::model::inventory::{BlockFlags, Fetched, Inventory, LiveBucket, LiveDistribution};
use crate::model::names::{AccessKind, CLOUDFRONT_SERVICE, IDENTITY_PREFIX, Issuer, S3Url};
use crate::model::policy::exposure::is_public;
use crate::model::policy::{Grant, Policy};
use crate::model::{Fact, FailedRead};

pub struct Served<'a> {
    pub access: Login,
    /// What STS gets, if it gets anything.
    pub body: Option<&'a [u8]>,
}

/// Who asks S3 for a document.
#[derive(Clone, Copy)]
pub enum Reader<'a> {
    Anyone,
    /// An origin access identity, by its ID.
    Identity(&'a str),
    /// A distribution with an origin access control, by its ARN.
    Distribution(&'a str),
}

/// Yes, no, or why that is not known.
type Answer = Result<bool, FailedRead>;

/// What a fetch has shown outweighs what the configuration promises, which leaves out firewalls,
/// encryption and an account's own block. The configuration still names the cause better.
pub fn at<'a>(inventory: &'a Inventory, url: &str) -> Served<'a> {
    let configured = as_configured(inventory, url);
    let seen = match inventory.served.get(url) {
        None => return configured,
        Some(Fetched::Body(body)) => {
            return Served {
                access: Login::Works,
                body: Some(body),
            };
        }
        Some(&Fetched::Status(status @ ..500)) => Login::unreachable(Outage::Answers {
            url: url.into(),
            status,
        }),
        // A gateway's 5xx is how many proxies say that they have no route.
        Some(other) => Login::Unknown(other.failed_read(url)),
    };
    let access = if configured.access.cause().is_some() {
        configured.access
    } else {
        seen
    };
    Served {
        access,
        ..configured
    }
}

/// Whether the inventory's buckets and distributions decide what this URL serves.
pub fn is_hosted_in_aws(inventory: &Inventory, url: &str) -> bool {
    let address = url.trim_start_matches("https://");
    S3Url::parse(address).is_some() || distribution_at(inventory, address).is_some()
}

fn distribution_at<'a>(inventory: &'a Inventory, address: &str) -> Option<&'a LiveDistribution> {
    inventory
        .cloudfront
        .distributions
        .iter()
        .find(|live| live.answers_for(&Issuer::at(address)))
}

fn as_configured<'a>(inventory: &'a Inventory, url: &str) -> Served<'a> {
    let address = url.trim_start_matches("https://");
    let (host, path) = address.split_once('/').unwrap_or((address, ""));
    if let Some(S3Url { bucket, path, .. }) = S3Url::parse(address) {
        return from_bucket(inventory, bucket, path, Reader::Anyone);
    }
    match distribution_at(inventory, address) {
        Some(live) => through_distribution(inventory, live, path),
        None if inventory.located().has_lost_distribution(&Issuer::at(host)) => {
            refused(Outage::DistributionGone(host.into()))
        }
        None => unknown(
            inventory
                .cloudfront
                .distributions_unseen
                .clone()
                .unwrap_or(FailedRead::NotAsked),
        ),
    }
}

fn refused<'a>(outage: Outage) -> Served<'a> {
    Served {
        access: Login::unreachable(outage),
        body: None,
    }
}

fn unknown<'a>(read: FailedRead) -> Served<'a> {
    Served {
        access: Login::Unknown(read),
        body: None,
    }
}

fn through_distribution<'a>(
    inventory: &'a Inventory,
    live: &LiveDistribution,
    path: &str,
) -> Served<'a> {
    if !live.enabled {
        return refused(Outage::DistributionDisabled(live.id.clone()));
    }
    let Some(origin) = live.origins.first().and_then(|host| S3Url::parse(host)) else {
        return unknown(FailedRead::NotAsked);
    };
    let reader = match &live.access {
        None => Reader::Anyone,
        Some(access) if access.kind == AccessKind::Identity => Reader::Identity(&access.id),
        Some(_) => Reader::Distribution(&live.arn),
    };
    let key = format!("{}/{path}", live.origin_path);
    from_bucket(
        inventory,
        origin.bucket,
        key.trim_start_matches('/'),
        reader,
    )
}

fn from_bucket<'a>(
    inventory: &'a Inventory,
    name: &str,
    key: &str,
    reader: Reader<'_>,
) -> Served<'a> {
    let bucket = inventory.bucket(name);
    let partition = inventory.stack.region.partition().id;
    let body = match bucket.object(key) {
        _ if bucket.is_missing() => return refused(Outage::BucketGone(name.into())),
        Fact::Absent => {
            return refused(Outage::DocumentMissing {
                bucket: name.into(),
                key: key.into(),
            });
        }
        Fact::Unknown(read) => Err(read.clone()),
        Fact::Present(object) => Ok(object.body.as_slice()),
    };
    let may_read = may_read(
        bucket,
        key,
        &format!("arn:{partition}:s3:::{name}/{key}"),
        reader,
    );
    let access = match both(may_read, body.clone().map(|_| true)) {
        Ok(true) => Login::Works,
        Ok(false) => {
            let reader = if matches!(reader, Reader::Anyone) {
                "anonymous callers"
            } else {
                "the distribution"
            };
            Login::unreachable(Outage::Forbidden {
                bucket: name.into(),
                key: key.into(),
                reader,
            })
        }
        Err(read) => Login::Unknown(read),
    };
    Served {
        access,
        body: body.ok(),
    }
}

fn may_read(bucket: &LiveBucket, key: &str, arn: &str, reader: Reader<'_>) -> Answer {
    let of_policy =
        |question: &dyn Fn(&Policy) -> Answer| bucket.policy.known()?.map_or(Ok(false), question);
    let of_block =
        |flag: fn(&BlockFlags) -> bool| bucket.block.known().map(|flags| flags.is_some_and(flag));

    // With a public policy, a restricted bucket serves only its own account and AWS's services.
    let is_a_service = matches!(reader, Reader::Distribution(_));
    let is_restricted = both(
        of_block(|flags| flags.restrict_public_buckets),
        of_policy(&|it| Ok(is_public(it))),
    );
    let is_shut_out = both(is_restricted, Ok(!is_a_service));
    let by_policy = both(
        of_policy(&|policy| applies(policy, Grant::allows, arn, reader)),
        not(is_shut_out),
    );

    let has_acl = bucket.object(key).known().and_then(|it| {
        it.map_or(Ok(false), |it| {
            it.public_acl.known().map(|acl| acl.is_some())
        })
    });
    let by_acl = both(has_acl, not(of_block(|flags| flags.ignore_public_acls)));

    let is_denied = of_policy(&|policy| applies(policy, |grant| !grant.allows(), arn, reader));
    both(either(by_policy, by_acl), not(is_denied))
}

/// Whether the policy is sure to let this reader get the object of this ARN.
pub fn policy_allows(policy: &Policy, arn: &str, reader: Reader<'_>) -> bool {
    applies(policy, Grant::allows, arn, reader).unwrap_or(false)
}

/// Whether any of the chosen grants applies to this read.
fn applies(
    policy: &Policy,
    is_chosen: impl Fn(&Grant) -> bool,
    arn: &str,
    reader: Reader<'_>,
) -> Answer {
    let principal = match reader {
        Reader::Anyone => "*".into(),
        Reader::Identity(id) => format!("{IDENTITY_PREFIX}{id}"),
        Reader::Distribution(_) => CLOUDFRONT_SERVICE.into(),
    };
    let mut answer = Ok(false);
    for grant in policy.grants().iter().filter(|grant| is_chosen(grant)) {
        if grant.covers_principal(&principal)
            && grant.covers_action("s3:GetObject")
            && grant.covers_resource(arn)
        {
            let tests = grant
                .tests()
                .map(|(operator, key, values)| passes(operator, key, values, reader));
            answer = either(answer, tests.fold(Ok(true), both));
        }
    }
    answer
}

/// Nobody has published which addresses, agents or versions of TLS STS uses, so a test of those
/// stays open.
fn passes(operator: &str, key: &str, values: &BTreeSet<String>, reader: Reader<'_>) -> Answer {
    let is_comparison = operator.starts_with("String") || operator.starts_with("Arn");
    match (key.to_lowercase().as_str(), reader) {
        ("aws:securetransport", _) if operator.starts_with("Bool") => Ok(values.contains("true")),
        ("aws:sourcearn", Reader::Distribution(arn)) if is_comparison => {
            let is_listed = values
                .iter()
                .any(|pattern| wildmatch::WildMatch::new(pattern).matches(arn));
            Ok(is_listed != operator.contains("Not"))
        }
        _ => {
            let message = format!("the bucket policy tests {key}, which only a request can settle");
            Err(FailedRead::failed(Error::new(Kind::Check, message)))
        }
    }
}

fn both(one: Answer, other: Answer) -> Answer {
    match (one, other) {
        (Ok(false), _) | (_, Ok(false)) => Ok(false),
        (Ok(true), answer) | (answer, Ok(true)) => answer,
        // A read that failed says more than one that was not made.
        (Err(one), Err(other)) => Err(if one.was_tried() { one } else { other }),
    }
}

fn either(one: Answer, other: Answer) -> Answer {
    not(both(not(one), not(other)))
}

fn not(answer: Answer) -> Answer {
    answer.map(|is_so| !is_so)
}
