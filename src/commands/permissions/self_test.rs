//! What `self-test` needs: the whole life of any throwaway stack, and a way to find earlier ones.

use super::stack::{self, Purpose};
use crate::driver::{Job, job};
use crate::resource::{allow, anything};
use crate::system::Journal;
use credstrap_core::model::error::Result;
use credstrap_core::model::names::AccessKind;
use credstrap_core::model::spec::{Spec, Workload};
use credstrap_core::planner::{Goal, Switches, throwaway};

pub async fn print(given: &Spec, journal: &Journal) -> Result<()> {
    let region = job::named_region(given, job::name(given).ok().as_ref(), journal)
        .await?
        .ok_or_else(job::no_region)?;
    let name = throwaway::name(0);
    let spec = throwaway::with_settings_of(
        given,
        throwaway::bare_spec(given, name.clone(), region, None),
    );
    let mut specs = vec![spec.clone()];
    if spec.settings.private && spec.settings.origin_access.is_none() {
        // A run goes on with a control where the organisation shuts identities out.
        let mut with_a_control = spec;
        with_a_control.settings.origin_access = Some(AccessKind::Control);
        specs.push(with_a_control);
    }
    let mut needed = vec![allow("FindBuckets", "s3", "ListAllMyBuckets", anything())];
    for spec in specs {
        let job = Job::new(spec, Goal::Other, Switches::default(), journal).await?;
        needed.extend(stack::needed(job, Workload::default(), Purpose::WholeLife)?);
    }
    let for_any_name = |arn: &str| arn.replace(&*name, &format!("{}*", throwaway::PREFIX));
    super::show(
        needed.into_iter().map(|it| it.on(for_any_name)).collect(),
        &[],
        journal,
    );
    Ok(())
}
