//! The one search for a stack's issuer, which every command uses.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use futures::future::try_join_all;
use futures::{join, try_join};

use super::{HostOptions, Located, Trust};
use crate::aws::{Aws, AwsResult, Backoff, Reach, Reply};
use crate::model::documents::{DISCOVERY, DOCUMENTS};
use crate::model::error::Result;
use crate::model::names::{AccessKind, AccessRef, Folder, Issuer, S3Url, Stack, StackName};
use crate::model::tags::{self, mark};
use crate::resource::bucket::{self, Ownership};
use crate::resource::{block, bucket_policy, distribution, object, origin_access, provider, s3};

/// How long to wait for a listing to show a distribution that a new discovery document names.
const LISTING_PATIENCE: Duration = Duration::from_secs(15);
const NEW: Duration = Duration::from_secs(120);
/// How long a private stack waits for CloudFront's API to answer.
const ROUTE_PATIENCE: Duration = Duration::from_secs(60);
const FOLDER_LIMIT: usize = 4;
/// How many providers a stack that seems new looks at.
const QUICK_SEARCH_LIMIT: usize = 10;

/// What state and the options say. It only says where else to look.
#[derive(Default)]
pub struct Hints {
    pub distribution: Option<String>,
    pub access: Option<AccessRef>,
    pub issuer: Option<Issuer>,
    pub options: HostOptions,
    /// Where the issuer is to move.
    pub target: Option<HostOptions>,
    /// Where the files of an issuer that others publish are.
    pub output: Option<PathBuf>,
    pub is_internal: bool,
}

/// When to read the tags of the account's providers, if nothing else leads to the stack's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Search {
    /// A new stack reads only a few, since the cost grows with the account.
    IfBegun,
    Always,
}

pub async fn locate(
    aws: &Aws,
    stack: &Stack,
    hints: &Hints,
    search: Search,
    trust: impl Future<Output = Result<Trust>>,
) -> Result<Located> {
    let (mut located, trust) = try_join!(look_until_listed(aws, stack, hints), trust)?;
    located.trust = trust;
    if located.spare.as_ref().and_then(|it| it.ownership.tags()).is_some_and(|it| tags::is_ours(it, &stack.name)) {
        located.adopt_spare(aws, hints).await?;
    }
    let named: Vec<_> = located.folders().filter_map(|folder| located.named_in(folder)).collect();
    located.read_providers(aws, named.into_iter().chain(located.trust.by_ours.clone())).await?;
    if aws.partition().has_cloudfront() {
        located.find_unlisted_accesses(aws, hints).await?;
    }
    // Documents with no provider may be a migration's, and then only the old provider says so.
    if !located.has_lead() || located.in_service().is_none() && located.trust.by_ours.is_empty() {
        let has_begun = located.ownership.is_ours() || located.has_private_parts();
        let is_thorough = !located.has_lead() && (search == Search::Always || has_begun);
        let mut listed = provider::list(aws).await.fact()?.present().cloned().unwrap_or_default();
        let is_anothers = |issuer: &Issuer| {
            let owner = S3Url::parse(issuer.without_scheme())
                .filter(|url| url.path.is_empty())
                .and_then(|url| StackName::of_bucket(url.bucket));
            owner.is_some_and(|(name, _)| name != stack.name)
        };
        listed.retain(|issuer| may_be_a_stacks(issuer) && !is_anothers(issuer));
        if !is_thorough {
            // A distribution of ours would have been found.
            listed.retain(|issuer| !(issuer.is_cloudfront() && aws.partition().has_cloudfront()));
            listed.sort_by_key(|issuer| {
                (!issuer.without_scheme().contains(&*stack.name), located.trust.by_anyone.contains(issuer))
            });
            listed.truncate(QUICK_SEARCH_LIMIT);
        }
        located.read_providers(aws, listed).await?;
    }
    located.read_outside(aws, &hints.options, hints).await?;
    located.read_migration(aws, hints).await?;
    located.notice_other_region();
    Ok(located)
}

/// Not one of the issuers that nearly every account has.
pub fn may_be_a_stacks(issuer: &Issuer) -> bool {
    let host = issuer.host_and_path().0;
    !host.starts_with("oidc.eks.")
        && !["token.actions.githubusercontent.com", "gitlab.com", "accounts.google.com"].contains(&host)
}

