//! JSON-RPC messages, one to a line.

use serde::Deserialize;
use serde_json::{Value, json};

/// The error code of a refused request. JSON-RPC leaves this range to servers.
pub(crate) const REFUSED: i32 = -32010;
/// The protocol's code for a cancelled request.
pub(crate) const CANCELLED: i32 = -32800;

/// The members that routing needs. The rest is not parsed, so content that serde would refuse, such
/// as half a surrogate pair, still passes through.
#[derive(Deserialize)]
pub(crate) struct Envelope {
    #[serde(default)]
    pub(crate) id: Value,
    /// Empty in a response.
    #[serde(default)]
    pub(crate) method: String,
}

impl Envelope {
    /// `None` for anything but one object, and for an object with two ids or methods.
    pub(crate) fn of(line: &[u8]) -> Option<Self> {
        // serde would also take an array for a struct.
        if !line.trim_ascii_start().starts_with(b"{") {
            return None;
        }
        serde_json::from_slice(line).ok()
    }
}

/// The whole message, or null.
pub(crate) fn parse(line: &[u8]) -> Value {
    serde_json::from_slice(line).unwrap_or_default()
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn items(value: &Value) -> impl Iterator<Item = &Value> + Clone {
    value.as_array().into_iter().flatten()
}

pub(crate) fn line(message: &Value) -> Vec<u8> {
    message.to_string().into()
}

pub(crate) fn result(id: &Value, result: Value) -> Vec<u8> {
    line(&json!({ "jsonrpc": "2.0", "id": id, "result": result }))
}

pub(crate) fn error(id: &Value, code: i32, message: &str) -> Vec<u8> {
    line(&json!({ "jsonrpc": "2.0", "id": id, "error": { "code": code, "message": message } }))
}

pub(crate) fn notification(method: &str, params: Value) -> Vec<u8> {
    line(&json!({ "jsonrpc": "2.0", "method": method, "params": params }))
}

/// Text for the person, in the editor's view of a session.
pub(crate) fn remark(session: &str, text: &str) -> Vec<u8> {
    // Editors render Markdown, and an indented block is shown as it is.
    let block: String = text.lines().map(|line| format!("    {line}\n")).collect();
    let content = json!({ "type": "text", "text": format!("\n\n{block}\n") });
    let update = json!({ "sessionUpdate": "agent_message_chunk", "content": content });
    notification("session/update", json!({ "sessionId": session, "update": update }))
}

/// The id of a permission request's option of this kind, if it has exactly one. Several are a
/// question, which only the person can answer.
pub(crate) fn option<'a>(request: &'a Value, kind: &str) -> Option<&'a Value> {
    let mut options = items(&request["params"]["options"]).filter(|option| option["kind"] == kind);
    match (options.next(), options.next()) {
        (Some(only), None) => Some(&only["optionId"]),
        _ => None,
    }
}

/// The answer to a permission request: an option, or else "cancelled".
pub(crate) fn choice(request: &Value, option: Option<&Value>) -> Vec<u8> {
    let outcome = match option {
        Some(id) => json!({ "outcome": "selected", "optionId": id }),
        None => json!({ "outcome": "cancelled" }),
    };
    result(&request["id"], json!({ "outcome": outcome }))
}
