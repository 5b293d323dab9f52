//! Where each message goes. This does no I/O: it takes an input and returns effects.

mod held;

use std::{
    collections::{HashMap, HashSet},
    mem,
};

use approvald_sdk::{
    Decision, Request,
    proto::{CardKind, Evidence, Finished, Stage, event::Kind},
};
use serde_json::{Value, json};

use self::held::Held;
use crate::{
    message::{self, Envelope, parse, text},
    session::Session,
};

/// The version of the protocol that this proxy understands.
const VERSION: u64 = 1;
const PERMISSION: &str = "session/request_permission";
const READ: &str = "fs/read_text_file";
const WRITE: &str = "fs/write_text_file";
const TERMINAL: &str = "terminal/create";

/// Something that has happened. A key is a request's JSON-RPC id, as JSON.
pub(crate) enum Input {
    Editor(Vec<u8>),
    Agent(Vec<u8>),
    EditorGone,
    AgentGone,
    Queued(String, CardKind),
    Decided(String, Result<Box<Decision>, approvald_sdk::Error>),
    /// Budget evidence for the session of this id.
    Evidence(String, Vec<Evidence>),
}

/// Something to do.
pub(crate) enum Effect {
    ToEditor(Vec<u8>),
    ToAgent(Vec<u8>),
    Ask(String, Box<Request>),
    /// Stop asking, if that has not ended by itself.
    Withdraw(String),
    Report(approvald_sdk::Session, Kind),
    Warn(String),
}

#[derive(Default)]
pub(crate) struct Proxy {
    editor_prompts: bool,
    /// The agent's name for itself.
    agent: String,
    sessions: HashMap<String, Session>,
    /// The method and parameters of the editor's requests whose responses matter here.
    sent: HashMap<String, (String, Value)>,
    held: HashMap<String, Held>,
    /// The session and call of each request that the editor is carrying out.
    running: HashMap<String, (String, String)>,
    /// Prompts that the editor may still answer, though the agent has had its answer.
    overtaken: HashSet<String>,
    effects: Vec<Effect>,
}

impl Proxy {
    pub(crate) fn new(editor_prompts: bool) -> Self {
        Self { editor_prompts, ..Self::default() }
    }

    pub(crate) fn take(&mut self, input: Input) -> Vec<Effect> {
        match input {
            Input::Editor(line) => self.hear_editor(line),
            Input::Agent(line) => self.hear_agent(line),
            Input::EditorGone => self.cancel(|_| true),
            Input::AgentGone => {
                self.cancel(|_| true);
                for id in self.sessions.keys().cloned().collect::<Vec<_>>() {
                    self.report(&id, Kind::Stage(Stage::Ended.into()));
                }
            }
            Input::Queued(key, CardKind::ToolCall) => self.prompt(&key),
            Input::Queued(..) => {}
            Input::Decided(key, decision) => self.settle(&key, decision),
            Input::Evidence(session, evidence) => self.pass_on(&session, &evidence),
        }
        mem::take(&mut self.effects)
    }

    fn hear_editor(&mut self, line: Vec<u8>) {
        let Some(Envelope { id, method }) = Envelope::of(&line) else {
            return self.effects.push(Effect::ToAgent(line));
        };
        let key = id.to_string();
        if method.is_empty() {
            if self.overtaken.remove(&key) {
                return;
            }
            self.hear_response(&key, &line);
        } else if method == "initialize" || method.starts_with("session/") {
            let message = parse(&line);
            let (session, cwd) = (&message["params"]["sessionId"], &message["params"]["cwd"]);
            if !id.is_null() {
                self.sent
                    .insert(key, (method.clone(), json!({ "sessionId": session, "cwd": cwd })));
            }
            if message["params"]["protocolVersion"].as_u64().is_some_and(|it| it > VERSION) {
                let mut message = message;
                message["params"]["protocolVersion"] = VERSION.into();
                return self.effects.push(Effect::ToAgent(message::line(&message)));
            } else if method == "session/prompt" {
                self.report(text(session), Kind::Stage(Stage::Prompted.into()));
            } else if method == "session/cancel" {
                self.effects.push(Effect::ToAgent(line));
                return self.cancel(|held| session == held.session());
            }
        }
        self.effects.push(Effect::ToAgent(line));
    }

    /// The editor has answered one of the agent's requests.
    fn hear_response(&mut self, key: &str, line: &[u8]) {
        if self.held.get(key).is_some_and(|held| held.prompting)
            && let Some(held) = self.held.remove(key)
        {
            self.effects.push(Effect::Withdraw(key.into()));
            let chosen = &parse(line)["result"]["outcome"]["optionId"];
            if message::option(&held.message, "allow_once") == Some(chosen) {
                self.remember_allow(held);
            }
        } else if let Some((session, call)) = self.running.remove(key) {
            let result = &parse(line)["result"];
            match (result["terminalId"].as_str(), self.sessions.get_mut(&session)) {
                (Some(terminal), Some(known)) => {
                    known.terminals.insert(terminal.into(), call);
                }
                _ => self.finished(&session, call, &result["exitCode"]),
            }
        }
    }

