//! Finds the tool calls in past transcripts, and in plain JSON lines.

use std::{
    collections::HashSet,
    fs::File,
    io::{self, BufRead, BufReader},
    path::{Path, PathBuf},
};

use approvald_base::{hosts, json::without_lone_surrogates};
use serde_json::{Value, json};

use crate::{
    format::{PastCall, optional_text},
    formats,
};

/// The calls of any number of files, of any format.
#[derive(Default)]
pub struct History {
    /// The calls, in the order in which they were read.
    pub calls: Vec<PastCall>,
    /// Lines that are not JSON, such as the last one of a transcript that is still being written.
    pub unreadable: usize,
    /// A resumed or forked session repeats the calls of the one before it.
    seen: HashSet<String>,
}

impl History {
    /// The folders in which hosts keep this user's transcripts, as far as they exist.
    pub fn folders(user_home: &Path) -> Vec<PathBuf> {
        let folders = formats::ALL.iter().flat_map(|format| {
            let settings = format.host().dir(user_home);
            format.history_dirs().iter().map(move |dir| settings.join(dir))
        });
        folders.filter(|folder| folder.is_dir()).collect()
    }

    /// Adds the calls of one file.
    pub fn read(&mut self, path: &Path) -> io::Result<()> {
        let mut cwd = None;
        for line in BufReader::new(File::open(path)?).split(b'\n') {
            let line = line?;
            let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
            let text = str::from_utf8(line).map(without_lone_surrogates).unwrap_or_default();
            match serde_json::from_str::<Value>(&text) {
                Ok(record) => self.add(&record, path, &mut cwd),
                Err(_) => self.unreadable += usize::from(!line.is_empty()),
            }
        }
        Ok(())
    }

    fn add(&mut self, record: &Value, file: &Path, cwd: &mut Option<String>) {
        let plain = record["command"].as_str().map(|command| {
            let input = json!({ "command": command });
            PastCall {
                session: record.get("session").map(Value::to_string).unwrap_or_default(),
                ..PastCall::new(&hosts::CLAUDE, "Bash", input, optional_text(&record["cwd"]))
            }
        });
        let called = formats::ALL.iter().flat_map(|format| format.calls(record, cwd));
        for mut call in plain.into_iter().chain(called) {
            if call.session.is_empty() {
                call.session = file.to_string_lossy().into();
            }
            if call.id.as_ref().is_none_or(|id| self.seen.insert(id.clone())) {
                self.calls.push(call);
            }
        }
    }
}
