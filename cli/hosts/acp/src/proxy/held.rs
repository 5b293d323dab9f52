//! The agent's requests that wait for a decision.

use std::mem;

use approvald_sdk::{
    Decision, Outcome, Request, new_id,
    proto::{Access, Channel, OwnPrompt},
};
use serde_json::{Value, json};

use super::{Effect, PERMISSION, Proxy, READ, TERMINAL, WRITE};
use crate::{
    actions,
    message::{self, CANCELLED, REFUSED, items, text},
};

/// A request of the agent's that waits for its decision.
pub(super) struct Held {
    pub(super) message: Value,
    pub(super) request: Request,
    /// The editor is asking the person too.
    pub(super) prompting: bool,
}

impl Held {
    pub(super) fn session(&self) -> &str {
        text(&self.message["params"]["sessionId"])
    }
}

impl Proxy {
    /// Puts a request of the agent's to the daemon.
    pub(super) fn hold(&mut self, id: Value, method: &str, message: Value) {
        let params = &message["params"];
        let session_id = text(&params["sessionId"]);
        let refuse = |why: &str| {
            let why = format!("approvald refused this request, because {why}");
            Effect::ToAgent(message::error(&id, REFUSED, &why))
        };
        let key = id.to_string();
        let Some(session) = self.sessions.get_mut(session_id) else {
            return self.effects.push(refuse("it names no session that the editor has opened"));
        };
        let cwd = session.cwd.clone();
        let request = match method {
            _ if self.held.contains_key(&key) => None,
            READ => actions::file(Access::Read, params, &cwd),
            WRITE => actions::file(Access::Write, params, &cwd),
            TERMINAL => actions::terminal(params, &cwd),
            _ if params["toolCall"]["kind"] == "switch_mode" => {
                return self.effects.push(Effect::ToEditor(message::line(&message)));
            }
            _ => {
                let call = session.learn(params.get("toolCall").unwrap_or(params));
                call.asked = true;
                // A question with several answers goes to the editor only once it is allowed.
                let both = self.editor_prompts && message::option(&message, "allow_once").is_some();
                let showing = if both { OwnPrompt::Showing } else { OwnPrompt::None };
                Some(Request {
                    call: text(&call.fields["toolCallId"]).into(),
                    tool: text(&call.fields["kind"]).into(),
                    own_prompt: showing.into(),
                    ..actions::permission(&call.fields, &self.agent, &cwd)
                })
            }
        };
        let Some(mut request) = request else {
            return self.effects.push(refuse("it is malformed"));
        };
        // A permission request shows a terminal's command, but not the variables that come with it.
        let bare = actions::command(params).filter(|_| method == TERMINAL);
        let bare = bare.map(|line| Request::shell(line, &request.cwd));
        if session.spends_allow(bare.as_ref().unwrap_or(&request)) {
            return self.go_ahead(&message);
        }
        if method != PERMISSION {
            request.call = new_id();
            request.tool = method.into();
        }
        request.session = self.daemon_session(session_id);
        request.search_path = std::env::var("PATH").unwrap_or_default();
        self.effects.push(Effect::Ask(key.clone(), Box::new(request.clone())));
        self.held.insert(key, Held { message, request, prompting: false });
    }

    /// Lets the editor ask the person too, while the card waits.
    pub(super) fn prompt(&mut self, key: &str) {
        let Some(held) = self.held.get_mut(key) else { return };
        if held.request.own_prompt() == OwnPrompt::Showing
            && !mem::replace(&mut held.prompting, true)
        {
            // Leave out "always": the agent would stop asking, and approvald would not see such calls.
            let mut message = held.message.clone();
            let options = &mut message["params"]["options"];
            *options = items(options).filter(|it| it["kind"] != "allow_always").cloned().collect();
            self.effects.push(Effect::ToEditor(message::line(&message)));
        }
    }

    pub(super) fn settle(
        &mut self,
        key: &str,
        decision: Result<Box<Decision>, approvald_sdk::Error>,
    ) {
        // The editor's own prompt stays when the card beside it lapses.
        let is_left = decision.as_ref().is_ok_and(|it| it.outcome() == Outcome::Delegated);
        if is_left && self.held.get(key).is_some_and(|held| held.prompting) {
            return;
        }
        let Some(mut held) = self.release(key) else { return };
        let decision = decision.unwrap_or_else(|error| {
            let message = format!("approvald could not decide, so this was refused: {error}");
            Box::new(Decision { message, ..Decision::default() })
        });
        let session = held.session().to_owned();
        let asks_permission = held.message["method"] == PERMISSION;
        match (decision.outcome(), decision.argv.split_first()) {
            (Outcome::Allowed, _) => {}
            (Outcome::Confined, Some((program, args))) if held.request.can_confine => {
                held.message["params"]["command"] = program.as_str().into();
                held.message["params"]["args"] = args.into();
            }
            (outcome, _) => {
                let refusal = if asks_permission {
                    // The answer has no room for a reason, so at least the person is told.
                    self.effects
                        .push(Effect::ToEditor(message::remark(&session, &decision.message)));
                    message::choice(&held.message, message::option(&held.message, "reject_once"))
                } else {
                    message::error(&held.message["id"], REFUSED, &decision.message)
                };
                self.effects.push(Effect::ToAgent(refusal));
                if outcome == Outcome::Paused {
                    let stop =
                        message::notification("session/cancel", json!({ "sessionId": session }));
                    return self.effects.push(Effect::ToAgent(stop));
                }
                return self.pass_on(&session, &decision.evidence);
            }
        }
        self.pass_on(&session, &decision.evidence);
        self.go_ahead(&held.message);
        if !asks_permission {
            self.running.insert(key.into(), (session, held.request.call));
        } else if decision.channel() != Channel::Policy {
            self.remember_allow(held);
        }
    }

    /// Allows a permission request, or hands any other to the editor as it was judged.
    fn go_ahead(&mut self, request: &Value) {
        let allow =
            message::option(request, "allow_once").filter(|_| request["method"] == PERMISSION);
        self.effects.push(match allow {
            Some(_) => Effect::ToAgent(message::choice(request, allow)),
            None => Effect::ToEditor(message::line(request)),
        });
    }

    pub(super) fn remember_allow(&mut self, held: Held) {
        let session = self.sessions.get_mut(held.session());
        if let Some(call) = session.and_then(|session| session.calls.get_mut(&held.request.call)) {
            call.allowed = Some(held.request);
        }
    }

    /// Stops holding a request, and takes its prompt back from the editor.
    fn release(&mut self, key: &str) -> Option<Held> {
        let held = self.held.remove(key)?;
        self.effects.push(Effect::Withdraw(key.into()));
        if held.prompting {
            self.overtaken.insert(key.into());
            let id = json!({ "requestId": held.message["id"] });
            self.effects.push(Effect::ToEditor(message::notification("$/cancel_request", id)));
        }
        Some(held)
    }

    pub(super) fn cancel(&mut self, which: impl Fn(&Held) -> bool) {
        let keys = self.held.iter().filter(|(_, held)| which(held)).map(|(key, _)| key.clone());
        for key in keys.collect::<Vec<_>>() {
            let Some(Held { message, .. }) = self.release(&key) else { continue };
            self.effects.push(Effect::ToAgent(if message["method"] == PERMISSION {
                message::choice(&message, None)
            } else {
                message::error(&message["id"], CANCELLED, "the request was cancelled")
            }));
        }
    }
}
