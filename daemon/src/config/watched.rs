//! A value that follows a file, at the cost of one `stat` for each look.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::PathBuf,
    sync::Arc,
    thread,
    time::{Duration, SystemTime},
};

use serde::de::DeserializeOwned;

use super::parse;

/// File times are coarse: a file this fresh may change again and keep its stamp.
const SETTLES: Duration = Duration::from_millis(50);
/// A file that has gone or been emptied is read again so many times, this far apart.
const REREADS: usize = 25;
const REREAD_AFTER: Duration = Duration::from_millis(4);

#[derive(PartialEq)]
enum Stamp {
    Missing,
    Present { inode: u64, length: u64, changed: (i64, i64) },
}

pub(super) struct Watched<T> {
    path: PathBuf,
    /// `None` while the stamp cannot be relied on.
    stamp: Option<Stamp>,
    loaded: Option<(Result<String, String>, Arc<T>)>,
}

impl<T> Watched<T> {
    pub(super) fn new(path: PathBuf) -> Self {
        Self { path, stamp: None, loaded: None }
    }

    /// The value that `build` makes of the parsed file, and whether it is a new one.
    pub(super) fn get<F: DeserializeOwned>(
        &mut self,
        build: impl FnOnce(Result<F, String>) -> T,
    ) -> (Arc<T>, bool) {
        let stamp = self.look();
        let unchanged = stamp.is_some() && stamp == self.stamp;
        self.stamp = stamp;
        let text = match &self.loaded {
            Some((_, value)) if unchanged => return (value.clone(), false),
            Some((Ok(known), _)) if !known.is_empty() => once_saved(|| parse::read(&self.path)),
            _ => parse::read(&self.path),
        };
        match &self.loaded {
            Some((known, value)) if *known == text => (value.clone(), false),
            _ => {
                let value =
                    Arc::new(build(text.clone().and_then(|text| parse::parse(&self.path, &text))));
                (self.loaded.insert((text, value)).1.clone(), true)
            }
        }
    }

    fn look(&self) -> Option<Stamp> {
        let file = match fs::symlink_metadata(&self.path) {
            Ok(link) if link.is_symlink() => fs::metadata(&self.path).ok()?,
            Ok(file) => file,
            Err(cause) => {
                return (cause.kind() == std::io::ErrorKind::NotFound).then_some(Stamp::Missing);
            }
        };
        let age = SystemTime::now()
            .duration_since(file.modified().ok()?)
            .unwrap_or_else(|ahead| ahead.duration());
        (age > SETTLES).then(|| Stamp::Present {
            inode: file.ino(),
            length: file.len(),
            changed: (file.ctime(), file.ctime_nsec()),
        })
    }
}

/// Editors save by emptying the file or moving it away. Taken at its word in that instant, it would
/// drop every rule, and let through the cards that wait because of one.
pub(super) fn once_saved(
    mut read: impl FnMut() -> Result<String, String>,
) -> Result<String, String> {
    for _ in 0..REREADS {
        match read() {
            Ok(text) if text.is_empty() => thread::sleep(REREAD_AFTER),
            saved => return saved,
        }
    }
    read()
}
