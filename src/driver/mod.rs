//! Between a command and the I/O: a job, its look at AWS, and the two ways to carry it out.
//!
//! [`converge`] makes a whole stack as it is wanted. [`run`] is the one loop behind every procedure.

pub mod converge;
pub mod job;
pub mod observe;
mod other_manifests;
mod procedure;
mod record;

pub use job::Job;
pub use procedure::run;
