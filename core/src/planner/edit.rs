//! One write, with all that it sends. The executor makes it in AWS, and `play` makes it in memory.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::resource::Distribution;
use crate::model::inventory::BlockFlags;
use crate::model::keys::PrivateKey;
use crate::model::names::{
    AccessKind, AccessRef, BucketName, BucketRef, Folder, Issuer, Platform, PolicyArn, ProviderArn,
    RoleArn, StackName,
};
use crate::model::policy::Policy;
use crate::model::tags::{TagChange, Tags};
use crate::planner::ClusterEdit;

#[derive(Clone)]
pub enum Edit {
    Bucket(BucketRef, BucketEdit),
    PutObject(Box<Upload>),
    TagObject {
        bucket: BucketRef,
        key: String,
        tags: Tags,
    },
    CreateAccess(StackName, AccessKind),
    CreateDistribution(Box<Distribution>),
    UpdateDistribution(Box<Distribution>),
    TagDistribution {
        id: String,
        arn: String,
        change: TagChange,
    },
    Provider(ProviderArn, ProviderEdit),
    /// By its name.
    Role(String, RoleEdit),
    Secret(StackName, SecretEdit),
    WriteFile {
        path: PathBuf,
        content: String,
    },
    /// Without a key, it makes one.
    SaveKeyFiles {
        output: PathBuf,
        platform: Platform,
        key: Option<PrivateKey>,
    },
    Cluster(Box<ClusterEdit>),
    Remove(Removal),
}

#[derive(Clone)]
pub enum BucketEdit {
    /// The tags are those that it is to have. They are sent at once only if the user gave some.
    Create {
        stack: StackName,
        tags: Tags,
        sends_tags: bool,
    },
    /// The whole set, since S3 only replaces; and the keys that it lacks now.
    Tags {
        all: Tags,
        removed: Vec<String>,
    },
    /// An optional one may be denied: it only puts again what S3 sets on every new bucket.
    Block {
        flags: BlockFlags,
        is_optional: bool,
    },
    Policy {
        policy: Policy,
        is_public: bool,
    },
    EnableVersioning,
    /// Adds our lifecycle rules to those that are there.
    ExpireOldVersions,
    /// `None` turns the log off.
    LogTo(Option<BucketName>),
}

#[derive(Clone)]
pub struct Upload {
    pub bucket: BucketRef,
    pub key: String,
    pub body: String,
    pub metadata: BTreeMap<String, String>,
    pub tags: Tags,
    pub has_public_acl: bool,
    pub condition: UploadCondition,
}

/// The upload fails unless the object is still as the plan saw it.
#[derive(Clone)]
pub enum UploadCondition {
    Absent,
    Etag(Option<String>),
}

#[derive(Clone)]
pub enum ProviderEdit {
    Create { tags: Tags, audiences: Vec<String> },
    AddAudience(String),
    Tags(TagChange),
}

#[derive(Clone)]
pub enum RoleEdit {
    Create {
        arn: RoleArn,
        description: String,
        trust: Policy,
        boundary: Option<PolicyArn>,
        tags: Tags,
    },
    Trust(Policy),
    Description(String),
    Tags(TagChange),
    Boundary(Option<PolicyArn>),
    PutPolicy(String, Policy),
    DeletePolicy(String),
    Attach(PolicyArn),
    Detach(PolicyArn),
}

/// A key is `None` in a plan that has yet to make it, or that is only shown.
#[derive(Clone)]
pub enum SecretEdit {
    Create {
        key: Option<PrivateKey>,
        kms_arn: Option<String>,
        tags: Tags,
    },
    Restore,
    Encrypt(String),
    Value {
        key: Option<PrivateKey>,
        replaced_version: Option<String>,
    },
    Tags(TagChange),
}

/// Something that was found, and is to go.
#[derive(Clone)]
pub enum Removal {
    Role(String),
    Provider(ProviderArn),
    Secret {
        stack: StackName,
        arn: Option<String>,
    },
    /// The escrow of a key that has leaked or was only for a test, with no time in which to restore it.
    SecretForGood(StackName),
    /// For objects whose bucket stays.
    Objects {
        bucket: BucketRef,
        keys: Vec<String>,
        folder: Option<Folder>,
    },
    /// The first half of a distribution's removal, which needs no wait.
    Disabling(String),
    Distribution(String),
    /// With a bucket, a distribution of the stack that turns out to use it goes too.
    Access {
        access: AccessRef,
        stack: StackName,
        bucket: Option<BucketRef>,
    },
    /// A provider that another run has made meanwhile for one of these issuers goes before the name
    /// is freed.
    Bucket {
        bucket: BucketRef,
        keys: Vec<String>,
        stack: StackName,
        issuers: Vec<Issuer>,
    },
    File {
        label: String,
        path: PathBuf,
    },
}

