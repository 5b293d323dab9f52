//! How each host records a model request.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{ModelCall, Tokens};

/// A host's transcript format. All are JSON lines.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    /// Claude Code.
    Claude,
    /// Codex.
    Codex,
    /// Gemini CLI.
    Gemini,
    /// Copilot CLI.
    Copilot,
}

/// The members that any format needs. The rest of a line, which may be large, is skipped.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Line {
    r#type: String,
    timestamp: Value,
    id: Value,
    model: Value,
    tokens: Value,
    #[serde(alias = "payload", alias = "data")]
    message: Body,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Body {
    #[serde(alias = "response_id")]
    id: Value,
    model: Value,
    usage: Value,
}

/// A count as written. A negative one is none, and one too large for an integer is the largest.
fn count(value: &Value) -> u64 {
    value.as_u64().or_else(|| value.as_f64().map(|number| number as u64)).unwrap_or(0)
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

/// Tokens from a host whose input count includes the cached ones.
fn inclusive(input: u64, output: u64, cache_read: u64, cache_write: u64) -> Tokens {
    let input = input.saturating_sub(cache_read).saturating_sub(cache_write);
    Tokens { input, output, cache_read, cache_write, cache_write_hour: 0 }
}

impl Format {
    /// Bytes that every usage record holds, so that other lines need no parsing.
    pub(crate) fn marker(self) -> &'static [u8] {
        match self {
            Self::Gemini => b"\"tokens\"",
            Self::Claude | Self::Codex | Self::Copilot => b"\"usage\"",
        }
    }

    /// The directory in which the sub-agents of `transcript` write theirs, unannounced.
    pub(crate) fn sub_agents(self, transcript: &Path, session: &str) -> Option<PathBuf> {
        match self {
            Self::Claude => Some(transcript.with_extension("").join("subagents")),
            Self::Gemini => Some(transcript.with_file_name(Path::new(session).file_name()?)),
            Self::Codex | Self::Copilot => None,
        }
    }

    /// The model request that `line` records, and its timestamp.
    pub(crate) fn read(self, line: &[u8]) -> Option<(ModelCall, String)> {
        let line: Line =
            serde_json::from_slice(line.strip_prefix(b"\xef\xbb\xbf").unwrap_or(line)).ok()?;
        let (body, usage) = (&line.message, &line.message.usage);
        let used = |name| count(&usage[name]);
        let (id, model, tokens) = match (self, line.r#type.as_str()) {
            // Claude Code writes notices of its own as messages from this model.
            (Self::Claude, "assistant") if usage.is_object() && body.model != "<synthetic>" => {
                let written = used("cache_creation_input_tokens");
                let cache_write_hour =
                    count(&usage["cache_creation"]["ephemeral_1h_input_tokens"]).min(written);
                let tokens = Tokens {
                    input: used("input_tokens"),
                    output: used("output_tokens"),
                    cache_read: used("cache_read_input_tokens"),
                    cache_write: written - cache_write_hour,
                    cache_write_hour,
                };
                (&body.id, &body.model, tokens)
            }
            (Self::Codex, "token_usage_record") => {
                let (read, write) = (used("cached_input_tokens"), used("cache_write_input_tokens"));
                (
                    &body.id,
                    &body.model,
                    inclusive(used("input_tokens"), used("output_tokens"), read, write),
                )
            }
            (Self::Gemini, "gemini") if line.tokens.is_object() => {
                let used = |name| count(&line.tokens[name]);
                let (input, output) = (
                    used("input").saturating_add(used("tool")),
                    used("output").saturating_add(used("thoughts")),
                );
                (&line.id, &line.model, inclusive(input, output, used("cached"), 0))
            }
            (Self::Copilot, "session.usage_record") => {
                let (read, write) = (used("cacheReadTokens"), used("cacheWriteTokens"));
                (
                    &line.id,
                    &usage["model"],
                    inclusive(used("inputTokens"), used("outputTokens"), read, write),
                )
            }
            _ => return None,
        };
        Some((ModelCall { id: text(id), model: text(model), tokens }, text(&line.timestamp)))
    }
}
