//! All that credstrap decides. Nothing here does I/O: facts come in as values, and plans, refusals
//! and reports go out as values.
//!
//! `model` is the lowest layer. `planner`, `report` and `procedure` follow, and each builds on
//! those before it.

#![cfg_attr(
    test,
    allow(clippy::disallowed_methods, reason = "tests read their fixtures")
)]

pub mod model;
pub mod planner;
pub mod procedure;
pub mod report;
