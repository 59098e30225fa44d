//! The installer's install-config, as far as credentials depend on it.

use super::selection::{CUSTOM_SET, FEATURE_SETS};
use super::{Capabilities, ClusterShape, Mirror, PullSecret, RegistryAccess};
use crate::model::error::{Error, Result};
use crate::model::names::Region;
use crate::model::source::{Field, Source};
use crate::model::tags::{self, Tags, USER_TAG_LIMIT};
use crate::model::text::join;
use std::path::Path;

#[derive(Clone, Debug)]
pub struct InstallConfig {
    /// Of the cluster. It need not be fit for a stack.
    pub name: String,
    pub region: Region,
    pub tags: Tags,
    pub shape: ClusterShape,
    pub access: RegistryAccess,
}

impl InstallConfig {
    /// Fails with all that would keep the install from using short-lived credentials.
    pub fn parse(path: &Path, text: &str) -> Result<Self> {
        let mut source = Source::new(path, text);
        let documents = source.documents();
        let config = match &documents[..] {
            [document] if !document.get("platform").is_null() => {
                read(&mut source, &Field::root(document))
            }
            _ => None,
        };
        Error::all(source.problems)?;
        let problem = format!(
            "{}: expected an install-config, one mapping with metadata and platform",
            path.display()
        );
        config.ok_or_else(|| Error::input(problem))
    }
}

fn read(source: &mut Source<'_>, root: &Field<'_>) -> Option<InstallConfig> {
    let platform = root.get("platform");
    let aws = platform.get("aws");
    if aws.node.is_null() {
        let named = join(platform.entries().iter().map(|(name, _)| name));
        return source.reject(
            &platform,
            format!("expected aws with its region, but it has only: {named}"),
        );
    }
    let mode = root.get("credentialsMode");
    if mode.node.text().as_deref() != Some("Manual") {
        source.reject::<()>(
            &mode,
            "has to be Manual, or the cluster uses long-lived keys and ignores these roles",
        );
    }
    let region = source.parsed(&aws.get("region"));
    let tags = user_tags(source, &aws.get("userTags"));
    let shape = shape(source, root);
    let access = access(source, root);
    Some(InstallConfig {
        name: root
            .get("metadata")
            .get("name")
            .node
            .as_typed()
            .unwrap_or_default(),
        region: region?,
        tags: tags?,
        shape: shape?,
        access: access?,
    })
}

fn user_tags(source: &mut Source<'_>, field: &Field<'_>) -> Option<Tags> {
    if !field.node.is_null() && !field.node.is_map() {
        return source.reject(field, "expected a mapping of keys to values");
    }
    source.at_most(field, USER_TAG_LIMIT)?;
    let read = |(key, value): (&str, Field<'_>)| {
        let text = value.node.as_typed().unwrap_or_default();
        match tags::check(key, &text) {
            Ok(()) => Some((key.to_string(), text)),
            Err(reason) => source.reject(&value, reason),
        }
    };
    let all: Vec<_> = field.entries().into_iter().map(read).collect();
    all.into_iter().collect()
}

fn shape(source: &mut Source<'_>, root: &Field<'_>) -> Option<ClusterShape> {
    let set = root.get("featureSet");
    let feature_set = set.node.text().filter(|name| !name.is_empty());
    if let Some(unknown) = feature_set
        .as_ref()
        .filter(|name| !FEATURE_SETS.contains(&name.as_str()))
    {
        source.reject::<()>(
            &set,
            format!(
                "`{unknown}` is unknown; expected one of {}",
                join(FEATURE_SETS)
            ),
        );
    }
    let gates = root.get("featureGates");
    if !gates.items().is_empty() && feature_set.as_deref() != Some(CUSTOM_SET) {
        source.reject::<()>(&gates, format!("needs featureSet: {CUSTOM_SET}"));
    }
    let custom_gates = source.each(&gates, |source, item| source.parsed(item));
    let capabilities = capabilities(source, &root.get("capabilities"));
    Some(ClusterShape {
        feature_set,
        custom_gates: custom_gates?,
        capabilities: capabilities?,
        ..ClusterShape::default()
    })
}

fn capabilities(source: &mut Source<'_>, field: &Field<'_>) -> Option<Capabilities> {
    const BASELINE: &str = "baselineCapabilitySet";
    const MORE: &str = "additionalEnabledCapabilities";
    if !field.node.is_null() {
        source.only_keys(field, &[BASELINE, MORE])?;
    }
    let baseline = field.get(BASELINE);
    let more = source.each(&field.get(MORE), |source, item| {
        source.text(item, "a capability", |_| true)
    })?;
    Capabilities::of_baseline(baseline.node.as_typed().as_deref(), more)
        .map_err(|reason| source.reject::<()>(&baseline, reason))
        .ok()
}

fn access(source: &mut Source<'_>, root: &Field<'_>) -> Option<RegistryAccess> {
    let field = root.get("pullSecret");
    let pull_secret = match field.node.text() {
        // Without its quotes, YAML has read the JSON as a mapping.
        None if field.node.is_map() => {
            return source.reject(&field, "has to be text; put it in single quotes");
        }
        Some(text) if !text.trim().is_empty() => Some(
            PullSecret::parse(&text)
                .map_err(|reason| source.reject::<()>(&field, reason))
                .ok()?,
        ),
        _ => None,
    };
    let lists =
        ["imageDigestSources", "imageContentSources"].map(|key| root.node.get(key).to_json());
    Some(RegistryAccess {
        pull_secrets: Vec::from_iter(pull_secret),
        mirrors: lists.iter().flat_map(Mirror::all_in).collect(),
        authorities: Vec::from_iter(root.node.get("additionalTrustBundle").text()),
    })
}
