//! An OpenShift cluster in memory, with an operator that acts only while a run waits.

use std::rc::Rc;

use crate::model::cluster::*;
use crate::model::error::{Error, Kind};
use crate::model::host::testing::ACCOUNT;
use crate::model::keys::PublicKey;
use crate::model::names::{Issuer, SecretRef};
use crate::model::testing::key;
use crate::model::{Fact, manifests, yaml};

use super::command::request;
use super::fixture;

const OWN_ISSUER: &str = "https://kubernetes.default.svc";
const NAMESPACES: [&str; 2] = ["alpha", "beta"];

/// Each can be made unknown, by the name of its [`Reading`].
pub const FACTS: [&str; 20] = [
    "Issuer",
    "Operator",
    "Infrastructure",
    "Rollout",
    "Servers",
    "Tokens",
    "AcceptedKeys",
    "KeysByNode",
    "NextKey",
    "ActiveKey",
    "BoundKeys",
    "NewestKey",
    "CloudCredential",
    "Version",
    "NotedLoss",
    "Requests",
    "Workloads",
    "Pods",
    "Secrets",
    "Namespace",
];

/// It signs with key 0. With an issuer its Secrets name the roles, and without one they hold
/// static keys.
pub fn running(issuer: Option<&Issuer>) -> LiveCluster {
    let mut cluster = LiveCluster {
        url: "https://api.example".into(),
        issuer: issuer.map(ToString::to_string).into(),
        operator: Fact::Present(()),
        infrastructure: Fact::Present(Infrastructure {
            cloud: Some("AWS".into()),
            ..Infrastructure::default()
        }),
        next_key: Fact::Present(next(key(0).public)),
        bound_keys: Fact::Present(BoundKeys {
            kids: [("key-0".into(), key(0).public.kid())].into(),
            resource_version: None,
        }),
        newest_key: Fact::Absent,
        cloud_credential: Fact::Present(CloudCredential::default()),
        version: Fact::Present("4.19".parse().unwrap()),
        noted_loss: Fact::Absent,
        private_zone_role: Fact::Absent,
        requests: Fact::Present(NAMESPACES.map(live_request).into()),
        ..LiveCluster::default()
    };
    for namespace in NAMESPACES {
        let secret = if issuer.is_some() {
            manifest(namespace, &fixture::role_name(namespace)).summary
        } else {
            minted()
        };
        cluster
            .secrets
            .insert(secret_of(namespace), Fact::Present(secret));
    }
    restart_servers(&mut cluster, 0);
    cluster
}

fn secret_of(namespace: &str) -> SecretRef {
    request(namespace).secret
}

pub fn manifest(namespace: &str, role: &str) -> SecretManifest {
    let text = manifests::secret(
        &request(namespace),
        &format!("arn:aws:iam::{ACCOUNT}:role/{role}"),
    );
    SecretManifest::parse(&yaml::parse(&text).unwrap()[0]).unwrap()
}

fn minted() -> SecretSummary {
    let data = serde_json::json!({"data": {"aws_access_key_id": "QUtJQQ==", "aws_secret_access_key": "eA=="}});
    SecretSummary::of(&data).unwrap()
}

fn live_request(namespace: &str) -> LiveRequest {
    LiveRequest {
        secret: secret_of(namespace),
        service_accounts: vec!["operator".into()],
        is_provisioned: true,
        user: None,
        names_its_role: false,
        is_of_the_release: true,
        policy: Some(fixture::allowed()),
    }
}

fn next(public: PublicKey) -> NextKey {
    NextKey {
        public,
        uid: None,
        resource_version: None,
    }
}

/// What a pod would show to STS.
pub fn token(cluster: &LiveCluster) -> TokenSample {
    cluster.tokens().unwrap().remove(0)
}

/// The operator makes a key if it has none, and rolls out what has changed.
pub fn operate(cluster: &mut LiveCluster, now: i64) {
    if cluster.next_key.is_absent() {
        let index = if token(cluster).kid == key(1).public.kid() {
            2
        } else {
            1
        };
        cluster.next_key = Fact::Present(next(key(index).public));
        let mut bound = cluster.bound_keys().unwrap();
        bound
            .kids
            .insert(format!("key-{index}"), key(index).public.kid());
        cluster.bound_keys = Fact::Present(bound);
        return;
    }
    let is_accepted_only = |key: &PublicKey| {
        !cluster
            .bound_keys()
            .unwrap()
            .kids
            .values()
            .any(|kid| *kid == key.kid())
    };
    if token(cluster).issuer != issuer(cluster)
        || cluster
            .accepted_keys()
            .unwrap()
            .iter()
            .any(is_accepted_only)
    {
        restart_servers(cluster, now);
    }
}

