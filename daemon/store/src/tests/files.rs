//! The store's directory: made, replaced, deleted, and from other releases.

use super::*;

#[test]
fn a_newer_store_is_refused_untouched() {
    for format in ["3\n\n\n", "3\n", "99"] {
        let dir = TempDir::new().unwrap();
        fs::write(dir.path().join("format"), format).unwrap();
        assert!(matches!(Store::open(dir.path()), Err(Error::Newer { .. })), "{format:?}");
        assert_eq!(files_in(dir.path()).len(), 1);
    }
}

#[tokio::test]
async fn a_flipped_bit_does_not_make_the_store_a_newer_one() {
    let (dir, store) = store_of([entry(1)]).await;
    drop(store);
    let format = dir.path().join("store/format");
    let whole = fs::read(&format).unwrap();
    for bit in 0..whole.len() * 8 {
        let mut damaged = whole.clone();
        damaged[bit / 8] ^= 1 << (bit % 8);
        fs::write(&format, damaged).unwrap();
        assert_eq!(seqs(&open(&dir), JournalQuery::default()), [1]);
        assert_eq!(fs::read(&format).unwrap(), whole);
    }
}

#[test]
fn a_store_that_was_never_completely_made_is_made_again() {
    for (sled, conf) in [("sled", ""), ("sled", "segment_si"), ("sled.new", "segment_si")] {
        let dir = TempDir::new().unwrap();
        fs::create_dir_all(dir.path().join("store").join(sled)).unwrap();
        fs::write(dir.path().join("store").join(sled).join("conf"), conf).unwrap();
        assert_eq!(open(&dir).problems(), [""; 0]);
    }
}

#[tokio::test]
async fn a_replacement_that_a_crash_interrupted_is_completed() {
    let (dir, store) = store_of((1..=5).map(entry)).await;
    drop(store);
    let path = dir.path().join("store");
    fs::rename(path.join("sled"), path.join("sled.next")).unwrap();
    fs::create_dir(path.join("sled")).unwrap();
    fs::write(path.join("sled/db"), "half deleted").unwrap();
    let report = open(&dir).verify().unwrap();
    assert!(report.intact && report.entries == 5);
}

#[tokio::test]
async fn a_store_that_is_deleted_while_open_is_back_before_the_next_acknowledgement() {
    for deleted in ["store", "store/sled", "store/sled/db", "store/wal"] {
        let (dir, store) = store_of((1..=300).map(entry)).await;
        store.commit(vec![Write::Budget("s".into(), vec![1])]).await.unwrap();
        let hash = store.salted_hash(b"");
        wait_until(|| store.read(|view| Ok(view.state().seq)).unwrap() == 300);
        decide(&store, [entry(301)]).await;
        directory::remove(&dir.path().join(deleted)).unwrap();
        assert_eq!(decide(&store, [entry(302)]).await, 302);

        let after_kill = killed(&dir, &store);
        let store = open(&after_kill);
        let report = store.verify().unwrap();
        assert!(report.intact && report.entries == 302, "{deleted}: {report:?}");
        assert_eq!((store.budget("s").unwrap(), store.salted_hash(b"")), (Some(vec![1]), hash));
    }
}

#[tokio::test]
async fn a_store_that_is_put_in_place_of_the_open_one_is_kept_aside_whole() {
    let (other_dir, other) = store_of((1..=2).map(entry)).await;
    drop(other);
    let (dir, store) = store_of((1..=5).map(entry)).await;
    fs::rename(dir.path().join("store"), dir.path().join("moved")).unwrap();
    copy_dir(other_dir.path(), dir.path());
    decide(&store, [entry(6)]).await;

    let store = reopen(&dir, store);
    assert_eq!(store.verify().unwrap().entries, 6);
    let [aside] = directory::all_aside(&store.dir, REPLACED).try_into().unwrap();
    assert!(store.problems()[0].contains(aside.to_str().unwrap()));
    assert_eq!(Store::open(&aside).unwrap().verify().unwrap().entries, 2);
}

#[tokio::test]
async fn a_backup_that_is_copied_over_the_open_files_loses_no_later_decision() {
    let (dir, store) = store_of((1..=5).map(entry)).await;
    let backup = killed(&dir, &store);
    decide(&store, [entry(6)]).await;
    copy_dir(backup.path(), dir.path());
    decide(&store, [entry(7)]).await;

    let after_kill = killed(&dir, &store);
    let after_kill = open(&after_kill);
    assert_eq!(seqs(&after_kill, JournalQuery::default()), [1, 2, 3, 4, 5, 7]);
    assert!(after_kill.losses()[0].contains("journal entry 6"));
    assert_eq!(seqs(&reopen(&dir, store), JournalQuery::default()), Vec::from_iter(1..=7));
}

#[tokio::test]
async fn once_the_directory_above_is_gone_commits_fail_and_its_successor_is_left_alone() {
    let dir = TempDir::new().unwrap();
    let path = dir.path().join("state/store");
    let store = Store::open(&path).unwrap();
    fs::remove_dir_all(dir.path().join("state")).unwrap();
    let commit = || store.commit(vec![Write::Decided(entry(1).into())]);
    assert!(matches!(commit().await, Err(Error::Gone(_))));
    assert!(!dir.path().join("state").exists());

    let successor = Store::open(&path).unwrap();
    assert!(matches!(commit().await, Err(Error::Gone(_))));
    drop(store);
    assert_eq!(decide(&successor, [entry(1)]).await, 1);
    assert_eq!(successor.problems(), [""; 0]);
}

/// A store of format 1, as far as this test needs one, with these records.
fn format_1_store(records: &[(u64, Record)], mark: u64) -> TempDir {
    let dir = TempDir::new().unwrap();
    let path = dir.path().join("store");
    let sled = tree::open_sled(&path.join("sled")).unwrap();
    sled.insert(b"msalt\0\0", &[7; 32]).unwrap();
    sled.insert(b"mmark\0\0", &mark.to_be_bytes()).unwrap();
    for (seq, record) in records {
        for (index, piece) in (0_u16..).zip(record.encode_to_vec().chunks(3000)) {
            let key = [&b"r"[..], &seq.to_be_bytes(), &index.to_be_bytes()].concat();
            sled.insert(key, piece).unwrap();
        }
    }
    sled.flush().unwrap();
    fs::write(path.join("format"), "1\n").unwrap();
    fs::write(path.join("ready"), "").unwrap();
    dir
}

#[test]
fn a_migration_keeps_long_entries_and_names_those_that_the_old_store_had_lost() {
    let long = |seq| Entry { seq, input: "é".repeat(5000), at: 1, ..entry(seq) };
    let record = |seq| (seq, Record { entry: long(seq).encode_to_vec(), ..Record::default() });
    let dir = format_1_store(&[record(1), record(3)], 4);
    let store = open(&dir);
    assert_eq!(read(&store, JournalQuery::default()), [long(1), long(3)]);
    assert!(store.losses()[0].ends_with("Lost: 2 journal entries (2, 4)."), "{:?}", store.losses());
}

#[test]
fn a_store_of_format_1_that_sled_cannot_open_is_kept_as_it_was() {
    let dir = format_1_store(&[], 0);
    fs::write(dir.path().join("store/sled/db"), [0x5a; 5000]).unwrap();
    let store = open(&dir);
    let [aside] = directory::all_aside(&store.dir, DAMAGED).try_into().unwrap();
    assert_eq!(fs::read(aside.join("sled/db")).unwrap(), [0x5a; 5000]);
    assert!(store.problems()[0].contains("any journal entries that it had"));
}
