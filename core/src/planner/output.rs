//! What a stack has outside AWS: the files of its output directory, and its workloads' live service
//! accounts.

use std::collections::BTreeSet;
use std::path::Path;

use super::resource::{Annotation, Content, KeyFiles, Resources, TextFile, file};
use super::{Desired, Phase, Removal, Wanted};
use crate::model::decode;
use crate::model::documents::{self, DISCOVERY, KEYS, RETIRED_KEYS};
use crate::model::host::{DIRECTORY, Host, Located, Migration, SECOND_DIRECTORY};
use crate::model::inventory::Inventory;
use crate::model::keys::{Jwks, KeyChange, PublicKey};
use crate::model::manifests::{self, Manifest};
use crate::model::names::{Issuer, Platform, RoleArn, ServiceAccount};
use crate::model::spec::Key;
use crate::planner::{Assigned, Goal};

impl Desired {
    /// The documents, if others are to publish them.
    pub fn issuer_files(&self, wanted: &Wanted, located: &Located<'_>) -> Vec<TextFile> {
        let locations = self
            .location
            .iter()
            .chain(self.other_side().map(|side| &side.location));
        let hosts: Vec<_> = locations.map(|location| location.host.clone()).collect();
        issuer_files(
            located,
            &hosts,
            self.migration.as_ref(),
            &self.key_change(wanted),
            &wanted.output,
        )
    }

    pub(super) fn add_files(&self, list: &mut Resources, wanted: &Wanted, located: &Located<'_>) {
        let output = &wanted.output;
        let platform = self.settings.platform();
        self.issuer_files(wanted, located)
            .into_iter()
            .for_each(|file| list.add(file));
        if wanted.goal == Goal::Recover {
            // The cluster has its manifests already.
            return;
        }
        if self.key_is_retired {
            let names: Vec<_> = self
                .key
                .all_public()
                .iter()
                .map(PublicKey::fingerprint)
                .collect();
            super::keys::add_record(list, wanted, located.inventory, &names);
        }
        if self.has_key_pair() && !wanted.switches.is_throwaway {
            let key = self.key.private().cloned();
            let ends_escrow = wanted.spec.unsets(Key::Escrow) && key.is_some();
            let phase = if ends_escrow {
                Phase::KeyRescue
            } else {
                Phase::Key
            };
            list.add(KeyFiles {
                output: output.clone(),
                platform,
                key,
                phase,
            });
        }
        let manifests = self.manifests(wanted);
        manifests.iter().for_each(|file| list.add(file.clone()));
        if let Some(directory) = &wanted.install_dir {
            directory.add_files(list, &manifests, self, wanted, located.inventory);
        }
        self.add_service_accounts(list, wanted);
        self.remove_service_accounts(list, wanted, located.inventory);
        self.remove_manifests(list, output, located.inventory);
    }

    /// What the installer needs: the Authentication, and a Secret for each request.
    fn manifests(&self, wanted: &Wanted) -> Vec<TextFile> {
        let output = &wanted.output;
        let mut all = Vec::new();
        if self.is_for_a_cluster() && self.settings.platform() == Platform::OpenShift {
            let content = Content::Authentication(self.issuer().cloned());
            all.push(TextFile::manifest(
                manifests::authentication_path(output),
                content,
            ));
        }
        for (request, assigned) in wanted.active_requests().iter().zip(&self.roles) {
            let content = Content::Text(manifests::secret(request, assigned.arn()));
            all.push(TextFile::manifest(
                manifests::secret_path(output, &request.secret),
                content,
            ));
        }
        all
    }

    fn add_service_accounts(&self, list: &mut Resources, wanted: &Wanted) {
        let annotates = self.is_its_cluster(wanted);
        let asked = self.all_roles().filter(|role| {
            role.workload
                .as_ref()
                .is_some_and(|it| wanted.spec.workloads.contains_key(it))
        });
        for (assigned, account) in
            asked.flat_map(|role| role.service_accounts().map(move |account| (role, account)))
        {
            let name = manifests::service_account_file(&account);
            list.add(TextFile {
                label: format!("file {name}"),
                path: wanted.output.join(name),
                content: Content::Text(manifests::service_account(&account, assigned.arn())),
                phase: Phase::Manifests,
            });
            if annotates {
                list.add(Annotation {
                    account,
                    role: assigned.arn().clone(),
                    is_leaving: false,
                });
            }
        }
    }

