use std::fs;

use approvald_proto::{JournalQuery, Outcome, Risk};
use prost::Message;
use tempfile::TempDir;

use super::*;
use crate::layout::{Batch, Key, Record};

const DAY: i64 = 86_400_000;

fn entry(n: u64) -> Entry {
    Entry {
        id: format!("request-{n}"),
        code: (1000 + n % 9000).to_string(),
        at: now_millis(),
        session: format!("session-{}", n / 100),
        input: format!("cat private-{n}.txt"),
        programs: vec!["cat".into()],
        outcome: if n == 77 { Outcome::Lapsed } else { Outcome::Allowed }.into(),
        risk: if n == 300 { Risk::High } else { Risk::Low }.into(),
        ..Entry::default()
    }
}

async fn store_of(entries: impl IntoIterator<Item = Entry>) -> (TempDir, Store) {
    let dir = TempDir::new().unwrap();
    let store = Store::open(&dir.path().join("store")).unwrap();
    store
        .commit(entries.into_iter().map(|entry| Write::Decided(entry.into())).collect())
        .await
        .unwrap();
    (dir, store)
}

fn reopen(dir: &TempDir, store: Store) -> Store {
    drop(store);
    // sled's threads let go of the file lock a moment after the handle is dropped.
    eventually(|| Store::open(&dir.path().join("store")).ok())
}

fn eventually<T>(mut poll: impl FnMut() -> Option<T>) -> T {
    (0..3000)
        .find_map(|_| poll().or_else(|| (thread::sleep(Duration::from_millis(10)), None).1))
        .expect("it never happened")
}

fn read(store: &Store, query: JournalQuery) -> Vec<Entry> {
    let tip = *store.tip().borrow();
    let (mut found, mut next) = (Vec::new(), store.journal_start(&query, tip).unwrap());
    while next <= tip {
        let page = store.journal_page(&query, next..=tip).unwrap();
        found.extend(page.items);
        next = page.next;
    }
    found
}

fn seqs(store: &Store, query: JournalQuery) -> Vec<u64> {
    read(store, query).iter().map(|entry| entry.seq).collect()
}

fn record(store: &Store, seq: u64) -> Record {
    store.shared.read(|database| database.message(Key::Record(seq))).unwrap().unwrap()
}

fn tamper(store: &Store, seq: u64, record: Option<Record>) {
    let mut batch = Batch::default();
    match record {
        Some(record) => drop(Key::Record(seq).put(&record.encode_to_vec(), &mut batch)),
        None => batch.remove(Key::Record(seq).piece(0)),
    }
    store.shared.read(|database| database.apply(batch)).unwrap();
}

#[tokio::test]
async fn every_filter_finds_its_entries_across_blocks_and_restarts() {
    let (dir, store) = store_of((1..=400).map(entry)).await;
    let store = reopen(&dir, store);
    store.commit((401..=700).map(|n| Write::Decided(entry(n).into())).collect()).await.unwrap();
    let query = JournalQuery::default;
    assert_eq!(seqs(&store, query()), Vec::from_iter(1..=700));
    assert_eq!(seqs(&store, JournalQuery { limit: 3, ..query() }), [698, 699, 700]);
    assert_eq!(seqs(&store, JournalQuery { id: "request-290".into(), ..query() }), [290]);
    assert_eq!(seqs(&store, JournalQuery { id: "1005".into(), limit: 9, ..query() }), [5]);
    assert_eq!(
        seqs(&store, JournalQuery { session: "session-2".into(), limit: 50, ..query() }),
        Vec::from_iter(250..300)
    );
    assert_eq!(
        seqs(&store, JournalQuery { outcomes: vec![Outcome::Lapsed.into()], ..query() }),
        [77]
    );
    assert_eq!(seqs(&store, JournalQuery { risk: Risk::Medium.into(), ..query() }), [300]);
    assert!(
        seqs(&store, JournalQuery { since_at: now_millis() + DAY, limit: 5, ..query() }).is_empty()
    );
    assert!(seqs(&store, JournalQuery { until_at: now_millis() - DAY, ..query() }).is_empty());
}

