//! `setup`, `uninstall` and `doctor`, in a home with an awkward name and with no real agent or
//! service manager in reach.
#![cfg(test)]

use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::{MetadataExt, PermissionsExt, symlink},
    path::{Path, PathBuf},
    process::Command,
};

use approvald_harness::{Output, PASSPHRASE, Runs, Terminal, TestHome, program};
use serde_json::{Value, json};

const CLAUDE: &str = ".claude/settings.json";
const CODEX: &str = ".codex/hooks.json";
const CODEX_CONFIG: &str = ".codex/config.toml";
const GEMINI: &str = ".gemini/settings.json";
const OWN_HOOK: &str = r#"{"hooks": [{"type": "command", "command": "lint"}]}"#;

struct Machine {
    user: TestHome,
    home: PathBuf,
}

impl Machine {
    /// A machine on which every agent has been started once.
    fn new() -> Self {
        let user = TestHome::new();
        let home = user.user_home.join("Zoë's 100% $home");
        for dir in [".claude", ".codex", ".gemini", ".copilot", ".config/opencode", ".pi/agent"] {
            fs::create_dir_all(home.join(dir)).unwrap();
        }
        Self { user, home }
    }

    fn write(&self, name: &str, text: &str) {
        self.user.write(self.home.join(name), text);
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.home.join(name)).unwrap()
    }

    fn replace(&self, name: &str, old: &str, new: &str) {
        assert!(self.read(name).contains(old), "no {old} in {name}");
        self.write(name, &self.read(name).replace(old, new));
    }

    fn ctl(&self, args: &[&str]) -> Command {
        let mut command = self.user.command(program("approvalctl"));
        command.env("HOME", &self.home).env("PATH", self.user.user_home.join("bin"));
        command.arg("--home").arg(self.user.home.state_dir()).args(args);
        command
    }

    /// There is no bubblewrap on its `PATH`, so it uses the mode in which that is no problem.
    fn setup(&self) -> Output {
        self.user.config("[shell]\napproval_mode = \"always\"\n");
        self.ctl(&["setup", "--yes", "--passphrase-stdin"]).run_with(PASSPHRASE)
    }

    fn uninstall(&self) -> Output {
        self.ctl(&["uninstall", "--yes"]).run()
    }

    /// What `doctor` finds wrong with one subject.
    fn faults(&self, subject: &str) -> String {
        let report = self.ctl(&["doctor", "--json"]).run().json();
        let check = report["checks"].as_array().unwrap().iter().find(|it| it["subject"] == subject);
        check.unwrap()["faults"].to_string()
    }

    /// Everything in the home: mode, and content or target.
    fn tree(&self) -> BTreeMap<PathBuf, (u32, String)> {
        let (mut tree, mut left) = (BTreeMap::new(), vec![self.home.clone()]);
        while let Some(path) = left.pop() {
            let about = fs::symlink_metadata(&path).unwrap();
            if about.is_dir() {
                left.extend(fs::read_dir(&path).unwrap().map(|entry| entry.unwrap().path()));
            }
            let link = fs::read_link(&path).map(|target| target.display().to_string());
            let content = link.or_else(|_| fs::read_to_string(&path)).unwrap_or_default();
            tree.insert(path, (about.mode(), content));
        }
        tree
    }

    /// Puts a `systemctl` on the path that notes its calls, and then does `then`.
    #[cfg(target_os = "linux")]
    fn stand_in_for_systemd(&self, then: &str) -> PathBuf {
        let [program, calls] =
            ["bin/systemctl", "calls"].map(|name| self.user.user_home.join(name));
        self.user
            .write(&program, format!("#!/bin/sh\necho \"$*\" >>{}\n{then}\n", calls.display()));
        fs::set_permissions(program, fs::Permissions::from_mode(0o755)).unwrap();
        calls
    }
}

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
#[cfg(target_os = "linux")]
fn the_service_is_installed_started_and_taken_back() {
    let machine = Machine::new();

    // A daemon that is up before `setup` has finished keeps clients from the real `systemctl`.
    let daemon = format!(
        "{} --home {}",
        program("approvald").display(),
        machine.user.home.state_dir().display()
    );
    let socket = machine.user.home.answer_socket();
    let calls = machine.stand_in_for_systemd(&format!(
        "[ $2 = restart ] || exit 0\n{daemon} >/dev/null 2>&1 &\nuntil [ -S {} ]; do /bin/sleep 0.05; done",
        socket.display()
    ));
    let before = machine.tree();

    machine.setup().ok().says("systemd runs the daemon");
    assert!(
        machine.read(".config/systemd/user/approvald.socket").contains(socket.to_str().unwrap())
    );
    assert!(
        machine.read(".config/systemd/user/approvald.service").contains("100%% $home\" \"daemon\"")
    );
    machine.uninstall().ok();
    assert_eq!(machine.tree(), before);
    assert!(!machine.user.home.service_file().exists());
    let calls = fs::read_to_string(calls).unwrap();
    let verbs: Vec<_> = calls.lines().filter_map(|call| call.split(' ').nth(1)).collect();
    assert_eq!(
        verbs,
        [
            "show-environment",
            "daemon-reload",
            "enable",
            "restart",
            "is-active",
            "disable",
            "daemon-reload"
        ]
    );
}

#[test]
#[cfg(target_os = "linux")]
fn a_service_that_cannot_be_enabled_is_removed_and_the_hooks_still_work() {
    let machine = Machine::new();
    machine.stand_in_for_systemd("[ $2 != enable ] || { echo masked >&2; exit 1; }");
    machine.setup().exits(1).says("masked").says("raised and answered");
    assert!(!machine.home.join(".config/systemd").exists());
    assert!(!machine.user.home.service_file().exists());
}

#[test]
fn completions_and_man_pages_cover_the_public_commands() {
    let user = TestHome::new();
    let script = user.ctl(["completions", "bash"]).run().ok().stdout;
    let complete =
        "COMP_WORDS=(approvalctl ''); COMP_CWORD=1; _approvalctl approvalctl '' approvalctl";
    let offered =
        user.command("bash").run_with(format!("{script}\n{complete}; echo ${{COMPREPLY[*]}}"));
    let offered = offered.ok().says("doctor").stdout;
    assert!(!offered.contains("notifier") && !offered.contains("--state-dir"), "{offered}");

    user.ctl(["man", "man1"]).run().ok();
    for page in [
        "approvald.1",
        "approvald-hook.1",
        "approvalctl.1",
        "approvalctl-setup.1",
        "approvalctl-budget-show.1",
    ] {
        assert!(
            fs::read_to_string(user.project.join(Path::new("man1").join(page)))
                .unwrap()
                .contains(".SH NAME")
        );
    }
}

/// Lays out the files that release 0.1.0's `setup` wrote for all five agents, with its ledger.
/// Only their paths are changed, to this home and to the programs under test.
fn wired_by_0_1_0(machine: &Machine) {
    let programs = program("approvalctl").parent().unwrap().display().to_string();
    let files = include_str!("stores/wiring-0.1.0/files.json")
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
