//! The CloudFront distribution in front of a private bucket.

mod config;
mod read;

use std::time::{Duration, Instant};

use aws_sdk_cloudfront::types::{DistributionConfig, DistributionConfigWithTags, TagKeys};
use read::{from_reply, get_with_config};
use serde_json::Value;

use super::{Describe, Permission, Scope, allow, anything};
use crate::aws::{Aws, AwsError, AwsResult, Backoff, Call, PROPAGATION_PATIENCE, Reply};
use credstrap_core::model::error::{Error, Kind, Result};
use credstrap_core::model::inventory::LiveDistribution;
use credstrap_core::model::names::AccessRef;
use credstrap_core::model::tags::TagChange;
use credstrap_core::planner::resource::Distribution;

pub use config::CACHING_DISABLED;
pub use read::{get, get_in_full, list, with_tags};

const POLL_INTERVAL: Duration = Duration::from_millis(1500);
/// A stale ETag passes with the next read. A 412 that lasts is CloudFront's way to refuse.
const REFUSAL_PATIENCE: Duration = Duration::from_secs(20);

impl Describe for Distribution {
    fn permissions(&self, scope: &Scope) -> Vec<Permission> {
        let actions =
            "GetDistribution UpdateDistribution DeleteDistribution ListTagsForResource TagResource";
        vec![
            allow(
                "CreateDistribution",
                "cloudfront",
                "CreateDistribution",
                anything(),
            ),
            allow(
                "Distribution",
                "cloudfront",
                actions,
                [scope.arn("cloudfront", "distribution/*")],
            )
            .and_if(scope.removes_tags, "UntagResource"),
            // Each update sends the web ACL again, and that may be one which someone else has set.
            allow(
                "WebAcl",
                "wafv2",
                "GetWebACL",
                [format!(
                    "arn:aws:wafv2:us-east-1:{}:global/webacl/*",
                    scope.account
                )],
            ),
        ]
    }

    fn render(&self) -> Vec<(String, Value)> {
        let kind = self.access_kind;
        let access = AccessRef {
            kind,
            id: format!("<enter_cloudfront_origin_access_{kind}_here>"),
        };
        vec![(
            "08-cloudfront-distribution.json".into(),
            config::cli_input(self, &access),
        )]
    }
}

pub enum Created {
    New(LiveDistribution),
    /// A lost reply's, or one that was not listed yet. It may not be as it should.
    Found(LiveDistribution),
}

pub async fn create(aws: &Aws, wanted: &Distribution) -> Result<Created> {
    let access = wanted.access().ok_or_else(Error::undescribed)?;
    let config =
        config::new(wanted, &access).map_err(|cause| Error::new(Kind::Aws, cause.to_string()))?;
    let tags = config::tag_list(&wanted.tagging.for_new());
    let input = DistributionConfigWithTags::builder()
        .distribution_config(config)
        .tags(tags)
        .build();
    let request = aws
        .cloudfront()
        .create_distribution_with_tags()
        .distribution_config_with_tags(input);
    let call = aws.call("cloudfront:CreateDistribution", &wanted.stack);
    let call = call
        .waiting_out("InvalidOriginAccessIdentity")
        .waiting_out("InvalidOriginAccessControl");
    match call.send(|| request.clone().send()).await {
        Err(conflict) if conflict.is("DistributionAlreadyExists") => {
            find_after(aws, wanted, &conflict).await.map(Created::Found)
        }
        reply => from_reply(reply?.distribution())
            .map(Created::New)
            .ok_or_else(Error::undescribed),
    }
}

/// The distribution that has our caller reference, if it is ours.
async fn find_after(
    aws: &Aws,
    wanted: &Distribution,
    conflict: &AwsError,
) -> Result<LiveDistribution> {
    let taken = |by: &str| {
        let problem = format!(
            "another distribution has the caller reference {}: {by}",
            wanted.reference
        );
        Error::refused(problem).hint("choose another --name")
    };
    let stack = &wanted.stack;
    let bucket = &wanted.folder.bucket;
    let named = conflict
        .message
        .rsplit_once("Already exists: ")
        .map(|(_, id)| id.trim_matches([' ', '.']));
    let mut backoff = Backoff::start();
    while backoff.again_within(PROPAGATION_PATIENCE).await {
        let candidates = match named {
            Some(id) => Vec::from_iter(get(aws, id).await?),
            None => list(aws)
                .await?
                .concerning(stack, std::slice::from_ref(bucket))
                .into_iter()
                .cloned()
                .collect(),
        };
        for candidate in candidates
            .into_iter()
            .filter(|it| Some(&it.id) != wanted.sibling.as_ref())
        {
            match with_tags(aws, candidate).await? {
                Some(live) if live.is_ours(stack, bucket)? => return Ok(live),
                Some(other) if named.is_some() => return Err(taken(&other.id)),
                _ => {}
            }
        }
    }
    Err(taken(&conflict.reason()))
}

