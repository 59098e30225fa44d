//! The commands that change a live stack or a cluster, as pure code.
//!
//! A procedure is a list of tasks. Each task looks at the [`Facts`] and says what comes [`Next`]: a
//! write, a wait, or nothing. If it needs a fact that has not been read, it halts, and is asked
//! again once that fact is there. A [`Cursor`] goes through the tasks, and hands the I/O to its
//! caller as [`Effect`]s. In a preview it plays the writes in memory instead.

pub mod cluster_target;
pub mod conversion;
mod cursor;
mod facts;
pub mod keys;
mod logins;
pub mod migration;
mod next;
pub mod recovery;
pub mod revocation;
pub mod rotation;
pub mod secrets;
mod switch;
mod tasks;
#[cfg(test)]
pub mod tests;
pub mod upgrade;

pub use cursor::{Cursor, Effect};
pub use facts::{Facts, Halt, Topic};
pub use next::Notice;
pub use tasks::{Procedure, Tasks};

use facts::{Asked, Assumption, all_of};
use next::{Decision, Next, Wait};
