//! The published keys of a stack that exists, for the commands that change nothing else.

use super::Job;
use super::observe::{self, View};
use crate::config::Store;
use crate::inventory::Reader;
use crate::model::documents::{self, DOCUMENTS, KEYS};
use crate::model::error::{Error, Result};
use crate::model::host::{DIRECTORY, Host, Location};
use crate::model::keys::{Jwks, KeyChange, PublicKey, is_retired};
use crate::model::names::Issuer;
use crate::model::spec::State;
use crate::model::tags::Tagging;
use crate::model::{Late, join, time};
use crate::report::outcome::KeyEntry;
use crate::resource::{Phase, Plan, Resources};
use crate::system::key_files;

pub async fn list(job: &Job) -> Result<()> {
    Published::open(job, &job.read_state()?).await?.show();
    job.journal.outcome().describes_keys = true;
    Ok(())
}

/// Publishes the job's keys.
pub async fn add(job: &Job) -> Result<()> {
    job.journal.expect_changes();
    let mut published = Published::open(job, &job.read_state()?).await?;
    job.check_is_the_issuers_cluster(&published.keys(), &published.issuers()?)?;
    published.add(job.key.all_public()).await.map(|()| published.show())
}

pub async fn remove(job: &Job, kids: &[String]) -> Result<()> {
    job.journal.expect_changes();
    let mut published = Published::open(job, &job.read_state()?).await?;
    published.remove(kids).await.map(|()| published.show())
}

pub struct Published<'a> {
    job: &'a Job,
    view: View,
    location: Location,
}

impl<'a> Published<'a> {
    pub async fn open(job: &'a Job, store: &Store) -> Result<Self> {
        let view = observe::open(job, store).await?;
        let (located, name) = (&view.inventory.located(), &job.stack.name);
        // An issuer that others are yet to publish has no provider.
        let url =
            job.spec.applied_to(&view.inventory.state.settings).issuer_url.filter(|_| !located.elsewhere.is_empty());
        let begun = url
            .filter(|_| located.in_service().is_none())
            .map(|url| Location { issuer: Some(url.issuer()), host: Host::Elsewhere(url.issuer()) });
        let location = begun.or(located.location());
        located.obstacle(location.as_ref().map(|location| &location.host)).map_or(Ok(()), Err)?;
        let Some(location) = location
            .filter(|location| location.host.own_bucket().is_none_or(|it| located.own_bucket(it).ownership.is_ours()))
        else {
            return Err(match located.in_service().filter(|issuer| located.host_of(issuer).is_none()) {
                Some(issuer) => {
                    Error::refused(format!("the roles of {name} trust {issuer}, whose documents are not in its bucket"))
                        .hint("name the stack that has the issuer; `credstrap list` shows the stacks")
                }
                None => Error::refused(format!("there is no bucket {}", located.own.bucket.name))
                    .hint("check --name; `credstrap list` shows the stacks"),
            });
        };
        // Writing the wrong one would report a revocation that did not happen.
        if located.in_service().is_none() && located.folders().count() > 1 {
            located.inventory.providers.values().try_for_each(|provider| provider.known().map(drop))?;
        }
        DOCUMENTS.iter().try_for_each(|name| located.document_at(&location.host, name).known().map(drop))?;
        if located.damaged_keys(&location.host).is_some() {
            let message = format!("the keys.json of {name} is no key set");
            return Err(
                Error::refused(message).hint("run create-all --keep-keys, with the cluster's key, to repair it")
            );
        }
        let published = Self { job, view, location };
        published.report();
        Ok(published)
    }

    pub fn issuer(&self) -> Result<Issuer> {
        let named = self.view.inventory.located().named_at(&self.location.host);
        self.location.issuer.clone().or(named).ok_or_else(|| {
            Error::refused(format!("{} has no issuer yet", self.job.stack.name))
                .hint("run create-all --keep-keys to finish it")
        })
    }

    /// With a migration's other one.
    pub fn issuers(&self) -> Result<Vec<Issuer>> {
        Ok([self.issuer()?].into_iter().chain(self.view.inventory.located().issuers().into_iter().skip(1)).collect())
    }

    /// Everywhere that a login may find keys, the main issuer's host first.
    fn hosts(&self) -> Vec<Host> {
        let located = &self.view.inventory.located();
        let others =
            located.migration.iter().flat_map(|it| it.hosts_in_use(located)).filter(|it| *it != self.location.host);
        [self.location.host.clone()].into_iter().chain(others).collect()
    }

