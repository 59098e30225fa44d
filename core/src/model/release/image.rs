//! An image's name, and the places from which it can be pulled.

use super::{PullSecret, RegistryLogin};
use crate::model::json::{many, texts};
use serde_json::Value;
use std::fmt;
use std::str::FromStr;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Image {
    /// With its registry's host.
    repository: String,
    /// `:TAG` or `@DIGEST`.
    suffix: String,
}

impl FromStr for Image {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let expected = || {
            "expected an image with its registry, and a tag or a digest, \
             such as quay.io/openshift-release-dev/ocp-release:4.20.2-x86_64"
                .to_string()
        };
        let text = text.trim().trim_start_matches("docker://");
        let (host, path) = text.split_once('/').ok_or_else(expected)?;
        let path_end = path.find([':', '@']).ok_or_else(expected)?;
        // A digest beats a tag beside it.
        let suffix = &path[path.find('@').unwrap_or(path_end)..];
        let is_host = (host.contains(['.', ':']) || host == "localhost") && !host.contains('@');
        let is_plain = text
            .chars()
            .all(|it| it.is_ascii_alphanumeric() || "._-/:@[]".contains(it));
        let is_path = path[..path_end].split('/').all(is_name);
        if !is_host || !is_plain || !is_path || !is_tag_or_digest(suffix) {
            return Err(expected());
        }
        Ok(Self {
            repository: format!("{host}/{}", &path[..path_end]),
            suffix: suffix.into(),
        })
    }
}

fn is_name(text: &str) -> bool {
    text.starts_with(|it: char| it.is_ascii_alphanumeric() || it == '_')
        && text
            .chars()
            .all(|it| it.is_ascii_alphanumeric() || "._-".contains(it))
}

fn is_tag_or_digest(suffix: &str) -> bool {
    let is_hex = |digits: &str, length| {
        digits.len() == length && digits.chars().all(|it| matches!(it, '0'..='9' | 'a'..='f'))
    };
    match suffix.split_once(':') {
        Some(("", tag)) => is_name(tag),
        Some(("@sha256", digits)) => is_hex(digits, 64),
        Some(("@sha512", digits)) => is_hex(digits, 128),
        _ => false,
    }
}

impl fmt::Display for Image {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}{}", self.repository, self.suffix)
    }
}

impl Image {
    pub fn host(&self) -> &str {
        self.repository.split('/').next().unwrap_or_default()
    }

    /// The repository's path on its host.
    pub fn path(&self) -> &str {
        self.repository.split_once('/').unwrap_or_default().1
    }

    pub fn tag_or_digest(&self) -> &str {
        &self.suffix[1..]
    }

    pub fn has_digest(&self) -> bool {
        self.suffix.starts_with('@')
    }

    /// A mirror's name is put together from text that nothing has checked.
    pub fn check(&self) -> Result<(), String> {
        self.to_string().parse::<Self>().map(drop)
    }

    /// The rest of its repository's path, if `parent` is that repository or lies above it. A parent
    /// `*.DOMAIN` stands for any host in that domain.
    pub(super) fn below(&self, parent: &str) -> Option<&str> {
        if let Some(domain) = parent.strip_prefix('*') {
            return self
                .host()
                .ends_with(domain)
                .then(|| &self.repository[self.host().len()..]);
        }
        let rest = self.repository.strip_prefix(parent.trim_end_matches('/'))?;
        (rest.is_empty() || rest.starts_with('/')).then_some(rest)
    }
}

/// Copies of a repository, or of all below it.
#[derive(Clone, Debug)]
pub struct Mirror {
    source: String,
    copies: Vec<String>,
    shuns_the_source: bool,
}

impl Mirror {
    /// From a list in an install-config, or in one of a cluster's objects.
    pub fn all_in(entries: &Value) -> Vec<Self> {
        let read = |entry: &Value| {
            let policies = [&entry["sourcePolicy"], &entry["mirrorSourcePolicy"]];
            Some(Self {
                source: entry["source"].as_str()?.into(),
                copies: texts(&entry["mirrors"]).collect(),
                shuns_the_source: policies.iter().any(|it| **it == "NeverContactSource"),
            })
        };
        many(entries).iter().filter_map(read).collect()
    }
}

/// All that a pull needs beside the image's name.
#[derive(Clone, Debug, Default)]
pub struct RegistryAccess {
    /// The first that has a login for an image counts.
    pub pull_secrets: Vec<PullSecret>,
    pub mirrors: Vec<Mirror>,
    /// In PEM. They are trusted beside the system's.
    pub authorities: Vec<String>,
}

impl RegistryAccess {
    /// With `other` to fall back on.
    pub fn or(mut self, other: Self) -> Self {
        self.pull_secrets.extend(other.pull_secrets);
        self.mirrors.extend(other.mirrors);
        self.authorities.extend(other.authorities);
        self
    }

    pub fn login_for(&self, image: &Image) -> Option<&RegistryLogin> {
        self.pull_secrets
            .iter()
            .find_map(|secret| secret.login_for(image))
    }

    /// Those of the longest source that matches.
    pub fn mirrors_of(&self, image: &Image) -> Vec<&Mirror> {
        let matching = || {
            self.mirrors
                .iter()
                .filter(|it| image.below(&it.source).is_some())
        };
        let longest = matching().map(|it| it.source.len()).max();
        matching()
            .filter(|it| Some(it.source.len()) == longest)
            .collect()
    }

    /// Where to try, in order. As on a cluster, a mirror serves only pulls by digest.
    pub fn places_of(&self, image: &Image) -> Vec<Image> {
        let mirrors = if image.has_digest() {
            self.mirrors_of(image)
        } else {
            Vec::new()
        };
        let mut places = Vec::new();
        for mirror in &mirrors {
            let rest = image.below(&mirror.source).unwrap_or_default();
            for copy in &mirror.copies {
                let place = Image {
                    repository: format!("{}{rest}", copy.trim_end_matches('/')),
                    ..image.clone()
                };
                if !places.contains(&place) {
                    places.push(place);
                }
            }
        }
        if places.is_empty() || !mirrors.iter().any(|it| it.shuns_the_source) {
            places.push(image.clone());
        }
        places
    }
}
