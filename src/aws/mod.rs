//! The connection to AWS: clients, credentials, retries and waiting.

mod call;
mod error;
mod gate;
mod http;
mod memory;

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, SdkConfig};
use aws_sdk_s3::config::{RequestChecksumCalculation, ResponseChecksumValidation};
use aws_types::service_config::ServiceConfigKey;
pub use call::{Backoff, Call, LAG_PATIENCE, PROPAGATION_PATIENCE};
pub use error::{AwsError, AwsResult, Reply};
use gate::Gate;
pub use http::Fetched;
use memory::Memory;

use crate::base::Journal;
use crate::base::error::{Error, Kind, Result};
use crate::base::names::{Issuer, Partition, ProviderArn, Region};

const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(20);

/// One stack's way to its account. Clones share the connections and the rate gates.
#[derive(Clone)]
pub struct Aws {
    pub account: String,
    pub region: Region,
    pub journal: Journal,
    clients: Rc<Clients>,
    memory: Option<Rc<Memory>>,
}

struct Clients {
    config: SdkConfig,
    http: http::Http,
    iam: aws_sdk_iam::Client,
    sts: aws_sdk_sts::Client,
    cloudfront: aws_sdk_cloudfront::Client,
    s3: RefCell<BTreeMap<Region, aws_sdk_s3::Client>>,
    kms: OnceCell<aws_sdk_kms::Client>,
    secrets: OnceCell<aws_sdk_secretsmanager::Client>,
    iam_gate: Gate,
    other_gate: Gate,
}

/// A service's client configuration. The SDK rejects FIPS together with an endpoint URL, so the URL wins.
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

impl Aws {
    /// Finds the credentials and asks whose they are, so that bad ones fail here, once.
    pub async fn connect(region: &Region, journal: &Journal) -> Result<Self> {
        let aws = Self::assuming_account(String::new(), region, journal).await?;
        Ok(Self { account: aws.caller_account().await?, ..aws })
    }

    /// Makes no call. The caller must check [`Self::caller_account`] before it writes.
    pub async fn assuming_account(account: String, region: &Region, journal: &Journal) -> Result<Self> {
        let http = http::Http::new().await?;
        let config = aws_config::defaults(BehaviorVersion::latest())
            .region(aws_config::Region::new(region.to_string()))
            .http_client(http.for_sdk())
            // `Call` retries instead: the SDK's budget drains under throttling, and it knows nothing of eventual consistency.
            .retry_config(RetryConfig::disabled())
            .timeout_config(
                TimeoutConfig::builder()
                    .connect_timeout(http::CONNECT_TIMEOUT)
                    .operation_attempt_timeout(ATTEMPT_TIMEOUT)
                    .build(),
            )
            .load()
            .await;
        let clients = Clients {
            iam: client!(aws_sdk_iam, "IAM", &config),
            sts: client!(aws_sdk_sts, "STS", &config),
            cloudfront: client!(aws_sdk_cloudfront, "CloudFront", &config),
            s3: RefCell::default(),
            kms: OnceCell::new(),
            secrets: OnceCell::new(),
            config,
            http,
            iam_gate: Gate::default(),
            other_gate: Gate::default(),
        };
        Ok(Self { account, region: region.clone(), journal: journal.clone(), clients: clients.into(), memory: None })
    }

    /// For looking before any write: each thing is read once, however many ask for it.
    pub fn remembering(&self) -> Self {
        Self { memory: Some(self.memory.clone().unwrap_or_default()), ..self.clone() }
    }

    /// Makes the next reads ask AWS again.
    pub fn forget(&self) {
        self.memory.iter().for_each(|memory| memory.clear());
    }

    pub async fn caller_account(&self) -> Result<String> {
        let call = self.call("sts:GetCallerIdentity", "").impatient();
        let identity = call.send(|| self.sts().get_caller_identity().send()).await?;
        identity.account.ok_or_else(|| Error::new(Kind::Aws, "STS did not name the account"))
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
        clients.entry(region.clone()).or_insert_with(|| s3_client(&self.clients.config, region)).clone()
    }

    pub fn kms(&self) -> &aws_sdk_kms::Client {
        self.clients.kms.get_or_init(|| client!(aws_sdk_kms, "KMS", &self.clients.config))
    }

    pub fn secrets(&self) -> &aws_sdk_secretsmanager::Client {
        self.clients.secrets.get_or_init(|| client!(aws_sdk_secretsmanager, "Secrets Manager", &self.clients.config))
    }

    fn gate_for(&self, action: &str) -> &Gate {
        if action.starts_with("iam:") { &self.clients.iam_gate } else { &self.clients.other_gate }
    }

    /// Reads a URL without credentials, as STS does.
    pub async fn fetch(&self, url: &str) -> Fetched {
        let fetched = self.clients.http.get(url).await;
        self.journal.debug(format!("GET {url}: {fetched}"));
        fetched
    }
}

/// The region of the environment or profile if it lies in `partition`, else one that does.
pub async fn default_region(partition: &'static Partition) -> Region {
    use aws_config::meta::region::RegionProviderChain;
    let chain = RegionProviderChain::first_try(aws_config::environment::EnvironmentVariableRegionProvider::new());
    let configured = chain.or_else(aws_config::profile::ProfileFileRegionProvider::new()).region().await;
    let configured = configured.and_then(|region| region.as_ref().parse::<Region>().ok());
    configured.filter(|region| region.partition() == partition).unwrap_or_else(|| partition.home_region())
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
    let key =
        ServiceConfigKey::builder().service_id(service_id).env("AWS_ENDPOINT_URL").profile("endpoint_url").build();
    config.endpoint_url().is_some() || key.ok().and_then(|key| config.service_config()?.load_config(key)).is_some()
}
