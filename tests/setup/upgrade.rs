//! The wiring that release 0.1.0 wrote.

use std::collections::BTreeMap;

use approvald_harness::{Runs, TestHome, program};
use serde_json::Value;

use super::{CLAUDE, CODEX, CODEX_CONFIG, GEMINI, Machine};

/// Lays out the files that release 0.1.0's `setup` wrote for all five agents, with its ledger.
/// Only their paths are changed, to this home and to the programs under test.
fn wired_by_0_1_0(machine: &Machine) {
    let programs = program("approvalctl").parent().unwrap().display().to_string();
    let files = include_str!("../stores/wiring-0.1.0/files.json")
        .replace("/opt/approvald", &programs)
        .replace("/home/user", machine.home.to_str().unwrap());
    for (name, text) in serde_json::from_str::<BTreeMap<String, String>>(&files).unwrap() {
        machine.write(&name, &text);
    }
}

/// A machine whose home has a plain name, as the fixture's had.
fn plain_machine() -> Machine {
    let user = TestHome::new();
    Machine { home: user.user_home.clone(), user }
}

#[test]
fn the_lines_of_0_1_0_still_guard_and_doctor_accepts_them() {
    let machine = plain_machine();
    wired_by_0_1_0(&machine);
    for host in ["Claude Code", "Gemini CLI", "Copilot CLI"] {
        assert_eq!(machine.faults(host), "[]", "{host}");
    }
    assert!(machine.faults("opencode").contains("another version's"));
    // Codex's review is a hash of the line, so it does not survive the change of paths.
    let codex = machine.faults("Codex");
    assert!(codex.contains("does not trust") && !codex.contains("not installed"), "{codex}");

    let payload = |command| machine.user.claude_payload("s", command).to_string();
    for file in [CLAUDE, CODEX] {
        let settings: Value = serde_json::from_str(&machine.read(file)).unwrap();
        let line = settings["hooks"]["PreToolUse"][0]["hooks"][0]["command"].as_str().unwrap();
        assert!(line.contains("approvalctl --home"), "{line}");
        let hook =
            |command| machine.user.command("/bin/sh").args(["-c", line]).run_with(payload(command));
        hook("rm -rf sub").ok().says("\"deny\"");
        hook("pwd").ok();
        assert_eq!(machine.user.log().pop().unwrap()["outcome"], "allowed");
    }
}

#[test]
fn setup_replaces_the_lines_of_0_1_0_and_uninstall_still_gives_back_what_came_before() {
    for set_up_again in [false, true] {
        let machine = plain_machine();
        wired_by_0_1_0(&machine);
        let own = [".copilot/hooks/approvald.json", ".config/opencode/plugins/approvald.js"];
        if set_up_again {
            machine.setup().ok();
            let old_program = program("approvalctl").display().to_string();
            for file in [CLAUDE, CODEX, GEMINI].iter().chain(&own) {
                let text = machine.read(file);
                assert!(text.contains("/approvald-hook") && !text.contains(&old_program), "{text}");
            }
            assert_eq!(machine.faults("Codex"), "[]");
        }
        machine.uninstall().ok();
        assert_eq!(machine.read(CLAUDE), "{\n  \"model\": \"opus\"\n}\n");
        assert_eq!(machine.read(CODEX_CONFIG), "# mine\nmodel = \"x\"\n");
        for file in [CODEX, GEMINI].iter().chain(&own) {
            assert!(!machine.home.join(file).exists(), "{file}");
        }
    }
}
