//! What credstrap reasons about: names, policies, keys, tags, settings, and what AWS holds. It does
//! no I/O.

pub mod added;
pub mod advice;
pub mod change;
pub mod cluster;
pub mod denial;
pub mod documents;
pub mod entries;
pub mod error;
mod fact;
pub mod hints;
pub mod host;
pub mod inventory;
pub mod json;
pub mod keys;
pub mod login;
pub mod manifests;
mod message;
pub mod names;
pub mod policy;
pub mod refusal;
pub mod release;
pub mod request;
pub mod serving;
mod setting;
pub mod shell;
pub mod source;
pub mod spec;
pub mod tags;
#[cfg(test)]
pub mod testing;
mod text;
pub mod time;
pub mod yaml;

pub use fact::{Fact, FailedRead};
pub use message::{Message, one_line};
pub use setting::Setting;
pub use shell::ShellLine;
pub use text::{
    check_is_no_web_page, decode, expected_one_of, join, sha256_hex, shell_word, short_digest,
    similar, without_passwords,
};
