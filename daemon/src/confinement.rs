//! The daemon's side of the sandbox: whether it works here, and the argv that enters it.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    process::Stdio,
    sync::Arc,
    time::{Duration, Instant},
};

use approvald_policy::{Sandbox, Workspace};
use approvald_proto::Facility;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::{
    Daemon,
    call::Call,
    card::shown,
    config::{Config, Opening},
    judge::Ruling,
};

const PROBE_TIMEOUT: Duration = Duration::from_secs(10);
/// A sandbox that did not work is tried again this often, so that a fix needs no restart.
const RETRY_AFTER: Duration = Duration::from_secs(10);

/// What `approvalctl confine --probe` last said.
#[derive(Default)]
pub(crate) struct Probe {
    found: watch::Sender<Option<Facility>>,
    started: Mutex<Option<Instant>>,
}

/// Starts a probe, unless the sandbox is known to work or was tried a moment ago.
pub(crate) fn probe(daemon: &Arc<Daemon>) {
    let works = daemon.sandbox.found.borrow().as_ref().is_some_and(|found| found.available);
    let mut started = daemon.sandbox.started.lock();
    if works || started.is_some_and(|started| started.elapsed() < RETRY_AFTER) {
        return;
    }
    *started = Some(Instant::now());
    let daemon = daemon.clone();
    tokio::spawn(async move {
        let mut probe = tokio::process::Command::new(&daemon.approvalctl);
        probe
            .args(daemon.home.flags())
            .args(["confine", "--probe"])
            .stdin(Stdio::null())
            .kill_on_drop(true);
        let (available, detail) = match tokio::time::timeout(PROBE_TIMEOUT, probe.output()).await {
            Ok(Ok(output)) => {
                (output.status.success(), String::from_utf8_lossy(&output.stdout).into())
            }
            Ok(Err(cause)) => {
                (false, format!("{} cannot be run: {cause}.", daemon.approvalctl.display()))
            }
            Err(_) => (false, "Its test did not finish.".into()),
        };
        daemon
            .sandbox
            .found
            .send_replace(Some(Facility { available, detail: shown(detail.trim()) }));
    });
}

/// Waits for the first probe.
pub(crate) async fn probed(daemon: &Arc<Daemon>) {
    probe(daemon);
    let _ = daemon.sandbox.found.subscribe().wait_for(Option::is_some).await;
}

pub(crate) fn status(daemon: &Daemon, config: &Config) -> Facility {
    let off = || Facility {
        available: false,
        detail: "It is turned off; `approvalctl sandbox on` turns it on.".into(),
    };
    if config.sandbox { daemon.sandbox.found.borrow().clone().unwrap_or_default() } else { off() }
}

pub(crate) fn sandbox(daemon: &Daemon, config: &Config, workspace: &Workspace) -> Sandbox {
    match status(daemon, config) {
        _ if !config.sandbox => Sandbox::Off,
        Facility { available: false, detail } => Sandbox::Unavailable { cause: detail },
        Facility { available: true, .. } => {
            let paths = openings(daemon, config, workspace)
                .flat_map(|opening| opening.read.iter().chain(&opening.write));
            Sandbox::Works { opened: paths.map(|path| expand(daemon, path)).collect() }
        }
    }
}

/// What to run in place of a confined command.
pub(crate) fn argv(daemon: &Daemon, call: &Call, ruling: &Ruling) -> Vec<String> {
    let mut argv: Vec<OsString> = vec![daemon.approvalctl.clone().into()];
    argv.extend(daemon.home.flags());
    argv.extend(["confine".into(), "--id".into(), call.request.id.clone().into()]);
    argv.extend(
        ruling.workspace.root().into_iter().flat_map(|root| ["--workspace".into(), root.into()]),
    );
    for opening in openings(daemon, &ruling.config, &ruling.workspace) {
        argv.extend(
            opening.read.iter().flat_map(|path| ["--read".into(), expand(daemon, path).into()]),
        );
        argv.extend(
            opening.write.iter().flat_map(|path| ["--write".into(), expand(daemon, path).into()]),
        );
        argv.extend(
            opening.ports.iter().flat_map(|port| ["--port".into(), port.to_string().into()]),
        );
        argv.extend(opening.env_files.then(|| "--env-files".into()));
    }
    argv.extend(ruling.judgement.conditions.hooks_only.then(|| "--hooks-only".into()));
    argv.extend(["--".into(), call.command().unwrap_or_default().into()]);
    argv.iter().map(|word| word.to_string_lossy().into()).collect()
}

fn openings<'a>(
    daemon: &'a Daemon,
    config: &'a Config,
    workspace: &'a Workspace,
) -> impl Iterator<Item = &'a Opening> {
    config
        .openings
        .iter()
        .filter(|opening| workspace.roots.contains(&expand(daemon, &opening.path)))
}

fn expand(daemon: &Daemon, path: &Path) -> PathBuf {
    let path = daemon.judge.machine.home.join(path.strip_prefix("~").unwrap_or(path));
    path.canonicalize().unwrap_or(path)
}
