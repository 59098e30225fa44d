//! Writing and deleting roles.

use futures::future::try_join_all;

use super::read;
use crate::aws::{Aws, AwsResult, Backoff, PROPAGATION_PATIENCE, Reply};
use crate::resource::iam;
use credstrap_core::model::FailedRead;
use credstrap_core::model::error::{Error, Result, Retry};
use credstrap_core::model::names::PolicyArn;
use credstrap_core::model::policy::Policy;
use credstrap_core::model::tags::TagChange;
use credstrap_core::planner::RoleEdit;
use credstrap_core::planner::resource::role::SECOND_POLICY;

/// About two seconds' worth.
const CONFLICTS_BEFORE_DENIAL_COUNTS: u32 = 9;

pub async fn write(aws: &Aws, name: &str, edit: &RoleEdit) -> Result<()> {
    let client = aws.iam();
    let plain = aws.call(edit.action(), name);
    // A new role may not be visible to the next call.
    let call = plain.clone().waiting_out("NoSuchEntity");
    let reply = match edit {
        RoleEdit::Create {
            arn,
            description,
            trust,
            boundary,
            tags,
        } => {
            let request = client
                .create_role()
                .role_name(name)
                .path(arn.path())
                .description(description)
                .assume_role_policy_document(trust.to_string())
                .set_permissions_boundary(boundary.as_ref().map(PolicyArn::to_string))
                .set_tags(iam::to_tags(tags));
            plain.send(|| request.clone().send()).await.map(drop)
        }
        RoleEdit::Description(text) => call
            .send(|| {
                client
                    .update_role_description()
                    .role_name(name)
                    .description(text)
                    .send()
            })
            .await
            .map(drop),
        RoleEdit::Trust(trust) => return put_trust(aws, name, trust).await,
        RoleEdit::Tags(TagChange { set, remove }) if set.is_empty() => call
            .send(|| {
                client
                    .untag_role()
                    .role_name(name)
                    .set_tag_keys(Some(remove.clone()))
                    .send()
            })
            .await
            .map(drop),
        RoleEdit::Tags(TagChange { set, .. }) => call
            .send(|| {
                client
                    .tag_role()
                    .role_name(name)
                    .set_tags(iam::to_tags(set))
                    .send()
            })
            .await
            .map(drop),
        RoleEdit::Boundary(Some(arn)) => {
            let request = || {
                client
                    .put_role_permissions_boundary()
                    .role_name(name)
                    .permissions_boundary(&**arn)
                    .send()
            };
            plain.send(request).await.map(drop)
        }
        RoleEdit::Boundary(None) => plain
            .send(|| {
                client
                    .delete_role_permissions_boundary()
                    .role_name(name)
                    .send()
            })
            .await
            .or_absent()
            .map(drop),
        RoleEdit::PutPolicy(policy_name, policy) => {
            let request = client
                .put_role_policy()
                .role_name(name)
                .policy_name(policy_name);
            match call
                .send(|| request.clone().policy_document(policy.to_string()).send())
                .await
            {
                Err(error) if error.is("LimitExceeded") && policy_name == SECOND_POLICY => {
                    return Err(no_room_beside(name));
                }
                reply => reply.map(drop),
            }
        }
        RoleEdit::DeletePolicy(policy_name) => delete_policy(aws, name, policy_name).await,
        RoleEdit::Attach(arn) => call
            .send(|| {
                client
                    .attach_role_policy()
                    .role_name(name)
                    .policy_arn(&**arn)
                    .send()
            })
            .await
            .map(drop),
        RoleEdit::Detach(arn) => detach(aws, name, arn).await,
    };
    if matches!(edit, RoleEdit::Create { .. }) {
        with_new_principal(reply)
    } else {
        Ok(reply?)
    }
}

fn no_room_beside(role: &str) -> Error {
    let message = format!(
        "the policy of the role {role} cannot be read and may hold hand edits, \
         and IAM has no room for the requested one beside it"
    );
    FailedRead::Denied {
        permission: "iam:GetRolePolicy".into(),
        message,
    }
    .into()
}

