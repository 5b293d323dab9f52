//! Changes to approvald's own settings. One that tightens them is made at once, and one that
//! loosens them is a card.

mod allowance;
mod proposal;

use std::sync::Arc;

use approvald_base::clock::now_millis;
use approvald_policy::Mode;
use approvald_proto::{
    Card, CardKind, Change, Channel, Decision, Device, Entry, ModeChange, Outcome, Owner, Role,
    change,
};
use prost::Message;

use self::{allowance::Allowance, proposal::Proposal};
use crate::{
    budgets::Budgets,
    call::checked_id,
    cards,
    channels::{Channels, hash_passphrase},
    config::{Edit, OwnMode, Settings},
    error::{Error, Result},
    grants,
    installation::Installation,
    journal::{Journal, draft},
    peer::Peer,
    queue::{CardRequest, Kind, Queue, Raised},
    reply::Reply,
    resolution::Resolution,
    sessions::{MAX_ID, SessionKey, Sessions},
    wire,
};

const MAX_DEVICE_BYTES: usize = 4096;

pub(crate) struct Changes {
    pub(crate) installation: Arc<Installation>,
    pub(crate) settings: Arc<Settings>,
    pub(crate) sessions: Arc<Sessions>,
    pub(crate) channels: Arc<Channels>,
    pub(crate) queue: Arc<Queue>,
    pub(crate) journal: Arc<Journal>,
    pub(crate) budgets: Arc<Budgets>,
    /// Held while one is made, so that none is checked against settings that are being changed.
    pub(crate) applying: tokio::sync::Mutex<()>,
}

impl Changes {
    pub(crate) async fn propose(
        &self,
        peer: &Peer,
        change: Change,
        reply: &Reply,
    ) -> Result<Decision> {
        let id = checked_id(change.id)?;
        self.settings.refresh().await?;
        let proposal = match change.kind.ok_or_else(|| Error::invalid("the change says nothing"))? {
            change::Kind::Mode(change) => self.of_mode(peer, &change)?,
            change::Kind::Sandbox(enabled) => Proposal::Sandbox { enabled },
            change::Kind::Passphrase(passphrase) => Proposal::Passphrase {
                hash: hash_passphrase(passphrase).await?,
                has_desktop: self.channels.may_have_desktop().await,
            },
            change::Kind::Allow(asked) => {
                Proposal::Allow(Allowance::check(asked, &self.installation, &self.sessions).await?)
            }
            change::Kind::Pair(device) => self.of_pairing(device).await?,
            change::Kind::ExtendBudget(session) => {
                let admitted_as = self.channels.admission(peer);
                return self.budgets.extend(&session, peer, admitted_as, reply).await;
            }
        };

        let loosens = proposal.loosens(&self.settings.current(), &self.channels);
        let (store, what) = (&self.journal.store, proposal.describe());
        let entry = draft::of_change(store, id, peer, CardKind::PolicyChange, &what, loosens);
        let resolution = match (loosens, self.channels.admission(peer)) {
            (None, _) => Resolution::new(Outcome::Allowed, Channel::Policy),
            (Some(_), Some(channel)) => Resolution::by_person(peer, channel),
            (Some(_), None) => self.ask(peer, &entry, reply).await?,
        };

        let resolution = self.queue.rejoin(&entry, resolution);
        let mut recorded = self.journal.record(entry, resolution, || None).await;
        recorded.if_allowed(self.apply(proposal, loosens.is_some())).await;
        let failure = recorded.failure();
        let decision = recorded.announce();
        failure.map_or(Ok(decision), Err)
    }

    fn of_mode(&self, peer: &Peer, change: &ModeChange) -> Result<Proposal> {
        let mode = wire::to_mode(change.mode());
        let mode = mode.ok_or_else(|| Error::invalid("the change names no mode"))?;
        let id = &change.session;
        if id.len() > MAX_ID {
            return Err(Error::invalid("a session's id is at most 200 bytes"));
        }
        if id.is_empty() {
            if self.settings.current().mode_is_overridden {
                return Err(Error::failed(
                    "APPROVALD_APPROVAL_MODE sets the mode in the daemon's environment; restart it \
                     without",
                ));
            }
            return Ok(Proposal::Mode(mode));
        }
        let mut sessions = self.sessions.list();
        sessions.retain(|session| *session.key.id == **id);
        if sessions.is_empty() {
            // A session that has not made a call yet is taken to be that of the caller's parent.
            let key = SessionKey { id: id.as_str().into(), owner: peer.owner(Owner::Parent) };
            sessions.push(self.sessions.get_or_start(key));
        }
        Ok(Proposal::SessionMode { id: id.clone(), sessions, mode })
    }

