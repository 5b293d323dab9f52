//! Bad input gets a clear message and never an allow, and the daemon lives on.
#![cfg(test)]

use std::{
    ffi::OsStr,
    fs,
    io::Write,
    os::unix::{ffi::OsStrExt, fs::PermissionsExt, net::UnixStream},
};

use approvald_harness::{Runs, TestHome, program};
use approvald_sdk::{
    Error, Request, Session, Step,
    proto::{ToolCall, action::Kind},
};

#[test]
fn an_empty_or_undecodable_command_is_a_usage_error() {
    let site = TestHome::new();
    site.ctl(["ask", "--", " "]).run().exits(64).says("the command is empty");
    site.ctl(["ask", "--"])
        .arg(OsStr::from_bytes(b"ls \xff"))
        .run()
        .exits(64)
        .says("not valid UTF-8");
    site.ctl(["ask"]).run().exits(64);
    site.ctl(["check", "--cwd", "missing", "--", "ls"]).run().exits(64).says("not a directory");
    site.ctl(["frobnicate"]).run().exits(64);
}

#[test]
fn a_command_too_long_or_too_deep_to_analyse_asks_as_high_risk() {
    let site = TestHome::new();
    let daemon = site.daemon_pid();
    let nested = format!("echo {}ls{}", "$(".repeat(10_000), ")".repeat(10_000));
    for command in [format!("echo {}", "a".repeat(70_000)), nested] {
        let judgement = site.ctl(["--json", "check", "--", &command]).run().ok().json();
        assert_eq!((&judgement["verdict"], &judgement["risk"]), (&"ask".into(), &"high".into()));
        site.ctl(["ask", "--", &command]).run().exits(1);
    }
    assert_eq!(site.daemon_pid(), daemon);
}

#[tokio::test]
async fn a_malformed_or_oversized_request_gets_a_typed_error() {
    let site = TestHome::new();
    let asker = site.asker().await;
    let good = || Request::shell("ls", &site.project);
    for bad in [
        Request::default(),
        Request::shell("ls", "relative"),
        Request::shell("ls\0", &site.project),
        Request { id: "../../x/y".into(), ..good() },
        Request { credential_sets: vec!["unknown".into()], ..good() },
        good().in_session(Session::new("a", "s".repeat(201))),
        good().in_session(Session { start_dir: "/a".repeat(1 << 20), ..Session::new("a", "s") }),
        Request { search_path: "/a:".repeat(1 << 20), ..good() },
    ] {
        assert!(matches!(asker.ask(bad).await, Err(Error::Invalid(_))));
    }
    let oversized =
        asker.ask(Request::shell("a".repeat(9 << 20), &site.project)).await.unwrap_err();
    assert!(
        matches!(&oversized, Error::OverLimit(message) if message.contains("8 MiB")),
        "{oversized}"
    );
    assert!(asker.ask(good()).await.unwrap().outcome().goes_ahead());
}

#[test]
fn a_hook_that_is_called_wrongly_refuses() {
    let home = TestHome::new();
    for (args, cause) in [
        (&["claude", "--no-such-flag"][..], "--no-such-flag"),
        (&["claude", "--host-timeout", "soon"], "soon"),
        (&["claude", "--state-dir", "/alone"], "--config-dir"),
        (&["emacs"], "emacs"),
        (&[], "HOST"),
    ] {
        home.command(program("approvald-hook")).args(args).run().exits(2).says(cause);
        home.command(program("approvalctl")).arg("hook").args(args).run().exits(2).says(cause);
    }
    home.ctl(["--no-such-flag", "hook", "claude"]).run().exits(2).says("--no-such-flag");
    home.ctl(["check", "--no-such-flag", "hook"]).run().exits(64);
}

#[test]
fn a_stale_socket_and_noise_on_a_live_one_do_no_harm() {
    let site = TestHome::new();
    site.kill_daemon();
    assert!(site.home.ask_socket().exists());
    let daemon = site.daemon_pid();
    UnixStream::connect(site.home.ask_socket())
        .unwrap()
        .write_all(b"GET / HTTP/1.0\r\n\r\n\xff\xff")
        .unwrap();
    site.ctl(["ask", "--", "ls"]).run().ok();
    assert_eq!(site.daemon_pid(), daemon);
}

