//! Asks IAM's simulation whether the caller may make a plan's calls.

use futures::future::try_join_all;

use crate::aws::Aws;
use crate::resource::role::read;
use crate::resource::simulation;
use credstrap_core::model::denial::Denial;
use credstrap_core::model::error::{Error, Kind, Result};
use credstrap_core::planner::preflight::Need;

/// In each account, it asks about the identity that the run has there.
pub async fn denials(aws: &Aws, needs: &[Need]) -> Result<Vec<(Need, Denial)>> {
    let of_one_account = async |needs: &[Need]| {
        let aws = aws.at(Some(&needs[0].account))?;
        let caller = principal(&aws).await?;
        let groups = needs.chunk_by(Need::is_asked_with);
        let denied =
            try_join_all(groups.map(|group| simulation::denied_needs(&aws, &caller, group))).await;
        Ok::<_, Error>(denied?.concat())
    };
    let accounts = needs.chunk_by(|one, next| one.account == next.account);
    let denied = try_join_all(accounts.map(of_one_account)).await;
    Ok(denied
        .map_err(|error| error.reworded(|why| format!("the preflight cannot be made: {why}")))?
        .concat())
}

/// The user or role behind the credentials. A session's ARN lacks its role's path.
async fn principal(aws: &Aws) -> Result<String> {
    let arn = aws.caller().await?.arn;
    match arn
        .rsplit(':')
        .next()
        .unwrap_or_default()
        .split('/')
        .collect::<Vec<_>>()[..]
    {
        ["user", ..] => Ok(arn),
        ["assumed-role", name, _] => {
            let listing = read::list(aws).await.unwrap_or_default();
            let role = match listing.get(name) {
                Some(listed) => Some(listed.arn.clone()),
                None => read::look_up(aws, name)
                    .await?
                    .into_known()?
                    .map(|role| role.summary.arn),
            };
            role.map(|arn| arn.to_string())
                .ok_or_else(|| not_simulated(&arn))
        }
        _ => Err(not_simulated(&arn)),
    }
}

fn not_simulated(arn: &str) -> Error {
    Error::new(
        Kind::Check,
        format!("IAM simulates only users and roles, and the caller is {arn}"),
    )
    .hint("use a role's credentials, or leave --preflight out")
}
