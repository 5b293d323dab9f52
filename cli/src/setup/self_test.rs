//! `approvalctl doctor --self-test`: tries the promises of the sandbox and its gates on this machine.
//!
//! It has a home, a project and a daemon of its own, and answers its own cards.

mod promises;
mod scratch;

use std::{fs, process::ExitCode};

use anyhow::Result;
use approvald_base::text::escape;
use serde::Serialize;
use serde_json::json;

use self::{promises::PROMISES, scratch::Scratch};
use crate::ui::Ui;

/// How one promise fared.
#[derive(Clone, Copy, Eq, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum State {
    Holds,
    /// This system lacks the gate, and nothing got through.
    Missing,
    Broken,
}

#[derive(Serialize)]
struct Line {
    promise: &'static str,
    state: State,
    /// What the command printed, unless the promise holds.
    output: String,
}

pub(super) async fn run(ui: &Ui) -> Result<ExitCode> {
    let scratch = Scratch::start(&ui.home).await?;
    let tried = try_all(&scratch).await;
    scratch.stop().await?;
    let (sandbox, lines) = tried?;

    let ok = !lines.is_empty() && lines.iter().all(|line| line.state != State::Broken);
    let (version, system) = (env!("CARGO_PKG_VERSION"), system());
    let value = json!({ "ok": ok, "version": version, "system": system, "sandbox": sandbox, "promises": lines });
    ui.result(&value, || {
        let end = match (ok, lines.is_empty()) {
            (true, _) => "Nothing is broken.",
            (false, true) => "No sandbox works here, so whatever would be confined asks.",
            (false, false) => {
                "Please report this. Meanwhile, `approvalctl sandbox off` makes unknown code ask."
            }
        };
        let lines: String = lines.iter().map(describe).collect();
        format!("approvald {version} on {system}\nSandbox: {}\n\n{lines}\n{end}", escape(&sandbox))
    })?;
    Ok(if ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// What the probe says, and the outcome of each promise. None is tried where no sandbox works.
async fn try_all(scratch: &Scratch) -> Result<(String, Vec<Line>)> {
    let sandbox = scratch.answerer.status().await?.sandbox.unwrap_or_default();
    let mut lines = Vec::new();
    for promise in PROMISES.iter().filter(|_| sandbox.available) {
        let run = scratch.run(promise.script, promise.allows).await?;
        let state = (promise.judge)(scratch, &run);
        let output = if state == State::Holds { String::new() } else { run.output };
        lines.push(Line { promise: promise.words, state, output });
    }
    Ok((sandbox.detail, lines))
}

fn describe(line: &Line) -> String {
    let state = match line.state {
        State::Holds => "ok",
        State::Missing => "missing",
        State::Broken => "BROKEN",
    };
    let output: String =
        line.output.lines().map(|it| format!("{:10}{}\n", "", escape(it))).collect();
    format!("{state:<8}{}\n{output}", line.promise)
}

/// The system, without the machine's or the person's name.
fn system() -> String {
    let kernel = rustix::system::uname();
    let words =
        [kernel.sysname(), kernel.release(), kernel.machine()].map(|it| it.to_string_lossy());
    let release = fs::read_to_string("/etc/os-release").unwrap_or_default();
    let name = release.lines().find_map(|line| line.strip_prefix("PRETTY_NAME="));
    words.join(" ") + &name.map(|name| format!(", {}", name.trim_matches('"'))).unwrap_or_default()
}
