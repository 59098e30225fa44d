//! Reads the cluster's facts, one [`Reading`] at a time. A read that fails leaves its fact unknown.

use std::rc::Rc;

use futures::{StreamExt, stream};

use super::SIDE_BY_SIDE;
use crate::platform::cluster::Cluster;
use credstrap_core::model::Fact;
use credstrap_core::model::cluster::{Answer, LiveCluster, Reading, Scope, Unanswered};
use credstrap_core::model::error::Result;

/// Puts what was read in its place.
pub type Learned = Box<dyn FnOnce(&mut LiveCluster)>;

/// Reads whatever the question asks for, until it has an answer.
pub async fn ask<T>(
    cluster: &Cluster,
    live: &mut LiveCluster,
    mut question: impl FnMut(&LiveCluster) -> Answer<T>,
) -> Result<T> {
    loop {
        match question(live) {
            Ok(answer) => return Ok(answer),
            Err(Unanswered::Failed(error)) => return Err(error),
            Err(Unanswered::Unread(reading)) => read(cluster, reading).await(live),
        }
    }
}

pub async fn read(cluster: &Cluster, reading: Reading) -> Learned {
    let exists = |is_there: bool| is_there.then_some(());
    match reading {
        Reading::Issuer => put(cluster.issuer().await, |live| &mut live.issuer),
        Reading::AnnouncedIssuer => put(cluster.announced_issuer().await, |live| {
            &mut live.announced_issuer
        }),
        Reading::Operator => put(cluster.has_operator().await.map(exists), |live| {
            &mut live.operator
        }),
        Reading::Infrastructure => put(cluster.infrastructure().await, |live| {
            &mut live.infrastructure
        }),
        Reading::Rollout => put(cluster.rollout().await.map(Some), |live| &mut live.rollout),
        Reading::Servers => put(cluster.api_servers().await.map(Some), |live| {
            &mut live.servers
        }),
        Reading::Tokens => put(cluster.token_samples().await.map(Some), |live| {
            &mut live.tokens
        }),
        Reading::AcceptedKeys => put(cluster.accepted_keys().await.map(Some), |live| {
            &mut live.accepted_keys
        }),
        Reading::KeysByNode => put(cluster.keys_by_node().await.map(Some), |live| {
            &mut live.keys_by_node
        }),
        Reading::NextKey => put(cluster.next_key().await, |live| &mut live.next_key),
        Reading::ActiveKey => put(cluster.active_key().await, |live| &mut live.active_key),
        Reading::BoundKeys => put(cluster.bound_keys().await, |live| &mut live.bound_keys),
        Reading::NewestKey => put(cluster.newest_key().await, |live| &mut live.newest_key),
        Reading::CloudCredential => put(cluster.cloud_credential().await, |live| {
            &mut live.cloud_credential
        }),
        Reading::Version => put(cluster.version().await, |live| &mut live.version),
        Reading::NotedLoss => put(cluster.noted_loss().await, |live| &mut live.noted_loss),
        Reading::PrivateZoneRole => put(cluster.private_zone_role().await, |live| {
            &mut live.private_zone_role
        }),
        Reading::Requests => put(cluster.requests().await.map(Some), |live| {
            &mut live.requests
        }),
        Reading::Workloads => {
            let facts = Box::pin(super::cluster::read(cluster, &Scope::Cluster)).await;
            put(facts.map(|facts| Some(Rc::new(facts))), |live| {
                &mut live.workloads
            })
        }
        Reading::Pods(namespace) => {
            let pods = cluster.pods(namespace.as_deref(), "").await;
            put(pods.map(Some), |live| {
                live.pods.entry(namespace).or_default()
            })
        }
        Reading::Secrets(names) => {
            let read_one = async |name| {
                let secret = cluster.secret_summary(&name).await;
                put(secret, |live| live.secrets.entry(name).or_default())
            };
            let all: Vec<_> = stream::iter(names)
                .map(read_one)
                .buffer_unordered(SIDE_BY_SIDE)
                .collect()
                .await;
            Box::new(|live| all.into_iter().for_each(|learned| learned(live)))
        }
        Reading::Namespace(name) => {
            let namespace = cluster.has_namespace(&name).await.map(exists);
            put(namespace, |live| live.namespaces.entry(name).or_default())
        }
        Reading::Subscriptions(namespace) => {
            let names = cluster.subscriptions(&namespace).await;
            put(names.map(Some), |live| {
                live.subscriptions.entry(namespace).or_default()
            })
        }
        Reading::Annotations(account) => {
            let annotations = cluster.annotations_on(&account).await;
            put(annotations, |live| {
                live.annotations.entry(account).or_default()
            })
        }
    }
}

fn put<T: 'static>(
    result: Result<Option<T>>,
    place: impl FnOnce(&mut LiveCluster) -> &mut Fact<T> + 'static,
) -> Learned {
    Box::new(|live| *place(live) = result.map_or_else(Fact::failed, Fact::from))
}
