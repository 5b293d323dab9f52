//! One sandbox, from its layout to the account of a run.

use std::{
    ffi::OsString,
    fs::File,
    io::{self, PipeWriter},
    os::fd::AsRawFd,
    path::PathBuf,
    process::Command,
    sync::Arc,
    thread,
};

use approvald_base::gates::Need;
use approvald_sdk::Outcome;
use approvald_terminal::{Ending, Job, Kind, Release};
use rustix::io::FdFlags;

use crate::{
    blocks::{Block, Signs},
    caches::Caches,
    environment::{self, Changes},
    error::{At, Error},
    findings::Findings,
    gates::{
        Gates, Outward, Refusal,
        call_outs::CallOuts,
        files::FileGates,
        gateway::{self, Outlet},
        network::Network,
        ports,
    },
    inside::Inside,
    layout::{Access, CAN_MOUNT, Layout},
    own_temp_dir::OwnTempDir,
    profile,
    report::{Report, ReportPipe},
    spec::SandboxSpec,
    system::{self, Guard},
    user_dirs::UserDirs,
};

/// How much of the first output is kept, in case it is the backend's complaint.
const COMPLAINT_BYTES: usize = 400;
/// Where build caches go when the project's own folder cannot be written. It lasts for one command.
const THROWAWAY_CACHE: &str = "/dev/shm";
/// As from a shell, for a command that was found and could not be run.
const EXIT_NOT_RUN: u8 = 126;
/// The statuses of a command that was ended by a hang-up, Ctrl+C, `kill -9` or `kill`.
const STOPPED: [u8; 4] = [129, 130, 137, 143];

/// A sandbox that is ready for one command.
pub(crate) struct Sandbox<'a> {
    pub dirs: &'a UserDirs,
    pub layout: Layout,
    spec: &'a SandboxSpec,
    cache: PathBuf,
    changes: Changes,
    gates: Arc<Gates>,
    files: Arc<FileGates>,
    call_outs: Option<CallOuts>,
    /// The pipe on which the first process says that the command has left something running.
    leftovers: Option<PipeWriter>,
    /// `None`: nobody can be asked, so there is no network.
    outlet: Option<Arc<Outlet>>,
    _temp_dir: Option<OwnTempDir>,
}

/// How a confined command went.
pub(crate) struct Run {
    pub ending: Ending,
    pub report: Report,
    pub obstacles: Obstacles,
}

/// What the sandbox put in a command's way.
#[derive(Debug)]
pub struct Obstacles {
    /// What it seems to have refused.
    pub blocks: Vec<Block>,
    /// The gates that stayed shut.
    pub refusals: Vec<Refusal>,
    /// What else went wrong at the gateway, as sentences.
    pub network_problems: Vec<String>,
    /// What its guard has seen and done.
    pub findings: Findings,
    /// The workspace's secret files, which the command could not read.
    pub secret_files: Vec<PathBuf>,
    /// The files that were read-only to it because they could not be saved.
    pub unsaved_files: Vec<PathBuf>,
    /// The variables that it did not get.
    pub withheld_variables: Vec<String>,
}

impl<'a> Sandbox<'a> {
    pub fn new(
        dirs: &'a UserDirs,
        spec: &'a SandboxSpec,
        gates: Arc<Gates>,
    ) -> Result<Self, Error> {
        for output in &spec.outputs {
            // A rule needs a file to hold. If it cannot be made, the shell will say why.
            let _ = File::create_new(output);
        }
        let mut layout = profile::layout(dirs, spec)?;
        // An agent's own sandbox may leave approvald's state read-only. The command then runs with
        // no lasting cache.
        let has_state = !spec.in_host_sandbox || dirs.can_write_state();
        let mut cache = PathBuf::from(THROWAWAY_CACHE);
        if has_state && let Some(project) = spec.workspaces.first() {
            cache = dirs.project_cache(project)?;
            layout.set(&cache, Access::Write);
        }
        let mut changes = Changes::new();
        let temp_dir =
            (!CAN_MOUNT).then(|| OwnTempDir::add(&mut layout, &mut changes)).transpose()?;
        let mut outlet = None;
        if has_state && spec.has_gates && !spec.only_searches {
            let mut settings = gateway::read_settings(dirs, spec, &layout);
            let (layout, changes) = (&mut layout, &mut changes);
            if let Some(project) = spec.workspaces.first() {
                Caches { dirs, spec, dir: &cache, layout, changes }.add(project, &mut settings)?;
            }
            let own_network = system::has_own_network(spec);
            outlet = Some(
                Outlet::new(dirs, spec, gates.clone(), settings, own_network, layout, changes)?
                    .into(),
            );
        }
        let calls_out = spec.has_gates && !spec.only_searches;
        let call_outs = calls_out.then(|| CallOuts::install(dirs, &mut layout)).transpose()?;
        if !spec.backend.capabilities.blocks_new_sockets {
            system::cover_sockets(&mut layout);
        }
        let files = Arc::new(FileGates::prepare(spec, dirs, &mut layout, &gates));
        Ok(Self {
            dirs,
            layout,
            spec,
            cache,
            changes,
            gates,
            outlet,
            files,
            call_outs,
            leftovers: None,
            _temp_dir: temp_dir,
        })
    }

