//! What a Secret or a ConfigMap says about the way to AWS. The rest of it is dropped as it is read.

use std::collections::BTreeMap;

use super::STATIC_KEYS;

/// By key. Empty values are left out.
#[derive(Clone, Debug, Default)]
pub struct Content(pub BTreeMap<String, Entry>);

#[derive(Clone, Debug, Default)]
pub struct Entry {
    /// The value, if it is an ARN or a file's path.
    pub setting: Option<String>,
    /// By name, if it is a credentials file.
    pub profiles: BTreeMap<String, Profile>,
}

#[derive(Clone, Debug, Default)]
pub struct Profile {
    pub role: Option<String>,
    pub token_file: Option<String>,
    pub has_keys: bool,
    /// The profile with whose credentials it assumes its role.
    pub source_profile: Option<String>,
    /// It assumes its role with the node's or an agent's credentials.
    pub has_other_source: bool,
}

impl Content {
    pub fn of<'a>(values: impl IntoIterator<Item = (&'a String, &'a [u8])>) -> Self {
        let filled = values.into_iter().filter(|(_, value)| !value.is_empty());
        Self(
            filled
                .map(|(key, value)| (key.clone(), Entry::of(key, &String::from_utf8_lossy(value))))
                .collect(),
        )
    }

    pub fn has_static_keys(&self) -> bool {
        self.0.contains_key(STATIC_KEYS[0])
    }
}

impl Entry {
    fn of(key: &str, text: &str) -> Self {
        // A secret access key can start with a slash too.
        let is_path = (text.starts_with('/') || text.starts_with("C:\\"))
            && (text.contains("token") || key.ends_with("_FILE"));
        let is_setting = text.starts_with("arn:") || is_path || key == "AWS_PROFILE";
        Self {
            setting: is_setting.then(|| text.trim().into()),
            profiles: profiles_in(text),
        }
    }
}

fn profiles_in(text: &str) -> BTreeMap<String, Profile> {
    let (mut profiles, mut name) = (BTreeMap::<String, Profile>::new(), None);
    for line in text.lines().map(str::trim) {
        if let Some(heading) = line
            .strip_prefix('[')
            .and_then(|rest| rest.strip_suffix(']'))
        {
            name = Some(heading.trim_start_matches("profile ").trim());
        }
        let (Some(name), Some((key, value))) = (name, line.split_once('=')) else {
            continue;
        };
        let edit: fn(&mut Profile, String) = match key.trim() {
            "role_arn" => |profile, value| profile.role = Some(value),
            "web_identity_token_file" => |profile, value| profile.token_file = Some(value),
            "aws_access_key_id" => |profile, value| profile.has_keys = !value.is_empty(),
            "source_profile" => |profile, value| profile.source_profile = Some(value),
            "credential_source" => |profile, _| profile.has_other_source = true,
            _ => continue,
        };
        edit(
            profiles.entry(name.into()).or_default(),
            value.trim().into(),
        );
    }
    profiles
}
