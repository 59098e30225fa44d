//! What `convert` makes sure of before its first write.

use super::Convert;
use crate::model::cluster::{LiveRequest, Pod};
use crate::model::error::Error;
use crate::model::join;
use crate::model::names::{Platform, SecretRef};
use crate::model::refusal::Refusal;
use crate::procedure::{Asked, Decision, Facts, Next, Topic, all_of, logins, switch};

impl Convert {
    /// Fails with all problems together.
    pub(super) fn check(&mut self, facts: &Facts) -> Decision {
        // Of another kind of cluster, nothing else is worth saying.
        check_is_openshift_on_aws(facts)?;
        let cluster = facts.cluster();
        let requested = requested_secrets(facts)?;
        cluster.prefetch_secrets(&requested)?;
        self.kept_static.clone_from(&self.args.keep_static);
        for secret in &requested {
            if !self.kept_static.contains(secret)
                && cluster
                    .secret(secret)?
                    .is_some_and(|live| live.keeps_static_keys())
            {
                self.kept_static.push(secret.clone());
            }
        }
        facts.stack()?;
        all_of([
            check_account(facts),
            self.check_each_has_a_role(facts),
            self.check_issuer(facts),
            self.check_kept_secrets_are_requested(&requested),
            self.check_no_pod_needs_keys(facts),
            logins::in_other_accounts(facts).map(drop),
        ])?;
        Ok(Next::pass())
    }

    /// In manual mode nothing would renew such a request's credentials.
    fn check_each_has_a_role(&self, facts: &Facts) -> Asked<()> {
        let mut lacking = Vec::new();
        for request in facts
            .cluster()
            .requests()?
            .iter()
            .filter(|it| !it.names_its_role)
        {
            let secret = &request.secret;
            let is_settled = self.converts(facts, secret) || self.kept_static.contains(secret);
            // A request that the operator failed to renew still has its Secret.
            if !is_settled && (request.is_provisioned || has_static_keys(facts, secret)?) {
                lacking.push(secret);
            }
        }
        if lacking.is_empty() {
            return Ok(());
        }
        let problem = format!(
            "the cluster has AWS requests that would get no role: {}",
            join(lacking)
        );
        let hint = "add them with another --credentials-requests-dir; `oc get credentialsrequests -A -o yaml` \
            prints the cluster's, and an add-on's may need serviceAccountNames added. Or leave each its keys, \
            with --keep-static NAMESPACE/SECRET";
        Err(Refusal::EndsLogin.because(problem).hint(hint).into())
    }

    /// A typo must not cost a Secret its keys.
    fn check_kept_secrets_are_requested(&self, requested: &[SecretRef]) -> Asked<()> {
        let unknown = self
            .args
            .keep_static
            .iter()
            .filter(|secret| !requested.contains(secret));
        Ok(Error::all(unknown.map(|secret| {
            Error::input(format!(
                "--keep-static: no request is for the Secret {secret}"
            ))
        }))?)
    }

    fn check_issuer(&self, facts: &Facts) -> Asked<()> {
        let issuers = facts.stack()?.located().issuers();
        let Some(live) = facts.cluster().issuer()? else {
            let too_early = Refusal::OutOfOrder
                .because("the cluster has no issuer yet")
                .hint("run convert without --finish");
            return if self.args.finishes {
                Err(too_early.into())
            } else {
                Ok(())
            };
        };
        match issuers.iter().find(|ours| ours.to_string() == *live) {
            Some(issuer) if self.args.finishes => switch::check_tokens_carry(facts, issuer, false),
            Some(_) => Ok(()),
            None => {
                let problem = format!(
                    "the cluster has the issuer {live} already, which logins may depend on"
                );
                let hint = "check --kubeconfig and --name; `credstrap migrate-issuer` moves a cluster that has \
                    an issuer, and `credstrap recover` brings back one that was deleted";
                Err(Refusal::IssuerWouldChange
                    .because(problem)
                    .hint(hint)
                    .into())
            }
        }
    }

