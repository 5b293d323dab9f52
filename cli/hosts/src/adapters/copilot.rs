//! GitHub Copilot CLI.
//!
//! Its payloads do not name their event, so each is known by a field of its own.

use std::{env, fs, path::Path, time::Duration};

use approvald_sdk::{
    Request,
    proto::{Access, Stage, TranscriptFormat, action::Kind},
};
use serde_json::{Value, json};

use super::{claude, dialect, guests};
use crate::{
    Host,
    hook::{
        BadPayload, Event, Fields, HookAction, Reply, Run, patch,
        process::Process,
        rewrite::with_command,
        tools::{self, BOOKKEEPING},
    },
    host::Adapter,
    wiring::{Draft, Error, Fault, HookFile, HostConfig, TIMEOUT_SECS, switched},
};

pub(crate) const HOST: Host = Host {
    name: "copilot",
    title: "Copilot CLI",
    default_timeout: Duration::from_secs(30),
    settings_dir: ".copilot",
    moved_by: ("COPILOT_HOME", ""),
    adapter: &Copilot,
};

const FILE: HookFile = HookFile {
    name: "hooks/approvald.json",
    gate: "preToolUse",
    timeout: ("timeoutSec", 1),
    fails_closed_by: None,
    takes_comments: false,
    takes_bom: false,
};

const PROJECT_SETTINGS: [&str; 2] =
    [".github/copilot/settings.local.json", ".github/copilot/settings.json"];

struct Copilot;

/// The tool's input. Older versions send an object as JSON text.
fn arguments(payload: Fields) -> Value {
    let nested = serde_json::from_str(payload.text("toolArgs")).ok().filter(Value::is_object);
    nested.unwrap_or_else(|| payload.at("toolArgs").value().clone())
}

fn action(tool: &str, input: Fields) -> Result<Kind, BadPayload> {
    let dirs = [input.texts("paths"), input.texts("path")].concat();
    Ok(match tool {
        "bash" => {
            let background = input.on("detach") || input.text("mode") == "async";
            tools::shell(input.need("command")?, background)
        }
        "view" => tools::read(input.need("path")?),
        "create" => tools::write(input.need("path")?, input.text("file_text")),
        "edit" => tools::edit(input.need("path")?, input.text("old_str"), input.text("new_str")),
        "apply_patch" => match input.value().as_str() {
            Some(patch) => patch::action(patch, input),
            None => patch::action(input.need_any(&["input", "patch"])?, input),
        },
        "glob" => tools::below(Access::List, &dirs, input.text("pattern")),
        "grep" | "rg" => tools::below(Access::Search, &dirs, ""),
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
    let own = ["settings.json", "config.json"].map(|name| HOST.dir_in_hook().join(name));
    let mut files = own.into_iter().chain(PROJECT_SETTINGS.map(|it| Path::new(&project).join(it)));
    Process::of_host().is_none_or(|host| host.has_flag(&["--deny-tool", "--deny-url"]))
        || files.any(|file| {
            fs::read_to_string(file)
                .is_ok_and(|text| text.contains("\"denied") || text.contains("\"deny\""))
        })
}

impl Adapter for Copilot {
    fn read(&self, payload: Fields) -> Result<Event, BadPayload> {
        if guests::sent(payload) {
            return guests::read(payload);
        }
        let id = payload.need("parentAgentId").or_else(|_| payload.need("sessionId"))?;
        let transcript = HOST.dir_in_hook().join("session-state").join(id).join("events.jsonl");
        let run = Run::new(HOST.name, id)
            .started_in("COPILOT_PROJECT_DIR")
            .recorded_in(TranscriptFormat::Copilot, &transcript.to_string_lossy());
        let input = arguments(payload);
        let (tool, input) = (payload.text("toolName"), Fields::of(&input));
        let known_by = [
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
        Ok(match known_by.into_iter().find(|field| payload.has(field)) {
            Some("toolName") | None => Event::from(Request {
                description: input.text("description").into(),
                ..run.request(tool, action(payload.need("toolName")?, input)?, payload.need("cwd")?)
            }),
            Some("toolResult" | "error") => {
                let output = payload.at("toolResult").text("textResultForLlm");
                let status =
                    tools::number_after(output, " with exit code ").filter(|_| tool == "bash");
                action(tool, input).map_or(Event::Nothing, |action| run.finished(action, status))
            }
            Some("source") => run.reached(if payload.has("initialPrompt") {
                Stage::Prompted
            } else {
                Stage::Started
            }),
            Some("prompt") => run.reached(Stage::Prompted),
            Some("stopReason") => run.reached(Stage::TurnEnded),
            Some("reason") => run.reached(Stage::Ended),
            Some(_) => Event::Nothing,
        })
    }

    fn write(&self, payload: Fields, reply: &Reply) -> Option<Value> {
        if guests::sent(payload) {
            return claude::HOST.adapter.write(payload, reply);
        }
        let mut answer = match &reply.action {
            HookAction::Refuse { why, .. } | HookAction::Prompt(why) => {
                return Some(dialect::decision("deny", &reply.with_news(why)));
            }
            HookAction::Go { .. } if !may_deny(payload) => json!({ "permissionDecision": "allow" }),
            HookAction::Go { .. } | HookAction::Untouched => Value::Null,
        };
        if let HookAction::Go { confined: Some(confined), .. } = &reply.action {
            answer["modifiedArgs"] = with_command(Fields::of(&arguments(payload)), confined.line());
        }
        if let Some(text) = reply.for_agent() {
            answer["additionalContext"] = text.into();
        }
        answer.is_object().then_some(answer)
    }

    fn wire(&self, site: &HostConfig, draft: &mut Draft) -> Result<(), Error> {
        let hook = json!({ "type": "command", "bash": site.line()?, "timeoutSec": TIMEOUT_SECS });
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
        draft.edit(&site.dir.join(FILE.name), |_| Ok(format!("{file:#}\n")))
    }

    fn unwire(&self, site: &HostConfig, draft: &mut Draft) -> Result<(), Error> {
        draft.remove(&site.dir.join(FILE.name))
    }

    fn faults(&self, site: &HostConfig, project: &Path) -> Result<Vec<Fault>, Error> {
        let mut faults = FILE.faults(site)?;
        let borrowed = [".claude/settings.local.json", ".claude/settings.json"];
        let mut layers: Vec<_> =
            PROJECT_SETTINGS.iter().chain(&borrowed).map(|name| project.join(name)).collect();
        layers.extend(["settings.json", "config.json"].map(|name| site.dir.join(name)));
        faults.extend(switched(&layers, "/disableAllHooks", true));
        Ok(faults)
    }
}
