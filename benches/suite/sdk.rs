//! Durable decisions through the SDK, on a warm connection.

use std::time::Instant;

use approvald_harness::TestHome;
use approvald_sdk::{Asker, Outcome, Reach, Request, Session, Step};
use futures_util::future::join_all;

use crate::measure::{block_on, figure, spread};

const CALLERS: usize = 32;

async fn allowed(site: &TestHome, asker: &Asker, caller: usize, round: usize) {
    let request = Request::shell(format!("head -n {round} README.md && ls sub"), &site.project);
    let decision =
        asker.ask(request.in_session(Session::new("bench", caller.to_string()))).await.unwrap();
    assert_eq!(decision.outcome(), Outcome::Allowed);
}

pub fn run() {
    let site = TestHome::with_passphrase();
    block_on(async {
        let (site, asker) = (&site, &site.asker().await);
        let mut samples = Vec::new();
        for round in 0..5000 {
            let start = Instant::now();
            allowed(site, asker, 0, round).await;
            samples.push(start.elapsed());
        }
        spread("one caller", samples);

        let (start, rounds) = (Instant::now(), 2000);
        join_all((0..CALLERS).map(async |caller| {
            for round in 0..rounds {
                allowed(site, asker, caller, round).await;
            }
        }))
        .await;
        figure(
            "32 callers",
            format_args!(
                "{:.0} decisions a second",
                (CALLERS * rounds) as f64 / start.elapsed().as_secs_f64()
            ),
        );

        let (person, mut samples) = (site.person().await, Vec::new());
        for _ in 0..500 {
            let start = Instant::now();
            let mut pending = asker.start(Request::shell("git push origin main", &site.project));
            if let Step::Queued(card) = pending.next().await.unwrap() {
                person.allow(&card, Reach::Once).await.unwrap();
            }
            assert_eq!(pending.decision(|_| {}).await.unwrap().outcome(), Outcome::Allowed);
            samples.push(start.elapsed());
        }
        spread("a card, raised and answered", samples);
    });
}
