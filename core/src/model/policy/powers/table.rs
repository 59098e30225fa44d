//! The ways in which a role can get more than it has. They follow the lists of Rhino Security Labs,
//! prowler and cloudsplaining; the paths through an issuer are particular to clusters.

/// What an action has to reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// Any resource of this kind in IAM.
    Any(&'static str),
    /// Any role, or itself.
    OwnRole,
    /// Any managed policy, or one that it has.
    OwnPolicy,
    /// Any role, or one that has such a power.
    StrongerRole,
    Documents,
    Bucket,
    Distribution,
    Escrow,
}

/// Any one of the actions is enough.
pub struct Path {
    pub actions: &'static [&'static str],
    pub reach: Reach,
    /// Follows "and so".
    pub result: &'static str,
}

const BY_KEY: &str = "publish a key of its own, with which it logs in to every role of that issuer";

pub const PATHS: [Path; 14] = [
    path(
        &["iam:PutRolePolicy", "iam:AttachRolePolicy"],
        Reach::OwnRole,
        "give itself any permission",
    ),
    path(
        &[
            "iam:DeleteRolePermissionsBoundary",
            "iam:PutRolePermissionsBoundary",
        ],
        Reach::OwnRole,
        "lift its boundary",
    ),
    path(
        &["iam:CreatePolicyVersion", "iam:SetDefaultPolicyVersion"],
        Reach::OwnPolicy,
        "rewrite what a policy allows",
    ),
    path(
        &["iam:UpdateAssumeRolePolicy"],
        Reach::StrongerRole,
        "have that role trust it",
    ),
    path(
        &["iam:PutUserPolicy", "iam:AttachUserPolicy"],
        Reach::Any("user"),
        "make a user an administrator",
    ),
    path(
        &[
            "iam:CreateAccessKey",
            "iam:CreateLoginProfile",
            "iam:UpdateLoginProfile",
        ],
        Reach::Any("user"),
        "log in as that user",
    ),
    path(
        &[
            "iam:PutGroupPolicy",
            "iam:AttachGroupPolicy",
            "iam:AddUserToGroup",
        ],
        Reach::Any("group"),
        "make a user an administrator",
    ),
    path(
        &[
            "iam:CreateOpenIDConnectProvider",
            "iam:UpdateOpenIDConnectProviderThumbprint",
            "iam:AddClientIDToOpenIDConnectProvider",
        ],
        Reach::Any("oidc-provider"),
        "change whose tokens the account takes",
    ),
    path(
        &["iam:UpdateSAMLProvider"],
        Reach::Any("saml-provider"),
        "change whose logins the account takes",
    ),
    path(
        &[ASSUME_ROLE],
        Reach::StrongerRole,
        "become a role that trusts the account",
    ),
    path(&["s3:PutObject"], Reach::Documents, BY_KEY),
    path(&["s3:PutBucketPolicy"], Reach::Bucket, BY_KEY),
    path(
        &["cloudfront:UpdateDistribution"],
        Reach::Distribution,
        BY_KEY,
    ),
    path(
        &["secretsmanager:GetSecretValue"],
        Reach::Escrow,
        "sign tokens for every role of that issuer",
    ),
];

pub const ASSUME_ROLE: &str = "sts:AssumeRole";
pub const PASS_ROLE: &str = "iam:PassRole";

/// The services that run the caller's code as a role that is passed to them, and the actions that do it.
pub const RUNNERS: [(&str, &[&str]); 12] = [
    (
        "ec2.amazonaws.com",
        &[
            "ec2:RunInstances",
            "ec2:RequestSpotInstances",
            "ec2:CreateFleet",
            "autoscaling:CreateLaunchConfiguration",
        ],
    ),
    (
        "lambda.amazonaws.com",
        &[
            "lambda:CreateFunction",
            "lambda:UpdateFunctionConfiguration",
        ],
    ),
    (
        "ecs-tasks.amazonaws.com",
        &["ecs:RunTask", "ecs:StartTask", "ecs:CreateService"],
    ),
    (
        "cloudformation.amazonaws.com",
        &[
            "cloudformation:CreateStack",
            "cloudformation:UpdateStack",
            "cloudformation:CreateStackSet",
            "cloudformation:UpdateStackSet",
        ],
    ),
    ("codebuild.amazonaws.com", &["codebuild:CreateProject"]),
    (
        "glue.amazonaws.com",
        &["glue:CreateDevEndpoint", "glue:CreateJob", "glue:UpdateJob"],
    ),
    (
        "sagemaker.amazonaws.com",
        &[
            "sagemaker:CreateNotebookInstance",
            "sagemaker:CreateTrainingJob",
            "sagemaker:CreateProcessingJob",
        ],
    ),
    (
        "datapipeline.amazonaws.com",
        &["datapipeline:CreatePipeline"],
    ),
    (
        "tasks.apprunner.amazonaws.com",
        &["apprunner:CreateService"],
    ),
    ("codestar.amazonaws.com", &["codestar:CreateProject"]),
    (
        "pods.eks.amazonaws.com",
        &["eks:CreatePodIdentityAssociation"],
    ),
    (
        "bedrock-agentcore.amazonaws.com",
        &[
            "bedrock-agentcore:CreateCodeInterpreter",
            "bedrock-agentcore:CreateAgentRuntime",
        ],
    ),
];

const fn path(actions: &'static [&'static str], reach: Reach, result: &'static str) -> Path {
    Path {
        actions,
        reach,
        result,
    }
}
