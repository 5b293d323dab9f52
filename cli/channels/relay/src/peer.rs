//! The encrypted connection to one paired machine.

use std::{future::pending, sync::Arc};

use approvald_sdk::proto::{Device, Role};
use futures_util::{FutureExt, future::BoxFuture};

use crate::{
    Error,
    mailbox::{Client, Reader},
    protocol::{self, Keys, Message, Opened, PublicKeys},
};

/// Reads one box and posts to the other, one message at a time and in order.
pub struct Peer {
    keys: Arc<Keys>,
    theirs: PublicKeys,
    client: Client,
    reader: Reader,
    outgoing: String,
    posting: Option<BoxFuture<'static, Result<(), Error>>>,
    failures: u32,
}

/// The result of a read or a post.
pub enum Traffic {
    /// A read has ended. It gives only what the paired machine signed.
    Read(Result<Vec<Opened>, Error>),
    /// The post has ended.
    Posted(Result<(), Error>),
}

impl Peer {
    pub fn new(device: &Device, keys: Arc<Keys>) -> Result<Self, Error> {
        let theirs = PublicKeys::parse(&device.sealing_key, &device.signing_key)
            .ok_or_else(|| Error::BadPairing(device.name.clone()))?;
        let (incoming, outgoing) = match device.role() {
            Role::Approver => (&device.to_requester, device.to_approver.clone()),
            _ => (&device.to_approver, device.to_requester.clone()),
        };
        let client = Client::new(device.relay.parse()?)?;
        Ok(Self {
            keys,
            theirs,
            reader: client.follow(incoming),
            client,
            outgoing,
            posting: None,
            failures: 0,
        })
    }

    pub fn seal(&self, message: &Message) -> Result<String, Error> {
        protocol::seal(message, &self.keys, &self.theirs)
    }

    /// Whether the last post has ended.
    pub fn is_free(&self) -> bool {
        self.posting.is_none()
    }

    /// Starts a post, which [`traffic`](Self::traffic) carries through.
    pub fn post(&mut self, sealed: Result<String, Error>) {
        let (client, outgoing, failures) =
            (self.client.clone(), self.outgoing.clone(), self.failures);
        let posting = async move {
            Client::back_off(failures).await;
            client.post(&outgoing, &sealed?).await
        };
        self.posting = Some(posting.boxed());
    }

    /// Waits for a read or the post to end. Safe to cancel.
    pub async fn traffic(&mut self) -> Traffic {
        let posting = async {
            match &mut self.posting {
                Some(posting) => posting.await,
                None => pending().await,
            }
        };
        tokio::select! {
            posted = posting => {
                self.posting = None;
                self.failures = if posted.is_ok() { 0 } else { self.failures.saturating_add(1) };
                Traffic::Posted(posted)
            }
            read = self.reader.next() => {
                let open = |text: &String| protocol::open(text, &self.keys, &self.theirs);
                Traffic::Read(read.map(|texts| texts.iter().filter_map(open).collect()))
            }
        }
    }
}
