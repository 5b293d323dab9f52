//! opencode, through `plugin/opencode.js`.

use std::path::Path;

use approvald_base::hosts::{self, Host};
use approvald_sdk::proto::{ModelCall, Stage, Usage, action::Kind, event};
use serde_json::Value;

use super::plugin::{self, Plugin};
use crate::{
    hook::{
        Adapter, BadPayload, Event, Fields, HostSession, Reply, patch,
        tools::{self, BOOKKEEPING},
    },
    wiring::{Draft, Error, Fault, HostConfig, Wiring},
};

const HOST: &Host = &hosts::OPENCODE;

const PLUGIN: Plugin =
    Plugin { file: "plugins/approvald.js", source: include_str!("plugin/opencode.js") };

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
        Some(plugin::answer(reply))
    }

    fn announce(&self, text: &str) -> Option<Value> {
        Some(plugin::announcement(text))
    }
}

impl Wiring for Opencode {
    fn wire(&self, config: &HostConfig, draft: &mut Draft) -> Result<(), Error> {
        PLUGIN.wire(config, draft)
    }

    fn unwire(&self, config: &HostConfig, draft: &mut Draft) -> Result<(), Error> {
        PLUGIN.unwire(config, draft)
    }

    fn faults(&self, config: &HostConfig, _project: &Path) -> Result<Vec<Fault>, Error> {
        Ok(PLUGIN.faults(config))
    }
}
