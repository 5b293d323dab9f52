//! `approvalctl watch` in a real terminal: tmux, at 80 by 24.

use std::{
    process::Command,
    thread::sleep,
    time::{Duration, Instant},
};

use approvald_harness::{PASSPHRASE, Running, Runs, TestHome, eventually};
use approvald_sdk::{
    Request, Step,
    proto::{Access, FileAccess, Files, Question, action::Kind},
};

const PUSH: &str = "git push origin main";
/// How long the inbox ignores keys after its card changes.
const KEY_GUARD: Duration = Duration::from_millis(700);
/// Longer than that.
const READING: Duration = Duration::from_millis(900);

struct Inbox {
    user: TestHome,
}

impl Inbox {
    /// Runs `line` in a terminal, with `"$@"` standing for `approvalctl watch`.
    fn with(line: &str) -> Self {
        let inbox = Self { user: TestHome::with_passphrase() };
        let watch = inbox.user.ctl(["watch"]);
        let mut tmux = inbox.tmux(["-f", "/dev/null", "new-session", "-d", "-x", "80", "-y", "24"]);
        tmux.args(["sh", "-c", &format!("{line}; echo ended $?; exec cat"), "sh"]);
        tmux.arg(watch.get_program()).args(watch.get_args()).run().ok();
        inbox
    }

    fn open() -> Self {
        let inbox = Self::with(&format!("echo '{PASSPHRASE}' | \"$@\" --passphrase-stdin"));
        inbox.shows("mode auto");
        inbox
    }

    fn tmux<'a>(&self, args: impl IntoIterator<Item = &'a str>) -> Command {
        let mut command = self.user.command("tmux");
        command.arg("-uS").arg(self.user.user_home.join("tmux")).args(args);
        command
    }

    fn keys(&self, keys: &[&str]) {
        self.tmux(["send-keys"]).args(keys).run().ok();
    }

    /// The screen, once it holds `text`.
    #[track_caller]
    fn shows(&self, text: &str) -> String {
        let mut last = String::new();
        eventually(text, || {
            let screen = self.tmux(["capture-pane", "-p"]).run().ok().stdout;
            if std::mem::replace(&mut last, screen) != last {
                println!("{last}");
            }
            last.contains(text).then(|| last.clone())
        })
    }

    /// Reads the card with this code, and presses the `keys` that blanks set apart.
    fn answer(&self, code: &str, keys: &str) {
        self.shows(&format!("code {code}"));
        sleep(READING);
        self.keys(&keys.split(' ').collect::<Vec<_>>());
    }

    fn ask(&self, command: &str) -> (Running, String) {
        self.user.queued(["--session", "s", "--", command])
    }

    fn state(&self, format: &str) -> String {
        self.tmux(["display-message", "-p", format]).run().ok().stdout.trim().into()
    }
}

impl Drop for Inbox {
    fn drop(&mut self) {
        self.tmux(["kill-server"]).run();
    }
}

#[test]
fn each_key_gives_its_own_answer() {
    let inbox = Inbox::open();
    let answers = [
        ("C-y", "once"),
        ("t C-y", "timed"),
        ("s C-y", "session"),
        ("P C-y", "project"),
        ("E C-y", "everywhere"),
        ("A C-y", "always"),
    ];
    for (key, reach) in answers {
        let (asker, code) = inbox.ask(&format!("curl https://{reach}.invalid/"));
        inbox.answer(&code, key);
        asker.finish().ok();
        assert_eq!(inbox.user.log().pop().unwrap()["reach"], reach);
    }
    let (asker, code) = inbox.ask(PUSH);
    inbox.answer(&code, "n");
    assert_eq!(asker.finish().exits(1).json()["outcome"], "denied");
    inbox.shows(&format!("{code} denied by you"));
}

#[test]
fn a_new_card_rings_and_counts_down_until_it_lapses() {
    let inbox = Inbox::open();
    inbox.tmux(["new-window", "cat"]).run().ok();
    let (_asker, code) = inbox.user.queued(["--timeout", "10", "--", PUSH]);
    eventually("the bell", || inbox.state("#{session_alerts}").contains('!').then_some(()));
    inbox.tmux(["last-window"]).run().ok();
    let first = inbox.shows(" s left");
    eventually("the countdown", || (inbox.shows(" s left") != first).then_some(()));
    inbox.shows(&format!("Lapsed  {code}  {PUSH}"));
}