    async fn of_pairing(&self, device: Device) -> Result<Proposal> {
        let is_named = device.role() != Role::Unspecified && !device.name.is_empty();
        if !is_named || device.encoded_len() > MAX_DEVICE_BYTES {
            return Err(Error::invalid("a device has a role and a name, and takes at most 4 KiB"));
        }
        if device.phone.is_some() && device.role() != Role::Approver {
            return Err(Error::invalid("a phone can only be an approver"));
        }
        Ok(Proposal::Pairing {
            device: device.into(),
            has_desktop: self.channels.may_have_desktop().await,
        })
    }

    async fn ask(&self, peer: &Peer, entry: &Entry, reply: &Reply) -> Result<Resolution> {
        let session = SessionKey { owner: peer.process.id, ..SessionKey::default() };
        let request = CardRequest::new(Kind::PolicyChange, session, peer.process.id);
        let offers = vec![grants::once("Allow", "this change")];
        let card = Card { offers, ..cards::of_entry(entry) };
        match self.queue.raise(entry, request, async { Ok(card) }).await? {
            Raised::Resolved(resolution) => Ok(resolution),
            Raised::Waiting(mut waiting) => {
                reply.queued(&waiting.card).await;
                Ok(Resolution::from(waiting.exit_for(reply).await).of_card(&waiting.card))
            }
        }
    }

    async fn apply(&self, proposal: Proposal, person_agreed: bool) -> Result<()> {
        let _applying = self.applying.lock().await;
        let config = self.settings.refresh().await?;
        // What needed no card may need one after another change that was made in the meantime.
        if !person_agreed && proposal.loosens(&config, &self.channels).is_some() {
            return Err(Error::failed("another change got there first; try again"));
        }
        match proposal {
            Proposal::Mode(mode) => self.set_mode(mode).await?,
            Proposal::SessionMode { sessions, mode, .. } => {
                for session in sessions {
                    session.state.lock().mode = Some(OwnMode { mode, config_mode: config.mode });
                }
            }
            Proposal::Sandbox { enabled } => self.set_sandbox(enabled).await?,
            Proposal::Allow(allowance) => allowance.give(&self.settings).await?,
            Proposal::Passphrase { hash, .. } => self.channels.set_passphrase(hash)?,
            Proposal::Pairing { device, .. } => {
                self.channels.pair(Device { paired_at: now_millis(), ..*device })?;
            }
        }
        self.settings.announce_policy_change();
        Ok(())
    }

    async fn set_mode(&self, mode: Mode) -> Result<()> {
        // Whoever tightens the mode for all means the sessions that had a looser one too.
        for session in self.sessions.list() {
            session.state.lock().mode.take_if(|own| own.mode > mode);
        }
        let mut edits = vec![Edit::Mode(mode)];
        if mode == Mode::Always {
            edits.push(Edit::Sandbox(false));
        }
        self.settings.edit(edits).await
    }

    async fn set_sandbox(&self, enabled: bool) -> Result<()> {
        for session in self.sessions.list() {
            if let Some(own) = &mut session.state.lock().mode
                && enabled
                && own.mode == Mode::Always
            {
                own.mode = Mode::Auto;
            }
        }
        // With the sandbox on, mode `always` acts as `auto`. The file is made to say `auto`, or
        // turning the sandbox off later would bring `always` back unasked.
        let config = self.settings.current();
        let says_always = config.is_demoted || (enabled && config.mode == Mode::Always);
        let mut edits = vec![Edit::Sandbox(enabled)];
        if says_always && !config.mode_is_overridden {
            edits.push(Edit::Mode(Mode::Auto));
        }
        self.settings.edit(edits).await
    }
}
