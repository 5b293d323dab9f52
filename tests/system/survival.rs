//! Power cuts, a full disk and a clock that jumps. The first two mount a disk image, and so need root.
//!
//! The long run is
//! `APPROVALD_ROUNDS=100 cargo test --features system-tests --test system power_cuts -- --nocapture`.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::PathBuf,
    process::Command,
    thread::sleep,
    time::Duration,
};

use approvald_harness::{Load, Runs, TestHome, eventually, program, rounds, seeded};
use rand::RngExt;
use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};
use tempfile::TempDir;

const PUSH: &str = "git push origin main";

/// A file system in an image file, which holds just what its "drive" has been given.
struct Disk {
    image: PathBuf,
    mount: PathBuf,
    _dir: TempDir,
}

impl Disk {
    fn new(mib: u64) -> Self {
        let disk = Self::unmounted();
        File::create(&disk.image).unwrap().set_len(mib << 20).unwrap();
        let eager = "lazy_itable_init=0,lazy_journal_init=0";
        Command::new("/usr/sbin/mkfs.ext4")
            .args(["-q", "-m0", "-E", eager])
            .arg(&disk.image)
            .run()
            .ok();
        disk.mount();
        disk
    }

    /// One without an image. Unlike ext4, it keeps no blocks back once it is full.
    fn in_memory(mib: u64) -> Self {
        let disk = Self::unmounted();
        Command::new("mount")
            .args(["-t", "tmpfs", "-o", &format!("size={mib}m"), "tmpfs"])
            .arg(&disk.mount)
            .run()
            .ok();
        disk
    }

    fn unmounted() -> Self {
        let dir = tempfile::tempdir_in("/var/tmp").unwrap();
        let disk = Self { image: dir.path().join("image"), mount: dir.path().join("m"), _dir: dir };
        fs::create_dir(&disk.mount).unwrap();
        disk
    }

    /// No timer commits the journal, so only a sync saves anything, and a copy is not torn by one.
    fn mount(&self) {
        Command::new("mount")
            .args(["-o", "loop,commit=3600"])
            .args([&self.image, &self.mount])
            .run()
            .ok();
    }

    /// Stops `writer`, and brings the disk back as it would be had the power failed at that moment.
    fn cut_power(&self, writer: approvald_harness::Running) {
        let (pid, copy) = (Pid::from_child(&writer.child), self.image.with_extension("copy"));
        kill_process(pid, Signal::STOP).unwrap();
        assert!(waitpid(Some(pid), WaitOptions::UNTRACED).unwrap().unwrap().1.stopped());
        Command::new("cp").arg("--sparse=always").args([&self.image, &copy]).run().ok();
        drop(writer);
        eventually("the disk to be free", || {
            (Command::new("umount").arg(&self.mount).run().code == 0).then_some(())
        });
        fs::rename(copy, &self.image).unwrap();
        self.mount();
    }

    /// Leaves no block free, until the returned file is removed.
    fn fill(&self) -> PathBuf {
        let path = self.mount.join("filler");
        let mut file = File::options().create(true).append(true).open(&path).unwrap();
        for size in [u64::MAX, 1 << 20, 1 << 16] {
            let _ = io::copy(&mut io::repeat(0).take(size), &mut file);
            file.sync_all().unwrap();
        }
        path
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        Command::new("umount").arg("--lazy").arg(&self.mount).run();
    }
}

#[test]
fn power_cuts_lose_no_decision_and_allow_nothing_that_waited() {
    let (disk, mut random) = (Disk::new(1024), seeded(0));
    let user = TestHome::under(&disk.mount);
    Command::new("sync").arg("-f").arg(&disk.mount).run().ok();
    // From here on, nothing is saved unless approvald syncs it: not the store, nor the passphrase.
    let daemon = user.daemon([]);
    user.as_person(["passphrase"]).ok();
    disk.cut_power(daemon);

    let load = Load::on(&user);
    for _ in 0..rounds(5) {
        let daemon = user.daemon([]);
        load.await_answer();
        sleep(Duration::from_micros(random.random_range(0..400_000)));
        disk.cut_power(daemon);
    }
    let _daemon = user.daemon([]);
    println!("{}", load.check(&user));
}

/// A cut finds the lack of this too seldom for the test above to guard it.
#[test]
fn every_sync_that_sled_makes_reaches_the_drive() {
    let user = TestHome::new();
    let mut traced = user.command("strace");
    traced.args(["-f", "-e", "trace=sync_file_range,fdatasync"]).arg(program("approvald"));
    let daemon = traced.args(user.home.flags()).start();
    eventually("the daemon to listen", || user.is_listening().then_some(()));
    user.ctl(["stop"]).run().ok();
    assert!(!daemon.finish().says("fdatasync(").stderr.contains("sync_file_range("));
}

