//! The statements of the policy that `permissions` prints.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::object;
use credstrap_core::model::documents::{ASIDE, DOCUMENTS};
use credstrap_core::model::names::{Region, Stack};
use credstrap_core::model::policy::Policy;

/// What IAM allows for one managed policy, whitespace aside.
pub const MANAGED_LIMIT: usize = 6144;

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

    /// One statement for each Sid and condition. If that is too large for IAM, the policy is spelt
    /// more tightly, and then widened to all objects of the buckets that have these ARNs.
    pub fn policy(all: impl IntoIterator<Item = Self>, own_buckets: &[String]) -> Policy {
        let needed = all
            .into_iter()
            .filter(|it| !it.actions.is_empty() && !it.resources.is_empty());
        let merged = merge(needed, |one, other| one.sid == other.sid);
        let readable = Policy::of(with_sids(&merged));
        if readable.size() <= MANAGED_LIMIT {
            return readable;
        }
        let same = tight(merged.iter().cloned());
        if same.size() <= MANAGED_LIMIT {
            return same;
        }
        let whole_bucket = |arn: &str| match own_buckets
            .iter()
            .find(|it| arn.starts_with(&format!("{it}/")))
        {
            Some(bucket) => format!("{bucket}/*"),
            None => arn.into(),
        };
        tight(merged.into_iter().map(|it| it.on(whole_bucket)))
    }

    /// Without the resources that a pattern among them covers.
    fn without_covered(mut self) -> Self {
        let patterns: Vec<_> = self
            .resources
            .iter()
            .filter_map(|arn| arn.strip_suffix('*'))
            .map(String::from)
            .collect();
        let is_covered = |arn: &String| {
            patterns
                .iter()
                .any(|start| arn.starts_with(start) && *arn != format!("{start}*"))
        };
        self.resources.retain(|arn| !is_covered(arn));
        self
    }

    fn statement(&self, sid: Option<String>) -> Value {
        let actions: Vec<_> = self
            .actions
            .iter()
            .map(|action| format!("{}:{action}", self.service))
            .collect();
        let mut statement = sid.map_or(json!({}), |sid| json!({"Sid": sid}));
        statement["Effect"] = json!("Allow");
        statement["Action"] = json!(actions);
        statement["Resource"] = json!(self.resources);
        if let Some(condition) = &self.condition {
            statement["Condition"] = condition.clone();
        }
        statement
    }
}

/// Makes one of those that are alike, and have the same service and condition.
fn merge(
    all: impl Iterator<Item = Permission>,
    are_alike: impl Fn(&Permission, &Permission) -> bool,
) -> Vec<Permission> {
    let mut merged: Vec<Permission> = Vec::new();
    for mut next in all {
        let fits = |earlier: &&mut Permission| {
            (earlier.service, &earlier.condition) == (next.service, &next.condition)
                && are_alike(earlier, &next)
        };
        match merged.iter_mut().find(fits) {
            Some(earlier) => {
                next.actions
                    .retain(|action| !earlier.actions.contains(action));
                earlier.actions.extend(next.actions);
                earlier.resources.extend(next.resources);
            }
            None => merged.push(next),
        }
    }
    merged
}

fn with_sids(all: &[Permission]) -> impl Iterator<Item = Value> {
    all.iter().enumerate().map(|(index, permission)| {
        // IAM takes each Sid only once.
        let sid = match all[..index]
            .iter()
            .filter(|other| other.sid == permission.sid)
            .count()
        {
            0 => permission.sid.into(),
            earlier => format!("{}{}", permission.sid, earlier + 1),
        };
        permission.statement(Some(sid))
    })
}

/// The same permissions in few characters: no Sids, and one statement for each set of resources.
fn tight(all: impl Iterator<Item = Permission>) -> Policy {
    let merged = merge(all.map(Permission::without_covered), |one, other| {
        one.resources == other.resources
    });
    Policy::of(merged.iter().map(|it| it.statement(None)))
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
