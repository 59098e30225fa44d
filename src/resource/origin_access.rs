//! How CloudFront reads the private bucket: an origin access identity, or an origin access control.

use aws_sdk_cloudfront::types::{
    CloudFrontOriginAccessIdentityConfig, OriginAccessControlConfig,
    OriginAccessControlOriginTypes, OriginAccessControlSigningBehaviors,
    OriginAccessControlSigningProtocols,
};
use serde_json::{Value, json};

use super::{Describe, Permission, Scope, allow, anything};
use crate::aws::{Aws, AwsResult, Backoff, PROPAGATION_PATIENCE, Reply};
use credstrap_core::model::error::{Error, Result, Retry};
use credstrap_core::model::names::{AccessKind, AccessRef, StackName};
use credstrap_core::planner::resource::OriginAccess;

impl Describe for OriginAccess {
    fn permissions(&self, scope: &Scope) -> Vec<Permission> {
        let (unscoped, scoped) = match self.kind {
            AccessKind::Identity => (
                "CreateCloudFrontOriginAccessIdentity",
                "GetCloudFrontOriginAccessIdentity DeleteCloudFrontOriginAccessIdentity",
            ),
            AccessKind::Control => (
                "CreateOriginAccessControl ListOriginAccessControls",
                "GetOriginAccessControl DeleteOriginAccessControl",
            ),
        };
        let any = scope.arn("cloudfront", &format!("origin-access-{}/*", self.kind));
        vec![
            allow("CreateOriginAccess", "cloudfront", unscoped, anything()),
            allow("OriginAccess", "cloudfront", scoped, [any]),
            allow(
                "OldIdentity",
                "cloudfront",
                "",
                [scope.arn("cloudfront", "origin-access-identity/*")],
            )
            .and_if(
                self.replaces_identity,
                "GetCloudFrontOriginAccessIdentity DeleteCloudFrontOriginAccessIdentity",
            ),
        ]
    }

    fn render(&self) -> Vec<(String, Value)> {
        let name = &self.stack;
        let input = match self.kind {
            AccessKind::Identity => {
                json!({"CloudFrontOriginAccessIdentityConfig": {"CallerReference": name, "Comment": name.owner_key()}})
            }
            AccessKind::Control => json!({"OriginAccessControlConfig": {
                "Name": name.bucket(),
                "Description": name.owner_key(),
                "OriginAccessControlOriginType": "s3",
                "SigningProtocol": "sigv4",
                "SigningBehavior": "always",
            }}),
        };
        vec![(
            format!("05-cloudfront-origin-access-{}.json", self.kind),
            input,
        )]
    }
}

/// Those of one kind that carry some stack's comment.
pub async fn list(aws: &Aws, kind: AccessKind) -> AwsResult<Vec<(StackName, AccessRef)>> {
    let entry = |comment: &str, id: String| {
        Some((StackName::from_owner_key(comment)?, AccessRef { kind, id }))
    };
    match kind {
        AccessKind::Identity => {
            let request = |marker| {
                aws.cloudfront()
                    .list_cloud_front_origin_access_identities()
                    .set_marker(marker)
                    .send()
            };
            let listing = aws
                .call("cloudfront:ListCloudFrontOriginAccessIdentities", "")
                .impatient()
                .once(async |call| {
                    call.pages(request, |page| {
                        let Some(page) = page.cloud_front_origin_access_identity_list else {
                            return (Vec::new(), None);
                        };
                        let items = page
                            .items
                            .into_iter()
                            .flatten()
                            .filter_map(|item| entry(&item.comment, item.id));
                        (
                            items.collect(),
                            page.next_marker.filter(|_| page.is_truncated),
                        )
                    })
                    .await
                });
            listing.await
        }
        AccessKind::Control => {
            let request = |marker| {
                aws.cloudfront()
                    .list_origin_access_controls()
                    .set_marker(marker)
                    .send()
            };
            let listing = aws
                .call("cloudfront:ListOriginAccessControls", "")
                .impatient()
                .once(async |call| {
                    call.pages(request, |page| {
                        let Some(page) = page.origin_access_control_list else {
                            return (Vec::new(), None);
                        };
                        let items = page
                            .items
                            .into_iter()
                            .flatten()
                            .filter_map(|item| entry(&item.description, item.id));
                        (
                            items.collect(),
                            page.next_marker.filter(|_| page.is_truncated),
                        )
                    })
                    .await
                });
            listing.await
        }
    }
}

pub async fn list_ours(aws: &Aws, name: &StackName, kind: AccessKind) -> AwsResult<Vec<AccessRef>> {
    Ok(list(aws, kind)
        .await?
        .into_iter()
        .filter(|(owner, _)| owner == name)
        .map(|(_, access)| access)
        .collect())
}

/// Looks one up by ID, which works before listings show it.
pub async fn is_ours(aws: &Aws, name: &StackName, access: &AccessRef) -> AwsResult<bool> {
    Ok(get(aws, access).await?.is_some_and(|(comment, _)| {
        comment
            .as_deref()
            .and_then(StackName::from_owner_key)
            .as_ref()
            == Some(name)
    }))
}

