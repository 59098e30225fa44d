//! The optional parts of OpenShift that a cluster has.

use crate::model::text::join;
use std::collections::BTreeSet;

/// The baseline that stands for every capability of the release.
const CURRENT: &str = "vCurrent";

/// Each numbered baseline, with what it adds to the one before. These never change once released.
const BASELINES: [(&str, &[&str]); 9] = [
    ("None", &[]),
    (
        "v4.11",
        &[
            "baremetal",
            "marketplace",
            "openshift-samples",
            "MachineAPI",
        ],
    ),
    ("v4.12", &["Console", "Insights", "Storage", "CSISnapshot"]),
    ("v4.13", &["NodeTuning"]),
    ("v4.14", &["Build", "DeploymentConfig", "ImageRegistry"]),
    ("v4.15", &["OperatorLifecycleManager", "CloudCredential"]),
    ("v4.16", &["Ingress", "CloudControllerManager"]),
    ("v4.17", &[]),
    ("v4.18", &["OperatorLifecycleManagerV1"]),
];

#[derive(Clone, Debug)]
pub enum Capabilities {
    AllBut(BTreeSet<String>),
    Only(BTreeSet<String>),
}

impl Default for Capabilities {
    fn default() -> Self {
        Self::AllBut(BTreeSet::new())
    }
}

impl Capabilities {
    /// As an install-config asks for them.
    pub fn of_baseline(baseline: Option<&str>, more: Vec<String>) -> Result<Self, String> {
        let Some(baseline) = baseline.filter(|name| !["", CURRENT].contains(name)) else {
            return Ok(Self::default());
        };
        let Some(position) = BASELINES.iter().position(|(name, _)| *name == baseline) else {
            let known = join(BASELINES.map(|(name, _)| name));
            return Err(format!(
                "the capability set `{baseline}` is unknown; expected {known} or {CURRENT}"
            ));
        };
        let of_baseline = BASELINES[..=position].iter().flat_map(|(_, added)| *added);
        Ok(Self::Only(
            of_baseline.map(ToString::to_string).chain(more).collect(),
        ))
    }

    /// As a ClusterVersion reports them. With the current baseline, a new release's are on too.
    pub fn of_cluster(
        baseline: Option<&str>,
        enabled: BTreeSet<String>,
        known: BTreeSet<String>,
    ) -> Self {
        match baseline {
            None | Some("" | CURRENT) => Self::AllBut(&known - &enabled),
            Some(_) => Self::Only(enabled),
        }
    }

    pub fn has(&self, name: &str) -> bool {
        match self {
            Self::AllBut(disabled) => !disabled.contains(name),
            Self::Only(enabled) => enabled.contains(name),
        }
    }
}