fn issuer(cluster: &LiveCluster) -> String {
    cluster
        .issuer()
        .unwrap()
        .map_or(OWN_ISSUER, String::as_str)
        .into()
}

/// Only now do they take up the issuer and the keys.
pub fn restart_servers(cluster: &mut LiveCluster, now: i64) {
    let signing = cluster.next_key().unwrap().unwrap().public.clone();
    let bound: Vec<_> = cluster.bound_keys().unwrap().kids.into_values().collect();
    let issuer = issuer(cluster);
    let issuers_by_node = [("master".into(), vec![Some(issuer.clone())])].into();
    cluster.rollout = Fact::Present(Rollout {
        issuer: Some(issuer.clone()),
        expiring: Vec::new(),
        issuers_by_node,
    });
    cluster.servers = Fact::Present(vec![ApiServer {
        name: "master".into(),
        started: Some(now),
    }]);
    cluster.tokens = Fact::Present(vec![TokenSample {
        issuer: issuer.clone(),
        kid: signing.kid(),
    }]);
    cluster.announced_issuer = Fact::Present(issuer);
    cluster.active_key = Fact::Present(ActiveKey {
        public: signing,
        since: Some(now),
    });
    let keys = (0..3)
        .map(|index| key(index).public)
        .filter(|key| bound.contains(&key.kid()));
    cluster.accepted_keys = Fact::Present(keys.collect());
    cluster.keys_by_node = Fact::Present([("master".into(), bound)].into());
}

/// Copies one fact from the real cluster, unless it is the one that is denied.
pub fn read(truth: &LiveCluster, reading: &Reading, denied: Option<&str>, live: &mut LiveCluster) {
    let name = format!("{reading:?}");
    let is_denied = denied.is_some() && name.split('(').next() == denied;
    macro_rules! seen {
        ($fact:expr) => {
            if is_denied {
                Fact::failed(Error::new(Kind::Denied, format!("cannot read {name}")))
            } else {
                $fact
            }
        };
    }
    macro_rules! copy {
        ($field:ident) => {
            live.$field = seen!(truth.$field.clone())
        };
    }
    match reading.clone() {
        Reading::Issuer => copy!(issuer),
        Reading::AnnouncedIssuer => copy!(announced_issuer),
        Reading::Operator => copy!(operator),
        Reading::Infrastructure => copy!(infrastructure),
        Reading::Rollout => copy!(rollout),
        Reading::Servers => copy!(servers),
        Reading::Tokens => copy!(tokens),
        Reading::AcceptedKeys => copy!(accepted_keys),
        Reading::KeysByNode => copy!(keys_by_node),
        Reading::NextKey => copy!(next_key),
        Reading::ActiveKey => copy!(active_key),
        Reading::BoundKeys => copy!(bound_keys),
        Reading::NewestKey => copy!(newest_key),
        Reading::CloudCredential => copy!(cloud_credential),
        Reading::Version => copy!(version),
        Reading::NotedLoss => copy!(noted_loss),
        Reading::PrivateZoneRole => copy!(private_zone_role),
        Reading::Requests => copy!(requests),
        Reading::Workloads => {
            let facts = ClusterFacts {
                pods: Fact::Present(Vec::new()),
                accounts: Fact::Present(Default::default()),
                requests: truth.requests.clone(),
                requesters: Fact::Absent,
                ..ClusterFacts::default()
            };
            live.workloads = seen!(Fact::Present(Rc::new(facts)));
        }
        Reading::Pods(namespace) => {
            let pods = truth.pods.get(&None).cloned().unwrap_or(Fact::Absent);
            live.pods.insert(namespace, seen!(pods));
        }
        Reading::Secrets(names) => {
            for secret in names {
                let fact = truth.secrets.get(&secret).cloned().unwrap_or(Fact::Absent);
                live.secrets.insert(secret, seen!(fact));
            }
        }
        Reading::Namespace(namespace) => {
            drop(live.namespaces.insert(namespace, seen!(Fact::Present(()))))
        }
        Reading::Subscriptions(namespace) => {
            drop(live.subscriptions.insert(namespace, Fact::Absent))
        }
        Reading::Annotations(account) => drop(live.annotations.insert(account, Fact::Absent)),
    }
}
