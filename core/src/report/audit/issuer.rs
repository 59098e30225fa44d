//! Who, outside the account, could publish keys for an issuer that it trusts.

use super::Findings;
use crate::model::documents::{DISCOVERY, KEYS};
use crate::model::host::Located;
use crate::model::inventory::{IssuerBucket, Stray};
use crate::model::names::{BucketRef, Issuer};
use crate::model::policy::exposure;
use crate::model::{Fact, join};
use crate::report::finding::Concern;
use crate::shell;

pub fn check_claims(report: &mut Findings, stack: &Located<'_>) {
    for (issuer, source) in &stack.inventory.sources {
        let own = stack.own_bucket_behind(issuer, &source.folder.bucket);
        if own.is_some_and(|own| own.ownership.is_another_accounts()) {
            taken(report, issuer, &source.folder.bucket);
        } else {
            check_source(report, issuer, source);
        }
    }
}

pub fn check_stray(report: &mut Findings, issuer: &Issuer, stray: &Stray) {
    if let Some(source) = &stray.source {
        check_source(report, issuer, source);
    }
}

fn check_source(report: &mut Findings, issuer: &Issuer, source: &IssuerBucket) {
    let bucket = &source.folder.bucket;
    match &source.bucket {
        Fact::Present(()) => {}
        Fact::Absent => gone(report, issuer, bucket),
        Fact::Unknown(read) if bucket.region.partition() != report.region.partition() => {
            let detail = format!("its bucket is in another partition, and may be gone: {read}");
            report.add(
                Concern::Unreadable,
                report.provider_arn(issuer),
                detail,
                shell!("curl -i {}/{}", issuer, DISCOVERY),
            );
        }
        Fact::Unknown(read) => report.unreadable(&bucket.arn(), read),
    }
}

fn gone(
    report: &mut Findings,
    issuer: &Issuer,
    bucket @ BucketRef { name, region, .. }: &BucketRef,
) {
    // Only the account in such a name can make it.
    if bucket.is_account_regional() {
        return;
    }
    let mut create = shell!("s3api create-bucket --bucket {} --region {}", name, region);
    if **region != *"us-east-1" {
        create = create.and(shell!(
            "--create-bucket-configuration LocationConstraint={}",
            region
        ));
    }
    let remedy = report
        .aws_cli(create)
        .comment("holds the name; for a running cluster: credstrap recover --kubeconfig");
    let detail = format!(
        "the bucket {name} is gone; whoever makes one of that name can \
         assume every role that trusts this provider"
    );
    report.add(
        Concern::IssuerClaimable,
        report.provider_arn(issuer),
        detail,
        remedy,
    );
}

fn taken(report: &mut Findings, issuer: &Issuer, bucket: &BucketRef) {
    let arn = report.provider_arn(issuer);
    let detail = format!(
        "the bucket {} belongs to another account, \
         whose owner can assume every role that trusts this provider",
        bucket.name
    );
    let remedy = report.aws_cli(shell!(
        "iam delete-open-id-connect-provider --open-id-connect-provider-arn {}",
        arn
    ));
    report.add(
        Concern::IssuerClaimable,
        arn,
        detail,
        remedy.comment("then, for a running cluster: credstrap recover --kubeconfig"),
    );
}

pub fn check_writers(report: &mut Findings, stack: &Located<'_>) {
    let account = &stack.inventory.account;
    for folder in stack.folders_in_use() {
        let bucket = &folder.bucket;
        let resource = bucket.arn();
        let policy = &stack.inventory.bucket(&bucket.name).policy;
        // Only its own account can read a bucket's policy, so another's is not asked for.
        let is_ours = stack
            .own_buckets()
            .any(|own| own.bucket.name == bucket.name && own.ownership.is_ours());
        if policy.is_unasked() && !is_ours {
            continue;
        }
        let Some(policy) = report.known(&resource, policy) else {
            continue;
        };
        let objects = [DISCOVERY, KEYS].map(|name| format!("{resource}/{}", folder.key(name)));
        let writers = exposure::outside_writers(policy, account, &objects);
        if writers.is_empty() {
            continue;
        }
        let guarded = policy.with_ours(
            |_, _| false,
            [exposure::deny_outside_writers(account, &objects)],
        );
        let put = shell!(
            "s3api put-bucket-policy --bucket {} --policy {}",
            bucket.name,
            guarded
        );
        let detail = format!(
            "its policy lets {} write the issuer's documents, and so assume every role",
            join(writers)
        );
        report.add(
            Concern::ForeignWriter,
            resource,
            detail,
            report.aws_cli(put).comment("adds a Deny"),
        );
    }
}
