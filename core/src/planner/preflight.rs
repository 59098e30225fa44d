//! What IAM is asked when a plan is carried out: its writes, and the reads that follow them.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;

use super::{
    BucketEdit, Edit, Plan, Played, ProviderEdit, Removal, RoleEdit, Schedule, SecretEdit,
};
use crate::model::denial::Denial;
use crate::model::error::{Error, Kind};
use crate::model::inventory::{Inventory, secret_name};
use crate::model::names::{AccessKind, BucketRef, ProviderArn, Region, StackName};
use crate::model::tags::Tags;

pub const TAG_KEYS: &str = "aws:TagKeys";

/// One permission on one resource. Sorted, those that one simulation covers are neighbours.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Need {
    pub account: String,
    /// `*` where AWS has no narrower one.
    pub resource: String,
    /// The condition keys that the call would have.
    pub context: BTreeMap<String, Vec<String>>,
    pub action: &'static str,
}

impl Need {
    pub fn is_asked_with(&self, other: &Self) -> bool {
        (&self.account, &self.resource, &self.context)
            == (&other.account, &other.resource, &other.context)
    }

    pub fn denied(&self, denial: Denial) -> Error {
        let problem = format!(
            "IAM's simulation denies {} on {}",
            self.action, self.resource
        );
        Error::new(Kind::Denied, problem).hint(denial.remedy(self.action))
    }
}

/// `inventory` is the one that the plan was made from.
pub fn needs(plan: &Plan, inventory: &Inventory) -> Vec<Need> {
    let mut all = BTreeSet::new();
    let Ok(()) = Schedule::ALL[0].play(
        plan,
        inventory,
        &mut Played::new(inventory.clone()),
        |after, step, edit| {
            let account = step.listed.account.as_deref();
            if let Some((before, after)) = inventory.at(account).zip(after.at(account)) {
                all.extend(Account { before, after }.needs_of(edit));
            }
            Ok::<_, Infallible>(())
        },
    );
    all.into_iter().collect()
}

/// The account of one write, before the plan and after that write.
struct Account<'a> {
    before: &'a Inventory,
    after: &'a Inventory,
}

/// A resource, and the context of the calls on it.
struct Target(Need);

impl Target {
    fn with(mut self, key: &str, value: impl ToString) -> Self {
        self.0.context.insert(key.into(), vec![value.to_string()]);
        self
    }

    /// For a call that sends these tags.
    fn tagging(mut self, tags: &Tags) -> Self {
        if !tags.is_empty() {
            self.0
                .context
                .insert(TAG_KEYS.into(), tags.keys().cloned().collect());
        }
        tags.iter().fold(self, |target, (key, value)| {
            target.with(&format!("aws:RequestTag/{key}"), value)
        })
    }

