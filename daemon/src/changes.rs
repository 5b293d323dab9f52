//! Changes to the gate itself. One that tightens it is made at once; one that loosens it is a card.

use std::sync::Arc;

use approvald_policy::Mode;
use approvald_proto::{
    Card, CardKind, Change, Channel, Decision, Device, Entry, Outcome, Owner, Reach, Risk, Role,
    Verdict, change,
};
use approvald_redact::mask;
use tonic::Status;

use crate::{
    Daemon, budgets,
    call::checked_id,
    card::{self, shown},
    channels::hash_passphrase,
    config::{Edit, OwnMode},
    desk::{self, Reply, Seat},
    ending::Ending,
    grants, journal,
    judge::mode_from_wire,
    now_millis,
    queue::{Kind, Prompt},
    rpc::Peer,
    sessions::{MAX_ID, SessionKey},
};

type Apply = Box<dyn FnOnce(&Daemon) -> Result<(), String> + Send>;
/// If the change would loosen the gate as it is now: how.
type Loosens = Box<dyn Fn(&Daemon) -> Option<&'static str> + Send + Sync>;

struct Plan {
    /// The change, for the card and the journal.
    what: String,
    loosens: Loosens,
    apply: Apply,
}

pub(crate) async fn propose(
    daemon: &Arc<Daemon>,
    peer: &Peer,
    change: Change,
    reply: &Reply,
) -> Result<Decision, Status> {
    let id = checked_id(change.id)?;
    let plan =
        match change.kind.ok_or_else(|| Status::invalid_argument("the change says nothing"))? {
            change::Kind::Mode(change) => {
                let mode = mode_from_wire(change.mode())
                    .ok_or_else(|| Status::invalid_argument("the change names no mode"))?;
                if change.session.is_empty() {
                    mode_for_all(daemon, mode)?
                } else if change.session.len() > MAX_ID {
                    return Err(Status::invalid_argument("a session's id is at most 200 bytes"));
                } else {
                    mode_for(daemon, peer, &change.session, mode)
                }
            }
            change::Kind::Sandbox(enabled) => sandbox(enabled),
            change::Kind::Passphrase(passphrase) => new_passphrase(daemon, passphrase).await?,
            change::Kind::Pair(device) => pair(daemon, device).await?,
            change::Kind::ExtendBudget(session) => {
                return budgets::extend(daemon, peer, &session, reply).await;
            }
        };
    let loosens = (plan.loosens)(daemon);
    let mut entry = draft(daemon, id, peer, CardKind::PolicyChange, &plan.what, loosens);
    let ending = match (loosens, daemon.channels.admission(peer)) {
        (None, _) => Ending { channel: Channel::Policy, ..Ending::new(Outcome::Allowed, "") },
        (Some(_), Some(channel)) => by_person(peer, channel),
        (Some(_), None) => {
            let asker = peer.found.process;
            let session = SessionKey { owner: asker, ..SessionKey::default() };
            let seat = Seat {
                kind: Kind::PolicyChange,
                session,
                asker,
                prompt: Prompt::None,
                timeout_secs: 0,
                is_remote: false,
            };
            let card = Card {
                offers: vec![grants::once("Allow", "this change")],
                ..card::of_entry(&entry)
            };
            match desk::raise(daemon, &mut entry, seat, async { Ok(card) }).await? {
                Ok(mut waiting) => {
                    reply.queued(&waiting.card).await;
                    Ending::of_exit(waiting.exit(daemon, reply).await)
                }
                Err(ending) => ending,
            }
        }
    };
    // What needed no card may need one after another change that was made while it was recorded.
    let apply = || {
        if loosens.is_none() && (plan.loosens)(daemon).is_some() {
            return Err("another change got there first; try again".into());
        }
        (plan.apply)(daemon)
    };
    let recorded = journal::record(daemon, entry, ending, Vec::new(), apply).await;
    daemon.config();
    daemon.gate.send_replace(());
    recorded.followed.map(|()| recorded.decision).map_err(Status::failed_precondition)
}

/// The ending of a change that an admitted connection makes itself.
pub(crate) fn by_person(peer: &Peer, channel: Channel) -> Ending {
    Ending { channel, by: peer.describe(), reach: Reach::Once, ..Ending::new(Outcome::Allowed, "") }
}

/// The entry of a change or a check-in.
pub(crate) fn draft(
    daemon: &Daemon,
    id: String,
    peer: &Peer,
    kind: CardKind,
    what: &str,
    why: Option<&str>,
) -> Entry {
    let digest =
        daemon.store.salted_hash(format!("{id} {:?} {what}", peer.found.process).as_bytes());
    Entry {
        id,
        code: journal::new_code(),
        kind: kind.into(),
        asked_at: now_millis(),
        agent: shown(&peer.found.name),
        tool: if kind == CardKind::Budget { "budget" } else { "settings" }.into(),
        input: mask(what).into(),
        verdict: if why.is_some() { Verdict::Ask } else { Verdict::Allow }.into(),
        risk: if why.is_some() { Risk::High } else { Risk::Low }.into(),
        reasons: why.into_iter().map(Into::into).collect(),
        digest: hex::encode(&digest[..16]),
        ..Entry::default()
    }
}

