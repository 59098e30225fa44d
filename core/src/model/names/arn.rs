use std::fmt;
use std::str::FromStr;

use super::{Partition, Region, made_of};

/// An OIDC issuer. It displays as its URL; IAM names it without the scheme.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Issuer(String);

serde_as_text!(Issuer, ProviderArn);

impl Issuer {
    pub fn at(host: impl Into<String>) -> Self {
        Self(host.into())
    }

    pub fn without_scheme(&self) -> &str {
        &self.0
    }

    /// For messages about an issuer whose distribution may be yet to be made.
    pub fn describe(issuer: Option<&Self>) -> String {
        issuer.map_or("a new CloudFront domain".into(), Self::to_string)
    }

    pub fn provider(&self, region: &Region, account: &str) -> ProviderArn {
        ProviderArn {
            partition: region.partition(),
            account: account.into(),
            issuer: self.clone(),
        }
    }

    /// The host, and the path without its first slash.
    pub fn host_and_path(&self) -> (&str, &str) {
        self.0.split_once('/').unwrap_or((&self.0, ""))
    }

    /// Stands for a distribution that exists only in memory. CloudFront's own domains have no `-`.
    pub fn placeholder(number: usize) -> Self {
        Self::at(format!("new-domain-{number}.cloudfront.net"))
    }

    pub fn is_placeholder(&self) -> bool {
        self.is_cloudfront() && self.0.starts_with("new-domain-")
    }

    pub fn is_cloudfront(&self) -> bool {
        self.0.ends_with(".cloudfront.net")
    }

    /// Whether it is one that clusters have by default, which no host outside can reach.
    pub fn is_in_cluster(&self) -> bool {
        let host = self.host_and_path().0.split(':').next().unwrap_or_default();
        !host.contains('.')
            || [".svc", ".local"]
                .iter()
                .any(|suffix| host.ends_with(suffix))
    }
}

impl fmt::Display for Issuer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "https://{}", self.0)
    }
}

impl FromStr for Issuer {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let rest = text
            .strip_prefix("https://")
            .filter(|rest| is_issuer_location(rest));
        rest.map(Self::at)
            .ok_or_else(|| format!("`{text}` is not an https URL"))
    }
}

fn is_issuer_location(text: &str) -> bool {
    (1..=255).contains(&text.len()) && made_of(text, "-._~/%+=@:")
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProviderArn {
    pub partition: &'static Partition,
    pub account: String,
    pub issuer: Issuer,
}

impl ProviderArn {
    /// For an ARN that AWS has sent. IAM takes URLs that credstrap would not, and such a provider
    /// lets tokens in like any other.
    pub fn from_aws(text: &str) -> Option<Self> {
        let (start, issuer) = text.split_once(":oidc-provider/")?;
        let (partition, account) = start.strip_prefix("arn:")?.split_once(":iam::")?;
        let partition = Partition::named(partition)?;
        is_account(account).then(|| Self {
            partition,
            account: account.into(),
            issuer: Issuer::at(issuer),
        })
    }

    /// Stands in for the provider of a distribution that is yet to be made, and is as long.
    pub fn pending() -> Self {
        Issuer::at("d-------------.cloudfront.net").provider(&Region::default(), "------------")
    }
}

impl fmt::Display for ProviderArn {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "arn:{}:iam::{}:oidc-provider/{}",
            self.partition.id, self.account, self.issuer.0
        )
    }
}

impl FromStr for ProviderArn {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match split_iam_arn(text, "oidc-provider/") {
            Some((partition, account, issuer))
                if is_account(account) && is_issuer_location(issuer) =>
            {
                Ok(Self {
                    partition,
                    account: account.into(),
                    issuer: Issuer::at(issuer),
                })
            }
            _ => Err("expected arn:aws:iam::ACCOUNT:oidc-provider/HOST".into()),
        }
    }
}

checked_text!(AccountId);

impl FromStr for AccountId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if is_account(text) {
            Ok(Self(text.into()))
        } else {
            Err("expected an account's twelve digits".into())
        }
    }
}

checked_text!(
    /// What a role's trust may demand of whoever assumes it. AWS does not treat it as a secret.
    ExternalId
);

impl FromStr for ExternalId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if (2..=1224).contains(&text.len()) && made_of(text, "_+=,.@:/-") {
            Ok(Self(text.into()))
        } else {
            Err("expected 2 to 1224 letters, digits or _+=,.@:/-".into())
        }
    }
}

checked_text!(RoleName);

impl FromStr for RoleName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if (1..=64).contains(&text.len()) && made_of(text, "_+=,.@-") {
            Ok(Self(text.into()))
        } else {
            Err("expected a role's name: 1 to 64 letters, digits or _+=,.@-".into())
        }
    }
}

checked_text!(RoleArn);

impl RoleArn {
    pub fn new(partition: &Partition, account: &str, path: &str, name: &str) -> Self {
        Self(format!(
            "arn:{}:iam::{account}:role{path}{name}",
            partition.id
        ))
    }

    pub fn name(&self) -> &str {
        self.rsplit('/').next().unwrap_or_default()
    }

    pub fn path(&self) -> &str {
        self.find('/')
            .map_or("/", |start| &self[start..self.len() - self.name().len()])
    }

    pub fn account(&self) -> &str {
        self.split(':').nth(4).unwrap_or_default()
    }

    pub fn partition(&self) -> &'static Partition {
        Partition::named(self.split(':').nth(1).unwrap_or_default())
            .unwrap_or(Region::default().partition())
    }
}

impl FromStr for RoleArn {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match split_iam_arn(text, "role/") {
            Some((_, account, _)) if is_account(account) => Ok(Self(text.into())),
            _ => Err("expected arn:aws:iam::ACCOUNT:role/NAME".into()),
        }
    }
}

checked_text!(PolicyArn);

impl FromStr for PolicyArn {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match split_iam_arn(text, "policy/") {
            Some((_, account, _)) if is_account(account) || account == "aws" => {
                Ok(Self(text.into()))
            }
            _ => Err("expected arn:aws:iam::ACCOUNT:policy/NAME".into()),
        }
    }
}

checked_text!(IamPath);

impl Default for IamPath {
    fn default() -> Self {
        Self("/".into())
    }
}

impl FromStr for IamPath {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.starts_with('/')
            && text.ends_with('/')
            && text != "//"
            && text.len() <= 512
            && is_printable(text)
        {
            Ok(Self(text.into()))
        } else {
            Err("expected up to 512 printable characters that begin \
                and end with /, such as /openshift/"
                .into())
        }
    }
}

/// Partition, account, and what follows `kind`.
fn split_iam_arn<'a>(text: &'a str, kind: &str) -> Option<(&'static Partition, &'a str, &'a str)> {
    let ["arn", partition, "iam", "", account, resource] =
        text.splitn(6, ':').collect::<Vec<_>>()[..]
    else {
        return None;
    };
    let name = resource
        .strip_prefix(kind)
        .filter(|name| !name.is_empty() && is_printable(name))?;
    Some((Partition::named(partition)?, account, name))
}

pub fn is_account(text: &str) -> bool {
    text.len() == 12 && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_printable(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_graphic())
}
