//! The stack's own bucket, and the folders that it has in other people's.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use futures::try_join;

use super::{Reader, each, output};
use crate::aws::Reach;
use crate::resource::{block, bucket, bucket_policy, object, s3};
use credstrap_core::model::Fact;
use credstrap_core::model::documents::{self, DOCUMENTS};
use credstrap_core::model::error::Result;
use credstrap_core::model::host::{DIRECTORY, SECOND_DIRECTORY};
use credstrap_core::model::inventory::LiveBucket;
use credstrap_core::model::names::{BucketPath, BucketRef, Folder, Stack};
use credstrap_core::planner::deletion::objects_to_check;

impl Reader<'_> {
    /// Under both of its possible names.
    pub(super) async fn own_buckets(&self) -> Result<()> {
        let stack = self.so_far().stack.clone();
        try_join!(
            self.own_bucket(&stack, stack.bucket()),
            self.own_bucket(&stack, stack.regional_bucket(&self.aws.account))
        )?;
        Ok(())
    }

    async fn own_bucket(&self, stack: &Stack, bucket: BucketRef) -> Result<()> {
        let can_exist = stack.name.fits_bucket() && bucket.name.len() <= 63;
        // A global name that the account lacks may be another account's, which only a call shows.
        let is_unlisted = bucket.is_account_regional()
            && s3::is_listed(self.aws, &bucket.name).await == Some(false);
        let live = if can_exist && !is_unlisted {
            self.look_into(stack, &bucket).await?
        } else {
            LiveBucket::missing()
        };
        self.record().buckets.insert(bucket.name, live);
        Ok(())
    }

    async fn look_into(&self, stack: &Stack, bucket: &BucketRef) -> Result<LiveBucket> {
        let aws = self.aws;
        let Ok(listing) = s3::list(aws, &bucket.folder("")).await else {
            return bucket::look_up(aws, bucket).await;
        };
        let folders = listing
            .keys
            .iter()
            .filter_map(|key| documents::folder_of(bucket, key));
        let folders: BTreeSet<_> = folders.chain([bucket.folder("")]).collect();
        let mut keys: Vec<_> = folders
            .iter()
            .flat_map(|folder| DOCUMENTS.map(|name| folder.key(name)))
            .collect();
        keys.retain(|key| listing.is_cut || listing.keys.contains(key));
        let objects = try_join_all(keys.iter().map(|key| object::read(aws, bucket, key)));
        // An overview needs it only to explain logins that are not seen to work.
        let block = async {
            if aws.reach == Reach::Overview {
                Ok(Fact::NOT_ASKED)
            } else {
                block::read(aws, bucket).await
            }
        };
        let (live, policy, block, objects) = try_join!(
            bucket::look_up(aws, bucket),
            bucket_policy::read(aws, bucket),
            block,
            objects
        )?;
        if !live.ownership(stack).is_ours() {
            return Ok(live);
        }
        Ok(LiveBucket {
            policy,
            block,
            objects: keys.into_iter().zip(objects).collect(),
            ..live
        })
    }

    /// Returns the folder, in the region that its bucket turns out to be in.
    pub(super) async fn shared_folder(&self, path: &BucketPath) -> Result<Folder> {
        let folder = self.ask(|located| located.folder_at(path));
        if folder.bucket.is_own
            || self
                .so_far()
                .bucket(&folder.bucket.name)
                .shared_folders
                .contains(&folder.path)
        {
            return Ok(folder);
        }
        let folder = self.listing(folder).await;
        self.record()
            .bucket_mut(&folder.bucket.name)
            .shared_folders
            .insert(folder.path.clone());
        if self
            .so_far()
            .bucket(&folder.bucket.name)
            .listing(&folder.path)
            .is_present()
        {
            each(DOCUMENTS, async |name| self.document(&folder, name).await).await?;
        }
        Ok(folder)
    }

    /// Returns the folder, in the region that its bucket turns out to be in.
    pub(super) async fn listing(&self, folder: Folder) -> Folder {
        let (folder, listing) = s3::placed(self.aws, folder).await;
        let listing = match listing {
            Ok(listing) => Fact::Present(listing),
            Err(error) if error.is("NoSuchBucket") => Fact::Absent,
            Err(error) => Fact::Unknown(error.failed_read()),
        };
        let mut inventory = self.record();
        let live = inventory.bucket_mut(&folder.bucket.name);
        live.region = Some(folder.bucket.region.clone());
        live.listings.insert(folder.path.clone(), listing);
        folder
    }

    pub(super) async fn document(&self, folder: &Folder, name: &str) -> Result<()> {
        if self.so_far().document(folder, name).is_unasked() {
            self.document_again(folder, name).await?;
        }
        Ok(())
    }

    pub(super) async fn document_again(&self, folder: &Folder, name: &str) -> Result<()> {
        let key = folder.key(name);
        let object = object::read(self.aws, &folder.bucket, &key).await?;
        self.record()
            .bucket_mut(&folder.bucket.name)
            .objects
            .insert(key, object);
        Ok(())
    }

    /// The tags of the objects in the stack's buckets that are no documents.
    pub async fn other_objects(&self) -> Result<()> {
        let buckets: Vec<_> = self.ask(|it| {
            it.own_buckets()
                .map(|own| (own.bucket.clone(), objects_to_check(own)))
                .collect()
        });
        for (bucket, keys) in buckets {
            let read = async |key: String| {
                let tags = object::read_tags(self.aws, &bucket, &key).await;
                let tags = tags.unwrap_or_else(|error| Fact::Unknown(error.failed_read()));
                self.record()
                    .bucket_mut(&bucket.name)
                    .object_tags
                    .insert(key, tags);
                Ok(())
            };
            each(keys, read).await?;
        }
        Ok(())
    }

    /// The public access blocks of the stack's own buckets.
    pub(super) async fn blocks(&self) -> Result<()> {
        let buckets = self.ask(|it| {
            Vec::from_iter(
                it.own_buckets()
                    .filter(|own| own.ownership.is_ours())
                    .map(|own| own.bucket.clone()),
            )
        });
        each(buckets, async |bucket| {
            self.setting(
                &bucket,
                |live| &mut live.block,
                block::read(self.aws, &bucket),
            )
            .await
        })
        .await
    }

    /// The documents that the output directory holds for others to publish.
    pub fn issuer_files(&self) {
        let Some(output) = self.so_far().hints.output.clone() else {
            return;
        };
        for directory in [DIRECTORY, SECOND_DIRECTORY] {
            DOCUMENTS.iter().for_each(|name| {
                output::read_file(&mut self.record(), &output.join(directory).join(name))
            });
        }
    }
}
