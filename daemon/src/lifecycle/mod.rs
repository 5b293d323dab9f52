//! When the daemon ends, and what takes its place.

mod file_id;
mod lock;
mod programs;

use std::{
    env, io,
    os::{fd::AsRawFd, unix::process::CommandExt},
    process::{self, Command},
    thread,
    time::{Duration, Instant},
};

use approvald_sdk::Home;
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::watch,
    time::sleep,
};

use self::programs::Programs;
pub(crate) use self::{
    file_id::FileId,
    lock::{LockError, StateLock},
};

/// How often an idle daemon looks whether its files are still in place.
pub(crate) const LOOK_EVERY: Duration = Duration::from_secs(1);
/// Some installers remove a program before they write the new one.
const REINSTALL_TIMEOUT: Duration = Duration::from_millis(300);
/// The time that the reply to `Stop` gets to go out.
const LAST_REPLY: Duration = Duration::from_millis(20);

/// Why the daemon ends.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Ending {
    /// It was told to stop.
    Stopped,
    /// A client of a newer version has stopped it, and will start its own daemon.
    Superseded,
    /// Its programs were replaced or removed.
    Upgraded,
    /// Its state directory was deleted or moved. It must not touch a file there any more.
    StateLost,
}

pub(crate) struct Lifecycle {
    home: Home,
    lock: StateLock,
    programs: Programs,
    ending: watch::Sender<Option<Ending>>,
}

impl Lifecycle {
    pub(crate) fn new(home: Home, lock: StateLock) -> io::Result<Self> {
        let programs = Programs::of_this_process()?;
        Ok(Self { home, lock, programs, ending: watch::Sender::new(None) })
    }

    pub(crate) fn owns_state(&self) -> bool {
        self.lock.is_held()
    }

    /// Whether the daemon may take another connection. If not, it ends.
    pub(crate) fn may_serve(&self) -> bool {
        if self.programs.have_changed() {
            self.end(Ending::Upgraded);
        }
        self.ending.borrow().is_none()
    }

    fn look(&self) {
        if self.may_serve() && !self.owns_state() {
            self.end(Ending::StateLost);
        }
    }

    /// Ends the daemon at a client's request, once the reply has gone out.
    pub(crate) async fn stop(&self) {
        let is_upgrade = approvald_sdk::upgrade::is_under_way(&self.home);
        sleep(LAST_REPLY).await;
        self.end(if is_upgrade { Ending::Superseded } else { Ending::Stopped });
    }

    fn end(&self, why: Ending) {
        self.ending.send_modify(|ending| *ending = ending.or(Some(why)));
    }

    /// A future that resolves when the daemon is to end. Signals are caught from this call on.
    pub(crate) fn ending(&self) -> io::Result<impl Future<Output = Ending>> {
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut hang_up = signal(SignalKind::hangup())?;
        let mut ending = self.ending.subscribe();
        Ok(async move {
            loop {
                tokio::select! {
                    _ = ending.changed() => {}
                    () = sleep(LOOK_EVERY) => self.look(),
                    _ = terminate.recv() => self.end(Ending::Stopped),
                    _ = interrupt.recv() => self.end(Ending::Stopped),
                    _ = hang_up.recv() => self.end(Ending::Stopped),
                }
                match *ending.borrow() {
                    Some(_) if !self.owns_state() => return Ending::StateLost,
                    Some(why) => return why,
                    None => {}
                }
            }
        })
    }

    /// Becomes the upgraded daemon, with the same process id, environment and lock. It returns only
    /// if there is none, and the next client then starts its own.
    pub(crate) fn become_successor(&self) {
        let began = Instant::now();
        while !self.programs.are_present() {
            if began.elapsed() > REINSTALL_TIMEOUT {
                return;
            }
            thread::sleep(Duration::from_millis(10));
        }
        let Ok(lock) = self.lock.file.try_clone() else { return };
        let cause =
            Command::new(&self.programs.own).args(env::args_os().skip(1)).stdin(lock).exec();
        tracing::warn!("{} cannot take over: {cause}", self.programs.own.display());
    }

    /// Ends the process. A thread that is stuck on a dead mount would keep the process's files open
    /// even after that, and with them sled's lock and ours. So they are released first, ours last,
    /// and the next daemon can start.
    pub(crate) fn exit(&self) -> ! {
        #[expect(unsafe_code, reason = "the process ends here, and nothing is left to be written")]
        unsafe {
            close_fds::close_open_fds(3, &[self.lock.file.as_raw_fd()]);
        }
        let _ = self.lock.file.unlock();
        process::exit(0)
    }
}
