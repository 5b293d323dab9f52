//! One command, attended from its start to its end.

use std::{
    fs::File,
    io::{self, IsTerminal, PipeReader, Read, Write},
    os::{
        fd::{AsFd, OwnedFd},
        unix::process::ExitStatusExt,
    },
    process::{Child, Command, ExitStatus},
    time::{Duration, Instant},
};

use pty_process::blocking::Pts;
use rustix::{
    event::{PollFd, PollFlags, Timespec},
    io::Errno,
    process::{Pid, Signal},
};

use crate::{
    Error, LaterSecrets, Secret, Wait, process,
    signals::Signals,
    streams::{self, Flow, Outlet, Pseudo, Standard},
    waiting::{Due, Watch},
};

/// How long a command gets to act on one signal before the next, harder one.
const GRACE: Duration = Duration::from_secs(2);
/// Reads after the command's end. More than a pipe holds, and a bound on what it left running.
const LAST_READS: usize = 256;
/// The status of a command that Ctrl+C ended.
const INTERRUPTED: u8 = 130;

/// How a command relates to its own processes.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub enum Kind {
    /// Signals go to all of them.
    #[default]
    Plain,
    /// It is a runner itself, and passes signals on.
    Runner,
    /// It starts a session of its own, below this many generations of wrappers that signals would
    /// kill. It is not trusted to end when it is told to.
    Wrapped(usize),
}

/// Reads a job's output as it passes.
pub type Observer<'a> = &'a mut dyn FnMut(&[u8]);

/// A command to run in the foreground.
pub struct Job<'a> {
    /// The command. Its streams are set by the job.
    pub command: Command,
    /// How it takes signals.
    pub kind: Kind,
    /// Values to mask in its output.
    pub secrets: &'a [Secret],
    /// More of them, which become known while it runs. It needs an observer too.
    pub later_secrets: LaterSecrets,
    /// Is shown all its output, after masking.
    pub observer: Option<Observer<'a>>,
    /// How long it may wait at the terminal. Zero: it only gets the hint. `None`: not even that.
    pub input_wait: Option<Duration>,
    /// How it can end and leave processes running.
    pub release: Option<Release<'a>>,
}

/// Lets a wrapped command's caller go, while what the command has left running is still attended.
pub struct Release<'a> {
    /// The wrapper writes the command's status here, as one byte.
    pub status: PipeReader,
    /// Is called once the command's output has been passed on, and the caller's streams are no
    /// longer in use. Later output is dropped.
    pub then: &'a dyn Fn(Ending),
}

/// How a job ended.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Ending {
    /// Its status, as a shell would report it.
    pub status: u8,
    /// What it was waiting for when it was interrupted.
    pub interrupted: Option<Wait>,
}

/// An exit status as a shell reports it: 128 and the signal's number, for death by a signal.
pub fn exit_code(status: ExitStatus) -> u8 {
    status.code().or(status.signal().map(|signal| 128 + signal)).map_or(u8::MAX, |code| code as u8)
}

impl Job<'_> {
    /// A job with nothing to mask, observe or limit.
    pub fn new(command: Command) -> Self {
        Self {
            command,
            kind: Kind::Plain,
            secrets: &[],
            later_secrets: LaterSecrets::default(),
            observer: None,
            input_wait: None,
            release: None,
        }
    }

    /// Runs the command to its end. From then on this process ignores the usual ending signals.
    pub fn run(self) -> Result<Ending, Error> {
        let (standard, signals) = (Standard::get()?, Signals::catch()?);
        let filtered =
            (self.observer.is_some() || !self.secrets.is_empty()).then_some(self.secrets);
        let (mut pseudo, mut pts, mut outlets) = (None, None, Vec::new());
        if (filtered.is_some() || self.input_wait.is_some()) && standard.owns_terminal() {
            let opened = Pseudo::open(&standard, self.secrets)?;
            (pseudo, pts, outlets) = (Some(opened.0), Some(opened.1), vec![opened.2]);
        }
        let (mut ends, pipes) = standard.connect(pseudo.as_ref().map(|it| &it.slave), filtered)?;
        outlets.extend(pipes);
        for outlet in &mut outlets {
            outlet.masker.follow(&self.later_secrets);
        }
        if matches!(self.kind, Kind::Wrapped(_)) {
            pts = None;
            // Job control does not reach into another session, which could read what is typed for
            // the foreground.
            if standard.input.is_terminal() && !streams::is_foreground(&standard.input) {
                ends[0] = File::open("/dev/null")?.into();
            }
        }
        let shared = if pseudo.is_some() { None } else { standard.terminal() };
        // What is left running would go on reading the person's keys.
        let keeps_keyboard = pseudo.is_none() && ends[0].is_terminal();
        let running = Running {
            release: self.release,
            may_release: !keeps_keyboard,
            child: spawn(self.command, ends, pts)?,
            kind: self.kind,
            watch: self.input_wait.filter(|_| pseudo.is_some() || shared.is_some()).map(Watch::new),
            standard,
            signals,
            outlets,
            pseudo,
            shared,
            escalation: None,
            interrupted: None,
        };
        running.attend(self.observer.unwrap_or(&mut |_| {}))
    }
}

