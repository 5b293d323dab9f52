//! The journal and the audit timeline, as their commands show them.
#![cfg(test)]

use std::{fs, path::Path};

use approvald_harness::{Runs, TestHome};
use approvald_sdk::{
    Request, Session,
    proto::{Finished, ToolCall, action, event},
};
use serde_json::Value;

fn inputs(user: &TestHome, filters: &[&str]) -> Vec<Value> {
    user.ctl(["log"])
        .args(filters)
        .run()
        .ok()
        .lines()
        .into_iter()
        .map(|entry| entry["input"].clone())
        .collect()
}

#[tokio::test]
async fn log_filters_by_time_session_project_agent_outcome_risk_and_id() {
    let user = TestHome::new();
    let asker = user.asker().await;
    fs::create_dir(user.user_home.join("other")).unwrap();
    let ask = |command, agent, dir: &str| {
        asker.ask(
            Request::shell(command, user.user_home.join(dir))
                .in_session(Session::new(agent, agent)),
        )
    };
    let first = ask("ls", "codex", "project").await.unwrap();
    ask("git reset --hard", "claude", "project").await.unwrap();
    ask("pwd", "gemini", "other").await.unwrap();

    assert_eq!(inputs(&user, &["--session", "codex"]), ["ls"]);
    assert_eq!(inputs(&user, &["--agent", "gemini"]), ["pwd"]);
    assert_eq!(inputs(&user, &["--project", "."]), ["ls", "git reset --hard"]);
    assert_eq!(inputs(&user, &["--outcome", "denied,unattended"]), ["git reset --hard"]);
    assert_eq!(inputs(&user, &["--risk", "medium"]), ["git reset --hard"]);
    assert_eq!(inputs(&user, &["--since", "1h", "--limit", "1"]), ["pwd"]);
    assert_eq!(inputs(&user, &["--before", "2"]), ["ls"]);
    assert!(inputs(&user, &["--until", "2020-01-01"]).is_empty());
    assert_eq!(inputs(&user, &[&first.id]), ["ls"]);
    assert_eq!(inputs(&user, &[&first.code])[0], "ls");
    user.ctl(["log", "no-such-id"]).run().exits(1);
    user.ctl(["log", "--since", "01/02/2027"]).run().exits(64).says("2027-01-02");
}

#[tokio::test]
async fn an_entry_gains_the_exit_status_and_never_holds_a_tools_file_content() {
    let user = TestHome::new();
    let asker = user.asker().await;
    let decision = asker.ask(Request::shell("ls missing", &user.project)).await.unwrap();
    asker
        .report(
            None,
            event::Kind::Finished(Finished {
                call: decision.id,
                exit_status: Some(2),
                duration_ms: None,
            }),
        )
        .await
        .unwrap();
    let input_json = r#"{"path": "a.txt", "content": "line one\nline two"}"#.into();
    let tool =
        action::Kind::Tool(ToolCall { server: "files".into(), name: "write".into(), input_json });
    asker.ask(Request::new(tool, &user.project)).await.unwrap();
    let log = user.log();
    assert_eq!(log[0]["exit_status"], 2);
    let input = log[1]["input"].as_str().unwrap();
    assert!(
        input.contains("a.txt") && input.contains("[17 bytes]") && !input.contains("line one"),
        "{input}"
    );
}

#[test]
fn log_and_export_can_be_followed_from_a_cursor() {
    let user = TestHome::new();
    user.ctl(["ask", "--", "ls"]).run().ok();
    user.ctl(["ask", "--", "cat README.md"]).run().ok();
    let (mut log, mut export) = (
        user.ctl(["log", "-f", "-n", "1"]).start(),
        user.ctl(["audit", "export", "--after", "1", "--follow"]).start(),
    );
    assert_eq!((&log.json()["input"], &export.json()["seq"]), (&"cat README.md".into(), &2.into()));
    user.ctl(["ask", "--", "pwd"]).run().ok();
    assert_eq!((&log.json()["input"], &export.json()["seq"]), (&"pwd".into(), &3.into()));
}

#[test]
fn the_timeline_is_chained_and_holds_no_argument_or_path() {
    let user = TestHome::new();
    for command in ["cat README.md", "./private-tool --private-flag", "cat sub/keep.txt"] {
        user.ctl(["ask", "--session", "private-session", "--", command]).run();
    }
    let shown = user.ctl(["audit", "show", "--limit", "0"]).run().ok();
    assert!(
        !["private", "README", "keep", "/"].iter().any(|word| shown.stdout.contains(word)),
        "{}",
        shown.stdout
    );
    let links = shown.lines();
    assert_eq!(
        (&links[0]["programs"][0], &links[1]["prev"], &links[2]["prev"]),
        (&"cat".into(), &links[0]["hash"], &links[1]["hash"])
    );
    assert_eq!(user.ctl(["--json", "audit", "verify"]).run().ok().json()["head"], links[2]["hash"]);

    user.config("audit.enabled = false");
    user.ctl(["ask", "--", "pwd"]).run().ok();
    assert_eq!((user.ctl(["audit", "export"]).run().ok().lines().len(), user.log().len()), (3, 4));
}

fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        match entry.file_type().unwrap().is_dir() {
            true => copy(&entry.path(), &to.join(entry.file_name())),
            false => drop(fs::copy(entry.path(), to.join(entry.file_name())).unwrap()),
        }
    }
}

#[test]
fn a_version_1_home_opens_whole() {
    opens_whole("v1");
}

#[test]
fn a_version_2_home_opens_whole() {
    opens_whole("v2");
}

/// The homes in `tests/stores` are never rewritten: every later release must open them, whole. Each
/// was left by a kill, with a card waiting and with commits that only its write-ahead log holds.
fn opens_whole(version: &str) {
    let user = TestHome::new();
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stores").join(version);
    copy(&fixture.join("home"), user.home.state_dir());
    let log = user.log();
    let expected = fs::read_to_string(fixture.join("log.jsonl")).unwrap();
    assert_eq!(
        log.len(),
        expected.lines().count() + 1,
        "its entries, and the card that was waiting"
    );
    for (entry, expected) in log.iter().zip(expected.lines()) {
        for (field, value) in serde_json::from_str::<Value>(expected).unwrap().as_object().unwrap()
        {
            assert_eq!(&entry[field], value, "{field}");
        }
    }
    // The card has lapsed, or on a clock that is before its deadline, its asker is found gone.
    assert!(matches!(log.last().unwrap()["outcome"].as_str(), Some("lapsed" | "withdrawn")));
    assert!(
        user.ctl(["audit", "export"])
            .run()
            .ok()
            .stdout
            .starts_with(&fs::read_to_string(fixture.join("audit.jsonl")).unwrap())
    );
    user.ctl(["audit", "verify"]).run().ok();
    assert_eq!(
        inputs(&user, &["--session", "first", "--outcome", "denied"]),
        ["git push --force origin main"]
    );
    let budget = user.ctl(["--json", "budget", "show", "--session", "first"]).run().ok().json();
    assert_eq!(
        (&budget["meters"][0]["used"], &budget["extensions"]),
        (&1_234_567.into(), &1.into())
    );
    user.as_person(["budget", "extend", "--session", "first"]).ok();

    let log = user.log();
    user.kill_daemon();
    assert_eq!(user.log(), log);
    assert_eq!(user.ctl(["--json", "status"]).run().json()["problems"], serde_json::json!([]));
}
