//! Signing keys, the published key set, and tokens.

mod change;
pub mod local;
mod pair;
mod public;
mod set;
pub mod token;

pub use change::{KeyChange, is_retired, no_key_left};
pub use pair::{Generator, PrivateKey};
pub use public::PublicKey;
pub use set::{Jwks, KEY_LIMIT};
