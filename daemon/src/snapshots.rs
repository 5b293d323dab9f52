//! Saves the workspace's unsaved work around a command that runs outside the sandbox, so that every
//! asker gets undo. A confined command is saved when its ticket is redeemed.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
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

use crate::{
    call::Call,
    error::{Error, Result},
    judge::Judged,
    workers::off_thread,
};

const FIRST_PRUNE: Duration = Duration::from_mins(1);
const PRUNE_EVERY: Duration = Duration::from_mins(10);
/// An idle store is pruned this often, and an end is waited for this long.
const DAY: Duration = Duration::from_hours(24);

pub(crate) struct Snapshots {
    state_dir: PathBuf,
    store: Store,
    /// By request id: the snapshots that wait for their call's end.
    open: Mutex<HashMap<String, (String, Instant)>>,
    used: AtomicBool,
}

impl Snapshots {
    pub(crate) fn new(state_dir: &Path) -> Self {
        Self {
            state_dir: state_dir.into(),
            store: Store::in_state_dir(state_dir),
            open: Mutex::default(),
            used: AtomicBool::new(true),
        }
    }

    pub(crate) fn store(&self) -> &Store {
        &self.store
    }

    /// Notes that the store is about to grow, so that it is pruned soon.
    pub(crate) fn note_use(&self) {
        self.used.store(true, Ordering::Relaxed);
    }

    /// Saves what `call` may destroy, under its request's id. An error calls for a card.
    pub(crate) async fn before(&self, call: &Arc<Call>, judged: &Judged, code: &str) -> Result<()> {
        let judgement = &judged.judgement;
        let confined = judgement.verdict == Verdict::Confine && !judgement.conditions.hooks_only;
        let named = match &judgement.conditions.snapshot {
            _ if confined => None,
            Snapshot::None => return Ok(()),
            Snapshot::Paths(paths) => Some(paths.clone()),
            Snapshot::Workspace => None,
        };
        let trees = judged.placement.work_trees.clone();
        let Some(workspace) = trees.first().cloned() else { return Ok(()) };
        // Our sandbox makes read-only what is not saved. Otherwise that is at risk where it is
        // named, or where unknown code runs.
        let minds_gaps = if confined { judged.placement.host_stands_in } else { named.is_some() };
        let scope = Scope { workspace, paths: named.unwrap_or_else(|| trees.clone()) };
        let (store, labelled, code) = (self.store.clone(), call.clone(), code.to_owned());
        let saved = off_thread(move || {
            let label = Label::new(&labelled.request.id, &code, &labelled.input());
            store.begin(label, scope, |secrets| {
                if confined { approvald_git::tracked(secrets) } else { Vec::new() }
            })
        });
        let saved = saved.await?.map_err(|cause| Error::Failed(cause.to_string()));
        self.note_use();

        let outcome = saved.and_then(|saved| {
            // A host reports the end of a background command as soon as it has started.
            if !matches!(&call.action, Kind::Shell(shell) if shell.background) {
                self.open.lock().insert(call.request.id.clone(), (saved.id, Instant::now()));
            }
            let at_risk = |gap: Gap| minds_gaps && matches!(gap, Gap::TooLarge | Gap::Unreadable);
            match saved.gaps.iter().find(|(_, gap)| at_risk(*gap)) {
                Some((path, gap)) => {
                    Err(Error::Failed(format!("{} is {}", path.display(), gap.reason())))
                }
                None => Ok(()),
            }
        });
        if let Err(cause) = &outcome {
            tracing::warn!("a snapshot is incomplete: {cause}");
        }
        // The person has said beforehand that what would ask may run.
        let waived = judgement.granted || matches!(judged.mode, Mode::Trust | Mode::Always);
        if waived && !confined { Ok(()) } else { outcome }
    }

    /// Notes what the request with this id left behind.
    pub(crate) async fn after(&self, id: &str) {
        let Some((id, _)) = self.open.lock().remove(id) else { return };
        let store = self.store.clone();
        if let Ok(Err(cause)) = off_thread(move || store.finish(&id)).await {
            tracing::warn!("a command's changes were not recorded: {cause}");
        }
    }

    /// Prunes old snapshots and idle sandbox caches, for as long as the daemon runs.
    pub(crate) async fn keep_pruned(self: Arc<Self>) {
        let mut pruned_at = Instant::now();
        tokio::time::sleep(FIRST_PRUNE).await;
        loop {
            if self.used.swap(false, Ordering::Relaxed) || pruned_at.elapsed() > DAY {
                self.open.lock().retain(|_, (_, at)| at.elapsed() < DAY);
                let this = self.clone();
                let _ = off_thread(move || this.prune()).await;
                pruned_at = Instant::now();
            }
            tokio::time::sleep(PRUNE_EVERY).await;
        }
    }

    fn prune(&self) {
        match self.store.prune(Retention::default()) {
            Ok(true) => {}
            Ok(false) => self.note_use(),
            Err(cause) => tracing::warn!("old snapshots cannot be removed: {cause}"),
        }
        if let Err(cause) = approvald_sandbox::prune(&self.state_dir) {
            tracing::warn!("an idle sandbox cache cannot be removed: {cause}");
        }
    }
}
