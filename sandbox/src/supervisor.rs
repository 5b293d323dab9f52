//! The owner of one running command, from its ticket to its clean-up.
//!
//! The command dies with its supervisor. The daemon watches the supervisor's process, and cleans up
//! by itself if it never hears of the end.

use std::{
    env,
    ffi::OsString,
    fs::File,
    path::{Path, PathBuf},
    sync::Arc,
};

use approvald_base::places::is_secret_file_name;
use approvald_sdk::{
    Home, Launch,
    blocking::Asker,
    proto::{Redemption, RunEnd, RunReport, redemption::Authority},
};
use approvald_terminal::{Ending, Job};

use crate::{
    classifier::Classifier,
    error::{At, Error},
    gates::Gates,
    git::{self, Shims},
    handover, listings,
    report::{Report, ReportPipe},
    sandbox::{Obstacles, Sandbox},
    shell::Shell,
    spec::{SandboxSpec, Task},
    user_dirs::UserDirs,
};

/// The most that one list of paths may add to a message.
const MAX_LIST_BYTES: usize = 2 << 20;

/// A command whose ticket has been redeemed, and whose workspace has been saved.
pub struct Supervisor {
    spec: SandboxSpec,
    dirs: UserDirs,
    link: Link,
}

/// How the daemon was reached.
enum Link {
    Socket(Box<Asker>),
    /// It takes the closing of this pipe for the command's end.
    Pipe {
        _open: File,
    },
}

/// How a command went.
#[derive(Debug)]
pub struct Outcome {
    /// Its status.
    pub ending: Ending,
    /// The directory in which it ended, if that was asked for and lies where it may write.
    pub directory: Option<PathBuf>,
    /// What the sandbox put in its way. `None` for a line that ran outside.
    pub obstacles: Option<Obstacles>,
}

impl Supervisor {
    /// Redeems `ticket` for `command` in this process's directory. An error leaves nothing to end.
    pub fn redeem(home: &Home, ticket: &str, command: &str) -> Result<Self, Error> {
        let by_socket = Self::by_socket(home, Authority::Ticket(ticket.into()), command);
        let Err(Error::Daemon(approvald_sdk::Error::Unreachable { .. })) = by_socket else {
            return by_socket;
        };
        let Some((spec, pipe)) = handover::receive(home.state_dir(), ticket, command)? else {
            return Err(Error::Ticket(handover::UNKNOWN_TICKET.into()));
        };
        // A pipe tells the daemon nothing, so this check cannot be left to it.
        if spec.cwd != working_dir()? {
            return Err(Error::Ticket(handover::UNKNOWN_TICKET.into()));
        }
        Self::new(spec, Link::Pipe { _open: pipe })
    }

    /// Gets the sandbox for a git hook that the run named `parent` has started.
    pub fn for_git_hook(home: &Home, parent: &str, hook: &Path) -> Result<Self, Error> {
        let asker = connect_or_start(home.clone())?;
        Self::asking(asker, Authority::ParentRun(parent.into()), &hook.to_string_lossy())
    }

    fn by_socket(home: &Home, authority: Authority, command: &str) -> Result<Self, Error> {
        let asker = Asker::connect(&home.clone().launching(Launch::Never))?;
        Self::asking(asker, authority, command)
    }

    fn asking(asker: Asker, authority: Authority, command: &str) -> Result<Self, Error> {
        let redeemed = asker.redeem(&Redemption {
            authority: Some(authority),
            command: command.into(),
            cwd: working_dir()?.to_string_lossy().into(),
            temp_dir: env::temp_dir().canonicalize().unwrap_or_default().to_string_lossy().into(),
        })?;
        Self::new(serde_json::from_slice(&redeemed.spec)?, Link::Socket(asker.into()))
    }

    fn new(spec: SandboxSpec, link: Link) -> Result<Self, Error> {
        Ok(Self { dirs: UserDirs::of(&spec)?, spec, link })
    }

    /// What the daemon has decided about this command.
    pub fn spec(&self) -> &SandboxSpec {
        &self.spec
    }

    /// The daemon's home, in full.
    pub fn home(&self) -> Home {
        Home::split(&self.spec.config_dir, &self.spec.state_dir).for_user(&self.spec.user_home)
    }

