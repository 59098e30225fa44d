//! The connections to AWS's APIs and the issuer, with the AWS CLI's proxy and CA settings.

use std::path::PathBuf;
use std::time::Duration;

use aws_smithy_http_client::Connector;
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use aws_smithy_http_client::tls::{Provider, TlsContext, TrustStore};
use aws_smithy_runtime_api::client::http::{
    HttpConnector, HttpConnectorSettings, SharedHttpClient, SharedHttpConnector, http_client_fn,
};
use aws_smithy_runtime_api::client::orchestrator::HttpRequest;
use aws_smithy_types::byte_stream::ByteStream;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::connections::Connections;
use super::replies::Observer;
use crate::system::files;
use credstrap_core::model::error::{Error, Kind, Result, root_cause};
use credstrap_core::model::inventory::Fetched;

pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const FETCH_TIMEOUT: Duration = Duration::from_secs(8);

pub struct Http {
    tls: TlsContext,
    pool: SharedHttpConnector,
}

impl Http {
    pub async fn new(profile: Option<&str>) -> Result<Self> {
        let tls = TlsContext::builder()
            .with_trust_store(trust_store(profile).await?)
            .build();
        let tls = tls
            .map_err(|cause| Error::input(format!("cannot set up TLS: {}", root_cause(&cause))))?;
        let for_pools = tls.clone();
        let settings = HttpConnectorSettings::builder()
            .connect_timeout(CONNECT_TIMEOUT)
            .build();
        let pool = SharedHttpConnector::new(Connections::new(move || {
            connector(&for_pools, settings.clone())
        }));
        Ok(Self { tls, pool })
    }

    pub fn for_sdk(&self) -> SharedHttpClient {
        let tls = self.tls.clone();
        let pool = SharedHttpConnector::new(Observer(self.pool.clone()));
        // Instance and container credentials bring their own short timeouts, which keep their
        // absence quick.
        http_client_fn(move |settings, _| match settings.connect_timeout() {
            Some(timeout) if timeout < CONNECT_TIMEOUT => connector(&tls, settings.clone()),
            _ => pool.clone(),
        })
    }

    pub async fn get(&self, url: &str) -> Fetched {
        let exchange = async {
            let mut request = HttpRequest::get(url).map_err(|cause| root_cause(&cause))?;
            // AWS WAF's core rules block a request without one.
            request.headers_mut().insert(
                "user-agent",
                concat!("credstrap/", env!("CARGO_PKG_VERSION")),
            );
            let response = self
                .pool
                .call(request)
                .await
                .map_err(|cause| root_cause(&cause))?;
            let status = response.status().as_u16();
            let body = ByteStream::new(response.into_body())
                .collect()
                .await
                .map_err(|cause| root_cause(&cause))?;
            Ok(if status == 200 {
                Fetched::Body(body.to_vec())
            } else {
                Fetched::Status(status)
            })
        };
        let outcome = tokio::time::timeout(FETCH_TIMEOUT, exchange).await;
        outcome
            .unwrap_or_else(|_| Err("timed out".into()))
            .unwrap_or_else(Fetched::NoRoute)
    }
}

fn connector(tls: &TlsContext, settings: HttpConnectorSettings) -> SharedHttpConnector {
    let builder = Connector::builder()
        .proxy_config(ProxyConfig::from_env())
        .connector_settings(settings);
    SharedHttpConnector::new(
        builder
            .tls_provider(Provider::Rustls(CryptoMode::AwsLc))
            .tls_context(tls.clone())
            .build(),
    )
}

/// The SDK ignores `AWS_CA_BUNDLE` and `ca_bundle`. As in the AWS CLI, a bundle replaces the
/// system's roots.
async fn trust_store(profile: Option<&str>) -> Result<TrustStore> {
    let profiles = super::credentials::profiles(profile).await;
    if let Some(name) = profile.filter(|name| {
        profiles
            .as_ref()
            .is_some_and(|all| all.get_profile(name).is_none())
    }) {
        let problem = format!("AWS's config and credentials files have no profile {name}");
        return Err(Error::new(Kind::Credentials, problem)
            .hint("`aws configure list-profiles` shows those that they have"));
    }
    let in_profile = profiles.and_then(|profiles| profiles.get("ca_bundle").map(PathBuf::from));
    let path = std::env::var_os("AWS_CA_BUNDLE")
        .filter(|path| !path.is_empty())
        .map(PathBuf::from)
        .or(in_profile);
    let Some(path) = path else {
        return Ok(TrustStore::default());
    };
    let text = files::read_text(&path)
        .map_err(|error| error.hint("check AWS_CA_BUNDLE, or the profile's ca_bundle"))?;
    // The SDK panics on a certificate that rustls rejects, so it gets only those that rustls takes.
    let usable: Vec<_> = CertificateDer::pem_slice_iter(text.as_bytes())
        .flatten()
        .filter(|certificate| {
            rustls::RootCertStore::empty()
                .add(certificate.clone())
                .is_ok()
        })
        .map(|certificate| pem::Pem::new("CERTIFICATE", certificate.to_vec()))
        .collect();
    if usable.is_empty() {
        return Err(
            Error::input(format!("{} holds no PEM certificate", path.display()))
                .hint("check AWS_CA_BUNDLE, or the profile's ca_bundle"),
        );
    }
    Ok(TrustStore::empty().with_pem_certificate(pem::encode_many(&usable)))
}
