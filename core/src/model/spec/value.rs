//! The kinds of value that an option can have.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fmt::Display;
use std::path::PathBuf;
use strum::VariantNames;

use super::extra::Extras;
use crate::model::error::{Error, Result};
use crate::model::names::{
    AccessKind, AccountId, BucketName, BucketPath, CertificateArn, ExternalId, IamPath, IssuerUrl,
    Namespace, Platform, PolicyArn, ProviderArn, Region, RoleArn, SecretRef, StackName, WayIn,
    WebAclArn,
};
use crate::model::release::{GateSetting, Image};
use crate::model::tags::{self, Tags};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Switch,
    Text,
    Texts,
    Path,
    Paths,
    /// `KEY=VALUE`, any number of times.
    Pairs,
    /// Paths of files whose content is the value.
    Files,
}

impl Shape {
    pub fn is_list(self) -> bool {
        matches!(self, Self::Texts | Self::Paths | Self::Pairs | Self::Files)
    }
}

pub trait Value {
    fn shape(&self) -> Shape;
    /// The words that it takes, if it takes only a few.
    fn choices(&self) -> &'static [&'static str] {
        &[]
    }
    /// Takes one occurrence of the flag.
    fn read(&mut self, text: &OsStr) -> Result<()>;
    /// One text for each occurrence that would give this value; none if it is not set.
    fn texts(&self) -> Vec<String>;
    /// Removes one item, or all.
    fn clear(&mut self, item: Option<&str>);
    /// Puts what was given on top.
    fn overlay(&mut self, given: Self)
    where
        Self: Sized;
}

impl Value for bool {
    fn shape(&self) -> Shape {
        Shape::Switch
    }

    fn read(&mut self, text: &OsStr) -> Result<()> {
        let is_in = |words: &str| words.split(' ').any(|word| text.eq_ignore_ascii_case(word));
        *self = is_in("true t yes y on 1");
        if *self || is_in("false f no n off 0") {
            Ok(())
        } else {
            Err(Error::usage("expected true or false"))
        }
    }

    fn texts(&self) -> Vec<String> {
        Vec::from_iter(self.then(|| "true".into()))
    }

    fn clear(&mut self, _: Option<&str>) {
        *self = false;
    }

    fn overlay(&mut self, given: Self) {
        *self |= given;
    }
}

/// One value of a flag.
pub trait Scalar: Sized {
    const IS_PATH: bool = false;
    const CHOICES: &[&str] = &[];
    fn parse(text: &OsStr) -> Result<Self>;
    fn text(&self) -> String;
}

macro_rules! parsed_from_text {
    ($($kind:ty $(: $choices:expr)?),+) => {$(
        impl Scalar for $kind {
            $(const CHOICES: &[&str] = $choices;)?

            fn parse(text: &OsStr) -> Result<Self> {
                unicode(text)?.parse().map_err(|reason| Error::usage(format!("{reason}")))
            }

            fn text(&self) -> String {
                self.to_string()
            }
        }
    )+};
}

parsed_from_text!(AccessKind: AccessKind::VARIANTS, Namespace: Namespace::VARIANTS, Platform: Platform::VARIANTS);
parsed_from_text!(
    AccountId,
    ExternalId,
    RoleArn,
    IamPath,
    PolicyArn,
    ProviderArn,
    Region,
    StackName,
    String
);

parsed_from_text!(GateSetting, Image);
parsed_from_text!(
    BucketName,
    BucketPath,
    CertificateArn,
    IssuerUrl,
    WayIn,
    WebAclArn
);

impl Scalar for PathBuf {
    const IS_PATH: bool = true;

    fn parse(text: &OsStr) -> Result<Self> {
        if text.is_empty() {
            Err(Error::usage("expected a path"))
        } else {
            Ok(text.into())
        }
    }

    fn text(&self) -> String {
        self.display().to_string()
    }
}

impl<T: Scalar> Value for Option<T> {
    fn shape(&self) -> Shape {
        if T::IS_PATH { Shape::Path } else { Shape::Text }
    }

    fn choices(&self) -> &'static [&'static str] {
        T::CHOICES
    }

    fn read(&mut self, text: &OsStr) -> Result<()> {
        T::parse(text).map(|value| *self = Some(value))
    }

    fn texts(&self) -> Vec<String> {
        self.iter().map(T::text).collect()
    }

    fn clear(&mut self, _: Option<&str>) {
        *self = None;
    }

    fn overlay(&mut self, given: Self) {
        *self = given.or(self.take());
    }
}

impl<T: Scalar> Value for Vec<T> {
    fn shape(&self) -> Shape {
        if T::IS_PATH {
            Shape::Paths
        } else {
            Shape::Texts
        }
    }

    fn read(&mut self, text: &OsStr) -> Result<()> {
        T::parse(text).map(|value| self.push(value))
    }

    fn texts(&self) -> Vec<String> {
        self.iter().map(T::text).collect()
    }

    fn clear(&mut self, _: Option<&str>) {
        Vec::clear(self);
    }

    fn overlay(&mut self, given: Self) {
        self.extend(given);
    }
}

/// A mapping that flags add to, and from which `--unset NAME:KEY` removes one key.
pub trait Entries: Sized {
    const SHAPE: Shape = Shape::Pairs;
    fn parse(text: &OsStr) -> Result<Self>;
}

impl Entries for Tags {
    fn parse(text: &OsStr) -> Result<Self> {
        Ok([tags::parse(unicode(text)?).map_err(Error::usage)?].into())
    }
}

impl Entries for BTreeMap<SecretRef, RoleArn> {
    fn parse(text: &OsStr) -> Result<Self> {
        let (secret, arn) = unicode(text)?
            .split_once('=')
            .ok_or_else(|| Error::usage("expected NAMESPACE/SECRET=ARN"))?;
        Ok([(
            secret.parse().map_err(Error::usage)?,
            arn.parse().map_err(Error::usage)?,
        )]
        .into())
    }
}

impl Entries for Extras {
    const SHAPE: Shape = Shape::Files;

    /// The flag names a file, which is not this layer's to read.
    fn parse(_: &OsStr) -> Result<Self> {
        Err(Error::usage("expected the content of a file"))
    }
}

impl<K: Ord + Display, V: PartialEq + serde::Serialize> Value for BTreeMap<K, V>
where
    Self: Entries,
{
    fn shape(&self) -> Shape {
        Self::SHAPE
    }

    fn read(&mut self, text: &OsStr) -> Result<()> {
        for (key, value) in Self::parse(text)? {
            if Self::SHAPE == Shape::Pairs
                && self.get(&key).is_some_and(|earlier| *earlier != value)
            {
                return Err(Error::usage(format!("{key} is given two values")));
            }
            self.insert(key, value);
        }
        Ok(())
    }

    fn texts(&self) -> Vec<String> {
        let spell = |(key, value): (&K, &V)| match serde_json::json!(value).as_str() {
            Some(value) => format!("{key}={value}"),
            None => key.to_string(),
        };
        self.iter().map(spell).collect()
    }

    fn clear(&mut self, item: Option<&str>) {
        self.retain(|key, _| item.is_some_and(|item| item != key.to_string()));
    }

    fn overlay(&mut self, given: Self) {
        self.extend(given);
    }
}

fn unicode(text: &OsStr) -> Result<&str> {
    text.to_str()
        .filter(|text| !text.is_empty())
        .ok_or_else(|| Error::usage("expected text in UTF-8"))
}