async fn look_until_listed(aws: &Aws, stack: &Stack, hints: &Hints) -> Result<Located> {
    let mut backoff = Backoff::start();
    loop {
        let (mut in_s3, mut in_cloudfront, mut in_iam) =
            (Located::nothing(stack), Located::nothing(stack), Located::nothing(stack));
        let likely = [stack.bucket().folder("").s3_issuer()].into_iter().chain(hints.issuer.clone());
        // Read now only so that a search finds it remembered.
        let listing = async {
            if hints.issuer.is_none() {
                drop(provider::list(aws).await);
            }
            Ok(())
        };
        try_join!(
            listing,
            in_s3.read_own_bucket(aws, hints),
            in_cloudfront.read_cloudfront(aws, hints),
            in_iam.read_providers(aws, likely)
        )?;
        in_cloudfront.providers.extend(in_iam.providers);
        let Located { bucket, ownership, policy, documents, spare, .. } = in_s3;
        let mut located = Located { bucket, ownership, policy, documents, spare, ..in_cloudfront };
        if located.bucket.is_account_regional() {
            located.read_cloudfront(aws, hints).await?;
            located.read_providers(aws, [located.bucket.folder("").s3_issuer()]).await?;
        }
        match located.worth_listing_again(hints) {
            Some(patience) if backoff.again_within(patience).await => aws.forget(),
            _ => return Ok(located),
        }
    }
}

impl Located {
    /// Of its two possible names, one that is in use beats the one that is asked for.
    async fn read_own_bucket(&mut self, aws: &Aws, hints: &Hints) -> Result<()> {
        let mut regional = Self { bucket: self.stack.regional_bucket(&aws.account), ..Self::nothing(&self.stack) };
        let probe = async {
            let is_there = regional.bucket.name.len() <= 63
                && regional.stack.name.fits_bucket()
                && s3::is_listed(aws, &regional.bucket.name).await != Some(false)
                && s3::list(aws, &regional.bucket.folder("")).await.is_ok();
            let is_asked_for = hints.target.iter().chain([&hints.options]).any(|options| options.is_regional);
            if is_there || is_asked_for && regional.bucket.name.len() <= 63 {
                regional.read_bucket(aws).await
            } else {
                Ok(())
            }
        };
        try_join!(self.read_bucket(aws), probe)?;
        let rank = |it: &Self| (it.folders().count() > 0, it.ownership.is_ours());
        let is_recorded =
            |it: &Self| hints.issuer.as_ref().is_some_and(|issuer| *issuer == it.bucket.folder("").s3_issuer());
        if (rank(&regional), hints.options.is_regional || is_recorded(&regional)) > (rank(self), false) {
            std::mem::swap(self, &mut regional);
        }
        self.spare = Some(regional.into());
        Ok(())
    }

    pub(super) async fn adopt_spare(&mut self, aws: &Aws, hints: &Hints) -> Result<()> {
        let Some(spare) = self.spare.as_mut().filter(|_| !self.has_both) else { return Ok(()) };
        self.documents.append(&mut spare.documents);
        self.has_both = true;
        let issuer = spare.bucket.folder("").s3_issuer();
        if !matches!(spare.ownership, Ownership::Absent) {
            let accesses = self.accesses.clone();
            self.read_cloudfront(aws, hints).await?;
            self.accesses = accesses;
            self.read_providers(aws, [issuer]).await?;
        }
        Ok(())
    }

    /// An account-regional name has the region in it, so S3 cannot say that the bucket is in another one.
    fn notice_other_region(&mut self) {
        let ours = self.providers.keys().filter(|issuer| self.is_tagged(issuer)).map(Issuer::without_scheme);
        let hosts = ours.chain(self.distributions.iter().flat_map(|ours| &ours.origins).map(String::as_str));
        let named = hosts
            .filter_map(S3Url::parse)
            .find_map(|url| Some((url.bucket.to_string(), StackName::of_bucket(url.bucket)?)));
        if let (Some((bucket, (name, Some(region)))), false) = (named, self.ownership.is_ours())
            && name == self.stack.name
            && bucket != self.bucket.name
        {
            self.ownership =
                if region == self.stack.region { Ownership::Absent } else { Ownership::InOtherRegion(region) };
            self.bucket.name = bucket;
        }
    }

    async fn read_bucket(&mut self, aws: &Aws) -> Result<()> {
        let (bucket, root) = (&self.bucket, self.bucket.folder(""));
        if !self.stack.name.fits_bucket() {
            return Ok(());
        }
        let Ok(listing) = s3::list(aws, &root).await else {
            self.ownership = bucket::look_up(aws, bucket, &self.stack.name).await?;
            return Ok(());
        };
        let others = listing.keys.iter().filter_map(|key| key.strip_suffix(DISCOVERY)?.strip_suffix('/'));
        let folders: Vec<_> =
            [root].into_iter().chain(others.map(|path| bucket.folder(path))).take(FOLDER_LIMIT).collect();
        let read = async |(folder, name): (&Folder, &'static str)| {
            object::read(aws, folder, name).await.map(|fact| ((folder.clone(), name), fact))
        };
        let documents = try_join_all(folders.iter().flat_map(|folder| DOCUMENTS.map(|name| (folder, name))).map(read));
        // The block is read only so that a plan finds it remembered.
        let block =
            async { if aws.reach == Reach::Overview { Ok(()) } else { block::read(aws, bucket).await.map(drop) } };
        let (ownership, policy, documents, _) = try_join!(
            bucket::look_up(aws, bucket, &self.stack.name),
            bucket_policy::read(aws, bucket),
            documents,
            block
        )?;
        if ownership.is_ours() {
            (self.policy, self.documents) = (policy, documents.into_iter().collect());
        }
        self.ownership = ownership;
        Ok(())
    }