impl Edit {
    /// The IAM action. It is empty for a write that does not go to AWS.
    pub fn action(&self) -> &'static str {
        match self {
            Self::Bucket(_, edit) => edit.action(),
            Self::PutObject(_) => "s3:PutObject",
            Self::TagObject { .. } => "s3:PutObjectTagging",
            Self::CreateAccess(_, AccessKind::Identity) => {
                "cloudfront:CreateCloudFrontOriginAccessIdentity"
            }
            Self::CreateAccess(_, AccessKind::Control) => "cloudfront:CreateOriginAccessControl",
            Self::CreateDistribution(_) => "cloudfront:CreateDistribution",
            Self::UpdateDistribution(_) => "cloudfront:UpdateDistribution",
            Self::TagDistribution { change, .. } if change.only_removes() => {
                "cloudfront:UntagResource"
            }
            Self::TagDistribution { .. } => "cloudfront:TagResource",
            Self::Provider(_, edit) => edit.action(),
            Self::Role(_, edit) => edit.action(),
            Self::Secret(_, edit) => edit.action(),
            Self::Remove(removal) => removal.action(),
            Self::WriteFile { .. } | Self::SaveKeyFiles { .. } | Self::Cluster(_) => "",
        }
    }
}

impl BucketEdit {
    pub fn action(&self) -> &'static str {
        match self {
            Self::Create { .. } => "s3:CreateBucket",
            Self::Tags { .. } => "s3:PutBucketTagging",
            Self::Block { .. } => "s3:PutBucketPublicAccessBlock",
            Self::Policy { .. } => "s3:PutBucketPolicy",
            Self::EnableVersioning => "s3:PutBucketVersioning",
            Self::ExpireOldVersions => "s3:PutLifecycleConfiguration",
            Self::LogTo(_) => "s3:PutBucketLogging",
        }
    }
}

impl ProviderEdit {
    pub fn action(&self) -> &'static str {
        match self {
            Self::Create { .. } => "iam:CreateOpenIDConnectProvider",
            Self::AddAudience(_) => "iam:AddClientIDToOpenIDConnectProvider",
            Self::Tags(change) if change.only_removes() => "iam:UntagOpenIDConnectProvider",
            Self::Tags(_) => "iam:TagOpenIDConnectProvider",
        }
    }
}

impl RoleEdit {
    pub fn action(&self) -> &'static str {
        match self {
            Self::Create { .. } => "iam:CreateRole",
            Self::Trust(_) => "iam:UpdateAssumeRolePolicy",
            Self::Description(_) => "iam:UpdateRoleDescription",
            Self::Tags(change) if change.only_removes() => "iam:UntagRole",
            Self::Tags(_) => "iam:TagRole",
            Self::Boundary(Some(_)) => "iam:PutRolePermissionsBoundary",
            Self::Boundary(None) => "iam:DeleteRolePermissionsBoundary",
            Self::PutPolicy(..) => "iam:PutRolePolicy",
            Self::DeletePolicy(_) => "iam:DeleteRolePolicy",
            Self::Attach(_) => "iam:AttachRolePolicy",
            Self::Detach(_) => "iam:DetachRolePolicy",
        }
    }
}

impl SecretEdit {
    pub fn action(&self) -> &'static str {
        match self {
            Self::Create { .. } => "secretsmanager:CreateSecret",
            Self::Restore => "secretsmanager:RestoreSecret",
            Self::Encrypt(_) => "secretsmanager:UpdateSecret",
            Self::Value { .. } => "secretsmanager:PutSecretValue",
            Self::Tags(change) if change.only_removes() => "secretsmanager:UntagResource",
            Self::Tags(_) => "secretsmanager:TagResource",
        }
    }
}

impl Removal {
    pub fn action(&self) -> &'static str {
        match self {
            Self::Role(_) => "iam:DeleteRole",
            Self::Provider(_) => "iam:DeleteOpenIDConnectProvider",
            Self::Secret { .. } | Self::SecretForGood(_) => "secretsmanager:DeleteSecret",
            Self::Objects { .. } => "s3:DeleteObject",
            Self::Disabling(_) => "cloudfront:UpdateDistribution",
            Self::Distribution(_) => "cloudfront:DeleteDistribution",
            Self::Access { access, .. } if access.kind == AccessKind::Control => {
                "cloudfront:DeleteOriginAccessControl"
            }
            Self::Access { .. } => "cloudfront:DeleteCloudFrontOriginAccessIdentity",
            Self::Bucket { .. } => "s3:DeleteBucket",
            Self::File { .. } => "",
        }
    }
}
