//! The settings: read from `config.toml` and the daemon's environment, and read again after an edit.

mod edit;
mod file;
mod parse;
#[cfg(test)]
mod tests;
mod watched;

use std::{
    collections::{BTreeMap, HashMap},
    env,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use approvald_budget::{Limits, Prices};
use approvald_policy::{Mode, ProjectRules, Settings};
use approvald_store::Keep;
use parking_lot::Mutex;

pub(crate) use self::{
    edit::Edit,
    file::{Approval, Argv, CredentialSet, Hook, Opening},
};
use self::{file::File, watched::Watched};

const MODE_VARIABLE: &str = "APPROVALD_APPROVAL_MODE";
const INPUT_WAIT_VARIABLE: &str = "APPROVALD_INPUT_WAIT_TIMEOUT_SECS";
const PROJECTS_REMEMBERED: usize = 256;

/// The settings in force.
pub(crate) struct Config {
    pub(crate) mode: Mode,
    /// The daemon's environment sets the mode, so the file's has no effect.
    pub(crate) mode_is_overridden: bool,
    /// What is wrong with the file or the environment. While this is set, nothing runs.
    pub(crate) fault: Option<String>,
    /// The mode is `always`, and acts as `auto` because the file turns the sandbox on.
    pub(crate) is_demoted: bool,
    pub(crate) policy: Settings,
    pub(crate) input_wait_timeout_secs: u32,
    pub(crate) approval: Approval,
    pub(crate) sandbox: bool,
    pub(crate) bubblewrap: Option<std::path::PathBuf>,
    pub(crate) openings: Vec<Opening>,
    pub(crate) limits: Limits,
    pub(crate) prices: Prices,
    pub(crate) hooks: Vec<Hook>,
    pub(crate) credentials: BTreeMap<String, CredentialSet>,
    audit: file::Audit,
}

/// A mode that one session has been given.
#[derive(Clone, Copy)]
pub(crate) struct OwnMode {
    pub(crate) mode: Mode,
    /// The config's mode at the time. Whoever tightens that later means this session too.
    pub(crate) beside: Mode,
}

/// The variables that override the file.
#[derive(Default)]
struct Overrides {
    mode: Option<String>,
    input_wait: Option<String>,
}

impl Config {
    fn new(file: Result<File, String>, overrides: &Overrides) -> Self {
        let file = file.and_then(|mut file| {
            if let Some(mode) = &overrides.mode {
                file.shell.approval_mode =
                    mode.parse().map_err(|cause| format!("{MODE_VARIABLE}: {cause}"))?;
            }
            if let Some(seconds) = &overrides.input_wait {
                let invalid =
                    |_| format!("{INPUT_WAIT_VARIABLE}: {seconds:?} is not a number of seconds");
                file.shell.input_wait_timeout_secs = seconds.trim().parse().map_err(invalid)?;
            }
            Ok(file)
        });
        let fault = file.as_ref().err().cloned();
        let File {
            shell,
            approval,
            sandbox,
            run_budget,
            audit,
            rule,
            program,
            hook,
            credentials,
            prices,
        } = file.unwrap_or_default();
        let demoted = shell.approval_mode == Mode::Always && sandbox.enabled == Some(true);
        let mode = match shell.approval_mode {
            _ if fault.is_some() => Mode::Recommend,
            _ if demoted => Mode::Auto,
            mode => mode,
        };
        Self {
            mode,
            mode_is_overridden: overrides.mode.is_some(),
            fault,
            is_demoted: demoted,
            policy: Settings {
                trusted_commands: shell.trusted_commands,
                workspace_redirects: shell.workspace_redirects,
                remote_reads: shell.remote_reads,
                require: approval.require.clone(),
                rules: rule,
                programs: program,
            },
            input_wait_timeout_secs: shell.input_wait_timeout_secs,
            approval,
            sandbox: sandbox.enabled.unwrap_or(mode != Mode::Always),
            bubblewrap: sandbox.bubblewrap,
            openings: sandbox.project,
            limits: run_budget,
            prices,
            hooks: hook,
            credentials,
            audit,
        }
    }

    /// The mode of a session that has chosen `own`. A broken config stops those too.
    pub(crate) fn mode_of(&self, own: Option<OwnMode>) -> Mode {
        match own.filter(|_| self.fault.is_none()) {
            Some(own) if self.mode < own.beside => own.mode.min(self.mode),
            Some(own) => own.mode,
            None => self.mode,
        }
    }

    /// What the store keeps. While the config is broken its retention is unknown, so all is kept.
    pub(crate) fn keep(&self) -> Keep {
        let days = Some(self.audit.retention_days).filter(|days| *days > 0 && self.fault.is_none());
        Keep {
            audit: self.audit.enabled,
            retention: days.map(|days| Duration::from_secs(u64::from(days) * 86_400)),
        }
    }
}

/// The user's config and the projects' rules, as they are on disk now.
pub(crate) struct Live {
    overrides: Overrides,
    user: Mutex<Watched<Config>>,
    projects: Mutex<HashMap<PathBuf, Watched<ProjectRules>>>,
}

impl Live {
    pub(crate) fn new(path: PathBuf) -> Self {
        let variable = |name| {
            Some(env::var_os(name)?.to_string_lossy().into_owned())
                .filter(|value| !value.is_empty())
        };
        let overrides =
            Overrides { mode: variable(MODE_VARIABLE), input_wait: variable(INPUT_WAIT_VARIABLE) };
        Self { overrides, user: Mutex::new(Watched::new(path)), projects: Mutex::default() }
    }

    /// The settings, and whether they have changed since the last call.
    pub(crate) fn current(&self) -> (Arc<Config>, bool) {
        let (config, changed) = self.user.lock().get(|file| Config::new(file, &self.overrides));
        if let Some(fault) = config.fault.as_ref().filter(|_| changed) {
            tracing::error!("nothing runs until the config is fixed: {fault}");
        }
        (config, changed)
    }

    /// The rules of the workspace at `root`.
    pub(crate) fn project(&self, root: &Path) -> Arc<ProjectRules> {
        let mut projects = self.projects.lock();
        if projects.len() > PROJECTS_REMEMBERED {
            projects.clear();
        }
        let watched = projects
            .entry(root.into())
            .or_insert_with(|| Watched::new(root.join(ProjectRules::FILE_NAME)));
        watched.get(|rules| rules.unwrap_or_else(ProjectRules::unreadable)).0
    }
}
