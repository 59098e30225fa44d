//! What a running cluster holds that decides how its pods reach AWS. No secret value is kept.

mod pod;
mod request;

pub use pod::{Container, Mount, Pod, ProjectedToken, STATIC_KEYS, Store, Variable};
pub use request::LiveRequest;
