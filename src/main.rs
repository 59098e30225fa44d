//! credstrap: a rerunnable replacement for OpenShift's `ccoctl aws`.
//!
//! Each folder is a layer. docs/reference/architecture.md gives their order.

mod aws;
mod cli;
mod commands;
mod config;
mod driver;
mod executor;
mod inventory;
mod platform;
mod resource;
mod system;
mod ui;

fn main() -> std::process::ExitCode {
    cli::main()
}
