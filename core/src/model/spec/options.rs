//! Every option of a stack, declared once. Its flag, its `--unset`, its place in state and its
//! display follow.

use std::collections::BTreeMap;
use std::path::PathBuf;

use group::*;
use serde::{Deserialize, Serialize};

use super::Spec;
use super::extra::Extras;
use super::value::{Shape, Value};
use crate::model::names::{
    AccessKind, AccountId, BucketName, BucketPath, CertificateArn, ExternalId, IamPath, IssuerUrl,
    Namespace, Platform, PolicyArn, ProviderArn, Region, RoleArn, SecretRef, StackName, WayIn,
    WebAclArn,
};
use crate::model::release::{GateSetting, Image};
use crate::model::tags::Tags;

/// A command takes the options of some groups.
pub mod group {
    pub const STACK: u8 = 1;
    pub const ISSUER: u8 = 2;
    pub const ROLES: u8 = 4;
    pub const PROVIDER: u8 = 8;
    pub const VERIFY: u8 = 16;
    pub const DELETE: u8 = 32;
    pub const HOST: u8 = 64;
    pub const OVERVIEW: u8 = 128;
}

macro_rules! options {
    (
        inputs { $($(#[doc = $i_help:literal])+ $i_key:ident $i_field:ident: $i_type:ty = $i_flag:literal $i_hint:literal, $i_groups:expr;)+ }
        settings { $($(#[doc = $s_help:literal])+ $s_key:ident $s_field:ident: $s_type:ty = $s_flag:literal $s_hint:literal, $s_groups:expr;)+ }
    ) => {
        /// The options that count for one run.
        #[derive(Clone, Debug, Default)]
        pub struct Inputs { $(pub $i_field: $i_type,)+ }

        /// The options that outlive a run: a flag left out keeps its recorded value. The field
        /// names are stored.
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[serde(default)]
        pub struct Settings { $(pub $s_field: $s_type,)+ }

        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Key { $($i_key,)+ $($s_key,)+ }

        impl Key {
            pub const ALL: &[Self] = &[$(Self::$i_key,)+ $(Self::$s_key,)+];
            pub const SETTINGS: &[Self] = &[$(Self::$s_key,)+];

            fn declaration(self) -> Declaration {
                match self {
                    $(Self::$i_key => Declaration($i_flag, $i_hint, concat!($($i_help),+), $i_groups),)+
                    $(Self::$s_key => Declaration($s_flag, $s_hint, concat!($($s_help),+), $s_groups),)+
                }
            }
        }

        impl Spec {
            pub fn value(&mut self, key: Key) -> &mut dyn Value {
                match key {
                    $(Key::$i_key => &mut self.inputs.$i_field,)+
                    $(Key::$s_key => &mut self.settings.$s_field,)+
                }
            }
        }

        impl Settings {
            /// These settings with all that `given` has on top.
            pub fn with(mut self, given: &Self) -> Self {
                $(self.$s_field.overlay(given.$s_field.clone());)+
                self
            }
        }
    };
}

options! {
    inputs {
        /// The name that every resource is made under
        Name name: Option<StackName> = "name" "NAME", STACK;
        /// The bucket's region [default: state's, then AWS_REGION, then the profile's]
        Region region: Option<Region> = "region" "REGION", STACK;
        /// Refuse to work in any other AWS account
        Account account: Option<AccountId> = "account" "ID", STACK;
        /// The AWS profile whose credentials to use
        Profile profile: Option<String> = "profile" "NAME", STACK;
        /// A role to assume with those credentials, and to work as
        AssumeRole assume_role: Option<RoleArn> = "assume-role" "ARN", STACK;
        /// The external ID for the roles that the run assumes
        ExternalId external_id: Option<ExternalId> = "external-id" "ID", STACK;
        /// A way into another account that has roles of the stack: a role to assume, or a profile; repeatable
        InAccount in_account: Vec<WayIn> = "in-account" "ROLE_ARN|PROFILE", STACK;
        /// Give up what the stack has in this other account, which is closed; repeatable
        ForgetAccount forget_account: Vec<AccountId> = "forget-account" "ID", STACK;
        /// Where keys, manifests and state are kept [default: .]
        OutputDir output_dir: Option<PathBuf> = "output-dir" "DIR", STACK;
        /// The context of the stack's cluster in the kubeconfig [default: its current one]
        KubeContext kube_context: Option<String> = "kube-context" "NAME", STACK;
        /// The IAM OIDC provider that the roles trust
        Provider provider: Option<ProviderArn> = "identity-provider-arn" "ARN", PROVIDER;
        /// Publish these keys (PEM, or a JWKS) instead of the output directory's
        PublicKeyFile public_key_file: Option<PathBuf> = "public-key-file" "FILE", ISSUER | VERIFY;
        /// Publish the public keys of the cluster that --kubeconfig names
        KeysFromCluster keys_from_cluster: bool = "keys-from-cluster" "", ISSUER;
        /// Once the issuer has a key, make no other [default with a stack file or --protect]
        KeepKeys keep_keys: bool = "keep-keys" "", ISSUER;
        /// Publish the key although it serves another stack of the output directory
        Shared share_key: bool = "share-key" "", ISSUER;
        /// The installer's directory, after `create manifests`: take the name, region, tags and release from it,
        /// and put the manifests and the key there
        InstallDir install_dir: Option<PathBuf> = "install-dir" "DIR", ISSUER | ROLES | VERIFY;
        /// Take the name, region, tags and pull secret from this install-config, and choose the requests by it
        InstallConfig install_config: Option<PathBuf> = "install-config" "FILE", ISSUER | ROLES | VERIFY;
        /// Read the CredentialsRequests from this OpenShift release
        ReleaseImage release_image: Option<Image> = "release-image" "IMAGE", ROLES | VERIFY;
        /// Go back to an older release than the stack's, although that can take permissions away
        AllowOlder allow_older_release: bool = "allow-older-release" "", ROLES;
        /// A directory of CredentialsRequests; repeatable
        Requests requests: Vec<PathBuf> = "credentials-requests-dir" "DIR", ROLES | VERIFY;
        /// Include the requests of the TechPreviewNoUpgrade feature set
        TechPreview tech_preview: bool = "enable-tech-preview" "", ROLES | VERIFY;
        /// Say whether the cluster has a feature gate on; repeatable
        FeatureGate feature_gates: Vec<GateSetting> = "feature-gate" "NAME=true|false", ROLES | VERIFY;
    }
    settings {
        /// The kind of cluster: openshift, or kubernetes for any other [default: openshift]
        Platform platform: Option<Platform> = "platform" "PLATFORM", ISSUER | VERIFY;
        /// Keep the bucket private, and serve it through CloudFront
        Private private: bool = "create-private-s3-bucket" "", ISSUER | HOST;
        /// How CloudFront reads the bucket: identity or control [default: identity, where the
        /// region has them]
        OriginAccess origin_access: Option<AccessKind> = "origin-access" "KIND", ISSUER | HOST;
        /// Keep the documents in this bucket, which credstrap does not manage
        ExistingBucket existing_bucket: Option<BucketPath> = "existing-bucket" "BUCKET[/PREFIX]",
        ISSUER | HOST | DELETE;
        /// The issuer, if your own domain or CDN serves it; alone, the documents go to issuer/ for
        /// you to publish
        IssuerUrl issuer_url: Option<IssuerUrl> = "issuer-url" "URL", ISSUER | HOST;
        /// An ACM certificate in us-east-1, with which the private bucket's distribution serves
        /// --issuer-url
        Certificate certificate: Option<CertificateArn> = "certificate-arn" "ARN", ISSUER | HOST;
        /// With account-regional, the bucket gets a name that no other account can ever take
        /// [default: global]
        Namespace namespace: Option<Namespace> = "bucket-namespace" "NAMESPACE", ISSUER | HOST;
        /// Demand TLS and keep old versions; if private, also use an origin access control and a
        /// root object
        Harden harden: bool = "harden" "", ISSUER | HOST;
        /// Write the bucket's access log to this bucket
        AccessLog access_log: Option<BucketName> = "access-log-bucket" "BUCKET", ISSUER | HOST;
        /// Put this AWS WAF web ACL in front of the distribution
        WebAcl web_acl: Option<WebAclArn> = "web-acl-arn" "ARN", ISSUER | HOST;
        /// Never contact the issuer's URL; check its documents through the S3 API
        Internal internal: bool = "internal" "", ISSUER | HOST | VERIFY | OVERVIEW;
        /// Keep the private key in Secrets Manager, and restore it from there
        Escrow escrow_key: bool = "escrow-key" "", ISSUER;
        /// Encrypt the escrowed key with this KMS key (ID, ARN or alias)
        KmsKeyId kms_key_id: Option<String> = "kms-key-id" "KEY", ISSUER;
        /// Have delete and cleanup refuse, from any machine, and make --keep-keys the default
        Protect protect: bool = "protect" "", ISSUER | ROLES;
        /// A tag for everything taggable; repeatable
        Tag tags: Tags = "tag" "KEY=VALUE", ISSUER | ROLES;
        /// The path of new roles, such as /openshift/
        IamPath iam_path: Option<IamPath> = "iam-path" "PATH", ROLES;
        /// A managed policy to set as each role's permissions boundary
        Boundary permissions_boundary: Option<PolicyArn> = "permissions-boundary-arn" "ARN", ROLES;
        /// Use roles that someone else made under the usual names
        ExistingRoles existing_roles: bool = "existing-roles" "", ROLES;
        /// Use someone else's role for one request; repeatable
        RoleArn role_arns: BTreeMap<SecretRef, RoleArn> = "role-arn" "NAMESPACE/SECRET=ARN", ROLES;
        /// Accept such roles without checking what they allow
        SkipRoleCheck skip_role_check: bool = "skip-role-check" "", ROLES;
        /// A YAML file of permissions that roles get beyond their requests
        ExtraPermissions extra_permissions: Extras = "extra-permissions" "FILE", ROLES;
    }
}

/// Flag, the name of its value, help, and groups.
struct Declaration(&'static str, &'static str, &'static str, u8);

impl Key {
    /// The settings that say where the issuer lives. Leaving one out never moves it.
    pub const OF_HOST: [Self; 5] = [
        Self::Private,
        Self::ExistingBucket,
        Self::IssuerUrl,
        Self::Certificate,
        Self::Namespace,
    ];
    /// The settings that the provider holds as marks, and the marks' keys, which are stored.
    pub const MARKED: [(Self, &str); 5] = [
        (Self::Protect, crate::model::tags::mark::PROTECT),
        (Self::Platform, "credstrap/platform"),
        (Self::Harden, "credstrap/harden"),
        (Self::AccessLog, "credstrap/access-log-bucket"),
        (Self::WebAcl, "credstrap/web-acl-arn"),
    ];

    /// Settings that the roles show. Without OpenShift a stack may have no role yet, and its
    /// provider holds these too.
    pub const MARKED_FOR_ROLES: [(Self, &str); 2] = [
        (Self::IamPath, "credstrap/iam-path"),
        (Self::Boundary, "credstrap/permissions-boundary-arn"),
    ];

    /// The key of its mark; empty if it has none.
    pub fn mark(self) -> &'static str {
        Self::MARKED
            .iter()
            .find(|(key, _)| *key == self)
            .map_or("", |(_, mark)| mark)
    }

    pub fn flag(self) -> &'static str {
        self.declaration().0
    }

    pub fn value_name(self) -> &'static str {
        self.declaration().1
    }

    pub fn help(self) -> &'static str {
        self.declaration().2.trim()
    }

    pub fn is_in(self, groups: u8) -> bool {
        self.declaration().3 & groups != 0
    }

    pub fn shape(self) -> Shape {
        Spec::default().value(self).shape()
    }
}
