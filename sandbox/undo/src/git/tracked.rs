//! Which files git tracks in a work tree, those of its submodules included.

use std::{
    cell::RefCell,
    cmp::{Ordering, Reverse},
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use approvald_base::{file::read_bounded, stamp::Stamp};
use approvald_git::{Entry, Index, Layout};

use super::objects::blob_id;
use crate::tree::GitId;

const MAX_REPOSITORIES: usize = 256;
const MAX_HASHED_BYTES: u64 = 1 << 20;

/// Whether the repository around the small file at `path` holds it as it is now.
pub fn is_committed(path: &Path) -> bool {
    let top = path.parent().and_then(Layout::top_of);
    top.is_some_and(|top| Tracked::read(top).holds_content_of(path))
}

/// The indexes of a work tree, as they were when they were read.
#[derive(Debug, Default)]
pub(crate) struct Tracked {
    /// Each with the top of its work tree, the deepest first.
    indexes: Vec<(PathBuf, Index)>,
    /// The files that this was read from.
    sources: Vec<(PathBuf, Option<Stamp>)>,
}

impl Tracked {
    /// An index that cannot be read tracks nothing. Its files are then copied like any others.
    pub fn read(work_tree: &Path) -> Self {
        let mut tracked = Self::default();
        let mut pending = vec![work_tree.to_owned()];
        while let Some(top) = pending.pop().filter(|_| tracked.sources.len() < MAX_REPOSITORIES) {
            let layout = Layout::at(&top);
            let source = layout.as_ref().map_or_else(|| top.join(".git/HEAD"), Layout::index_file);
            let pointer = top.join(".git");
            if pointer.is_file() || (layout.is_none() && !pointer.exists()) {
                tracked.sources.push((pointer.clone(), Stamp::of(&pointer)));
            }
            tracked.sources.push((source.clone(), Stamp::of(&source)));
            if let Some(index) = layout.and_then(|layout| Index::read(&layout).ok()) {
                pending.extend(index.nested_repositories().map(|path| top.join(path)));
                tracked.indexes.push((top, index));
            }
        }
        tracked.indexes.sort_by_key(|(top, _)| Reverse(top.as_os_str().len()));
        tracked
    }

    /// Whether reading it again would give the same.
    pub fn is_current(&self) -> bool {
        !self.sources.is_empty()
            && self.sources.iter().all(|(path, stamp)| Stamp::of(path) == *stamp)
    }

    /// Whether the work tree is a repository's.
    pub fn has_repository(&self) -> bool {
        !self.indexes.is_empty()
    }

    /// The `.git` of each repository that another one's index names.
    pub fn nested_git_paths(&self) -> impl Iterator<Item = PathBuf> {
        let nested = self.indexes.iter().rev().skip(1);
        nested.map(|(top, _)| top.join(".git"))
    }

    pub fn holds(&self, path: &Path) -> bool {
        self.around(path).is_some_and(|(index, relative)| {
            look_up(index, relative).is_some_and(Entry::is_tracked)
        })
    }

    /// Whether the index holds the very bytes that the small file at `path` has now.
    pub fn holds_content_of(&self, path: &Path) -> bool {
        let entry = self.around(path).and_then(|(index, relative)| look_up(index, relative));
        let Some(id) = entry.and_then(|entry| GitId::new(entry.id())) else { return false };
        read_bounded(path, MAX_HASHED_BYTES).is_ok_and(|bytes| blob_id(&bytes, id) == id)
    }

    /// Whether some file below the folder `path` is tracked.
    pub fn holds_below(&self, path: &Path) -> bool {
        self.around(path).is_some_and(|(index, relative)| index.tracks_below(relative))
    }

    /// The index of the work tree's own repository.
    pub fn top_index(&self) -> Option<&Index> {
        self.indexes.last().map(|(_, index)| index)
    }

    /// The entry for `path` in [`Self::top_index`].
    pub fn top_entry(&self, path: &Path) -> Option<Entry<'_>> {
        let (top, index) = self.indexes.last()?;
        look_up(index, below(top, path)?)
    }

    fn around<'p>(&self, path: &'p Path) -> Option<(&Index, &'p Path)> {
        self.indexes.iter().find_map(|(top, index)| Some((index, below(top, path)?)))
    }

    /// The paths that only one of the two tracks. `None` if they are not of the same repositories.
    pub fn differences(&self, other: &Self) -> Option<Vec<PathBuf>> {
        if !self.indexes.iter().map(|it| &it.0).eq(other.indexes.iter().map(|it| &it.0)) {
            return None;
        }
        let mut found = Vec::new();
        for ((top, left), (_, right)) in self.indexes.iter().zip(&other.indexes) {
            let mut left = left.tracked_paths().map(Path::as_os_str).peekable();
            let mut right = right.tracked_paths().map(Path::as_os_str).peekable();
            while let (Some(one), Some(other)) = (left.peek(), right.peek()) {
                match one.cmp(other) {
                    Ordering::Less => found.extend(left.next().map(|path| top.join(path))),
                    Ordering::Greater => found.extend(right.next().map(|path| top.join(path))),
                    Ordering::Equal => {
                        left.next();
                        right.next();
                    }
                }
            }
            found.extend(left.chain(right).map(|path| top.join(path)));
        }
        Some(found)
    }
}

fn look_up<'i>(index: &'i Index, relative: &Path) -> Option<Entry<'i>> {
    thread_local! {
        /// Each thread goes through a folder in order.
        static POSITION: RefCell<usize> = const { RefCell::new(0) };
    }
    POSITION.with_borrow_mut(|position| index.get_near(relative, position))
}

/// `path` relative to `top`. It compares bytes, which is several times faster than `strip_prefix`.
fn below<'p>(top: &Path, path: &'p Path) -> Option<&'p Path> {
    let rest = path.as_os_str().as_bytes().strip_prefix(top.as_os_str().as_bytes())?;
    Some(Path::new(OsStr::from_bytes(rest.strip_prefix(b"/")?)))
}
