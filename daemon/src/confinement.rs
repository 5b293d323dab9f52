//! The daemon's side of the sandbox: whether it works here, and the argv that enters it.

use std::{
    ffi::OsString,
    path::{self, Path, PathBuf},
    process::Stdio,
    sync::Arc,
    time::{Duration, Instant},
};

use approvald_policy::{Sandbox, Workspace};
use approvald_proto::Facility;
use approvald_sandbox::{Backend, Finding, Opened, Setup};
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::{Daemon, call::Call, card::shown, config::Config, judge::Ruling};

const PROBE_TIMEOUT: Duration = Duration::from_secs(30);
/// A sandbox that did not work is tried again this often, so that a fix needs no restart.
const RETRY_AFTER: Duration = Duration::from_secs(10);

/// What `approvalctl confine --probe` last said.
#[derive(Default)]
pub(crate) struct Probe {
    found: watch::Sender<Option<Finding>>,
    /// When it last started, and for which `bubblewrap` setting.
    started: Mutex<Option<(Instant, Option<PathBuf>)>>,
}

impl Probe {
    fn backend(&self) -> Option<Backend> {
        self.found.borrow().as_ref()?.backend.clone()
    }
}

/// Starts a probe, unless the sandbox is known to work or was tried a moment ago.
pub(crate) fn probe(daemon: &Arc<Daemon>) {
    let named = daemon.config().bubblewrap.as_ref().map(|path| expand(daemon, path));
    let launcher = daemon.sandbox.backend().and_then(|backend| backend.launcher);
    let mut started = daemon.sandbox.started.lock();
    match &*started {
        Some((_, earlier)) if *earlier != named => drop(daemon.sandbox.found.send_replace(None)),
        Some((at, _)) if at.elapsed() < RETRY_AFTER => return,
        Some(_) if launcher.is_some_and(|program| program.exists()) => return,
        _ => {}
    }
    *started = Some((Instant::now(), named.clone()));
    let daemon = daemon.clone();
    tokio::spawn(async move {
        let found = run_probe(&daemon, named.clone()).await;
        if daemon.sandbox.started.lock().as_ref().is_some_and(|(_, wanted)| *wanted == named) {
            let failed = |detail| Finding { backend: None, detail };
            daemon.sandbox.found.send_replace(Some(found.unwrap_or_else(failed)));
        }
    });
}

async fn run_probe(daemon: &Daemon, launcher: Option<PathBuf>) -> Result<Finding, String> {
    let setup = Setup { backend: Backend { launcher, ..Backend::default() }, ..Setup::default() };
    let mut probe = tokio::process::Command::new(&daemon.approvalctl);
    probe.args(daemon.home.flags()).args(["confine", "--probe"]).args(setup.flags());
    let output =
        tokio::time::timeout(PROBE_TIMEOUT, probe.stdin(Stdio::null()).kill_on_drop(true).output())
            .await
            .map_err(|_| "Its test did not finish.".to_owned())?
            .map_err(|cause| format!("{} cannot be run: {cause}.", daemon.approvalctl.display()))?;
    serde_json::from_slice(&output.stdout)
        .map_err(|_| format!("Its test failed: {}", String::from_utf8_lossy(&output.stderr).trim()))
}

/// Waits for the first probe.
pub(crate) async fn probed(daemon: &Arc<Daemon>) {
    probe(daemon);
    let _ = daemon.sandbox.found.subscribe().wait_for(Option::is_some).await;
}

pub(crate) fn status(daemon: &Daemon, config: &Config) -> Facility {
    match &*daemon.sandbox.found.borrow() {
        _ if !config.sandbox => Facility {
            available: false,
            detail: "It is turned off; `approvalctl sandbox on` turns it on.".into(),
        },
        Some(found) => {
            Facility { available: found.backend.is_some(), detail: shown(&found.detail) }
        }
        None => Facility { available: false, detail: "It is being tested.".into() },
    }
}

pub(crate) fn sandbox(daemon: &Daemon, config: &Config, workspace: &Workspace) -> Sandbox {
    if !config.sandbox {
        Sandbox::Off
    } else if daemon.sandbox.backend().is_none() {
        Sandbox::Unavailable { cause: status(daemon, config).detail }
    } else {
        let Opened { read, write, .. } = opened(daemon, config, workspace);
        let real = |path: PathBuf| path.canonicalize().unwrap_or(path);
        Sandbox::Works { opened: read.into_iter().chain(write).map(real).collect() }
    }
}

