//! The stack that `self-test` makes. It meets the account's rules as a real one would, and shares
//! nothing with any.

use std::path::Path;
use std::time::Duration;

use serde_json::Map;

use crate::model::host::Located;
use crate::model::names::{Region, SecretRef, StackName};
use crate::model::policy::entry::Statement;
use crate::model::request::{Request, Requests};
use crate::model::spec::{Inputs, Key, Spec};

pub const PREFIX: &str = "credstrap-test-";
/// The account of each request, in a namespace of its own.
pub const SERVICE_ACCOUNT: &str = "probe";
/// A stack that is younger may be that of a self-test on another machine.
const LONGEST_RUN: Duration = Duration::from_secs(3 * 60 * 60);

/// The settings that an organisation's rules can depend on, and that tie the stack to nothing else.
const TAKEN: [Key; 12] = [
    Key::Platform,
    Key::Private,
    Key::OriginAccess,
    Key::Namespace,
    Key::Harden,
    Key::WebAcl,
    Key::Internal,
    Key::Escrow,
    Key::KmsKeyId,
    Key::Tag,
    Key::IamPath,
    Key::Boundary,
];

pub fn name(random: u32) -> StackName {
    format!("{PREFIX}{random:08x}")
        .parse()
        .unwrap_or_else(|_| StackName::none())
}

pub fn is_throwaway(name: &StackName) -> bool {
    let digits = name.strip_prefix(PREFIX);
    digits.is_some_and(|it| it.len() == 8 && it.chars().all(|digit| digit.is_ascii_hexdigit()))
}

/// Whether no self-test can still be at work on it.
pub fn is_abandoned(stack: &Located<'_>) -> bool {
    stack
        .usage()
        .last_built()
        .is_none_or(|time| stack.inventory.is_older(time, LONGEST_RUN))
}

/// Only the way into the account, for the stack of this name.
pub fn bare_spec(given: &Spec, name: StackName, region: Region, output: Option<&Path>) -> Spec {
    let inputs = Inputs {
        name: Some(name),
        region: Some(region),
        account: given.inputs.account.clone(),
        output_dir: output.map(Into::into),
        ..Inputs::default()
    };
    Spec {
        inputs,
        ..Spec::default()
    }
    .with_access(given.access())
}

/// Gives `spec` those of the given settings that a throwaway stack can have.
pub fn with_settings_of(given: &Spec, spec: Spec) -> Spec {
    let mut settings = given.settings.clone();
    left_out(given)
        .into_iter()
        .for_each(|key| settings.clear(key));
    Spec { settings, ..spec }
}

/// The given settings that would touch the real stack's domain, roles or logs, or keep `delete` off.
pub fn left_out(given: &Spec) -> Vec<Key> {
    Key::SETTINGS
        .iter()
        .copied()
        .filter(|key| given.has(*key) && !TAKEN.contains(key))
        .collect()
}

/// So many requests, whose roles grant nothing.
pub fn requests(count: usize) -> Requests {
    let nothing = Statement {
        effect: "Deny".into(),
        action: vec!["*".into()],
        resource: vec!["*".into()],
        policy_condition: Map::new(),
    };
    let request = |number| Request {
        secret: SecretRef {
            namespace: format!("test-{number}"),
            name: "aws".into(),
        },
        service_accounts: [SERVICE_ACCOUNT.into()].into(),
        statements: vec![nothing.clone()],
        token_path: None,
        origin: "the self-test".into(),
        is_preview: false,
        open_gates: Vec::new(),
    };
    Requests {
        active: (1..=count).map(request).collect(),
        ..Requests::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_generated_name_is_a_throwaways() {
        assert!(is_throwaway(&name(7)));
        for other in [
            "credstrap-test-prod",
            "credstrap-test-0000000g",
            "credstrap-test-000000007",
            "prod",
        ] {
            assert!(!is_throwaway(&other.parse().unwrap()), "{other}");
        }
    }
}
