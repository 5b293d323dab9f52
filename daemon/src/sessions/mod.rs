//! The live agent runs. A session is an id and an owner process together, so a process that only
//! knows the id gets none of its grants, nor its mode.

mod caller;
mod grants;
mod handover;
mod session;

use std::{collections::HashMap, path::Path, sync::Arc};

use approvald_base::clock::now_millis;
use approvald_proto::{self as pb, Owner};
use parking_lot::Mutex;

use self::grants::SessionGrants;
pub(crate) use self::{
    caller::Caller,
    grants::{ExactCall, TimedGrant},
    session::{Running, Session, SessionKey},
};
use crate::{
    error::{Error, Result},
    peer::Peer,
};

pub(crate) const MAX_ID: usize = 200;
pub(crate) const MAX_PATH: usize = 4096;
/// How long a session is kept whose owner the kernel cannot name.
const UNOWNED_MILLIS: i64 = 3_600_000;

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
    ) -> Result<Arc<Session>> {
        let unnamed = pb::Session::default();
        let named = named.unwrap_or(&unnamed);
        if named.id.len().max(named.agent.len()) > MAX_ID {
            return Err(Error::invalid(
                "a session's id and its agent's name are at most 200 bytes",
            ));
        }
        if !named.start_dir.is_empty() && !Path::new(&named.start_dir).is_absolute() {
            return Err(Error::invalid("a session's starting directory must be an absolute path"));
        }
        let transcript = named.transcript.as_ref().map_or(0, |file| file.path.len());
        if named.start_dir.len().max(transcript) > MAX_PATH {
            return Err(Error::invalid(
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
            state.agent = peer.process.name.replace("approvalctl", "shell");
        }
        if state.start_dir.is_none() && !named.start_dir.is_empty() {
            state.start_dir = Some(named.start_dir.as_str().into());
        }
        drop(state);
        Ok(session)
    }

    /// The session for which a confined command runs.
    pub(crate) fn resume(&self, caller: &Caller) -> Arc<Session> {
        let session = self.get_or_start(caller.key());
        let mut state = session.state.lock();
        if state.start_dir.is_none() {
            state.agent.clone_from(&caller.agent);
            state.start_dir.clone_from(&caller.start_dir);
        }
        drop(state);
        session
    }

    pub(crate) fn get_or_start(&self, key: SessionKey) -> Arc<Session> {
        let mut table = self.0.lock();
        if table.live.len() >= table.reap_at {
            table.reap();
        }
        let session = table.live.entry(key.clone()).or_insert_with(|| Arc::new(Session::new(key)));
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
        state.mode = None;
        state.grants = SessionGrants::default();
    }

    /// The session of the hooked agent under which `peer` runs.
    fn above(&self, peer: &Peer) -> Option<Arc<Session>> {
        let sessions = self.list();
        let is_hooked = |session: &&Arc<Session>| session.state.lock().is_hooked;
        let owned_by = |owner| {
            sessions.iter().filter(is_hooked).find(|session| session.key.owner == owner).cloned()
        };
        peer.process.ancestors().find_map(|ancestor| owned_by(ancestor.id))
    }
}

impl Table {
    fn reap(&mut self) {
        let mut alive = HashMap::new();
        let now = now_millis();
        self.live.retain(|key, session| match key.owner {
            owner if owner.is_known() => *alive.entry(owner).or_insert_with(|| owner.is_alive()),
            _ => now - session.state.lock().active_at < UNOWNED_MILLIS,
        });
        self.reap_at = 2 * self.live.len() + 32;
    }
}
