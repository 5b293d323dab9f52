//! What months of records cost, and what badly behaved clients cost the others.

use std::{
    os::unix::net::UnixStream,
    process::Command,
    thread::{self, sleep},
    time::{Duration, Instant},
};

use approvald_harness::{Runs, TestHome};
use approvald_sdk::{Answerer, Asker, Outcome, Request, Session, new_id};
use futures_util::future::join_all;
use tokio::sync::oneshot;

use crate::measure::{block_on, figure, output, resident_mb, spread, time, timed};

const CALLERS: usize = 32;
const CALLS_A_SESSION: usize = 500;
const IDLE: Duration = Duration::from_secs(20);

/// A command of everyday length, in sessions of everyday length.
async fn decide(user: &TestHome, asker: &Asker, n: usize) -> Duration {
    let line = format!(
        "grep -rn 'fn handle_{}' sub --include='*.rs' | head -20 && sed -n '1,{n}p' README.md",
        new_id()
    );
    let request = Request::shell(line, &user.project)
        .in_session(Session::new("bench", format!("session-{}", n / CALLS_A_SESSION)));
    let start = Instant::now();
    assert!(asker.ask(request).await.unwrap().outcome().goes_ahead());
    start.elapsed()
}

fn deciding(what: &str, user: &TestHome, first: usize) {
    block_on(async {
        let (asker, mut samples) = (user.asker().await, Vec::new());
        for n in first..first + 1000 {
            samples.push(decide(user, &asker, n).await);
        }
        spread(what, samples);
    });
}

/// As a hook's calls come: one at a time, to a daemon whose threads have all gone to sleep.
fn deciding_after_pauses(user: &TestHome) {
    block_on(async {
        let asker = user.asker().await;
        let mut samples = Vec::new();
        for n in 0..300 {
            sleep(Duration::from_millis(20));
            samples.push(decide(user, &asker, n).await);
        }
        spread("a decision after 20 ms of quiet", samples);
    });
}

fn memory(what: &str, user: &TestHome) {
    figure(what, format_args!("{:.1} MB", resident_mb(user.daemon_pid())));
}

/// The processor time that a process has used, in all its threads. Linux only.
fn cpu_time(pid: u32) -> Option<Duration> {
    let nanos = |task: std::fs::DirEntry| {
        std::fs::read_to_string(task.path().join("schedstat"))
            .ok()?
            .split(' ')
            .next()?
            .parse::<u64>()
            .ok()
    };
    Some(Duration::from_nanos(
        std::fs::read_dir(format!("/proc/{pid}/task")).ok()?.flatten().filter_map(nanos).sum(),
    ))
}

fn grow_to(decisions: usize) {
    let user = TestHome::new();
    let pid = user.daemon_pid();
    sleep(Duration::from_secs(1));
    let before = cpu_time(pid);
    sleep(IDLE);
    if let Some((before, after)) = before.zip(cpu_time(pid)) {
        figure(
            "idle on a new store: processor time in 20 s",
            format_args!("{:.1?}", after.saturating_sub(before)),
        );
    }
    memory("idle on a new store: memory", &user);
    deciding("a decision on a new store", &user, 0);
    let oldest = user.log()[0]["id"].as_str().unwrap().to_owned();

    let filling = timed(|| {
        block_on(async {
            let asker = user.asker().await;
            let caller = async |caller| {
                for n in (1000 + caller..decisions - 1000).step_by(CALLERS) {
                    decide(&user, &asker, n).await;
                }
            };
            join_all((0..CALLERS).map(caller)).await;
        });
    });
    figure(&format!("making {decisions} decisions"), format_args!("{filling:.1?}"));
    deciding("a decision after that", &user, decisions - 1000);
    memory("memory", &user);
    let used = output(Command::new("du").arg("-sk").arg(user.home.state_dir()), b"");
    let kib: usize = used.split_whitespace().next().unwrap().parse().unwrap();
    figure("disk", format_args!("{} bytes a decision", kib * 1024 / decisions));

    let start = |what| {
        figure(
            what,
            format_args!("{:.1?}", timed(|| drop(output(&mut user.ctl(["ask", "--", "ls"]), b"")))),
        )
    };
    user.kill_daemon();
    start("from SIGKILL to the next decision");
    memory("memory after that start", &user);
    user.ctl(["stop"]).run().ok();
    start("from a clean stop to the next decision");
    for (what, filter) in [
        ("a page of log", &[][..]),
        ("a page of the oldest session", &["--session", "session-0"]),
        ("the oldest request, by id", &[&oldest]),
        ("a filter that matches nothing", &["--outcome", "lapsed"]),
    ] {
        time(what, 20, |_| drop(output(user.ctl(["log"]).args(filter), b"")));
    }
    figure(
        "audit verify",
        format_args!("{:.1?}", timed(|| drop(user.ctl(["audit", "verify"]).output()))),
    );
    user.ctl(["audit", "export"]).stdout(std::process::Stdio::null()).status().unwrap();
    memory("memory after verifying and exporting everything", &user);
}

