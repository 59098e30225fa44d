//! This machine: its files, its clock and its randomness, and the journal through which work is
//! told.

pub mod calls;
pub mod clock;
pub mod files;
mod journal;
pub mod key_files;
pub mod token;

pub use journal::{Event, Journal};
