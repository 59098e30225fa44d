//! One short file for each command. Each collects its inputs, and hands them to the core to decide.
//! It tells of its work only through a `Journal`.

mod accounts;
pub mod audit;
pub mod cleanup;
pub mod cluster;
pub mod converge;
pub mod delete;
pub mod describe;
pub mod diagnose;
pub mod export;
pub mod fleet;
mod hand_over;
pub mod key_pair;
pub mod keys;
pub mod list;
pub mod offline;
pub mod permissions;
pub mod recover;
mod similar;
pub mod verify;
pub mod workloads;
