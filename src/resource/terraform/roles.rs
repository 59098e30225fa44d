//! Roles, with their policies.

use super::hcl::{Block, quoted};
use super::references::References;
use credstrap_core::model::error::Result;
use credstrap_core::model::inventory::{Inventory, LiveRole};
use credstrap_core::model::names::PolicyArn;
use credstrap_core::model::policy::Policy;
use credstrap_core::model::short_digest;
use credstrap_core::model::tags::{self, Tags, mark};
use credstrap_core::planner::adoption::Adoption;
use credstrap_core::planner::resource::role::{CUTOFF_POLICY, EXTRA_POLICY, Role, RoleFacts};
use std::collections::BTreeSet;

/// A role as the module has it.
pub struct Shape<'a> {
    role: &'a Role,
    boundary: Option<PolicyArn>,
    tags: Tags,
    trust: Policy,
    inline: Vec<(String, Policy)>,
    managed: BTreeSet<PolicyArn>,
    /// What AWS has now, if the module is to import that.
    before: Option<&'a Inventory>,
}

pub fn address(id: &str) -> String {
    format!("aws_iam_role.{id}")
}

impl<'a> Shape<'a> {
    pub fn new(role: &'a Role, tags: Tags) -> Self {
        Self {
            role,
            boundary: role.boundary.value().cloned(),
            tags,
            trust: role.trust(&RoleFacts::NONE),
            inline: role
                .inline_policies()
                .map(|(name, policy)| (name.into(), policy.clone()))
                .collect(),
            managed: role.managed_policies(),
            before: None,
        }
    }

    /// With all that other people have added. A revocation's cut-off stays outside, or an apply
    /// would undo the next one.
    pub fn adopted(role: &'a Role, live: &LiveRole, adoption: &Adoption<'a>) -> Result<Self> {
        let policies = adoption.after.policies_of(role.name());
        let own = policies
            .own
            .known()?
            .map(|policy| (role.name().to_string(), policy.clone()));
        let others = policies.others.known()?.cloned().into_iter().flatten();
        Ok(Self {
            role,
            boundary: live.boundary.clone(),
            tags: adoption.tags(&live.tags),
            trust: live.summary.trust.clone(),
            inline: own
                .into_iter()
                .chain(others.filter(|(name, _)| name != CUTOFF_POLICY))
                .collect(),
            managed: policies.attached.known()?.cloned().unwrap_or_default(),
            before: Some(adoption.before),
        })
    }

    /// `id` is the role's name in the module.
    pub fn blocks(&self, id: &str, references: &References) -> Vec<Block> {
        let (role, name) = (self.role, self.role.name());
        let reference = format!("{}.name", address(id));
        let live = self
            .before
            .filter(|it| it.role(name).is_present())
            .map(|it| it.policies_of(name));
        // A revocation adds a policy that the module does not know, and that would stop a destroy.
        let may_gain_policies = tags::is_exported(&self.tags);
        let mut blocks = vec![
            Block::resource(&address(id))
                .text("name", name)
                .text("path", role.arn.path())
                .text("description", &role.description)
                .set_some(
                    "permissions_boundary",
                    self.boundary.as_ref().map(|arn| references.quoted(arn)),
                )
                .set_some("force_detach_policies", may_gain_policies.then_some(true))
                .tags(&self.tags)
                .heredoc(
                    "assume_role_policy",
                    "POLICY",
                    &references.document(&self.trust.to_json()),
                )
                .protected(self.tags.contains_key(mark::PROTECT))
                .ignoring(
                    live.iter()
                        .flat_map(|_| ["description", "max_session_duration"]),
                ),
        ];
        blocks.extend(live.map(|_| Block::import(&address(id), name)));

        for (policy_name, policy) in &self.inline {
            let address = match policy_name.as_str() {
                own if own == name => format!("aws_iam_role_policy.{id}"),
                EXTRA_POLICY => format!("aws_iam_role_policy.{id}-extra"),
                other => format!("aws_iam_role_policy.{id}-{}", short_digest(other)),
            };
            let block = Block::resource(&address)
                .set("name", quoted(policy_name))
                .set("role", &reference);
            blocks.push(block.heredoc("policy", "POLICY", &references.document(&policy.to_json())));
            let exists = live.is_some_and(|it| {
                policy_name == name && it.own.is_present()
                    || it.others.shows(|all| all.contains_key(policy_name))
            });
            blocks
                .extend(exists.then(|| Block::import(&address, &format!("{name}:{policy_name}"))));
        }
        for arn in &self.managed {
            let address = format!(
                "aws_iam_role_policy_attachment.{id}-{}",
                short_digest(&**arn)
            );
            blocks.push(
                Block::resource(&address)
                    .set("role", &reference)
                    .set("policy_arn", references.quoted(arn)),
            );
            let exists = live.is_some_and(|it| it.attached.shows(|all| all.contains(arn)));
            blocks.extend(exists.then(|| Block::import(&address, &format!("{name}/{arn}"))));
        }
        blocks
    }
}
