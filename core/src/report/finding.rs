//! What an audit finds. The names are a public format.

use serde_json::json;

use serde::Serialize;

use super::accepted::Acceptance;
use crate::model::error::Kind;
use crate::model::names::{Issuer, StackName};
use crate::model::refusal::Refusal;
use crate::model::{Message, ShellLine, expected_one_of, sha256_hex};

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
    RetiredKey,
    LoginsFail,
    RevocationOpen,
    SharedKey,
    ForeignTrust,
    ForeignPolicy,
    CanEscalate,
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
    pub remedy: ShellLine,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accepted: Option<Acceptance>,
    /// Whom a role lets in, for `foreign-trust`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub principals: Vec<String>,
    /// With `--kubeconfig`: the running pods that can reach a role which can escalate, as `NAMESPACE/NAME`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pods: Vec<String>,
    #[serde(skip)]
    pub distinction: Distinction,
}

/// What tells a finding from others of its kind on the same resource. It holds no prose and no
/// local path, since those change while the finding stays.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Distinction {
    #[default]
    #[serde(rename = "")]
    None,
    Issuer(Issuer),
    Principals(Vec<String>),
    /// By its name or its ARN.
    Policy(String),
    Kid(String),
    Permission(String),
    /// The resource is a stack file, which may move, so this stands in for it.
    InStackFile {
        part: Option<String>,
        kind: Kind,
        reason: Option<Refusal>,
    },
}

impl Finding {
    /// Whether it fails an audit with this `--fail-on`.
    pub fn counts_at(&self, threshold: Severity) -> bool {
        self.accepted.is_none() && self.severity >= threshold
    }

    pub(super) fn about(&mut self, distinction: Distinction) -> &mut Self {
        if let Distinction::Principals(principals) = &distinction {
            self.principals.clone_from(principals);
        }
        self.distinction = distinction;
        self
    }

    /// The same in every run. Other tools store it, so its input must never change.
    pub fn uid(&self) -> String {
        let is_in_a_file = matches!(self.distinction, Distinction::InStackFile { .. });
        let resource = if is_in_a_file { "" } else { &self.resource };
        sha256_hex(
            json!([
                self.account,
                self.stack,
                self.id,
                resource,
                self.distinction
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
            Self::IssuerClaimable | Self::ForeignWriter | Self::OpenTrust | Self::RetiredKey => {
                Severity::Critical
            }
            Self::LoginsFail
            | Self::RevocationOpen
            | Self::SharedKey
            | Self::ForeignTrust
            | Self::ForeignPolicy
            | Self::CanEscalate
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

impl From<&Finding> for Message {
    fn from(finding: &Finding) -> Self {
        let Finding {
            id,
            severity,
            resource,
            detail,
            ..
        } = finding;
        Self::new(format!("{id} ({severity}): {resource}: {detail}")).item(&finding.remedy)
    }
}