pub fn run_cold() {
    deciding_after_pauses(&TestHome::new());
}

pub fn run() {
    grow_to(100_000);
}

pub fn run_million() {
    grow_to(1_000_000);
}

/// Times one caller while `abuse` goes on in another thread. It says when it has begun.
fn beside(what: &str, user: &TestHome, abuse: impl AsyncFnOnce(oneshot::Sender<()>) + Send) {
    let ((begin, begun), (stop, stopped)) = (oneshot::channel(), oneshot::channel::<()>());
    thread::scope(|scope| {
        scope.spawn(|| {
            block_on(async {
                tokio::select! {
                    () = abuse(begin) => unreachable!("abuse goes on until it is stopped"),
                    _ = stopped => {}
                }
            })
        });
        begun.blocking_recv().unwrap();
        deciding(what, user, 0);
        drop(stop);
    });
    user.cards(0);
}

pub fn run_crowded() {
    let user = &TestHome::with_passphrase();
    let flood = |line: String| {
        Request::shell(line, &user.project).in_session(Session::new("flood", "flood"))
    };
    deciding("a decision, alone", user, 0);
    beside("beside 900 clients that send nothing", user, async |begin| {
        let _silent: Vec<_> =
            (0..900).map(|_| UnixStream::connect(user.home.ask_socket()).unwrap()).collect();
        begin.send(()).unwrap();
        std::future::pending().await
    });
    beside("beside 1,000 waiting cards and a stuck watcher", user, async |begin| {
        let _unread = Answerer::connect(&user.home).await.unwrap().watch(false).await.unwrap();
        let asker = user.asker().await;
        let mut calls: Vec<_> =
            (0..1000).map(|n| asker.start(flood(format!("git push origin {n}")))).collect();
        join_all(calls.iter_mut().map(|call| call.next())).await;
        begin.send(()).unwrap();
        std::future::pending().await
    });
    for (what, bytes) in [
        ("beside a session with 200 calls always open", 0),
        ("the same, with 60 KB commands", 60_000),
    ] {
        beside(what, user, async |begin| {
            let asker = user.asker().await;
            let caller = async |_| {
                loop {
                    let decision = asker
                        .ask(flood(format!("echo {}{}", new_id(), " word".repeat(bytes / 5))))
                        .await;
                    assert_eq!(decision.unwrap().outcome(), Outcome::Allowed);
                }
            };
            begin.send(()).unwrap();
            join_all((0..200).map(caller)).await;
        });
    }
    let tree = user.user_home.join("large");
    for n in 0..20_000 {
        std::fs::create_dir_all(tree.join(format!("{}/{n}", n % 100))).unwrap();
    }
    for (what, sessions) in [
        ("beside eight searches of a large tree, in one session", 1),
        ("the same, in eight sessions", 8),
    ] {
        beside(what, user, async |begin| {
            let asker = user.asker().await;
            let searcher = async |n: usize| {
                let session = Session::new("slow", format!("slow-{}", n % sessions));
                loop {
                    let search =
                        Request::shell("grep -r word .", &tree).in_session(session.clone());
                    asker.check(search, None).await.unwrap();
                }
            };
            begin.send(()).unwrap();
            join_all((0..8).map(searcher)).await;
        });
    }
    memory("memory after that", user);
}
