//! One confined command, from its snapshot to its clean-up. Everything here blocks.
//!
//! A run is noted in its scratch folder, so that the next daemon can clean up after it.

use std::{
    collections::HashSet,
    ffi::OsString,
    fs::{self, DirBuilder},
    io,
    os::unix::{ffi::OsStrExt, fs::DirBuilderExt},
    path::{Path, PathBuf},
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    time::SystemTime,
};

use approvald_base::process::ProcessId;
use approvald_proto::{RunEnd, RunReport, SetAside};
use approvald_sandbox::{
    SandboxSpec, Survey, Task, handover,
    quarantine::{self, Baseline, Quarantined},
};
use approvald_undo::Store;
use serde::{Deserialize, Serialize};

use super::lineage::Lineage;
use crate::{
    error::{Error, Result},
    snapshots::scope::Wanted,
};

const MAX_VARIABLES: usize = 200;
const RECORD: &str = "run.json";
const PORTS: &str = "ports.json";
const PIPE: &str = "supervisor";

/// How the daemon can tell whether a run's supervisor is alive.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub(super) enum Supervisor {
    /// It is this process.
    Process { pid: u32, start: u64 },
    /// It holds the pipe open by which it got its spec.
    Pipe,
}

impl From<ProcessId> for Supervisor {
    fn from(ProcessId { pid, start }: ProcessId) -> Self {
        Self::Process { pid, start }
    }
}

/// A run that is about to begin.
pub(super) struct Plan {
    pub(super) snapshot: Wanted,
    pub(super) spec: SandboxSpec,
    pub(super) lineage: Lineage,
}

#[derive(Deserialize, Serialize)]
pub(super) struct Run {
    pub(super) lineage: Lineage,
    /// The request that it runs for.
    pub(super) request_id: String,
    /// The name of that request's session.
    pub(super) session: String,
    /// The start of its shell line, masked.
    pub(super) command: String,
    /// Its spec, without the lists of files.
    pub(super) spec: SandboxSpec,
    supervisor: Supervisor,
    snapshot: Option<String>,
    config_before: Baseline,
    /// The workspace's secrets. The command cannot change them, so undo must not take a change back.
    shut: Vec<OsString>,
    #[serde(skip)]
    clean_up_claimed: AtomicBool,
    #[serde(skip)]
    report: OnceLock<RunReport>,
}

impl Run {
    /// Saves the workspace, and completes `spec`. After an error the command must not run.
    pub(super) fn begin(
        store: &Store,
        survey: &Survey,
        Plan { snapshot: Wanted { label, scope }, mut spec, lineage }: Plan,
        supervisor: Supervisor,
    ) -> Result<(Self, SandboxSpec)> {
        spec.run = hex::encode(rand::random::<[u8; 4]>());
        spec.began_at = Some(SystemTime::now());
        let mut run = Self {
            lineage,
            request_id: label.id.clone(),
            session: label.session.clone(),
            command: label.command.clone(),
            spec: spec.clone(),
            supervisor,
            snapshot: None,
            config_before: Baseline::default(),
            shut: Vec::new(),
            clean_up_claimed: AtomicBool::new(false),
            report: OnceLock::new(),
        };
        if run.confines_code() {
            let snapshot = store.begin(label, &scope).map_err(|cause| {
                Error::failed(format!("the workspace could not be saved for undo: {cause}"))
            })?;
            spec.wanted_variables = wanted_variables(store, &snapshot.id, &spec);
            run.snapshot = Some(snapshot.id);
            spec.files = snapshot.inventory.into();
            spec.files.unsynced = snapshot.unsynced;
            spec.files.config = all_config(&spec, &spec.files.config);
            run.config_before = Baseline::of(&spec.files.config);
        }
        if let Err(cause) = run.prepare(survey, &mut spec, &scope.mentions) {
            run.end(store, survey, &RunEnd::default());
            return Err(cause);
        }
        if run.process().is_some_and(|supervisor| !supervisor.is_alive()) {
            // Its command never starts, so no edit that follows may pass for that command's.
            if let Some(snapshot) = run.snapshot.take() {
                let _ = store.discard(&snapshot);
            }
            run.end(store, survey, &RunEnd::default());
            return Err(Error::failed("its supervisor has gone"));
        }
        Ok((run, spec))
    }

