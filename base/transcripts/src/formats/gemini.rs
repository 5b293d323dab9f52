//! Gemini CLI's transcript. A message is written again, under its id, whenever it changes.

use std::path::{Path, PathBuf};

use approvald_base::hosts::{self, Host};
use serde::Deserialize;
use serde_json::Value;

use crate::format::{Context, Format, Tokens, UsageRecord, count, parse, text};

pub(super) struct Gemini;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Line {
    r#type: String,
    timestamp: Value,
    id: Value,
    model: Value,
    tokens: Value,
}

impl Format for Gemini {
    fn host(&self) -> &'static Host {
        &hosts::GEMINI
    }

    fn usage_marks(&self) -> &'static [&'static str] {
        &["\"tokens\""]
    }

    fn usage(&self, line: &[u8], _: &mut Context) -> Option<UsageRecord> {
        let line: Line = parse(line)?;
        if line.r#type != "gemini" || !line.tokens.is_object() {
            return None;
        }
        let used = |name| count(&line.tokens[name]);
        let input = used("input").saturating_add(used("tool"));
        let output = used("output").saturating_add(used("thoughts"));
        let tokens = Tokens::inclusive(input, output, used("cached"), 0);
        Some(UsageRecord::new(text(&line.id), text(&line.model), tokens, &line.timestamp))
    }

    fn sub_agents(&self, transcript: &Path, session: &str) -> Option<PathBuf> {
        Some(transcript.with_file_name(Path::new(session).file_name()?))
    }
}
