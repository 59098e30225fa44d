use std::fmt;

use super::{Issuer, Partition, Region};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct BucketRef {
    pub name: String,
    pub region: Region,
    /// The stack's own, and not one in which it only keeps its documents.
    pub is_own: bool,
}

impl BucketRef {
    pub fn is_account_regional(&self) -> bool {
        self.name.ends_with("-an")
    }

    pub fn arn(&self) -> String {
        format!("arn:{}:s3:::{}", self.region.partition().id, self.name)
    }

    pub fn host(&self) -> String {
        format!(
            "{}.s3.{}.{}",
            self.name,
            self.region,
            self.region.partition().dns_suffix
        )
    }

    /// `path` may begin or end with a slash.
    pub fn folder(&self, path: &str) -> Folder {
        Folder {
            bucket: self.clone(),
            path: path.trim_matches('/').into(),
        }
    }

    /// Whether `host` is one of S3's names for this bucket, in any region.
    pub fn has_host(&self, host: &str) -> bool {
        S3Url::parse(host).is_some_and(|url| url.bucket == self.name)
    }
}

/// Where an issuer's documents are kept: a bucket, or a prefix in one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Folder {
    pub bucket: BucketRef,
    /// Without a slash at either end; empty for the bucket's root.
    pub path: String,
}

impl Folder {
    /// The object key of a document.
    pub fn key(&self, document: &str) -> String {
        if self.path.is_empty() {
            document.into()
        } else {
            format!("{}/{document}", self.path)
        }
    }

    /// The issuer, if S3 itself serves the documents.
    pub fn s3_issuer(&self) -> Issuer {
        Issuer::at(format!("{}/{}", self.bucket.host(), self.path).trim_end_matches('/'))
    }
}

impl fmt::Display for Folder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(format!("{}/{}", self.bucket.name, self.path).trim_end_matches('/'))
    }
}

/// A URL that S3 serves, in any of its styles.
#[derive(Debug, PartialEq, Eq)]
pub struct S3Url<'a> {
    pub bucket: &'a str,
    pub region: Option<Region>,
    pub path: &'a str,
}

impl<'a> S3Url<'a> {
    /// Takes it without the scheme. A host that only starts like one of S3's is none.
    pub fn parse(url: &'a str) -> Option<Self> {
        let (host, path) = url.split_once('/').unwrap_or((url, ""));
        let head = Partition::all()
            .find_map(|partition| host.strip_suffix(partition.dns_suffix)?.strip_suffix('.'))?;
        let starts_service = |index: &usize| {
            (*index == 0 || head[..*index].ends_with('.')) && head[*index..].starts_with("s3")
        };
        let start = head
            .char_indices()
            .map(|(index, _)| index)
            .rfind(starts_service)?;
        let mut endpoint = &head[start + 2..];
        for variant in [
            "-website",
            "-fips",
            "-accelerate",
            "-external-1",
            ".dualstack",
        ] {
            endpoint = endpoint.strip_prefix(variant).unwrap_or(endpoint);
        }
        let region = if endpoint.is_empty() {
            None
        } else {
            Some(endpoint.strip_prefix(['.', '-'])?.parse().ok()?)
        };
        let (bucket, path) = match start {
            0 => path.split_once('/').unwrap_or((path, "")),
            _ => (&head[..start - 1], path),
        };
        (!bucket.is_empty()).then_some(Self {
            bucket,
            region,
            path,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_style_of_s3_url_names_its_bucket_and_look_alikes_do_not() {
        for (url, expected) in [
            (
                "a-oidc.s3.eu-west-1.amazonaws.com",
                Some("a-oidc eu-west-1 "),
            ),
            (
                "a.s3.b.s3-eu-west-1.amazonaws.com/c/d",
                Some("a.s3.b eu-west-1 c/d"),
            ),
            ("a.s3.amazonaws.com", Some("a - ")),
            (
                "s3.dualstack.cn-north-1.amazonaws.com.cn/a/b",
                Some("a cn-north-1 b"),
            ),
            ("a.s3-website-us-east-1.amazonaws.com", Some("a us-east-1 ")),
            ("a-oidc.s3.storage.example", None),
            ("a-oidc.s3.eu-west-1.amazonaws.com.example", None),
            ("oidc.eks.eu-west-1.amazonaws.com/id/1", None),
            ("s3thing.execute-api.eu-west-1.amazonaws.com/a", None),
            ("s3.amazonaws.com", None),
        ] {
            let spelt = |url: S3Url<'_>| {
                format!(
                    "{} {} {}",
                    url.bucket,
                    url.region.as_deref().unwrap_or("-"),
                    url.path
                )
            };
            assert_eq!(S3Url::parse(url).map(spelt).as_deref(), expected, "{url}");
        }
    }
}
