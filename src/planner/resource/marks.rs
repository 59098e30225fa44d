//! Marks on a resource of which a run changes nothing else.

use super::{Converge, escrow, provider};
use crate::model::Fact;
use crate::model::inventory::Inventory;
use crate::model::names::{ProviderArn, StackName};
use crate::model::refusal::Refusal;
use crate::model::tags::{TAG_LIMIT, TagChange, Tagging};
use crate::planner::{Aspect, Diff, Edit, Phase, ProviderEdit, SecretEdit};

#[derive(Clone, Debug)]
pub struct Marks {
    pub on: Marked,
    pub tagging: Tagging,
}

#[derive(Clone, Debug)]
pub enum Marked {
    Provider(ProviderArn),
    Secret(StackName),
}

impl Marks {
    fn edit(&self, change: TagChange) -> Edit {
        match &self.on {
            Marked::Provider(arn) => Edit::Provider(arn.clone(), ProviderEdit::Tags(change)),
            Marked::Secret(stack) => Edit::Secret(stack.clone(), SecretEdit::Tags(change)),
        }
    }

    fn resource(&self) -> &'static str {
        match self.on {
            Marked::Provider(_) => provider::LABEL,
            Marked::Secret(_) => escrow::LABEL,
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
        };
        match tags {
            Fact::Absent => Diff::hidden(),
            Fact::Unknown(read) => Diff {
                warnings: vec![format!("the {} are not written: {read}", self.label())],
                ..Diff::hidden()
            },
            Fact::Present(tags) => {
                let mut diff =
                    Diff::default().retagging(self.tagging.diff(tags), |change| self.edit(change));
                diff.is_hidden = diff.writes.is_empty();
                if self.tagging.diff(tags).applied_to(tags).len() > TAG_LIMIT {
                    let problem = format!(
                        "the {} has no room for a mark that this run needs, since AWS allows {TAG_LIMIT} tags",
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
                    .extend(self.tagging.check_room(Some(tags), self.resource()));
                diff
            }
        }
    }
}
