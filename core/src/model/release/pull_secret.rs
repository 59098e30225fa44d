//! Logins to registries. Nothing here can be displayed or serialised.

use super::Image;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use std::collections::BTreeMap;
use std::fmt;

#[derive(Clone, PartialEq, Eq)]
pub struct RegistryLogin {
    pub user: String,
    pub password: String,
}

/// The logins, by host or by repository.
#[derive(Clone)]
pub struct PullSecret(BTreeMap<String, RegistryLogin>);

impl fmt::Debug for PullSecret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_list().entries(self.0.keys()).finish()
    }
}

impl PullSecret {
    /// The reason of a failure quotes nothing of the text but a registry's name.
    pub fn parse(text: &str) -> Result<Self, String> {
        let document: Value = serde_json::from_str(text).map_err(|cause| {
            format!(
                "the pull secret is not JSON, from its line {}, column {}",
                cause.line(),
                cause.column()
            )
        })?;
        if !document.is_object() {
            return Err("the pull secret is not a JSON object with `auths`".into());
        }
        let mut logins = BTreeMap::new();
        for (place, entry) in document["auths"].as_object().into_iter().flatten() {
            let login = login_in(entry).map_err(|()| {
                format!("the pull secret's `auth` for {place} is not USER:PASSWORD in base64")
            })?;
            // Docker writes a URL, whose path is that of the API.
            let host = place
                .split_once("://")
                .and_then(|(_, address)| address.split('/').next());
            logins.extend(login.map(|login| (host.unwrap_or(place).into(), login)));
        }
        Ok(Self(logins))
    }

    /// That of the longest repository that matches.
    pub fn login_for(&self, image: &Image) -> Option<&RegistryLogin> {
        let matching = self
            .0
            .iter()
            .filter(|(place, _)| image.below(place).is_some());
        matching
            .max_by_key(|(place, _)| place.len())
            .map(|(_, login)| login)
    }
}

/// `None` for an entry that leaves its login to a credential helper.
fn login_in(entry: &Value) -> Result<Option<RegistryLogin>, ()> {
    let field = |key: &str| {
        entry[key]
            .as_str()
            .filter(|it| !it.is_empty())
            .map(String::from)
    };
    let (user, password) = match field("auth") {
        Some(encoded) => {
            let unwrapped: String = encoded.split_whitespace().collect();
            let text = String::from_utf8(BASE64_STANDARD.decode(unwrapped).map_err(drop)?)
                .map_err(drop)?;
            // `echo USER:PASSWORD | base64` adds a line break.
            let (user, password) = text
                .trim_end_matches(['\r', '\n'])
                .split_once(':')
                .ok_or(())?;
            (Some(user.into()), Some(password.into()))
        }
        None => (field("username"), field("password")),
    };
    // An identity token takes the password's place.
    let password = field("identitytoken").or(password);
    Ok(password.map(|password| RegistryLogin {
        user: user.unwrap_or_default(),
        password,
    }))
}