fn spawn(mut command: Command, ends: [OwnedFd; 3], terminal: Option<Pts>) -> Result<Child, Error> {
    let program = command.get_program().to_string_lossy().into_owned();
    let [input, output, errors] = ends;
    let spawned = match terminal {
        None => command.stdin(input).stdout(output).stderr(errors).spawn(),
        Some(terminal) => pty_process::blocking::Command::from(command)
            .stdin(input)
            .stdout(output)
            .stderr(errors)
            .spawn(terminal)
            .map_err(io::Error::other),
    };
    spawned.map_err(|cause| Error::Start { program, cause })
}

struct Running<'a> {
    release: Option<Release<'a>>,
    may_release: bool,
    child: Child,
    kind: Kind,
    standard: Standard,
    signals: Signals,
    outlets: Vec<Outlet>,
    pseudo: Option<Pseudo>,
    /// The caller's terminal, where the command has none of its own.
    shared: Option<File>,
    watch: Option<Watch>,
    /// The next signal for a command that is being ended, and when it is due.
    escalation: Option<(Signal, Instant)>,
    interrupted: Option<Wait>,
}

impl<'a> Running<'a> {
    fn attend(mut self, observe: &mut dyn FnMut(&[u8])) -> Result<Ending, Error> {
        let mut buffer = vec![0; 1 << 16];
        if let Some(release) = &self.release {
            rustix::io::ioctl_fionbio(&release.status, true)?;
        }
        let mut own_status = None;
        let status = loop {
            if let Some(status) = self.child.try_wait()? {
                break exit_code(status);
            }
            let typed = self.sleep()?;
            self.signals.take().into_iter().for_each(|signal| self.on_signal(signal));
            self.pass_keys(typed, &mut buffer);
            if (self.pass_output(&mut buffer, observe) || typed)
                && let Some(watch) = &mut self.watch
            {
                watch.note_activity();
            }
            self.on_time();
            if let Some((status, then)) = self.released() {
                own_status = Some(status);
                self.pass_last_output(&mut buffer, observe);
                if self.may_release && self.escalation.is_none() {
                    self.let_go_of_caller()?;
                    then(Ending { status, interrupted: None });
                } else {
                    self.end_with(Signal::KILL);
                }
            }
        };
        self.pass_last_output(&mut buffer, observe);
        let status = own_status.unwrap_or(status);
        let status = if self.interrupted.is_some() { INTERRUPTED } else { status };
        Ok(Ending { status, interrupted: self.interrupted })
    }

    fn pass_last_output(&mut self, buffer: &mut [u8], observe: &mut dyn FnMut(&[u8])) {
        for _ in 0..LAST_READS {
            if !self.pass_output(buffer, observe) {
                break;
            }
        }
    }

    /// The command's status, if it has just ended and left something running.
    fn released(&mut self) -> Option<(u8, &'a dyn Fn(Ending))> {
        let mut status = [0];
        let count = self.release.as_mut()?.status.read(&mut status).ok()?;
        let release = self.release.take().filter(|_| count == 1)?;
        Some((status[0], release.then))
    }

    /// Closes every copy of the caller's streams, whose reader waits for that.
    fn let_go_of_caller(&mut self) -> io::Result<()> {
        self.watch = None;
        self.shared = None;
        self.pseudo = None;
        self.standard = Standard::null()?;
        self.outlets.iter_mut().try_for_each(Outlet::discard)
    }

    /// Waits until there is something to do. Returns whether keys have come.
    fn sleep(&self) -> Result<bool, Errno> {
        let mut fds = vec![PollFd::new(&self.signals, PollFlags::IN)];
        fds.extend(self.outlets.iter().map(|outlet| PollFd::new(&outlet.source, PollFlags::IN)));
        fds.extend(self.release.iter().map(|release| PollFd::new(&release.status, PollFlags::IN)));
        let mut keys = None;
        match &self.pseudo {
            Some(pseudo) if !pseudo.typed.is_empty() => {
                fds.push(PollFd::new(&pseudo.master, PollFlags::OUT));
            }
            Some(pseudo) if !pseudo.hung_up => {
                keys = Some(fds.len());
                fds.push(PollFd::new(&self.standard.input, PollFlags::IN));
            }
            _ => {}
        }
        let due = self.escalation.map(|(_, at)| at).or(self.watch.as_ref().map(|it| it.next_look));
        let left = due.map(|due| due.saturating_duration_since(Instant::now()));
        match rustix::event::poll(
            &mut fds,
            left.and_then(|it| Timespec::try_from(it).ok()).as_ref(),
        ) {
            Ok(_) | Err(Errno::INTR) => Ok(keys.is_some_and(|at| !fds[at].revents().is_empty())),
            Err(errno) => Err(errno),
        }
    }

