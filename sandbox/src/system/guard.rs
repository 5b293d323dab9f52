//! Keeps a sandbox's rules true while its command runs, and the workspace changes around it.
//!
//! | What happens | What the guard does |
//! |---|---|
//! | Confined code opens a secret of the workspace | Holds the call while a card waits |
//! | Confined code removes or overwrites a secret deep in a tool's folder | Does that for it |
//! | Confined code writes what would configure a program outside | Lays a draft over it, or else refuses the call |
//! | Such a file appears, and confined code may have made it | Sets it aside at once |
//! | Such a file appears from outside, or a covered one is replaced | Covers it |
//! | A secret is saved from outside, in the workspace or a temp folder | Covers it |
//! | Confined code makes a file that looks secret | Leaves it readable, and notes it |

mod calls;
mod creations;
mod disposal;
mod drafting;
mod opens;
mod outward_calls;
mod watch;

use std::{
    env,
    fs::{self, File},
    io::{self, Read, Write},
    os::fd::{AsFd, FromRawFd, OwnedFd, RawFd},
    path::Path,
    process,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use approvald_base::places::Secrecy;
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    io::{Errno, FdFlags},
};

use self::{
    creations::Creations,
    disposal::Disposable,
    opens::Opens,
    outward_calls::OutwardCalls,
    watch::{Change, Watch},
};
use super::{
    mounts::Mounter,
    seccomp::{self, Listener},
};
use crate::{
    classifier::{Classifier, read_content},
    descriptors,
    findings::Findings,
    gates::{Outward, files::FileGates},
    layout::{Access, Layout},
    quarantine,
    spec::SandboxSpec,
};

/// How often it is checked whether the calls that were allowed have returned.
const SETTLE_EVERY: Duration = Duration::from_millis(20);
/// How long after a call was let go its effect may still show, on a very busy machine.
const OPEN_TAKES_AT_MOST: Duration = Duration::from_secs(10);
/// The status of a command whose guard has failed.
const EXIT_UNGUARDED: i32 = 126;

/// A guard whose sandbox has not started yet.
pub(crate) struct Guard {
    /// Leads to the sandbox's first process.
    socket: File,
    mounter: Mounter,
}

impl Guard {
    /// Also returns the descriptor that the sandbox's first process has to inherit, for
    /// [`submit_to_guard`]. The guard ends once every copy of that is closed.
    pub fn start(approvalctl: &Path) -> io::Result<(Self, OwnedFd)> {
        let mounter = Mounter::start(approvalctl)?;
        let (socket, inner) = descriptors::socket_pair()?;
        rustix::io::fcntl_setfd(&inner, FdFlags::empty())?;
        Ok((Self { socket, mounter }, inner))
    }

    /// Adds the layout's late rules, lets the command start, and guards it to its end. If this
    /// fails, the command is stopped.
    pub fn attend(
        self,
        spec: &SandboxSpec,
        layout: Layout,
        files: Arc<FileGates>,
        outward: Option<Arc<Outward>>,
    ) -> io::Result<Findings> {
        let Self { mut socket, mounter } = self;
        let mut watch = Watch::new(spec, &layout).map_err(no_watch)?;
        let classifier = Classifier::of(spec);
        for file in spec.files.disposable.iter().chain(&spec.files.made) {
            if classifier.is_in_package(file) {
                watch.add_folder_of(file);
            }
        }
        for path in &spec.files.unsynced {
            File::open(path)?.sync_all()?;
        }
        let namespace = match descriptors::receive(&socket) {
            // The backend has failed, and says why by itself.
            Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => {
                return Ok(Findings::default());
            }
            received => received?,
        };
        let listener = Arc::new(Listener::new(descriptors::receive(&socket)?));
        let mut on_duty = OnDuty {
            spec,
            classifier,
            watch,
            disposable: Disposable::new(spec, &layout),
            layout,
            mounter,
            opens: Opens::new(&spec.files, listener.clone(), files.clone()),
            files,
            last_call_at: Instant::now(),
            outward: outward.map(|outward| OutwardCalls::new(outward, listener.clone())),
            creations: Creations::new(&spec.files.made),
            findings: Findings::default(),
        };
        on_duty.mounter.join(namespace.as_fd(), on_duty.watch.as_fd())?;
        let late: Vec<&Path> = on_duty.layout.late_rules().collect();
        on_duty.mounter.apply(&on_duty.layout, &late)?;
        on_duty.catch_up()?;
        socket.write_all(&[0])?;
        on_duty.run(&listener, &socket)?;
        on_duty.findings.created = on_duty.creations.into_paths();
        Ok(on_duty.findings)
    }
}

