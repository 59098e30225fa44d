//! What `list` says of a stack. The field names are a public format.

use serde::Serialize;

use crate::model::host::{Host, Located, Migration, MigrationEntry, Part};
use crate::model::login::Login;
use crate::model::names::{Issuer, ProviderArn, Region, StackName};
use crate::model::release::ReleaseVersion;
use crate::model::tags::Tags;
use crate::model::time;

#[derive(Debug, Serialize)]
pub struct StackEntry {
    pub name: StackName,
    pub account: String,
    pub mode: &'static str,
    pub issuer: Option<Issuer>,
    pub roles: usize,
    /// The release that they were last made for, if that was read from its image.
    pub release: Option<ReleaseVersion>,
    /// RFC 3339.
    pub created: Option<String>,
    pub complete: bool,
    pub missing: Vec<Part>,
    /// Of the bucket that holds its documents.
    pub region: Option<Region>,
    pub provider_arn: Option<ProviderArn>,
    pub tags: Tags,
    /// `None` if the marks could not be read.
    pub protected: Option<bool>,
    /// Terraform manages it.
    pub exported: bool,
    /// RFC 3339. Of any role on its provider.
    pub last_used: Option<String>,
    /// `None` if nothing could log in to it yet.
    pub logins: Option<LoginsEntry>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub migration: Option<MigrationEntry>,
}

impl StackEntry {
    pub fn of(stack: &Located<'_>) -> Self {
        let issuer = stack.issuer();
        let missing = stack.missing();
        let host = stack.location().map(|location| location.host);
        Self {
            name: stack.stack.name.clone(),
            account: stack.inventory.account.clone(),
            mode: match host {
                None if !stack.has_own_issuer() => "roles-only",
                Some(Host::S3(_)) => "public",
                Some(Host::Elsewhere(_)) => "external",
                _ => "private",
            },
            provider_arn: issuer
                .as_ref()
                .filter(|it| !stack.provider(it).is_absent())
                .map(|it| stack.inventory.provider_arn(it)),
            issuer,
            roles: stack.inventory.our_roles().count(),
            release: stack.release(),
            created: stack.usage().creation_times().min().map(time::rfc3339),
            complete: missing.is_empty(),
            missing,
            region: host
                .as_ref()
                .and_then(Host::folder)
                .map(|folder| folder.bucket.region.clone()),
            tags: stack.common_tags(),
            protected: stack.is_protected().ok(),
            exported: stack.is_exported(),
            last_used: stack.usage().last_used().map(time::rfc3339),
            logins: stack.logins().map(LoginsEntry::from),
            migration: stack.migration.as_ref().map(Migration::entry),
        }
    }
}

#[derive(Debug, Serialize)]
#[serde(tag = "status", rename_all = "lowercase")]
pub enum LoginsEntry {
    Passed,
    Failed { cause: &'static str, detail: String },
    Unknown { detail: String },
}

impl From<Login> for LoginsEntry {
    fn from(login: Login) -> Self {
        match login {
            Login::Works => Self::Passed,
            Login::Fails(cause) => Self::Failed {
                cause: cause.name(),
                detail: cause.to_string(),
            },
            Login::Unknown(read) => Self::Unknown {
                detail: read.to_string(),
            },
        }
    }
}
