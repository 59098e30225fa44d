//! Makes one write.

use futures::future::try_join_all;

use super::{Run, Timing};
use crate::aws::{Aws, Backoff, PROPAGATION_PATIENCE};
use crate::resource::distribution::{self, Created};
use crate::resource::{bucket, escrow, object, origin_access, provider, role};
use crate::system::files;
use crate::system::key_files::{self, Generator};
use credstrap_core::model::error::{Error, Result, Retry};
use credstrap_core::model::names::{AccessRef, BucketRef, Issuer, StackName};
use credstrap_core::model::refusal::Refusal;
use credstrap_core::model::tags;
use credstrap_core::planner::resource::Distribution;
use credstrap_core::planner::{Edit, NewDistribution, Removal, Write};

impl Run<'_> {
    pub(super) async fn write(
        &self,
        account: Option<&str>,
        write: &Write,
        timing: Timing,
    ) -> Result<()> {
        let edit = &write.edit;
        let aws = self.aws.at(account)?;
        let aws = &if write.rereads {
            aws.without_resending(edit.action())
        } else {
            aws
        };
        write
            .warning
            .iter()
            .for_each(|warning| aws.journal.warn(warning));
        match edit {
            Edit::Bucket(bucket, edit) => bucket::write(aws, bucket, edit).await,
            Edit::PutObject(upload) => object::put(aws, upload).await,
            Edit::TagObject { bucket, key, tags } => object::put_tags(aws, bucket, key, tags).await,
            Edit::CreateAccess(stack, kind) => {
                let access = origin_access::create(aws, stack, *kind).await?;
                self.generated.borrow_mut().accesses.push(access);
                Ok(())
            }
            Edit::CreateDistribution(wanted) => self.create_distribution(wanted).await,
            Edit::UpdateDistribution(wanted) => {
                self.deploying.borrow_mut().extend(wanted.id.clone());
                distribution::repair(aws, wanted).await
            }
            Edit::TagDistribution { id, arn, change } => {
                distribution::retag(aws.call(edit.action(), id), aws, arn, change).await
            }
            Edit::Provider(arn, edit) => {
                provider::write(aws, arn, edit, timing == Timing::Early).await
            }
            Edit::Role(name, edit) => role::write(aws, name, edit).await,
            Edit::Secret(stack, edit) => {
                if let Some(arn) = escrow::write(aws, stack, edit).await? {
                    self.generated.borrow_mut().escrow_arn = Some(arn);
                }
                Ok(())
            }
            Edit::WriteFile { path, content } => files::write(path, content),
            Edit::SaveKeyFiles {
                output,
                platform,
                key: Some(key),
            } => key_files::save(output, key, *platform),
            Edit::SaveKeyFiles {
                output,
                platform,
                key: None,
            } => {
                let key = self
                    .key_generator
                    .take()
                    .unwrap_or_else(Generator::start)
                    .finish()
                    .await?;
                key_files::save(output, &key, *platform)?;
                self.generated.borrow_mut().key = Some(key);
                Ok(())
            }
            Edit::Cluster(edit) => {
                Box::pin(self.cluster.ok_or_else(Error::undescribed)?.write(edit)).await
            }
            Edit::Remove(removal) => Box::pin(remove(aws, removal)).await,
        }
    }

    async fn create_distribution(&self, wanted: &Distribution) -> Result<()> {
        let (live, result) = match distribution::create(self.aws, wanted).await? {
            Created::New(live) => (live, Ok(())),
            Created::Found(live) => (
                live,
                Err(Error::overtaken("the distribution").retry(Retry::Reread)),
            ),
        };
        if !live.deployed {
            self.deploying.borrow_mut().insert(live.id.clone());
        }
        let provider = self.aws.provider_arn(&live.issuer());
        self.generated.borrow_mut().distribution = Some(NewDistribution {
            id: live.id,
            arn: live.arn,
            provider,
        });
        result
    }
}

async fn remove(aws: &Aws, removal: &Removal) -> Result<()> {
    match removal {
        Removal::Role(name) => role::delete(aws, name).await,
        Removal::Provider(arn) => provider::delete(aws, arn).await,
        Removal::Secret { stack, .. } => escrow::delete(aws, stack).await,
        Removal::SecretForGood(stack) => escrow::destroy(aws, stack).await,
        Removal::Objects { bucket, keys, .. } => object::delete_all(aws, bucket, keys).await,
        Removal::Disabling(id) => distribution::disable(aws, id).await,
        Removal::Distribution(id) => distribution::delete(aws, id).await,
        Removal::Access {
            access,
            bucket: None,
            ..
        } => origin_access::delete(aws, removal.action(), access).await,
        Removal::Access {
            access,
            stack,
            bucket: Some(bucket),
        } => remove_access(aws, removal.action(), access, stack, bucket).await,
        Removal::Bucket {
            bucket,
            keys,
            stack,
            issuers,
        } => bucket::delete(aws, bucket, keys, cut_trust_again(aws, stack, issuers)).await,
        Removal::File { path, .. } => files::remove(path),
    }
}

/// For what another run, or a lagging listing, kept out of the plan.
pub(super) async fn remove_latecomer(aws: &Aws, removal: Removal) -> Result<()> {
    Box::pin(remove(aws, &removal))
        .await
        .map(|()| aws.journal.did(removal.change()))
}

/// "In use" may be CloudFront's lag, a distribution of ours that no listing showed yet, or someone
/// else's.
async fn remove_access(
    aws: &Aws,
    action: &'static str,
    access: &AccessRef,
    stack: &StackName,
    bucket: &BucketRef,
) -> Result<()> {
    let mut backoff = Backoff::start();
    loop {
        let in_use = match origin_access::delete(aws, action, access).await {
            Err(error) if error.retry == Retry::Later => error,
            other => return other,
        };
        for user in distribution::list(aws)
            .await?
            .all
            .iter()
            .filter(|any| any.access.as_ref() == Some(access))
        {
            let Some(user) = distribution::with_tags(aws, user.clone()).await? else {
                continue;
            };
            if !user.is_ours(stack, bucket)? {
                return Err(Error::refused(format!(
                    "the distribution {} uses it, and is not ours",
                    user.id
                )));
            }
            // A provider follows the discovery document, and one that it named was found and
            // deleted.
            remove_latecomer(aws, Removal::Distribution(user.id)).await?;
            backoff = Backoff::start();
        }
        if !backoff.again_within(PROPAGATION_PATIENCE).await {
            return Err(in_use.retry(Retry::Never));
        }
    }
}

/// Another run may have made a provider since this one looked. With the documents gone, none can
/// make one more.
async fn cut_trust_again(aws: &Aws, stack: &StackName, issuers: &[Issuer]) -> Result<()> {
    let providers = try_join_all(issuers.iter().map(|issuer| provider::read(aws, issuer))).await?;
    for (issuer, fact) in issuers.iter().zip(providers) {
        let unclear = |read| {
            Refusal::cannot_tell(&format!("whether a provider still trusts {issuer}"), &read)
        };
        let is_unlisted = fact.unknown().is_some()
            && provider::list(aws)
                .await
                .is_ok_and(|all| !all.contains(issuer));
        if !is_unlisted
            && fact
                .known()
                .map_err(unclear)?
                .is_some_and(|live| tags::is_ours(&live.tags, stack))
        {
            remove_latecomer(aws, Removal::Provider(aws.provider_arn(issuer))).await?;
        }
    }
    Ok(())
}
