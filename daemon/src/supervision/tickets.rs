//! The tickets that have been issued and not yet used. They end with the daemon.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use approvald_base::process::ProcessId;
use approvald_sandbox::{
    SandboxSpec,
    handover::{Offer, Taker},
};

use super::lineage::Lineage;
use crate::{sessions::SessionKey, snapshots::scope::Wanted};

pub(super) const LIFETIME_MILLIS: u64 = 15 * 60 * 1000;
/// A host's own prompt holds its ticket until the person comes back.
pub(super) const PROMPTED_LIFETIME_MILLIS: u64 = 24 * 60 * 60 * 1000;
/// A session that has more loses its oldest.
const MAX_PER_SESSION: usize = 256;

/// The right to run one command in the sandbox, once.
pub(super) struct Ticket {
    pub(super) session: SessionKey,
    /// What its run needs to ask in that session's name.
    pub(super) lineage: Lineage,
    /// The supervisor has to be a descendant of the session's owner. That holds for an agent with
    /// hooks. Other askers may have an editor run the command.
    pub(super) below_owner: bool,
    /// The asker's key for the call.
    pub(super) call: String,
    pub(super) request_id: String,
    /// What to save before it runs.
    pub(super) snapshot: Wanted,
    pub(super) command: String,
    pub(super) spec: SandboxSpec,
    /// For a supervisor that may be unable to use a socket.
    pub(super) offer: Option<Offer>,
    /// When it ends, on the clock that nobody can set.
    pub(super) ends_at: u64,
}

/// What a supervisor presents.
pub(super) struct Claim<'a> {
    pub(super) ticket: &'a str,
    pub(super) command: &'a str,
    pub(super) cwd: &'a Path,
    /// The processes above the supervisor.
    pub(super) ancestors: &'a [ProcessId],
}

impl Ticket {
    fn is_valid(&self, now: u64) -> bool {
        let owner = self.session.owner;
        now < self.ends_at && (!owner.is_known() || owner.is_alive())
    }

    fn admits(&self, claim: &Claim) -> bool {
        let owner = self.session.owner;
        let in_session = !self.below_owner || !owner.is_known() || claim.ancestors.contains(&owner);
        in_session && self.command == claim.command && self.spec.cwd == claim.cwd
    }
}

#[derive(Default)]
pub(super) struct Tickets {
    open: HashMap<String, Ticket>,
    /// Those of each session, oldest first. Some may have ended.
    by_session: HashMap<SessionKey, Vec<String>>,
}

impl Tickets {
    pub(super) fn insert(&mut self, name: String, ticket: Ticket) {
        let names = self.by_session.entry(ticket.session.clone()).or_default();
        names.retain(|name| self.open.contains_key(name));
        if names.len() >= MAX_PER_SESSION {
            self.open.remove(&names.remove(0));
        }
        names.push(name.clone());
        self.open.insert(name, ticket);
    }

    /// The directory that a ticket is for, as its request spelt it.
    pub(super) fn directory(&self, name: &str) -> Option<PathBuf> {
        Some(self.open.get(name)?.spec.cwd.clone())
    }

    /// Uses up a ticket. A claim that does not fit leaves it to its rightful holder.
    pub(super) fn take(&mut self, claim: &Claim, now: u64) -> Option<Ticket> {
        let ticket = self.open.get(claim.ticket)?;
        if ticket.is_valid(now) && ticket.admits(claim) {
            return self.open.remove(claim.ticket);
        }
        None
    }

    /// Uses up the tickets whose pipes a supervisor has opened. `None` stands for one that is no
    /// longer valid.
    pub(super) fn take_offered(&mut self, now: u64) -> Vec<(Option<Ticket>, Taker)> {
        let waiting: Vec<(String, Taker)> = self
            .open
            .iter()
            .filter_map(|(name, ticket)| Some((name.clone(), ticket.offer.as_ref()?.taker()?)))
            .collect();
        let mut take = |name: &str| self.open.remove(name).filter(|ticket| ticket.is_valid(now));
        waiting.into_iter().map(|(name, taker)| (take(&name), taker)).collect()
    }

    /// Ends the tickets for one call of a session.
    pub(super) fn revoke_call(&mut self, session: &SessionKey, call: &str) {
        for name in self.by_session.get(session).into_iter().flatten() {
            if self.open.get(name).is_some_and(|ticket| ticket.call == call) {
                self.open.remove(name);
            }
        }
    }

    pub(super) fn revoke_session(&mut self, session: &SessionKey) {
        for name in self.by_session.remove(session).unwrap_or_default() {
            self.open.remove(&name);
        }
    }

