//! What the relay adds to a decision, and what waiting readers and a flood cost it.

use std::{
    io::{Read, Write},
    net::TcpStream,
    time::{Duration, Instant},
};

use approvald_harness::{Relay, TestHome};
use approvald_relay::mailbox::Client;
use approvald_sdk::{Outcome, Reach, Request, proto::queue_change::Change};

use crate::measure::{block_on, figure, resident_mb, spread};

const READERS: usize = 1000;

/// Times cards from the request on `server` to its decision, with a person on `approver` who is instant.
async fn decisions(server: &TestHome, approver: &TestHome) -> Vec<Duration> {
    let (asker, person) = (server.asker().await, approver.person().await);
    let (mut changes, mut samples) = (person.watch(true).await.unwrap(), Vec::new());
    for round in 0..300 {
        let start = Instant::now();
        let answer = async {
            loop {
                if let Some(Change::Raised(card)) = changes.next().await.unwrap().unwrap().change {
                    break person.allow(&card, Reach::Once).await.unwrap();
                }
            }
        };
        let ask = asker.ask(Request::shell(format!("git push origin {round}"), &server.project));
        assert_eq!(tokio::join!(ask, answer).0.unwrap().outcome(), Outcome::Allowed);
        samples.push(start.elapsed());
    }
    samples
}

pub fn run() {
    let (relay, server) = (Relay::start(), TestHome::new());
    let laptop = server.pair_laptop(&relay.url, &relay.url);
    let _listener = laptop.listen();
    spread("a card, answered on the same machine", block_on(decisions(&laptop, &laptop)));
    spread("a card, answered through the relay", block_on(decisions(&server, &laptop)));

    let pid = relay.process.as_ref().unwrap().child.id();
    let memory = |what: &str| figure(what, format_args!("{:.1} MB", resident_mb(pid)));
    let name = |n: usize| format!("{n:043}");
    let client = || Client::new(relay.url.parse().unwrap()).unwrap();
    memory("the relay's memory after that");
    let reader = |n| {
        let mut stream = TcpStream::connect(("127.0.0.1", relay.port)).unwrap();
        let head =
            format!("GET /v1/boxes/{}?wait=25 HTTP/1.1\r\nconnection: close\r\n\r\n", name(n));
        stream.write_all(head.as_bytes()).unwrap();
        stream
    };
    let readers: Vec<_> = (0..READERS).map(reader).collect();
    spread(
        "a card through the relay, beside 1,000 waiting readers",
        block_on(decisions(&server, &laptop)),
    );
    memory("the relay's memory with 1,000 waiting readers");
    block_on(async {
        let client = client();
        for (n, mut reader) in readers.into_iter().enumerate() {
            client.post(&name(n), "wake up").await.unwrap();
            let mut reply = String::new();
            reader.read_to_string(&mut reply).unwrap();
            assert!(reply.contains("wake up"), "reader {n} was not waiting");
        }
        let (large, mut posted) = ("x".repeat(65_000), 0);
        while client.post(&name(posted), &large).await.is_ok() {
            posted += 1;
        }
        memory(&format!("the relay's memory when it refuses, at {posted} messages"));
    });
}
