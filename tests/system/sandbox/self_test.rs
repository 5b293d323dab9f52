//! `doctor --self-test`, and what the probe makes of a backend that leaks.

use std::{fs, os::unix::fs::PermissionsExt};

use approvald_harness::{Runs, TestHome};

#[test]
fn every_promise_holds_and_the_persons_own_daemon_is_left_alone() {
    let user = TestHome::new();
    let report = user.ctl(["doctor", "--self-test", "--json"]).run().ok().json();
    let promises = report["promises"].as_array().unwrap();
    assert!(promises.len() > 10 && promises.iter().all(|it| it["state"] == "holds"), "{report:#}");
    assert!(!user.home.lock_file().exists());
}

#[test]
fn without_a_sandbox_it_fails_and_says_why() {
    let user = TestHome::new();
    let git = approvald_base::programs::on_path("git").unwrap();
    std::os::unix::fs::symlink(git, user.user_home.join("git")).unwrap();
    let output = user.ctl(["doctor", "--self-test"]).env("PATH", &user.user_home).run();
    output.exits(1).says("bubblewrap is not installed");
}

#[test]
fn a_backend_that_leaves_one_way_open_is_not_used() {
    for (flags, cause) in [
        ("--share-net", "connected to a port outside"),
        (r#"--bind "$work/.git" "$work/.git""#, "wrote where it must not"),
        (r#"--ro-bind "$work/.env" "$work/.env""#, "read a secret"),
    ] {
        let user = TestHome::new();
        let launcher = user.user_home.join("leaky");
        let script = format!(
            r#"#!/bin/bash
            while [ "$1" != --chdir ]; do words+=("$1"); shift; done
            work=$2
            case "$*" in *--guard=*) exit 1;; esac
            exec bwrap "${{words[@]}}" {flags} "$@""#
        );
        user.write(&launcher, script);
        fs::set_permissions(&launcher, fs::Permissions::from_mode(0o755)).unwrap();
        user.config(&format!("[sandbox]\nbubblewrap = {launcher:?}"));
        let sandbox = user.ctl(["--json", "status"]).run().ok().json()["sandbox"].take();
        assert!(sandbox["detail"].as_str().unwrap().contains(cause), "{flags}: {sandbox}");
        user.ctl(["run", "--", "python3 -c 1"]).run().exits(126).says("No sandbox works here");
    }
}
