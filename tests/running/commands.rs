//! What a command gets, and what comes back.

use std::fs;

use approvald_harness::{Runs, TestHome, eventually};
use rustix::process::{Pid, Signal, kill_process};

use crate::{permissive, run};

#[test]
fn a_failing_command_keeps_its_output_and_status() {
    let site = TestHome::new();
    let output = run(&site, "ls README.md /missing 2>/dev/null").run();
    assert_eq!((&*output.stdout, &*output.stderr), ("README.md\n", ""));
    assert!(matches!(output.code, 1 | 2), "{output:?}");
    assert_eq!(site.log()[0]["exit_status"], output.code);
}

#[test]
fn a_proved_command_gets_none_of_the_callers_exports() {
    let site = TestHome::new();
    let _daemon = site.daemon([("TZ", "AAA-3")]);
    let mut date = run(&site, "date +%Z");
    assert_eq!(date.env("TZ", "BBB-5").run().ok().stdout, "AAA\n");
    let mut status = run(&site, "git status --short --branch");
    assert_eq!(status.env("GIT_DIR", "/missing").run().ok().stdout, "## main\n");
}

#[test]
fn an_approved_command_gets_the_callers_exports_and_input_but_no_start_up_file() {
    let site = permissive("");
    site.write("start-up.sh", "echo start-up");
    site.write("show.sh", "echo \"$GREETING $(cat)\"");
    let mut command = run(&site, ". ./show.sh");
    command.envs([("GREETING", "hello"), ("BASH_ENV", "./start-up.sh")]);
    assert_eq!(command.run_with("there").ok().stdout, "hello there\n");
}

#[test]
fn a_refused_command_does_not_run_and_exits_126() {
    let site = TestHome::new();
    run(&site, "rm -rf sub").run().exits(126).says("nobody could answer");
    assert!(site.project.join("sub").exists());
}

#[test]
fn a_credential_kind_cannot_carry_a_command_past_the_policy() {
    let site = TestHome::new();
    site.config("[approval]\nrequire = []");
    site.ctl(["run", "--kind", "reveal", "--", "rm -rf sub"]).run().exits(64).says("--set");
    assert!(site.project.join("sub").exists());
}

#[test]
fn a_missing_program_is_named() {
    let site = permissive("");
    site.ctl(["run", "--", "no-such-program", "x"]).run().exits(127).says("no-such-program");
}

#[test]
fn a_directory_that_went_while_the_card_waited_runs_nothing() {
    let site = TestHome::with_passphrase();
    let line = format!("rm -rf {}", site.project.join("README.md").display());
    let asker = run(&site, &line).current_dir(site.project.join("sub")).start();
    let card = site.cards(1).remove(0);
    fs::remove_dir_all(site.project.join("sub")).unwrap();
    site.as_person(["approve", card["code"].as_str().unwrap()]).ok();
    asker.finish().exits(126).says("sub is gone");
    assert!(site.project.join("README.md").exists());
}

#[test]
fn a_signal_reaches_the_command_and_death_by_one_is_reported_as_a_shell_would() {
    let site = permissive("");
    site.write(
        "wait.sh",
        "trap 'echo caught; exit 9' TERM; echo ready; while :; do sleep 0.1; done",
    );
    let mut running = run(&site, ". ./wait.sh").start();
    assert_eq!(running.line(), "ready\n");
    kill_process(Pid::from_child(&running.child), Signal::TERM).unwrap();
    running.finish().exits(9).says("caught");
    site.write("die.sh", "kill -KILL $$");
    run(&site, ". ./die.sh").run().exits(137);
}

#[test]
fn a_sessions_approved_commands_run_one_at_a_time_and_its_reads_do_not_wait() {
    let site = permissive("");
    site.write("first.sh", "echo ready; until [ -e go ]; do sleep 0.05; done; echo 1 >> order");
    let in_session = |line| site.ctl(["run", "--session", "s", "--", line]);
    let mut first = in_session("sh first.sh").start();
    first.line();
    let notes = site.user_home.join("notes");
    let mut second = in_session("echo 2 >> order");
    let mut second = second.stderr(fs::File::create(&notes).unwrap()).spawn().unwrap();
    eventually("the second to wait", || {
        fs::read_to_string(&notes).unwrap().contains("waiting for an earlier").then_some(())
    });
    in_session("cat README.md").run().ok().says("Sample");
    site.write("go", "");
    assert!(first.finish().code == 0 && second.wait().unwrap().success());
    assert_eq!(fs::read_to_string(site.project.join("order")).unwrap(), "1\n2\n");
}

#[test]
fn without_a_sandbox_opaque_code_asks_and_status_gives_the_cause() {
    let site = TestHome::new();
    let _daemon = site.daemon([("PATH", "/nonexistent")]);
    site.as_person(["passphrase"]).ok();
    if cfg!(target_os = "linux") {
        site.ctl(["status"]).run().ok().says("bubblewrap is not installed");
        let _asker = run(&site, "./build.sh").start();
        assert!(site.cards(1)[0].to_string().contains("Install the `bubblewrap` package"));
    } else {
        site.ctl(["status"]).run().ok().says("Seatbelt");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_sandbox_that_confines_nothing_is_not_trusted() {
    use std::os::unix::fs::PermissionsExt;

    let site = TestHome::new();
    let script =
        "#!/bin/sh\nwhile [ \"$1\" != --chdir ]; do shift; done\ncd \"$2\"; shift 3; exec \"$@\"";
    site.write("../bwrap", script);
    fs::set_permissions(site.user_home.join("bwrap"), fs::Permissions::from_mode(0o755)).unwrap();
    site.config("[sandbox]\nbubblewrap = \"~/bwrap\"");
    let mounts = || fs::read_to_string("/proc/self/mounts").unwrap_or_default();
    let before = mounts();
    site.ctl(["status"]).run().ok().says("failed its test");
    assert!(mounts().matches("tmpfs").count() <= before.matches("tmpfs").count(), "{}", mounts());
    assert_eq!(site.verdict("./build.sh"), "ask");
}

#[test]
fn a_made_up_ticket_runs_nothing_with_or_without_a_daemon() {
    let user = TestHome::new();
    let confine = || user.ctl(["confine", "0123456789abcdef", "--", "touch ran"]).run().exits(126);
    confine().says("its ticket ended");
    user.daemon_pid();
    confine().says("its ticket is not valid");
    user.ctl(["confine-hook", "01234567", "--", "touch", "ran"]).run().exits(126);
    assert!(!user.project.join("ran").exists());
}
