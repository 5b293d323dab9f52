//! Commands at a real pseudo-terminal.

use approvald_harness::{Terminal, TestHome, program};

use crate::{permissive, run};

const IMPATIENT: &str = "input_wait_timeout_secs = 1";

/// Runs `script` from a file, so that the policy has no say in how.
fn at_terminal(site: &TestHome, script: &str) -> Terminal {
    site.write("script.sh", script);
    Terminal::start(run(site, ". ./script.sh"))
}

#[test]
fn prompts_are_live_and_the_window_size_follows() {
    let site = permissive("");
    let script = "stty size; read -p 'Name? ' name; \
                  until [ \"$(stty size)\" = '30 90' ]; do sleep 0.05; done; echo \"<$name>\"; exit 3";
    let terminal = at_terminal(&site, script);
    terminal.sees("24 100").sees("Name? ").types("Ada\r").resize(30, 90);
    terminal.finish().exits(3).says("<Ada>");
}

#[test]
fn ctrl_c_interrupts_and_the_commands_handler_runs() {
    let site = permissive("");
    let terminal = at_terminal(&site, "echo ready; exec sleep 600");
    terminal.sees("ready").types("\x03");
    terminal.finish().exits(130);

    let terminal = at_terminal(&site, "trap 'exit 7' INT; echo ready; while :; do sleep 0.1; done");
    terminal.sees("ready").types("\x03");
    terminal.finish().exits(7);
}

#[test]
fn ctrl_z_suspends_the_command_and_fg_resumes_it() {
    let site = permissive("");
    site.write("script.sh", "echo ready; read word; echo \"<$word>\"");
    let mut shell = site.command("bash");
    shell.args(["--norc", "-i"]).env("CTL", program("approvalctl")).env("PS1", "$ ");
    shell.env("APPROVALD_HOME", site.home.state_dir());
    let terminal = Terminal::start(shell);
    terminal.sees("$ ").types("$CTL run -- bash script.sh\r").sees("ready").types("\x1a");
    terminal.sees("Stopped").types("echo back-$((6 * 7)); fg; exit\r").sees("back-42");
    terminal.types("typed\n").sees("<typed>");
    terminal.finish().ok();
}

#[test]
fn a_failing_read_keeps_its_output_and_status_at_a_terminal() {
    let output =
        Terminal::start(run(&TestHome::new(), "ls README.md /missing 2>/dev/null")).finish();
    assert_eq!(output.stdout, "README.md\r\n");
    assert_ne!(output.code, 0);
}

#[test]
fn a_wait_for_a_password_is_hinted_and_interrupted() {
    let output = at_terminal(&permissive(IMPATIENT), "read -s word; echo after").finish();
    let output =
        output.exits(130).says("is waiting for a password").says("interrupted the command");
    assert!(!output.stdout.contains("after\r"));
}

#[test]
fn work_a_pipe_and_a_full_screen_program_are_left_alone() {
    let site = permissive(IMPATIENT);
    let piped = Terminal::start(run(&site, "sleep 5 | cat"));
    let full_screen =
        at_terminal(&site, r"printf '\033[?1049h'; read -n1 key; printf '\033[?1049l'");
    assert_eq!(piped.finish().ok().stdout, "");
    full_screen.types("q");
    assert!(!full_screen.finish().ok().stdout.contains("approvalctl"));
}

/// Only Linux tells what a process is blocked on.
#[cfg(target_os = "linux")]
mod plain_input {
    use super::*;

    #[test]
    fn a_wait_for_input_is_hinted_and_interrupted() {
        let site = permissive(IMPATIENT);
        for script in ["read word", "read -e -p 'Go? ' word", "read -n1 key", "cat", "cat /dev/tty"]
        {
            let output = at_terminal(&site, script).finish().exits(130);
            output.says("is waiting for terminal input").says("interrupted the command after 1 s");
        }
    }

    #[test]
    fn a_command_that_ignores_the_interrupt_is_ended_all_the_same() {
        at_terminal(&permissive(IMPATIENT), "trap '' INT TERM; read word").finish().exits(130);
    }

    #[test]
    fn a_wait_is_seen_when_the_output_is_piped() {
        let site = permissive(IMPATIENT);
        site.write("script.sh", "read word");
        let mut shell = site.command("bash");
        shell.args(["-c", "\"$@\" | cat; exit $PIPESTATUS", "bash"]).arg(program("approvalctl"));
        shell.args(site.home.flags()).args(["run", "--", ". ./script.sh"]);
        Terminal::start(shell).finish().exits(130).says("is waiting for terminal input");
    }

    #[test]
    fn with_no_limit_there_is_a_hint_and_no_interrupt() {
        let site = permissive("input_wait_timeout_secs = 0");
        let terminal = at_terminal(&site, "read word; echo \"<$word>\"");
        terminal.sees("press Ctrl+C.").types("late\r");
        terminal.finish().ok().says("<late>");
    }
}
