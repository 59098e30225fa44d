//! Clears away the stacks of self-tests that were killed. That is no check, so a failure only warns.

use futures::future::join_all;

use super::subject;
use crate::aws::{Aws, Reach};
use crate::driver::throwaway::Workspace;
use crate::inventory::{self, Depth, SurveyQuery};
use crate::system::Journal;
use credstrap_core::model::error::Result;
use credstrap_core::model::names::{Stack, StackName};
use credstrap_core::model::spec::Spec;
use credstrap_core::model::{Message, ShellLine};
use credstrap_core::planner::throwaway;
use credstrap_core::shell;

/// This machine knows which of its own runs are dead. Another machine's stack goes by its age.
pub async fn clear(given: &Spec, aws: &Aws, own: &Stack) {
    let journal = &aws.journal;
    let local = Workspace::abandoned(&aws.account);
    let mut known = Vec::from_iter(local.iter().map(|it| it.stack.name.clone()));
    known.extend(
        [own.name.clone()]
            .into_iter()
            .chain(given.inputs.name.clone()),
    );
    let elsewhere = abandoned_elsewhere(given, aws, &known)
        .await
        .unwrap_or_else(|error| {
            journal.warn(format!(
                "the stacks of earlier self-tests cannot be looked for: {error}"
            ));
            Vec::new()
        });
    let all = local
        .into_iter()
        .map(|it| (it.stack.clone(), Some(it)))
        .chain(elsewhere.into_iter().map(|stack| (stack, None)));
    join_all(all.map(|(stack, workspace)| remove(given, stack, workspace, journal))).await;
}

async fn abandoned_elsewhere(given: &Spec, aws: &Aws, known: &[StackName]) -> Result<Vec<Stack>> {
    let query = SurveyQuery {
        is_chosen: &|name| throwaway::is_throwaway(name) && !known.contains(name),
        depth: Depth::Parts,
        is_internal: &|_| true,
        includes_strays: false,
        account_accesses: None,
    };
    let survey = inventory::survey(&aws.reaching(Reach::Overview), &query).await?;
    let (old, young): (Vec<_>, Vec<_>) = survey
        .stacks
        .iter()
        .partition(|it| throwaway::is_abandoned(&it.located()));
    for stack in young.iter().map(|it| &it.stack) {
        let lead = format!(
            "Another self-test may still be at work on {}. If none is, run",
            stack.name
        );
        aws.journal
            .advise(Message::new(lead).item(delete_command(stack, given)));
    }
    Ok(old.iter().map(|it| it.stack.clone()).collect())
}

async fn remove(given: &Spec, stack: Stack, workspace: Option<Workspace>, journal: &Journal) {
    let output = workspace.as_ref().map(|it| it.path.as_path());
    let spec = throwaway::bare_spec(given, stack.name.clone(), stack.region.clone(), output);
    let removal = async {
        subject::delete(spec, journal).await?;
        workspace.map_or(Ok(()), Workspace::remove)
    };
    match journal
        .stage(&format!("Clearing away {}", stack.name), removal)
        .await
    {
        Ok(()) => journal.note(format!(
            "Cleared away {}, which an earlier self-test had left",
            stack.name
        )),
        Err(error) => journal.warn(error.with_remedy().line(way_to_delete(&stack, given))),
    }
}

pub fn way_to_delete(stack: &Stack, given: &Spec) -> Message {
    let lead = format!(
        "{} is left. The next self-test clears it away, and so does",
        stack.name
    );
    Message::new(lead).item(delete_command(stack, given))
}

fn delete_command(stack: &Stack, given: &Spec) -> ShellLine {
    shell!(
        "credstrap delete --name {} --region {}",
        stack.name,
        stack.region
    )
    .and(given.access().as_flags())
}
