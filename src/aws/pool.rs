//! What the stacks of one run share: clients for each profile and region, and rate gates for each
//! account.

use credstrap_core::model::spec::Spec;
use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use aws_config::meta::region::RegionProviderChain;
use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, SdkConfig};

use super::credentials::{Keyring, Source};
use super::gate::Gate;
use super::replies::AwsClock;
use super::{has_own_endpoint, http};
use crate::system::Journal;
use aws_config::identity::IdentityCache;
use aws_credential_types::provider::SharedCredentialsProvider;
use credstrap_core::model::error::Result;
use credstrap_core::model::names::Region;
use credstrap_core::model::spec::Access;

const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(20);

/// Which credentials to use, and where.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct SignIn {
    pub region: Region,
    pub access: Access,
    /// It makes only calls that need no credentials, so nobody is asked for an MFA code.
    pub is_anonymous: bool,
}

impl SignIn {
    pub fn of(spec: &Spec, region: &Region) -> Self {
        Self::with(spec.access(), region.clone())
    }

    pub fn with(access: Access, region: Region) -> Self {
        Self {
            region,
            access,
            is_anonymous: false,
        }
    }

    pub fn anonymous(region: Region) -> Self {
        Self {
            is_anonymous: true,
            ..Self::with(Access::default(), region)
        }
    }
}

/// Whose the credentials are.
#[derive(Clone)]
pub struct Caller {
    pub account: String,
    pub arn: String,
}

pub(super) struct Clients {
    pub config: SdkConfig,
    /// `None` for an anonymous caller.
    pub keyring: Option<Rc<Keyring>>,
    pub http: http::Http,
    pub iam: aws_sdk_iam::Client,
    pub sts: aws_sdk_sts::Client,
    pub cloudfront: aws_sdk_cloudfront::Client,
    pub s3: RefCell<BTreeMap<Region, aws_sdk_s3::Client>>,
    pub kms: OnceCell<aws_sdk_kms::Client>,
    pub secrets: OnceCell<aws_sdk_secretsmanager::Client>,
    pub caller: tokio::sync::OnceCell<Result<Caller>>,
}

type Pending<T> = Rc<tokio::sync::OnceCell<Result<Rc<T>>>>;

// A process runs one command, on one thread.
thread_local! {
    static CLIENTS: RefCell<BTreeMap<SignIn, Pending<Clients>>> = RefCell::default();
    /// By access and partition.
    static KEYRINGS: RefCell<BTreeMap<(Access, &'static str), Pending<Keyring>>> = RefCell::default();
    static GATES: RefCell<BTreeMap<(String, bool), Rc<Gate>>> = RefCell::default();
}

pub(super) async fn clients(login: &SignIn, journal: &Journal) -> Result<Rc<Clients>> {
    let pending = CLIENTS.with_borrow_mut(|all| all.entry(login.clone()).or_default().clone());
    pending
        .get_or_init(|| Box::pin(make_clients(login, journal)))
        .await
        .clone()
}

async fn keyring(login: &SignIn, config: &SdkConfig, journal: &Journal) -> Result<Rc<Keyring>> {
    let key = (login.access.clone(), login.region.partition().id);
    let pending = KEYRINGS.with_borrow_mut(|all| all.entry(key).or_default().clone());
    let make = async || {
        Ok(Rc::new(Keyring::new(
            Source::of(login, config, journal).await?,
        )))
    };
    pending.get_or_init(make).await.clone()
}

/// IAM throttles an account much sooner than the other services do, so it has a gate of its own.
pub(super) fn gate(account: &str, action: &str) -> Rc<Gate> {
    GATES.with_borrow_mut(|all| {
        all.entry((account.into(), action.starts_with("iam:")))
            .or_default()
            .clone()
    })
}

/// They go to no account.
pub(super) fn gate_for_fetches() -> Rc<Gate> {
    gate("", "")
}

async fn make_clients(login: &SignIn, journal: &Journal) -> Result<Rc<Clients>> {
    let region = &login.region;
    let profile = &login.access.profile;
    let http = http::Http::new(profile.as_deref()).await?;
    let timeouts = TimeoutConfig::builder()
        .connect_timeout(http::CONNECT_TIMEOUT)
        .operation_attempt_timeout(ATTEMPT_TIMEOUT)
        .build();
    let region = aws_config::Region::new(region.to_string());
    let mut loader = aws_config::defaults(BehaviorVersion::latest())
        .region(region)
        .http_client(http.for_sdk())
        // `Call` retries instead: the SDK's budget drains under throttling, and it knows nothing of
        // eventual consistency.
        .retry_config(RetryConfig::disabled())
        .time_source(AwsClock)
        .timeout_config(timeouts);
    if let Some(profile) = profile {
        loader = loader.profile_name(profile);
    }
    let config = loader.load().await;
    let keyring = match login.is_anonymous {
        true => None,
        false => Some(keyring(login, &config, journal).await?),
    };
    let current = keyring
        .as_ref()
        .map(|it| it.current.clone())
        .unwrap_or_default();
    let config = config
        .into_builder()
        .credentials_provider(SharedCredentialsProvider::new(current))
        // The keyring is the cache.
        .identity_cache(IdentityCache::no_cache())
        .build();
    Ok(Rc::new(Clients {
        keyring,
        iam: client!(aws_sdk_iam, "IAM", &config),
        sts: client!(aws_sdk_sts, "STS", &config),
        cloudfront: client!(aws_sdk_cloudfront, "CloudFront", &config),
        s3: RefCell::default(),
        kms: OnceCell::new(),
        secrets: OnceCell::new(),
        caller: tokio::sync::OnceCell::new(),
        config,
        http,
    }))
}

/// The region of the environment, or else of the profile.
pub async fn configured_region(profile: Option<&str>) -> Option<Region> {
    let mut in_profile = aws_config::profile::ProfileFileRegionProvider::builder();
    if let Some(profile) = profile {
        in_profile = in_profile.profile_name(profile);
    }
    let chain = RegionProviderChain::first_try(
        aws_config::environment::EnvironmentVariableRegionProvider::new(),
    );
    chain
        .or_else(in_profile.build())
        .region()
        .await?
        .as_ref()
        .parse()
        .ok()
}
