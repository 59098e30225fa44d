use super::{AUDIENCE, WEBHOOK_AUDIENCE};
use crate::model::expected_one_of;

/// The kind of cluster that a stack is for.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[strum(serialize_all = "lowercase", parse_err_ty = String, parse_err_fn = expected_one_of::<Platform>)]
pub enum Platform {
    #[default]
    OpenShift,
    Kubernetes,
}

serde_as_text!(Platform);

impl Platform {
    /// The audience for which its operators project their tokens.
    pub fn audience(self) -> &'static str {
        if self == Self::OpenShift {
            AUDIENCE
        } else {
            WEBHOOK_AUDIENCE
        }
    }
}
