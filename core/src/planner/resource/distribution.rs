//! The CloudFront distribution in front of a private bucket.

use super::Converge;
use crate::model::Setting;
use crate::model::change::Detail;
use crate::model::error::Error;
use crate::model::inventory::{Inventory, LiveDistribution, OLDEST_TLS, is_new_tls};
use crate::model::names::{AccessKind, AccessRef, CertificateArn, Folder, StackName, WebAclArn};
use crate::model::tags::{Tagging, Tags};
use crate::planner::generated::fill;
use crate::planner::{Aspect, Diff, Edit, Generated, Phase, Write};

#[derive(Clone)]
pub struct Distribution {
    pub stack: StackName,
    /// `None` for one that is yet to be made.
    pub id: Option<String>,
    pub folder: Folder,
    /// Whether its origin path is to become the folder's. Otherwise that stays as it is.
    pub sets_path: bool,
    /// Makes its creation safe to repeat.
    pub reference: String,
    /// The ID of the stack's other distribution, during a migration.
    pub sibling: Option<String>,
    pub access_kind: AccessKind,
    pub access_id: Option<String>,
    /// The live one may have an origin access of the other kind, which this one then replaces.
    pub may_change_access: bool,
    pub tagging: Tagging,
    pub viewer: ViewerSettings,
}

/// What the distribution shows its viewers, beyond what ccoctl sets. Whatever is not asked for
/// stays as it is.
#[derive(Clone, Default)]
pub struct ViewerSettings {
    pub alias: Option<String>,
    pub certificate: Option<CertificateArn>,
    pub web_acl: Setting<WebAclArn>,
    pub has_root_object: bool,
}

impl Distribution {
    /// One that is yet to be made.
    pub fn new(
        stack: StackName,
        folder: Folder,
        access_kind: AccessKind,
        tagging: Tagging,
    ) -> Self {
        Self {
            reference: stack.to_string(),
            stack,
            id: None,
            folder,
            sets_path: false,
            sibling: None,
            access_kind,
            access_id: None,
            may_change_access: false,
            tagging,
            viewer: ViewerSettings::default(),
        }
    }

    /// Empty for the bucket's root.
    pub fn origin_path(&self) -> String {
        format!("/{}", self.folder.path)
            .trim_end_matches('/')
            .into()
    }

    pub fn access(&self) -> Option<AccessRef> {
        Some(AccessRef {
            kind: self.access_kind,
            id: self.access_id.clone()?,
        })
    }

    /// What keeps it from serving the issuer.
    fn repairs(&self, live: &LiveDistribution) -> Vec<Detail> {
        let mut repairs = Vec::new();
        if !live.enabled {
            repairs.push(Detail::note("it is disabled"));
        }
        let origin = live.origins.first().map_or("nothing", String::as_str);
        if origin != self.folder.bucket.host()
            && origin != format!("{}.s3.amazonaws.com", self.folder.bucket.name)
        {
            repairs.push(Detail::note(format!("its origin is {origin}")));
        }
        if live.access.is_none() {
            repairs.push(Detail::note("its origin has no origin access"));
        }
        if self.sets_path && live.origin_path != self.origin_path() {
            repairs.push(Detail::gain(format!("origin path /{}", self.folder.path)));
        }
        if let Some(alias) = self
            .viewer
            .alias
            .as_ref()
            .filter(|alias| !live.aliases.contains(alias))
        {
            repairs.push(Detail::gain(format!("alias {alias}")));
        }
        repairs
    }

    fn update(&self, live: &LiveDistribution, tags: &Tags) -> Diff {
        let is_switch = live
            .access
            .as_ref()
            .is_some_and(|access| access.kind != self.access_kind);
        // No listing showed that access when the plan was made.
        let is_other = live.access.is_some() && live.access != self.access();
        if is_other && !(is_switch && self.may_change_access) {
            return Diff::fault(Error::overtaken("the distribution"));
        }
        let mut details = self.repairs(live);
        let aspect = if details.is_empty() {
            Aspect::Settings
        } else {
            Aspect::Login
        };
        details.extend(viewer_changes(&self.viewer, live));
        details
            .extend(is_switch.then(|| Detail::gain(format!("origin access {}", self.access_kind))));
        let update = Write::new(Edit::UpdateDistribution(Box::new(self.clone())))
            .details(details)
            .about(aspect);
        let retag = |change| Edit::TagDistribution {
            id: live.id.clone(),
            arn: live.arn.clone(),
            change,
        };
        Diff::default()
            .retagging(self.tagging.diff(tags), retag)
            .updating(if is_switch {
                update.during(Phase::Switch)
            } else {
                update
            })
    }
}

/// All but the alias, which logins depend on.
fn viewer_changes(wanted: &ViewerSettings, live: &LiveDistribution) -> Vec<Detail> {
    let mut changes = Vec::new();
    if let Some(arn) = &wanted.certificate {
        changes.extend(
            (live.certificate.as_deref() != Some(arn))
                .then(|| Detail::gain(format!("certificate {arn}"))),
        );
        changes.extend((!is_new_tls(&live.oldest_tls)).then(|| Detail::gain(OLDEST_TLS)));
    }
    if !wanted.web_acl.is_kept()
        && wanted.web_acl.value().map(|arn| &**arn) != live.web_acl.as_deref()
    {
        changes.extend(
            wanted
                .web_acl
                .value()
                .map(|arn| Detail::gain(format!("web ACL {arn}"))),
        );
        changes.extend(
            live.web_acl
                .as_ref()
                .map(|arn| Detail::loss(format!("web ACL {arn}"))),
        );
    }
    changes.extend(
        (wanted.has_root_object && live.root_object.is_empty())
            .then(|| Detail::gain("a default root object")),
    );
    changes
}

impl Converge for Distribution {
    fn phase(&self) -> Phase {
        Phase::Distribution
    }

    fn label(&self) -> String {
        "distribution".into()
    }

    fn diff(&self, inventory: &Inventory) -> Diff {
        let Some(live) = self
            .id
            .as_ref()
            .and_then(|id| inventory.cloudfront.distribution(id))
        else {
            return Diff::create(Write::new(Edit::CreateDistribution(Box::new(self.clone()))));
        };
        match live.tags.known() {
            Ok(tags) => self.update(live, tags.unwrap_or(&Tags::new())),
            Err(read) => Diff::fault(read),
        }
    }

    fn is_waiting(&self) -> bool {
        self.access_id.is_none()
    }

    fn fill(&mut self, generated: &Generated) {
        fill(&mut self.access_id, generated.access_id(self.access_kind));
        fill(
            &mut self.id,
            generated.distribution.as_ref().map(|new| new.id.clone()),
        );
    }
}
