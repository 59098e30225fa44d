//! The bucket policy: our statement, among any number of other people's.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::Converge;
use crate::model::documents::{DISCOVERY, DOCUMENTS, KEYS};
use crate::model::error::Error;
use crate::model::inventory::Inventory;
use crate::model::login::{self, BucketReader};
use crate::model::names::{AccessKind, BucketRef, CLOUDFRONT_SERVICE, Folder, IDENTITY_PREFIX};
use crate::model::policy::{Grant, Policy};
use crate::model::{Fact, FailedRead};
use crate::planner::generated::fill;
use crate::planner::{Aspect, BucketEdit, Diff, Edit, Generated, Phase, Write};

const PUBLIC_SID: &str = "AllowReadPublicAccess";
const PRIVATE_SID: &str = "AllowReadFromCloudFront";
const SECOND_SID: &str = "AllowReadFromOtherDistribution";
const LEAVING_SID: &str = "AllowReadFromOldIdentity";
const TLS_SID: &str = "DenyInsecureTransport";
const CCOCTL_PRIVATE_SID: &str = "1";

#[derive(Clone)]
pub struct BucketPolicy {
    pub bucket: BucketRef,
    pub principal: Principal,
    /// The reader of the other issuer, during a migration.
    pub second: Option<Principal>,
    /// An identity that CloudFront's edges may still use. It keeps its access until the deployment
    /// is over.
    pub leaving: Option<String>,
    /// Where the documents are, or are about to be.
    pub folders: Vec<Folder>,
    /// It holds other objects, or its ACLs say what is public. No reader gains more than the
    /// documents then.
    pub may_hold_private_objects: bool,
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
    Identity(Option<String>),
    /// A distribution with an origin access control, by its ARN.
    Distribution(Option<String>),
}

impl Principal {
    fn is_known(&self) -> bool {
        !matches!(self, Self::Identity(None) | Self::Distribution(None))
    }

    fn statement(&self, bucket: &BucketRef) -> Value {
        let text = |known: &Option<String>| known.clone().unwrap_or("(the new one)".into());
        let (sid, principal) = match self {
            Self::Anyone => (PUBLIC_SID, json!("*")),
            Self::Identity(id) => (
                PRIVATE_SID,
                json!({"AWS": format!("{IDENTITY_PREFIX}{}", text(id))}),
            ),
            Self::Distribution(_) => (PRIVATE_SID, json!({"Service": CLOUDFRONT_SERVICE})),
        };
        let objects = format!("{}/*", bucket.arn());
        let mut statement = json!({"Sid": sid, "Effect": "Allow", "Principal": principal,
            "Action": "s3:GetObject", "Resource": objects});
        if let Self::Distribution(arn) = self {
            statement["Condition"] = json!({"StringEquals": {"AWS:SourceArn": text(arn)}});
        }
        statement
    }

    /// Whether a principal of an `Allow` statement is this one, or one that an earlier run let in.
    fn claims(&self, statement: &Value, principal: &str) -> bool {
        let sid = statement["Sid"].as_str().unwrap_or_default();
        // A deleted identity reads back as an opaque ID, and S3 rejects a policy that still names
        // it.
        let is_opaque = principal.len() > 12
            && principal
                .chars()
                .all(|letter| letter.is_ascii_uppercase() || letter.is_ascii_digit());
        let is_earlier = [PUBLIC_SID, PRIVATE_SID, SECOND_SID, LEAVING_SID].contains(&sid)
            || sid == CCOCTL_PRIVATE_SID && (principal.starts_with(IDENTITY_PREFIX) || is_opaque);
        // A demand for TLS keeps nobody out.
        let only_demands_tls = |grant: &Grant| {
            grant
                .tests()
                .all(|(_, key, _)| key.eq_ignore_ascii_case("aws:SecureTransport"))
        };
        let is_public = principal == "*" && Grant::all_in(statement).iter().all(only_demands_tls);
        is_earlier
            || is_public
            || !matches!(self, Self::Anyone) && self.is_named(statement, principal)
    }

    fn is_named(&self, statement: &Value, principal: &str) -> bool {
        match self {
            Self::Anyone => principal == "*",
            Self::Identity(id) => id
                .as_ref()
                .is_some_and(|id| principal.strip_prefix(IDENTITY_PREFIX) == Some(id.as_str())),
            Self::Distribution(arn) => arn.as_ref().is_some_and(|arn| {
                principal == CLOUDFRONT_SERVICE
                    && statement["Condition"]
                        .to_string()
                        .contains(&format!(":\"{arn}\""))
            }),
        }
    }

