//! The daemon's side of the sandbox: whether it works here, and where a call would be confined.

mod live;
mod probe;
mod work_trees;

use std::{
    path::{self, Path, PathBuf},
    sync::Arc,
};

use approvald_policy::{Capabilities, Jobs, Sandbox, Workspace};
use approvald_proto::{Facility, Nesting};
use approvald_sandbox::{Backend, Opened};

pub(crate) use self::live::LiveCode;
use self::probe::Probe;
use crate::{call::Call, config::Config, installation::Installation, text::shown};

pub(crate) struct Confinement {
    installation: Arc<Installation>,
    probe: Arc<Probe>,
    pub(crate) live_code: Arc<LiveCode>,
}

/// Where and how one call would be confined.
pub(crate) struct Placement {
    /// The sandbox that would confine it, as the policy sees it.
    pub(crate) sandbox: Sandbox,
    pub(crate) backend: Backend,
    /// The host's own sandbox has to do, because ours cannot work within it.
    pub(crate) host_stands_in: bool,
    /// Its supervisor will reach the daemon, and so can ask while the command runs.
    pub(crate) has_gates: bool,
    /// The work trees that the call may change, the one that it runs in first.
    pub(crate) work_trees: Vec<PathBuf>,
    /// What the person has opened to this project.
    pub(crate) opened: Opened,
}

impl Placement {
    /// For a call whose folders cannot be looked at.
    pub(crate) fn nowhere() -> Self {
        Self {
            sandbox: Sandbox::Unavailable { cause: "Its files do not answer.".into() },
            backend: Backend::default(),
            host_stands_in: false,
            has_gates: false,
            work_trees: Vec::new(),
            opened: Opened::default(),
        }
    }
}

impl Confinement {
    pub(crate) fn new(installation: Arc<Installation>) -> Self {
        Self { installation, probe: Arc::default(), live_code: Arc::default() }
    }

    /// Tests the sandbox in the background, if that is due.
    pub(crate) fn start_probe(&self, config: &Config) {
        let launcher = config.bubblewrap.as_ref().map(|path| self.installation.expand(path));
        self.probe.start(&self.installation, launcher);
    }

    /// Waits until it is known whether the sandbox works.
    pub(crate) async fn probed(&self, config: &Config) {
        self.start_probe(config);
        self.probe.finished().await;
    }

    pub(crate) fn status(&self, config: &Config) -> Facility {
        let unavailable = |detail: &str| Facility { available: false, detail: detail.into() };
        if !config.sandbox {
            return unavailable("It is turned off; `approvalctl sandbox on` turns it on.");
        }
        match self.probe.finding() {
            Some(found) => {
                Facility { available: found.backend.is_some(), detail: shown(&found.detail) }
            }
            None => unavailable("It is being tested."),
        }
    }

    /// It looks at the call's folders, so it may block.
    pub(crate) fn place(&self, call: &Call, config: &Config, workspace: &Workspace) -> Placement {
        let backend = self.probe.backend();
        let opened = self.opened(config, workspace);
        let nests = backend.as_ref().is_some_and(|it| it.capabilities.nests);
        let ours_starts = match call.request.nesting() {
            Nesting::LetOut => backend.is_some(),
            Nesting::Inside | Nesting::Impossible => nests,
        };
        let host_stands_in = call.request.host_sandbox && config.sandbox && !ours_starts;
        let has_gates = !call.request.host_sandbox || call.request.nesting() == Nesting::LetOut;
        let runs_apple_tools = !cfg!(target_os = "macos");
        let sandbox = if !config.sandbox {
            Sandbox::Off
        } else if host_stands_in {
            let capabilities = Capabilities {
                confines_git_hooks: backend.is_some(),
                runs_apple_tools,
                ..Capabilities::NONE
            };
            let jobs = Jobs::default();
            Sandbox::Works { opened: Vec::new(), capabilities, code_is_running: false, jobs }
        } else if backend.is_none() {
            Sandbox::Unavailable { cause: self.status(config).detail }
        } else {
            let real = |path: &PathBuf| path.canonicalize().unwrap_or_else(|_| path.clone());
            let opened = opened.read.iter().chain(&opened.write).map(real).collect();
            let code_is_running = self.live_code.reaches(&workspace.roots);
            let is_guarded = backend.as_ref().is_some_and(|it| it.capabilities.guards_files);
            let holds_calls = has_gates && is_guarded;
            let capabilities =
                Capabilities { has_gates, holds_calls, runs_apple_tools, ..Capabilities::ALL };
            let jobs = self.live_code.jobs(&call.session.key, &workspace.roots);
            Sandbox::Works { opened, capabilities, code_is_running, jobs }
        };
        Placement {
            sandbox,
            backend: backend.unwrap_or_default(),
            host_stands_in,
            has_gates,
            work_trees: self.work_trees(call, workspace),
            opened,
        }
    }

    fn work_trees(&self, call: &Call, workspace: &Workspace) -> Vec<PathBuf> {
        if workspace.roots.len() < 2 {
            return workspace.roots.clone();
        }
        let cwd = Path::new(&call.request.cwd).canonicalize().unwrap_or_default();
        let home = &self.installation.machine.home;
        work_trees::choose(&workspace.roots, &cwd, home, call.command().unwrap_or_default())
    }

    /// The sum of the config's tables for this project.
    fn opened(&self, config: &Config, workspace: &Workspace) -> Opened {
        let mut opened = Opened::default();
        for opening in &config.openings {
            let Ok(project) = self.installation.expand(&opening.path).canonicalize() else {
                continue;
            };
            if !workspace.roots.contains(&project) {
                continue;
            }
            // Links are left for the sandbox, which knows which of them confined code could make.
            let place = |path: &PathBuf| {
                let in_home = path.starts_with("~");
                let path =
                    if in_home { self.installation.expand(path) } else { project.join(path) };
                path::absolute(path).ok()
            };
            opened.read.extend(opening.read.iter().filter_map(place));
            opened.write.extend(opening.write.iter().filter_map(place));
            opened.ports.extend(&opening.ports);
            opened.variables.extend(opening.variables.iter().cloned());
            opened.env_files |= opening.env_files;
            opened.private_tmp |= opening.private_tmp;
        }
        opened.ports.sort_unstable();
        opened.ports.dedup();
        opened
    }
}
