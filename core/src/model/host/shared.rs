//! Issuers outside the stack's own bucket: finding them, and telling ours from a stranger's.

use std::collections::BTreeMap;

use super::{Host, HostOptions, Located};
use crate::model::Fact;
use crate::model::documents::DOCUMENTS;
use crate::model::error::{Error, Result};
use crate::model::inventory::Listing;
use crate::model::names::{BucketPath, BucketRef, Folder, Issuer, S3Url, StackName};
use crate::model::refusal::Refusal;
use crate::model::tags::{self, mark};

/// Where the documents of one of the stack's providers are, if not in its own bucket.
pub enum DocumentsPlace {
    Bucket(BucketPath),
    Elsewhere,
}

impl Located<'_> {
    /// What the stack's providers say, by their marks. Without one, an S3 URL still says where its
    /// documents are.
    pub fn marked_places(&self) -> Result<Vec<(Issuer, DocumentsPlace)>> {
        let is_own =
            |bucket| StackName::of_bucket(bucket).is_some_and(|(name, _)| name == self.stack.name);
        let mut places = Vec::new();
        for (issuer, provider) in self.tagged_providers() {
            let url = S3Url::parse(issuer.without_scheme()).filter(|url| !is_own(url.bucket));
            let in_url = url.map(|url| format!("{}/{}", url.bucket, url.path));
            let Some(text) = tags::value(&provider.tags, mark::DOCUMENTS)
                .cloned()
                .or(in_url)
            else {
                continue;
            };
            let place = match text.parse() {
                Ok(path) => DocumentsPlace::Bucket(path),
                Err(_) if text == mark::ELSEWHERE => DocumentsPlace::Elsewhere,
                Err(_) => return Err(spoilt_mark(issuer, mark::DOCUMENTS, &text)),
            };
            places.push((issuer.clone(), place));
        }
        Ok(places)
    }

    pub(super) fn outside_hosts(&self) -> Result<BTreeMap<Issuer, Host>> {
        let mut hosts = BTreeMap::new();
        for (issuer, place) in self.marked_places()? {
            let host = match place {
                DocumentsPlace::Bucket(path) => Host::serving(&issuer, self.folder_at(&path)),
                DocumentsPlace::Elsewhere => Host::Elsewhere(issuer.clone()),
            };
            hosts.insert(issuer, host);
        }
        Ok(hosts)
    }

    /// The hosts that the options and a migration's marks name.
    pub fn named_hosts(&self) -> Result<Vec<HostOptions>> {
        let hints = &self.inventory.hints;
        let marked = self.migration_marks()?.into_iter().map(|mark| mark.other);
        Ok([hints.host.clone()]
            .into_iter()
            .chain(marked)
            .chain(hints.target.clone())
            .collect())
    }

    /// The stack's own bucket may be named too, as for a stack that ccoctl's guide moved.
    pub fn folder_at(&self, path: &BucketPath) -> Folder {
        let (name, prefix) = path.bucket_and_prefix();
        let is_own = self
            .own_buckets()
            .any(|own| own.bucket.name == name && own.ownership.is_ours());
        let region = self
            .inventory
            .bucket(name)
            .region
            .as_ref()
            .unwrap_or(&self.stack.region);
        BucketRef {
            name: name.into(),
            region: region.clone(),
            is_own,
        }
        .folder(prefix)
    }

    /// The folders in other people's buckets that were looked at.
    pub fn shared_folders(&self) -> Vec<Folder> {
        let mut folders = Vec::new();
        for (name, live) in &self.inventory.buckets {
            let region = live.region.clone().unwrap_or(self.stack.region.clone());
            let bucket = BucketRef {
                name: name.clone(),
                region,
                is_own: false,
            };
            folders.extend(live.shared_folders.iter().map(|path| bucket.folder(path)));
        }
        folders
    }

    pub fn listing_of(&self, folder: &Folder) -> &Fact<Listing> {
        self.inventory
            .bucket(&folder.bucket.name)
            .listing(&folder.path)
    }

    /// Why the documents in someone else's bucket cannot be reached.
    pub fn shared_obstacle(&self, folder: &Folder) -> Option<Error> {
        match self.listing_of(folder) {
            Fact::Present(_) => None,
            Fact::Unknown(_) if self.inventory.is_offline => None,
            Fact::Absent => Some(
                Refusal::Missing
                    .because(format!("there is no bucket {}", folder.bucket.name))
                    .hint("check --existing-bucket"),
            ),
            Fact::Unknown(read) => Some(read.into()),
        }
    }

    /// A mistyped prefix or URL must not add our key to a stranger's issuer, nor trust that issuer.
    pub fn check_not_a_strangers(&self, issuer: &Issuer, shared: Option<&Folder>) -> Result<()> {
        if self.trusted.contains(issuer) || self.is_tagged(issuer) {
            return Ok(());
        }
        let refusal = |what: String| {
            Err(Refusal::NotOurs
                .because(format!(
                    "{what} already, and no role of {} trusts that issuer",
                    self.stack.name
                ))
                .hint(
                    "check --existing-bucket and --issuer-url; \
                     each cluster needs an issuer of its own",
                ))
        };
        if let Some(folder) = shared {
            for name in DOCUMENTS {
                let Some(object) = self.document(folder, name).known()? else {
                    continue;
                };
                if object
                    .tags
                    .known()?
                    .is_none_or(|tags| !tags::is_ours(tags, &self.stack.name))
                {
                    return refusal(format!("{folder} holds someone's {name}"));
                }
            }
        }
        self.provider(issuer).known()?.map_or(Ok(()), |_| {
            refusal(format!("IAM has someone's identity provider for {issuer}"))
        })
    }
}

pub(super) fn spoilt_mark(issuer: &Issuer, key: &str, value: &str) -> Error {
    Refusal::Damaged
        .because(format!(
            "the identity provider for {issuer} has the tag \
             {key}={value}, which is none that credstrap writes"
        ))
        .hint(
            "put back the value that CloudTrail shows for it, \
             or upgrade credstrap if a newer one wrote it",
        )
}

impl Host {
    pub fn serving(issuer: &Issuer, folder: Folder) -> Self {
        let url = S3Url::parse(issuer.without_scheme());
        if url.is_some_and(|url| url.bucket == folder.bucket.name && url.path == folder.path) {
            Self::S3(folder)
        } else {
            Self::Cdn(folder)
        }
    }
}