pub async fn repair(aws: &Aws, wanted: &Distribution) -> Result<()> {
    let (id, access) = wanted
        .id
        .as_ref()
        .zip(wanted.access())
        .ok_or_else(Error::undescribed)?;
    Ok(update(aws, id, |config| config::repair(config, wanted, &access)).await?)
}

pub async fn retag(call: Call<'_>, aws: &Aws, arn: &str, change: &TagChange) -> Result<()> {
    if change.only_removes() {
        let keys = TagKeys::builder()
            .set_items(Some(change.remove.clone()))
            .build();
        call.send(|| {
            aws.cloudfront()
                .untag_resource()
                .resource(arn)
                .tag_keys(keys.clone())
                .send()
        })
        .await?;
    } else {
        let tags = config::tag_list(&change.set);
        call.send(|| {
            aws.cloudfront()
                .tag_resource()
                .resource(arn)
                .tags(tags.clone())
                .send()
        })
        .await?;
    }
    Ok(())
}

/// Only `--timeout` ends this wait.
pub async fn await_deployed(aws: &Aws, id: &str) -> Result<()> {
    aws.journal.log(format!(
        "Waiting for CloudFront to deploy the distribution {id}; this takes minutes"
    ));
    loop {
        let call = aws
            .call("cloudfront:GetDistribution", id)
            .waiting_out("NoSuchDistribution");
        let reply = call
            .send(|| aws.cloudfront().get_distribution().id(id).send())
            .await?;
        if from_reply(reply.distribution()).is_some_and(|live| live.deployed) {
            return Ok(());
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

pub async fn disable(aws: &Aws, id: &str) -> Result<()> {
    Ok(update(aws, id, |config| config.enabled = false).await?)
}

/// CloudFront replaces the whole configuration, so this reads, edits and writes until the ETag
/// holds.
async fn update(aws: &Aws, id: &str, edit: impl Fn(&mut DistributionConfig)) -> AwsResult<()> {
    let mut backoff = Backoff::start();
    while let Some((_, before, etag)) = get_with_config(aws, id).await? {
        let mut after = before.clone();
        edit(&mut after);
        if after == before {
            break;
        }
        let request = || {
            aws.cloudfront()
                .update_distribution()
                .id(id)
                .set_if_match(etag.clone())
                .distribution_config(after.clone())
                .send()
        };
        match aws
            .call("cloudfront:UpdateDistribution", id)
            .send(request)
            .await
        {
            Err(error)
                if error.is("PreconditionFailed")
                    && backoff.again_within(REFUSAL_PATIENCE).await => {}
            other => return other.map(drop),
        }
    }
    Ok(())
}

pub async fn delete(aws: &Aws, id: &str) -> Result<()> {
    let mut first_refusal = None;
    while let Some((live, _, etag)) = get_with_config(aws, id).await? {
        if live.enabled {
            disable(aws, id).await?;
            aws.journal.log(format!(
                "Waiting for CloudFront to disable the distribution {id}; this takes minutes"
            ));
            continue;
        }
        if live.deployed {
            let request = || {
                aws.cloudfront()
                    .delete_distribution()
                    .id(id)
                    .set_if_match(etag.clone())
                    .send()
            };
            match aws
                .call("cloudfront:DeleteDistribution", id)
                .send(request)
                .await
                .or_absent()
            {
                Err(error) if error.is("DistributionNotDisabled") => {}
                Err(error)
                    if error.is("PreconditionFailed")
                        && first_refusal.get_or_insert_with(Instant::now).elapsed()
                            < REFUSAL_PATIENCE => {}
                other => return Ok(other.map(drop)?),
            }
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    Ok(())
}
