//! How CloudFront reads the private bucket: an origin access identity, or an origin access control.

use aws_sdk_cloudfront::types::{
    CloudFrontOriginAccessIdentityConfig, OriginAccessControlConfig, OriginAccessControlOriginTypes,
    OriginAccessControlSigningBehaviors, OriginAccessControlSigningProtocols,
};
use serde_json::{Value, json};

use super::{Attempt, Diff, Permission, Phase, Removal, Resource, Scope, Write, allow, anything};
use crate::aws::{Aws, AwsResult, Reply};
use crate::model::Late;
use crate::model::error::{Error, Result, Retry};
use crate::model::names::{AccessKind, AccessRef, StackName};

pub struct OriginAccess {
    pub stack: StackName,
    pub kind: AccessKind,
    pub id: Late<String>,
    /// An identity that the stack has is to go.
    pub replaces_identity: bool,
}

impl Resource for OriginAccess {
    /// Whether it exists.
    type Live = bool;
    type Edit = ();
    const PHASE: Phase = Phase::OriginAccess;

    fn label(&self) -> String {
        label(self.kind)
    }

    async fn observe(&self, aws: &Aws) -> Result<bool> {
        if self.id.get().is_none()
            && let Some(ours) =
                list_ours(aws, &self.stack, self.kind).await.fact()?.present().and_then(|all| all.first())
        {
            self.id.set(ours.id.clone());
        }
        Ok(self.id.get().is_some())
    }

    fn diff(&self, exists: &bool) -> Diff<()> {
        match self.kind {
            _ if *exists => Diff::default(),
            // Needs nothing, so it is made beside the bucket.
            AccessKind::Identity => {
                Diff::create(Write::new("cloudfront:CreateCloudFrontOriginAccessIdentity", ()).during(Phase::Bucket))
            }
            // Waits for the bucket's mark, which is all that leads a later run to a control.
            AccessKind::Control => Diff::create(Write::new("cloudfront:CreateOriginAccessControl", ())),
        }
    }

    async fn write(&self, Attempt { aws, .. }: Attempt<'_, Self>) -> Result<()> {
        let (created, retry) = match self.kind {
            // CloudFront answers with an identity of ours instead of a conflict.
            AccessKind::Identity => (create_identity(aws, &self.stack).await, Retry::Never),
            AccessKind::Control => (create_control(aws, &self.stack).await, Retry::Reread),
        };
        match created {
            Err(error) if error.code.ends_with("AlreadyExists") => {
                let message =
                    format!("someone else's {} is named for {}: {}", self.label(), self.stack, error.reason());
                Err(Error::refused(message).hint("choose another --name").retry(retry))
            }
            created => {
                created?.into_iter().for_each(|id| self.id.set(id));
                Ok(())
            }
        }
    }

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
            allow("OldIdentity", "cloudfront", "", [scope.arn("cloudfront", "origin-access-identity/*")]).and_if(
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
        vec![(format!("05-cloudfront-origin-access-{}.json", self.kind), input)]
    }
}

fn label(kind: AccessKind) -> String {
    format!("origin access {kind}")
}

/// Those of one kind that carry some stack's comment.
pub async fn list(aws: &Aws, kind: AccessKind) -> AwsResult<Vec<(StackName, AccessRef)>> {
    let entry = |comment: &str, id: String| Some((StackName::from_owner_key(comment)?, AccessRef { kind, id }));
    match kind {
        AccessKind::Identity => {
            let request =
                |marker| aws.cloudfront().list_cloud_front_origin_access_identities().set_marker(marker).send();
            let listing =
                aws.call("cloudfront:ListCloudFrontOriginAccessIdentities", "").impatient().once(async |call| {
                    call.pages(request, |page| {
                        let Some(page) = page.cloud_front_origin_access_identity_list else {
                            return (Vec::new(), None);
                        };
                        let items = page.items.into_iter().flatten().filter_map(|item| entry(&item.comment, item.id));
                        (items.collect(), page.next_marker.filter(|_| page.is_truncated))
                    })
                    .await
                });
            listing.await
        }
        AccessKind::Control => {
            let request = |marker| aws.cloudfront().list_origin_access_controls().set_marker(marker).send();
            let listing = aws.call("cloudfront:ListOriginAccessControls", "").impatient().once(async |call| {
                call.pages(request, |page| {
                    let Some(page) = page.origin_access_control_list else { return (Vec::new(), None) };
                    let items = page.items.into_iter().flatten().filter_map(|item| entry(&item.description, item.id));
                    (items.collect(), page.next_marker.filter(|_| page.is_truncated))
                })
                .await
            });
            listing.await
        }
    }
}

