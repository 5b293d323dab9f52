//! `uninstall` takes back what `setup` did, and nothing else.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
};

use approvald_harness::Runs;
use serde_json::{Value, json};

use super::{CLAUDE, CODEX, CODEX_CONFIG, GEMINI, Machine, OWN_HOOK};

#[test]
fn uninstall_gives_back_every_byte() {
    let machine = Machine::new();
    machine
        .write(CLAUDE, "\u{feff}{\r\n\t\"model\": \"opus\",\r\n\t\"hooks\": {\"Stop\": []}\r\n}");
    machine.write(CODEX, &format!(r#"{{"hooks":{{"PreToolUse":[{OWN_HOOK}]}}}}"#));
    machine
        .write(CODEX_CONFIG, "# mine\r\nmodel = 'x'   # why\r\n\r\n[tui]\r\nnotifications = true");
    machine.write("dotfiles/gemini.json", "// Colours\n{\n    \"theme\": \"é\" /* yes */\n}\n");
    fs::set_permissions(
        machine.home.join("dotfiles/gemini.json"),
        fs::Permissions::from_mode(0o640),
    )
    .unwrap();
    symlink("../dotfiles/gemini.json", machine.home.join(GEMINI)).unwrap();
    let before = machine.tree();

    machine.setup().ok();
    for host in ["Claude Code", "Codex", "Gemini CLI", "Copilot CLI", "opencode", "pi"] {
        assert_eq!(machine.faults(host), "[]", "{host}");
    }
    for crlf in [CLAUDE, CODEX_CONFIG].map(|name| machine.read(name)) {
        assert_eq!(crlf.matches('\n').count(), crlf.matches("\r\n").count());
    }
    assert!(machine.read(CLAUDE).starts_with('\u{feff}'));
    assert!(machine.read(CODEX).contains("lint") && machine.read(CODEX_CONFIG).contains("# why"));
    assert!(machine.home.join(GEMINI).is_symlink() && machine.read(GEMINI).contains("/* yes */"));

    let wired = machine.tree();
    machine.setup().ok().says("No file needs to change");
    assert_eq!(machine.tree(), wired);
    machine.uninstall().ok();
    assert_eq!(machine.tree(), before);
    assert!(!machine.user.is_listening());
}

#[test]
fn uninstall_removes_the_files_and_folders_that_setup_made() {
    let machine = Machine::new();
    fs::remove_dir_all(machine.home.join(".config")).unwrap();
    machine.write(GEMINI, "");
    let before = machine.tree();
    machine.setup().ok();
    machine.ctl(&["setup", "--yes", "--only", "opencode"]).run().ok();
    assert!(machine.home.join(".config/opencode/plugins/approvald.js").exists());
    machine.uninstall().ok();
    assert_eq!(machine.tree(), before);
}

#[test]
fn purging_deletes_all_the_state_and_nothing_else() {
    let machine = Machine::new();
    machine.setup().ok();
    machine.user.ctl(["run", "--", "rm -r sub"]).run().ok();
    let state = machine.user.home.state_dir();
    machine.user.write(state.join("relay/mine.txt"), "");
    machine.ctl(&["uninstall", "--purge"]).run().exits(64);
    machine.ctl(&["uninstall", "--purge", "--dry-run"]).run().ok().says("store");
    assert!(state.join("store").exists());

    let report = machine.ctl(&["uninstall", "--purge", "--yes", "--json"]).run().ok().json();
    assert!(report["deleted_bytes"].as_u64().unwrap() > 100_000, "{report}");
    let mut left: Vec<_> = fs::read_dir(state).unwrap().map(|it| it.unwrap().file_name()).collect();
    left.sort();
    assert_eq!(left, ["config.toml", "relay"]);
}

#[test]
fn uninstall_keeps_what_was_edited_after_setup() {
    let machine = Machine::new();
    machine.write(GEMINI, "{\n  // mine\n  \"theme\": \"dark\"\n}\n");
    machine.setup().ok();
    machine.replace(GEMINI, "dark", "light");
    let mut hooks: Value = serde_json::from_str(&machine.read(CODEX)).unwrap();
    hooks["hooks"]["Stop"].as_array_mut().unwrap().push(serde_json::from_str(OWN_HOOK).unwrap());
    machine.write(CODEX, &hooks.to_string());
    let review = |place| {
        format!(
            "[hooks.state.\"{}:stop:{place}:0\"]\ntrusted_hash = \"mine\"",
            machine.home.join(CODEX).display()
        )
    };
    machine.write(CODEX_CONFIG, &format!("{}\n{}\n", machine.read(CODEX_CONFIG), review(1)));

    machine.setup().ok();
    machine.uninstall().ok();
    assert_eq!(machine.read(GEMINI), "{\n  // mine\n  \"theme\": \"light\"\n}\n");
    let left: Value = serde_json::from_str(&machine.read(CODEX)).unwrap();
    assert_eq!(
        left,
        json!({"hooks": {"Stop": [serde_json::from_str::<Value>(OWN_HOOK).unwrap()]}})
    );
    assert_eq!(machine.read(CODEX_CONFIG).trim(), review(0), "its review moves with the hook");
}