#[tokio::test]
async fn a_large_entry_and_its_exit_status_come_back_whole() {
    let large = Entry { input: "é".repeat(30_000), ..entry(1) };
    let (dir, store) = store_of([large.clone(), entry(2)]).await;
    store.commit(vec![Write::Exited(1, 3), Write::Exited(9, 1)]).await.unwrap();
    let store = reopen(&dir, store);
    let found = read(&store, JournalQuery::default());
    assert_eq!(found.len(), 2);
    assert_eq!(found[0], Entry { seq: 1, exit_status: Some(3), ..large });
    assert!(store.verify().unwrap().intact);
}

#[tokio::test]
async fn a_decision_removes_its_waiting_card_and_a_shorter_budget_replaces_a_longer() {
    let (dir, store) = store_of([]).await;
    let card = |n| WaitingCard {
        entry: Entry { input: "x".repeat(9000), carded: true, ..entry(n) },
        ..WaitingCard::default()
    };
    let kept = card(10);
    let writes = vec![
        Write::Waiting(card(1).into()),
        Write::Waiting(kept.clone().into()),
        Write::Budget("s".into(), vec![1; 9000]),
    ];
    store.commit(writes).await.unwrap();
    store
        .commit(vec![Write::Decided(card(1).entry.into()), Write::Budget("s".into(), vec![2])])
        .await
        .unwrap();
    let store = reopen(&dir, store);
    assert_eq!(store.waiting_cards().unwrap(), [kept]);
    assert_eq!(store.budget("s").unwrap(), Some(vec![2]));
}

#[tokio::test]
async fn the_timeline_holds_no_argument_or_label() {
    let (_dir, store) =
        store_of([Entry { agent: "private-agent".into(), project: "/private".into(), ..entry(1) }])
            .await;
    let link = store.audit_page(1..=1).unwrap().items.remove(0).json;
    assert!(!link.contains("private") && !link.contains("session-0"), "{link}");
    assert_eq!(serde_json::from_str::<serde_json::Value>(&link).unwrap()["programs"][0], "cat");
}

#[tokio::test]
async fn verify_names_the_first_altered_missing_or_reordered_entry() {
    let (dir, store) = store_of((1..=20).map(entry)).await;
    let report = store.verify().unwrap();
    assert!(report.intact && report.entries == 20 && report.head.len() == 64);

    tamper(&store, 20, None);
    let store = reopen(&dir, store);
    assert_eq!(store.verify().unwrap().fault, "entry 20 is missing");
    tamper(&store, 15, None);
    assert_eq!(store.verify().unwrap().fault, "entry 15 is missing");
    let (eleventh, twelfth) = (record(&store, 11), record(&store, 12));
    tamper(&store, 11, Some(twelfth));
    tamper(&store, 12, Some(eleventh));
    assert_eq!(store.verify().unwrap().fault, "entry 11 is out of order");
    tamper(&store, 9, Some(Record { entry: entry(99).encode_to_vec(), ..record(&store, 9) }));
    assert_eq!(store.verify().unwrap().fault, "entry 9 was altered in the journal");
    tamper(&store, 7, Some(Record { link: String::new(), ..record(&store, 7) }));
    assert_eq!(store.verify().unwrap().first_fault, 7);
    tamper(
        &store,
        5,
        Some(Record {
            link: record(&store, 5).link.replace("allowed", "denied"),
            ..record(&store, 5)
        }),
    );
    assert_eq!(store.verify().unwrap().fault, "entry 5 was altered");
}

