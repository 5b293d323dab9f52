//! Answering from another machine: two homes and a relay, as real processes on loopback.
#![cfg(test)]

mod answering;
mod hostile;
mod outages;
mod pairing;
mod phone;
mod plain;

use approvald_harness::{Relay, Running, Runs, TestHome};
use serde_json::Value;

const PUSH: &str = "git push origin main";

/// A server whose only channel is a laptop that listens.
struct Machines {
    listener: Option<Running>,
    server: TestHome,
    laptop: TestHome,
    relay: Relay,
}

impl Machines {
    fn new() -> Self {
        let (relay, server) = (Relay::start(), TestHome::new());
        let laptop = server.pair_laptop(&relay.url, &relay.url);
        Self { listener: Some(laptop.listen()), server, laptop, relay }
    }

    /// Asks on the server, and waits for the card on the laptop.
    #[track_caller]
    fn ask<'a>(&self, args: impl IntoIterator<Item = &'a str>) -> (Running, String) {
        let (asker, code) = self.server.queued(args);
        shown(&self.laptop, &code);
        (asker, code)
    }
}

/// The whole card with this code, once it waits.
#[track_caller]
fn shown(user: &TestHome, code: &str) -> Value {
    approvald_harness::eventually("a remote card", || {
        Some(user.ctl(["--json", "show", code]).run())
            .filter(|show| show.code == 0)
            .map(|show| show.json())
    })
}

#[track_caller]
fn outcome(asker: Running) -> Value {
    asker.finish().json()["outcome"].take()
}

/// The listener's next news of this type.
#[track_caller]
fn news(listener: &mut Running, kind: &str) -> Value {
    std::iter::repeat_with(|| listener.json()).find(|news| news["type"] == kind).unwrap()
}

/// Runs one call of a relay's client.
fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work)
}

/// One box of a relay, read in order.
struct Slot {
    relay: String,
    id: String,
    cursor: i64,
}

impl Slot {
    fn new(relay: &Relay, id: &str) -> Self {
        Self { relay: relay.url.clone(), id: id.into(), cursor: 0 }
    }

    fn client(&self) -> approvald_relay::mailbox::Client {
        approvald_relay::mailbox::Client::new(self.relay.parse().unwrap()).unwrap()
    }

    fn post(&self, text: &str) {
        block_on(self.client().post(&self.id, text)).unwrap();
    }

    /// Skips to the next message that `wanted` makes something of.
    #[track_caller]
    fn find<T>(&mut self, mut wanted: impl FnMut(&str) -> Option<T>) -> T {
        approvald_harness::eventually("a message", || {
            let wait = std::time::Duration::from_secs(1);
            let page = block_on(self.client().read(&self.id, self.cursor, wait)).unwrap();
            self.cursor = page.next - page.messages.len() as i64;
            page.messages.iter().inspect(|_| self.cursor += 1).find_map(|text| wanted(text))
        })
    }
}
