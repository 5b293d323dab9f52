//! `approvalctl replay`: judges the calls of past sessions, to show what approvald would have done.

mod tally;

use std::{
    cmp::Reverse,
    io::{self, IsTerminal, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result, ensure};
use approvald_sdk::{
    Error, Request, Session,
    proto::{Mode, action::Kind},
};
use approvald_transcripts::History;
use walkdir::WalkDir;

use self::tally::Tally;
use crate::{ask, ui::Ui, values::word};

/// About how many calls `setup` replays.
const RECENT_CALLS: usize = 5000;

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
    let history = read(&files, usize::MAX)?;
    ensure!(
        !history.calls.is_empty(),
        "found no shell commands or other calls; name a Claude Code or Codex transcript, or a UTF-8 \
         file with one {{\"command\": …}} on each line"
    );
    let tally = judge(ui, history, args.mode).await?;
    ui.result(&tally, || tally.text())
}

/// The replay of the person's latest sessions. `None`: there are none that can be read.
pub(crate) async fn of_recent_history(ui: &Ui) -> Result<Option<Tally>> {
    let Ok(mut files) = files(History::folders(&ui.home.user_home()?)) else { return Ok(None) };
    files.sort_by_cached_key(|file| Reverse(file.metadata().and_then(|it| it.modified()).ok()));
    match read(&files, RECENT_CALLS) {
        Ok(history) if !history.calls.is_empty() => Ok(Some(judge(ui, history, None).await?)),
        _ => Ok(None),
    }
}

/// Reads whole files, until they have given `enough` calls.
fn read(files: &[PathBuf], enough: usize) -> Result<History> {
    let mut history = History::default();
    for (done, file) in files.iter().enumerate() {
        if history.calls.len() >= enough {
            break;
        }
        progress("Reading", done, files.len());
        history.read(file).with_context(|| format!("cannot read {}", file.display()))?;
    }
    Ok(history)
}

async fn judge(ui: &Ui, history: History, mode: Option<Mode>) -> Result<Tally> {
    let asker = ui.asker().await?;
    let here = ask::directory(None)?;
    let search_path = ask::search_path();
    let mut tally = Tally::default();
    tally.unreadable_lines = history.unreadable;
    let total = history.calls.len();
    for (done, call) in history.calls.into_iter().enumerate() {
        progress("Judging", done, total);
        let Some(action) = approvald_hosts::past_action(&call) else {
            tally.unreadable_calls += 1;
            continue;
        };
        let exists = |dir: &String| Path::new(dir).is_absolute() && Path::new(dir).is_dir();
        let is_moved = call.cwd.as_ref().is_some_and(|dir| !exists(dir));
        let is_command = matches!(action, Kind::Shell(_));
        let cwd = call.cwd.filter(exists).unwrap_or_else(|| here.clone());
        let request = Request {
            can_confine: true,
            search_path: search_path.clone(),
            ..Request::new(action, cwd).in_session(Session::new(call.host.name, ""))
        };
        match asker.check(request, mode).await {
            Ok(judgement) => {
                tally.moved += usize::from(is_moved);
                tally.commands += usize::from(is_command);
                tally.count(&call.session, judgement);
            }
            Err(Error::Invalid(_)) => tally.unreadable_calls += 1,
            Err(error) => return Err(error.into()),
        }
    }
    tally.rank();
    Ok(tally)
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
