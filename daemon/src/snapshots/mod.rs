//! The snapshots around the calls that run outside our sandbox, so that every asker gets undo. A
//! confined command is saved in the same store, when its ticket is redeemed.

pub(crate) mod scope;

use std::{
    collections::{HashMap, VecDeque},
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use approvald_proto::action::Kind;
use approvald_undo::{Coverage, Gap, Retention, Scope, Snapshot, Store, Tally};
use parking_lot::Mutex;
use tokio::time::sleep;

use crate::{
    call::Call,
    config::Settings,
    installation::Installation,
    judge::Judged,
    sessions::{ExactCall, SessionKey},
    workers::off_thread,
};

const FIRST_TENDING: Duration = Duration::from_secs(30);
const TEND_EVERY: Duration = Duration::from_mins(5);
/// Idle projects are pruned this often, and a call's end is waited for this long.
const DAY: Duration = Duration::from_hours(24);
/// How often, and for how long, the files of a call are looked at while its host's prompt waits.
const FOLLOW_EVERY: Duration = Duration::from_millis(25);
const FOLLOW_FOR: Duration = Duration::from_hours(1);
/// Those looks take no more than one part in so many of the time.
const FOLLOW_DUTY: u32 = 20;
/// About how long a host takes to report that a call has ended.
const REPORT_DELAY: Duration = Duration::from_millis(30);
/// How many failures are remembered for the next card of their calls.
const MAX_FAILURES: usize = 64;

pub(crate) struct Snapshots {
    state_dir: PathBuf,
    temp_dirs: Vec<PathBuf>,
    store: Store,
    /// The snapshots that wait for their call's end, by the id of the call's first request.
    open: Mutex<HashMap<String, Open>>,
    /// The calls whose last snapshot failed, and why.
    failures: Mutex<VecDeque<(ExactCall, String)>>,
}

struct Open {
    record: String,
    /// The snapshot from before the host's prompt, which this one has replaced.
    replaced: Option<String>,
    /// Its session, for as long as its host's prompt may be waiting.
    prompt_in: Option<SessionKey>,
    taken_at: Instant,
}

/// Why undo would not take back all of a call.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Shortfall {
    /// There is no snapshot.
    #[error("{0}")]
    Failed(String),
    /// There is one, which lacks this path.
    #[error("{} is {}", .0.display(), .1.reason())]
    Gap(PathBuf, Gap),
}

impl Snapshots {
    pub(crate) fn new(installation: &Installation) -> Self {
        let state_dir = installation.home.state_dir();
        Self {
            state_dir: state_dir.into(),
            temp_dirs: installation.machine.temp_dirs.clone(),
            store: Store::new(state_dir, &installation.machine.home),
            open: Mutex::default(),
            failures: Mutex::default(),
        }
    }

    pub(crate) fn store(&self) -> &Store {
        &self.store
    }

    /// What an allow of `call` would save, or why its last snapshot failed.
    pub(crate) fn coverage(&self, call: &Call, judged: &Judged) -> Result<Coverage, String> {
        if let Some((_, cause)) = self.failures.lock().iter().find(|(it, _)| *it == call.exactly())
        {
            return Err(cause.clone());
        }
        let nothing = || Scope { work_trees: judged.workspace.roots.clone(), ..Scope::default() };
        Ok(self
            .store
            .coverage(scope::unconfined(call, judged, &self.temp_dirs).unwrap_or_else(nothing)))
    }

    /// Saves what `call` may destroy. It is `tentative` if its host's prompt has yet to allow it.
    pub(crate) async fn before(
        self: &Arc<Self>,
        call: &Arc<Call>,
        judged: &Judged,
        code: &str,
        tentative: bool,
    ) -> Result<(), Shortfall> {
        let Some(scope) = scope::unconfined(call, judged, &self.temp_dirs) else { return Ok(()) };
        let scope = Scope { tentative, ..scope };
        let store = self.store.clone();
        let labelled = call.clone();
        let code = code.to_owned();
        let taken = off_thread(move || store.begin(scope::label(&labelled, &code), &scope)).await;
        let taken = taken
            .map_err(|bug| bug.to_string())
            .and_then(|it| it.map_err(|cause| cause.to_string()));
        self.note_outcome(call, taken.as_ref().err());
        let snapshot = taken.map_err(Shortfall::Failed)?;

        // A host reports the end of a background command as soon as it has started.
        if !matches!(&call.action, Kind::Shell(shell) if shell.background) {
            self.await_end(call, &snapshot.id, tentative);
        }
        first_gap(snapshot, judged).map_or(Ok(()), |(path, gap)| Err(Shortfall::Gap(path, gap)))
    }

    fn note_outcome(&self, call: &Call, failure: Option<&String>) {
        let mut failures = self.failures.lock();
        failures.retain(|(it, _)| *it != call.exactly());
        if let Some(cause) = failure {
            tracing::warn!("a snapshot has failed: {cause:?}");
            failures.push_front((call.exactly(), cause.clone()));
            failures.truncate(MAX_FAILURES);
        }
    }

