//! `approvalctl replay`: judges past commands, to show what approvald would have done.

mod tally;

use std::{
    io::{self, IsTerminal, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result, ensure};
use approvald_sdk::{
    Request,
    proto::{Action, Mode, Shell, action::Kind},
};
use approvald_transcripts::History;
use walkdir::WalkDir;

use self::tally::Tally;
use crate::{ask, ui::Ui, values::word};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Transcripts, folders of them, or JSON lines with "command" and "cwd" [default: Claude Code's
    /// and Codex's transcripts]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Judge under this mode
    #[arg(long, value_parser = word::<Mode>(), ignore_case = true)]
    mode: Option<Mode>,
}

pub(crate) async fn replay(ui: &Ui, args: Args) -> Result<ExitCode> {
    let files = files(if args.paths.is_empty() {
        History::folders(&ui.home.user_home()?)
    } else {
        args.paths
    })?;
    let mut history = History::default();
    for (done, file) in files.iter().enumerate() {
        progress("Reading", done, files.len());
        history.read(file).with_context(|| format!("cannot read {}", file.display()))?;
    }
    ensure!(
        !history.commands.is_empty(),
        "found no shell commands; name a Claude Code or Codex transcript, or a UTF-8 file with one \
         {{\"command\": …}} on each line"
    );

    let asker = ui.asker().await?;
    let here = ask::directory(None)?;
    let search_path = ask::search_path();
    let mut tally = Tally::default();
    tally.unreadable_lines = history.unreadable;
    let total = history.commands.len();
    for (done, past) in history.commands.into_iter().enumerate() {
        progress("Judging", done, total);
        let exists = |dir: &String| Path::new(dir).is_absolute() && Path::new(dir).is_dir();
        tally.moved += usize::from(past.cwd.as_ref().is_some_and(|dir| !exists(dir)));
        let shell = Shell { command: past.command, background: past.background };
        let request = Request {
            action: Some(Action { kind: Some(Kind::Shell(shell)) }),
            cwd: past.cwd.filter(exists).unwrap_or_else(|| here.clone()),
            can_confine: true,
            search_path: search_path.clone(),
            ..Request::default()
        };
        tally.count(asker.check(request, args.mode).await?);
    }
    tally.rank();
    ui.result(&tally, || tally.text())
}

/// The named files, and the `.jsonl` files below the named folders.
fn files(paths: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in paths.iter().flat_map(|path| WalkDir::new(path).sort_by_file_name()) {
        let entry = entry?;
        let wanted = entry.depth() == 0 || entry.path().extension().is_some_and(|it| it == "jsonl");
        if wanted && !entry.path().is_dir() {
            files.push(entry.into_path());
        }
    }
    Ok(files)
}

/// Draws a bar on a terminal as item `done` of `total` starts, and clears it with the last.
fn progress(label: &str, done: usize, total: usize) {
    const WIDTH: usize = 30;
    let (filled, last) = (done * WIDTH / total, done + 1 == total);
    if (last || done.is_multiple_of(total.div_ceil(100))) && io::stderr().is_terminal() {
        let bar = format!("{label} [{:<WIDTH$}] {done}/{total}", "#".repeat(filled));
        // A bar that cannot be drawn is no reason to stop.
        let _ = write!(io::stderr(), "\r\x1b[K{}", if last { "" } else { &bar });
    }
}
