//! Connects a command to the caller's terminal and streams.

use std::{
    fs::File,
    io::{self, IsTerminal, Read, Write},
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::fs::{FileTypeExt, MetadataExt},
    },
};

use pty_process::blocking::Pts;
use rustix::{
    event::{PollFd, PollFlags},
    termios::{self, LocalModes, OptionalActions, SpecialCodeIndex, Termios},
};

use crate::{Error, Masker, Secret, screen::Screen};

/// The caller's three streams, unbuffered.
pub(crate) struct Standard {
    pub input: File,
    output: File,
    errors: File,
}

impl Standard {
    pub fn get() -> io::Result<Self> {
        let own = |fd: BorrowedFd<'_>| fd.try_clone_to_owned().map(File::from);
        let (input, output) = (own(io::stdin().as_fd())?, own(io::stdout().as_fd())?);
        Ok(Self { input, output, errors: own(io::stderr().as_fd())? })
    }

    /// Streams that lead nowhere.
    pub fn null() -> io::Result<Self> {
        Ok(Self { input: null()?, output: null()?, errors: null()? })
    }

    /// Whether the keyboard is this process's alone. In a pipeline it is not: the next program may
    /// be a pager.
    pub fn owns_terminal(&self) -> bool {
        let piped = |file: &File| {
            file.metadata().is_ok_and(|it| it.file_type().is_fifo() || it.file_type().is_socket())
        };
        is_foreground(&self.input) && !piped(&self.output) && !piped(&self.errors)
    }

    /// The terminal that the command could ask at, if it is given none of its own.
    pub fn terminal(&self) -> Option<File> {
        let own = [&self.input, &self.errors, &self.output].into_iter().find(|it| it.is_terminal());
        own.map_or_else(|| File::open("/dev/tty"), File::try_clone).ok()
    }

    /// What the command gets for its three streams: `slave` in place of a terminal, a pipe for any
    /// other output if that is `filtered`, and else the caller's own.
    pub fn connect(
        &self,
        slave: Option<&OwnedFd>,
        filtered: Option<&[Secret]>,
    ) -> io::Result<([OwnedFd; 3], Vec<Outlet>)> {
        let mut outlets = Vec::new();
        let mut end = |own: &File, filtered| match (slave.filter(|_| own.is_terminal()), filtered) {
            (Some(slave), _) => slave.try_clone(),
            (None, Some(secrets)) => {
                let (source, end) = io::pipe()?;
                outlets.push(Outlet::new(source.into(), own, secrets)?);
                Ok(end.into())
            }
            (None, None) => own.try_clone().map(OwnedFd::from),
        };
        let (input, output) = (end(&self.input, None)?, end(&self.output, filtered)?);
        // One pipe for both keeps them in order.
        let identity = |file: &File| file.metadata().map(|it| (it.dev(), it.ino())).ok();
        let errors = if filtered.is_some() && identity(&self.output) == identity(&self.errors) {
            output.try_clone()?
        } else {
            end(&self.errors, filtered)?
        };
        Ok(([input, output, errors], outlets))
    }
}

fn null() -> io::Result<File> {
    File::options().read(true).write(true).open("/dev/null")
}

pub(crate) fn is_foreground(terminal: &File) -> bool {
    termios::tcgetpgrp(terminal).is_ok_and(|group| group == rustix::process::getpgrp())
}

/// One stream of output on its way from the command to the caller.
pub(crate) struct Outlet {
    pub source: File,
    sink: File,
    pub masker: Masker,
    /// Set for the stream that goes to the terminal.
    pub screen: Option<Screen>,
}

/// How a read from an [`Outlet`] went.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(crate) enum Flow {
    Passed,
    Idle,
    /// One of its ends has closed.
    Ended,
}

