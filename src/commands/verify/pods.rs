//! The logins of the cluster's pods, as `diagnose` sees them.

use super::{Tokens, Verifier, behind, failed, passed, skipped};
use crate::commands::diagnose;
use crate::inventory;
use crate::platform::cluster::Cluster;
use credstrap_core::model::cluster::Scope;
use credstrap_core::model::error::Result;
use credstrap_core::model::join;
use credstrap_core::report::diagnosis::{self, Diagnosis};

impl Verifier<'_> {
    pub(super) async fn pods(&self) {
        let Tokens::Cluster(cluster) = self.tokens else {
            return;
        };
        let broken_link = self.broken_links.borrow().first().cloned();
        if let Some(link) = broken_link {
            return self.check("pods", behind(&link));
        }
        match self.diagnoses(cluster).await {
            Ok(all) => all.iter().for_each(|diagnosis| self.tell(diagnosis)),
            Err(problem) => self.check("pods", problem.into()),
        }
    }

    async fn diagnoses(&self, cluster: &Cluster) -> Result<Vec<Diagnosis>> {
        let facts = inventory::cluster::read(cluster, &Scope::Cluster).await?;
        facts.pods.known()?;
        diagnose::with_credentials(cluster, &facts.ways(), self.aws).await
    }

    fn tell(&self, diagnosis: &Diagnosis) {
        let Diagnosis {
            service_account,
            pods,
            detail,
            ..
        } = diagnosis;
        let name = format!("pods of {service_account}");
        let subject = if pods.is_empty() {
            "a new pod".into()
        } else {
            join(pods)
        };
        let problem = format!(
            "{subject} cannot log in ({}): {detail}",
            diagnosis.cause.unwrap_or_default()
        );
        match (diagnosis.status, self.is_the_stacks(diagnosis)) {
            (diagnosis::Verdict::Failed, true) => {
                self.check(
                    name,
                    failed(
                        problem,
                        &diagnosis.remedy.clone().unwrap_or_default().text(),
                    ),
                );
            }
            (diagnosis::Verdict::Failed, false) => {
                self.job.journal.warn(format!(
                    "{service_account}, whose role is not the stack's: {problem}"
                ));
            }
            // The role's own checks cover an account without pods.
            (_, is_ours) if !is_ours || pods.is_empty() => {}
            (diagnosis::Verdict::Unknown, _) => self.check(name, skipped(detail)),
            (diagnosis::Verdict::Passed, _) => self.check(name, passed(subject)),
        }
    }

    /// A mistyped annotation names none of the stack's roles, but its service account has one.
    fn is_the_stacks(&self, diagnosis: &Diagnosis) -> bool {
        let subject = diagnosis.service_account.subject();
        self.desired.all_roles().any(|role| {
            diagnosis.role_arn.as_deref() == Some(&**role.arn())
                || role.subjects().contains(&subject)
        })
    }
}
