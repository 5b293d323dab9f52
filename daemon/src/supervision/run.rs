//! One confined command, from its snapshot to its clean-up. Everything here blocks.
//!
//! A run is noted in its scratch folder, so that the next daemon can clean up after it.

use std::{
    fs::{self, DirBuilder},
    io,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering},
    },
};

use approvald_base::process::ProcessId;
use approvald_proto::{RunReport, SetAside};
use approvald_sandbox::{
    SandboxSpec, Task, handover,
    quarantine::{self, Baseline, Quarantined},
};
use approvald_undo::Store;
use serde::{Deserialize, Serialize};

use crate::{
    error::{Error, Result},
    snapshots::scope::Wanted,
};

const RECORD: &str = "run.json";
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

#[derive(Deserialize, Serialize)]
pub(super) struct Run {
    /// The request that it runs for.
    pub(super) request_id: String,
    /// The name of that request's session.
    pub(super) session: String,
    /// Its spec, without the lists of files.
    pub(super) spec: SandboxSpec,
    supervisor: Supervisor,
    snapshot: Option<String>,
    config_before: Baseline,
    #[serde(skip)]
    clean_up_claimed: AtomicBool,
    #[serde(skip)]
    report: OnceLock<RunReport>,
}

impl Run {
    /// Saves the workspace, and completes `spec`. After an error the command must not run.
    pub(super) fn begin(
        store: &Store,
        Wanted { label, scope }: Wanted,
        mut spec: SandboxSpec,
        supervisor: Supervisor,
    ) -> Result<(Self, SandboxSpec)> {
        spec.run = hex::encode(rand::random::<[u8; 4]>());
        let mut run = Self {
            request_id: label.id.clone(),
            session: label.session.clone(),
            spec: spec.clone(),
            supervisor,
            snapshot: None,
            config_before: Baseline::default(),
            clean_up_claimed: AtomicBool::new(false),
            report: OnceLock::new(),
        };
        if run.confines_code() {
            let snapshot = store.begin(label, &scope).map_err(|cause| {
                Error::failed(format!("the workspace could not be saved for undo: {cause}"))
            })?;
            run.snapshot = Some(snapshot.id);
            spec.files = snapshot.inventory.into();
            let config = quarantine::config_files(&spec);
            run.config_before = Baseline::of(&config);
            spec.files.config.extend(config);
        }
        if let Err(cause) = run.write() {
            run.end(store);
            let dir = spec.scratch_dir();
            return Err(Error::failed(format!("{}: {cause}", dir.display())));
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

    /// Its supervisor's process, if the kernel has named that.
    pub(super) fn process(&self) -> Option<ProcessId> {
        match self.supervisor {
            Supervisor::Process { pid, start } => {
                Some(ProcessId { pid, start }).filter(|process| process.is_known())
            }
            Supervisor::Pipe => None,
        }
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
    pub(super) fn end(&self, store: &Store) -> RunReport {
        self.report.get_or_init(|| self.clean_up(store)).clone()
    }

    fn write(&self) -> io::Result<()> {
        let dir = self.spec.scratch_dir();
        DirBuilder::new().recursive(true).mode(0o700).create(&dir)?;
        fs::write(dir.join(RECORD), serde_json::to_vec(self)?)
    }

    fn clean_up(&self, store: &Store) -> RunReport {
        let mut report = RunReport::default();
        if self.confines_code() {
            let new = self.config_before.set_aside_new(&quarantine::config_files(&self.spec));
            report.set_aside = new.into_iter().map(to_wire).collect();
        }
        if let Some(snapshot) = &self.snapshot
            && let Err(cause) = store.finish(snapshot)
        {
            tracing::warn!("a command's changes were not recorded: {:?}", cause.to_string());
            report.not_recorded = cause.to_string();
        }
        // What cannot be removed now is pruned with the idle caches.
        let _ = fs::remove_dir_all(self.spec.scratch_dir());
        report
    }
}

fn to_wire(Quarantined { path, moved_to }: Quarantined) -> SetAside {
    let mut file = SetAside { path: path.to_string_lossy().into(), ..SetAside::default() };
    match moved_to {
        Ok(aside) => file.moved_to = aside.to_string_lossy().into(),
        Err(cause) => file.error = cause.to_string(),
    }
    file
}
