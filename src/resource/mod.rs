//! One file for each resource. Each implements [`Resource`], and every command works from that alone.

pub mod access_log;
pub mod block;
pub mod bucket;
pub mod bucket_policy;
pub mod discovery;
pub mod distribution;
mod engine;
pub mod escrow;
pub mod file;
mod iam;
pub mod key_set;
pub mod kms;
pub mod lifecycle;
pub mod managed_policy;
pub mod object;
pub mod origin_access;
pub mod provider;
pub mod retired_keys;
pub mod role;
pub mod s3;
pub mod supplied_role;
pub mod versioning;

pub use engine::*;

#[cfg(test)]
mod tests;
