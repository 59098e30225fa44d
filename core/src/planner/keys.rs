//! The published keys of a stack that exists, for the commands that change nothing else.

use super::deletion::{EscrowSigns, escrow_signs};
use super::output::issuer_files;
use super::resource::{Marked, Marks, Resources};
use super::{Blueprint, Ending, OnExported, Phase, Wanted};
use crate::model::documents::{DISCOVERY, KEYS, RETIRED_KEYS};
use crate::model::error::{Error, Result};
use crate::model::hints::RECOVER;
use crate::model::host::{DIRECTORY, Host, Located, Location, unseen_keys};
use crate::model::inventory::{Fetched, Inventory};
use crate::model::keys::{Jwks, KeyChange, PublicKey, Retired, is_retired, local};
use crate::model::names::Issuer;
use crate::model::refusal::Refusal;
use crate::model::spec::State;
use crate::model::tags::Tagging;
use crate::model::{documents, join, manifests};
use crate::planner::resource::RetiredRecord;

pub struct Published<'a> {
    located: Located<'a>,
    location: Location,
}

/// Where the keys of the issuer in service are, if all of them can be read.
fn location(wanted: &Wanted, inventory: &Inventory) -> Result<Location> {
    let located = &inventory.located();
    let name = &wanted.stack.name;
    located.doubts().check_issuers_are_seen()?;
    // An issuer that others are yet to publish has no provider.
    let url = wanted
        .spec
        .applied_to(&inventory.state.settings)
        .issuer_url
        .filter(|_| !located.elsewhere.is_empty());
    let begun = url
        .filter(|_| located.in_service().is_none())
        .map(|url| Location {
            issuer: Some(url.issuer()),
            host: Host::Elsewhere(url.issuer()),
        });
    let location = begun.or(located.location());
    located
        .obstacle(location.as_ref().map(|location| &location.host))
        .map_or(Ok(()), Err)?;
    let Some(location) = location.filter(|location| {
        location
            .host
            .own_bucket()
            .is_none_or(|it| located.own_bucket(it).ownership.is_ours())
    }) else {
        return Err(
            match located
                .in_service()
                .filter(|issuer| located.host_of(issuer).is_none())
            {
                Some(issuer) => Refusal::NotOurs
                    .because(format!(
                        "the roles of {name} trust {issuer}, whose documents are not in its bucket"
                    ))
                    .hint("name the stack that has the issuer; `credstrap list` shows the stacks"),
                None => Refusal::Missing
                    .because(format!("there is no bucket {}", located.own.bucket.name))
                    .hint(format!(
                        "check --name; `credstrap list` shows the stacks. {RECOVER}"
                    )),
            },
        );
    };
    // Writing the wrong one would report a revocation that did not happen.
    if located.in_service().is_none() && located.folders().count() > 1 {
        located
            .inventory
            .providers
            .values()
            .try_for_each(|provider| provider.known().map(drop))?;
    }
    for host in Published::at(inventory, &location).hosts() {
        located.obstacle(Some(&host)).map_or(Ok(()), Err)?;
        for name in [KEYS, RETIRED_KEYS]
            .into_iter()
            .chain(host.folder().map(|_| DISCOVERY))
        {
            located.document_at(&host, name).known()?;
        }
    }
    if located.damaged_keys(&location.host).is_some() {
        let message = format!("the keys.json of {name} is no key set");
        return Err(Refusal::Damaged
            .because(message)
            .hint("run create-all --keep-keys, with the cluster's key, to repair it"));
    }
    Ok(location)
}

impl<'a> Published<'a> {
    /// Fails unless all of them can be read.
    pub fn of(wanted: &Wanted, inventory: &'a Inventory) -> Result<Self> {
        Ok(Self::at(inventory, &location(wanted, inventory)?))
    }

    fn at(inventory: &'a Inventory, location: &Location) -> Self {
        Self {
            located: inventory.located(),
            location: location.clone(),
        }
    }

    /// The Unix time at which this key was published, at the latest.
    pub fn since(&self, kid: &str) -> Option<i64> {
        documents::published_since(self.located.document_at(&self.location.host, KEYS), kid)
    }

    pub fn issuer(&self) -> Result<Issuer> {
        let named = self.located.named_at(&self.location.host);
        self.location.issuer.clone().or(named).ok_or_else(|| {
            Refusal::Missing
                .because(format!("{} has no issuer yet", self.located.stack.name))
                .hint("run create-all --keep-keys to finish it")
        })
    }

    /// With a migration's other one.
    pub fn issuers(&self) -> Result<Vec<Issuer>> {
        Ok([self.issuer()?]
            .into_iter()
            .chain(self.located.issuers().into_iter().skip(1))
            .collect())
    }

