//! What confinement adds to a command, with the snapshots before and after it.

use std::{process::Command, thread, time::Duration};

use approvald_harness::{Runs, TestHome};

use crate::measure::{figure, output, spread, time, timed};

const LINE: &str = "sh script.sh";

pub fn run() {
    for (files, rounds) in [(300, 100), (50_000, 20)] {
        let user = TestHome::new();
        fill(&user, files);
        let status = user.ctl(["--json", "status"]).run().ok().json();
        if status["sandbox"]["available"] != true {
            return figure("no sandbox", &status["sandbox"]);
        }
        let confined = || user.ctl(["run", "--", LINE]);
        let run = |command: &mut Command| assert_eq!(output(command, b""), "ran\n");
        time(&format!("{files} files, unconfined"), rounds, |_| {
            run(user.command("bash").args(["-c", LINE]))
        });
        spread(
            &format!("{files} files, confined, first snapshot"),
            vec![timed(|| run(&mut confined()))],
        );
        time(
            &format!("{files} files, confined, nothing changed"),
            rounds,
            |_| run(&mut confined()),
        );
        let edited = (0..rounds).map(|round| {
            (0..10).for_each(|file| user.write(name(file * 29), format!("edit {round} {file}")));
            timed(|| run(&mut confined()))
        });
        spread(&format!("{files} files, confined, 10 edited since"), edited.collect());
        by_ticket(&user, files, rounds);
        user.write(".env", "KEY=value");
        time(&format!("{files} files, confined, with a .env to mask"), rounds, |_| {
            run(&mut confined())
        });
    }
}

/// As an agent has it: the hook has answered, and its shell starts the launcher.
fn by_ticket(user: &TestHome, files: usize, rounds: usize) {
    let launched = |line: &str| {
        let answer =
            user.hook("claude").run_with(user.claude_payload("s", line).to_string()).json();
        let rewritten = answer["hookSpecificOutput"]["updatedInput"]["command"].as_str().unwrap();
        let mut shell = user.command("bash");
        shell.args(["-c", rewritten]);
        timed(|| assert_eq!(output(&mut shell, b""), "ran\n"))
    };
    spread(
        &format!("{files} files, by an agent's ticket"),
        (0..rounds).map(|_| launched(LINE)).collect(),
    );

    // Confined code times its own calls, and the same script does so outside.
    let script = "for i in {1..50}; do s=$EPOCHREALTIME; git write-tree >/dev/null; \
                  echo $((${EPOCHREALTIME/./} - ${s/./})); done";
    user.write("calls.sh", script);
    let mut bare = user.command("bash");
    bare.arg("calls.sh");
    for (name, mut command) in
        [("bare", bare), ("as a call-out", user.ctl(["run", "--", "bash calls.sh"]))]
    {
        let times = output(&mut command, b"");
        let times = times.lines().map(|micros| Duration::from_micros(micros.parse().unwrap()));
        spread(&format!("{files} files, git write-tree {name}"), times.collect());
    }
}

pub fn name(file: usize) -> String {
    format!("src/{}/{}/{file}.rs", file / 500, file / 20)
}

/// Commits `files` files of 2 KB, twenty to a folder.
pub fn fill(user: &TestHome, files: usize) {
    user.write("script.sh", "echo ran");
    (0..files).for_each(|file| user.write(name(file), format!("// {file:>60}\n").repeat(32)));
    user.command("git").args(["add", "."]).run().ok();
    user.command("git").args(["-c", "gc.auto=0", "commit", "-qm", "Fill"]).run().ok();
    // A file that has only just been written is read again.
    thread::sleep(Duration::from_millis(100));
}
