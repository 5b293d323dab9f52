//! How soon the inbox shows a card and follows a key, as read off an emulated terminal.

use std::time::Instant;

use approvald_harness::{Runs, TestHome};
use approvald_sdk::{Asker, Pending, Request, Session};
use pty_process::{Command, Pty, Size};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::measure::{block_on, figure, resident_mb, spread};

const CARDS: usize = 1000;
const ROUNDS: usize = 100;

struct Screen {
    pty: Pty,
    terminal: vt100::Parser,
}

impl Screen {
    async fn shows(&mut self, text: &str) {
        let mut chunk = [0; 1 << 14];
        while !self.terminal.screen().contents().contains(text) {
            let length = self.pty.read(&mut chunk).await.unwrap();
            self.terminal.process(&chunk[..length]);
        }
    }
}

async fn raise(user: &TestHome, asker: &Asker, command: &str, session: usize) -> Pending {
    let request = Request::shell(command, &user.project);
    let mut pending = asker.start(request.in_session(Session::new("bench", session.to_string())));
    pending.next().await.unwrap();
    pending
}

pub fn run() {
    let user = TestHome::with_passphrase();
    (0..200).for_each(|n| user.write(format!("tree/{}/{n}", n % 10), "text\n"));
    user.command("git").args(["add", "tree"]).run().ok();
    block_on(async {
        let (pty, pts) = pty_process::open().unwrap();
        pty.resize(Size::new(24, 80)).unwrap();
        let watch = user.ctl(["watch", "--locked"]);
        let command = Command::new(watch.get_program()).args(watch.get_args()).kill_on_drop(true);
        let watch = command.spawn(pts).unwrap();
        let mut screen = Screen { pty, terminal: vt100::Parser::new(24, 80, 0) };
        let asker = user.asker().await;

        for (what, command) in [
            ("from the request to the screen", "git push origin main"),
            ("the same, with 200 files to measure", "rm -rf tree"),
        ] {
            let mut samples = Vec::new();
            for _ in 0..ROUNDS {
                screen.shows("Nothing waits").await;
                let start = Instant::now();
                let _pending = raise(&user, &asker, command, 0).await;
                screen.shows(&format!("│ {command}")).await;
                samples.push(start.elapsed());
            }
            spread(what, samples);
        }

        let (mut waiting, mut samples) = (Vec::new(), Vec::new());
        screen.shows("Nothing waits").await;
        for n in 1..=CARDS + ROUNDS {
            let start = Instant::now();
            waiting.push(raise(&user, &asker, &format!("git push origin b{n}"), n % 5).await);
            screen.shows(&format!("Queue ({n})")).await;
            samples.extend((n > CARDS).then(|| start.elapsed()));
        }
        spread("from the request to the screen, with 1,000 waiting", samples);

        let mut samples = Vec::new();
        for n in 2..ROUNDS + 2 {
            let start = Instant::now();
            screen.pty.write_all(b"j").await.unwrap();
            screen.shows(&format!("│ git push origin b{n}")).await;
            samples.push(start.elapsed());
        }
        spread("from a key to the screen, with 1,000 waiting", samples);
        figure(
            "the inbox's memory then",
            format_args!("{:.1} MB", resident_mb(watch.id().unwrap())),
        );
    });
}
