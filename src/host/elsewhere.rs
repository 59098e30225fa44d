//! Files.

use std::path::Path;

use crate::model::documents::{self, DISCOVERY, KEYS, RETIRED_KEYS};
use crate::model::host::{DIRECTORY, Host, Located, Migration, SECOND_DIRECTORY};
use crate::model::keys::{Jwks, KeyChange};
use crate::model::names::Issuer;
use crate::resource::Phase;
use crate::resource::file::TextFile;

impl Located<'_> {
    /// For those of `hosts` that others publish.
    pub fn issuer_files<'a>(
        &self,
        hosts: impl Iterator<Item = &'a Host>,
        migration: Option<&Migration>,
        change: &KeyChange,
        output: &Path,
    ) -> Vec<TextFile> {
        let mut all = Vec::new();
        for host in hosts {
            let (Host::Elsewhere(issuer), change) = (host, self.key_change_for(migration, host, change)) else {
                continue;
            };
            // A run that can see none of its keys has nothing to hand over.
            if change.adds_to(&Jwks::default()) || !self.published(host).kids().is_empty() {
                all.extend(files_of(self, issuer, &change, output, !all.is_empty()));
            }
        }
        all
    }
}
/// With `is_second`, another such issuer has the usual directory.
fn files_of(
    located: &Located<'_>,
    issuer: &Issuer,
    change: &KeyChange,
    output: &Path,
    is_second: bool,
) -> Vec<TextFile> {
    let (directory, host) = (if is_second { SECOND_DIRECTORY } else { DIRECTORY }, Host::Elsewhere(issuer.clone()));
    let file = |name: &str, phase, content| TextFile {
        label: format!("file {directory}/{name}"),
        path: output.join(directory).join(name),
        content,
        phase,
    };
    let (keys, mut retired) = (located.published(&host), located.retired(&host).unwrap_or_default());
    change.retire.iter().for_each(|kid| retired.add_kid(kid));
    let document = documents::discovery(&issuer.to_string(), &change.algorithms(&keys));
    let (change, list) = (change.clone(), retired.clone());
    let mut all = vec![
        file(DISCOVERY, Phase::Documents, Box::new(move || Ok(Some(format!("{document:#}\n"))))),
        file(
            KEYS,
            Phase::Documents,
            Box::new(move || Ok(Some(change.applied_to(&keys, &list)?.to_text()).filter(|_| !change.awaits_key()))),
        ),
    ];
    if !retired.kids().is_empty() {
        all.push(file(RETIRED_KEYS, Phase::RetiredKeys, Box::new(move || Ok(Some(retired.to_text())))));
    }
    all
}
