//! Gemini CLI.
//!
//! No hook can skip or answer its own prompt. So where that prompt would follow anyway, it stands
//! in for the card, and the person is asked once. With `--yolo`, or headless, the card is the
//! prompt.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use approvald_base::{
    hosts::{self, Host},
    process::Process,
};
use approvald_sdk::{
    Request,
    proto::{OwnPrompt, Stage, action::Kind},
};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::{
    WAITING,
    surroundings::{has_flag, host_process, settings_dir},
};
use crate::{
    hook::{
        Adapter, BadPayload, Event, Fields, HookAction, HostSession, Reply,
        rewrite::{Confined, with_command},
        tools::{self, BOOKKEEPING},
    },
    wiring::{Draft, Error, Fault, HookFile, HostConfig, TIMEOUT_SECS, Wiring, setting, switched},
};

const HOST: &Host = &hosts::GEMINI;

const FILE: HookFile = HookFile {
    name: "settings.json",
    deciding_event: "BeforeTool",
    timeout: ("timeout", 1000),
    fails_closed_by: None,
    takes_comments: true,
    takes_bom: false,
};

/// The events that are only reported.
const REPORTS: [&str; 5] = ["AfterTool", "SessionStart", "BeforeAgent", "AfterAgent", "SessionEnd"];

/// Gemini CLI has no fail-closed switch, but takes status 2 with a message for a refusal.
const OR_REFUSE: &str =
    " || { echo 'The approvald hook failed, so this call was refused.' >&2; exit 2; }";

pub(super) struct Gemini;

fn action(payload: Fields) -> Result<Kind, BadPayload> {
    let (tool, input) = (payload.need("tool_name")?, payload.at("tool_input"));
    let mcp = payload.at("mcp_context");
    let dirs = || input.texts("dir_path");
    let mut action = match tool {
        _ if mcp.has("server_name") => {
            tools::opaque(mcp.need("server_name")?, mcp.need("tool_name")?, input)
        }
        "run_shell_command" => tools::shell(input.need("command")?, input.on("is_background")),
        "read_file" => tools::read(input.need("file_path")?),
        "read_many_files" if !input.texts("include").is_empty() => {
            let read = |glob| tools::search_below(&tools::reach("", glob), &[glob], true);
            tools::files(input.texts("include").into_iter().map(read))
        }
        "write_file" => tools::write(input.need("file_path")?, input.text("content")),
        "replace" => tools::edit(
            input.need("file_path")?,
            input.text("old_string"),
            input.text("new_string"),
        ),
        "list_directory" | "glob" => tools::list(&dirs(), input.text("pattern")),
        "grep_search" | "search_file_content" => {
            let globs = [input.texts("include"), input.texts("include_pattern")].concat();
            tools::search(&dirs(), &globs, input.on("no_ignore"))
        }
        "web_fetch" => {
            let words =
                ["url", "prompt"].into_iter().flat_map(|key| input.text(key).split_whitespace());
            let urls: Vec<_> =
                words.filter(|word| word.contains("://")).take(tools::MAX_TARGETS + 1).collect();
            if urls.len() > tools::MAX_TARGETS {
                return Err(BadPayload::TooManyTargets);
            }
            tools::fetch(&urls, input.text("prompt"))
        }
        "google_web_search" => tools::fetch(&[], input.text("query")),
        "invoke_agent"
        | "complete_task"
        | "activate_skill"
        | "ask_user"
        | "enter_plan_mode"
        | "exit_plan_mode"
        | "get_internal_docs"
        | "update_topic"
        | "write_todos"
        | "list_background_processes"
        | "read_background_output"
        | "list_mcp_resources" => BOOKKEEPING,
        _ if tool.starts_with("tracker_") => BOOKKEEPING,
        _ => tools::opaque("", tool, input),
    };
    tools::add_readings(&mut action, |path| {
        Some(path.strip_prefix('@')?.trim_start_matches('/').into())
    });
    tools::add_readings(&mut action, |path| Some(decoded(path)));
    Ok(action)
}

/// Gemini CLI reads a path as it would a file URL.
fn decoded(path: &str) -> String {
    let path = path.replace('\0', "");
    let plain = percent_decode_str(path.trim_start_matches("file://")).decode_utf8_lossy();
    match tools::without_parents(&plain) {
        Some(shorter) if plain != path => shorter,
        _ => plain.into(),
    }
}

/// Whether a person sits at its prompt. Headless, an `ask` would hang for ever.
fn will_prompt() -> bool {
    if env::var_os("CI").is_some() {
        return false;
    }
    let host = host_process().filter(Process::is_on_terminal);
    host.and_then(|host| host.args()).is_some_and(|args| {
        !has_flag(&args, &["-p", "--prompt", "-y", "--yolo"])
            && !args.iter().any(|arg| arg == "yolo" || arg == "--approval-mode=yolo")
    })
}

/// The settings files, strongest first.
fn layers(dir: &Path, project: &Path) -> [PathBuf; 4] {
    [
        "/etc/gemini-cli/settings.json".into(),
        "/Library/Application Support/GeminiCli/settings.json".into(),
        project.join(".gemini/settings.json"),
        dir.join(FILE.name),
    ]
}

/// Whether it runs its commands in a sandbox of its own. Ours cannot start in there, and that one
/// cannot stand in, because it may leave the network open.
fn has_own_sandbox(project: &str) -> bool {
    let layers = layers(&settings_dir(HOST), project.as_ref());
    env::var_os("SANDBOX").is_some_and(|name| name == "sandbox-exec")
        || layers.iter().find_map(|file| setting(file, "/security/toolSandboxing"))
            == Some(true.into())
}

