//! Giving a running cluster another issuer, and telling when its old tokens are gone.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::join_all;

use super::diagnose;
use super::login::{self, Login};
use super::observe::View;
use crate::aws::Backoff;
use crate::inventory;
use crate::platform::cluster::Cluster;
use crate::resource::role::read;
use crate::system::{Journal, clock};
use credstrap_core::model::change::{Action, Change, Detail, Place};
use credstrap_core::model::cluster::Scope;
use credstrap_core::model::error::{Error, Kind, Result, keep};
use credstrap_core::model::host::Located;
use credstrap_core::model::inventory::{Inventory, LiveRole};
use credstrap_core::model::names::{AUDIENCE, AccountId, Issuer, RoleArn};
use credstrap_core::model::policy::trust;
use credstrap_core::model::refusal::Refusal;
use credstrap_core::model::time::{self, DAY};
use credstrap_core::planner::migration::{OtherAccounts, mark_switch, marked_switch};
use credstrap_core::report::diagnosis::Verdict;

const POLL_INTERVAL: Duration = Duration::from_secs(2);
/// An API server that has just started may refuse for a moment.
const DENIAL_PATIENCE: Duration = Duration::from_secs(60);

/// Patches the cluster, and waits until every API server signs as `issuer`. Only `--timeout` ends
/// that wait.
pub async fn point_at(view: &View, cluster: &Cluster, issuer: &Issuer) -> Result<()> {
    let journal = &view.aws.journal;
    let is_new = cluster.set_issuer(issuer).await?;
    if is_new {
        let details = vec![Detail::gain(format!("serviceAccountIssuer {issuer}"))];
        journal.did(Change {
            details,
            ..Change::new(Action::Update, "Authentication cluster").at(Place::Cluster)
        });
    }
    await_rollout(journal, async || cluster.lags_behind(issuer).await).await?;
    for (earlier, expiry) in cluster.expiring_issuers().await? {
        journal.advise(format!(
        "For the API servers, {earlier} expires at {}, and they restart then. A program that reads its token only once has to restart before that.",
        time::rfc3339(expiry)
    ));
    }
    // Any later restart hides when the API servers switched.
    let changed = last_change(cluster).await?;
    if is_new || marked_switch(&view.inventory, issuer, changed).is_none() {
        let last_start = cluster
            .api_server_starts()
            .await?
            .into_iter()
            .filter_map(|(_, start)| start)
            .max();
        let switched = last_start
            .unwrap_or_else(clock::now)
            .max(changed.unwrap_or_default());
        view.carry_out(mark_switch(&view.inventory.provider_arn(issuer), switched))
            .await?;
    }
    Ok(())
}

/// When OpenShift's issuer was changed, if that was within the day for which it keeps the old one.
async fn last_change(cluster: &Cluster) -> Result<Option<i64>> {
    let expiries = cluster
        .expiring_issuers()
        .await?
        .into_iter()
        .map(|(_, expiry)| expiry);
    Ok(expiries
        .max()
        .map(|expiry| expiry - DAY.as_secs().cast_signed()))
}

