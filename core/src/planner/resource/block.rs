//! The bucket's public access block.

use super::Converge;
use crate::model::change::Detail;
use crate::model::inventory::{BlockFlags, Inventory};
use crate::model::names::BucketRef;
use crate::model::refusal::Refusal;
use crate::model::{Fact, FailedRead};
use crate::planner::{Aspect, BucketEdit, Diff, Edit, Phase, Write};

#[derive(Clone)]
pub struct Block {
    pub bucket: BucketRef,
    /// A policy may open the bucket to anyone. An ACL never may.
    pub is_public: bool,
    /// The issuer has its provider, so it most likely works.
    pub is_in_service: bool,
    /// Why the documents may be public by nothing but their ACLs, even after our policy.
    pub acl_doubt: Option<FailedRead>,
}

impl Block {
    pub fn wanted(&self) -> BlockFlags {
        BlockFlags {
            block_public_policy: !self.is_public,
            restrict_public_buckets: !self.is_public,
            ..BlockFlags::ALL
        }
    }

    fn put(&self, flags: BlockFlags) -> Write {
        Write::new(Edit::Bucket(
            self.bucket.clone(),
            BucketEdit::Block {
                flags,
                is_optional: false,
            },
        ))
    }

    fn blind_put(&self) -> Write {
        match (self.is_public, self.is_in_service) {
            (true, true) => self.put(self.wanted()).during(Phase::IfForbidden),
            (true, false) => self.put(self.wanted()),
            (false, _) => {
                let edit = BucketEdit::Block {
                    flags: self.wanted(),
                    is_optional: true,
                };
                Write::new(Edit::Bucket(self.bucket.clone(), edit)).during(Phase::AfterPolicy)
            }
        }
    }

    /// What serves the documents now, an ACL or a public policy, must go on doing so until our
    /// policy does.
    fn open_then_shut(&self, live: BlockFlags) -> Diff {
        let wanted = self.wanted();
        let opened = BlockFlags {
            block_public_policy: live.block_public_policy && wanted.block_public_policy,
            restrict_public_buckets: live.restrict_public_buckets && wanted.restrict_public_buckets,
            ..live
        };
        let open = self
            .put(opened)
            .details((opened != live).then(|| Detail::gain("public policies are allowed")));
        let diff = Diff::default().updating(open);
        match &self.acl_doubt {
            Some(read) if !live.ignore_public_acls && self.is_public => {
                return diff.unseen(
                    Aspect::Settings,
                    read,
                    "public ACLs stay allowed: they may be what serves the documents",
                );
            }
            Some(read) if opened != wanted && !self.is_public => {
                return diff.refusing(
                    Aspect::Settings,
                    Refusal::cannot_tell(
                        "whether blocking public access would shut the issuer down",
                        read,
                    ),
                );
            }
            _ => {}
        }
        let blocked = if self.is_public {
            "public ACLs are blocked"
        } else {
            "all public access is blocked"
        };
        let shut = self
            .put(wanted)
            .details((opened != wanted).then(|| Detail::gain(blocked)));
        diff.updating(shut.about(Aspect::Settings).during(Phase::AfterPolicy))
    }
}

impl Converge for Block {
    fn phase(&self) -> Phase {
        Phase::BucketSettings
    }

    fn label(&self) -> String {
        "public access block".into()
    }

    fn diff(&self, inventory: &Inventory) -> Diff {
        let bucket = inventory.bucket(&self.bucket.name);
        match &bucket.block {
            // S3 turns everything on for a new bucket.
            _ if bucket.is_missing() && self.is_public => Diff::create(self.put(self.wanted())),
            _ if bucket.is_missing() => Diff::hidden(),
            Fact::Present(live) => self.open_then_shut(*live),
            Fact::Absent => self.open_then_shut(BlockFlags::default()),
            Fact::Unknown(read) => Diff::default().blindly(self.blind_put(), "it", read),
        }
    }
}
