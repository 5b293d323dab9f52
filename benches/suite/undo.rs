//! What undo costs in a large work tree, beside a database, and beside bulk that git ignores.

use std::{
    fs::{self, File},
    io::Write,
    os::unix::fs::{FileExt, MetadataExt},
    path::Path,
    process::Command,
    time::Duration,
};

use approvald_base::figures::size;
use approvald_harness::{Runs, TestHome};
use rand::Rng;

use crate::{
    measure::{figure, output, resident_mb, spread, time, timed},
    sandbox::{fill, name},
};

const FILES: usize = 200_000;
const ROUNDS: usize = 20;

pub fn run() {
    large_work_tree();
    database();
    ignored_images();
}

fn large_work_tree() {
    let user = started();
    fill(&user, FILES);
    time("200,000 files, unconfined", ROUNDS, |_| assert_ran(user.command("sh").arg("script.sh")));
    // As for someone who is at work in it, the kernel has the work tree's inodes in memory.
    time("git status, for comparison", 2, |_| drop(user.command("git").arg("status").run().ok()));
    spread("the first confined command", vec![confined(&user, "")]);
    let first_bytes = stored_bytes(&user);
    figure("the store after it", size(first_bytes));
    figure("the daemon's memory", format_args!("{:.0} MB", resident_mb(user.daemon_pid())));

    spread("a later one", (0..ROUNDS).map(|_| confined(&user, "")).collect());
    let after_edits = (0..ROUNDS).map(|round| {
        (0..10).for_each(|file| user.write(name(file * 2900), format!("edit {round} {file}")));
        confined(&user, "")
    });
    spread("a later one, with 10 files edited since", after_edits.collect());

    let before_deletions = stored_bytes(&user);
    let mut deletions = Vec::new();
    let mut undos = Vec::new();
    for round in 0..ROUNDS {
        let file = name(round * 9973 + 1);
        deletions.push(confined(&user, &format!("rm {file}")));
        undos.push(timed(|| drop(output(&mut user.ctl(["undo", "--yes"]), b""))));
        assert!(user.project.join(file).exists());
    }
    spread("one that deletes a file", deletions);
    spread("undoing that", undos);
    let growth = (stored_bytes(&user) - before_deletions) / ROUNDS as u64;
    figure("the store's growth for each such pair", size(growth));

    user.ctl(["stop"]).run().ok();
    user.ctl(["status"]).run().ok();
    spread("the first confined command of a new daemon", vec![confined(&user, "")]);
}

fn database() {
    let user = started();
    user.write(".gitignore", "app.db\n");
    let database = write_noise(&user.project.join("app.db"), 97_000_000);
    spread("a 97 MB database, the first command", vec![confined(&user, "")]);
    let first_bytes = stored_bytes(&user);
    let rounds = (0..ROUNDS as u64).map(|round| {
        // A database changes its header and a page.
        database.write_all_at(&round.to_le_bytes(), 24).unwrap();
        confined(
            &user,
            &format!(
                "printf x | dd of=app.db bs=4096 seek={} conv=notrunc 2>/dev/null",
                round * 1000
            ),
        )
    });
    spread("a command that changes a page of it", rounds.collect());
    figure("the store's growth in 20 of them", size(stored_bytes(&user) - first_bytes));
}

fn ignored_images() {
    let user = started();
    user.write(".gitignore", "images\n");
    fs::create_dir(user.project.join("images")).unwrap();
    for number in 0..6000 {
        write_noise(&user.project.join(format!("images/{number}.jpg")), 500_000);
    }
    rustix::fs::sync();
    spread("3 GB of ignored images, the first command", vec![confined(&user, "")]);
    figure("the store after it", size(stored_bytes(&user)));
}

/// A home whose daemon has started and has probed the sandbox.
fn started() -> TestHome {
    let user = TestHome::new();
    let status = user.ctl(["--json", "status"]).run().ok().json();
    assert_eq!(status["sandbox"]["available"], true, "{status}");
    user
}

/// How long `approvalctl run` takes over `script`, from its request to its end.
fn confined(user: &TestHome, script: &str) -> Duration {
    let script = format!("{script}\necho ran");
    if fs::read_to_string(user.project.join("script.sh")).ok().as_ref() != Some(&script) {
        user.write("script.sh", script);
    }
    timed(|| assert_ran(&mut user.ctl(["run", "--", "sh script.sh"])))
}

fn assert_ran(command: &mut Command) {
    assert_eq!(output(command, b""), "ran\n");
}

fn write_noise(path: &Path, length: usize) -> File {
    let mut bytes = vec![0; length];
    rand::rng().fill_bytes(&mut bytes);
    let mut file = File::create(path).unwrap();
    file.write_all(&bytes).unwrap();
    file
}

/// The space that only the store takes up.
fn stored_bytes(user: &TestHome) -> u64 {
    fn below(path: &Path) -> u64 {
        match (fs::read_dir(path), fs::metadata(path)) {
            (Ok(entries), _) => entries.map(|entry| below(&entry.unwrap().path())).sum(),
            (_, Ok(file)) if file.nlink() == 1 => file.len(),
            _ => 0,
        }
    }
    below(&user.home.state_dir().join("undo"))
}
