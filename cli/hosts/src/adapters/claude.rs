//! Claude Code.
//!
//! In its terminal UI a call that needs the person goes on from `PreToolUse` to the native prompt,
//! and `PermissionRequest` raises the card beside it. Without that UI, `PreToolUse` holds the call.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use approvald_base::hosts::{self, Host};
use approvald_sdk::{
    Request,
    proto::{Nesting, OwnPrompt, Stage, action::Kind},
};
use serde_json::{Value, json};

use super::{WAITING, dialect, guests, surroundings::settings_dir};
use crate::{
    hook::{
        Adapter, BadPayload, Event, Fields, HookAction, HostSession, Payload, Reply,
        rewrite::{self, Confined, with_command},
        tools::{self, BOOKKEEPING},
    },
    wiring::{Draft, Error, Fault, HookFile, HostConfig, TIMEOUT_SECS, Wiring, setting, switched},
};

const HOST: &Host = &hosts::CLAUDE;

const FILE: HookFile = HookFile {
    name: "settings.json",
    deciding_event: "PreToolUse",
    timeout: ("timeout", 1),
    fails_closed_by: Some("onFailure"),
    takes_comments: false,
    takes_bom: true,
};

/// The administrator's settings.
const MANAGED_SETTINGS: &str = if cfg!(target_os = "macos") {
    "/Library/Application Support/ClaudeCode/managed-settings.json"
} else {
    "/etc/claude-code/managed-settings.json"
};

/// Tools whose whole purpose is to wait for the person.
const QUESTIONS: [&str; 2] = ["AskUserQuestion", "ExitPlanMode"];

/// Set for a command in Claude Code's own sandbox.
const IN_SANDBOX: &str = "SANDBOX_RUNTIME";

pub(super) struct Claude;

fn action(tool: &str, input: Fields) -> Result<Kind, BadPayload> {
    Ok(match tool {
        "Bash" => tools::shell(input.need("command")?, input.on("run_in_background")),
        "Monitor" if input.has("command") => tools::shell(input.need("command")?, false),
        "Read" => tools::read(input.need("file_path")?),
        "LSP" if input.has("filePath") => tools::read(input.need("filePath")?),
        "Write" => tools::write(input.need("file_path")?, input.text("content")),
        "Edit" => tools::edit(
            input.need("file_path")?,
            input.text("old_string"),
            input.text("new_string"),
        ),
        "MultiEdit" => {
            tools::edits(input.need("file_path")?, input.at("edits"), "old_string", "new_string")
        }
        "NotebookEdit" => tools::edit(input.need("notebook_path")?, "", input.text("new_source")),
        "Glob" => tools::list(&input.texts("path"), input.text("pattern")),
        "Grep" => tools::search(&input.texts("path"), &input.texts("glob"), false),
        "WebFetch" => tools::fetch(&[input.need("url")?], input.text("prompt")),
        "WebSearch" => tools::fetch(&[], input.text("query")),
        "ExitWorktree" if !input.on("discard_changes") => BOOKKEEPING,
        "Agent"
        | "Task"
        | "ListAgents"
        | "SendMessage"
        | "Workflow"
        | "Skill"
        | "ToolSearch"
        | "TodoWrite"
        | "TaskCreate"
        | "TaskGet"
        | "TaskUpdate"
        | "TaskList"
        | "TaskOutput"
        | "TaskStop"
        | "BashOutput"
        | "KillShell"
        | "AskUserQuestion"
        | "EnterPlanMode"
        | "ExitPlanMode"
        | "EnterWorktree"
        | "ReportFindings"
        | "StructuredOutput"
        | "ScheduleWakeup"
        | "CronCreate"
        | "CronDelete"
        | "CronList"
        | "ReadNotifications"
        | "PushNotification"
        | "ProposeGoal"
        | "ProposeSkills"
        | "ListMcpResourcesTool"
        | "TeamCreate"
        | "TeamDelete"
        | "WaitForMcpServers"
        | "RefreshMcpTools" => BOOKKEEPING,
        "ReadMcpResourceTool" => tools::opaque(input.text("server"), tool, input),
        _ => tools::mcp(tool, "mcp__", "__", input),
    })
}

/// Whether an `ask` would put the native prompt in front of a person. Elsewhere it is a refusal, so
/// a project that sets this variable gains nothing.
fn can_prompt(payload: Fields) -> bool {
    env::var_os("CLAUDE_CODE_SESSION_ATTENDED").is_some_and(|attended| attended == "1")
        && payload.text("permission_mode") != "dontAsk"
}

/// The settings files, strongest first.
fn layers(dir: &Path, project: &Path) -> [PathBuf; 4] {
    [
        MANAGED_SETTINGS.into(),
        project.join(".claude/settings.local.json"),
        project.join(".claude/settings.json"),
        dir.join(FILE.name),
    ]
}