#[test]
fn on_a_full_disk_calls_are_refused_with_the_cause_until_there_is_room() {
    let disk = Disk::new(32);
    let user = TestHome::under(&disk.mount);
    user.as_person(["passphrase"]).ok();
    let (pid, (waiting, code)) = (user.daemon_pid(), user.queued(["--", PUSH]));
    let filler = disk.fill();
    for line in ["ls", PUSH] {
        user.ctl(["ask", "--", line]).run().exits(1).says("is full");
    }
    user.ctl(["hook", "claude"])
        .run_with(user.claude_payload("s", "ls").to_string())
        .says("deny")
        .says("is full");
    user.as_person(["approve", &code]).exits(1).says("is full");
    assert_eq!(waiting.finish().exits(1).says("is full").json()["outcome"], "blocked");
    assert_eq!(user.log().len(), 1);

    fs::remove_file(filler).unwrap();
    eventually("calls to pass", || (user.ctl(["ask", "--", "ls"]).run().code == 0).then_some(()));
    assert_eq!(user.daemon_pid(), pid);
    user.ctl(["audit", "verify"]).run().ok();
}

#[test]
fn a_daemon_that_must_start_on_a_full_disk_names_the_cause_and_keeps_its_store() {
    let disk = Disk::in_memory(16);
    let user = TestHome::under(&disk.mount);
    user.ctl(["ask", "--", "ls"]).run().ok();
    user.kill_daemon();
    // The log has no block left in which to say why.
    File::create(user.home.log_file()).unwrap();
    let filler = disk.fill();
    let refused = user.ctl(["ask", "--", "ls"]).run().says("is full");
    assert_ne!(refused.code, 0);

    fs::remove_file(filler).unwrap();
    eventually("calls to pass", || (user.ctl(["ask", "--", "ls"]).run().code == 0).then_some(()));
    assert_eq!(user.log().len(), 2);
}

#[test]
fn a_clock_that_is_set_back_lengthens_no_card_and_no_grant() {
    let user = TestHome::with_passphrase();
    user.config("[approval]\nttl_secs = 5");
    user.ctl(["stop"]).run().ok();
    let clock = user.project.join("clock");
    let set_clock = |offset| {
        user.write("clock.new", offset);
        fs::rename(clock.with_extension("new"), &clock).unwrap();
    };
    let start = || {
        user.daemon(
            crate::clock::variables()
                .into_iter()
                .chain([("FAKETIME_TIMESTAMP_FILE", clock.to_str().unwrap())]),
        )
    };
    set_clock("+0");
    let daemon = start();

    let (granted, code) = user.queued(["--session", "s", "--", PUSH]);
    user.as_person(["approve", &code, "--for", "timed"]).ok();
    granted.finish().ok();
    let (waiting, _) = user.queued(["--timeout", "5", "--", PUSH]);
    set_clock("-1d");
    assert_eq!(waiting.finish().json()["outcome"], "lapsed");
    let entry = user.log().pop().unwrap();
    assert!(entry["at"].as_str() < entry["asked_at"].as_str(), "the clock did not move: {entry}");
    let (waiting, _) = user.queued(["--session", "s", "--timeout", "5", "--", PUSH]);

    // Frozen, the asker cannot start a daemon of its own with the true time.
    let asker = Pid::from_child(&waiting.child);
    kill_process(asker, Signal::STOP).unwrap();
    drop(daemon);
    set_clock("-2d");
    let _daemon = start();
    kill_process(asker, Signal::CONT).unwrap();
    assert_eq!(waiting.finish().json()["outcome"], "lapsed");
}

#[test]
fn an_expired_command_is_in_no_byte_of_the_state() {
    let user = TestHome::new();
    let daemon = user.daemon(crate::clock::variables().into_iter().chain([("FAKETIME", "-31d")]));
    user.as_person(["passphrase"]).ok();
    user.ctl(["ask", "--session", "s", "--", "echo long-ago"]).run().ok();
    let (asker, code) = user.queued(["--session", "s", "--", "git push origin long-ago"]);
    user.ctl(["deny", &code]).run().ok();
    asker.finish();
    let is_in_state = || {
        user.command("grep").args(["-rq", "long-ago"]).arg(user.home.state_dir()).run().code != 1
    };
    assert!(is_in_state());
    drop(daemon);

    user.ctl(["ask", "--", "echo today"]).run().ok();
    eventually("the old commands to be erased", || (!is_in_state()).then_some(()));
    assert_eq!(user.log().pop().unwrap()["input"], "echo today");
    user.ctl(["audit", "verify"]).run().ok();
}
