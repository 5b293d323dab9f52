//! A question at the terminal that can be withdrawn, so that it takes no line meant for the command.

use std::{
    fs::{File, OpenOptions},
    io::{self, IsTerminal, PipeReader, PipeWriter, Read, Write},
    os::fd::{AsFd, BorrowedFd},
};

use nix::{
    errno::Errno,
    sys::select::{FdSet, select},
};
use rustix::termios::{QueueSelector, tcflush};

/// This process's terminal, wherever its streams go.
#[derive(Debug)]
pub struct Prompt(File);

/// A question that has been shown.
#[derive(Debug)]
pub struct Question {
    terminal: File,
    withdrawn: PipeReader,
}

impl Prompt {
    /// `None` if there is no terminal.
    pub fn open() -> Option<Self> {
        let input = io::stdin();
        let terminal = if input.is_terminal() {
            input.as_fd().try_clone_to_owned().map(File::from)
        } else {
            OpenOptions::new().read(true).write(true).open("/dev/tty")
        };
        terminal.ok().map(Self)
    }

    /// Shows `text`.
    pub fn say(&self, text: &str) -> io::Result<()> {
        (&self.0).write_all(text.as_bytes())
    }

    /// Shows `text` as a question, which nothing typed before it can answer. Dropping the second
    /// value withdraws it.
    pub fn ask(&self, text: &str) -> io::Result<(Question, PipeWriter)> {
        tcflush(&self.0, QueueSelector::IFlush)?;
        self.say(text)?;
        let (withdrawn, withdraw) = io::pipe()?;
        Ok((Question { terminal: self.0.try_clone()?, withdrawn }, withdraw))
    }
}

impl AsFd for Prompt {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Question {
    /// Waits for a line. It is empty if the question is withdrawn or the terminal has gone.
    pub fn answer(mut self) -> io::Result<String> {
        // On macOS, `poll` does not work on `/dev/tty`.
        let is_withdrawn = loop {
            let mut ready = FdSet::new();
            ready.insert(self.withdrawn.as_fd());
            ready.insert(self.terminal.as_fd());
            match select(None, &mut ready, None, None, None) {
                Ok(_) => break ready.contains(self.withdrawn.as_fd()),
                Err(Errno::EINTR) => {}
                Err(errno) => return Err(errno.into()),
            }
        };
        let mut line = [0; 256];
        let count = if is_withdrawn { 0 } else { self.terminal.read(&mut line)? };
        Ok(String::from_utf8_lossy(&line[..count]).into())
    }
}
