//! What an audit finds. The names are a public format.

use std::fmt;

use serde::Serialize;

use crate::model::expected_one_of;
use crate::model::names::StackName;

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

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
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
            Self::Unused | Self::SeveralKeys | Self::MigrationOpen => Severity::Low,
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
