//! What `convert` makes sure of before its first write.

use super::Converter;
use crate::aws::Aws;
use crate::commands::observe::View;
use crate::commands::switch;
use credstrap_core::model::cluster::{LiveRequest, Pod};
use credstrap_core::model::error::{Error, Result};
use credstrap_core::model::join;
use credstrap_core::model::names::SecretRef;
use credstrap_core::model::refusal::Refusal;

const ROOT_SECRET: (&str, &str) = ("kube-system", "aws-creds");

impl Converter {
    /// Fails with all problems together.
    pub(super) async fn check(&self, view: &View) -> Result<()> {
        // Of another cloud's cluster, nothing else is worth saying.
        self.check_cloud().await?;
        let mut checks = vec![
            self.check_account(&view.aws).await,
            self.check_each_has_a_role().await,
            self.check_issuer(view).await,
        ];
        checks.extend(
            self.order
                .keep_static
                .iter()
                .map(|secret| self.check_is_requested(secret)),
        );
        if self.order.finishes {
            checks.push(
                self.check_no_pod_needs_keys(&view.inventory.located().audiences())
                    .await,
            );
        }
        Error::all(checks.into_iter().filter_map(Result::err))
    }

    /// Other clouds' clusters have AWS's requests too, and Secrets of the same names.
    async fn check_cloud(&self) -> Result<()> {
        match self.cluster.cloud().await?.as_deref() {
            Some("AWS") => Ok(()),
            other => Err(Refusal::WrongPlace
                .because(format!(
                    "the cluster's platform is {}, not AWS",
                    other.unwrap_or("not set")
                ))
                .hint("check --kubeconfig and its current context")),
        }
    }

    /// A login works from any account. With another account's roles, machine-api finds no instance
    /// and marks every Machine as failed, for good.
    async fn check_account(&self, aws: &Aws) -> Result<()> {
        match self.clusters_account(aws).await? {
            Some(account) if account == aws.account => Ok(()),
            Some(account) => Err(Refusal::WrongPlace
                .because(format!(
                    "the cluster is in the AWS account {account}, but this run is in {}",
                    aws.account
                ))
                .hint("use that account's credentials or profile, or check --kubeconfig")),
            None if self.job.wanted.spec.inputs.account.is_some() => Ok(()),
            None => Err(Refusal::Unknown
                .because("no Secret of the cluster shows which AWS account it is in")
                .hint(format!("if it is in {0}, pass --account {0}", aws.account))),
        }
    }

    async fn clusters_account(&self, aws: &Aws) -> Result<Option<String>> {
        let root = SecretRef {
            namespace: ROOT_SECRET.0.into(),
            name: ROOT_SECRET.1.into(),
        };
        // An add-on may have been given another account's credentials.
        let (of_release, of_add_ons): (Vec<&LiveRequest>, Vec<_>) =
            self.requests.iter().partition(|it| it.is_of_the_release);
        let requests = if of_release.is_empty() {
            of_add_ons
        } else {
            of_release
        };
        let mut access_key = None;
        for secret in requests
            .iter()
            .map(|request| &request.secret)
            .chain([&root])
        {
            let Some(credentials) = self.cluster.credentials_in(secret).await? else {
                continue;
            };
            if credentials.account.is_some() {
                return Ok(credentials.account);
            }
            access_key = access_key.or(credentials.access_key);
        }
        let Some(access_key) = access_key else {
            return Ok(None);
        };
        let request = || {
            aws.sts()
                .get_access_key_info()
                .access_key_id(&access_key)
                .send()
        };
        let reply = aws
            .call("sts:GetAccessKeyInfo", "the cluster's key")
            .send(request)
            .await;
        Ok(reply
            .map_err(|error| {
                Refusal::cannot_tell("which account the cluster is in", &error.failed_read())
            })?
            .account)
    }

    /// In manual mode nothing would renew such a request's credentials.
    async fn check_each_has_a_role(&self) -> Result<()> {
        let mut lacking = Vec::new();
        for request in self.requests.iter().filter(|it| !it.names_its_role) {
            let secret = &request.secret;
            let is_settled = self.converts(secret) || self.order.keep_static.contains(secret);
            // A request that the operator failed to renew still has its Secret.
            if !is_settled
                && (request.is_provisioned
                    || self
                        .cluster
                        .credentials_in(secret)
                        .await?
                        .is_some_and(|it| it.access_key.is_some()))
            {
                lacking.push(secret);
            }
        }
        if lacking.is_empty() {
            return Ok(());
        }
        Err(Error::refused(format!("the cluster has AWS requests that would get no role: {}", join(lacking))).hint(
            "add them with another --credentials-requests-dir; `oc get credentialsrequests -A -o yaml` prints the \
             cluster's, and an add-on's may need serviceAccountNames added. Or leave each its keys, with \
             --keep-static NAMESPACE/SECRET",
        ))
    }

    /// A typo must not cost a Secret its keys.
    fn check_is_requested(&self, secret: &SecretRef) -> Result<()> {
        let in_files = self
            .job
            .wanted
            .active_requests()
            .iter()
            .map(|it| &it.secret);
        if in_files
            .chain(self.requests.iter().map(|it| &it.secret))
            .any(|it| it == secret)
        {
            return Ok(());
        }
        Err(Error::input(format!(
            "--keep-static: no request is for the Secret {secret}"
        )))
    }

    async fn check_issuer(&self, view: &View) -> Result<()> {
        let (cluster, stack) = (&self.cluster, view.inventory.located());
        let issuers = stack.issuers();
        match cluster.issuer().await? {
            Some(live) if !issuers.iter().any(|ours| ours.to_string() == live) => {
                Err(Error::refused(format!("the cluster has the issuer {live} already, which logins may depend on"))
                    .hint("check --kubeconfig and --name; `credstrap migrate-issuer` moves a cluster that has an issuer, and `credstrap recover` brings back one that was deleted"))
            }
            _ if !self.order.finishes => Ok(()),
            None => Err(Error::refused("the cluster has no issuer yet").hint("run convert without --finish")),
            Some(_) => switch::check_tokens_carry(cluster, &stack, &cluster.check_issuer(&issuers).await?, false).await,
        }
    }

    async fn check_no_pod_needs_keys(&self, audiences: &[String]) -> Result<()> {
        let mut problems = Vec::new();
        for request in self
            .job
            .wanted
            .active_requests()
            .iter()
            .filter(|it| self.converts(&it.secret))
        {
            let secret = &request.secret;
            if self
                .cluster
                .credentials_in(secret)
                .await?
                .is_none_or(|it| it.access_key.is_none())
            {
                continue;
            }
            let pods = self.cluster.pods(Some(&secret.namespace), "").await?;
            let needs_them = |pod: &&Pod| {
                pod.needs_static_keys(
                    &secret.name,
                    request.service_accounts.contains(&pod.account.name),
                    audiences,
                )
            };
            let readers = join(pods.iter().filter(needs_them).map(Pod::full_name));
            if !readers.is_empty() {
                problems.push(
                    Error::refused(format!("these pods read the static keys in {secret}, or have no login to its role: {readers}"))
                        .hint(format!("have them read the key `credentials`, with a token of a service account that the request names; or pass --keep-static {secret}")),
                );
            }
        }
        Error::all(problems)
    }
}
