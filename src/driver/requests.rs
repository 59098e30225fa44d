//! Gathers a job's requests: from a release, from directories, or from both.

use crate::config::installer;
use crate::platform::cluster::Cluster;
use crate::platform::registry;
use crate::platform::requests::{self, Release};
use crate::system::Journal;
use credstrap_core::model::error::{Error, Result, keep};
use credstrap_core::model::release::{Image, RegistryAccess, Selection};
use credstrap_core::model::request::Requests;
use credstrap_core::model::spec::Spec;

/// A running cluster knows its shape better than the install-config that it came from.
pub async fn read(spec: &Spec, cluster: Option<&Cluster>, journal: &Journal) -> Result<Requests> {
    let inputs = &spec.inputs;
    let image = match (&inputs.release_image, &inputs.install_dir) {
        (None, Some(_)) => Some(installer::release_image().await?),
        (given, _) => given.clone(),
    };
    let mut shape = spec.install.as_ref().map(|config| config.shape.clone());
    let mut release = None;
    if let Some(image) = &image {
        if let Some(cluster) = cluster {
            shape = Some(cluster.shape().await?);
        }
        release = Some(Box::pin(pull(image, spec, cluster, journal)).await?);
        if shape.is_none() {
            journal.warn(
                "the requests are those of a cluster with every capability, \
                 and with the gates of its feature set; \
                 --install-config, --install-dir or --kubeconfig says which it really has",
            );
        }
    }
    let gates = release.as_ref().map(|it| (&it.version, &it.gates[..]));
    let selection = Selection::new(shape, gates, inputs.tech_preview, &inputs.feature_gates)?;
    let requests = requests::read(release.as_ref(), &inputs.requests, &selection)?;

    let of_release = requests
        .release
        .as_ref()
        .map(|it| format!(" of {it}"))
        .unwrap_or_default();
    journal.note(format!(
        "AWS CredentialsRequests{of_release}: {}{}",
        requests.active.len(),
        requests.skipped()
    ));
    requests.omissions().for_each(|line| journal.note(line));
    Ok(requests)
}

async fn pull(
    image: &Image,
    spec: &Spec,
    cluster: Option<&Cluster>,
    journal: &Journal,
) -> Result<Release> {
    let (of_cluster, mut unread) = match cluster {
        Some(cluster) => cluster.registry_access().await,
        None => Default::default(),
    };
    let of_install = spec
        .install
        .as_ref()
        .map(|config| config.access.clone())
        .unwrap_or_default();
    let pull_secrets = keep(&mut unread, registry::logins::in_files());
    let access = of_cluster.or(of_install).or(RegistryAccess {
        pull_secrets,
        ..RegistryAccess::default()
    });
    match registry::pull(image, &access, journal).await {
        Ok(files) => Release::of(image, &files),
        Err(failure) => Error::all([failure.clone()].into_iter().chain(unread)).and(Err(failure)),
    }
}
