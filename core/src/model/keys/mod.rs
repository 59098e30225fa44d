//! Signing keys, and the published key set.

mod change;
pub mod local;
mod pair;
mod public;
mod retired;
mod set;
mod timeline;

pub use change::{KeyChange, is_retired, no_key_left};
pub use pair::PrivateKey;
pub use public::PublicKey;
pub use retired::{Retired, RetiredMark};
pub use set::{Jwks, KEY_LIMIT};

pub use timeline::{Milestone, OpenRevocation, Timeline};
