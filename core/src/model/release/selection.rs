//! Which requests a cluster applies. The rules are the cluster-version operator's.

use super::{Capabilities, GateManifest, GateSetting, ReleaseVersion};
use crate::model::error::{Error, Result};
use crate::model::names::SecretRef;
use crate::model::yaml::Node;
use std::collections::{BTreeMap, BTreeSet};

pub(super) const FEATURE_SET: &str = "release.openshift.io/feature-set";
pub(super) const MAJOR_VERSION: &str = "release.openshift.io/major-version";
const FEATURE_GATE: &str = "release.openshift.io/feature-gate";
const CAPABILITY: &str = "capability.openshift.io/name";

pub(super) const DEFAULT_SET: &str = "Default";
pub(super) const CUSTOM_SET: &str = "CustomNoUpgrade";
const PREVIEW_SET: &str = "TechPreviewNoUpgrade";
pub(super) const FEATURE_SETS: [&str; 5] = [
    DEFAULT_SET,
    PREVIEW_SET,
    "DevPreviewNoUpgrade",
    CUSTOM_SET,
    "OKD",
];

/// What a cluster is, or is to be. The default is a default cluster.
#[derive(Clone, Debug, Default)]
pub struct ClusterShape {
    pub is_hosted: bool,
    /// `None` for the default one.
    pub feature_set: Option<String>,
    /// What a custom feature set changes.
    pub custom_gates: Vec<GateSetting>,
    pub capabilities: Capabilities,
    /// The requests that its ClusterVersion leaves unmanaged, as `NAMESPACE/NAME`.
    pub unmanaged: BTreeSet<String>,
    /// The Secrets that it has requests for. An upgrade turns on any capability that those come to need.
    pub requested: BTreeSet<SecretRef>,
}

/// Where a request is from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Release,
    /// Someone has chosen its requests already, so only feature sets and gates count.
    Directory,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    Applies {
        /// The default feature set lacks it.
        is_preview: bool,
        /// Its gates of which nothing says whether they are on.
        open_gates: Vec<String>,
    },
    /// With the reason.
    LeftOut(String),
}

/// All that decides whether a request applies.
#[derive(Default)]
pub struct Selection {
    shape: ClusterShape,
    gates: BTreeMap<String, bool>,
    /// Whether a gate that `gates` lacks is on, if that is known.
    other_gates: Option<bool>,
    /// The feature sets that the release knows.
    release_sets: Vec<String>,
}

impl Selection {
    /// The annotations that decide, each of which is a list.
    pub const ANNOTATIONS: [&str; 2] = [FEATURE_SET, FEATURE_GATE];

    /// `shape` is what an install-config or a cluster says. Flags answer what that leaves open,
    /// and are refused where they contradict it.
    pub fn new(
        shape: Option<ClusterShape>,
        release: Option<(&ReleaseVersion, &[GateManifest])>,
        tech_preview: bool,
        answers: &[GateSetting],
    ) -> Result<Self> {
        let is_described = shape.is_some();
        let mut selection = Self {
            shape: shape.unwrap_or_default(),
            ..Self::default()
        };
        if tech_preview && selection.feature_set() == DEFAULT_SET {
            if is_described {
                let problem =
                    "--enable-tech-preview is given, but the cluster has the default feature set";
                return Err(Error::input(problem)
                    .hint(format!("leave it out, or set featureSet: {PREVIEW_SET}")));
            }
            selection.shape.feature_set = Some(PREVIEW_SET.into());
        }
        selection.other_gates =
            (tech_preview || selection.feature_set().contains("Preview")).then_some(true);
        if let Some((version, manifests)) = release {
            selection.take_gates_of(version, manifests);
        }
        if selection.feature_set() == CUSTOM_SET {
            let custom = selection.shape.custom_gates.iter();
            selection
                .gates
                .extend(custom.map(|gate| (gate.name.clone(), gate.is_on)));
        }
        for answer in answers {
            let before = selection.gates.insert(answer.name.clone(), answer.is_on);
            if is_described && before == Some(!answer.is_on) {
                let problem = format!("--feature-gate {answer} contradicts what the cluster has");
                return Err(Error::input(problem).hint("leave the flag out"));
            }
        }
        Ok(selection)
    }

    fn take_gates_of(&mut self, version: &ReleaseVersion, manifests: &[GateManifest]) {
        self.release_sets = manifests
            .iter()
            .flat_map(GateManifest::feature_sets)
            .collect();
        let base = Some(self.feature_set())
            .filter(|set| *set != CUSTOM_SET)
            .unwrap_or(DEFAULT_SET);
        if let Some(manifest) = manifests
            .iter()
            .find(|it| it.is_for(self.profile(), base, version.major))
        {
            self.gates = manifest.gates.clone();
            self.other_gates = Some(false);
        }
    }

