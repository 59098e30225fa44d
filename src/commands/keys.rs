//! `keys list`, `add` and `remove`.

use super::Job;
use super::observe::{self, View};
use crate::config::Store;
use crate::inventory::Reader;
use crate::system::key_files;
use credstrap_core::model::documents::{self, KEYS};
use credstrap_core::model::error::Result;
use credstrap_core::model::host::{DIRECTORY, Location};
use credstrap_core::model::keys::{KeyChange, PublicKey};
use credstrap_core::model::time;
use credstrap_core::planner;
use credstrap_core::planner::keys::Published;
use credstrap_core::planner::sharing;
use credstrap_core::report::outcome::KeyEntry;

pub async fn list(mut job: Job) -> Result<()> {
    let view = observe::in_any_region(&mut job).await?;
    KeyEditor::on(&job, view)?.show();
    job.journal.outcome().describes_keys = true;
    Ok(())
}

/// Publishes the job's keys.
pub async fn add(job: &Job) -> Result<()> {
    job.journal.expect_changes();
    let mut editor = KeyEditor::open(job, &job.read_state()?).await?;
    job.wanted
        .check_is_the_issuers_cluster(&editor.published().keys(), &editor.published().issuers()?)?;
    let (keys, issuer) = (
        job.wanted.key.all_public(),
        editor.published().issuer().ok(),
    );
    sharing::check_serves_no_other_stack(
        &job.wanted,
        &editor.view.inventory,
        issuer.as_ref(),
        keys,
    )?;
    editor.add(keys).await.map(|()| editor.show())
}

pub async fn remove(job: &Job, kids: &[String]) -> Result<()> {
    job.journal.expect_changes();
    let mut editor = KeyEditor::open(job, &job.read_state()?).await?;
    editor.remove(kids).await.map(|()| editor.show())
}

/// Changes the published keys, and reads them again after each change.
pub struct KeyEditor<'a> {
    job: &'a Job,
    pub(super) view: View,
    location: Location,
}

impl<'a> KeyEditor<'a> {
    pub async fn open(job: &'a Job, store: &Store) -> Result<Self> {
        Self::on(job, observe::open(job, store).await?)
    }

    fn on(job: &'a Job, view: View) -> Result<Self> {
        let editor = Self {
            location: planner::keys::location(&job.wanted, &view.inventory)?,
            job,
            view,
        };
        editor.report();
        Ok(editor)
    }

    pub fn published(&self) -> Published<'_> {
        Published::at(&self.view.inventory, &self.location)
    }

    pub async fn add(&mut self, keys: &[PublicKey]) -> Result<()> {
        let Some(change) = self.published().adding(keys)? else {
            keys.iter().for_each(|key| {
                self.job
                    .journal
                    .note(format!("The key {} is published already", key.kid()))
            });
            return Ok(());
        };
        self.change(change).await
    }

    pub async fn remove(&mut self, kids: &[String]) -> Result<()> {
        let Some(change) = self.published().removing(kids)? else {
            self.job
                .journal
                .note("Nothing to remove: no such key is still published");
            return self
                .view
                .carry_out(planner::keys::recording(
                    &self.job.wanted,
                    &self.view.inventory,
                    kids,
                ))
                .await;
        };
        self.change(change).await
    }

    pub async fn change(&mut self, change: KeyChange) -> Result<()> {
        let (output, hosts) = (&self.job.wanted.output, self.published().hosts());
        self.view
            .carry_out(self.published().blueprint(&change, &self.job.wanted)?)
            .await?;

        let reader = Reader::new(&self.view.aws, self.view.inventory.clone());
        for host in &hosts {
            reader.documents_again(host).await?;
        }
        self.view.inventory = reader.finish();
        if hosts.iter().any(|host| host.folder().is_none()) && !change.rewrites {
            self.job.journal.warn(format!(
                "nothing has changed for logins yet: the files in {}/ still have to be published",
                output.join(DIRECTORY).display()
            ));
        }
        self.report();
        Ok(())
    }

    fn report(&self) {
        let located = self.view.inventory.located();
        let (keys, object) = (
            self.published().keys(),
            located.document_at(&self.location.host, KEYS),
        );
        // Key files that cannot be read are no reason to keep anyone from a revocation.
        let local = key_files::load(&self.job.wanted.output, None)
            .unwrap_or_default()
            .public()
            .map(PublicKey::kid);
        let entry = |kid: String| {
            let (kind, bits) = keys.describe(&kid);
            let published_since = documents::published_since(object, &kid).map(time::rfc3339);
            KeyEntry {
                local: local.as_ref() == Some(&kid),
                kid,
                kind,
                bits,
                published_since,
            }
        };
        let mut outcome = self.job.journal.outcome();
        outcome.issuer = self.published().issuer().ok();
        outcome.keys = Some(keys.kids().into_iter().map(entry).collect());
    }

    fn show(&self) {
        self.job.journal.outcome().shows_keys = true;
    }
}
