//! `setup` wires the agents, and `doctor` checks their hooks.

use std::fs;

use approvald_harness::{PASSPHRASE, Runs, program};
use serde_json::Value;

use super::{CLAUDE, CODEX, CODEX_CONFIG, GEMINI, Machine};

#[test]
fn from_an_npm_package_setup_wires_a_copy_that_an_upgrade_replaces() {
    let machine = Machine::new();
    machine.user.config("[shell]\napproval_mode = \"always\"\n");
    let package = machine.user.user_home.join("cache/node_modules/approvald/bin");
    fs::create_dir_all(&package).unwrap();
    let programs = ["approvald", "approvalctl", "approvald-hook"].map(program);
    machine.user.command("cp").args(programs).arg(&package).run().ok();
    let packaged = |args: &[&str]| {
        let mut command = machine.user.command(package.join("approvalctl"));
        command.env("HOME", &machine.home).arg("--home").arg(machine.user.home.state_dir());
        command.args(args).run_with(PASSPHRASE)
    };
    packaged(&["setup", "--yes", "--no-service", "--passphrase-stdin"]).ok();
    assert!(!machine.read(CLAUDE).contains("node_modules"));

    let copy = machine.home.join(".local/share/approvald/bin/approvalctl");
    fs::remove_file(&copy).unwrap();
    let script = "printf '#!/bin/sh\\necho approvalctl 0.0.9' > \"$0\"; chmod +x \"$0\"";
    machine.user.command("sh").args(["-c", script]).arg(&copy).run().ok();
    packaged(&["status"]).ok();
    assert_eq!(copy.metadata().unwrap().len(), program("approvalctl").metadata().unwrap().len());

    fs::remove_dir_all(package).unwrap();
    assert_eq!(machine.faults("Claude Code"), "[]");
    machine.uninstall().ok();
    assert!(!copy.exists());
}

#[test]
fn the_wired_line_reaches_this_daemon_with_no_environment() {
    let machine = Machine::new();
    machine.setup().ok();
    let settings: Value = serde_json::from_str(&machine.read(CLAUDE)).unwrap();
    let line = settings["hooks"]["PreToolUse"][0]["hooks"][0]["command"].as_str().unwrap();
    let payload = machine.user.claude_payload("s", "pwd").to_string();
    machine
        .user
        .command("/bin/sh")
        .env_clear()
        .args(["-c", line])
        .run_with(payload)
        .ok()
        .says("\"allow\"");
    assert_eq!(machine.user.log().pop().unwrap()["input"], "pwd");
}

#[test]
fn an_agent_with_a_broken_file_is_left_alone_and_the_others_are_wired() {
    for (name, text, cause) in [
        (GEMINI, "{\"a\": 1,\n oops}", "line 2"),
        (GEMINI, "[]", "wrong type"),
        (GEMINI, r#"{"hooks": {"BeforeTool": 3}}"#, "BeforeTool"),
        (GEMINI, r#"{"hooks": {}, "hooks": {}}"#, "twice"),
        (CODEX_CONFIG, "a = 1\nb = ", "line 2"),
    ] {
        let machine = Machine::new();
        machine.write(name, text);
        let report = machine.ctl(&["setup", "--yes", "--json"]).run().exits(1);
        report.says("left alone").says(name).says(cause);
        assert_eq!(machine.read(name), text);
        assert_eq!(machine.home.join(CODEX).exists(), name != CODEX_CONFIG);
        assert_eq!(machine.faults("Claude Code"), "[]");
        machine.uninstall().ok();
    }
}

#[test]
fn nothing_changes_in_a_dry_run_or_without_consent() {
    let machine = Machine::new();
    let before = machine.tree();
    machine.ctl(&["setup", "--dry-run"]).run().ok().says(CLAUDE).says("\"onFailure\": \"block\"");
    machine.ctl(&["setup"]).run().exits(64).says("--yes");
    assert_eq!(machine.tree(), before);
    assert!(!machine.user.home.state_dir().exists());
}

#[test]
fn setup_fails_when_nobody_could_answer_a_card_and_still_wires_the_agents() {
    let machine = Machine::new();
    machine.ctl(&["setup", "--yes"]).run().exits(1).says("approvalctl passphrase");
    assert_eq!(machine.faults("Claude Code"), "[]");
    Machine::new().setup().ok().says("raised and answered");
}

#[test]
fn doctor_finds_hooks_that_look_installed_and_guard_nothing() {
    let machine = Machine::new();
    assert!(machine.faults("opencode").contains("not installed"));
    let own = program("approvald-hook").display().to_string();
    for (host, file, old, new, found) in [
        ("Claude Code", CLAUDE, "\"timeout\": 86400", "\"timeout\": 30", "too short"),
        ("Claude Code", CLAUDE, "\"block\"", "\"continue\"", "onFailure"),
        ("Claude Code", CLAUDE, &own, "/gone/approvald-hook", "is gone"),
        ("Claude Code", CLAUDE, "/.approvald ", "/.other ", "asks the daemon of"),
        ("Codex", CODEX_CONFIG, "sha256:", "sha256:0", "does not trust"),
        ("Gemini CLI", GEMINI, "86400000", "86400", "too short"),
        ("Gemini CLI", GEMINI, "86400000", "31536000000", "overflows"),
        ("Copilot CLI", ".copilot/hooks/approvald.json", "timeoutSec", "seconds", "too short"),
        ("opencode", ".config/opencode/plugins/approvald.js", "throw ", "", "edited"),
    ] {
        machine.setup().ok();
        assert_eq!(machine.faults(host), "[]", "setup mends what came before");
        machine.replace(file, old, new);
        assert!(machine.faults(host).contains(found), "{host}: {found}");
    }

    machine.setup().ok();
    machine.write(CLAUDE, &format!("// mine\n{}", machine.read(CLAUDE)));
    assert!(machine.faults("Claude Code").contains("itself cannot read"));
    for (host, file, text) in [
        ("Claude Code", ".claude/settings.local.json", r#"{"disableAllHooks": true}"#),
        ("Copilot CLI", ".github/copilot/settings.local.json", r#"{"disableAllHooks": true}"#),
        ("Codex", CODEX_CONFIG, "[features]\nhooks = false"),
        ("Gemini CLI", GEMINI, r#"{"hooksConfig": {"enabled": false}}"#),
    ] {
        machine.user.write(file, text);
        assert!(machine.faults(host).contains(&format!("project/{file}")), "{host}");
    }
    machine.ctl(&["doctor"]).run().exits(1).says("switched off");
}

#[test]
fn a_hook_and_an_approvalctl_that_are_not_side_by_side_are_a_fault() {
    let machine = Machine::new();
    let alone = |name: &str| {
        let copy = machine.user.user_home.join(format!("only-{name}")).join(name);
        fs::create_dir(copy.parent().unwrap()).unwrap();
        // A file that this process wrote could still be open in a child that another test forked.
        machine.user.command("cp").arg(program(name)).arg(&copy).run().ok();
        copy
    };
    let mut dry_run = machine.user.command(alone("approvalctl"));
    dry_run.env("HOME", &machine.home).env("PATH", "").args(["setup", "--dry-run"]);
    dry_run.run().exits(1).says("approvald-hook is missing");

    machine.setup().ok();
    let [own, moved] = [program("approvald-hook"), alone("approvald-hook")];
    machine.replace(CLAUDE, own.to_str().unwrap(), moved.to_str().unwrap());
    assert!(machine.faults("Claude Code").contains("cannot start the daemon"));
}
