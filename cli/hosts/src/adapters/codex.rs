//! Codex.
//!
//! `PreToolUse` decides every call, but cannot skip Codex's own prompt. When that prompt is due,
//! `PermissionRequest` answers it with what the person has already said.

mod review;
mod rules;

use std::{
    env,
    path::{Path, PathBuf},
};

use approvald_base::hosts::{self, Host};
use approvald_sdk::{
    Request,
    proto::{Nesting, Stage, action::Kind},
};
use serde_json::{Value, json};

use super::{WAITING, dialect};
use crate::{
    hook::{
        Adapter, BadPayload, Event, Fields, HookAction, HostSession, Reply, patch,
        rewrite::{self, with_command},
        tools::{self, BOOKKEEPING},
    },
    wiring::{Draft, Error, Fault, HookFile, HostConfig, TIMEOUT_SECS, Wiring},
};

const HOST: &Host = &hosts::CODEX;

const FILE: HookFile = HookFile {
    name: "hooks.json",
    deciding_event: "PreToolUse",
    timeout: ("timeout", 1),
    fails_closed_by: Some("onFailure"),
    takes_comments: false,
    takes_bom: false,
};

/// Set for a command in Codex's sandbox, if that has the network off.
const IN_SANDBOX: &str = "CODEX_SANDBOX_NETWORK_DISABLED";

pub(super) struct Codex;

fn action(payload: Fields) -> Result<Kind, BadPayload> {
    let (tool, input) = (payload.need("tool_name")?, payload.at("tool_input"));
    // Tools of a namespace arrive with its name run into theirs.
    let plain = ["collaboration", "clock"].iter().find_map(|space| tool.strip_prefix(space));
    Ok(match plain.unwrap_or(tool).trim_start_matches('_') {
        // Its paths are another machine's, so nothing can be proved from this one's files.
        _ if payload.on("tool_target_is_remote") => tools::opaque("", tool, input),
        "Bash" => tools::shell(input.need("command")?, false),
        "apply_patch" => patch::action(input.need("command")?, input)?,
        "view_image" => tools::read(input.need("path")?),
        "spawn_agent"
        | "wait_agent"
        | "send_message"
        | "send_input"
        | "followup_task"
        | "interrupt_agent"
        | "resume_agent"
        | "close_agent"
        | "list_agents"
        | "list_agent_models"
        | "update_plan"
        | "request_user_input"
        | "request_user_input_async"
        | "send_message_to_user_async"
        | "sleep"
        | "wait"
        | "curr_time"
        | "tool_search"
        | "get_goal"
        | "create_goal"
        | "update_goal"
        | "list_mcp_resources"
        | "list_mcp_resource_templates" => BOOKKEEPING,
        "read_mcp_resource" => tools::opaque(input.text("server"), tool, input),
        _ => tools::mcp(tool, "mcp__", "__", input),
    })
}

/// Whether the model asked to run this command outside Codex's sandbox. `PreToolUse` is not told,
/// but the model's call is in the transcript by then. A miss costs a second card or Codex's own
/// prompt, and a false hit costs one card.
fn asks_to_escape(payload: Fields) -> bool {
    let transcript = Path::new(payload.text("transcript_path"));
    approvald_transcripts::codex_asks_to_escape(
        transcript,
        payload.at("tool_input").text("command"),
    )
}

fn settings_dir() -> PathBuf {
    HOST.dir(&env::home_dir().unwrap_or_default())
}

/// Whether the launcher can go without a copy of the command, which Codex's own rules would need.
fn needs_no_copy(payload: Fields) -> bool {
    let command = payload.at("tool_input").text("command");
    !rules::may_restrict(&settings_dir(), Path::new(payload.text("cwd")), command)
}

/// Where Codex would start the launcher. Our rule matches it only when it stands alone.
fn nesting(payload: Fields) -> Nesting {
    if rules::is_added(&settings_dir()) && needs_no_copy(payload) {
        Nesting::LetOut
    } else {
        Nesting::Inside
    }
}

