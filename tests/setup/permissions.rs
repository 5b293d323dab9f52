//! The permissions that `setup` offers.

use approvald_harness::{PASSPHRASE, Runs, Terminal};
use serde_json::{Value, json};

use super::{CLAUDE, Machine};

/// A machine whose Claude Code has deleted twice, and whose agents have allow rules of their own.
fn machine_with_a_past() -> Machine {
    let machine = Machine::new();
    let call = json!({"type": "tool_use", "name": "Bash", "input": {"command": "rm -rf sub"}});
    let record = json!({"cwd": machine.user.project, "message": {"content": [call]}});
    machine.write(".claude/projects/a/past.jsonl", &format!("{record}\n{record}\n"));
    let allow = ["Bash(git tag:*)", "Bash(*)", "Bash(a && b)", "WebFetch(domain:docs.rs)", "Edit"];
    machine.write(CLAUDE, &json!({"permissions": {"allow": allow}}).to_string());
    let rule = r#"prefix_rule(pattern=["docker", "build"], decision="allow")"#;
    machine.write(".codex/rules/default.rules", rule);
    machine
}

fn granted(machine: &Machine) -> Vec<String> {
    let grants = machine.ctl(&["grants", "--json"]).run().ok().json();
    let name = |it: &Value| it["covers"].as_str().unwrap().split(" (").next().unwrap().to_owned();
    let mut names: Vec<_> = grants.as_array().unwrap().iter().map(name).collect();
    names.sort();
    names
}

#[test]
fn a_person_is_offered_the_common_permissions_and_their_agents_own_rules() {
    let machine = machine_with_a_past();
    machine.ctl(&["passphrase", "--passphrase-stdin"]).run_with(PASSPHRASE).ok();
    let terminal = Terminal::start(machine.ctl(&["setup", "--no-service"]));
    terminal.sees("Go ahead?").types("y\n");
    terminal.sees("Allow? [y/N]").types("y\n");
    terminal.sees("saved 2 cards in your last 2 calls").types("y\n");
    for name in ["packages:", "forge-reads:", "branches:"] {
        terminal.sees(name).types("n\n");
    }
    terminal.sees("git tag:*").types("y\n");
    terminal.sees("docker build *").types("y\n");
    terminal.sees("Passphrase:").types(&format!("{PASSPHRASE}\n"));
    terminal.finish().exits(1).says("bubblewrap is not installed");
    assert_eq!(granted(&machine), ["docker build *", "git tag:*", "host:docs.rs", "undoable"]);
}

#[test]
fn yes_gives_no_permission_and_takes_over_no_rule() {
    let machine = machine_with_a_past();
    machine.setup().ok();
    assert_eq!(granted(&machine), [""; 0]);
}
