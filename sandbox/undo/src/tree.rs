//! The state of files at one moment, as a tree that shares its unchanged folders with earlier ones.
//!
//! Two trees are compared by the folders that they do not share, and each folder sums up what lies
//! below it. So the work on a tree follows what changed in it, not its size.

use std::{
    ffi::{OsStr, OsString},
    fs::File,
    hash::{DefaultHasher, Hash, Hasher},
    os::{fd::AsFd, unix::ffi::OsStringExt},
    path::Path,
    sync::{Arc, OnceLock},
    time::{Duration, SystemTime},
};

use approvald_base::stamp::Stamp;
use rayon::prelude::*;
use rustix::{
    fs::{AtFlags, CWD, FileType, Mode, OFlags},
    io::Errno,
};
use serde::{Deserialize, Serialize};

use crate::{derived::Zone, error::Error, scope::Gap, storage::Blob};

/// The size of a memory page, of which databases are made.
const PAGE_BYTES: u64 = 4096;

/// What `stat` says of a path.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
pub(crate) struct Stat {
    pub device: u64,
    pub inode: u64,
    pub size: u64,
    /// The bytes that it takes up on the disk, which are fewer if it has holes.
    pub allocated: u64,
    pub modified_ns: i64,
    pub changed_ns: i64,
    pub links: u32,
    pub mode: u32,
    pub user: u32,
    pub group: u32,
}

impl Stat {
    #[allow(clippy::unnecessary_cast, reason = "the fields' types differ between systems")]
    pub fn new(stat: &rustix::fs::Stat) -> Self {
        let nanos =
            |secs: i64, nanos: i64| secs.saturating_mul(1_000_000_000).saturating_add(nanos);
        Self {
            device: stat.st_dev as u64,
            inode: stat.st_ino as u64,
            size: stat.st_size as u64,
            allocated: (stat.st_size as u64).min(stat.st_blocks as u64 * 512),
            modified_ns: nanos(stat.st_mtime as i64, stat.st_mtime_nsec as i64),
            changed_ns: nanos(stat.st_ctime as i64, stat.st_ctime_nsec as i64),
            links: stat.st_nlink as u32,
            mode: stat.st_mode as u32 & 0o7777,
            user: stat.st_uid,
            group: stat.st_gid,
        }
    }

    pub fn modified(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_nanos(self.modified_ns.max(0).unsigned_abs())
    }

    /// What all names of one file have in common.
    pub fn identity(&self) -> (u64, u64) {
        (self.device, self.inode)
    }

    /// Whether both are of one file, with no change of any kind in between.
    pub fn is_untouched(&self, later: &Self) -> bool {
        self.is_unwritten(later) && self.changed_ns == later.changed_ns
    }

    /// Whether both are of one file, with no sign of a write in between. A new link leaves none.
    pub fn is_unwritten(&self, later: &Self) -> bool {
        self.identity() == later.identity()
            && self.size == later.size
            && self.modified_ns == later.modified_ns
    }

    /// Whether a write after `now` is sure to show in the file's times.
    pub fn is_settled(&self, now: SystemTime) -> bool {
        let changed = Duration::from_nanos(self.changed_ns.unsigned_abs());
        Stamp { device: self.device, inode: self.inode, size: self.size, changed }.is_settled(now)
    }

    /// Opens the file or folder that was listed, and gives its present state. Confined code may
    /// have swapped a folder on the way for a link, so another file counts as none.
    pub fn open(&self, dir: impl AsFd, path: &Path) -> Result<(File, Self), Errno> {
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = rustix::fs::openat(dir, path, flags, Mode::empty())?;
        let now = Self::new(&rustix::fs::fstat(&file)?);
        if now.identity() != self.identity() {
            return Err(Errno::NOENT);
        }
        Ok((file.into(), now))
    }
}

/// The id of an object in git.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub(crate) enum GitId {
    Sha1([u8; 20]),
    Sha256([u8; 32]),
}

/// Where the bytes of a file are kept.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub(crate) enum Content {
    /// It has been listed, but not yet read.
    Pending,
    /// In the project's packs.
    Stored(Blob),
    /// In the work tree's repository, byte for byte.
    Git(GitId),
    /// In the file itself, to which the record with this id holds a link.
    Linked(String),
    /// In a store of format 1, under this digest.
    Legacy([u8; 32]),
    /// Nowhere.
    Missing(Gap),
}

/// What a path holds. `F` is the form that a folder's entries take.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub(crate) enum Body<F> {
    File(Content),
    Link(OsString),
    Folder(F),
    /// A folder that was not entered.
    Unlisted(Gap),
}

