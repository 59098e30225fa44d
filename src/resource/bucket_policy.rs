//! The bucket policy: our statement, among any number of other people's.

use std::time::Duration;

use serde_json::{Value, json};

use super::s3::{self, on_bucket};
use super::{Aspect, Attempt, Diff, Permission, Phase, Resource, Scope, Write, allow};
use crate::aws::{Aws, Backoff};
use crate::model::error::{Error, Result};
use crate::model::names::BucketRef;
use crate::model::policy::{Grant, Policy};
use crate::model::{Fact, Late};

const PUBLIC_SID: &str = "AllowReadPublicAccess";
const PRIVATE_SID: &str = "AllowReadFromCloudFront";
const SECOND_SID: &str = "AllowReadFromOtherDistribution";
const LEAVING_SID: &str = "AllowReadFromOldIdentity";
const TLS_SID: &str = "DenyInsecureTransport";
const CCOCTL_PRIVATE_SID: &str = "1";
const IDENTITY_PREFIX: &str = "arn:aws:iam::cloudfront:user/CloudFront Origin Access Identity ";
const CLOUDFRONT_SERVICE: &str = "cloudfront.amazonaws.com";
/// How long a block that was just lifted may still refuse a public policy.
const UNBLOCK_PATIENCE: Duration = Duration::from_secs(30);

pub struct BucketPolicy {
    pub bucket: BucketRef,
    pub principal: Principal,
    /// The reader of the other issuer, during a migration.
    pub second: Option<Principal>,
    /// An identity that CloudFront's edges may still use. It keeps its access until the deployment is over.
    pub leaving: Option<String>,
    pub demands_tls: bool,
    /// The issuer has its provider, so it most likely works.
    pub is_in_service: bool,
    /// A reader comes or goes, so the policy cannot be left as it is.
    pub must_change: bool,
    /// Why it must not be written.
    pub veto: Option<Error>,
}

/// Who may read the documents.
#[derive(Clone)]
pub enum Principal {
    Anyone,
    /// An origin access identity, by its ID.
    Identity(Late<String>),
    /// A distribution with an origin access control, by its ARN.
    Distribution(Late<String>),
}

impl Principal {
    fn is_known(&self) -> bool {
        !matches!(self, Self::Identity(late) | Self::Distribution(late) if late.get().is_none())
    }

    fn statement(&self, bucket: &BucketRef) -> Value {
        let text = |late: &Late<String>, what| late.get().cloned().unwrap_or(format!("<enter_cloudfront_{what}_here>"));
        let (sid, principal) = match self {
            Self::Anyone => (PUBLIC_SID, json!("*")),
            Self::Identity(id) => {
                (PRIVATE_SID, json!({"AWS": format!("{IDENTITY_PREFIX}{}", text(id, "origin_access_identity"))}))
            }
            Self::Distribution(_) => (PRIVATE_SID, json!({"Service": CLOUDFRONT_SERVICE})),
        };
        let objects = format!("{}/*", bucket.arn());
        let mut statement = json!({"Sid": sid, "Effect": "Allow", "Principal": principal, "Action": "s3:GetObject", "Resource": objects});
        if let Self::Distribution(arn) = self {
            statement["Condition"] = json!({"StringEquals": {"AWS:SourceArn": text(arn, "distribution_arn")}});
        }
        statement
    }

    /// Whether a principal of an `Allow` statement is this one, or one that an earlier run let in.
    fn claims(&self, statement: &Value, principal: &str) -> bool {
        let sid = statement["Sid"].as_str().unwrap_or_default();
        // A deleted identity reads back as an opaque ID, and S3 rejects a policy that still names it.
        let is_opaque = principal.len() > 12
            && principal.chars().all(|letter| letter.is_ascii_uppercase() || letter.is_ascii_digit());
        let is_earlier = [PUBLIC_SID, PRIVATE_SID, SECOND_SID, LEAVING_SID].contains(&sid)
            || sid == CCOCTL_PRIVATE_SID && (principal.starts_with(IDENTITY_PREFIX) || is_opaque);
        let is_public = principal == "*" && statement["Condition"].is_null();
        is_earlier || is_public || !matches!(self, Self::Anyone) && self.is_named(statement, principal)
    }

