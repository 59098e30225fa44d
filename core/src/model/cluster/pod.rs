//! A pod, as far as its way to AWS goes.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::model::names::{AUDIENCES, RoleArn, ServiceAccount};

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
    /// What the pod says to the identity webhook, which acts only on its service account otherwise.
    pub webhook_settings: WebhookSettings,
    /// A role that is named on the pod itself, where the webhook does not look.
    pub misplaced_role: Option<MisplacedRole>,
}

#[derive(Clone, Debug, Default)]
pub struct WebhookSettings {
    pub has_skip_label: bool,
    pub skipped_containers: Vec<String>,
}

/// An annotation that names a role, and has no effect on the webhook.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MisplacedRole {
    pub key: String,
    pub role: String,
}

impl MisplacedRole {
    /// The first annotation whose value is a role's ARN, or whose key is kube2iam's.
    pub fn among<'a>(
        annotations: impl IntoIterator<Item = (&'a String, &'a String)>,
    ) -> Option<Self> {
        let names_a_role = |key: &str, value: &str| {
            key == "iam.amazonaws.com/role" || value.trim().parse::<RoleArn>().is_ok()
        };
        let (key, role) = annotations
            .into_iter()
            .find(|(key, value)| names_a_role(key, value))?;
        Some(Self {
            key: key.clone(),
            role: role.trim().into(),
        })
    }
}

#[derive(Clone, Debug, Default)]
pub struct Container {
    pub name: String,
    pub is_init: bool,
    /// By the file at which each is mounted.
    pub tokens: BTreeMap<String, ProjectedToken>,
    /// Those that are not empty, and either are AWS's or come from a Secret.
    pub variables: BTreeMap<String, Variable>,
    /// `envFrom`, each with its prefix.
    pub imports: Vec<(Store, String)>,
    pub mounts: Vec<Mount>,
    /// By the directory at which each is mounted.
    pub volumes: BTreeMap<String, Volume>,
}

#[derive(Clone, Debug)]
pub struct Volume {
    pub name: String,
    /// Its content is not in the API: a container or a driver writes it, as with an emptyDir.
    pub is_opaque: bool,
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
    /// If it is optional, the pod starts without that key too.
    Key {
        store: Store,
        key: String,
        is_optional: bool,
    },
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
        self.renewed_by(switch, self.tokens_for(audiences))
    }

    /// The same for its tokens for the API server.
    pub fn old_api_token_until(&self, switch: i64) -> Option<i64> {
        self.renewed_by(
            switch,
            self.tokens.iter().filter(|token| token.audience.is_none()),
        )
    }

    fn renewed_by<'a>(
        &self,
        switch: i64,
        tokens: impl Iterator<Item = &'a ProjectedToken>,
    ) -> Option<i64> {
        let life = tokens.map(|token| token.seconds).max()?;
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
    /// The projected token that it sees at this path.
    pub fn token_at(&self, file: &str) -> Option<&ProjectedToken> {
        self.tokens
            .iter()
            .find(|(path, _)| resolved(path) == resolved(file))
            .map(|(_, token)| token)
    }

    /// The volume that holds this path.
    pub fn volume_at(&self, file: &str) -> Option<&Volume> {
        let holding = self
            .volumes
            .iter()
            .filter(|(directory, _)| resolved(file).starts_with(resolved(directory)));
        holding
            .max_by_key(|(directory, _)| directory.len())
            .map(|(_, volume)| volume)
    }

    /// The file of a token that AWS's providers usually accept.
    pub fn file_of_a_token_for_aws(&self) -> Option<&String> {
        self.tokens
            .iter()
            .find(|(_, token)| token.is_for_aws())
            .map(|(file, _)| file)
    }
    /// The keys that it takes from a Secret. `None` stands for a mount of all of them, and for a key
    /// that it can do without.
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
                Variable::Key {
                    store,
                    key,
                    is_optional,
                } if is_it(store) => Some((!is_optional).then_some(key.as_str())),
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

impl ProjectedToken {
    pub fn is_for_aws(&self) -> bool {
        self.audience
            .as_deref()
            .is_some_and(|audience| AUDIENCES.contains(&audience))
    }
}

/// A path in one spelling. On Windows the webhook writes `C:\var\run\…` for a mount at `/var/run/…`,
/// and `/var/run` is a link to `/run` in nearly every image.
pub(super) fn resolved(path: &str) -> PathBuf {
    let path = path.replace('\\', "/");
    let path = path
        .strip_prefix(['c', 'C'])
        .and_then(|rest| rest.strip_prefix(':'))
        .unwrap_or(&path);
    path.strip_prefix("/var")
        .filter(|rest| rest.starts_with("/run/"))
        .unwrap_or(path)
        .into()
}