impl Adapter for Codex {
    fn host(&self) -> &'static Host {
        HOST
    }

    fn read(&self, payload: Fields) -> Result<Event, BadPayload> {
        let event = payload.need("hook_event_name")?;
        let session = HostSession::new(HOST.name, payload.need("session_id")?)
            .by_sub_agent(payload.text("agent_id"))
            .recorded_in(payload.text("transcript_path"));
        // A sub-agent's turns are not the person's.
        let main = !payload.has("agent_id");
        Ok(match event {
            "PreToolUse" | "PermissionRequest" => {
                let action = action(payload)?;
                let again = event == "PermissionRequest";
                if again && rewrite::original(&action).is_some() {
                    return Ok(Event::Nothing);
                }
                let shell = matches!(action, Kind::Shell(_));
                let input = payload.at("tool_input");
                let justification = if shell { input.text("description") } else { "" };
                let escapes = || !justification.is_empty() || asks_to_escape(payload);
                let host_sandbox = shell && payload.text("permission_mode") != "bypassPermissions";
                Event::from(Request {
                    description: justification.into(),
                    unconfined: shell && escapes(),
                    host_sandbox,
                    nesting: if host_sandbox { nesting(payload) } else { Nesting::Inside }.into(),
                    again,
                    ..session.request(
                        payload.text("tool_name"),
                        input,
                        action,
                        payload.need("cwd")?,
                    )
                })
            }
            "PostToolUse" => {
                action(payload).map_or(Event::Nothing, |it| session.finished(it, None))
            }
            "SessionStart" if main && payload.text("source") != "compact" => {
                session.started_at(payload.text("cwd")).reached(Stage::Started)
            }
            "UserPromptSubmit" if main => {
                session.started_at(payload.text("cwd")).reached(Stage::Prompted)
            }
            "Stop" | "Interrupt" if main => session.reached(Stage::TurnEnded),
            "SessionEnd" if main => session.reached(Stage::Ended),
            _ => Event::Nothing,
        })
    }

    fn only_reports(&self, payload: Fields) -> bool {
        dialect::only_reports(payload)
    }

    /// Codex takes a bare `allow`, an `ask`, and any way of stopping the run for a failed hook.
    fn write(&self, payload: Fields, reply: &Reply) -> Option<Value> {
        let event = payload.need("hook_event_name").unwrap_or("PreToolUse");
        let prompting = event == "PermissionRequest";
        let specific = match &reply.action {
            HookAction::Refuse { why, .. } | HookAction::Prompt { why, .. } if prompting => {
                dialect::withheld(why)
            }
            HookAction::Refuse { why, .. } | HookAction::Prompt { why, .. } => {
                dialect::decision("deny", why)
            }
            HookAction::Go { by_person: true, confined: None } if prompting => dialect::granted(),
            HookAction::Go { confined: Some(confined), .. } if !prompting => {
                let line = if confined.needs_stand_in() {
                    confined.line_standing_in(IN_SANDBOX)
                } else if needs_no_copy(payload) {
                    confined.launcher_alone()
                } else {
                    confined.line()
                };
                dialect::rewritten(with_command(payload.at("tool_input"), line))
            }
            HookAction::Go { .. } | HookAction::Untouched => Value::Null,
        };
        dialect::answer(event, specific, reply)
    }
}

impl Wiring for Codex {
    fn wire(&self, config: &HostConfig, draft: &mut Draft) -> Result<(), Error> {
        let line = config.line()?;
        let hook = |timeout| json!({ "type": "command", "command": line, "timeout": timeout });
        let mut deciding = hook(TIMEOUT_SECS);
        deciding["onFailure"] = "block".into();
        deciding["statusMessage"] = WAITING.into();
        let entries = [
            ("PreToolUse", deciding.clone()),
            ("PermissionRequest", deciding),
            ("PostToolUse", hook(TIMEOUT_SECS)),
            ("SessionStart", hook(TIMEOUT_SECS)),
            ("UserPromptSubmit", hook(TIMEOUT_SECS)),
            ("Stop", hook(TIMEOUT_SECS)),
            // Codex gives these two at most 3 s.
            ("Interrupt", hook(3)),
            ("SessionEnd", hook(3)),
        ];
        let entries = entries.map(|(event, hook)| (event, json!({ "hooks": [hook] })));
        rules::add(config, draft)?;
        review::rewire(config, draft, |draft| FILE.put(config, draft, &entries))
    }

    fn allow_rules(&self, config: &HostConfig) -> Vec<String> {
        rules::allowed(&config.dir)
    }

    fn unwire(&self, config: &HostConfig, draft: &mut Draft) -> Result<(), Error> {
        rules::remove(config, draft)?;
        if !FILE.is_wired(config, draft)? {
            return Ok(());
        }
        review::rewire(config, draft, |draft| FILE.put(config, draft, &[]))
    }

    fn faults(&self, config: &HostConfig, project: &Path) -> Result<Vec<Fault>, Error> {
        let mut faults = FILE.faults(config)?;
        if faults.is_empty() {
            faults = review::faults(config, project)?;
            faults.extend(rules::faults(config)?);
        }
        Ok(faults)
    }
}
