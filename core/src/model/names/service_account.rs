use std::fmt;
use std::str::FromStr;

use super::{is_dns_label, is_dns_subdomain};
use crate::model::names::SecretRef;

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

    /// Whether its name has a `*`, and so stands for many in its namespace.
    pub fn is_pattern(&self) -> bool {
        self.name.contains('*')
    }

    /// For naming its role, which goes as for a request's Secret.
    pub fn as_secret(&self) -> SecretRef {
        SecretRef {
            namespace: self.namespace.clone(),
            name: self.name.clone(),
        }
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
        let (namespace, name) = text.split_once('/').unwrap_or_default();
        if namespace.contains(['*', '?']) {
            return Err(format!(
                "`{text}` has a pattern in its namespace, \
                 so anyone who can make a namespace could take the role"
            ));
        }
        if !is_dns_label(namespace) || !is_dns_subdomain(&name.replace('*', "x")) {
            return Err(format!("`{text}` is not NAMESPACE/SERVICE_ACCOUNT"));
        }
        Ok(Self {
            namespace: namespace.into(),
            name: name.into(),
        })
    }
}