    /// The run that an earlier daemon noted in the scratch folder `dir`.
    pub(super) fn read(dir: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(dir.join(RECORD)).ok()?).ok()
    }

    /// Whether it has a sandbox. A line that writes to git has none, and each of its hooks is a run.
    pub(super) fn confines_code(&self) -> bool {
        self.spec.task != Task::HooksOfLine
    }

    /// Saves what has changed while a card kept its command from starting.
    pub(super) fn starts_now(&self, store: &Store) {
        if let Some(Err(cause)) = self.snapshot.as_ref().map(|id| store.starts_now(id)) {
            tracing::warn!("edits before a command were not saved: {:?}", cause.to_string());
        }
    }

    /// Its supervisor's process, if the kernel has named that.
    pub(super) fn process(&self) -> Option<ProcessId> {
        match self.supervisor {
            Supervisor::Process { pid, start } => {
                Some(ProcessId { pid, start }).filter(|process| process.is_known())
            }
            Supervisor::Pipe => None,
        }
    }

    /// The loopback ports that it serves.
    pub(super) fn ports(&self) -> Vec<u16> {
        let stored = fs::read(self.spec.scratch_dir().join(PORTS)).unwrap_or_default();
        serde_json::from_slice(&stored).unwrap_or_default()
    }

    pub(super) fn set_ports(&self, ports: &[u16]) -> io::Result<()> {
        fs::write(self.spec.scratch_dir().join(PORTS), serde_json::to_vec(ports)?)
    }

    /// Where the pipe of a [`Supervisor::Pipe`] is kept.
    pub(super) fn pipe(&self) -> PathBuf {
        self.spec.scratch_dir().join(PIPE)
    }

    /// Whether its supervisor is known to have gone.
    pub(super) fn is_abandoned(&self) -> bool {
        match self.supervisor {
            Supervisor::Process { .. } => self.process().is_some_and(|it| !it.is_alive()),
            Supervisor::Pipe => !handover::has_reader(&self.pipe()),
        }
    }

    /// True for the first caller only, so that a clean-up which hangs takes only one thread.
    pub(super) fn claim_clean_up(&self) -> bool {
        !self.clean_up_claimed.swap(true, Ordering::Relaxed)
    }

    /// Cleans up, once. A second caller waits for the first, and gets the same report.
    pub(super) fn end(&self, store: &Store, survey: &Survey, end: &RunEnd) -> RunReport {
        self.report.get_or_init(|| self.clean_up(store, survey, end)).clone()
    }

    /// Makes the scratch folder, completes the lists in `spec`, and notes the run.
    fn prepare(&mut self, survey: &Survey, spec: &mut SandboxSpec, line: &str) -> Result<()> {
        let dir = spec.scratch_dir();
        let failed = |cause: io::Error| Error::failed(format!("{}: {cause}", dir.display()));
        DirBuilder::new().recursive(true).mode(0o700).create(&dir).map_err(failed)?;
        if self.confines_code() {
            survey.complete(spec, line).map_err(|cause| Error::failed(cause.to_string()))?;
            let disposable: HashSet<&PathBuf> = spec.files.disposable.iter().collect();
            // No mount holds a link in its place.
            let is_shut = |path: &&PathBuf| {
                let is_opened = spec.opened.write.iter().any(|it| it.starts_with(path));
                let may_change = is_opened || path.is_symlink() || disposable.contains(path);
                spec.in_workspace(path) && !may_change
            };
            self.shut = spec.files.secrets.iter().filter(is_shut).map(OsString::from).collect();
        }
        let record = serde_json::to_vec(self).map_err(|cause| failed(cause.into()))?;
        fs::write(dir.join(RECORD), record).map_err(failed)
    }

    fn clean_up(&self, store: &Store, survey: &Survey, end: &RunEnd) -> RunReport {
        let mut report = RunReport::default();
        if let Some(snapshot) = &self.snapshot {
            // Without an inventory, the top of each work tree is still looked at.
            let now = store.inventory(snapshot).unwrap_or_default();
            survey.note_made(&self.spec, &end.created, &now.secrets);
            let mut config = all_config(&self.spec, &now.config);
            let is_anothers = |path: &Path| {
                end.config_from_outside.iter().any(|it| it == path.as_os_str().as_bytes())
            };
            config.retain(|path| !is_anothers(path));
            let new = self.config_before.set_aside_new(&self.spec, &config);
            report.set_aside = new.into_iter().map(to_wire).collect();
        }
        let shut: Vec<PathBuf> = self.shut.iter().map(PathBuf::from).collect();
        if let Some(snapshot) = &self.snapshot
            && let Err(cause) = store.finish_apart_from(snapshot, &shut)
        {
            tracing::warn!("a command's changes were not recorded: {:?}", cause.to_string());
            report.not_recorded = cause.to_string();
        }
        // What cannot be removed now is pruned with the idle caches. The command need not wait.
        let scratch = self.spec.scratch_dir();
        let _ = fs::remove_file(scratch.join(RECORD));
        std::thread::spawn(move || fs::remove_dir_all(scratch));
        report
    }
}

/// Those of the supervisor's secret variables that the command may be looking for.
fn wanted_variables(store: &Store, snapshot: &str, spec: &SandboxSpec) -> Vec<String> {
    let names = &spec.wanted_variables[..spec.wanted_variables.len().min(MAX_VARIABLES)];
    if names.is_empty() || !spec.runs_code {
        return Vec::new();
    }
    store.mentioned(snapshot, names).unwrap_or_default()
}

fn all_config(spec: &SandboxSpec, listed: &[PathBuf]) -> Vec<PathBuf> {
    let mut config = [listed, &quarantine::unlisted_config(spec)].concat();
    config.sort_unstable();
    config.dedup();
    config
}

fn to_wire(Quarantined { path, moved_to }: Quarantined) -> SetAside {
    let mut file = SetAside { path: path.to_string_lossy().into(), ..SetAside::default() };
    match moved_to {
        Ok(aside) => file.moved_to = aside.to_string_lossy().into(),
        Err(cause) => file.error = cause.to_string(),
    }
    file
}
