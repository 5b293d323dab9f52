//! Output, status, signals and the directory, through the sandbox.

use std::fs;

use approvald_harness::{Runs, Terminal, TestHome};
use rustix::process::{Pid, Signal, kill_process};

use super::{confined, read, site};

/// The line that Claude Code is told to run for `command`.
fn rewritten(site: &TestHome, command: &str) -> String {
    let answer =
        site.ctl(["hook", "claude"]).run_with(site.claude_payload("s", command).to_string());
    let answer = answer.ok().json();
    answer["hookSpecificOutput"]["updatedInput"]["command"].as_str().unwrap().into()
}

/// What `shell` prints for the rewritten `command`, and then for its status and directory.
fn in_host_shell(site: &TestHome, shell: &str, command: &str) -> String {
    let host =
        "chpwd() { echo hook; }; cd() { echo hook; }; eval \"$1\"; echo \"$? ${PWD#$HOME/}\"";
    site.command(shell).args(["-c", host, shell, &rewritten(site, command)]).run().stdout
}

#[test]
fn input_output_and_status_pass_through() {
    let site = site();
    let output = confined(&site, "cat; echo err >&2; exit 42").run_with("in\n").exits(42);
    assert!(output.stdout == "in\n" && output.stderr.starts_with("err\napprovald: "), "{output:?}");
    assert_eq!(confined(&site, "seq 500000").run().ok().stdout.lines().count(), 500_000);
    confined(&site, "kill -SEGV $$").run().exits(139);
}

#[test]
fn a_reader_that_leaves_ends_the_command() {
    let site = site();
    let mut child =
        confined(&site, "exec yes").stdout(std::process::Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    assert_eq!(child.wait().unwrap().code(), Some(141));
}

#[test]
fn a_signal_reaches_the_commands_handler_and_one_that_ignores_it_is_ended() {
    let site = site();
    for (trap, status) in [("'exit 9'", 9), ("''", 137)] {
        let script =
            format!("trap {trap} TERM; echo x > .envrc; echo ready; while :; do sleep 0.1; done");
        let mut running = confined(&site, &script).start();
        running.line();
        kill_process(Pid::from_child(&running.child), Signal::TERM).unwrap();
        running.finish().exits(status);
        assert_eq!(read(&site, ".envrc"), None);
    }
}

#[test]
fn at_a_terminal_prompts_and_ctrl_c_work() {
    let site = site();
    let script = "[ -t 1 ] && stty size; read -p 'Name? ' name < /dev/tty; \
                  trap 'exit 7' INT; echo \"<$name>\"; while :; do sleep 0.1; done";
    let terminal = Terminal::start(confined(&site, script));
    terminal.sees("24 100").sees("Name? ").types("Ada\r").sees("<Ada>").types("\x03");
    terminal.finish().exits(7);
}

#[test]
fn the_line_that_a_failure_suggests_passes_the_hook_and_asks_the_person() {
    let site = site();
    site.as_person(["passphrase"]).ok();
    let failure = confined(&site, "echo x > ../outside").run().exits(1).stderr;
    let line = failure.split('`').nth(1).unwrap();
    let answer = site.ctl(["hook", "claude"]).run_with(site.claude_payload("s", line).to_string());
    assert!(!answer.ok().says("\"allow\"").stdout.contains("updatedInput"));
    let running = site.command("bash").args(["-c", line]).start();
    site.as_person(["approve", site.cards(1)[0]["code"].as_str().unwrap()]).ok();
    running.finish().ok();
    assert_eq!(read(&site, "../outside").unwrap(), "x\n");
}

#[test]
fn the_hosts_shell_follows_a_cd_and_runs_none_of_its_own_hooks() {
    let site = site();
    site.write("sub/script.sh", "echo out; exit 3");
    for shell in ["bash", "zsh"] {
        assert_eq!(in_host_shell(&site, shell, "cd sub && bash script.sh"), "out\n3 project/sub\n");
    }
}

#[test]
fn confined_code_cannot_send_the_hosts_shell_out_of_the_workspace() {
    let site = site();
    fs::create_dir(site.user_home.join("other")).unwrap();
    site.write("sub/script.sh", "echo ~/other >&3; cd ..; rm -r sub; ln -s ../other sub");
    assert_eq!(in_host_shell(&site, "bash", "cd sub && bash script.sh"), "0 project\n");
}
