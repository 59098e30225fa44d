//! The annotation that lets a cluster with manually managed credentials upgrade.

use std::fmt;
use std::str::FromStr;

use kube::ResourceExt;
use kube::api::{Patch, PatchParams};
use serde_json::json;

use super::Cluster;
use crate::system::Journal;
use credstrap_core::model::change::{Action, Change, Place};
use credstrap_core::model::error::{Error, Result};
use credstrap_core::model::json::many;

const ANNOTATION: &str = "cloudcredential.openshift.io/upgradeable-to";

/// Major and minor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(u32, u32);

impl FromStr for Version {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = |part: &str| part.parse::<u32>().ok().filter(|_| !part.starts_with('+'));
        let parts: Vec<_> = text
            .strip_prefix('v')
            .unwrap_or(text)
            .splitn(3, '.')
            .collect();
        let has_valid_patch = parts
            .get(2)
            .is_none_or(|patch| patch.split(['-', '+']).next().and_then(number).is_some());
        match (number(parts[0]), parts.get(1).copied().and_then(number)) {
            (Some(major), Some(minor)) if has_valid_patch => Ok(Self(major, minor)),
            _ => Err("expected a version such as 4.19, v4.19 or 4.19.3".into()),
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}.{}", self.0, self.1)
    }
}

pub async fn set_upgradeable_to(
    cluster: &Cluster,
    version: Version,
    journal: &Journal,
) -> Result<()> {
    let current = current_version(cluster).await?;
    if version <= current {
        return Err(Error::refused(format!(
            "{version} is not above the cluster's version, {current}"
        ))
        .hint("name the version that you are upgrading to"));
    }
    let api = cluster.custom("operator.openshift.io", "CloudCredential");
    let live = api
        .get("cluster")
        .await
        .map_err(cluster.failed("read the CloudCredential `cluster`"))?;
    if live.annotations().get(ANNOTATION) != Some(&version.to_string()) {
        let patch =
            Patch::Merge(json!({"metadata": {"annotations": {ANNOTATION: version.to_string()}}}));
        api.patch("cluster", &PatchParams::default(), &patch)
            .await
            .map_err(cluster.failed("annotate the CloudCredential `cluster`"))?;
        journal
            .outcome()
            .add(Change::new(Action::Update, "CloudCredential cluster").at(Place::Cluster));
    }
    journal.note(format!(
        "The cluster, now at {current}, is marked as upgradeable to {version}"
    ));
    Ok(())
}

/// The history is newest first, and may start with an upgrade in progress.
async fn current_version(cluster: &Cluster) -> Result<Version> {
    let object = cluster
        .custom("config.openshift.io", "ClusterVersion")
        .get("version")
        .await;
    let object = object.map_err(cluster.failed("read the ClusterVersion `version`"))?;
    let completed = many(&object.data["status"]["history"])
        .iter()
        .find(|entry| entry["state"] == "Completed");
    completed
        .and_then(|entry| entry["version"].as_str()?.parse().ok())
        .ok_or_else(|| {
            Error::refused("the ClusterVersion's history has no Completed version")
                .hint("wait for the installation to finish")
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_cut_to_the_minor_and_compared_as_numbers() {
        for text in ["4.19", "v4.19", "4.19.3", "4.19.0-rc.2"] {
            assert_eq!(text.parse::<Version>().unwrap().to_string(), "4.19");
        }
        for text in [
            "", "4", "4.x", "4.19.", "4.19.x", "latest", "4.-1", "4.19.3.1",
        ] {
            assert!(text.parse::<Version>().is_err(), "{text}");
        }
        assert!(Version(4, 9) < Version(4, 10));
    }
}
