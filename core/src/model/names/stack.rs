use std::str::FromStr;

use super::{BucketRef, Region, made_of};
use crate::model::error::Error;

pub const OWNER_PREFIX: &str = "openshift.io/cloud-credential-operator/";

/// Before a stack's name, it stands in for the owner tag on what Terraform made from an export.
pub const EXPORTED_PREFIX: &str = "credstrap/exported/";
const TAG_KEY_LIMIT: usize = 128;

checked_text!(
    /// `--name`. It fits a role name and a tag key; only an issuer needs it to fit a bucket name
    /// too.
    StackName
);

impl StackName {
    /// No stack has it.
    pub fn none() -> Self {
        Self(String::new())
    }

    /// Its name in other accounts, which may have stacks of this name too. `None` if that is too
    /// long.
    pub fn as_guest_from(&self, account: &str) -> Option<Self> {
        format!("{self}@{account}").parse().ok()
    }

    /// The reverse: its name at home, and that account.
    pub fn home(&self) -> Option<(Self, &str)> {
        let (name, account) = self
            .rsplit_once('@')
            .filter(|(_, account)| super::is_account(account))?;
        Some((Self(name.into()), account))
    }

    /// The owner tag's key, and the comment on CloudFront's resources.
    pub fn owner_key(&self) -> String {
        format!("{OWNER_PREFIX}{self}")
    }

    /// The same for a stack that Terraform manages.
    pub fn exported_key(&self) -> String {
        format!("{EXPORTED_PREFIX}{self}")
    }

    /// From either key.
    pub fn from_owner_key(key: &str) -> Option<Self> {
        key.strip_prefix(OWNER_PREFIX)
            .or(key.strip_prefix(EXPORTED_PREFIX))?
            .parse()
            .ok()
    }

    /// The stack whose own bucket this would be, and the region if the name has one.
    pub fn of_bucket(bucket: &str) -> Option<(Self, Option<Region>)> {
        let Some(rest) = bucket.strip_suffix("-an") else {
            return Some((bucket.strip_suffix("-oidc")?.parse().ok()?, None));
        };
        let (name, place) = rest.rsplit_once("-oidc-")?;
        Some((
            name.parse().ok()?,
            Some(place.split_once('-')?.1.parse().ok()?),
        ))
    }

    pub fn bucket(&self) -> String {
        format!("{self}-oidc")
    }

    /// Whether S3 could hold a bucket for this name. Dots pass, because ccoctl made such buckets.
    pub fn fits_bucket(&self) -> bool {
        self.bucket().len() <= 63
            && made_of(self, ".-")
            && !self.contains(char::is_uppercase)
            && !self.starts_with(['.', '-'])
            && !self.contains("..")
            && !["xn--", "sthree-", "amzn-s3-demo-"]
                .iter()
                .any(|reserved| self.starts_with(reserved))
    }

    /// A dot would break the wildcard certificate of the bucket's host name.
    pub fn check_fits_new_issuer(&self) -> crate::model::error::Result<()> {
        if self.fits_bucket() && !self.contains('.') {
            return Ok(());
        }
        Err(Error::input(format!(
            "--name {self} does not make a usable bucket name ({})",
            self.bucket()
        ))
        .hint(
            "use up to 58 lower-case letters, digits and hyphens, starting with a letter or digit",
        ))
    }
}

impl FromStr for StackName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let limit = TAG_KEY_LIMIT - OWNER_PREFIX.len();
        if (1..=limit).contains(&text.len()) && made_of(text, "_+=.@-") {
            Ok(Self(text.into()))
        } else {
            Err(format!("expected 1 to {limit} letters, digits or _+=.@-"))
        }
    }
}

/// Everything made under one `--name`.
#[derive(Clone, Debug)]
pub struct Stack {
    pub name: StackName,
    pub region: Region,
}

impl Stack {
    /// The stack's own bucket, if it is in the namespace in which no other account can take its
    /// name.
    pub fn regional_bucket(&self, account: &str) -> BucketRef {
        BucketRef {
            name: format!("{}-{account}-{}-an", self.name.bucket(), self.region),
            ..self.bucket()
        }
    }

    pub fn bucket(&self) -> BucketRef {
        BucketRef {
            name: self.name.bucket(),
            region: self.region.clone(),
            is_own: true,
        }
    }
}
