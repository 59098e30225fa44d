//! What the issuer's documents share: each is an object in a bucket, and is only ever written conditionally.

use std::collections::HashMap;

use aws_sdk_s3::primitives::ByteStream;
use aws_sdk_s3::types::{ObjectCannedAcl, Permission as AclPermission};
use aws_smithy_runtime_api::client::result::{ConnectorError, SdkError};
use futures::future::try_join_all;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::s3::{self, on_bucket};
use super::{Attempt, Diff, Permission, Removal, Resource, Write, allow};
use crate::aws::{Aws, AwsResult, Call, Reach, Reply};
use crate::model::Fact;
use crate::model::error::{Error, Result};
use crate::model::inventory::Object;
use crate::model::names::{BucketRef, Folder};
use crate::model::tags::{self, Owner, Tagging, Tags};

pub const TAG_LIMIT: usize = 10;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
const ALL_USERS: &str = "http://acs.amazonaws.com/groups/global/AllUsers";

pub async fn read(aws: &Aws, folder: &Folder, document: &str) -> Result<Fact<Object>> {
    if s3::lacks(aws, folder, document) {
        return Ok(Fact::Absent);
    }
    read_at(aws, &folder.bucket, &folder.key(document)).await
}

pub async fn read_at(aws: &Aws, bucket: &BucketRef, key: &str) -> Result<Fact<Object>> {
    // The body is read inside the call, so that a connection that drops half way is retried too.
    let request = || async {
        let reply = on_bucket!(aws, bucket, get_object).key(key).send().await?;
        let body =
            reply.body.collect().await.map_err(|cause| SdkError::dispatch_failure(ConnectorError::io(cause.into())))?;
        Ok(Object {
            body: body.to_vec(),
            etag: reply.e_tag,
            modified: reply.last_modified.map(|time| time.secs()),
            metadata: reply.metadata.into_iter().flatten().collect(),
            ..Object::default()
        })
    };
    if aws.reach == Reach::Overview {
        let call = call(aws, "s3:GetObject", bucket, key).variant("without tags");
        return Ok(call.once(async |call| call.send(request).await).await.fact()?);
    }
    let object = call(aws, "s3:GetObject", bucket, key).once(async |call| {
        // The content decides whether it exists: for a delete marker, the tags answer 405.
        let (object, tags) = futures::join!(call.send(request), read_tags(aws, bucket, key));
        object.and_then(|object| Ok(Object { tags: tags?, ..object }))
    });
    Ok(object.await.fact()?)
}

pub async fn read_tags(aws: &Aws, bucket: &BucketRef, key: &str) -> AwsResult<Fact<Tags>> {
    let request = || on_bucket!(aws, bucket, get_object_tagging).key(key).send();
    let reply = call(aws, "s3:GetObjectTagging", bucket, key).send(request).await;
    Ok(reply.fact()?.map(|reply| s3::from_tag_set(reply.tag_set)))
}

/// Where and how an issuer's documents are written.
#[derive(Clone)]
pub struct Documents {
    pub folder: Folder,
    pub tagging: Tagging,
    /// No policy is known to serve them, so each may be public by its own ACL, which an overwrite resets.
    pub may_rely_on_acls: bool,
}

pub enum Edit {
    Content,
    Tags,
}

impl Documents {
    /// `changes` are those to the content.
    pub(super) fn diff(&self, live: &Fact<Object>, changes: Vec<String>) -> Diff<Edit> {
        let put = Write::new("s3:PutObject", Edit::Content);
        let live = match live {
            Fact::Absent => return Diff::create(put),
            Fact::Unknown(denial) => return Diff::fault(denial.clone()),
            Fact::Present(live) => live,
        };
        if let Some(Owner::Other(other)) =
            live.tags.present().map(|tags| self.tagging.owner_of(tags)).filter(|_| !self.folder.bucket.is_own)
        {
            return Diff::fault(
                Error::refused(format!("the documents in {} are tagged for the stack {other}", self.folder))
                    .hint("choose another prefix"),
            );
        }
        let fitting = Tagging { set: self.tags_for(Some(live)), ..self.tagging.clone() };
        let tags = live.tags.present().map(|tags| fitting.diff(tags)).unwrap_or_default();
        if changes.is_empty() {
            return Diff::default().updating(Write::tags("s3:PutObjectTagging", Edit::Tags, &tags));
        }
        Diff::default().with(put.details(changes.into_iter().chain(tags.details())))
    }

    /// An object takes only ten tags: the owner's come first, then the ones it has, then as many as fit.
    fn tags_for(&self, live: Option<&Object>) -> Tags {
        let present = live.and_then(|object| object.tags.present());
        let all = present.map_or_else(|| self.tagging.for_new(), |tags| self.tagging.diff(tags).applied_to(tags));
        let mut ranked: Vec<_> = all.into_iter().collect();
        ranked.sort_by_key(|(key, _)| (!tags::is_reserved(key), !present.is_some_and(|tags| tags.contains_key(key))));
        ranked.into_iter().take(TAG_LIMIT).collect()
    }

