//! What has expired leaves the disk, and nothing else does.

use super::*;

const MONTH: Keep = Keep { audit: true, retention: Some(Duration::from_secs(30 * 86_400)) };

fn expired(n: u64) -> Entry {
    Entry { at: now_millis() - 40 * DAY, input: format!("cat expired-{n}"), ..entry(n) }
}

#[tokio::test]
async fn what_has_expired_is_in_no_byte_of_any_file_and_the_chain_still_verifies() {
    let (dir, store) = store_of((1..600).map(expired)).await;
    let store = reopen(&dir, store);
    let carded = Entry { carded: true, ..expired(600) };
    let card = WaitingCard { entry: carded.clone(), ..WaitingCard::default() };
    store.commit(vec![Write::Waiting(card.into())]).await.unwrap();
    decide(&store, [carded].into_iter().chain((601..=610).map(entry))).await;
    store.commit(vec![Write::Budget("s".into(), vec![1]), Write::Exited(605, 3)]).await.unwrap();
    assert!(is_on_disk(&dir, "expired-1") && is_on_disk(&dir, "expired-600"));

    store.keep(MONTH);
    wait_until(|| seqs(&store, JournalQuery::default()).len() == 10);
    assert!(!is_on_disk(&dir, "expired-"));
    let store = reopen(&dir, store);
    assert_eq!(seqs(&store, JournalQuery::default()), Vec::from_iter(601..=610));
    assert_eq!(read(&store, JournalQuery::default())[4].exit_status, Some(3));
    assert_eq!(store.budget("s").unwrap(), Some(vec![1]));
    assert!(store.verify().unwrap().intact);
}

#[tokio::test]
async fn what_is_committed_while_the_store_is_being_copied_is_kept() {
    let (dir, store) = store_of((1..=10).map(expired).chain((11..=3000).map(entry))).await;
    store.keep(MONTH);
    let mut rounds: u64 = 0;
    while store.read(|view| Ok(view.state().anchor.seq)).unwrap() == 0 {
        rounds += 1;
        // It is large, so that checkpoints fall between the steps of the copy.
        let large = Entry { input: "x".repeat(60_000), ..entry(3000 + rounds) };
        let budget = Write::Budget("s".into(), rounds.to_string().into());
        let writes = vec![Write::Decided(large.into()), Write::Exited(10 + rounds, 7), budget];
        store.commit(writes).await.unwrap();
    }
    assert!(rounds > 3, "the copy took {rounds} rounds");

    let after_kill = killed(&dir, &store);
    let store = open(&after_kill);
    let journal = read(&store, JournalQuery::default());
    assert_eq!(journal.len() as u64, 2990 + rounds);
    assert_eq!(journal.iter().filter(|entry| entry.exit_status == Some(7)).count() as u64, rounds);
    assert_eq!(store.budget("s").unwrap().unwrap(), rounds.to_string().as_bytes());
    assert!(store.verify().unwrap().intact);
}

#[tokio::test]
async fn an_entry_from_a_wrong_clock_does_not_hold_back_the_expired_ones_after_it() {
    let future = Entry { at: now_millis() + 9000 * DAY, ..entry(2) };
    let (dir, store) = store_of([expired(1), future, expired(3), entry(4), expired(5)]).await;
    store.keep(MONTH);
    wait_until(|| seqs(&store, JournalQuery::default()) == [4, 5]);
    assert!(!is_on_disk(&dir, "expired-3"));
}

#[tokio::test]
async fn an_idle_budget_expires_though_no_entry_does() {
    let (dir, store) = store_of([]).await;
    store.commit(vec![Write::Budget("s".into(), "spent-on-this".into())]).await.unwrap();
    thread::sleep(Duration::from_millis(5));
    store.keep(Keep { audit: true, retention: Some(Duration::from_millis(1)) });
    wait_until(|| store.budget("s").unwrap().is_none());
    assert!(!is_on_disk(&dir, "spent-on-this"));
}

#[tokio::test]
async fn expired_entries_also_leave_a_damaged_copy_and_its_loss_is_still_reported() {
    let (dir, store) = store_of((1..=5).map(expired).chain((6..=9).map(entry))).await;
    drop(store);
    destroy(&dir, "private-7.txt");
    let store = open(&dir);
    store.keep(MONTH);
    wait_until(|| seqs(&store, JournalQuery::default()) == [6, 8, 9]);
    assert!(!is_on_disk(&dir, "expired-"));
    assert!(store.problems()[0].contains("Lost: journal entry 7."), "{:?}", store.problems());
}
