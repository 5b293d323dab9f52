//! The answers that Claude Code defined, and that Codex and some editors have adopted.

use serde_json::{Value, json};

use crate::hook::{Fields, Reply};

/// The events that decide a call. Cursor starts their names with a small letter.
const DECIDING: [&str; 2] = ["PreToolUse", "PermissionRequest"];

/// Whether the payload names an event that decides nothing.
pub(super) fn only_reports(payload: Fields) -> bool {
    let event = payload.need_any(&["hook_event_name", "hookEventName"]);
    event.is_ok_and(|event| !DECIDING.iter().any(|name| name.eq_ignore_ascii_case(event)))
}

/// An answer to `event` with these event-specific fields, and the reply's news.
pub(super) fn answer(event: &str, mut specific: Value, reply: &Reply) -> Option<Value> {
    if event != "PermissionRequest"
        && let Some(text) = reply.for_agent()
    {
        specific["additionalContext"] = text.into();
    }
    let mut answer = Value::Null;
    if !specific.is_null() {
        specific["hookEventName"] = event.into();
        answer["hookSpecificOutput"] = specific;
    }
    if let Some(text) = reply.for_person() {
        answer["systemMessage"] = text.into();
    }
    answer.is_object().then_some(answer)
}

/// The fields of a `PreToolUse` answer.
pub(super) fn decision(decision: &str, why: &str) -> Value {
    json!({ "permissionDecision": decision, "permissionDecisionReason": why })
}

/// The fields of a `PreToolUse` answer that replaces the tool's input.
pub(super) fn rewritten(input: Value) -> Value {
    let mut fields = decision("allow", "approvald runs this in its sandbox");
    fields["updatedInput"] = input;
    fields
}

/// The fields of a `PermissionRequest` answer that allows.
pub(super) fn granted() -> Value {
    json!({ "decision": { "behavior": "allow" } })
}

/// The fields of a `PermissionRequest` answer that refuses.
pub(super) fn withheld(why: &str) -> Value {
    json!({ "decision": { "behavior": "deny", "message": why } })
}