/// For the sandbox's first process: hands the guard what it needs, and waits until all rules are in
/// force. This process, and so the sandbox, then ends if the guard does.
pub(crate) fn submit_to_guard(socket: RawFd, holds_opens: bool) -> io::Result<()> {
    #[expect(unsafe_code, reason = "it was inherited for this, and nothing else here uses it")]
    let mut socket = unsafe { File::from_raw_fd(socket) };
    rustix::io::fcntl_setfd(&socket, FdFlags::CLOEXEC)?;
    let cwd = env::current_dir()?;
    descriptors::send(&socket, File::open("/proc/self/ns/mnt")?.as_fd())?;
    descriptors::send(&socket, seccomp::install(holds_opens)?.as_fd())?;
    if socket.read_exact(&mut [0]).is_err() {
        process::exit(EXIT_UNGUARDED);
    }
    thread::spawn(move || {
        let _ = socket.read_exact(&mut [0]);
        process::exit(EXIT_UNGUARDED);
    });
    // A mount may have been laid over it meanwhile.
    env::set_current_dir(cwd)
}

fn no_watch(cause: io::Error) -> io::Error {
    io::Error::other(format!("{cause}; raise the sysctl fs.inotify.max_user_instances"))
}

struct OnDuty<'a> {
    spec: &'a SandboxSpec,
    classifier: Classifier,
    /// The rules in force.
    layout: Layout,
    /// It is dropped before the mounter, whose helper is to close it last.
    watch: Watch,
    mounter: Mounter,
    files: Arc<FileGates>,
    opens: Opens,
    disposable: Disposable,
    last_call_at: Instant,
    outward: Option<OutwardCalls>,
    creations: Creations,
    findings: Findings,
}

