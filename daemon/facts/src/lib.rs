//! The real file system behind the judge's [`Facts`]. No look-up runs a program.

mod cache;
mod git_config;
mod git_index;
mod repository;
mod workspace;

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use approvald_policy::{Discovery, Entry, EntryKind, Facts, Listing, Node, Repository};

use crate::cache::{Cache, Sources};
pub use crate::workspace::workspace;

const MAX_ENTRIES: usize = 50_000;
const MAX_TEXT_BYTES: u64 = 1 << 20;

/// The file system. Keep one for the daemon's life, and share it between threads: it caches.
#[derive(Debug, Default)]
pub struct Disk {
    listings: Cache<Listing>,
    texts: Cache<str>,
    repositories: Cache<Repository>,
}

impl Facts for Disk {
    fn node(&self, path: &Path) -> Node {
        match fs::symlink_metadata(path) {
            Ok(meta) if meta.is_dir() => Node::Directory,
            Ok(meta) if meta.is_file() => {
                Node::File { executable: meta.permissions().mode() & 0o111 != 0 }
            }
            Ok(meta) if meta.is_symlink() => {
                let target =
                    fs::read_link(path).ok().and_then(|it| it.into_os_string().into_string().ok());
                target.map_or(Node::Unknown, Node::Link)
            }
            Ok(_) => Node::Special,
            Err(error) if is_absence(&error) => Node::Missing,
            Err(_) => Node::Unknown,
        }
    }

    fn list(&self, dir: &Path) -> Option<Arc<Listing>> {
        self.listings.get(dir, |sources| {
            sources.add(dir);
            let mut entries = Vec::new();
            for entry in fs::read_dir(dir).ok()? {
                let entry = entry.ok().filter(|_| entries.len() < MAX_ENTRIES)?;
                let kind = match entry.file_type().ok()? {
                    kind if kind.is_dir() => EntryKind::Directory,
                    kind if kind.is_symlink() => EntryKind::Link,
                    _ => EntryKind::Other,
                };
                entries.push(Entry { name: entry.file_name().into_string().ok()?, kind });
            }
            Some((entries.len(), Arc::new(Listing::new(entries))))
        })
    }

    fn text(&self, file: &Path) -> Option<Arc<str>> {
        self.texts.get(file, |sources| {
            let text = read_text(file, sources)?;
            Some((text.len() / 64, text.into()))
        })
    }

    fn repository(&self, dir: &Path, home: &Path) -> Discovery {
        repository::discover(dir, home, &self.repositories)
    }
}

fn is_absence(error: &std::io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::InvalidFilename
    )
}

/// A regular file's bytes, or none if it is missing. `None`: it is too large or cannot be read.
fn read(file: &Path, most_bytes: u64, sources: &mut Sources) -> Option<Vec<u8>> {
    sources.add(file);
    match fs::metadata(file) {
        Ok(meta) if meta.is_file() && meta.len() <= most_bytes => fs::read(file).ok(),
        Err(error) if is_absence(&error) => Some(Vec::new()),
        _ => None,
    }
}

fn read_text(file: &Path, sources: &mut Sources) -> Option<String> {
    let bytes = read(file, MAX_TEXT_BYTES, sources)?;
    Some(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned())
}
