//! Decides which files need no copy, because their repository holds their very bytes.
//!
//! git stores a file as its filters and its conversion of line ends leave it, and forgets objects
//! that nothing refers to. So a file counts as held only on proof, and only while the object is
//! there. A record never depends on git for long: once its command has ended, the content that it
//! needs is copied out.

use std::{
    collections::HashSet,
    ffi::OsStr,
    fs,
    io::Read,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
    time::SystemTime,
};

use approvald_base::stamp::Stamp;
use approvald_git::{EntryKind, FileTimes, Layout};
use rayon::prelude::*;
use rustix::fs::CWD;

use super::{
    conversion::Conversion,
    objects::{Objects, blob_id, pack_files},
    tracked::Tracked,
};
use crate::tree::{GitId, Stat};

/// A blob is read into memory whole, so a larger file is copied in chunks.
const MAX_BORROWED_BYTES: u64 = 64 << 20;
/// Up to this many files are all proved by their hash, whatever the index says.
const ALWAYS_HASHED: usize = 2000;
/// Hashing a file of up to this size is quicker than opening a loose object.
const QUICK_TO_HASH_BYTES: u64 = 16 << 10;

/// What is known of one work tree's repository. A folder outside git has one that holds nothing.
#[derive(Debug)]
pub(crate) struct Repository {
    work_tree: PathBuf,
    pub layout: Option<Layout>,
    pub tracked: Arc<Tracked>,
    /// Goes up whenever an object may have gone.
    pub losses: u64,
    packs: HashSet<(PathBuf, u64)>,
    /// The loose objects, by the first byte of their ids.
    loose: Vec<LooseFolder>,
}

#[derive(Clone, Debug, Default)]
struct LooseFolder {
    /// `None` if the folder has to be listed again.
    stamp: Option<Stamp>,
    /// The 16 bytes of each id that follow the first, sorted.
    ids: Vec<u128>,
}

impl Repository {
    pub fn new(work_tree: &Path) -> Self {
        Self {
            work_tree: work_tree.into(),
            layout: None,
            tracked: Arc::default(),
            losses: 0,
            packs: HashSet::new(),
            loose: vec![LooseFolder::default(); 256],
        }
    }

    pub fn objects_dir(&self) -> Option<PathBuf> {
        self.layout.as_ref().map(|layout| layout.common_dir.join("objects"))
    }

    /// Catches up with what git tracks, and not with its objects.
    pub fn refresh_index(&mut self) {
        if !self.tracked.is_current() {
            self.tracked = Arc::new(Tracked::read(&self.work_tree));
        }
    }

    /// Catches up with the disk.
    pub fn refresh(&mut self) {
        self.layout = Layout::at(&self.work_tree);
        let dir = self.objects_dir().unwrap_or_else(|| self.work_tree.join(".git/objects"));
        let Self { work_tree, tracked, loose, .. } = self;
        let read_index = || {
            if !tracked.is_current() {
                *tracked = Arc::new(Tracked::read(work_tree));
            }
        };
        let list_loose = || {
            let folders = loose.par_iter_mut().with_min_len(32).enumerate();
            folders.map(|(byte, folder)| folder.refresh(&dir, byte)).filter(|lost| *lost).count()
        };
        let ((), shrunk_folders) = rayon::join(read_index, list_loose);
        let sized = |path: PathBuf| Stamp::of(&path).map(|stamp| (path, stamp.size));
        let packs: HashSet<_> = pack_files(&dir).filter_map(sized).collect();
        if shrunk_folders > 0 || !self.packs.is_subset(&packs) {
            self.losses += 1;
        }
        self.packs = packs;
    }

    /// Prepares to be asked about `files` files.
    pub fn lender(&self, files: usize, home: &Path) -> Lender<'_> {
        let conversion = match (&self.layout, self.tracked.top_index()) {
            (Some(layout), Some(index)) if files > ALWAYS_HASHED => {
                Conversion::of(layout, index, home)
            }
            _ => Conversion::Any,
        };
        Lender { repository: self, conversion, objects: OnceLock::new() }
    }
}

impl LooseFolder {
    /// Returns whether an object has gone.
    fn refresh(&mut self, objects_dir: &Path, first_byte: usize) -> bool {
        let dir = objects_dir.join(format!("{first_byte:02x}"));
        let now = SystemTime::now();
        let stamp = Stamp::of(&dir);
        if stamp == self.stamp && (stamp.is_some() || self.ids.is_empty()) {
            return false;
        }
        let id = |name: &OsStr| u128::from_str_radix(name.to_str()?.get(..32)?, 16).ok();
        let entries = fs::read_dir(&dir).into_iter().flatten().flatten();
        let mut ids: Vec<_> = entries.filter_map(|entry| id(&entry.file_name())).collect();
        ids.sort_unstable();
        let lost = self.ids.iter().any(|id| ids.binary_search(id).is_err());
        *self = Self { stamp: stamp.filter(|stamp| stamp.is_settled(now)), ids };
        lost
    }
}

/// Answers for the files of one snapshot.
pub(crate) struct Lender<'a> {
    repository: &'a Repository,
    conversion: Conversion,
    objects: OnceLock<Objects>,
}

impl Lender<'_> {
    /// The blob that has the same bytes as the file at `path`, if the repository holds one.
    pub fn blob_for(&self, path: &Path, stat: &Stat) -> Option<GitId> {
        let entry = self.repository.tracked.top_entry(path)?;
        let id = GitId::new(entry.id())?;
        let is_file = matches!(entry.kind(), EntryKind::File { .. });
        if !is_file || stat.size > MAX_BORROWED_BYTES {
            return None;
        }
        let Stat { inode, size, modified_ns, changed_ns, .. } = *stat;
        let is_unchanged = entry.is_unchanged(FileTimes { inode, size, modified_ns, changed_ns });
        let is_same = match self.conversion {
            Conversion::None if is_unchanged => self.holds(id),
            Conversion::LineEnds
                if is_unchanged && (size > QUICK_TO_HASH_BYTES || !self.is_loose(id)) =>
            {
                self.objects(id)?.size(id)? == size
            }
            _ => self.holds(id) && hash_of(path, stat, id)? == id,
        };
        if is_same { Some(id) } else { None }
    }

    pub fn holds(&self, id: GitId) -> bool {
        self.is_loose(id) || self.objects(id).is_some_and(|objects| objects.is_packed(id))
    }

    fn is_loose(&self, id: GitId) -> bool {
        let id = id.object_id();
        let ids = &self.repository.loose[usize::from(id.first_byte())].ids;
        let rest = id.as_bytes()[1..].first_chunk();
        rest.is_some_and(|rest| ids.binary_search(&u128::from_be_bytes(*rest)).is_ok())
    }

    fn objects(&self, like: GitId) -> Option<&Objects> {
        if self.objects.get().is_none() {
            let dir = self.repository.objects_dir()?;
            self.objects.get_or_init(|| Objects::open(&dir, like));
        }
        self.objects.get()
    }
}

fn hash_of(path: &Path, stat: &Stat, like: GitId) -> Option<GitId> {
    let (mut file, now) = stat.open(CWD, path).ok().filter(|(_, now)| stat.is_untouched(now))?;
    let mut bytes = vec![0; usize::try_from(now.size).ok()?];
    file.read_exact(&mut bytes).ok()?;
    Some(blob_id(&bytes, like))
}