/// What is known of a path besides its content.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
pub(crate) struct Flags {
    pub tracked: bool,
    pub secret: bool,
    /// It configures programs outside the sandbox.
    pub config: bool,
    /// A tool can make it again.
    pub derived: bool,
    /// Its content has still to be searched for secrets.
    pub unsearched: bool,
    /// It was read so soon after a write that another write may not show in its times.
    pub unsettled: bool,
}

/// A file, link or folder.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub(crate) struct Node<F = Arc<Folder>> {
    pub stat: Stat,
    pub flags: Flags,
    pub body: Body<F>,
}

/// A node without the entries that it has as a folder.
pub(crate) type Leaf = Node<()>;

/// A node whose entries, if it is a folder, are in the packs.
pub(crate) type StoredNode = Node<Blob>;

impl<F> Node<F> {
    /// The same node, with a folder's entries in another form.
    pub fn try_map<G, E>(&self, convert: impl FnOnce(&F) -> Result<G, E>) -> Result<Node<G>, E> {
        let body = match &self.body {
            Body::File(content) => Body::File(content.clone()),
            Body::Link(target) => Body::Link(target.clone()),
            Body::Folder(folder) => Body::Folder(convert(folder)?),
            Body::Unlisted(gap) => Body::Unlisted(*gap),
        };
        Ok(Node { stat: self.stat, flags: self.flags, body })
    }

    pub fn leaf(&self) -> Leaf {
        let Ok(leaf) = self.try_map(|_| Ok::<_, std::convert::Infallible>(()));
        leaf
    }

    pub fn content(&self) -> Option<&Content> {
        match &self.body {
            Body::File(content) => Some(content),
            _ => None,
        }
    }

    pub fn is_folder(&self) -> bool {
        matches!(self.body, Body::Folder(_) | Body::Unlisted(_))
    }

    /// Why it could not be brought back.
    pub fn gap(&self) -> Option<Gap> {
        match self.body {
            Body::File(Content::Missing(gap)) | Body::Unlisted(gap) => Some(gap),
            Body::File(Content::Pending) => Some(Gap::Unreadable),
            _ => None,
        }
    }
}

impl Leaf {
    /// What is at `name` in `dir`. `None` for nothing, and for sockets, pipes and devices, which
    /// hold nothing.
    pub fn look(dir: impl AsFd, name: &Path) -> Option<Self> {
        let unreadable = Body::File(Content::Missing(Gap::Unreadable));
        let stat = match rustix::fs::statat(&dir, name, AtFlags::SYMLINK_NOFOLLOW) {
            Ok(stat) => stat,
            Err(Errno::NOENT | Errno::NOTDIR) => return None,
            Err(_) => {
                return Some(Self {
                    stat: Stat::default(),
                    flags: Flags::default(),
                    body: unreadable,
                });
            }
        };
        let body = match FileType::from_raw_mode(stat.st_mode) {
            FileType::Directory => Body::Folder(()),
            FileType::RegularFile => Body::File(Content::Pending),
            FileType::Symlink => match rustix::fs::readlinkat(&dir, name, Vec::new()) {
                Ok(target) => Body::Link(OsString::from_vec(target.into_bytes())),
                Err(_) => unreadable,
            },
            _ => return None,
        };
        Some(Self { stat: Stat::new(&stat), flags: Flags::default(), body })
    }
}

/// A summary of a node and all below it, which lets a search pass over whole folders.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Summary {
    pub entries: usize,
    /// Something is not derived.
    pub own: bool,
    /// Some file or link is saved.
    pub saved: bool,
    /// Something that is not derived has no copy.
    pub unsaved: bool,
    pub pending: bool,
    pub unsearched: bool,
    pub secret: bool,
    pub config: bool,
    /// Some folder of a tool's output was not entered.
    pub unlisted_output: bool,
    /// Some file may change without a report from the watcher: through another name, or as a
    /// database that is mapped into memory.
    pub elusive: bool,
    /// A hash of the files that have several names. Zero if there are none.
    pub hard_links: u64,
}

impl Summary {
    fn add(&mut self, name: &OsStr, other: Self) {
        self.entries += other.entries;
        self.own |= other.own;
        self.saved |= other.saved;
        self.unsaved |= other.unsaved;
        self.pending |= other.pending;
        self.unsearched |= other.unsearched;
        self.secret |= other.secret;
        self.config |= other.config;
        // Python makes one beside every source folder, and puts nothing else there.
        self.unlisted_output |= other.unlisted_output && name != "__pycache__";
        self.elusive |= other.elusive;
        if other.hard_links != 0 {
            self.hard_links = hash((self.hard_links, name, other.hard_links));
        }
    }
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish() | 1
}

/// The entries of one folder, sorted by name.
#[derive(Clone, Debug)]
pub(crate) struct Folder {
    pub zone: Zone,
    entries: Vec<(OsString, Node)>,
    summary: Summary,
    /// Where the packs hold this very listing.
    pub stored: OnceLock<Blob>,
}

