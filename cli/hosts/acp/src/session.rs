//! What the proxy remembers of one conversation.

use std::{collections::HashMap, path::PathBuf};

use approvald_sdk::{
    Request,
    proto::{Usage, action::Kind},
};
use serde_json::Value;

use crate::{actions::covers, message::text};

/// One ACP session.
#[derive(Default)]
pub(crate) struct Session {
    pub(crate) cwd: PathBuf,
    /// The tool calls under way, by id.
    pub(crate) calls: HashMap<String, AgentCall>,
    /// The request behind each of the editor's terminals, by terminal id.
    pub(crate) terminals: HashMap<String, String>,
    /// The cost reported so far. `None`: the agent reports none.
    usd_micros: Option<u64>,
}

/// One tool call of the agent's.
#[derive(Default)]
pub(crate) struct AgentCall {
    /// All that the agent has said of it.
    pub(crate) fields: Value,
    /// The daemon has been asked about it.
    pub(crate) asked: bool,
    /// What the person allowed for it.
    pub(crate) allowed: Option<Request>,
}

impl Session {
    /// Adds what `update` says to its call. Agents send each field once, wherever it suits them.
    pub(crate) fn learn(&mut self, update: &Value) -> &mut AgentCall {
        let call = self.calls.entry(text(&update["toolCallId"]).into()).or_default();
        for (key, value) in update.as_object().into_iter().flatten() {
            let known = &mut call.fields[key];
            match (key.as_str(), value) {
                (_, Value::Null) => {}
                ("kind", _) if value == "other" && !known.is_null() => {}
                ("rawInput", Value::Object(more)) if known.is_object() => {
                    more.iter().for_each(|(key, value)| known[key] = value.clone());
                }
                _ => *known = value.clone(),
            }
        }
        call
    }

    /// Whether `request` only carries out a call that the person has allowed. An allow for a
    /// command is used up by this, so that the command runs once.
    pub(crate) fn spends_allow(&mut self, request: &Request) -> bool {
        for call in self.calls.values_mut() {
            if let Some(allowed) = &call.allowed
                && covers(allowed, request)
            {
                if matches!(allowed.kind(), Some(Kind::Shell(_))) {
                    call.allowed = None;
                }
                return true;
            }
        }
        false
    }

    /// What a `usage_update` adds to the cost.
    pub(crate) fn cost(&mut self, cost: &Value) -> Option<Usage> {
        let dollars =
            cost["amount"].as_f64().filter(|it| cost["currency"] == "USD" && *it > 0.0)?;
        let total = (dollars * 1e6) as u64;
        let before = self.usd_micros.unwrap_or_default();
        self.usd_micros = Some(total.max(before));
        Some(Usage { usd_micros: total.saturating_sub(before), ..Usage::default() })
    }

    /// What a finished prompt adds. Its tokens count only where no cost does.
    pub(crate) fn turn(&self, usage: &Value) -> Usage {
        let tokens = usage["totalTokens"].as_u64().filter(|_| self.usd_micros.is_none());
        Usage { turns: 1, tokens: tokens.unwrap_or_default(), ..Usage::default() }
    }
}
