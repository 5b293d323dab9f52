//! Run budgets, through the real programs.
#![cfg(test)]

use std::{thread, time::Duration};

use approvald_harness::{Output, PASSPHRASE, Runs, TestHome};
use approvald_sdk::{
    Outcome, Reach, Request, Session, Step,
    proto::{CardKind, Stage, event::Kind},
};
use serde_json::{Value, json};

const CONTAIN: &str = "[run_budget]\nmax_usd_micros = 1000\nescalation = \"contain\"\n";

fn spend(site: &TestHome, micros: &str) -> Value {
    site.ctl(["--json", "budget", "report", "--session", "s", "--usd-micros", micros])
        .run()
        .ok()
        .json()
}

fn budget(site: &TestHome) -> Value {
    site.ctl(["--json", "budget", "show", "--session", "s"]).run().ok().json()
}

fn ask(site: &TestHome, command: &str) -> Output {
    site.ctl(["--json", "ask", "--session", "s", "--", command]).run()
}

fn paused_site() -> TestHome {
    let site = TestHome::with_passphrase();
    site.config(CONTAIN);
    spend(&site, "1000");
    site
}

#[test]
fn a_paused_run_exits_2_with_a_resume_hint_that_works_when_pasted() {
    let site = paused_site();
    let paused = ask(&site, "ls").exits(2).json();
    assert_eq!((&paused["type"], &paused["session"]), (&"run_budget_paused".into(), &"s".into()));
    assert_eq!(
        (&paused["evidence"][0]["kind"], &paused["evidence"][0]["limit"]),
        (&"exhaustion".into(), &"cost".into())
    );
    site.ctl(["run", "--session", "s", "--", "touch made"]).run().exits(2).says("budget extend");
    assert!(!site.project.join("made").exists());

    let resume = format!("{} --passphrase-stdin", paused["resume"].as_str().unwrap());
    site.command("sh").args(["-c", &resume]).run_with(PASSPHRASE).ok();
    site.cards(0);
    ask(&site, "ls").ok();
    spend(&site, "499");
    ask(&site, "ls sub").ok();
    assert_eq!(spend(&site, "1")["paused"], true);
    ask(&site, "pwd").exits(2);
}

#[test]
fn nothing_but_the_person_extends_or_resets_a_budget() {
    let site = TestHome::with_passphrase();
    site.config(CONTAIN);
    let (asker, code) = site.queued(["--session", "s", "--", "git push origin main"]);
    site.as_person(["approve", &code, "--for", "session"]).ok();
    asker.finish().ok();
    spend(&site, "1000");

    ask(&site, "git push origin main").exits(2);
    site.ctl(["ask", "--session", "s", "--auto-approve", "--", "ls"]).run().exits(2);
    site.as_person(["mode", "trust", "confirm", "--session", "s"]).ok();
    ask(&site, "ls").exits(2);
    site.as_person(["mode", "always"]).ok();
    ask(&site, "ls").exits(2);
    site.kill_daemon();
    ask(&site, "ls").exits(2);
    site.ctl(["budget", "report", "--session", "s", "--usd-micros", "-1000"]).run().exits(64);

    let unadmitted = site.ctl(["budget", "extend", "--session", "s"]).start();
    let card = site.cards(1).remove(0);
    assert_eq!(card["kind"], "budget");
    site.ctl(["approve", card["code"].as_str().unwrap()]).run().exits(1);
    ask(&site, "ls").exits(2);
    drop(unadmitted);
    assert_eq!(
        budget(&site)["meters"][0],
        json!({"limit": "cost", "used": 1000, "max": 1000, "text": "$0.001 of $0.001"})
    );
}

