//! Damage to the store's files costs only what it strikes, and never silently.
//!
//! `APPROVALD_ROUNDS` sets the number of trials, and `APPROVALD_SEED` varies them.

use std::{collections::BTreeMap, env, ops::Range};

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

use super::*;
use crate::layout::Gap;

/// The most that a piece's frame has before its bytes.
const HEADER_BYTES: usize = 48;
const DATA: &str = "sled/db";

/// All that a store holds.
#[derive(Clone, Debug, PartialEq)]
struct Held {
    entries: BTreeMap<u64, Entry>,
    exits: BTreeMap<u64, i32>,
    cards: BTreeMap<String, WaitingCard>,
    budgets: Vec<Option<Vec<u8>>>,
}

impl Held {
    fn by(store: &Store) -> Self {
        let journal = read(store, JournalQuery::default());
        let cards = store.waiting_cards().unwrap().into_iter();
        Self {
            exits: journal.iter().filter_map(|it| Some((it.seq, it.exit_status?))).collect(),
            entries: journal
                .into_iter()
                .map(|it| (it.seq, Entry { exit_status: None, ..it }))
                .collect(),
            cards: cards.map(|card| (card.entry.id.clone(), card)).collect(),
            budgets: (0..10).map(|n| store.budget(&n.to_string()).unwrap()).collect(),
        }
    }
}

/// An undamaged store on disk, and what it holds.
struct Image {
    dir: TempDir,
    held: Held,
    /// The encoded records, from `seq` 1 on.
    records: Vec<Vec<u8>>,
}

/// One store at four moments: killed and stopped, in its first run and in its second.
async fn images() -> Vec<Image> {
    let dir = TempDir::new().unwrap();
    let mut images = Vec::new();
    for run in [1..=330, 331..=700] {
        let store = open(&dir);
        for n in run {
            let words = if n % 97 == 0 { 1000 } else { 1 };
            let input = (0..words).map(|word| format!("{n}-{word} ")).collect();
            let decided = Entry { input, carded: n % 20 == 0, ..entry(n) };
            let mut writes = vec![Write::Decided(decided.into())];
            match n % 20 {
                3 | 13 => writes.push(Write::Budget((n / 80).to_string(), n.to_string().into())),
                5 | 7 | 17 => writes.push(Write::Exited(n - 1, 1)),
                9 => {
                    let card = WaitingCard { entry: entry(n + 31), ..WaitingCard::default() };
                    writes.push(Write::Waiting(card.into()));
                }
                _ => {}
            }
            store.commit(writes).await.unwrap();
        }
        let seqs = 1..=*store.tip().borrow();
        let records: Vec<_> = seqs.map(|seq| record(&store, seq).encode_to_vec()).collect();
        let held = Held::by(&store);
        let after_kill = killed(&dir, &store);
        images.push(Image { dir: after_kill, held: held.clone(), records: records.clone() });
        store.close();
        images.push(Image { dir: killed(&dir, &store), held, records });
    }
    images
}

/// Damages one file, and returns its name and the bytes that are struck.
fn strike(store: &Path, random: &mut StdRng) -> (String, Range<usize>) {
    let mut files = files_in(store);
    if store.join(DATA).exists() {
        files.extend(vec![PathBuf::from(DATA); 6]);
    }
    let name = files.choose(random).unwrap();
    let path = store.join(name);
    let mut bytes = fs::read(&path).unwrap();
    // Much of each file is still zeros, where damage would prove nothing.
    let used = bytes.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1);
    let at = random.random_range(0..used.max(1));
    let struck = match random.random_range(0..10) {
        kind if kind == 0 || used == 0 => {
            fs::remove_file(&path).unwrap();
            return (name.display().to_string(), 0..usize::MAX);
        }
        1 | 2 => {
            bytes.truncate(at);
            at..usize::MAX
        }
        3..=5 => {
            let start = at / 4096 * 4096;
            let pages = start..bytes.len().min(start + 4096 * random.random_range(1..=4));
            bytes[pages.clone()].fill(0);
            pages
        }
        _ => {
            bytes[at] ^= 1 << random.random_range(0..8);
            at..at + 1
        }
    };
    fs::write(path, bytes).unwrap();
    (name.display().to_string(), struck)
}

