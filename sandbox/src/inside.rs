//! The first process in the sandbox, which starts the command and outlasts it.

use std::{
    ffi::OsString,
    fs::OpenOptions,
    io::{self, Write},
    os::{fd::RawFd, unix::process::ExitStatusExt},
    path::PathBuf,
    process::{Command, ExitStatus},
    sync::{Arc, atomic::AtomicBool},
};

use clap::Parser;
use rustix::{
    io::Errno,
    process::{Pid, Signal, WaitOptions},
};

use crate::{gates::network, leftovers::Leftovers, report, system};

/// The hidden subcommand of `approvalctl` that takes these arguments.
pub(crate) const SUBCOMMAND: &str = "inside-sandbox";

/// What is left to do once the backend has built the sandbox.
#[derive(Clone, Debug, Parser)]
pub(crate) struct Inside {
    /// The descriptor to report on.
    #[arg(long)]
    pub(crate) report: RawFd,
    /// Block every Unix socket outside.
    #[arg(long)]
    pub(crate) block_sockets: bool,
    /// The directory of the socket that leads to call-outs.
    #[arg(long)]
    pub(crate) sockets: Option<PathBuf>,
    /// The descriptor on which the supervisor asks for sockets of this network.
    #[arg(long)]
    pub(crate) network: Option<RawFd>,
    /// The descriptor on which to say that the command has left something running. Without it, such
    /// processes are ended.
    #[arg(long)]
    pub(crate) leftovers: Option<RawFd>,
    /// The descriptor that leads to the guard.
    #[arg(long)]
    pub(crate) guard: Option<RawFd>,
    /// Have the guard hold every open, and not only those that write.
    #[arg(long)]
    pub(crate) hold_opens: bool,
    /// The command.
    #[arg(last = true, required = true)]
    pub(crate) argv: Vec<OsString>,
}

impl Inside {
    pub(crate) fn arguments(self) -> Vec<OsString> {
        let mut words = vec![SUBCOMMAND.into(), format!("--report={}", self.report).into()];
        if self.block_sockets {
            words.push("--block-sockets".into());
        }
        if let Some(dir) = self.sockets {
            words.extend(["--sockets".into(), dir.into()]);
        }
        words.extend(self.network.map(|link| format!("--network={link}").into()));
        words.extend(self.leftovers.map(|pipe| format!("--leftovers={pipe}").into()));
        words.extend(self.guard.map(|socket| format!("--guard={socket}").into()));
        words.extend(self.hold_opens.then(|| "--hold-opens".into()));
        words.push("--".into());
        words.extend(self.argv);
        words
    }

    /// Runs the command, and returns its status.
    pub fn run(self) -> io::Result<u8> {
        let mut report = OpenOptions::new().write(true).open(format!("/dev/fd/{}", self.report))?;
        // Either fails where it has been done already, or the terminal is the caller's.
        let _ = rustix::process::setsid();
        let _ = rustix::process::ioctl_tiocsctty(io::stdin());
        // The command gets these signals directly. This process survives them by a handler, because
        // the command would inherit an ignored signal.
        for signal in [Signal::HUP, Signal::INT, Signal::QUIT, Signal::TERM] {
            signal_hook::flag::register(signal.as_raw(), Arc::<AtomicBool>::default())?;
        }
        if let Some(socket) = self.guard {
            system::submit_to_guard(socket, self.hold_opens)?;
        }
        system::restrict(self.block_sockets, self.sockets.as_deref())?;
        if let Some(link) = self.network {
            network::serve(link)?;
        }
        let leftovers = self.leftovers.map(Leftovers::new).transpose()?;
        let (program, arguments) = self.argv.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        let named = |error| io::Error::other(format!("{}: {error}", program.display()));
        let child = Pid::from_child(&Command::new(program).args(arguments).spawn().map_err(named)?);
        report.write_all(&[report::STARTED, 0])?;
        // As the first process of its namespace, it inherits every orphan.
        let status = loop {
            match rustix::process::wait(WaitOptions::empty()) {
                Ok(Some((pid, status))) if pid == child => break status.as_raw(),
                Ok(_) | Err(Errno::INTR) => {}
                Err(errno) => return Err(errno.into()),
            }
        };
        // The command may have filled the pipe.
        rustix::io::ioctl_fionbio(&report, true)?;
        for mark in system::network_marks() {
            let _ = report.write_all(&[mark, 0]);
        }
        let status = ExitStatus::from_raw(status);
        let code = approvald_terminal::exit_code(status);
        // A command that was interrupted leaves nothing behind.
        if let Some(leftovers) = leftovers.filter(|_| status.signal().is_none()) {
            leftovers.outlast(code)?;
        }
        system::end_leftovers();
        Ok(code)
    }
}
