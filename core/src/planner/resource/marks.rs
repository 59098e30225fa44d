//! Marks on a resource of which a run changes nothing else.

use super::{Converge, escrow, provider};
use crate::model::Fact;
use crate::model::inventory::Inventory;
use crate::model::names::{BucketRef, ProviderArn, StackName};
use crate::model::refusal::Refusal;
use crate::model::tags::{TAG_LIMIT, TagChange, Tagging, Tags};
use crate::planner::{Aspect, BucketEdit, Diff, Edit, Phase, ProviderEdit, RoleEdit, SecretEdit};

#[derive(Clone, Debug)]
pub struct Marks {
    pub on: Marked,
    pub tagging: Tagging,
}

#[derive(Clone, Debug)]
pub enum Marked {
    Provider(ProviderArn),
    Secret(StackName),
    Bucket(BucketRef),
    /// By its name.
    Role(String),
}

impl Marks {
    fn edit(&self, change: TagChange, live: &Tags) -> Edit {
        match &self.on {
            Marked::Provider(arn) => Edit::Provider(arn.clone(), ProviderEdit::Tags(change)),
            Marked::Secret(stack) => Edit::Secret(stack.clone(), SecretEdit::Tags(change)),
            Marked::Role(name) => Edit::Role(name.clone(), RoleEdit::Tags(change)),
            Marked::Bucket(bucket) => {
                let all = self.tagging.diff(live).applied_to(live);
                Edit::Bucket(
                    bucket.clone(),
                    BucketEdit::Tags {
                        all,
                        removed: change.remove,
                    },
                )
            }
        }
    }

    fn resource(&self) -> String {
        match &self.on {
            Marked::Provider(_) => provider::LABEL.into(),
            Marked::Secret(_) => escrow::LABEL.into(),
            Marked::Bucket(it) => super::bucket::label(it),
            Marked::Role(name) => super::role::label(name),
        }
    }
}

impl Converge for Marks {
    fn phase(&self) -> Phase {
        Phase::Provider
    }

    fn label(&self) -> String {
        format!("marks of the {}", self.resource())
    }

    fn diff(&self, inventory: &Inventory) -> Diff {
        let tags = match &self.on {
            Marked::Provider(arn) => inventory
                .provider(&arn.issuer)
                .as_ref()
                .map(|live| &live.tags),
            Marked::Secret(stack) => inventory.escrow.as_ref().and_then(|live| {
                (live.is_ours(stack) && !live.scheduled_for_deletion).then_some(&live.tags)
            }),
            Marked::Bucket(bucket) => inventory.bucket(&bucket.name).tags.as_ref(),
            Marked::Role(name) => inventory.role(name).as_ref().map(|live| &live.tags),
        };
        match tags {
            Fact::Absent => Diff::hidden(),
            Fact::Unknown(read) => Diff {
                warnings: vec![format!("the {} are not written: {read}", self.label())],
                ..Diff::hidden()
            },
            Fact::Present(tags) => {
                let mut diff = Diff::default()
                    .retagging(self.tagging.diff(tags), |change| self.edit(change, tags));
                // S3 replaces the whole set of tags.
                diff.writes
                    .iter_mut()
                    .for_each(|write| write.rereads = matches!(self.on, Marked::Bucket(_)));
                diff.is_hidden = diff.writes.is_empty();
                if self.tagging.diff(tags).applied_to(tags).len() > TAG_LIMIT {
                    let problem = format!(
                        "the {} has no room for a mark that this run needs, \
                         since AWS allows {TAG_LIMIT} tags",
                        self.resource()
                    );
                    diff = diff.refusing(
                        Aspect::Marks,
                        Refusal::Impossible
                            .because(problem)
                            .hint("remove some of its tags"),
                    );
                }
                diff.warnings
                    .extend(self.tagging.check_room(Some(tags), &self.resource()));
                diff
            }
        }
    }
}
