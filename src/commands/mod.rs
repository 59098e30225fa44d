//! What each command does, and in which order. It tells of that only through a `Journal`.

mod apply;
pub mod audit;
pub mod cleanup;
pub mod cluster;
pub mod converge;
pub mod convert;
pub mod describe;
mod desired;
pub mod fleet;
mod folder_move;
mod hand_over;
mod job;
pub mod keys;
pub mod list;
mod login;
pub mod migration;
mod observe;
pub mod offline;
mod output;
mod overlap;
pub mod permissions;
mod recovery;
mod resolve;
pub mod rotation;
mod switch;
pub mod teardown;
pub mod verify;
pub mod workloads;

pub use job::{Goal, Job, Move, Switches};
