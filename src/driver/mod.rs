//! Between a command and the I/O: a job, its look at AWS, and the ways to carry it out.
//!
//! [`converge`] makes a whole stack as it is wanted, and [`deletion`] takes it away. [`run`] is the
//! one loop behind every procedure. [`offline`] and [`key_pair`] write files, and need no AWS.

pub mod converge;
pub mod deletion;
pub mod job;
pub mod key_pair;
pub mod observe;
pub mod offline;
mod other_manifests;
mod procedure;
mod record;
mod requests;
mod similar;
pub mod throwaway;

pub use job::Job;
pub use procedure::run;
