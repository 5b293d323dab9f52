//! Codex.
//!
//! `PreToolUse` decides every call, but cannot skip Codex's own prompt. When that prompt is due,
//! `PermissionRequest` answers it with what the person has already said.

mod review;

use std::{fs::File, os::unix::fs::FileExt, path::Path, time::Duration};

use approvald_sdk::{
    Request,
    proto::{Stage, TranscriptFormat, action::Kind},
};
use serde_json::{Value, json};

use super::{WAITING, dialect};
use crate::{
    Host,
    hook::{
        BadPayload, Event, Fields, HookAction, Reply, Run, patch,
        rewrite::{self, with_command},
        tools::{self, BOOKKEEPING},
    },
    host::Adapter,
    wiring::{Draft, Error, Fault, HookFile, HostConfig, TIMEOUT_SECS},
};

pub(crate) const HOST: Host = Host {
    name: "codex",
    title: "Codex",
    default_timeout: Duration::from_secs(600),
    settings_dir: ".codex",
    moved_by: ("CODEX_HOME", ""),
    adapter: &Codex,
};

const FILE: HookFile = HookFile {
    name: "hooks.json",
    gate: "PreToolUse",
    timeout: ("timeout", 1),
    fails_closed_by: Some("onFailure"),
    takes_comments: false,
    takes_bom: false,
};

/// Set for a command in Codex's sandbox, if that has the network off.
const IN_SANDBOX: &str = "CODEX_SANDBOX_NETWORK_DISABLED";

/// How much of the end of a transcript is searched for the call that is being made.
const TAIL_BYTES: u64 = 64 << 10;

struct Codex;

