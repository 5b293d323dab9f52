//! The index of a work tree: its tree, kept up to date at the cost of what has changed.

#[cfg(not(target_os = "linux"))]
mod no_watch;
mod report;
mod scan;
#[cfg(target_os = "linux")]
mod watch;
mod work_tree;

#[cfg(not(target_os = "linux"))]
use no_watch::Watcher;
pub(crate) use scan::{MAX_FOLDER_BYTES, Scan, is_linked_work_tree};
#[cfg(target_os = "linux")]
use watch::Watcher;
pub(crate) use work_tree::{Effort, Index};
