//! The stack's own bucket, and its tags.

use aws_sdk_s3::types::{BucketLocationConstraint, BucketNamespace, CreateBucketConfiguration};
use futures::future::try_join_all;
use serde_json::{Value, json};

use super::s3::{self, on_bucket};
use super::{Attempt, Diff, Permission, Phase, Removal, Resource, Scope, Write, allow, object};
use crate::aws::{Aws, AwsError, Backoff};
use crate::model::documents::{ASIDE, DOCUMENTS};
use crate::model::error::{Error, Result};
use crate::model::names::{BucketRef, Region, StackName};
use crate::model::tags::{self, Owner, Tagging, Tags};
use crate::model::{Fact, FailedRead, join};

const ANOTHER_ACCOUNTS: &str = "belongs to another account (or a policy denies s3:ListBucket on it)";
/// How an S3 that knows no tags at creation may answer them.
const NO_TAGS_AT_CREATION: [&str; 4] = ["MalformedXML", "NotImplemented", "InvalidArgument", "InvalidRequest"];

pub struct Bucket {
    pub bucket: BucketRef,
    pub stack: StackName,
    pub tagging: Tagging,
}

pub enum Edit {
    Create,
    /// The whole set, since S3 only replaces.
    Tags(Tags),
}

impl Resource for Bucket {
    type Live = Fact<Tags>;
    type Edit = Edit;
    const PHASE: Phase = Phase::BucketSettings;

    fn label(&self) -> String {
        label(&self.bucket)
    }

    async fn observe(&self, aws: &Aws) -> Result<Fact<Tags>> {
        read_tags(aws, &self.bucket).await
    }

    fn diff(&self, live: &Fact<Tags>) -> Diff<Edit> {
        match live {
            Fact::Absent => Diff::create(Write::new("s3:CreateBucket", Edit::Create).during(Phase::Bucket))
                .with(Write::new("s3:PutBucketTagging", Edit::Tags(self.tagging.for_new()))),
            Fact::Present(live) => {
                let change = self.tagging.diff(live);
                let write = Write::tags("s3:PutBucketTagging", Edit::Tags(change.applied_to(live)), &change);
                Diff::default().updating(write.rereading())
            }
            Fact::Unknown(denial) => Diff::fault(denial.clone()),
        }
    }

    async fn write(&self, Attempt { aws, action, edit, .. }: Attempt<'_, Self>) -> Result<()> {
        let Edit::Tags(tags) = edit else { return self.create(aws).await };
        let request = || on_bucket!(aws, self.bucket, put_bucket_tagging).set_tagging(s3::to_tag_set(tags)).send();
        Ok(s3::call(aws, action, &self.bucket).send(request).await.map(drop)?)
    }

    fn permissions(&self, _: &Scope) -> Vec<Permission> {
        let actions = "CreateBucket DeleteBucket ListBucket ListBucketVersions GetBucketTagging PutBucketTagging";
        vec![allow("Bucket", "s3", actions, [self.bucket.arn()]).and_if(self.tagging.has_user_tags(), "TagResource")]
    }

    fn render(&self) -> Vec<(String, Value)> {
        let mut input = json!({"Bucket": self.bucket.name});
        if let Some(region) = self.location() {
            input["CreateBucketConfiguration"] = json!({"LocationConstraint": region});
        }
        if self.bucket.is_account_regional() {
            input["BucketNamespace"] = json!("account-regional");
        }
        vec![("01-oidc-bucket.json".into(), input)]
    }
}

impl Bucket {
    /// us-east-1 refuses its own name, and every other region demands it.
    fn location(&self) -> Option<&str> {
        Some(&*self.bucket.region).filter(|region| *region != "us-east-1")
    }

