//! Feature gates, as a release and a user set them.

use super::selection::{DEFAULT_SET, FEATURE_SET, MAJOR_VERSION, listed, profile_annotation};
use crate::model::yaml::Node;
use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

/// `NAME=true` or `NAME=false`.
#[derive(Clone, Debug)]
pub struct GateSetting {
    pub name: String,
    pub is_on: bool,
}

impl FromStr for GateSetting {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let expected = || "expected NAME=true or NAME=false".to_string();
        let (name, value) = text.split_once('=').ok_or_else(expected)?;
        let name = name.trim();
        if name.is_empty() || name.starts_with('-') {
            return Err(expected());
        }
        let is_on = match value.trim().to_lowercase().as_str() {
            "true" | "t" | "1" => true,
            "false" | "f" | "0" => false,
            _ => return Err(expected()),
        };
        Ok(Self {
            name: name.into(),
            is_on,
        })
    }
}

impl fmt::Display for GateSetting {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}={}", self.name, self.is_on)
    }
}

/// One of a release's FeatureGate manifests. It has the gates of one profile and feature set.
#[derive(Clone, Debug)]
pub struct GateManifest {
    annotations: Node,
    pub(super) gates: BTreeMap<String, bool>,
}

impl GateManifest {
    /// What its profile's annotation says, so that the cluster-version operator passes it over.
    pub const MARKER: &str = "false-except-for-the-config-operator";

    /// `None` for an object of another kind.
    pub fn of(object: &Node) -> Option<Self> {
        if object.get("kind").text()? != "FeatureGate" {
            return None;
        }
        let mut gates = BTreeMap::new();
        for of_version in object.get("status").get("featureGates").items() {
            for (key, is_on) in [("disabled", false), ("enabled", true)] {
                let names = of_version
                    .get(key)
                    .items()
                    .iter()
                    .filter_map(|it| it.get("name").text());
                gates.extend(names.map(|name| (name, is_on)));
            }
        }
        Some(Self {
            annotations: object.get("metadata").get("annotations").clone(),
            gates,
        })
    }

    pub(super) fn feature_sets(&self) -> Vec<String> {
        let named = listed(&self.annotations, FEATURE_SET);
        if named.is_empty() {
            vec![DEFAULT_SET.into()]
        } else {
            named
        }
    }

    pub(super) fn is_for(&self, profile: &str, feature_set: &str, major: u64) -> bool {
        let majors = listed(&self.annotations, MAJOR_VERSION);
        self.annotations
            .get(&profile_annotation(profile))
            .text()
            .as_deref()
            == Some(Self::MARKER)
            && self.feature_sets().iter().any(|set| set == feature_set)
            && (majors.is_empty() || majors.contains(&major.to_string()))
    }
}
