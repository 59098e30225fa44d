//! Why each service account's pods can or cannot log in. The field names are a public format.

mod chain;
mod remedy;

use serde::Serialize;

use crate::model::ShellLine;
use crate::model::cluster::RoleUse;
use crate::model::inventory::LoginFacts;
use crate::model::names::ServiceAccount;

#[derive(Clone, Serialize)]
pub struct Diagnosis {
    pub service_account: ServiceAccount,
    pub role_arn: Option<String>,
    /// Those that it is about.
    pub pods: Vec<String>,
    pub status: Verdict,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<&'static str>,
    pub detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remedy: Option<ShellLine>,
    /// Up to the first that is broken.
    #[serde(skip)]
    pub links: Vec<Link>,
}

/// The worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Failed,
    Unknown,
    Passed,
}

#[derive(Clone)]
pub struct Link {
    pub name: &'static str,
    pub status: Verdict,
    pub detail: String,
}

/// One for each service account, failures first. Where its pods differ, the worst is shown.
/// `resource` is the one that actions were simulated on.
pub fn of_all(role_uses: &[RoleUse], facts: &LoginFacts, resource: Option<&str>) -> Vec<Diagnosis> {
    let judge = chain::Judge::new(facts, resource);
    let worst = |role_uses: &[RoleUse]| {
        role_uses
            .iter()
            .map(|role_use| judge.diagnose(role_use))
            .min_by_key(|it| it.status)
    };
    let mut all: Vec<_> = role_uses
        .chunk_by(|one, next| one.account == next.account)
        .filter_map(worst)
        .collect();
    all.sort_by_key(|diagnosis| diagnosis.status);
    all
}
