//! The KMS key that protects an escrowed signing key. It is checked, and never written.

use aws_sdk_kms::types::{KeySpec, KeyState, KeyUsageType};
use serde_json::json;

use super::{Permission, Scope, allow};
use crate::aws::{Aws, Reply};
use crate::model::error::{Error, Result};

/// The key's ARN, if Secrets Manager can use it.
pub async fn usable_arn(aws: &Aws, key: &str) -> Result<String> {
    let unusable = |reason: String| {
        Error::refused(format!("the KMS key {key} {reason}"))
            .hint(format!("pass an enabled symmetric key of {} as --kms-key-id", aws.region))
    };
    if let Some(region) =
        key.strip_prefix("arn:").and_then(|arn| arn.split(':').nth(2)).filter(|region| *region != &*aws.region)
    {
        return Err(unusable(format!("is in {region}")));
    }
    let reply = aws.call("kms:DescribeKey", key).impatient().send(|| aws.kms().describe_key().key_id(key).send()).await;
    let metadata =
        reply.or_absent()?.and_then(|reply| reply.key_metadata).ok_or_else(|| unusable("does not exist".into()))?;
    if metadata.key_state != Some(KeyState::Enabled) {
        return Err(unusable(format!("is not enabled ({})", metadata.key_state().map_or("unknown", KeyState::as_str))));
    }
    if metadata.key_spec != Some(KeySpec::SymmetricDefault) || metadata.key_usage != Some(KeyUsageType::EncryptDecrypt)
    {
        return Err(unusable("is not a symmetric encryption key".into()));
    }
    Ok(metadata.arn.unwrap_or_else(|| key.into()))
}

pub fn permission(scope: &Scope, key: &str) -> Permission {
    // A policy cannot name a key by its alias, only by a condition on it.
    let alias = key.find("alias/").map(|start| &key[start..]);
    let resource = match (key.split_once(":alias/"), alias) {
        (Some((account_arn, _)), _) => format!("{account_arn}:key/*"),
        (None, Some(_)) => scope.regional_arn("kms", "key/*"),
        (None, None) if key.starts_with("arn:") => key.into(),
        (None, None) => scope.regional_arn("kms", &format!("key/{key}")),
    };
    let permission = allow("EscrowEncryption", "kms", "DescribeKey GenerateDataKey Encrypt Decrypt", [resource]);
    match alias {
        Some(alias) => permission.when(json!({"ForAnyValue:StringEquals": {"kms:ResourceAliases": alias}})),
        None => permission,
    }
}

/// For reading the secret under whichever key protects it now.
pub fn permission_to_read(scope: &Scope, stack: &str) -> Permission {
    let secret = scope.regional_arn("secretsmanager", &format!("secret:credstrap/{stack}/*"));
    allow("ReadEscrow", "kms", "Decrypt", [format!("arn:{}:kms:{}:*:key/*", scope.region.partition().id, scope.region)])
        .when(json!({"StringLike": {"kms:EncryptionContext:SecretARN": secret}}))
}
