//! The annotation that gives a live service account its role.

use super::Converge;
use crate::model::change::{Detail, Place};
use crate::model::inventory::Inventory;
use crate::model::names::{RoleArn, ServiceAccount};
use crate::model::{Fact, manifests};
use crate::planner::{ClusterEdit, Diff, Edit, Phase, Write};

#[derive(Clone)]
pub struct Annotation {
    pub account: ServiceAccount,
    pub role: RoleArn,
    /// The role is to go, and so is an annotation that names it.
    pub is_leaving: bool,
}

impl Annotation {
    /// It is not made: Helm would refuse to install the chart that has it.
    fn missing_account(&self) -> Diff {
        let label = self.label();
        let file = manifests::service_account_file(&self.account);
        let warning = format!(
            "the cluster has no {label} to annotate; apply {file}, or run this again once it exists"
        );
        Diff {
            warnings: vec![warning],
            ..Diff::hidden()
        }
    }
}

impl Converge for Annotation {
    fn phase(&self) -> Phase {
        Phase::Manifests
    }

    fn label(&self) -> String {
        format!("ServiceAccount {}", self.account)
    }

    fn diff(&self, inventory: &Inventory) -> Diff {
        let named = match inventory
            .cluster
            .annotations
            .get(&self.account)
            .unwrap_or(const { &Fact::NOT_ASKED })
        {
            Fact::Present(annotations) => annotations.role.as_ref(),
            Fact::Absent if self.is_leaving => None,
            Fact::Absent => return self.missing_account(),
            Fact::Unknown(read) => return Diff::fault(read),
        };
        let lost = named.map(|arn| Detail::loss(format!("role {arn}")));
        let names_it = named.is_some_and(|arn| *arn == *self.role);
        let details = match (self.is_leaving, names_it) {
            (true, true) => Vec::from_iter(lost),
            (false, false) => [Detail::gain(format!("role {}", self.role))]
                .into_iter()
                .chain(lost)
                .collect(),
            _ => Vec::new(),
        };
        let role = (!self.is_leaving).then(|| self.role.clone());
        let edit = Edit::Cluster(Box::new(ClusterEdit::Annotate(self.account.clone(), role)));
        Diff::default().updating(Write::new(edit).details(details))
    }

    fn place(&self) -> Place {
        Place::Cluster
    }
}
