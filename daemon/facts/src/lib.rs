//! The real file system behind the judge's [`Facts`]. No look-up runs a program.

mod workspace;

use approvald_policy::Facts;

pub use workspace::workspace;

/// The file system. Keep one for the daemon's life, and share it between threads: it caches.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Disk {}

impl Facts for Disk {}
