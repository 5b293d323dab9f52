//! Codex's transcript, which it calls a rollout.
//!
//! Every version writes a `token_count` event after a request, with a running total and no model.
//! Newer ones write a `token_usage_record` for the same request as well. One resumed session can
//! hold the lines of both.

use std::{os::unix::fs::FileExt, path::Path};

use approvald_base::{
    file::open_regular,
    hosts::{self, Host},
};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::script;
use crate::format::{
    Context, Counted, Format, PastCall, Tokens, UsageRecord, count, optional_text, parse, text,
};

/// A forked session starts with a copy of its parent's lines, stamped anew and written in one
/// burst. A model request takes longer than this.
const MAX_COPY_GAP_MILLIS: i64 = 1000;
/// How much of the end of a transcript is searched for the call that is being made.
const TAIL_BYTES: u64 = 64 << 10;
/// A line names its type within this many bytes.
const HEAD_BYTES: usize = 200;

pub(super) struct Codex;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Line {
    r#type: String,
    timestamp: Value,
    payload: Payload,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Payload {
    r#type: Value,
    model: Value,
    forked_from_id: Value,
    response_id: Value,
    usage: Value,
    thread_token_usage: Value,
    info: Value,
}

impl Format for Codex {
    fn host(&self) -> &'static Host {
        &hosts::CODEX
    }

    fn usage_marks(&self) -> &'static [&'static str] {
        &["token_usage", "\"turn_context\"", "\"forked_from_id\""]
    }

    fn usage(&self, line: &[u8], context: &mut Context) -> Option<UsageRecord> {
        let line: Line = parse(line)?;
        match line.r#type.as_str() {
            "token_usage_record" => return from_record(&line, context),
            "event_msg" if line.payload.r#type == "token_count" => {
                return from_total(&line, context);
            }
            "turn_context" => context.model = text(&line.payload.model),
            "session_meta" if line.payload.forked_from_id.is_string() => {
                context.copied_at = millis(&line.timestamp);
            }
            _ => {}
        }
        None
    }

    fn history_dirs(&self) -> &'static [&'static str] {
        &["sessions", "archived_sessions"]
    }

    fn calls(&self, record: &Value, cwd: &mut Option<String>) -> Vec<PastCall> {
        let payload = &record["payload"];
        if let Some(named) = optional_text(&payload["cwd"]) {
            *cwd = Some(named);
        }
        let id = payload["call_id"].as_str();
        let call = |(number, (name, input)): (usize, (String, Value))| {
            let call = as_hooked(&name, input, cwd.as_deref())?;
            Some(PastCall { id: id.map(|id| format!("{id} {number}")), ..call })
        };
        called_tools(payload).into_iter().enumerate().filter_map(call).collect()
    }
}

fn from_record(line: &Line, context: &mut Context) -> Option<UsageRecord> {
    let Payload { response_id, model, usage, thread_token_usage, .. } = &line.payload;
    let total = count(&thread_token_usage["total_tokens"]);
    if context.counted == Counted::FromTotal && total == context.total {
        context.counted = Counted::Neither;
        return None;
    }
    context.counted = Counted::FromRecord;
    let model = optional_text(model).unwrap_or_else(|| context.model.clone());
    Some(UsageRecord::new(text(response_id), model, tokens(usage), &line.timestamp))
}

fn from_total(line: &Line, context: &mut Context) -> Option<UsageRecord> {
    let totals = &line.payload.info["total_token_usage"];
    let total = count(&totals["total_tokens"]);
    let tokens = tokens(&line.payload.info["last_token_usage"]);
    // The event is also written, with nothing new, when rate limits or the context's size change.
    if total == context.total || tokens.total() == 0 {
        return None;
    }
    context.total = total;

    let now = millis(&line.timestamp);
    let is_copy =
        context.copied_at.zip(now).is_some_and(|(last, now)| now - last < MAX_COPY_GAP_MILLIS);
    context.copied_at = now.filter(|_| is_copy);
    if is_copy || context.counted == Counted::FromRecord {
        context.counted = Counted::Neither;
        return None;
    }
    context.counted = Counted::FromTotal;
    let id = format!("{total}-{}-{}", count(&totals["output_tokens"]), tokens.total());
    Some(UsageRecord::new(id, context.model.clone(), tokens, &line.timestamp))
}

fn tokens(usage: &Value) -> Tokens {
    let used = |name| count(&usage[name]);
    Tokens::inclusive(
        used("input_tokens"),
        used("output_tokens"),
        used("cached_input_tokens"),
        used("cache_write_input_tokens"),
    )
}

fn millis(timestamp: &Value) -> Option<i64> {
    Some(timestamp.as_str()?.parse::<Timestamp>().ok()?.as_millisecond())
}

