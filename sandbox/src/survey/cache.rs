//! Remembers what the search of a folder has found, until the kernel reports a change below it.
//!
//! Without that, each command would look at every file of the temp folders and toolchains again.
//! Only Linux reports changes, so elsewhere nothing is remembered.

use std::{
    collections::HashMap,
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Mutex,
    time::{Duration, Instant},
};

use self::watcher::Watcher;
use super::{
    lock,
    scan::{Found, Scan},
};

/// A write through a hard link or a memory map is not reported, so nothing is trusted for longer.
const FRESH_FOR: Duration = Duration::from_mins(5);
/// The person's other programs share the kernel's limit.
const MAX_WATCHES: usize = 4_000;

#[derive(Default)]
pub(super) struct Cache(Mutex<State>);

#[derive(Default)]
struct State {
    watcher: Option<(Watcher, Instant)>,
    /// For each watch, the searches that have passed through its folder.
    watched: HashMap<i32, Vec<Key>>,
    searches: HashMap<Key, Search>,
    /// Goes up with each round. A search that spans two may have missed a report.
    round: u64,
}

/// All that the result of a search depends on, apart from the files.
#[derive(Clone, Eq, Hash, PartialEq)]
struct Key {
    top: PathBuf,
    inode: u64,
    depth: usize,
    /// The workspaces and temp folders within it or around it, which change what its files are.
    near: Vec<PathBuf>,
}

#[derive(Clone)]
pub(super) struct Search {
    pub found: Found,
    /// False if the budget ran out.
    pub is_whole: bool,
    budget: usize,
}

impl Cache {
    /// Forgets the searches that may no longer hold. Call it before a round of searches.
    pub fn catch_up(&self) {
        let state = &mut *lock(&self.0);
        state.round += 1;
        let watcher = state.watcher.as_ref().filter(|(_, since)| since.elapsed() < FRESH_FOR);
        let Some(changed) = watcher.and_then(|(watcher, _)| watcher.changed()) else {
            let watcher = Watcher::start().map(|watcher| (watcher, Instant::now()));
            let new = State { watcher, round: state.round, ..State::default() };
            let old = std::mem::replace(state, new);
            if old.watcher.is_some() {
                // The kernel takes many milliseconds to close it.
                std::thread::spawn(move || drop(old));
            }
            return;
        };
        for key in changed.iter().filter_map(|watch| state.watched.remove(watch)).flatten() {
            state.searches.remove(&key);
        }
    }

    /// Searches `top` as [`Scan::tree`] does, unless nothing has changed there since the last time.
    /// A search that is remembered costs none of the scan's budget.
    pub fn tree(&self, scan: &mut Scan<'_>, top: &Path, depth: usize, budget: usize) -> Search {
        let places = scan.classifier.places();
        let mut near = [&places.workspace.roots, places.temp_dirs].concat();
        near.retain(|dir| dir.starts_with(top) || top.starts_with(dir));
        let inode = fs::metadata(top).map_or(0, |found| found.ino());
        let key = Key { top: top.into(), inode, depth, near };
        let state = lock(&self.0);
        if let Some(known) =
            state.searches.get(&key).filter(|it| it.is_whole || it.budget >= budget)
        {
            return known.clone();
        }
        let round = state.round;
        drop(state);

        let mut is_watched = true;
        let earlier = scan.take();
        let is_whole = scan.tree(top, depth, budget, &mut |dir| {
            is_watched = is_watched && self.watch(dir, &key);
        });
        let search = Search { found: scan.take(), is_whole, budget };
        scan.add(earlier);
        let mut state = lock(&self.0);
        if is_watched && state.round == round {
            state.searches.insert(key, search.clone());
        }
        search
    }

    fn watch(&self, dir: &Path, key: &Key) -> bool {
        let state = &mut *lock(&self.0);
        let watcher = state.watcher.as_ref().filter(|_| state.watched.len() < MAX_WATCHES);
        let Some(watch) = watcher.and_then(|(watcher, _)| watcher.watch(dir)) else { return false };
        let keys = state.watched.entry(watch).or_default();
        if !keys.contains(key) {
            keys.push(key.clone());
        }
        true
    }
}

#[cfg(target_os = "linux")]
mod watcher {
    use std::{mem::MaybeUninit, os::fd::OwnedFd, path::Path};

    use rustix::{
        fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags},
        io::Errno,
    };

    /// Each watch reports once, so a busy folder cannot fill the kernel's queue.
    pub(super) struct Watcher(OwnedFd);

    impl Watcher {
        pub fn start() -> Option<Self> {
            inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok().map(Self)
        }

        pub fn watch(&self, dir: &Path) -> Option<i32> {
            let names = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE;
            let content = WatchFlags::MODIFY | WatchFlags::ATTRIB;
            let itself = WatchFlags::DELETE_SELF | WatchFlags::MOVE_SELF;
            inotify::add_watch(&self.0, dir, names | content | itself | WatchFlags::ONESHOT).ok()
        }

        /// The watches that have reported. `None` if some report may be lost.
        pub fn changed(&self) -> Option<Vec<i32>> {
            let mut buffer = [MaybeUninit::uninit(); 8192];
            let mut reader = inotify::Reader::new(&self.0, &mut buffer);
            let mut changed = Vec::new();
            loop {
                match reader.next() {
                    Ok(event) if event.events().contains(ReadFlags::QUEUE_OVERFLOW) => return None,
                    Ok(event) => changed.push(event.wd()),
                    Err(Errno::AGAIN) => return Some(changed),
                    Err(_) => return None,
                }
            }
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod watcher {
    pub(super) enum Watcher {}

    impl Watcher {
        pub fn start() -> Option<Self> {
            None
        }

        pub fn watch(&self, _dir: &std::path::Path) -> Option<i32> {
            match *self {}
        }

        pub fn changed(&self) -> Option<Vec<i32>> {
            match *self {}
        }
    }
}
