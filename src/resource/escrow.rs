//! The private key's copy in Secrets Manager.

use aws_sdk_secretsmanager::types::Tag;

use super::{Describe, Permission, Scope, allow, kms};
use crate::aws::{Aws, AwsResult, Reply};
use credstrap_core::model::error::{Error, Result};
use credstrap_core::model::inventory::{RELEASED, Secret, secret_name};
use credstrap_core::model::keys::PrivateKey;
use credstrap_core::model::names::StackName;
use credstrap_core::model::tags::{TagChange, Tags};
use credstrap_core::model::{Fact, sha256_hex};
use credstrap_core::planner::SecretEdit;
use credstrap_core::planner::resource::Escrow;

const RECOVERY_DAYS: i64 = 30;

pub async fn describe(aws: &Aws, name: &StackName) -> AwsResult<Fact<Secret>> {
    let id = secret_name(name);
    let call = aws.call("secretsmanager:DescribeSecret", &id).impatient();
    let reply = call
        .once(async |call| {
            call.send(|| aws.secrets().describe_secret().secret_id(&id).send())
                .await
        })
        .await;
    Ok(reply.fact()?.map(|reply| {
        let mut versions = reply.version_ids_to_stages.into_iter().flatten();
        Secret {
            arn: reply.arn.unwrap_or_default(),
            tags: reply
                .tags
                .into_iter()
                .flatten()
                .filter_map(|tag| Some((tag.key?, tag.value.unwrap_or_default())))
                .collect(),
            kms_key: reply.kms_key_id,
            scheduled_for_deletion: reply.deleted_date.is_some(),
            version: versions
                .find(|(_, stages)| stages.iter().any(|stage| stage == "AWSCURRENT"))
                .map(|(id, _)| id),
            key: None,
        }
    }))
}

/// [`describe`], with the key.
pub async fn read(aws: &Aws, name: &StackName) -> Result<Fact<Secret>> {
    let secret = match describe(aws, name).await? {
        Fact::Present(secret)
            if secret.is_ours(name) && !secret.scheduled_for_deletion && !secret.is_released() =>
        {
            secret
        }
        other => return Ok(other),
    };
    let id = secret_name(name);
    let request = || aws.secrets().get_secret_value().secret_id(&id).send();
    let value = aws
        .call("secretsmanager:GetSecretValue", &id)
        .once(async |call| call.send(request).await)
        .await;
    let text = match value.fact()? {
        Fact::Unknown(denial) => return Ok(Fact::Unknown(denial)),
        Fact::Absent => None,
        Fact::Present(reply) => Some(reply.secret_string().unwrap_or_default().to_string()),
    };
    let key = text
        .map(|text| PrivateKey::from_pem(&text))
        .transpose()
        .map_err(|reason| {
            Error::refused(format!(
                "the secret {id} does not hold a signing key: {reason}"
            ))
            .hint("restore its previous version")
        })?;
    Ok(Fact::Present(Secret { key, ..secret }))
}