/// sled's file as it was, and the strikes. It says what can be read without the store's code.
struct Oracle<'a> {
    data: Vec<u8>,
    strikes: &'a [(String, Range<usize>)],
}

impl Oracle<'_> {
    fn strikes_on(&self, file: &str) -> Vec<Range<usize>> {
        let on_file = self.strikes.iter().filter(|(name, _)| name == file);
        on_file.map(|(_, bytes)| bytes.clone()).collect()
    }

    /// Whether sled's file has an untouched copy of each piece, or a log an untouched commit.
    fn can_read(&self, record: &[u8]) -> bool {
        let struck = self.strikes_on(DATA);
        let mut is_in_sled = false;
        let has_every_piece = record.chunks(tree::PIECE_BYTES).all(|piece| {
            memchr::memmem::find_iter(&self.data, piece).any(|at| {
                is_in_sled = true;
                let frame = at - HEADER_BYTES..at + piece.len();
                struck.iter().all(|bytes| bytes.end <= frame.start || frame.end <= bytes.start)
            })
        });
        // What sled does not have yet is in both logs.
        let has_whole_log = wal::FILES.iter().any(|log| self.strikes_on(log).is_empty());
        has_every_piece || (!is_in_sled && has_whole_log)
    }
}

/// Runs one trial, and says how it ended.
async fn trial(image: &Image, random: &mut StdRng) -> &'static str {
    let dir = TempDir::new().unwrap();
    copy_dir(image.dir.path(), dir.path());
    let count = *[1, 1, 1, 2, 4].choose(random).unwrap();
    let strikes: Vec<_> = (0..count).map(|_| strike(&dir.path().join("store"), random)).collect();
    let data = fs::read(image.dir.path().join("store").join(DATA)).unwrap();
    let oracle = Oracle { data, strikes: &strikes };
    let store = match Store::open(&dir.path().join("store")) {
        // Two strikes can turn the format file into a later release's.
        Err(Error::Newer { .. }) if oracle.strikes_on("format").len() > 1 => {
            return "refused as newer, and left untouched";
        }
        opened => opened.unwrap(),
    };
    // It must be said at once, before anything has read the journal.
    let said = store.problems().join(" ");
    let context = format!("after {strikes:?} it said {said:?}");
    let held = Held::by(&store);
    let tip = *store.tip().borrow();
    let is_vague = said.contains("any journal entries") || said.contains("perhaps");

    let mut lost = Vec::new();
    for (seq, entry) in &image.held.entries {
        if let Some(kept) = held.entries.get(seq) {
            assert_eq!(kept, entry, "{context}");
            let is_same = held.exits.get(seq) == image.held.exits.get(seq);
            assert!(is_same || is_vague || said.contains("exit status"), "{context}");
            continue;
        }
        let record = &image.records[*seq as usize - 1];
        assert!(!oracle.can_read(record), "entry {seq} could be read: {context}");
        if *seq <= tip {
            Gap::push(&mut lost, *seq);
        } else {
            assert!(said.contains("any journal entries"), "entry {seq} is gone: {context}");
        }
    }
    if let Some(named) = (loss::Missing { records: lost.clone(), ..Default::default() }).to_loss() {
        let (_, named) = named.text.trim_end_matches('.').split_once("Lost").unwrap();
        assert!(said.contains(named), "{lost:?} are gone: {context}");
    }
    assert!(held.cards == image.held.cards || is_vague || said.contains("cards"), "{context}");
    assert!(
        held.budgets == image.held.budgets || is_vague || said.contains("budgets"),
        "{context}"
    );
    let report = store.verify().unwrap();
    assert_eq!(report.intact, said.is_empty(), "{report:?} {context}");
    assert!(report.losses.iter().all(|loss| said.contains(loss)), "{context}");

    // The repair holds: the store takes commits, and the next start finds nothing new.
    assert_eq!(decide(&store, [entry(9999)]).await, tip + 1);
    let store = reopen(&dir, store);
    assert_eq!(store.problems().join(" "), said);
    assert_eq!(
        store.journal_page(&JournalQuery::default(), tip + 1..=tip + 1).unwrap().items.len(),
        1
    );

    match (held == image.held, said.is_empty()) {
        (true, true) => "nothing lost",
        (true, false) => "nothing lost, but a loss could not be ruled out",
        (false, _) if held.entries.len() + 25 >= image.held.entries.len() => {
            "up to 25 entries lost, and said so"
        }
        (false, _) => "more lost, and said so",
    }
}

