//! The planner as a whole, on accounts that exist only in memory.

mod command;
pub mod fixture;
mod golden;
mod hiding;
mod properties;
