//! A real login with a service account's token.

use crate::aws::{Aws, AwsResult};
use crate::system::token::Token;
use credstrap_core::model::names::RoleArn;

/// It needs no credentials, and drops unread those that it gets.
pub async fn log_in(aws: &Aws, role: &RoleArn, token: &Token) -> AwsResult<()> {
    let request = || {
        let request = aws
            .sts()
            .assume_role_with_web_identity()
            .role_arn(&**role)
            .role_session_name("credstrap-verify");
        request
            .web_identity_token(token.expose())
            .duration_seconds(900)
            .send()
    };
    aws.call("sts:AssumeRoleWithWebIdentity", role)
        .impatient()
        .send(request)
        .await
        .map(drop)
}

pub async fn account_of_key(aws: &Aws, access_key: &str) -> AwsResult<Option<String>> {
    let request = || {
        aws.sts()
            .get_access_key_info()
            .access_key_id(access_key)
            .send()
    };
    Ok(aws
        .call("sts:GetAccessKeyInfo", "the cluster's key")
        .send(request)
        .await?
        .account)
}
