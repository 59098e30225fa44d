//! From a pod as the API has it to what matters of it.

use k8s_openapi::api::core::v1 as core;
use kube::ResourceExt;

use credstrap_core::model::cluster::{
    Container, MisplacedRole, Mount, Pod, ProjectedToken, Store, Variable, Volume, WebhookSettings,
};
use credstrap_core::model::manifests::{SKIP_CONTAINERS, SKIP_LABEL};
use credstrap_core::model::names::ServiceAccount;

const DEFAULT_TOKEN_SECONDS: i64 = 3600;
/// The variables whose values are no secrets.
const SETTINGS: [&str; 5] = [
    "AWS_ROLE_ARN",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_SHARED_CREDENTIALS_FILE",
    "AWS_CONFIG_FILE",
    "AWS_PROFILE",
];

pub fn read(pod: &core::Pod) -> Pod {
    let spec = pod.spec.as_ref();
    let status = pod.status.as_ref();
    let volumes = spec
        .and_then(|spec| spec.volumes.as_deref())
        .unwrap_or_default();
    let main = spec
        .into_iter()
        .flat_map(|spec| &spec.containers)
        .map(|it| container(it, volumes));
    let init = spec
        .into_iter()
        .flat_map(|spec| spec.init_containers.iter().flatten());
    let init = init.map(|it| Container {
        is_init: true,
        ..container(it, volumes)
    });
    let skipped = pod
        .annotations()
        .get(SKIP_CONTAINERS)
        .into_iter()
        .flat_map(|names| names.split(','));
    let started = status
        .and_then(|status| status.start_time.as_ref())
        .or(pod.metadata.creation_timestamp.as_ref());
    Pod {
        name: pod.name_any(),
        account: ServiceAccount {
            namespace: pod.namespace().unwrap_or_default(),
            name: spec
                .and_then(|spec| spec.service_account_name.clone())
                .unwrap_or("default".into()),
        },
        owner: owner(pod),
        started: started.map_or(0, |time| time.0.as_second()),
        has_ended: matches!(
            status.and_then(|status| status.phase.as_deref()),
            Some("Succeeded" | "Failed")
        ),
        tokens: volumes
            .iter()
            .flat_map(tokens_in)
            .map(|(_, token)| token)
            .collect(),
        containers: main.chain(init).collect(),
        webhook_settings: WebhookSettings {
            has_skip_label: pod.labels().contains_key(SKIP_LABEL),
            skipped_containers: skipped.map(|name| name.trim().into()).collect(),
        },
        misplaced_role: MisplacedRole::among(pod.annotations()),
    }
}

fn owner(pod: &core::Pod) -> Option<String> {
    let owner = pod
        .owner_references()
        .iter()
        .find(|owner| owner.controller == Some(true))?;
    match owner.kind.as_str() {
        "ReplicaSet" => {
            let suffix = format!("-{}", pod.labels().get("pod-template-hash")?);
            Some(format!("deployment/{}", owner.name.strip_suffix(&suffix)?))
        }
        "StatefulSet" | "DaemonSet" => {
            Some(format!("{}/{}", owner.kind.to_lowercase(), owner.name))
        }
        _ => None,
    }
}

fn container(spec: &core::Container, volumes: &[core::Volume]) -> Container {
    let mut container = Container {
        name: spec.name.clone(),
        variables: spec
            .env
            .iter()
            .flatten()
            .filter_map(|it| Some((it.name.clone(), variable(it)?)))
            .collect(),
        imports: spec.env_from.iter().flatten().filter_map(import).collect(),
        ..Container::default()
    };
    for mount in spec.volume_mounts.iter().flatten() {
        for volume in volumes.iter().filter(|volume| volume.name == mount.name) {
            let is_opaque = volume.secret.is_none()
                && volume.config_map.is_none()
                && volume.projected.is_none()
                && volume.downward_api.is_none();
            container.volumes.insert(
                mount.mount_path.clone(),
                Volume {
                    name: volume.name.clone(),
                    is_opaque,
                },
            );
            container.tokens.extend(
                tokens_in(volume).filter_map(|(path, token)| Some((file_at(mount, path)?, token))),
            );
            container.mounts.extend(
                stores_in(volume)
                    .into_iter()
                    .flat_map(|(store, items)| mounts(mount, &store, items)),
            );
        }
    }
    container
}

fn variable(spec: &core::EnvVar) -> Option<Variable> {
    let is_awss = spec.name.starts_with("AWS_");
    let source = spec.value_from.as_ref();
    if let Some(key) = source.and_then(|source| source.secret_key_ref.as_ref()) {
        return Some(Variable::Key {
            store: Store::Secret(key.name.clone()),
            key: key.key.clone(),
            is_optional: key.optional == Some(true),
        });
    }
    if let Some(key) = source
        .and_then(|source| source.config_map_key_ref.as_ref())
        .filter(|_| is_awss)
    {
        return Some(Variable::Key {
            store: Store::ConfigMap(key.name.clone()),
            key: key.key.clone(),
            is_optional: key.optional == Some(true),
        });
    }
    let text = spec
        .value
        .as_ref()
        .filter(|text| is_awss && !text.is_empty())?;
    Some(if SETTINGS.contains(&spec.name.as_str()) {
        Variable::Text(text.clone())
    } else {
        Variable::Set
    })
}