    async fn create(&self, aws: &Aws) -> Result<()> {
        let name = &self.bucket.name;
        // An SCP may demand the user's tags at once. They take one more permission, so they are not sent otherwise.
        let mut tags = self.tagging.has_user_tags().then(|| self.tagging.for_new());
        let mut backoff = Backoff::start();
        loop {
            let configuration = CreateBucketConfiguration::builder()
                .set_location_constraint(self.location().map(BucketLocationConstraint::from))
                .set_tags(tags.as_ref().and_then(s3::to_tag_set).map(|set| set.tag_set))
                .build();
            let configuration = (self.location().is_some() || tags.is_some()).then_some(configuration);
            let request = aws
                .s3(&self.bucket.region)
                .create_bucket()
                .bucket(name)
                .set_create_bucket_configuration(configuration)
                .set_bucket_namespace(self.bucket.is_account_regional().then_some(BucketNamespace::AccountRegional));
            match aws.call("s3:CreateBucket", name).send(|| request.clone().send()).await {
                Ok(_) if self.location().is_some() => return Ok(()),
                // us-east-1 answers 200 for a bucket that the account has already.
                Ok(_) => return self.check_is_new(aws).await,
                Err(error) if error.is("BucketAlreadyOwnedByYou") => return self.check_is_new(aws).await,
                Err(error) if error.is("BucketAlreadyExists") => {
                    return Err(not_ours(name, "belongs to another account"));
                }
                Err(error) if error.is("OperationAborted") => {
                    aws.journal
                        .note(format!("Waiting for S3 to free the name {name}: after a delete that can take an hour"));
                    backoff.pause().await;
                }
                Err(error) if tags.is_some() && (error.is_denied() || NO_TAGS_AT_CREATION.contains(&&*error.code)) => {
                    tags = None
                }
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// The plan is for an empty bucket. A lost reply leaves one; another run may leave one that is in use.
    async fn check_is_new(&self, aws: &Aws) -> Result<()> {
        match look_up(aws, &self.bucket, &self.stack).await? {
            Ownership::Ours { tags, objects }
                if !(tags.is_empty() || tags == self.tagging.for_new()) || !objects.is_empty() =>
            {
                Err(Error::overtaken(format!("the {}", self.label())))
            }
            ownership => ownership.obstacle(&self.bucket).map_or(Ok(()), Err),
        }
    }
}

pub fn label(bucket: &BucketRef) -> String {
    format!("bucket {}", bucket.name)
}

fn not_ours(name: &str, reason: &str) -> Error {
    Error::refused(format!("the bucket {name} {reason}")).hint("choose another --name")
}

async fn read_tags(aws: &Aws, bucket: &BucketRef) -> Result<Fact<Tags>> {
    let request = || on_bucket!(aws, bucket, get_bucket_tagging).send();
    let tags = s3::setting(aws, "s3:GetBucketTagging", bucket, async |call| match call.send(request).await {
        Err(error) if error.is_absent() => Ok(Some(Tags::new())),
        reply => Ok(Some(s3::from_tag_set(reply?.tag_set))),
    });
    tags.await
}

/// Whose the bucket of a stack's name is.
#[derive(Clone, Debug, Default)]
pub enum Ownership {
    #[default]
    Absent,
    Ours {
        tags: Tags,
        /// From the first page of the listing.
        objects: Vec<String>,
    },
    InOtherRegion(Region),
    /// For this reason.
    NotOurs(String),
    Unknown(FailedRead),
}

impl Ownership {
    pub fn tags(&self) -> Option<&Tags> {
        if let Self::Ours { tags, .. } = self { Some(tags) } else { None }
    }

    pub fn is_another_accounts(&self) -> bool {
        matches!(self, Self::NotOurs(reason) if reason == ANOTHER_ACCOUNTS)
    }

    pub fn objects(&self) -> &[String] {
        if let Self::Ours { objects, .. } = self { objects } else { &[] }
    }

    pub fn is_ours(&self) -> bool {
        self.tags().is_some()
    }

    /// Why a run cannot use this bucket.
    pub fn obstacle(&self, bucket: &BucketRef) -> Option<Error> {
        match self {
            Self::Absent | Self::Ours { .. } => None,
            Self::InOtherRegion(region) => Some(
                Error::refused(format!("the bucket {} is in {region}", bucket.name))
                    .hint(format!("pass --region {region}")),
            ),
            Self::NotOurs(reason) => Some(not_ours(&bucket.name, reason)),
            Self::Unknown(denial) => Some(denial.clone().into()),
        }
    }
}

pub async fn look_up(aws: &Aws, bucket: &BucketRef, stack: &StackName) -> Result<Ownership> {
    let objects = match s3::list(aws, &bucket.folder("")).await {
        Ok(listing) => listing.keys.to_vec(),
        Err(error) if error.is("NoSuchBucket") => return Ok(Ownership::Absent),
        Err(error) => return explain(aws, bucket, stack, error).await,
    };
    let tags = match read_tags(aws, bucket).await? {
        Fact::Unknown(denial) => return Ok(Ownership::Unknown(denial)),
        fact => fact.present().cloned().unwrap_or_default(),
    };
    Ok(match (tags::owner(&tags, stack), objects.iter().find(|key| !DOCUMENTS.contains(&key.as_str()))) {
        (Owner::Other(other), _) => Ownership::NotOurs(format!("is tagged for the stack {other}")),
        (Owner::Nobody, Some(key)) => {
            Ownership::NotOurs(format!("has no owner tag, and holds other objects such as {key}"))
        }
        _ => Ownership::Ours { tags, objects },
    })
}

/// Why the bucket cannot be listed.
async fn explain(aws: &Aws, bucket: &BucketRef, stack: &StackName, error: Box<AwsError>) -> Result<Ownership> {
    let named = error.bucket_region.as_ref().and_then(|region| region.parse::<Region>().ok());
    if let Some(region) = named.filter(|region| *region != bucket.region) {
        // S3 names the region of anyone's bucket; only that region can say whose it is.
        let moved = BucketRef { region: region.clone(), ..bucket.clone() };
        return Ok(match Box::pin(look_up(aws, &moved, stack)).await {
            Ok(ownership @ (Ownership::NotOurs(_) | Ownership::Absent)) => ownership,
            _ => Ownership::InOtherRegion(region),
        });
    }
    if !error.is_denied() {
        return Err(error.into());
    }
    // S3 explains a denial to every account of the owner's organisation, so only the listing settles it.
    let may_be_ours = match s3::buckets(aws).await {
        Ok(buckets) => buckets.iter().any(|(name, _)| *name == bucket.name),
        Err(_) => error.message.contains("not authorized"),
    };
    Ok(if may_be_ours {
        let message = format!("{error}; the bucket may also be another account's, and then needs another --name");
        Ownership::Unknown(FailedRead { message, ..error.denial() })
    } else {
        Ownership::NotOurs(ANOTHER_ACCOUNTS.into())
    })
}

/// Deletes our objects, and then the bucket unless it holds old versions of other people's.
/// `once_empty` runs just before the name is freed.
pub fn removal(
    bucket: BucketRef,
    our_keys: Vec<String>,
    once_empty: impl AsyncFn(&Aws) -> Result<()> + 'static,
) -> Removal {
    Removal::new(label(&bucket), "s3:DeleteBucket", async move |aws| {
        let delete = async || {
            let request = || on_bucket!(aws, bucket, delete_bucket).send();
            match aws.call("s3:DeleteBucket", &bucket.name).send(request).await {
                Err(error) if !error.is("NoSuchBucket") => Err(error),
                _ => Ok(()),
            }
        };
        try_join_all(our_keys.iter().map(|key| object::delete(aws, &bucket, key, None))).await?;
        once_empty(aws).await?;
        match delete().await {
            Err(error) if error.is("BucketNotEmpty") => {}
            other => return Ok(other?),
        }
        let aside = bucket.folder(ASIDE);
        let is_ours =
            |key: &String| our_keys.contains(key) || DOCUMENTS.iter().any(|it| key == it || *key == aside.key(it));
        let versions = object::versions(aws, &bucket).await?;
        let (ours, theirs): (Vec<_>, Vec<_>) = versions.into_iter().partition(|(key, _)| is_ours(key));
        try_join_all(ours.iter().map(|(key, version)| object::delete(aws, &bucket, key, version.as_deref()))).await?;
        if !theirs.is_empty() {
            return Err(not_empty(&bucket, theirs.into_iter().map(|(key, _)| key)));
        }
        Ok(delete().await?)
    })
}

pub fn not_empty(bucket: &BucketRef, keys: impl IntoIterator<Item = String>) -> Error {
    let some = join(keys.into_iter().take(5));
    Error::refused(format!("the bucket {} is kept: it holds objects that are not ours, such as {some}", bucket.name))
        .hint("move or delete them, old versions too, then run the same command again")
}