#[tokio::test]
async fn no_loss_to_damage_is_silent_and_what_can_be_read_is_kept() {
    let number = |name, usual| env::var(name).map_or(usual, |text| text.parse::<u64>().unwrap());
    let images = images().await;
    let mut endings = BTreeMap::<_, u32>::new();
    for round in 0..number("APPROVALD_ROUNDS", 25) {
        let mut random = StdRng::seed_from_u64(number("APPROVALD_SEED", 0) << 32 | round);
        let image = images.choose(&mut random).unwrap();
        *endings.entry(trial(image, &mut random).await).or_default() += 1;
    }
    println!("{endings:#?}");
}

#[tokio::test]
async fn the_last_commit_before_a_kill_survives_damage_to_either_log() {
    let (dir, store) = store_of([entry(1)]).await;
    decide(&store, [entry(2)]).await;
    for log in wal::FILES {
        let copy = killed(&dir, &store);
        fs::write(copy.path().join("store").join(log), [0; 100]).unwrap();
        let report = open(&copy).verify().unwrap();
        assert!(report.intact && report.entries == 2, "{log}");
    }
    let copy = killed(&dir, &store);
    for log in wal::FILES.map(|name| copy.path().join("store").join(name)) {
        let mut bytes = fs::read(&log).unwrap();
        let last_commit = memchr::memmem::find(&bytes, b"request-2").unwrap();
        bytes[last_commit..].fill(0);
        fs::write(log, bytes).unwrap();
    }
    assert!(open(&copy).losses()[0].contains("any journal entries that followed entry 1"));
}

#[tokio::test]
async fn a_commit_that_a_power_cut_tore_is_no_damage() {
    let (dir, store) = store_of([entry(1)]).await;
    let before = killed(&dir, &store);
    decide(&store, [entry(2)]).await;
    let mut torn = fs::read(dir.path().join("store/wal")).unwrap();
    let last_commit = memchr::memmem::find(&torn, b"request-2").unwrap();
    torn[last_commit..].fill(0);
    fs::write(before.path().join("store/wal"), torn).unwrap();
    let report = open(&before).verify().unwrap();
    assert!(report.intact && report.entries == 1, "{report:?}");
}

#[tokio::test]
async fn damage_past_what_is_checked_at_the_start_is_found_with_nobody_reading() {
    let (dir, store) = store_of([]).await;
    for thousand in 0..11 {
        decide(&store, (1..=1000).map(|n| entry(thousand * 1000 + n))).await;
    }
    drop(reopen(&dir, store));
    destroy(&dir, "private-10500.txt");
    let store = open(&dir);
    wait_until(|| !store.losses().is_empty());
    assert!(store.losses()[0].ends_with("Lost: journal entry 10500."), "{:?}", store.losses());
    assert_eq!(store.verify().unwrap().entries, 10_999);
}

#[tokio::test]
async fn text_that_looks_like_a_frame_is_never_taken_for_one() {
    let forged = Changes::from([(Key::named(Kind::Budget, "s"), b"\x12\x01x".into())]);
    let frame = frame::encode(&wal::Commit::new(3, 1, forged));
    let input = String::from_utf8_lossy(&frame).into_owned();
    let (dir, store) = store_of([Entry { input, ..entry(1) }]).await;
    let after_kill = killed(&dir, &store);
    assert_eq!(open(&after_kill).budget("s").unwrap(), None);
}
