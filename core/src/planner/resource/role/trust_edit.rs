//! A change to which providers a role trusts, and to nothing else of it. The role may be someone
//! else's.

use super::fill;
use crate::model::Fact;
use crate::model::error::{Error, Result};
use crate::model::inventory::Inventory;
use crate::model::names::ProviderArn;
use crate::model::policy::{Grant, Policy, trust};
use crate::model::refusal::Refusal;
use crate::planner::resource::Converge;
use crate::planner::{Diff, Edit, Generated, Phase, RoleEdit, Write};

#[derive(Clone)]
pub struct TrustEdit {
    pub role: String,
    pub from: ProviderArn,
    pub change: TrustChange,
}

#[derive(Clone)]
pub enum TrustChange {
    /// This provider is to be trusted as `from` is. `None` while its distribution is yet to be
    /// made.
    AlsoTrust(Option<ProviderArn>),
    /// `from` is to be trusted no more.
    Distrust,
}

impl TrustEdit {
    fn target(&self) -> Option<ProviderArn> {
        match &self.change {
            TrustChange::AlsoTrust(to) => Some(to.clone().unwrap_or_else(ProviderArn::pending)),
            TrustChange::Distrust => None,
        }
    }

    pub fn after(&self, before: &Policy) -> Policy {
        match self.target() {
            Some(to) => trust::beside(before, &self.from, &to),
            None => trust::without(before, &self.from),
        }
    }

    fn fault(&self, before: &Policy, after: &Policy, limit: usize) -> Option<Error> {
        let name = &self.role;
        let issuer = &self.from.issuer;
        let size = after.size();
        let (problem, hint) = match self.target() {
            None if after.grants().iter().any(Grant::allows) => return None,
            None => (
                format!("the role {name} would trust no one without {issuer}"),
                "run migrate-issuer again",
            ),
            Some(_) if let Err(fault) = check_names_no_deleted(name, after) => return Some(fault),
            Some(_) if size > limit => (
                format!(
                    "with both issuers, the trust policy of {name} would have \
                     {size} characters, and IAM allows {limit}"
                ),
                "shorten it; or have the quota raised, and allow iam:GetAccountSummary",
            ),
            Some(_) if trust::tests_claims_of_unnamed(before, &self.from) => (
                format!(
                    "a statement for any principal in the trust policy of {name} \
                     tests the claims of {issuer}, which the other issuer's tokens \
                     lack"
                ),
                "make the identity provider that statement's principal",
            ),
            Some(_) => return None,
        };
        Some(Refusal::Impossible.because(problem).hint(hint))
    }
}

pub(super) fn check_names_no_deleted(role: &str, trust: &Policy) -> Result<()> {
    if trust::without_deleted(trust).means(trust) {
        return Ok(());
    }
    let problem = format!(
        "the trust policy of {role} names a user or role that has been \
         deleted, and IAM would not store that again"
    );
    Err(Refusal::Impossible
        .because(problem)
        .hint("have its owners remove that principal, which reads AROA… or AIDA…"))
}

impl Converge for TrustEdit {
    fn phase(&self) -> Phase {
        Phase::Roles
    }

    fn label(&self) -> String {
        super::label(&self.role)
    }

    fn diff(&self, inventory: &Inventory) -> Diff {
        let before = match inventory.role(&self.role) {
            Fact::Present(live) => &live.summary.trust,
            Fact::Absent => return Diff::hidden(),
            Fact::Unknown(read) => return Diff::fault(read),
        };
        let mut after = self.after(before);
        if !after.means(before) && inventory.is_our_role(&self.role) {
            after = trust::without_deleted(&after);
        }
        if let Some(fault) = self
            .fault(before, &after, inventory.trust_limit())
            .filter(|_| !after.means(before))
        {
            return Diff::fault(fault);
        }
        let details = trust::changes(before, &after);
        Diff::default().updating(
            Write::new(Edit::Role(self.role.clone(), RoleEdit::Trust(after)))
                .details(details)
                .rereading(),
        )
    }

    fn is_waiting(&self) -> bool {
        matches!(self.change, TrustChange::AlsoTrust(None))
    }

    fn fill(&mut self, generated: &Generated) {
        if let TrustChange::AlsoTrust(to) = &mut self.change {
            fill(to, generated.provider());
        }
    }
}
