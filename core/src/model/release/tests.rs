use super::*;
use crate::model::yaml;
use serde_json::{Value, json};
use std::path::Path;

const PROFILE: &str = "include.release.openshift.io/self-managed-high-availability";

fn config(more: Value) -> crate::model::error::Result<InstallConfig> {
    let mut all =
        json!({"credentialsMode": "Manual", "platform": {"aws": {"region": "us-east-2"}}});
    all.as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    InstallConfig::parse(Path::new("install-config.yaml"), &all.to_string())
}

fn gate_manifest(annotations: Value, enabled: &str) -> GateManifest {
    let gates = json!([{"enabled": [{"name": enabled}], "disabled": [{"name": "Never"}]}]);
    let object = json!({"kind": "FeatureGate", "metadata": {"annotations": annotations}, "status": {"featureGates": gates}});
    GateManifest::of(&yaml::parse(&object.to_string()).unwrap()[0]).unwrap()
}

/// The reason why a request with these annotations is left out, or else its open gates.
fn judged(selection: &Selection, origin: Origin, annotations: Value) -> String {
    let mut all = json!({PROFILE: "true"});
    for (key, value) in annotations.as_object().unwrap() {
        let key = if key.contains('/') {
            key.clone()
        } else {
            format!("release.openshift.io/{key}")
        };
        all[key] = value.clone();
    }
    let request = yaml::parse(&json!({"metadata": {"annotations": all}}).to_string()).unwrap();
    match selection.judge(&request[0], "a/b".parse().ok().as_ref(), origin) {
        Verdict::Applies { open_gates, .. } => format!("applies{}", open_gates.concat()),
        Verdict::LeftOut(reason) => reason,
    }
}

#[test]
fn a_releases_requests_are_chosen_as_its_cluster_would() {
    let marker = GateManifest::MARKER;
    let manifests = [
        gate_manifest(
            json!({PROFILE: marker, "release.openshift.io/major-version": "5"}),
            "Later",
        ),
        gate_manifest(json!({PROFILE: marker}), "Usual"),
        gate_manifest(
            json!({PROFILE: marker, "release.openshift.io/feature-set": "TechPreviewNoUpgrade"}),
            "New",
        ),
    ];
    let preview = || json!({"featureSet": "TechPreviewNoUpgrade"});
    let custom = || json!({"featureSet": "CustomNoUpgrade", "featureGates": ["New=true"]});
    let baseline = |name| json!({"capabilities": {"baselineCapabilitySet": name, "additionalEnabledCapabilities": ["Ingress"]}});
    let needs = |names| json!({"capability.openshift.io/name": names});
    for (settings, annotations, expected) in [
        (json!({}), json!({}), "applies"),
        (json!({}), json!({PROFILE: "false"}), "not for the profile"),
        (json!({}), json!({"major-version": "4"}), "major version"),
        (
            json!({}),
            json!({"feature-gate": "Usual,-Never"}),
            "applies",
        ),
        (json!({}), json!({"feature-gate": "Later"}), "Later is off"),
        (json!({}), json!({"feature-gate": "-Usual"}), "Usual is on"),
        (
            json!({}),
            json!({"feature-gate": "Usual", "feature-set": "Default"}),
            "both",
        ),
        (
            json!({}),
            json!({"feature-gate": "TechPreviewNoUpgrade"}),
            "needs the feature set",
        ),
        (
            json!({}),
            json!({"feature-set": "Default,Odd"}),
            "unknown feature set Odd",
        ),
        (
            preview(),
            json!({"feature-set": "Default"}),
            "needs the feature set Default",
        ),
        (preview(), json!({"feature-gate": "New"}), "applies"),
        (preview(), json!({"feature-gate": "Never"}), "Never is off"),
        (custom(), json!({"feature-gate": "New,Usual"}), "applies"),
        (json!({}), needs("Unheard"), "applies"),
        (
            json!({"capabilities": {"additionalEnabledCapabilities": ["Build"]}}),
            needs("Storage"),
            "applies",
        ),
        (baseline("v4.13"), needs("Storage+Ingress"), "applies"),
        (
            baseline("v4.13"),
            needs("Storage+ImageRegistry"),
            "ImageRegistry is off",
        ),
    ] {
        let shape = config(settings).unwrap().shape;
        let selection = Selection::new(
            Some(shape),
            Some((&ReleaseVersion::new(4, 22, 0), &manifests)),
            false,
            &[],
        )
        .unwrap();
        let verdict = judged(&selection, Origin::Release, annotations.clone());
        assert!(
            verdict.contains(expected) && (expected != "applies" || verdict == expected),
            "{annotations}: {verdict}"
        );
    }
}

