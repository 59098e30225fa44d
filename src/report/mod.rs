//! Checks, findings and results, as typed values. It does no I/O.

pub mod finding;
pub mod outcome;
