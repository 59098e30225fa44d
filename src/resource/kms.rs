//! The KMS key that protects an escrowed signing key. It is checked, and never written.

use aws_sdk_kms::types::{KeySpec, KeyState, KeyUsageType};
use serde_json::json;

use super::{Permission, Scope, allow};
use crate::aws::{Aws, Reply};
use credstrap_core::model::Fact;
use credstrap_core::model::inventory::KmsKey;

/// `key` is an ID, an ARN or an alias.
pub async fn read(aws: &Aws, key: &str) -> Fact<KmsKey> {
    let reply = aws
        .call("kms:DescribeKey", key)
        .impatient()
        .send(|| aws.kms().describe_key().key_id(key).send())
        .await;
    let reply = reply
        .fact()
        .unwrap_or_else(|error| Fact::Unknown(error.failed_read()));
    reply
        .and_then(|reply| reply.key_metadata)
        .map(|live| KmsKey {
            is_enabled: live.key_state == Some(KeyState::Enabled),
            state: live.key_state().map_or("unknown", KeyState::as_str).into(),
            is_for_symmetric_encryption: live.key_spec == Some(KeySpec::SymmetricDefault)
                && live.key_usage == Some(KeyUsageType::EncryptDecrypt),
            arn: live.arn.unwrap_or_else(|| key.into()),
        })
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
    let permission = allow(
        "EscrowEncryption",
        "kms",
        "DescribeKey GenerateDataKey Encrypt Decrypt",
        [resource],
    );
    match alias {
        Some(alias) => {
            permission.when(json!({"ForAnyValue:StringEquals": {"kms:ResourceAliases": alias}}))
        }
        None => permission,
    }
}

/// For reading the secret under whichever key protects it now.
pub fn permission_to_read(scope: &Scope, stack: &str) -> Permission {
    let secret = scope.regional_arn("secretsmanager", &format!("secret:credstrap/{stack}/*"));
    allow(
        "ReadEscrow",
        "kms",
        "Decrypt",
        [format!(
            "arn:{}:kms:{}:*:key/*",
            scope.region.partition().id,
            scope.region
        )],
    )
    .when(json!({"StringLike": {"kms:EncryptionContext:SecretARN": secret}}))
}