#[test]
fn an_upgrade_keeps_what_the_cluster_has_and_turns_on_what_is_new() {
    let names = |list: &[&str]| list.iter().map(ToString::to_string).collect();
    let verdict = |baseline, needed: &str, is_requested: bool| {
        let shape = ClusterShape {
            capabilities: Capabilities::of_cluster(baseline, names(&["On"]), names(&["On", "Off"])),
            requested: "a/b".parse().into_iter().filter(|_| is_requested).collect(),
            ..ClusterShape::default()
        };
        let selection = Selection::new(Some(shape), None, false, &[]).unwrap();
        judged(
            &selection,
            Origin::Release,
            json!({"capability.openshift.io/name": needed}),
        ) == "applies"
    };
    assert!(verdict(None, "On+New", false) && !verdict(None, "Off", false));
    assert!(!verdict(Some("None"), "New", false) && verdict(Some("None"), "New", true));
}

#[test]
fn flags_answer_for_a_directory_and_do_not_overrule_a_cluster() {
    let gated = || json!({"feature-gate": "New", PROFILE: "false"});
    let verdict = |tech_preview, answers: &[GateSetting]| {
        judged(
            &Selection::new(None, None, tech_preview, answers).unwrap(),
            Origin::Directory,
            gated(),
        )
    };
    let off = ["New=false".parse().unwrap()];
    assert_eq!(verdict(false, &[]), "appliesNew");
    assert_eq!(verdict(true, &[]), "applies");
    assert_eq!(verdict(true, &off), "the feature gate New is off");
    let custom =
        config(json!({"featureSet": "CustomNoUpgrade", "featureGates": ["New=true"]})).unwrap();
    assert!(Selection::new(Some(custom.shape), None, false, &off).is_err());
    assert!(Selection::new(Some(ClusterShape::default()), None, true, &[]).is_err());
}

#[test]
fn an_install_config_that_cannot_work_is_refused_by_its_field() {
    for (settings, word) in [
        (json!({"credentialsMode": "Mint"}), "credentialsMode"),
        (json!({"platform": {"azure": {}}}), "azure"),
        (
            json!({"platform": {"aws": {"region": "us-east-2", "userTags": {"a": "*"}}}}),
            "userTags.a",
        ),
        (json!({"featureSet": "Techpreview"}), "Techpreview"),
        (json!({"featureGates": ["A=true"]}), "CustomNoUpgrade"),
        (
            json!({"capabilities": {"baselineCapabilitySet": "v9.99"}}),
            "v9.99",
        ),
        (
            json!({"capabilities": {"baseline": "None"}}),
            "unknown field",
        ),
        (json!({"pullSecret": "{\"auths\": hunter2"}), "not JSON"),
        (json!({"pullSecret": {"auths": "hunter2"}}), "quotes"),
    ] {
        let message = config(settings).unwrap_err().to_string();
        assert!(
            message.contains(word) && !message.contains("hunter2"),
            "{message}"
        );
    }
}

#[test]
fn mirrors_and_logins_go_by_the_longest_repository() {
    let auths = json!({
        "https://quay.io/v1/": {"auth": "aG9zdDpvbmUK"},
        "quay.io/release": {"username": "team", "password": "two"},
        "quay.io/rel": {"auth": "bm86bm8="},
        "copy.example": {"auth": "aWQ6", "identitytoken": "three"},
        "helper.example": {},
    });
    let sources = json!([
        {"source": "quay.io", "mirrors": ["wide.example"]},
        {"source": "quay.io/release", "mirrors": ["copy.example/a", "copy.example:8443/b/"]},
        {"source": "*.shut.example", "mirrors": ["copy.example"], "sourcePolicy": "NeverContactSource"},
    ]);
    let settings =
        json!({"pullSecret": json!({"auths": auths}).to_string(), "imageDigestSources": sources});
    let access = config(settings).unwrap().access;
    let digest = format!("@sha256:{}", "0".repeat(64));
    let places = |image: &str| {
        let image = image.replace("@D", &digest).parse().unwrap();
        crate::model::text::join(access.places_of(&image)).replace(&digest, "@D")
    };
    assert_eq!(
        places("quay.io/release/ocp:4@D"),
        "copy.example/a/ocp@D, copy.example:8443/b/ocp@D, quay.io/release/ocp@D"
    );
    assert_eq!(places("quay.io/release/ocp:4"), "quay.io/release/ocp:4");
    assert_eq!(places("a.shut.example/ocp@D"), "copy.example/ocp@D");
    let password = |image: &str| {
        access
            .login_for(&image.parse().unwrap())
            .map(|it| it.password.clone())
    };
    let images = [
        "quay.io/releases:1",
        "quay.io/release/ocp:1",
        "copy.example/a:1",
        "helper.example/a:1",
    ];
    assert_eq!(
        images.map(password).map(Option::unwrap_or_default),
        ["one", "two", "three", ""]
    );
    assert!(!format!("{access:?}").contains("three"));
    for text in [
        "4.20.2",
        "ocp/release:4",
        "quay.io/ocp",
        "https://quay.io/ocp:4",
        "me:pw@quay.io/ocp:4",
        "quay.io/ocp@sha256:0",
        "quay.io/../ocp:4",
        "quay.io/ocp:4/more",
    ] {
        assert!(text.parse::<Image>().is_err(), "{text}");
    }
}
