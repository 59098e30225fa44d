//! The connection to AWS: clients, credentials, retries and waiting.

mod call;
mod connections;
mod credentials;
mod error;
mod gate;
mod http;
mod memory;
mod replies;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use aws_config::SdkConfig;
use aws_sdk_s3::config::{RequestChecksumCalculation, ResponseChecksumValidation};
use aws_types::service_config::ServiceConfigKey;
use memory::Memory;
use pool::{Caller, Clients};

use crate::system::calls::InFlight;
use crate::system::{Journal, clock};
use credstrap_core::model::FailedRead;
use credstrap_core::model::error::{Error, Kind, Result};
use credstrap_core::model::inventory::Fetched;
use credstrap_core::model::names::{AccountAccess, Issuer, Partition, ProviderArn, Region, WayIn};
use credstrap_core::model::spec::Access;
use credstrap_core::report::support::CallResult;

pub use call::{Backoff, Call, LAG_PATIENCE, PROPAGATION_PATIENCE};
pub use error::{AwsError, AwsResult, Reply};

pub use pool::{SignIn, configured_region};

/// A clock that is this far off will trouble other tools too.
const NOTABLE_SKEW: Duration = Duration::from_secs(120);

/// One stack's way to its account. Clones share the connections and the rate gates.
#[derive(Clone)]
pub struct Aws {
    pub account: String,
    pub region: Region,
    pub journal: Journal,
    login: SignIn,
    clients: Rc<Clients>,
    /// By ID, those of the other accounts that have been entered.
    entered: Rc<RefCell<BTreeMap<String, Rc<Clients>>>>,
    memory: Option<Rc<Memory>>,
    pub reach: Reach,
    /// The action that is never sent a second time: see [`Self::without_resending`].
    sent_once: &'static str,
}

/// How much of the account a run reads, which decides the cheapest way to.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    OneStack,
    /// All roles are read in one call.
    ManyStacks,
    /// The same, for a run that plans no write: what only a plan needs is not read, and listings
    /// are believed.
    Overview,
}

/// A service's client configuration. The SDK rejects FIPS together with an endpoint URL, so the URL
/// wins.
macro_rules! configured {
    ($sdk:ident, $service_id:literal, $config:expr) => {{
        let mut builder = $sdk::config::Builder::from($config);
        if has_own_endpoint($config, $service_id) {
            builder = builder.use_fips(false).use_dual_stack(false);
        }
        builder
    }};
}

macro_rules! client {
    ($sdk:ident, $service_id:literal, $config:expr) => {
        $sdk::Client::from_conf(configured!($sdk, $service_id, $config).build())
    };
}

// After the macros, which it uses.
mod pool;

impl Aws {
    /// Finds the credentials and asks whose they are, so that bad ones fail here, once.
    pub async fn connect(login: &SignIn, journal: &Journal) -> Result<Self> {
        let aws = Self::assuming_account(String::new(), login, journal).await?;
        Ok(Self {
            account: aws.caller_account().await?,
            ..aws
        })
    }

    /// Makes no call. The caller must check [`Self::caller_account`] before it writes.
    pub async fn assuming_account(
        account: String,
        login: &SignIn,
        journal: &Journal,
    ) -> Result<Self> {
        let clients = pool::clients(login, journal).await?;
        let region = login.region.clone();
        Ok(Self {
            account,
            region,
            journal: journal.clone(),
            login: login.clone(),
            clients,
            entered: Rc::default(),
            memory: None,
            reach: Reach::OneStack,
            sent_once: "",
        })
    }

    /// Gets into another account. From then on, [`Self::at`] leads there.
    pub async fn enter(&self, account_access: &AccountAccess) -> Result<Self> {
        let through = async |access| {
            Self::connect(
                &SignIn {
                    access,
                    ..self.login.clone()
                },
                &self.journal,
            )
            .await
        };
        let other = match &account_access.way {
            WayIn::Profile(name) => through(Access::of_profile(name)).await?,
            WayIn::Role(arn) => {
                let from = |caller: &Access| {
                    through(
                        caller
                            .clone()
                            .assuming(arn.clone(), account_access.external_id.clone()),
                    )
                };
                let own = &self.login.access;
                let first = Access {
                    roles: Vec::new(),
                    ..self.login.access.clone()
                };
                // The role may trust a pipeline's own identity, and not the role that this has
                // assumed.
                match from(own).await {
                    Err(refusal) if *own != first => from(&first).await.map_err(|_| refusal)?,
                    result => result?,
                }
            }
        };
        self.entered
            .borrow_mut()
            .insert(other.account.clone(), other.clients.clone());
        Ok(Self {
            account: other.account,
            clients: other.clients,
            ..self.clone()
        })
    }

    /// The same, in an account that has been entered; for `None`, in this one.
    pub fn at(&self, account: Option<&str>) -> Result<Self> {
        let Some(account) = account.filter(|id| *id != self.account) else {
            return Ok(self.clone());
        };
        let clients = self
            .entered
            .borrow()
            .get(account)
            .cloned()
            .ok_or(FailedRead::NotAsked)?;
        Ok(Self {
            account: account.into(),
            clients,
            ..self.clone()
        })
    }

