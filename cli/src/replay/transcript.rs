//! Finds the shell commands in Claude Code's and Codex's transcripts, and in plain JSON lines.

use std::{
    collections::HashSet,
    fs::File,
    io::{self, BufRead, BufReader},
    path::Path,
};

use serde_json::Value;

/// One command that an agent ran.
pub(super) struct Past {
    pub(super) command: String,
    /// Where it ran, if the file says.
    pub(super) cwd: Option<String>,
    pub(super) background: bool,
}

/// The commands of any number of files.
#[derive(Default)]
pub(super) struct History {
    pub(super) commands: Vec<Past>,
    /// Lines that are not JSON, such as the last one of a transcript that is still being written.
    pub(super) unreadable: usize,
    /// A resumed or forked session repeats the calls of the one before it.
    seen: HashSet<String>,
}

impl History {
    pub(super) fn read(&mut self, path: &Path) -> io::Result<()> {
        let mut cwd = None;
        for line in BufReader::new(File::open(path)?).split(b'\n') {
            let line = line?;
            let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
            match serde_json::from_slice::<Value>(line) {
                Ok(record) => self.take(&record, &mut cwd),
                Err(_) => self.unreadable += usize::from(!line.is_empty()),
            }
        }
        Ok(())
    }

    /// `session_dir` is the directory that a Codex transcript last named.
    fn take(&mut self, record: &Value, session_dir: &mut Option<String>) {
        let text = |value: &Value| value.as_str().map(str::to_owned);
        let payload = &record["payload"];
        *session_dir = text(&payload["cwd"]).or(session_dir.take());
        self.add(&Value::Null, text(&record["command"]), text(&record["cwd"]), false);

        let blocks = record["message"]["content"].as_array().into_iter().flatten();
        for call in blocks.filter(|block| block["type"] == "tool_use" && block["name"] == "Bash") {
            let background = call["input"]["run_in_background"] == true;
            self.add(
                &call["id"],
                text(&call["input"]["command"]),
                text(&record["cwd"]),
                background,
            );
        }

        let input = match payload["name"].as_str() {
            Some("exec_command" | "shell" | "shell_command") => {
                payload["arguments"].as_str().and_then(|json| serde_json::from_str(json).ok())
            }
            _ => (payload["type"] == "local_shell_call").then(|| payload["action"].clone()),
        };
        if let Some(input) = input {
            let words =
                input["command"].as_array().map(|words| words.iter().filter_map(Value::as_str));
            let argv = words.and_then(|words| shlex::try_join(words).ok());
            let command = text(&input["cmd"]).or(text(&input["command"])).or(argv);
            let dir = Path::new(session_dir.as_deref().unwrap_or_default());
            let cwd = input["workdir"].as_str().map(|it| dir.join(it).to_string_lossy().into());
            self.add(&payload["call_id"], command, cwd.or(session_dir.clone()), false);
        }
    }

    fn add(&mut self, id: &Value, command: Option<String>, cwd: Option<String>, background: bool) {
        if let Some(command) = command
            && id.as_str().is_none_or(|id| self.seen.insert(id.to_owned()))
        {
            self.commands.push(Past { command, cwd, background });
        }
    }
}
