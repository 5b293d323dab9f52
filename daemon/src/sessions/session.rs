//! One agent run.

use std::{
    collections::{HashSet, VecDeque},
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use approvald_base::{process::ProcessId, stamp::Stamp};
use approvald_policy::Permission;
use approvald_policy::{Need, Workspace};
use approvald_proto::Channel;
use parking_lot::Mutex;

use super::grants::{ExactCall, SessionGrants};
use crate::{config::OwnMode, workers::Worker};

const CALLS_REMEMBERED: usize = 64;
/// A workspace is looked for again after this time, and as soon as a work tree comes or goes.
const WORKSPACE_FRESH: Duration = Duration::from_millis(500);

/// An empty id stands for the commands of one process that names no session.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct SessionKey {
    pub(crate) id: Arc<str>,
    pub(crate) owner: ProcessId,
}

pub(crate) struct Session {
    pub(crate) key: SessionKey,
    pub(crate) state: Mutex<State>,
    /// Runs whatever looks at the files of its calls.
    pub(crate) worker: Worker,
    /// Held while one of its large calls is masked or explained.
    pub(crate) large_turn: tokio::sync::Mutex<()>,
}

#[derive(Default)]
pub(crate) struct State {
    pub(crate) agent: String,
    pub(crate) mode: Option<OwnMode>,
    pub(crate) grants: SessionGrants,
    pub(crate) active_at: i64,
    /// Its calls come from an agent's hook.
    pub(super) is_hooked: bool,
    pub(super) start_dir: Option<PathBuf>,
    workspace: Option<SeenWorkspace>,
    /// What commands have wanted while nobody was there to answer, by their fingerprints. The
    /// newest comes first.
    unanswered: VecDeque<([u8; 32], Need)>,
    /// The secret files and variables that commands are to do without, by the person's answer.
    pub(crate) declined: HashSet<Need>,
    /// Newest first.
    running: VecDeque<Running>,
}

/// A call that was let through, and has not been reported finished.
#[derive(Clone)]
pub(crate) struct Running {
    pub(crate) key: String,
    pub(crate) id: String,
    pub(crate) code: String,
    pub(crate) seq: u64,
    pub(crate) call: ExactCall,
    /// The person or grant that allowed it, until a second request for the same call has used that.
    pub(crate) allowed_by: Option<Channel>,
    /// If it was left to the host's own prompt: the permissions that would have covered it.
    pub(crate) left_to_host: Option<Vec<Permission>>,
}

#[derive(Clone)]
struct SeenWorkspace {
    workspace: Arc<Workspace>,
    at: Instant,
    work_trees: Option<Stamp>,
}

impl SeenWorkspace {
    fn new(workspace: Arc<Workspace>) -> Self {
        Self { work_trees: Self::stamp(&workspace), at: Instant::now(), workspace }
    }

    fn is_fresh(&self) -> bool {
        self.at.elapsed() < WORKSPACE_FRESH && Self::stamp(&self.workspace) == self.work_trees
    }

    /// The stamp of git's list of work trees.
    fn stamp(workspace: &Workspace) -> Option<Stamp> {
        Stamp::of(&workspace.git_dirs.last()?.join("worktrees"))
    }
}

impl Session {
    pub(super) fn new(key: SessionKey) -> Self {
        Self {
            key,
            state: Mutex::default(),
            worker: Worker::default(),
            large_turn: Default::default(),
        }
    }

    pub(crate) fn is_named(&self) -> bool {
        !self.key.id.is_empty()
    }

    /// Whether its calls come from an agent's hook.
    pub(crate) fn is_hooked(&self) -> bool {
        self.state.lock().is_hooked
    }

    /// Whether a grant could be tied to it.
    pub(crate) fn takes_grants(&self) -> bool {
        self.is_named() && self.key.owner.is_known()
    }

    /// The workspace of a call in `cwd`. It looks at files, so call it on the [`Self::worker`].
    pub(crate) fn workspace(&self, cwd: &Path, user_home: &Path) -> Arc<Workspace> {
        let (start, seen) = {
            let mut state = self.state.lock();
            if !self.is_named() && state.start_dir.as_deref() != Some(cwd) {
                state.start_dir = None;
                state.workspace = None;
            }
            (state.start_dir.get_or_insert_with(|| cwd.into()).clone(), state.workspace.clone())
        };
        if let Some(seen) = seen.filter(SeenWorkspace::is_fresh) {
            return seen.workspace;
        }
        let workspace = Arc::new(approvald_git::workspace(&start, user_home));
        let seen = SeenWorkspace::new(workspace.clone());
        let mut state = self.state.lock();
        if state.start_dir == Some(start) {
            state.workspace = Some(seen);
        }
        workspace
    }

    pub(crate) fn start_dir(&self) -> Option<PathBuf> {
        self.state.lock().start_dir.clone()
    }

    /// The workspace as it was last seen.
    pub(crate) fn last_workspace(&self) -> Arc<Workspace> {
        self.state.lock().workspace.as_ref().map(|seen| seen.workspace.clone()).unwrap_or_default()
    }

    /// The workspace's root, or else where the session started.
    pub(crate) fn project(&self) -> String {
        let state = self.state.lock();
        let root = state.workspace.as_ref().and_then(|seen| seen.workspace.root());
        root.or(state.start_dir.as_deref())
            .map(|path| path.to_string_lossy().into())
            .unwrap_or_default()
    }
}

impl State {
    /// Has the command with this fingerprint ask for `need` before it next starts.
    pub(crate) fn foresee(&mut self, command: [u8; 32], need: Need) {
        let entry = (command, need);
        self.unanswered.retain(|known| *known != entry);
        self.unanswered.truncate(CALLS_REMEMBERED - 1);
        self.unanswered.push_front(entry);
    }

    pub(crate) fn foreseen(&self, command: &[u8; 32]) -> Vec<Need> {
        let own = self.unanswered.iter().filter(|(fingerprint, _)| fingerprint == command);
        own.rev().map(|(_, need)| need.clone()).collect()
    }

    pub(crate) fn started(&mut self, call: Running) {
        self.running.truncate(CALLS_REMEMBERED - 1);
        self.running.push_front(call);
    }

    pub(crate) fn running(&mut self, key: &str) -> Option<&mut Running> {
        self.running.iter_mut().find(|call| call.key == key)
    }

    pub(crate) fn finished(&mut self, key: &str) -> Option<Running> {
        self.running.remove(self.running.iter().position(|call| call.key == key)?)
    }
}
