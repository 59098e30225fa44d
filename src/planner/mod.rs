//! Decides.

mod choose;

pub use choose::Choice;
