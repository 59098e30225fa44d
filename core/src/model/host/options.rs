//! Where an issuer is asked to live.

use std::fmt;

use super::{Host, Location};
use crate::model::names::{
    AccessKind, BucketPath, BucketRef, CertificateArn, Folder, Issuer, IssuerUrl, Namespace,
};
use crate::model::spec::Settings;

/// What flags, state or a migration's mark ask for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct HostOptions {
    pub is_private: bool,
    pub access: Option<AccessKind>,
    pub existing: Option<BucketPath>,
    pub url: Option<Issuer>,
    pub certificate: Option<CertificateArn>,
    pub is_regional: bool,
    pub is_hardened: bool,
}

impl HostOptions {
    /// The options that describe this location.
    pub fn of(location: &Location) -> Self {
        let host = &location.host;
        let folder = location.host.folder();
        let is_default = host.access().is_some()
            || host.is_managed() && folder.is_some_and(|it| it.path.is_empty());
        let has_url = location.alias().is_some()
            || matches!(host, Host::Cdn(_) | Host::Elsewhere(_))
            || !host.is_own() && folder.map(Folder::s3_issuer) != location.issuer;
        Self {
            is_private: host.access().is_some(),
            access: host.access(),
            existing: folder
                .filter(|_| !is_default)
                .and_then(|it| it.to_string().parse().ok()),
            url: location.issuer.clone().filter(|_| has_url),
            is_regional: host
                .own_bucket()
                .is_some_and(BucketRef::is_account_regional),
            ..Self::default()
        }
    }

    pub fn from_settings(settings: &Settings) -> Self {
        Self {
            is_private: settings.private,
            access: settings.origin_access,
            existing: settings.existing_bucket.clone(),
            url: settings.issuer_url.as_ref().map(IssuerUrl::issuer),
            certificate: settings.certificate.clone(),
            is_regional: settings.namespace == Some(Namespace::account_regional()),
            is_hardened: settings.harden,
        }
    }

    pub fn is_elsewhere(&self) -> bool {
        self.url.is_some()
            && self.existing.is_none()
            && !self.is_private
            && self.certificate.is_none()
    }

    /// Whether it says what is to serve the issuer.
    pub fn names_host(&self) -> bool {
        self.is_private
            || self.existing.is_some()
            || self.url.is_some()
            || self.certificate.is_some()
    }

    /// Whether the two lead to one issuer.
    pub fn is_same_place(&self, other: &Self) -> bool {
        let place = |it: &Self| {
            (
                it.is_private,
                it.existing.clone(),
                it.url.clone(),
                it.is_regional,
            )
        };
        place(self) == place(other)
    }

    /// Reads what `Display` writes.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let mut options = Self::default();
        for word in text.split(' ') {
            match word.split_once('=').unwrap_or((word, "")) {
                ("public", "") => {}
                ("private", kind) => {
                    (options.is_private, options.access) = (true, Some(kind.parse().ok()?))
                }
                ("bucket", path) => options.existing = Some(path.parse().ok()?),
                ("url", url) => options.url = Some(url.parse().ok()?),
                ("certificate", arn) => options.certificate = Some(arn.parse().ok()?),
                ("account-regional", "") => options.is_regional = true,
                _ => return None,
            }
        }
        Some(options)
    }
}

/// The words are stored in marks.
impl fmt::Display for HostOptions {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = [
            (!self.names_host()).then(|| "public".into()),
            self.access.map(|kind| format!("private={kind}")),
            self.existing.as_ref().map(|path| format!("bucket={path}")),
            self.url.as_ref().map(|url| format!("url={url}")),
            self.certificate
                .as_ref()
                .map(|arn| format!("certificate={arn}")),
            self.is_regional.then(|| "account-regional".into()),
        ];
        formatter.write_str(&words.into_iter().flatten().collect::<Vec<_>>().join(" "))
    }
}