    fn check_no_pod_needs_keys(&self, facts: &Facts) -> Asked<()> {
        let audiences = facts.stack()?.located().audiences();
        let mut problems = Vec::new();
        for request in facts.wanted.active_requests() {
            let secret = &request.secret;
            if !self.args.finishes
                || !self.converts(facts, secret)
                || !has_static_keys(facts, secret)?
            {
                continue;
            }
            let needs_them = |pod: &&Pod| {
                let is_trusted = request.service_accounts.contains(&pod.account.name);
                pod.needs_static_keys(&secret.name, is_trusted, &audiences)
            };
            let pods = facts.cluster().pods(Some(&secret.namespace))?;
            let readers = join(pods.iter().filter(needs_them).map(Pod::full_name));
            if !readers.is_empty() {
                let problem = format!(
                    "these pods read the static keys in {secret}, \
                     or have no login to its role: {readers}"
                );
                let hint = format!(
                    "have them read the key `credentials`, with a token of a service account that the \
                     request names; or pass --keep-static {secret}"
                );
                problems.push(Refusal::EndsLogin.because(problem).hint(hint));
            }
        }
        Ok(Error::all(problems)?)
    }
}

/// Those of the files' requests, and of the cluster's.
fn requested_secrets(facts: &Facts) -> Asked<Vec<SecretRef>> {
    let in_files = facts.wanted.active_requests().iter().map(|it| &it.secret);
    let in_cluster = facts.cluster().requests()?.iter().map(|it| &it.secret);
    Ok(in_files.chain(in_cluster).cloned().collect())
}

fn has_static_keys(facts: &Facts, secret: &SecretRef) -> Asked<bool> {
    Ok(facts
        .cluster()
        .secret(secret)?
        .is_some_and(|live| live.access_key.is_some()))
}

/// Other clouds' clusters have AWS's requests too, and Secrets of the same names.
fn check_is_openshift_on_aws(facts: &Facts) -> Asked<()> {
    if !facts.cluster().has_operator()?
        || facts.wanted.spec.settings.platform() != Platform::OpenShift
    {
        let problem = Refusal::Impossible
            .because("convert is for OpenShift, whose kube-apiserver operator changes the issuer");
        return Err(problem
            .hint("for another cluster, run create-all --platform kubernetes --keys-from-cluster")
            .into());
    }
    facts
        .cluster()
        .check_is_not_hosted("give it an issuer and roles")?;
    match facts.cluster().infrastructure()?.cloud.as_deref() {
        Some("AWS") => Ok(()),
        other => {
            let problem = format!(
                "the cluster's platform is {}, not AWS",
                other.unwrap_or("not set")
            );
            Err(Refusal::WrongPlace
                .because(problem)
                .hint("check --kubeconfig and its current context")
                .into())
        }
    }
}

/// A login works from any account. With another account's roles, machine-api finds no instance and
/// marks every Machine as failed, for good.
fn check_account(facts: &Facts) -> Asked<()> {
    let ours = &facts.stack()?.account;
    let problem = match clusters_account(facts)? {
        Some(account) if account == *ours => return Ok(()),
        None if facts.wanted.spec.inputs.account.is_some() => return Ok(()),
        Some(account) => Refusal::WrongPlace
            .because(format!(
                "the cluster is in the AWS account {account}, but this run is in {ours}"
            ))
            .hint("use that account's credentials or profile, or check --kubeconfig"),
        None => Refusal::Unknown
            .because("no Secret of the cluster shows which AWS account it is in")
            .hint(format!("if it is in {ours}, pass --account {ours}")),
    };
    Err(problem.into())
}

fn clusters_account(facts: &Facts) -> Asked<Option<String>> {
    let root = SecretRef {
        namespace: "kube-system".into(),
        name: "aws-creds".into(),
    };
    // An add-on may have been given another account's credentials.
    let (of_release, of_add_ons): (Vec<&LiveRequest>, Vec<_>) = facts
        .cluster()
        .requests()?
        .iter()
        .partition(|it| it.is_of_the_release);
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
        let Some(live) = facts.cluster().secret(secret)? else {
            continue;
        };
        if live.account.is_some() {
            return Ok(live.account.clone());
        }
        access_key = access_key.or(live.access_key.clone());
    }
    let Some(access_key) = access_key else {
        return Ok(None);
    };
    let account = facts
        .stack_with(Topic::AccountOfKey(access_key))?
        .account_of_key
        .known();
    Ok(account
        .map_err(|read| Refusal::cannot_tell("which account the cluster is in", &read))?
        .cloned())
}
