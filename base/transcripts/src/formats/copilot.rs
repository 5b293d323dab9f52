//! Copilot CLI's `events.jsonl`.

use approvald_base::hosts::{self, Host};
use serde::Deserialize;
use serde_json::Value;

use crate::format::{Context, Format, Tokens, UsageRecord, count, parse, text};

pub(super) struct Copilot;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Line {
    r#type: String,
    timestamp: Value,
    id: Value,
    data: Data,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Data {
    usage: Value,
}

impl Format for Copilot {
    fn host(&self) -> &'static Host {
        &hosts::COPILOT
    }

    fn usage_marks(&self) -> &'static [&'static str] {
        &["\"usage\""]
    }

    fn usage(&self, line: &[u8], _: &mut Context) -> Option<UsageRecord> {
        let Line { r#type, timestamp, id, data: Data { usage } } = parse(line)?;
        if r#type != "session.usage_record" {
            return None;
        }
        let used = |name| count(&usage[name]);
        let tokens = Tokens::inclusive(
            used("inputTokens"),
            used("outputTokens"),
            used("cacheReadTokens"),
            used("cacheWriteTokens"),
        );
        Some(UsageRecord::new(text(&id), text(&usage["model"]), tokens, &timestamp))
    }
}
