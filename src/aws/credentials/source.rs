//! Where credentials come from. The SDK's own chain serves, except where it falls short of the AWS
//! CLI: a named profile, an MFA code, a helper that prompts, and the region of `aws login`.

use aws_config::SdkConfig;
use aws_config::login::LoginCredentialsProvider;
use aws_config::profile::{Profile, ProfileFileCredentialsProvider, ProfileSet};
use aws_config::provider_config::ProviderConfig;
use aws_credential_types::Credentials;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider};
use aws_sdk_sts::operation::assume_role::builders::AssumeRoleFluentBuilder;
use std::time::SystemTime;

use super::{helper, profiles};
use crate::aws::replies::AwsClock;
use crate::aws::{Aws, AwsError, AwsResult, SignIn, configured_region, has_own_endpoint};
use crate::system::Journal;
use credstrap_core::model::error::{Error, Kind, Result};
use credstrap_core::model::shell_word;
use credstrap_core::model::spec::Access;

pub const ASSUME_ROLE: &str = "sts:AssumeRole";
const SESSION_NAME: &str = "credstrap";
const HELPER: &str = "credential_process";
const LOGIN: &str = "login_session";
/// The SDK takes any of these before a helper or a login.
const PREFERRED_SOURCES: [&str; 3] = ["web_identity_token_file", "sso_session", "sso_start_url"];

pub enum Source {
    Sdk(SharedCredentialsProvider),
    Helper {
        profile: String,
        command: String,
    },
    /// One for each region in which the session may have begun, since only that one can refresh it.
    Login(Vec<SharedCredentialsProvider>),
    Session(Box<Session>),
    /// An MFA code works only once.
    Fixed(Credentials),
}

/// A role, and who assumes it.
pub struct Session {
    caller: Aws,
    request: AssumeRoleFluentBuilder,
}

impl Source {
    /// `config` has the SDK's own chain.
    pub async fn of(sign_in: &SignIn, config: &SdkConfig, journal: &Journal) -> Result<Self> {
        let mut caller = sign_in.clone();
        if let Some((role, external_id)) = caller.access.roles.pop() {
            let mut session = Session::of(&caller, journal).await?;
            session.request = session
                .request
                .role_arn(&*role)
                .set_external_id(external_id.map(|id| id.to_string()));
            return Ok(Self::Session(Box::new(session)));
        }
        let named = sign_in.access.profile.as_deref();
        let has_keys = std::env::var("AWS_ACCESS_KEY_ID").is_ok_and(|key| !key.is_empty());
        if let Some(profiles) = profiles(named)
            .await
            .filter(|_| named.is_some() || !has_keys)
            && let Some(profile) = profiles.get_profile(profiles.selected_profile())
            && is_beyond_the_sdk(&profiles, profile)
        {
            return Self::of_profile(profile, sign_in, config, journal).await;
        }
        // The SDK's own chain would put the environment's keys before a named profile.
        let provider = named
            .map(|name| profile_credentials(name, config))
            .or(config.credentials_provider());
        provider
            .map(Self::Sdk)
            .ok_or_else(|| Error::new(Kind::Credentials, "the SDK has no source of credentials"))
    }

    async fn of_profile(
        profile: &Profile,
        sign_in: &SignIn,
        config: &SdkConfig,
        journal: &Journal,
    ) -> Result<Self> {
        if profile.get("role_arn").is_some() {
            return Self::of_role_in(profile, sign_in, journal).await;
        }
        let Some(session) = profile.get(LOGIN) else {
            let command = profile.get(HELPER).unwrap_or_default().into();
            return Ok(Self::Helper {
                profile: profile.name().into(),
                command,
            });
        };
        // `aws login` has taken the profile's region or the environment's. Neither records which.
        let mut regions = Vec::from_iter(profile.get("region").map(String::from));
        regions.extend(
            configured_region(Some(profile.name()))
                .await
                .map(|it| it.to_string()),
        );
        regions.push(sign_in.region.to_string());
        regions.dedup();
        let in_region = |region: String| {
            let context =
                provider_config(config).with_region(Some(aws_config::Region::new(region)));
            SharedCredentialsProvider::new(
                LoginCredentialsProvider::builder(session)
                    .configure(&context)
                    .build(),
            )
        };
        Ok(Self::Login(regions.into_iter().map(in_region).collect()))
    }

    async fn of_role_in(profile: &Profile, sign_in: &SignIn, journal: &Journal) -> Result<Self> {
        let name = profile.name();
        let setting = |key| profile.get(key).map(String::from);
        let unusable = |problem: &str| {
            let export = format!(
                "aws configure export-credentials --profile {} --format env",
                shell_word(name)
            );
            Error::new(
                Kind::Credentials,
                format!("the profile {name} needs an MFA code, {problem}"),
            )
            .hint(format!(
                "run `eval \"$({export})\"`, and leave --profile out"
            ))
        };
        let source =
            source_of(profile).ok_or_else(|| unusable("and has no other source_profile"))?;
        let caller = SignIn {
            access: Access::of_profile(source),
            ..sign_in.clone()
        };
        let mut session = Session::of(&caller, journal).await?;
        session.request = session
            .request
            .set_role_arn(setting("role_arn"))
            .role_session_name(profile.get("role_session_name").unwrap_or(SESSION_NAME))
            .set_external_id(setting("external_id"))
            .set_duration_seconds(setting("duration_seconds").and_then(|text| text.parse().ok()));
        let Some(device) = setting("mfa_serial") else {
            return Ok(Self::Session(Box::new(session)));
        };
        let code = journal
            .ask(&format!("MFA code for {device}:"))
            .ok_or_else(|| unusable("which only a terminal can ask for"))?;
        session.request = session.request.serial_number(device).token_code(code);
        Ok(Self::Fixed(session.begin().await?))
    }

