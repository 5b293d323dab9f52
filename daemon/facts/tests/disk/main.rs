//! `Disk` on a real file system and real repositories. No judged command runs.
#![expect(clippy::unwrap_used, reason = "a test may stop at its first fault")]

mod git;
mod sample;

use std::os::unix::fs::symlink;
use std::process::Command;
use std::time::Duration;
use std::{fs, thread};

use approvald_policy::Verdict::{self, Allow, Ask, Confine};
use approvald_policy::{Facts, Judgement, Node};

use crate::sample::Sample;

impl Sample {
    fn shell(&self, command: &str) -> Judgement {
        self.judge(&self.request(command))
    }

    #[track_caller]
    fn expect(&self, verdict: Verdict, command: &str) {
        let judgement = self.shell(command);
        assert_eq!(judgement.verdict, verdict, "{command}: {:?}", judgement.reasons);
    }
}

/// Waits until the files are old enough for what is read from them to be cached.
fn let_files_settle() {
    thread::sleep(Duration::from_millis(100));
}

#[test]
fn each_kind_of_file_is_told_apart_and_a_pipe_is_never_opened() {
    let sample = Sample::new();
    let path = |name| sample.root.join(name);
    assert!(Command::new("mkfifo").arg(path("pipe")).status().unwrap().success());
    symlink("nowhere", path("link")).unwrap();
    assert_eq!(sample.disk.node(&path("src")), Node::Directory);
    assert_eq!(sample.disk.node(&path("link")), Node::Link("nowhere".into()));
    assert_eq!(sample.disk.node(&path("notes.txt/below")), Node::Missing);
    assert_eq!(sample.disk.node(&path("pipe")), Node::Special);
    assert_eq!(sample.disk.text(&path("pipe")), None);
}

#[test]
fn a_cached_look_up_ends_when_its_file_changes() {
    let sample = Sample::new();
    let_files_settle();
    for command in ["git status", "rg a", "grep -r a src"] {
        sample.expect(Allow, command);
    }
    sample.git("config core.fsmonitor ./program");
    sample.expect(Confine, "git status");
    fs::write(sample.root.join(".gitignore"), "build/\n!.env").unwrap();
    sample.expect(Confine, "rg a");
    sample.write("src/id_rsa", "");
    sample.expect(Confine, "grep -r a src");
}

#[test]
fn an_included_file_counts_as_soon_as_it_changes() {
    let sample = Sample::new();
    sample.git("config include.path ../more");
    sample.expect(Allow, "git status");
    sample.expect(Confine, "cp notes.txt more && git status");
    sample.write("more", "[core]\nfsmonitor = ./program\n");
    sample.expect(Confine, "git status");
    sample.expect(Ask, "git add .");
}

#[test]
fn a_nested_or_bare_repository_counts_too() {
    let sample = Sample::new();
    for args in [
        "init -q target/inner",
        "-C target/inner commit -qm x --allow-empty",
        "-C target/inner config core.fsmonitor ./x",
        "init -q --bare bare",
    ] {
        sample.git(args);
    }
    sample.expect(Allow, "git status");
    // `git add` asks and is a call-out. `git status`, which would start the program, stays inside.
    sample.expect(Ask, "git add -A && git status");
    let conditions = sample.shell("git add -A && git status").conditions;
    assert!(conditions.confined && !conditions.hooks_only);
    sample.expect(Confine, "cd bare && git log");
    sample.git("add target/inner");
    for version in 2..=4 {
        sample.git(&format!("update-index --index-version {version}"));
        assert!(sample.shell("git status").reasons[0].text.contains("core.fsmonitor"));
    }
}

#[test]
fn a_file_becomes_a_secret_as_soon_as_a_token_is_saved_in_it() {
    let sample = Sample::new();
    sample.write("deploy", &"nothing yet\n".repeat(2000));
    let_files_settle();
    sample.expect(Allow, "cat deploy");
    sample.write("deploy", &format!("{}ghp_{}", "filler\n".repeat(2000), "a1".repeat(18)));
    sample.expect(Ask, "cat deploy");
    sample.git("add deploy");
    sample.expect(Allow, "cat deploy");
}

#[test]
fn a_hard_link_is_classed_by_its_other_name() {
    let sample = Sample::new();
    for (other, verdict) in
        [("notes.txt", Allow), (".env", Ask), ("../.ssh/id_ed25519", Ask), ("../.bashrc", Ask)]
    {
        fs::hard_link(sample.root.join(other), sample.root.join("link")).unwrap();
        sample.expect(verdict, "cat link");
        fs::remove_file(sample.root.join("link")).unwrap();
    }
}

#[test]
fn a_diff_asks_exactly_while_it_would_show_a_secret() {
    let sample = Sample::new();
    sample.git("add -f .env");
    sample.expect(Ask, "git diff --cached");
    sample.expect(Allow, "git diff");
    sample.git("commit -qm .env");
    for command in [
        "git show",
        "git log -p --oneline",
        "git diff HEAD~",
        "git diff-tree -p HEAD",
        "cd src && git show -U1",
    ] {
        sample.expect(Ask, command);
    }
    sample.write("notes.txt", "more");
    for command in ["git diff HEAD", "git show HEAD~", "git log -p -- src", "git add -u"] {
        sample.expect(Allow, command);
    }
    sample.write(".env", "changed");
    sample.expect(Ask, "git diff");
    sample.expect(Ask, "git commit -am More");
    sample.git("stash -q");
    sample.expect(Ask, "git stash show -p");
    sample.git("rm -q .env");
    sample.git("commit -qm Remove");
    sample.expect(Ask, "git log -p");
    sample.expect(Allow, "git log -p -1 HEAD~2");
}

#[test]
fn asking_git_about_a_diff_writes_no_file() {
    let sample = Sample::new();
    for flag in ["--output=made", "--output made", "--out=made"] {
        let _ = sample.shell(&format!("git show {flag}"));
        assert!(!sample.root.join("made").exists(), "{flag}");
    }
}
