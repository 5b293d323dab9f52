//! Many clients at once, some of them badly behaved.

use std::{collections::HashSet, io::Write, os::unix::net::UnixStream, time::Duration};

use approvald_harness::{Runs, TIMEOUT, TestHome, rounds, seeded};
use approvald_sdk::{Answerer, Asker, Error, Outcome, Reach, Request, Session, Step, Word};
use futures_util::future::join_all;
use rand::RngExt;
use rustix::process::{Pid, Signal, kill_process};
use tokio::time::{sleep, timeout};

#[tokio::test]
async fn of_racing_answers_and_deadlines_exactly_one_decides_each_request() {
    let (user, mut random) = (TestHome::with_passphrase(), seeded(0));
    let (yes, no) = (user.person().await, user.person().await);
    let anyone = Answerer::connect(&user.home).await.unwrap();
    let race = async |(asker, [lapses, allow, deny, refuse]): (&Asker, [u64; 4])| {
        let lapses = lapses % 2 == 0;
        let request = Request::shell("git push origin main", &user.project);
        let mut call =
            asker.start(Request { timeout_secs: if lapses { 1 } else { 600 }, ..request });
        let Step::Queued(card) = call.next().await.unwrap() else { panic!("no card") };
        let after = |millis| sleep(Duration::from_millis(millis + if lapses { 900 } else { 0 }));
        let (decision, allow, deny, refuse) = tokio::join!(
            call.decision(|_| panic!("a second card")),
            async {
                after(allow).await;
                yes.allow(&card, Reach::Once).await
            },
            async {
                after(deny).await;
                no.deny(&card, "no").await
            },
            async {
                after(refuse).await;
                anyone.refuse(&card.id).await
            },
        );
        let decision = decision.unwrap();
        let taken = [allow, deny, refuse]
            .into_iter()
            .filter(|answer| !matches!(answer, Err(Error::NotFound(_))));
        let taken: Vec<_> = taken
            .map(|answer| answer.map(|settled| (settled.outcome(), settled.channel())).unwrap())
            .collect();
        match decision.outcome() {
            Outcome::Lapsed => assert_eq!(taken, []),
            outcome => assert_eq!(taken, [(outcome, decision.channel())]),
        }
        (decision.id.clone(), decision.outcome().word())
    };

    let (askers, mut heard) = (join_all((0..200).map(|_| user.asker())).await, Vec::new());
    for _ in 0..rounds(2) {
        let delays = std::iter::repeat_with(|| [0; 4].map(|_| random.random_range(0..4)));
        heard.extend(join_all(askers.iter().zip(delays).map(&race)).await);
    }
    let log = user.log();
    let recorded = log[1..].iter().map(|entry| {
        (entry["id"].as_str().unwrap().to_owned(), entry["outcome"].as_str().unwrap())
    });
    assert_eq!(log[1..].len(), heard.len());
    assert_eq!(recorded.collect::<HashSet<_>>(), heard.into_iter().collect());
}

#[tokio::test]
async fn frozen_readers_silent_clients_and_a_flooding_session_hold_nobody_else_up() {
    let user = TestHome::with_passphrase();
    let mut frozen = user.ctl(["--json", "log", "--follow"]).start();
    frozen.line();
    kill_process(Pid::from_child(&frozen.child), Signal::STOP).unwrap();
    let mut unread = Answerer::connect(&user.home).await.unwrap().watch(false).await.unwrap();
    let sockets = [user.home.ask_socket(), user.home.answer_socket()];
    let mut silent: Vec<_> =
        sockets.iter().cycle().take(300).map(|path| UnixStream::connect(path).unwrap()).collect();
    silent[..100].iter_mut().for_each(|client| client.write_all(b"PRI * HTTP/2.0\r\n").unwrap());

    let flooder = user.asker().await;
    let flood = async |n: usize| {
        let request = Request::shell(format!("git push origin {n}"), &user.project)
            .in_session(Session::new("flood", "flood"));
        let mut call = flooder.start(Request { timeout_secs: 3600, ..request });
        (call.next().await.unwrap(), call)
    };
    let calls = join_all((0..1100).map(flood)).await;
    let refused = calls.iter().filter(|(step, _)| matches!(step, Step::Decided(decision) if decision.message.contains("1000 waiting cards")));
    assert_eq!(refused.count(), 100);

    let others = async {
        let (asker, person) = (user.asker().await, user.person().await);
        assert_eq!(
            asker.ask(Request::shell("ls", &user.project)).await.unwrap().outcome(),
            Outcome::Allowed
        );
        let mut call = asker.start(Request::shell("git push", &user.project));
        let Step::Queued(card) = call.next().await.unwrap() else { panic!("no card") };
        person.allow(&card, Reach::Once).await.unwrap();
        assert_eq!(call.decision(|_| {}).await.unwrap().outcome(), Outcome::Allowed);
        drop(calls);
        while !person.cards().await.unwrap().is_empty() {
            sleep(Duration::from_millis(100)).await;
        }
    };
    timeout(TIMEOUT, others).await.unwrap();
    assert!(unread.next().await.unwrap().is_some());
}
