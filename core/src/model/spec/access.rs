//! Whose credentials a run works with.

use super::Spec;
use crate::model::ShellLine;
use crate::model::error::{Error, Result};
use crate::model::names::{ExternalId, RoleArn};

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Access {
    /// As in the AWS CLI, it beats the environment's keys.
    pub profile: Option<String>,
    /// Each is assumed with the credentials of the one before it.
    pub roles: Vec<(RoleArn, Option<ExternalId>)>,
}

impl Access {
    pub fn of_profile(name: &str) -> Self {
        Self {
            profile: Some(name.into()),
            roles: Vec::new(),
        }
    }

    pub fn assuming(mut self, role: RoleArn, external_id: Option<ExternalId>) -> Self {
        self.roles.push((role, external_id));
        self
    }

    /// One for each account that repeated flags name, and none if they name none.
    pub fn for_each_account(
        profiles: &[String],
        roles: &[RoleArn],
        external_id: Option<&ExternalId>,
    ) -> Result<Vec<Self>> {
        if roles.is_empty() {
            return Ok(profiles.iter().map(|name| Self::of_profile(name)).collect());
        }
        if profiles.len() > 1 {
            return Err(Error::usage(
                "with --assume-role, --profile names the one identity that assumes the roles",
            ));
        }
        let caller = Self {
            profile: profiles.first().cloned(),
            roles: Vec::new(),
        };
        Ok(roles
            .iter()
            .map(|role| caller.clone().assuming(role.clone(), external_id.cloned()))
            .collect())
    }

    /// As credstrap takes it.
    pub fn as_flags(&self) -> ShellLine {
        let mut flags = ShellLine::default().flags("--profile", &self.profile);
        for (role, external_id) in &self.roles {
            flags = flags
                .flags("--assume-role", [role])
                .flags("--external-id", external_id);
        }
        flags
    }
}

impl Spec {
    pub fn access(&self) -> Access {
        let inputs = &self.inputs;
        let role = inputs
            .assume_role
            .clone()
            .map(|role| (role, inputs.external_id.clone()));
        Access {
            profile: inputs.profile.clone(),
            roles: Vec::from_iter(role),
        }
    }

    /// The same stack, reached in another way.
    pub fn with_access(mut self, mut access: Access) -> Self {
        let (role, external_id) = access.roles.pop().unzip();
        self.inputs.external_id = external_id.flatten().or(self.inputs.external_id);
        self.inputs.profile = access.profile;
        self.inputs.assume_role = role;
        self
    }
}
