//! An IAM role that service accounts assume through the stack's provider.

pub mod export;
pub mod read;
mod snapshot;
mod write;

use serde_json::{Value, json};

use super::{Describe, Permission, Scope, allow};
use credstrap_core::model::Setting;
use credstrap_core::model::names::{IamPath, ProviderArn, role};
use credstrap_core::model::tags::{self, Tags};
use credstrap_core::planner::resource::role::RoleFacts;
use credstrap_core::planner::resource::{Cutoff, Join, Role, TrustEdit};

pub use write::{delete, write};

const FOR_OWN_ROLES: &str = "GetRole TagRole UntagRole UpdateAssumeRolePolicy UpdateRoleDescription DeleteRole \
    ListRolePolicies GetRolePolicy PutRolePolicy DeleteRolePolicy ListAttachedRolePolicies DetachRolePolicy \
    ListInstanceProfilesForRole";

impl Describe for Role {
    /// For any role of the stack, so that a new request needs no new policy.
    fn permissions(&self, scope: &Scope) -> Vec<Permission> {
        // IAM checks a lookup of a role that does not exist against its name without a path.
        let prefix = role::prefix(&self.stack);
        let pattern = if self.name().starts_with(&prefix) {
            prefix + "*"
        } else {
            self.name().into()
        };
        let ours =
            ["/", self.arn.path()].map(|path| scope.arn("iam", &format!("role{path}{pattern}")));

        let managed = self.managed_policies();
        vec![
            match self.boundary.value() {
                Some(arn) => allow(
                    "RolesWithBoundary",
                    "iam",
                    "CreateRole PutRolePermissionsBoundary",
                    ours.clone(),
                )
                .when(json!({"StringEquals": {"iam:PermissionsBoundary": arn}})),
                None => allow("Roles", "iam", "CreateRole", ours.clone()),
            },
            allow("Roles", "iam", FOR_OWN_ROLES, ours.clone()).and_if(
                matches!(self.boundary, Setting::Clear),
                "DeleteRolePermissionsBoundary",
            ),
            allow(
                "LeaveInstanceProfiles",
                "iam",
                "RemoveRoleFromInstanceProfile",
                [scope.arn("iam", "instance-profile/*")],
            ),
            allow("AttachExtraPolicies", "iam", "", ours)
                .and_if(!managed.is_empty(), "AttachRolePolicy")
                .when(json!({"ArnEquals": {"iam:PolicyARN": managed}})),
        ]
    }

    fn render(&self) -> Vec<(String, Value)> {
        let name = self.name();
        let stem = &self.file_stem;
        let provider = self.provider();
        let mut trust = self.trust(&RoleFacts::NONE).to_string();
        if provider.account == ProviderArn::pending().account {
            trust = trust.replace(&provider.to_string(), "<enter_identity_provider_arn_here>");
        }
        let trust = trust.replace(
            ProviderArn::pending().issuer.without_scheme(),
            "<enter_issuer_url_here>",
        );
        let mut files = vec![(
            format!("05-{stem}-role.json"),
            properties(
                self,
                json!(trust),
                &self.final_tagging(&RoleFacts::NONE).for_new(),
            ),
        )];
        for ((policy_name, policy), (number, kind)) in self
            .inline_policies()
            .zip([("06", "policy"), ("07", "extra")])
        {
            let input = json!({"RoleName": name, "PolicyName": policy_name, "PolicyDocument": policy.to_string()});
            files.push((format!("{number}-{stem}-{kind}.json"), input));
        }
        for (count, arn) in self.managed_policies().iter().enumerate() {
            files.push((
                format!("08-{stem}-attach-{count}.json"),
                json!({"RoleName": name, "PolicyArn": arn}),
            ));
        }
        files
    }
}

/// Input for `create-role`; CloudFormation's properties have the same names.
pub(super) fn properties(role: &Role, trust: Value, tags: &Tags) -> Value {
    let mut input = json!({
        "RoleName": role.name(),
        "Description": role.description,
        "AssumeRolePolicyDocument": trust,
        "Tags": tags::as_list(tags),
    });
    if role.arn.path() != &*IamPath::default() {
        input["Path"] = json!(role.arn.path());
    }
    if let Some(boundary) = role.boundary.value() {
        input["PermissionsBoundary"] = json!(boundary);
    }
    input
}

impl Describe for TrustEdit {
    fn permissions(&self, scope: &Scope) -> Vec<Permission> {
        let arns = ["/", "/*/"].map(|path| scope.arn("iam", &format!("role{path}{}", self.role)));
        vec![allow(
            "MigrateTrust",
            "iam",
            "GetRole UpdateAssumeRolePolicy",
            arns,
        )]
    }
}

impl Describe for Join {
    fn permissions(&self, _: &Scope) -> Vec<Permission> {
        let is_ours = json!({"StringEquals": {format!("aws:ResourceTag/{}", self.stack.owner_key()): "owned"}});
        vec![
            allow(
                "JoinRoles",
                "iam",
                "GetRole UpdateAssumeRolePolicy",
                [self.arn.to_string()],
            ),
            // For when its owner is deleted, and the role passes to this stack.
            allow(
                "InheritedRoles",
                "iam",
                FOR_OWN_ROLES,
                [self.arn.to_string()],
            )
            .when(is_ours),
        ]
    }
}

impl Describe for Cutoff {
    fn permissions(&self, scope: &Scope) -> Vec<Permission> {
        let arns =
            ["/", "/*/"].map(|path| scope.arn("iam", &format!("role{path}{}", self.role.name())));
        vec![allow(
            "RevokeSessions",
            "iam",
            "GetRole ListRolePolicies GetRolePolicy PutRolePolicy",
            arns,
        )]
    }
}
