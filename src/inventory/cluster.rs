//! What a cluster says of its pods' way to AWS. A read that is denied is recorded, and the rest
//! goes on.

use futures::{StreamExt, TryStreamExt, stream, try_join};

use super::SIDE_BY_SIDE;
use crate::platform::cluster::Cluster;
use credstrap_core::model::Fact;
use credstrap_core::model::cluster::{ClusterFacts, Pod, Scope};
use credstrap_core::model::error::{Error, Kind, Result};
use credstrap_core::model::login::Cause;
use credstrap_core::model::names::ServiceAccount;

pub async fn read(cluster: &Cluster, scope: &Scope) -> Result<ClusterFacts> {
    let subjects = async {
        match scope {
            Scope::Cluster => all_in(cluster, None).await,
            Scope::Namespace(namespace) => all_in(cluster, Some(namespace)).await,
            Scope::One(named) => one(cluster, named).await,
        }
    };
    let requests = async { fact(cluster.requests().await.map(Some)) };
    let requesters = async { fact(cluster.token_requesters(scope.namespace()).await.map(Some)) };
    let (mut facts, requests, requesters) = try_join!(subjects, requests, requesters)?;
    facts.requests = requests;
    facts.requesters = requesters;
    if let (Some(read), Some(_)) = (facts.pods.unknown(), facts.accounts.unknown()) {
        return Err(Error::from(read)
            .hint("name a namespace in which you may list pods and service accounts"));
    }
    let read_store = async |(namespace, store): (String, _)| {
        let content = fact(cluster.content(&namespace, &store).await)?;
        Ok::<_, Error>(((namespace, store), content))
    };
    facts.stores = stream::iter(facts.stores_that_matter())
        .map(read_store)
        .buffer_unordered(SIDE_BY_SIDE)
        .try_collect()
        .await?;
    if facts
        .role_uses()
        .iter()
        .any(|role_use| matches!(role_use.fault, Some(Cause::NotInjected(_))))
    {
        facts.webhook = fact(
            cluster
                .has_webhook()
                .await
                .map(|exists| exists.then_some(())),
        )?;
    }
    Ok(facts)
}

async fn all_in(cluster: &Cluster, namespace: Option<&str>) -> Result<ClusterFacts> {
    let (pods, accounts) = futures::join!(
        running_pods(cluster, namespace, ""),
        cluster.annotations(namespace)
    );
    let facts = ClusterFacts {
        pods: pods?,
        accounts: fact(accounts.map(Some))?,
        ..ClusterFacts::default()
    };
    let is_empty = facts.pods.shows(Vec::is_empty) && facts.accounts.shows(|all| all.is_empty());
    match namespace.filter(|_| is_empty) {
        Some(name) if matches!(cluster.has_namespace(name).await, Ok(false)) => {
            Err(Error::input(format!("the cluster has no namespace {name}"))
                .hint("for a pod or a service account, write NAMESPACE/NAME"))
        }
        _ => Ok(facts),
    }
}

/// A pod of that name, or else a service account with its pods.
async fn one(cluster: &Cluster, named: &ServiceAccount) -> Result<ClusterFacts> {
    let namespace = &named.namespace;
    let (account, pods) = match fact(cluster.pod(namespace, &named.name).await)? {
        Fact::Present(pod) => (pod.account.clone(), Fact::Present(vec![pod])),
        _ => {
            let selector = format!("spec.serviceAccountName={}", named.name);
            (
                named.clone(),
                running_pods(cluster, Some(namespace), &selector).await?,
            )
        }
    };
    let accounts = fact(cluster.annotations_of(&account).await.map(Some))?;
    if accounts.shows(|found| found.is_empty()) && !pods.shows(|pods| !pods.is_empty()) {
        let missing = Error::input(format!("the cluster has no pod or service account {named}"));
        return Err(pods.unknown().map_or(
            missing.hint("check the name, and the kubeconfig's current context"),
            Error::from,
        ));
    }
    let mut annotated_neighbours = Vec::new();
    // They only help to explain a missing role, so a denial is no doubt.
    if account.name == "default"
        && let Fact::Present(all) = fact(cluster.annotations(Some(namespace)).await.map(Some))?
    {
        annotated_neighbours.extend(
            all.into_iter()
                .filter(|(_, it)| it.role.is_some())
                .map(|(other, _)| other),
        );
    }
    Ok(ClusterFacts {
        pods,
        accounts,
        annotated_neighbours,
        is_asked_by_name: true,
        ..ClusterFacts::default()
    })
}

async fn running_pods(
    cluster: &Cluster,
    namespace: Option<&str>,
    selector: &str,
) -> Result<Fact<Vec<Pod>>> {
    let pods = cluster.pods(namespace, selector).await;
    fact(pods.map(|pods| Some(pods.into_iter().filter(|pod| !pod.has_ended).collect())))
}

/// A denial is an answer, and any other failure ends the reading.
pub(super) fn fact<T>(read: Result<Option<T>>) -> Result<Fact<T>> {
    match read {
        Err(denial) if denial.kind == Kind::Denied => Ok(Fact::failed(denial)),
        other => other.map(Fact::from),
    }
}
