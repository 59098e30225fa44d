//! An issuer that others publish. Its documents are files in the output directory, on top of what its URL serves.

use std::path::Path;

use serde_json::Value;

use super::{Host, Located};
use crate::aws::{Aws, Fetched};
use crate::base::error::Result;
use crate::base::keys::{Jwks, KeyChange};
use crate::base::names::Issuer;
use crate::base::{Seen, files};
use crate::resource::file::TextFile;
use crate::resource::object::{DISCOVERY, KEYS, Object, RETIRED_KEYS};
use crate::resource::{Phase, discovery, key_set};

pub const DIRECTORY: &str = "issuer";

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
        let object = |body: Vec<u8>| Seen::Present(Object { body, ..Object::default() });
        // Files for another URL, such as a mistyped one, have no say.
        let local = |name: &str| std::fs::read(output?.join(DIRECTORY).join(name)).ok();
        let is_for_it = local(DISCOVERY).is_none_or(|body| discovery::issuer_in(&body).as_ref() == Some(issuer));
        let both = |name: &str, served: Option<Vec<u8>>| -> Result<Jwks> {
            let mut keys = served.and_then(|body| Jwks::parse(&body)).unwrap_or_default();
            if let Some(path) = output.map(|it| it.join(DIRECTORY).join(name)).filter(|path| is_for_it && path.exists())
            {
                let body = object(files::read(&path)?);
                keys.merge(if name == KEYS { key_set::keys_in(&body) } else { key_set::retired_in(&body)? });
            }
            Ok(keys)
        };
        let (mut keys, retired) = (both(KEYS, keys)?, both(RETIRED_KEYS, retired)?);
        retired.kids().iter().for_each(|kid| keys.remove(kid));
        self.elsewhere
            .extend([(KEYS, keys), (RETIRED_KEYS, retired)].map(|(name, set)| (name, object(set.to_text().into()))));
        self.elsewhere.extend(discovery.map(|body| (DISCOVERY, object(body))));
        Ok(())
    }
}

pub fn issuer_files(located: &Located, issuer: &Issuer, change: &KeyChange, output: &Path) -> Vec<TextFile> {
    let file = |name: &str, phase, content| TextFile {
        label: format!("file {DIRECTORY}/{name}"),
        path: output.join(DIRECTORY).join(name),
        content,
        phase,
    };
    let (keys, mut retired) =
        (located.published(&Host::Elsewhere), located.retired(&Host::Elsewhere).unwrap_or_default());
    change.retire.iter().for_each(|kid| retired.add_kid(kid));
    let (document, change, list): (Value, _, _) =
        (discovery::document(&issuer.to_string()), change.clone(), retired.clone());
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
