//! What `self-test` checks, and what came of each check. The names are a public format.

use serde::Serialize;

use crate::model::Message;
use crate::report::verification::Status;

/// In their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display, strum::VariantArray)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Exercise {
    Create,
    Login,
    Stranger,
    Rerun,
    RerunWithoutState,
    Repair,
    SecondKey,
    KeyRemoval,
    KeyCache,
    IamDelay,
    Verify,
    NameReuse,
    Delete,
}

impl Exercise {
    /// Those that come before the stack's removal, which follows whatever becomes of them.
    pub fn before_the_end(is_thorough: bool) -> Vec<Self> {
        let all = <Self as strum::VariantArray>::VARIANTS.iter().copied();
        all.filter(|it| *it != Self::Delete && (is_thorough || !it.is_a_measurement()))
            .collect()
    }

    /// It measures what AWS does not document, which can take long.
    pub fn is_a_measurement(self) -> bool {
        matches!(self, Self::KeyCache | Self::IamDelay | Self::NameReuse)
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct TimedCheck {
    pub name: Exercise,
    pub status: Status,
    pub seconds: f64,
    pub detail: Message,
}
