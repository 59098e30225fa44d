//! Pulls a release's manifests from its image, or from a mirror of that.

mod layer;
pub mod logins;

use crate::system::Journal;
use crate::system::calls::InFlight;
use credstrap_core::model::error::{Error, Kind, Result, root_cause};
use credstrap_core::model::release::{Image, RegistryAccess};
use credstrap_core::report::support::CallResult;
use futures::StreamExt;
pub use layer::ReleaseFiles;
use oci_client::client::{Certificate, CertificateEncoding, ClientConfig};
use oci_client::errors::OciDistributionError as Failure;
use oci_client::errors::OciErrorCode;
use oci_client::manifest::{ImageIndexEntry, OciDescriptor};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference, RegistryOperation};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const READ_TIMEOUT: Duration = Duration::from_secs(60);
/// The pauses before another try, where a registry is busy or a connection breaks.
const PAUSES: [Duration; 3] = [
    Duration::from_millis(200),
    Duration::from_secs(1),
    Duration::from_secs(3),
];

thread_local! {
    /// A fleet's stacks mostly share a few releases.
    static PULLED: RefCell<BTreeMap<Image, Rc<ReleaseFiles>>> = RefCell::default();
}

/// Tries each place in turn, and fails with the problems of all.
pub async fn pull(
    image: &Image,
    access: &RegistryAccess,
    journal: &Journal,
) -> Result<Rc<ReleaseFiles>> {
    if let Some(files) = PULLED.with_borrow(|all| all.get(image).cloned()) {
        return Ok(files);
    }
    let client = client(access)?;
    let mut problems = Vec::new();
    for place in access.places_of(image) {
        if let Err(reason) = place.check() {
            problems.push(Error::input(format!("cannot pull {place}: {reason}")));
            continue;
        }
        match Pull::new(&client, &place, access, journal)
            .release_files()
            .await
        {
            Ok(files) => {
                problems
                    .iter()
                    .for_each(|problem: &Error| journal.warn(&problem.message));
                let files = Rc::new(files);
                PULLED.with_borrow_mut(|all| all.insert(image.clone(), files.clone()));
                return Ok(files);
            }
            Err(problem) => problems.push(problem),
        }
    }
    if !image.has_digest() && !access.mirrors_of(image).is_empty() {
        let problem = Error::input(format!(
            "the mirror of {image} is not tried, since a mirror serves only digests"
        ));
        problems.push(
            problem.hint("name the release by its digest, as `openshift-install version` does"),
        );
    }
    Error::all(problems).and(Err(Error::undescribed()))
}

fn client(access: &RegistryAccess) -> Result<Client> {
    let unusable = |cause: &(dyn std::error::Error + 'static)| {
        Error::input(format!(
            "cannot set up TLS for the registry: {}",
            root_cause(cause)
        ))
        .hint("check additionalTrustBundle, and the system's certificate authorities")
    };
    let mut extra_root_certificates = Vec::new();
    for bundle in &access.authorities {
        let certificates = pem::parse_many(bundle).map_err(|cause| unusable(&cause))?;
        let as_der = |it: pem::Pem| Certificate {
            encoding: CertificateEncoding::Der,
            data: it.into_contents(),
        };
        extra_root_certificates.extend(certificates.into_iter().map(as_der));
    }
    let config = ClientConfig {
        extra_root_certificates,
        platform_resolver: Some(Box::new(any_architecture)),
        connect_timeout: Some(CONNECT_TIMEOUT),
        read_timeout: Some(READ_TIMEOUT),
        user_agent: concat!("credstrap/", env!("CARGO_PKG_VERSION")),
        ..ClientConfig::default()
    };
    Client::try_from(config).map_err(|cause| unusable(&cause))
}

/// Every architecture has the same requests. A list's other entries are attestations.
fn any_architecture(entries: &[ImageIndexEntry]) -> Option<String> {
    let is_an_image = |entry: &&ImageIndexEntry| {
        entry
            .platform
            .as_ref()
            .is_none_or(|it| it.os.to_string() == "linux")
    };
    entries
        .iter()
        .find(is_an_image)
        .map(|entry| entry.digest.clone())
}

/// The pull from one place. The client checks every digest, and sends no login along a redirect.
struct Pull<'a> {
    client: &'a Client,
    image: &'a Image,
    reference: Reference,
    login: RegistryAuth,
    journal: &'a Journal,
}

impl<'a> Pull<'a> {
    const TITLE: &'static str = "Reading the release (KiB)";

    fn new(
        client: &'a Client,
        image: &'a Image,
        access: &RegistryAccess,
        journal: &'a Journal,
    ) -> Self {
        // The crate's own parser compiles a pattern that takes 10 MB.
        let with_version = if image.has_digest() {
            Reference::with_digest
        } else {
            Reference::with_tag
        };
        let reference = with_version(
            image.host().into(),
            image.path().into(),
            image.tag_or_digest().into(),
        );
        let login = match access.login_for(image) {
            Some(login) => RegistryAuth::Basic(login.user.clone(), login.password.clone()),
            None => RegistryAuth::Anonymous,
        };
        Self {
            client,
            image,
            reference,
            login,
            journal,
        }
    }