    fn needs(&self, actions: &[&'static str]) -> Vec<Need> {
        actions
            .iter()
            .map(|action| Need {
                action,
                ..self.0.clone()
            })
            .collect()
    }
}

impl Account<'_> {
    fn needs_of(&self, edit: &Edit) -> Vec<Need> {
        let action = edit.action();
        match edit {
            Edit::Bucket(bucket, edit) => self.for_bucket(bucket, edit),
            Edit::PutObject(upload) => {
                let mut actions = vec![action, "s3:PutObjectTagging", "s3:GetObject"];
                actions.extend(upload.has_public_acl.then_some("s3:PutObjectAcl"));
                self.object(&upload.bucket, &upload.key).needs(&actions)
            }
            Edit::TagObject { bucket, key, .. } => self.object(bucket, key).needs(&[action]),
            Edit::CreateAccess(..) => self.anything().needs(&[action]),
            Edit::CreateDistribution(wanted) => {
                let tags = wanted.tagging.for_new();
                let reads = [
                    "cloudfront:GetDistribution",
                    "cloudfront:ListTagsForResource",
                ];
                [
                    self.anything().tagging(&tags).needs(&[action]),
                    self.distribution("*")
                        .tagging(&tags)
                        .needs(&["cloudfront:TagResource"]),
                    self.distribution("*").needs(&reads),
                    self.for_web_acl(wanted.viewer.web_acl.value().map(|arn| &**arn)),
                ]
                .concat()
            }
            Edit::UpdateDistribution(wanted) => {
                let id = wanted.id.as_deref().unwrap_or("*");
                let web_acl = self
                    .after
                    .cloudfront
                    .distribution(id)
                    .and_then(|live| live.web_acl.as_deref());
                [
                    self.distribution(id)
                        .needs(&[action, "cloudfront:GetDistribution"]),
                    self.for_web_acl(web_acl),
                ]
                .concat()
            }
            Edit::TagDistribution { id, change, .. } => {
                self.distribution(id).tagging(&change.set).needs(&[action])
            }
            Edit::Provider(arn, edit) => self.for_provider(arn, edit),
            Edit::Role(name, edit) => self.for_role(name, edit),
            Edit::Secret(stack, SecretEdit::Create { tags, .. }) => [
                self.secret(stack)
                    .tagging(tags)
                    .needs(&[action, "secretsmanager:TagResource"]),
                self.secret(stack).needs(&["secretsmanager:GetSecretValue"]),
            ]
            .concat(),
            Edit::Secret(stack, _) => self.secret(stack).needs(&[action]),
            Edit::Remove(removal) => self.for_removal(removal),
            Edit::WriteFile { .. } | Edit::SaveKeyFiles { .. } | Edit::Cluster(_) => Vec::new(),
        }
    }

    fn for_bucket(&self, bucket: &BucketRef, edit: &BucketEdit) -> Vec<Need> {
        let target = || self.in_region(bucket.arn(), &bucket.region);
        let action = edit.action();
        match edit {
            BucketEdit::Create {
                tags, sends_tags, ..
            } => {
                let creation = if *sends_tags {
                    target().tagging(tags)
                } else {
                    target()
                };
                [
                    creation.needs(&[action]),
                    target().needs(&["s3:ListBucket", "s3:GetBucketTagging"]),
                ]
                .concat()
            }
            BucketEdit::Block {
                is_optional: true, ..
            } => Vec::new(),
            BucketEdit::ExpireOldVersions => {
                target().needs(&[action, "s3:GetLifecycleConfiguration"])
            }
            _ => target().needs(&[action]),
        }
    }

    fn for_web_acl(&self, arn: Option<&str>) -> Vec<Need> {
        arn.map(|arn| self.global(arn.into()).needs(&["wafv2:GetWebACL"]))
            .unwrap_or_default()
    }

    fn for_provider(&self, arn: &ProviderArn, edit: &ProviderEdit) -> Vec<Need> {
        let action = edit.action();
        match edit {
            ProviderEdit::Create { tags, .. } => {
                // IAM authorises a new provider against its host alone.
                let host = self.in_service(
                    "iam",
                    &format!("oidc-provider/{}", arn.issuer.host_and_path().0),
                );
                let creation = host
                    .tagging(tags)
                    .needs(&[action, "iam:TagOpenIDConnectProvider"]);
                [
                    creation,
                    self.global(arn.to_string())
                        .needs(&["iam:GetOpenIDConnectProvider"]),
                ]
                .concat()
            }
            ProviderEdit::Tags(change) => self
                .global(arn.to_string())
                .tagging(&change.set)
                .needs(&[action]),
            ProviderEdit::AddAudience(_) => self.global(arn.to_string()).needs(&[action]),
        }
    }

    fn for_role(&self, name: &str, edit: &RoleEdit) -> Vec<Need> {
        let action = edit.action();
        match edit {
            RoleEdit::Create { tags, .. } => self
                .role(name)
                .tagging(tags)
                .needs(&[action, "iam:TagRole"]),
            RoleEdit::Tags(change) => self.role(name).tagging(&change.set).needs(&[action]),
            RoleEdit::Attach(arn) | RoleEdit::Detach(arn) => {
                self.role(name).with("iam:PolicyARN", arn).needs(&[action])
            }
            _ => self.role(name).needs(&[action]),
        }
    }

