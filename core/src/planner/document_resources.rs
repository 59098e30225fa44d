//! The resources of an issuer's documents, and whether ACLs may be what serves them.

use super::resource::{Discovery, Documents, KeySet, Resources, RetiredKeys, bucket_policy};
use crate::model::documents::{self, KEYS};
use crate::model::error::{Error, Kind};
use crate::model::host::{Host, Located, Migration};
use crate::model::keys::KeyChange;
use crate::model::names::{Folder, ProviderArn};
use crate::model::tags::Tagging;
use crate::model::{Fact, FailedRead};

impl Located<'_> {
    pub fn key_change_for(
        &self,
        migration: Option<&Migration>,
        host: &Host,
        change: &KeyChange,
    ) -> KeyChange {
        migration.map_or_else(|| change.clone(), |it| it.keys_for(host, self, change))
    }

    pub fn documents_of(&self, host: &Host, tagging: Tagging) -> Option<Documents> {
        let folder = host.folder()?.clone();
        Some(Documents {
            may_rely_on_acls: self.may_rely_on_acls(host, &folder),
            folder,
            tagging,
        })
    }

    fn may_rely_on_acls(&self, host: &Host, folder: &Folder) -> bool {
        let live = self.inventory.bucket(&folder.bucket.name);
        match (host, &live.policy) {
            _ if !folder.bucket.is_own => true,
            _ if live.block.shows(|flags| flags.ignore_public_acls) => false,
            (Host::S3(_), Fact::Present(policy)) => !bucket_policy::serves_anyone(policy, folder),
            (_, Fact::Present(policy)) => !bucket_policy::serves_someone(policy, folder),
            // No version of ccoctl gave a private bucket's documents an ACL.
            (Host::CloudFront { .. }, Fact::Unknown(_)) => live.block.unknown().is_none(),
            _ => true,
        }
    }

    /// Why our bucket policy is not sure to serve this host's documents once the run has been at
    /// it.
    pub(super) fn acl_doubt(&self, host: &Host) -> Option<FailedRead> {
        let folder = host.folder()?;
        match &self.inventory.bucket(&folder.bucket.name).policy {
            Fact::Unknown(read) => Some(read.clone()),
            Fact::Present(policy)
                if host.is_public() && !bucket_policy::will_serve_anyone(policy, folder) =>
            {
                let reason = Error::new(
                    Kind::Check,
                    "the bucket policy's public statement has a condition",
                );
                Some(FailedRead::failed(reason))
            }
            _ => None,
        }
    }

    /// It lists the algorithms of the keys.
    pub fn discovery(
        &self,
        documents: &Documents,
        provider: Option<ProviderArn>,
        change: &KeyChange,
    ) -> Discovery {
        let algorithms =
            change.algorithms(&documents::keys_in(self.document(&documents.folder, KEYS)));
        Discovery {
            documents: documents.clone(),
            provider,
            algorithms,
        }
    }

    pub fn add_key_lists(&self, list: &mut Resources, documents: Documents, change: &KeyChange) {
        let before = documents::keys_in(self.document(&documents.folder, KEYS));
        let coming = change.lacking_in(&before).into_iter().collect();
        list.add(RetiredKeys {
            documents: documents.clone(),
            kids: change.retire.clone(),
            coming,
            may_leave_none: change.is_revocation,
        });
        list.add(KeySet {
            documents,
            change: change.clone(),
        });
    }
}
