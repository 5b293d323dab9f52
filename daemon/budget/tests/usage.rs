//! Prices, and usage read from transcripts.
#![cfg(test)]

use std::{fs, io::Write, path::Path};

use approvald_budget::{Ledger, Limits, Prices, Tally};
use approvald_transcripts::{Tokens, Transcripts};
use serde_json::{Value, json};
use tempfile::TempDir;

#[derive(Default)]
struct Session(Transcripts, Tally, Ledger);

impl Session {
    fn following(format: &str, path: &Path) -> Self {
        let mut session = Self::default();
        session.0.follow(format, path, "s1");
        session
    }

    /// Cost, unpriced tokens, all tokens and turns.
    fn totals(&mut self) -> [u64; 4] {
        for (path, _) in self.0.changed() {
            self.0
                .read(&path, |call| self.2.spend(self.1.count(&call, &Prices::default())))
                .unwrap();
        }
        let [cost, unpriced, _, turns] = self.2.meters(&Limits::default()).map(|meter| meter.used);
        [cost, unpriced, self.2.tokens(), turns]
    }

    fn restarted(&self) -> Self {
        let (a, b, c) = serde_json::from_value(json!([self.0, self.1, self.2])).unwrap();
        Self(a, b, c)
    }
}

fn claude(n: u32, output: impl Into<Value>) -> String {
    let usage = json!({
        "input_tokens": 1000, "cache_creation_input_tokens": 30, "cache_read_input_tokens": 200,
        "output_tokens": output.into(),
    });
    let message =
        json!({"id": format!("msg_{n}"), "model": "claude-sonnet-4-5-20250929", "usage": usage});
    let timestamp = format!("2027-01-02T09:00:00.{n:06}Z");
    format!("{}\n", json!({"type": "assistant", "timestamp": timestamp, "message": message}))
}

fn append(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::File::options()
        .create(true)
        .append(true)
        .open(path)
        .unwrap()
        .write_all(text.as_bytes())
        .unwrap();
}

#[test]
fn cache_reads_and_writes_have_their_own_rates_and_an_unknown_model_has_none() {
    let tokens = Tokens {
        input: 1000,
        output: 100,
        cache_read: 10_000,
        cache_write: 2000,
        cache_write_hour: 1000,
    };
    for model in [
        "claude-sonnet-4-5",
        "anthropic/claude-sonnet-4.5",
        "us.anthropic.claude-sonnet-4-5-20250929-v1:0",
    ] {
        assert_eq!(
            Prices::default().cost(model, tokens),
            Some(3000 + 1500 + 3000 + 7500 + 6000),
            "{model}"
        );
    }
    assert_eq!(
        Prices::default().cost("gemini-2.5-pro", Tokens { input: 400_000, ..Tokens::default() }),
        Some(1_000_000)
    );
    assert_eq!(Prices::default().cost("claude-of-my-own", tokens), None);
    assert_eq!(Prices::default().cost("", tokens), None);
}

#[test]
fn the_users_prices_win() {
    let prices: Prices =
        serde_json::from_value(json!({"GPT-5": {"input": 2, "output": 0.5}})).unwrap();
    assert_eq!(
        prices.cost(
            "gpt-5-2025-08-07",
            Tokens { input: 10, output: 10, cache_read: 1, ..Tokens::default() }
        ),
        Some(27)
    );
    assert!(serde_json::from_value::<Prices>(json!({"m": {"input": -1, "output": 1}})).is_err());
}

#[test]
fn each_host_counts_a_repeated_record_once() {
    let mut codex = usage_record(1);
    codex["payload"]["model"] = "unlisted".into();
    let echo = token_count(1);
    let tokens = json!({"input": 1000, "output": 50, "cached": 200, "thoughts": 10, "tool": 0});
    let gemini = json!({"type": "gemini", "id": "g1", "model": "gemini-2.5-pro", "tokens": tokens});
    let usage = json!({
        "model": "claude-sonnet-4.5", "inputTokens": 1000, "outputTokens": 50, "cacheReadTokens": 200,
    });
    let copilot = json!({"type": "session.usage_record", "id": "e1", "data": {"usage": usage}});
    for (format, text, expected) in [
        ("claude", claude(1, 1) + &claude(1, 50) + &claude(1, 50), [3923, 0, 1280, 1]),
        ("codex", format!("{codex}\r\n{echo}\r\n"), [0, 1050, 1050, 1]),
        (
            "gemini",
            format!("\u{feff}{gemini}\n{gemini}\n{}\n", json!({"$set": gemini})),
            [1625, 0, 1060, 1],
        ),
        ("copilot", format!("{copilot}"), [3210, 0, 1050, 1]),
    ] {
        let dir = TempDir::new().unwrap();
        append(&dir.path().join("t.jsonl"), &text);
        assert_eq!(
            Session::following(format, &dir.path().join("t.jsonl")).totals(),
            expected,
            "{format:?}"
        );
    }
}

