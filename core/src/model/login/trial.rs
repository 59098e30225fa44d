//! A real login, and what it showed.

use super::Claims;
use crate::model::names::{RoleArn, ServiceAccount};
use crate::model::{Fact, FailedRead};

/// Pods that agree in these log in alike.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct AttemptKey {
    pub account: ServiceAccount,
    pub role: RoleArn,
    /// `None` for the API server's own.
    pub audience: Option<String>,
}

pub struct Attempt {
    /// Those of a fresh token, or as far as they are known without one.
    pub claims: Fact<Claims>,
    pub trial: Trial,
    /// Of the actions that were asked about.
    pub denied_actions: Fact<Vec<String>>,
}

impl Attempt {
    /// The claims, if they are known. Without them, the trial alone decides.
    pub fn seen_claims(&self) -> Option<&Claims> {
        let Fact::Present(claims) = &self.claims else {
            return None;
        };
        Some(claims)
    }
}

pub enum Trial {
    Accepted,
    Refused {
        /// STS took the token as genuine, and only the role kept it out.
        by_the_role: bool,
        text: String,
    },
    NotMade(FailedRead),
}
