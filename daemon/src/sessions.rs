//! The live agent runs. A session is an id and an owner process together, so a process that only
//! knows the id gets none of its grants, nor its mode.

use std::{
    collections::{HashMap, VecDeque},
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use approvald_policy::Workspace;
use approvald_proto::{self as pb, Channel, Owner};
use parking_lot::Mutex;
use tonic::Status;

use crate::{
    call::MAX_PATH, config::OwnMode, grants::SessionGrants, now_millis, os::Process, rpc::Peer,
};

pub(crate) const MAX_ID: usize = 200;
const CALLS_REMEMBERED: usize = 64;
/// A new work tree is seen within this time.
const WORKSPACE_FRESH: Duration = Duration::from_millis(500);
/// How long a session is kept whose owner the kernel cannot name.
const UNOWNED_MILLIS: i64 = 3_600_000;

/// An empty id stands for the commands of one process that names no session.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct SessionKey {
    pub(crate) id: Arc<str>,
    pub(crate) owner: Process,
}

pub(crate) struct Session {
    pub(crate) key: SessionKey,
    pub(crate) state: Mutex<State>,
    turn: tokio::sync::Mutex<()>,
}

#[derive(Default)]
pub(crate) struct State {
    pub(crate) agent: String,
    pub(crate) mode: Option<OwnMode>,
    pub(crate) grants: SessionGrants,
    pub(crate) active_at: i64,
    is_hooked: bool,
    start_dir: Option<PathBuf>,
    workspace: Option<(Instant, Arc<Workspace>)>,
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
    pub(crate) fingerprint: [u8; 32],
    pub(crate) unconfined: bool,
    /// The person or grant that allowed it, until a second request for the same call has used that.
    pub(crate) allowed_by: Option<Channel>,
}

impl Session {
    /// Held for work on a large call. A session gets one thread for those and all sessions a few,
    /// so that a flood of them leaves threads and memory for everyone else.
    pub(crate) async fn turn(&self) -> impl Sized {
        static AT_ONCE: tokio::sync::Semaphore = tokio::sync::Semaphore::const_new(4);
        (self.turn.lock().await, AT_ONCE.acquire().await)
    }

    pub(crate) fn is_named(&self) -> bool {
        !self.key.id.is_empty()
    }

    /// Whether a grant could be tied to it.
    pub(crate) fn takes_grants(&self) -> bool {
        self.is_named() && self.key.owner.is_known()
    }

    /// The workspace of a call in `cwd`.
    pub(crate) fn workspace(&self, cwd: &Path, user_home: &Path) -> Arc<Workspace> {
        let start = {
            let mut state = self.state.lock();
            if !self.is_named() && state.start_dir.as_deref() != Some(cwd) {
                (state.start_dir, state.workspace) = (None, None);
            }
            if let Some((_, workspace)) =
                state.workspace.as_ref().filter(|(found, _)| found.elapsed() < WORKSPACE_FRESH)
            {
                return workspace.clone();
            }
            state.start_dir.get_or_insert_with(|| cwd.into()).clone()
        };
        let workspace = Arc::new(approvald_git::workspace(&start, user_home));
        let mut state = self.state.lock();
        if state.start_dir == Some(start) {
            state.workspace = Some((Instant::now(), workspace.clone()));
        }
        workspace
    }

    /// The workspace's root, or else where the session started.
    pub(crate) fn project(&self) -> String {
        let state = self.state.lock();
        let root = state.workspace.as_ref().and_then(|(_, workspace)| workspace.root());
        root.or(state.start_dir.as_deref())
            .map(|path| path.to_string_lossy().into())
            .unwrap_or_default()
    }
}

impl State {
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

#[derive(Default)]
pub(crate) struct Sessions(Mutex<Table>);

#[derive(Default)]
struct Table {
    live: HashMap<SessionKey, Arc<Session>>,
    /// Dead sessions are cleared out whenever the table has grown to this size.
    reap_at: usize,
}

impl Sessions {
    /// The session that `peer` speaks for. With `joins`, a peer that names none is taken into that
    /// of an agent among its ancestors.
    pub(crate) fn of(
        &self,
        peer: &Peer,
        named: Option<&pb::Session>,
        joins: bool,
    ) -> Result<Arc<Session>, Status> {
        let unnamed = pb::Session::default();
        let named = named.unwrap_or(&unnamed);
        if named.id.len().max(named.agent.len()) > MAX_ID {
            return Err(Status::invalid_argument(
                "a session's id and its agent's name are at most 200 bytes",
            ));
        }
        if !named.start_dir.is_empty() && !Path::new(&named.start_dir).is_absolute() {
            return Err(Status::invalid_argument(
                "a session's starting directory must be an absolute path",
            ));
        }
        let transcript = named.transcript.as_ref().map_or(0, |file| file.path.len());
        if named.start_dir.len().max(transcript) > MAX_PATH {
            return Err(Status::invalid_argument(
                "the paths of a session's directory and transcript are at most 4,096 bytes",
            ));
        }
        if let Some(session) = (joins && named.id.is_empty()).then(|| self.above(peer)).flatten() {
            return Ok(session);
        }
        let owner = if named.id.is_empty() { Owner::Caller } else { named.owner() };
        let session = self
            .get_or_start(SessionKey { id: named.id.as_str().into(), owner: peer.owner(owner) });
        let mut state = session.state.lock();
        state.is_hooked |= owner == Owner::Agent;
        if !named.agent.is_empty() {
            state.agent.clone_from(&named.agent);
        } else if state.agent.is_empty() {
            state.agent = peer.found.name.replace("approvalctl", "shell");
        }
        if state.start_dir.is_none() && !named.start_dir.is_empty() {
            state.start_dir = Some(named.start_dir.as_str().into());
        }
        drop(state);
        Ok(session)
    }

    pub(crate) fn get_or_start(&self, key: SessionKey) -> Arc<Session> {
        let mut table = self.0.lock();
        if table.live.len() >= table.reap_at {
            table.reap();
        }
        let session = table.live.entry(key.clone()).or_insert_with(|| {
            Arc::new(Session { key, state: Mutex::default(), turn: Default::default() })
        });
        session.state.lock().active_at = now_millis();
        session.clone()
    }

    /// The named sessions whose owner is alive, most recently active first.
    pub(crate) fn list(&self) -> Vec<Arc<Session>> {
        let mut table = self.0.lock();
        table.reap();
        let mut sessions: Vec<_> =
            table.live.values().filter(|session| session.is_named()).cloned().collect();
        sessions.sort_by_cached_key(|session| -session.state.lock().active_at);
        sessions
    }

    pub(crate) fn end(&self, session: &Session) {
        self.0.lock().live.remove(&session.key);
        let mut state = session.state.lock();
        (state.mode, state.grants) = Default::default();
    }

    fn above(&self, peer: &Peer) -> Option<Arc<Session>> {
        let sessions = self.list();
        let is_hooked = |session: &&Arc<Session>| session.state.lock().is_hooked;
        let owned_by = |owner| {
            sessions.iter().filter(is_hooked).find(|session| session.key.owner == owner).cloned()
        };
        peer.found.ancestors().find_map(|ancestor| owned_by(ancestor.process))
    }
}

impl Table {
    fn reap(&mut self) {
        let (mut alive, now) = (HashMap::new(), now_millis());
        self.live.retain(|key, session| match key.owner {
            owner if owner.is_known() => *alive.entry(owner).or_insert_with(|| owner.is_alive()),
            _ => now - session.state.lock().active_at < UNOWNED_MILLIS,
        });
        self.reap_at = 2 * self.live.len() + 32;
    }
}
