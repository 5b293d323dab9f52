//! Saves the workspace's unsaved work around a command that runs outside the sandbox, so that every
//! asker gets undo. A confined command takes its own snapshot, unless its host forbids that.

use std::{
    collections::HashMap,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use approvald_policy::{Mode, Snapshot, Verdict};
use approvald_proto::action::Kind;
use approvald_undo::{Gap, Label, Retention, Scope, Store};
use parking_lot::Mutex;

use crate::{Daemon, call::Call, confinement, judge::Ruling, off_thread};

const FIRST_PRUNE: Duration = Duration::from_mins(1);
const PRUNE_EVERY: Duration = Duration::from_mins(10);
/// An idle store is pruned this often, and an end is waited for this long.
const DAY: Duration = Duration::from_hours(24);

pub(crate) struct Snapshots {
    store: Store,
    /// By request id: the snapshots that wait for their call's end.
    open: Mutex<HashMap<String, (String, Instant)>>,
    used: AtomicBool,
}

impl Snapshots {
    pub(crate) fn new(state_dir: &Path) -> Self {
        let (open, used) = (Mutex::default(), AtomicBool::new(true));
        Self { store: Store::in_state_dir(state_dir), open, used }
    }

    /// The store is about to grow.
    pub(crate) fn note_use(&self) {
        self.used.store(true, Ordering::Relaxed);
    }
}

/// Whether a call goes ahead with no card, and with no snapshot but the daemon's.
pub(crate) fn is_due(call: &Call, ruling: &Ruling) -> bool {
    match ruling.judgement.verdict {
        Verdict::Allow => true,
        Verdict::Confine => call.request.host_sandbox || ruling.judgement.conditions.hooks_only,
        Verdict::Ask | Verdict::Deny => false,
    }
}

/// Saves what `call` may destroy, under its request's id. An error calls for a card.
pub(crate) async fn before(
    daemon: &Arc<Daemon>,
    call: &Arc<Call>,
    ruling: &Ruling,
    code: &str,
) -> Result<(), String> {
    let judgement = &ruling.judgement;
    let confined = judgement.verdict == Verdict::Confine && !judgement.conditions.hooks_only;
    let named = match &judgement.conditions.snapshot {
        _ if confined => None,
        Snapshot::None => return Ok(()),
        Snapshot::Paths(paths) => Some(paths.clone()),
        Snapshot::Workspace => None,
    };
    let trees = confinement::work_trees(call, &ruling.workspace);
    let Some(workspace) = trees.first().cloned() else { return Ok(()) };
    // Our sandbox makes read-only what is not saved. Otherwise that is at risk where it is named, or
    // where unknown code runs.
    let minds_gaps = if confined {
        confinement::host_stands_in(daemon, call, &ruling.config)
    } else {
        named.is_some()
    };
    let scope = Scope { workspace, paths: named.unwrap_or_else(|| trees.clone()) };
    let (store, for_label, code) = (daemon.snapshots.store.clone(), call.clone(), code.to_owned());
    let saved = off_thread(move || {
        let label = Label::new(&for_label.request.id, &code, &for_label.input());
        store.begin(label, scope, |secrets| {
            if confined { approvald_git::tracked(secrets) } else { Vec::new() }
        })
    });
    let saved = saved.await.map_err(|bug| bug.message().to_owned());
    daemon.snapshots.note_use();

    let outcome =
        saved.and_then(|saved| saved.map_err(|cause| cause.to_string())).and_then(|saved| {
            // A host reports the end of a background command as soon as it has started.
            if !matches!(&call.action, Kind::Shell(shell) if shell.background) {
                daemon
                    .snapshots
                    .open
                    .lock()
                    .insert(call.request.id.clone(), (saved.id, Instant::now()));
            }
            let at_risk = |gap: Gap| minds_gaps && matches!(gap, Gap::TooLarge | Gap::Unreadable);
            let gap = saved.gaps.iter().find(|(_, gap)| at_risk(*gap));
            gap.map_or(Ok(()), |(path, gap)| Err(format!("{} is {}", path.display(), gap.reason())))
        });
    let outcome =
        outcome.inspect_err(|cause| tracing::warn!("a snapshot is incomplete: {cause:?}"));
    // The person has said beforehand that what would ask may run.
    let waived = judgement.granted || matches!(ruling.mode, Mode::Trust | Mode::Always);
    if waived && !confined { Ok(()) } else { outcome }
}

/// Notes what the request with this id left behind.
pub(crate) async fn after(daemon: &Arc<Daemon>, id: &str) {
    let Some((id, _)) = daemon.snapshots.open.lock().remove(id) else { return };
    let store = daemon.snapshots.store.clone();
    if let Ok(Err(cause)) = off_thread(move || store.finish(&id)).await {
        tracing::warn!("a command's changes were not recorded: {:?}", cause.to_string());
    }
}

/// Prunes old snapshots and idle sandbox caches, for as long as the daemon runs.
pub(crate) async fn keep_pruned(daemon: Arc<Daemon>) {
    let mut pruned_at = Instant::now();
    tokio::time::sleep(FIRST_PRUNE).await;
    loop {
        if daemon.snapshots.used.swap(false, Ordering::Relaxed) || pruned_at.elapsed() > DAY {
            daemon.snapshots.open.lock().retain(|_, (_, at)| at.elapsed() < DAY);
            let daemon = daemon.clone();
            let _ = off_thread(move || prune(&daemon)).await;
            pruned_at = Instant::now();
        }
        tokio::time::sleep(PRUNE_EVERY).await;
    }
}

fn prune(daemon: &Daemon) {
    match daemon.snapshots.store.prune(Retention::default()) {
        Ok(true) => {}
        Ok(false) => daemon.snapshots.note_use(),
        Err(cause) => tracing::warn!("old snapshots cannot be removed: {cause}"),
    }
    if let Err(cause) = approvald_sandbox::prune(daemon.home.state_dir()) {
        tracing::warn!("an idle sandbox cache cannot be removed: {:?}", cause.to_string());
    }
}
