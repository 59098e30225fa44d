//! The IAM OIDC provider.

use super::Converge;
use crate::model::change::Detail;
use crate::model::error::Error;
use crate::model::inventory::{Inventory, LiveProvider};
use crate::model::names::{Issuer, ProviderArn, StackName};
use crate::model::refusal::Refusal;
use crate::model::tags::{self, Owner, Tagging, Tags, mark};
use crate::model::{Fact, join};
use crate::planner::generated::fill;
use crate::planner::{Aspect, Diff, Edit, Generated, Phase, ProviderEdit, Write};

pub const LABEL: &str = "identity provider";

#[derive(Clone)]
pub struct Provider {
    pub stack: StackName,
    /// `None` while its issuer's distribution is yet to be made.
    pub arn: Option<ProviderArn>,
    pub tagging: Tagging,
    /// Others that it has stay.
    pub audiences: Vec<String>,
    /// This run made its issuer's domain, so there was no provider to look for when it planned.
    pub has_new_domain: bool,
    /// Without this, one that lacks the owner tag is someone else's, and is only checked.
    pub adopts: bool,
}

impl Provider {
    fn edit(&self, edit: ProviderEdit) -> Edit {
        Edit::Provider(self.arn.clone().unwrap_or_else(ProviderArn::pending), edit)
    }

    fn check_room(&self, live: &Tags) -> Option<Error> {
        let count = self.tagging.diff(live).applied_to(live).len();
        (count > tags::TAG_LIMIT).then(|| {
            Refusal::Impossible
                .because(format!(
                    "with the marks that these options need, \
                     the {LABEL} would have {count} tags, and IAM allows {}",
                    tags::TAG_LIMIT
                ))
                .hint("remove some of its tags")
        })
    }

    fn check_theirs(&self, live: &LiveProvider) -> Diff {
        if self
            .audiences
            .iter()
            .any(|wanted| live.audiences.contains(wanted))
        {
            return Diff::default();
        }
        let arn = self.arn.clone().unwrap_or_else(ProviderArn::pending);
        let fault = format!(
            "the identity provider {arn} is someone else's, and accepts none of the audiences {}",
            join(&self.audiences)
        );
        Diff::fault(
            Refusal::NotOurs
                .because(fault)
                .hint("have its owners add the audience"),
        )
    }

    fn update(&self, issuer: &Issuer, live: &LiveProvider) -> Diff {
        if !self.adopts && !tags::is_ours(&live.tags, &self.stack) {
            return self.check_theirs(live);
        }
        if let Owner::Other(other) = tags::owner(&live.tags, &self.stack) {
            let fault =
                format!("the identity provider for {issuer} is tagged for the stack {other}");
            return Diff::fault(
                Refusal::NotOurs
                    .because(fault)
                    .hint("choose another --name"),
            );
        }
        let mut diff = Diff::default();
        diff.warnings
            .extend(self.tagging.check_room(Some(&live.tags), LABEL));
        for audience in self
            .audiences
            .iter()
            .filter(|wanted| !live.audiences.contains(wanted))
        {
            let write = Write::new(self.edit(ProviderEdit::AddAudience(audience.clone())));
            diff = diff.with(write.details([Detail::gain(format!("audience {audience}"))]));
        }
        diff = diff.retagging(self.tagging.diff(&live.tags), |change| {
            self.edit(ProviderEdit::Tags(change))
        });
        for write in &mut diff.writes {
            // Unlike the other marks, this one is all there is to its setting.
            if let Edit::Provider(_, ProviderEdit::Tags(change)) = &write.edit
                && change.keys().any(|key| key == mark::PROTECT)
            {
                write.aspect = Aspect::Settings;
            }
        }
        diff
    }
}

impl Converge for Provider {
    fn phase(&self) -> Phase {
        Phase::Provider
    }

    fn label(&self) -> String {
        LABEL.into()
    }

    fn diff(&self, inventory: &Inventory) -> Diff {
        let live = match self.arn.as_ref().map(|arn| inventory.provider(&arn.issuer)) {
            Some(live) if !(self.has_new_domain && live.is_unasked()) => live,
            _ => &Fact::Absent,
        };
        let live = match live.known() {
            Ok(live) => live,
            Err(read) => return Diff::fault(read),
        };
        if let Some(fault) = self.check_room(live.map_or(&Tags::new(), |live| &live.tags)) {
            return Diff::fault(fault);
        }
        match (live, &self.arn) {
            (Some(live), Some(arn)) => self.update(&arn.issuer, live),
            _ => Diff::create(Write::new(self.edit(ProviderEdit::Create {
                tags: self.tagging.for_new(),
                audiences: self.audiences.clone(),
            }))),
        }
    }

    fn is_waiting(&self) -> bool {
        self.arn.is_none()
    }

    fn fill(&mut self, generated: &Generated) {
        self.has_new_domain |= self.arn.is_none();
        fill(&mut self.arn, generated.provider());
    }
}
