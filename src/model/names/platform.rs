use std::fmt;
use std::str::FromStr;

use super::{AUDIENCE, WEBHOOK_AUDIENCE};

/// The kind of cluster that a stack is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Platform {
    #[default]
    OpenShift,
    Kubernetes,
}

serde_as_text!(Platform);

impl Platform {
    /// The audience for which its operators project their tokens.
    pub fn audience(self) -> &'static str {
        if self == Self::OpenShift { AUDIENCE } else { WEBHOOK_AUDIENCE }
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(if *self == Self::OpenShift { "openshift" } else { "kubernetes" })
    }
}

impl FromStr for Platform {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let found = [Self::OpenShift, Self::Kubernetes].into_iter().find(|it| it.to_string() == text);
        found.ok_or_else(|| "expected openshift or kubernetes".into())
    }
}