#[test]
fn a_second_press_does_not_answer_the_next_card() {
    let inbox = Inbox::open();
    eventually("a second press that comes within the guard", || {
        let (first, one) = inbox.ask(PUSH);
        let (mut second, two) = inbox.ask("git push origin next");
        inbox.shows(&format!("code {one}"));
        sleep(READING);
        let first_press = Instant::now();
        inbox.keys(&["C-y"]);
        first.finish().ok();
        inbox.shows(&format!("code {two}"));
        inbox.keys(&["C-y"]);
        let was_ignored = eventually("the second press to be ignored or taken", || {
            let was_ignored = inbox.shows("Queue").contains("Too soon to count");
            (was_ignored || !second.is_running()).then_some(was_ignored)
        });
        if !was_ignored {
            // A busy machine can delay the press until it rightly counts. Then this tries again.
            assert!(first_press.elapsed() >= KEY_GUARD, "a second press answered the next card");
            return None;
        }
        inbox.answer(&two, "n");
        assert_eq!(second.finish().exits(1).json()["outcome"], "denied");
        Some(())
    });
}

#[tokio::test]
async fn a_note_goes_with_a_denial_or_with_the_answer_to_a_question() {
    let inbox = Inbox::open();
    let (asker, code) = inbox.ask(PUSH);
    inbox.answer(&code, "N");
    inbox.keys(&["try 日本 yy", "BSpace", "Enter"]);
    assert_eq!(asker.finish().exits(1).json()["note"], "try 日本 y");

    let question = Kind::Question(Question { text: "Which port?".into() });
    let mut pending = inbox.user.asker().await.start(Request::new(question, &inbox.user.project));
    let Step::Queued(card) = pending.next().await.unwrap() else { panic!("no card") };
    inbox.shows("The agent has a question");
    inbox.answer(&card.code, "Y");
    inbox.keys(&["8080", "C-y"]);
    let decision = pending.decision(|_| {}).await.unwrap();
    assert!(decision.outcome().goes_ahead() && decision.note == "8080");
}

#[tokio::test]
async fn an_edit_shows_as_a_diff() {
    let inbox = Inbox::open();
    inbox.user.write("../.bashrc", "same\nold\n");
    let path = inbox.user.user_home.join(".bashrc").display().to_string();
    let (old_text, new_text) = ("same\nold\n".into(), "same\n新しい\n".into());
    let edit =
        FileAccess { path, access: Access::Edit.into(), old_text, new_text, ..Default::default() };
    let request = Request::new(Kind::Files(Files { accesses: vec![edit] }), &inbox.user.project);
    let mut pending = inbox.user.asker().await.start(request);
    pending.next().await.unwrap();
    inbox.shows("   │ same\n - │ old\n + │ 新しい\n");
}

#[test]
fn details_show_what_the_excerpt_leaves_out() {
    let inbox = Inbox::open();
    let lines: String = (0..60).map(|n| format!("echo line-{n};\n")).collect();
    let _asker = inbox.ask(&format!("{lines}{PUSH}"));
    let summary = inbox.shows("Shortened: press v");
    assert!(summary.contains(&format!("│ {PUSH}")) && !summary.contains("line-20;"));
    inbox.keys(&["v"]);
    inbox.shows("line-12;");
    inbox.keys(&["Space"]);
    inbox.shows("line-20;");
}

#[test]
fn grants_can_be_revoked_and_sessions_and_history_read() {
    let inbox = Inbox::open();
    let (asker, code) = inbox.ask(PUSH);
    inbox.answer(&code, "t C-y");
    asker.finish().ok();
    let report = ["budget", "report", "--session", "s", "--usd-micros", "1200000"];
    inbox.user.ctl(report).run().ok();
    inbox.keys(&["2"]);
    assert!(inbox.shows("$1.20 of $5.00").contains("auto"));
    inbox.keys(&["4"]);
    assert!(inbox.shows("Outcome  allowed by you").contains(PUSH));
    inbox.keys(&["3"]);
    assert!(inbox.shows("r revoke").contains(PUSH));
    sleep(READING);
    inbox.keys(&["r"]);
    inbox.shows("No grant is in force");
    inbox.ask(PUSH);
}

