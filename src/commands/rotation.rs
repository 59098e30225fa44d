//! Replacing a cluster's signing key. Each step is recorded before it is taken, so a rerun resumes
//! and never asks for a second key.

use std::path::Path;

use super::Job;
use super::keys::KeyEditor;
use crate::aws::Backoff;
use crate::config::Store;
use crate::platform::cluster::signer::NextKey;
use crate::platform::cluster::{Cluster, TOKENS_TO_SAMPLE};
use crate::system::{Journal, clock};
use credstrap_core::model::Message;
use credstrap_core::model::error::{Error, Result};
use credstrap_core::model::keys::KeyChange;
use credstrap_core::model::spec::Rotation;

/// The masters go first: an API server signs with the new key only from its next start.
pub(super) const RESTART_NODES: &str = "  oc adm wait-for-stable-cluster
  oc adm reboot-machine-config-pool mcp/master
  oc adm wait-for-node-reboot nodes -l node-role.kubernetes.io/master
  oc adm wait-for-stable-cluster
  oc adm reboot-machine-config-pool mcp/worker
  oc adm wait-for-node-reboot nodes --all
  oc adm wait-for-stable-cluster";

fn restart_first() -> Message {
    Message::new("run these, then the same command again:")
        .items(RESTART_NODES.lines().map(str::trim))
}

pub async fn run(job: &Job, kubeconfig: Option<&Path>, finish: bool) -> Result<()> {
    job.journal.expect_changes();
    let store = job.lock_state()?;
    let cluster = Cluster::connect(kubeconfig).await?;
    let editor = KeyEditor::open(job, &store).await?;
    editor.view.inventory.located().check_is_not_exported("export it again with the old and the new key in --public-key-file, and once nothing uses the old one, with the new key alone")?;
    cluster.check_issuer(&editor.published().issuers()?).await?;
    if !cluster.has_operator().await? {
        return Err(Error::refused("the cluster has no kube-apiserver operator, which only OpenShift has, to make the new key").hint(
            "publish a new key with `credstrap keys add`, have the API servers sign with it, and retire the old one with `keys remove`",
        ));
    }
    store.save(editor.published().state()?)?;
    let mut rotator = Rotator {
        cluster: &cluster,
        editor,
        store: &store,
        journal: &job.journal,
    };
    if finish {
        rotator.finish().await
    } else {
        rotator.start().await
    }
}

struct Rotator<'a> {
    cluster: &'a Cluster,
    editor: KeyEditor<'a>,
    store: &'a Store,
    journal: &'a Journal,
}

