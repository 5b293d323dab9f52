//! The limits of a measurement.

use std::{path::PathBuf, time::Instant};

/// Where and for how long to measure.
#[derive(Clone, Debug)]
pub struct Bounds {
    /// A directory that confined code cannot write, for short-lived files.
    pub private_dir: PathBuf,
    /// The person's home, for git's own settings.
    pub user_home: PathBuf,
    /// When to stop counting.
    pub deadline: Instant,
}

impl Bounds {
    pub(crate) fn is_over(&self) -> bool {
        Instant::now() >= self.deadline
    }
}
