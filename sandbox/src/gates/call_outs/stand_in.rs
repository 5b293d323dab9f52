//! The side of a call-out that is in the sandbox.

use std::{
    env,
    ffi::OsString,
    io::{self, Write},
    os::{
        fd::AsFd,
        unix::{net::UnixStream, process::CommandExt},
    },
    path::{Path, PathBuf},
    process::Command,
};

use clap::Args;

use super::{
    message::{self, Call, Reply},
    route, with_short_path,
};
use crate::descriptors;

/// As from a shell, for a command that was found and could not be run.
pub(super) const EXIT_NOT_RUN: u8 = 126;

/// The arguments of `approvalctl call-out`.
#[derive(Args, Clone, Debug)]
pub struct CallOut {
    /// The socket that leads to the supervisor.
    socket: PathBuf,
    /// The real program.
    program: PathBuf,
    /// Its arguments.
    #[arg(last = true)]
    arguments: Vec<OsString>,
}

impl CallOut {
    /// Has the program run, outside or here, and returns its status.
    pub fn run(&self) -> u8 {
        let cause = match self.ask() {
            Ok(Reply::Ended(status)) => return status,
            Ok(Reply::RunInside) => Command::new(&self.program).args(&self.arguments).exec(),
            Err(cause) => cause,
        };
        let _ = writeln!(io::stderr(), "approvald: cannot run {}: {cause}", self.program.display());
        EXIT_NOT_RUN
    }

    fn ask(&self) -> io::Result<Reply> {
        let name = self.program.file_name().unwrap_or_default();
        let words = [name].into_iter().chain(self.arguments.iter().map(OsString::as_os_str));
        // What is not text cannot be judged, and so stays here.
        let argv: Option<Vec<String>> = words.map(|word| Some(word.to_str()?.to_owned())).collect();
        let (Some(argv), Ok(cwd)) = (argv, env::current_dir()) else { return Ok(Reply::RunInside) };
        let is_here = |pid: &str| Path::new("/proc").join(pid).exists();
        if route::is_about_own_processes(&argv, is_here) {
            return Ok(Reply::RunInside);
        }
        let text = |text: OsString| text.to_string_lossy().into_owned();
        let variables = env::vars_os().map(|(name, value)| (text(name), text(value))).collect();
        let stream = with_short_path(&self.socket, |path| UnixStream::connect(path))?;
        for own in [io::stdin().as_fd(), io::stdout().as_fd(), io::stderr().as_fd()] {
            descriptors::send(&stream, own)?;
        }
        message::send(&stream, &Call { argv, cwd, variables })?;
        message::receive(&stream)
    }
}
