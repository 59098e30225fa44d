//! What each command does, and in which order. It tells of that only through a `Journal`.

mod accounts;
pub mod audit;
pub mod cleanup;
pub mod cluster;
pub mod converge;
pub mod convert;
pub mod delete;
pub mod describe;
pub mod diagnose;
pub mod export;
pub mod fleet;
mod hand_over;
mod job;
pub mod key_pair;
pub mod keys;
pub mod list;
mod login;
pub mod migration;
mod observe;
pub mod offline;
mod other_manifests;
pub mod permissions;
mod record;
pub mod recover;
pub mod revoke;
pub mod rotation;
mod similar;
mod switch;
pub mod verify;
pub mod workloads;

pub use job::Job;
