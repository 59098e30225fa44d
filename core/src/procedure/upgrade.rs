//! `set-upgradeable-to`: the annotation that lets a cluster with manually managed credentials
//! upgrade.

use super::cluster_target::{self, ClusterTarget};
use super::{Asked, Decision, Facts, Next, Procedure, Tasks};
use crate::model::cluster::Version;
use crate::model::refusal::Refusal;
use crate::planner::Blueprint;
use crate::planner::resource::InCluster;

pub struct SetUpgradeableTo {
    pub target: ClusterTarget,
    pub version: Version,
}

impl Procedure for SetUpgradeableTo {
    fn tasks(&self) -> Tasks<Self> {
        Tasks::new().then(Self::annotate).then(Self::tell)
    }
}

impl SetUpgradeableTo {
    fn annotate(&mut self, facts: &Facts) -> Decision {
        let issuers = self.target.check(facts)?;
        let current = current_version(facts)?;
        if self.version <= current {
            let problem = format!(
                "{} is not above the cluster's version, {current}",
                self.version
            );
            return Err(Refusal::OutOfOrder
                .because(problem)
                .hint("name the version that you are upgrading to")
                .into());
        }
        let next = Next::write(Blueprint::in_cluster([InCluster::UpgradeableTo(
            self.version,
        )]));
        Ok(if issuers.is_empty() {
            next.note(cluster_target::unchecked(facts))
        } else {
            next
        })
    }

    fn tell(&mut self, facts: &Facts) -> Decision {
        let current = current_version(facts)?;
        Ok(Next::pass().note(format!(
            "The cluster, now at {current}, is marked as upgradeable to {}",
            self.version
        )))
    }
}

fn current_version(facts: &Facts) -> Asked<Version> {
    let problem =
        Refusal::OutOfOrder.because("the ClusterVersion's history has no Completed version");
    Ok(facts
        .cluster()
        .version()?
        .ok_or(problem.hint("wait for the installation to finish"))?)
}