impl Outlet {
    fn new(source: OwnedFd, sink: &File, secrets: &[Secret]) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&source, true)?;
        let (sink, masker) = (sink.try_clone()?, Masker::new(secrets));
        Ok(Self { source: source.into(), sink, masker, screen: None })
    }

    /// Passes on one read's worth.
    pub fn pass(&mut self, buffer: &mut [u8], observe: &mut dyn FnMut(&[u8])) -> Flow {
        let shown = match self.source.read(buffer) {
            Ok(count @ 1..) => self.masker.push(&buffer[..count]),
            Err(error) if is_transient(&error) => return Flow::Idle,
            _ => return Flow::Ended,
        };
        observe(&shown);
        if let Some(screen) = &mut self.screen {
            screen.feed(&shown);
        }
        self.write(&shown).map_or(Flow::Ended, |()| Flow::Passed)
    }

    /// Passes on what the masker has held back, and drops all that comes later.
    pub fn discard(&mut self) -> io::Result<()> {
        let rest = self.masker.finish();
        // With the reader gone there is nobody to tell.
        let _ = self.write(&rest);
        self.screen = None;
        self.sink = null()?;
        Ok(())
    }

    /// Writes everything, also to a stream that the caller has made non-blocking.
    pub fn write(&self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            match (&self.sink).write(bytes) {
                Ok(count) => bytes = &bytes[count..],
                Err(error) if is_transient(&error) => {
                    let _ =
                        rustix::event::poll(&mut [PollFd::new(&self.sink, PollFlags::OUT)], None);
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

impl Drop for Outlet {
    fn drop(&mut self) {
        let rest = self.masker.finish();
        // With the reader gone there is nobody to tell.
        let _ = self.write(&rest);
    }
}

fn is_transient(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted)
}

/// A pseudo-terminal that stands in for the caller's, which is raw for as long as this lives.
pub(crate) struct Pseudo {
    real: File,
    modes: Termios,
    pub master: File,
    /// Kept open, so that the master does not end when the command closes its streams.
    pub slave: OwnedFd,
    /// Typed, and not yet taken by the command.
    pub typed: Vec<u8>,
    pub hung_up: bool,
}

impl Pseudo {
    /// Opens one with the caller's modes and size.
    pub fn open(standard: &Standard, secrets: &[Secret]) -> Result<(Self, Pts, Outlet), Error> {
        let (master, pts) = pty_process::blocking::open()?;
        let (master, slave) =
            (File::from(OwnedFd::from(master)), pts.as_fd().try_clone_to_owned()?);
        let real = standard.input.try_clone()?;
        let modes = termios::tcgetattr(&real)?;
        termios::tcsetattr(&slave, OptionalActions::Now, &modes)?;
        let shown = [&standard.output, &standard.errors].into_iter().find(|it| it.is_terminal());
        let mut outlet = Outlet::new(master.try_clone()?.into(), shown.unwrap_or(&real), secrets)?;
        outlet.screen = Some(Screen::default());
        let pseudo = Self { real, modes, master, slave, typed: Vec::new(), hung_up: false };
        pseudo.resize();
        pseudo.make_raw()?;
        Ok((pseudo, pts, outlet))
    }

    pub fn make_raw(&self) -> rustix::io::Result<()> {
        let mut raw = self.modes.clone();
        raw.make_raw();
        termios::tcsetattr(&self.real, OptionalActions::Now, &raw)
    }

    pub fn restore(&self) {
        // This fails only on a terminal that has gone.
        let _ = termios::tcsetattr(&self.real, OptionalActions::Drain, &self.modes);
    }

    pub fn resize(&self) {
        let _ =
            termios::tcgetwinsize(&self.real).and_then(|it| termios::tcsetwinsize(&self.slave, it));
    }

    /// Reads what was typed. Returns whether it asks to suspend the command, which the kernel would
    /// not do to the leader of a session.
    pub fn read_keys(&mut self, buffer: &mut [u8]) -> bool {
        let keys = match self.real.read(buffer) {
            Ok(count @ 1..) => &buffer[..count],
            Err(error) if is_transient(&error) => return false,
            _ => {
                self.hung_up = true;
                return false;
            }
        };
        let suspends = termios::tcgetattr(&self.slave).is_ok_and(|modes| {
            modes.local_modes.contains(LocalModes::ISIG)
                && keys != [0]
                && keys == [modes.special_codes[SpecialCodeIndex::VSUSP]]
        });
        if !suspends {
            self.typed.extend_from_slice(keys);
        }
        suspends
    }

    pub fn send_keys(&mut self) {
        if !self.typed.is_empty()
            && let Ok(count) = self.master.write(&self.typed)
        {
            self.typed.drain(..count);
        }
    }
}

impl Drop for Pseudo {
    fn drop(&mut self) {
        self.restore();
    }
}
