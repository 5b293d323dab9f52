//! Run budgets, through the real programs.
#![cfg(test)]

use std::{thread, time::Duration};

use approvald_harness::{Output, PASSPHRASE, Runs, TestHome};
use approvald_sdk::{
    Outcome, Reach, Request, Session, Step,
    proto::{CardKind, Stage, event::Kind, queue_change::Change},
};
use serde_json::{Value, json};

const CONTAIN: &str = "[run_budget]\nmax_usd_micros = 1000\nescalation = \"contain\"\n";

fn spend(user: &TestHome, micros: &str) -> Value {
    user.ctl(["--json", "budget", "report", "--session", "s", "--usd-micros", micros])
        .run()
        .ok()
        .json()
}

fn budget(user: &TestHome) -> Value {
    user.ctl(["--json", "budget", "show", "--session", "s"]).run().ok().json()
}

fn ask(user: &TestHome, command: &str) -> Output {
    user.ctl(["--json", "ask", "--session", "s", "--", command]).run()
}

fn paused_home() -> TestHome {
    let user = TestHome::with_passphrase();
    user.config(CONTAIN);
    spend(&user, "1000");
    user
}

#[test]
fn a_paused_run_exits_2_with_a_resume_hint_that_works_when_pasted() {
    let user = paused_home();
    let paused = ask(&user, "ls").exits(2).json();
    assert_eq!((&paused["type"], &paused["session"]), (&"run_budget_paused".into(), &"s".into()));
    assert_eq!(
        (&paused["evidence"][0]["kind"], &paused["evidence"][0]["limit"]),
        (&"exhaustion".into(), &"cost".into())
    );
    user.ctl(["run", "--session", "s", "--", "touch made"]).run().exits(2).says("budget extend");
    assert!(!user.project.join("made").exists());

    let resume = format!("{} --passphrase-stdin", paused["resume"].as_str().unwrap());
    user.command("sh").args(["-c", &resume]).run_with(PASSPHRASE).ok();
    user.cards(0);
    ask(&user, "ls").ok();
    spend(&user, "499");
    ask(&user, "ls sub").ok();
    assert_eq!(spend(&user, "1")["paused"], true);
    ask(&user, "pwd").exits(2);
}

#[test]
fn nothing_but_the_person_extends_or_resets_a_budget() {
    let user = TestHome::with_passphrase();
    user.config(CONTAIN);
    let (asker, code) = user.queued(["--session", "s", "--", "git push origin main"]);
    user.as_person(["approve", &code, "--for", "session"]).ok();
    asker.finish().ok();
    spend(&user, "1000");

    ask(&user, "git push origin main").exits(2);
    user.ctl(["ask", "--session", "s", "--auto-approve", "--", "ls"]).run().exits(2);
    user.as_person(["mode", "trust", "confirm", "--session", "s"]).ok();
    ask(&user, "ls").exits(2);
    user.as_person(["mode", "always"]).ok();
    ask(&user, "ls").exits(2);
    user.kill_daemon();
    ask(&user, "ls").exits(2);
    user.ctl(["budget", "report", "--session", "s", "--usd-micros", "-1000"]).run().exits(64);

    let unadmitted = user.ctl(["budget", "extend", "--session", "s"]).start();
    let card = user.cards(1).remove(0);
    assert_eq!(card["kind"], "budget");
    user.ctl(["approve", card["code"].as_str().unwrap()]).run().exits(1);
    ask(&user, "ls").exits(2);
    drop(unadmitted);
    assert_eq!(
        budget(&user)["meters"][0],
        json!({"limit": "cost", "used": 1000, "max": 1000, "text": "$0.001 of $0.001"})
    );
}

