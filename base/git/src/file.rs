//! Bounded reads of a repository's files.

use std::path::Path;

use approvald_base::file::{is_absence, read_bounded};

use crate::error::Error;

/// The bytes of a regular file. As for git, a missing file is an empty one.
pub(crate) fn read(path: &Path, max_bytes: u64) -> Result<Vec<u8>, Error> {
    match read_bounded(path, max_bytes) {
        Ok(bytes) => Ok(bytes),
        Err(error) if is_absence(&error) => Ok(Vec::new()),
        Err(source) => Err(Error::Unreadable { path: path.to_owned(), source }),
    }
}
