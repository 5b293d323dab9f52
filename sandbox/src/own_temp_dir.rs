//! A `TMPDIR` for one command, in which it can have Unix sockets.
//!
//! Seatbelt allows sockets by their path, and the shared temp folders hold other programs' too.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::PathBuf,
};

use crate::{
    environment::Changes,
    error::{At, Error},
    layout::{Access, Layout},
};

/// A socket's path has to be short.
const PARENT: &str = "/tmp";

pub(crate) struct OwnTempDir(PathBuf);

impl OwnTempDir {
    pub fn add(layout: &mut Layout, changes: &mut Changes) -> Result<Self, Error> {
        let mut builder = tempfile::Builder::new();
        builder.prefix("confined-").permissions(Permissions::from_mode(0o700));
        let dir = builder.tempdir_in(PARENT).at(PARENT)?.keep().canonicalize().at(PARENT)?;
        layout.set(&dir, Access::Write);
        layout.own_temp_dir = Some(dir.clone());
        changes.insert("TMPDIR".into(), Some(dir.clone().into()));
        Ok(Self(dir))
    }
}

impl Drop for OwnTempDir {
    /// One with files in it stays, since a later command may read them.
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.0);
    }
}
