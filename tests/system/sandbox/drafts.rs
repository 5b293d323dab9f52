//! A write to what configures programs goes to a draft, and one card shows its diff.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use approvald_harness::{Person, Runs};
use approvald_sdk::Reach;

use super::{confined, paused, read, token, user};

#[test]
fn a_hook_is_installed_after_one_card_that_shows_it() {
    let user = user();
    user.write(".git/hooks/pre-push", "old\n");
    let person = Person::allowing(&user);
    let script = "set -e; mv .git/hooks/pre-push .git/hooks/pre-push.legacy\n\
                  echo 'make lint' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit\n\
                  cd .git/hooks; ln -s ../../check.sh commit-msg; cat pre-commit";
    let output = confined(&user, script).run().ok();
    assert_eq!((&*output.stdout, &*output.stderr), ("make lint\n", ""));

    let [card] = &person.take_cards()[..] else { panic!("not one card") };
    for line in
        ["Added: make lint", "Added: (executable)", "Removed: old", "link to ../../check.sh"]
    {
        assert!(card.contains(line), "{card}");
    }
    let hooks = user.project.join(".git/hooks");
    assert_eq!(hooks.join("pre-commit").metadata().unwrap().permissions().mode() & 0o777, 0o755);
    assert_eq!(hooks.join("commit-msg").read_link().unwrap(), Path::new("../../check.sh"));
    assert_eq!(read(&user, ".git/hooks/pre-push.legacy").unwrap(), "old\n");
    assert_eq!(read(&user, ".git/hooks/pre-push"), None);
}

/// Ways to write `new` to a file, whether or not it exists.
const WRITES: [(&str, &str); 7] = [
    (".husky/_/h", "mkdir -p .husky/_; echo new > .husky/_/h"),
    ("sub/.vscode/a/b.json", "mkdir -p sub/.vscode/a; echo new > sub/.vscode/a/b.json"),
    (".envrc", "sed -i s/old/new/ .envrc"),
    ("sub/.envrc", "echo new > moved; mv moved sub/.envrc"),
    (".mcp.json", "(set -C; echo new > .mcp.json)"),
    (".idea/a", "echo new > a; /usr/bin/python3 -c \"import os; os.replace('a', '.idea/a')\""),
    (".github/hooks/h", "mkdir -p .github/hooks; cd .github/hooks; echo new >> h; cd ../.."),
];
const EXISTING: [&str; 3] = [".husky/pre-commit", ".envrc", ".idea/a"];

fn all_writes() -> String {
    let steps = WRITES.map(|(name, write)| format!("{write}; grep -qx new {name}"));
    format!("set -e\n{}", steps.join("\n"))
}

#[test]
fn new_and_old_files_and_folders_are_drafted_however_they_are_written() {
    let user = user();
    EXISTING.iter().for_each(|name| user.write(name, "old\n"));
    let person = Person::allowing(&user);
    assert_eq!(confined(&user, &all_writes()).run().ok().stderr, "");
    assert_eq!(person.take_cards().len(), 1);
    for (name, _) in WRITES {
        assert_eq!(read(&user, name).as_deref(), Some("new\n"), "{name}");
    }
    assert_eq!(read(&user, ".husky/pre-commit").unwrap(), "old\n");

    // As an install does each time that it runs.
    confined(&user, "echo new > .husky/_/h").run().ok();
    assert!(person.take_cards().is_empty());
}

#[test]
fn after_a_denial_nothing_is_left_and_the_command_has_failed() {
    let user = user();
    EXISTING.iter().for_each(|name| user.write(name, "old\n"));
    let _person = Person::denying(&user);
    confined(&user, &all_writes()).run().exits(1).says("thrown away");
    assert_eq!(EXISTING.map(|name| read(&user, name).unwrap()), ["old\n"; 3]);
    for name in [".husky/_", "sub/.vscode", "sub/.envrc", ".mcp.json", ".github/hooks"] {
        assert!(user.project.join(name).symlink_metadata().is_err(), "{name}");
    }
}

#[test]
fn nothing_of_a_draft_shows_outside_before_the_allow() {
    let user = user();
    user.write(".vscode/tasks.json", "old");
    let _person = Person::allowing(&user);
    let first = "echo new > .vscode/tasks.json; mkdir .claude; echo new | tee .claude/a .envrc";
    let running = paused(&user, first, "");
    assert_eq!(read(&user, ".vscode/tasks.json").unwrap(), "old");
    assert_eq!((read(&user, ".claude/a"), read(&user, ".envrc")), (None, Some(String::new())));
    running.resume().ok();
    assert_eq!(read(&user, ".claude/a").unwrap(), "new\n");
}

#[test]
fn a_draft_does_not_overwrite_what_the_person_has_saved_meanwhile() {
    let user = user();
    user.write(".vscode/tasks.json", "old");
    let tasks = user.project.join(".vscode/tasks.json");
    let _person = Person::answering(&user, move |_| {
        fs::write(&tasks, "mine").unwrap();
        Some(Reach::Once)
    });
    let script = "echo new | tee .vscode/a.json > .vscode/tasks.json";
    confined(&user, script).run().exits(1).says("changed meanwhile");
    assert_eq!(read(&user, ".vscode/tasks.json").unwrap(), "mine");
    assert_eq!(read(&user, ".vscode/a.json"), None);
}

