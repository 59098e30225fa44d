//! `--unset SETTING`, where a setting is named as its flag.

use std::str::FromStr;

use super::{Key, Shape};
use crate::model::names::SecretRef;
use crate::model::{join, tags};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unset {
    pub key: Key,
    /// One key of a mapping.
    pub item: Option<String>,
}

impl FromStr for Unset {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, item) = text
            .split_once([':', '='])
            .map_or((text, None), |(name, item)| (name, Some(item)));
        let name = if name == "permissions-boundary" {
            Key::Boundary.flag()
        } else {
            name
        };
        let key = Key::SETTINGS
            .iter()
            .find(|key| key.flag() == name && (item.is_none() || key.shape() == Shape::Pairs));
        match (key, item) {
            (None, _) => Err(format!(
                "expected {}; or tag:KEY, or role-arn:NAMESPACE/SECRET",
                join(Key::SETTINGS.iter().map(|key| key.flag()))
            )),
            (Some(Key::Tag), Some(tag)) if tags::is_reserved(tag) => {
                Err(format!("the tag `{tag}` is reserved"))
            }
            (Some(Key::RoleArn), Some(secret)) if let Err(reason) = secret.parse::<SecretRef>() => {
                Err(reason)
            }
            (Some(key), item) => Ok(Self {
                key: *key,
                item: item.map(String::from),
            }),
        }
    }
}