    fn is_named(&self, statement: &Value, principal: &str) -> bool {
        match self {
            Self::Anyone => principal == "*",
            Self::Identity(id) => id.get().is_some_and(|id| principal.strip_prefix(IDENTITY_PREFIX) == Some(id)),
            Self::Distribution(arn) => arn.get().is_some_and(|arn| {
                principal == CLOUDFRONT_SERVICE && statement["Condition"].to_string().contains(&format!(":\"{arn}\""))
            }),
        }
    }

    /// Our statement as it replaces those in `before`. If all of them have a condition, dropping it would widen access.
    fn restated(&self, bucket: &BucketRef, before: &Policy) -> Value {
        let is_ours = |statement: &&Value| {
            let mut named = Grant::all_in(statement).into_iter().filter(Grant::allows).filter_map(|it| it.principal);
            named.any(|principal| self.claims(statement, &principal) && self.is_named(statement, &principal))
        };
        let conditions: Vec<_> = before.statements().iter().filter(is_ours).map(|it| &it["Condition"]).collect();
        let mut statement = self.statement(bucket);
        if let Some(condition) = conditions.first().filter(|_| conditions.iter().all(|it| it.is_object())) {
            statement["Condition"] = Value::clone(condition);
        }
        statement
    }
}

/// A change is worded before its reader exists, and is printed again once it is done.
fn without_placeholder(change: &str) -> String {
    let around = change.split_once("<enter").and_then(|(start, rest)| Some((start, rest.split_once("here>")?.1)));
    around.map_or(change.into(), |(start, end)| format!("{start}(the new one){end}"))
}

/// Whether it lets anyone read.
pub fn is_public(policy: &Policy) -> bool {
    policy.grants().iter().any(|it| it.allows() && it.principal.as_deref() == Some("*"))
}

pub async fn read(aws: &Aws, bucket: &BucketRef) -> Result<Fact<Policy>> {
    let request = || on_bucket!(aws, bucket, get_bucket_policy).send();
    s3::setting(aws, "s3:GetBucketPolicy", bucket, async |call| {
        Ok(call.send(request).await?.policy().map(Policy::parse))
    })
    .await
}

/// The origin access identities that a policy lets in.
pub fn identities_in(policy: &Policy) -> Vec<String> {
    let principals = policy.grants().into_iter().filter_map(|grant| grant.principal);
    principals.filter_map(|principal| principal.strip_prefix(IDENTITY_PREFIX).map(String::from)).collect()
}

impl BucketPolicy {
    fn readers(&self) -> impl Iterator<Item = &Principal> {
        [&self.principal].into_iter().chain(&self.second)
    }

    fn after(&self, live: &Fact<Policy>, keeps_leaving: bool) -> Policy {
        let before = live.present().cloned().unwrap_or_default();
        let leaving = self.leaving.clone().map(|id| Principal::Identity(Late::new(Some(id))));
        let is_ours = |statement: &Value, principal: &str| {
            leaving.iter().chain(self.readers()).any(|it| it.claims(statement, principal))
        };
        let mut ours: Vec<_> = self.readers().map(|reader| reader.restated(&self.bucket, &before)).collect();
        ours.dedup();
        if let [first, second] = &mut ours[..]
            && first["Sid"] == second["Sid"]
        {
            second["Sid"] = json!(SECOND_SID);
        }
        if let Some(mut statement) = leaving.as_ref().filter(|_| keeps_leaving).map(|it| it.statement(&self.bucket)) {
            statement["Sid"] = json!(LEAVING_SID);
            ours.push(statement);
        }
        let tls_only = self.tls_only(&before);
        if self.demands_tls && !Policy::of([tls_only.clone()]).grants().is_subset(&before.grants()) {
            ours.push(tls_only);
        }
        before.with_ours(is_ours, ours)
    }

    fn tls_only(&self, beside: &Policy) -> Value {
        let resources = [self.bucket.arn(), format!("{}/*", self.bucket.arn())];
        let condition = json!({"Bool": {"aws:SecureTransport": "false"}});
        // S3 rejects a policy with one Sid twice.
        let is_free = |sid: &String| beside.statements().iter().all(|it| it["Sid"] != **sid);
        let sid =
            std::iter::once(TLS_SID.to_string()).chain((2..).map(|count| format!("{TLS_SID}{count}"))).find(is_free);
        json!({"Sid": sid, "Effect": "Deny", "Principal": "*", "Action": "s3:*", "Resource": resources, "Condition": condition})
    }
}

impl Resource for BucketPolicy {
    type Live = Fact<Policy>;
    /// Whether the leaving identity keeps its access.
    type Edit = bool;
    const PHASE: Phase = Phase::BucketPolicy;

