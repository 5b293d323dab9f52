//! Programs that run hooks which they find in another host's settings: VS Code, Cursor, and Copilot
//! CLI when it starts in the home directory.
//!
//! They take Claude Code's answers, but have tools of their own. None is relied on to honour a
//! rewrite or a prompt, so what would be confined raises a card.

use approvald_sdk::{
    Request,
    proto::{Access, action::Kind},
};

use crate::hook::{
    BadPayload, Event, Fields, HostSession,
    tools::{self, BOOKKEEPING},
};

/// Whether a payload in Claude Code's shape comes from a guest.
pub(super) fn sent(payload: Fields) -> bool {
    let named = payload.has("hook_event_name") || payload.has("hookEventName");
    named && (payload.has("cursor_version") || payload.has("timestamp"))
}

pub(super) fn read(payload: Fields) -> Result<Event, BadPayload> {
    let agent = if payload.has("cursor_version") { "cursor" } else { "copilot" };
    let session =
        HostSession::new(agent, payload.need_any(&["session_id", "sessionId", "conversation_id"])?);
    let event = payload.need_any(&["hook_event_name", "hookEventName"])?;
    let (tool, input) = (payload.text("tool_name"), payload.at("tool_input"));
    Ok(match event {
        "PreToolUse" | "preToolUse" => {
            let roots = payload.texts("workspace_roots");
            let cwd = [input.text("working_directory"), payload.text("cwd")];
            let cwd = cwd.into_iter().chain(roots).find(|dir| !dir.is_empty());
            let cwd = cwd.ok_or(BadPayload::Missing("cwd"))?;
            let request =
                session.request(tool, input, action(payload.need("tool_name")?, input)?, cwd);
            // A guest may find the hook in two hosts' settings, and call both.
            Event::from(Request { can_confine: false, again: true, ..request })
        }
        "PostToolUse" | "postToolUse" => {
            action(tool, input).map_or(Event::Nothing, |action| session.finished(action, None))
        }
        _ => Event::Nothing,
    })
}

fn action(tool: &str, input: Fields) -> Result<Kind, BadPayload> {
    let path = || input.need_any(&["file_path", "filePath", "path"]);
    let text = |keys| input.need_any(keys).unwrap_or_default();
    let dirs = || [input.texts("path"), input.texts("paths")].concat();
    Ok(match tool {
        "Bash" | "Shell" | "run_in_terminal" => {
            tools::shell(input.need("command")?, input.on("isBackground"))
        }
        "Read" | "read_file" => tools::read(path()?),
        "Write" | "create_file" => tools::write(path()?, text(&["content", "file_text"])),
        "Edit" | "replace_string_in_file" => {
            tools::edit(path()?, text(&["old_str", "oldString"]), text(&["new_str", "newString"]))
        }
        "Delete" => tools::files([tools::access(Access::Delete, path()?)]),
        "Glob" | "list_dir" | "file_search" => tools::list(&dirs(), text(&["pattern", "query"])),
        "Grep" | "grep_search" => {
            let globs = [input.texts("glob"), input.texts("includePattern")].concat();
            tools::search(&dirs(), &globs, input.on("includeIgnoredFiles"))
        }
        "WebFetch" => tools::fetch(&[input.need("url")?], ""),
        "Task" | "Agent" | "manage_todo_list" => BOOKKEEPING,
        _ => tools::opaque("", tool, input),
    })
}
