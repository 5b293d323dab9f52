//! A value that follows a file, at the cost of one `stat` for each look.

use std::{
    fs,
    io::ErrorKind,
    path::PathBuf,
    sync::Arc,
    thread,
    time::{Duration, SystemTime},
};

use approvald_base::stamp::Stamp;
use serde::de::DeserializeOwned;

use super::parse::{self, Fault};

/// A file that has gone or been emptied is read again so many times, this far apart.
const REREADS: usize = 25;
const REREAD_AFTER: Duration = Duration::from_millis(4);

#[derive(PartialEq)]
enum Seen {
    Missing,
    Present(Stamp),
}

struct Loaded<T> {
    text: Result<String, Fault>,
    value: Arc<T>,
}

pub(super) struct Watched<T> {
    path: PathBuf,
    /// `None` while the file's stamp cannot be relied on.
    seen: Option<Seen>,
    loaded: Option<Loaded<T>>,
}

impl<T> Watched<T> {
    pub(super) fn new(path: PathBuf) -> Self {
        Self { path, seen: None, loaded: None }
    }

    /// The last value, if the file is sure to be the same as when that was made.
    pub(super) fn unchanged(&self) -> Option<Arc<T>> {
        let loaded = self.loaded.as_ref()?;
        (self.seen.is_some() && self.look() == self.seen).then(|| loaded.value.clone())
    }

    /// The value that `build` makes of the parsed file. It is the same `Arc` for the same text.
    pub(super) fn get<F: DeserializeOwned>(
        &mut self,
        build: impl FnOnce(Result<F, Fault>) -> T,
    ) -> Arc<T> {
        if let Some(value) = self.unchanged() {
            return value;
        }
        self.seen = self.look();
        let text = match &self.loaded {
            Some(Loaded { text: Ok(known), .. }) if !known.is_empty() => {
                once_saved(|| parse::read(&self.path))
            }
            _ => parse::read(&self.path),
        };
        if let Some(loaded) = self.loaded.as_ref().filter(|loaded| loaded.text == text) {
            return loaded.value.clone();
        }
        let value = Arc::new(build(text.clone().and_then(|text| parse::parse(&self.path, &text))));
        self.loaded = Some(Loaded { text, value: value.clone() });
        value
    }

    fn look(&self) -> Option<Seen> {
        let file = match fs::symlink_metadata(&self.path) {
            Ok(link) if link.is_symlink() => fs::metadata(&self.path).ok()?,
            Ok(file) => file,
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Some(Seen::Missing),
            Err(_) => return None,
        };
        let stamp = Stamp::from(&file);
        stamp.is_settled(SystemTime::now()).then_some(Seen::Present(stamp))
    }
}

/// Reads a file until it is not empty, for up to 100 ms. Editors save by emptying the file or moving
/// it away. Read in that instant, it would have no rules, and cards that wait because of one would
/// be let through.
pub(super) fn once_saved(mut read: impl FnMut() -> Result<String, Fault>) -> Result<String, Fault> {
    for _ in 0..REREADS {
        match read() {
            Ok(text) if text.is_empty() => thread::sleep(REREAD_AFTER),
            saved => return saved,
        }
    }
    read()
}
