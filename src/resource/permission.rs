//! The statements of the policy that `permissions` prints.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::object;
use credstrap_core::model::documents::{ASIDE, DOCUMENTS};
use credstrap_core::model::names::{Region, Stack};

/// What a resource cannot tell about the permissions that it needs.
pub struct Scope {
    pub region: Region,
    /// `*` if unknown.
    pub account: String,
    pub removes_tags: bool,
    /// Those of the provider's that hold settings.
    pub removes_marks: bool,
}

impl Scope {
    /// An ARN of a global service, in this account.
    pub fn arn(&self, service: &str, resource: &str) -> String {
        format!(
            "arn:{}:{service}::{}:{resource}",
            self.region.partition().id,
            self.account
        )
    }

    pub fn regional_arn(&self, service: &str, resource: &str) -> String {
        format!(
            "arn:{}:{service}:{}:{}:{resource}",
            self.region.partition().id,
            self.region,
            self.account
        )
    }
}

#[derive(Clone, Debug)]
pub struct Permission {
    sid: &'static str,
    service: &'static str,
    actions: Vec<String>,
    resources: BTreeSet<String>,
    condition: Option<Value>,
}

/// `actions` are separated by spaces.
pub fn allow(
    sid: &'static str,
    service: &'static str,
    actions: &str,
    resources: impl IntoIterator<Item = String>,
) -> Permission {
    let resources = resources.into_iter().collect();
    Permission {
        sid,
        service,
        actions: Vec::new(),
        resources,
        condition: None,
    }
    .and_if(true, actions)
}

/// For the actions that AWS cannot narrow to a resource.
pub fn anything() -> [String; 1] {
    ["*".into()]
}

impl Permission {
    pub fn and_if(mut self, is_needed: bool, actions: &str) -> Self {
        self.actions.extend(
            actions
                .split_whitespace()
                .filter(|_| is_needed)
                .map(String::from),
        );
        self
    }

    /// Without what writes, and without what reads a secret.
    pub fn read_only(mut self) -> Self {
        let reads = |action: &String| {
            ["Get", "List", "Describe", "Simulate", "Assume"]
                .iter()
                .any(|verb| action.starts_with(verb))
        };
        self.actions
            .retain(|action| reads(action) && action != "GetSecretValue");
        self
    }

    /// Without what only making or repairing takes.
    pub fn for_deleting(mut self) -> Self {
        let is_escrow = self.service == "secretsmanager";
        let reads = self.clone().read_only().actions;
        self.actions.retain(|action| {
            let removes = ["Delete", "Detach", "Remove"]
                .iter()
                .any(|verb| action.starts_with(verb));
            removes
                || reads.contains(action)
                || action == "UpdateDistribution"
                || is_escrow && action == "TagResource"
        });
        self
    }

    /// The same, with each resource respelt.
    pub fn on(self, respell: impl Fn(&str) -> String) -> Self {
        Self {
            resources: self.resources.iter().map(|arn| respell(arn)).collect(),
            ..self
        }
    }

    pub fn is_of(&self, service: &str) -> bool {
        self.service == service
    }

    pub fn when(self, condition: Value) -> Self {
        Self {
            condition: Some(condition),
            ..self
        }
    }

    /// One statement for each Sid and condition.
    pub fn statements(all: impl IntoIterator<Item = Self>) -> Vec<Value> {
        let mut merged: Vec<Self> = Vec::new();
        for mut next in all
            .into_iter()
            .filter(|it| !it.actions.is_empty() && !it.resources.is_empty())
        {
            match merged
                .iter_mut()
                .find(|earlier| (earlier.sid, &earlier.condition) == (next.sid, &next.condition))
            {
                Some(earlier) => {
                    next.actions
                        .retain(|action| !earlier.actions.contains(action));
                    earlier.actions.extend(next.actions);
                    earlier.resources.extend(next.resources);
                }
                None => merged.push(next),
            }
        }
        let numbered = |(index, permission): (usize, &Self)| {
            // IAM takes each Sid only once.
            let earlier = merged[..index]
                .iter()
                .filter(|other| other.sid == permission.sid)
                .count();
            permission.statement(&if earlier == 0 {
                permission.sid.into()
            } else {
                format!("{}{}", permission.sid, earlier + 1)
            })
        };
        merged.iter().enumerate().map(numbered).collect()
    }

    fn statement(&self, sid: &str) -> Value {
        let actions: Vec<_> = self
            .actions
            .iter()
            .map(|action| format!("{}:{action}", self.service))
            .collect();
        let mut statement =
            json!({"Sid": sid, "Effect": "Allow", "Action": actions, "Resource": self.resources});
        if let Some(condition) = &self.condition {
            statement["Condition"] = condition.clone();
        }
        statement
    }
}

/// What finding a stack takes beyond each resource's own permissions.
pub fn discovery_permissions(stack: &Stack, scope: &Scope) -> Vec<Permission> {
    vec![
        // A public stack looks too, since a distribution of ours may be its issuer.
        allow("FindCloudFront", "cloudfront", "", anything()).and_if(
            stack.region.partition().has_cloudfront(),
            "ListDistributions ListCloudFrontOriginAccessIdentities",
        ),
        allow(
            "FindProviders",
            "iam",
            "ListOpenIDConnectProviders",
            anything(),
        ),
        allow(
            "ReadProviders",
            "iam",
            "GetOpenIDConnectProvider",
            [scope.arn("iam", "oidc-provider/*")],
        ),
        allow(
            "ListBuckets",
            "s3",
            "ListBucket",
            [
                stack.bucket().arn(),
                stack.regional_bucket(&scope.account).arn(),
            ],
        ),
    ]
}

/// What a migration needs beyond the permissions for each of its two hosts.
pub fn migration_permissions(stack: &Stack, scope: &Scope) -> Vec<Permission> {
    let folders =
        [stack.bucket(), stack.regional_bucket(&scope.account)].map(|bucket| bucket.folder(ASIDE));
    let documents = folders
        .iter()
        .flat_map(|folder| DOCUMENTS.map(|name| object::permissions(folder, name)));
    let mut needed: Vec<_> = documents.flatten().collect();
    // Its resources are those that the hosts have added under this Sid.
    needed.push(allow(
        "Provider",
        "iam",
        "UntagOpenIDConnectProvider",
        [scope.arn("iam", &format!("oidc-provider/{}", stack.bucket().host()))],
    ));
    needed
}
