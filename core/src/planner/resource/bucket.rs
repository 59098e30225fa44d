//! The stack's own bucket, and its tags.

use super::Converge;
use crate::model::Fact;
use crate::model::inventory::Inventory;
use crate::model::names::{BucketRef, StackName};
use crate::model::tags::Tagging;
use crate::planner::{BucketEdit, Diff, Edit, Phase, Write};

#[derive(Clone)]
pub struct Bucket {
    pub bucket: BucketRef,
    pub stack: StackName,
    pub tagging: Tagging,
}

impl Converge for Bucket {
    fn phase(&self) -> Phase {
        Phase::BucketSettings
    }

    fn label(&self) -> String {
        label(&self.bucket)
    }

    fn diff(&self, inventory: &Inventory) -> Diff {
        let edit = |edit| Edit::Bucket(self.bucket.clone(), edit);
        match &inventory.bucket(&self.bucket.name).tags {
            Fact::Absent => {
                let tags = self.tagging.for_new();
                // An SCP may demand the user's tags at once. They take one more permission, so they
                // are not sent otherwise.
                let sends_tags = self.tagging.has_user_tags();
                let create = BucketEdit::Create {
                    stack: self.stack.clone(),
                    tags: tags.clone(),
                    sends_tags,
                };
                Diff::create(Write::new(edit(create)).during(Phase::Bucket)).with(Write::new(edit(
                    BucketEdit::Tags {
                        all: tags,
                        removed: Vec::new(),
                    },
                )))
            }
            Fact::Present(live) => {
                let change = self.tagging.diff(live);
                let write = Write::tags(
                    edit(BucketEdit::Tags {
                        all: change.applied_to(live),
                        removed: change.remove.clone(),
                    }),
                    &change,
                );
                Diff::default().updating(write.rereading())
            }
            Fact::Unknown(read) => Diff::fault(read),
        }
    }
}

pub fn label(bucket: &BucketRef) -> String {
    format!("bucket {}", bucket.name)
}
