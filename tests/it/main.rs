//! Drives the real binary against the sandbox. One test binary, because linking the AWS SDK is
//! slow.

mod agreement;
mod audit;
mod basics;
mod cleanup;
mod connection;
mod credentials;
mod delete;
mod denied_reads;
mod harm;
mod hosts;
mod inspect;
mod keys;
mod layers;
mod locked_down;
mod logins;
mod migration;
mod overlap;
mod pipelines;
mod repair;
mod roles;
mod safety;
mod snapshots;
mod support;
mod sweep;
mod workloads;
