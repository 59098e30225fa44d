//! The throwaway stack, and the ordinary commands on it.

use std::time::Instant;

use crate::aws::Aws;
use crate::commands::converge;
use crate::driver::throwaway::Workspace;
use crate::driver::{Job, deletion};
use crate::inventory::trials::{self, TokenSources};
use crate::system::Journal;
use credstrap_core::model::Fact;
use credstrap_core::model::change::{Change, Place};
use credstrap_core::model::entries::RoleEntry;
use credstrap_core::model::error::{Error, Result};
use credstrap_core::model::keys::PrivateKey;
use credstrap_core::model::keys::local::SigningKey;
use credstrap_core::model::login::{Expectation, LoginTry, Proof, SampleLogin, Trial};
use credstrap_core::model::names::Issuer;
use credstrap_core::model::spec::Spec;
use credstrap_core::planner::{Goal, Switches, throwaway};

pub struct Subject {
    pub aws: Aws,
    pub spec: Spec,
    pub key: PrivateKey,
    pub request_count: usize,
    /// These two are as the latest `create-all` has reported them.
    issuer: Option<Issuer>,
    roles: Vec<RoleEntry>,
    pub second_key: Option<PrivateKey>,
    pub second_key_removed_at: Option<Instant>,
}

impl Subject {
    pub fn new(given: &Spec, workspace: &Workspace, key: PrivateKey, aws: Aws) -> Self {
        let stack = workspace.stack.clone();
        let spec = throwaway::bare_spec(given, stack.name, stack.region, Some(&workspace.path));
        Self {
            aws,
            spec: throwaway::with_settings_of(given, spec),
            key,
            request_count: 2,
            issuer: None,
            roles: Vec::new(),
            second_key: None,
            second_key_removed_at: None,
        }
    }

    /// As a command would have it, but with the key and the requests from memory.
    pub async fn job(&self, goal: Goal) -> Result<Job> {
        let mut job = job_for(self.spec.clone(), goal, &self.aws.journal).await?;
        job.wanted.local_key = SigningKey::Pair(self.key.clone());
        if goal != Goal::Other {
            job.wanted.key = job.wanted.local_key.clone();
            job.wanted.requests = Some(throwaway::requests(self.request_count));
        }
        Ok(job)
    }

    /// Runs `create-all`, and returns what it has written to AWS.
    pub async fn create(&mut self) -> Result<Vec<Change>> {
        let job = self.job(Goal::Everything).await?;
        let journal = job.journal.clone();
        Box::pin(converge::run(job)).await?;
        let mut outcome = journal.outcome();
        self.issuer = outcome.stack.issuer.take();
        self.roles = outcome.stack.roles.take().unwrap_or_default();
        let changes = outcome.log.changes.take().unwrap_or_default();
        Ok(changes
            .into_iter()
            .filter(|change| change.writes() && change.scope == Place::Aws)
            .collect())
    }

    pub fn issuer(&self) -> Result<Issuer> {
        self.issuer.clone().ok_or_else(Error::undescribed)
    }

    /// The login of a service account to the role of the request with this index.
    pub fn login_of(&self, account: &str, request: usize) -> Result<SampleLogin> {
        let role = self.roles.get(request).ok_or_else(Error::undescribed)?;
        Ok(SampleLogin {
            role: role.arn.clone(),
            subject: role.secret.subject(account),
            audience: self.spec.settings.platform().audience().into(),
        })
    }

    /// Tries the first role's own login with this key.
    pub fn usual_try(&self, key: &PrivateKey, expects: Expectation) -> Result<LoginTry> {
        Ok(self
            .login_of(throwaway::SERVICE_ACCOUNT, 0)?
            .signed(key, &self.issuer()?, expects))
    }

    pub async fn trial(&self, tried: &LoginTry) -> Result<Trial> {
        match trials::make(&self.aws, TokenSources::NONE, tried)
            .await
            .into_known()?
        {
            Some(Trial::NotMade(read)) => Err(read.into()),
            trial => trial.ok_or_else(Error::undescribed),
        }
    }

    /// Fails unless this key logs in to the first role.
    pub async fn log_in(&self, key: &PrivateKey, expects: Expectation) -> Result<()> {
        let tried = self.usual_try(key, expects)?;
        let trial = Fact::Present(self.trial(&tried).await?);
        match Proof::of([(&tried, &trial)]) {
            Proof::Refused(rejection) => {
                Err(rejection.error(&tried.role, &self.issuer()?, "Then test again"))
            }
            _ => Ok(()),
        }
    }
}

async fn job_for(spec: Spec, goal: Goal, journal: &Journal) -> Result<Job> {
    let switches = Switches {
        is_throwaway: true,
        ..Switches::default()
    };
    Job::new(spec, goal, switches, &journal.apart()).await
}

/// Runs `delete` on a throwaway stack, and returns how many resources that took.
pub async fn delete(spec: Spec, journal: &Journal) -> Result<usize> {
    let job = job_for(spec, Goal::Other, journal).await?;
    Box::pin(deletion::run(&job, deletion::Mode::Confirmed)).await?;
    let outcome = job.journal.outcome();
    Ok(outcome
        .log
        .changes
        .iter()
        .flatten()
        .filter(|change| change.scope == Place::Aws)
        .count())
}
