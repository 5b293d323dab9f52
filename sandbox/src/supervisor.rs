//! The owner of one running command, from its ticket to its clean-up.
//!
//! The command dies with its supervisor. The daemon watches the supervisor's process, and cleans up
//! by itself if it never hears of the end.

use std::{env, ffi::OsString, fs::File, io, path::PathBuf, sync::Arc, thread, time::Duration};

use approvald_base::{places::is_secret_file_name, process::ProcessId};
use approvald_sdk::{
    Home, Launch,
    blocking::Asker,
    proto::{Redemption, RunEnd, RunReport, redemption::Authority},
};
use approvald_terminal::{Ending, Job};
use tempfile::TempDir;

use crate::{
    caches,
    classifier::Classifier,
    environment,
    error::{At, Error},
    gates::{Gates, Refusal, call_outs},
    git::{self, Shims},
    handover, listings,
    report::{Report, ReportPipe},
    sandbox::{Obstacles, Sandbox},
    shell::Shell,
    spec::{SandboxSpec, Task},
    user_dirs::UserDirs,
};

const OWNER_CHECKED_EVERY: Duration = Duration::from_millis(500);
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

/// A command that has ended, and has left something running as a job.
#[derive(Debug)]
pub struct LeftRunning {
    /// Its status.
    pub ending: Ending,
    /// As for an [`Outcome`].
    pub directory: Option<PathBuf>,
    /// The gates that have stayed shut so far.
    pub refusals: Vec<Refusal>,
}

impl Supervisor {
    /// Redeems `ticket` for `command` in this process's directory. An error leaves nothing to end.
    pub fn redeem(home: &Home, ticket: &str, command: &str) -> Result<Self, Error> {
        let by_socket = Self::by_socket(home, Authority::Ticket(ticket.into()), command);
        let Err(Error::Daemon(approvald_sdk::Error::Unreachable { .. })) = by_socket else {
            return by_socket;
        };
        let Some((mut spec, pipe)) = handover::receive(home.state_dir(), ticket, command)? else {
            return Err(Error::Ticket(handover::UNKNOWN_TICKET.into()));
        };
        // A pipe tells the daemon nothing, so this check cannot be left to it.
        if spec.cwd != working_dir()? {
            return Err(Error::Ticket(handover::UNKNOWN_TICKET.into()));
        }
        // The host has kept the launcher in its sandbox, as Codex does until it has read our rule.
        spec.has_gates = false;
        spec.keeps_jobs = false;
        spec.owner = None;
        Self::new(spec, Link::Pipe { _open: pipe })
    }

    /// Gets the sandbox for the git hook in `argv`, which the run named `parent` has started.
    pub fn for_git_hook(home: &Home, parent: &str, argv: &[OsString]) -> Result<Self, Error> {
        let asker = connect_or_start(home.clone())?;
        let words: Vec<_> = argv.iter().map(|word| word.to_string_lossy()).collect();
        let line = shlex::try_join(words.iter().map(|word| &**word)).map_err(io::Error::other);
        Self::asking(asker, Authority::ParentRun(parent.into()), &line.at("a git hook")?)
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
            secret_variables: environment::secret_names(),
            temp_dir: env::temp_dir().canonicalize().unwrap_or_default().to_string_lossy().into(),
        })?;
        Self::new(serde_json::from_slice(&redeemed.spec)?, Link::Socket(asker.into()))
    }

    fn new(mut spec: SandboxSpec, link: Link) -> Result<Self, Error> {
        caches::environments::unshare(&mut spec);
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

    /// Runs the shell line that the ticket was redeemed for, in the foreground. If it leaves something
    /// running, `on_job` is called, and this returns once that has ended too.
    pub fn run_line(
        &self,
        command: &str,
        track_directory: bool,
        on_job: &dyn Fn(LeftRunning),
    ) -> Result<Outcome, Error> {
        let pipe = ReportPipe::open()?;
        let (command, _copies) = self.with_pinned_files(command)?;
        let command = command.as_str();
        let line = if track_directory { pipe.reporting_directory(command) } else { command.into() };
        if self.spec.task == Task::HooksOfLine {
            return self.run_outside(&line, pipe);
        }
        let gates = self.gates(command);
        let on_job = |ending| {
            let directory = self.outcome(ending, &pipe.read(), None).directory;
            on_job(LeftRunning { ending, directory, refusals: gates.refusals() });
        };
        let keeps_jobs = self.spec.keeps_jobs && self.spec.backend.capabilities.guards_files;
        let sandbox = Sandbox::new(&self.dirs, &self.spec, gates.clone())?;
        let run = sandbox.run(Shell::bash()?.argv(&line), &pipe, keeps_jobs.then_some(&on_job))?;
        Ok(self.outcome(run.ending, &run.report, Some(run.obstacles)))
    }

    /// Runs the git hook that `argv` names, with its arguments.
    pub fn run_git_hook(&self, argv: Vec<OsString>) -> Result<Outcome, Error> {
        let hook = argv.first().map(|hook| hook.to_string_lossy()).unwrap_or_default();
        let run = git::run_hook(Sandbox::new(&self.dirs, &self.spec, self.gates(&hook))?, argv)?;
        Ok(self.outcome(run.ending, &run.report, Some(run.obstacles)))
    }

    /// The gates of the command that cards name as `command`. They stop it when its session ends.
    fn gates(&self, command: &str) -> Arc<Gates> {
        let gates = Arc::new(Gates::new(&self.home(), &self.spec, command));
        // An owner that cannot be seen from here has another id, in another namespace.
        let owner = self.spec.owner.map(|(pid, start)| ProcessId { pid, start });
        if let Some(owner) = owner.filter(|owner| owner.is_alive()) {
            let gates = gates.clone();
            thread::spawn(move || {
                while owner.is_alive() {
                    thread::sleep(OWNER_CHECKED_EVERY);
                }
                gates.stop_command();
            });
        }
        gates
    }

    /// For a call-out, the line with a copy in place of each file that it reads.
    fn with_pinned_files(&self, line: &str) -> Result<(String, Option<TempDir>), Error> {
        let files = &self.spec.pinned_files;
        if files.is_empty() {
            return Ok((line.into(), None));
        }
        let mut argv = shlex::split(line).unwrap_or_default();
        let files = files.iter().map(|(written, real)| (written, real));
        let copies = call_outs::pin(&mut argv, files, &self.spec.scratch_dir()).at("a call-out")?;
        let line = shlex::try_join(argv.iter().map(String::as_str)).map_err(io::Error::other);
        Ok((line.at("a call-out")?, copies))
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
            // Whatever file it made may hold a copy of a secret that it was given.
            created.retain(|path| !findings.had_secret || path.is_dir());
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
