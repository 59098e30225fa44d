//! An issuer that others publish. Its documents are files in the output directory, on top of what its URL serves.

use std::path::{Path, PathBuf};

use super::{Host, Located, Migration};
use crate::aws::{Aws, Fetched};
use crate::model::Fact;
use crate::model::documents::{self, DISCOVERY, DOCUMENTS, KEYS, RETIRED_KEYS};
use crate::model::error::Result;
use crate::model::inventory::Object;
use crate::model::keys::{Jwks, KeyChange};
use crate::model::names::Issuer;
use crate::resource::file::TextFile;
use crate::resource::{Phase, object};
use crate::system::files;

pub const DIRECTORY: &str = "issuer";
/// For the issuer that is to go, if others publish both of a migration's.
const SECOND_DIRECTORY: &str = "issuer-leaving";

impl Located {
    /// A key that either side has stays, so that a stale directory cannot drop one that was published since.
    pub(super) async fn read_elsewhere(
        &mut self,
        aws: &Aws,
        issuer: &Issuer,
        output: Option<&Path>,
        fetches: bool,
    ) -> Result<()> {
        let fetch =
            async |name: &str| match if fetches { Some(aws.fetch(&format!("{issuer}/{name}")).await) } else { None } {
                Some(Fetched::Body(body)) => Some(body),
                _ => None,
            };
        let (discovery, keys, retired) = futures::join!(fetch(DISCOVERY), fetch(KEYS), fetch(RETIRED_KEYS));
        let object = |body: Vec<u8>| Fact::Present(Object { body, ..Object::default() });
        // Files for another URL, such as a mistyped one, have no say.
        let is_for_it = |directory: &PathBuf| match std::fs::read(directory.join(DISCOVERY)) {
            Ok(body) => documents::issuer_in(&body).as_ref() == Some(issuer),
            Err(_) => directory.ends_with(DIRECTORY),
        };
        let directory =
            output.and_then(|it| [DIRECTORY, SECOND_DIRECTORY].map(|name| it.join(name)).into_iter().find(is_for_it));
        let both = |name: &str, served: Option<Vec<u8>>| -> Result<Jwks> {
            let mut keys = served.and_then(|body| Jwks::parse(&body)).unwrap_or_default();
            if let Some(path) = directory.as_ref().map(|it| it.join(name)).filter(|path| path.exists()) {
                let body = object(files::read(&path)?);
                keys.merge(if name == KEYS { documents::keys_in(&body) } else { documents::retired_in(&body)? });
            }
            Ok(keys)
        };
        let (mut keys, retired) = (both(KEYS, keys)?, both(RETIRED_KEYS, retired)?);
        retired.kids().iter().for_each(|kid| keys.remove(kid));
        self.elsewhere.extend(
            [(KEYS, keys), (RETIRED_KEYS, retired)]
                .map(|(name, set)| ((issuer.clone(), name), object(set.to_text().into()))),
        );
        self.elsewhere.extend(discovery.map(|body| ((issuer.clone(), DISCOVERY), object(body))));
        Ok(())
    }
}

impl Located {
    /// After a change to its keys. For an issuer that others publish, the files now say what is meant.
    pub async fn read_again(&mut self, aws: &Aws, host: &Host, output: &Path) -> Result<()> {
        match host {
            Host::Elsewhere(issuer) => self.read_elsewhere(aws, issuer, Some(output), false).await,
            Host::S3(folder) | Host::CloudFront { folder, .. } | Host::Cdn(folder) => {
                for name in DOCUMENTS {
                    self.documents.insert((folder.clone(), name), object::read(aws, folder, name).await?);
                }
                Ok(())
            }
        }
    }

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
fn files_of(located: &Located, issuer: &Issuer, change: &KeyChange, output: &Path, is_second: bool) -> Vec<TextFile> {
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
