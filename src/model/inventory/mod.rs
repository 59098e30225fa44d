//! What a command has read.

mod bucket;
mod cloudfront;
mod provider;
mod role;
mod secret;

pub use bucket::Object;
pub use cloudfront::{LiveDistribution, OLDEST_TLS, is_new_tls};
pub use provider::LiveProvider;
pub use role::{LiveRole, RoleSummary};
pub use secret::{RELEASED, Secret, secret_name};
