//! What a call in a host's transcript did, as that host's hook would have put it to the daemon.

use approvald_sdk::proto::action::Kind;
use approvald_transcripts::PastCall;
use serde_json::json;

use crate::{
    adapters::HOOK_SIDES,
    hook::{Event, Payload},
};

/// The action of `call`. `None`: its input lacks something that the tool needs.
pub fn past_action(call: &PastCall) -> Option<Kind> {
    let adapter = HOOK_SIDES.iter().find(|adapter| adapter.host() == call.host)?;
    let event = json!({
        "hook_event_name": "PreToolUse",
        "session_id": "replay",
        "cwd": call.cwd.as_deref().unwrap_or("/"),
        "tool_name": call.tool,
        "tool_input": call.input,
    });
    match adapter.read(Payload::parse(event.to_string()).fields()).ok()? {
        Event::Ask(request) => request.action?.kind,
        Event::Report(..) | Event::Nothing => None,
    }
}
