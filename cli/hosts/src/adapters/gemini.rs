//! Gemini CLI.
//!
//! No hook can skip or answer its own prompt. So where that prompt would follow anyway, it stands in
//! for the card, and the person is asked once. With `--yolo`, or headless, the card is the prompt.

use std::{env, fs, path::Path, time::Duration};

use approvald_sdk::{
    Request,
    proto::{Access, OwnPrompt, Stage, TranscriptFormat, action::Kind},
};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::WAITING;
use crate::{
    Host,
    hook::{
        BadPayload, Event, Fields, HookAction, Reply, Run,
        process::Process,
        rewrite::with_command,
        tools::{self, BOOKKEEPING},
    },
    host::Adapter,
    wiring::{Draft, Error, Fault, HookFile, HostConfig, TIMEOUT_SECS, setting, switched},
};

pub(crate) const HOST: Host = Host {
    name: "gemini",
    title: "Gemini CLI",
    default_timeout: Duration::from_secs(60),
    settings_dir: ".gemini",
    moved_by: ("GEMINI_CLI_HOME", ".gemini"),
    adapter: &Gemini,
};

const FILE: HookFile = HookFile {
    name: "settings.json",
    gate: "BeforeTool",
    timeout: ("timeout", 1000),
    fails_closed_by: None,
    takes_comments: true,
    takes_bom: false,
};

/// Gemini CLI has no fail-closed switch, but takes status 2 with a message for a refusal.
const OR_REFUSE: &str =
    " || { echo 'The approvald hook failed, so this call was refused.' >&2; exit 2; }";

struct Gemini;

fn action(payload: Fields) -> Result<Kind, BadPayload> {
    let (tool, input) = (payload.need("tool_name")?, payload.at("tool_input"));
    let (mcp, dirs) = (payload.at("mcp_context"), input.texts("dir_path"));
    let mut action = match tool {
        _ if mcp.has("server_name") => {
            tools::opaque(mcp.need("server_name")?, mcp.need("tool_name")?, input)
        }
        "run_shell_command" => tools::shell(input.need("command")?, input.on("is_background")),
        "read_file" => tools::read(input.need("file_path")?),
        "read_many_files" if !input.texts("include").is_empty() => {
            let paths = input.texts("include").into_iter().map(|glob| tools::reach("", glob));
            tools::files(paths.map(|path| tools::access(Access::Search, &path)))
        }
        "write_file" => tools::write(input.need("file_path")?, input.text("content")),
        "replace" => tools::edit(
            input.need("file_path")?,
            input.text("old_string"),
            input.text("new_string"),
        ),
        "list_directory" | "glob" => tools::below(Access::List, &dirs, input.text("pattern")),
        "grep_search" | "search_file_content" => tools::below(Access::Search, &dirs, ""),
        "web_fetch" => {
            let words =
                ["url", "prompt"].into_iter().flat_map(|key| input.text(key).split_whitespace());
            let urls: Vec<_> = words.filter(|word| word.contains("://")).collect();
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
    env::var_os("CI").is_none()
        && Process::of_host().is_some_and(|host| {
            host.on_terminal
                && !host.has_flag(&["-p", "--prompt", "-y", "--yolo"])
                && !host.args.iter().any(|arg| arg == "yolo" || arg == "--approval-mode=yolo")
        })
}

impl Adapter for Gemini {
    fn read(&self, payload: Fields) -> Result<Event, BadPayload> {
        let event = payload.need("hook_event_name")?;
        let run = Run::new(HOST.name, payload.need("session_id")?)
            .started_at(payload.text("cwd"))
            .recorded_in(TranscriptFormat::Gemini, payload.text("transcript_path"));
        let input = payload.at("tool_input");
        Ok(match event {
            "BeforeTool" => {
                let action = action(payload)?;
                let mut cwd = Path::new(payload.need("cwd")?).to_owned();
                if matches!(action, Kind::Shell(_)) {
                    cwd = tools::working_dir(&cwd, input.text("dir_path"));
                }
                let own_prompt = if will_prompt() { OwnPrompt::Offered } else { OwnPrompt::None };
                Event::from(Request {
                    description: input.text("description").into(),
                    own_prompt: own_prompt.into(),
                    hold_evidence: true,
                    ..run.request(payload.text("tool_name"), action, cwd)
                })
            }
            "AfterTool" => {
                let Ok(action) = action(payload) else { return Ok(Event::Nothing) };
                let response = payload.at("tool_response");
                let ran = matches!(&action, Kind::Shell(shell) if !shell.background);
                let failed = tools::number_after(response.text("llmContent"), "\nExit Code: ");
                let status = failed.or((!response.has("error")).then_some(0)).filter(|_| ran);
                run.finished(action, status)
            }
            "SessionStart" => run.reached(Stage::Started),
            "BeforeAgent" => run.reached(Stage::Prompted),
            "AfterAgent" => run.reached(Stage::TurnEnded),
            "SessionEnd" => run.reached(Stage::Ended),
            _ => Event::Nothing,
        })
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
            HookAction::Prompt(why) => {
                return Some(json!({ "decision": "ask", "systemMessage": reply.with_news(why) }));
            }
            HookAction::Go { confined: Some(confined), .. } => {
                let input = with_command(payload.at("tool_input"), confined.line());
                json!({ "hookSpecificOutput": { "hookEventName": "BeforeTool", "tool_input": input } })
            }
            HookAction::Go { .. } | HookAction::Untouched => Value::Null,
        };
        if let Some(news) = reply.news.as_deref() {
            answer["systemMessage"] = news.into();
            if payload.text("hook_event_name") == "AfterTool" {
                answer["hookSpecificOutput"] =
                    json!({ "hookEventName": "AfterTool", "additionalContext": news });
            }
        }
        answer.is_object().then_some(answer)
    }

    fn wire(&self, site: &HostConfig, draft: &mut Draft) -> Result<(), Error> {
        let line = site.line()?;
        let group = |name: &str, command: &str| {
            let timeout = TIMEOUT_SECS * 1000;
            json!({ "hooks": [{ "name": name, "type": "command", "command": command, "timeout": timeout }] })
        };
        let reports = ["AfterTool", "SessionStart", "BeforeAgent", "AfterAgent", "SessionEnd"];
        let mut entries = vec![("BeforeTool", group(WAITING, &format!("{line}{OR_REFUSE}")))];
        entries.extend(reports.map(|event| (event, group("approvald", &line))));
        FILE.put(site, draft, &entries)
    }

    fn unwire(&self, site: &HostConfig, draft: &mut Draft) -> Result<(), Error> {
        FILE.put(site, draft, &[])
    }

    fn faults(&self, site: &HostConfig, project: &Path) -> Result<Vec<Fault>, Error> {
        let mut faults = FILE.faults(site)?;
        let layers = [
            "/etc/gemini-cli/settings.json".into(),
            "/Library/Application Support/GeminiCli/settings.json".into(),
            project.join(".gemini/settings.json"),
            site.dir.join(FILE.name),
        ];
        faults.extend(switched(&layers, "/hooksConfig/enabled", false));
        for file in &layers {
            let disabled = setting(file, "/hooksConfig/disabled");
            let mut names = disabled.iter().filter_map(Value::as_array).flatten();
            if names.any(|name| name == WAITING) {
                faults.push(Fault::switched_off(file, "hooksConfig.disabled"));
            }
        }
        let checks = layers.iter().find_map(|file| setting(file, "/security/folderTrust/enabled"));
        if checks != Some(false.into()) && is_distrusted(&site.dir, project) {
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
