//! The person's side: the queue, and the daemon's own state.

use std::{
    io,
    os::{fd::AsFd, unix::net::UnixStream},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use approvald_proto::{
    AuditEntry, AuditQuery, AuditReport, Budget, Card, CardAnswer, CardName, Change, Device, Done,
    Entry, Grant, JournalQuery, Name, Presence, Proof, QueueChange, Reach, SessionInfo, Settled,
    Status, WatchRequest, answering_client::AnsweringClient, change, proof,
};
use tonic::{Streaming, transport::Channel};
use zeroize::Zeroizing;

use crate::{
    Error, Home, Launch, Pending, new_id,
    pending::Subject,
    transport::{self, Link},
};

/// One connection to the answer socket, shared by its clones.
///
/// It can look and refuse at once, and allow after [`admit`](Self::admit). When the daemon goes
/// away, calls give [`Error::Disconnected`] until [`reconnect`](Self::reconnect) succeeds.
#[derive(Clone)]
pub struct Answerer {
    link: Arc<Link>,
    passphrase: Arc<Mutex<Option<Zeroizing<String>>>>,
}

/// Messages from the daemon, in order.
pub struct Feed<T>(Streaming<T>);

impl<T> Feed<T> {
    /// The next message, or `None` at the end. Safe to cancel.
    pub async fn next(&mut self) -> Result<Option<T>, Error> {
        Ok(self.0.message().await?)
    }
}

impl Answerer {
    /// Connects to the daemon of `home`, starting it if need be.
    pub async fn connect(home: &Home) -> Result<Self, Error> {
        Ok(Self {
            link: Link::connect(home, home.answer_socket()).await?,
            passphrase: Arc::default(),
        })
    }

    /// Takes up the admitted connection that the daemon gives its own helpers as standard input.
    pub async fn inherited(home: &Home) -> Result<Self, Error> {
        let adopt = || {
            let stream = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
            stream.peer_addr()?;
            stream.set_nonblocking(true)?;
            transport::into_async(stream)
        };
        let stream =
            adopt().map_err(|_| Error::Invalid("only the daemon can start this command".into()))?;
        let link = Link::new(home, home.answer_socket(), transport::channel(stream).await?);
        Ok(Self { link, passphrase: Arc::default() })
    }

    /// Connects again, without starting a daemon. An admission by passphrase is renewed; one by
    /// desktop code is not. Returns whether the new connection is admitted.
    pub async fn reconnect(&self) -> Result<bool, Error> {
        self.link.renew(&self.link.home.clone().launching(Launch::Never), Duration::ZERO).await?;
        let Some(passphrase) = self.passphrase().clone() else { return Ok(false) };
        match self.prove(proof::Kind::Passphrase(passphrase.to_string())).await {
            Err(Error::NotAdmitted(_)) => Ok(false),
            proved => proved.map(|()| true),
        }
    }

    /// Admits this connection by the passphrase, which is kept in memory for `reconnect`.
    pub async fn admit(&self, passphrase: &str) -> Result<(), Error> {
        self.prove(proof::Kind::Passphrase(passphrase.into())).await?;
        *self.passphrase() = Some(Zeroizing::new(passphrase.into()));
        Ok(())
    }

    /// Puts a code on the desktop, for [`admit_by_code`](Self::admit_by_code).
    pub async fn show_admission_code(&self) -> Result<(), Error> {
        self.answering().show_admission_code(Done {}).await?;
        Ok(())
    }

    /// Admits this connection by the code on the desktop.
    pub async fn admit_by_code(&self, code: &str) -> Result<(), Error> {
        self.prove(proof::Kind::DesktopCode(code.into())).await
    }

    /// The waiting cards, oldest first.
    pub async fn cards(&self) -> Result<Vec<Card>, Error> {
        Ok(self.answering().list_cards(Done {}).await?.into_inner().cards)
    }

    /// The missed cards that can still be allowed, oldest first.
    pub async fn missed_cards(&self) -> Result<Vec<Card>, Error> {
        Ok(self.answering().list_missed_cards(Done {}).await?.into_inner().cards)
    }

    /// One waiting or missed card with its details, by id or code.
    pub async fn card(&self, id: &str) -> Result<Card, Error> {
        Ok(self.answering().get_card(CardName { id: id.into() }).await?.into_inner())
    }

    /// The waiting cards, and then every change. `inbox` says that a person is looking.
    pub async fn watch(&self, inbox: bool) -> Result<Feed<QueueChange>, Error> {
        Ok(Feed(self.answering().watch(WatchRequest { inbox }).await?.into_inner()))
    }

    /// Allows the card that was shown. Needs admission.
    pub async fn allow(&self, card: &Card, reach: Reach) -> Result<Settled, Error> {
        self.answer(CardAnswer { reach: reach.into(), ..CardAnswer::to(card) }).await
    }

    /// Denies the card that was shown, with a note for the agent. Needs admission.
    pub async fn deny(&self, card: &Card, note: &str) -> Result<Settled, Error> {
        self.answer(CardAnswer { note: note.into(), ..CardAnswer::to(card) }).await
    }

    /// Sends any answer. Needs admission.
    pub async fn answer(&self, answer: CardAnswer) -> Result<Settled, Error> {
        Ok(self.answering().answer(answer).await?.into_inner())
    }

    /// Refuses a card by id or code, which anyone may do.
    pub async fn refuse(&self, id: &str) -> Result<Settled, Error> {
        Ok(self.answering().refuse(CardName { id: id.into() }).await?.into_inner())
    }

    /// For the daemon's own helpers: says whether this channel can reach the person.
    pub async fn announce(&self, presence: Presence) -> Result<(), Error> {
        self.answering().announce(presence).await?;
        Ok(())
    }

    /// Proposes a change. One that loosens the policy raises a card, unless this connection is
    /// admitted.
    pub fn propose(&self, kind: change::Kind) -> Pending {
        let change = Change { id: new_id(), kind: Some(kind) };
        Pending::new(self.link.clone(), Subject::Change(Box::new(change)))
    }

    /// The daemon at a glance.
    pub async fn status(&self) -> Result<Status, Error> {
        Ok(self.link.control().get_status(Done {}).await?.into_inner())
    }

    /// Tells the daemon to stop.
    pub async fn stop(&self) -> Result<(), Error> {
        self.link.control().stop(Done {}).await?;
        Ok(())
    }

    /// The live sessions.
    pub async fn sessions(&self) -> Result<Vec<SessionInfo>, Error> {
        Ok(self.link.control().list_sessions(Done {}).await?.into_inner().sessions)
    }

    /// The grants in force.
    pub async fn grants(&self) -> Result<Vec<Grant>, Error> {
        Ok(self.link.control().list_grants(Done {}).await?.into_inner().grants)
    }

    /// Ends a grant.
    pub async fn revoke(&self, id: &str) -> Result<(), Error> {
        self.link.control().revoke_grant(Name { name: id.into() }).await?;
        Ok(())
    }

    /// What a session has spent.
    pub async fn budget(&self, session: &str) -> Result<Budget, Error> {
        Ok(self.link.control().get_budget(Name { name: session.into() }).await?.into_inner())
    }

    /// The paired devices.
    pub async fn devices(&self) -> Result<Vec<Device>, Error> {
        Ok(self.link.control().list_devices(Done {}).await?.into_inner().devices)
    }

    /// Ends every pairing with a device.
    pub async fn remove_device(&self, name: &str) -> Result<(), Error> {
        self.link.control().remove_device(Name { name: name.into() }).await?;
        Ok(())
    }

    /// Reads the journal.
    pub async fn journal(&self, query: JournalQuery) -> Result<Feed<Entry>, Error> {
        Ok(Feed(self.link.control().read_journal(query).await?.into_inner()))
    }

    /// Reads the audit timeline.
    pub async fn audit(&self, query: AuditQuery) -> Result<Feed<AuditEntry>, Error> {
        Ok(Feed(self.link.control().read_audit(query).await?.into_inner()))
    }

    /// What damage to the store has taken from the journal and the timeline, in sentences.
    pub async fn losses(&self) -> Result<Vec<String>, Error> {
        Ok(self.link.control().list_losses(Done {}).await?.into_inner().losses)
    }

    /// Checks the audit timeline's hash chain.
    pub async fn verify_audit(&self) -> Result<AuditReport, Error> {
        Ok(self.link.control().verify_audit(Done {}).await?.into_inner())
    }

    async fn prove(&self, kind: proof::Kind) -> Result<(), Error> {
        self.answering().admit(Proof { kind: Some(kind) }).await?;
        Ok(())
    }

    fn passphrase(&self) -> MutexGuard<'_, Option<Zeroizing<String>>> {
        self.passphrase.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn answering(&self) -> AnsweringClient<Channel> {
        AnsweringClient::new(self.link.channel()).max_decoding_message_size(usize::MAX)
    }
}
