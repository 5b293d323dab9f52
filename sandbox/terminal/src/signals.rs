//! The signals that a job's runner takes, as something to poll.

use std::{
    io::{self, PipeReader, Read},
    os::fd::{AsFd, BorrowedFd},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use rustix::process::Signal;
use signal_hook::{SigId, flag, low_level};

const TAKEN: [Signal; 6] =
    [Signal::CHILD, Signal::HUP, Signal::INT, Signal::QUIT, Signal::TERM, Signal::WINCH];

/// Catches the signals. Once it is dropped they are ignored, so that what follows a job is not cut
/// short.
pub(crate) struct Signals {
    // A pipe, since another program's sandbox may forbid sockets.
    wake: PipeReader,
    raised: [(Signal, Arc<AtomicBool>); 6],
    handlers: Vec<SigId>,
}

impl Signals {
    pub fn catch() -> io::Result<Self> {
        let (wake, writer) = io::pipe()?;
        rustix::io::ioctl_fionbio(&wake, true)?;
        let raised = TAKEN.map(|signal| (signal, Arc::<AtomicBool>::default()));
        let mut handlers = Vec::new();
        for (signal, flag) in &raised {
            handlers.push(flag::register(signal.as_raw(), Arc::clone(flag))?);
            handlers.push(low_level::pipe::register(signal.as_raw(), writer.try_clone()?)?);
        }
        Ok(Self { wake, raised, handlers })
    }

    /// The signals that have come since the last call.
    pub fn take(&mut self) -> Vec<Signal> {
        while self.wake.read(&mut [0; 64]).is_ok_and(|count| count > 0) {}
        let raised = self.raised.iter().filter(|(_, flag)| flag.swap(false, Ordering::SeqCst));
        raised.map(|(signal, _)| *signal).collect()
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.wake.as_fd()
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        for handler in self.handlers.drain(..) {
            low_level::unregister(handler);
        }
    }
}
