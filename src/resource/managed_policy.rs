//! A managed policy that roles are to have. It is never written; a mistyped ARN is refused before anything is.

use super::{Aspect, Diff, Permission, Phase, Resource, Scope, allow};
use crate::aws::{Aws, Reply};
use crate::model::Fact;
use crate::model::error::{Error, Result};
use crate::model::names::PolicyArn;

pub struct ManagedPolicy(pub PolicyArn);

impl Resource for ManagedPolicy {
    type Live = Fact<()>;
    type Edit = ();
    const PHASE: Phase = Phase::Roles;

    fn label(&self) -> String {
        format!("managed policy {}", self.0)
    }

    async fn observe(&self, aws: &Aws) -> Result<Fact<()>> {
        let request = || aws.iam().get_policy().policy_arn(&*self.0).send();
        Ok(aws.call("iam:GetPolicy", &self.0).once(async |call| call.send(request).await.map(drop)).await.fact()?)
    }

    /// The documented permissions cannot look, and then IAM has the last word.
    fn diff(&self, live: &Fact<()>) -> Diff<()> {
        let missing = || (Aspect::Settings, Error::input(format!("the {} does not exist", self.label())));
        Diff { faults: Vec::from_iter(live.is_absent().then(missing)), ..Diff::hidden() }
    }

    fn permissions(&self, _: &Scope) -> Vec<Permission> {
        vec![allow("CheckPolicies", "iam", "GetPolicy", [self.0.to_string()])]
    }
}
