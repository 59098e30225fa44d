//! Does the issuer serve both documents just as credstrap would write them? A login needs less than
//! that.

use super::documents::{self, DISCOVERY, KEYS};
use super::error::Result;
use super::inventory::{Fetched, Inventory};
use super::keys::{Jwks, KEY_LIMIT};
use super::names::{Folder, Issuer};
use super::{FailedRead, join};

pub struct Serving {
    pub discovery: Result<(), Fault>,
    pub keys: Result<Jwks, Fault>,
}

impl Serving {
    /// With `through`, it goes by what that folder holds, and not by what the issuer's URL gave.
    pub fn of(inventory: &Inventory, issuer: &Issuer, through: Option<&Folder>) -> Result<Self> {
        let body = |name| match through {
            Some(folder) => in_folder(inventory, folder, name),
            None => at_url(inventory, &format!("{issuer}/{name}")),
        };
        let keys = body(KEYS)?.and_then(check_keys);
        let algorithms = keys.as_ref().map(Jwks::algorithms).unwrap_or_default();
        Ok(Self {
            discovery: body(DISCOVERY)?.and_then(|body| check_discovery(body, issuer, &algorithms)),
            keys,
        })
    }

    /// The keys, if both documents are right.
    pub fn both(self) -> Result<Jwks, Fault> {
        self.discovery.and(self.keys)
    }
}

fn in_folder<'a>(
    inventory: &'a Inventory,
    folder: &Folder,
    name: &str,
) -> Result<Result<&'a [u8], Fault>> {
    let body = inventory
        .document(folder, name)
        .known()?
        .map(|object| object.body.as_slice());
    Ok(body.ok_or_else(|| Fault::Wrong(format!("{name} is not in the bucket"))))
}

fn at_url<'a>(inventory: &'a Inventory, url: &str) -> Result<Result<&'a [u8], Fault>> {
    Ok(
        match inventory.served.get(url).ok_or(FailedRead::NotAsked)? {
            Fetched::Body(body) => Ok(body),
            Fetched::Status(403) => Err(Fault::Forbidden(format!("{url} answers 403 Forbidden"))),
            Fetched::Status(status @ ..500) => Err(Fault::Wrong(format!("{url} answers {status}"))),
            // A gateway's 5xx is how many proxies say that they have no route.
            other => Err(Fault::NoRoute(other.failed_read(url).to_string())),
        },
    )
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    Forbidden(String),
    Wrong(String),
    /// This host cannot tell.
    NoRoute(String),
}

fn check_discovery(
    body: &[u8],
    issuer: &Issuer,
    algorithms: &documents::Algorithms,
) -> Result<(), Fault> {
    match (
        documents::issuer_in(body),
        documents::discovery_faults(body, &issuer.to_string(), algorithms),
    ) {
        (_, faults) if faults.is_empty() => Ok(()),
        (Some(named), _) if named != *issuer => Err(Fault::Wrong(format!(
            "the discovery document names {named}, not {issuer}"
        ))),
        (_, faults) => Err(Fault::Wrong(format!(
            "the discovery document has no right {}",
            join(faults.iter().map(|(field, _)| field))
        ))),
    }
}

fn check_keys(body: &[u8]) -> Result<Jwks, Fault> {
    let keys = Jwks::parse(body).ok_or_else(|| Fault::Wrong("keys.json is no key set".into()))?;
    match keys.most_of_one_type() {
        _ if keys.kids().is_empty() => Err(Fault::Wrong("keys.json has no key".into())),
        ..=KEY_LIMIT => Ok(keys),
        count => Err(Fault::Wrong(format!(
            "keys.json has {count} keys, and STS reads at most {KEY_LIMIT}"
        ))),
    }
}
