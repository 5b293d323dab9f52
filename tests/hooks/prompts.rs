//! An agent's own prompt, beside the card.

use approvald_harness::{Runs, TestHome};
use serde_json::{Value, json};

use super::{answer, hook, send, shell};

#[test]
fn claude_prompts_beside_the_card_until_the_person_answers_there() {
    let user = TestHome::with_passphrase();
    let attended = |payload: &Value| {
        let variables = [("CLAUDE_CODE_SESSION_ATTENDED", "1"), ("CLAUDE_PID", "7")];
        hook(&user, "claude").envs(variables).start_with(payload.to_string())
    };
    let mut payload = shell(&user, "claude", "rm -rf sub");
    let prompt = answer(attended(&payload))["hookSpecificOutput"].take();
    assert_eq!(prompt["permissionDecision"], "ask");

    payload["hook_event_name"] = "PermissionRequest".into();
    let racing = attended(&payload);
    let (card, why) =
        (user.cards(1).remove(0), prompt["permissionDecisionReason"].as_str().unwrap());
    for shown in [&card["code"], &card["reasons"][0], &card["consequences"][0]] {
        assert!(why.contains(shown.as_str().unwrap()), "no {shown} in {why}");
    }
    user.write(
        "../.claude/sessions/7.json",
        json!({"status": "busy", "statusUpdatedAt": i64::MAX}).to_string(),
    );
    assert_eq!(answer(racing), Value::Null);
    user.cards(0);
    let rows = || user.log().into_iter().filter(|it| it["tool"] == "Bash").collect::<Vec<_>>();
    assert_eq!(rows()[0]["ran"], false);

    payload["hook_event_name"] = "PostToolUse".into();
    answer(attended(&payload));
    let [row] = &rows()[..] else { panic!("not one row: {:?}", rows()) };
    assert_eq!((&row["outcome"], &row["ran"]), (&json!("delegated"), &json!(true)));
}

/// Sends Claude Code's `event` about a call, as its terminal UI does.
fn attended(user: &TestHome, event: &str, payload: &Value) -> Value {
    let mut payload = payload.clone();
    payload["hook_event_name"] = event.into();
    let mut hook = hook(user, "claude");
    answer(hook.env("CLAUDE_CODE_SESSION_ATTENDED", "1").start_with(payload.to_string()))
}

#[test]
fn claudes_own_prompt_stays_when_the_card_beside_it_lapses() {
    let user = TestHome::with_passphrase();
    user.config("[approval]\ntimeout_secs = 1\n");
    let payload = shell(&user, "claude", "rm -rf sub");
    attended(&user, "PreToolUse", &payload);
    assert_eq!(attended(&user, "PermissionRequest", &payload), Value::Null);
    assert_eq!(user.log().iter().filter(|it| it["tool"] == "Bash").count(), 1);
}

#[test]
fn the_second_yes_at_claudes_own_prompt_tells_the_person_how_to_stop_being_asked() {
    let user = TestHome::new();
    let say_yes = |command| {
        let payload = shell(&user, "claude", command);
        attended(&user, "PreToolUse", &payload);
        attended(&user, "PostToolUse", &payload)
    };
    assert_eq!(say_yes("echo a > a.txt"), Value::Null);
    let told = say_yes("rm -rf sub");
    assert!(told["systemMessage"].as_str().unwrap().contains("allow undoable`"), "{told}");
    assert!(!told["hookSpecificOutput"].to_string().contains("undoable"), "the agent heard it");
    assert_eq!(say_yes("echo b > b.txt"), Value::Null);
}

#[test]
fn only_the_person_answers_a_prompt_that_the_hosts_rules_call_for() {
    let user = TestHome::with_passphrase();
    for host in ["claude", "codex"] {
        let prompt = |command| {
            let mut payload = shell(&user, host, command);
            payload["hook_event_name"] = "PermissionRequest".into();
            send(&user, host, &payload)
        };
        assert_eq!(prompt("ls"), Value::Null);
        assert_eq!(
            prompt("approvalctl confine 1a2b -- 'rm -rf sub'; exit\nrm -rf sub"),
            Value::Null
        );

        let waiting = hook(&user, host).start_with(shell(&user, host, "rm -rf sub").to_string());
        user.as_person(["approve", user.cards(1)[0]["code"].as_str().unwrap()]).ok();
        answer(waiting);
        assert_eq!(prompt("rm -rf sub")["hookSpecificOutput"]["decision"]["behavior"], "allow");
    }
}
