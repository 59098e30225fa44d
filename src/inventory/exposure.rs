//! What shows who else could log in to a stack, and with what rights. Any read that fails here
//! stays unknown.

use super::{Reader, each};
use crate::aws::Aws;
use crate::resource::{bucket_policy, distribution, managed_policy, s3};
use credstrap_core::model::Fact;
use credstrap_core::model::documents::DISCOVERY;
use credstrap_core::model::error::{Error, Kind, Result};
use credstrap_core::model::host::{Host, Located};
use credstrap_core::model::inventory::{Fetched, IssuerBucket};
use credstrap_core::model::names::{BucketRef, Folder, Issuer, PolicyArn, S3Url};

impl Reader<'_> {
    /// All that a stack's findings rest on, beyond its parts. `audit` and `verify` both read it here.
    pub async fn for_findings(&self) -> Result<()> {
        let (policies, (), ()) =
            futures::join!(self.policies(), self.sources(), self.issuers_as_served());
        policies
    }
    /// Whether the buckets behind the stack's issuers exist, where finding the stack has not shown
    /// it.
    pub async fn sources(&self) {
        for (issuer, marked) in self.ask(issuers_and_folders) {
            let Some(folder) = folder_behind(self.aws, &issuer).await.or(marked) else {
                continue;
            };
            let is_seen = self.ask(|located| located.has_seen_bucket_of(&issuer, &folder.bucket));
            let bucket = if is_seen {
                Fact::Present(())
            } else {
                existence(self.aws, &issuer, &folder).await
            };
            self.record()
                .sources
                .insert(issuer, IssuerBucket { folder, bucket });
        }
    }

    /// A cluster's issuer, to which nothing of the stack may lead any more.
    pub async fn issuer_of_cluster(&self, issuer: &Issuer) -> Result<()> {
        let served = async {
            if !self.so_far().hints.is_internal {
                self.issuer_as_sts_reads_it(issuer).await;
            }
        };
        let (provider, source, ()) = futures::join!(
            self.providers(vec![issuer.clone()]),
            source_of(self.aws, issuer),
            served
        );
        self.record()
            .sources
            .extend(source.map(|source| (issuer.clone(), source)));
        if self
            .so_far()
            .buckets
            .values()
            .any(|bucket| bucket.is_another_accounts)
        {
            let listed = s3::buckets(self.aws).await;
            self.record().bucket_listing = listed.map_or_else(
                |error| Fact::Unknown(error.failed_read()),
                |_| Fact::Present(()),
            );
        }
        provider
    }

    /// The policies of its roles, and of the account's other buckets that hold its documents.
    async fn policies(&self) -> Result<()> {
        let roles: Vec<String> = self
            .so_far()
            .our_roles()
            .map(|role| role.summary.name().into())
            .collect();
        let (of_roles, ()) = futures::join!(
            each(roles, async |role| self.all_policies(&role).await),
            self.shared_policies()
        );
        of_roles
    }

    pub(super) async fn all_policies(&self, role: &str) -> Result<()> {
        let (own, others, attached) = futures::join!(
            self.own_policy(role),
            self.other_policies(role),
            self.attachments(role)
        );
        {
            let mut inventory = self.record();
            let policies = inventory.policies_mut(role);
            note_failure(&mut policies.own, own);
            note_failure(&mut policies.others, others);
            note_failure(&mut policies.attached, attached);
        }
        let managed = {
            let inventory = self.so_far();
            inventory
                .role(role)
                .known()
                .ok()
                .flatten()
                .map(|live| inventory.holdings(live).managed)
        };
        self.managed_documents(managed.unwrap_or_default()).await;
        Ok(())
    }

    pub async fn managed_documents(&self, arns: impl IntoIterator<Item = PolicyArn>) {
        let read = async |arn: PolicyArn| {
            let document = managed_policy::read_document(self.aws, &arn).await;
            self.record().managed_documents.insert(arn, document);
        };
        futures::future::join_all(arns.into_iter().map(read)).await;
    }

    /// Only an overview knows whether such a bucket is this account's.
    async fn shared_policies(&self) {
        for folder in self
            .ask(|located| located.folders_in_use())
            .into_iter()
            .filter(|it| !it.bucket.is_own)
        {
            if s3::is_listed(self.aws, &folder.bucket.name).await == Some(true) {
                let policy = bucket_policy::read(self.aws, &folder.bucket)
                    .await
                    .unwrap_or_else(Fact::failed);
                self.record().bucket_mut(&folder.bucket.name).policy = policy;
            }
        }
    }
}

fn note_failure<T>(fact: &mut Fact<T>, read: Result<()>) {
    if let Err(error) = read {
        *fact = Fact::failed(error);
    }
}

/// The stack's own issuers that may have a provider, each with the folder that its marks or its
/// name lead to.
fn issuers_and_folders(located: &Located<'_>) -> Vec<(Issuer, Option<Folder>)> {
    let own = located
        .known_issuers()
        .own()
        .into_iter()
        .filter(|it| located.owns(it) && !located.provider(it).is_absent());
    own.map(|issuer| {
        (
            issuer.clone(),
            located
                .host_of(&issuer)
                .as_ref()
                .and_then(Host::folder)
                .cloned(),
        )
    })
    .collect()
}

/// For an issuer of no stack.
pub(super) async fn source_of(aws: &Aws, issuer: &Issuer) -> Option<IssuerBucket> {
    let folder = folder_behind(aws, issuer).await?;
    Some(IssuerBucket {
        bucket: existence(aws, issuer, &folder).await,
        folder,
    })
}

/// The folder that the issuer's URL leads to, directly or through one of the account's
/// distributions.
async fn folder_behind(aws: &Aws, issuer: &Issuer) -> Option<Folder> {
    let mut url = issuer.without_scheme().to_string();
    if S3Url::parse(&url).is_none() && aws.partition().has_cloudfront() {
        let listed = distribution::list(aws).await.ok()?;
        let serving = listed.serving(issuer)?;
        url = format!(
            "{}{}/{}",
            serving.origins.first()?,
            serving.origin_path,
            issuer.host_and_path().1
        );
    }
    let S3Url {
        bucket,
        region,
        path,
    } = S3Url::parse(&url)?;
    // A host without a region is the commercial partition's.
    let region = region.unwrap_or_else(|| {
        if aws.partition().has_cloudfront() {
            aws.region.clone()
        } else {
            Default::default()
        }
    });
    Some(
        BucketRef {
            name: bucket.into(),
            region,
            is_own: false,
        }
        .folder(path),
    )
}

/// S3 tells anyone that a name is free, so a denial means that someone has the bucket.
async fn existence(aws: &Aws, issuer: &Issuer, folder: &Folder) -> Fact<()> {
    if folder.bucket.region.partition() != aws.partition() {
        return match aws.fetch(&format!("{issuer}/{DISCOVERY}")).await {
            Fetched::Body(_) => Fact::Present(()),
            other => Fact::failed(Error::new(Kind::Check, format!("the issuer gives {other}"))),
        };
    }
    if s3::is_listed(aws, &folder.bucket.name).await == Some(true) {
        return Fact::Present(());
    }
    match s3::placed(aws, folder.clone()).await.1 {
        Err(error) if error.is("NoSuchBucket") => Fact::Absent,
        Err(error) if !error.is_denied() => Fact::Unknown(error.failed_read()),
        _ => Fact::Present(()),
    }
}
