//! The published keys, as `keys` lists them. The field names are a public format.

use serde::Serialize;

use crate::model::host::Located;
use crate::model::keys::local::SigningKey;
use crate::model::spec::Access;
use crate::model::{ShellLine, time};
use crate::planner::keys::Published;
use crate::shell;

#[derive(Clone, Debug, Serialize)]
pub struct KeyEntry {
    pub kid: String,
    #[serde(rename = "type")]
    pub kind: Option<String>,
    pub bits: Option<usize>,
    /// RFC 3339. It was published then or earlier.
    pub published_since: Option<String>,
    /// The output directory holds it.
    pub local: bool,
}

/// A revocation that is not over.
#[derive(Serialize)]
pub struct RevocationEntry {
    pub kid: Option<String>,
    pub detail: String,
    /// The command that goes on with it.
    pub resume: ShellLine,
}

/// A milestone that a revocation has reached.
#[derive(Serialize)]
pub struct StepEntry {
    pub step: String,
    /// RFC 3339.
    pub time: String,
}

impl KeyEntry {
    /// `local` is the output directory's key.
    pub fn all(published: &Published<'_>, local: &SigningKey) -> Vec<Self> {
        let keys = published.keys();
        let entry = |kid: String| {
            let (kind, bits) = keys.describe(&kid);
            let published_since = published.since(&kid).map(time::rfc3339);
            Self {
                local: local.public().is_some_and(|key| key.kid() == kid),
                kid,
                kind,
                bits,
                published_since,
            }
        };
        keys.kids().into_iter().map(entry).collect()
    }
}

impl RevocationEntry {
    pub fn of(stack: &Located<'_>, access: &Access) -> Option<Self> {
        let open = stack.key_history().open_revocation()?;
        let resume = shell!(
            "credstrap {} --name {} --region {}",
            open.command(),
            stack.stack.name,
            stack.stack.region
        );
        Some(Self {
            detail: open.to_string(),
            kid: open.kid,
            resume: resume.and(access.as_flags()),
        })
    }
}