/// `lag` says what is still to come, if anything is.
pub async fn await_rollout(
    journal: &Journal,
    lag: impl AsyncFn() -> Result<Option<String>>,
) -> Result<()> {
    let wait = async {
        let (mut told, mut denials) = (String::new(), Backoff::start());
        loop {
            match lag().await {
                Ok(None) => return Ok(()),
                Ok(Some(lag)) if lag != told => {
                    journal.note(format!("Waiting, for 15 minutes or more: {lag}"));
                    told = lag;
                }
                Ok(Some(_)) => denials = Backoff::start(),
                Err(error)
                    if error.kind == Kind::Denied
                        && !denials.again_within(DENIAL_PATIENCE).await =>
                {
                    return Err(error);
                }
                // The API servers restart meanwhile.
                Err(error) => tracing::debug!("{error}"),
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    };
    journal.stage("The API servers' rollout", wait).await
}

/// Logs in to each role with fresh tokens of the service accounts that it trusts. `remedy` is for a
/// refusal.
pub async fn prove_logins(
    view: &View,
    cluster: &Cluster,
    issuer: &Issuer,
    roles: &[&RoleArn],
    remedy: &str,
) -> Result<()> {
    let (aws, audiences) = (&view.aws, view.inventory.located().audiences());
    let prove = async |arn: &&RoleArn| -> Result<usize> {
        let (name, there) = (arn.name(), aws.at(Some(arn.account()))?);
        let provider = &there.provider_arn(issuer);
        let Some(LiveRole { summary, .. }) = read::look_up(&there, name).await?.into_known()?
        else {
            return Ok(0);
        };
        let mut tokens = Vec::new();
        for subject in trust::subjects(&summary.trust, provider)
            .into_iter()
            .collect::<BTreeSet<_>>()
        {
            let audience = audiences
                .iter()
                .find(|it| trust::admits(&summary.trust, provider, &subject, it));
            tokens.extend(
                cluster
                    .token_for_subject(&subject, audience.map_or(AUDIENCE, String::as_str))
                    .await?,
            );
        }
        match login::with_each(aws, &summary, &tokens).await {
            Login::Refused(why) => {
                Err(Error::new(Kind::Check, format!("the role {name}: {why}")).hint(remedy))
            }
            Login::Accepted if !tokens.is_empty() => Ok(1),
            Login::Accepted | Login::ShutOut => {
                aws.journal.warn(format!("no login to {name} is proved: its service accounts do not exist, or a condition keeps this host out"));
                Ok(0)
            }
        }
    };
    let all = async {
        let mut problems = Vec::new();
        let proved: usize = join_all(roles.iter().map(prove))
            .await
            .into_iter()
            .map(|it| keep(&mut problems, it))
            .sum();
        Error::all(problems).map(|()| proved)
    };
    let proved = aws
        .journal
        .stage("Logins with the cluster's tokens", all)
        .await?;
    aws.journal.note(format!(
        "The cluster's tokens carry {issuer}, and log in to {proved} of {} roles",
        roles.len()
    ));
    Ok(())
}

/// Refuses while a pod may hold a token of another issuer. `is_vouched` counts where the cluster
/// cannot tell.
pub async fn check_tokens_carry(
    cluster: &Cluster,
    stack: &Located<'_>,
    issuer: &Issuer,
    is_vouched: bool,
) -> Result<()> {
    let wait = "let the API servers finish their rollout, then run the same command again";
    if let Some(lag) = cluster.lags_behind(issuer).await? {
        return Err(Error::refused(lag).hint(wait));
    }
    let servers = cluster.api_server_starts().await?;
    if let Some((name, _)) = servers.iter().find(|(_, start)| start.is_none()) {
        return Err(Error::refused(format!("the API server {name} is not running")).hint(wait));
    }
    let last_start = servers.iter().filter_map(|(_, start)| *start).max();
    let marked = marked_switch(stack.inventory, issuer, last_change(cluster).await?);
    match last_start.into_iter().chain(marked).min() { Some(switch) => cluster.check_tokens_are_renewed(switch, &stack.audiences()).await,
        None if is_vouched => Ok(()),
        None => Err(Error::refused("the cluster has no pod for its API servers, so it cannot tell when they switched")
            .hint("once a day has passed since, or every pod that uses AWS has restarted, pass --old-tokens-expired")),
    }
}

/// The cluster's ways to roles that are not in the stack's account.
pub async fn other_accounts(cluster: &Cluster, view: &View) -> Result<OtherAccounts> {
    let facts = inventory::cluster::read(cluster, &Scope::Cluster).await?;
    let managed: Vec<_> = view
        .inventory
        .guests()
        .flat_map(Inventory::roles_in_use)
        .map(|role| role.arn.clone())
        .collect();
    OtherAccounts::of(&facts, &view.inventory.account, &managed)
}

/// Refuses a switch to `issuer` while it would cut off a pod whose role is in another account.
pub async fn check_other_accounts(
    cluster: &Cluster,
    view: &View,
    issuer: Option<&Issuer>,
    ready: &[AccountId],
) -> Result<()> {
    if issuer.is_some() && cluster.issuer().await? == issuer.map(ToString::to_string) {
        return Ok(());
    }
    other_accounts(cluster, view)
        .await?
        .check_are_ready(issuer, ready)
}

/// With fresh tokens, which need no credentials for those accounts.
pub async fn prove_other_accounts(
    cluster: &Cluster,
    view: &View,
    others: &OtherAccounts,
) -> Result<()> {
    let ways: Vec<_> = others
        .0
        .iter()
        .filter(|way| way.attempt().is_some())
        .cloned()
        .collect();
    let mut problems = Vec::new();
    for login in diagnose::with_credentials(cluster, &ways, &view.aws).await? {
        let (account, role) = (&login.service_account, login.role_arn.unwrap_or_default());
        match login.status {
            Verdict::Passed => {}
            Verdict::Unknown => view.aws.journal.warn(format!(
                "the login of {account} to {role} is not proved: {}",
                login.detail
            )),
            Verdict::Failed => {
                let problem = format!(
                    "{account} cannot log in to {role} with a fresh token: {}",
                    login.detail
                );
                problems.push(Refusal::EndsLogin.because(problem).hint(format!("`credstrap diagnose {account}`, with that account's credentials, says what it needs")));
            }
        }
    }
    Error::all(problems)
}