fn loosening(from: Mode, to: Mode) -> Option<&'static str> {
    (to > from).then_some(match to {
        Mode::Always => "Every command would run unconfined with no card, irrecoverable ones too.",
        Mode::Trust => "What now asks would run with no card, except the irrecoverable.",
        _ => "More would run with no card than does now.",
    })
}

fn mode_for_all(daemon: &Daemon, mode: Mode) -> Result<Plan, Status> {
    if daemon.config().mode_is_overridden {
        return Err(Status::failed_precondition(
            "APPROVALD_APPROVAL_MODE sets the mode in the daemon's environment; restart it without",
        ));
    }
    let edits = [Some(Edit::Mode(mode)), (mode == Mode::Always).then_some(Edit::Sandbox(false))];
    let apply = move |daemon: &Daemon| {
        // Whoever tightens the mode for all means the sessions that had a looser one too.
        for session in daemon.sessions.list() {
            session.state.lock().mode.take_if(|own| own.mode > mode);
        }
        Edit::apply(&daemon.home.config_file(), edits.into_iter().flatten())
    };
    Ok(Plan {
        what: format!("Set the mode to {mode} for all sessions"),
        loosens: Box::new(move |daemon| loosening(daemon.config().mode, mode)),
        apply: Box::new(apply),
    })
}

/// A session that has not made a call yet is taken to be that of the caller's parent.
fn mode_for(daemon: &Daemon, peer: &Peer, id: &str, mode: Mode) -> Plan {
    let mut sessions = daemon.sessions.list();
    sessions.retain(|session| *session.key.id == *id);
    if sessions.is_empty() {
        sessions.push(
            daemon
                .sessions
                .get_or_start(SessionKey { id: id.into(), owner: peer.owner(Owner::Parent) }),
        );
    }
    let affected = sessions.clone();
    let loosens = move |daemon: &Daemon| {
        let config = daemon.config();
        let modes = affected.iter().map(|session| config.mode_of(session.state.lock().mode));
        loosening(modes.min().unwrap_or(Mode::Recommend), mode)
    };
    let apply = move |daemon: &Daemon| {
        let own = OwnMode { mode, beside: daemon.config().mode };
        sessions.iter().for_each(|session| session.state.lock().mode = Some(own));
        Ok(())
    };
    Plan {
        what: format!("Set the mode to {mode} for session {}", shown(id)),
        loosens: Box::new(loosens),
        apply: Box::new(apply),
    }
}

fn sandbox(enabled: bool) -> Plan {
    let loosens = move |daemon: &Daemon| {
        let config = daemon.config();
        if enabled || !config.sandbox {
            None
        } else if config.is_demoted && config.mode_is_overridden {
            loosening(config.mode, Mode::Always)
        } else {
            Some("Tests, builds and scripts that are let through would run with your full rights.")
        }
    };
    let apply = move |daemon: &Daemon| {
        for session in daemon.sessions.list().iter().filter(|_| enabled) {
            if let Some(own) = &mut session.state.lock().mode
                && own.mode == Mode::Always
            {
                own.mode = Mode::Auto;
            }
        }
        // An `always` that the sandbox holds down must not come back when the sandbox goes.
        let config = daemon.config();
        let demote = (config.is_demoted || (enabled && config.mode == Mode::Always))
            && !config.mode_is_overridden;
        let edits = [Some(Edit::Sandbox(enabled)), demote.then_some(Edit::Mode(Mode::Auto))];
        Edit::apply(&daemon.home.config_file(), edits.into_iter().flatten())
    };
    Plan {
        what: format!("Turn the sandbox {}", if enabled { "on" } else { "off" }),
        loosens: Box::new(loosens),
        apply: Box::new(apply),
    }
}

/// A new channel loosens the gate unless it is the first.
async fn unless_first(daemon: &Daemon, why: &'static str) -> Loosens {
    let has_desktop = daemon.channels.may_have_desktop().await;
    Box::new(move |Daemon { channels, .. }| {
        (has_desktop || channels.has_passphrase() || channels.approvers() > 0).then_some(why)
    })
}

async fn new_passphrase(daemon: &Daemon, passphrase: String) -> Result<Plan, Status> {
    let hash = hash_passphrase(passphrase).await?;
    Ok(Plan {
        what: "Set a new passphrase".into(),
        loosens: unless_first(
            daemon,
            "Whoever knows it can allow any card. Allow this only if you have just typed it.",
        )
        .await,
        apply: Box::new(move |daemon| daemon.channels.set_passphrase(hash)),
    })
}

async fn pair(daemon: &Daemon, device: Device) -> Result<Plan, Status> {
    if device.role() == Role::Unspecified
        || device.name.is_empty()
        || prost::Message::encoded_len(&device) > 4096
    {
        return Err(Status::invalid_argument(
            "a device has a role and a name, and takes at most 4 KiB",
        ));
    }
    let why = match device.role() {
        Role::Approver => {
            "That device could allow any card on this machine. Compare the safety number on both."
        }
        _ => "That machine could put cards in this queue. Compare the safety number on both.",
    };
    Ok(Plan {
        what: format!(
            "Pair with {} through {}\nSafety number {}",
            shown(&device.name),
            shown(&device.relay),
            shown(&device.safety_number)
        ),
        loosens: unless_first(daemon, why).await,
        apply: Box::new(move |daemon| {
            daemon.channels.pair(Device { paired_at: now_millis(), ..device })
        }),
    })
}
