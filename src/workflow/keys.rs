//! The published keys of a stack that exists, for the commands that change nothing else.

use std::path::Path;

use super::Job;
use super::observe::{self, View};
use crate::base::error::{Error, Result};
use crate::base::keys::local::SigningKey;
use crate::base::keys::{Jwks, KeyChange, PublicKey, is_retired, local};
use crate::base::names::Issuer;
use crate::base::outcome::KeyEntry;
use crate::base::tags::Tagging;
use crate::base::{clock, join};
use crate::host::Home;
use crate::resource::object::{self, DOCUMENTS};
use crate::resource::{Phase, Plan, Resources, key_set};
use crate::spec::{State, Store};

pub async fn list(job: &Job) -> Result<()> {
    Published::open(job, &job.read_state()?).await?.show();
    job.journal.outcome().describes_keys = true;
    Ok(())
}

pub async fn add(job: &Job, public_key_file: &Path) -> Result<()> {
    let key = local::read_public(public_key_file)?;
    job.journal.expect_changes();
    let mut published = Published::open(job, &job.read_state()?).await?;
    published.add(&key).await.map(|()| published.show())
}

pub async fn remove(job: &Job, kids: &[String]) -> Result<()> {
    job.journal.expect_changes();
    let mut published = Published::open(job, &job.read_state()?).await?;
    published.remove(kids).await.map(|()| published.show())
}

pub struct Published<'a> {
    job: &'a Job,
    view: View,
    home: Home,
}

impl<'a> Published<'a> {
    pub async fn open(job: &'a Job, store: &Store) -> Result<Self> {
        let view = observe::open(job, store).await?;
        let (located, name) = (&view.observed.located, &job.stack.name);
        located.standing.obstacle(&located.bucket).map_or(Ok(()), Err)?;
        let Some(home) = located.home().filter(|_| located.standing.is_ours()) else {
            return Err(match located.in_service().filter(|issuer| located.host_of(issuer).is_none()) {
                Some(issuer) => {
                    Error::refused(format!("the roles of {name} trust {issuer}, whose documents are not in its bucket"))
                        .hint("name the stack that has the issuer; `credstrap list` shows the stacks")
                }
                None => Error::refused(format!("there is no bucket {}", located.bucket.name))
                    .hint("check --name; `credstrap list` shows the stacks"),
            });
        };
        // Writing the wrong one would report a revocation that did not happen.
        if located.in_service().is_none() && located.folders().count() > 1 {
            located.providers.values().try_for_each(|provider| provider.clone().known().map(drop))?;
        }
        DOCUMENTS.iter().try_for_each(|name| located.document(home.host.folder(), name).clone().known().map(drop))?;
        if located.damaged_keys(&home.host).is_some() {
            let message = format!("keys.json in {} is no key set", home.host.folder());
            return Err(
                Error::refused(message).hint("run create-all --keep-keys, with the cluster's key, to repair it")
            );
        }
        let published = Self { job, view, home };
        published.report();
        Ok(published)
    }

    pub fn issuer(&self) -> Result<Issuer> {
        let named = self.view.observed.located.named_in(self.home.host.folder());
        self.home.issuer.clone().or(named).ok_or_else(|| {
            Error::refused(format!("{} has no issuer yet", self.job.stack.name))
                .hint("run create-all --keep-keys to finish it")
        })
    }

    /// The recorded state, or one that names the issuer.
    pub fn state(&self) -> Result<State> {
        let mut state = self.view.recorded.clone();
        state.resources.bucket = Some(self.home.host.folder().bucket.name.clone());
        state.resources.provider = Some(self.view.aws.provider_arn(&self.issuer()?));
        Ok(state)
    }

    pub fn keys(&self) -> Jwks {
        self.view.observed.located.published(&self.home.host)
    }

    pub fn retired(&self) -> Result<Jwks> {
        self.view.observed.located.retired(&self.home.host)
    }

    pub async fn add(&mut self, key: &PublicKey) -> Result<()> {
        if self.retired()?.has_kid(&key.kid()) {
            return Err(is_retired(&key.kid()));
        }
        if self.keys().has(key) {
            self.job.journal.note(format!("The key {} is published already", key.kid()));
            return Ok(());
        }
        self.change(KeyChange { add: vec![key.clone()], ..KeyChange::default() }).await
    }

    pub async fn remove(&mut self, kids: &[String]) -> Result<()> {
        let (keys, retired) = (self.keys(), self.retired()?);
        // A mistyped kid must not look like a revocation.
        if let Some(unknown) = kids.iter().find(|kid| !keys.has_kid(kid) && !retired.has_kid(kid)) {
            return Err(Error::input(format!("no published or retired key has the kid {unknown}"))
                .hint(format!("the published keys are {}", join(keys.kids()))));
        }
        if !kids.iter().any(|kid| keys.has_kid(kid)) {
            self.job.journal.note("Nothing to remove: no such key is still published");
            return Ok(());
        }
        self.change(KeyChange { retire: kids.to_vec(), ..KeyChange::default() }).await
    }

    pub async fn change(&mut self, change: KeyChange) -> Result<()> {
        let (View { aws, memory, recorded, observed }, host) = (&mut self.view, &self.home.host);
        let mut list = Resources::default();
        let documents = observed.located.documents_of(host, Tagging::new(&recorded.name, &recorded.settings.tags));
        observed.located.add_key_resources(&mut list, documents, &change);
        let plan = Plan::new(memory, &list).await?;
        plan.approve(Vec::new(), &self.job.journal)?;
        for phase in [Phase::RetiredKeys, Phase::Documents] {
            plan.run(aws, phase).await?;
        }
        memory.forget();
        for name in [object::KEYS, object::RETIRED_KEYS] {
            observed
                .located
                .documents
                .insert((host.folder().clone(), name), object::read(memory, host.folder(), name).await?);
        }
        self.report();
        Ok(())
    }

    fn report(&self) {
        let (keys, object) = (self.keys(), self.view.observed.located.document(self.home.host.folder(), object::KEYS));
        // Key files that cannot be read are no reason to keep anyone from a revocation.
        let local = SigningKey::load(&self.job.output, None).unwrap_or_default().public().map(PublicKey::kid);
        let entry = |kid: String| {
            let (kind, bits) = keys.describe(&kid);
            let published_since =
                object.present().and_then(|it| key_set::published_since(it, &kid)).map(clock::rfc3339);
            KeyEntry { local: local.as_ref() == Some(&kid), kid, kind, bits, published_since }
        };
        let mut outcome = self.job.journal.outcome();
        outcome.issuer = self.issuer().ok();
        outcome.keys = Some(keys.kids().into_iter().map(entry).collect());
    }

    fn show(&self) {
        self.job.journal.outcome().shows_keys = true;
    }
}