fn import(spec: &core::EnvFromSource) -> Option<(Store, String)> {
    let secret = spec
        .secret_ref
        .as_ref()
        .map(|it| Store::Secret(it.name.clone()));
    let map = spec
        .config_map_ref
        .as_ref()
        .map(|it| Store::ConfigMap(it.name.clone()));
    Some((secret.or(map)?, spec.prefix.clone().unwrap_or_default()))
}

fn projections(volume: &core::Volume) -> impl Iterator<Item = &core::VolumeProjection> {
    volume
        .projected
        .iter()
        .flat_map(|projected| projected.sources.iter().flatten())
}

/// Each with its path in the volume.
fn tokens_in(volume: &core::Volume) -> impl Iterator<Item = (&str, ProjectedToken)> {
    projections(volume)
        .filter_map(|source| source.service_account_token.as_ref())
        .map(|spec| {
            let token = ProjectedToken {
                audience: spec
                    .audience
                    .clone()
                    .filter(|audience| !audience.is_empty()),
                seconds: spec.expiration_seconds.unwrap_or(DEFAULT_TOKEN_SECONDS),
            };
            (spec.path.as_str(), token)
        })
}

/// Each with the keys that the volume picks, if it does not take all.
fn stores_in(volume: &core::Volume) -> Vec<(Store, Option<&[core::KeyToPath]>)> {
    let mut stores = Vec::new();
    if let Some(secret) = &volume.secret {
        stores.push((
            Store::Secret(secret.secret_name.clone().unwrap_or_default()),
            secret.items.as_deref(),
        ));
    }
    stores.extend(
        volume
            .config_map
            .iter()
            .map(|map| (Store::ConfigMap(map.name.clone()), map.items.as_deref())),
    );
    // Every pod's API token comes with a projected ConfigMap of the cluster's CA, which holds no profile.
    let maps = projections(volume)
        .filter_map(|source| source.config_map.as_ref())
        .filter(|map| !map.name.ends_with("-ca.crt"));
    stores.extend(maps.map(|map| (Store::ConfigMap(map.name.clone()), map.items.as_deref())));
    let projected = projections(volume).filter_map(|source| source.secret.as_ref());
    stores.extend(
        projected.map(|secret| (Store::Secret(secret.name.clone()), secret.items.as_deref())),
    );
    stores
}

fn mounts(
    mount: &core::VolumeMount,
    store: &Store,
    items: Option<&[core::KeyToPath]>,
) -> Vec<Mount> {
    let at = |path, key| Mount {
        store: store.clone(),
        path,
        key,
    };
    match items {
        Some(items) => items
            .iter()
            .filter_map(|item| Some(at(file_at(mount, &item.path)?, Some(item.key.clone()))))
            .collect(),
        None => vec![at(
            mount.mount_path.clone(),
            mount.sub_path.clone().filter(|key| !key.is_empty()),
        )],
    }
}