    /// Our statement as it replaces those in `before`. If all of them have a condition, dropping it
    /// would widen access.
    fn restated(&self, bucket: &BucketRef, before: &Policy) -> Value {
        let conditions: Vec<_> = self
            .statements_in(before)
            .map(|it| &it["Condition"])
            .collect();
        let mut statement = self.statement(bucket);
        if let Some(condition) = conditions
            .first()
            .filter(|_| conditions.iter().all(|it| it.is_object()))
        {
            statement["Condition"] = Value::clone(condition);
        }
        statement
    }

    /// Those that let this reader in, and that ours replaces.
    fn statements_in<'a>(&self, policy: &'a Policy) -> impl Iterator<Item = &'a Value> {
        policy.statements().iter().filter(|statement| {
            let mut named = Grant::all_in(statement)
                .into_iter()
                .filter(Grant::allows)
                .filter_map(|it| it.principal);
            named.any(|principal| {
                self.claims(statement, &principal) && self.is_named(statement, &principal)
            })
        })
    }
}

/// Whether it is sure to let anyone read both of the documents that STS asks for.
pub fn serves_anyone(policy: &Policy, folder: &Folder) -> bool {
    document_arns(folder)
        .iter()
        .all(|arn| login::policy_allows(policy, arn, BucketReader::Anyone))
}

/// Whether it lets someone, such as a distribution, read both.
pub fn serves_someone(policy: &Policy, folder: &Folder) -> bool {
    let grants = policy.grants();
    let is_served = |arn: &String| {
        grants
            .iter()
            .any(|it| it.allows() && it.covers_action("s3:GetObject") && it.covers_resource(arn))
    };
    document_arns(folder).iter().all(is_served)
}

/// Whether our public statement would, with any condition that someone has added to it.
pub fn will_serve_anyone(before: &Policy, folder: &Folder) -> bool {
    serves_anyone(
        &Policy::of([Principal::Anyone.restated(&folder.bucket, before)]),
        folder,
    )
}

fn document_arns(folder: &Folder) -> [String; 2] {
    [DISCOVERY, KEYS].map(|name| format!("{}/{}", folder.bucket.arn(), folder.key(name)))
}

/// The origin access identities that a policy lets in.
pub fn identities_in(policy: &Policy) -> Vec<String> {
    let principals = policy
        .grants()
        .into_iter()
        .filter_map(|grant| grant.principal);
    principals
        .filter_map(|principal| principal.strip_prefix(IDENTITY_PREFIX).map(String::from))
        .collect()
}

impl BucketPolicy {
    fn readers(&self) -> impl Iterator<Item = &Principal> {
        [&self.principal].into_iter().chain(&self.second)
    }

    fn put(&self, policy: Policy) -> Write {
        let is_public = self
            .readers()
            .any(|reader| matches!(reader, Principal::Anyone));
        Write::new(Edit::Bucket(
            self.bucket.clone(),
            BucketEdit::Policy { policy, is_public },
        ))
    }

    /// One write lets the readers in. A leaving identity goes with a second, once no edge uses it.
    fn update(&self, before: &Policy) -> Diff {
        let is_let_in = self
            .leaving
            .as_ref()
            .is_some_and(|id| identities_in(before).contains(id));
        let between = self.after(before, is_let_in);
        let last = self.after(before, false);
        let old = before.grants();
        let new = between.grants();
        let only_adds_denials = old.is_subset(&new) && !new.difference(&old).any(Grant::allows);
        let aspect = if only_adds_denials {
            Aspect::Settings
        } else {
            Aspect::Login
        };
        let first = self
            .put(between.clone())
            .details(before.changes_to(&between))
            .about(aspect);
        let second = self
            .put(last.clone())
            .details(between.changes_to(&last))
            .about(Aspect::Settings);
        Diff::default()
            .updating(first.rereading())
            .updating(second.during(Phase::AfterDeployment).rereading())
    }

    /// It may hold other people's statements, so it is replaced only when it cannot be working.
    fn replace_unseen(&self, read: &FailedRead) -> Diff {
        if self.is_in_service && (self.demands_tls || self.leaving.is_some() || self.must_change) {
            return Diff::fault(read);
        }
        let warning = format!(
            "the bucket policy of {} cannot be read ({}) and the issuer \
             does not work yet: replacing the whole policy",
            self.bucket.name,
            read.in_short()
        );
        let put = Write {
            warning: Some(warning),
            ..self.put(self.after(&Policy::default(), false))
        };
        match (self.is_in_service && self.principal.is_known(), &self.veto) {
            (true, Some(_)) => Diff::default().unseen(Aspect::Login, read, "it is left as it is"),
            (true, None) => Diff::default().blindly(put.during(Phase::IfForbidden), "it", read),
            (false, _) => Diff::default().blindly(put, "it", read),
        }
    }

