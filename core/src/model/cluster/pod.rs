//! A pod, as far as its way to AWS goes.

use std::collections::BTreeMap;

use crate::model::names::ServiceAccount;

/// How a Secret holds an IAM user's keys.
pub const STATIC_KEYS: [&str; 2] = ["aws_access_key_id", "aws_secret_access_key"];
const LONGEST_RENEWAL_SECONDS: i64 = 24 * 3600;

#[derive(Clone, Debug)]
pub struct Pod {
    pub name: String,
    pub account: ServiceAccount,
    /// What makes it again, as kubectl names that: `deployment/cart`.
    pub owner: Option<String>,
    /// Unix time. A restarted container keeps its pod's token, and a pending pod may have one.
    pub started: i64,
    pub has_ended: bool,
    /// Mounted or not.
    pub tokens: Vec<ProjectedToken>,
    pub containers: Vec<Container>,
}

#[derive(Clone, Debug, Default)]
pub struct Container {
    pub name: String,
    /// By the file at which each is mounted.
    pub tokens: BTreeMap<String, ProjectedToken>,
    /// Those that are not empty, and either are AWS's or come from a Secret.
    pub variables: BTreeMap<String, Variable>,
    /// `envFrom`, each with its prefix.
    pub imports: Vec<(Store, String)>,
    pub mounts: Vec<Mount>,
}

#[derive(Clone, Debug)]
pub struct ProjectedToken {
    /// `None` for the API server's own.
    pub audience: Option<String>,
    pub seconds: i64,
}

#[derive(Clone, Debug)]
pub enum Variable {
    Text(String),
    /// It may be a secret, so only that it is set is kept.
    Set,
    Key(Store, String),
}

/// By its name, in the pod's namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub enum Store {
    #[strum(to_string = "Secret {0}")]
    Secret(String),
    #[strum(to_string = "ConfigMap {0}")]
    ConfigMap(String),
}

#[derive(Clone, Debug)]
pub struct Mount {
    pub store: Store,
    /// With a key, the file that holds it. Without, the directory that holds them all.
    pub path: String,
    pub key: Option<String>,
}

impl Pod {
    pub fn full_name(&self) -> String {
        format!("{}/{}", self.account.namespace, self.name)
    }

    fn tokens_for(&self, audiences: &[String]) -> impl Iterator<Item = &ProjectedToken> {
        self.tokens.iter().filter(|token| {
            token
                .audience
                .as_ref()
                .is_some_and(|it| audiences.contains(it))
        })
    }

    /// Until when it may hold a token that it got no later than `switch`. The kubelet renews one
    /// after 80% of its life, or after a day if that is sooner.
    pub fn old_token_until(&self, switch: i64, audiences: &[String]) -> Option<i64> {
        let life = self
            .tokens_for(audiences)
            .map(|token| token.seconds)
            .max()?;
        (self.started <= switch && !self.has_ended)
            .then_some(switch + (life * 4 / 5).min(LONGEST_RENEWAL_SECONDS))
    }

    /// Whether it would lose its way to AWS if this Secret of its namespace named a role instead of
    /// static keys. `is_trusted` says whether that role admits its service account.
    pub fn needs_static_keys(&self, secret: &str, is_trusted: bool, audiences: &[String]) -> bool {
        let keys: Vec<_> = self
            .containers
            .iter()
            .flat_map(|it| it.keys_read(secret))
            .collect();
        let names_one = keys.iter().flatten().any(|key| STATIC_KEYS.contains(key));
        let can_log_in = is_trusted && self.tokens_for(audiences).next().is_some();
        !self.has_ended && (names_one || !keys.is_empty() && !can_log_in)
    }
}

impl Container {
    /// The keys that it takes from a Secret. `None` stands for a mount of all of them.
    fn keys_read(&self, secret: &str) -> Vec<Option<&str>> {
        let is_it = |store: &Store| matches!(store, Store::Secret(name) if name == secret);
        let mounted = self
            .mounts
            .iter()
            .filter(|mount| is_it(&mount.store))
            .map(|mount| mount.key.as_deref());
        let as_variables = self
            .variables
            .values()
            .filter_map(|variable| match variable {
                Variable::Key(store, key) if is_it(store) => Some(Some(key.as_str())),
                _ => None,
            });
        // A credentials file is of no use as a variable, so an import is for the keys.
        let imported = self
            .imports
            .iter()
            .filter(|(store, _)| is_it(store))
            .map(|_| Some(STATIC_KEYS[0]));
        mounted.chain(as_variables).chain(imported).collect()
    }
}
