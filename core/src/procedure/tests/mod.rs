//! The planner and the procedures as a whole, on accounts and clusters that exist only in memory.

mod cluster;
mod command;
pub mod fixture;
mod golden;
mod hiding;
mod properties;
mod scenarios;
mod world;
