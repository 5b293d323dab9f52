//! Snapshots of a workspace from before a command, and the means to bring them back.
//!
//! [`Store::begin`] saves what a command puts at risk, and [`Store::finish`] notes what it changed.
//! [`Store::plan`] compares both with the present, so that [`Store::undo`] restores what that
//! command changed and nothing that was edited since.
//!
//! The cost follows the change, not the size of the workspace:
//!
//! | Module | Job |
//! |---|---|
//! | `index` | Keeps a `tree` of each work tree up to date, from the kernel's reports |
//! | `git` | Tells which files need no copy, and saves the index and the refs |
//! | `storage` | Keeps all other content in chunks, each once |
//! | `taking` | Takes the two snapshots, and cuts the `record` down to their `changes` |
//! | `undoing` | Plans an undo and carries it out. It needs no index, and so no daemon |
//!
//! No program of a repository's runs: its filters and hooks are code.

mod changes;
mod classes;
mod coverage;
mod derived;
mod error;
mod git;
mod index;
mod legacy;
mod record;
mod scope;
mod source;
mod storage;
mod store;
mod stored_tree;
mod taking;
mod tree;
mod undoing;

pub use coverage::Coverage;
pub use error::Error;
pub use git::is_committed;
pub use record::{Label, Record, Tally};
pub use scope::{Allowance, Gap, Limits, Promise, Retention, Scope};
pub use store::Store;
pub use taking::{Inventory, Snapshot};
pub use undoing::{Change, Item, Obstacle, Options, Plan, Step, Texts};
