//! Prices, and usage read from transcripts.
#![cfg(test)]

use std::{fs, io::Write, path::Path};

use approvald_budget::{Ledger, Limits, Prices, Tally, Tokens, Transcripts};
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
    let usage = json!({"input_tokens": 1000, "cache_creation_input_tokens": 30, "cache_read_input_tokens": 200, "output_tokens": output.into()});
    let message =
        json!({"id": format!("msg_{n}"), "model": "claude-sonnet-4-5-20250929", "usage": usage});
    format!(
        "{}\n",
        json!({"type": "assistant", "timestamp": format!("2027-01-02T09:00:00.{n:06}Z"), "message": message})
    )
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
    assert_eq!(Prices::default().cost("claude-sonnet-4-5-9", tokens), None);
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
    let codex = json!({"type": "token_usage_record", "payload": {"response_id": "r1", "model": "unlisted", "usage": {"input_tokens": 1000, "cached_input_tokens": 200, "output_tokens": 50, "reasoning_output_tokens": 10}}});
    let echo = json!({"type": "event_msg", "payload": {"type": "token_count", "usage": {"input_tokens": 1000}}});
    let gemini = json!({"type": "gemini", "id": "g1", "model": "gemini-2.5-pro", "tokens": {"input": 1000, "output": 50, "cached": 200, "thoughts": 10, "tool": 0}});
    let copilot = json!({"type": "session.usage_record", "id": "e1", "data": {"usage": {"model": "claude-sonnet-4.5", "inputTokens": 1000, "outputTokens": 50, "cacheReadTokens": 200}}});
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
