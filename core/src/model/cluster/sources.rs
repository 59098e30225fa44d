//! Where a container gets its credentials from, in the order in which AWS's SDKs for Go look.

use std::collections::BTreeSet;

use super::profiles::{PROFILE_FILES, Profiles};
use super::{ClusterFacts, Container, Content, LiveRequest, Pod, Store, Variable, Via};
use crate::model::login::KeySource;
use crate::model::names::ServiceAccount;
use crate::model::{Fact, FailedRead};

pub const ROLE: &str = "AWS_ROLE_ARN";
pub const TOKEN_FILE: &str = "AWS_WEB_IDENTITY_TOKEN_FILE";

/// A role, and the token with which it is to be assumed.
#[derive(Clone)]
pub struct RoleSource {
    pub role: String,
    pub via: Via,
    pub token_file: Option<String>,
    /// Beside the role, in the same profile or Secret.
    pub static_keys: Option<KeySource>,
    /// The role that a chained profile goes on to assume.
    pub further_role: Option<String>,
}

/// What one container's SDK would use.
pub enum Credentials {
    /// One role, or one for each profile that the program may pick.
    WebIdentity(Vec<RoleSource>),
    /// As with EKS Pod Identity.
    Agent,
    /// Its profile is in this file, which is written while the pod runs.
    UnseenFile(String),
    /// `AWS_ROLE_ARN` without a token's file, which no SDK acts on.
    RoleAlone(String),
    Nothing,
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
                .flat_map(|container| stores_of(pod, container));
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
        let settings = PROFILE_FILES.iter().chain(&[ROLE, TOKEN_FILE]);
        let has_setting = |it: &Container| {
            settings
                .clone()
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
            Some(Variable::Key { store, key, .. }) => return stored(store, key, source),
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

    fn text_of(&self, pod: &Pod, container: &Container, name: &str) -> Answer<String> {
        Ok(self
            .variable(&pod.account.namespace, container, name)?
            .and_then(|value| value.text))
    }

    /// Static keys in the variables come before all of these, and the caller looks for them.
    pub(super) fn credentials_of(
        &self,
        pod: &Pod,
        container: &Container,
    ) -> Result<Credentials, FailedRead> {
        let role = self.variable(&pod.account.namespace, container, ROLE)?;
        let role = role.map(|value| value.text.unwrap_or(format!("in {ROLE}")));
        if let Some(role) = role.clone()
            && let token_file @ Some(_) = self.text_of(pod, container, TOKEN_FILE)?
        {
            let source = RoleSource {
                role,
                via: Via::Variables,
                token_file,
                static_keys: None,
                further_role: None,
            };
            return Ok(Credentials::WebIdentity(vec![source]));
        }
        let files = pod.profile_files(container);
        let chosen = self.text_of(pod, container, "AWS_PROFILE")?;
        let logins = self
            .profiles_in(&pod.account.namespace, &files.stores)?
            .logins(chosen.as_deref());
        Ok(if !logins.is_empty() {
            Credentials::WebIdentity(logins)
        } else if container
            .variables
            .keys()
            .any(|name| name.starts_with("AWS_CONTAINER_CREDENTIALS_"))
        {
            Credentials::Agent
        } else {
            files
                .unseen
                .map(Credentials::UnseenFile)
                .or(role.map(Credentials::RoleAlone))
                .unwrap_or(Credentials::Nothing)
        })
    }

    /// The store whose static keys some SDKs take before the variables' role.
    pub(super) fn keys_in_a_profile(&self, pod: &Pod, container: &Container) -> Answer<Store> {
        let files = pod.profile_files(container);
        if !files.are_certain {
            return Ok(None);
        }
        let chosen = self
            .text_of(pod, container, "AWS_PROFILE")?
            .unwrap_or("default".into());
        Ok(self
            .profiles_in(&pod.account.namespace, &files.stores)?
            .static_keys(&chosen)
            .cloned())
    }

    /// Some operators read their request's Secret through the API, and do not mount it.
    pub(super) fn profiles_of_requests(
        &self,
        account: &ServiceAccount,
    ) -> Result<Profiles, FailedRead> {
        let stores: Vec<_> = self.requests_of(account).map(LiveRequest::store).collect();
        self.profiles_in(
            &account.namespace,
            &Vec::from_iter(stores.iter().map(|store| (store, None))),
        )
    }

    /// Whether a request's Secret has an IAM user's keys, as before a conversion.
    pub(super) fn has_minted_keys(&self, account: &ServiceAccount) -> bool {
        self.requests_of(account).any(|request| {
            let content = self.content(&account.namespace, &request.store());
            matches!(content, Ok(Some(it)) if it.has_static_keys())
        })
    }
}

pub(super) fn has_token_for_aws(pod: &Pod) -> bool {
    pod.tokens.iter().any(|token| token.is_for_aws())
}

fn stores_of<'a>(pod: &'a Pod, container: &'a Container) -> impl Iterator<Item = &'a Store> {
    let of_variables = container
        .variables
        .iter()
        .filter_map(|(name, variable)| match variable {
            Variable::Key { store, .. } if name.starts_with("AWS_") => Some(store),
            _ => None,
        });
    let files = pod.profile_files(container);
    let has_both_variables = [ROLE, TOKEN_FILE]
        .iter()
        .all(|name| container.variables.contains_key(*name));
    let of_profiles = files
        .stores
        .into_iter()
        .filter(move |_| files.are_certain || !has_both_variables);
    of_variables
        .chain(container.imports.iter().map(|(store, _)| store))
        .chain(of_profiles.map(|(store, _)| store))
}

impl LiveRequest {
    pub(super) fn store(&self) -> Store {
        Store::Secret(self.secret.name.clone())
    }
}
