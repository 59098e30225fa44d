//! A change to which providers a role trusts, and to nothing else of it. The role may be someone else's.

use super::read;
use crate::aws::Aws;
use crate::model::error::{Error, Result};
use crate::model::names::ProviderArn;
use crate::model::policy::{Grant, Policy, trust};
use crate::model::{Fact, Late};
use crate::resource::{Attempt, Diff, Permission, Phase, Resource, Scope, Write, allow};

#[derive(Clone)]
pub struct TrustEdit {
    pub role: String,
    pub from: ProviderArn,
    /// The provider that is to be trusted as `from` is. With `None`, `from` is to be trusted no more.
    pub to: Option<Late<ProviderArn>>,
}

pub struct Live {
    trust: Fact<Policy>,
    limit: usize,
}

impl TrustEdit {
    fn target(&self) -> Option<ProviderArn> {
        Some(self.to.as_ref()?.get().cloned().unwrap_or_else(ProviderArn::pending))
    }

    fn after(&self, before: &Policy) -> Policy {
        match self.target() {
            Some(to) => trust::beside(before, &self.from, &to),
            None => trust::without(before, &self.from),
        }
    }

    fn fault(&self, before: &Policy, after: &Policy, limit: usize) -> Option<Error> {
        let (name, issuer, size) = (&self.role, &self.from.issuer, after.size());
        let (problem, hint) = match self.target() {
            None if after.grants().iter().any(Grant::allows) => return None,
            None => (format!("the role {name} would trust no one without {issuer}"), "run migrate-issuer again"),
            Some(_) if size > limit => (
                format!(
                    "with both issuers, the trust policy of {name} would have {size} characters, and IAM allows {limit}"
                ),
                "shorten it; or have the quota raised, and allow iam:GetAccountSummary",
            ),
            Some(_) if trust::tests_claims_of_unnamed(before, &self.from) => (
                format!(
                    "a statement for any principal in the trust policy of {name} tests the claims of {issuer}, which the other issuer's tokens lack"
                ),
                "make the identity provider that statement's principal",
            ),
            Some(_) => return None,
        };
        Some(Error::refused(problem).hint(hint))
    }
}

impl Resource for TrustEdit {
    type Live = Live;
    type Edit = ();
    const PHASE: Phase = Phase::Roles;

    fn label(&self) -> String {
        super::label(&self.role)
    }

    async fn observe(&self, aws: &Aws) -> Result<Live> {
        let trust = read::look_up(aws, &self.role).await?.map(|found| found.summary.trust);
        let is_large = trust.present().is_some_and(|before| self.after(before).size() > trust::DEFAULT_LIMIT);
        Ok(Live { trust, limit: if is_large { read::trust_limit(aws).await } else { trust::DEFAULT_LIMIT } })
    }

    fn diff(&self, live: &Live) -> Diff<()> {
        let before = match &live.trust {
            Fact::Present(before) => before,
            Fact::Absent => return Diff::hidden(),
            Fact::Unknown(denial) => return Diff::fault(denial.clone()),
        };
        let after = self.after(before);
        if let Some(fault) = self.fault(before, &after, live.limit).filter(|_| !after.means(before)) {
            return Diff::fault(fault);
        }
        Diff::default()
            .updating(Write::new("iam:UpdateAssumeRolePolicy", ()).details(trust::changes(before, &after)).rereading())
    }

    async fn write(&self, Attempt { aws, live, .. }: Attempt<'_, Self>) -> Result<()> {
        self.to.iter().try_for_each(|to| to.need().map(drop))?;
        let Some(before) = live.trust.present() else { return Ok(()) };
        super::write::put_trust(aws, &self.role, &self.after(before)).await
    }

    fn permissions(&self, scope: &Scope) -> Vec<Permission> {
        let arns = ["/", "/*/"].map(|path| scope.arn("iam", &format!("role{path}{}", self.role)));
        vec![allow("MigrateTrust", "iam", "GetRole UpdateAssumeRolePolicy", arns)]
    }
}
