//! Does the issuer serve the right documents to an anonymous reader?

use crate::aws::Aws;
use crate::model::documents::{self, DISCOVERY, KEYS};
use crate::model::error::Result;
use crate::model::inventory::Fetched;
use crate::model::join;
use crate::model::keys::{Jwks, KEY_LIMIT};
use crate::model::names::{Folder, Issuer};
use crate::resource::object;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    Forbidden(String),
    Wrong(String),
    /// This host cannot tell.
    NoRoute(String),
}

pub struct Served {
    pub discovery: Result<(), Fault>,
    pub keys: Result<Jwks, Fault>,
}

/// With `through`, it reads that folder by the S3 API and does not contact the issuer.
pub async fn read(aws: &Aws, issuer: &Issuer, through: Option<&Folder>) -> Result<Served> {
    let get = async |key: &str| -> Result<Result<Vec<u8>, Fault>> {
        if let Some(folder) = through {
            let object = object::read(aws, &folder.bucket, &folder.key(key)).await?.into_known()?;
            return Ok(object
                .map(|object| object.body)
                .ok_or_else(|| Fault::Wrong(format!("{key} is not in the bucket"))));
        }
        let url = format!("{issuer}/{key}");
        Ok(match aws.fetch(&url).await {
            Fetched::Body(body) => Ok(body),
            Fetched::Status(403) => Err(Fault::Forbidden(format!("{url} answers 403 Forbidden"))),
            Fetched::Status(status) if status < 500 => Err(Fault::Wrong(format!("{url} answers {status}"))),
            // A gateway's 5xx is how many proxies say that they have no route.
            other => Err(Fault::NoRoute(format!("cannot reach {url} from this host ({other})"))),
        })
    };
    let (discovery, keys) = futures::try_join!(get(DISCOVERY), get(KEYS))?;
    let keys = keys.and_then(|body| check_keys(&body));
    let algorithms = keys.as_ref().map(Jwks::algorithms).unwrap_or_default();
    Ok(Served { discovery: discovery.and_then(|body| check_discovery(&body, issuer, &algorithms)), keys })
}

fn check_discovery(body: &[u8], issuer: &Issuer, algorithms: &documents::Algorithms) -> Result<(), Fault> {
    match (documents::issuer_in(body), documents::discovery_faults(body, &issuer.to_string(), algorithms)) {
        (_, faults) if faults.is_empty() => Ok(()),
        (Some(named), _) if named != *issuer => {
            Err(Fault::Wrong(format!("the discovery document names {named}, not {issuer}")))
        }
        (_, faults) => Err(Fault::Wrong(format!(
            "the discovery document has no right {}",
            join(faults.iter().map(|(field, _)| field))
        ))),
    }
}

fn check_keys(body: &[u8]) -> Result<Jwks, Fault> {
    let keys = Jwks::parse(body).ok_or_else(|| Fault::Wrong("keys.json is no key set".into()))?;
    match keys.kids().len() {
        0 => Err(Fault::Wrong("keys.json has no key".into())),
        1..=KEY_LIMIT => Ok(keys),
        count => Err(Fault::Wrong(format!("keys.json has {count} keys, and STS reads at most {KEY_LIMIT}"))),
    }
}
