//! Where AWS differs from a stack file.

use super::Report;
use crate::aws::Reach;
use crate::commands::{Job, observe};
use crate::model::change::Action;
use crate::model::error::{Error, Kind, Result};
use crate::model::spec::Spec;
use crate::model::{join, shell_word};
use crate::planner::resource::Role;
use crate::planner::{Goal, Step, Switches, resolve};
use crate::report::finding::Concern;
use crate::system::Journal;

/// Fails only for a file that cannot be used. Returns the roles as the file wants them.
pub async fn check(report: &Report<'_>, file: &Spec) -> Result<Vec<Role>> {
    // Without its requests, a file still says how everything else should be.
    let goal = if file.inputs.requests.is_empty() { Goal::Verify } else { Goal::Everything };
    let switches = Switches { aws_only: true, ..Switches::default() };
    let job = Job::new(file.clone(), goal, switches, &Journal::new(|_| ())).await?;
    Error::all(job.problems())?;
    if file.inputs.profile == report.spec.inputs.profile {
        job.shared_reads.set(Some(report.aws.reaching(Reach::ManyStacks)));
    }
    let (report, path) = (report.about(&job.wanted.stack), shell_word(file.file.clone().unwrap_or_default()));
    let profile = file.inputs.profile.as_ref().map(|it| format!(" --profile {}", shell_word(it))).unwrap_or_default();
    let look = async {
        let mut view = observe::open(&job, &job.read_state()?).await?;
        let desired = resolve(&job.wanted, &view.inventory);
        Ok((view.compare(&job.wanted, &desired).await?, desired))
    };
    let Ok((steps, desired)) = Box::pin(look).await.map_err(|error: Error| report.failed(&path, &error)) else {
        return Ok(Vec::new());
    };
    let faults = steps.iter().flat_map(Step::faults).chain(desired.problems.iter().cloned());
    for fault in faults {
        match fault.kind {
            Kind::Denied => report.failed(&path, &fault),
            _ => report.add(
                Concern::Drift,
                &path,
                fault.with_remedy(),
                format!("credstrap plan -f {path}{profile} --aws-only"),
            ),
        }
    }
    for step in steps.iter().filter(|step| step.is_shown()) {
        let (resource, details) = (&step.change.resource, join(&step.change.details));
        if !step.diff.unreadable.is_empty() {
            report.add(Concern::Unreadable, resource, details, "credstrap permissions --audit".into());
        } else if step.is_drift() {
            let detail = if step.change.action == Action::Create {
                "it is missing".into()
            } else {
                format!("{path} needs: {details}")
            };
            report.add(Concern::Drift, resource, detail, format!("credstrap create-all -f {path}{profile}"));
        }
    }
    Ok(desired.own_roles().cloned().collect())
}
