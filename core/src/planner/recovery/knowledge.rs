//! What a cluster can tell of its stack. No private key is part of it.

use super::{Recovery, RequestedRole};
use crate::model::Fact;
use crate::model::cluster::{Answer, LiveCluster, RoleUse, Store, Via};
use crate::model::names::{Issuer, Platform, RoleArn, S3Url, SecretRef};
use crate::model::refusal::Refusal;
use crate::model::request::Request;
use crate::model::spec::Spec;

impl Recovery {
    pub fn of(cluster: &LiveCluster) -> Answer<Self> {
        let issuer = cluster
            .issuer()?
            .and_then(|text| text.parse::<Issuer>().ok());
        let issuer = issuer
            .filter(|issuer| !issuer.is_in_cluster())
            .ok_or_else(|| {
                let hint = "check --kubeconfig. `credstrap convert` gives OpenShift one, \
                    and create-all --platform kubernetes any other cluster";
                Refusal::Missing
                    .because("the cluster has never had an issuer that AWS could trust")
                    .hint(hint)
            })?;
        let facts = cluster.workloads()?;
        let role_uses = facts.role_uses();
        let live_requests = cluster.requests()?;
        cluster.prefetch_secrets(live_requests.iter().map(|request| &request.secret))?;

        let mut requests = Vec::new();
        for request in live_requests {
            let Some(role) = role_in(cluster, &request.secret)? else {
                continue;
            };
            let mut subjects: Vec<_> = request
                .service_accounts
                .iter()
                .map(|name| request.secret.subject(name))
                .collect();
            if subjects.is_empty() {
                // An add-on's request may name no service account, and then its pods show them.
                subjects = users_of(&request.secret, &role_uses);
            }
            let policy = request.policy.clone();
            requests.push(RequestedRole {
                secret: request.secret.clone(),
                role,
                subjects,
                policy,
                names_its_role: request.names_its_role,
            });
        }

        let mut named: Vec<_> = role_uses
            .iter()
            .map(|role_use| (&role_use.account, &role_use.role))
            .collect();
        // The procedure lists a failed read of these as a problem, and restores the rest.
        if let Fact::Present(accounts) = &facts.accounts {
            named.extend(
                accounts
                    .iter()
                    .map(|(account, annotations)| (account, &annotations.role)),
            );
        }
        let roles = named
            .into_iter()
            .filter_map(|(account, role)| Some((account.clone(), role.as_ref()?.parse().ok()?)));
        let workloads = roles
            .filter(|(_, role)| requests.iter().all(|request| request.role != *role))
            .collect();
        Ok(Self {
            issuer,
            requests,
            workloads,
            lost: None,
        })
    }

    /// Fills in the region and the platform, if the options do not name them.
    pub fn complete(&self, spec: &mut Spec, cluster: &LiveCluster) -> Answer<()> {
        let infrastructure = cluster.infrastructure()?;
        if spec.inputs.region.is_none() {
            let in_url = S3Url::parse(self.issuer.without_scheme()).and_then(|url| url.region);
            spec.inputs.region = in_url.or(infrastructure.region);
        }
        if spec.settings.platform.is_none() && infrastructure.cloud.is_none() {
            spec.settings.platform = Some(Platform::Kubernetes);
        }
        Ok(())
    }

    /// Files stand in for the requests that the cluster lacks, or that cannot be understood there.
    pub fn add_requests(&mut self, in_files: &[Request], cluster: &LiveCluster) -> Answer<()> {
        cluster.prefetch_secrets(in_files.iter().map(|request| &request.secret))?;
        let is_whole = |it: &RequestedRole| it.policy.is_some() && !it.subjects.is_empty();
        for request in in_files {
            self.requests
                .retain(|it| it.secret != request.secret || is_whole(it));
            if self.requests.iter().all(|it| it.secret != request.secret)
                && let Some(role) = role_in(cluster, &request.secret)?
            {
                self.workloads.retain(|_, named| *named != role);
                self.requests.push(RequestedRole {
                    secret: request.secret.clone(),
                    role,
                    subjects: request.subjects(),
                    policy: Some(request.policy()),
                    names_its_role: false,
                });
            }
        }
        Ok(())
    }
}

fn role_in(cluster: &LiveCluster, secret: &SecretRef) -> Answer<Option<RoleArn>> {
    Ok(cluster.secret(secret)?.and_then(|live| live.role.clone()))
}

/// The subjects of the pods that take their role from this Secret.
fn users_of(secret: &SecretRef, role_uses: &[RoleUse]) -> Vec<String> {
    let via = Via::Store(Store::Secret(secret.name.clone()));
    let users = role_uses
        .iter()
        .filter(|role_use| role_use.via == via && role_use.account.namespace == secret.namespace);
    users.map(|role_use| role_use.account.subject()).collect()
}