    fn feature_set(&self) -> &str {
        self.shape.feature_set.as_deref().unwrap_or(DEFAULT_SET)
    }

    fn profile(&self) -> &'static str {
        if self.shape.is_hosted {
            "ibm-cloud-managed"
        } else {
            "self-managed-high-availability"
        }
    }

    /// `request` is the whole object.
    pub fn judge(&self, request: &Node, secret: Option<&SecretRef>, origin: Origin) -> Verdict {
        let metadata = request.get("metadata");
        let (sets, gates) = features_of(metadata.get("annotations"));
        if origin == Origin::Release
            && let Some(reason) = self.rule_of_a_release(metadata, secret)
        {
            return Verdict::LeftOut(reason);
        }
        let lists = |set: &str| sets.is_empty() || sets.iter().any(|listed| listed == set);
        // Of a directory's requests, a preview takes the default ones too.
        if !(lists(self.feature_set()) || origin == Origin::Directory && lists(DEFAULT_SET)) {
            return Verdict::LeftOut(format!("it needs the feature set {}", sets.join(" or ")));
        }
        let mut open_gates = Vec::new();
        for gate in gates {
            let (name, has_to_be_on) = gate
                .strip_prefix('-')
                .map_or((gate.as_str(), true), |name| (name, false));
            match self.gates.get(name).copied().or(self.other_gates) {
                None => open_gates.push(name.into()),
                Some(is_on) if is_on == has_to_be_on => {}
                Some(true) => return Verdict::LeftOut(format!("the feature gate {name} is on")),
                Some(false) => return Verdict::LeftOut(format!("the feature gate {name} is off")),
            }
        }
        Verdict::Applies {
            is_preview: !lists(DEFAULT_SET),
            open_gates,
        }
    }

    /// Why the cluster-version operator would pass a request over, feature set and gates aside.
    fn rule_of_a_release(&self, metadata: &Node, secret: Option<&SecretRef>) -> Option<String> {
        let annotations = metadata.get("annotations");
        let [namespace, name] =
            ["namespace", "name"].map(|key| metadata.get(key).text().unwrap_or_default());
        if self
            .shape
            .unmanaged
            .contains(&format!("{namespace}/{name}"))
        {
            return Some("the ClusterVersion leaves it unmanaged".into());
        }
        if annotations.entries().is_empty() {
            return None;
        }
        if annotations
            .get(&profile_annotation(self.profile()))
            .text()
            .as_deref()
            != Some("true")
        {
            return Some(format!("it is not for the profile {}", self.profile()));
        }
        if !annotations.get(MAJOR_VERSION).is_null() {
            return Some("it is tied to a major version, which no cluster allows a request".into());
        }
        let (sets, gates) = features_of(annotations);
        if !sets.is_empty() && !gates.is_empty() {
            return Some("it names both a feature set and a gate, which no cluster allows".into());
        }
        let is_known =
            |set: &&String| FEATURE_SETS.contains(&set.as_str()) || self.release_sets.contains(set);
        if let Some(unknown) = sets.iter().find(|set| !is_known(set)) {
            return Some(format!("it names the unknown feature set {unknown}"));
        }
        if secret.is_some_and(|secret| self.shape.requested.contains(secret)) {
            return None;
        }
        let needed = annotations.get(CAPABILITY).text().unwrap_or_default();
        let lacking = needed
            .split('+')
            .find(|name| !name.is_empty() && !self.shape.capabilities.has(name))?;
        Some(format!("the capability {lacking} is off"))
    }
}

pub(super) fn profile_annotation(profile: &str) -> String {
    format!("include.release.openshift.io/{profile}")
}

/// The names in an annotation, which commas separate.
pub(super) fn listed(annotations: &Node, key: &str) -> Vec<String> {
    let values: Vec<_> = annotations
        .get(key)
        .items()
        .iter()
        .filter_map(Node::text)
        .collect();
    let names = values
        .iter()
        .flat_map(|value| value.split(','))
        .map(str::trim);
    names
        .filter(|name| !name.is_empty())
        .map(String::from)
        .collect()
}

/// The feature sets and the single gates that a request names.
fn features_of(annotations: &Node) -> (Vec<String>, Vec<String>) {
    // Old releases put the set where new ones name gates.
    let (old_sets, gates) = listed(annotations, FEATURE_GATE)
        .into_iter()
        .partition(|name| FEATURE_SETS.contains(&name.as_str()));
    let sets = listed(annotations, FEATURE_SET);
    (if sets.is_empty() { old_sets } else { sets }, gates)
}
