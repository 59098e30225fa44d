//! An issuer's resources, and what it serves.

mod elsewhere;
mod resources;
pub mod serving;

pub use resources::{Hardening, IssuerPart, IssuerSpec, discovery_permissions, migration_permissions};
