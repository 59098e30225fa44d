//! Reading roles.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use aws_sdk_iam::types as sdk;
use futures::future::try_join_all;

use super::snapshot;
use crate::aws::{Aws, AwsResult, Call, Reach, Reply};
use crate::resource::iam;
use credstrap_core::model::Fact;
use credstrap_core::model::inventory::{LiveRole, RoleListing, RoleSummary};
use credstrap_core::model::names::PolicyArn;
use credstrap_core::model::policy::Policy;

/// One call for a thousand roles, where looking each name up would take a call a request.
/// An overview makes do with the snapshot, which has no descriptions and only the roles that may
/// concern a stack.
pub async fn list(aws: &Aws) -> AwsResult<Rc<RoleListing>> {
    if aws.reach == Reach::Overview
        && let Some(all) = snapshot::all(aws).await
    {
        let index = async |_| {
            Rc::new(RoleListing::of_some(
                all.values().map(|it| (&it.summary, &it.tags)),
            ))
        };
        return Ok(aws
            .call("iam:ListRoles", "")
            .variant("from the snapshot")
            .once(index)
            .await);
    }
    list_all(aws).await
}

/// Every role of the account, for an overview too.
pub async fn list_all(aws: &Aws) -> AwsResult<Rc<RoleListing>> {
    let request = |marker| {
        aws.iam()
            .list_roles()
            .max_items(1000)
            .set_marker(marker)
            .send()
    };
    let listing = aws.call("iam:ListRoles", "").once(async |call| {
        let pages = call.pages(request, |page| {
            (
                page.roles.iter().filter_map(summary_of).collect(),
                page.marker.filter(|_| page.is_truncated),
            )
        });
        Ok(Rc::new(RoleListing::of_all(pages.await?)))
    });
    futures::join!(listing, snapshot::all(aws)).0
}

/// Whether looking up a listed role takes no call.
pub async fn has_snapshot(aws: &Aws) -> bool {
    snapshot::all(aws).await.is_some()
}

/// Finds a role that is too new for the listing too.
pub async fn look_up(aws: &Aws, name: &str) -> AwsResult<Fact<LiveRole>> {
    // The snapshot has no descriptions.
    if let Some(details) = snapshot::of(aws, name).await
        && let Some(summary) = list(aws).await.ok().and_then(|all| all.get(name).cloned())
    {
        let tags = details.tags.clone();
        let boundary = details.boundary.clone();
        return Ok(Fact::Present(LiveRole {
            summary,
            tags,
            boundary,
            last_used: details.last_used,
        }));
    }
    let found = aws.call("iam:GetRole", name).once(async |call| {
        Ok(call
            .send(|| aws.iam().get_role().role_name(name).send())
            .await
            .fact()?
            .and_then(|reply| {
                let role = reply.role?;
                Some(LiveRole {
                    summary: summary_of(&role)?,
                    tags: iam::from_tags(role.tags),
                    boundary: iam::from_boundary(role.permissions_boundary),
                    last_used: iam::from_last_use(role.role_last_used),
                })
            }))
    });
    found.await
}

/// Every inline policy but the role's own.
pub async fn other_policies(aws: &Aws, role: &str) -> AwsResult<BTreeMap<String, Policy>> {
    let names = inline_policy_names(aws, role)
        .await?
        .into_iter()
        .filter(|name| name != role);
    let read = |name: String| async move {
        AwsResult::Ok(
            inline_policy(aws, role, &name)
                .await
                .or_absent()?
                .map(|policy| (name, policy)),
        )
    };
    Ok(try_join_all(names.map(read))
        .await?
        .into_iter()
        .flatten()
        .collect())
}

pub async fn attached(aws: &Aws, role: &str) -> AwsResult<BTreeSet<PolicyArn>> {
    if let Some(details) = snapshot::of(aws, role).await {
        return Ok(details.attached.clone());
    }

    let request = |marker| {
        aws.iam()
            .list_attached_role_policies()
            .role_name(role)
            .set_marker(marker)
            .send()
    };
    let listing = aws
        .call("iam:ListAttachedRolePolicies", role)
        .once(async |call| {
            let pages = call.pages(request, |page| {
                let arns = page
                    .attached_policies()
                    .iter()
                    .filter_map(|policy| policy.policy_arn()?.parse::<PolicyArn>().ok());
                (arns.collect(), page.marker.filter(|_| page.is_truncated))
            });
            pages.await
        });
    Ok(listing.await?.into_iter().collect())
}

pub async fn inline_policy_names(aws: &Aws, role: &str) -> AwsResult<Vec<String>> {
    if let Some(details) = snapshot::of(aws, role).await {
        return Ok(details.inline.keys().cloned().collect());
    }

    let request = |marker| {
        aws.iam()
            .list_role_policies()
            .role_name(role)
            .set_marker(marker)
            .send()
    };
    aws.call("iam:ListRolePolicies", role)
        .once(async |call| {
            call.pages(request, |page| {
                (page.policy_names, page.marker.filter(|_| page.is_truncated))
            })
            .await
        })
        .await
}

pub async fn inline_policy(aws: &Aws, role: &str, name: &str) -> AwsResult<Policy> {
    if let Some(details) = snapshot::of(aws, role).await
        && let Some(text) = details.inline.get(name)
    {
        return Ok(Policy::from_iam(text));
    }

    let request = || {
        aws.iam()
            .get_role_policy()
            .role_name(role)
            .policy_name(name)
            .send()
    };
    let read =
        async |call: Call<'_>| Ok(Policy::from_iam(&call.send(request).await?.policy_document));
    aws.call("iam:GetRolePolicy", role)
        .variant(name)
        .once(read)
        .await
}

/// The account's quota for a trust policy's size, which AWS raises on request.
pub async fn trust_limit(aws: &Aws) -> Fact<usize> {
    let request = || aws.iam().get_account_summary().send();
    let summary = aws
        .call("iam:GetAccountSummary", "")
        .once(async |call| call.send(request).await)
        .await;
    summary
        .fact()
        .unwrap_or_else(|error| Fact::Unknown(error.failed_read()))
        .and_then(|summary| {
            let (_, limit) = summary
                .summary_map?
                .into_iter()
                .find(|(key, _)| key.as_str() == "AssumeRolePolicySizeQuota")?;
            limit.try_into().ok()
        })
}

fn summary_of(role: &sdk::Role) -> Option<RoleSummary> {
    RoleSummary::new(
        &role.arn,
        role.assume_role_policy_document().unwrap_or_default(),
        role.description(),
        role.create_date.secs(),
    )
}
