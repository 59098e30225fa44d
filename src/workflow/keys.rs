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
use crate::host::{self, Home, Host};
use crate::resource::object::{self, DOCUMENTS, Object};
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
        // An issuer that others are yet to publish has no provider.
        let url = job.spec.applied_to(&view.recorded.settings).issuer_url.filter(|_| !located.elsewhere.is_empty());
        let begun = url
            .filter(|_| located.in_service().is_none())
            .map(|url| Home { issuer: Some(url.issuer()), host: Host::Elsewhere });
        let home = begun.or(located.home());
        located.obstacle(home.as_ref().map(|home| &home.host)).map_or(Ok(()), Err)?;
        let Some(home) = home.filter(|home| !home.host.is_own() || located.standing.is_ours()) else {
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
        DOCUMENTS.iter().try_for_each(|name| located.document_at(&home.host, name).clone().known().map(drop))?;
        if located.damaged_keys(&home.host).is_some() {
            let message = format!("the keys.json of {name} is no key set");
            return Err(
                Error::refused(message).hint("run create-all --keep-keys, with the cluster's key, to repair it")
            );
        }
        let published = Self { job, view, home };
        published.report();
        Ok(published)
    }

    pub fn issuer(&self) -> Result<Issuer> {
        let named = self.view.observed.located.named_at(&self.home.host);
        self.home.issuer.clone().or(named).ok_or_else(|| {
            Error::refused(format!("{} has no issuer yet", self.job.stack.name))
                .hint("run create-all --keep-keys to finish it")
        })
    }

    /// The recorded state, or one that names the issuer.
    pub fn state(&self) -> Result<State> {
        let mut state = self.view.recorded.clone();
        state.resources.bucket = self.home.host.folder().filter(|it| it.bucket.is_own).map(|it| it.bucket.name.clone());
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
        let (job, issuer, has_keys) = (self.job, self.issuer(), !self.keys().kids().is_empty());
        let (View { aws, memory, recorded, observed }, host) = (&mut self.view, &self.home.host);
        let (located, mut list) = (&mut observed.located, Resources::default());
        match host.folder() {
            Some(folder) => {
                let documents =
                    located.documents_of(host, folder, Tagging::new(&recorded.name, &recorded.settings.tags));
                located.add_key_resources(&mut list, documents, &change);
            }
            None if !has_keys => {
                return Err(Error::refused(format!(
                    "neither {} nor the output directory shows the issuer's keys",
                    issuer?
                ))
                .hint(format!("put its keys.json into {}/, so that no key is dropped", host::DIRECTORY)));
            }
            None => host::issuer_files(located, &issuer.clone()?, &change, &job.output)
                .into_iter()
                .for_each(|file| list.add(file)),
        }
        let plan = Plan::new(memory, &list).await?;
        plan.approve(Vec::new(), &job.journal)?;
        for phase in [Phase::RetiredKeys, Phase::Documents] {
            plan.run(aws, phase).await?;
        }
        memory.forget();
        for name in [object::KEYS, object::RETIRED_KEYS] {
            match host.folder() {
                Some(folder) => {
                    drop(located.documents.insert((folder.clone(), name), object::read(memory, folder, name).await?))
                }
                None => {
                    let body = std::fs::read(job.output.join(host::DIRECTORY).join(name)).ok();
                    located.elsewhere.insert(name, body.map(|body| Object { body, ..Object::default() }).into());
                }
            }
        }
        if host.folder().is_none() && !change.rewrites {
            let directory = job.output.join(host::DIRECTORY);
            job.journal.warn(format!(
                "nothing has changed for logins yet: the files in {}/ still have to be published",
                directory.display()
            ));
        }
        self.report();
        Ok(())
    }

    fn report(&self) {
        let (keys, object) = (self.keys(), self.view.observed.located.document_at(&self.home.host, object::KEYS));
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
