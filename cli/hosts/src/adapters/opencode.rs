//! opencode.
//!
//! It has plugins and no hook commands, so `opencode/plugin.js` calls the hook, and the dialect is
//! the one between these two files.

use std::{fs, path::Path};

use approvald_base::hosts::{self, Host};
use approvald_sdk::proto::{ModelCall, Stage, Usage, action::Kind, event};
use serde_json::{Value, json};

use crate::{
    hook::{
        Adapter, BadPayload, Event, Fields, HookAction, HostSession, Reply, patch,
        tools::{self, BOOKKEEPING},
    },
    wiring::{Draft, Error, Fault, HostConfig, Wiring},
};

const HOST: &Host = &hosts::OPENCODE;

const FILE: &str = "plugins/approvald.js";
const PLUGIN: &str = include_str!("opencode/plugin.js");
/// The plugin's command, which `setup` replaces with the full one.
const PLACEHOLDER: &str = r#"["approvald-hook", "opencode"]"#;

pub(super) struct Opencode;

fn action(tool: &str, input: Fields) -> Result<Kind, BadPayload> {
    let dirs = || input.texts("path");
    Ok(match tool {
        "bash" => tools::shell(input.need("command")?, false),
        "read" | "lsp" => tools::read(input.need("filePath")?),
        "write" => tools::write(input.need("filePath")?, input.text("content")),
        "edit" | "multiedit" => {
            tools::edit(input.need("filePath")?, input.text("oldString"), input.text("newString"))
        }
        "apply_patch" | "patch" => patch::action(input.need("patchText")?, input)?,
        "glob" | "list" => tools::list(&dirs(), input.text("pattern")),
        "grep" => tools::search(&dirs(), &input.texts("include"), false),
        "webfetch" => tools::fetch(&[input.need("url")?], ""),
        "websearch" | "codesearch" => tools::fetch(&[], input.text("query")),
        "task" | "skill" | "todowrite" | "todoread" | "question" | "plan_enter" | "plan_exit"
        | "invalid" => BOOKKEEPING,
        _ => tools::mcp(tool, "", "_", input),
    })
}

fn usage(message: Fields) -> event::Kind {
    let tokens = message.at("tokens");
    let count = |counts: Fields, key| counts.integer::<u64>(key).unwrap_or_default();
    let call = ModelCall {
        id: message.text("id").into(),
        model: message.text("modelID").into(),
        input_tokens: count(tokens, "input"),
        output_tokens: count(tokens, "output").saturating_add(count(tokens, "reasoning")),
        cache_read_tokens: count(tokens.at("cache"), "read"),
        cache_write_tokens: count(tokens.at("cache"), "write"),
    };
    event::Kind::Usage(Usage { call: Some(call), ..Usage::default() })
}

impl Adapter for Opencode {
    fn host(&self) -> &'static Host {
        HOST
    }

    fn read(&self, payload: Fields) -> Result<Event, BadPayload> {
        let event = payload.need("event")?;
        let session =
            HostSession::new(HOST.name, payload.need("session")?).started_at(payload.text("cwd"));
        let (tool, input) = (payload.text("tool"), payload.at("args"));
        Ok(match event {
            "tool.execute.before" => {
                let dir = if tool == "bash" { input.text("workdir") } else { "" };
                let cwd = tools::working_dir(Path::new(payload.need("cwd")?), dir);
                Event::from(session.request(
                    tool,
                    input,
                    action(payload.need("tool")?, input)?,
                    cwd,
                ))
            }
            "tool.execute.after" => {
                let status = payload.integer("exit");
                action(tool, input)
                    .map_or(Event::Nothing, |action| session.finished(action, status))
            }
            "message.updated" => session.report(usage(payload.at("info"))),
            "session.created" => session.reached(Stage::Started),
            "chat.message" => session.reached(Stage::Prompted),
            "session.idle" => session.reached(Stage::TurnEnded),
            "session.deleted" => session.reached(Stage::Ended),
            _ => Event::Nothing,
        })
    }

    fn only_reports(&self, payload: Fields) -> bool {
        payload.need("event").is_ok_and(|event| event != "tool.execute.before")
    }

    fn write(&self, _payload: Fields, reply: &Reply) -> Option<Value> {
        let mut answer = match &reply.action {
            HookAction::Untouched => json!({ "go": true }),
            HookAction::Go { by_person, confined } => {
                let command = confined.as_ref().map(|confined| confined.line());
                json!({ "go": true, "byPerson": by_person, "command": command })
            }
            HookAction::Prompt { why, .. } => json!({ "go": false, "why": why }),
            HookAction::Refuse { why, stop } => json!({ "go": false, "why": why, "stop": stop }),
        };
        answer["news"] = reply.news.as_deref().into();
        answer["note"] = reply.note.as_deref().into();
        Some(answer)
    }

    fn announce(&self, text: &str) -> Option<Value> {
        Some(json!({ "waiting": text }))
    }
}

impl Wiring for Opencode {
    fn wire(&self, config: &HostConfig, draft: &mut Draft) -> Result<(), Error> {
        let argv = Value::from(config.argv()?).to_string();
        draft.edit(&config.dir.join(FILE), |_| Ok(PLUGIN.replacen(PLACEHOLDER, &argv, 1)))
    }

    fn unwire(&self, config: &HostConfig, draft: &mut Draft) -> Result<(), Error> {
        draft.remove(&config.dir.join(FILE))
    }

    fn faults(&self, config: &HostConfig, _project: &Path) -> Result<Vec<Fault>, Error> {
        let Ok(plugin) = fs::read_to_string(config.dir.join(FILE)) else {
            return Ok(vec![Fault::unwired()]);
        };
        let (head, tail) = PLUGIN.split_once(PLACEHOLDER).unwrap_or_default();
        let argv = plugin.strip_prefix(head).and_then(|rest| rest.strip_suffix(tail));
        Ok(match argv.and_then(|argv| serde_json::from_str::<Vec<String>>(argv).ok()) {
            Some(argv) => config.faults_of(&argv),
            None => vec![Fault::mended_by_setup("the plugin was edited, or is another version's")],
        })
    }
}
