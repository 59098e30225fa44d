//! A version of OpenShift, as far as roles depend on it.

use std::fmt;
use std::str::FromStr;

use crate::model::release::ReleaseVersion;

/// Major and minor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(u32, u32);

impl FromStr for Version {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = |part: &str| part.parse::<u32>().ok().filter(|_| !part.starts_with('+'));
        let parts: Vec<_> = text
            .strip_prefix('v')
            .unwrap_or(text)
            .splitn(3, '.')
            .collect();
        let has_valid_patch = parts
            .get(2)
            .is_none_or(|patch| patch.split(['-', '+']).next().and_then(number).is_some());
        match (number(parts[0]), parts.get(1).copied().and_then(number)) {
            (Some(major), Some(minor)) if has_valid_patch => Ok(Self(major, minor)),
            _ => Err("expected a version such as 4.19, v4.19 or 4.19.3".into()),
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}.{}", self.0, self.1)
    }
}

impl From<&ReleaseVersion> for Version {
    fn from(release: &ReleaseVersion) -> Self {
        let part = |number: u64| number.try_into().unwrap_or(u32::MAX);
        Self(part(release.major), part(release.minor))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_cut_to_the_minor_and_compared_as_numbers() {
        for text in ["4.19", "v4.19", "4.19.3", "4.19.0-rc.2"] {
            assert_eq!(text.parse::<Version>().unwrap().to_string(), "4.19");
        }
        for text in [
            "", "4", "4.x", "4.19.", "4.19.x", "latest", "4.-1", "4.19.3.1",
        ] {
            assert!(text.parse::<Version>().is_err(), "{text}");
        }
        assert!(Version(4, 9) < Version(4, 10));
    }
}