#[test]
fn sub_agents_spend_their_parents_budget() {
    let dir = TempDir::new().unwrap();
    let mut session = Session::following("claude", &dir.path().join("s1.jsonl"));
    assert_eq!(session.totals(), [0; 4]);
    append(&dir.path().join("s1.jsonl"), &claude(1, 50));
    append(&dir.path().join("s1/subagents/agent-a.jsonl"), &claude(2, 50));
    assert_eq!(session.totals()[2..], [2560, 2]);
}

#[test]
fn half_written_unknown_and_absurd_lines_never_count_twice_or_lower_a_total() {
    let dir = TempDir::new().unwrap();
    let path = dir.path().join("t.jsonl");
    let mut session = Session::following("claude", &path);
    let line = claude(1, 50);
    append(
        &path,
        &format!(
            "{{\"type\":\"new\",\"usage\":1}}\nnot json \"usage\"\n[\"usage\"]\n{}",
            &line[..line.len() - 9]
        ),
    );
    assert_eq!(session.totals(), [0; 4]);
    append(&path, &line[line.len() - 9..]);
    assert_eq!(session.totals()[2..], [1280, 1]);
    append(&path, &(claude(1, -900) + &claude(2, -5)));
    assert_eq!(session.totals()[2..], [2510, 2]);
    append(&path, &format!("{}\n{}{}", "x".repeat(9 << 20), claude(3, 1e30), claude(4, u64::MAX)));
    assert_eq!(session.totals()[2..], [u64::MAX, 4]);
}

#[test]
fn a_replaced_or_missing_file_adds_only_what_is_new_even_after_a_restart() {
    let dir = TempDir::new().unwrap();
    let path = dir.path().join("t.jsonl");
    let lines = |range: std::ops::Range<u32>| range.map(|n| claude(n, 50)).collect::<String>();
    append(&path, &lines(0..2000));
    let mut session = Session::following("claude", &path);
    assert_eq!(session.totals()[3], 2000);
    let mut session = session.restarted();
    assert_eq!(session.totals()[3], 2000);
    fs::remove_file(&path).unwrap();
    assert_eq!(session.totals()[3], 2000);
    append(&path, &lines(500..2003));
    assert_eq!(session.totals()[2..], [2003 * 1280, 2003]);
    fs::write(&path, lines(0..10) + &lines(2003..2004)).unwrap();
    assert_eq!(session.totals()[2..], [2004 * 1280, 2004]);
}

#[test]
fn a_report_that_is_sent_again_after_a_restart_is_not_new() {
    let mut tally = Tally::default();
    assert!(tally.is_new("first"));
    let mut tally: Tally = serde_json::from_value(json!(tally)).unwrap();
    assert_eq!(["first", "second", "", ""].map(|id| tally.is_new(id)), [false, true, true, true]);
}

#[test]
fn a_model_that_is_listed_only_by_an_alias_has_its_price() {
    let tokens = Tokens { input: 100_000, output: 1000, ..Tokens::default() };
    for (alias, model) in [
        ("gpt-5.2-codex", "gpt-5.2"),
        ("openai/gpt-5.1-codex-max", "gpt-5.1"),
        ("gpt-5-codex", "gpt-5"),
        ("claude-sonnet-4-20250514", "claude-sonnet-4-0"),
        ("gemini-3.1-pro-preview-customtools", "gemini-3.1-pro-preview"),
    ] {
        let cost = Prices::default().cost(alias, tokens);
        assert!(cost.is_some() && cost == Prices::default().cost(model, tokens), "{alias}");
    }
    for model in [
        "gpt-5.5-codex",
        "gpt-5.6",
        "codex-mini-latest",
        "glm-4.6",
        "kimi-k2.5",
        "grok-code-fast-1",
    ] {
        assert!(Prices::default().cost(model, tokens).is_some(), "{model}");
    }
}