    /// Goes through the layers from the last one, until it has the one with the release's manifests.
    async fn release_files(&self) -> Result<ReleaseFiles> {
        let Self {
            client,
            reference,
            login,
            ..
        } = self;
        self.call("registry:Login", async || {
            client.auth(reference, login, RegistryOperation::Pull).await
        })
        .await?;
        let (manifest, _) = self
            .call("registry:GetManifest", async || {
                client.pull_image_manifest(reference, login).await
            })
            .await?;
        let mut files = ReleaseFiles::default();
        for descriptor in manifest.layers.iter().rev() {
            files = self
                .journal
                .stage(Self::TITLE, self.add_layer(descriptor, files))
                .await?;
            if files.metadata.is_some() {
                return Ok(files);
            }
        }
        let problem = format!(
            "{} is no OpenShift release: it has no release-manifests/release-metadata",
            self.image
        );
        Err(Error::input(problem).hint("name the image that `openshift-install version` prints"))
    }

    async fn add_layer(
        &self,
        descriptor: &OciDescriptor,
        files: ReleaseFiles,
    ) -> Result<ReleaseFiles> {
        let digest = descriptor.digest.as_str();
        let unusable = |reason| {
            Error::input(format!(
                "cannot use the layer {digest} of {}: {reason}",
                self.image
            ))
        };
        let packing = layer::Packing::of(descriptor).map_err(unusable)?;
        // By its digest alone: a descriptor may also name foreign hosts.
        let blob = self
            .call("registry:GetBlob", async || {
                self.client.pull_blob_stream(&self.reference, digest).await
            })
            .await?;

        let (journal, total) = (self.journal.clone(), packing.size as usize);
        let mut done = 0;
        let chunks = blob.stream.inspect(move |chunk| {
            done += chunk.as_ref().map_or(0, |bytes| bytes.len());
            journal.progress(Self::TITLE, done >> 10, total >> 10);
        });
        files.with_layer(packing, chunks).await.map_err(unusable)
    }

    async fn call<T>(
        &self,
        action: &'static str,
        request: impl AsyncFn() -> Result<T, Failure>,
    ) -> Result<T> {
        let mut pauses = PAUSES.into_iter();
        loop {
            let call = InFlight::begin(action, &self.image.to_string(), None);
            let reply = request().await;
            let status = reply.as_ref().map_or_else(status_of, |_| Some(200));
            let in_words = status.map_or("no reply".into(), |status| status.to_string());
            call.end(
                CallResult {
                    status,
                    ..CallResult::default()
                },
                &in_words,
            );
            match (reply, pauses.next()) {
                (Err(failure), Some(pause)) if may_pass(&failure) => {
                    tokio::time::sleep(pause).await
                }
                (reply, _) => return reply.map_err(|failure| self.explained(&failure)),
            }
        }
    }

    /// It quotes neither a reply's body nor a URL, which may be signed.
    fn explained(&self, failure: &Failure) -> Error {
        let (image, host) = (self.image, self.image.host());
        match (status_of(failure), failure) {
            (Some(401 | 403), _) => {
                let why = match self.login {
                    RegistryAuth::Anonymous => format!("no pull secret has a login for {host}"),
                    _ => format!("{host} refuses the pull secret"),
                };
                let hint = "check the install-config's pullSecret, or name a file with REGISTRY_AUTH_FILE; \
                            credential helpers are not run";
                Error::new(Kind::Credentials, format!("cannot pull {image}: {why}")).hint(hint)
            }
            (Some(404), _) => {
                Error::input(format!("cannot pull {image}: {host} has no such image"))
            }
            (Some(status), _) => Error::new(
                Kind::Io,
                format!("cannot pull {image}: {host} answers {status}"),
            ),
            (None, Failure::RequestError(cause)) => Error::new(
                Kind::Io,
                format!("cannot pull {image}: {}", root_cause(cause)),
            )
            .hint(
                "check the network and HTTPS_PROXY; a private \
                         authority goes into additionalTrustBundle",
            ),
            (None, Failure::DigestError(cause)) => {
                Error::input(format!("cannot pull {image}: {cause}"))
            }
            (None, _) => Error::input(format!(
                "cannot pull {image}: {host} does not answer with an image for Linux"
            )),
        }
    }
}

fn status_of(failure: &Failure) -> Option<u16> {
    let of_code = |code: &OciErrorCode| match code {
        OciErrorCode::Unauthorized => 401,
        OciErrorCode::Denied => 403,
        OciErrorCode::Toomanyrequests => 429,
        OciErrorCode::ManifestUnknown
        | OciErrorCode::BlobUnknown
        | OciErrorCode::NameUnknown
        | OciErrorCode::NotFound => 404,
        _ => 400,
    };
    match failure {
        Failure::AuthenticationFailure(_) | Failure::UnauthorizedError { .. } => Some(401),
        Failure::RegistryError { envelope, .. } => {
            Some(envelope.errors.first().map_or(400, |it| of_code(&it.code)))
        }
        Failure::ServerError { code, .. } => Some(*code),
        _ => None,
    }
}

fn may_pass(failure: &Failure) -> bool {
    match failure {
        Failure::RequestError(cause) => !cause.is_connect() && !cause.is_timeout(),
        other => matches!(status_of(other), Some(429 | 500..)),
    }
}
