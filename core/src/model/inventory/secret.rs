//! The secret that holds an escrowed key, as AWS has it.

use crate::model::keys::PrivateKey;
use crate::model::names::StackName;
use crate::model::tags::{self, Tags};

/// On a secret whose stack was deleted. Its name stays taken, so the next stack restores and
/// refills it.
pub const RELEASED: &str = "credstrap/released";

#[derive(Clone, Debug, Default)]
pub struct Secret {
    pub arn: String,
    pub tags: Tags,
    pub kms_key: Option<String>,
    pub scheduled_for_deletion: bool,
    /// The ID of its current value.
    pub version: Option<String>,
    /// `None` if it holds none, or an earlier stack's, or was not asked for.
    pub key: Option<PrivateKey>,
}

impl Secret {
    pub fn is_released(&self) -> bool {
        self.tags.contains_key(RELEASED)
    }

    pub fn is_ours(&self, name: &StackName) -> bool {
        tags::is_ours(&self.tags, name)
    }
}

pub fn secret_name(name: &StackName) -> String {
    format!("credstrap/{name}/signing-key")
}

#[derive(Clone, Debug)]
pub struct KmsKey {
    pub arn: String,
    pub is_enabled: bool,
    /// In KMS's words.
    pub state: String,
    pub is_for_symmetric_encryption: bool,
}
