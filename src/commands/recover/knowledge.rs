//! What a cluster can tell of its stack. No private key is part of it.

use crate::commands::job;
use crate::inventory;
use crate::platform::cluster::Cluster;
use credstrap_core::model::cluster::{ClusterFacts, Scope, Store, Via};
use credstrap_core::model::error::Result;
use credstrap_core::model::manifests::role_in;
use credstrap_core::model::names::{Issuer, Platform, RoleArn, S3Url, SecretRef};
use credstrap_core::model::refusal::Refusal;
use credstrap_core::model::request::Request;
use credstrap_core::model::spec::Spec;
use credstrap_core::planner::recovery::{Recovery, RequestedRole};

pub async fn read(cluster: &Cluster) -> Result<(Recovery, ClusterFacts)> {
    let issuer = cluster
        .issuer()
        .await?
        .and_then(|text| text.parse::<Issuer>().ok());
    let issuer = issuer.filter(|issuer| !issuer.is_in_cluster()).ok_or_else(|| {
        Refusal::Missing.because("the cluster has never had an issuer that AWS could trust")
            .hint("check --kubeconfig. `credstrap convert` gives OpenShift one, and create-all --platform kubernetes any other cluster")
    })?;
    let facts = inventory::cluster::read(cluster, &Scope::Cluster).await?;
    let (ways, mut requests) = (facts.ways(), Vec::new());
    for request in facts.requests.known()?.into_iter().flatten() {
        let Some(role) = role_in_secret(cluster, &request.secret).await? else {
            continue;
        };
        let mut subjects: Vec<_> = request
            .service_accounts
            .iter()
            .map(|name| request.secret.subject(name))
            .collect();
        if subjects.is_empty() {
            // An add-on's request may name none, and then its pods show them.
            let users = ways
                .iter()
                .filter(|way| way.via == Via::Store(Store::Secret(request.secret.name.clone())));
            subjects.extend(
                users
                    .filter(|way| way.account.namespace == request.secret.namespace)
                    .map(|way| way.account.subject()),
            );
        }
        requests.push(RequestedRole {
            secret: request.secret.clone(),
            role,
            subjects,
            policy: request.policy.clone(),
            names_its_role: request.names_its_role,
        });
    }
    let of_pods = ways.iter().map(|way| (&way.account, &way.role));
    let annotated = facts
        .accounts
        .known()?
        .into_iter()
        .flatten()
        .map(|(account, it)| (account, &it.role));
    let named = of_pods
        .chain(annotated)
        .filter_map(|(account, role)| Some((account.clone(), role.as_ref()?.parse().ok()?)));
    let workloads = named
        .filter(|(_, role)| requests.iter().all(|request| request.role != *role))
        .collect();
    Ok((
        Recovery {
            issuer,
            requests,
            workloads,
            lost: None,
        },
        facts,
    ))
}

async fn role_in_secret(cluster: &Cluster, secret: &SecretRef) -> Result<Option<RoleArn>> {
    Ok(cluster
        .credentials(secret)
        .await?
        .as_deref()
        .and_then(role_in))
}

/// Fills in what neither the options nor a state file say.
pub async fn complete(spec: &mut Spec, recovery: &Recovery, cluster: &Cluster) -> Result<()> {
    if job::name(spec).is_err() {
        spec.inputs.name = recovery.likely_stack();
    }
    if spec.inputs.region.is_none() {
        let in_url = S3Url::parse(recovery.issuer.without_scheme()).and_then(|url| url.region);
        spec.inputs.region = in_url.or(cluster.region().await?);
    }
    if spec.settings.platform.is_none() && cluster.cloud().await?.is_none() {
        spec.settings.platform = Some(Platform::Kubernetes);
    }
    Ok(())
}

/// Files stand in for the requests that the cluster lacks, or that cannot be understood there.
pub async fn add_requests(
    recovery: &mut Recovery,
    in_files: &[Request],
    cluster: &Cluster,
) -> Result<()> {
    for request in in_files {
        let is_whole = |it: &RequestedRole| it.policy.is_some() && !it.subjects.is_empty();
        recovery
            .requests
            .retain(|it| it.secret != request.secret || is_whole(it));
        if recovery
            .requests
            .iter()
            .all(|it| it.secret != request.secret)
            && let Some(role) = role_in_secret(cluster, &request.secret).await?
        {
            recovery.workloads.retain(|_, named| *named != role);
            recovery.requests.push(RequestedRole {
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
