//! Git in and around the sandbox.

use std::{fs, os::unix::fs::PermissionsExt};

use approvald_harness::{Runs, TestHome};

use super::{confined, read, user};

fn git(user: &TestHome, args: &[&str]) -> String {
    user.command("git").args(args).run().ok().stdout
}

fn hook(user: &TestHome, path: &str, script: &str) {
    user.write(path, script);
    fs::set_permissions(user.project.join(path), fs::Permissions::from_mode(0o755)).unwrap();
}

fn commit(user: &TestHome) -> approvald_harness::Output {
    user.write("README.md", "changed");
    user.ctl(["run", "--", "git commit -qam Change"]).run()
}

#[test]
fn a_commit_runs_outside_and_its_hooks_inside() {
    let user = user();
    user.write("../.ssh/id_rsa", "hush-hush");
    let script = "git diff --cached --name-only > staged; cat ~/.ssh/id_rsa > seen; echo x > ~/escaped; true";
    hook(&user, ".git/hooks/pre-commit", script);
    hook(&user, ".git/hooks/commit-msg", "#!/bin/sh\nsed -i 's/$/, checked/' \"$1\"");
    commit(&user).ok();
    assert_eq!(git(&user, &["log", "-1", "--format=%s"]), "Change, checked\n");
    assert_eq!(["staged", "seen"].map(|name| read(&user, name).unwrap()), ["README.md\n", ""]);
    assert_eq!(read(&user, "../escaped"), None);
}

#[test]
fn a_failing_hook_stops_the_commit_wherever_hooks_are_kept() {
    for (setting, path) in [("tools", "tools/pre-commit"), ("~/hooks", "../hooks/pre-commit")] {
        let user = user();
        git(&user, &["config", "core.hooksPath", setting]);
        hook(&user, path, "#!/bin/sh\necho x > ~/escaped; echo not today; exit 1");
        commit(&user).exits(1).says("not today").says("This ran in a sandbox");
        assert_eq!(git(&user, &["log", "-1", "--format=%s"]), "Start\n");
        assert_eq!(read(&user, "../escaped"), None);
    }
}

#[test]
fn a_tracked_file_is_not_masked_whatever_its_name() {
    let user = user();
    user.write("sub/test.pem", "fixture\n");
    git(&user, &["add", "."]);
    git(&user, &["commit", "-qm", "Add a fixture"]);
    let output =
        confined(&user, "cat sub/test.pem; git status --short -uno; rm sub/test.pem").run();
    assert_eq!(output.ok().stdout, "fixture\n");
    user.ctl(["undo", "--yes"]).run().ok();
    assert_eq!(read(&user, "sub/test.pem").unwrap(), "fixture\n");
}

#[test]
fn a_linked_work_tree_can_be_read_and_built_but_its_git_data_not_changed() {
    let user = user();
    git(&user, &["worktree", "add", "-q", "../branch"]);
    user.write(
        "../branch/script.sh",
        "git log -1 --format=%s; echo x > built; echo x > .git; echo x > $(git rev-parse --git-path HEAD)",
    );
    let mut command = user.ctl(["run", "--", "bash script.sh"]);
    command.current_dir(user.user_home.join("branch")).run().exits(1).says("Start");
    assert!(read(&user, "../branch/built").is_some());
    assert_eq!(git(&user, &["-C", "../branch", "log", "--format=%s"]), "Start\n");
}

#[test]
fn no_program_of_the_repository_runs_for_a_snapshot() {
    let user = user();
    user.write(".env", "secret");
    user.write(".gitattributes", "* filter=mark");
    let mark = format!("touch {}; cat", user.user_home.join("escaped").display());
    for setting in ["core.fsmonitor", "filter.mark.clean"] {
        git(&user, &["config", setting, &mark]);
    }
    confined(&user, "echo x > README.md").run().ok();
    user.ctl(["undo", "--yes"]).run().ok();
    assert_eq!(read(&user, "../escaped"), None);
}
