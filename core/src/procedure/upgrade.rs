//! `set-upgradeable-to`: the annotation that lets a cluster with manually managed credentials
//! upgrade.

use super::cluster_target::{self, ClusterTarget};
use super::{Asked, Decision, Facts, Next, Procedure, Tasks, Topic};
use crate::model::Fact;
use crate::model::cluster::Version;
use crate::model::names::Issuer;
use crate::model::refusal::Refusal;
use crate::planner::Blueprint;
use crate::planner::resource::InCluster;

pub struct SetUpgradeableTo {
    pub target: ClusterTarget,
    pub version: Version,
}

impl Procedure for SetUpgradeableTo {
    fn tasks(&self) -> Tasks<Self> {
        Tasks::new()
            .then(Self::check_the_roles)
            .then(Self::annotate)
            .then(Self::tell)
    }
}

impl SetUpgradeableTo {
    /// The annotation says that the roles are ready, so they have to be of that release or a later one.
    fn check_the_roles(&mut self, facts: &Facts) -> Decision {
        self.target.check(facts)?;
        let Some(issuer) = facts
            .cluster()
            .issuer()?
            .and_then(|text| text.parse::<Issuer>().ok())
        else {
            return Ok(Next::pass());
        };
        let mut next = Next::pass();
        let marked = match facts
            .with(Topic::Provider(issuer.clone()))?
            .provider(&issuer)
        {
            Fact::Present(live) => live.release(),
            unseen => {
                let mut states = self
                    .target
                    .states
                    .iter()
                    .filter(|it| cluster_target::issuers_of(it).contains(&issuer));
                let recorded = states.find_map(|state| state.release.clone());
                if recorded.is_none() {
                    let why = unseen.unknown().map_or(
                        "this account has no provider for it".into(),
                        ToString::to_string,
                    );
                    next = next.warn(format!(
                        "the release that the roles of {issuer} are made for is not checked: {why}"
                    ));
                }
                recorded
            }
        };
        match marked.filter(|release| self.version > Version::from(release)) {
            Some(release) => {
                let problem = format!(
                    "the roles are made for {release}, and so are not ready for {}",
                    self.version
                );
                let hint = "first run create-all with the new release's --release-image";
                Err(Refusal::OutOfOrder.because(problem).hint(hint).into())
            }
            None => Ok(next),
        }
    }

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
