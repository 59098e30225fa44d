//! A managed policy that roles are to have. It is never written.

use super::{Describe, Permission, Scope, allow};
use crate::aws::{Aws, AwsResult, Call, Reply};
use credstrap_core::model::Fact;
use credstrap_core::model::error::Result;
use credstrap_core::model::names::PolicyArn;
use credstrap_core::model::policy::Policy;
use credstrap_core::planner::resource::ManagedPolicy;

pub async fn read(aws: &Aws, arn: &PolicyArn) -> Result<Fact<()>> {
    Ok(default_version(aws, arn).await.map(drop).fact()?)
}

async fn default_version(aws: &Aws, arn: &PolicyArn) -> AwsResult<Option<String>> {
    let request = || aws.iam().get_policy().policy_arn(&**arn).send();
    let read = async |call: Call<'_>| {
        Ok(call
            .send(request)
            .await?
            .policy
            .and_then(|it| it.default_version_id))
    };
    aws.call("iam:GetPolicy", arn).once(read).await
}

/// Its default version.
pub async fn read_document(aws: &Aws, arn: &PolicyArn) -> Fact<Policy> {
    let read = async |call: Call<'_>| -> AwsResult<Option<Policy>> {
        let version = default_version(aws, arn).await?;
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
            "GetPolicy GetPolicyVersion",
            [self.0.to_string()],
        )]
    }
}
