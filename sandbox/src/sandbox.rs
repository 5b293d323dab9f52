//! One sandbox, from its layout to the account of a run.

use std::{ffi::OsString, path::PathBuf, process::Command};

use approvald_terminal::{Ending, Job, Kind};

use crate::{
    blocks::{Block, Signs},
    environment,
    error::{At, Error},
    inside::Inside,
    layout::{Access, Layout},
    ports, profile,
    report::{Report, ReportPipe},
    spec::SandboxSpec,
    system,
    user_dirs::UserDirs,
};

/// How much of the first output is kept, in case it is the backend's complaint.
const COMPLAINT_BYTES: usize = 400;
/// Where build caches go when the project's own folder cannot be written. It lasts for one command.
const THROWAWAY_CACHE: &str = "/dev/shm";

/// A sandbox that is ready for one command.
pub(crate) struct Sandbox<'a> {
    pub dirs: &'a UserDirs,
    pub layout: Layout,
    spec: &'a SandboxSpec,
    cache: PathBuf,
    /// The folder of the sockets that lead to opened ports.
    port_sockets: Option<PathBuf>,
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
    /// The secret files that the command could not read.
    pub secret_files: Vec<PathBuf>,
    /// The files that were read-only to it because they could not be saved.
    pub unsaved_files: Vec<PathBuf>,
    /// The variables that it did not get.
    pub withheld_variables: Vec<String>,
}

impl<'a> Sandbox<'a> {
    pub fn new(dirs: &'a UserDirs, spec: &'a SandboxSpec) -> Result<Self, Error> {
        let mut layout = profile::layout(dirs, spec)?;
        // An agent's own sandbox may leave approvald's state read-only. The command then runs with
        // no lasting cache and no opened ports.
        let has_state = !spec.in_host_sandbox || dirs.can_write_state();
        let mut cache = PathBuf::from(THROWAWAY_CACHE);
        if has_state && let Some(project) = spec.workspaces.first() {
            cache = dirs.project_cache(project)?;
            layout.set(&cache, Access::Write);
        }
        let mut port_sockets = None;
        if has_state && system::FORWARDS_PORTS && !spec.opened.ports.is_empty() {
            let dir = dirs.scratch("ports")?;
            ports::listen_outside(&dir, &spec.opened.ports).at(&dir)?;
            layout.set(&dir, Access::Sockets);
            port_sockets = Some(dir);
        }
        Ok(Self { dirs, layout, spec, cache, port_sockets })
    }

    /// The command that builds the sandbox, and runs `argv` in it.
    pub fn command(&self, argv: Vec<OsString>, pipe: &ReportPipe) -> Result<Command, Error> {
        let mut command = system::launcher(self.dirs, self.spec, &self.layout)?;
        let inside = Inside {
            report: pipe.descriptor(),
            block_sockets: self.spec.backend.capabilities.blocks_new_sockets,
            port_sockets: self.port_sockets.clone(),
            argv,
        };
        command.arg(&self.dirs.program).args(inside.arguments()).env_clear();
        command.envs(environment::confined(self.dirs, self.spec, &self.layout, &self.cache));
        Ok(command)
    }

    /// Runs `argv` in the foreground.
    pub fn run(self, argv: Vec<OsString>, pipe: ReportPipe) -> Result<Run, Error> {
        let mut signs = Signs::new(&self.layout);
        let mut first_output = Vec::new();
        let mut observe = |output: &[u8]| {
            first_output.extend(output.iter().take(COMPLAINT_BYTES - first_output.len()));
            signs.feed(output);
        };
        let job = Job {
            kind: Kind::Wrapped(system::WRAPPERS),
            observer: Some(&mut observe),
            input_wait: Some(self.spec.input_wait),
            ..Job::new(self.command(argv, &pipe)?)
        };
        let ending = job.run()?;
        let report = pipe.read();
        if !report.started {
            return Err(Error::not_started(&first_output));
        }
        let obstacles = self.obstacles(signs.blocks(&report, ending.status != 0));
        Ok(Run { ending, report, obstacles })
    }

    fn obstacles(&self, blocks: Vec<Block>) -> Obstacles {
        let mut secret_files = self.spec.files.secrets.clone();
        secret_files.retain(|path| path.canonicalize().is_ok_and(|real| !self.layout.shows(&real)));
        let variables = self.dirs.environment.iter();
        let withheld =
            variables.filter(|(name, value)| environment::is_withheld(self.spec, name, value));
        Obstacles {
            blocks,
            secret_files,
            unsaved_files: self.spec.files.unsaved.clone(),
            withheld_variables: withheld.map(|(name, _)| name.to_string_lossy().into()).collect(),
        }
    }
}
