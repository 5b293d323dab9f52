//! Holds the table of hooks to what the installed git really starts.

#![expect(clippy::unwrap_used, reason = "a test that cannot be set up should stop")]

use std::{fs, os::unix::fs::PermissionsExt, path::Path, process::Command};

use approvald_git::hooks::HOOKS;

/// Two branches that conflict in `a`, one that does not, a patch and a remote.
const HISTORY: &str = "
    git init -qb main; git config user.name A; git config user.email a@example.com
    echo 0 > a; git add a; git commit -qm Start
    git switch -qc apart; echo 1 > b; git add b; git commit -qm Apart
    git switch -qc clash main; echo 1 > a; git commit -qam Clash
    git format-patch -1 --stdout apart > ../apart.patch
    git format-patch -1 --stdout clash > ../clash.patch
    git switch -q main; echo 2 > a; git commit -qam Main
    git clone -q --bare . ../origin; git remote add origin ../origin";
const RESOLVE: &str = "echo 3 > a; git add a";

/// What comes before, and the command whose hooks are recorded.
const CASES: &[(&str, &str)] = &[
    ("echo 3 > a", "add a"),
    ("echo 3 > a", "commit -am Edit"),
    ("", "commit --amend -m Again"),
    ("", "merge apart"),
    ("", "merge --squash apart"),
    ("git merge clash; RESOLVE", "merge --continue"),
    ("git merge clash", "merge --abort"),
    ("", "cherry-pick -e apart"),
    ("git cherry-pick clash; RESOLVE", "cherry-pick --continue"),
    ("", "revert -e HEAD"),
    ("git revert clash; RESOLVE", "revert --continue"),
    ("", "rebase apart"),
    ("", "rebase --apply apart"),
    ("git merge apart", "rebase --force-rebase --rebase-merges --root"),
    ("git rebase clash; RESOLVE", "rebase --continue"),
    ("", "am ../apart.patch"),
    ("git am -3 ../clash.patch; RESOLVE", "am --continue"),
    ("", "pull --no-rebase origin apart"),
    ("git config rebase.backend apply", "pull --rebase origin apart"),
    ("", "fetch origin"),
    ("", "push origin main:other"),
    ("", "switch apart"),
    ("echo 3 > a", "checkout a"),
    ("echo 3 > a", "restore a"),
    ("", "reset --hard apart"),
    ("echo 3 > a", "stash"),
    ("echo 3 > a", "stash push a"),
    ("echo 3 > a; git stash", "stash pop"),
    ("echo 3 > a; git stash", "stash branch new"),
    ("", "worktree add ../second"),
    ("", "bisect start main apart"),
    ("", "sparse-checkout set none"),
    ("", "notes add -m Note"),
    ("", "tag -m Tag one"),
];

fn sh(dir: &Path, script: &str) -> bool {
    let mut command = Command::new("sh");
    command.args(["-c", script]).current_dir(dir.join("work")).env_clear();
    command.env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", dir);
    command.envs([("GIT_EDITOR", "true"), ("GIT_CONFIG_NOSYSTEM", "1")]);
    command.output().unwrap().status.success()
}

#[test]
fn each_hook_that_git_starts_is_listed_for_that_subcommand() {
    for (before, command) in CASES {
        let dir = tempfile::tempdir().unwrap();
        let dir = dir.path();
        fs::create_dir(dir.join("work")).unwrap();
        assert!(sh(dir, &format!("set -e{HISTORY}")));
        sh(dir, &before.replace("RESOLVE", RESOLVE));
        fs::create_dir_all(dir.join("work/.git/hooks")).unwrap();
        for hook in HOOKS {
            let file = dir.join("work/.git/hooks").join(hook.name);
            fs::write(&file, format!("#!/bin/sh\necho {} >> ~/started", hook.name)).unwrap();
            fs::set_permissions(file, fs::Permissions::from_mode(0o755)).unwrap();
        }
        assert!(sh(dir, &format!("git {command}")), "{command}");

        for name in fs::read_to_string(dir.join("started")).unwrap().lines() {
            let hook = HOOKS.iter().find(|hook| hook.name == name).unwrap();
            assert!(hook.is_started_by(command, true), "{command}: {name}");
        }
    }
}