/// The tools that a record's payload calls, each with its input.
fn called_tools(payload: &Value) -> Vec<(String, Value)> {
    let name = match (payload["namespace"].as_str(), text(&payload["name"])) {
        (Some(space), name) if space.starts_with("mcp__") => {
            format!("{}__{}", space.trim_end_matches('_'), name.trim_start_matches('_'))
        }
        (_, name) => name,
    };
    match payload["type"].as_str() {
        Some("custom_tool_call") if name == "exec" => {
            let calls = script::calls(payload["input"].as_str().unwrap_or_default());
            calls.into_iter().map(|call| (call.name, call.argument)).collect()
        }
        Some("custom_tool_call") => vec![(name, payload["input"].clone())],
        Some("function_call") => vec![(name, arguments(payload).unwrap_or_default())],
        Some("local_shell_call") => vec![("shell".into(), payload["action"].clone())],
        _ => Vec::new(),
    }
}

/// A call as Codex's hook gets it, under any of the names that its tool has had. `None`: no hook
/// sees it.
fn as_hooked(name: &str, input: Value, session_dir: Option<&str>) -> Option<PastCall> {
    let cwd = match input["workdir"].as_str() {
        Some(dir) => Some(Path::new(session_dir.unwrap_or("")).join(dir).to_string_lossy().into()),
        None => session_dir.map(str::to_owned),
    };
    let (tool, command) = match name {
        "write_stdin" => return None,
        "exec_command" | "shell" | "shell_command" => ("Bash", shell_line(&input)),
        "apply_patch" => (name, optional_text(&input).or_else(|| optional_text(&input["input"]))),
        _ if input.is_object() => return Some(PastCall::new(&hosts::CODEX, name, input, cwd)),
        _ => return Some(PastCall::new(&hosts::CODEX, name, json!({}), cwd)),
    };
    let input = command.map_or(Value::Null, |command| json!({ "command": command }));
    Some(PastCall::new(&hosts::CODEX, tool, input, cwd))
}

fn shell_line(input: &Value) -> Option<String> {
    match (&input["cmd"], &input["command"]) {
        (Value::String(line), _) | (_, Value::String(line)) => Some(line.clone()),
        (_, Value::Array(words)) => shlex::try_join(words.iter().filter_map(Value::as_str)).ok(),
        _ => None,
    }
}

fn arguments(call: &Value) -> Option<Value> {
    serde_json::from_str(call["arguments"].as_str()?).ok()
}

/// Whether the latest call of `command` in a Codex transcript asks to run outside Codex's sandbox.
pub fn asks_to_escape(transcript: &Path, command: &str) -> bool {
    let tail = tail(transcript).unwrap_or_default();
    // The first line is cut off, or else is the session's header.
    let (_, lines) = tail.split_once('\n').unwrap_or_default();
    let is_call = |line: &&str| {
        let head = &line[..line.floor_char_boundary(HEAD_BYTES)];
        head.contains(r#""function_call""#) || head.contains(r#""custom_tool_call""#)
    };
    for line in lines.lines().rev().filter(is_call) {
        let Ok(record) = serde_json::from_str::<Value>(line) else { return false };
        let call = &record["payload"];
        if call["name"] == "exec" {
            return script_escapes(call["input"].as_str().unwrap_or_default(), command);
        }
        if call["name"] == "exec_command"
            && let Some(arguments) = arguments(call).filter(|it| it["cmd"] == command)
        {
            return arguments["sandbox_permissions"] == "require_escalated";
        }
    }
    false
}

fn tail(path: &Path) -> Option<String> {
    let file = open_regular(path).ok()?;
    let length = file.metadata().ok()?.len();
    let mut tail = vec![0; length.min(TAIL_BYTES) as usize];
    file.read_exact_at(&mut tail, length.saturating_sub(TAIL_BYTES)).ok()?;
    // Only a tail that starts or ends inside a character needs the copy.
    Some(
        String::from_utf8(tail)
            .unwrap_or_else(|cut| String::from_utf8_lossy(cut.as_bytes()).into()),
    )
}

/// The same for a script of calls. If the script builds its commands, one escape counts for all.
fn script_escapes(script: &str, command: &str) -> bool {
    let quoted = Value::from(command).to_string();
    let escapes = |call: &str| call.contains("require_escalated");
    let mut own = script.split("exec_command(").filter(|call| call.contains(&quoted)).peekable();
    if own.peek().is_some() { own.any(escapes) } else { escapes(script) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_call_of_a_script_that_asks_to_escape_does() {
        let script = r#"await tools.exec_command({cmd: "ls"});
            await tools.exec_command({cmd: "git push", sandbox_permissions: "require_escalated"})"#;
        assert!(!script_escapes(script, "ls"));
        assert!(script_escapes(script, "git push"));
        assert!(script_escapes(script, "a command that the script built"));
    }
}