    fn label(&self) -> String {
        "bucket policy".into()
    }

    async fn observe(&self, aws: &Aws) -> Result<Fact<Policy>> {
        read(aws, &self.bucket).await
    }

    fn diff(&self, live: &Fact<Policy>) -> Diff<bool> {
        let put = Write::new("s3:PutBucketPolicy", true);
        let mut diff = match live {
            Fact::Absent => Diff::create(Write { edit: false, ..put }.rereading()),
            Fact::Present(before) => {
                let is_let_in = self.leaving.as_ref().is_some_and(|id| identities_in(before).contains(id));
                let (between, last) = (self.after(live, is_let_in), self.after(live, false));
                let changes: Vec<_> = before.changes_to(&between).iter().map(|it| without_placeholder(it)).collect();
                let aspect =
                    if changes.iter().all(|it| it.starts_with("+ deny")) { Aspect::Settings } else { Aspect::Login };
                let first = Write { edit: is_let_in, ..put.clone() }.details(changes).about(aspect);
                let second = Write { edit: false, ..put }.details(between.changes_to(&last)).about(Aspect::Settings);
                Diff::default().updating(first.rereading()).updating(second.during(Phase::AfterDeployment).rereading())
            }
            Fact::Unknown(denial)
                if self.is_in_service && (self.demands_tls || self.leaving.is_some() || self.must_change) =>
            {
                Diff::fault(denial.clone())
            }
            // It may hold other people's statements, so it is replaced only when it cannot be working.
            Fact::Unknown(denial) if self.is_in_service && self.principal.is_known() => {
                Diff::default().blindly(put.during(Phase::IfForbidden), "it", denial)
            }
            Fact::Unknown(denial) => Diff::default().blindly(put, "it", denial),
        };
        if diff.writes.iter().any(|write| write.phase != Some(Phase::IfForbidden)) {
            diff.faults.extend(self.veto.clone().map(|veto| (Aspect::Login, veto)));
        }
        diff
    }

    async fn write(&self, Attempt { aws, action, live, edit, .. }: Attempt<'_, Self>) -> Result<()> {
        self.veto.clone().map_or(Ok(()), Err)?;
        if let Some(denial) = live.unknown() {
            aws.journal.warn(format!(
                "the bucket policy of {} cannot be read ({}) and the issuer does not work yet: replacing the whole policy",
                self.bucket.name, denial.in_short()
            ));
        }
        let policy = self.after(live, *edit).to_string();
        let (mut backoff, mut has_waited) = (Backoff::start(), false);
        loop {
            let call = s3::call(aws, action, &self.bucket);
            // S3 calls an identity an invalid principal until it has heard of it.
            let call = if self.readers().any(|reader| matches!(reader, Principal::Identity(_))) {
                call.waiting_out("MalformedPolicy")
            } else {
                call
            };
            match call.send(|| on_bucket!(aws, self.bucket, put_bucket_policy).policy(&policy).send()).await {
                Err(error) if error.is_denied() && self.readers().any(|reader| matches!(reader, Principal::Anyone)) => {
                    if !error.message.contains("BlockPublicPolicy") || !backoff.again_within(UNBLOCK_PATIENCE).await {
                        return Err(s3::suggest_private(error.into(), &self.bucket));
                    }
                    if !std::mem::replace(&mut has_waited, true) {
                        aws.journal.log(
                            "S3 still blocks public policies; a block that was just lifted may take 30 s to count",
                        );
                    }
                }
                other => return Ok(other.map(drop)?),
            }
        }
    }

    fn permissions(&self, _: &Scope) -> Vec<Permission> {
        vec![allow("BucketPolicy", "s3", "GetBucketPolicy PutBucketPolicy", [self.bucket.arn()])]
    }

    fn render(&self) -> Vec<(String, Value)> {
        let kind = match self.principal {
            Principal::Anyone if self.demands_tls => "anyone",
            Principal::Anyone => return Vec::new(),
            Principal::Identity(_) => "origin-access-identity",
            Principal::Distribution(_) => "origin-access-control",
        };
        let input = json!({"Bucket": self.bucket.name, "Policy": self.after(&Fact::Absent, false).to_string()});
        vec![(format!("06-put-bucket-policy-to-allow-{kind}.json"), input)]
    }

    fn check(&self) -> Option<(&'static str, String)> {
        Some(("bucket policy", "lets the issuer's reader get the documents".into()))
    }
}
