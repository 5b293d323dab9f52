//! The settings in force: the file's, with the daemon's environment on top.

use std::{collections::BTreeMap, env, path::PathBuf, time::Duration};

use approvald_budget::{Limits, Prices};
use approvald_policy::{Mode, Settings};
use approvald_store::Keep;

use super::{
    file::{Approval, Audit, CredentialSet, File, Hook, Opening},
    parse::Fault,
};

const MODE_VARIABLE: &str = "APPROVALD_APPROVAL_MODE";
const INPUT_WAIT_VARIABLE: &str = "APPROVALD_INPUT_WAIT_TIMEOUT_SECS";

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
    pub(crate) bubblewrap: Option<PathBuf>,
    pub(crate) openings: Vec<Opening>,
    pub(crate) limits: Limits,
    pub(crate) prices: Prices,
    pub(crate) hooks: Vec<Hook>,
    pub(crate) credentials: BTreeMap<String, CredentialSet>,
    audit: Audit,
}

/// A mode that one session has been given.
#[derive(Clone, Copy)]
pub(crate) struct OwnMode {
    pub(crate) mode: Mode,
    /// The config's mode when this one was given. If that is tightened later, so is this.
    pub(crate) config_mode: Mode,
}

/// The variables that override the file.
#[derive(Default)]
pub(super) struct Overrides {
    pub(super) mode: Option<String>,
    pub(super) input_wait: Option<String>,
}

impl Overrides {
    pub(super) fn from_env() -> Self {
        let variable = |name| {
            let value = env::var_os(name).filter(|value| !value.is_empty())?;
            Some(value.to_string_lossy().into_owned())
        };
        Self { mode: variable(MODE_VARIABLE), input_wait: variable(INPUT_WAIT_VARIABLE) }
    }
}

impl Config {
    pub(super) fn new(file: Result<File, Fault>, overrides: &Overrides) -> Self {
        let file = file.and_then(|mut file| {
            if let Some(mode) = &overrides.mode {
                file.shell.approval_mode =
                    mode.parse().map_err(|cause| Fault(format!("{MODE_VARIABLE}: {cause}")))?;
            }
            if let Some(seconds) = &overrides.input_wait {
                let invalid = |_| {
                    Fault(format!("{INPUT_WAIT_VARIABLE}: {seconds:?} is not a number of seconds"))
                };
                file.shell.input_wait_timeout_secs = seconds.trim().parse().map_err(invalid)?;
            }
            Ok(file)
        });
        let fault = file.as_ref().err().map(Fault::to_string);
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
                permissions: approval.permissions.iter().map(|it| it.0.clone()).collect(),
                rules: rule.into_iter().map(|it| it.0).collect(),
                openings: sandbox.project.iter().flat_map(Opening::rules).collect(),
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
            Some(own) if self.mode < own.config_mode => own.mode.min(self.mode),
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
