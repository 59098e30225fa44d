//! All that credstrap decides. Nothing here does I/O: facts come in as values, and plans, refusals
//! and reports go out as values.
//!
//! `model` is the lowest layer. `planner` builds on it, and `report` on both.

#![cfg_attr(
    test,
    allow(clippy::disallowed_methods, reason = "tests read their fixtures")
)]

pub mod model;
pub mod planner;
pub mod report;
