//! Where a run's credentials come from, where the SDK's own chain would not do: a named profile, an
//! assumed role, and a profile that needs an MFA code.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::SystemTime;

use aws_config::profile::{Profile, ProfileFileCredentialsProvider, ProfileSet};
use aws_config::provider_config::ProviderConfig;
use aws_credential_types::Credentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider, future};
use aws_sdk_sts::operation::assume_role::builders::AssumeRoleFluentBuilder;
use aws_types::SdkConfig;
use aws_types::os_shim_internal::{Env, Fs};
use tokio::sync::OnceCell;

use super::pool::{self, SignIn};
use super::replies::AwsClock;
use super::{AwsError, AwsResult};
use crate::system::Journal;
use credstrap_core::model::error::{Error, Kind, Result};
use credstrap_core::model::shell_word;
use credstrap_core::model::spec::Access;

pub const ASSUME_ROLE: &str = "sts:AssumeRole";
const SESSION_NAME: &str = "credstrap";

thread_local! {
    /// By profile. A code works only once, so all regions share the session.
    static MFA_SESSIONS: RefCell<BTreeMap<String, Rc<OnceCell<Result<Credentials>>>>> = RefCell::default();
}

/// `None` leaves it to the SDK.
pub async fn provider(
    login: &SignIn,
    config: &SdkConfig,
    journal: &Journal,
) -> Result<Option<SharedCredentialsProvider>> {
    if login.is_anonymous {
        return Ok(None);
    }
    let mut caller = login.clone();
    if let Some((role, external_id)) = caller.access.roles.pop() {
        let request = Box::pin(pool::clients(&caller, journal))
            .await?
            .sts
            .assume_role()
            .role_arn(&*role);
        let request = request
            .role_session_name(SESSION_NAME)
            .set_external_id(external_id.map(|id| id.to_string()));
        return Ok(Some(SharedCredentialsProvider::new(Session(request))));
    }
    let named = login.access.profile.as_deref();
    let has_keys = std::env::var("AWS_ACCESS_KEY_ID").is_ok_and(|key| !key.is_empty());
    if let Some(profiles) = profiles(named)
        .await
        .filter(|_| named.is_some() || !has_keys)
        && let Some(profile) = profiles.get_profile(profiles.selected_profile())
        && leads_to_mfa(&profiles, profile)
    {
        return Box::pin(through_mfa(profile, login, journal))
            .await
            .map(Some);
    }
    // The SDK's own chain would put the environment's keys first.
    Ok(named.map(|name| SharedCredentialsProvider::new(profile_credentials(name, config))))
}

/// AWS's config and credentials files, with this profile selected.
pub async fn profiles(selected: Option<&str>) -> Option<ProfileSet> {
    let selected = selected.map(|name| name.to_string().into());
    aws_config::profile::load(&Fs::real(), &Env::real(), &Default::default(), selected)
        .await
        .ok()
}

/// A profile may assume a role, and that call has to go the same way as all others.
fn profile_credentials(profile: &str, config: &SdkConfig) -> ProfileFileCredentialsProvider {
    let has_own_endpoint = super::has_own_endpoint(config, "STS");
    let mut context = ProviderConfig::default()
        .with_time_source(AwsClock)
        .with_region(config.region().cloned())
        .with_use_fips(config.use_fips().filter(|_| !has_own_endpoint))
        .with_use_dual_stack(config.use_dual_stack().filter(|_| !has_own_endpoint));
    if let Some((client, timeouts)) = config.http_client().zip(config.timeout_config()) {
        context = context
            .with_http_client(client)
            .with_timeout_config(timeouts.clone());
    }
    ProfileFileCredentialsProvider::builder()
        .configure(&context)
        .profile_name(profile)
        .build()
}

/// The SDK asks it again shortly before its credentials expire.
#[derive(Debug)]
struct Session(AssumeRoleFluentBuilder);

impl Session {
    async fn begin(&self) -> AwsResult<Credentials> {
        let role = self.0.get_role_arn().as_deref().unwrap_or_default();
        let reply = self
            .0
            .clone()
            .send()
            .await
            .map_err(|error| AwsError::new(ASSUME_ROLE, role, &error).of_a_session())?;
        let mut credentials = Credentials::builder()
            .provider_name(ASSUME_ROLE)
            .access_key_id("")
            .secret_access_key("");
        if let Some(given) = reply.credentials {
            credentials = credentials
                .access_key_id(given.access_key_id)
                .secret_access_key(given.secret_access_key)
                .session_token(given.session_token);
            credentials.set_expiry(SystemTime::try_from(given.expiration).ok());
        }
        Ok(credentials.build())
    }
}

impl ProvideCredentials for Session {
    fn provide_credentials<'a>(&'a self) -> future::ProvideCredentials<'a>
    where
        Self: 'a,
    {
        future::ProvideCredentials::new(async {
            self.begin()
                .await
                .map_err(|error| CredentialsError::provider_error(*error))
        })
    }
}

/// Whether it, or a profile that it builds on, has an `mfa_serial`, which the SDK would ignore.
fn leads_to_mfa(profiles: &ProfileSet, profile: &Profile) -> bool {
    let source = |it: &&Profile| {
        profiles.get_profile(it.get("source_profile").filter(|name| *name != it.name())?)
    };
    let limit = profiles.profiles().count();
    let chain: Vec<_> = std::iter::successors(Some(profile), source)
        .take(limit + 1)
        .collect();
    // A longer one is a circle, which the SDK reports.
    chain.len() <= limit
        && chain
            .iter()
            .take_while(|it| it.get("role_arn").is_some())
            .any(|it| it.get("mfa_serial").is_some())
}

async fn through_mfa(
    profile: &Profile,
    login: &SignIn,
    journal: &Journal,
) -> Result<SharedCredentialsProvider> {
    let name = profile.name();
    let setting = |key| profile.get(key).map(String::from);
    let unusable = |problem: &str| {
        Error::new(
            Kind::Credentials,
            format!("the profile {name} needs an MFA code, {problem}"),
        )
        .hint(format!(
            "run `eval \"$(aws configure export-credentials --profile {} --format env)\"`, \
             and leave --profile out",
            shell_word(name)
        ))
    };
    let source = profile
        .get("source_profile")
        .filter(|source| *source != name)
        .ok_or_else(|| unusable("and has no other source_profile"))?;
    let caller = SignIn {
        access: Access::of_profile(source),
        ..login.clone()
    };
    let request = pool::clients(&caller, journal)
        .await?
        .sts
        .assume_role()
        .set_role_arn(setting("role_arn"))
        .role_session_name(profile.get("role_session_name").unwrap_or(SESSION_NAME))
        .set_external_id(setting("external_id"))
        .set_duration_seconds(setting("duration_seconds").and_then(|text| text.parse().ok()));
    let Some(device) = setting("mfa_serial") else {
        return Ok(SharedCredentialsProvider::new(Session(request)));
    };
    let begin = async || {
        let code = journal
            .ask(&format!("MFA code for {device}:"))
            .ok_or_else(|| unusable("which only a terminal can ask for"))?;
        Ok(Session(request.serial_number(&device).token_code(code))
            .begin()
            .await?)
    };
    let session = MFA_SESSIONS.with_borrow_mut(|all| all.entry(name.into()).or_default().clone());
    session
        .get_or_init(begin)
        .await
        .clone()
        .map(SharedCredentialsProvider::new)
}