fn action(payload: Fields) -> Result<Kind, BadPayload> {
    let (tool, input) = (payload.need("tool_name")?, payload.at("tool_input"));
    // Tools of a namespace arrive with its name run into theirs.
    let plain = ["collaboration", "clock"].iter().find_map(|space| tool.strip_prefix(space));
    Ok(match plain.unwrap_or(tool).trim_start_matches('_') {
        // Its paths are another machine's, so nothing can be proved from this one's files.
        _ if payload.on("tool_target_is_remote") => tools::opaque("", tool, input),
        "Bash" => tools::shell(input.need("command")?, false),
        "apply_patch" => patch::action(input.need("command")?, input),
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
fn asks_to_escape(payload: Fields) -> Option<bool> {
    let file = File::open(payload.text("transcript_path")).ok()?;
    let length = file.metadata().ok()?.len();
    let mut tail = vec![0; length.min(TAIL_BYTES).try_into().ok()?];
    file.read_exact_at(&mut tail, length.saturating_sub(TAIL_BYTES)).ok()?;
    let tail = &tail[tail.iter().position(|&byte| byte == b'\n')?..];

    let command = payload.at("tool_input").text("command");
    for line in tail.utf8_chunks().next()?.valid().lines().rev() {
        let header = &line[..line.floor_char_boundary(200)];
        if !header.contains(r#""function_call""#) && !header.contains(r#""custom_tool_call""#) {
            continue;
        }
        let record: Value = serde_json::from_str(line).ok()?;
        let call = Fields::of(&record).at("payload");
        match call.text("name") {
            "exec" => return Some(script_escapes(call.text("input"), command)),
            "exec_command" => {
                let arguments: Value = serde_json::from_str(call.text("arguments")).ok()?;
                if arguments["cmd"] == command {
                    return Some(arguments["sandbox_permissions"] == "require_escalated");
                }
            }
            _ => {}
        }
    }
    None
}

/// The same for a script of calls. One that builds its commands is taken to escape with all of them.
fn script_escapes(script: &str, command: &str) -> bool {
    let quoted = Value::from(command).to_string();
    let escapes = |call: &str| call.contains("require_escalated");
    let mut own = script.split("exec_command(").filter(|call| call.contains(&quoted)).peekable();
    if own.peek().is_some() { own.any(escapes) } else { escapes(script) }
}

impl Adapter for Codex {
    fn read(&self, payload: Fields) -> Result<Event, BadPayload> {
        let event = payload.need("hook_event_name")?;
        let run = Run::new(HOST.name, payload.need("session_id")?)
            .recorded_in(TranscriptFormat::Codex, payload.text("transcript_path"));
        // A sub-agent's turns are not the person's.
        let main = !payload.has("agent_id");
        Ok(match event {
            "PreToolUse" | "PermissionRequest" => {
                let action = action(payload)?;
                let again = event == "PermissionRequest";
                if again && rewrite::call_behind(&action).is_some() {
                    return Ok(Event::Nothing);
                }
                let shell = matches!(action, Kind::Shell(_));
                let justification =
                    if shell { payload.at("tool_input").text("description") } else { "" };
                let escapes = || !justification.is_empty() || asks_to_escape(payload) == Some(true);
                Event::from(Request {
                    description: justification.into(),
                    unconfined: shell && escapes(),
                    host_sandbox: shell && payload.text("permission_mode") != "bypassPermissions",
                    again,
                    ..run.request(payload.text("tool_name"), action, payload.need("cwd")?)
                })
            }
            "PostToolUse" => action(payload).map_or(Event::Nothing, |it| run.finished(it, None)),
            "SessionStart" if main && payload.text("source") != "compact" => {
                run.started_at(payload.text("cwd")).reached(Stage::Started)
            }
            "UserPromptSubmit" if main => {
                run.started_at(payload.text("cwd")).reached(Stage::Prompted)
            }
            "Stop" | "Interrupt" if main => run.reached(Stage::TurnEnded),
            "SessionEnd" if main => run.reached(Stage::Ended),
            _ => Event::Nothing,
        })
    }

    /// Codex takes a bare `allow`, an `ask`, and any way of stopping the run for a failed hook.
    fn write(&self, payload: Fields, reply: &Reply) -> Option<Value> {
        let event = payload.need("hook_event_name").unwrap_or("PreToolUse");
        let prompting = event == "PermissionRequest";
        let specific = match &reply.action {
            HookAction::Refuse { why, .. } | HookAction::Prompt(why) if prompting => {
                dialect::withheld(why)
            }
            HookAction::Refuse { why, .. } | HookAction::Prompt(why) => {
                dialect::decision("deny", why)
            }
            HookAction::Go { by_person: true, confined: None } if prompting => dialect::granted(),
            HookAction::Go { confined: Some(confined), .. } if !prompting => {
                let line = if confined.needs_stand_in() {
                    confined.line_standing_in(IN_SANDBOX)
                } else {
                    confined.line()
                };
                dialect::rewritten(with_command(payload.at("tool_input"), line))
            }
            HookAction::Go { .. } | HookAction::Untouched => Value::Null,
        };
        dialect::answer(event, specific, reply)
    }

    fn wire(&self, site: &HostConfig, draft: &mut Draft) -> Result<(), Error> {
        let line = site.line()?;
        let hook = |timeout| json!({ "type": "command", "command": line, "timeout": timeout });
        let mut gate = hook(TIMEOUT_SECS);
        gate["onFailure"] = "block".into();
        gate["statusMessage"] = WAITING.into();
        let entries = [
            ("PreToolUse", gate.clone()),
            ("PermissionRequest", gate),
            ("PostToolUse", hook(TIMEOUT_SECS)),
            ("SessionStart", hook(TIMEOUT_SECS)),
            ("UserPromptSubmit", hook(TIMEOUT_SECS)),
            ("Stop", hook(TIMEOUT_SECS)),
            // Codex gives these two at most 3 s.
            ("Interrupt", hook(3)),
            ("SessionEnd", hook(3)),
        ];
        let entries = entries.map(|(event, hook)| (event, json!({ "hooks": [hook] })));
        review::rewire(site, draft, |draft| FILE.put(site, draft, &entries))
    }

    fn unwire(&self, site: &HostConfig, draft: &mut Draft) -> Result<(), Error> {
        if !FILE.is_wired(site, draft)? {
            return Ok(());
        }
        review::rewire(site, draft, |draft| FILE.put(site, draft, &[]))
    }

    fn faults(&self, site: &HostConfig, project: &Path) -> Result<Vec<Fault>, Error> {
        let faults = FILE.faults(site)?;
        if faults.is_empty() { review::faults(site, project) } else { Ok(faults) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_call_of_a_script_that_asks_to_escape_does() {
        let script = r#"await tools.exec_command({cmd: "ls"});
            await tools.exec_command({cmd: "git push", sandbox_permissions: "require_escalated"})"#;
        assert!(!script_escapes(script, "ls"));
        assert!(script_escapes(script, "git push"));
        assert!(script_escapes(script, "a command that the script built"));
    }
}
