//! Finds out whether the sandbox works on this machine.

use std::{
    path::PathBuf,
    process::Stdio,
    sync::Arc,
    time::{Duration, Instant},
};

use approvald_sandbox::{Backend, Finding};
use parking_lot::Mutex;
use tokio::{process::Command, sync::watch, time::timeout};

use crate::installation::Installation;

const TIMEOUT: Duration = Duration::from_secs(30);
/// A sandbox that did not work is tried again this often, so that a fix needs no restart.
const RETRY_AFTER: Duration = Duration::from_secs(10);

/// What `approvalctl probe-sandbox` last said.
#[derive(Default)]
pub(super) struct Probe {
    /// `None` while it is being tested.
    found: watch::Sender<Option<Finding>>,
    last: Mutex<Option<Attempt>>,
}

struct Attempt {
    started: Instant,
    /// The `bubblewrap` setting.
    launcher: Option<PathBuf>,
}

impl Probe {
    pub(super) fn finding(&self) -> Option<Finding> {
        self.found.borrow().clone()
    }

    pub(super) fn backend(&self) -> Option<Backend> {
        self.found.borrow().as_ref()?.backend.clone()
    }

    /// Starts a test of `launcher`, unless it is known to work or was tried a moment ago.
    pub(super) fn start(
        self: &Arc<Self>,
        installation: &Arc<Installation>,
        launcher: Option<PathBuf>,
    ) {
        let working = self.backend().map(|backend| backend.launcher);
        let mut last = self.last.lock();
        match &*last {
            Some(last) if last.launcher != launcher => drop(self.found.send_replace(None)),
            Some(last) if last.started.elapsed() < RETRY_AFTER => return,
            Some(_) if working.is_some_and(|program| program.exists()) => return,
            _ => {}
        }
        *last = Some(Attempt { started: Instant::now(), launcher: launcher.clone() });
        let (this, installation) = (self.clone(), installation.clone());
        tokio::spawn(async move {
            let found = test(&installation, launcher.clone()).await;
            if this.last.lock().as_ref().is_some_and(|last| last.launcher == launcher) {
                this.found.send_replace(Some(found));
            }
        });
    }

    /// Waits until there is a finding.
    pub(super) async fn finished(&self) {
        let _ = self.found.subscribe().wait_for(Option::is_some).await;
    }
}

async fn test(installation: &Installation, launcher: Option<PathBuf>) -> Finding {
    let failed = |detail| Finding { backend: None, detail };
    let mut probe = Command::new(&installation.approvalctl);
    probe.args(installation.home.flags()).arg("probe-sandbox");
    if let Some(launcher) = launcher {
        probe.arg("--launcher").arg(launcher);
    }
    match timeout(TIMEOUT, probe.stdin(Stdio::null()).kill_on_drop(true).output()).await {
        Err(_) => failed("Its test did not finish.".into()),
        Ok(Err(cause)) => {
            failed(format!("{} cannot be run: {cause}.", installation.approvalctl.display()))
        }
        Ok(Ok(output)) => serde_json::from_slice(&output.stdout).unwrap_or_else(|_| {
            failed(format!("Its test failed: {}", String::from_utf8_lossy(&output.stderr).trim()))
        }),
    }
}
