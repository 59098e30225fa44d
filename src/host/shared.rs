//! Issuers outside the stack's own bucket: finding them, and telling ours from a stranger's.

use std::collections::BTreeSet;

use futures::future::try_join_all;

use super::{Hints, Host, HostOptions, Located};
use crate::aws::Aws;
use crate::model::documents::{DOCUMENTS, KEYS};
use crate::model::error::{Error, Result};
use crate::model::names::{BucketPath, BucketRef, Folder, Issuer, S3Url, StackName};
use crate::model::tags::{self, mark};
use crate::resource::{object, s3};

impl Located {
    /// Follows `wish`, and the marks of the stack's providers.
    pub(super) async fn read_outside(&mut self, aws: &Aws, options: &HostOptions, hints: &Hints) -> Result<()> {
        let mut asked = options.url.clone();
        if let Some(path) = &options.existing {
            asked = asked.or(Some(self.read_folder(aws, path).await?.s3_issuer()));
        }
        self.read_providers(aws, asked).await?;
        let tagged = self.providers.iter().filter(|(issuer, _)| self.is_tagged(issuer));
        let places: Vec<_> = tagged
            .filter_map(|(issuer, fact)| {
                Some((issuer.clone(), self.place_of(issuer, tags::value(&fact.present()?.tags, mark::DOCUMENTS))?))
            })
            .collect();
        let mut elsewhere = BTreeSet::from_iter(options.url.clone().filter(|_| options.is_elsewhere()));
        for (issuer, place) in places {
            let host = match place.parse() {
                Ok(path) => Host::serving(&issuer, self.read_folder(aws, &path).await?),
                Err(_) if place == mark::ELSEWHERE => Host::Elsewhere(issuer.clone()),
                Err(_) => return Err(spoilt_mark(&issuer, mark::DOCUMENTS, &place)),
            };
            elsewhere.extend(host.folder().is_none().then(|| issuer.clone()));
            self.outside.insert(issuer, host);
        }
        for issuer in elsewhere {
            if !self.elsewhere.contains_key(&(issuer.clone(), KEYS)) {
                self.read_elsewhere(aws, &issuer, hints.output.as_deref(), !hints.is_internal).await?;
            }
        }
        Ok(())
    }

    /// Without the mark, an S3 URL still says where its documents are.
    fn place_of(&self, issuer: &Issuer, mark: Option<&String>) -> Option<String> {
        let is_own = |bucket| StackName::of_bucket(bucket).is_some_and(|(name, _)| name == self.stack.name);
        let url = S3Url::parse(issuer.without_scheme()).filter(|url| !is_own(url.bucket));
        mark.cloned().or(url.map(|url| format!("{}/{}", url.bucket, url.path)))
    }

    async fn read_folder(&mut self, aws: &Aws, path: &BucketPath) -> Result<Folder> {
        let folder = self.folder_at(path);
        if self.shared.contains_key(path) || folder.bucket.is_own {
            return Ok(folder);
        }
        let (folder, listing) = s3::placed(aws, folder).await;
        if listing.is_ok() {
            let documents = try_join_all(DOCUMENTS.map(|name| object::read(aws, &folder, name))).await?;
            self.documents.extend(DOCUMENTS.map(|name| (folder.clone(), name)).into_iter().zip(documents));
        }
        self.shared.insert(path.clone(), (folder.clone(), listing.err()));
        Ok(folder)
    }

    /// The stack's own bucket may be named too, as for a stack that ccoctl's guide moved.
    pub(super) fn folder_at(&self, path: &BucketPath) -> Folder {
        let (name, prefix) = path.bucket_and_prefix();
        let is_own = self.own_buckets().any(|own| own.bucket.name == name && own.ownership.is_ours());
        let guess = BucketRef { name: name.into(), region: self.stack.region.clone(), is_own }.folder(prefix);
        self.shared.get(path).map_or(guess, |(folder, _)| folder.clone())
    }

    /// Why the documents in someone else's bucket cannot be reached.
    pub fn shared_obstacle(&self, folder: &Folder) -> Option<Error> {
        let error = self.shared.values().find(|(shared, _)| shared == folder)?.1.clone()?;
        Some(match &*error.code {
            "NoSuchBucket" => {
                Error::refused(format!("there is no bucket {}", folder.bucket.name)).hint("check --existing-bucket")
            }
            _ => error.into(),
        })
    }

    /// A mistyped prefix or URL must not add our key to a stranger's issuer, nor trust that issuer.
    pub(super) fn check_not_a_strangers(&self, issuer: &Issuer, shared: Option<&Folder>) -> Result<()> {
        if self.trust.by_ours.contains(issuer) || self.is_tagged(issuer) {
            return Ok(());
        }
        let refusal = |what: String| {
            Err(Error::refused(format!("{what} already, and no role of {} trusts that issuer", self.stack.name))
                .hint("check --existing-bucket and --issuer-url; each cluster needs an issuer of its own"))
        };
        if let Some(folder) = shared {
            for name in DOCUMENTS {
                let Some(object) = self.document(folder, name).clone().known()? else { continue };
                if object.tags.is_none_or(|tags| !tags::is_ours(&tags, &self.stack.name)) {
                    return refusal(format!("{folder} holds someone's {name}"));
                }
            }
        }
        self.provider(issuer)
            .clone()
            .known()?
            .map_or(Ok(()), |_| refusal(format!("IAM has someone's identity provider for {issuer}")))
    }
}

pub(super) fn spoilt_mark(issuer: &Issuer, key: &str, value: &str) -> Error {
    Error::refused(format!(
        "the identity provider for {issuer} has the tag {key}={value}, which is none that credstrap writes"
    ))
    .hint("put back the value that CloudTrail shows for it, or upgrade credstrap if a newer one wrote it")
}

impl Host {
    pub(super) fn serving(issuer: &Issuer, folder: Folder) -> Self {
        let url = S3Url::parse(issuer.without_scheme());
        if url.is_some_and(|url| url.bucket == folder.bucket.name && url.path == folder.path) {
            Self::S3(folder)
        } else {
            Self::Cdn(folder)
        }
    }
}
