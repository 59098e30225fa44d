//! credstrap: a rerunnable replacement for OpenShift's `ccoctl aws`.
//!
//! A module may use only those after it: `cli`, `ui`, `workflow`, then `host`, `platform` and
//! `spec`, then `resource`, `aws` and `base`.

mod aws;
mod cli;
mod commands;
mod config;
mod executor;
mod inventory;
mod model;
mod planner;
mod platform;
mod report;
mod resource;
mod system;
mod ui;

fn main() -> std::process::ExitCode {
    cli::main()
}
