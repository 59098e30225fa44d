//! The issuer's documents, as objects in a bucket.

use aws_lc_rs::digest::{SHA256, digest};
use aws_sdk_s3::primitives::ByteStream;
use aws_sdk_s3::types::{ObjectCannedAcl, Permission as AclPermission};
use aws_smithy_runtime_api::client::result::{ConnectorError, SdkError};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures::future::try_join_all;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::s3::{self, on_bucket};
use super::{Describe, Permission, Scope, allow};
use crate::aws::{Aws, AwsResult, Call, Reach, Reply};
use credstrap_core::model::Fact;
use credstrap_core::model::documents::{self, DISCOVERY, KEYS, RETIRED_KEYS};
use credstrap_core::model::error::Result;
use credstrap_core::model::inventory::Object;
use credstrap_core::model::keys::Jwks;
use credstrap_core::model::names::{BucketRef, Folder};
use credstrap_core::model::tags::Tags;
use credstrap_core::planner::resource::{Discovery, KeySet, RetiredKeys};
use credstrap_core::planner::{Upload, UploadCondition};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
const ALL_USERS: &str = "http://acs.amazonaws.com/groups/global/AllUsers";

pub async fn read(aws: &Aws, bucket: &BucketRef, key: &str) -> Result<Fact<Object>> {
    // The body is read inside the call, so that a connection that drops half way is retried too.
    let request = || async {
        let reply = on_bucket!(aws, bucket, get_object).key(key).send().await?;
        let body = reply
            .body
            .collect()
            .await
            .map_err(|cause| SdkError::dispatch_failure(ConnectorError::io(cause.into())))?;
        Ok(Object {
            body: body.to_vec(),
            etag: reply.e_tag,
            modified: reply.last_modified.map(|time| time.secs()),
            metadata: reply.metadata.into_iter().flatten().collect(),
            cache_control: reply.cache_control,
            ..Object::default()
        })
    };
    if aws.reach == Reach::Overview {
        let call = call(aws, "s3:GetObject", bucket, key).variant("without tags");
        return Ok(call
            .once(async |call| call.send(request).await)
            .await
            .fact()?);
    }
    let object = call(aws, "s3:GetObject", bucket, key).once(async |call| {
        // The content decides whether it exists: for a delete marker, the tags answer 405.
        let (object, tags) = futures::join!(call.send(request), read_tags(aws, bucket, key));
        object.and_then(|object| {
            Ok(Object {
                tags: tags?,
                ..object
            })
        })
    });
    Ok(object.await.fact()?)
}

pub async fn read_tags(aws: &Aws, bucket: &BucketRef, key: &str) -> AwsResult<Fact<Tags>> {
    let request = || on_bucket!(aws, bucket, get_object_tagging).key(key).send();
    let reply = call(aws, "s3:GetObjectTagging", bucket, key)
        .send(request)
        .await;
    Ok(reply.fact()?.map(|reply| s3::from_tag_set(reply.tag_set)))
}

/// Present if its ACL lets anyone read it.
pub async fn read_public_acl(aws: &Aws, bucket: &BucketRef, key: &str) -> Result<Fact<()>> {
    let request = || on_bucket!(aws, bucket, get_object_acl).key(key).send();
    let acl = call(aws, "s3:GetObjectAcl", bucket, key)
        .send(request)
        .await
        .fact()?;
    Ok(acl.and_then(|acl| {
        let mut public = acl
            .grants()
            .iter()
            .filter(|grant| grant.grantee().and_then(|it| it.uri()) == Some(ALL_USERS));
        let reads = public.any(|grant| {
            matches!(
                grant.permission,
                Some(AclPermission::Read | AclPermission::FullControl)
            )
        });
        reads.then_some(())
    }))
}

pub async fn put(aws: &Aws, upload: &Upload) -> Result<()> {
    let escape = |text: &str| utf8_percent_encode(text, ESCAPED).to_string();
    let tags: Vec<_> = upload
        .tags
        .iter()
        .map(|(key, value)| format!("{}={}", escape(key), escape(value)))
        .collect();
    let request = || {
        let request = on_bucket!(aws, upload.bucket, put_object)
            .key(&upload.key)
            .body(ByteStream::from(upload.body.clone().into_bytes()))
            .content_type("application/json")
            .cache_control(documents::cache_control())
            // A bucket with Object Lock takes no upload without one.
            .checksum_algorithm(aws_sdk_s3::types::ChecksumAlgorithm::Sha256)
            .checksum_sha256(STANDARD.encode(digest(&SHA256, upload.body.as_bytes())))
            .set_metadata(Some(upload.metadata.clone().into_iter().collect()))
            .tagging(tags.join("&"))
            .set_acl(upload.has_public_acl.then_some(ObjectCannedAcl::PublicRead));
        match &upload.condition {
            UploadCondition::Absent => request.if_none_match("*").send(),
            UploadCondition::Etag(etag) => request.set_if_match(etag.clone()).send(),
        }
    };
    let reply = call(aws, "s3:PutObject", &upload.bucket, &upload.key)
        .send(request)
        .await;
    reply.map(drop).conflicts_on(&[
        "PreconditionFailed",
        "ConditionalRequestConflict",
        "NoSuchKey",
    ])
}