    pub async fn load(&self, journal: &Journal) -> AwsResult<Credentials> {
        match self {
            Self::Sdk(provider) => from_sdk(provider).await,
            Self::Helper { profile, command } => {
                let name = format!("the {HELPER} of the profile {profile}");
                let result = journal
                    .lending_the_terminal(&format!("Waiting for {name}"), helper::run(command))
                    .await;
                result.map_err(|problem| AwsError::no_credentials(format!("{name} {problem}")))
            }
            Self::Login(providers) => {
                let mut first_failure = None;
                for provider in providers {
                    match from_sdk(provider).await {
                        Ok(credentials) => return Ok(credentials),
                        Err(failure) => first_failure = first_failure.or(Some(failure.message)),
                    }
                }
                Err(AwsError::no_credentials(format!(
                    "{}; the profile's region has to be the one in which `aws login` ran",
                    first_failure.unwrap_or_default()
                )))
            }
            Self::Session(session) => session.begin().await,
            Self::Fixed(credentials) => Ok(credentials.clone()),
        }
    }
}

impl Session {
    async fn of(caller: &SignIn, journal: &Journal) -> Result<Self> {
        let caller = Box::pin(Aws::assuming_account(String::new(), caller, journal)).await?;
        let request = caller.sts().assume_role().role_session_name(SESSION_NAME);
        Ok(Self { caller, request })
    }

    async fn begin(&self) -> AwsResult<Credentials> {
        let role = self.request.get_role_arn().as_deref().unwrap_or_default();
        let call = self.caller.call(ASSUME_ROLE, role).impatient();
        let reply = call
            .send(|| self.request.clone().send())
            .await
            .map_err(AwsError::of_a_session)?;
        let given = reply
            .credentials
            .ok_or_else(|| AwsError::no_credentials("STS has sent none".into()))?;
        let expiry = SystemTime::try_from(given.expiration).ok();
        Ok(Credentials::new(
            given.access_key_id,
            given.secret_access_key,
            Some(given.session_token),
            expiry,
            ASSUME_ROLE,
        ))
    }
}

/// A profile may sign a call of its own. If a wrong clock spoils that, the refusal tells the time.
async fn from_sdk(provider: &SharedCredentialsProvider) -> AwsResult<Credentials> {
    let load = async || {
        provider
            .provide_credentials()
            .await
            .map_err(|cause| AwsError::of_loading(&cause))
    };
    match load().await {
        Err(error) if error.is_about_the_clock() => load().await,
        result => result,
    }
}

fn profile_credentials(profile: &str, config: &SdkConfig) -> SharedCredentialsProvider {
    let context = provider_config(config).with_time_source(AwsClock);
    SharedCredentialsProvider::new(
        ProfileFileCredentialsProvider::builder()
            .configure(&context)
            .profile_name(profile)
            .build(),
    )
}

/// A provider's own calls have to go the same way as all others.
fn provider_config(config: &SdkConfig) -> ProviderConfig {
    let has_own_endpoint = has_own_endpoint(config, "STS");
    let context = ProviderConfig::default()
        .with_region(config.region().cloned())
        .with_use_fips(config.use_fips().filter(|_| !has_own_endpoint))
        .with_use_dual_stack(config.use_dual_stack().filter(|_| !has_own_endpoint));
    match config.http_client().zip(config.timeout_config()) {
        Some((client, timeouts)) => context
            .with_http_client(client)
            .with_timeout_config(timeouts.clone()),
        None => context,
    }
}

/// The other profile with whose credentials this one assumes its role.
fn source_of(profile: &Profile) -> Option<&str> {
    profile.get("role_arn")?;
    profile
        .get("source_profile")
        .filter(|name| *name != profile.name())
}

/// Whether it, or a profile that it builds on, has an MFA device, a helper or a login.
fn is_beyond_the_sdk(profiles: &ProfileSet, profile: &Profile) -> bool {
    let limit = profiles.profiles().count();
    let chain = std::iter::successors(Some(profile), |it| profiles.get_profile(source_of(it)?));
    let chain: Vec<_> = chain.take(limit + 1).collect();
    let is_beyond = |profile: &&Profile| {
        let has = |key: &&str| profile.get(key).is_some();
        match has(&"role_arn") {
            true => has(&"mfa_serial"),
            false => [HELPER, LOGIN].iter().any(has) && !PREFERRED_SOURCES.iter().any(has),
        }
    };
    // A longer one is a circle, which the SDK reports.
    chain.len() <= limit && chain.iter().any(is_beyond)
}
