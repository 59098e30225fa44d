//! The stack's own bucket, and its tags.

use std::time::Duration;

use aws_sdk_s3::types::{BucketLocationConstraint, BucketNamespace, CreateBucketConfiguration};
use futures::future::try_join_all;
use serde_json::{Value, json};

use super::s3::{self, on_bucket};
use super::{
    Describe, Permission, Scope, access_log, allow, block, bucket_policy, bucket_tags, lifecycle,
    object, versioning,
};
use crate::aws::{Aws, AwsError, AwsResult, Backoff, PROPAGATION_PATIENCE};
use credstrap_core::model::documents::{ASIDE, DOCUMENTS};
use credstrap_core::model::error::{Error, Kind, Result};
use credstrap_core::model::hints::not_empty;
use credstrap_core::model::inventory::LiveBucket;
use credstrap_core::model::names::{BucketRef, Stack, StackName};
use credstrap_core::model::tags::Tags;
use credstrap_core::model::{Fact, FailedRead};
use credstrap_core::planner::BucketEdit;
use credstrap_core::planner::resource::Bucket;

/// How an S3 that knows no tags at creation may answer them.
const NO_TAGS_AT_CREATION: [&str; 4] = [
    "MalformedXML",
    "NotImplemented",
    "InvalidArgument",
    "InvalidRequest",
];

const PATIENCE_WITHOUT_VERSIONS: Duration = Duration::from_secs(5);

impl Describe for Bucket {
    fn permissions(&self, _: &Scope) -> Vec<Permission> {
        let actions = "CreateBucket DeleteBucket ListBucket ListBucketVersions GetBucketTagging PutBucketTagging \
            GetBucketAbac TagResource UntagResource";
        vec![
            allow("Bucket", "s3", actions, [self.bucket.arn()]),
            // What a finished migration leaves in a versioned bucket.
            allow(
                "OldVersions",
                "s3",
                "DeleteObjectVersion",
                DOCUMENTS.map(|name| {
                    format!(
                        "{}/{}",
                        self.bucket.arn(),
                        self.bucket.folder(ASIDE).key(name)
                    )
                }),
            ),
        ]
    }

    fn render(&self) -> Vec<(String, Value)> {
        let mut input = json!({"Bucket": self.bucket.name});
        if let Some(region) = location(&self.bucket) {
            input["CreateBucketConfiguration"] = json!({"LocationConstraint": region});
        }
        if self.bucket.is_account_regional() {
            input["BucketNamespace"] = json!("account-regional");
        }
        vec![("01-oidc-bucket.json".into(), input)]
    }
}

/// Writes the bucket, or one of its settings.
pub async fn write(aws: &Aws, bucket: &BucketRef, edit: &BucketEdit) -> Result<()> {
    let call = s3::call(aws, edit.action(), bucket);
    match edit {
        BucketEdit::Create {
            stack,
            tags,
            sends_tags,
        } => create(aws, bucket, stack, tags, *sends_tags).await,
        BucketEdit::Tags { all, removed } => {
            bucket_tags::put(call, aws, bucket, all, removed).await
        }
        BucketEdit::Block { flags, is_optional } => {
            block::put(call, aws, bucket, *flags, *is_optional).await
        }
        BucketEdit::Policy { policy, is_public } => {
            bucket_policy::put(call, aws, bucket, policy, *is_public).await
        }
        BucketEdit::EnableVersioning => versioning::enable(call, aws, bucket).await,
        BucketEdit::ExpireOldVersions => lifecycle::add_ours(call, aws, bucket).await,
        BucketEdit::LogTo(target) => access_log::put(call, aws, bucket, target.as_deref()).await,
    }
}

/// us-east-1 refuses its own name, and every other region demands it.
fn location(bucket: &BucketRef) -> Option<&str> {
    Some(&*bucket.region).filter(|region| *region != "us-east-1")
}