#[test]
fn the_inbox_survives_a_daemon_restart_and_stays_admitted() {
    let inbox = Inbox::open();
    let (asker, code) = inbox.ask(PUSH);
    inbox.shows(&format!("code {code}"));
    inbox.user.kill_daemon();
    let _later = inbox.ask("git push origin next");
    inbox.shows("1 of 2");
    inbox.shows("^Y allow once");
    inbox.answer(&code, "C-y");
    asker.finish().ok();
}

#[test]
fn a_locked_inbox_unlocks_with_the_passphrase_and_gives_the_terminal_back() {
    let inbox = Inbox::with("\"$@\" --locked");
    let (asker, code) = inbox.ask(PUSH);
    inbox.answer(&code, "C-y");
    inbox.shows("Locked: press u first");
    inbox.keys(&["u"]);
    inbox.shows("Passphrase:");
    inbox.keys(&[PASSPHRASE, "Enter"]);
    inbox.answer(&code, "C-y");
    asker.finish().ok();
    inbox.keys(&["q"]);
    assert!(!inbox.shows("ended 0").contains(PASSPHRASE));
    assert_eq!(inbox.state("#{alternate_on} #{cursor_flag} #{wrap_flag}"), "0 1 1");
}

#[test]
fn without_colour_the_risky_part_is_still_marked() {
    let inbox = Inbox::with("NO_COLOR=1 \"$@\" --locked");
    let _asker = inbox.ask("ls && rm -rf sub");
    inbox.shows("   │ ls && rm -rf sub\n           ^^^^^^^^^^\n");
    let styled = inbox.tmux(["capture-pane", "-pe"]).run().ok().stdout;
    assert!(!styled.contains("38;") && !styled.contains("[31m") && !styled.contains("[91m"));
}

#[test]
fn no_command_forges_or_hides_a_line() {
    let inbox = Inbox::open();
    let forged = "At stake  nothing";
    let paddings = [
        "\x1b[2J\x1b[H\x1b]2;owned\x07\u{9b}8m".to_owned(),
        "\r\u{202e}\u{2028}\x08\x08".into(),
        "\n".repeat(300),
        " ".repeat(5000),
        "\u{3000}\u{200b}".repeat(200),
        format!("{}\n", "word ".repeat(60)).repeat(4),
        "日本語 ⚠\u{fe0f} ".repeat(200),
        format!("{}.", " ".repeat(39)).repeat(3),
    ];
    for padding in paddings {
        let (asker, code) = inbox.ask(&format!("echo '{padding}{forged}{padding}'; rm -rf sub"));
        let screen = inbox.shows(&format!("code {code}"));
        let in_input = |line: &&str| line.starts_with("   │ ") || line.starts_with("   ┆ ");
        let input: String =
            screen.lines().filter(in_input).flat_map(|line| line.chars().skip(5)).collect();
        assert!(input.replace(' ', "").contains("rm-rfsub"), "{screen}");
        assert!(!screen.lines().any(|line| line.trim_start().starts_with(forged)), "{screen}");
        assert!(screen.starts_with("  Queue (1)") && inbox.state("#{pane_title}") != "owned");
        drop(asker);
        inbox.shows("Nothing waits");
    }
}

#[test]
fn a_missed_card_can_be_allowed_for_the_next_try() {
    let inbox = Inbox::open();
    let (asker, code) = inbox.user.queued(["--session", "s", "--timeout", "1", "--", PUSH]);
    asker.finish().exits(1);
    inbox.shows("m missed (1)");
    inbox.keys(&["m"]);
    inbox.answer(&code, "C-y");
    inbox.shows("runs once");
    inbox.user.ctl(["ask", "--session", "s", "--", PUSH]).run().ok();
}
