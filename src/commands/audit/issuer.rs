//! Who, outside the account, could publish keys for an issuer that it trusts.

use std::collections::BTreeSet;

use futures::future::join_all;

use super::Report;
use crate::inventory::Survey;
use crate::model::documents::{DISCOVERY, KEYS};
use crate::model::host::{Host, Located};
use crate::model::inventory::{Fetched, Ownership};
use crate::model::names::{BucketRef, Folder, Issuer, S3Url};
use crate::model::policy::exposure;
use crate::model::{Fact, FailedRead, join, shell_word};
use crate::report::finding::Concern;
use crate::resource::{bucket_policy, distribution, provider, s3};

pub async fn check_claims(report: &Report<'_>, located: &Located<'_>) {
    for issuer in located.all_issuers().iter().filter(|it| located.owns(it) && !located.provider(it).is_absent()) {
        let marked = located.host_of(issuer).as_ref().and_then(Host::folder).cloned();
        let Some(folder) = source_of(report, issuer).await.or(marked) else { continue };
        let own = located
            .own_buckets()
            .find(|own| own.bucket.name == folder.bucket.name && !located.outside.contains_key(issuer));
        match own.map(|own| &own.ownership) {
            // A run that is given its provider has not looked for the bucket.
            None | Some(Ownership::Absent | Ownership::Unknown(FailedRead::NotAsked)) => {
                check_exists(report, issuer, folder).await
            }
            Some(ownership) if ownership.is_another_accounts() => taken(report, issuer, &folder.bucket),
            Some(_) => {}
        }
    }
}

/// The providers that are no stack's.
pub async fn check_strays(report: &Report<'_>, survey: &Survey) {
    let mut issuers = BTreeSet::clone(&provider::list(report.aws).await.unwrap_or_default());
    issuers.retain(|issuer| {
        report.spec.inputs.name.is_none() && !survey.stacks.iter().any(|it| it.located().owns(issuer))
    });
    let check = async |issuer: &Issuer| {
        if let Some(folder) = source_of(report, issuer).await {
            check_exists(report, issuer, folder).await;
        }
    };
    join_all(issuers.iter().map(check)).await;
}

/// The folder that the issuer's URL leads to, directly or through one of the account's distributions.
async fn source_of(report: &Report<'_>, issuer: &Issuer) -> Option<Folder> {
    let (aws, mut url) = (report.aws, issuer.without_scheme().to_string());
    if S3Url::parse(&url).is_none() && aws.partition().has_cloudfront() {
        let listed = distribution::list(aws).await.ok()?;
        let serving = listed.serving(issuer)?;
        url = format!("{}{}/{}", serving.origins.first()?, serving.origin_path, issuer.host_and_path().1);
    }
    let S3Url { bucket, region, path } = S3Url::parse(&url)?;
    // A host without a region is the commercial partition's.
    let region = region
        .unwrap_or_else(|| if aws.partition().has_cloudfront() { aws.region.clone() } else { Default::default() });
    Some(BucketRef { name: bucket.into(), region, is_own: false }.folder(path))
}

/// S3 tells anyone that a name is free, so a denial means that someone has the bucket.
async fn check_exists(report: &Report<'_>, issuer: &Issuer, folder: Folder) {
    let (aws, bucket) = (report.aws, folder.bucket.clone());
    if bucket.region.partition() != aws.partition() {
        let fetched = aws.fetch(&format!("{issuer}/{DISCOVERY}")).await;
        if !matches!(fetched, Fetched::Body(_)) {
            let detail = format!("its bucket is in another partition, and may be gone: the issuer gives {fetched}");
            report.add(Concern::Unreadable, aws.provider_arn(issuer), detail, format!("curl -i {issuer}/{DISCOVERY}"));
        }
    } else if s3::is_listed(aws, &bucket.name).await != Some(true) {
        match s3::placed(aws, folder).await.1 {
            Err(error) if error.is("NoSuchBucket") => gone(report, issuer, &bucket),
            Err(error) if !error.is_denied() => report.failed(&bucket.arn(), &error.into()),
            _ => {}
        }
    }
}

fn gone(report: &Report<'_>, issuer: &Issuer, bucket @ BucketRef { name, region, .. }: &BucketRef) {
    // Only the account in such a name can make it.
    if bucket.is_account_regional() {
        return;
    }
    let place = if **region == *"us-east-1" {
        String::new()
    } else {
        format!(" --create-bucket-configuration LocationConstraint={region}")
    };
    report.add(
        Concern::IssuerClaimable,
        report.aws.provider_arn(issuer),
        format!(
            "the bucket {name} is gone; whoever makes one of that name can assume every role that trusts this provider"
        ),
        report.aws_cli(&format!("s3api create-bucket --bucket {name} --region {region}{place}")) + "  # holds the name",
    );
}

fn taken(report: &Report<'_>, issuer: &Issuer, bucket: &BucketRef) {
    let arn = report.aws.provider_arn(issuer);
    let detail = format!(
        "the bucket {} belongs to another account, whose owner can assume every role that trusts this provider",
        bucket.name
    );
    let remedy = report.aws_cli(&format!("iam delete-open-id-connect-provider --open-id-connect-provider-arn {arn}"));
    report.add(Concern::IssuerClaimable, arn, detail, remedy);
}

/// A shared bucket's policy is read only in an overview, which knows whether the bucket is this account's.
pub async fn check_writers(report: &Report<'_>, located: &Located<'_>) {
    let aws = report.aws;
    let hosts = located
        .all_issuers()
        .into_iter()
        .filter_map(|it| located.host_of(&it))
        .chain(located.location().map(|it| it.host));
    let folders: std::collections::BTreeSet<_> = hosts.filter_map(|host| host.folder().cloned()).collect();
    for folder in folders {
        let (bucket, resource) = (&folder.bucket, folder.bucket.arn());
        let policy = if bucket.is_own {
            Ok(located.own_bucket(bucket).live.policy.clone())
        } else if s3::is_listed(aws, &bucket.name).await == Some(true) {
            bucket_policy::read(aws, bucket).await
        } else {
            continue;
        };
        let policy = match policy {
            Ok(Fact::Present(policy)) => policy,
            Ok(other) => {
                other.failure().into_iter().for_each(|denial| report.denied(&resource, denial));
                continue;
            }
            Err(error) => {
                report.failed(&resource, &error);
                continue;
            }
        };
        let objects = [DISCOVERY, KEYS].map(|name| format!("{resource}/{}", folder.key(name)));
        let writers = exposure::outside_writers(&policy, &aws.account, &objects);
        if !writers.is_empty() {
            let guarded = policy.with_ours(|_, _| false, [exposure::deny_outside_writers(&aws.account, &objects)]);
            let put = format!(
                "s3api put-bucket-policy --bucket {} --policy {}",
                bucket.name,
                shell_word(guarded.to_string())
            );
            let detail =
                format!("its policy lets {} write the issuer's documents, and so assume every role", join(writers));
            report.add(Concern::ForeignWriter, resource, detail, report.aws_cli(&put) + "  # adds a Deny");
        }
    }
}
