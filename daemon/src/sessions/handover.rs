//! Carries the live sessions over an upgrade, which the person did not mean as a restart. Without
//! this a session would lose its grants and, worse, a mode that is stricter than the config's.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use approvald_base::{clock::uptime_millis, file::write_atomically, process::ProcessId};
use approvald_policy::{Mode, Rule};
use approvald_redact::mask;
use serde::{Deserialize, Serialize};

use super::{ExactCall, Session, SessionKey, Sessions, TimedGrant};
use crate::config::OwnMode;

const FILE_NAME: &str = "handover.json";

#[derive(Deserialize, Serialize)]
struct Handed {
    id: String,
    owner: (u32, u64),
    agent: String,
    is_hooked: bool,
    start_dir: Option<PathBuf>,
    /// Its own mode, and the config's when it got that.
    modes: Option<(String, String)>,
    rules: Vec<Rule>,
    timed: Vec<HandedGrant>,
}

#[derive(Deserialize, Serialize)]
struct HandedGrant {
    fingerprint: [u8; 32],
    unconfined: bool,
    deadline: u64,
    covers: String,
}

#[derive(Deserialize, Serialize)]
struct Handover {
    /// In [`uptime_millis`]. After a reboot a process id and its start time could come again.
    written: u64,
    sessions: Vec<Handed>,
}

impl Sessions {
    /// Leaves the live sessions in `state_dir`, for the next daemon.
    pub(crate) fn hand_over(&self, state_dir: &Path) -> io::Result<()> {
        let sessions = self.list().iter().map(|session| Handed::of(session)).collect();
        let handover = Handover { written: uptime_millis(), sessions };
        write_atomically(&state_dir.join(FILE_NAME), &serde_json::to_vec(&handover)?)
    }

    /// Takes up the sessions that the last daemon left, if it did and they still run. That works once.
    pub(crate) fn take_over(&self, state_dir: &Path) -> io::Result<()> {
        let path = state_dir.join(FILE_NAME);
        let json = match fs::read(&path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(()),
            read => read?,
        };
        fs::remove_file(&path)?;
        let handover: Handover = serde_json::from_slice(&json)?;
        if handover.written > uptime_millis() {
            return Ok(());
        }
        for handed in handover.sessions {
            let (pid, start) = handed.owner;
            let owner = ProcessId { pid, start };
            if owner.is_alive() {
                let key = SessionKey { id: handed.id.as_str().into(), owner };
                handed.restore(&self.get_or_start(key));
            }
        }
        Ok(())
    }
}

impl Handed {
    fn of(session: &Session) -> Self {
        let mut state = session.state.lock();
        let timed = state.grants.timed().iter().map(|grant| HandedGrant {
            fingerprint: grant.call.fingerprint,
            unconfined: grant.call.unconfined,
            deadline: grant.deadline,
            covers: mask(&grant.covers).into(),
        });
        Self {
            timed: timed.collect(),
            id: session.key.id.to_string(),
            owner: (session.key.owner.pid, session.key.owner.start),
            agent: state.agent.clone(),
            is_hooked: state.is_hooked,
            start_dir: state.start_dir.clone(),
            modes: state.mode.map(|own| (own.mode.name().into(), own.config_mode.name().into())),
            rules: state.grants.rules.clone(),
        }
    }

    fn restore(self, session: &Session) {
        let mode = |name: &str| Mode::from_name(name).unwrap_or(Mode::Recommend);
        let mut state = session.state.lock();
        state.agent = self.agent;
        state.is_hooked = self.is_hooked;
        state.start_dir = self.start_dir;
        state.mode = self
            .modes
            .map(|(own, config)| OwnMode { mode: mode(&own), config_mode: mode(&config) });
        state.grants.rules = self.rules;
        state.grants.timed().extend(self.timed.into_iter().map(|grant| TimedGrant {
            call: ExactCall { fingerprint: grant.fingerprint, unconfined: grant.unconfined },
            deadline: grant.deadline,
            covers: grant.covers,
        }));
    }
}
