//! A ticket runs only its own command, once, and someone cleans up after every run.

use std::{fs, process::Command};

use approvald_harness::{Runs, TestHome, eventually};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::{bash, hook, nests, read, rewritten, user};

const COMMAND: &str = "bash count.sh";
const NOT_VALID: &str = "its ticket is not valid";

/// A user where [`COMMAND`] adds a line to the file `runs`.
fn counting() -> TestHome {
    let user = user();
    user.write("count.sh", "echo ran >> runs");
    user
}

fn runs(user: &TestHome) -> usize {
    read(user, "runs").unwrap_or_default().lines().count()
}

/// `line` as Codex runs it without our rule: only the project can be written, and no socket can be
/// reached.
fn in_host_sandbox(user: &TestHome, line: &str) -> Command {
    let socket = user.home.ask_socket();
    let mut command = user.command("bwrap");
    command.args(["--unshare-user", "--uid", "1000", "--cap-drop", "ALL", "--unshare-pid"]);
    command.args(["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]);
    command.args(["--bind", "/tmp", "/tmp", "--bind"]).args([&user.project, &user.project]);
    command.args(["--perms", "0000", "--tmpfs"]).arg(socket.parent().unwrap());
    command.args(["bash", "-c", line]);
    command
}

/// Directly and, where a sandbox can start there, within Codex's.
fn ways_to_start() -> Vec<fn(&TestHome, &str) -> Command> {
    if nests(&user()) { vec![bash, in_host_sandbox] } else { vec![bash] }
}

#[test]
fn a_made_up_altered_or_reused_ticket_runs_nothing() {
    for start in ways_to_start() {
        let user = counting();
        let line = rewritten(&user, "codex", COMMAND);
        let ticket = line.split(" -- ").next().unwrap().rsplit(' ').next().unwrap();
        for wrong in [
            line.replace(ticket, &"0".repeat(ticket.len())),
            line.replace(COMMAND, "bash count.sh again"),
            line.replace(COMMAND, "echo ran >> runs"),
        ] {
            start(&user, &wrong).run().exits(126).says(NOT_VALID);
        }
        assert_eq!(runs(&user), 0);
        start(&user, &line).run().ok();
        start(&user, &line).run().exits(126).says(NOT_VALID);
        assert_eq!(runs(&user), 1);
    }
}

#[test]
fn of_supervisors_that_race_for_one_ticket_at_most_one_runs() {
    for start in ways_to_start() {
        let user = counting();
        let line = rewritten(&user, "codex", COMMAND);
        start(&user, &format!("for n in 1 2 3 4 5 6; do {line} & done; wait")).run().ok();
        assert_eq!(runs(&user), 1);
    }
}

#[test]
fn a_ticket_runs_nothing_in_another_directory() {
    for start in ways_to_start() {
        let user = counting();
        user.write("sub/count.sh", "echo ran >> ../runs");
        let line = rewritten(&user, "codex", COMMAND);
        start(&user, &format!("cd sub && {line}")).run().exits(126).says("its ticket");
        assert_eq!(runs(&user), 0);
    }
}

#[test]
fn a_ticket_runs_nothing_for_a_process_outside_its_session() {
    let user = counting();
    user.write("line.sh", rewritten(&user, "claude", COMMAND));
    // Once its parent has gone, it is no longer below the agent, which is this test.
    let orphan = "(while kill -0 $$; do sleep 0.02; done; bash line.sh 2> said; echo $? > status) \
                  > /dev/null 2>&1 &";
    bash(&user, orphan).run().ok();
    let status = eventually("its end", || read(&user, "status").filter(|it| !it.is_empty()));
    assert_eq!(status, "126\n");
    assert!(read(&user, "said").unwrap().contains(NOT_VALID));
    bash(&user, "bash line.sh").run().ok();
    assert_eq!(runs(&user), 1);
}

#[test]
fn a_ticket_ends_when_its_call_is_refused_or_its_session_ends() {
    for start in ways_to_start() {
        let user = counting();
        let line = rewritten(&user, "codex", COMMAND);
        // Codex asks again, to leave its sandbox. Nobody could answer that card.
        let mut again = user.claude_payload("s", COMMAND);
        again["hook_event_name"] = "PermissionRequest".into();
        again["tool_input"]["description"] = "It needs the network".into();
        assert_eq!(
            hook(&user, "codex", &again)["hookSpecificOutput"]["decision"]["behavior"],
            "deny"
        );
        start(&user, &line).run().exits(126).says(NOT_VALID);

        let line = rewritten(&user, "codex", COMMAND);
        hook(&user, "codex", &json!({ "session_id": "s", "hook_event_name": "SessionEnd" }));
        start(&user, &line).run().exits(126).says(NOT_VALID);
        assert_eq!(runs(&user), 0);
    }
}

#[test]
fn an_agents_own_launcher_is_denied_and_a_hosts_second_event_is_not() {
    let user = counting();
    for (host, command) in [("claude", COMMAND), ("claude", "cd . && make"), ("codex", COMMAND)] {
        let line = rewritten(&user, host, command);
        let quoted = shlex::try_quote(&line).unwrap();
        for own in [line.clone(), format!("eval {quoted}"), format!("env sh -c {quoted}")] {
            let answer = hook(&user, host, &user.claude_payload("s", &own));
            assert_eq!(answer["hookSpecificOutput"]["permissionDecision"], "deny", "{own}");
        }
        let mut second = user.claude_payload("s", &line);
        second["hook_event_name"] = "PermissionRequest".into();
        assert!(hook(&user, host, &second).is_null());
        if command == COMMAND {
            bash(&user, &line).run().ok();
        }
    }
    assert_eq!(runs(&user), 2);
}

#[test]
fn the_snapshot_is_taken_just_before_the_run() {
    for start in ways_to_start() {
        let user = user();
        user.write("tidy.sh", "rm notes");
        let line = rewritten(&user, "codex", "bash tidy.sh");
        user.write("notes", "written after the decision");
        start(&user, &line).run().ok();
        let mut ended = user.claude_payload("s", &line);
        ended["hook_event_name"] = "PostToolUse".into();
        hook(&user, "codex", &ended);
        user.ctl(["undo", "--yes"]).run().ok();
        assert_eq!(read(&user, "notes").unwrap(), "written after the decision");
    }
}

#[test]
fn a_command_outlives_a_restart_of_the_daemon_and_can_be_undone() {
    let user = user();
    user.write("slow.sh", "echo up; until [ -e go ]; do sleep 0.02; done; rm README.md; exit 3");
    let mut running = bash(&user, &rewritten(&user, "claude", "bash slow.sh")).start();
    running.line();
    user.kill_daemon();
    user.write("go", "");
    running.finish().exits(3);
    user.ctl(["undo", "--yes"]).run().ok();
    assert_eq!(read(&user, "README.md").unwrap(), "# Sample\n");
}

#[test]
fn a_command_dies_with_its_supervisor_and_the_daemon_cleans_up() {
    let user = user();
    user.write("slow.sh", "rm README.md; exec 8> held; flock 8; echo up; sleep 600");
    let line = rewritten(&user, "codex", "bash slow.sh");
    let mut running = bash(&user, &format!("echo $$; exec {line}")).start();
    let supervisor = Pid::from_raw(running.line().trim().parse().unwrap()).unwrap();
    running.line();
    kill_process(supervisor, Signal::KILL).unwrap();

    let scratch = user.home.state_dir().join("run");
    eventually("the clean-up", || (fs::read_dir(&scratch).unwrap().count() == 0).then_some(()));
    fs::File::open(user.project.join("held")).unwrap().try_lock().unwrap();
    user.write("later", "by the person");
    user.ctl(["undo", "--yes"]).run().ok();
    assert_eq!(read(&user, "README.md").unwrap(), "# Sample\n");
    assert!(read(&user, "later").is_some());
}

#[test]
fn a_secret_in_a_command_reaches_no_file_while_its_ticket_waits_or_it_runs() {
    let user = user();
    let token = format!("ghp_{}", "k7Qz".repeat(9));
    user.write("slow.sh", "touch made; echo up; until [ -e go ]; do sleep 0.02; done");
    let is_on_disk = || {
        let mut search = user.command("grep");
        search.args(["-rlF", "--devices=skip", &token]).arg(user.home.state_dir());
        !search.run().stdout.is_empty()
    };
    let line = rewritten(&user, "codex", &format!("bash slow.sh {token}"));
    assert!(!is_on_disk());
    let start = ways_to_start().pop().unwrap();
    let mut running = start(&user, &line).start();
    running.line();
    assert!(!is_on_disk());
    user.write("go", "");
    running.finish().ok();
}

#[test]
fn a_command_runs_confined_whether_or_not_codex_has_read_our_rule_yet() {
    for start in ways_to_start() {
        let user = counting();
        user.write("../.codex/rules/approvald.rules", "");
        start(&user, &rewritten(&user, "codex", COMMAND)).run().ok();
        assert_eq!(runs(&user), 1);
    }
}
