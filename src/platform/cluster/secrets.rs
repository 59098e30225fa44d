//! Applying the Secrets in `manifests/`.

use std::collections::BTreeMap;
use std::path::Path;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{Patch, PatchParams, PostParams};
use serde_json::{Value, json};

use super::{Cluster, has_status, text_in};
use crate::system::{Journal, files};
use credstrap_core::model::change::{Action, Change, Place};
use credstrap_core::model::cluster::{Pod, STATIC_KEYS};
use credstrap_core::model::error::{Error, Result, keep};
use credstrap_core::model::manifests::{PLACEHOLDER_START, UNFILLED_LINE, role_in};
use credstrap_core::model::names::{AUDIENCES, SecretRef};
use credstrap_core::model::{join, yaml};

/// kubectl keeps a copy of the data in it.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// What becomes of the keys in a live Secret that its manifest lacks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OtherKeys {
    /// But for static credentials.
    Stay,
    Go,
}

pub type Secrets = BTreeMap<SecretRef, Secret>;

/// Parses every file before anything is applied, and fails with all their problems.
pub fn read(directory: &Path) -> Result<Secrets> {
    let (mut secrets, mut problems) = (Secrets::new(), Vec::new());
    for path in files::yaml_in(directory).map_err(|cause| {
        Error::io("read the directory", directory, cause).hint("check --output-dir")
    })? {
        let bad = |reason: String| Error::input(format!("{}: {reason}", path.display()));
        let documents = files::read_text(&path).and_then(|text| {
            if text.contains(UNFILLED_LINE.trim_end()) {
                return Err(bad(
                    "it still has a dry run's placeholder, or the line that says to fill that in"
                        .into(),
                ));
            }
            yaml::parse(&text).map_err(bad)
        });
        for object in keep(&mut problems, documents)
            .iter()
            .flat_map(yaml::objects)
        {
            if object.get("kind").text().as_deref() != Some("Secret") {
                continue;
            }
            match parse(object) {
                Ok((name, secret)) if secrets.get(&name).is_some_and(|other| *other != secret) => {
                    problems.push(bad(format!(
                        "another manifest has a different Secret {name}"
                    )));
                }
                Ok((name, secret)) => drop(secrets.insert(name, secret)),
                Err(reason) => problems.push(bad(reason)),
            }
        }
    }
    Error::all(problems)?;
    if secrets.is_empty() {
        return Err(
            Error::input(format!("no Secret in {}", directory.display()))
                .hint("check --output-dir"),
        );
    }
    Ok(secrets)
}

/// Moves `stringData` into `data`, as the API server does, so that it can be compared with a live
/// Secret.
fn parse(object: &yaml::Node) -> Result<(SecretRef, Secret), String> {
    // serde's message would quote the value, which may be secret.
    let mut secret: Secret =
        serde_json::from_value(object.to_json()).map_err(|_| "not a valid v1 Secret")?;
    let (Some(namespace), Some(name)) = (&secret.metadata.namespace, &secret.metadata.name) else {
        return Err("a Secret needs metadata.namespace and metadata.name".into());
    };
    let name = format!("{namespace}/{name}").parse()?;
    for (key, text) in secret.string_data.take().unwrap_or_default() {
        if text.contains(PLACEHOLDER_START) {
            return Err("it still has a dry run's placeholder".into());
        }
        secret
            .data
            .get_or_insert_default()
            .insert(key, ByteString(text.into_bytes()));
    }
    (secret.metadata.resource_version, secret.metadata.uid) = (None, None);
    Ok((name, secret))
}

/// Goes on after a failure, and reports them all.
pub async fn apply_all(
    cluster: &Cluster,
    secrets: &Secrets,
    others: OtherKeys,
    journal: &Journal,
) -> Result<()> {
    let mut problems = Vec::new();
    for (name, secret) in secrets {
        match apply(cluster, name, secret, others).await {
            Ok(action) => {
                journal
                    .outcome()
                    .add(Change::new(action, format!("Secret {name}")).at(Place::Cluster));
                journal.note(format!(
                    "Applied Secret {name}{}",
                    if action == Action::Unchanged {
                        " (unchanged)"
                    } else {
                        ""
                    }
                ));
            }
            Err(problem) => problems.push(problem),
        }
    }
    Error::all(problems)
}

/// Labels and annotations that others added to a live Secret stay.
async fn apply(
    cluster: &Cluster,
    name: &SecretRef,
    wanted: &Secret,
    others: OtherKeys,
) -> Result<Action> {
    let (api, attempt) = (
        cluster.secrets(&name.namespace),
        format!("apply the Secret {name}"),
    );
    let live = loop {
        match cluster.secret(&name.namespace, &name.name).await? {
            Some(live) => break live,
            None => match api.create(&PostParams::default(), wanted).await {
                Err(error) if has_status(&error, 409) => {}
                other => {
                    return other
                        .map(|_| Action::Create)
                        .map_err(cluster.failed(&attempt));
                }
            },
        }
    };
    let names_role = text_in(wanted, "credentials")
        .as_deref()
        .and_then(role_in)
        .is_some();
    let goes = |key: &&String| {
        wanted
            .data
            .as_ref()
            .is_none_or(|data| !data.contains_key(*key))
            && (others == OtherKeys::Go || names_role && STATIC_KEYS.contains(&key.as_str()))
    };
    let leaving: Vec<_> = live
        .data
        .iter()
        .flat_map(BTreeMap::keys)
        .filter(goes)
        .collect();
    if leaving.is_empty() && has_all_of(&live, wanted) {
        return Ok(Action::Unchanged);
    }
    if others == OtherKeys::Stay && !leaving.is_empty() {
        let audiences = AUDIENCES.map(String::from);
        let pods = cluster.pods(Some(&name.namespace), "").await?;
        let readers = join(
            pods.iter()
                .filter(|pod| pod.needs_static_keys(&name.name, true, &audiences))
                .map(Pod::full_name),
        );
        if !readers.is_empty() {
            return Err(Error::refused(format!("the Secret {name} is not applied, because these pods read its static keys: {readers}"))
            .hint("give them a token and have them read the key `credentials`, or take that manifest out of the directory"));
        }
    }
    // One write, in which null removes a key.
    let mut patch = json!(wanted);
    for key in leaving {
        (
            patch["data"][key],
            patch["metadata"]["annotations"][LAST_APPLIED],
        ) = (Value::Null, Value::Null);
    }
    api.patch(&name.name, &PatchParams::default(), &Patch::Merge(patch))
        .await
        .map(|_| Action::Update)
        .map_err(cluster.failed(&attempt))
}

fn has_all_of(live: &Secret, wanted: &Secret) -> bool {
    fn contains<T: PartialEq>(
        live: &Option<BTreeMap<String, T>>,
        wanted: &Option<BTreeMap<String, T>>,
    ) -> bool {
        wanted
            .iter()
            .flatten()
            .all(|(key, value)| live.as_ref().and_then(|live| live.get(key)) == Some(value))
    }
    contains(&live.data, &wanted.data)
        && contains(&live.metadata.labels, &wanted.metadata.labels)
        && contains(&live.metadata.annotations, &wanted.metadata.annotations)
        && (wanted.type_.is_none() || wanted.type_ == live.type_)
}
