//! Changes to files that have not been written yet.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    fs, io,
    path::{Path, PathBuf},
};

use approvald_base::file::{behind_links, write_atomically};
use serde::{Deserialize, Serialize};

use super::Error;

pub(super) const BOM: &str = "\u{feff}";

/// One file's text before and after. `None` means that there is no file.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Change {
    /// What is on disk.
    pub before: Option<String>,
    /// What is to be.
    pub after: Option<String>,
}

/// The files that have been read, with the changes made to them.
#[derive(Default)]
pub struct Draft(pub(super) BTreeMap<PathBuf, Change>);

impl Draft {
    /// The files that differ from what is on disk.
    pub fn changes(&self) -> impl Iterator<Item = (&Path, &Change)> {
        let changed = self.0.iter().filter(|(_, change)| change.before != change.after);
        changed.map(|(path, change)| (path.as_path(), change))
    }

    /// The file's text, without a byte order mark. Empty if there is no file.
    pub(crate) fn read(&mut self, path: &Path) -> Result<String, Error> {
        let text = self.file(path)?.after.as_deref().unwrap_or_default();
        Ok(text.trim_start_matches(BOM).into())
    }

    /// Changes the file's text. `edit` sees plain line feeds and no byte order mark, and the file
    /// keeps its own.
    pub(crate) fn edit(
        &mut self,
        path: &Path,
        edit: impl FnOnce(&str) -> Result<String, Error>,
    ) -> Result<(), Error> {
        let file = self.file(path)?;
        let old = file.after.as_deref().unwrap_or_default();
        let mark = if old.starts_with(BOM) { BOM } else { "" };
        let crlf = old.matches("\r\n").count() * 2 > old.matches('\n').count();
        let plain = old[mark.len()..].replace("\r\n", "\n");
        let new = edit(&plain)?;
        if new != plain {
            let new = if crlf { new.replace('\n', "\r\n") } else { new };
            file.after = Some(format!("{mark}{new}"));
        }
        Ok(())
    }

    pub(crate) fn remove(&mut self, path: &Path) -> Result<(), Error> {
        self.file(path)?.after = None;
        Ok(())
    }

    fn file(&mut self, path: &Path) -> Result<&mut Change, Error> {
        Ok(match self.0.entry(path.into()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let text = on_disk(path)?;
                new.insert(Change { before: text.clone(), after: text })
            }
        })
    }
}

pub(super) fn on_disk(path: &Path) -> Result<Option<String>, Error> {
    match fs::read_to_string(path) {
        Ok(text) => Ok(Some(text)),
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(cause) if cause.kind() == io::ErrorKind::InvalidData => {
            Err(Error::unparsed(path, "it is not UTF-8 text"))
        }
        Err(cause) => Err(Error::at(path)(cause)),
    }
}

/// Replaces or removes the file that `path` leads to. Links stay.
pub(super) fn store(path: &Path, text: Option<&str>) -> io::Result<()> {
    if fs::metadata(path).is_ok_and(|old| old.permissions().readonly()) {
        return Err(io::Error::other("it is read-only"));
    }
    match text {
        Some(text) => write_atomically(path, text.as_bytes()),
        None => fs::remove_file(behind_links(path)),
    }
}
