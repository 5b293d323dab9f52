//! Reports the files that appear or change in a workspace and in the temp folders.
//!
//! The command does not wait for the whole tree to be watched. Folders are added one at a time while
//! it runs, the nearest to the top first, and each is searched for what it has missed until then.

use std::{
    collections::{HashMap, VecDeque},
    ffi::OsStr,
    fs, io,
    mem::MaybeUninit,
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::ffi::OsStrExt,
    },
    path::{Path, PathBuf},
    time::{Duration, Instant, SystemTime},
};

use approvald_base::{places::Secrecy, stamp::Stamp};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

use crate::{
    classifier::{Classifier, is_dependency_folder},
    layout::Layout,
    spec::SandboxSpec,
};

/// The person's other programs share the kernel's limit.
const MAX_FOLDERS: usize = 20_000;

/// The temp folders can be large, and the quickest commands have ended by this time.
const TEMP_DIRS_AFTER: Duration = Duration::from_millis(30);

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Change {
    /// It was created, or moved here.
    Named,
    /// It was closed after writing.
    Written,
    /// It changed before its folder was watched.
    Found,
    /// It is the stand-in of a secret, and was opened.
    Opened,
}

#[derive(Clone)]
struct Folder {
    path: PathBuf,
    /// All in it is new, whatever its times say.
    is_new: bool,
    /// The folders in it are watched too.
    is_deep: bool,
}

pub(super) struct Watch {
    inotify: OwnedFd,
    tops: Vec<Folder>,
    watched: HashMap<i32, Folder>,
    waiting: VecDeque<Folder>,
    /// When to begin with the temp folders. `None` once that has been done.
    temp_dirs_due: Option<Instant>,
}

impl Watch {
    pub fn new(spec: &SandboxSpec, layout: &Layout) -> io::Result<Self> {
        let top = |path: &Path, is_deep| Folder { path: path.into(), is_new: false, is_deep };
        let mut tops: Vec<_> = spec.workspaces.iter().map(|root| top(root, true)).collect();
        // These may lie outside the work trees, and git replaces its settings with every change.
        let settings = spec.files.redacted.iter().filter(|file| layout.rules.contains_key(*file));
        let git_dirs = spec.git_dirs.iter().map(PathBuf::as_path);
        tops.extend(
            git_dirs.chain(settings.filter_map(|it| it.parent())).map(|dir| top(dir, false)),
        );
        let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        let mut watched = HashMap::new();
        if spec.has_gates {
            let gated = layout.stand_ins.gated_dir();
            watched.insert(
                inotify::add_watch(&inotify, &gated, WatchFlags::OPEN)?,
                top(&gated, false),
            );
        }
        Ok(Self {
            inotify,
            waiting: tops.clone().into(),
            tops,
            watched,
            temp_dirs_due: Some(Instant::now() + TEMP_DIRS_AFTER),
        })
    }

    /// Watches the folder of `file`, which may lie deep in a dependency folder.
    pub fn add_folder_of(&mut self, file: &Path) {
        let Some(path) = file.parent() else { return };
        if let Some(id) = self.start_watching(path) {
            let folder = Folder { path: path.into(), is_new: false, is_deep: false };
            self.watched.entry(id).or_insert(folder).path = path.into();
        }
    }

    fn start_watching(&self, dir: &Path) -> Option<i32> {
        if self.watched.len() >= MAX_FOLDERS {
            return None;
        }
        let events = WatchFlags::CREATE | WatchFlags::MOVED_TO | WatchFlags::CLOSE_WRITE;
        let flags = events | WatchFlags::ONLYDIR | WatchFlags::DONT_FOLLOW;
        inotify::add_watch(&self.inotify, dir, flags).ok()
    }

    pub fn has_folders_left(&self) -> bool {
        !self.waiting.is_empty() || self.temp_dirs_due_in() == Some(Duration::ZERO)
    }

    /// Whether a folder has appeared whose content has not been reported yet.
    pub fn has_new_folder(&self) -> bool {
        self.waiting.front().is_some_and(|folder| folder.is_new)
    }

