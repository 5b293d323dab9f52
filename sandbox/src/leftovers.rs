//! What the sandbox's first process does with the processes that a command leaves running.

use std::{
    fs::File,
    io::{self, Write},
    os::fd::{FromRawFd, RawFd},
    thread,
    time::{Duration, Instant},
};

use rustix::{
    io::{Errno, FdFlags},
    process::WaitOptions,
};

/// A compiler's helper or the reader of a pipe ends just after its command, and is no job.
const GRACE: Duration = Duration::from_millis(100);
const LOOK_EVERY: Duration = Duration::from_millis(2);

/// The pipe on which the supervisor hears that a command has left something running.
pub(crate) struct Leftovers(File);

impl Leftovers {
    pub fn new(pipe: RawFd) -> io::Result<Self> {
        #[expect(unsafe_code, reason = "it was inherited for this, and nothing else here uses it")]
        let pipe = unsafe { File::from_raw_fd(pipe) };
        rustix::io::fcntl_setfd(&pipe, FdFlags::CLOEXEC)?;
        Ok(Self(pipe))
    }

    /// If any process is left, tells the supervisor the command's `status`, and waits for them all.
    pub fn outlast(mut self, status: u8) -> io::Result<()> {
        let began = Instant::now();
        let mut options = WaitOptions::NOHANG;
        loop {
            match rustix::process::wait(options) {
                Ok(Some(_)) | Err(Errno::INTR) => {}
                Ok(None) if began.elapsed() < GRACE => thread::sleep(LOOK_EVERY),
                Ok(None) => {
                    self.0.write_all(&[status])?;
                    options = WaitOptions::empty();
                }
                Err(Errno::CHILD) => return Ok(()),
                Err(errno) => return Err(errno.into()),
            }
        }
    }
}