#[tokio::test]
async fn waiting_calls_share_one_check_in_and_go_on_when_it_is_allowed() {
    let user = paused_home();
    let (asker, person) = (user.asker().await, user.person().await);
    let ask = |command| {
        asker.start(Request::shell(command, &user.project).in_session(Session::new("editor", "s")))
    };
    let (mut first, mut second) = (ask("ls"), ask("pwd"));
    let (Step::Queued(card), Step::Queued(same)) =
        (first.next().await.unwrap(), second.next().await.unwrap())
    else {
        panic!("no card")
    };
    assert_eq!((card.kind(), &card.id), (CardKind::Budget, &same.id));
    assert!(
        card.reasons[0].contains("used up") && card.offers[0].covers.contains("$0.0015"),
        "{card:?}"
    );
    assert!(asker.answer_own(&card, true).await.is_err());
    person.allow(&card, Reach::Once).await.unwrap();
    for pending in [first, second] {
        assert_eq!(pending.decision(|_| {}).await.unwrap().outcome(), Outcome::Allowed);
    }
    user.kill_daemon();
    assert_eq!(
        (&budget(&user)["extensions"], &budget(&user)["meters"][0]["max"]),
        (&1.into(), &1500.into())
    );
}

#[tokio::test]
async fn after_a_stop_the_agent_gets_no_new_check_in_until_the_next_prompt() {
    let user = paused_home();
    let (asker, session) = (user.asker().await, Session::new("editor", "s"));
    let ask = || asker.start(Request::shell("ls", &user.project).in_session(session.clone()));
    let mut first = ask();
    let Step::Queued(card) = first.next().await.unwrap() else { panic!("no card") };
    user.person().await.deny(&card, "enough").await.unwrap();
    let stopped = first.decision(|_| {}).await.unwrap();
    assert!(
        stopped.outcome() == Outcome::Paused && stopped.message.contains("enough"),
        "{stopped:?}"
    );
    assert!(
        matches!(ask().next().await.unwrap(), Step::Decided(decision) if decision.outcome() == Outcome::Paused)
    );
    asker.report(Some(session.clone()), Kind::Stage(Stage::Prompted.into())).await.unwrap();
    assert!(matches!(ask().next().await.unwrap(), Step::Queued(_)));
}

#[test]
fn under_warn_evidence_is_reported_once_and_nothing_pauses() {
    let user = TestHome::new();
    assert_eq!(spend(&user, "4000000")["evidence"][0]["kind"], "warning");
    assert_eq!(spend(&user, "1")["evidence"], json!([]));
    assert_eq!(spend(&user, &u64::MAX.to_string())["evidence"][0]["kind"], "exhaustion");
    assert_eq!(ask(&user, "ls").ok().json()["evidence"], json!([]));
    user.ctl(["budget", "show", "--session", "s"])
        .run()
        .ok()
        .says("████████████████████")
        .says("0 of 150");
    user.ctl(["budget", "show", "--session", "unknown"])
        .run()
        .exits(1)
        .says("no session has this id");
}

#[test]
fn the_same_search_three_times_is_a_stall_and_edits_between_test_runs_are_not() {
    let user = TestHome::new();
    user.config("run_budget.escalation = \"pause\"\nshell.approval_mode = \"always\"");
    for round in 0..8 {
        for command in [&format!("sed -i s/a/{round}/ README.md"), "cargo test", "git status"] {
            ask(&user, command).ok();
        }
    }
    (0..2).for_each(|_| drop(ask(&user, "grep -rn keep sub").ok()));
    assert_eq!(ask(&user, "grep -rn keep sub").exits(2).json()["evidence"][0]["kind"], "stall");
}

#[test]
fn a_hook_call_counts_the_transcript_and_its_sub_agents_once_across_a_restart() {
    let user = TestHome::new();
    let line = |id| json!({"type": "assistant", "message": {"id": id, "model": "claude-sonnet-4-5", "usage": {"input_tokens": 1000, "output_tokens": 100}}});
    user.write("../s.jsonl", format!("{}\n{}\n", line("a"), line("a")));
    user.write("../s/subagents/agent-1.jsonl", format!("{}\n", line("b")));
    for command in ["ls", "pwd"] {
        user.ctl(["hook", "claude"]).run_with(user.claude_payload("s", command).to_string()).ok();
        user.kill_daemon();
    }
    let budget = budget(&user);
    assert_eq!(
        (&budget["total_tokens"], &budget["meters"][0]["used"], &budget["meters"][3]["used"]),
        (&2200.into(), &9000.into(), &2.into())
    );
}