    pub fn temp_dirs_due_in(&self) -> Option<Duration> {
        self.temp_dirs_due.map(|due| due.saturating_duration_since(Instant::now()))
    }

    /// What has changed since the last call. It also starts to watch one more folder.
    pub fn changes(
        &mut self,
        classifier: &Classifier,
        spec: &SandboxSpec,
        layout: &Layout,
    ) -> Vec<(PathBuf, Change)> {
        if self.temp_dirs_due.take_if(|due| *due <= Instant::now()).is_some() {
            let temp_dirs = spec.temp_dirs.iter().map(|dir| below(dir.clone(), false));
            self.tops.extend(temp_dirs.clone());
            self.waiting.extend(temp_dirs);
        }
        let mut changes = self.reported();
        // The settings that are replaced may lie in the hidden home.
        let is_seen = |folder: &Folder| !folder.is_deep || layout.shows(&folder.path);
        if let Some(folder) = self.waiting.pop_front().filter(is_seen) {
            let missed = self.add(folder, classifier, spec);
            changes.extend(missed.into_iter().map(|path| (path, Change::Found)));
        }
        changes
    }

    fn reported(&mut self) -> Vec<(PathBuf, Change)> {
        let mut buffer = [MaybeUninit::uninit(); 8192];
        let mut reader = inotify::Reader::new(&self.inotify, &mut buffer);
        let mut changes = Vec::new();
        while let Ok(event) = reader.next() {
            let flags = event.events();
            if flags.contains(ReadFlags::QUEUE_OVERFLOW) {
                self.waiting.extend(self.tops.iter().cloned());
            } else if flags.contains(ReadFlags::IGNORED) {
                self.watched.remove(&event.wd());
            }
            let (Some(folder), Some(name)) = (self.watched.get(&event.wd()), event.file_name())
            else {
                continue;
            };
            let path = folder.path.join(OsStr::from_bytes(name.to_bytes()));
            if flags.contains(ReadFlags::OPEN) {
                changes.push((path, Change::Opened));
                continue;
            }
            if flags.contains(ReadFlags::ISDIR) && folder.is_deep {
                self.waiting.push_front(below(path.clone(), true));
            }
            if flags.intersects(ReadFlags::CREATE | ReadFlags::MOVED_TO) {
                changes.push((path.clone(), Change::Named));
            }
            // A file that is moved here has been written as well.
            if flags.intersects(ReadFlags::CLOSE_WRITE | ReadFlags::MOVED_TO) {
                changes.push((path, Change::Written));
            }
        }
        changes
    }

    /// Watches `folder`, and returns those of its entries that may have been missed.
    fn add(&mut self, folder: Folder, classifier: &Classifier, spec: &SandboxSpec) -> Vec<PathBuf> {
        if let Some(id) = self.start_watching(&folder.path) {
            self.watched.insert(id, folder.clone());
        }
        let is_recent = |path: &Path| {
            let changed = path.symlink_metadata().map(|found| Stamp::from(&found).changed);
            changed.is_ok_and(|changed| spec.has_begun_by(SystemTime::UNIX_EPOCH + changed))
        };
        let has_new_names = folder.is_new || is_recent(&folder.path);
        let mut missed = Vec::new();
        for entry in fs::read_dir(&folder.path).into_iter().flatten().flatten() {
            let path = entry.path();
            let is_dir = entry.file_type().is_ok_and(|kind| kind.is_dir());
            let may_matter = || is_dir || classifier.places().secrecy(&path) != Secrecy::Never;
            let is_missed = folder.is_new || (has_new_names && may_matter() && is_recent(&path));
            if is_dir && folder.is_deep && folder.is_new {
                self.waiting.push_front(below(path.clone(), true));
            } else if is_dir && folder.is_deep {
                self.waiting.push_back(below(path.clone(), false));
            }
            if is_missed {
                missed.push(path);
            }
        }
        missed
    }
}

impl AsFd for Watch {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.inotify.as_fd()
    }
}

fn below(path: PathBuf, is_new: bool) -> Folder {
    Folder { is_deep: !is_dependency_folder(&path), path, is_new }
}