    /// Gives `run` the command that builds the sandbox and runs `argv` in it, and guards that sandbox
    /// until `run` returns.
    pub fn launch<T>(
        &self,
        argv: Vec<OsString>,
        pipe: &ReportPipe,
        run: impl FnOnce(Command) -> Result<T, Error>,
    ) -> Result<(T, Findings), Error> {
        let mut inside = Inside {
            report: pipe.descriptor(),
            block_sockets: self.spec.backend.capabilities.blocks_new_sockets,
            sockets: self.call_outs.as_ref().map(|it| it.dir.clone()),
            leftovers: self.leftovers.as_ref().map(AsRawFd::as_raw_fd),
            network: None,
            guard: None,
            hold_opens: self.files.secrets.holds_opens,
            argv,
        };
        // Held open until the command has ended.
        let mut _network_link = None;
        let mut outward = None;
        if system::has_own_network(self.spec) {
            let (network, link) = Network::new().at("a socket pair")?;
            inside.network = Some(link.as_raw_fd());
            _network_link = Some(link);
            outward = Some(self.open_network(Arc::new(network)));
        }
        if !self.spec.backend.capabilities.guards_files {
            return Ok((run(self.command(&self.layout, inside)?)?, Findings::default()));
        }
        let mut layout = self.layout.clone();
        layout.leave_to_guard();
        let (guard, socket) = Guard::start(&self.dirs.program).map_err(Error::Guard)?;
        inside.guard = Some(socket.as_raw_fd());
        let command = self.command(&layout, inside)?;
        thread::scope(|scope| {
            let guarding =
                scope.spawn(|| guard.attend(self.spec, layout, self.files.clone(), outward));
            let ran = run(command);
            drop(socket);
            let guarded = guarding.join().unwrap_or_else(|_| Err(io::Error::other("it hit a bug")));
            let failed = |cause| Findings { failure: Some(cause), ..Findings::default() };
            Ok((ran?, guarded.unwrap_or_else(failed)))
        })
    }

    /// Sets up what listens in the sandbox's network as soon as that exists, and then lets the
    /// command start.
    fn open_network(&self, network: Arc<Network>) -> Arc<Outward> {
        let outward = Arc::new(Outward::new(network.clone(), self.gates.clone(), self.spec));
        let preparing = outward.clone();
        let (gates, ports) = (self.gates.clone(), self.spec.opened.ports.clone());
        let outlet = self.outlet.clone();
        thread::spawn(move || {
            preparing.prepare();
            if let Some(outlet) = outlet {
                outlet.open(&network);
            }
            for port in ports {
                if let Err(cause) = ports::carry_in(&network, port) {
                    let need = Need::Port { port, listener: String::new() };
                    gates.refuse(&need, Outcome::Unspecified, &cause.to_string());
                }
            }
            network.start_command()
        });
        outward
    }

    fn command(&self, layout: &Layout, inside: Inside) -> Result<Command, Error> {
        let mut command = system::launcher(self.spec, layout)?;
        command.arg(&self.dirs.program).args(inside.arguments()).env_clear();
        let mut variables =
            environment::confined(self.dirs, self.spec, layout, &self.cache, &self.changes);
        variables.extend(self.files.variables.clone());
        if let Some(call_outs) = &self.call_outs {
            call_outs
                .serve(&mut variables, self.spec, self.gates.clone(), self.files.clone())
                .at(&call_outs.dir)?;
        }
        command.envs(variables);
        Ok(command)
    }

