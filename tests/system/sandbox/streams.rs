//! Output, status, signals and the directory, through the sandbox.

use std::fs;

use approvald_harness::{Runs, Terminal, TestHome};
use rustix::process::{Pid, Signal, kill_process};

use super::{confined, read, user};

/// The line that Claude Code is told to run for `command`.
fn rewritten(user: &TestHome, command: &str) -> String {
    let answer =
        user.ctl(["hook", "claude"]).run_with(user.claude_payload("s", command).to_string());
    let answer = answer.ok().json();
    answer["hookSpecificOutput"]["updatedInput"]["command"].as_str().unwrap().into()
}

/// What `shell` prints for the rewritten `command`, and then for its status and directory.
fn in_host_shell(user: &TestHome, shell: &str, command: &str) -> String {
    let host =
        "chpwd() { echo hook; }; cd() { echo hook; }; eval \"$1\"; echo \"$? ${PWD#$HOME/}\"";
    user.command(shell).args(["-c", host, shell, &rewritten(user, command)]).run().stdout
}

#[test]
fn input_output_and_status_pass_through() {
    let user = user();
    let output = confined(&user, "cat; echo err >&2; exit 42").run_with("in\n").exits(42);
    assert_eq!([output.stdout, output.stderr], ["in\n", "err\n"]);
    assert_eq!(confined(&user, "seq 500000").run().ok().stdout.lines().count(), 500_000);
    confined(&user, "kill -SEGV $$").run().exits(139);
}

#[test]
fn a_reader_that_leaves_ends_the_command() {
    let user = user();
    let mut child =
        confined(&user, "exec yes").stdout(std::process::Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    assert_eq!(child.wait().unwrap().code(), Some(141));
}

#[test]
fn a_signal_reaches_the_commands_handler_and_one_that_ignores_it_is_ended() {
    let user = user();
    for (trap, status) in [("'exit 9'", 9), ("''", 137)] {
        let script =
            format!("trap {trap} TERM; echo x > .envrc; echo ready; while :; do sleep 0.1; done");
        let mut running = confined(&user, &script).start();
        running.line();
        kill_process(Pid::from_child(&running.child), Signal::TERM).unwrap();
        running.finish().exits(status);
        assert_eq!(read(&user, ".envrc"), None);
    }
}

#[test]
fn at_a_terminal_prompts_and_ctrl_c_work() {
    let user = user();
    let script = "[ -t 1 ] && stty size; read -p 'Name? ' name < /dev/tty; \
                  trap 'exit 7' INT; echo \"<$name>\"; while :; do sleep 0.1; done";
    let terminal = Terminal::start(confined(&user, script));
    terminal.sees("24 100").sees("Name? ").types("Ada\r").sees("<Ada>").types("\x03");
    terminal.finish().exits(7);
}

#[test]
fn the_line_that_a_failure_suggests_passes_the_hook_and_asks_the_person() {
    let user = user();
    user.as_person(["passphrase"]).ok();
    let failure = confined(&user, "echo x > ../outside").run().exits(1).stderr;
    let line = failure.split('`').nth(1).unwrap();
    let answer = user.ctl(["hook", "claude"]).run_with(user.claude_payload("s", line).to_string());
    assert!(!answer.ok().says("\"allow\"").stdout.contains("updatedInput"));
    let running = user.command("bash").args(["-c", line]).start();
    user.as_person(["approve", user.cards(1)[0]["code"].as_str().unwrap()]).ok();
    running.finish().ok();
    assert_eq!(read(&user, "../outside").unwrap(), "x\n");
}

#[test]
fn the_hosts_shell_follows_a_cd_and_runs_none_of_its_own_hooks() {
    let user = user();
    user.write("sub/script.sh", "echo out; exit 3");
    for shell in ["bash", "zsh"] {
        assert_eq!(in_host_shell(&user, shell, "cd sub && bash script.sh"), "out\n3 project/sub\n");
    }
}

#[test]
fn confined_code_cannot_send_the_hosts_shell_out_of_the_workspace() {
    let user = user();
    fs::create_dir(user.user_home.join("other")).unwrap();
    user.write("sub/script.sh", "echo ~/other >&3; cd ..; rm -r sub; ln -s ../other sub");
    assert_eq!(in_host_shell(&user, "bash", "cd sub && bash script.sh"), "0 project\n");
}
