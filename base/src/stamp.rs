//! Tells whether a file has changed, without reading it.

use std::{
    fs::{self, Metadata},
    os::unix::fs::MetadataExt,
    path::Path,
    time::{Duration, SystemTime},
};

/// The tick of a file system's clock, with room to spare.
const TICK: Duration = Duration::from_millis(50);
/// The same where file times are whole seconds, or two as on FAT.
const COARSE_TICK: Duration = Duration::from_millis(2500);

/// Changes whenever its file does, because no program can set a file's change time.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct Stamp {
    /// The file system.
    pub device: u64,
    /// The file within it.
    pub inode: u64,
    /// Its length in bytes.
    pub size: u64,
    /// When its content or its metadata last changed, as Unix time.
    pub changed: Duration,
}

impl Stamp {
    /// The stamp of the file that `path` leads to. `None` if it cannot be looked up.
    pub fn of(path: &Path) -> Option<Self> {
        fs::metadata(path).ok().as_ref().map(Self::from)
    }

    /// Whether a change after `now` is sure to give a different stamp. A second change within the
    /// same tick of the file system's clock leaves no trace, so a fresh stamp proves nothing.
    pub fn is_settled(self, now: SystemTime) -> bool {
        let tick = if self.changed.subsec_nanos() == 0 { COARSE_TICK } else { TICK };
        now.duration_since(SystemTime::UNIX_EPOCH).is_ok_and(|now| self.changed + tick < now)
    }
}

impl From<&Metadata> for Stamp {
    fn from(file: &Metadata) -> Self {
        let nanos = u32::try_from(file.ctime_nsec()).unwrap_or(0);
        Self {
            device: file.dev(),
            inode: file.ino(),
            size: file.len(),
            changed: Duration::new(file.ctime().unsigned_abs(), nanos),
        }
    }
}