pub async fn list_ours(aws: &Aws, name: &StackName, kind: AccessKind) -> AwsResult<Vec<AccessRef>> {
    Ok(list(aws, kind).await?.into_iter().filter(|(owner, _)| owner == name).map(|(_, access)| access).collect())
}

/// Looks one up by ID, which works before listings show it.
pub async fn is_ours(aws: &Aws, name: &StackName, access: &AccessRef) -> AwsResult<bool> {
    Ok(get(aws, access).await?.is_some_and(|(comment, _)| comment == Some(name.owner_key())))
}

/// Comment and ETag.
async fn get(aws: &Aws, access: &AccessRef) -> AwsResult<Option<(Option<String>, Option<String>)>> {
    let id = &access.id;
    let found = match access.kind {
        AccessKind::Identity => {
            let request = || aws.cloudfront().get_cloud_front_origin_access_identity().id(id).send();
            aws.call("cloudfront:GetCloudFrontOriginAccessIdentity", id).send(request).await.map(|reply| {
                let config = reply
                    .cloud_front_origin_access_identity
                    .and_then(|it| it.cloud_front_origin_access_identity_config);
                (config.map(|config| config.comment), reply.e_tag)
            })
        }
        AccessKind::Control => {
            let request = || aws.cloudfront().get_origin_access_control().id(id).send();
            aws.call("cloudfront:GetOriginAccessControl", id).send(request).await.map(|reply| {
                let config = reply.origin_access_control.and_then(|it| it.origin_access_control_config);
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
        request.set_cloud_front_origin_access_identity_config(config.clone()).send()
    };
    let reply = aws.call("cloudfront:CreateCloudFrontOriginAccessIdentity", name).send(request).await?;
    Ok(reply.cloud_front_origin_access_identity.map(|identity| identity.id))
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
    let request =
        || aws.cloudfront().create_origin_access_control().set_origin_access_control_config(config.clone()).send();
    let reply = aws.call("cloudfront:CreateOriginAccessControl", name).send(request).await?;
    Ok(reply.origin_access_control.map(|control| control.id))
}

/// Fails with `Retry::Later` while a distribution uses it, and for a moment afterwards.
pub fn removal(access: AccessRef) -> Removal {
    let (id, action) = match access.kind {
        AccessKind::Identity => (access.id.clone(), "cloudfront:DeleteCloudFrontOriginAccessIdentity"),
        AccessKind::Control => (access.id.clone(), "cloudfront:DeleteOriginAccessControl"),
    };
    let removal = Removal::new(label(access.kind), action, async move |aws| {
        destroy(aws, action, &access).await.map_err(|error| {
            let retry = if error.code.ends_with("InUse") { Retry::Later } else { Retry::Never };
            Error::from(error).retry(retry)
        })
    });
    removal.with_id(id)
}

async fn destroy(aws: &Aws, action: &'static str, access: &AccessRef) -> AwsResult<()> {
    let Some((_, etag)) = get(aws, access).await? else { return Ok(()) };
    let id = &access.id;

    let deleted = match access.kind {
        AccessKind::Identity => {
            let request = || {
                aws.cloudfront().delete_cloud_front_origin_access_identity().id(id).set_if_match(etag.clone()).send()
            };
            aws.call(action, id).send(request).await.map(drop)
        }
        AccessKind::Control => {
            let request = || aws.cloudfront().delete_origin_access_control().id(id).set_if_match(etag.clone()).send();
            aws.call(action, id).send(request).await.map(drop)
        }
    };
    deleted.or_absent().map(drop)
}
