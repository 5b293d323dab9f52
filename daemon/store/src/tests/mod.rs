mod damage;
mod files;
mod retention;

use std::fs;

use approvald_base::clock::now_millis;
use approvald_proto::{JournalQuery, Outcome, Risk};
use prost::Message;
use tempfile::TempDir;

use super::*;
use crate::layout::{Changes, Key, Kind, Record};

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
    let store = open(&dir);
    decide(&store, entries).await;
    (dir, store)
}

async fn decide(store: &Store, entries: impl IntoIterator<Item = Entry>) -> u64 {
    let writes = entries.into_iter().map(|entry| Write::Decided(entry.into()));
    store.commit(writes.collect()).await.unwrap()
}

fn open(dir: &TempDir) -> Store {
    Store::open(&dir.path().join("store")).unwrap()
}

fn reopen(dir: &TempDir, store: Store) -> Store {
    drop(store);
    open(dir)
}

/// A copy of the store's files as a kill would leave them.
fn killed(dir: &TempDir, store: &Store) -> TempDir {
    let _no_checkpoint = store.shared.tree_mut();
    let copy = TempDir::new().unwrap();
    copy_dir(dir.path(), copy.path());
    copy
}

/// Every file under `dir`, by its path from there.
fn files_in(dir: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for path in directory::names_starting(dir, "") {
        let name = PathBuf::from(path.file_name().unwrap());
        if path.is_dir() {
            files.extend(files_in(&path).into_iter().map(|inner| name.join(inner)));
        } else {
            files.push(name);
        }
    }
    files
}

fn copy_dir(from: &Path, to: &Path) {
    for file in files_in(from) {
        fs::create_dir_all(to.join(&file).parent().unwrap()).unwrap();
        fs::copy(from.join(&file), to.join(&file)).unwrap();
    }
}

/// Whether any byte of any file under `dir` starts `text`.
fn is_on_disk(dir: &TempDir, text: &str) -> bool {
    files_in(dir.path()).iter().any(|file| {
        let bytes = fs::read(dir.path().join(file)).unwrap_or_default();
        memchr::memmem::find(&bytes, text.as_bytes()).is_some()
    })
}

/// Overwrites every copy of `text` in the store's files.
fn destroy(dir: &TempDir, text: &str) {
    for file in files_in(&dir.path().join("store")) {
        let path = dir.path().join("store").join(file);
        let mut bytes = fs::read(&path).unwrap();
        let places: Vec<usize> = memchr::memmem::find_iter(&bytes, text).collect();
        places.iter().for_each(|at| bytes[*at] ^= 1);
        fs::write(path, bytes).unwrap();
    }
}

#[track_caller]
fn wait_until(mut is_so: impl FnMut() -> bool) {
    for _ in 0..6000 {
        if is_so() {
            return;
        }
        thread::sleep(Duration::from_millis(10));
    }
    panic!("it never happened");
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
    store.read(|view| view.record(seq)).unwrap().unwrap()
}

/// Rewrites a record, with all the checksums right. The log must be empty.
fn tamper(store: &Store, seq: u64, record: Option<Record>) {
    let value = record.map(|record| record.encode_to_vec()).unwrap_or_default();
    let mut slot = store.shared.tree_mut();
    let tree = slot.as_mut().unwrap();
    tree.state.commit += 1;
    tree.apply(&Changes::from([(Key::numbered(Kind::Record, seq), value)])).unwrap();
    tree.sync().unwrap();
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
    let store = reopen(&dir, store);
    let report = store.verify().unwrap();
    assert!(report.intact && report.entries == 20 && report.head.len() == 64);

    tamper(&store, 20, None);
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

#[tokio::test]
async fn commits_keep_their_order_whichever_thread_writes_them() {
    let (dir, store) = store_of([]).await;
    let mut acknowledged = Vec::new();
    for n in 1..=600 {
        if n % 7 == 0 {
            thread::sleep(Duration::from_millis(1));
        }
        let budget = Write::Budget("s".into(), n.to_string().into());
        acknowledged.push(store.commit(vec![Write::Decided(entry(n).into()), budget]));
    }
    for (seq, commit) in (1..).zip(acknowledged) {
        assert_eq!(commit.await.unwrap(), seq);
    }
    let after_kill = killed(&dir, &store);
    let store = open(&after_kill);
    assert_eq!(store.budget("s").unwrap().unwrap(), b"600");
    let report = store.verify().unwrap();
    assert!(report.intact && report.entries == 600);
}

#[tokio::test]
async fn a_commit_is_acknowledged_before_sled_hears_of_it_and_survives_a_kill() {
    let (dir, store) = store_of([entry(1)]).await;
    let store = reopen(&dir, store);
    let files = || {
        let file = |name| fs::read(dir.path().join("store").join(name)).unwrap();
        (file("sled/db"), file("wal").len())
    };
    let before = files();
    decide(&store, [entry(2)]).await;
    assert!(files() == before, "sled was written, or the log grew");

    let after_kill = killed(&dir, &store);
    assert_eq!(seqs(&open(&after_kill), JournalQuery::default()), [1, 2]);
}