    /// Those that have a role now and will not after the run, each with that role.
    fn dropped_service_accounts(&self, inventory: &Inventory) -> Vec<(ServiceAccount, RoleArn)> {
        let departing = self.in_each_account().flat_map(Self::departing);
        let changed: BTreeSet<_> = departing
            .chain(self.all_roles().map(Assigned::arn))
            .collect();
        let kept: BTreeSet<_> = self
            .all_roles()
            .flat_map(Assigned::service_accounts)
            .collect();
        let live = inventory.service_accounts_with_roles().into_iter();
        live.filter(|(account, role)| changed.contains(role) && !kept.contains(account))
            .collect()
    }

    /// A file that someone has edited stays.
    fn remove_service_accounts(
        &self,
        list: &mut Resources,
        wanted: &Wanted,
        inventory: &Inventory,
    ) {
        for (account, role) in self.dropped_service_accounts(inventory) {
            let name = manifests::service_account_file(&account);
            let path = wanted.output.join(&name);

            // Earlier releases wrote all but its last line.
            let ours = manifests::service_account(&account, &role);
            let is_ours = |text: String| text.contains(&*role) && ours.starts_with(&text);
            if inventory
                .file(&path)
                .shows(|bytes| decode(bytes).is_ok_and(is_ours))
            {
                list.add(Removal::File {
                    label: format!("file {name}"),
                    path,
                });
            }
            if self.is_its_cluster(wanted) {
                list.add(Annotation {
                    account,
                    role,
                    is_leaving: true,
                });
            }
        }
    }

    /// Before their roles: once one is gone, no rerun would know of its manifest.
    fn remove_manifests(&self, list: &mut Resources, output: &Path, inventory: &Inventory) {
        let in_use: BTreeSet<_> = self
            .roles
            .iter()
            .filter_map(|role| role.secret.as_ref())
            .collect();
        for summary in self.stale_roles.iter().map(|role| &role.summary) {
            let Some(secret) = summary
                .secret
                .as_ref()
                .filter(|secret| !in_use.contains(secret))
            else {
                continue;
            };
            let path = manifests::secret_path(output, secret);
            if let Ok(Some(manifest)) = Manifest::at(inventory, &path)
                && manifests::names_role(&manifest.credentials(), &summary.arn)
            {
                list.add(Removal::File {
                    label: file::manifest_label(&path),
                    path,
                });
            }
        }
    }
}

/// For those of `hosts` that others publish.
pub(super) fn issuer_files(
    located: &Located<'_>,
    hosts: &[Host],
    migration: Option<&Migration>,
    change: &KeyChange,
    output: &Path,
) -> Vec<TextFile> {
    let mut all = Vec::new();
    for host in hosts {
        let Host::Elsewhere(issuer) = host else {
            continue;
        };
        let change = located.key_change_for(migration, host, change);
        // A set that lacks the keys which this run cannot see would end their logins.
        let has_keys =
            change.adds_to(&Jwks::default()) || !located.published(host).kids().is_empty();
        if has_keys && located.document_at(host, KEYS).unknown().is_none() {
            let directory = if all.is_empty() {
                DIRECTORY
            } else {
                SECOND_DIRECTORY
            };
            all.extend(files_of(located, issuer, change, output, directory));
        }
    }
    all
}

fn files_of(
    located: &Located<'_>,
    issuer: &Issuer,
    change: KeyChange,
    output: &Path,
    directory: &str,
) -> Vec<TextFile> {
    let file = |name: &str, phase, content| TextFile {
        label: format!("file {directory}/{name}"),
        path: output.join(directory).join(name),
        content,
        phase,
    };
    let host = Host::Elsewhere(issuer.clone());
    let before = located.published(&host);
    let mut retired = located.retired(&host).unwrap_or_default();
    change.retire.iter().for_each(|kid| retired.add_kid(kid));
    let discovery = documents::discovery(&issuer.to_string(), &change.algorithms(&before));
    let mut all = vec![
        file(
            DISCOVERY,
            Phase::Documents,
            Content::Text(format!("{discovery:#}\n")),
        ),
        file(
            KEYS,
            Phase::Documents,
            Content::KeySet {
                before,
                retired: retired.clone(),
                change: Box::new(change),
            },
        ),
    ];
    if !retired.kids().is_empty() {
        all.push(file(
            RETIRED_KEYS,
            Phase::RetiredKeys,
            Content::Text(retired.to_text()),
        ));
    }
    all
}