/// The answer that has the launcher run in place of the command.
fn rewritten(payload: Fields, confined: &Confined) -> Value {
    let input = with_command(payload.at("tool_input"), confined.line_in_one_word());
    json!({ "hookSpecificOutput": { "hookEventName": "BeforeTool", "tool_input": input } })
}

impl Adapter for Gemini {
    fn host(&self) -> &'static Host {
        HOST
    }

    fn read(&self, payload: Fields) -> Result<Event, BadPayload> {
        let event = payload.need("hook_event_name")?;
        let session = HostSession::new(HOST.name, payload.need("session_id")?)
            .started_at(payload.text("cwd"))
            .recorded_in(payload.text("transcript_path"));
        let input = payload.at("tool_input");
        Ok(match event {
            "BeforeTool" => {
                let action = action(payload)?;
                let mut cwd = Path::new(payload.need("cwd")?).to_owned();
                let mut can_confine = true;
                if matches!(action, Kind::Shell(_)) {
                    can_confine = !has_own_sandbox(payload.text("cwd"));
                    cwd = tools::working_dir(&cwd, input.text("dir_path"));
                }
                let own_prompt = if will_prompt() { OwnPrompt::Offered } else { OwnPrompt::None };
                Event::from(Request {
                    own_prompt: own_prompt.into(),
                    hold_evidence: true,
                    can_confine,
                    ..session.request(payload.text("tool_name"), input, action, cwd)
                })
            }
            "AfterTool" => {
                let Ok(action) = action(payload) else { return Ok(Event::Nothing) };
                let response = payload.at("tool_response");
                let ran = matches!(&action, Kind::Shell(shell) if !shell.background);
                let failed = tools::number_after(response.text("llmContent"), "\nExit Code: ");
                let status = failed.or((!response.has("error")).then_some(0)).filter(|_| ran);
                session.finished(action, status)
            }
            "SessionStart" => session.reached(Stage::Started),
            "BeforeAgent" => session.reached(Stage::Prompted),
            "AfterAgent" => session.reached(Stage::TurnEnded),
            "SessionEnd" => session.reached(Stage::Ended),
            _ => Event::Nothing,
        })
    }

    fn only_reports(&self, payload: Fields) -> bool {
        payload.need("hook_event_name").is_ok_and(|event| event != FILE.deciding_event)
    }

    fn write(&self, payload: Fields, reply: &Reply) -> Option<Value> {
        let mut answer = match &reply.action {
            HookAction::Refuse { why, stop: true } => {
                json!({ "decision": "deny", "reason": why, "continue": false, "stopReason": why })
            }
            HookAction::Refuse { why, .. } => {
                json!({ "decision": "deny", "reason": reply.with_news(why) })
            }
            // The prompt does not show a hook's reason.
            HookAction::Prompt { why, confined } => {
                let mut answer = confined.as_ref().map_or(json!({}), |it| rewritten(payload, it));
                answer["decision"] = "ask".into();
                answer["systemMessage"] = reply.with_news(why).into();
                return Some(answer);
            }
            HookAction::Go { confined: Some(confined), .. } => rewritten(payload, confined),
            HookAction::Go { .. } | HookAction::Untouched => Value::Null,
        };
        if let Some(text) = reply.for_person() {
            answer["systemMessage"] = text.into();
        }
        if let Some(news) = &reply.news
            && payload.text("hook_event_name") == "AfterTool"
        {
            answer["hookSpecificOutput"] =
                json!({ "hookEventName": "AfterTool", "additionalContext": news });
        }
        answer.is_object().then_some(answer)
    }
}

impl Wiring for Gemini {
    fn wire(&self, config: &HostConfig, draft: &mut Draft) -> Result<(), Error> {
        let line = config.line()?;
        let group = |name: &str, command: &str| {
            let mut hook = json!({ "name": name, "type": "command", "command": command });
            hook["timeout"] = (TIMEOUT_SECS * 1000).into();
            json!({ "hooks": [hook] })
        };
        let mut entries = vec![("BeforeTool", group(WAITING, &format!("{line}{OR_REFUSE}")))];
        entries.extend(REPORTS.map(|event| (event, group("approvald", &line))));
        FILE.put(config, draft, &entries)
    }

    fn unwire(&self, config: &HostConfig, draft: &mut Draft) -> Result<(), Error> {
        FILE.put(config, draft, &[])
    }

    fn faults(&self, config: &HostConfig, project: &Path) -> Result<Vec<Fault>, Error> {
        let mut faults = FILE.faults(config)?;
        let layers = layers(&config.dir, project);
        faults.extend(switched(&layers, "/hooksConfig/enabled", false));
        for file in &layers {
            let disabled = setting(file, "/hooksConfig/disabled");
            let mut names = disabled.iter().filter_map(Value::as_array).flatten();
            if names.any(|name| name == WAITING) {
                faults.push(Fault::switched_off(file, "hooksConfig.disabled"));
            }
        }
        let checks = layers.iter().find_map(|file| setting(file, "/security/folderTrust/enabled"));
        if checks != Some(false.into()) && is_distrusted(&config.dir, project) {
            faults.push(Fault::new(
                "this folder is marked as untrusted, and Gemini CLI runs no hooks in such a folder",
                "run /permissions in `gemini` and trust the folder",
            ));
        }
        Ok(faults)
    }
}

/// Whether the nearest rule says not to trust `project`. With no rule, Gemini CLI asks first.
fn is_distrusted(dir: &Path, project: &Path) -> bool {
    let rules = fs::read(dir.join("trustedFolders.json")).unwrap_or_default();
    let rules: Value = serde_json::from_slice(&rules).unwrap_or_default();
    let nearest = project.ancestors().find_map(|dir| rules.get(dir.to_str()?));
    nearest.is_some_and(|rule| rule == "DO_NOT_TRUST")
}
