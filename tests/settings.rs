//! Modes, the config file, and the user's hooks, through the daemon.
#![cfg(test)]

use std::{fs, os::unix::fs::symlink};

use approvald_harness::{Runs, TestHome};
use approvald_sdk::{
    Answerer, Outcome, Request, Session, Step,
    proto::{Mode, ModeChange, change::Kind},
};

const PUSH: &str = "git push origin main";

fn mode(site: &TestHome) -> String {
    site.ctl(["mode"]).run().ok().stdout.trim().into()
}

#[test]
fn edits_to_the_config_apply_without_a_restart() {
    let site = TestHome::new();
    assert_eq!(site.verdict("ls"), "allow");
    site.config("\u{feff}[shell]\r\napproval_mode = \"ASK\"\r\n");
    assert_eq!(site.verdict("ls"), "ask");
    site.config("[[rule]]\naction = \"deny\"\ncommand = \"ls *\"\nmessage = \"Not here.\"");
    site.ctl(["ask", "--", "ls sub"]).run().exits(1).says("Not here.");
}

#[test]
fn an_unreadable_config_fails_closed_to_recommend_and_says_why() {
    let site = TestHome::new();
    site.config("[shell]\naproval_mode = \"auto\"\n");
    site.ctl(["ask", "--", "ls"]).run().exits(1).says("line 2").says("`approval_mode`");
    site.ctl(["status"]).run().ok().says("recommend").says("Problem");
    site.config("");
    site.ctl(["ask", "--", "ls"]).run().ok();
}

#[test]
fn only_the_daemons_environment_overrides() {
    let site = TestHome::new();
    let daemon = site.daemon([]);
    site.ctl(["ask", "--", PUSH]).env("APPROVALD_APPROVAL_MODE", "always").run().exits(1);
    site.ctl(["stop"]).run().ok();
    daemon.finish();
    let _daemon = site.daemon([("APPROVALD_APPROVAL_MODE", "Strict")]);
    assert_eq!(mode(&site), "recommend");
    site.ctl(["mode", "ask"]).run().exits(1).says("APPROVALD_APPROVAL_MODE");
}

#[test]
fn a_hook_passes_none_of_its_variables_to_a_daemon_that_it_starts() {
    let site = TestHome::new();
    let mut hook = site.ctl(["hook", "claude"]);
    hook.env("APPROVALD_APPROVAL_MODE", "always")
        .env("APPROVALD_HOME", site.project.join("planted"));
    let answer = hook.run_with(site.claude_payload("s", PUSH).to_string()).ok().json();
    assert_eq!(answer["hookSpecificOutput"]["permissionDecision"], "deny");
    assert_eq!(mode(&site), "auto");
    assert!(!site.project.join("planted").exists());
}

#[test]
fn a_stricter_mode_applies_at_once_and_a_looser_one_is_a_card() {
    let site = TestHome::with_passphrase();
    site.ctl(["mode", "ask"]).run().ok();
    let looser = site.ctl(["mode", "auto"]).start();
    let card = site.cards(1).remove(0);
    assert_eq!((&card["kind"], mode(&site).as_str()), (&"policy_change".into(), "ask"));
    site.as_person(["approve", card["code"].as_str().unwrap()]).ok();
    looser.finish().ok();
    assert_eq!(mode(&site), "auto");
}

#[test]
fn with_nobody_to_ask_the_gate_cannot_be_loosened() {
    let site = TestHome::new();
    for change in [
        &["mode", "always"][..],
        &["mode", "trust", "confirm", "--session", "s"],
        &["sandbox", "off"],
    ] {
        site.ctl(change).run().exits(1).says("approvalctl passphrase");
    }
    assert!(!site.home.config_file().exists());
}

#[test]
fn the_mode_command_takes_only_the_six_names() {
    let site = TestHome::new();
    for alias in ["balanced", "suggest", "strict", "off"] {
        site.ctl(["mode", alias]).run().exits(64);
    }
}

#[test]
fn trust_needs_confirming_and_holds_for_one_session_and_its_owner() {
    let site = TestHome::with_passphrase();
    site.as_person(["mode", "trust", "--session", "s"]).exits(64).says("confirm");
    site.as_person(["mode", "trust", "confirm", "--session", "s"]).ok();
    site.ctl(["ask", "--session", "s", "--", PUSH]).run().ok();
    site.queued(["--session", "other", "--", PUSH]);
    site.queued(["--session", "s", "--", "reboot"]);
    let impostor = site.ctl(["--json", "ask", "--session", "s", "--", PUSH]);
    let mut impostor = site
        .command("sh")
        .args(["-c", "\"$@\"; true", "sh"])
        .arg(impostor.get_program())
        .args(impostor.get_args())
        .start();
    let queued = impostor.json();
    assert_eq!(queued["type"], "queued");
    site.ctl(["deny", queued["code"].as_str().unwrap()]).run().ok();
    assert_eq!(mode(&site), "auto");
}

#[test]
fn always_turns_the_sandbox_off_and_turning_it_on_demotes_always_at_once() {
    let site = TestHome::with_passphrase();
    site.as_person(["mode", "always"]).ok();
    assert_eq!(
        (site.verdict("reboot"), site.verdict("cargo test")),
        ("allow".into(), "allow".into())
    );
    assert!(fs::read_to_string(site.home.config_file()).unwrap().contains("enabled = false"));
    site.ctl(["sandbox", "on"]).run().ok();
    assert_eq!((mode(&site), site.verdict("reboot")), ("auto".into(), "ask".into()));
}

