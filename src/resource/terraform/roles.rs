//! Roles, with their policies.

use super::hcl::{Block, quoted};
use super::references::References;
use credstrap_core::model::short_digest;
use credstrap_core::model::tags::{Tags, mark};
use credstrap_core::planner::resource::Role;
use credstrap_core::planner::resource::role::RoleFacts;

pub fn address(id: &str) -> String {
    format!("aws_iam_role.{id}")
}

/// `id` is the role's name in the module.
pub fn blocks(role: &Role, id: &str, tags: &Tags, references: &References) -> Vec<Block> {
    let name = format!("{}.name", address(id));
    // A revocation adds a policy that the module does not know, and that would stop a destroy.
    let may_gain_policies = credstrap_core::model::tags::is_exported(tags);
    let mut blocks = vec![
        Block::resource(&address(id))
            .text("name", role.name())
            .text("path", role.arn.path())
            .text("description", &role.description)
            .set_some(
                "permissions_boundary",
                role.boundary.value().map(|arn| references.quoted(arn)),
            )
            .set_some("force_detach_policies", may_gain_policies.then_some(true))
            .tags(tags)
            .heredoc(
                "assume_role_policy",
                "POLICY",
                &references.document(&role.trust(&RoleFacts::NONE).to_json()),
            )
            .with(super::protection(tags.contains_key(mark::PROTECT))),
    ];
    for (policy_name, policy) in role.inline_policies() {
        let suffix = if policy_name == role.name() {
            ""
        } else {
            "-extra"
        };
        let block = Block::resource(&format!("aws_iam_role_policy.{id}{suffix}"))
            .set("name", quoted(policy_name))
            .set("role", &name);
        blocks.push(block.heredoc("policy", "POLICY", &references.document(&policy.to_json())));
    }
    for arn in role.managed_policies() {
        let block = Block::resource(&format!(
            "aws_iam_role_policy_attachment.{id}-{}",
            short_digest(&*arn)
        ));
        blocks.push(
            block
                .set("role", &name)
                .set("policy_arn", references.quoted(&arn)),
        );
    }
    blocks
}
