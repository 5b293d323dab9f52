//! One sandbox, from its layout to the account of a run.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use approvald_terminal::{Ending, Job, Kind};
use approvald_undo::{Gap, Inventory};
use tempfile::TempDir;

use crate::{
    At, Block, Error, Inside, Quarantined, Report, ReportPipe, Setup, UserDirs,
    blocks::Signs,
    environment,
    layout::{Access, Layout},
    ports, profile,
    quarantine::Watched,
    system,
};

/// How much of the first output is kept, in case it is the backend's complaint.
const COMPLAINT_BYTES: usize = 400;

/// A sandbox that is ready for one command.
pub struct Sandbox<'a> {
    pub(crate) dirs: &'a UserDirs,
    setup: &'a Setup,
    cwd: &'a Path,
    saved: &'a Inventory,
    pub(crate) layout: Layout,
    cache: PathBuf,
    relay: Option<TempDir>,
}

/// How a confined command went.
#[derive(Debug)]
pub struct Run {
    /// Its status.
    pub ending: Ending,
    /// What its surroundings reported.
    pub report: Report,
    /// What the sandbox seems to have refused it.
    pub blocks: Vec<Block>,
    /// What it made that would have configured programs outside.
    pub quarantined: Vec<Quarantined>,
    /// The secret files that were empty to it.
    pub masked_files: Vec<PathBuf>,
    /// The files that were read-only to it because they could not be saved.
    pub unsaved_files: Vec<PathBuf>,
    /// The variables that it did not get.
    pub withheld_variables: Vec<String>,
}

impl<'a> Sandbox<'a> {
    /// The sandbox for a command in `cwd`, which holds no links, after the snapshot `saved`.
    pub fn new(
        dirs: &'a UserDirs,
        setup: &'a Setup,
        cwd: &'a Path,
        saved: &'a Inventory,
    ) -> Result<Self, Error> {
        let mut layout = profile::layout(dirs, setup, cwd, saved)?;
        // An agent's own sandbox may leave approvald's state read-only. Neither of these is vital.
        fn optional<T>(made: Option<Result<T, Error>>, nested: bool) -> Result<Option<T>, Error> {
            made.filter(|made| made.is_ok() || !nested).transpose()
        }
        let cache =
            optional(setup.workspaces.first().map(|it| dirs.project_cache(it)), setup.nested)?;
        cache.iter().for_each(|dir| layout.set(dir, Access::Write));
        let cache = cache.unwrap_or_else(|| "/var/tmp".into());
        let has_ports = system::RELAYS_PORTS && !setup.opened.ports.is_empty();
        let relay = optional(has_ports.then(|| dirs.scratch()), setup.nested)?;
        if let Some(dir) = &relay {
            ports::listen_outside(dir.path(), &setup.opened.ports).at(dir)?;
            layout.set(dir.path(), Access::Sockets);
        }
        Ok(Self { dirs, setup, cwd, saved, layout, cache, relay })
    }

    pub(crate) fn command(&self, argv: Vec<OsString>, pipe: &ReportPipe) -> Result<Command, Error> {
        let mut command = system::launcher(self.dirs, self.setup, &self.layout, self.cwd)?;
        let relay = self.relay.as_ref().map(|dir| dir.path().to_owned());
        let landlock = self.setup.backend.landlock;
        let inside = Inside { report: pipe.descriptor(), landlock, relay, argv };
        command.arg(&self.dirs.program).args(inside.arguments()).env_clear();
        command.envs(environment::confined(self.dirs, self.setup, &self.layout, &self.cache));
        Ok(command)
    }

    /// Runs `argv` in the foreground. `input_wait` is as for a [`Job`].
    pub fn run(
        self,
        argv: Vec<OsString>,
        pipe: ReportPipe,
        input_wait: Option<Duration>,
    ) -> Result<Run, Error> {
        let watched = Watched::before(profile::config_paths(self.setup, self.cwd), &self.layout);
        let (mut signs, mut first) = (Signs::new(&self.layout), Vec::new());
        let mut observe = |output: &[u8]| {
            first.extend(output.iter().take(COMPLAINT_BYTES - first.len()));
            signs.feed(output);
        };
        let job = Job {
            kind: Kind::Wrapped(system::WRAPPERS),
            observer: Some(&mut observe),
            input_wait,
            ..Job::new(self.command(argv, &pipe)?)
        };
        let ending = job.run();
        let (quarantined, report) = (watched.set_aside(), pipe.read());
        let ending = ending?;
        if !report.started && quarantined.is_empty() {
            return Err(not_started(&first));
        }
        let of = |gaps: &[Gap]| -> Vec<PathBuf> {
            self.saved
                .gaps
                .iter()
                .filter(|it| gaps.contains(&it.1))
                .map(|it| it.0.clone())
                .collect()
        };
        let mut masked_files = [of(&[Gap::Secret]), self.saved.secret_links.clone()].concat();
        masked_files.retain(|path| path.canonicalize().is_ok_and(|real| !self.layout.shows(&real)));
        let withheld = self
            .dirs
            .environment
            .iter()
            .filter(|(name, value)| environment::is_withheld(self.setup, name, value));
        Ok(Run {
            blocks: signs.blocks(&report, ending.status != 0),
            unsaved_files: of(&[Gap::TooLarge, Gap::Unreadable]),
            withheld_variables: withheld.map(|(name, _)| name.to_string_lossy().into()).collect(),
            ending,
            report,
            quarantined,
            masked_files,
        })
    }
}

pub(crate) fn not_started(complaint: &[u8]) -> Error {
    let complaint = String::from_utf8_lossy(complaint);
    Error::NotStarted(complaint.trim().lines().next().unwrap_or("it gave no reason").into())
}
