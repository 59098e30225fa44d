//! Names, regions, issuers and ARNs: checked once, where they enter.

/// Stores a type as the text that its `Display` writes and its `FromStr` checks.
macro_rules! serde_as_text {
    ($($name:ty),+) => {$(
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    )+};
}

/// A checked string that reads like a `&str`.
macro_rules! checked_text {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub struct $name(String);

        impl std::ops::Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.pad(&self.0)
            }
        }

        serde_as_text!($name);
    };
}

mod arn;
mod bucket;
mod hosting;
mod origin_access;
mod platform;
mod region;
pub mod role;
mod secret;
mod service_account;
mod stack;
mod way_in;

pub use arn::{
    AccountId, ExternalId, IamPath, Issuer, PolicyArn, ProviderArn, RoleArn, RoleName, is_account,
};
pub use bucket::{BucketRef, Folder, S3Url};
pub use hosting::{BucketName, BucketPath, CertificateArn, IssuerUrl, Namespace, WebAclArn};
pub use origin_access::{AccessKind, AccessRef, CLOUDFRONT_SERVICE, IDENTITY_PREFIX};
pub use platform::Platform;
pub use region::{Partition, Region};
pub use secret::{SecretRef, is_dns_label, is_dns_subdomain};
pub use service_account::ServiceAccount;
pub use stack::{EXPORTED_PREFIX, OWNER_PREFIX, Stack, StackName};
pub use way_in::{AccountAccess, WayIn};

/// What a dry run writes for the URL of a distribution that is yet to be made, `https://` included.
pub const ISSUER_URL_PLACEHOLDER: &str = "<enter_cloudfront_distribution_url_here>";
/// The audience for which OpenShift's operators project their tokens.
pub const AUDIENCE: &str = "openshift";
/// The pod identity webhook's, and so most applications'.
pub const WEBHOOK_AUDIENCE: &str = "sts.amazonaws.com";
pub const AUDIENCES: [&str; 2] = [AUDIENCE, WEBHOOK_AUDIENCE];

/// Whether `text` has only ASCII letters, digits and the characters of `others`.
pub fn made_of(text: &str, others: &str) -> bool {
    text.chars()
        .all(|character| character.is_ascii_alphanumeric() || others.contains(character))
}
