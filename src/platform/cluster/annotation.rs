//! The annotation that gives a live service account its role.

use k8s_openapi::api::core::v1 as core;
use kube::api::{Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::json;

use super::Cluster;
use crate::aws::Aws;
use crate::model::change::Place;
use crate::model::error::Result;
use crate::model::manifests::{self, ROLE_ANNOTATION};
use crate::model::names::{RoleArn, ServiceAccount};
use crate::resource::{Attempt, Diff, Phase, Resource, Write};

pub struct Annotation {
    pub cluster: Cluster,
    pub account: ServiceAccount,
    pub role: RoleArn,
    /// The role is to go, and so is an annotation that names it.
    pub is_leaving: bool,
}

impl Annotation {
    fn api(&self) -> Api<core::ServiceAccount> {
        Api::namespaced(self.cluster.client.clone(), &self.account.namespace)
    }
}

impl Resource for Annotation {
    type Live = Option<core::ServiceAccount>;
    type Edit = ();
    const PHASE: Phase = Phase::Manifests;
    const PLACE: Place = Place::Cluster;

    fn label(&self) -> String {
        format!("ServiceAccount {}", self.account)
    }

    async fn observe(&self, _: &Aws) -> Result<Self::Live> {
        self.api().get_opt(&self.account.name).await.map_err(self.cluster.failed(&format!("read the {}", self.label())))
    }

    /// A missing account is not made: Helm would refuse to install the chart that has it.
    fn diff(&self, live: &Self::Live) -> Diff<()> {
        let named = live.as_ref().and_then(|it| it.annotations().get(ROLE_ANNOTATION));
        let (lost, is_ours) = (named.map(|arn| format!("- role {arn}")), named.is_some_and(|arn| *arn == *self.role));
        let details = match (live, self.is_leaving) {
            (None, false) => {
                let file = manifests::service_account_file(&self.account);
                let warning = format!(
                    "the cluster has no {} to annotate; apply {file}, or run this again once it exists",
                    self.label()
                );
                return Diff { warnings: vec![warning], ..Diff::hidden() };
            }
            (_, true) => Vec::from_iter(lost.filter(|_| is_ours)),
            _ if is_ours => Vec::new(),
            _ => [format!("+ role {}", self.role)].into_iter().chain(lost).collect(),
        };
        Diff::default().updating(Write::new("", ()).details(details))
    }

    async fn write(&self, _: Attempt<'_, Self>) -> Result<()> {
        let patch = Patch::Merge(
            json!({"metadata": {"annotations": {ROLE_ANNOTATION: (!self.is_leaving).then_some(&self.role)}}}),
        );
        let patched = self.api().patch(&self.account.name, &PatchParams::default(), &patch).await;
        patched.map(drop).map_err(self.cluster.failed(&format!("annotate the {}", self.label())))
    }
}
