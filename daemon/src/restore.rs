//! Picks up after a restart: the cards that waited, and decisions that may not have been heard.

use std::{sync::Arc, time::Duration};

use approvald_proto::{Entry, JournalQuery, Outcome};
use approvald_store::{Error, WaitingCard};
use futures_util::future::join_all;
use tokio::sync::oneshot;

use crate::{
    Daemon, card,
    desk::Waiter,
    ending::Ending,
    journal, now_millis,
    os::{Process, uptime_millis},
    queue::{Kind, Prompt, Routes, Ticket},
    sessions::SessionKey,
};

/// How long the queue is kept from view while askers come back.
const RETURN_WITHIN: Duration = Duration::from_millis(1500);
/// An allow that its asker has not fetched by now is asked for again.
const ALLOW_KEEPS_MILLIS: i64 = 60_000;
/// Decisions that were on disk but not yet sent are among the last so many.
const LAST_ENTRIES: u32 = 1000;

pub(crate) fn is_worth_delivering(entry: &Entry) -> bool {
    match entry.outcome() {
        Outcome::Allowed => (0..ALLOW_KEEPS_MILLIS).contains(&(now_millis() - entry.at)),
        outcome => matches!(outcome, Outcome::Denied | Outcome::Lapsed),
    }
}

pub(crate) async fn waiting_cards(daemon: &Arc<Daemon>) -> Result<(), Error> {
    let (query, last) = (
        JournalQuery { limit: LAST_ENTRIES, ..JournalQuery::default() },
        *daemon.store.tip().borrow(),
    );
    let mut next = last.saturating_sub(LAST_ENTRIES.into());
    while next <= last {
        let page = daemon.store.journal_page(&query, next..=last)?;
        let unheard =
            page.items.into_iter().filter(|entry| entry.carded && is_worth_delivering(entry));
        daemon
            .desk
            .undelivered
            .lock()
            .extend(unheard.map(|entry| (entry.id.clone(), brief(&entry))));
        next = page.next.max(next + 1);
    }

    let mut cards = daemon.store.waiting_cards()?;
    cards.sort_by_key(|card| (card.entry.asked_at, card.deadline));
    let mut over = Vec::new();
    for card in cards {
        let asker = Process { pid: card.asker_pid, start: card.asker_start };
        // The uptime means nothing after a reboot, nor the date after a change of the clock.
        if card.deadline <= uptime_millis() || card.expires_at <= now_millis() {
            over.push(end(daemon, card.entry, Ending::new(Outcome::Lapsed, "")));
        } else if asker.is_known() && !asker.is_alive() {
            over.push(end(daemon, card.entry, Ending::new(Outcome::Withdrawn, "")));
        } else {
            hold_place(daemon, card, asker);
        }
    }
    join_all(over).await;

    let daemon = daemon.clone();
    tokio::spawn(async move {
        tokio::time::sleep(RETURN_WITHIN).await;
        daemon.desk.returning.send_replace(0);
    });
    Ok(())
}

/// Keeps the card in the queue, where it can be refused or lapse, until its asker takes it back.
fn hold_place(daemon: &Arc<Daemon>, stored: WaitingCard, asker: Process) {
    let WaitingCard { entry, expires_at, deadline, .. } = stored;
    let ticket = Ticket {
        id: entry.id.clone(),
        code: entry.code.clone(),
        digest: entry.digest.clone(),
        kind: Kind::GuardedCall,
        session: SessionKey { id: entry.id.as_str().into(), owner: asker },
        deadline: deadline.min(uptime_millis() + (expires_at - now_millis()).unsigned_abs()),
        prompt: Prompt::None,
        routes: Routes { passphrase: true, ..Routes::default() },
    };
    let (mut card, (wake, left)) = (card::restored(&entry, expires_at), oneshot::channel());
    let waiter = Waiter {
        details: std::mem::take(&mut card.details),
        card: card.into(),
        wake,
        is_restored: true,
    };
    if daemon.desk.queue.lock().raise(ticket, waiter).is_ok() {
        daemon.desk.returning.send_modify(|returning| *returning += 1);
    }
    let daemon = daemon.clone();
    tokio::spawn(async move {
        let exit = left.await;
        daemon.desk.returning.send_modify(|returning| *returning = returning.saturating_sub(1));
        if let Ok(exit) = exit {
            end(&daemon, entry, Ending::of_exit(exit)).await;
        }
    });
}

async fn end(daemon: &Daemon, entry: Entry, ending: Ending) {
    let (outcome, channel) = (ending.outcome.into(), ending.channel.into());
    let ended = Entry { outcome, channel, note: ending.note.clone(), ..brief(&entry) };
    if is_worth_delivering(&ended) {
        daemon.desk.undelivered.lock().insert(entry.id.clone(), ended);
    }
    journal::record(daemon, entry, ending, Vec::new(), || Ok(())).await;
}

fn brief(entry: &Entry) -> Entry {
    let Entry { seq, at, outcome, channel, reach, .. } = *entry;
    let (code, digest, note) = (entry.code.clone(), entry.digest.clone(), entry.note.clone());
    Entry { seq, at, outcome, channel, reach, code, digest, note, ..Entry::default() }
}