/// Returns the secret's ARN if it has made it.
pub async fn write(aws: &Aws, stack: &StackName, edit: &SecretEdit) -> Result<Option<String>> {
    let id = secret_name(stack);
    let secrets = aws.secrets();
    let call = aws.call(edit.action(), &id);
    let pem = |key: &Option<PrivateKey>| {
        key.as_ref()
            .map(PrivateKey::to_pem)
            .ok_or_else(Error::undescribed)
    };
    let reply = match edit {
        SecretEdit::Create { key, kms_arn, tags } => {
            let request = secrets
                .create_secret()
                .name(&id)
                .description(format!(
                    "Service-account signing key of the OpenShift cluster {stack}"
                ))
                .secret_string(pem(key)?)
                .set_kms_key_id(kms_arn.clone())
                .set_tags(to_tags(tags));
            // A secret deleted by force keeps its name for a moment.
            call.waiting_out("InvalidRequestException")
                .send(|| request.clone().send())
                .await
                .map(|reply| reply.arn)
        }
        SecretEdit::Restore => call
            .send(|| secrets.restore_secret().secret_id(&id).send())
            .await
            .map(|_| None),
        SecretEdit::Encrypt(key) => call
            .send(|| {
                secrets
                    .update_secret()
                    .secret_id(&id)
                    .kms_key_id(key)
                    .send()
            })
            .await
            .map(|_| None),
        SecretEdit::Value {
            key,
            replaced_version,
        } => {
            // Two runs that replace one version choose one token, and Secrets Manager takes only
            // the first.
            let token = replaced_version.as_ref().map(sha256_hex);
            let request = secrets
                .put_secret_value()
                .secret_id(&id)
                .set_client_request_token(token)
                .secret_string(pem(key)?);
            call.send(|| request.clone().send()).await.map(|_| None)
        }
        SecretEdit::Tags(change) => retag(aws, &id, change).await.map(|()| None),
    };
    reply.conflicts_on(&["ResourceExistsException"])
}

impl Describe for Escrow {
    fn permissions(&self, scope: &Scope) -> Vec<Permission> {
        let actions = "CreateSecret DescribeSecret GetSecretValue PutSecretValue UpdateSecret \
            RestoreSecret DeleteSecret \
            TagResource UntagResource";
        let secret = scope.regional_arn(
            "secretsmanager",
            &format!("secret:{}*", secret_name(&self.stack)),
        );
        let encryption = self.kms_key.value().map(|key| kms::permission(scope, key));
        [allow("Escrow", "secretsmanager", actions, [secret])]
            .into_iter()
            .chain(encryption)
            .collect()
    }
}

/// Schedules the deletion; the key can be recovered until the window ends.
pub async fn delete(aws: &Aws, stack: &StackName) -> Result<()> {
    let id = secret_name(stack);
    retag(
        aws,
        &id,
        &TagChange {
            set: [(RELEASED.into(), "true".into())].into(),
            remove: Vec::new(),
        },
    )
    .await?;
    let request = || {
        aws.secrets()
            .delete_secret()
            .secret_id(&id)
            .recovery_window_in_days(RECOVERY_DAYS)
            .send()
    };
    if let Err(error) = aws
        .call("secretsmanager:DeleteSecret", &id)
        .send(request)
        .await
        && describe(aws, stack)
            .await?
            .known()?
            .is_some_and(|live| !live.scheduled_for_deletion)
    {
        return Err(error.into());
    }
    aws.journal.note(format!(
        "The secret {id} can be restored for {RECOVERY_DAYS} days"
    ));
    Ok(())
}

pub async fn destroy(aws: &Aws, stack: &StackName) -> Result<()> {
    let id = secret_name(stack);
    let request = || {
        aws.secrets()
            .delete_secret()
            .secret_id(&id)
            .force_delete_without_recovery(true)
            .send()
    };
    Ok(aws
        .call("secretsmanager:DeleteSecret", &id)
        .send(request)
        .await
        .or_absent()
        .map(drop)?)
}

/// Sets tags, or else removes some.
async fn retag(aws: &Aws, id: &str, change: &TagChange) -> AwsResult<()> {
    if change.set.is_empty() {
        let request = || {
            aws.secrets()
                .untag_resource()
                .secret_id(id)
                .set_tag_keys(Some(change.remove.clone()))
                .send()
        };
        return aws
            .call("secretsmanager:UntagResource", id)
            .send(request)
            .await
            .map(drop);
    }
    let request = || {
        aws.secrets()
            .tag_resource()
            .secret_id(id)
            .set_tags(to_tags(&change.set))
            .send()
    };
    aws.call("secretsmanager:TagResource", id)
        .send(request)
        .await
        .map(drop)
}

fn to_tags(tags: &Tags) -> Option<Vec<Tag>> {
    Some(
        tags.iter()
            .map(|(key, value)| Tag::builder().key(key).value(value).build())
            .collect(),
    )
}
