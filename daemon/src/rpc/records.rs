//! Streams the journal and the audit timeline, a page at a time.

use std::{ops::RangeInclusive, sync::Arc};

use approvald_proto::{AuditEntry, AuditQuery, Entry, JournalQuery};
use approvald_store::{Error, Page, Store};
use tokio::sync::mpsc;
use tonic::Status;

use super::{Stream, stream_of};
use crate::{error, workers::off_thread};

pub(super) async fn read<T: Send + 'static>(
    store: &Arc<Store>,
    read: impl FnOnce(&Store) -> Result<T, Error> + Send + 'static,
) -> Result<T, Status> {
    let store = store.clone();
    Ok(off_thread(move || read(&store)).await?.map_err(error::Error::from)?)
}

pub(super) fn journal(store: Arc<Store>, query: JournalQuery) -> Stream<Entry> {
    let last = query.before.checked_sub(1).unwrap_or(u64::MAX);
    let follow = query.follow;
    let first = query.clone();
    stream(
        store,
        last,
        follow,
        move |store, last| store.journal_start(&first, last),
        move |store, seqs| store.journal_page(&query, seqs),
    )
}

pub(super) fn audit(store: Arc<Store>, query: AuditQuery) -> Stream<AuditEntry> {
    let first = query.after.saturating_add(1);
    let start =
        move |store: &Store, last| Ok(store.audit_start(query.limit, first..=last)?.max(first));
    stream(store, u64::MAX, query.follow, start, Store::audit_page)
}

fn stream<T: Send + 'static>(
    store: Arc<Store>,
    before: u64,
    follow: bool,
    start: impl FnOnce(&Store, u64) -> Result<u64, Error> + Send + 'static,
    page: impl Fn(&Store, RangeInclusive<u64>) -> Result<Page<T>, Error> + Clone + Send + 'static,
) -> Stream<T> {
    let (items, sent) = mpsc::channel(256);
    let reader = items.clone();
    let send_all = async move {
        let mut tip = store.tip();
        let mut last = before.min(*tip.borrow_and_update());
        let mut next = read(&store, move |store| start(store, last)).await?;
        loop {
            while next <= last {
                let page = page.clone();
                let page = read(&store, move |store| page(store, next..=last)).await?;
                for item in page.items {
                    let _ = items.send(Ok(item)).await;
                }
                next = page.next;
            }
            if !follow || tip.changed().await.is_err() {
                return Ok(());
            }
            last = before.min(*tip.borrow_and_update());
        }
    };
    tokio::spawn(async move {
        tokio::select! {
            biased;
            () = reader.closed() => {}
            sent = send_all => if let Err(failure) = sent {
                let _ = reader.send(Err(failure)).await;
            }
        }
    });
    stream_of(sent)
}
