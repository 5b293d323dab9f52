//! The real file system behind the judge's [`Facts`].

mod cache;
mod links;
mod repository;

use std::collections::HashSet;
use std::fs::{self, Metadata};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use approvald_base::file::{is_absence, open_regular, read_bounded};
use approvald_base::links::{FileId, linked_secrets};
use approvald_base::places::{Content, Places};
use approvald_policy::{
    ChangedPaths, Discovery, Entry, EntryKind, Facts, File, GitQuery, Listing, Machine, Node,
    Repository,
};
use rustix::fs::Access;
use rustix::io::Errno;

use crate::cache::Cache;

const MAX_ENTRIES: usize = 50_000;
const MAX_TEXT_BYTES: u64 = 1 << 20;

/// The file system. Keep one for the daemon's life, and share it between threads: it caches.
#[derive(Debug)]
pub struct Disk {
    private_dir: PathBuf,
    listings: Cache<Listing>,
    texts: Cache<str>,
    contents: Cache<Content>,
    repositories: Cache<Repository>,
    machines: Cache<Machine>,
}

impl Disk {
    /// `private_dir` is for short-lived files. Confined code must not be able to write it.
    pub fn new(private_dir: PathBuf) -> Self {
        Self {
            private_dir,
            listings: Cache::default(),
            texts: Cache::default(),
            contents: Cache::default(),
            repositories: Cache::default(),
            machines: Cache::default(),
        }
    }

    /// `machine`, with the files that its secrets, its agents' wiring and `own_files` now lead to.
    /// Give it the same arguments each time.
    pub fn follow_links(&self, machine: &Machine, own_files: &[PathBuf]) -> Option<Arc<Machine>> {
        self.machines.get(&machine.home, |sources| {
            Some((0, Arc::new(links::follow(machine, own_files, sources))))
        })
    }
}

impl Facts for Disk {
    fn node(&self, path: &Path) -> Node {
        match fs::symlink_metadata(path) {
            Ok(found) if found.is_dir() => Node::Directory,
            Ok(found) if found.is_file() => Node::File(describe(path, &found)),
            Ok(found) if found.is_symlink() => {
                let target = fs::read_link(path).ok().and_then(|it| it.to_str().map(str::to_owned));
                target.map_or(Node::Unknown, Node::Link)
            }
            Ok(_) => Node::Special,
            Err(error) if is_absence(&error) => Node::Missing,
            // EPERM is different: macOS gives it to the daemon alone, for the person's documents.
            Err(error) if Errno::from_io_error(&error) == Some(Errno::ACCESS) => Node::Denied,
            Err(_) => Node::Unknown,
        }
    }

    fn list(&self, dir: &Path) -> Option<Arc<Listing>> {
        self.listings.get(dir, |sources| {
            sources.add(dir);
            let mut entries = Vec::new();
            for entry in fs::read_dir(dir).ok()? {
                if entries.len() == MAX_ENTRIES {
                    return None;
                }
                let entry = entry.ok()?;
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
            let bytes = read_bounded(file, MAX_TEXT_BYTES).ok()?;
            let text = String::from_utf8_lossy(&bytes);
            Some((text.len() / 64, text.trim_start_matches('\u{feff}').into()))
        })
    }

    fn content(&self, file: &Path) -> Content {
        let content = self.contents.get(file, |sources| {
            sources.add(file);
            let content = approvald_redact::read_content(file, open_regular(file).ok()?).ok()?;
            Some((0, Arc::new(content)))
        });
        content.map_or(Content::Unknown, |content| *content)
    }

    fn linked_secrets(&self, places: &Places<'_>) -> Option<HashSet<FileId>> {
        Some(linked_secrets(places))
    }

    fn repository(&self, dir: &Path, home: &Path) -> Discovery {
        repository::discover(dir, home, &self.repositories)
    }

    fn changed_paths(&self, query: &GitQuery<'_>) -> Option<ChangedPaths> {
        repository::changed_paths(query, &self.private_dir)
    }
}

fn describe(path: &Path, file: &Metadata) -> File {
    let mode = file.permissions().mode();
    File {
        executable: mode & 0o111 != 0,
        restricted: mode & 0o004 == 0 && rustix::fs::access(path, Access::READ_OK).is_ok(),
        linked: FileId::if_linked(file),
    }
}
