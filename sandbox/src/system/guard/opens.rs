//! Holds the opening of a secret file while its card waits.
//!
//! The path of a held call can be forged. That gains nothing for a known secret, since a stand-in
//! covers it.

use std::{
    collections::{HashMap, HashSet},
    ffi::OsString,
    fs::File,
    io::{self, Seek, Write},
    os::fd::AsFd,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread,
};

use approvald_base::places::has_secret_name;
use rustix::fs::MemfdFlags;

use super::disposal;
use crate::{
    gates::files::FileGates,
    spec::FileLists,
    system::seccomp::{FileCall, Held, Intent, Listener},
};

pub(super) struct Opens {
    /// The last names of the known secrets, and of the links to them.
    names: HashSet<OsString>,
    shared: Arc<Shared>,
}

/// What the guard shares with the threads that wait for cards.
struct Shared {
    listener: Arc<Listener>,
    files: Arc<FileGates>,
    /// The allowed secrets whose cover has come off, so that they can be edited.
    released: Mutex<HashSet<PathBuf>>,
    states: Mutex<HashMap<PathBuf, State>>,
}

enum State {
    Waiting(Vec<Held>),
    Decided { is_open: bool },
}

impl Opens {
    pub fn new(lists: &FileLists, listener: Arc<Listener>, files: Arc<FileGates>) -> Self {
        let (released, states) = Default::default();
        let shared = Arc::new(Shared { listener, files, released, states });
        let mut opens = Self { names: HashSet::new(), shared };
        for secret in &lists.secrets {
            opens.add(secret);
        }
        opens
    }

    /// Takes note of one more secret.
    pub fn add(&mut self, secret: &Path) {
        self.names.extend(secret.file_name().map(Into::into));
    }

    /// Whether `path` is an allowed secret that no mount covers any more.
    pub fn is_released(&self, path: &Path) -> bool {
        self.shared.released().contains(path)
    }

    /// Whether `call` is worth a closer look. Nearly every open is settled by this.
    pub fn may_read_secret(&self, call: &FileCall) -> bool {
        (call.intent.reads() || call.intent.edits())
            && (self.names.contains(call.path.name())
                || has_secret_name(&call.path.written.to_string_lossy()))
    }

    /// Answers `held`, which would read the secret at `path`, now or once its card is answered. Only
    /// for a disposable secret may it be a call that edits.
    pub fn hold(&self, held: Held, path: PathBuf) {
        let mut states = self.shared.states();
        match states.get_mut(&path) {
            Some(State::Waiting(calls)) => calls.push(held),
            Some(State::Decided { is_open }) => self.shared.answer(&held, &path, *is_open),
            None => {
                states.insert(path.clone(), State::Waiting(vec![held]));
                let shared = self.shared.clone();
                // The command may end first, so nobody waits for this thread.
                thread::spawn(move || shared.decide(&path));
            }
        }
    }
}

impl Shared {
    fn decide(&self, path: &Path) {
        let secrets = &self.files.secrets;
        let is_open = secrets.ask(path) && self.noting_failure(path, secrets.fill(path)).is_some();
        let earlier = self.states().insert(path.into(), State::Decided { is_open });
        if let Some(State::Waiting(calls)) = earlier {
            for held in calls {
                self.answer(&held, path, is_open);
            }
        }
    }

    fn answer(&self, held: &Held, path: &Path, is_open: bool) {
        match held.file.as_ref().map(|call| &call.intent) {
            _ if !is_open => self.listener.refuse(held),
            Some(intent) if intent.edits() => match self.noting_failure(path, self.release(path)) {
                Some(()) => self.listener.allow(held),
                None => self.listener.refuse(held),
            },
            _ if self.files.secrets.has_stand_in(path) || self.released().contains(path) => {
                self.listener.allow(held)
            }
            Some(Intent::Open { flags, .. }) => match self.noting_failure(path, self.copy_of(path))
            {
                Some(copy) => {
                    self.listener.give_file(held, copy.as_fd(), flags & libc::O_CLOEXEC != 0)
                }
                None => self.listener.refuse(held),
            },
            _ => self.listener.succeed(held),
        }
    }

    /// Takes the cover off, by putting a copy in the file's place.
    fn release(&self, path: &Path) -> io::Result<()> {
        let mut released = self.released();
        if !released.contains(path) {
            let (bytes, found) = self.files.secrets.content(path)?;
            disposal::replace(path, &bytes, found.permissions())?;
            released.insert(path.into());
        }
        Ok(())
    }

    /// A descriptor of the file itself could be opened again for writing.
    fn copy_of(&self, path: &Path) -> io::Result<File> {
        let mut copy = File::from(rustix::fs::memfd_create("secret", MemfdFlags::CLOEXEC)?);
        copy.write_all(&self.files.secrets.content(path)?.0)?;
        copy.rewind()?;
        Ok(copy)
    }

    fn noting_failure<T>(&self, path: &Path, result: io::Result<T>) -> Option<T> {
        let note = |cause: &io::Error| self.files.secrets.refuse(path, &format!("{cause}."));
        result.inspect_err(note).ok()
    }

    fn released(&self) -> MutexGuard<'_, HashSet<PathBuf>> {
        self.released.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn states(&self) -> MutexGuard<'_, HashMap<PathBuf, State>> {
        self.states.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