pub async fn put_tags(aws: &Aws, bucket: &BucketRef, key: &str, tags: &Tags) -> Result<()> {
    let request = || {
        on_bucket!(aws, bucket, put_object_tagging)
            .key(key)
            .set_tagging(s3::to_tag_set(tags))
            .send()
    };
    call(aws, "s3:PutObjectTagging", bucket, key)
        .send(request)
        .await
        .map(drop)
        .conflicts_on(&["NoSuchKey"])
}

pub async fn delete_all(aws: &Aws, bucket: &BucketRef, keys: &[String]) -> Result<()> {
    Ok(
        try_join_all(keys.iter().map(|key| delete(aws, bucket, key, None)))
            .await
            .map(drop)?,
    )
}

/// The keys and IDs of all versions and delete markers.
pub(super) async fn versions(
    aws: &Aws,
    bucket: &BucketRef,
) -> AwsResult<Vec<(String, Option<String>)>> {
    let request = |marker: Option<(Option<String>, Option<String>)>| {
        let (key, version) = marker.unwrap_or_default();
        on_bucket!(aws, bucket, list_object_versions)
            .set_key_marker(key)
            .set_version_id_marker(version)
            .send()
    };
    let listing = aws
        .call("s3:ListBucketVersions", &bucket.name)
        .pages(request, |page| {
            let versions = page
                .versions
                .into_iter()
                .flatten()
                .map(|version| (version.key, version.version_id));
            let markers = page
                .delete_markers
                .into_iter()
                .flatten()
                .map(|marker| (marker.key, marker.version_id));
            let items = versions
                .chain(markers)
                .filter_map(|(key, version)| Some((key?, version)))
                .collect();
            (
                items,
                (page.is_truncated == Some(true))
                    .then_some((page.next_key_marker, page.next_version_id_marker)),
            )
        });
    listing.await
}

pub(super) async fn delete(
    aws: &Aws,
    bucket: &BucketRef,
    key: &str,
    version: Option<&str>,
) -> AwsResult<()> {
    let action = if version.is_some() {
        "s3:DeleteObjectVersion"
    } else {
        "s3:DeleteObject"
    };
    let request = || {
        on_bucket!(aws, bucket, delete_object)
            .key(key)
            .set_version_id(version.map(String::from))
            .send()
    };
    match aws
        .call(action, format!("{}/{key}", bucket.name))
        .send(request)
        .await
    {
        Err(error) if !error.code.starts_with("NoSuch") => Err(error),
        _ => Ok(()),
    }
}

fn call<'a>(aws: &'a Aws, action: &'static str, bucket: &BucketRef, key: &str) -> Call<'a> {
    aws.call(action, format!("{}/{key}", bucket.name))
        .waiting_out("NoSuchBucket")
}

pub fn permissions(folder: &Folder, document: &str) -> Vec<Permission> {
    let actions =
        "GetObject GetObjectTagging PutObject PutObjectTagging DeleteObject DeleteObjectVersion";
    let object = format!("{}/{}", folder.bucket.arn(), folder.key(document));
    let shared = Some(folder.bucket.arn()).filter(|_| !folder.bucket.is_own);
    vec![
        allow("Documents", "s3", actions, [object])
            .and_if(shared.is_some(), "GetObjectAcl PutObjectAcl"),
        allow("ListBuckets", "s3", "ListBucket", shared),
    ]
}

impl Describe for Discovery {
    fn permissions(&self, _: &Scope) -> Vec<Permission> {
        permissions(&self.documents.folder, DISCOVERY)
    }

    fn render(&self) -> Vec<(String, Value)> {
        vec![(
            "02-openid-configuration".into(),
            documents::discovery(&self.issuer(), &self.algorithms),
        )]
    }
}

impl Describe for KeySet {
    fn permissions(&self, _: &Scope) -> Vec<Permission> {
        permissions(&self.documents.folder, KEYS)
    }

    fn render(&self) -> Vec<(String, Value)> {
        let keys = self
            .change
            .applied_to(&Jwks::default(), &Jwks::default())
            .unwrap_or_default();
        vec![("03-keys.json".into(), json!(keys))]
    }
}

impl Describe for RetiredKeys {
    fn permissions(&self, _: &Scope) -> Vec<Permission> {
        permissions(&self.documents.folder, RETIRED_KEYS)
    }
}