async fn put_trust(aws: &Aws, role: &str, trust: &Policy) -> Result<()> {
    let request = || {
        aws.iam()
            .update_assume_role_policy()
            .role_name(role)
            .policy_document(trust.to_string())
            .send()
    };
    let call = aws
        .call("iam:UpdateAssumeRolePolicy", role)
        .waiting_out("NoSuchEntity");
    with_new_principal(call.send(request).await.map(drop))
}

/// IAM may refuse a provider that it does not know yet. A user or a role that it does not know is
/// not this run's to wait for.
fn with_new_principal(reply: AwsResult<()>) -> Result<()> {
    match reply {
        Err(error) if error.is("MalformedPolicyDocument") && !error.message.contains("\"AWS\"") => {
            Err(Error::from(error).retry(Retry::Later))
        }
        reply => reply.conflicts_on(&["EntityAlreadyExists"]),
    }
}

async fn delete_policy(aws: &Aws, role: &str, policy: &str) -> AwsResult<()> {
    let request = || {
        aws.iam()
            .delete_role_policy()
            .role_name(role)
            .policy_name(policy)
            .send()
    };
    aws.call("iam:DeleteRolePolicy", role)
        .send(request)
        .await
        .or_absent()
        .map(drop)
}

async fn detach(aws: &Aws, role: &str, arn: &PolicyArn) -> AwsResult<()> {
    let request = || {
        aws.iam()
            .detach_role_policy()
            .role_name(role)
            .policy_arn(&**arn)
            .send()
    };
    aws.call("iam:DetachRolePolicy", role)
        .send(request)
        .await
        .or_absent()
        .map(drop)
}

/// Managed policies and instance profiles are other people's: the role leaves them, and they stay.
pub async fn delete(aws: &Aws, role: &str) -> Result<()> {
    let delete_role = async || {
        let request = || aws.iam().delete_role().role_name(role).send();
        aws.call("iam:DeleteRole", role)
            .send(request)
            .await
            .or_absent()
            .map(drop)
    };
    // Most roles have only their own policy, and IAM's rate is what limits a deletion.
    delete_policy(aws, role, role).await?;
    match delete_role().await {
        Err(error) if error.is("DeleteConflict") => {}
        other => return Ok(other?),
    }

    let mut backoff = Backoff::start();
    let mut conflicts = 0;
    loop {
        let inline = read::inline_policy_names(aws, role)
            .await
            .or_absent()?
            .unwrap_or_default();
        try_join_all(inline.iter().map(|policy| delete_policy(aws, role, policy))).await?;
        let conflict = match delete_role().await {
            Err(error) if error.is("DeleteConflict") => error,
            other => return Ok(other?),
        };
        conflicts += 1;
        // These listings are beyond the documented permissions, and the conflict may be only IAM's
        // lag.
        let freed = async {
            let attached = read::attached(aws, role).await?;
            try_join_all(attached.iter().map(|arn| detach(aws, role, arn))).await?;
            if attached.is_empty() {
                leave_instance_profiles(aws, role).await
            } else {
                Ok(())
            }
        };
        match freed.await.or_absent() {
            Err(error) if conflicts >= CONFLICTS_BEFORE_DENIAL_COUNTS => {
                return Err(Error::from(error));
            }
            _ if backoff.again_within(PROPAGATION_PATIENCE).await => {}
            _ => return Err(conflict.into()),
        }
    }
}

async fn leave_instance_profiles(aws: &Aws, role: &str) -> AwsResult<()> {
    let request = |marker| {
        aws.iam()
            .list_instance_profiles_for_role()
            .role_name(role)
            .set_marker(marker)
            .send()
    };
    let listing = aws
        .call("iam:ListInstanceProfilesForRole", role)
        .pages(request, |page| {
            (
                page.instance_profiles,
                page.marker.filter(|_| page.is_truncated),
            )
        });
    for profile in listing.await? {
        let request = || {
            aws.iam()
                .remove_role_from_instance_profile()
                .role_name(role)
                .instance_profile_name(&profile.instance_profile_name)
                .send()
        };
        aws.call("iam:RemoveRoleFromInstanceProfile", role)
            .send(request)
            .await
            .or_absent()?;
    }
    Ok(())
}