async fn create(
    aws: &Aws,
    bucket: &BucketRef,
    stack: &StackName,
    wanted: &Tags,
    sends_tags: bool,
) -> Result<()> {
    let name = &bucket.name;
    let mut tags = sends_tags.then(|| wanted.clone());
    let mut backoff = Backoff::start();
    loop {
        let configuration = CreateBucketConfiguration::builder()
            .set_location_constraint(location(bucket).map(BucketLocationConstraint::from))
            .set_tags(
                tags.as_ref()
                    .and_then(s3::to_tag_set)
                    .map(|set| set.tag_set),
            )
            .build();
        let configuration = (location(bucket).is_some() || tags.is_some()).then_some(configuration);
        let request = aws
            .s3(&bucket.region)
            .create_bucket()
            .bucket(name)
            .set_create_bucket_configuration(configuration)
            .set_bucket_namespace(
                bucket
                    .is_account_regional()
                    .then_some(BucketNamespace::AccountRegional),
            );
        match aws
            .call("s3:CreateBucket", name)
            .send(|| request.clone().send())
            .await
        {
            Ok(_) if location(bucket).is_some() => return Ok(()),
            // us-east-1 answers 200 for a bucket that the account has already.
            Ok(_) => return check_is_new(aws, bucket, stack, wanted).await,
            Err(error) if error.is("BucketAlreadyOwnedByYou") => {
                return check_is_new(aws, bucket, stack, wanted).await;
            }
            Err(error) if error.is("BucketAlreadyExists") => {
                let problem = format!("the bucket {name} belongs to another account");
                return Err(Error::refused(problem).hint("choose another --name"));
            }
            Err(error) if error.is("OperationAborted") => {
                aws.journal.note(format!(
                    "Waiting for S3 to free the name {name}: \
                     after a delete that can take hours, and up to three days"
                ));
                backoff.pause().await;
            }
            Err(error)
                if tags.is_some()
                    && (error.is_denied() || NO_TAGS_AT_CREATION.contains(&&*error.code)) =>
            {
                tags = None
            }
            Err(error) => return Err(error.into()),
        }
    }
}

/// The plan is for an empty bucket. A lost reply leaves one; another run may leave one that is in
/// use.
async fn check_is_new(
    aws: &Aws,
    bucket: &BucketRef,
    stack: &StackName,
    wanted: &Tags,
) -> Result<()> {
    let live = look_up(aws, bucket).await?;
    let stack = Stack {
        name: stack.clone(),
        region: bucket.region.clone(),
    };
    Error::all(live.ownership(&stack).obstacle(bucket))?;
    let has_other_tags = live
        .tags
        .known()?
        .is_some_and(|it| !it.is_empty() && *it != *wanted);
    if has_other_tags || !live.listed_keys().is_empty() {
        return Err(Error::overtaken(format!("the bucket {}", bucket.name)));
    }
    Ok(())
}

pub async fn read_tags(aws: &Aws, bucket: &BucketRef) -> Result<Fact<Tags>> {
    let request = || on_bucket!(aws, bucket, get_bucket_tagging).send();
    let tags = s3::setting(aws, "s3:GetBucketTagging", bucket, async |call| match call
        .send(request)
        .await
    {
        Err(error) if error.is_absent() => Ok(Some(Tags::new())),
        reply => Ok(Some(s3::from_tag_set(reply?.tag_set))),
    });
    tags.await
}

/// What shows whose the bucket of a stack's name is: its listing and its tags, in whatever region
/// it lies.
pub async fn look_up(aws: &Aws, bucket: &BucketRef) -> Result<LiveBucket> {
    let (root, listing) = s3::placed(aws, bucket.folder("")).await;
    let mut live = LiveBucket {
        region: Some(root.bucket.region.clone()),
        ..LiveBucket::UNREAD
    };
    let listing = match listing {
        Ok(listing) => Fact::Present(listing),
        Err(error) if error.is("NoSuchBucket") => return Ok(LiveBucket::missing()),
        Err(error) if error.is_denied() => {
            let is_foreign = !may_be_this_accounts(aws, bucket, &error).await;
            // No other account can have such a name.
            if is_foreign && bucket.is_account_regional() {
                return Ok(LiveBucket::missing());
            }
            live.is_another_accounts = is_foreign && !blames_the_caller(&error.message);
            let message = format!(
                "{error}; the bucket may also be another account's, and then needs another --name"
            );
            Fact::Unknown(FailedRead::Denied {
                permission: error.permission().into(),
                message,
            })
        }
        Err(error) if root.bucket.region != bucket.region => Fact::Unknown(error.failed_read()),
        Err(error) => return Err(error.into()),
    };
    if listing.is_present() {
        live.tags = read_tags(aws, &root.bucket).await?;
    }
    live.listings.insert(String::new(), listing);
    Ok(live)
}

