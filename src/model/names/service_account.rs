use std::fmt;
use std::str::FromStr;

use super::SecretRef;

const SUBJECT_START: &str = "system:serviceaccount:";

/// It identifies a workload: an application that has a role of its own.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ServiceAccount {
    pub namespace: String,
    pub name: String,
}

serde_as_text!(ServiceAccount);

impl ServiceAccount {
    /// The `sub` claim of its tokens.
    pub fn subject(&self) -> String {
        format!("{SUBJECT_START}{}:{}", self.namespace, self.name)
    }

    pub fn from_subject(subject: &str) -> Option<Self> {
        subject
            .strip_prefix(SUBJECT_START)?
            .replacen(':', "/", 1)
            .parse()
            .ok()
    }
}

impl fmt::Display for ServiceAccount {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.namespace, self.name)
    }
}

impl FromStr for ServiceAccount {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let SecretRef { namespace, name } = text
            .parse()
            .map_err(|_| format!("`{text}` is not NAMESPACE/SERVICE_ACCOUNT"))?;
        Ok(Self { namespace, name })
    }
}
