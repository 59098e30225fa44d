//! Risks that someone has accepted, for a reason and for a time.

use std::fmt;
use std::str::FromStr;

use serde::Serialize;

use super::finding::{Concern, Finding};
use crate::model::names::{AccountId, StackName};
use crate::model::{join, time};

/// One entry of `--accept`. A part that it leaves out matches any finding.
#[derive(Debug)]
pub struct AcceptedRisk {
    pub id: Concern,
    pub stack: Option<StackName>,
    pub account: Option<AccountId>,
    pub resource: Option<String>,
    /// For `foreign-trust`: those that the entry is about.
    pub principals: Vec<String>,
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
            && (self.principals.is_empty() || finding.principals.iter().any(|it| self.covers(it)))
    }

    /// An entry that names no principal covers any but a wildcard, which lets in strangers.
    fn covers(&self, principal: &str) -> bool {
        if self.principals.is_empty() {
            return !principal.contains(['*', '?']);
        }
        self.principals.iter().any(|named| named == principal)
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
        let matching: Vec<_> = risks
            .iter()
            .filter(|risk| risk.matches(finding))
            .filter(is_in_force)
            .collect();
        finding.accepted = acceptance_of(finding, &matching).cloned();
    }
    let warning = |risk: &AcceptedRisk| {
        if !findings.iter().any(|finding| risk.matches(finding)) {
            return Some(format!("{risk} matches no finding"));
        }
        if !is_in_force(&risk) {
            return Some(format!(
                "{risk} ended on {}, and accepts nothing any more",
                risk.acceptance.until.0
            ));
        }
        let matched = findings.iter().filter(|finding| risk.matches(finding));
        let present = join(matched.flat_map(|finding| &finding.principals));
        (risk.principals.is_empty() && !present.is_empty()).then(|| {
            format!(
                "{risk} covers no `*`, but any other principal that is \
                 added later; name {present} as `principal`"
            )
        })
    };
    risks.iter().filter_map(warning).collect()
}

/// A finding with several principals is accepted for as long as each of them is.
fn acceptance_of<'a>(finding: &Finding, matching: &[&'a AcceptedRisk]) -> Option<&'a Acceptance> {
    let longest = |principal: Option<&str>| {
        let covering = matching
            .iter()
            .filter(|risk| principal.is_none_or(|it| risk.covers(it)));
        covering
            .map(|risk| &risk.acceptance)
            .max_by_key(|it| &it.until)
    };
    let of_each: Option<Vec<_>> = finding
        .principals
        .iter()
        .map(|it| longest(Some(it)))
        .collect();
    of_each?
        .into_iter()
        .min_by_key(|it| &it.until)
        .or(longest(None))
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