    /// For looking before any write: each thing is read once, however many ask for it.
    pub fn remembering(&self) -> Self {
        Self {
            memory: Some(self.memory.clone().unwrap_or_default()),
            ..self.clone()
        }
    }

    /// Like [`Self::remembering`], with what `other` has read and will read.
    pub fn sharing(&self, other: &Self) -> Self {
        Self {
            memory: other.memory.clone(),
            reach: other.reach,
            ..self.clone()
        }
    }

    pub fn reaching(&self, reach: Reach) -> Self {
        Self {
            reach,
            ..self.remembering()
        }
    }

    /// For a write that replaces a whole document. Sent again later, it would undo what others
    /// have added meanwhile. So a failure that may pass ends in `Retry::Reread` instead.
    pub fn without_resending(&self, action: &'static str) -> Self {
        Self {
            sent_once: action,
            ..self.clone()
        }
    }

    /// Makes the next reads ask AWS again.
    pub fn forget(&self) {
        self.memory.iter().for_each(|memory| memory.clear());
    }

    pub async fn caller_account(&self) -> Result<String> {
        Ok(self.caller().await?.account)
    }

    pub async fn caller(&self) -> Result<Caller> {
        let ask = async || {
            let call = self.call("sts:GetCallerIdentity", "").impatient();
            let identity = call
                .send(|| self.sts().get_caller_identity().send())
                .await?;
            self.warn_of_a_wrong_clock();
            let caller = identity
                .account
                .zip(identity.arn)
                .map(|(account, arn)| Caller { account, arn });
            caller.ok_or_else(|| Error::new(Kind::Aws, "STS did not name the account"))
        };
        self.clients.caller.get_or_init(ask).await.clone()
    }

    fn warn_of_a_wrong_clock(&self) {
        let behind = clock::seconds_behind();
        if behind.unsigned_abs() >= NOTABLE_SKEW.as_secs() {
            let minutes = (behind.unsigned_abs() + 30) / 60;
            let direction = if behind > 0 { "behind" } else { "ahead of" };
            self.journal.warn(format!(
                "this machine's clock is about {minutes} minutes \
             {direction} AWS's, so this run goes by AWS's"
            ));
        }
    }

    pub fn partition(&self) -> &'static Partition {
        self.region.partition()
    }

    pub fn provider_arn(&self, issuer: &Issuer) -> ProviderArn {
        issuer.provider(&self.region, &self.account)
    }

    pub fn iam(&self) -> &aws_sdk_iam::Client {
        &self.clients.iam
    }

    pub fn sts(&self) -> &aws_sdk_sts::Client {
        &self.clients.sts
    }

    pub fn cloudfront(&self) -> &aws_sdk_cloudfront::Client {
        &self.clients.cloudfront
    }

    pub fn s3(&self, region: &Region) -> aws_sdk_s3::Client {
        let mut clients = self.clients.s3.borrow_mut();
        clients
            .entry(region.clone())
            .or_insert_with(|| s3_client(&self.clients.config, region))
            .clone()
    }

    pub fn s3_control(&self, region: &Region) -> aws_sdk_s3control::Client {
        let builder = configured!(aws_sdk_s3control, "S3 Control", &self.clients.config);
        aws_sdk_s3control::Client::from_conf(
            builder
                .region(aws_config::Region::new(region.to_string()))
                .build(),
        )
    }

    pub fn kms(&self) -> &aws_sdk_kms::Client {
        self.clients
            .kms
            .get_or_init(|| client!(aws_sdk_kms, "KMS", &self.clients.config))
    }

    pub fn secrets(&self) -> &aws_sdk_secretsmanager::Client {
        self.clients.secrets.get_or_init(|| {
            client!(
                aws_sdk_secretsmanager,
                "Secrets Manager",
                &self.clients.config
            )
        })
    }

    /// Reads a URL without credentials, as STS does.
    pub async fn fetch(&self, url: &str) -> Fetched {
        let gate = pool::gate_for_fetches();
        let _pass = gate.enter().await;
        let call = InFlight::begin("GET", url, None);
        let fetched = self.clients.http.get(url).await;
        let status = match fetched {
            Fetched::Body(_) => Some(200),
            Fetched::Status(status) => Some(status),
            Fetched::NoRoute(_) => None,
        };
        call.end(
            CallResult {
                status,
                ..CallResult::default()
            },
            &fetched.to_string(),
        );
        fetched
    }
}

fn s3_client(config: &SdkConfig, region: &str) -> aws_sdk_s3::Client {
    let builder = configured!(aws_sdk_s3, "S3", config)
        .region(aws_config::Region::new(region.to_string()))
        // As in the AWS CLI: a custom host seldom has a name for each bucket.
        .force_path_style(has_own_endpoint(config, "S3"))
        .request_checksum_calculation(RequestChecksumCalculation::WhenRequired)
        .response_checksum_validation(ResponseChecksumValidation::WhenRequired);
    aws_sdk_s3::Client::from_conf(builder.build())
}

fn has_own_endpoint(config: &SdkConfig, service_id: &str) -> bool {
    let key = ServiceConfigKey::builder()
        .service_id(service_id)
        .env("AWS_ENDPOINT_URL")
        .profile("endpoint_url")
        .build();
    config.endpoint_url().is_some()
        || key
            .ok()
            .and_then(|key| config.service_config()?.load_config(key))
            .is_some()
}
