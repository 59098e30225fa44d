//! What the commands on whole accounts need.

use super::show;
use super::stack::in_each_mode;
use crate::driver::{Job, job};
use crate::resource::{Permission, allow, anything};
use crate::system::Journal;
use credstrap_core::model::documents::DOCUMENTS;
use credstrap_core::model::error::Result;
use credstrap_core::model::names::{Region, WayIn};
use credstrap_core::model::spec::{Inputs, Spec};
use credstrap_core::planner::Goal;

/// Stands for all the stacks of a prefix.
const ANY_NAME: &str = "any-name-at-all";

/// What the policy is to allow.
pub struct AccountJobs {
    /// `list` and `audit`.
    pub audit: bool,
    pub diagnose: bool,
    /// With this prefix.
    pub cleanup: Option<String>,
}

/// These serve any stack, so the region only tells the partition.
pub async fn print_for_account(given: &Spec, jobs: AccountJobs, journal: &Journal) -> Result<()> {
    let mut needed = Vec::new();
    if jobs.audit || jobs.cleanup.is_some() {
        needed = on_all_stacks(given, jobs.cleanup.as_deref(), journal).await?;
    }
    if jobs.diagnose {
        // A pod may name any role.
        let actions = "ListRoles GetRole GetOpenIDConnectProvider SimulatePrincipalPolicy";
        needed.push(allow("Diagnose", "iam", actions, anything()));
    }
    show(needed, &[], journal);
    Ok(())
}

/// For reading them, and for deleting those of a prefix.
async fn on_all_stacks(
    given: &Spec,
    prefix: Option<&str>,
    journal: &Journal,
) -> Result<Vec<Permission>> {
    let region = job::named_region(given, None, journal)
        .await?
        .unwrap_or_default();
    let account = given.inputs.account.clone();
    let mut needed = overview(&region);
    let roles = given
        .inputs
        .in_account
        .iter()
        .filter(|way| matches!(way, WayIn::Role(_)));
    needed.push(allow(
        "EnterAccounts",
        "sts",
        "AssumeRole",
        roles.map(ToString::to_string),
    ));
    if let Some(prefix) = prefix {
        let inputs = Inputs {
            name: ANY_NAME.parse().ok(),
            region: Some(region.clone()),
            account,
            ..Inputs::default()
        };
        let mut job = Job::new(
            Spec {
                inputs,
                ..Spec::default()
            },
            Goal::Other,
            Default::default(),
            journal,
        )
        .await?;
        let widen = |arn: &str| {
            arn.replace(&*region, "*")
                .replace(ANY_NAME, &format!("{prefix}*"))
        };
        let at_root = in_each_mode(&mut job, |it| it.escrow_key = true);
        let under_a_path = at_root
            .clone()
            .into_iter()
            .map(|it| it.on(|arn| arn.replace(":role/", ":role/*/")));
        needed.extend(
            at_root
                .into_iter()
                .chain(under_a_path)
                .map(|it| it.for_deleting().on(widen)),
        );
    }
    Ok(needed)
}

fn overview(region: &Region) -> Vec<Permission> {
    let partition = region.partition().id;
    let has_cloudfront = region.partition().has_cloudfront();
    let iam = "GetAccountAuthorizationDetails ListRoles GetRole ListRolePolicies GetRolePolicy \
        ListAttachedRolePolicies \
        ListOpenIDConnectProviders GetOpenIDConnectProvider GetPolicy GetPolicyVersion";
    let buckets = "ListAllMyBuckets ListBucket GetBucketTagging GetBucketPolicy \
        GetBucketPublicAccessBlock GetBucketVersioning \
        GetLifecycleConfiguration GetBucketLogging";
    let cloudfront = "ListDistributions GetDistribution ListTagsForResource ListCloudFrontOriginAccessIdentities \
        GetCloudFrontOriginAccessIdentity ListOriginAccessControls GetOriginAccessControl";
    vec![
        allow("SurveyIam", "iam", iam, anything()),
        allow("SurveyBuckets", "s3", buckets, anything()),
        allow(
            "SurveyDocuments",
            "s3",
            "GetObject GetObjectTagging",
            DOCUMENTS.map(|name| format!("arn:{partition}:s3:::*/{name}")),
        ),
        allow("SurveyCloudFront", "cloudfront", "", anything()).and_if(has_cloudfront, cloudfront),
        allow(
            "SurveyEscrow",
            "secretsmanager",
            "DescribeSecret",
            [format!(
                "arn:{partition}:secretsmanager:*:*:secret:credstrap/*"
            )],
        ),
        allow("SurveyEscrowKeys", "kms", "DescribeKey", anything()),
    ]
}
