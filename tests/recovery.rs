//! A daemon whose files are deleted, or whose programs are upgraded, while it runs.
#![cfg(test)]

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use approvald_harness::{Runs, TestHome, eventually, program};
use serde_json::Value;

/// A copy of the programs in a folder of the test's own, as an installer leaves them.
struct Installed<'a> {
    user: &'a TestHome,
    dir: PathBuf,
}

impl<'a> Installed<'a> {
    fn at(user: &'a TestHome, folder: &str) -> Self {
        let installed = Self { user, dir: user.user_home.join(folder) };
        fs::create_dir_all(&installed.dir).unwrap();
        installed.install();
        installed
    }

    /// `cp` writes the file, since this process must hold no program open for writing when it forks.
    fn install(&self) {
        let new = self.dir.join("new");
        self.user.command("cp").arg(program("approvalctl")).arg(&new).run().ok();
        fs::rename(new, self.dir.join("approvalctl")).unwrap();
    }

    fn ctl<'b>(&self, args: impl IntoIterator<Item = &'b str>) -> Command {
        let mut command = self.user.command(self.dir.join("approvalctl"));
        command.args(self.user.home.flags()).args(args);
        command
    }

    fn status(&self) -> Value {
        self.ctl(["--json", "status"]).run().ok().json()
    }
}

fn is_alive(pid: u32) -> bool {
    approvald_base::process::Process::find(pid).is_some()
}

fn is_served(user: &TestHome) {
    user.ctl(["ask", "--", "ls"]).run().ok().says("allowed");
}

#[test]
fn a_daemon_whose_state_is_deleted_leaves_and_takes_nothing_of_the_next_one() {
    let user = TestHome::new();
    let old = user.daemon_pid();
    fs::remove_dir_all(user.home.state_dir()).unwrap();
    is_served(&user);
    let new = user.daemon_pid();
    assert_ne!(old, new);

    eventually("the old daemon to leave", || (!is_alive(old)).then_some(()));
    is_served(&user);
    assert_eq!((user.daemon_pid(), user.log().len()), (new, 2));
}

#[test]
fn a_daemon_whose_state_is_moved_away_leaves_too() {
    let user = TestHome::new();
    let old = user.daemon_pid();
    fs::rename(user.home.state_dir(), user.user_home.join("backup")).unwrap();
    eventually("the old daemon to leave", || (!is_alive(old)).then_some(()));
    assert!(!user.home.state_dir().exists());
}

#[test]
fn deleted_sockets_are_made_again_by_the_same_daemon() {
    let user = TestHome::new();
    let daemon = user.daemon_pid();
    fs::remove_file(user.home.ask_socket()).unwrap();
    fs::remove_dir_all(user.home.answer_socket().parent().unwrap()).unwrap();
    is_served(&user);
    assert_eq!(user.daemon_pid(), daemon);
}

#[test]
fn a_daemon_whose_program_is_replaced_becomes_the_new_one_and_keeps_cards_grants_and_modes() {
    let user = TestHome::new();
    let installed = Installed::at(&user, "bin");
    let before = installed.status();
    user.as_person(["passphrase"]).ok();
    let (granted, code) = user.queued(["--session", "s", "--", "git push origin one"]);
    user.as_person(["approve", &code, "--for", "session"]).ok();
    granted.finish().ok();
    user.ctl(["mode", "recommend", "--session", "strict"]).run().ok();
    let (waiting, code) = user.queued(["--session", "s", "--", "rm -r sub"]);

    installed.install();
    let after = installed.status();
    assert_eq!(after["pid"], before["pid"]);
    assert_ne!(after["started_at"], before["started_at"]);

    eventually("the card to be whole again", || {
        user.cards(1)[0]["offers"].as_array().filter(|offers| !offers.is_empty()).map(drop)
    });
    user.as_person(["approve", &code]).ok();
    waiting.finish().ok();
    user.ctl(["ask", "--session", "s", "--", "git push origin one"]).run().ok();
    user.ctl(["ask", "--session", "strict", "--", "ls"]).run().says("recommend");
}

#[test]
fn a_daemon_whose_folder_is_gone_makes_way_for_the_next_clients_own() {
    let user = TestHome::new();
    let old = Installed::at(&user, "versions/1");
    let before = old.status();
    user.as_person(["passphrase"]).ok();
    let (waiting, code) = user.queued(["--", "rm -r sub"]);

    fs::remove_dir_all(&old.dir).unwrap();
    assert_ne!(before["pid"], user.daemon_pid());
    eventually("the card to be whole again", || {
        user.cards(1)[0]["offers"].as_array().filter(|offers| !offers.is_empty()).map(drop)
    });
    user.as_person(["approve", &code]).ok();
    waiting.finish().ok();
}

#[test]
fn a_newer_client_replaces_an_older_daemon_but_tries_only_once() {
    let user = TestHome::new();
    let pretend_older =
        |pid: u32| fs::write(user.home.lock_file(), format!("{pid} 0.0.1")).unwrap();
    let old = user.daemon_pid();
    pretend_older(old);
    let new = user.daemon_pid();
    assert!(new != old && !is_alive(old));
    assert!(!marker(user.home.state_dir()).exists());

    fs::write(marker(user.home.state_dir()), env!("CARGO_PKG_VERSION")).unwrap();
    pretend_older(new);
    assert_eq!(user.daemon_pid(), new);
}

fn marker(state_dir: &Path) -> PathBuf {
    state_dir.join("upgrade")
}