impl Folder {
    pub fn new(zone: Zone, entries: Vec<(OsString, Node)>) -> Self {
        let mut summary = Summary::default();
        for (name, node) in &entries {
            summary.add(name, node.summary());
        }
        Self { zone, entries, summary, stored: OnceLock::new() }
    }

    pub fn entries(&self) -> &[(OsString, Node)] {
        &self.entries
    }

    pub fn get(&self, name: &OsStr) -> Option<&Node> {
        let position = self.entries.binary_search_by(|(it, _)| it.as_os_str().cmp(name)).ok()?;
        Some(&self.entries[position].1)
    }
}

/// Picks the nodes that a search looks at, and the folders that it enters.
pub(crate) type Wanted = fn(&Summary) -> bool;

impl Node {
    /// The folder at `path`, without its entries. `None` if no folder is there.
    pub fn empty_folder_like(path: &Path) -> Option<Self> {
        let Leaf { stat, flags, .. } = Leaf::look(CWD, path).filter(Leaf::is_folder)?;
        Some(Self {
            stat,
            flags,
            body: Body::Folder(Arc::new(Folder::new(Zone::Work, Vec::new()))),
        })
    }

    pub fn folder(&self) -> Option<&Arc<Folder>> {
        match &self.body {
            Body::Folder(folder) => Some(folder),
            _ => None,
        }
    }

    /// Whether it is a tool's folder that was not entered, or could not be.
    pub fn is_unlisted_output(&self) -> bool {
        match self.body {
            Body::Unlisted(Gap::Derived) => true,
            Body::Unlisted(Gap::Unreadable | Gap::TooLarge) => self.flags.derived,
            _ => false,
        }
    }

    pub fn summary(&self) -> Summary {
        let Self { stat, flags, body } = self;
        let mut summary = self.folder().map(|folder| folder.summary).unwrap_or_default();
        summary.entries += 1;
        summary.own |= !flags.derived;
        summary.secret |= flags.secret;
        summary.config |= flags.config;
        summary.unlisted_output |= self.is_unlisted_output();
        summary.unsearched |= flags.unsearched;
        summary.unsaved |= !flags.derived && self.gap().is_some();
        summary.saved |= !flags.derived && !self.is_folder() && self.gap().is_none();
        if let Body::File(content) = body {
            summary.pending = *content == Content::Pending;
            let is_paged = stat.size > PAGE_BYTES && stat.size.is_multiple_of(PAGE_BYTES);
            let is_copied = matches!(content, Content::Stored(_));
            summary.elusive = !flags.derived && (stat.links > 1 || (is_paged && is_copied));
            if stat.links > 1 {
                summary.hard_links = hash((stat.inode, stat.links));
            }
        }
        summary
    }

    /// Calls `visit` for the wanted nodes, each folder before its entries. Where `visit` returns
    /// false for a folder, its entries are passed over.
    pub fn visit<'a>(
        &'a self,
        path: &Path,
        wanted: Wanted,
        visit: &mut impl FnMut(&Path, &'a Node) -> bool,
    ) {
        if !wanted(&self.summary()) || !visit(path, self) {
            return;
        }
        let mut path = path.to_owned();
        for (name, node) in self.folder().map_or(&[][..], |folder| &folder.entries) {
            if wanted(&node.summary()) {
                path.push(name);
                node.visit(&path, wanted, visit);
                path.pop();
            }
        }
    }

    /// How many of the wanted nodes pass `test`. It works in parallel.
    pub fn count(&self, wanted: Wanted, test: &(impl Fn(&Node) -> bool + Sync)) -> usize {
        if !wanted(&self.summary()) {
            return 0;
        }
        let below = |folder: &Arc<Folder>| {
            folder.entries.par_iter().map(|(_, it)| it.count(wanted, test)).sum()
        };
        usize::from(test(self)) + self.folder().map_or(0, below)
    }

    /// Lets `edit` change the wanted files, in parallel. Other trees that share them stay the same.
    pub fn edit_files(
        &mut self,
        path: &Path,
        wanted: Wanted,
        edit: &(impl Fn(&Path, &mut Node) -> Result<(), Error> + Sync),
    ) -> Result<(), Error> {
        if !wanted(&self.summary()) {
            return Ok(());
        }
        let Body::Folder(folder) = &mut self.body else { return edit(path, self) };
        let folder = Arc::make_mut(folder);
        let mut entries = std::mem::take(&mut folder.entries);
        let edited = entries
            .par_iter_mut()
            .filter(|(_, node)| wanted(&node.summary()))
            .try_for_each(|(name, node)| node.edit_files(&path.join(name), wanted, edit));
        *folder = Folder::new(folder.zone, entries);
        edited
    }
}