#[test]
fn auto_approve_judges_as_in_trust_and_refuses_what_would_still_ask() {
    let site = TestHome::with_passphrase();
    site.ctl(["ask", "--auto-approve", "--", PUSH]).run().ok();
    site.ctl(["ask", "--auto-approve", "--", "reboot"]).run().exits(1);
    site.ctl(["ask", "--auto-approve", "--kind", "reveal", "--", "deploy key"]).run().exits(1);
    assert_eq!(mode(&site), "auto");
}

#[test]
fn a_projects_rules_can_only_tighten() {
    let site = TestHome::new();
    site.write(".approvald.toml", "[[rule]]\r\naction = \"deny\"\r\ncommand = \"ls *\"\r\n");
    assert_eq!(site.verdict("ls sub"), "deny");
    site.write(".approvald.toml", "[[rule]]\naction = \"allow\"\ncommand = \"git push *\"\n");
    site.ctl(["ask", "--", PUSH]).run().exits(1).says("line 1");
}

#[test]
fn a_deny_rule_written_while_a_card_waits_beats_its_answer() {
    let site = TestHome::with_passphrase();
    let (asker, code) = site.queued(["--", PUSH]);
    site.config("[[rule]]\naction = \"deny\"\ncommand = \"git push *\"");
    site.as_person(["approve", &code]).exits(1);
    assert_eq!(asker.finish().exits(1).json()["outcome"], "blocked");
    site.ctl(["log", &code]).run().ok().says("rule that denies");
}

#[test]
fn an_allow_does_not_cover_a_call_that_became_riskier_while_its_card_waited() {
    let site = TestHome::with_passphrase();
    let link = site.project.join("link");
    symlink(site.project.join("sub"), &link).unwrap();
    let (asker, code) = site.queued(["--", "rm -rf link/"]);
    fs::remove_file(&link).unwrap();
    symlink(&site.user_home, &link).unwrap();
    site.as_person(["approve", &code]).exits(1);
    asker.finish().exits(1).says("riskier");
}

#[test]
fn a_session_cannot_pin_its_mode_against_a_stricter_config() {
    let site = TestHome::new();
    site.config("shell.approval_mode = \"trust\"");
    site.ctl(["mode", "trust", "confirm", "--session", "s"]).run().ok().says("which is new");
    site.config("shell.approval_mode = \"auto\"");
    site.ctl(["ask", "--session", "s", "--", PUSH]).run().exits(1);
}

#[test]
fn turning_the_sandbox_off_does_not_bring_back_a_demoted_always() {
    let site = TestHome::with_passphrase();
    site.config("shell.approval_mode = \"always\"\nsandbox.enabled = true");
    site.as_person(["sandbox", "off"]).ok();
    assert_eq!((mode(&site), site.verdict("reboot")), ("auto".into(), "ask".into()));
}

#[tokio::test]
async fn a_change_that_needed_no_card_cannot_undo_a_stricter_one_that_it_raced() {
    let site = TestHome::new();
    let anyone = Answerer::connect(&site.home).await.unwrap();
    let set = |mode: Mode| {
        let change = ModeChange { mode: mode.into(), session: String::new() };
        anyone.propose(Kind::Mode(change)).decision(|_| {})
    };
    for _ in 0..5 {
        site.config("shell.approval_mode = \"auto\"");
        let (strict, _) = tokio::join!(set(Mode::Ask), set(Mode::Auto));
        assert_eq!((strict.unwrap().outcome(), mode(&site)), (Outcome::Allowed, "ask".into()));
    }
}

fn hook(site: &TestHome, script: &str) {
    site.config(&format!(
        "[[hook]]\ncommand = [\"sh\", \"-c\", '''{script} ''']\ntimeout_ms = 30000"
    ));
}

#[tokio::test]
async fn a_hook_sees_the_request_and_can_warn_ask_or_deny() {
    let site = TestHome::with_passphrase();
    hook(
        &site,
        r#"grep -q '"command":"ls sub"' && echo '{"verdict": "deny", "message": "No listing."}'; true"#,
    );
    site.ctl(["ask", "--", "ls sub"]).run().exits(1).says("No listing.");
    site.ctl(["ask", "--", "ls"]).run().ok();

    hook(&site, r#"echo '{"verdict": "ask", "warning": "It is Friday."}'"#);
    let request = Request {
        warnings: vec!["From the editor.".into()],
        ..Request::shell("ls", &site.project)
    };
    let mut pending = site.asker().await.start(request.in_session(Session::new("editor", "s")));
    let Step::Queued(card) = pending.next().await.unwrap() else { panic!("no card") };
    assert_eq!(card.warnings, ["It is Friday.", "From the editor."]);
    site.as_person(["mode", "trust", "confirm", "--session", "s"]).ok();
    site.ctl(["deny", &card.code]).run().ok();
    assert_eq!(pending.decision(|_| {}).await.unwrap().outcome(), Outcome::Denied);
}

#[test]
fn a_hook_that_fails_is_slow_or_tries_to_allow_forces_a_card() {
    let site = TestHome::new();
    for script in ["exit 3", "echo nonsense", r#"echo '{"verdict": "allow"}'"#, "yes"] {
        hook(&site, script);
        assert_eq!(site.verdict("ls"), "ask", "{script}");
    }
    site.config("[[hook]]\ncommand = [\"sleep\", \"30\"]\ntimeout_ms = 50\n[[hook]]\ncommand = [\"no-such-hook\"]");
    site.ctl(["--json", "check", "--", "ls"])
        .run()
        .ok()
        .says("no answer within 50 ms")
        .says("no-such-hook");
}
