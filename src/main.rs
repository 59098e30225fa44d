//! credstrap: a rerunnable replacement for OpenShift's `ccoctl aws`.
//!
//! A module may use only those after it: `cli`, `ui`, `workflow`, then `host`, `platform` and `spec`, then
//! `resource`, `aws` and `base`.

mod aws;
mod base;
mod cli;
mod host;
mod platform;
mod resource;
mod spec;
mod ui;
mod workflow;

fn main() -> std::process::ExitCode {
    cli::main()
}
