//! Risks that someone has accepted, for a reason and for a time.

use std::fmt;
use std::str::FromStr;

use serde::Serialize;

use super::finding::{Concern, Finding};
use crate::model::names::{AccountId, StackName};
use crate::model::time;

/// One entry of `--accept`. A part that it leaves out matches any finding.
#[derive(Debug)]
pub struct AcceptedRisk {
    pub id: Concern,
    pub stack: Option<StackName>,
    pub account: Option<AccountId>,
    pub resource: Option<String>,
    pub acceptance: Acceptance,
    /// File and line, for messages.
    pub origin: String,
}

/// The field names are a public format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Acceptance {
    pub reason: String,
    pub until: LastDay,
}

/// A day in UTC, which counts to its end.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(transparent)]
pub struct LastDay(String);

impl LastDay {
    fn end(&self) -> Option<i64> {
        time::parse(&format!("{}T23:59:59Z", self.0))
    }

    fn has_passed(&self, now: i64) -> bool {
        self.end() < Some(now)
    }
}

impl FromStr for LastDay {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let day = Self(text.into());
        day.end()
            .map(|_| day)
            .ok_or_else(|| format!("`{text}` is not a date such as 2027-03-31"))
    }
}

impl fmt::Display for Acceptance {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "until {}: {}", self.until.0, self.reason)
    }
}

impl AcceptedRisk {
    fn matches(&self, finding: &Finding) -> bool {
        self.id == finding.id
            && (self.stack.is_none() || self.stack == finding.stack)
            && self
                .account
                .as_ref()
                .is_none_or(|account| **account == finding.account)
            && self
                .resource
                .as_ref()
                .is_none_or(|resource| *resource == finding.resource)
    }
}

impl fmt::Display for AcceptedRisk {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: the entry for {}", self.origin, self.id)?;
        self.resource
            .iter()
            .try_for_each(|resource| write!(formatter, " on {resource}"))?;
        self.stack
            .iter()
            .try_for_each(|stack| write!(formatter, " of the stack {stack}"))?;
        self.account
            .iter()
            .try_for_each(|account| write!(formatter, " in the account {account}"))
    }
}

/// Marks the findings that are accepted. Returns a warning for each entry that accepts none.
pub fn apply(risks: &[AcceptedRisk], findings: &mut [Finding], now: i64) -> Vec<String> {
    let is_in_force = |risk: &&AcceptedRisk| !risk.acceptance.until.has_passed(now);
    for finding in findings.iter_mut() {
        let matching = risks
            .iter()
            .filter(|risk| risk.matches(finding))
            .filter(is_in_force);
        finding.accepted = matching
            .map(|risk| &risk.acceptance)
            .max_by_key(|it| &it.until)
            .cloned();
    }
    let warning = |risk: &AcceptedRisk| {
        if !findings.iter().any(|finding| risk.matches(finding)) {
            return Some(format!("{risk} matches no finding"));
        }
        (!is_in_force(&risk)).then(|| {
            format!(
                "{risk} ended on {}, and accepts nothing any more",
                risk.acceptance.until.0
            )
        })
    };
    risks.iter().filter_map(warning).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_day_counts_to_its_end() {
        let day: LastDay = "2027-03-31".parse().unwrap();
        assert!(!day.has_passed(time::parse("2027-03-31T23:59:59Z").unwrap()));
        assert!(day.has_passed(time::parse("2027-04-01T00:00:00Z").unwrap()));
    }

    #[test]
    fn a_date_has_one_spelling() {
        for text in [
            "31.03.2027",
            "03/04/2027",
            "2027-02-30",
            "2027-3-31",
            "never",
            "2027-03-31T10:00:00Z",
            "",
        ] {
            assert!(text.parse::<LastDay>().is_err(), "{text}");
        }
    }
}
