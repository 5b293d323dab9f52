//! Git in and around the sandbox.

use std::{fs, os::unix::fs::PermissionsExt};

use approvald_harness::{Runs, TestHome};

use super::{confined, read, site};

fn git(site: &TestHome, args: &[&str]) -> String {
    site.command("git").args(args).run().ok().stdout
}

fn hook(site: &TestHome, path: &str, script: &str) {
    site.write(path, script);
    fs::set_permissions(site.project.join(path), fs::Permissions::from_mode(0o755)).unwrap();
}

fn commit(site: &TestHome) -> approvald_harness::Output {
    site.write("README.md", "changed");
    site.ctl(["run", "--", "git commit -qam Change"]).run()
}

#[test]
fn a_commit_runs_outside_and_its_hooks_inside() {
    let site = site();
    site.write("../.ssh/id_rsa", "hush-hush");
    let script = "git diff --cached --name-only > staged; cat ~/.ssh/id_rsa > seen; echo x > ~/escaped; true";
    hook(&site, ".git/hooks/pre-commit", script);
    hook(&site, ".git/hooks/commit-msg", "#!/bin/sh\nsed -i 's/$/, checked/' \"$1\"");
    commit(&site).ok();
    assert_eq!(git(&site, &["log", "-1", "--format=%s"]), "Change, checked\n");
    assert_eq!(["staged", "seen"].map(|name| read(&site, name).unwrap()), ["README.md\n", ""]);
    assert_eq!(read(&site, "../escaped"), None);
}

#[test]
fn a_failing_hook_stops_the_commit_wherever_hooks_are_kept() {
    for (setting, path) in [("tools", "tools/pre-commit"), ("~/hooks", "../hooks/pre-commit")] {
        let site = site();
        git(&site, &["config", "core.hooksPath", setting]);
        hook(&site, path, "#!/bin/sh\necho x > ~/escaped; echo not today; exit 1");
        commit(&site).exits(1).says("not today").says("This ran in a sandbox");
        assert_eq!(git(&site, &["log", "-1", "--format=%s"]), "Start\n");
        assert_eq!(read(&site, "../escaped"), None);
    }
}

#[test]
fn a_tracked_file_is_not_masked_whatever_its_name() {
    let site = site();
    site.write("sub/test.pem", "fixture\n");
    git(&site, &["add", "."]);
    git(&site, &["commit", "-qm", "Add a fixture"]);
    let output =
        confined(&site, "cat sub/test.pem; git status --short -uno; rm sub/test.pem").run();
    assert_eq!(output.ok().stdout, "fixture\n");
    site.ctl(["undo", "--yes"]).run().ok();
    assert_eq!(read(&site, "sub/test.pem").unwrap(), "fixture\n");
}

#[test]
fn a_linked_work_tree_can_be_read_and_built_but_its_git_data_not_changed() {
    let site = site();
    git(&site, &["worktree", "add", "-q", "../branch"]);
    site.write(
        "../branch/script.sh",
        "git log -1 --format=%s; echo x > built; echo x > .git; git commit --allow-empty -m No",
    );
    let mut command = site.ctl(["run", "--", "bash script.sh"]);
    command.current_dir(site.user_home.join("branch")).run().exits(128).says("Start");
    assert!(read(&site, "../branch/built").is_some());
    assert_eq!(git(&site, &["-C", "../branch", "log", "--format=%s"]), "Start\n");
}

#[test]
fn no_program_of_the_repository_runs_for_a_snapshot() {
    let site = site();
    site.write(".env", "secret");
    site.write(".gitattributes", "* filter=mark");
    let mark = format!("touch {}; cat", site.user_home.join("escaped").display());
    for setting in ["core.fsmonitor", "filter.mark.clean"] {
        git(&site, &["config", setting, &mark]);
    }
    confined(&site, "echo x > README.md").run().ok();
    site.ctl(["undo", "--yes"]).run().ok();
    assert_eq!(read(&site, "../escaped"), None);
}