impl OnDuty<'_> {
    fn run(&mut self, listener: &Listener, socket: &File) -> io::Result<()> {
        let mut settled_at = Instant::now();
        loop {
            let timeout = if self.watch.has_folders_left() {
                Some(Duration::ZERO)
            } else if self.creations.any_under_way() {
                Some(SETTLE_EVERY)
            } else {
                self.watch.temp_dirs_due_in()
            };

            let [has_call, has_ended, has_news] = self.wait(listener, socket, timeout)?;
            let mut returned = Vec::new();
            if settled_at.elapsed() >= SETTLE_EVERY {
                returned = self.creations.returned();
                settled_at = Instant::now();
            }
            // All that those calls did has to be seen before they are forgotten.
            if has_news || has_ended || !returned.is_empty() || self.watch.has_folders_left() {
                self.catch_up()?;
            }
            if !self.watch.has_folders_left() {
                self.creations.forget(&returned);
            }
            if has_ended {
                return Ok(());
            }
            // A secret that was saved before the call has to be covered before it.
            if has_call && !self.watch.has_new_folder() {
                self.on_call(listener)?;
            }
        }
    }

    /// Returns whether a call is held, whether the sandbox has ended, and whether a file has changed.
    fn wait(
        &self,
        listener: &Listener,
        socket: &File,
        timeout: Option<Duration>,
    ) -> io::Result<[bool; 3]> {
        let sources = [listener.as_fd(), socket.as_fd(), self.watch.as_fd()];
        let mut sources = sources.each_ref().map(|source| PollFd::new(source, PollFlags::IN));
        let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
        match poll(&mut sources, timeout.as_ref()) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(errno) => return Err(errno.into()),
        }
        let [calls, socket, changes] = sources.map(|source| source.revents());
        let has_ended = calls.contains(PollFlags::HUP) || !socket.is_empty();
        Ok([calls.contains(PollFlags::IN), has_ended, !changes.is_empty()])
    }

    fn on_call(&mut self, listener: &Listener) -> io::Result<()> {
        let Some(held) = listener.next() else { return Ok(()) };
        if let Some(call) = &held.file {
            self.cover_if_unwatched_secret(call)?;
        }
        match (held.outward, &self.outward) {
            (Some(call), Some(outward)) => outward.answer(held, call),
            (Some(_), None) => listener.allow(&held),
            (None, _) => self.on_file_call(held, listener),
        }
        self.last_call_at = Instant::now();
        Ok(())
    }

    /// Deals with all that has changed, and starts to watch one more folder.
    fn catch_up(&mut self) -> io::Result<()> {
        for (path, change) in self.watch.changes(&self.classifier, self.spec, &self.layout) {
            self.on_change(&path, change)?;
        }
        Ok(())
    }

    fn on_change(&mut self, path: &Path, change: Change) -> io::Result<()> {
        if change == Change::Opened {
            return self.on_stand_in_opened(path);
        }
        self.files.secrets.refresh(path);
        if self.opens.is_released(path) {
            return Ok(());
        }
        let is_own_work = self.creations.accounts_for(path, change);
        match self.layout.rules.get(path) {
            // A mount comes off a file that is replaced.
            Some(
                Access::Read
                | Access::Replaced(_)
                | Access::Hidden
                | Access::Locked
                | Access::Draft(_),
            ) if change == Change::Named => {
                self.mounter.apply(&self.layout, &[path])?;
            }
            None if self.layout.lets_write(path) && self.classifier.would_configure(path) => {
                self.on_new_config(path, change)?;
            }
            _ => {}
        }
        if is_own_work { Ok(()) } else { self.cover_if_new_secret(path) }
    }

    fn cover_if_new_secret(&mut self, path: &Path) -> io::Result<()> {
        if self.layout.shows(path)
            && self.is_new_secret(path)
            && let Some(covered) = self.layout.cover_secret(path, self.spec.only_searches)
        {
            self.mounter.apply(&self.layout, &[&covered])?;
            self.opens.add(&covered);
            if self.spec.in_workspace(&covered) && self.classifier.is_in_package(&covered) {
                self.disposable.add(&covered, &self.layout);
                self.watch.add_folder_of(&covered);
            }
            self.findings.late_secrets.push(covered);
        }
        Ok(())
    }

    /// An open gets past the guard by a link with an ordinary name, or from a 32-bit program. What
    /// that reads is not the file's content, so the command cannot go on.
    fn on_stand_in_opened(&self, stand_in: &Path) -> io::Result<()> {
        // While the command makes no calls, it was a backup tool or the like.
        let is_commands = self.last_call_at.elapsed() < OPEN_TAKES_AT_MOST;
        let secret = self.files.secrets.unfilled_at(stand_in).filter(|_| is_commands);
        let Some(secret) = secret else { return Ok(()) };
        self.files.secrets.refuse(secret, "It was opened in a way that cannot wait for a card.");
        Err(io::Error::other(format!("{} was opened under another name", secret.display())))
    }

    fn on_new_config(&mut self, path: &Path, change: Change) -> io::Result<()> {
        let Ok(found) = path.symlink_metadata() else { return Ok(()) };
        // No mount holds a link, so one that was there before has no rule.
        if change != Change::Named && self.spec.files.config.iter().any(|old| old == path) {
            return Ok(());
        }
        if self.creations.any_under_way() {
            self.findings.set_aside.push(quarantine::set_aside(path));
            return Ok(());
        }
        self.findings.config_from_outside.push(path.into());
        if found.is_symlink() {
            return Ok(());
        }
        self.layout.set(path, Access::Read);
        self.mounter.apply(&self.layout, &[path])
    }

    fn is_new_secret(&self, path: &Path) -> bool {
        let Ok(found) = fs::symlink_metadata(path) else { return false };
        let places = self.classifier.places();
        let is_secret = if found.is_dir() {
            places.is_secret_place(path)
        } else if !found.is_file() {
            false
        } else {
            // An empty file is about to be written, and is looked at again then.
            let is_known = found.len() > 0 || places.secrecy(path) == Secrecy::Always;
            is_known && self.classifier.is_secret(path, read_content)
        };
        let is_open = (self.spec.opened.env_files && self.spec.in_workspace(path))
            || self.spec.opened.paths().chain(self.spec.opened.secret_files()).any(|it| it == path);
        // A tracked file is a secret only by its name, and only once it has been edited.
        let is_in_git = || match places.secrecy(path) {
            Secrecy::ByContent => !approvald_git::tracked(&[path.to_owned()]).is_empty(),
            _ => approvald_undo::is_committed(path),
        };
        is_secret && !is_open && !is_in_git()
    }
}