    /// Everywhere that a login may find keys, the main issuer's host first.
    pub fn hosts(&self) -> Vec<Host> {
        let located = &self.located;
        let others = located
            .migration
            .iter()
            .flat_map(|it| it.hosts_in_use(located))
            .filter(|it| *it != self.location.host);
        [self.location.host.clone()]
            .into_iter()
            .chain(others)
            .collect()
    }

    /// The recorded state, or one that names the issuer.
    pub fn state(&self) -> Result<State> {
        let mut state = self.located.inventory.state.clone();
        state.resources.bucket = self
            .location
            .host
            .folder()
            .filter(|it| it.bucket.is_own)
            .map(|it| it.bucket.name.clone());
        state.resources.provider = Some(self.located.inventory.provider_arn(&self.issuer()?));
        Ok(state)
    }

    /// Those that any host has.
    pub fn keys(&self) -> Jwks {
        let mut keys = Jwks::default();
        self.hosts()
            .iter()
            .for_each(|host| keys.merge(self.located.published(host)));
        keys
    }

    /// The longest time, in seconds, for which a reader may keep one of the key sets.
    pub fn max_age(&self) -> Option<i64> {
        let of_host = |host: &Host| {
            self.located
                .document_at(host, KEYS)
                .known()
                .ok()??
                .max_age()
        };
        self.hosts().iter().filter_map(of_host).max()
    }

    /// By every host's list, and by the marks.
    pub fn retired(&self) -> Result<Retired> {
        self.located.key_history().retired_keys(&self.hosts())
    }

    /// `None` if every host has them already.
    pub fn adding(&self, keys: &[PublicKey]) -> Result<Option<KeyChange>> {
        let retired = self.retired()?;
        let published = self.keys();
        let in_directory = self.located.inventory.retired_in_directory()?;
        let is_dead =
            |key: &&PublicKey| retired.has(key) || in_directory.has(key) && !published.has(key);
        Error::all(
            keys.iter()
                .filter(is_dead)
                .map(|key| is_retired(&key.kid())),
        )?;
        let change = KeyChange {
            add: keys.to_vec(),
            ..KeyChange::default()
        };
        let is_needed = self
            .hosts()
            .iter()
            .any(|host| change.adds_to(&self.located.published(host)));
        Ok(is_needed.then_some(change))
    }

    /// `None` if no host has them any more, and a mark remembers them.
    pub fn removing(&self, kids: &[String]) -> Result<Option<KeyChange>> {
        let keys = self.keys();
        let retired = self.retired()?;
        // A mistyped kid must not look like a removal.
        let is_known =
            |kid: &&String| retired.has_name(kid) || keys.names().any(|name| name == **kid);
        if let Some(kid) = kids.iter().find(|kid| !is_known(kid)) {
            return Err(unknown_kid(kid, &keys));
        }
        Ok(self.retiring(kids))
    }

    /// The same for any kids, published or not.
    pub fn retiring(&self, kids: &[String]) -> Option<KeyChange> {
        let keys = self.keys();
        let mark = self.located.key_history().retired_mark();
        let retire: Vec<_> = kids.iter().flat_map(|kid| keys.names_for(kid)).collect();
        let is_needed =
            !keys.kids_named(&retire).is_empty() || retire.iter().any(|name| !mark.has(name));
        is_needed.then(|| KeyChange {
            retire,
            ..KeyChange::default()
        })
    }

    /// The issuers that others publish, and whose URLs are not seen to be without this key.
    pub fn still_served_by(&self, kid: &str) -> Vec<Issuer> {
        let may_serve_it = |issuer: &Issuer| match self
            .located
            .inventory
            .served
            .get(&format!("{issuer}/{KEYS}"))
        {
            Some(Fetched::Body(body)) => {
                Jwks::parse(body).is_some_and(|keys| keys.names().any(|name| name == kid))
            }
            // With --internal, only STS can tell.
            None => false,
            Some(other) => !matches!(other, Fetched::Status(403 | 404)),
        };
        let elsewhere = self.hosts().into_iter().filter_map(|host| match host {
            Host::Elsewhere(issuer) => Some(issuer),
            _ => None,
        });
        elsewhere.filter(may_serve_it).collect()
    }