    /// Runs `argv` in the foreground. If it leaves something running, `on_job` is called, and this
    /// returns once that has ended too. Without `on_job`, such processes are ended.
    pub fn run(
        mut self,
        argv: Vec<OsString>,
        pipe: &ReportPipe,
        on_job: Option<&dyn Fn(Ending)>,
    ) -> Result<Run, Error> {
        if self.gates.has_unanswered() {
            let ending = Ending { status: EXIT_NOT_RUN, interrupted: None };
            let obstacles = self.obstacles(Vec::new(), Findings::default());
            return Ok(Run { ending, report: Report::default(), obstacles });
        }
        let files = self.files.clone();
        let after_drafts = |mut ending: Ending| {
            if files.drafts.settle().is_discarded {
                ending.status = ending.status.max(1);
            }
            on_job.into_iter().for_each(|then| then(ending));
        };
        // Other programs' temp files come and go, and a backend fails on a rule for one that has gone.
        loop {
            let mut release = None;
            if on_job.is_some() {
                let (status, writer) = io::pipe().at("a pipe")?;
                rustix::io::fcntl_setfd(&writer, FdFlags::empty())
                    .map_err(io::Error::from)
                    .at("a pipe")?;
                (self.leftovers, release) =
                    (Some(writer), Some(Release { status, then: &after_drafts }));
            }
            match self.attempt(argv.clone(), pipe, release) {
                Err(Error::NotStarted(_)) if self.layout.drop_vanished() => {}
                ran => return ran,
            }
        }
    }

    fn attempt(
        &self,
        argv: Vec<OsString>,
        pipe: &ReportPipe,
        release: Option<Release<'_>>,
    ) -> Result<Run, Error> {
        let mut signs = Signs::new(&self.layout);
        let mut first_output = Vec::new();
        let mut observe = |output: &[u8]| {
            first_output.extend(output.iter().take(COMPLAINT_BYTES - first_output.len()));
            signs.feed(output);
        };
        let (mut ending, mut findings) = self.launch(argv, pipe, |command| {
            let job = Job {
                kind: Kind::Wrapped(system::WRAPPERS),
                later_secrets: self.files.secrets.masks.clone(),
                observer: Some(&mut observe),
                input_wait: Some(self.spec.input_wait),
                release: release.map(|Release { status, then }| Release { status, then }),
                ..Job::new(command)
            };
            Ok(self.gates.while_running(|| job.run())?)
        })?;
        let report = pipe.read();
        if !report.started {
            let of_guard = findings.failure.take().map(Error::Guard);
            return Err(of_guard.unwrap_or_else(|| Error::not_started(&first_output)));
        }
        let blocks = signs.blocks(&report, ending.status != 0 && !self.spec.holds_calls());
        self.settle_files(&mut ending, &mut findings);
        Ok(Run { ending, report, obstacles: self.obstacles(blocks, findings) })
    }

    /// Asks about the command's drafts. A command whose writes are thrown away, or that was not
    /// guarded to its end, has not succeeded.
    fn settle_files(&self, ending: &mut Ending, findings: &mut Findings) {
        let was_stopped = STOPPED.contains(&ending.status) || findings.failure.is_some();
        let drafts = self.files.drafts.settle_at_end(was_stopped);
        if ending.status == 0 && (drafts.is_discarded || findings.failure.is_some()) {
            ending.status = 1;
        }
        findings.config_from_outside.extend(drafts.applied);
        findings.had_secret = self.files.gave_secret();
    }

    fn obstacles(&self, mut blocks: Vec<Block>, mut findings: Findings) -> Obstacles {
        let refusals = self.gates.refusals();
        // A gate has a note of its own. A whole folder has no gate.
        let is_gated = |path: &PathBuf| {
            self.spec.in_workspace(path) && self.files.secrets.holds_opens && !path.is_dir()
        };
        blocks.retain(|block| !matches!(block, Block::Secret(path) if is_gated(path)));
        blocks.extend(findings.beyond_gates.iter().cloned().map(Block::Secret));
        blocks.sort_unstable();
        blocks.dedup();
        let mut secret_files = self.spec.files.secrets.clone();
        let is_covered = |path: &PathBuf| {
            !self.layout.shows(path)
                || (path.is_symlink()
                    && path.canonicalize().is_ok_and(|real| !self.layout.shows(&real)))
        };
        secret_files.retain(|path| self.spec.in_workspace(path) && is_covered(path));
        secret_files.retain(|path| !is_gated(path));
        findings.late_secrets.retain(|path| self.spec.in_workspace(path) && !is_gated(path));
        let variables = self.dirs.environment.iter();
        let withheld = variables.filter(|(name, value)| {
            !self.files.variables.contains_key(*name)
                && environment::is_withheld(self.spec, name, value)
        });
        Obstacles {
            blocks,
            refusals,
            network_problems: self.outlet.as_ref().map(|it| it.problems()).unwrap_or_default(),
            findings,
            secret_files,
            unsaved_files: self.spec.files.unsaved.clone(),
            withheld_variables: withheld.map(|(name, _)| name.to_string_lossy().into()).collect(),
        }
    }
}