#[tokio::test]
async fn waiting_calls_share_one_check_in_and_go_on_when_it_is_allowed() {
    let site = paused_site();
    let (asker, person) = (site.asker().await, site.person().await);
    let ask = |command| {
        asker.start(Request::shell(command, &site.project).in_session(Session::new("editor", "s")))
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
    site.kill_daemon();
    assert_eq!(
        (&budget(&site)["extensions"], &budget(&site)["meters"][0]["max"]),
        (&1.into(), &1500.into())
    );
}

#[tokio::test]
async fn after_a_stop_the_agent_gets_no_new_check_in_until_the_next_prompt() {
    let site = paused_site();
    let (asker, session) = (site.asker().await, Session::new("editor", "s"));
    let ask = || asker.start(Request::shell("ls", &site.project).in_session(session.clone()));
    let mut first = ask();
    let Step::Queued(card) = first.next().await.unwrap() else { panic!("no card") };
    site.person().await.deny(&card, "enough").await.unwrap();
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
    let site = TestHome::new();
    assert_eq!(spend(&site, "4000000")["evidence"][0]["kind"], "warning");
    assert_eq!(spend(&site, "1")["evidence"], json!([]));
    assert_eq!(spend(&site, &u64::MAX.to_string())["evidence"][0]["kind"], "exhaustion");
    assert_eq!(ask(&site, "ls").ok().json()["evidence"], json!([]));
    site.ctl(["budget", "show", "--session", "s"])
        .run()
        .ok()
        .says("████████████████████")
        .says("0 of 150");
    site.ctl(["budget", "show", "--session", "unknown"])
        .run()
        .exits(1)
        .says("no session has this id");
}

#[test]
fn the_same_search_three_times_is_a_stall_and_edits_between_test_runs_are_not() {
    let site = TestHome::new();
    site.config("run_budget.escalation = \"pause\"\nshell.approval_mode = \"always\"");
    for round in 0..8 {
        for command in [&format!("sed -i s/a/{round}/ README.md"), "cargo test", "git status"] {
            ask(&site, command).ok();
        }
    }
    (0..2).for_each(|_| drop(ask(&site, "grep -rn keep sub").ok()));
    assert_eq!(ask(&site, "grep -rn keep sub").exits(2).json()["evidence"][0]["kind"], "stall");
}

#[test]
fn a_hook_call_counts_the_transcript_and_its_sub_agents_once_across_a_restart() {
    let site = TestHome::new();
    let line = |id| json!({"type": "assistant", "message": {"id": id, "model": "claude-sonnet-4-5", "usage": {"input_tokens": 1000, "output_tokens": 100}}});
    site.write("../s.jsonl", format!("{}\n{}\n", line("a"), line("a")));
    site.write("../s/subagents/agent-1.jsonl", format!("{}\n", line("b")));
    for command in ["ls", "pwd"] {
        site.ctl(["hook", "claude"]).run_with(site.claude_payload("s", command).to_string()).ok();
        site.kill_daemon();
    }
    let budget = budget(&site);
    assert_eq!(
        (&budget["total_tokens"], &budget["meters"][0]["used"], &budget["meters"][3]["used"]),
        (&2200.into(), &9000.into(), &2.into())
    );
}

#[tokio::test]
async fn active_time_runs_while_the_agent_works_and_not_while_it_waits() {
    let site = TestHome::with_passphrase();
    let (asker, person, session) =
        (site.asker().await, site.person().await, Session::new("editor", "s"));
    let stage = async |stage: Stage| {
        asker.report(Some(session.clone()), Kind::Stage(stage.into())).await.unwrap()
    };
    let active = async || person.budget("s").await.unwrap().meters[2].used;
    let nap = || thread::sleep(Duration::from_millis(300));

    stage(Stage::Prompted).await;
    nap();
    let mut pending = asker
        .start(Request::shell("git push origin main", &site.project).in_session(session.clone()));
    let Step::Queued(card) = pending.next().await.unwrap() else { panic!("no card") };
    let before_card = active().await;
    assert!(before_card >= 300);
    nap();
    asker.ask(Request::shell("ls", &site.project).in_session(session.clone())).await.unwrap();
    assert_eq!(active().await, before_card);

    person.allow(&card, Reach::Once).await.unwrap();
    stage(Stage::TurnEnded).await;
    let at_turn_end = active().await;
    nap();
    stage(Stage::Prompted).await;
    assert_eq!(active().await, at_turn_end);
}
