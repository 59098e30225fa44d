//! What lies behind a denial, by AWS's own words, and who can lift it.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Denial {
    /// No policy of the caller allows the call. So it is too where AWS gives no reason.
    NotAllowed,
    /// A policy in the account has a Deny for it.
    ExplicitDeny,
    ServiceControlPolicy,
    ResourceControlPolicy,
    PermissionsBoundary,
    SessionPolicy,
    EndpointPolicy,
    UnverifiedAccount,
}

impl Denial {
    pub fn in_message(message: &str) -> Self {
        let phrases = [
            ("must be verified", Self::UnverifiedAccount),
            ("service control policy", Self::ServiceControlPolicy),
            ("resource control policy", Self::ResourceControlPolicy),
            ("permissions boundary", Self::PermissionsBoundary),
            ("session policy", Self::SessionPolicy),
            ("VPC endpoint policy", Self::EndpointPolicy),
            ("explicit deny", Self::ExplicitDeny),
        ];
        let found = phrases
            .into_iter()
            .find(|(phrase, _)| message.contains(phrase));
        found.map_or(Self::NotAllowed, |(_, denial)| denial)
    }

    /// What has to happen before the call can work.
    pub fn remedy(self, permission: &str) -> String {
        let by_the_organisation = |policy: &str| {
            format!(
                "a {policy} of your organisation forbids `{permission}`, and no policy in this \
                 account can lift that: have its administrators make an exception"
            )
        };
        let by_a_limit = |limit: &str| {
            format!(
                "{limit} forbids `{permission}`, whatever the \
                 caller's policies allow: have that changed"
            )
        };
        match self {
            Self::NotAllowed => format!("allow `{permission}`"),
            Self::ExplicitDeny => format!(
                "a Deny beats every Allow, so find the statement that \
                 denies `{permission}` and have it changed"
            ),
            Self::ServiceControlPolicy => by_the_organisation("service control policy (SCP)"),
            Self::ResourceControlPolicy => by_the_organisation("resource control policy (RCP)"),
            Self::PermissionsBoundary => by_a_limit("the caller's permissions boundary"),
            Self::SessionPolicy => by_a_limit("the policy of this session"),
            Self::EndpointPolicy => by_a_limit("the policy of the VPC endpoint"),
            Self::UnverifiedAccount => {
                "AWS has not verified this account yet, and no policy can change \
                that: ask AWS Support to verify it"
                    .into()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_missing_allow_is_answered_with_an_allow() {
        for (reason, word) in [
            ("", "allow `s3:PutObject`"),
            (
                "because no identity-based policy allows the action",
                "allow `s3:PutObject`",
            ),
            (
                "with an explicit deny in an identity-based policy",
                "a Deny beats",
            ),
            (
                "with an explicit deny in a resource-based policy",
                "a Deny beats",
            ),
            ("with an explicit deny in a service control policy", "SCP"),
            ("because no service control policy allows the action", "SCP"),
            ("with an explicit deny in a resource control policy", "RCP"),
            (
                "because no permissions boundary allows the action",
                "boundary",
            ),
            ("with an explicit deny in a session policy", "this session"),
            (
                "because no VPC endpoint policy allows the action",
                "VPC endpoint",
            ),
            (
                "Your account must be verified before you can add new resources",
                "AWS Support",
            ),
        ] {
            let remedy = Denial::in_message(reason).remedy("s3:PutObject");
            assert!(remedy.contains(word), "{reason}: {remedy}");
            assert_eq!(
                remedy.contains("allow `"),
                word.starts_with("allow"),
                "{remedy}"
            );
        }
    }
}
