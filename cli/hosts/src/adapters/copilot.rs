//! GitHub Copilot CLI.
//!
//! Its payloads do not name their event, so each is known by a field of its own.

use std::{env, fs, path::Path};

use approvald_base::hosts::{self, Host};
use approvald_sdk::proto::{Stage, action::Kind};
use serde_json::{Value, json};

use super::{
    claude::Claude,
    dialect, guests,
    surroundings::{has_flag, host_process, settings_dir},
};
use crate::{
    hook::{
        Adapter, BadPayload, Event, Fields, HookAction, HostSession, Payload, Reply, patch,
        rewrite::with_command,
        tools::{self, BOOKKEEPING},
    },
    wiring::{Draft, Error, Fault, HookFile, HostConfig, TIMEOUT_SECS, Wiring, switched},
};

const HOST: &Host = &hosts::COPILOT;

const FILE: HookFile = HookFile {
    name: "hooks/approvald.json",
    deciding_event: "preToolUse",
    timeout: ("timeoutSec", 1),
    fails_closed_by: None,
    takes_comments: false,
    takes_bom: false,
};

const PROJECT_SETTINGS: [&str; 2] =
    [".github/copilot/settings.local.json", ".github/copilot/settings.json"];

pub(super) struct Copilot;

/// The field that tells which event a payload is of.
fn telling_field(payload: Fields) -> Option<&'static str> {
    let fields = [
        "hookName",
        "toolResult",
        "error",
        "toolName",
        "agentId",
        "stopReason",
        "source",
        "prompt",
        "reason",
    ];
    fields.into_iter().find(|field| payload.has(field))
}

/// The tool's input where it is an object in JSON text, as older versions send it.
fn nested_input(payload: Fields) -> Option<Payload> {
    let text = payload.text("toolArgs");
    text.trim_start().starts_with('{').then(|| Payload::parse(text.into()))
}

fn action(tool: &str, input: Fields) -> Result<Kind, BadPayload> {
    let dirs = || [input.texts("paths"), input.texts("path")].concat();
    Ok(match tool {
        "bash" => {
            let background = input.on("detach") || input.text("mode") == "async";
            tools::shell(input.need("command")?, background)
        }
        "view" => tools::read(input.need("path")?),
        "create" => tools::write(input.need("path")?, input.text("file_text")),
        "edit" => tools::edit(input.need("path")?, input.text("old_str"), input.text("new_str")),
        "apply_patch" => match input.as_text() {
            Some(patch) => patch::action(patch, input)?,
            None => patch::action(input.need_any(&["input", "patch"])?, input)?,
        },
        "glob" => tools::list(&dirs(), input.text("pattern")),
        "grep" | "rg" => tools::search(&dirs(), &input.texts("glob"), false),
        "web_fetch" => tools::fetch(&[input.need("url")?], ""),
        "web_search" => tools::fetch(&[], input.text("query")),
        "task"
        | "task_complete"
        | "read_agent"
        | "write_agent"
        | "list_agents"
        | "read_bash"
        | "stop_bash"
        | "list_bash"
        | "skill"
        | "sql"
        | "session_store_sql"
        | "report_intent"
        | "update_todo"
        | "ask_user"
        | "exit_plan_mode"
        | "fetch_copilot_cli_documentation" => BOOKKEEPING,
        _ => tools::mcp(tool, "", "-", input),
    })
}

/// Whether the session may have deny rules of its own, which a hook's `allow` would override.
fn may_deny(payload: Fields) -> bool {
    let project = env::var_os("COPILOT_PROJECT_DIR").unwrap_or_else(|| payload.text("cwd").into());
    let own = ["settings.json", "config.json"].map(|name| settings_dir(HOST).join(name));
    let mut files = own.into_iter().chain(PROJECT_SETTINGS.map(|it| Path::new(&project).join(it)));
    let args = host_process().and_then(|host| host.args());
    args.is_none_or(|args| has_flag(&args, &["--deny-tool", "--deny-url"]))
        || files.any(|file| {
            fs::read_to_string(file)
                .is_ok_and(|text| text.contains("\"denied") || text.contains("\"deny\""))
        })
}