    /// Forgets the tickets that can no longer be used.
    pub(super) fn sweep(&mut self, now: u64) {
        self.open.retain(|_, ticket| ticket.is_valid(now));
        self.by_session.retain(|_, names| names.iter().any(|name| self.open.contains_key(name)));
    }
}

#[cfg(test)]
mod tests {
    use approvald_base::process::Process;

    use super::*;

    const NOW: u64 = 1_000;

    fn session(id: &str) -> SessionKey {
        SessionKey { id: id.into(), owner: Process::current().unwrap().id }
    }

    fn ticket(session: SessionKey) -> Ticket {
        Ticket {
            session,
            lineage: Lineage::default(),
            below_owner: true,
            call: "call".into(),
            request_id: "request".into(),
            snapshot: Wanted::default(),
            command: "make".into(),
            spec: SandboxSpec { cwd: "/w".into(), ..SandboxSpec::default() },
            offer: None,
            ends_at: NOW + LIFETIME_MILLIS,
        }
    }

    /// A table with the ticket `t`, and the ancestors that its supervisor has.
    fn issued() -> (Tickets, [ProcessId; 1]) {
        let mut tickets = Tickets::default();
        tickets.insert("t".into(), ticket(session("s")));
        (tickets, [session("s").owner])
    }

    fn claim(ancestors: &[ProcessId]) -> Claim<'_> {
        Claim { ticket: "t", command: "make", cwd: Path::new("/w"), ancestors }
    }

    #[test]
    fn a_ticket_works_once() {
        let (mut tickets, above) = issued();
        assert!(tickets.take(&claim(&above), NOW).is_some());
        assert!(tickets.take(&claim(&above), NOW).is_none());
    }

    #[test]
    fn a_made_up_or_altered_claim_gets_nothing_and_spoils_nothing() {
        let (mut tickets, above) = issued();
        for wrong in [
            Claim { ticket: "u", ..claim(&above) },
            Claim { ticket: "", ..claim(&above) },
            Claim { command: "make install", ..claim(&above) },
            Claim { cwd: Path::new("/w/sub"), ..claim(&above) },
            claim(&[]),
        ] {
            assert!(tickets.take(&wrong, NOW).is_none());
        }
        assert!(tickets.take(&claim(&above), NOW).is_some());
    }

    #[test]
    fn an_asker_without_hooks_may_have_the_command_run_elsewhere() {
        let mut tickets = Tickets::default();
        tickets.insert("t".into(), Ticket { below_owner: false, ..ticket(session("s")) });
        assert!(tickets.take(&claim(&[]), NOW).is_some());
    }

    #[test]
    fn a_ticket_expires_after_fifteen_minutes() {
        let (mut tickets, above) = issued();
        assert!(tickets.take(&claim(&above), NOW + 15 * 60_000).is_none());
        assert!(tickets.take(&claim(&above), NOW + 15 * 60_000 - 1).is_some());
    }

    #[test]
    fn a_ticket_ends_with_its_sessions_owner() {
        let gone = ProcessId { start: 0, ..session("s").owner };
        let mut tickets = Tickets::default();
        tickets.insert("t".into(), ticket(SessionKey { owner: gone, ..session("s") }));
        assert!(tickets.take(&claim(&[gone]), NOW).is_none());
        tickets.sweep(NOW);
        assert!(tickets.open.is_empty() && tickets.by_session.is_empty());
    }

    #[test]
    fn only_its_own_calls_refusal_or_its_own_sessions_end_revokes_a_ticket() {
        let (mut tickets, above) = issued();
        tickets.revoke_call(&session("s"), "another call");
        tickets.revoke_call(&session("another"), "call");
        tickets.revoke_session(&session("another"));
        assert!(tickets.take(&claim(&above), NOW).is_some());

        let (mut refused, mut ended) = (issued().0, issued().0);
        refused.revoke_call(&session("s"), "call");
        ended.revoke_session(&session("s"));
        assert!(refused.take(&claim(&above), NOW).is_none());
        assert!(ended.take(&claim(&above), NOW).is_none());
    }

    #[test]
    fn a_session_that_floods_loses_only_its_own_oldest_tickets() {
        let (mut tickets, above) = issued();
        for number in 0..2 * MAX_PER_SESSION {
            tickets.insert(number.to_string(), ticket(session("flood")));
        }
        assert_eq!(tickets.open.len(), MAX_PER_SESSION + 1);
        assert!(tickets.take(&claim(&above), NOW).is_some());
    }
}
