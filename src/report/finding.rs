//! What an audit finds. The names are a public format.

use serde_json::json;
use std::fmt;

use serde::Serialize;

use super::accepted::Acceptance;
use crate::model::names::StackName;
use crate::model::{expected_one_of, sha256_hex};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", parse_err_ty = String, parse_err_fn = expected_one_of::<Severity>)]
pub enum Severity {
    Low,
    Medium,
    High,
    Critical,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", parse_err_ty = String, parse_err_fn = expected_one_of::<Concern>)]
pub enum Concern {
    IssuerClaimable,
    ForeignWriter,
    OpenTrust,
    LoginsFail,
    ForeignTrust,
    ForeignPolicy,
    Drift,
    Unreadable,
    PublicBucket,
    Incomplete,
    OldKey,
    Unused,
    SeveralKeys,
    MigrationOpen,
    NoStackFile,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    pub id: Concern,
    pub severity: Severity,
    pub account: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stack: Option<StackName>,
    pub resource: String,
    pub detail: String,
    /// A line for a shell.
    pub remedy: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accepted: Option<Acceptance>,
}

impl Finding {
    /// Whether it fails an audit with this `--fail-on`.
    pub fn counts_at(&self, threshold: Severity) -> bool {
        self.accepted.is_none() && self.severity >= threshold
    }

    /// The same in every run. Other tools store it, so its input must never change.
    pub fn uid(&self) -> String {
        // One resource can have several findings of a kind. A detail that moves with time is left
        // out.
        let distinction = match self.id {
            Concern::OpenTrust
            | Concern::ForeignTrust
            | Concern::ForeignPolicy
            | Concern::Drift
            | Concern::OldKey => &self.detail,
            Concern::Unreadable => &self.remedy,
            _ => "",
        };
        sha256_hex(
            json!([
                self.account,
                self.stack,
                self.id,
                self.resource,
                distinction
            ])
            .to_string(),
        )
    }
}

impl Severity {
    pub const WORST_FIRST: [Self; 4] = [Self::Critical, Self::High, Self::Medium, Self::Low];
}

impl Concern {
    pub fn severity(self) -> Severity {
        match self {
            Self::IssuerClaimable | Self::ForeignWriter | Self::OpenTrust => Severity::Critical,
            Self::LoginsFail
            | Self::ForeignTrust
            | Self::ForeignPolicy
            | Self::Drift
            | Self::Unreadable => Severity::High,
            Self::PublicBucket | Self::Incomplete | Self::OldKey => Severity::Medium,
            Self::Unused | Self::SeveralKeys | Self::MigrationOpen | Self::NoStackFile => {
                Severity::Low
            }
        }
    }
}

/// The worst stack first, and within each stack its worst finding.
pub fn sort(findings: &mut [Finding]) {
    let mut worst = std::collections::BTreeMap::new();
    for finding in &*findings {
        let so_far = worst
            .entry((finding.account.clone(), finding.stack.clone()))
            .or_insert(finding.severity);
        *so_far = finding.severity.max(*so_far);
    }
    findings.sort_by_cached_key(|finding| {
        let group = (finding.account.clone(), finding.stack.clone());
        (
            std::cmp::Reverse(worst[&group]),
            group,
            finding.id,
            finding.resource.clone(),
        )
    });
}

impl fmt::Display for Finding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "{} ({}): {}: {}\n  {}",
            self.id, self.severity, self.resource, self.detail, self.remedy
        )
    }
}