#[tokio::test]
async fn pruning_keeps_what_is_recent_and_the_chain_still_verifies() {
    let old = (1..=600).map(|n| Entry { at: now_millis() - 40 * DAY, ..entry(n) });
    let (dir, store) = store_of(old.chain((601..=610).map(entry))).await;
    store.commit(vec![Write::Budget("s".into(), vec![1])]).await.unwrap();
    store.keep(Keep { audit: true, retention: Some(Duration::from_secs(30 * 86_400)) });
    eventually(|| (store.verify().unwrap().entries == 10).then_some(()));
    let store = reopen(&dir, store);
    assert_eq!(seqs(&store, JournalQuery::default()), Vec::from_iter(601..=610));
    assert!(store.verify().unwrap().intact);
    assert_eq!(store.budget("s").unwrap(), Some(vec![1]));
    tamper(&store, 601, None);
    assert_eq!(store.verify().unwrap().fault, "entry 601 is missing");
}

#[tokio::test]
async fn the_chain_goes_on_after_the_timeline_was_off() {
    let (_dir, store) = store_of([entry(1)]).await;
    for (n, audit) in [(2, false), (3, true)] {
        store.keep(Keep { audit, retention: None });
        store.commit(vec![Write::Decided(entry(n).into())]).await.unwrap();
    }
    assert_eq!(
        store.audit_page(1..=3).unwrap().items.iter().map(|link| link.seq).collect::<Vec<_>>(),
        [1, 3]
    );
    let report = store.verify().unwrap();
    assert!(report.intact && report.entries == 2);
}

#[test]
fn a_newer_store_is_refused_untouched() {
    let dir = TempDir::new().unwrap();
    fs::write(dir.path().join("format"), "2\n").unwrap();
    assert!(matches!(Store::open(dir.path()), Err(Error::Newer { version: 2, .. })));
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 1);
}

#[tokio::test]
async fn a_damaged_store_is_set_aside() {
    let (dir, store) = store_of((1..=5).map(entry)).await;
    drop(store);
    let file = dir.path().join("store/sled/db");
    let garbage = vec![0x5a; fs::read(&file).unwrap().len()];
    fs::write(&file, &garbage).unwrap();
    let store = eventually(|| Store::open(&dir.path().join("store")).ok());
    assert_eq!(store.set_aside().len(), 1);
    assert!(store.set_aside()[0].join("sled/db").exists());
    assert_eq!(store.commit(vec![Write::Decided(entry(1).into())]).await.unwrap(), 1);
}

#[tokio::test]
async fn what_sled_had_not_synced_comes_back_from_the_log_ahead_of_it() {
    let (dir, store) = store_of([entry(1)]).await;
    let store = reopen(&dir, store);
    let file = |name: &str| dir.path().join("store").join(name);
    let mut batch = Batch::default();
    Key::Record(2).put(
        &Record { entry: entry(2).encode_to_vec(), ..Record::default() }.encode_to_vec(),
        &mut batch,
    );
    let sled_before = fs::read(file("sled/db")).unwrap();
    store.shared.read(|database| database.apply(batch)).unwrap();
    let ahead = fs::read(file("ahead")).unwrap();

    let crashed = TempDir::new().unwrap();
    fs::create_dir(crashed.path().join("sled")).unwrap();
    for name in ["format", "ready", "sled/conf"] {
        fs::copy(file(name), crashed.path().join(name)).unwrap();
    }
    fs::write(crashed.path().join("sled/db"), sled_before).unwrap();
    fs::write(crashed.path().join("ahead"), ahead).unwrap();
    assert_eq!(
        read(&Store::open(crashed.path()).unwrap(), JournalQuery::default())[1].id,
        "request-2"
    );
}

#[test]
fn a_store_that_was_never_completely_made_is_made_again() {
    for conf in ["", "segment_si"] {
        let dir = TempDir::new().unwrap();
        fs::create_dir_all(dir.path().join("store/sled")).unwrap();
        fs::write(dir.path().join("store/sled/conf"), conf).unwrap();
        assert!(Store::open(&dir.path().join("store")).unwrap().set_aside().is_empty());
    }
}
