//! The bucket's settings that no login depends on.

use super::Converge;
use crate::model::Fact;
use crate::model::change::Detail;
use crate::model::documents::DOCUMENTS;
use crate::model::inventory::Inventory;
use crate::model::names::{BucketName, BucketRef};
use crate::planner::{Aspect, BucketEdit, Diff, Edit, Phase, Write};

/// The bucket keeps old versions, so that an overwritten key set can be put back.
#[derive(Clone)]
pub struct Versioning(pub BucketRef);

/// The rules that expire the documents' old versions, among any number of other people's rules.
#[derive(Clone)]
pub struct Lifecycle(pub BucketRef);

/// Where the bucket's server access log goes.
#[derive(Clone)]
pub struct AccessLog {
    pub bucket: BucketRef,
    /// `None` turns the log off.
    pub target: Option<BucketName>,
}

fn setting(bucket: &BucketRef, edit: BucketEdit) -> Write {
    Write::new(Edit::Bucket(bucket.clone(), edit)).about(Aspect::Settings)
}

impl Converge for Versioning {
    fn phase(&self) -> Phase {
        Phase::Hardening
    }

    fn label(&self) -> String {
        "bucket versioning".into()
    }

    fn diff(&self, inventory: &Inventory) -> Diff {
        let put = setting(&self.0, BucketEdit::EnableVersioning);
        match &inventory.bucket(&self.0.name).versioning {
            Fact::Absent => Diff::create(put),
            Fact::Present(()) => Diff::default(),
            Fact::Unknown(read) => Diff::default().blindly(put, "it", read),
        }
    }
}

impl Lifecycle {
    pub const DAYS: i32 = 90;

    /// One rule for each document, so that no one else's object loses its versions.
    pub fn rule_id(document: &str) -> String {
        format!("credstrap old versions of {document}")
    }

    /// The documents that have no enabled rule. A rule of ours whose days someone has changed is in
    /// order.
    pub fn lacking(enabled: &[String]) -> impl Iterator<Item = &'static str> {
        DOCUMENTS
            .into_iter()
            .filter(|document| !enabled.contains(&Self::rule_id(document)))
    }
}

impl Converge for Lifecycle {
    fn phase(&self) -> Phase {
        Phase::Hardening
    }

    fn label(&self) -> String {
        "bucket lifecycle".into()
    }

    fn diff(&self, inventory: &Inventory) -> Diff {
        let put = setting(&self.0, BucketEdit::ExpireOldVersions).rereading();
        let gained = |document| {
            Detail::gain(format!(
                "old versions of {document} expire after {} days",
                Self::DAYS
            ))
        };
        match &inventory.bucket(&self.0.name).lifecycle {
            Fact::Absent => Diff::create(put),
            Fact::Present(enabled) => {
                Diff::default().updating(put.details(Self::lacking(enabled).map(gained)))
            }
            // It may hold other people's rules.
            Fact::Unknown(read) => Diff::default().refusing(Aspect::Settings, read),
        }
    }
}

impl Converge for AccessLog {
    fn phase(&self) -> Phase {
        Phase::Hardening
    }

    fn label(&self) -> String {
        "access log".into()
    }

    fn diff(&self, inventory: &Inventory) -> Diff {
        let put = setting(&self.bucket, BucketEdit::LogTo(self.target.clone()));
        let before = match inventory.bucket(&self.bucket.name).log_target.known() {
            Ok(before) => before.map(String::as_str),
            Err(read) => return Diff::default().blindly(put, "it", &read),
        };
        let after = self.target.as_deref();
        let gained = after.map(|target| Detail::gain(format!("to {target}")));
        let lost = before.map(|target| Detail::loss(format!("to {target}")));
        Diff::default()
            .updating(put.details(gained.into_iter().chain(lost).filter(|_| before != after)))
    }
}