/// Whether the settings turn Claude Code's own sandbox on.
fn has_own_sandbox(payload: Fields) -> bool {
    let project = env::var_os("CLAUDE_PROJECT_DIR").unwrap_or_else(|| payload.text("cwd").into());
    let layers = layers(&settings_dir(HOST), project.as_ref());
    layers.iter().find_map(|file| setting(file, "/sandbox/enabled")) == Some(true.into())
}

/// The tool's input, with the launcher in place of its command.
fn launching(payload: Fields, reply: &Reply, confined: &Confined) -> Value {
    // Ours cannot start inside its sandbox, which forbids new namespaces.
    let line = if confined.needs_stand_in() || reply.host_sandbox {
        confined.line_standing_in(IN_SANDBOX)
    } else {
        confined.line_keeping_cd()
    };
    with_command(payload.at("tool_input"), line)
}

/// The reverse: if the tool's command is a launcher, the input with the command that it launches.
fn launched(payload: Fields) -> Option<Value> {
    let input = payload.at("tool_input");
    let action = action(payload.text("tool_name"), input).ok()?;
    let Kind::Shell(shell) = rewrite::original(&action)? else { return None };
    Some(with_command(input, shell.command))
}

impl Adapter for Claude {
    fn host(&self) -> &'static Host {
        HOST
    }

    fn read(&self, payload: Fields) -> Result<Event, BadPayload> {
        if guests::sent(payload) {
            return guests::read(payload);
        }
        let (tool, input) = (payload.text("tool_name"), payload.at("tool_input"));
        let event = payload.need("hook_event_name")?;
        let session = HostSession::new(HOST.name, payload.need("session_id")?)
            .started_in("CLAUDE_PROJECT_DIR")
            .by_sub_agent(payload.text("agent_id"))
            .recorded_in(payload.text("transcript_path"));
        Ok(match event {
            "PermissionRequest" if QUESTIONS.contains(&tool) => session.reached(Stage::TurnEnded),
            "PostToolUse" if QUESTIONS.contains(&tool) => session.reached(Stage::Prompted),
            "PreToolUse" | "PermissionRequest" => {
                let action = action(payload.need("tool_name")?, input)?;
                let again = event == "PermissionRequest";
                // Only a prompt that we have asked for holds a launcher that still needs an answer.
                let is_settled = rewrite::original(&action).is_some() && !can_prompt(payload);
                if again && (action == BOOKKEEPING || is_settled) {
                    return Ok(Event::Nothing);
                }
                // The prompt is about the launcher, and the card about the command in it.
                let action = rewrite::original(&action).filter(|_| again).unwrap_or(action);
                let own_prompt = match (can_prompt(payload), again) {
                    (false, _) => OwnPrompt::None,
                    (true, false) => OwnPrompt::Offered,
                    (true, true) => OwnPrompt::Showing,
                };
                Event::from(Request {
                    unconfined: tool == "Bash" && input.on("dangerouslyDisableSandbox"),
                    host_sandbox: matches!(action, Kind::Shell(_)) && has_own_sandbox(payload),
                    // Its sandbox forbids new namespaces.
                    nesting: Nesting::Impossible.into(),
                    own_prompt: own_prompt.into(),
                    again,
                    ..session.request(tool, input, action, payload.need("cwd")?)
                })
            }
            "PostToolUse" | "PostToolUseFailure" => {
                let Ok(action) = action(tool, input) else { return Ok(Event::Nothing) };
                let error = payload.text("error").lines().next();
                let status = match error {
                    Some(line) => tools::number_after(line, "Exit code "),
                    None => (!payload.at("tool_response").has("backgroundTaskId")).then_some(0),
                };
                let duration = payload.integer("duration_ms");
                session.finished_after(action, status.filter(|_| tool == "Bash"), duration)
            }
            "SessionStart" if payload.text("source") != "compact" => {
                session.reached(Stage::Started)
            }
            "UserPromptSubmit" => session.reached(Stage::Prompted),
            // A turn that the person interrupts ends with no event until the idle notice.
            "Notification" if payload.text("notification_type") == "idle_prompt" => {
                session.reached(Stage::TurnEnded)
            }
            "Stop" | "StopFailure" => session.reached(Stage::TurnEnded),
            "SessionEnd" => session.reached(Stage::Ended),
            _ => Event::Nothing,
        })
    }

    fn only_reports(&self, payload: Fields) -> bool {
        dialect::only_reports(payload)
    }

    fn write(&self, payload: Fields, reply: &Reply) -> Option<Value> {
        let event = payload.need("hook_event_name").unwrap_or("PreToolUse");
        let prompting = event == "PermissionRequest";
        let specific = match &reply.action {
            HookAction::Untouched => Value::Null,
            HookAction::Refuse { why, stop } if prompting => {
                let mut fields = dialect::withheld(why);
                fields["decision"]["interrupt"] = (*stop).into();
                fields
            }
            HookAction::Refuse { why, .. } => dialect::decision("deny", why),
            HookAction::Prompt { .. } | HookAction::Go { by_person: false, .. } if prompting => {
                Value::Null
            }
            HookAction::Prompt { why, confined } => {
                let mut fields = dialect::decision("ask", why);
                if let Some(confined) = confined {
                    fields["updatedInput"] = launching(payload, reply, confined);
                }
                fields
            }
            // Whatever line the prompt shows, what runs is the command that was allowed.
            HookAction::Go { confined: None, .. } if prompting => match launched(payload) {
                Some(input) => {
                    json!({ "decision": { "behavior": "allow", "updatedInput": input } })
                }
                None => dialect::granted(),
            },
            HookAction::Go { confined: None, .. } => {
                dialect::decision("allow", "approvald allows this")
            }
            HookAction::Go { confined: Some(confined), .. } => {
                let input = launching(payload, reply, confined);
                if prompting {
                    json!({ "decision": { "behavior": "allow", "updatedInput": input } })
                } else {
                    dialect::rewritten(input)
                }
            }
        };
        let mut answer = dialect::answer(event, specific, reply)?;
        if let HookAction::Refuse { why, stop: true } = &reply.action {
            answer["continue"] = false.into();
            answer["stopReason"] = why.as_str().into();
        }
        Some(answer)
    }

    /// The hook is not told when the person answers the native prompt, but the session's status
    /// file shows it at once.
    fn prompt_closed(&self, since: u128) -> bool {
        let Ok(pid) = env::var("CLAUDE_PID") else { return false };
        let file = settings_dir(HOST).join(format!("sessions/{pid}.json"));
        let status = Payload::parse(fs::read_to_string(file).unwrap_or_default());
        let fields = status.fields();
        status.check().is_ok()
            && fields.text("status") != "waiting"
            && fields.integer::<u128>("statusUpdatedAt").is_some_and(|at| at > since)
    }
}

