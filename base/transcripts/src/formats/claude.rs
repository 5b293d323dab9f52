//! Claude Code's transcript. A response is written once for each of its blocks, under one id.

use std::path::{Path, PathBuf};

use approvald_base::hosts::{self, Host};
use serde::Deserialize;
use serde_json::Value;

use crate::format::{
    Context, Format, PastCall, Tokens, UsageRecord, count, optional_text, parse, text,
};

/// Claude Code writes notices of its own as messages from this model.
const NO_MODEL: &str = "<synthetic>";
const FILE_CONTENTS: [&str; 5] = ["content", "edits", "new_source", "new_string", "old_string"];

pub(super) struct Claude;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Line {
    r#type: String,
    timestamp: Value,
    message: Message,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Message {
    id: Value,
    model: Value,
    usage: Value,
}

impl Format for Claude {
    fn host(&self) -> &'static Host {
        &hosts::CLAUDE
    }

    fn usage_marks(&self) -> &'static [&'static str] {
        &["\"usage\""]
    }

    fn usage(&self, line: &[u8], _: &mut Context) -> Option<UsageRecord> {
        let Line { r#type, timestamp, message: Message { id, model, usage } } = parse(line)?;
        if r#type != "assistant" || !usage.is_object() || model == NO_MODEL {
            return None;
        }
        let written = count(&usage["cache_creation_input_tokens"]);
        let for_an_hour = count(&usage["cache_creation"]["ephemeral_1h_input_tokens"]).min(written);
        let tokens = Tokens {
            input: count(&usage["input_tokens"]),
            output: count(&usage["output_tokens"]),
            cache_read: count(&usage["cache_read_input_tokens"]),
            cache_write: written - for_an_hour,
            cache_write_hour: for_an_hour,
        };
        let speed = if usage["speed"] == "fast" { "-fast" } else { "" };
        Some(UsageRecord::new(text(&id), text(&model) + speed, tokens, &timestamp))
    }

    fn sub_agents(&self, transcript: &Path, _session: &str) -> Option<PathBuf> {
        Some(transcript.with_extension("").join("subagents"))
    }

    fn history_dirs(&self) -> &'static [&'static str] {
        &["projects"]
    }

    fn calls(&self, record: &Value, _: &mut Option<String>) -> Vec<PastCall> {
        let blocks = record["message"]["content"].as_array().into_iter().flatten();
        let call = |block: &Value| {
            let mut input = block["input"].clone();
            // No verdict depends on these, and a history holds gigabytes of them.
            if let Some(members) = input.as_object_mut() {
                members.retain(|key, _| !FILE_CONTENTS.contains(&key.as_str()));
            }
            let cwd = optional_text(&record["cwd"]);
            PastCall {
                id: optional_text(&block["id"]),
                session: text(&record["sessionId"]),
                ..PastCall::new(self.host(), &text(&block["name"]), input, cwd)
            }
        };
        blocks.filter(|block| block["type"] == "tool_use").map(call).collect()
    }
}
