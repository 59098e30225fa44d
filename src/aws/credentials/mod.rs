//! A run's credentials. They are loaded before a call and not inside it, so that a helper can wait
//! for a person without meeting the call's timeout. All regions share them.

mod helper;
mod source;

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use aws_config::profile::ProfileSet;
use aws_credential_types::Credentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{ProvideCredentials, future};
use aws_types::os_shim_internal::{Env, Fs};
use tokio::time::Instant;

use super::AwsResult;
use crate::system::{Journal, clock};

pub use source::{ASSUME_ROLE, Source};

/// How long before their expiry credentials are loaded again.
const MARGIN: Duration = Duration::from_secs(30);
/// Any answer counts for so long, a failure too, so that calls side by side share one load.
const SHORTEST_LIFE: Duration = Duration::from_secs(5);

pub struct Keyring {
    source: Source,
    latest: tokio::sync::Mutex<Option<Load>>,
    pub current: Current,
}

struct Load {
    result: AwsResult<()>,
    /// `None` for credentials that do not expire.
    counts_until: Option<Instant>,
}

impl Keyring {
    pub fn new(source: Source) -> Self {
        Self {
            source,
            latest: tokio::sync::Mutex::default(),
            current: Current::default(),
        }
    }

    /// Loads credentials, unless the current ones last for another call.
    pub async fn renew(&self, journal: &Journal) -> AwsResult<()> {
        let mut latest = self.latest.lock().await;
        let still_counts = |load: &&Load| load.counts_until.is_none_or(|end| Instant::now() < end);
        if let Some(load) = latest.as_ref().filter(still_counts) {
            return load.result.clone();
        }
        let loaded = Box::pin(self.source.load(journal)).await;
        let life = loaded.as_ref().map_or(Some(SHORTEST_LIFE), life_of);
        let result = loaded.map(|credentials| self.current.set(credentials));
        *latest = Some(Load {
            result: result.clone(),
            counts_until: life.map(|life| Instant::now() + life),
        });
        result
    }
}

fn life_of(credentials: &Credentials) -> Option<Duration> {
    let left = credentials
        .expiry()?
        .duration_since(clock::system_time())
        .unwrap_or_default();
    Some(left.saturating_sub(MARGIN).max(SHORTEST_LIFE))
}

/// Hands the SDK what a [`Keyring`] has loaded.
#[derive(Clone, Debug, Default)]
pub struct Current(Arc<Mutex<Option<Credentials>>>);

impl Current {
    fn set(&self, credentials: Credentials) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(credentials);
    }
}

impl ProvideCredentials for Current {
    fn provide_credentials<'a>(&'a self) -> future::ProvideCredentials<'a>
    where
        Self: 'a,
    {
        let loaded = self
            .0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone();
        future::ProvideCredentials::ready(loaded.ok_or_else(CredentialsError::not_loaded_no_source))
    }
}

/// AWS's config and credentials files, with this profile selected.
pub async fn profiles(selected: Option<&str>) -> Option<ProfileSet> {
    let selected = selected.map(|name| name.to_string().into());
    aws_config::profile::load(&Fs::real(), &Env::real(), &Default::default(), selected)
        .await
        .ok()
}