    /// Returns whether there was any. An outlet whose reader has gone is closed, which gives the
    /// command its `SIGPIPE`.
    fn pass_output(&mut self, buffer: &mut [u8], observe: &mut dyn FnMut(&[u8])) -> bool {
        let mut passed = false;
        self.outlets.retain_mut(|outlet| {
            let flow = outlet.pass(buffer, observe);
            passed |= flow == Flow::Passed;
            flow != Flow::Ended
        });
        passed
    }

    fn pass_keys(&mut self, typed: bool, buffer: &mut [u8]) {
        let Some(pseudo) = &mut self.pseudo else { return };
        let suspends = typed && pseudo.read_keys(buffer);
        pseudo.send_keys();
        if typed && pseudo.hung_up {
            self.end_with(Signal::HUP);
        } else if suspends {
            self.suspend();
        }
    }

    /// Stops the command and the caller's whole job, as Ctrl+Z would, until the shell resumes it.
    fn suspend(&self) {
        let Some(pseudo) = &self.pseudo else { return };
        self.signal(Signal::STOP);
        pseudo.restore();
        let _ = rustix::process::kill_current_process_group(Signal::TSTP);
        let _ = pseudo.make_raw();
        pseudo.resize();
        self.signal(Signal::CONT);
    }

    fn on_signal(&mut self, signal: Signal) {
        let shares_keyboard =
            self.kind == Kind::Plain && self.shared.as_ref().is_some_and(streams::is_foreground);
        match signal {
            Signal::CHILD => {}
            Signal::WINCH => self.pseudo.iter().for_each(Pseudo::resize),
            // The terminal has sent it to the command as well.
            Signal::INT | Signal::QUIT if shares_keyboard => {}
            Signal::HUP | Signal::TERM if matches!(self.kind, Kind::Wrapped(_)) => {
                self.end_with(signal);
            }
            _ => self.signal(signal),
        }
    }

    fn on_time(&mut self) {
        if let Some((signal, due)) = self.escalation {
            if Instant::now() >= due {
                self.end_with(signal);
            }
            return;
        }
        let own = self.pseudo.as_ref().map(|pseudo| pseudo.slave.as_fd());
        let (Some(watch), Some(terminal)) =
            (&mut self.watch, own.or(self.shared.as_ref().map(File::as_fd)))
        else {
            return;
        };
        let screen = self.outlets.iter_mut().find_map(|outlet| outlet.screen.as_mut());
        let seconds = watch.limit.as_secs();
        match watch.look(Pid::from_child(&self.child), terminal, screen.map(|it| &mut it.seen)) {
            None => {}
            Some(Due::Hint(wait)) => self.hint(wait, seconds),
            Some(Due::Interrupt(wait)) => {
                self.interrupted = Some(wait);
                // A pager takes Ctrl+C for one more key.
                self.end_with(if wait == Wait::Pager { Signal::TERM } else { Signal::INT });
            }
        }
    }

    fn hint(&self, wait: Wait, seconds: u64) {
        let advice =
            if wait == Wait::Pager { "Press q to leave it" } else { "Type it or press Ctrl+C" };
        let limit = if seconds == 0 {
            String::new()
        } else {
            format!("; it is interrupted after {seconds} s")
        };
        let hint =
            format!("\r\napprovalctl: the command is waiting for {wait}. {advice}{limit}.\r\n");
        // A hint that cannot be shown is no reason to stop the command.
        let _ = match self.outlets.iter().find_map(|it| Some((it, it.screen.as_ref()?))) {
            Some((outlet, screen)) => outlet.write((hint + &screen.seen.prompt).as_bytes()),
            None => io::stderr().write_all(hint.as_bytes()),
        };
    }

    /// Sends `signal`, and harder ones for as long as the command stays.
    fn end_with(&mut self, signal: Signal) {
        if signal == Signal::KILL {
            process::signal(&process::family(Pid::from_child(&self.child), ..), signal);
        } else {
            self.signal(signal);
        }
        let next = if signal == Signal::INT { Signal::TERM } else { Signal::KILL };
        self.escalation = Some((next, Instant::now() + GRACE));
    }

    fn signal(&self, signal: Signal) {
        let root = Pid::from_child(&self.child);
        let mut targets = match self.kind {
            Kind::Plain => process::family(root, ..),
            Kind::Runner => process::family(root, ..1),
            Kind::Wrapped(wrappers) => process::family(root, wrappers..),
        };
        // The wrappers have not started the command yet.
        if targets.is_empty() {
            targets = process::family(root, ..);
        }
        process::signal(&targets, signal);
    }
}
