//! Claude Code's transcript. A response is written once for each of its blocks, under one id.

use std::path::{Path, PathBuf};

use approvald_base::hosts::{self, Host};
use serde::Deserialize;
use serde_json::Value;

use crate::format::{
    Context, Format, PastCommand, Tokens, UsageRecord, count, optional_text, parse, text,
};

/// Claude Code writes notices of its own as messages from this model.
const NO_MODEL: &str = "<synthetic>";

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

    fn commands(&self, record: &Value, _: &mut Option<String>) -> Vec<PastCommand> {
        let blocks = record["message"]["content"].as_array().into_iter().flatten();
        let calls = blocks.filter(|block| block["type"] == "tool_use" && block["name"] == "Bash");
        let command = |call: &Value| {
            Some(PastCommand {
                id: optional_text(&call["id"]),
                command: optional_text(&call["input"]["command"])?,
                cwd: optional_text(&record["cwd"]),
                background: call["input"]["run_in_background"] == true,
            })
        };
        calls.filter_map(command).collect()
    }
}