#[tokio::test]
async fn active_time_runs_while_the_agent_works_and_not_while_it_waits() {
    let user = TestHome::with_passphrase();
    let (asker, person, session) =
        (user.asker().await, user.person().await, Session::new("editor", "s"));
    let stage = async |stage: Stage| {
        asker.report(Some(session.clone()), Kind::Stage(stage.into())).await.unwrap()
    };
    let active = async || person.budget("s").await.unwrap().meters[2].used;
    let nap = || thread::sleep(Duration::from_millis(300));

    stage(Stage::Prompted).await;
    nap();
    let mut pending = asker
        .start(Request::shell("git push origin main", &user.project).in_session(session.clone()));
    let Step::Queued(card) = pending.next().await.unwrap() else { panic!("no card") };
    let before_card = active().await;
    assert!(before_card >= 300);
    nap();
    asker.ask(Request::shell("ls", &user.project).in_session(session.clone())).await.unwrap();
    assert_eq!(active().await, before_card);

    person.allow(&card, Reach::Once).await.unwrap();
    stage(Stage::TurnEnded).await;
    let at_turn_end = active().await;
    nap();
    stage(Stage::Prompted).await;
    assert_eq!(active().await, at_turn_end);
}

#[test]
fn polling_with_a_sleep_is_no_stall() {
    let user = TestHome::new();
    user.config("run_budget.escalation = \"pause\"");
    for commands in [&["sleep 30 && tail -n 5 README.md"][..], &["sleep 30", "git status"]] {
        for command in commands.repeat(5) {
            ask(&user, command).ok();
        }
    }
}

#[tokio::test]
async fn under_warn_the_person_hears_of_a_limit_once_by_project_and_the_model_not_at_all() {
    let user = TestHome::with_passphrase();
    let mut changes = user.person().await.watch(true).await.unwrap();
    let mut answers = Vec::new();
    let mut transcript = String::new();
    // Each request costs $1.50, so the third is near the limit and the fourth is past it.
    for n in 0..6 {
        let usage = json!({"input_tokens": 0, "output_tokens": 100_000});
        let message = json!({"id": n.to_string(), "model": "claude-sonnet-4-5", "usage": usage});
        transcript += &format!("{}\n", json!({"type": "assistant", "message": message}));
        user.write("../s.jsonl", &transcript);
        let payload = user.claude_payload("s", &format!("head -n {n} README.md")).to_string();
        answers.push(user.hook("claude").run_with(payload).ok().json());
    }
    assert!(answers.iter().all(|it| it["hookSpecificOutput"]["additionalContext"].is_null()));
    let told: Vec<_> = answers.iter().filter_map(|it| it["systemMessage"].as_str()).collect();
    let said = "The run in project has reached its limit for cost: $6.00 of $5.00.";
    assert!(matches!(told[..], [text] if text.contains(said)), "{told:?}");

    // The card marks the end of what the person was sent.
    let _card = user.queued(["--", "git push"]);
    let mut notices = Vec::new();
    loop {
        match changes.next().await.unwrap().unwrap().change.unwrap() {
            Change::Notice(text) => notices.push(text),
            Change::Raised(_) => break,
            _ => {}
        }
    }
    assert!(matches!(&notices[..], [text] if text.contains(said)), "{notices:?}");
}

#[test]
fn a_transcript_that_gives_no_usage_is_said_to_give_none() {
    let user = TestHome::new();
    user.write("../s.jsonl", "{\"type\": \"a newer kind\", \"used\": 1000}\n");
    let told = (0..12).filter_map(|n| {
        let payload = user.claude_payload("s", &format!("head -n {n} README.md")).to_string();
        let answer = user.hook("claude").run_with(payload).ok().json();
        answer["systemMessage"].as_str().map(String::from)
    });
    let told: Vec<_> = told.collect();
    assert!(matches!(&told[..], [text] if text.contains("not being counted")), "{told:?}");
    user.ctl(["budget", "show", "--session", "s"]).run().ok().says("No model usage was found");
}