    async fn read_cloudfront(&mut self, aws: &Aws, hints: &Hints) -> Result<()> {
        if !aws.partition().has_cloudfront() {
            return Ok(());
        }
        let name = self.stack.name.clone();
        let buckets: Vec<_> = self.own_buckets().map(|own| own.bucket.clone()).collect();
        let (listed, identities) =
            join!(distribution::list(aws), origin_access::list_ours(aws, &name, AccessKind::Identity));
        let mut candidates = Vec::from_iter(
            self.tolerate(listed)?.iter().filter(|any| buckets.iter().any(|it| any.concerns(&name, it))).cloned(),
        );
        self.accesses = self.tolerate(identities)?;
        if let Some(id) = hints.distribution.as_ref().filter(|id| !candidates.iter().any(|listed| listed.id == **id)) {
            candidates.extend(self.tolerate(distribution::get(aws, id).await)?);
        }
        let hosts = candidates.iter().flat_map(|any| any.aliases.iter().chain([&any.domain]));
        let issuers: Vec<_> = hosts.filter_map(|host| format!("https://{host}").parse().ok()).collect();
        let tagged = try_join_all(candidates.into_iter().map(|candidate| distribution::with_tags(aws, candidate)));
        let (tagged, providers) = join!(tagged, self.read_providers(aws, issuers));
        providers?;
        let tagged = self.tolerate(tagged)?.into_iter().flatten();
        (self.distributions, self.other_distributions) =
            tagged.partition(|any| buckets.iter().any(|it| any.is_ours(&name, it)));
        self.other_distributions.retain(|other| buckets.iter().any(|it| other.reads(it)));
        Ok(())
    }

    /// A public stack needs neither CloudFront's permissions nor a route to it.
    fn tolerate<T: Default>(&mut self, result: AwsResult<T>) -> AwsResult<T> {
        match result {
            Err(error) if error.is_denied() || error.is_unanswered() => {
                self.cloudfront_unknown.get_or_insert(error);
                Ok(T::default())
            }
            other => other,
        }
    }

    fn worth_listing_again(&self, hints: &Hints) -> Option<Duration> {
        if !self.distributions.is_empty() {
            return None;
        }
        if let Some(error) = &self.cloudfront_unknown {
            return (error.is_unanswered() && (self.has_private_parts() || hints.options.is_private))
                .then_some(ROUTE_PATIENCE);
        }
        let root = self.bucket.folder("");
        let is_new = self.document(&root, DISCOVERY).present()?.modified?.elapsed().unwrap_or_default() < NEW;
        (is_new
            && self.named_in(&root)?.is_cloudfront()
            && self.other_distributions.is_empty()
            && hints.distribution.is_none())
        .then_some(LISTING_PATIENCE)
    }

    /// Controls are listed only on evidence, and a new identity may not be listed yet.
    async fn find_unlisted_accesses(&mut self, aws: &Aws, hints: &Hints) -> Result<()> {
        let name = self.stack.name.clone();
        let in_policy = self.policy.present().map(bucket_policy::identities_in).unwrap_or_default();
        let in_policy = in_policy.into_iter().map(|id| AccessRef { kind: AccessKind::Identity, id });
        let in_use = self.distributions.iter().filter_map(|ours| ours.access.clone());
        for access in in_use.chain(hints.access.clone()).chain(in_policy).collect::<Vec<_>>() {
            if !self.accesses.contains(&access) && self.tolerate(origin_access::is_ours(aws, &name, &access).await)? {
                self.accesses.push(access);
            }
        }

        if self.has_mark(mark::CONTROL.0) && !self.accesses.iter().any(|access| access.kind == AccessKind::Control) {
            self.read_controls(aws).await?;
        } else if self.has_private_parts() && self.accesses.is_empty() && self.cloudfront_unknown.is_none() {
            let controls = origin_access::list_ours(aws, &name, AccessKind::Control);
            self.accesses.extend(controls.await.fact()?.present().cloned().unwrap_or_default());
        }
        Ok(())
    }

    pub(super) async fn read_controls(&mut self, aws: &Aws) -> Result<()> {
        let controls = origin_access::list_ours(aws, &self.stack.name, AccessKind::Control).await;
        let controls = self.tolerate(controls)?;
        self.accesses.extend(controls);
        Ok(())
    }

    pub async fn read_providers(&mut self, aws: &Aws, issuers: impl IntoIterator<Item = Issuer>) -> Result<()> {
        let new: BTreeSet<_> = issuers.into_iter().filter(|issuer| !self.providers.contains_key(issuer)).collect();
        let found = try_join_all(new.iter().map(|issuer| provider::read(aws, issuer))).await?;
        self.providers.extend(new.into_iter().zip(found));
        Ok(())
    }
}