    pub fn after(&self, before: &Policy, keeps_leaving: bool) -> Policy {
        let leaving = self.leaving.clone().map(|id| Principal::Identity(Some(id)));
        let is_ours = |statement: &Value, principal: &str| {
            leaving
                .iter()
                .chain(self.readers())
                .any(|it| it.claims(statement, principal))
        };
        let mut ours: Vec<_> = self
            .readers()
            .map(|reader| self.statement_for(reader, before))
            .collect();
        ours.dedup();
        if let [first, second] = &mut ours[..]
            && first["Sid"] == second["Sid"]
        {
            second["Sid"] = json!(SECOND_SID);
        }
        if let Some(mut statement) = leaving
            .as_ref()
            .filter(|_| keeps_leaving)
            .map(|it| self.statement_for(it, before))
        {
            statement["Sid"] = json!(LEAVING_SID);
            ours.push(statement);
        }
        let tls_only = self.tls_only(before);
        if self.demands_tls
            && !Policy::of([tls_only.clone()])
                .grants()
                .is_subset(&before.grants())
        {
            ours.push(tls_only);
        }
        before.with_ours(is_ours, ours)
    }

    /// What was private stays private: a reader gets the whole bucket only if it has that already,
    /// or there is nothing else in it.
    fn statement_for(&self, reader: &Principal, before: &Policy) -> Value {
        let mut statement = reader.restated(&self.bucket, before);
        let grants = reader.statements_in(before).flat_map(Grant::all_in);
        let reads: Vec<_> = grants
            .filter(|it| it.covers_action("s3:GetObject") && !it.is_negated())
            .collect();
        let is_covered = |arn: &str| reads.iter().any(|grant| grant.covers_resource(arn));
        let has_all = is_covered(&format!("{}/*", self.bucket.arn()));
        if has_all || reads.is_empty() && !self.may_hold_private_objects {
            return statement;
        }
        let mut resources: BTreeSet<_> = reads
            .iter()
            .filter_map(|grant| grant.resource.clone())
            .collect();
        for folder in &self.folders {
            if !document_arns(folder).iter().all(|arn| is_covered(arn)) {
                resources.extend(
                    DOCUMENTS.map(|name| format!("{}/{}", self.bucket.arn(), folder.key(name))),
                );
            }
        }
        statement["Resource"] = json!(resources);
        statement
    }

    fn tls_only(&self, beside: &Policy) -> Value {
        let resources = [self.bucket.arn(), format!("{}/*", self.bucket.arn())];
        let condition = json!({"Bool": {"aws:SecureTransport": "false"}});
        // S3 rejects a policy with one Sid twice.
        let is_free = |sid: &String| beside.statements().iter().all(|it| it["Sid"] != **sid);
        let sid = std::iter::once(TLS_SID.to_string())
            .chain((2..).map(|count| format!("{TLS_SID}{count}")))
            .find(is_free);
        json!({"Sid": sid, "Effect": "Deny", "Principal": "*", "Action": "s3:*",
            "Resource": resources, "Condition": condition})
    }
}

impl Converge for BucketPolicy {
    fn phase(&self) -> Phase {
        Phase::BucketPolicy
    }

    fn label(&self) -> String {
        "bucket policy".into()
    }

    fn diff(&self, inventory: &Inventory) -> Diff {
        let live = &inventory.bucket(&self.bucket.name).policy;
        let diff = match live {
            Fact::Absent => {
                Diff::create(self.put(self.after(&Policy::default(), false)).rereading())
            }
            Fact::Present(before) => self.update(before),
            Fact::Unknown(read) => self.replace_unseen(read),
        };
        match &self.veto {
            Some(veto) if !diff.writes.is_empty() => diff.refusing(Aspect::Login, veto.clone()),
            _ => diff,
        }
    }

    fn is_waiting(&self) -> bool {
        !self.readers().all(Principal::is_known)
    }

    fn fill(&mut self, generated: &Generated) {
        for reader in [&mut self.principal].into_iter().chain(&mut self.second) {
            match reader {
                Principal::Anyone => {}
                Principal::Identity(id) => fill(id, generated.access_id(AccessKind::Identity)),
                Principal::Distribution(arn) => fill(
                    arn,
                    generated.distribution.as_ref().map(|new| new.arn.clone()),
                ),
            }
        }
    }
}
