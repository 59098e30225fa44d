//! What served an issuer that a migration has left, once its provider is gone.

use std::collections::BTreeSet;

use super::{Teardown, access_removal, remove};
use crate::aws::Aws;
use crate::model::documents::{ASIDE, DOCUMENTS};
use crate::model::error::{Error, Result};
use crate::model::host::{Host, Located, Location};
use crate::model::names::BucketRef;
use crate::resource::{distribution, object};

pub struct Remains(Teardown);

impl Remains {
    pub async fn find(aws: &Aws, located: &Located<'_>, kept: &Location, left: &Host) -> Result<Self> {
        if let Some(unknown) =
            located.cloudfront_unknown.clone().filter(|_| left.access().or(kept.host.access()).is_some())
        {
            return Err(unknown.into());
        }
        let (mut found, serving) =
            (Teardown::default(), kept.issuer.as_ref().and_then(|it| located.distribution_of(it)));
        let others = located.distributions.iter().filter(|it| serving.is_none_or(|kept| kept.id != it.id));
        found.distributions = others.map(|it| distribution::removal(&it.id)).collect();
        let users = || serving.into_iter().chain(located.other_distributions.iter().copied());
        let unused = located.accesses.iter().filter(|access| !users().any(|it| it.access.as_ref() == Some(*access)));
        found.accesses = unused.map(|it| access_removal(located, it)).collect();
        found.find_shared_documents(located, |folder| left.folder() == Some(folder));
        Error::all(std::mem::take(&mut found.problems))?;

        let is_read_by_others = |bucket: &BucketRef| located.other_distributions.iter().any(|it| it.reads(bucket));
        let leaving = left.own_bucket().filter(|it| kept.host.own_bucket() != Some(it));
        if let Some(bucket) = leaving.filter(|it| !is_read_by_others(it)) {
            found.find_bucket(aws, located, located.own_bucket(bucket)).await;
        } else if let Some(bucket) = left.own_bucket() {
            let folders: BTreeSet<_> = left.folder().cloned().into_iter().chain([bucket.folder(ASIDE)]).collect();
            for folder in folders.into_iter().filter(|it| kept.host.folder() != Some(it)) {
                // A folder that has lost its discovery document is not read, and only the listing shows the rest.
                let is_listed = |name| located.own_bucket(bucket).live.listed_keys().contains(&folder.key(name));
                let present = DOCUMENTS
                    .into_iter()
                    .filter(|name| !located.document(&folder, name).is_absent() || is_listed(name));
                let keys: Vec<_> = present.map(|name| folder.key(name)).collect();
                found
                    .documents
                    .extend((!keys.is_empty()).then(|| object::removal(bucket.clone(), keys).with_id(&folder)));
            }
            leaving.into_iter().for_each(|it| {
                aws.journal.warn(format!("the bucket {} is kept: someone else's distribution reads it", it.name))
            });
        }
        // Other people's objects keep a bucket, but must not keep the migration open.
        found.problems.drain(..).for_each(|problem| aws.journal.warn(problem.message));
        Ok(Self(found))
    }

    pub async fn remove_serving(&self, aws: &Aws) -> Result<()> {
        Error::all(remove(aws, "CloudFront distribution", &self.0.distributions, true).await)?;
        Error::all(remove(aws, "Documents", &self.0.documents, true).await)
    }

    pub async fn remove_the_rest(&self, aws: &Aws) -> Result<()> {
        Error::all(remove(aws, "Origin access", &self.0.accesses, true).await)?;
        Error::all(remove(aws, "Bucket", &self.0.bucket, true).await)
    }
}