impl Adapter for Copilot {
    fn host(&self) -> &'static Host {
        HOST
    }

    fn read(&self, payload: Fields) -> Result<Event, BadPayload> {
        if guests::sent(payload) {
            return guests::read(payload);
        }
        let id = payload.need("parentAgentId").or_else(|_| payload.need("sessionId"))?;
        let transcript = settings_dir(HOST).join("session-state").join(id).join("events.jsonl");
        let session = HostSession::new(HOST.name, id)
            .started_in("COPILOT_PROJECT_DIR")
            .by_sub_agent(payload.text("agentId"))
            .recorded_in(&transcript.to_string_lossy());
        let tool = payload.text("toolName");
        let nested = nested_input(payload);
        let input = nested.as_ref().map_or(payload.at("toolArgs"), Payload::fields);
        Ok(match telling_field(payload) {
            Some("toolName") | None => {
                let action = action(payload.need("toolName")?, input)?;
                let request = session.request(tool, input, action, payload.need("cwd")?);
                // A tool that takes plain text may be given one that starts with a brace.
                if !matches!(request.kind(), Some(Kind::Tool(_))) {
                    nested.as_ref().map_or(Ok(()), Payload::check)?;
                }
                Event::from(request)
            }
            Some("toolResult" | "error") => {
                let output = payload.at("toolResult").text("textResultForLlm");
                let status =
                    tools::number_after(output, " with exit code ").filter(|_| tool == "bash");
                action(tool, input)
                    .map_or(Event::Nothing, |action| session.finished(action, status))
            }
            Some("source") => session.reached(if payload.has("initialPrompt") {
                Stage::Prompted
            } else {
                Stage::Started
            }),
            Some("prompt") => session.reached(Stage::Prompted),
            Some("stopReason") => session.reached(Stage::TurnEnded),
            Some("reason") => session.reached(Stage::Ended),
            Some(_) => Event::Nothing,
        })
    }

    fn only_reports(&self, payload: Fields) -> bool {
        if guests::sent(payload) {
            return dialect::only_reports(payload);
        }
        !matches!(telling_field(payload), Some("toolName") | None)
    }

    fn write(&self, payload: Fields, reply: &Reply) -> Option<Value> {
        if guests::sent(payload) {
            return Claude.write(payload, reply);
        }
        let mut answer = match &reply.action {
            HookAction::Refuse { why, .. } | HookAction::Prompt { why, .. } => {
                return Some(dialect::decision("deny", &reply.with_news(why)));
            }
            HookAction::Go { .. } if !may_deny(payload) => json!({ "permissionDecision": "allow" }),
            HookAction::Go { .. } | HookAction::Untouched => Value::Null,
        };
        if let HookAction::Go { confined: Some(confined), .. } = &reply.action {
            let nested = nested_input(payload);
            let input = nested.as_ref().map_or(payload.at("toolArgs"), Payload::fields);
            answer["modifiedArgs"] = with_command(input, confined.line());
        }
        if let Some(text) = reply.for_agent() {
            answer["additionalContext"] = text.into();
        }
        answer.is_object().then_some(answer)
    }
}

impl Wiring for Copilot {
    fn wire(&self, config: &HostConfig, draft: &mut Draft) -> Result<(), Error> {
        let hook = json!({ "type": "command", "bash": config.line()?, "timeoutSec": TIMEOUT_SECS });
        let events = [
            "preToolUse",
            "postToolUse",
            "postToolUseFailure",
            "sessionStart",
            "userPromptSubmitted",
            "agentStop",
            "sessionEnd",
        ];
        let hooks: Value = events.into_iter().map(|event| (event, json!([hook]))).collect();
        let file = json!({ "version": 1, "hooks": hooks });
        draft.edit(&config.dir.join(FILE.name), |_| Ok(format!("{file:#}\n")))
    }

    fn unwire(&self, config: &HostConfig, draft: &mut Draft) -> Result<(), Error> {
        draft.remove(&config.dir.join(FILE.name))
    }

    fn faults(&self, config: &HostConfig, project: &Path) -> Result<Vec<Fault>, Error> {
        let mut faults = FILE.faults(config)?;
        let borrowed = [".claude/settings.local.json", ".claude/settings.json"];
        let mut layers: Vec<_> =
            PROJECT_SETTINGS.iter().chain(&borrowed).map(|name| project.join(name)).collect();
        layers.extend(["settings.json", "config.json"].map(|name| config.dir.join(name)));
        faults.extend(switched(&layers, "/disableAllHooks", true));
        Ok(faults)
    }
}
