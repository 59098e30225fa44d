//! A managed policy that roles are to have. It is never written.

use super::{Describe, Permission, Scope, allow};
use crate::aws::{Aws, Reply};
use crate::model::Fact;
use crate::model::error::Result;
use crate::model::names::PolicyArn;
use crate::planner::resource::ManagedPolicy;

pub async fn read(aws: &Aws, arn: &PolicyArn) -> Result<Fact<()>> {
    let request = || aws.iam().get_policy().policy_arn(&**arn).send();
    Ok(aws.call("iam:GetPolicy", arn).once(async |call| call.send(request).await.map(drop)).await.fact()?)
}

impl Describe for ManagedPolicy {
    fn permissions(&self, _: &Scope) -> Vec<Permission> {
        vec![allow("CheckPolicies", "iam", "GetPolicy", [self.0.to_string()])]
    }
}