impl Rotator<'_> {
    async fn start(&mut self) -> Result<()> {
        let mut rotation = match self.recorded() {
            Some(rotation) if !self.is_over(&rotation)? => rotation,
            _ => self.begin().await?,
        };
        let key = self
            .journal
            .stage("The operator's next key", self.new_key(&rotation))
            .await?
            .public;
        rotation.new_kid = Some(key.kid());
        self.record(Some(rotation))?;
        self.editor.add(std::slice::from_ref(&key)).await?;
        self.journal.note(format!(
            "The old keys and the new key {} are published. Now restart the nodes:",
            key.kid()
        ));
        self.journal.outcome().text = Some(format!("{RESTART_NODES}\n"));
        self.journal
            .advise("Then run this command again with --finish.");
        Ok(())
    }

    /// Another machine may have finished what this state began. Resuming that would replace no key.
    fn is_over(&self, rotation: &Rotation) -> Result<bool> {
        let replaced = &rotation.replaced_kid;
        Ok(self.editor.published().retired()?.has_name(replaced)
            && !self.editor.published().keys().has_kid(replaced))
    }

    async fn begin(&mut self) -> Result<Rotation> {
        let (signing, next) = (
            self.cluster.signing_kid().await?,
            self.cluster.next_key().await?,
        );
        if next.is_none() {
            self.journal.note("The operator has no next key at the moment; the one that it makes will be the new key");
        }
        let mut old_kids = self.editor.published().keys().kids();
        // A next key that is not signing yet is a rotation begun by hand, or before state was lost.
        old_kids.retain(|kid| {
            *kid == signing || next.as_ref().is_none_or(|next| next.public.kid() != *kid)
        });
        let rotation = Rotation {
            old_kids,
            replaced_kid: signing,
            new_kid: None,
            old_key_seen_at: None,
            new_key_seen_at: None,
        };
        self.record(Some(rotation.clone()))?;
        Ok(rotation)
    }

    async fn new_key(&mut self, rotation: &Rotation) -> Result<NextKey> {
        let mut backoff = Backoff::start();
        loop {
            match self.cluster.next_key().await? {
                Some(next) if next.public.kid() != rotation.replaced_kid => return Ok(next),
                Some(old) => {
                    // Nothing in the cluster waits for keys.json: a key that could not be published
                    // would lock everyone out.
                    self.editor.published().keys().check_room()?;
                    self.editor
                        .change(KeyChange {
                            rewrites: true,
                            ..KeyChange::default()
                        })
                        .await?;
                    self.cluster.discard(&old).await?;
                    self.journal
                        .log("Asked the kube-apiserver operator for a new key");
                }
                None => {}
            }
            backoff.pause().await;
        }
    }

    async fn finish(&mut self) -> Result<()> {
        let Some(mut rotation) = self.rotation_to_finish().await? else {
            self.journal
                .note("No rotation is in progress, and no old key is published.");
            return Ok(());
        };
        let published = self.editor.published().keys();
        let next_kid = self.cluster.next_key().await?.map(|next| next.public.kid());
        let new_kid = rotation
            .new_kid
            .clone()
            .filter(|kid| published.has_kid(kid) && next_kid.as_ref() == Some(kid))
            .ok_or_else(|| {
                Error::refused("the cluster's next key is not published yet")
                    .hint("run rotate-signing-key without --finish")
            })?;
        let switched_at = self.switch_time(&mut rotation, &new_kid).await?;
        self.cluster
            .check_tokens_are_renewed(switched_at, &self.editor.published().audiences())
            .await?;
        rotation
            .old_kids
            .retain(|kid| *kid != new_kid && published.has_kid(kid));
        self.editor.remove(&rotation.old_kids).await?;
        self.record(None)?;
        self.journal
            .note(format!("The rotation is complete: the cluster signs with {new_kid}, and the old keys are retired."));
        Ok(())
    }

    /// Without state, the operator's key is the new one and every other published key is old.
    async fn rotation_to_finish(&self) -> Result<Option<Rotation>> {
        if let Some(rotation) = self.recorded() {
            return Ok(Some(rotation));
        }
        let new_kid = self.cluster.next_key().await?.map(|next| next.public.kid());
        let mut old_kids = self.editor.published().keys().kids();
        old_kids.retain(|kid| Some(kid) != new_kid.as_ref());
        let replaced_kid = old_kids.first().cloned();
        Ok(replaced_kid.map(|replaced_kid| Rotation {
            old_kids,
            replaced_kid,
            new_kid,
            old_key_seen_at: None,
            new_key_seen_at: None,
        }))
    }

    /// When the last API server began to sign with the new key, which it reads only as it starts.
    async fn switch_time(&self, rotation: &mut Rotation, new_kid: &str) -> Result<i64> {
        for _ in 0..TOKENS_TO_SAMPLE {
            let kid = self.cluster.signing_kid().await?;
            if kid != new_kid {
                (rotation.old_key_seen_at, rotation.new_key_seen_at) = (Some(clock::now()), None);
                self.record(Some(rotation.clone()))?;
                return Err(Error::refused(format!(
                    "the cluster still signs tokens with the old key {kid}, not with {new_kid}"
                ))
                .hint(restart_first()));
            }
        }
        let (servers, promoted) = (
            self.cluster.api_server_starts().await?,
            self.cluster.promoted_at(new_kid).await?,
        );
        if let Some(behind) = self.cluster.servers_older_than(promoted).await? {
            return Err(Error::refused(behind).hint(restart_first()));
        }
        // With no pod to date it by, the switch is as late as it can be.
        let first_seen = *rotation.new_key_seen_at.get_or_insert_with(clock::now);
        self.record(Some(rotation.clone()))?;
        let last_start = servers.iter().filter_map(|(_, start)| *start).max();
        // A restart since then has changed no key.
        Ok(last_start
            .unwrap_or(first_seen)
            .min(first_seen)
            .max(rotation.old_key_seen_at.unwrap_or_default()))
    }

    fn recorded(&self) -> Option<Rotation> {
        self.store.recorded()?.rotation
    }

    fn record(&self, rotation: Option<Rotation>) -> Result<()> {
        self.store.update(|state| state.rotation = rotation)
    }
}
