//! What confinement adds to a command, with the snapshots before and after it.

use std::{process::Command, thread, time::Duration};

use approvald_harness::{Runs, TestHome};

use crate::measure::{figure, output, spread, time, timed};

const LINE: &str = "sh script.sh";

pub fn run() {
    for (files, rounds) in [(300, 100), (50_000, 20)] {
        let site = TestHome::new();
        fill(&site, files);
        let status = site.ctl(["--json", "status"]).run().ok().json();
        if status["sandbox"]["available"] != true {
            return figure("no sandbox", &status["sandbox"]);
        }
        let confined = || site.ctl(["run", "--", LINE]);
        let run = |command: &mut Command| assert_eq!(output(command, b""), "ran\n");
        time(&format!("{files} files, unconfined"), rounds, |_| {
            run(site.command("bash").args(["-c", LINE]))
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
            (0..10).for_each(|file| site.write(name(file * 29), format!("edit {round} {file}")));
            timed(|| run(&mut confined()))
        });
        spread(&format!("{files} files, confined, 10 edited since"), edited.collect());
        site.write(".env", "KEY=value");
        time(&format!("{files} files, confined, with a .env to mask"), rounds, |_| {
            run(&mut confined())
        });
    }
}

pub fn name(file: usize) -> String {
    format!("src/{}/{}/{file}.rs", file / 500, file / 20)
}

/// Commits `files` files of 2 KB, twenty to a folder.
pub fn fill(site: &TestHome, files: usize) {
    site.write("script.sh", "echo ran");
    (0..files).for_each(|file| site.write(name(file), format!("// {file:>60}\n").repeat(32)));
    site.command("git").args(["add", "."]).run().ok();
    site.command("git").args(["-c", "gc.auto=0", "commit", "-qm", "Fill"]).run().ok();
    // A file that has only just been written is read again.
    thread::sleep(Duration::from_millis(100));
}
