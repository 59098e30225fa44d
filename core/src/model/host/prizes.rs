//! The parts of an issuer with which someone could log in to all its roles.

use super::Located;
use crate::model::Fact;
use crate::model::documents::{DISCOVERY, KEYS};
use crate::model::inventory::{Inventory, secret_name};
use crate::model::names::{Folder, Stack};
use crate::model::policy::effective::Target;
use crate::model::policy::powers::Reach;
use crate::model::tags::{Tags, mark};

pub type IssuerParts = Vec<(Reach, Target)>;

/// The documents in a folder, and their bucket.
pub fn of_folder(folder: &Folder, inventory: &Inventory) -> IssuerParts {
    let grants = match &inventory.bucket(&folder.bucket.name).policy {
        Fact::Present(policy) => Vec::from_iter(policy.grants()),
        Fact::Absent | Fact::Unknown(_) => Vec::new(),
    };
    let bucket = folder.bucket.arn();
    let target = |arn| Target {
        arn,
        grants: grants.clone(),
        ..Target::default()
    };
    let documents = [KEYS, DISCOVERY].map(|name| {
        (
            Reach::Documents,
            target(format!("{bucket}/{}", folder.key(name))),
        )
    });
    documents
        .into_iter()
        .chain([(Reach::Bucket, target(bucket.clone()))])
        .collect()
}

/// The ARN ends in six characters that Secrets Manager chooses.
pub fn of_escrow(stack: &Stack, account: &str, tags: Tags) -> (Reach, Target) {
    let Stack { name, region } = stack;
    let arn = format!(
        "arn:{}:secretsmanager:{region}:{account}:secret:{}-XXXXXX",
        region.partition().id,
        secret_name(name)
    );
    (
        Reach::Escrow,
        Target {
            arn,
            tags,
            ..Target::default()
        },
    )
}

/// For a distribution whose ID is not known.
pub fn of_any_distribution(stack: &Stack, account: &str, tags: Tags) -> (Reach, Target) {
    let arn = format!(
        "arn:{}:cloudfront::{account}:distribution/ID",
        stack.region.partition().id
    );
    (
        Reach::Distribution,
        Target {
            arn,
            tags,
            ..Target::default()
        },
    )
}

impl Located<'_> {
    pub fn issuer_parts(&self) -> IssuerParts {
        let inventory = self.inventory;
        // A role's own policies do not reach into another account's bucket, whose policy is not asked for.
        let is_here = |folder: &Folder| match folder.bucket.is_own {
            true => self.own_bucket(&folder.bucket).ownership.is_ours(),
            false => !inventory.bucket(&folder.bucket.name).policy.is_unasked(),
        };
        let folders = self.folders_in_use().into_iter().filter(is_here);
        let mut parts: IssuerParts = folders
            .flat_map(|folder| of_folder(&folder, inventory))
            .collect();
        let tags = self
            .own
            .tags()
            .or(self.provider_tags().next())
            .cloned()
            .unwrap_or_default();
        for live in self.distributions.iter().chain(&self.other_distributions) {
            parts.push((
                Reach::Distribution,
                Target {
                    arn: live.arn.clone(),
                    tags: tags.clone(),
                    ..Target::default()
                },
            ));
        }
        parts.extend(
            self.has_mark(mark::ESCROW.0)
                .then(|| of_escrow(self.stack, &inventory.account, tags)),
        );
        parts
    }
}
