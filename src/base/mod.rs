//! Names, policies, keys, tags, errors and events. Nothing here knows of AWS's APIs, a cluster or a command.

pub mod added;
pub mod clock;
pub mod error;
mod fact;
pub mod files;
pub mod finding;
mod journal;
pub mod json;
pub mod keys;
mod late;
pub mod names;
pub mod outcome;
pub mod policy;
mod setting;
pub mod source;
pub mod tags;
#[cfg(test)]
pub mod testing;
mod text;
pub mod yaml;

pub use fact::{Fact, FailedRead};
pub use journal::{Event, Journal};
pub use late::Late;
pub use setting::Setting;
pub use text::{join, sha256_hex, shell_word, short_digest, similar};
