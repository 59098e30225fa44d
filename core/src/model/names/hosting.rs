//! The values of the options that say where an issuer lives, and what guards it.

use std::str::FromStr;

use super::{Issuer, is_account, made_of};

checked_text!(BucketName);

impl FromStr for BucketName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = text
            .strip_prefix("s3://")
            .unwrap_or(text)
            .trim_end_matches('/');
        let is_name = (3..=63).contains(&name.len())
            && made_of(name, ".-")
            && !name.contains(char::is_uppercase)
            && name.trim_matches(['.', '-']) == name;
        if is_name {
            Ok(Self(name.into()))
        } else {
            Err("expected a bucket's name".into())
        }
    }
}

checked_text!(
    /// `BUCKET[/PREFIX]`. It fits a URL and a tag's value without escapes.
    BucketPath
);

impl BucketPath {
    pub fn bucket_and_prefix(&self) -> (&str, &str) {
        self.split_once('/').unwrap_or((self, ""))
    }
}

impl FromStr for BucketPath {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let path = Self(
            text.strip_prefix("s3://")
                .unwrap_or(text)
                .trim_end_matches('/')
                .into(),
        );
        let (bucket, prefix) = path.bucket_and_prefix();
        bucket.parse::<BucketName>()?;
        let is_step = |step: &str| !step.trim_matches('.').is_empty() && made_of(step, "._-");
        if path.len() > 200 || !prefix.is_empty() && !prefix.split('/').all(is_step) {
            return Err(
                "expected BUCKET/PREFIX: up to 200 letters, digits and ._-, with single slashes"
                    .into(),
            );
        }
        Ok(path)
    }
}

checked_text!(
    /// An issuer as people type it. Tokens carry it letter for letter, so only one spelling is
    /// kept.
    IssuerUrl
);

impl IssuerUrl {
    pub fn issuer(&self) -> Issuer {
        Issuer::at(self.trim_start_matches("https://"))
    }
}

impl FromStr for IssuerUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let issuer: Issuer = text.trim_end_matches('/').parse()?;
        let (host, path) = issuer.host_and_path();
        if !super::is_dns_subdomain(host) || !host.contains('.') {
            return Err("expected a public host name in lower case, with no port".into());
        }
        if path.contains(".well-known") || issuer.without_scheme().contains("//") {
            return Err(
                "expected the issuer itself, with single slashes and without /.well-known/…".into(),
            );
        }
        Ok(Self(issuer.to_string()))
    }
}

checked_text!(CertificateArn);

impl FromStr for CertificateArn {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        for_cloudfront(text, "acm", "certificate/").map(Self)
    }
}

checked_text!(WebAclArn);

impl FromStr for WebAclArn {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        for_cloudfront(text, "wafv2", "global/webacl/").map(Self)
    }
}

/// CloudFront takes certificates and firewalls from us-east-1 alone, wherever the bucket is.
fn for_cloudfront(text: &str, service: &str, kind: &str) -> Result<String, String> {
    match text.splitn(6, ':').collect::<Vec<_>>()[..] {
        ["arn", "aws", named, _, account, resource]
            if named == service
                && is_account(account)
                && resource.starts_with(kind)
                && made_of(resource, "/_-")
                && text.len() <= 256 =>
        {
            Ok(text.into())
        }
        _ => Err(format!(
            "expected arn:aws:{service}:us-east-1:ACCOUNT:{kind}…"
        )),
    }
}

checked_text!(
    /// Which of S3's namespaces the stack's own bucket is in.
    Namespace
);

impl Namespace {
    pub const VARIANTS: &[&str] = &["global", "account-regional"];

    pub fn account_regional() -> Self {
        Self("account-regional".into())
    }
}

impl FromStr for Namespace {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if Self::VARIANTS.contains(&text) {
            Ok(Self(text.into()))
        } else {
            Err("expected global or account-regional".into())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn places_have_one_spelling() {
        for text in ["shared/a/b", "s3://shared/a/b/"] {
            assert_eq!(
                text.parse::<BucketPath>().unwrap().bucket_and_prefix(),
                ("shared", "a/b")
            );
        }
        assert_eq!(
            &*"https://id.example/a/".parse::<IssuerUrl>().unwrap(),
            "https://id.example/a"
        );
        for text in [
            "",
            "Shared",
            "shared//a",
            "shared/../a",
            "shared/a b",
            "shared/*",
        ] {
            assert!(text.parse::<BucketPath>().is_err(), "{text}");
        }
        for text in [
            "http://id.example",
            "id.example",
            "https://ID.example",
            "https://id.example:8443",
            "https://id.example?a",
            "https://id.example/.well-known/openid-configuration",
        ] {
            assert!(text.parse::<IssuerUrl>().is_err(), "{text}");
        }
    }
}
