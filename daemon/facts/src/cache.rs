//! A cache whose entries are checked against the files they came from at every use.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use approvald_base::stamp::Stamp;

/// What one cache may hold, in units of about 64 bytes.
const MAX_WEIGHT: usize = 400_000;

/// The files that a value was made from, each as it was before it was read.
#[derive(Debug, Default)]
pub(crate) struct Sources(Vec<(PathBuf, Option<Stamp>)>);

impl Sources {
    pub fn add(&mut self, path: &Path) {
        self.0.push((path.to_owned(), Stamp::of(path)));
    }

    pub fn paths(&self) -> Vec<PathBuf> {
        self.0.iter().map(|(path, _)| path.clone()).collect()
    }
}

#[derive(Debug)]
struct Entries<T: ?Sized> {
    values: HashMap<OsString, (Arc<Sources>, Arc<T>)>,
    weight: usize,
}

#[derive(Debug)]
pub(crate) struct Cache<T: ?Sized>(Mutex<Entries<T>>);

impl<T: ?Sized> Default for Cache<T> {
    fn default() -> Self {
        Self(Mutex::new(Entries { values: HashMap::new(), weight: 0 }))
    }
}

impl<T: ?Sized> Cache<T> {
    fn lock(&self) -> MutexGuard<'_, Entries<T>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The value for `key`. `load` names its sources before it reads them, and gives its weight.
    pub fn get(
        &self,
        key: &Path,
        load: impl FnOnce(&mut Sources) -> Option<(usize, Arc<T>)>,
    ) -> Option<Arc<T>> {
        let cached = self.lock().values.get(key.as_os_str()).cloned();
        if let Some((sources, value)) = cached
            && sources.0.iter().all(|(path, stamp)| Stamp::of(path) == *stamp)
        {
            return Some(value);
        }
        let now = SystemTime::now();
        let mut sources = Sources::default();
        let (weight, value) = load(&mut sources)?;
        if sources.0.iter().all(|(_, stamp)| stamp.is_none_or(|stamp| stamp.is_settled(now))) {
            let mut entries = self.lock();
            entries.weight += weight + 8;
            if entries.weight > MAX_WEIGHT {
                *entries = Entries { values: HashMap::new(), weight };
            }
            entries.values.insert(key.into(), (Arc::new(sources), Arc::clone(&value)));
        }
        Some(value)
    }
}
