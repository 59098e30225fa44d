//! The logins of the cluster's pods, as `diagnose` sees them.

use super::{Verification, behind, failed, passed, skipped};
use crate::model::error::Result;
use crate::model::join;
use crate::planner::Desired;
use crate::report::diagnosis::{Diagnosis, Verdict};

impl Verification {
    /// Whether the pods are worth reading. If not, their check is skipped.
    pub fn reaches_the_pods(&mut self) -> bool {
        let Some(link) = self.broken_links.first() else {
            return true;
        };
        self.add("pods", behind(link), None);
        false
    }

    /// The third round.
    pub fn add_pods(&mut self, desired: &Desired, diagnoses: Result<Vec<Diagnosis>>) {
        match diagnoses {
            Ok(all) => all.iter().for_each(|diagnosis| {
                self.add_diagnosis(diagnosis, is_the_stacks(diagnosis, desired))
            }),
            Err(problem) => self.add("pods", problem.into(), None),
        }
    }

    fn add_diagnosis(&mut self, diagnosis: &Diagnosis, is_ours: bool) {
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
        match diagnosis.status {
            Verdict::Failed if is_ours => self.add(
                name,
                failed(
                    problem,
                    &diagnosis.remedy.clone().unwrap_or_default().text(),
                ),
                None,
            ),
            Verdict::Failed => self.warnings.push(
                format!("{service_account}, whose role is not the stack's: {problem}").into(),
            ),
            // The role's own checks cover an account without pods.
            _ if !is_ours || pods.is_empty() => {}
            Verdict::Unknown => self.add(name, skipped(detail), None),
            Verdict::Passed => self.add(name, passed(subject), None),
        }
    }
}

/// A mistyped annotation names none of the stack's roles, but its service account has one.
fn is_the_stacks(diagnosis: &Diagnosis, desired: &Desired) -> bool {
    let subject = diagnosis.service_account.subject();
    desired.all_roles().any(|role| {
        diagnosis.role_arn.as_deref() == Some(&**role.arn()) || role.subjects().contains(&subject)
    })
}
