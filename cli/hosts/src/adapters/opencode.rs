//! opencode.
//!
//! It has plugins and no hook commands, so `opencode/plugin.js` calls the hook, and the dialect is
//! the one between these two files.

use std::{fs, path::Path, time::Duration};

use approvald_sdk::{
    Card, Request,
    proto::{Access, ModelCall, Stage, Usage, action::Kind, event},
};
use serde_json::{Value, json};

use crate::{
    Host,
    hook::{
        BadPayload, Event, Fields, HookAction, Reply, Run, patch,
        tools::{self, BOOKKEEPING},
    },
    host::Adapter,
    wiring::{Draft, Error, Fault, HostConfig, TIMEOUT_SECS},
};

pub(crate) const HOST: Host = Host {
    name: "opencode",
    title: "opencode",
    default_timeout: Duration::from_secs(TIMEOUT_SECS),
    settings_dir: ".config/opencode",
    moved_by: ("XDG_CONFIG_HOME", "opencode"),
    adapter: &Opencode,
};

const FILE: &str = "plugins/approvald.js";
const PLUGIN: &str = include_str!("opencode/plugin.js");
/// The plugin's command, which `setup` replaces with the full one.
const PLACEHOLDER: &str = r#"["approvalctl", "hook", "opencode"]"#;

struct Opencode;

fn action(tool: &str, input: Fields) -> Result<Kind, BadPayload> {
    let dirs = input.texts("path");
    Ok(match tool {
        "bash" => tools::shell(input.need("command")?, false),
        "read" | "lsp" => tools::read(input.need("filePath")?),
        "write" => tools::write(input.need("filePath")?, input.text("content")),
        "edit" | "multiedit" => {
            tools::edit(input.need("filePath")?, input.text("oldString"), input.text("newString"))
        }
        "apply_patch" | "patch" => patch::action(input.need("patchText")?, input),
        "glob" | "list" => tools::below(Access::List, &dirs, input.text("pattern")),
        "grep" => tools::below(Access::Search, &dirs, ""),
        "webfetch" => tools::fetch(&[input.need("url")?], ""),
        "websearch" | "codesearch" => tools::fetch(&[], input.text("query")),
        "task" | "skill" | "todowrite" | "todoread" | "question" | "plan_enter" | "plan_exit"
        | "invalid" => BOOKKEEPING,
        _ => tools::mcp(tool, "", "_", input),
    })
}

fn usage(message: Fields) -> event::Kind {
    let tokens = message.at("tokens");
    let call = ModelCall {
        id: message.text("id").into(),
        model: message.text("modelID").into(),
        input_tokens: tokens.count("input"),
        output_tokens: tokens.count("output").saturating_add(tokens.count("reasoning")),
        cache_read_tokens: tokens.at("cache").count("read"),
        cache_write_tokens: tokens.at("cache").count("write"),
    };
    event::Kind::Usage(Usage { call: Some(call), ..Usage::default() })
}

impl Adapter for Opencode {
    fn read(&self, payload: Fields) -> Result<Event, BadPayload> {
        let event = payload.need("event")?;
        let run = Run::new(HOST.name, payload.need("session")?).started_at(payload.text("cwd"));
        let (tool, input) = (payload.text("tool"), payload.at("args"));
        Ok(match event {
            "tool.execute.before" => {
                let dir = if tool == "bash" { input.text("workdir") } else { "" };
                let cwd = tools::working_dir(Path::new(payload.need("cwd")?), dir);
                Event::from(Request {
                    description: input.text("description").into(),
                    ..run.request(tool, action(payload.need("tool")?, input)?, cwd)
                })
            }
            "tool.execute.after" => {
                let status = payload.at("exit").value().as_i64().and_then(|it| it.try_into().ok());
                action(tool, input).map_or(Event::Nothing, |action| run.finished(action, status))
            }
            "message.updated" => run.report(usage(payload.at("info"))),
            "session.created" => run.reached(Stage::Started),
            "chat.message" => run.reached(Stage::Prompted),
            "session.idle" => run.reached(Stage::TurnEnded),
            "session.deleted" => run.reached(Stage::Ended),
            _ => Event::Nothing,
        })
    }

    fn write(&self, _payload: Fields, reply: &Reply) -> Option<Value> {
        let mut answer = match &reply.action {
            HookAction::Untouched => json!({ "go": true }),
            HookAction::Go { by_person, confined } => {
                let command = confined.as_ref().map(|confined| confined.line());
                json!({ "go": true, "byPerson": by_person, "command": command })
            }
            HookAction::Prompt(why) => json!({ "go": false, "why": why }),
            HookAction::Refuse { why, stop } => json!({ "go": false, "why": why, "stop": stop }),
        };
        answer["news"] = reply.news.as_deref().into();
        answer["note"] = reply.note.as_deref().into();
        Some(answer)
    }

    fn announce(&self, card: &Card) -> Option<Value> {
        let code = &card.code;
        let text = format!("Card {code} waits for you: `approvalctl watch` shows it.");
        Some(json!({ "waiting": text }))
    }

    fn wire(&self, site: &HostConfig, draft: &mut Draft) -> Result<(), Error> {
        let argv = Value::from(site.argv()?).to_string();
        draft.edit(&site.dir.join(FILE), |_| Ok(PLUGIN.replacen(PLACEHOLDER, &argv, 1)))
    }

    fn unwire(&self, site: &HostConfig, draft: &mut Draft) -> Result<(), Error> {
        draft.remove(&site.dir.join(FILE))
    }

    fn faults(&self, site: &HostConfig, _project: &Path) -> Result<Vec<Fault>, Error> {
        let Ok(plugin) = fs::read_to_string(site.dir.join(FILE)) else {
            return Ok(vec![Fault::unwired()]);
        };
        let (head, tail) = PLUGIN.split_once(PLACEHOLDER).unwrap_or_default();
        let argv = plugin.strip_prefix(head).and_then(|rest| rest.strip_suffix(tail));
        Ok(match argv.and_then(|argv| serde_json::from_str::<Vec<String>>(argv).ok()) {
            Some(argv) => site.faults_of(&argv),
            None => vec![Fault::mended_by_setup("the plugin was edited, or is another version's")],
        })
    }
}
