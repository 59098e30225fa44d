//! What a stack has outside AWS: the files of its output directory, and its workloads' live service accounts.

use std::cell::Cell;

use super::Job;
use super::desired::{Desired, Parts};
use crate::model::inventory::Inventory;
use crate::model::manifests;
use crate::model::names::{Platform, SecretRef};
use crate::model::spec::Key;
use crate::platform::cluster::annotation::Annotation;
use crate::platform::manifest_files;
use crate::resource::file::{self, KeyFiles, TextFile};
use crate::resource::{Phase, Removal, Resources};
use crate::system::files;
use crate::system::key_files::Generator;

impl Desired {
    /// The documents, if others are to publish them.
    pub fn issuer_files(&self, job: &Job, inventory: &Inventory, parts: &Parts) -> Vec<TextFile> {
        let hosts = self.location.iter().chain(self.other_side().map(|it| &it.location)).map(|location| &location.host);
        inventory.located().issuer_files(hosts, self.migration.as_ref(), &parts.keys, &job.output)
    }

    /// Adds the files of the output directory.
    pub fn add_files(&self, job: &Job, inventory: &Inventory, parts: &mut Parts, generator: Option<Generator>) {
        self.issuer_files(job, inventory, parts).into_iter().for_each(|file| parts.resources.add(file));
        let (list, output) = (&mut parts.resources, &job.output);
        if self.has_key_pair() {
            let ends_escrow = job.spec.unsets(Key::Escrow) && self.key.private().is_some();
            let phase = if ends_escrow { Phase::KeyRescue } else { Phase::Key };
            list.add(KeyFiles {
                output: output.clone(),
                platform: self.settings.platform(),
                key: parts.private_key.clone(),
                generator: Cell::new(generator),
                phase,
            });
        }
        if self.location.is_some() && self.settings.platform() == Platform::OpenShift {
            let provider = self.provider.clone();
            let content = move || Some(manifests::authentication(&provider.get()?.issuer.to_string()));
            list.add(file::manifest(manifests::authentication_path(output), content));
        }
        for (request, assigned) in job.active_requests().iter().zip(&self.roles) {
            let content = manifests::secret(request, assigned.arn());
            list.add(file::manifest(manifests::secret_path(output, &request.secret), move || Some(content.clone())));
        }
        self.add_service_accounts(job, list);
        // Before its role: once that is gone, no rerun would know of the manifest.
        for summary in self.stale_roles.iter().map(|role| &role.summary) {
            let is_replaced = |secret: &&SecretRef| self.roles.iter().any(|it| it.secret.as_ref() == Some(*secret));
            let Some(secret) = summary.secret.as_ref().filter(|secret| !is_replaced(secret)) else { continue };
            if manifest_files::credentials_in(output, secret)
                .is_ok_and(|it| manifests::names_role(&it.unwrap_or_default(), &summary.arn))
            {
                list.remove(Phase::StaleManifests, file::removal(manifests::secret_path(output, secret)));
            }
        }
    }

    fn add_service_accounts(&self, job: &Job, list: &mut Resources) {
        let asked = self.roles.iter().filter_map(|it| Some((it.workload.clone()?, it.arn(), false)));
        let asked = asked.filter(|(account, ..)| job.spec.workloads.contains_key(account));
        let leaving = self.stale_roles.iter().filter_map(|it| Some((it.workload()?, &it.summary.arn, true)));
        for (account, role, is_leaving) in asked.chain(leaving) {
            let (name, content) =
                (manifests::service_account_file(&account), manifests::service_account(&account, role));
            let (label, path) = (format!("file {name}"), job.output.join(name));
            if !is_leaving {
                list.add(TextFile {
                    label,
                    path,
                    content: Box::new(move || Ok(Some(content.clone()))),
                    phase: Phase::Manifests,
                });
            } else if files::read_text(&path).is_ok_and(|present| present == content) {
                list.remove(Phase::StaleManifests, Removal::new(label, "", async move |_| files::remove(&path)));
            }
            if let Some(cluster) = self.its_cluster(job).cloned() {
                list.add(Annotation { cluster, account, role: role.clone(), is_leaving });
            }
        }
    }
}
