//! What the agent's requests would do.

use std::path::{Path, PathBuf};

use approvald_sdk::{
    Request,
    proto::{Access, Bookkeeping, Fetch, FileAccess, Files, ToolCall, action::Kind},
};
use serde_json::Value;

use crate::message::{items, text};

/// `fs/read_text_file` and `fs/write_text_file`.
pub(crate) fn file(how: Access, params: &Value, cwd: &Path) -> Option<Request> {
    let file = access(how, params["path"].as_str()?, cwd);
    let file = FileAccess { new_text: text(&params["content"]).into(), ..file };
    let variant = format!("{} {}", params["line"], params["limit"]);
    Some(Request { variant, ..Request::new(Kind::Files(Files { accesses: vec![file] }), cwd) })
}

/// The command of `terminal/create`, without its variables. Agents send either a program with
/// arguments or a whole shell line.
pub(crate) fn command(params: &Value) -> Option<String> {
    let (program, args) = match &params["command"] {
        Value::Array(argv) => (argv.first()?.as_str()?, &argv[1..]),
        program => (program.as_str()?, params["args"].as_array().map_or(&[][..], Vec::as_slice)),
    };
    let args = args.iter().map(Value::as_str).collect::<Option<Vec<_>>>()?;
    if args.is_empty() {
        return Some(program.into());
    }
    shlex::try_join([program].into_iter().chain(args)).ok()
}

/// `terminal/create`.
pub(crate) fn terminal(params: &Value, cwd: &Path) -> Option<Request> {
    let mut line = command(params)?;
    let variables = items(&params["env"])
        .map(|variable| {
            Some(format!("{}={}", variable["name"].as_str()?, text(&variable["value"])))
        })
        .collect::<Option<Vec<_>>>()?;
    if !variables.is_empty() {
        let words = variables.iter().map(String::as_str).chain(["bash", "-c", &line]);
        line = format!("env {}", shlex::try_join(words).ok()?);
    }
    Some(Request { can_confine: true, ..Request::shell(line, within(cwd, text(&params["cwd"]))) })
}

/// A permission request for `call`, which holds all that the agent has said of it. What cannot be
/// made out is an unknown tool, and asks.
pub(crate) fn permission(call: &Value, agent: &str, cwd: &Path) -> Request {
    let input = &call["rawInput"];
    let files = |how| {
        let diffs = items(&call["content"]).filter(|content| content["type"] == "diff");
        let mut accesses: Vec<_> = diffs
            .map(|diff| FileAccess {
                old_text: text(&diff["oldText"]).into(),
                new_text: text(&diff["newText"]).into(),
                ..access(Access::Edit, text(&diff["path"]), cwd)
            })
            .collect();
        let named = ["path", "file_path", "filePath"].map(|key| &input[key]);
        let paths = items(&call["locations"]).map(|place| &place["path"]).chain(named);
        for other in paths.filter_map(Value::as_str).map(|path| access(how, path, cwd)) {
            if accesses.iter().all(|known| known.path != other.path) {
                accesses.push(other);
            }
        }
        if accesses.is_empty() {
            return None;
        }
        if how == Access::Search {
            let globs = ["glob", "include", "include_pattern"].map(|key| input[key].as_str());
            for searched in &mut accesses {
                searched.globs = globs.into_iter().flatten().map(String::from).collect();
                searched.includes_ignored = input["no_ignore"] == true;
            }
        }
        Some(Request::new(Kind::Files(Files { accesses }), cwd))
    };
    // An agent that sends no input names its pattern or its lines in the title.
    let with_variant =
        |request| Request { variant: format!("{} {input}", call["title"]), ..request };
    let known = match text(&call["kind"]) {
        "execute" if agent == "gemini-cli" && input.is_null() => gemini_command(call, cwd),
        "execute" => command(input).map(|line| {
            let dir = ["workdir", "cwd"].into_iter().find_map(|key| input[key].as_str());
            Request::shell(line, within(cwd, dir.unwrap_or_default()))
        }),
        "read" => files(Access::Read).map(with_variant),
        "search" => files(Access::Search).map(with_variant),
        "edit" | "move" => files(Access::Write),
        "delete" => files(Access::Delete),
        "fetch" => {
            let urls = input["url"].as_str().map(String::from).into_iter().collect();
            Some(Request::new(Kind::Fetch(Fetch { urls, query: text(&call["title"]).into() }), cwd))
        }
        "think" => Some(Request::new(Kind::Bookkeeping(Bookkeeping {}), cwd)),
        _ => None,
    };
    known.unwrap_or_else(|| {
        let mcp = &call["_meta"]["gemini-cli"]["mcp"];
        let names = [&mcp["tool_name"], &call["name"], &call["title"]];
        let tool = ToolCall {
            server: text(&mcp["server_name"]).into(),
            name: names.into_iter().find_map(Value::as_str).unwrap_or("unnamed").into(),
            input_json: if input.is_null() { call } else { input }.to_string(),
        };
        Request::new(Kind::Tool(tool), cwd)
    })
}

/// Gemini CLI sends no input. The title is the command, and a note starts with its directory.
fn gemini_command(call: &Value, cwd: &Path) -> Option<Request> {
    let note = call["content"][0]["content"]["text"].as_str()?;
    let dir = match note.strip_prefix("[in ") {
        Some(rest) => rest.split_once(']').filter(|(_, rest)| !rest.contains(']'))?.0,
        None if note.starts_with("[current working directory ") => "",
        None => return None,
    };
    Some(Request::shell(call["title"].as_str()?, within(cwd, dir)))
}

fn access(how: Access, path: &str, cwd: &Path) -> FileAccess {
    let path = within(cwd, path).to_string_lossy().into_owned();
    FileAccess { path, access: how.into(), ..FileAccess::default() }
}

fn within(cwd: &Path, path: &str) -> PathBuf {
    cwd.join(path).components().collect()
}

/// Whether the person, in allowing `allowed`, has allowed `request`.
pub(crate) fn covers(allowed: &Request, request: &Request) -> bool {
    match (allowed.kind(), request.kind()) {
        (Some(Kind::Files(allowed)), Some(Kind::Files(asked))) => {
            asked.accesses.iter().all(|asked| {
                allowed.accesses.iter().any(|allowed| {
                    let writes = matches!(allowed.access(), Access::Write | Access::Edit);
                    allowed.path == asked.path
                        && (allowed.access == asked.access
                            || writes && asked.access() != Access::Delete)
                })
            })
        }
        (Some(Kind::Shell(_)), _) => allowed.action == request.action && allowed.cwd == request.cwd,
        _ => false,
    }
}
