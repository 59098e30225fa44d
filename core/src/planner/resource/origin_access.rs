//! How CloudFront reads the private bucket: an origin access identity, or an origin access control.

use super::Converge;
use crate::model::inventory::Inventory;
use crate::model::names::{AccessKind, StackName};
use crate::planner::generated::fill;
use crate::planner::{Diff, Edit, Generated, Phase, Write};

#[derive(Clone)]
pub struct OriginAccess {
    pub stack: StackName,
    pub kind: AccessKind,
    pub id: Option<String>,
    /// An identity that the stack has is to go.
    pub replaces_identity: bool,
}

pub fn label(kind: AccessKind) -> String {
    format!("origin access {kind}")
}

impl Converge for OriginAccess {
    fn phase(&self) -> Phase {
        Phase::OriginAccess
    }

    fn label(&self) -> String {
        label(self.kind)
    }

    fn diff(&self, _: &Inventory) -> Diff {
        let create = Write::new(Edit::CreateAccess(self.stack.clone(), self.kind));
        match self.kind {
            _ if self.id.is_some() => Diff::default(),
            // Needs nothing, so it is made beside the bucket.
            AccessKind::Identity => Diff::create(create.during(Phase::Bucket)),
            // Waits for the bucket's mark, which is all that leads a later run to a control.
            AccessKind::Control => Diff::create(create),
        }
    }

    fn fill(&mut self, generated: &Generated) {
        fill(&mut self.id, generated.access_id(self.kind));
    }
}
