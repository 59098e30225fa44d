//! Where a container gets its role from, in the order in which AWS's SDKs look.

use std::collections::BTreeSet;
use std::path::Path;

use super::{ClusterFacts, Container, Content, LiveRequest, Mount, Pod, Store, Variable, Via};
use crate::model::login::KeySource;
use crate::model::names::{AUDIENCES, ServiceAccount};
use crate::model::{Fact, FailedRead};

pub const ROLE: &str = "AWS_ROLE_ARN";
const TOKEN_FILE: &str = "AWS_WEB_IDENTITY_TOKEN_FILE";
const PROFILE_FILES: [&str; 2] = ["AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE"];

/// A role, and the token with which it is to be assumed.
#[derive(Clone)]
pub struct RoleSource {
    pub role: String,
    pub via: Via,
    pub token_file: Option<String>,
    /// Beside the role, in the same Secret.
    pub static_keys: Option<KeySource>,
}

/// A variable that is set.
pub struct Value {
    /// `None` if it may be a secret.
    text: Option<String>,
    pub source: KeySource,
}

/// `None` for what is not there, and an error for what could not be read.
pub type Answer<T> = Result<Option<T>, FailedRead>;

impl ClusterFacts {
    /// The Secrets and ConfigMaps that may name a role, or hide one. Each is by its namespace.
    pub fn stores_that_matter(&self) -> BTreeSet<(String, Store)> {
        let mut stores = BTreeSet::new();
        for pod in self.seen_pods().iter().filter(|pod| self.may_use_aws(pod)) {
            let of_containers = pod
                .containers
                .iter()
                .flat_map(Container::stores_that_matter);
            stores
                .extend(of_containers.map(|store| (pod.account.namespace.clone(), store.clone())));
        }
        let of_pods = self.seen_pods().iter().map(|pod| &pod.account);
        for account in self.seen_accounts().keys().chain(of_pods) {
            stores.extend(
                self.requests_of(account)
                    .map(|request| (account.namespace.clone(), request.store())),
            );
        }
        stores
    }

    pub(super) fn may_use_aws(&self, pod: &Pod) -> bool {
        let has_setting = |it: &Container| {
            PROFILE_FILES
                .iter()
                .chain(&[ROLE])
                .any(|name| it.variables.contains_key(*name))
        };
        self.is_asked_by_name
            || has_token_for_aws(pod)
            || pod.containers.iter().any(has_setting)
            || self.annotated_role(&pod.account).is_some()
            || self.requests_of(&pod.account).next().is_some()
    }

    pub(super) fn annotated_role(&self, account: &ServiceAccount) -> Option<&String> {
        self.seen_accounts().get(account)?.role.as_ref()
    }

    pub(super) fn requests_of(
        &self,
        account: &ServiceAccount,
    ) -> impl Iterator<Item = &LiveRequest> {
        let names_it = |it: &&LiveRequest| {
            it.secret.namespace == account.namespace && it.service_accounts.contains(&account.name)
        };
        self.seen_requests().iter().filter(names_it)
    }

    pub(super) fn content(&self, namespace: &str, store: &Store) -> Answer<&Content> {
        self.stores
            .get(&(namespace.into(), store.clone()))
            .unwrap_or(const { &Fact::NOT_ASKED })
            .known()
    }

    /// A container's own variable beats an imported one, and a later import an earlier one.
    pub(super) fn variable(
        &self,
        namespace: &str,
        container: &Container,
        name: &str,
    ) -> Answer<Value> {
        let stored = |store: &Store, key: &str, source: KeySource| {
            let entry = self
                .content(namespace, store)?
                .and_then(|content| content.0.get(key));
            Ok(entry.map(|entry| Value {
                text: entry.setting.clone(),
                source,
            }))
        };
        let source = KeySource::Variable;
        match container.variables.get(name) {
            Some(Variable::Text(text)) => {
                return Ok(Some(Value {
                    text: Some(text.clone()),
                    source,
                }));
            }
            Some(Variable::Set) => return Ok(Some(Value { text: None, source })),
            Some(Variable::Key(store, key)) => return stored(store, key, source),
            None => {}
        }
        for (store, prefix) in container.imports.iter().rev() {
            if let Some(key) = name.strip_prefix(prefix.as_str())
                && let Some(value) = stored(store, key, KeySource::Store(store.clone()))?
            {
                return Ok(Some(value));
            }
        }
        Ok(None)
    }

