//! A managed policy that roles are to have. It is never written.

use super::{Describe, Permission, Scope, allow};
use crate::aws::{Aws, AwsResult, Call, Reply};
use credstrap_core::model::Fact;
use credstrap_core::model::error::Result;
use credstrap_core::model::names::PolicyArn;
use credstrap_core::model::policy::Policy;
use credstrap_core::planner::resource::ManagedPolicy;

pub async fn read(aws: &Aws, arn: &PolicyArn) -> Result<Fact<()>> {
    let request = || aws.iam().get_policy().policy_arn(&**arn).send();
    Ok(aws
        .call("iam:GetPolicy", arn)
        .once(async |call| call.send(request).await.map(drop))
        .await
        .fact()?)
}

/// Its default version.
pub async fn read_document(aws: &Aws, arn: &PolicyArn) -> Fact<Policy> {
    let read = async |call: Call<'_>| -> AwsResult<Option<Policy>> {
        let described = aws
            .call("iam:GetPolicy", arn)
            .send(|| aws.iam().get_policy().policy_arn(&**arn).send())
            .await?;
        let version = described
            .policy
            .and_then(|policy| policy.default_version_id);
        let request = || {
            aws.iam()
                .get_policy_version()
                .policy_arn(&**arn)
                .set_version_id(version.clone())
                .send()
        };
        let document = call
            .send(request)
            .await?
            .policy_version
            .and_then(|version| version.document);
        Ok(document.as_deref().map(Policy::from_iam))
    };
    let found = aws.call("iam:GetPolicyVersion", arn).once(read).await;
    found.map_or_else(|error| Fact::Unknown(error.failed_read()), Fact::from)
}

impl Describe for ManagedPolicy {
    fn permissions(&self, _: &Scope) -> Vec<Permission> {
        vec![allow(
            "CheckPolicies",
            "iam",
            "GetPolicy",
            [self.0.to_string()],
        )]
    }
}
