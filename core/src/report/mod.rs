//! Checks, findings and results, as typed values. It does no I/O.

pub mod accepted;
pub mod audit;
pub mod diagnosis;
pub mod evidence;
pub mod finding;
pub mod keys;
pub mod outcome;
pub mod self_test;
pub mod stack_entry;
pub mod support;
pub mod verification;