    fn await_end(self: &Arc<Self>, call: &Call, record: &str, tentative: bool) {
        let key = first_id(call);
        let mut open = self.open.lock();
        let replaced = open.remove(&key).map(|earlier| earlier.record);
        let prompt_in = Some(call.session.key.clone()).filter(|_| tentative);
        open.insert(
            key.clone(),
            Open { record: record.into(), replaced, prompt_in, taken_at: Instant::now() },
        );
        if tentative {
            tokio::spawn(self.clone().follow(key));
        }
    }

    /// Keeps looking at a call's files, because no host says when its prompt has been answered.
    async fn follow(self: Arc<Self>, key: String) {
        let mut pause = FOLLOW_EVERY;
        let mut last_cost = Duration::ZERO;
        loop {
            sleep(pause).await;
            let is_waiting =
                |open: &&Open| open.prompt_in.is_some() && open.taken_at.elapsed() < FOLLOW_FOR;
            let record = self.open.lock().get(&key).filter(is_waiting).map(|it| it.record.clone());
            let Some(record) = record else { return };
            let store = self.store.clone();
            let started = Instant::now();
            if !matches!(off_thread(move || store.follow(&record)).await, Ok(Ok(()))) {
                return;
            }
            // One look that had to save a file must not delay the next, which confirms it.
            let cost = started.elapsed();
            pause = FOLLOW_EVERY.max(cost.min(last_cost) * FOLLOW_DUTY);
            last_cost = cost;
        }
    }

    /// Notes that none of the session's prompts is waiting any more.
    pub(crate) fn moved_on(&self, session: &SessionKey) {
        for open in self.open.lock().values_mut() {
            open.prompt_in.take_if(|it| it == session);
        }
    }

    /// Drops the snapshot that was just taken for `call`, which will not run on it.
    pub(crate) async fn discard(&self, call: &Call) {
        let Some(open) = self.open.lock().remove(&first_id(call)) else { return };
        let store = self.store.clone();
        if let Ok(Err(cause)) = off_thread(move || store.discard(&open.record)).await {
            tracing::warn!("an unused snapshot cannot be removed: {:?}", cause.to_string());
        }
    }

    /// Notes what the request with this id left behind. Its host may say for how long it ran.
    pub(crate) async fn after(&self, id: &str, ran_for: Option<Duration>) {
        let Some(Open { record, replaced, .. }) = self.open.lock().remove(id) else { return };
        let store = self.store.clone();
        let started = ran_for.and_then(|time| Instant::now().checked_sub(time + REPORT_DELAY));
        let finished = off_thread(move || {
            if let Some(started) = started {
                store.started_at(&record, started)?;
            }
            let has_changes = store.finish(&record)? != Tally::default();
            // With no changes, the person may have answered the host's prompt before the card, and
            // then only the earlier snapshot is from before the command.
            match replaced {
                Some(earlier) if has_changes => store.discard(&earlier),
                _ => Ok(()),
            }
        });
        if let Ok(Err(cause)) = finished.await {
            tracing::warn!("a command's changes were not recorded: {:?}", cause.to_string());
        }
    }

    /// Prunes old snapshots and idle sandbox caches, for as long as the daemon runs.
    pub(crate) async fn keep_pruned(self: Arc<Self>, settings: Arc<Settings>) {
        let mut swept_at: Option<Instant> = None;
        sleep(FIRST_TENDING).await;
        loop {
            let everywhere = swept_at.is_none_or(|time| time.elapsed() > DAY);
            if everywhere {
                swept_at = Some(Instant::now());
                self.open.lock().retain(|_, open| open.taken_at.elapsed() < DAY);
            }
            // A record holds its command, which must not outlast the journal's entry.
            let usual = Retention::default();
            let age =
                settings.current().keep().retention.map_or(usual.age, |age| age.min(usual.age));
            let this = self.clone();
            let _ = off_thread(move || this.prune(Retention { age, ..usual }, everywhere)).await;
            sleep(TEND_EVERY).await;
        }
    }

    fn prune(&self, retention: Retention, everywhere: bool) {
        if let Err(cause) = self.store.tend(retention, everywhere) {
            tracing::warn!("old snapshots cannot be removed: {:?}", cause.to_string());
        }
        if let Err(cause) = approvald_sandbox::prune(&self.state_dir) {
            tracing::warn!("an idle sandbox cache cannot be removed: {cause}");
        }
    }
}

/// Some hosts ask twice about one call, and report its end under the first request.
fn first_id(call: &Call) -> String {
    call.first_request().map_or_else(|| call.request.id.clone(), |first| first.id)
}

/// A path that is at risk and that `snapshot` would not bring back.
fn first_gap(snapshot: Snapshot, judged: &Judged) -> Option<(PathBuf, Gap)> {
    // Our sandbox makes read-only what has no copy. A host's does not.
    let is_exposed = scope::runs_in_hosts_sandbox(judged) && judged.placement.host_stands_in;
    let uncopied = snapshot.inventory.read_only.into_iter();
    let uncopied =
        uncopied.filter(|(_, gap)| is_exposed && matches!(gap, Gap::TooLarge | Gap::Unreadable));
    snapshot.gaps.into_iter().chain(uncopied).next()
}