#[test]
fn fast_mode_costs_its_multiple_of_the_usual_price() {
    for (model, multiple) in
        [("claude-opus-4-6", 6), ("claude-opus-4-8", 2), ("claude-opus-5-6", 2)]
    {
        let [usual, fast] = ["standard", "fast"].map(|speed| {
            let usage = json!({"input_tokens": 1000, "output_tokens": 100, "speed": speed});
            let message = json!({"id": "m", "model": model, "usage": usage});
            totals_of("claude", &[json!({"type": "assistant", "message": message})])[0]
        });
        assert!(usual > 0 && fast == multiple * usual, "{model}: {usual}, {fast}");
    }
}

/// The totals of a transcript of these lines, with a restart after each.
fn totals_of(host: &str, lines: &[Value]) -> [u64; 4] {
    let dir = TempDir::new().unwrap();
    let path = dir.path().join("t.jsonl");
    let mut session = Session::following(host, &path);
    for line in lines {
        append(&path, &format!("{line}\n"));
        session.totals();
        session = session.restarted();
    }
    session.totals()
}

/// Codex's usage for this many requests of 1,050 tokens each.
fn codex_usage(requests: u64) -> Value {
    json!({
        "input_tokens": 1000 * requests, "cached_input_tokens": 200 * requests,
        "output_tokens": 50 * requests, "total_tokens": 1050 * requests,
    })
}

/// The event that every Codex writes after its nth request.
fn token_count(n: u64) -> Value {
    let info = json!({"total_token_usage": codex_usage(n), "last_token_usage": codex_usage(1)});
    json!({"type": "event_msg", "payload": {"type": "token_count", "info": info}})
}

/// The record that a newer Codex writes for it too.
fn usage_record(n: u64) -> Value {
    let payload = json!({
        "response_id": format!("r{n}"), "model": "gpt-5.2-codex",
        "usage": codex_usage(1), "thread_token_usage": codex_usage(n),
    });
    json!({"type": "token_usage_record", "payload": payload})
}

#[test]
fn each_codex_request_counts_once_whichever_records_its_version_writes() {
    let turn = json!({"type": "turn_context", "payload": {"model": "gpt-5.2-codex"}});
    let no_info = json!({"type": "event_msg", "payload": {"type": "token_count", "info": null}});
    let (count, record) = (token_count, usage_record);
    let one = totals_of("codex", &[record(1)]);
    assert!(one[0] > 0 && one[1..] == [0, 1050, 1], "{one:?}");
    for lines in [
        vec![no_info, count(1), count(1), count(2), count(2), count(3)],
        vec![record(1), count(1), record(2), count(1), count(2), record(3), count(3)],
        vec![count(1), record(1), count(2), record(2), count(3), record(3)],
        vec![count(1), record(2), count(2), count(3)],
    ] {
        let lines = [vec![turn.clone()], lines].concat();
        assert_eq!(totals_of("codex", &lines), one.map(|total| 3 * total), "{lines:#?}");
    }
}

#[test]
fn a_forked_codex_session_does_not_pay_for_the_history_that_it_copies() {
    let at = |time: &str, mut line: Value| {
        line["timestamp"] = format!("2027-01-02T09:00:{time}Z").into();
        line
    };
    let fork = json!({"type": "session_meta", "payload": {"forked_from_id": "parent"}});
    let lines = [
        at("00.900", fork),
        at("01.100", token_count(1)),
        at("02.000", token_count(2)),
        at("05.000", token_count(3)),
        at("05.500", token_count(4)),
    ];
    assert_eq!(totals_of("codex", &lines)[2..], [2100, 2]);
}

#[test]
fn a_place_that_0_1_0_stored_between_a_record_and_its_event_counts_nothing_twice() {
    let dir = TempDir::new().unwrap();
    let path = dir.path().join("t.jsonl");
    let read = format!("{}\n", usage_record(1));
    append(&path, &format!("{read}{}\n{}\n{}\n", token_count(1), usage_record(2), token_count(2)));
    let tail = approvald_transcripts::fingerprint(&read.as_bytes()[read.len() - 256..]);
    let cursor = json!({
        "format": "codex", "offset": read.len(), "tail": tail, "latest": "", "counted_before": "",
    });
    let stored =
        serde_json::from_value(json!({"files": {path.to_str().unwrap(): cursor}})).unwrap();
    assert_eq!(Session(stored, Tally::default(), Ledger::default()).totals()[2..], [1050, 1]);
}
