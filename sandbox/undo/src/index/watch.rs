//! Learns from the kernel which paths have changed.
//!
//! inotify queues a report before the call that made the change returns. So emptying its queue,
//! which [`Watcher::take`] does itself, is sure to reveal every change that was made before.

use std::{
    collections::HashMap,
    fs::{self, File},
    io,
    os::fd::{AsFd, AsRawFd, OwnedFd},
    path::{Path, PathBuf},
    sync::{Arc, Weak},
    thread,
    time::Duration,
};

use inotify::{EventMask, Inotify, WatchMask};
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::report::{Report, Write};
use crate::scope::Limits;

/// The file systems on which every change passes through this kernel: ext, btrfs, XFS, tmpfs,
/// F2FS, ZFS, bcachefs and overlayfs. On a network share or a virtual machine's mount it does not.
const LOCAL_FILE_SYSTEMS: &[u32] = &[
    0xEF53,
    0x9123_683E,
    0x5846_5342,
    0x0102_1994,
    0xF2F5_2010,
    0x2FC1_2FC1,
    0xCA45_1A4E,
    0x794C_7630,
];
/// How long reports pile up before the thread reads them, so that it reads many at once.
const READ_EVERY: Duration = Duration::from_millis(10);
/// How often the idle thread looks whether its watcher is still there.
const IDLE_WAKE: Timespec = Timespec { tv_sec: 5, tv_nsec: 0 };

/// Watches the folders of one work tree.
#[derive(Debug)]
pub(crate) struct Watcher(Arc<Mutex<State>>);

#[derive(Debug)]
struct State {
    inotify: Inotify,
    folders: HashMap<i32, PathBuf>,
    report: Report,
    /// Some folder is not watched, so the reports are worth nothing.
    is_broken: bool,
    max_watches: usize,
    max_changes: usize,
}

impl Watcher {
    /// `None` if the system has no watcher to spare.
    pub fn start(limits: &Limits) -> Option<Self> {
        let inotify = Inotify::init().ok()?;
        let queue = inotify.as_fd().try_clone_to_owned().ok()?;
        let state = Arc::new(Mutex::new(State {
            inotify,
            folders: HashMap::new(),
            report: Report::default(),
            is_broken: false,
            max_watches: limits.watches.min(fair_share_of_watches()),
            max_changes: limits.reported_changes,
        }));
        let weak = Arc::downgrade(&state);
        let thread = thread::Builder::new().name("undo-watch".into());
        thread.spawn(move || keep_reading(&queue, &weak)).ok()?;
        Some(Self(state))
    }

    /// Watches `folder`, which is open and lies at `path`. Call it before the folder is listed.
    pub fn watch(&self, folder: &File, path: &Path) {
        let mask = WatchMask::CREATE
            | WatchMask::DELETE
            | WatchMask::MOVE
            | WatchMask::MODIFY
            | WatchMask::ATTRIB
            | WatchMask::CLOSE_WRITE
            | WatchMask::EXCL_UNLINK;
        let is_local = rustix::fs::fstatfs(folder)
            .is_ok_and(|it| LOCAL_FILE_SYSTEMS.contains(&(it.f_type as u32)));
        let mut state = self.0.lock();
        if state.is_broken || !is_local || state.folders.len() > state.max_watches {
            state.is_broken = true;
            return;
        }
        // `path` may lead elsewhere by now.
        let open = format!("/proc/self/fd/{}", folder.as_raw_fd());
        match state.inotify.watches().add(open, mask) {
            Ok(watch) => drop(state.folders.insert(watch.get_watch_descriptor_id(), path.into())),
            Err(_) => state.is_broken = true,
        }
    }

    /// Whether a folder could not be watched. Dropping the watcher then frees its watches.
    pub fn is_broken(&self) -> bool {
        self.0.lock().is_broken
    }

    /// All that has changed since the last call.
    pub fn take(&self) -> Report {
        let mut state = self.0.lock();
        state.read_queue();
        std::mem::take(&mut state.report)
    }
}

impl Drop for Watcher {
    /// The thread keeps the queue open for a while, but the watches are wanted back at once.
    fn drop(&mut self) {
        let state = self.0.lock();
        for id in state.folders.keys() {
            let _ = rustix::fs::inotify::remove_watch(&state.inotify, *id);
        }
    }
}

impl State {
    fn read_queue(&mut self) {
        let mut buffer = vec![0; 1 << 16];
        loop {
            let events = match self.inotify.read_events(&mut buffer) {
                Ok(events) => events,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return,
                Err(_) => return self.report.give_up(),
            };
            for event in events {
                let id = event.wd.get_watch_descriptor_id();
                if event.mask.intersects(EventMask::Q_OVERFLOW | EventMask::UNMOUNT) {
                    self.report.give_up();
                } else if event.mask.contains(EventMask::IGNORED) {
                    self.folders.remove(&id);
                } else if let (Some(folder), Some(name)) = (self.folders.get(&id), event.name) {
                    self.report.note(folder.join(name), write_in(event.mask), self.max_changes);
                }
            }
        }
    }
}

fn write_in(mask: EventMask) -> Write {
    if mask.contains(EventMask::MODIFY) {
        Write::Open
    } else if mask.intersects(EventMask::CLOSE_WRITE | EventMask::CREATE | EventMask::MOVED_TO) {
        Write::Closed
    } else {
        Write::None
    }
}

/// Empties the kernel's queue, which is short, while a build or an install fills it.
fn keep_reading(queue: &OwnedFd, state: &Weak<Mutex<State>>) {
    loop {
        let _ = poll(&mut [PollFd::new(queue, PollFlags::IN)], Some(&IDLE_WAKE));
        thread::sleep(READ_EVERY);
        let Some(state) = state.upgrade() else { return };
        state.lock().read_queue();
    }
}

/// Half of the user's watches. Their editors and build tools need the rest.
fn fair_share_of_watches() -> usize {
    let limit = fs::read_to_string("/proc/sys/fs/inotify/max_user_watches").unwrap_or_default();
    limit.trim().parse().map_or(usize::MAX, |limit: usize| limit / 2)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_overflow_of_the_kernels_queue_is_reported() {
        let dir = tempfile::tempdir().unwrap();
        let watcher = Watcher::start(&Limits::default()).unwrap();
        watcher.watch(&File::open(dir.path()).unwrap(), dir.path());
        let files = ["a", "b"].map(|name| File::create(dir.path().join(name)).unwrap());
        assert!(!watcher.take().is_incomplete);

        let capacity = fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap();
        let stalled = watcher.0.lock();
        // The kernel merges equal reports that follow each other.
        for file in files.iter().cycle().take(capacity.trim().parse::<usize>().unwrap() + 1) {
            file.set_len(0).unwrap();
        }
        drop(stalled);
        assert!(watcher.take().is_incomplete);
    }
}