    /// The recorded state, or one that names the issuer.
    pub fn state(&self) -> Result<State> {
        let mut state = self.view.inventory.state.clone();
        state.resources.bucket =
            self.location.host.folder().filter(|it| it.bucket.is_own).map(|it| it.bucket.name.clone());
        state.resources.provider = Some(self.view.aws.provider_arn(&self.issuer()?));
        Ok(state)
    }

    /// Those that any host has.
    pub fn keys(&self) -> Jwks {
        let mut keys = Jwks::default();
        self.hosts().iter().for_each(|host| keys.merge(self.view.inventory.located().published(host)));
        keys
    }

    pub fn retired(&self) -> Result<Jwks> {
        let mut retired = Jwks::default();
        for host in self.hosts() {
            retired.merge(self.view.inventory.located().retired(&host)?);
        }
        Ok(retired)
    }

    pub async fn add(&mut self, keys: &[PublicKey]) -> Result<()> {
        let retired = self.retired()?;
        Error::all(keys.iter().map(PublicKey::kid).filter(|kid| retired.has_kid(kid)).map(|kid| is_retired(&kid)))?;
        let change = KeyChange { add: keys.to_vec(), ..KeyChange::default() };
        if !self.hosts().iter().any(|host| change.adds_to(&self.view.inventory.located().published(host))) {
            keys.iter().for_each(|key| self.job.journal.note(format!("The key {} is published already", key.kid())));
            return Ok(());
        }
        self.change(change).await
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
        let (job, hosts, mut list) = (self.job, self.hosts(), Resources::default());
        if self.location.host.folder().is_none() && self.keys().kids().is_empty() {
            return Err(Error::refused(format!(
                "neither {} nor the output directory shows the issuer's keys",
                self.issuer()?
            ))
            .hint(format!("put its keys.json into {}/, so that no key is dropped", DIRECTORY)));
        }
        let View { aws, memory, inventory } = &self.view;
        let recorded = &inventory.state;
        let (located, tagging) = (inventory.located(), Tagging::new(&recorded.name, &recorded.settings.tags));
        for host in &hosts {
            let Some(documents) = located.documents_of(host, tagging.clone()) else { continue };
            let (folder, change) =
                (documents.folder.clone(), located.key_change_for(located.migration.as_ref(), host, &change));
            // The discovery document lists the keys' algorithms.
            let (before, mut part) = (located.published(host), Resources::default());
            let named = located.named_at(host).filter(|_| !change.algorithms(&before).is_subset(&before.algorithms()));
            located.add_documents(
                &mut part,
                documents,
                named.map(|it| Late::new(Some(aws.provider_arn(&it)))),
                &change,
            );
            list.add_twins(part, &if *host == self.location.host { String::new() } else { format!("in {folder}") });
        }
        located
            .issuer_files(hosts.iter(), located.migration.as_ref(), &change, &job.output)
            .into_iter()
            .for_each(|file| list.add(file));
        let plan = Plan::new(memory, &list).await?;
        plan.approve(Vec::new(), &job.journal)?;
        for phase in [Phase::RetiredKeys, Phase::Documents] {
            plan.run(aws, phase).await?;
        }
        memory.forget();
        let reader = Reader::new(memory, inventory.clone());
        for host in &hosts {
            reader.documents_again(host).await?;
        }
        self.view.inventory = reader.finish();
        if hosts.iter().any(|host| host.folder().is_none()) && !change.rewrites {
            let directory = job.output.join(DIRECTORY);
            job.journal.warn(format!(
                "nothing has changed for logins yet: the files in {}/ still have to be published",
                directory.display()
            ));
        }
        self.report();
        Ok(())
    }

    fn report(&self) {
        let located = self.view.inventory.located();
        let (keys, object) = (self.keys(), located.document_at(&self.location.host, KEYS));
        // Key files that cannot be read are no reason to keep anyone from a revocation.
        let local = key_files::load(&self.job.output, None).unwrap_or_default().public().map(PublicKey::kid);
        let entry = |kid: String| {
            let (kind, bits) = keys.describe(&kid);
            let published_since =
                object.present().and_then(|it| documents::published_since(it, &kid)).map(time::rfc3339);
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
