//! The real file system behind the judge's [`Facts`]. No look-up runs a program.

mod cache;
mod repository;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use approvald_base::file::{is_absence, read_bounded};
use approvald_policy::{Discovery, Entry, EntryKind, Facts, Listing, Node, Repository};

use crate::cache::Cache;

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
            sources.add(file);
            let text = read_text(file)?;
            Some((text.len() / 64, text.into()))
        })
    }

    fn repository(&self, dir: &Path, home: &Path) -> Discovery {
        repository::discover(dir, home, &self.repositories)
    }
}

/// A small file's text. A missing file is an empty one.
fn read_text(file: &Path) -> Option<String> {
    match read_bounded(file, MAX_TEXT_BYTES) {
        Ok(bytes) => {
            Some(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned())
        }
        Err(error) if is_absence(&error) => Some(String::new()),
        Err(_) => None,
    }
}