    /// Writes only if the object is still as `live` saw it.
    pub(super) async fn write(
        &self,
        Attempt { aws, action, edit, .. }: &Attempt<'_, impl Resource<Edit = Edit>>,
        document: &str,
        live: Option<&Object>,
        body: String,
        metadata: Option<HashMap<String, String>>,
    ) -> Result<()> {
        let (bucket, key, tags) = (&self.folder.bucket, self.folder.key(document), self.tags_for(live));
        let call = call(aws, action, bucket, &key);
        if matches!(edit, Edit::Tags) {
            let request =
                || on_bucket!(aws, bucket, put_object_tagging).key(&key).set_tagging(s3::to_tag_set(&tags)).send();
            return call.send(request).await.map(drop).conflicts_on(&["NoSuchKey"]);
        }
        let is_public = self.may_rely_on_acls && live.is_some() && is_public_by_acl(aws, bucket, &key).await?;
        let escape = |text: &str| utf8_percent_encode(text, ESCAPED).to_string();
        let tags: Vec<_> = tags.iter().map(|(key, value)| format!("{}={}", escape(key), escape(value))).collect();
        let request = || {
            on_bucket!(aws, bucket, put_object)
                .key(&key)
                .body(ByteStream::from(body.clone().into_bytes()))
                .content_type("application/json")
                .set_metadata(metadata.clone())
                .tagging(tags.join("&"))
                .set_acl(is_public.then_some(ObjectCannedAcl::PublicRead))
                .set_if_match(live.and_then(|object| object.etag.clone()))
                .set_if_none_match(live.is_none().then(|| "*".into()))
                .send()
        };
        call.send(request).await.map(drop).conflicts_on(&[
            "PreconditionFailed",
            "ConditionalRequestConflict",
            "NoSuchKey",
        ])
    }

    pub fn permissions(&self, document: &str) -> Vec<Permission> {
        let actions = "GetObject GetObjectTagging PutObject PutObjectTagging DeleteObject DeleteObjectVersion";
        let object = format!("{}/{}", self.folder.bucket.arn(), self.folder.key(document));
        let shared = Some(self.folder.bucket.arn()).filter(|_| !self.folder.bucket.is_own);
        vec![
            allow("Documents", "s3", actions, [object]).and_if(shared.is_some(), "GetObjectAcl PutObjectAcl"),
            allow("ListBuckets", "s3", "ListBucket", shared),
        ]
    }
}

async fn is_public_by_acl(aws: &Aws, bucket: &BucketRef, key: &str) -> Result<bool> {
    let request = || on_bucket!(aws, bucket, get_object_acl).key(key).send();
    let acl = call(aws, "s3:GetObjectAcl", bucket, key).send(request).await.map_err(|error| {
        Error::from(error).reworded(|reason| format!("{key} may be public by an ACL, which a write would drop: {reason}")).hint(
            "allow `s3:GetObjectAcl` and `s3:PutObjectAcl`; or, with `s3:GetBucketPolicy`, have `create-all --keep-keys` give the bucket a policy",
        )
    })?;
    let mut public = acl.grants().iter().filter(|grant| grant.grantee().and_then(|it| it.uri()) == Some(ALL_USERS));
    Ok(public.any(|grant| matches!(grant.permission, Some(AclPermission::Read | AclPermission::FullControl))))
}

/// For objects whose bucket stays.
pub fn removal(bucket: BucketRef, keys: Vec<String>) -> Removal {
    Removal::new("documents in the bucket".into(), "s3:DeleteObject", async move |aws| {
        Ok(try_join_all(keys.iter().map(|key| delete(aws, &bucket, key, None))).await.map(drop)?)
    })
}

/// The keys and IDs of all versions and delete markers.
pub(super) async fn versions(aws: &Aws, bucket: &BucketRef) -> AwsResult<Vec<(String, Option<String>)>> {
    let request = |marker: Option<(Option<String>, Option<String>)>| {
        let (key, version) = marker.unwrap_or_default();
        on_bucket!(aws, bucket, list_object_versions).set_key_marker(key).set_version_id_marker(version).send()
    };
    let listing = aws.call("s3:ListBucketVersions", &bucket.name).pages(request, |page| {
        let versions = page.versions.into_iter().flatten().map(|version| (version.key, version.version_id));
        let markers = page.delete_markers.into_iter().flatten().map(|marker| (marker.key, marker.version_id));
        let items = versions.chain(markers).filter_map(|(key, version)| Some((key?, version))).collect();
        (items, (page.is_truncated == Some(true)).then_some((page.next_key_marker, page.next_version_id_marker)))
    });
    listing.await
}

pub(super) async fn delete(aws: &Aws, bucket: &BucketRef, key: &str, version: Option<&str>) -> AwsResult<()> {
    let action = if version.is_some() { "s3:DeleteObjectVersion" } else { "s3:DeleteObject" };
    let request = || on_bucket!(aws, bucket, delete_object).key(key).set_version_id(version.map(String::from)).send();
    match aws.call(action, format!("{}/{key}", bucket.name)).send(request).await {
        Err(error) if !error.code.starts_with("NoSuch") => Err(error),
        _ => Ok(()),
    }
}

fn call<'a>(aws: &'a Aws, action: &'static str, bucket: &BucketRef, key: &str) -> Call<'a> {
    aws.call(action, format!("{}/{key}", bucket.name)).waiting_out("NoSuchBucket")
}