#[test]
fn a_second_daemon_says_so_and_leaves_the_first_alone() {
    let site = TestHome::new();
    let first = site.daemon([]);
    site.command(program("approvald"))
        .args(site.home.flags())
        .run()
        .exits(1)
        .says("already running");
    assert_eq!(site.daemon_pid(), first.child.id());
    site.ctl(["stop"]).run().ok().says("stopped");
    first.finish().ok();
    site.ctl(["stop"]).run().ok().says("not running");
}

#[test]
fn many_first_clients_start_one_daemon_in_a_private_directory() {
    let site = TestHome::new();
    let clients: Vec<_> = (0..12).map(|_| site.ctl(["--json", "status"]).start()).collect();
    let daemons: Vec<_> =
        clients.into_iter().map(|client| client.finish().ok().json()["pid"].clone()).collect();
    assert!(daemons.iter().all(|pid| *pid == daemons[0]), "{daemons:?}");
    for socket in [site.home.ask_socket(), site.home.answer_socket()] {
        for dir in socket.ancestors().skip(1).take(2) {
            assert_eq!(
                fs::metadata(dir).unwrap().permissions().mode() & 0o777,
                0o700,
                "{}",
                dir.display()
            );
        }
    }
}

#[test]
fn a_daemon_that_cannot_start_is_reported_with_the_cause() {
    let site = TestHome::new();
    site.write(site.home.state_dir().join("store/format"), "99\n");
    site.ctl(["ask", "--", "ls"]).run().exits(69).says("has format 99");

    let deep = site.user_home.join("d".repeat(120));
    site.command(program("approvalctl"))
        .arg("--home")
        .arg(deep)
        .arg("status")
        .run()
        .exits(69)
        .says("too long");
}

#[test]
fn without_a_home_flag_files_follow_xdg() {
    let site = TestHome::new();
    let ctl = |args: &[&str]| {
        site.command(program("approvalctl"))
            .env("XDG_CONFIG_HOME", site.user_home.join("cfg"))
            .args(args)
            .run()
            .ok()
    };
    ctl(&["mode", "ask"]);
    ctl(&["stop"]);
    assert!(
        site.user_home.join("cfg/approvald/config.toml").exists()
            && site.user_home.join(".local/state/approvald/store").exists()
    );
}

#[test]
fn an_empty_session_id_is_never_taken_for_every_session() {
    let site = TestHome::new();
    for command in [&["grants", "revoke"][..], &["mode", "trust", "confirm"], &["log"]] {
        site.ctl(command).args(["--session", ""]).run().exits(64).says("cannot be empty");
    }
    site.ctl(["ask", "--session", "", "--", "ls"]).run().exits(64);
}

#[test]
fn a_shared_directory_is_refused_as_a_home_and_stays_open() {
    let site = TestHome::new();
    site.home.create().unwrap();
    fs::set_permissions(site.home.state_dir(), fs::Permissions::from_mode(0o1777)).unwrap();
    site.ctl(["status"]).run().exits(69).says("shared with other users");
    assert_eq!(fs::metadata(site.home.state_dir()).unwrap().permissions().mode() & 0o7777, 0o1777);
}

#[tokio::test]
async fn long_and_deep_json_makes_a_card_no_larger_than_itself() {
    let site = TestHome::with_passphrase();
    let input_json = format!("{}{}0{}", "[".repeat(100), "0,".repeat(100_000), "]".repeat(100));
    let (size, tool) =
        (input_json.len(), ToolCall { name: "t".into(), input_json, ..ToolCall::default() });
    let mut pending = site.asker().await.start(Request::new(Kind::Tool(tool), &site.project));
    let Step::Queued(card) = pending.next().await.unwrap() else { panic!("no card") };
    let details = site.person().await.card(&card.id).await.unwrap().details;
    let shown: usize = details.iter().map(|line| line.text().len()).sum();
    assert!((size..size + 100).contains(&shown), "{shown}");
}