    /// The variables, or else a credentials file that the container mounts.
    pub(super) fn source_of(&self, namespace: &str, container: &Container) -> Answer<RoleSource> {
        let text = |name| {
            Answer::Ok(
                self.variable(namespace, container, name)?
                    .and_then(|value| value.text),
            )
        };
        if let Some(role) = self.variable(namespace, container, ROLE)? {
            let role = role.text.unwrap_or(format!("in {ROLE}"));
            return Ok(Some(RoleSource {
                role,
                via: Via::Variables,
                token_file: text(TOKEN_FILE)?,
                static_keys: None,
            }));
        }
        let profile = text("AWS_PROFILE")?.unwrap_or("default".into());
        let found = container
            .profile_mounts()
            .map(|mount| self.source_in(namespace, &mount.store, mount.key.as_ref(), &profile));
        first_found(found)
    }

    /// Some operators read their request's Secret through the API, and do not mount it.
    pub(super) fn source_of_requests(&self, account: &ServiceAccount) -> Answer<RoleSource> {
        first_found(
            self.requests_of(account).map(|request| {
                self.source_in(&account.namespace, &request.store(), None, "default")
            }),
        )
    }

    fn source_in(
        &self,
        namespace: &str,
        store: &Store,
        key: Option<&String>,
        profile: &str,
    ) -> Answer<RoleSource> {
        let Some(content) = self.content(namespace, store)? else {
            return Ok(None);
        };
        let entries = content
            .0
            .iter()
            .filter(|(name, _)| key.is_none_or(|key| key == *name));
        let mut profiles = entries
            .filter_map(|(_, entry)| entry.profiles.get(profile))
            .filter(|it| !it.is_chained);
        Ok(profiles.find_map(|profile| {
            let has_keys = profile.has_keys || key.is_none() && content.has_static_keys();
            Some(RoleSource {
                role: profile.role.clone()?,
                via: Via::Store(store.clone()),
                token_file: profile.token_file.clone(),
                static_keys: has_keys.then(|| KeySource::Store(store.clone())),
            })
        }))
    }
}

/// One that is found settles it, whatever could not be read of the others.
fn first_found<T>(answers: impl Iterator<Item = Answer<T>>) -> Answer<T> {
    let mut nothing = Ok(None);
    for answer in answers {
        match answer {
            Ok(Some(found)) => return Ok(Some(found)),
            unsettled => nothing = nothing.and(unsettled),
        }
    }
    nothing
}

pub(super) fn has_token_for_aws(pod: &Pod) -> bool {
    pod.tokens
        .iter()
        .filter_map(|token| token.audience.as_deref())
        .any(|audience| AUDIENCES.contains(&audience))
}

impl LiveRequest {
    pub(super) fn store(&self) -> Store {
        Store::Secret(self.secret.name.clone())
    }
}

impl Container {
    fn stores_that_matter(&self) -> impl Iterator<Item = &Store> {
        let of_variables = self
            .variables
            .iter()
            .filter_map(|(name, variable)| match variable {
                Variable::Key(store, _) if name.starts_with("AWS_") => Some(store),
                _ => None,
            });
        let mounted = self
            .profile_mounts()
            .filter(|_| !self.variables.contains_key(ROLE));
        of_variables
            .chain(self.imports.iter().map(|(store, _)| store))
            .chain(mounted.map(|mount| &mount.store))
    }

    /// Those that hold a file which a variable names. Without such a variable, the program may be
    /// told of any Secret that it mounts.
    fn profile_mounts(&self) -> impl Iterator<Item = &Mount> {
        let file = |name: &&str| match self.variables.get(*name) {
            Some(Variable::Text(file)) => Some(Path::new(file)),
            _ => None,
        };
        let files: Vec<_> = PROFILE_FILES.iter().filter_map(file).collect();
        self.mounts.iter().filter(move |mount| match &files[..] {
            [] => matches!(mount.store, Store::Secret(_)),
            files => files.iter().any(|file| file.starts_with(&mount.path)),
        })
    }
}