/// An entry of `permissions.allow`, if approvald can say the same.
fn allow_rule(entry: &str) -> Option<String> {
    if let Some(server) = entry.strip_prefix("mcp__") {
        let server = server.trim_end_matches("__*");
        return (!server.contains("__") && !server.contains('*')).then(|| format!("mcp:{server}"));
    }
    match entry.strip_suffix(')')?.split_once('(')? {
        ("Bash", pattern) => Some(pattern.into()),
        ("WebFetch", domain) => Some(format!("host:{}", domain.strip_prefix("domain:")?)),
        _ => None,
    }
}

impl Wiring for Claude {
    fn wire(&self, config: &HostConfig, draft: &mut Draft) -> Result<(), Error> {
        let hook = json!({ "type": "command", "command": config.line()?, "timeout": TIMEOUT_SECS });
        let mut deciding = hook.clone();
        deciding["onFailure"] = "block".into();
        deciding["statusMessage"] = WAITING.into();
        let reports = [
            "PermissionRequest",
            "PostToolUse",
            "PostToolUseFailure",
            "SessionStart",
            "UserPromptSubmit",
            "Stop",
            "StopFailure",
        ];
        let mut last = hook.clone();
        last["timeout"] = 3.into();
        let mut entries = vec![("PreToolUse", json!({ "hooks": [deciding] }))];
        entries.extend(reports.map(|event| (event, json!({ "hooks": [hook] }))));
        entries.push(("Notification", json!({ "matcher": "idle_prompt", "hooks": [hook] })));
        entries.push(("SessionEnd", json!({ "hooks": [last] })));
        FILE.put(config, draft, &entries)
    }

    fn allow_rules(&self, config: &HostConfig) -> Vec<String> {
        let listed = setting(&config.dir.join(FILE.name), "/permissions/allow").unwrap_or_default();
        listed.as_array().into_iter().flatten().filter_map(|it| allow_rule(it.as_str()?)).collect()
    }

    fn unwire(&self, config: &HostConfig, draft: &mut Draft) -> Result<(), Error> {
        FILE.put(config, draft, &[])
    }

    fn faults(&self, config: &HostConfig, project: &Path) -> Result<Vec<Fault>, Error> {
        let mut faults = FILE.faults(config)?;
        let layers = layers(&config.dir, project);
        faults.extend(switched(&layers[..1], "/allowManagedHooksOnly", true));
        faults.extend(switched(&layers, "/disableAllHooks", true));
        Ok(faults)
    }
}