/// Comment and ETag.
async fn get(aws: &Aws, access: &AccessRef) -> AwsResult<Option<(Option<String>, Option<String>)>> {
    let id = &access.id;
    let found = match access.kind {
        AccessKind::Identity => {
            let request = || {
                aws.cloudfront()
                    .get_cloud_front_origin_access_identity()
                    .id(id)
                    .send()
            };
            aws.call("cloudfront:GetCloudFrontOriginAccessIdentity", id)
                .send(request)
                .await
                .map(|reply| {
                    let config = reply
                        .cloud_front_origin_access_identity
                        .and_then(|it| it.cloud_front_origin_access_identity_config);
                    (config.map(|config| config.comment), reply.e_tag)
                })
        }
        AccessKind::Control => {
            let request = || aws.cloudfront().get_origin_access_control().id(id).send();
            aws.call("cloudfront:GetOriginAccessControl", id)
                .send(request)
                .await
                .map(|reply| {
                    let config = reply
                        .origin_access_control
                        .and_then(|it| it.origin_access_control_config);
                    (config.and_then(|config| config.description), reply.e_tag)
                })
        }
    };
    found.or_absent()
}

async fn create_identity(aws: &Aws, name: &StackName) -> AwsResult<Option<String>> {
    let config = CloudFrontOriginAccessIdentityConfig::builder()
        .caller_reference(&**name)
        .comment(name.owner_key())
        .build()
        .ok();
    let request = || {
        let request = aws.cloudfront().create_cloud_front_origin_access_identity();
        request
            .set_cloud_front_origin_access_identity_config(config.clone())
            .send()
    };
    let reply = aws
        .call("cloudfront:CreateCloudFrontOriginAccessIdentity", name)
        .send(request)
        .await?;
    Ok(reply
        .cloud_front_origin_access_identity
        .map(|identity| identity.id))
}

async fn create_control(aws: &Aws, name: &StackName) -> AwsResult<Option<String>> {
    let config = OriginAccessControlConfig::builder()
        .name(name.bucket())
        .description(name.owner_key())
        .origin_access_control_origin_type(OriginAccessControlOriginTypes::S3)
        .signing_protocol(OriginAccessControlSigningProtocols::Sigv4)
        .signing_behavior(OriginAccessControlSigningBehaviors::Always)
        .build()
        .ok();
    let request = || {
        aws.cloudfront()
            .create_origin_access_control()
            .set_origin_access_control_config(config.clone())
            .send()
    };
    let reply = aws
        .call("cloudfront:CreateOriginAccessControl", name)
        .send(request)
        .await?;
    Ok(reply.origin_access_control.map(|control| control.id))
}

/// Returns the new one. After a lost reply, CloudFront answers with our identity, but with a
/// conflict for a control.
pub async fn create(aws: &Aws, stack: &StackName, kind: AccessKind) -> Result<AccessRef> {
    let created = match kind {
        AccessKind::Identity => create_identity(aws, stack).await,
        AccessKind::Control => create_control(aws, stack).await,
    };
    let conflict = match created {
        Err(error) if error.code.ends_with("AlreadyExists") => error,
        created => {
            return Ok(AccessRef {
                kind,
                id: created?.ok_or_else(Error::undescribed)?,
            });
        }
    };
    let mut backoff = Backoff::start();
    while kind == AccessKind::Control && backoff.again_within(PROPAGATION_PATIENCE).await {
        if let Some(ours) = list_ours(aws, stack, kind).await?.pop() {
            return Ok(ours);
        }
    }
    let problem = format!(
        "someone else's origin access {kind} is named for {stack}: {}",
        conflict.reason()
    );
    Err(Error::refused(problem).hint("choose another --name"))
}

/// Fails with `Retry::Later` while a distribution uses it, and for a moment afterwards.
pub async fn delete(aws: &Aws, action: &'static str, access: &AccessRef) -> Result<()> {
    destroy(aws, action, access).await.map_err(|error| {
        let retry = if error.code.ends_with("InUse") {
            Retry::Later
        } else {
            Retry::Never
        };
        Error::from(error).retry(retry)
    })
}

async fn destroy(aws: &Aws, action: &'static str, access: &AccessRef) -> AwsResult<()> {
    let Some((_, etag)) = get(aws, access).await? else {
        return Ok(());
    };
    let id = &access.id;

    let deleted = match access.kind {
        AccessKind::Identity => {
            let request = || {
                aws.cloudfront()
                    .delete_cloud_front_origin_access_identity()
                    .id(id)
                    .set_if_match(etag.clone())
                    .send()
            };
            aws.call(action, id).send(request).await.map(drop)
        }
        AccessKind::Control => {
            let request = || {
                aws.cloudfront()
                    .delete_origin_access_control()
                    .id(id)
                    .set_if_match(etag.clone())
                    .send()
            };
            aws.call(action, id).send(request).await.map(drop)
        }
    };
    deleted.or_absent().map(drop)
}