    pub fn blueprint(&self, change: &KeyChange, wanted: &Wanted) -> Result<Blueprint> {
        let output = &wanted.output;
        let is_blank =
            self.keys().kids().is_empty() && self.located.key_history().retired_kids().is_empty();
        if self.location.host.folder().is_none() && is_blank {
            return Err(unseen_keys(&self.issuer()?));
        }
        let hosts = self.hosts();
        let migration = self.located.migration.as_ref();
        let retired: Vec<_> = change
            .retire
            .iter()
            .cloned()
            .chain(self.located.key_history().retired_kids())
            .collect();
        let mut blueprint = Blueprint {
            endings: self
                .keys()
                .kids_named(&retired)
                .into_iter()
                .map(Ending::Key)
                .collect(),
            warnings: self.located.doubts().passed_over(),
            on_exported: if change.is_revocation {
                OnExported::Write
            } else {
                OnExported::Refuse
            },
            ..Blueprint::default()
        };
        if change.is_revocation && self.keys().without(&change.retire).kids().is_empty() {
            blueprint
                .endings
                .extend(self.located.issuers().into_iter().map(Ending::Issuer));
        }
        if hosts.iter().any(|host| host.folder().is_none()) && !change.rewrites {
            let directory = output.join(DIRECTORY);
            blueprint.warnings.push(format!(
                "nothing has changed for logins yet: the files in {}/ still have to be published",
                directory.display()
            ));
        }
        for host in &hosts {
            self.add_documents(&mut blueprint.resources, host, change);
        }
        for file in issuer_files(&self.located, &hosts, migration, change, output) {
            blueprint.resources.add(file);
        }
        if !change.retire.is_empty() {
            add_marks(&mut blueprint.resources, &self.located, &change.retire);
            add_record(
                &mut blueprint.resources,
                wanted,
                self.located.inventory,
                &change.retire,
            );
        }
        // The marks come last: a removal may yet be refused, and must not wait for their
        // permissions.
        blueprint
            .stages
            .then_writes("", &[Phase::RetiredKeys, Phase::Documents, Phase::Provider]);
        Ok(blueprint)
    }

    fn add_documents(&self, list: &mut Resources, host: &Host, change: &KeyChange) {
        let located = &self.located;
        let state = &self.located.inventory.state;
        let tagging = Tagging::new(&state.name, &state.settings.tags)
            .exported_if(located.is_exported(), &state.name);
        let Some(documents) = located.documents_of(host, tagging) else {
            return;
        };
        let suffix = if *host == self.location.host {
            String::new()
        } else {
            format!("in {}", documents.folder)
        };
        let change = located.key_change_for(located.migration.as_ref(), host, change);
        let before = located.published(host);
        let mut part = Resources::default();
        let has_new_algorithm = !change.algorithms(&before).is_subset(&before.algorithms());
        if let Some(issuer) = located.named_at(host).filter(|_| has_new_algorithm) {
            part.add(located.discovery(
                &documents,
                Some(located.inventory.provider_arn(&issuer)),
                &change,
            ));
        }
        located.add_key_lists(&mut part, documents, &change);
        list.add_with_suffix(part, &suffix);
    }
}

pub fn unknown_kid(kid: &str, published: &Jwks) -> Error {
    Error::input(format!("no published or retired key has the kid {kid}"))
        .hint(format!("the published keys are {}", join(published.kids())))
}

/// Records retired keys in the output directory alone.
pub fn recording(wanted: &Wanted, inventory: &Inventory, names: &[String]) -> Blueprint {
    let mut blueprint = Blueprint::default();
    add_record(&mut blueprint.resources, wanted, inventory, names);
    blueprint.stages.then_writes("", &[Phase::Provider]);
    blueprint
}

/// The current directory gets no file unless it has been a stack's output directory.
pub fn add_record(list: &mut Resources, wanted: &Wanted, inventory: &Inventory, names: &[String]) {
    let signs = [
        wanted.output.join(local::PUBLIC_FILE),
        manifests::authentication_path(&wanted.output),
    ];
    let is_an_output_directory = wanted.spec.inputs.output_dir.is_some()
        || inventory.state.resources.provider.is_some()
        || signs.iter().any(|path| !inventory.file(path).is_absent());
    let output = is_an_output_directory.then_some(&*wanted.output);
    if let Some(record) = RetiredRecord::lacking(inventory, output, names.to_vec()) {
        list.add(record);
    }
}

/// Has the providers and the escrow remember these keys.
pub fn add_marks(list: &mut Resources, located: &Located<'_>, names: &[String]) {
    let tagging = located
        .key_history()
        .noting_retired(Tagging::default(), names);
    let providers = located
        .issuers()
        .into_iter()
        .map(|issuer| Marked::Provider(located.inventory.provider_arn(&issuer)));
    let has_escrow = escrow_signs(located) == EscrowSigns::Marked;
    for on in providers.chain(has_escrow.then(|| Marked::Secret(located.stack.name.clone()))) {
        list.add(Marks {
            on,
            tagging: tagging.clone(),
        });
    }
}