    fn for_removal(&self, removal: &Removal) -> Vec<Need> {
        let action = removal.action();
        match removal {
            Removal::Role(name) => {
                self.role(name)
                    .needs(&[action, "iam:ListRolePolicies", "iam:DeleteRolePolicy"])
            }
            Removal::Provider(arn) => self.global(arn.to_string()).needs(&[action]),
            Removal::Secret { stack, .. } => self
                .secret(stack)
                .needs(&[action, "secretsmanager:TagResource"]),
            Removal::SecretForGood(stack) => self.secret(stack).needs(&[action]),
            Removal::Objects { bucket, keys, .. } => keys
                .iter()
                .flat_map(|key| self.object(bucket, key).needs(&[action]))
                .collect(),
            Removal::Disabling(id) | Removal::Distribution(id) => self
                .distribution(id)
                .needs(&[action, "cloudfront:UpdateDistribution"]),
            Removal::Access { access, .. } => {
                let read = match access.kind {
                    AccessKind::Identity => "cloudfront:GetCloudFrontOriginAccessIdentity",
                    AccessKind::Control => "cloudfront:GetOriginAccessControl",
                };
                self.in_service(
                    "cloudfront",
                    &format!("origin-access-{}/{}", access.kind, access.id),
                )
                .needs(&[action, read])
            }
            Removal::Bucket { bucket, .. } => self
                .in_region(bucket.arn(), &bucket.region)
                .needs(&[action]),
            Removal::File { .. } => Vec::new(),
        }
    }

    /// With its boundary and its tags, on which policies for making roles often depend.
    fn role(&self, name: &str) -> Target {
        let seen = [self.after, self.before]
            .into_iter()
            .find_map(|it| it.role(name).known().ok().flatten());
        let Some(role) = seen else {
            return self.in_service("iam", &format!("role/{name}"));
        };
        let mut target = self.global(role.summary.arn.to_string());
        if let Some(boundary) = &role.boundary {
            target = target.with("iam:PermissionsBoundary", boundary);
        }
        role.tags.iter().fold(target, |target, (key, value)| {
            target.with(&format!("aws:ResourceTag/{key}"), value)
        })
    }

    fn object(&self, bucket: &BucketRef, key: &str) -> Target {
        self.in_region(format!("{}/{key}", bucket.arn()), &bucket.region)
    }

    fn distribution(&self, id: &str) -> Target {
        self.in_service("cloudfront", &format!("distribution/{id}"))
    }

    /// Secrets Manager adds six characters of its own to the name.
    fn secret(&self, stack: &StackName) -> Target {
        let region = &self.before.stack.region;
        let partition = region.partition().id;
        let name = secret_name(stack);
        self.in_region(
            format!(
                "arn:{partition}:secretsmanager:{region}:{}:secret:{name}-AbCdEf",
                self.before.account
            ),
            region,
        )
    }

    fn anything(&self) -> Target {
        self.global("*".into())
    }

    fn in_service(&self, service: &str, resource: &str) -> Target {
        let partition = self.before.stack.region.partition().id;
        self.global(format!(
            "arn:{partition}:{service}::{}:{resource}",
            self.before.account
        ))
    }

    fn global(&self, resource: String) -> Target {
        self.in_region(
            resource,
            &self.before.stack.region.partition().home_region(),
        )
    }

    /// Without the region, an SCP that limits regions would deny everything.
    fn in_region(&self, resource: String, region: &Region) -> Target {
        let need = Need {
            account: self.before.account.clone(),
            resource,
            context: BTreeMap::new(),
            action: "",
        };
        Target(need).with("aws:RequestedRegion", region)
    }
}