/// S3 explains a denial to every account of the owner's organisation, so only the listing settles
/// it.
async fn may_be_this_accounts(aws: &Aws, bucket: &BucketRef, denial: &AwsError) -> bool {
    match s3::buckets(aws).await {
        Ok(buckets) => buckets.contains_key(&bucket.name),
        Err(_) => denial.message.contains("not authorized"),
    }
}

/// A denial by the caller's own policies does not even show that the bucket exists.
fn blames_the_caller(denial: &str) -> bool {
    denial.contains("not authorized") && !denial.contains("resource-based policy")
}

/// Deletes our objects, and then the bucket unless it holds old versions of other people's.
/// `once_empty` runs just before the name is freed.
pub async fn delete(
    aws: &Aws,
    bucket: &BucketRef,
    our_keys: &[String],
    once_empty: impl Future<Output = Result<()>>,
) -> Result<()> {
    object::delete_all(aws, bucket, our_keys).await?;
    once_empty.await?;
    let mut backoff = Backoff::start();
    loop {
        let not_empty = match delete_empty(aws, bucket).await {
            Err(error) if error.is("BucketNotEmpty") => error,
            other => return Ok(other?),
        };
        // The answer can outlast the objects, and the documented permissions cannot list versions.
        let (error, patience) = match delete_versions(aws, bucket, our_keys).await {
            Ok(()) => (not_empty.into(), PROPAGATION_PATIENCE),
            Err(denial) if denial.kind == Kind::Denied => (denial, PATIENCE_WITHOUT_VERSIONS),
            Err(error) => return Err(error),
        };
        if !backoff.again_within(patience).await {
            return Err(error);
        }
    }
}

/// Fails if other people's are left.
async fn delete_versions(aws: &Aws, bucket: &BucketRef, our_keys: &[String]) -> Result<()> {
    let aside = bucket.folder(ASIDE);
    let is_ours = |key: &String| {
        our_keys.contains(key)
            || DOCUMENTS
                .iter()
                .any(|it| key == it || *key == aside.key(it))
    };
    let versions = object::versions(aws, bucket).await?;
    let (ours, theirs): (Vec<_>, Vec<_>) = versions.into_iter().partition(|(key, _)| is_ours(key));
    try_join_all(
        ours.iter()
            .map(|(key, version)| object::delete(aws, bucket, key, version.as_deref())),
    )
    .await?;
    if !theirs.is_empty() {
        return Err(not_empty(bucket, theirs.into_iter().map(|(key, _)| key)));
    }
    Ok(())
}

async fn delete_empty(aws: &Aws, bucket: &BucketRef) -> AwsResult<()> {
    let request = || on_bucket!(aws, bucket, delete_bucket).send();
    match aws
        .call("s3:DeleteBucket", &bucket.name)
        .send(request)
        .await
    {
        Err(error) if !error.is("NoSuchBucket") => Err(error),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_account_denies_without_a_reason_or_for_its_own_policy() {
        let explained = |why| format!("User: a is not authorized to perform: s3:ListBucket {why}");
        assert!(!blames_the_caller("Access Denied"));
        assert!(!blames_the_caller(&explained(
            "because no resource-based policy allows it"
        )));
        assert!(blames_the_caller(&explained(
            "with an explicit deny in an identity-based policy"
        )));
    }
}