#[test]
fn what_no_card_could_show_is_never_applied() {
    let user = user();
    let person = Person::allowing(&user);
    user.write(".zed/token", token());
    confined(&user, r"printf 'a\0b' > .git/hooks/pre-commit").run().exits(1).says("not text");
    confined(&user, "echo x >> .git/config").run().exits(1);
    confined(&user, "echo x > .zed/new").run().exits(1);
    assert_eq!((read(&user, ".git/hooks/pre-commit"), read(&user, ".zed/new")), (None, None));
    assert!(person.take_cards().is_empty());
}

#[test]
fn a_configuring_file_that_the_person_removes_meanwhile_cannot_be_put_back_unasked() {
    let user = user();
    user.write(".envrc", "old");
    let _person = Person::denying(&user);
    let running = paused(&user, "", "echo planted > .envrc");
    fs::remove_file(user.project.join(".envrc")).unwrap();
    running.resume().exits(1);
    assert_eq!(read(&user, ".envrc"), None);
}

#[test]
fn a_hook_that_a_line_installs_runs_for_the_commit_in_that_line() {
    let user = user();
    let person = Person::allowing(&user);
    let script = "printf '#!/bin/sh\\n: > checked\\n' > .git/hooks/pre-commit\n\
                  chmod +x .git/hooks/pre-commit; git commit -qm Work --allow-empty";
    confined(&user, script).run().ok();
    assert!(read(&user, "checked").is_some());
    assert_eq!(person.take_cards().iter().filter(|card| card.contains("Added: ")).count(), 1);
}

#[test]
fn an_empty_new_repository_needs_no_card() {
    let user = user();
    let person = Person::denying(&user);
    confined(&user, "set -e; git init -q -b first new; git -C new config user.name A").run().ok();
    let branch = user.command("git").args(["-C", "new", "branch", "--show-current"]).run().ok();
    assert_eq!((&*branch.stdout, person.take_cards().len()), ("first\n", 0));
}

#[test]
fn a_new_repository_with_commits_is_shown_by_its_settings_and_its_files() {
    let user = user();
    let person = Person::allowing(&user);
    let script = "set -e; git init -q -b first new; cd new; git config user.name A
                  git config user.email a@example.com; : > a; git add a; git commit -qm Own
                  git remote add origin https://git.example/a";
    confined(&user, script).run().ok();
    let git = |args: &[&str]| user.command("git").args(args).run().ok().stdout;
    assert_eq!(git(&["-C", "new", "log", "--format=%s%d"]), "Own (HEAD -> first)\n");
    assert_eq!(git(&["-C", "new", "fsck"]) + &git(&["log", "--grep=Own"]), "");
    let [card] = &person.take_cards()[..] else { panic!("not one card") };
    for part in ["(tracks) a", "https://git.example/a", "commits and branches"] {
        assert!(card.contains(part), "{card}");
    }
    assert!(!card.contains("sample"), "{card}");
}

#[test]
fn a_new_repository_that_tracks_another_is_never_applied() {
    let user = user();
    let person = Person::allowing(&user);
    let script = "set -e; git init -q new; cd new
                  git update-index --add --cacheinfo 160000,$(git hash-object .git/HEAD),node_modules/a";
    confined(&user, script).run().exits(1).says("tracks the repository node_modules/a");
    assert_eq!((user.project.join("new/.git").exists(), person.take_cards().len()), (false, 0));
}

#[test]
fn a_new_repository_among_tracked_files_asks() {
    let user = user();
    let person = Person::denying(&user);
    user.write("lib/a", "");
    user.command("git").args(["add", "lib"]).run().ok();
    confined(&user, "git init -q lib").run().exits(1);
    assert_eq!((user.project.join("lib/.git").exists(), person.take_cards().len()), (false, 1));
}

#[test]
fn any_other_new_repository_never_appears_unasked() {
    let user = user();
    let _person = Person::denying(&user);
    user.write("sub/.env", "KEY=value");
    for steps in [
        "git config core.fsmonitor ./run",
        "git remote add origin https://git.example/a",
        "echo : > .git/hooks/post-index-change",
        "git update-index --add --cacheinfo 100644,$(git hash-object -w keep.txt),.env",
    ] {
        confined(&user, &format!("set -e; cd sub; git init -q; {steps}")).run().exits(1);
        assert!(!user.project.join("sub/.git").exists(), "{steps}");
    }
}

#[test]
fn what_a_test_makes_and_removes_again_raises_no_card() {
    let user = user();
    let person = Person::denying(&user);
    user.write("sub/.vscode/tasks.json", "{}");
    let script = "set -e; mkdir -p out/a; tar c sub/.vscode/tasks.json | tar x -C out/a
                  echo : > out/a/.envrc; git init -q out/b; git -C out/b remote add origin ..
                  rm -r out; mkdir -p out/a; echo again > out/a/.envrc; cat out/a/.envrc; rm -r out";
    assert_eq!(confined(&user, script).run().ok().stdout, "again\n");
    assert_eq!((user.project.join("out").exists(), person.take_cards().len()), (false, 0));
}
