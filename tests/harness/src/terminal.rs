//! A command at a real pseudo-terminal.

use std::{
    io::{Read, Write},
    process::{Child, Command},
    sync::{Arc, Mutex},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use pty_process::{Size, blocking::Pty};
use rustix::termios::{LocalModes, tcgetattr};

use crate::{Output, TIMEOUT, eventually};

/// A command whose three streams are a terminal of 24 rows and 100 columns. Dropping it kills it.
pub struct Terminal {
    /// The process.
    pub child: Child,
    pty: Arc<Pty>,
    shown: Arc<Mutex<Vec<u8>>>,
    reader: JoinHandle<()>,
}

impl Terminal {
    /// Starts `command` as the leader of a new session.
    pub fn start(mut command: Command) -> Self {
        command.env("TERM", "xterm");
        let (pty, pts) = pty_process::blocking::open().unwrap();
        pty.resize(Size::new(24, 100)).unwrap();
        let child = pty_process::blocking::Command::from(command).spawn(pts).unwrap();
        let (pty, shown) = (Arc::new(pty), Arc::<Mutex<Vec<u8>>>::default());
        let (from, to) = (pty.clone(), shown.clone());
        let reader = thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(count @ 1..) = (&*from).read(&mut buffer) {
                to.lock().unwrap().extend(&buffer[..count]);
            }
        });
        Self { child, pty, shown, reader }
    }

    /// All that it has shown.
    pub fn shown(&self) -> String {
        String::from_utf8_lossy(&self.shown.lock().unwrap()).into()
    }

    /// Waits until it has shown `text`.
    #[track_caller]
    pub fn sees(&self, text: &str) -> &Self {
        let deadline = Instant::now() + TIMEOUT;
        while !self.shown().contains(text) {
            let may_come = Instant::now() < deadline && !self.reader.is_finished();
            assert!(may_come || self.shown().contains(text), "no {text:?} in {:?}", self.shown());
            thread::sleep(Duration::from_millis(20));
        }
        self
    }

    /// Types `keys`.
    pub fn types(&self, keys: &str) -> &Self {
        (&*self.pty).write_all(keys.as_bytes()).unwrap();
        self
    }

    /// Changes the window's size.
    pub fn resize(&self, rows: u16, columns: u16) {
        self.pty.resize(Size::new(rows, columns)).unwrap();
    }

    /// Waits for its end, and fails unless it left the terminal usable. `stdout` is all it showed.
    #[track_caller]
    pub fn finish(mut self) -> Output {
        let status = eventually("a command to exit", || self.child.try_wait().unwrap());
        eventually("the terminal to close", || self.reader.is_finished().then_some(()));
        let modes = tcgetattr(&*self.pty).unwrap().local_modes;
        assert!(modes.contains(LocalModes::ICANON | LocalModes::ECHO), "the terminal was left raw");
        Output { code: status.code().unwrap_or(-1), stdout: self.shown(), stderr: String::new() }
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
