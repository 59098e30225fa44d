//! `list`: one line for each stack in some accounts.

use futures::future::join_all;

use super::accounts::Account;
use crate::inventory::{self, Depth, SurveyQuery};
use crate::system::Journal;
use credstrap_core::model::error::{Error, Result, keep};
use credstrap_core::model::inventory::Survey;
use credstrap_core::model::spec::Spec;
use credstrap_core::report::audit::{self, Findings};
use credstrap_core::report::finding::Concern;
use credstrap_core::report::outcome::Report;
use credstrap_core::report::stack_entry::StackEntry;

/// `specs` has one entry for each account.
pub async fn run(specs: Vec<Spec>, journal: &Journal) -> Result<()> {
    let mut problems = Vec::new();
    let accounts = Account::connect_all(specs, journal, &mut problems).await;
    let surveys = join_all(
        accounts
            .iter()
            .map(|account| Box::pin(survey(account, journal))),
    )
    .await;
    let mut stacks: Option<Vec<_>> = None;
    for survey in surveys {
        let Some(survey) = keep(&mut problems, survey.map(Some)) else {
            continue;
        };
        let entries = survey
            .stacks
            .iter()
            .map(|stack| StackEntry::of(&stack.located()));
        stacks.get_or_insert_default().extend(entries);
        problems.extend(survey.failures.into_iter().map(|(_, error)| error));
    }
    stacks
        .into_iter()
        .for_each(|stacks| journal.report(Report::List { stacks }));
    Error::all(problems)
}

/// It warns of what it cannot see, and of issuers that others could claim.
async fn survey(Account { aws, spec }: &Account, journal: &Journal) -> Result<Survey> {
    let only = spec.inputs.name.as_ref();
    let query = SurveyQuery {
        is_chosen: &|name| only.is_none_or(|only| only == name),
        depth: Depth::Logins,
        is_internal: &|_| spec.settings.internal,
        includes_strays: only.is_none(),
        account_accesses: None,
    };
    let survey = inventory::survey(aws, &query).await?;
    let mut gaps: Vec<_> = survey
        .stacks
        .iter()
        .flat_map(|stack| stack.located().failed_reads())
        .chain(survey.gaps.clone())
        .collect();
    let mut permissions = std::collections::BTreeSet::new();
    gaps.retain(|gap| permissions.insert(gap.in_short()));
    gaps.iter()
        .for_each(|gap| journal.warn(format!("the list may be incomplete: {gap}")));
    let mut claims = Findings::new(&aws.account, &aws.region, spec.access());
    audit::check_claims(&mut claims, &survey);
    claims
        .sorted()
        .iter()
        .filter(|it| it.id == Concern::IssuerClaimable)
        .for_each(|finding| journal.warn(finding));
    Ok(survey)
}
