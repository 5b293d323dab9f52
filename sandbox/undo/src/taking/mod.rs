//! Takes the snapshots around a command.
//!
//! [`begin`] saves what is at risk, and writes a record that holds the whole state. [`finish`]
//! compares that with what the command left, and cuts the record down to the differences.

mod begin;
mod budget;
mod finish;
mod inventory;
mod mentions;
mod named;
mod pauses;
mod project;
mod prune;
mod save;
mod temp;
mod work_trees;

pub use begin::Snapshot;
pub use inventory::Inventory;
pub(crate) use project::{DirLock, Project, share};