/// Whether the host's own sandbox has to do, because ours cannot work within it.
pub(crate) fn host_stands_in(daemon: &Daemon, call: &Call, config: &Config) -> bool {
    // Seatbelt does not nest.
    let unusable = || cfg!(target_os = "macos") || daemon.sandbox.backend().is_none();
    call.request.host_sandbox && config.sandbox && unusable()
}

/// The work trees that a confined call may change: the one that it runs in, and any other that it
/// names. Each has to be saved first, and a repository can have dozens.
pub(crate) fn work_trees(call: &Call, workspace: &Workspace) -> Vec<PathBuf> {
    let cwd = Path::new(&call.request.cwd).canonicalize().unwrap_or_default();
    let around = workspace.roots.iter().filter(|root| cwd.starts_with(root)).max();
    let Some(own) = around.or(workspace.roots.first()) else { return Vec::new() };
    let command = call.command().unwrap_or_default();
    let is_named = |root: &&PathBuf| {
        root.file_name().is_some_and(|name| command.contains(&*name.to_string_lossy()))
    };
    let others = workspace.roots.iter().filter(|root| *root != own).filter(is_named);
    [own].into_iter().chain(others).cloned().collect()
}

/// What to run in place of a confined command. Empty where the host's sandbox stands in.
pub(crate) fn argv(daemon: &Daemon, call: &Call, ruling: &Ruling, code: &str) -> Vec<String> {
    let (config, hooks_only) = (&ruling.config, ruling.judgement.conditions.hooks_only);
    if !hooks_only && host_stands_in(daemon, call, config) {
        return Vec::new();
    }
    let mut opened = opened(daemon, config, &ruling.workspace);
    let sets = call.request.credential_sets.iter().filter_map(|name| config.credentials.get(name));
    opened.variables.extend(sets.flatten().map(|(variable, _)| variable.0.clone()));
    let setup = Setup {
        workspaces: work_trees(call, &ruling.workspace),
        git_dirs: ruling.workspace.git_dirs.clone(),
        temp_dirs: daemon.judge.machine.temp_dirs.clone(),
        nested: call.request.host_sandbox && !hooks_only,
        backend: daemon.sandbox.backend().unwrap_or_default(),
        opened,
    };
    daemon.snapshots.note_use();
    let mut argv: Vec<OsString> = vec![daemon.approvalctl.clone().into()];
    argv.extend(daemon.home.flags());
    argv.extend([
        "confine".into(),
        format!("--id={}", call.request.id).into(),
        format!("--code={code}").into(),
        format!("--input-wait={}", config.input_wait_timeout_secs).into(),
    ]);
    argv.extend(setup.flags());
    argv.extend(hooks_only.then(|| "--hooks-only".into()));
    argv.extend(["--".into(), call.command().unwrap_or_default().into()]);
    argv.iter().map(|word| word.to_string_lossy().into()).collect()
}

/// The sum of the config's tables for this project.
fn opened(daemon: &Daemon, config: &Config, workspace: &Workspace) -> Opened {
    let mut opened = Opened::default();
    for opening in &config.openings {
        let Ok(project) = expand(daemon, &opening.path).canonicalize() else { continue };
        if workspace.roots.contains(&project) {
            // Links are left for the sandbox, which knows which of them confined code could make.
            let place = |path: &PathBuf| {
                let is_home = path.starts_with("~");
                path::absolute(if is_home { expand(daemon, path) } else { project.join(path) }).ok()
            };
            opened.read.extend(opening.read.iter().filter_map(place));
            opened.write.extend(opening.write.iter().filter_map(place));
            opened.ports.extend(&opening.ports);
            opened.variables.extend(opening.variables.iter().cloned());
            opened.env_files |= opening.env_files;
            opened.private_tmp |= opening.private_tmp;
        }
    }
    opened.ports.sort_unstable();
    opened.ports.dedup();
    opened
}

fn expand(daemon: &Daemon, path: &Path) -> PathBuf {
    daemon.judge.machine.home.join(path.strip_prefix("~").unwrap_or(path))
}
