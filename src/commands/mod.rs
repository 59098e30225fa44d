//! One short file for each command. Each collects its inputs, and hands them to the core to decide.
//! It tells of its work only through a `Journal`.

mod accounts;
pub mod audit;
pub mod cleanup;
pub mod cluster;
pub mod converge;
pub mod describe;
pub mod diagnose;
pub mod export;
pub mod fleet;
mod hand_over;
pub mod keys;
pub mod list;
pub mod permissions;
pub mod recover;
pub mod self_test;
pub mod verify;
pub mod workloads;
