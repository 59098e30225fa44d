//! Reaching several accounts at once.

use futures::future::join_all;

use crate::aws::{Aws, Reach, SignIn};
use crate::driver::job;
use crate::system::Journal;
use credstrap_core::model::error::{Error, Result, keep};
use credstrap_core::model::spec::Spec;

/// An account, and the options that reach it.
pub struct Account {
    pub aws: Aws,
    pub spec: Spec,
}

impl Account {
    pub async fn connect(spec: Spec, journal: &Journal) -> Result<Self> {
        // Any region of a partition shows all its stacks.
        let region = job::named_region(&spec, job::name(&spec).ok().as_ref(), journal)
            .await?
            .unwrap_or_default();
        let aws = Aws::connect(&SignIn::of(&spec, &region), journal)
            .await?
            .reaching(Reach::Overview);
        spec.check_account(&aws.account)?;
        Ok(Self { aws, spec })
    }

    /// Each account once. Credentials that do not work are a problem, and stop no other account.
    pub async fn connect_all(
        specs: Vec<Spec>,
        journal: &Journal,
        problems: &mut Vec<Error>,
    ) -> Vec<Self> {
        let mut accounts: Vec<Self> = Vec::new();
        for connected in join_all(specs.into_iter().map(|spec| Self::connect(spec, journal))).await
        {
            let is_new = |new: &Self| {
                accounts
                    .iter()
                    .all(|old| old.aws.account != new.aws.account)
            };
            accounts.extend(keep(problems, connected.map(Some)).filter(is_new));
        }
        accounts
    }
}
