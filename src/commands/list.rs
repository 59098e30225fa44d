//! `list`: one line for each stack in the account.

use super::job;
use crate::aws::{Aws, Reach};
use crate::inventory::{self, Depth, SurveyQuery};
use crate::model::error::{Error, Result};
use crate::model::spec::Spec;
use crate::report::audit::{self, Findings};
use crate::report::finding::Concern;
use crate::report::stack_entry::StackEntry;
use crate::system::Journal;

pub async fn run(spec: &Spec, journal: &Journal) -> Result<()> {
    let (region, only) = (
        job::region(spec, job::name(spec).ok().as_ref(), journal).await?,
        spec.inputs.name.as_ref(),
    );
    let aws = Aws::connect(&spec.login(&region), journal)
        .await?
        .reaching(Reach::Overview);
    spec.check_account(&aws.account)?;
    let query = SurveyQuery {
        is_chosen: &|name| only.is_none_or(|only| only == name),
        depth: Depth::Logins,
        is_internal: &|_| spec.settings.internal,
        includes_strays: only.is_none(),
    };
    let survey = inventory::survey(&aws, &query).await?;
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
    let mut claims = Findings::new(&aws.account, &aws.region, spec.inputs.profile.as_deref());
    audit::check_claims(&mut claims, &survey);
    claims
        .sorted()
        .iter()
        .filter(|it| it.id == Concern::IssuerClaimable)
        .for_each(|finding| journal.warn(finding));
    journal.outcome().stacks = Some(
        survey
            .stacks
            .iter()
            .map(|stack| StackEntry::of(&stack.located()))
            .collect(),
    );
    Error::all(survey.failures.into_iter().map(|(_, error)| error))
}
