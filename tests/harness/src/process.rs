//! Running a command, to its end or in the background.

use std::{
    io::{BufRead, BufReader, Read, Write},
    process::{Child, Command, Stdio},
    sync::mpsc::{self, Receiver},
    thread,
};

use serde_json::Value;

use crate::{TIMEOUT, eventually};

/// What a command did.
#[derive(Debug)]
pub struct Output {
    /// Its exit code, or -1 after a signal.
    pub code: i32,
    /// Its standard output, less the lines that [`Running::line`] took.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
}

impl Output {
    /// Fails unless it exited with `code`.
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{self:#?}");
        self
    }

    /// Fails unless it exited with 0.
    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    /// Fails unless it printed `text`, on either stream.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "no {text:?} in {self:#?}"
        );
        self
    }

    /// Its output, as JSON lines.
    #[track_caller]
    pub fn lines(&self) -> Vec<Value> {
        self.stdout
            .lines()
            .map(|line| {
                serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {self:#?}"))
            })
            .collect()
    }

    /// Its last line of output, as JSON.
    #[track_caller]
    pub fn json(&self) -> Value {
        self.lines().pop().unwrap_or_else(|| panic!("no output: {self:#?}"))
    }
}

/// A command in the background. Dropping it kills it.
pub struct Running {
    /// The process.
    pub child: Child,
    stdout: Receiver<String>,
    stderr: Receiver<String>,
}

impl Running {
    /// Its next line of output.
    #[track_caller]
    pub fn line(&mut self) -> String {
        let line = self.stdout.recv_timeout(TIMEOUT);
        line.unwrap_or_else(|_| {
            panic!("no more output; it said: {}", self.stderr.try_iter().collect::<String>())
        })
    }

    /// Its next line of output, as JSON.
    #[track_caller]
    pub fn json(&mut self) -> Value {
        let line = self.line();
        serde_json::from_str(&line).unwrap_or_else(|_| panic!("not JSON: {line}"))
    }

    /// Whether it is still running.
    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Waits for its end.
    #[track_caller]
    pub fn finish(mut self) -> Output {
        let rest = |lines: &Receiver<String>| {
            std::iter::from_fn(|| lines.recv_timeout(TIMEOUT).ok()).collect()
        };
        let (stdout, stderr) = (rest(&self.stdout), rest(&self.stderr));
        let status = eventually("a command to exit", || self.child.try_wait().unwrap());
        Output { code: status.code().unwrap_or(-1), stdout, stderr }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Ways to run a [`Command`] with its output captured.
pub trait Runs {
    /// Starts it with `input` on its standard input.
    fn start_with(&mut self, input: impl Into<Vec<u8>>) -> Running;

    /// Starts it with no input.
    fn start(&mut self) -> Running {
        self.start_with("")
    }

    /// Runs it to its end with `input`.
    #[track_caller]
    fn run_with(&mut self, input: impl Into<Vec<u8>>) -> Output {
        self.start_with(input).finish()
    }

    /// Runs it to its end with no input.
    #[track_caller]
    fn run(&mut self) -> Output {
        self.run_with("")
    }
}

impl Runs for Command {
    fn start_with(&mut self, input: impl Into<Vec<u8>>) -> Running {
        let child =
            self.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = child.unwrap_or_else(|cause| {
            panic!("{} cannot be run: {cause}", self.get_program().display())
        });
        let (mut stdin, input) = (child.stdin.take().unwrap(), input.into());
        thread::spawn(move || stdin.write_all(&input));
        Running {
            stdout: lines(child.stdout.take().unwrap()),
            stderr: lines(child.stderr.take().unwrap()),
            child,
        }
    }
}

fn lines(stream: impl Read + Send + 'static) -> Receiver<String> {
    let (lines, read) = mpsc::channel();
    thread::spawn(move || {
        let (mut stream, mut line) = (BufReader::new(stream), Vec::new());
        while stream.read_until(b'\n', &mut line).is_ok_and(|size| size > 0) {
            let _ = lines.send(String::from_utf8_lossy(&std::mem::take(&mut line)).into_owned());
        }
    });
    read
}