    /// Runs the shell line that the ticket was redeemed for, in the foreground.
    pub fn run_line(&self, command: &str, track_directory: bool) -> Result<Outcome, Error> {
        let pipe = ReportPipe::open()?;
        let line = if track_directory { pipe.reporting_directory(command) } else { command.into() };
        if self.spec.task == Task::HooksOfLine {
            return self.run_outside(&line, pipe);
        }
        let run = self.sandbox(command)?.run(Shell::bash()?.argv(&line), pipe)?;
        Ok(self.outcome(run.ending, &run.report, Some(run.obstacles)))
    }

    /// Runs the git hook that `argv` names, with its arguments.
    pub fn run_git_hook(&self, argv: Vec<OsString>) -> Result<Outcome, Error> {
        let hook = argv.first().map(|hook| hook.to_string_lossy()).unwrap_or_default();
        let run = git::run_hook(self.sandbox(&hook)?, argv)?;
        Ok(self.outcome(run.ending, &run.report, Some(run.obstacles)))
    }

    /// The sandbox for the command that cards name as `command`.
    fn sandbox(&self, command: &str) -> Result<Sandbox<'_>, Error> {
        let gates = Gates::new(&self.home(), &self.spec, command);
        Sandbox::new(&self.dirs, &self.spec, Arc::new(gates))
    }

    /// Runs a line that writes to git or lists processes. Each hook that git starts gets a
    /// supervisor of its own.
    fn run_outside(&self, line: &str, pipe: ReportPipe) -> Result<Outcome, Error> {
        let mut launcher: Vec<OsString> = vec![self.dirs.program.clone().into()];
        launcher.extend(self.home().flags());
        launcher.extend(["confine-hook".into(), (&self.spec.run).into(), "--".into()]);
        let shims =
            Shims::new(&self.dirs, &launcher).map_err(|cause| Error::Hooks(cause.into()))?;
        let mut command = Shell::bash()?.command(line);
        shims.apply(&mut command);
        listings::mask_in(&self.dirs, &mut command)?;
        let ending = Job { input_wait: Some(self.spec.input_wait), ..Job::new(command) }.run()?;
        Ok(self.outcome(ending, &pipe.read(), None))
    }

    fn outcome(&self, ending: Ending, report: &Report, obstacles: Option<Obstacles>) -> Outcome {
        let directory = report.directory(&Classifier::of(&self.spec).places());
        Outcome { ending, directory, obstacles }
    }

    /// Has the daemon clean up, and waits for its report.
    pub fn end(&self, outcome: Option<&Outcome>) -> Result<RunReport, Error> {
        let Link::Socket(asker) = &self.link else { return Ok(RunReport::default()) };
        let mut end = RunEnd { run: self.spec.run.clone(), ..RunEnd::default() };
        if let Some(Obstacles { findings, .. }) = outcome.and_then(|it| it.obstacles.as_ref()) {
            // If there are too many to send, the likeliest secrets and the topmost folders go first.
            let mut created: Vec<&PathBuf> = findings.created.iter().collect();
            created.sort_by_cached_key(|path| {
                let name = path.file_name().unwrap_or_default().to_string_lossy();
                (!is_secret_file_name(&name) && !path.is_dir(), path.as_os_str().len())
            });
            end.created = to_wire(created);
            end.config_from_outside = to_wire(&findings.config_from_outside);
        }
        match asker.end_run(&end) {
            // The next daemon takes the run over from its scratch folder.
            Err(lost) if lost.is_no_daemon() && self.spec.scratch_dir().exists() => {
                Ok(connect_or_start(self.home())?.end_run(&end)?)
            }
            reply => Ok(reply?),
        }
    }
}

fn to_wire<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Vec<Vec<u8>> {
    let mut bytes_left = MAX_LIST_BYTES;
    let paths = paths.into_iter().map(|path| path.as_os_str().as_encoded_bytes().to_vec());
    paths
        .map_while(|path| {
            bytes_left = bytes_left.checked_sub(path.len())?;
            Some(path)
        })
        .collect()
}

/// A run outlives the daemon that started it. An agent's variables are not passed to the next one.
fn connect_or_start(home: Home) -> Result<Asker, Error> {
    Ok(Asker::connect(&home.launching(Launch::Approvalctl { program: None, inherit_env: false }))?)
}

fn working_dir() -> Result<PathBuf, Error> {
    env::current_dir().at("the working directory")
}
