//! Whether each part works, and what would fix it.

use std::{env, path::Path, process::ExitCode};

use anyhow::Result;
use approvald_base::text::escape;
use approvald_hosts::wiring::{Fault, HostConfig, service::Manager};
use approvald_sdk::{
    Error, Word,
    proto::{Facility, Mode, Status},
};
use serde::Serialize;
use serde_json::json;

use crate::{status, ui::Ui};

/// The state of one part.
#[derive(Serialize)]
pub(super) struct Check {
    subject: &'static str,
    ok: bool,
    detail: String,
    faults: Vec<Fault>,
}

impl Check {
    /// `detail` holds if there is no fault.
    fn new(subject: &'static str, detail: impl Into<String>, faults: Vec<Fault>) -> Self {
        let ok = faults.is_empty();
        Self { subject, ok, detail: if ok { detail.into() } else { String::new() }, faults }
    }

    pub(super) fn passed(subject: &'static str, detail: impl Into<String>) -> Self {
        Self::new(subject, detail, Vec::new())
    }

    pub(super) fn failed(subject: &'static str, fault: Fault) -> Self {
        Self::new(subject, "", vec![fault])
    }

    pub(super) fn is_ok(&self) -> bool {
        self.ok
    }
}

pub(super) fn describe(checks: &[Check]) -> String {
    let mut text = String::new();
    let mut line = |subject: &str, state: &str, words: &str| {
        text += &format!("{subject:<12} {state:<8} {}\n", escape(words));
    };
    for check in checks {
        if check.ok {
            line(check.subject, "ok", &check.detail);
        }
        for Fault { problem, fix } in &check.faults {
            line(check.subject, "PROBLEM", problem);
            line("", "fix", fix);
        }
    }
    text
}

pub(super) async fn doctor(ui: &Ui) -> Result<ExitCode> {
    let installation = super::installation(ui)?;
    let mut checks = match status::fetch(&ui.home).await {
        Ok(status) => vec![of_daemon(ui, &status), of_channels(&status), of_sandbox(&status)],
        // Checking the agents can take seconds, and all their hooks refuse until this is cured.
        Err(Error::Unresponsive(daemon)) => {
            let fault = Fault::new(daemon.to_string(), daemon.cure());
            return report(ui, &[Check::failed("Daemon", fault)]);
        }
        Err(error) => {
            let fix =
                "run `approvald` in a terminal to see why; until then hooks refuse every call";
            vec![Check::failed("Daemon", Fault::new(error.to_string(), fix))]
        }
    };
    checks.extend(Manager::installed(&installation).map(of_service));
    checks.extend(of_hosts(
        installation.host_configs().filter(HostConfig::is_present),
        &env::current_dir()?,
        true,
    ));
    report(ui, &checks)
}

fn report(ui: &Ui, checks: &[Check]) -> Result<ExitCode> {
    let ok = checks.iter().all(Check::is_ok);
    ui.result(&json!({ "ok": ok, "checks": checks }), || describe(checks))?;
    Ok(if ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn of_daemon(ui: &Ui, status: &Status) -> Check {
    let fix = format!("`approvalctl status` and {} say more", ui.home.log_file().display());
    let mut faults: Vec<_> = status.problems.iter().map(|it| Fault::new(it, &fix)).collect();
    let own = env!("CARGO_PKG_VERSION");
    if status.version != own {
        let problem = format!("it is version {}, and approvalctl is {own}", status.version);
        faults.push(Fault::new(
            problem,
            "run `approvalctl stop`; the next request starts the new one",
        ));
    }
    Check::new("Daemon", format!("running, in mode {}", status.mode().word()), faults)
}

pub(super) fn has_desktop(status: &Status) -> bool {
    status.desktop.as_ref().is_some_and(|desktop| desktop.available)
}

pub(super) fn can_answer(status: &Status) -> bool {
    has_desktop(status) || status.passphrase || status.devices > 0
}

pub(super) fn of_channels(status: &Status) -> Check {
    let channels = [
        (has_desktop(status), "on the desktop"),
        (status.passphrase, "with the passphrase in `approvalctl watch`"),
        (status.devices > 0, "on a paired device"),
    ];
    let ways: Vec<_> = channels.iter().filter(|way| way.0).map(|way| way.1).collect();
    if ways.is_empty() {
        let desktop = status.desktop.as_ref().map_or("", |desktop| &desktop.detail);
        let fix = format!("run `approvalctl passphrase`. For dialogs: {desktop}");
        let problem = "nobody can answer, so whatever asks is refused";
        return Check::failed("Cards", Fault::new(problem, fix));
    }
    Check::passed("Cards", format!("you can answer {}", ways.join(", or ")))
}

pub(super) fn of_sandbox(status: &Status) -> Check {
    match status.sandbox.clone().unwrap_or_default() {
        Facility { available: true, detail } => {
            Check::passed("Sandbox", format!("works. {detail}").trim_end())
        }
        _ if status.mode() == Mode::Always => {
            Check::passed("Sandbox", "off, as mode always has it")
        }
        Facility { detail, .. } => Check::failed(
            "Sandbox",
            Fault::new("unavailable, so unknown code raises a card", detail),
        ),
    }
}

pub(super) fn of_service(manager: Manager) -> Check {
    if manager.is_loaded() {
        Check::passed("Service", format!("{} runs the daemon", manager.name()))
    } else {
        Check::failed(
            "Service",
            Fault::mended_by_setup(format!("{} has not loaded it", manager.name())),
        )
    }
}

/// One check for each host. With `note_none`, an empty list gets a check that says so.
pub(super) fn of_hosts(
    configs: impl IntoIterator<Item = HostConfig>,
    dir: &Path,
    note_none: bool,
) -> Vec<Check> {
    // Hosts take a project's settings from where they start, or from the top of its repository.
    let top = dir.ancestors().find(|dir| dir.join(".git").exists()).filter(|top| *top != dir);
    let check = |config: HostConfig| {
        let mut faults = config.faults(dir);
        if faults.is_empty() {
            faults.extend(top.into_iter().flat_map(|top| config.faults(top)));
        }
        Check::new(config.host.title, "guarded", faults)
    };
    let mut checks: Vec<_> = configs.into_iter().map(check).collect();
    if checks.is_empty() && note_none {
        checks.push(Check::passed(
            "Agents",
            "none is installed; run `approvalctl setup` once one is",
        ));
    }
    checks
}