/// Where a container sees a file of the volume, if it sees it.
fn file_at(mount: &core::VolumeMount, path: &str) -> Option<String> {
    let below = std::path::Path::new(path)
        .strip_prefix(mount.sub_path.as_deref().unwrap_or_default())
        .ok()?;
    Some(
        format!(
            "{}/{}",
            mount.mount_path.trim_end_matches('/'),
            below.display()
        )
        .trim_end_matches('/')
        .into(),
    )
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use credstrap_core::model::Fact;
    use credstrap_core::model::cluster::{ClusterFacts, Content};
    use credstrap_core::model::names::AUDIENCES;
    use credstrap_core::model::time;

    fn pod(container: Value, volumes: Value, status: Value) -> Pod {
        let spec = json!({"containers": [container], "volumes": volumes});
        read(
            &serde_json::from_value(json!({"metadata": {}, "spec": spec, "status": status}))
                .unwrap(),
        )
    }

    fn token(audience: &str, life: Option<i64>) -> Value {
        let source = json!({"serviceAccountToken": {"audience": audience, "expirationSeconds": life, "path": "token"}});
        json!({"name": "token", "projected": {"sources": [source]}})
    }

    #[test]
    fn a_pod_is_old_until_the_kubelet_must_have_renewed_its_token() {
        for (audience, life, started, phase, until) in [
            ("openshift", Some(3600), 900, "Running", Some(1000 + 2880)),
            ("openshift", None, 1000, "Pending", Some(1000 + 2880)),
            ("shop", Some(86_400), 900, "Running", Some(1000 + 69_120)),
            ("shop", Some(1_000_000), 900, "Running", Some(1000 + 86_400)),
            ("openshift", Some(3600), 1001, "Running", None),
            ("openshift", Some(3600), 900, "Succeeded", None),
            ("vault", Some(3600), 900, "Running", None),
        ] {
            let status = json!({"phase": phase, "startTime": time::rfc3339(started)});
            let pod = pod(json!({"name": "a"}), json!([token(audience, life)]), status);
            assert_eq!(
                pod.old_token_until(1000, &["openshift".into(), "shop".into()]),
                until,
                "{pod:?}"
            );
        }
    }

    /// The role, the fault and whether there is a doubt, for a pod that has these in its container.
    fn fares(
        variables: &[(&str, &str)],
        profiles: &str,
    ) -> (Option<String>, Option<&'static str>, bool) {
        let env = Value::from_iter(
            variables
                .iter()
                .map(|(name, value)| json!({"name": name, "value": value})),
        );
        let mounts = ["token", "profiles", "scratch"]
            .map(|name| json!({"name": name, "mountPath": format!("/var/run/{name}")}));
        let volumes = json!([
            token("openshift", None),
            {"name": "profiles", "configMap": {"name": "profiles"}},
            {"name": "scratch", "emptyDir": {}},
        ]);
        let pod = pod(
            json!({"name": "main", "env": env, "volumeMounts": mounts}),
            volumes,
            json!({}),
        );
        let content = Content::of([(&"config".to_string(), profiles.as_bytes())]);
        let facts = ClusterFacts {
            pods: Fact::Present(vec![pod]),
            accounts: Fact::Absent,
            requests: Fact::Absent,
            stores: [(
                (String::new(), Store::ConfigMap("profiles".into())),
                Fact::Present(content),
            )]
            .into(),
            ..ClusterFacts::default()
        };
        let found = facts.role_uses().remove(0);
        (
            found.role,
            found.fault.as_ref().map(|cause| cause.name()),
            found.doubt.is_some(),
        )
    }

    #[test]
    fn a_container_is_followed_as_its_sdk_would() {
        let role = ("AWS_ROLE_ARN", "own");
        let file = |path| ("AWS_WEB_IDENTITY_TOKEN_FILE", path);
        let config = ("AWS_CONFIG_FILE", "/var/run/profiles/config");
        let agent = ("AWS_CONTAINER_CREDENTIALS_FULL_URI", "http://agent");
        let base = "[profile base]\nrole_arn = first\nweb_identity_token_file = /run/token/token\n";
        let chained = format!("{base}[default]\nrole_arn = second\nsource_profile = base\n");
        let keys = "[default]\naws_access_key_id = A\n";
        let named = |name: &str| Some(name.to_string());

        assert_eq!(
            fares(&[role, file("C:\\var\\run\\token\\token")], ""),
            (named("own"), None, false)
        );
        assert_eq!(
            fares(&[role, file("/elsewhere/token")], ""),
            (named("own"), Some("no-token"), false)
        );
        assert_eq!(
            fares(&[role, file("/var/run/scratch/token")], ""),
            (named("own"), None, true)
        );
        assert_eq!(
            fares(&[role, file("/var/run/token/token"), config], keys),
            (named("own"), None, true)
        );
        assert_eq!(fares(&[role, agent], ""), (None, None, true));
        assert_eq!(fares(&[role], ""), (named("own"), Some("no-token"), false));
        assert_eq!(fares(&[], base), (named("first"), None, false));
        assert_eq!(
            fares(&[role, config, ("AWS_PROFILE", "base")], &chained),
            (named("first"), None, false)
        );
        assert_eq!(fares(&[config], &chained), (named("first"), None, true));
    }

    #[test]
    fn a_pod_needs_static_keys_if_it_names_them_or_cannot_log_in() {
        let variable = |key| {
            json!({"name": "a",
            "env": [{"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "aws", "key": key}}}]})
        };
        let mounted =
            json!({"name": "a", "volumeMounts": [{"name": "secret", "mountPath": "/aws"}]});
        let secret = json!({"name": "secret", "secret": {"secretName": "aws"}});
        let with_token = json!([secret, token("openshift", None)]);
        for (container, volumes, is_trusted, needs_them) in [
            (variable("aws_access_key_id"), &with_token, true, true),
            (
                json!({"name": "a", "envFrom": [{"secretRef": {"name": "aws"}}]}),
                &with_token,
                true,
                true,
            ),
            (mounted.clone(), &with_token, true, false),
            (mounted.clone(), &with_token, false, true),
            (mounted, &json!([secret]), true, true),
            (json!({"name": "a"}), &json!([secret]), false, false),
        ] {
            let pod = pod(container, volumes.clone(), json!({}));
            assert_eq!(
                pod.needs_static_keys("aws", is_trusted, &AUDIENCES.map(String::from)),
                needs_them,
                "{pod:?}"
            );
        }
    }
}