    fn hear_agent(&mut self, line: Vec<u8>) {
        let Some(Envelope { id, method }) = Envelope::of(&line) else {
            // It is not passed on, because the editor's parser might find a request in it.
            let start = String::from_utf8_lossy(&line[..line.len().min(200)]).into_owned();
            let warning = format!("dropped a line of the agent's that is no message: {start:?}");
            if !start.trim().is_empty() {
                self.effects.push(Effect::Warn(warning));
            }
            return;
        };
        let key = id.to_string();
        match method.as_str() {
            PERMISSION | READ | WRITE | TERMINAL => return self.hold(id, &method, parse(&line)),
            "" => {
                if let Some((method, params)) = self.sent.remove(&key) {
                    self.hear_result(&method, &params, &parse(&line)["result"]);
                }
            }
            "session/update" => self.hear_update(&parse(&line)["params"]),
            "terminal/wait_for_exit" | "terminal/release" => {
                let params = &parse(&line)["params"];
                let (session, terminal) = (text(&params["sessionId"]), text(&params["terminalId"]));
                let call =
                    self.sessions.get_mut(session).and_then(|it| it.terminals.remove(terminal));
                self.running.extend(call.map(|call| (key, (session.into(), call))));
            }
            "$/cancel_request" => {
                let cancelled = &parse(&line)["params"]["requestId"];
                self.cancel(|held| held.message["id"] == *cancelled);
            }
            _ => {}
        }
        self.effects.push(Effect::ToEditor(line));
    }

    /// The agent has answered one of the editor's requests.
    fn hear_result(&mut self, method: &str, params: &Value, result: &Value) {
        let id = result["sessionId"].as_str().unwrap_or(text(&params["sessionId"]));
        if method == "initialize" {
            self.agent = text(&result["agentInfo"]["name"]).to_lowercase();
        } else if method == "session/prompt" {
            let Some(session) = self.sessions.get_mut(id) else { return };
            session.calls.clear();
            let usage = session.turn(&result["usage"]);
            self.report(id, Kind::Usage(usage));
            self.report(id, Kind::Stage(Stage::TurnEnded.into()));
        } else if method == "session/close" {
            self.report(id, Kind::Stage(Stage::Ended.into()));
            self.sessions.remove(id);
        } else if let Some(cwd) = params["cwd"].as_str().filter(|_| !id.is_empty()) {
            self.sessions.entry(id.into()).or_default().cwd = cwd.into();
            self.report(id, Kind::Stage(Stage::Started.into()));
        }
    }

    fn hear_update(&mut self, params: &Value) {
        let (id, update) = (text(&params["sessionId"]), &params["update"]);
        let Some(session) = self.sessions.get_mut(id) else { return };
        let call = text(&update["toolCallId"]);
        match (text(&update["sessionUpdate"]), text(&update["status"])) {
            ("tool_call" | "tool_call_update", "completed" | "failed") => {
                let asked = session.calls.remove(call).is_some_and(|call| call.asked);
                // Something else, such as a plugin of the agent's, has answered its prompt.
                self.cancel(|held| held.session() == id && held.request.call == call);
                if asked {
                    self.finished(id, call.into(), &update["rawOutput"]["metadata"]["exit"]);
                }
            }
            ("tool_call" | "tool_call_update", _) => {
                session.learn(update);
            }
            ("usage_update", _) => {
                if let Some(usage) = session.cost(&update["cost"]) {
                    self.report(id, Kind::Usage(usage));
                }
            }
            _ => {}
        }
    }

    fn pass_on(&mut self, session: &str, evidence: &[Evidence]) {
        let remark = |it: &Evidence| message::remark(session, &format!("approvald: {}", it.text));
        self.effects
            .extend(evidence.iter().filter(|it| it.for_person).map(remark).map(Effect::ToEditor));
    }

    fn finished(&mut self, session: &str, call: String, status: &Value) {
        let exit_status = status.as_i64().and_then(|status| status.try_into().ok());
        self.report(session, Kind::Finished(Finished { call, exit_status, duration_ms: None }));
    }

    fn report(&mut self, session: &str, kind: Kind) {
        let report = self.daemon_session(session).map(|session| Effect::Report(session, kind));
        self.effects.extend(report);
    }

    fn daemon_session(&self, id: &str) -> Option<approvald_sdk::Session> {
        let start_dir = self.sessions.get(id)?.cwd.to_string_lossy().into();
        let agent = if self.agent.is_empty() { "acp" } else { &self.agent };
        Some(approvald_sdk::Session { start_dir, ..approvald_sdk::Session::new(agent, id) })
    }
}
