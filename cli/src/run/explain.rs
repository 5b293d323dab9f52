//! Tells whoever reads a command's output what got in its way, and what to do about it.

use std::{
    env,
    path::{Path, PathBuf},
    time::Duration,
};

use approvald_base::text::{self, escape};
use approvald_sandbox::{Block, Obstacles};
use approvald_sdk::{
    Home,
    proto::{RunReport, SetAside},
};
use approvald_terminal::{Ending, Wait};

use crate::ui;

/// A longer command is not repeated.
const MAX_REPEATED: usize = 200;
const MAX_NAMES: usize = 4;

pub(super) fn interruption(ending: Ending, limit: Duration) {
    let Some(wait) = ending.interrupted else { return };
    let advice = match wait {
        Wait::Pager => "Pipe its output to cat, or turn its pager off",
        Wait::Password | Wait::Input => "Run it so that it does not prompt",
    };
    ui::note(format_args!(
        "\napprovalctl: interrupted the command after {} of waiting for {wait}. {advice}, or raise \
         input_wait_timeout_secs.",
        text::duration(limit.as_secs())
    ));
}

fn say(sentence: String) {
    ui::note(format_args!("approvald: {}", escape(&sentence)));
}

fn relative(path: &Path, cwd: &Path) -> String {
    path.strip_prefix(cwd).unwrap_or(path).display().to_string()
}

/// Says what the daemon found when it cleaned up.
pub(super) fn clean_up(report: &RunReport, cwd: &Path) {
    for SetAside { path, moved_to, error } in &report.set_aside {
        let fate = if error.is_empty() {
            let aside = relative(moved_to.as_ref(), cwd);
            format!("It was moved to {aside}; tell the user, who can move it back")
        } else {
            format!("It could not be moved aside ({error}); tell the user now")
        };
        say(format!(
            "{} appeared, which configures programs outside the sandbox. {fate}.",
            relative(path.as_ref(), cwd)
        ));
    }
    if !report.not_recorded.is_empty() {
        say(format!("What the command changed was not recorded: {}", report.not_recorded));
    }
}

/// Says nothing of a command that passed and met no block.
pub(super) fn obstacles(run: &Obstacles, ending: Ending, cwd: &Path, way_out: impl Fn() -> String) {
    let name = |path: &PathBuf| relative(path, cwd);
    // The person has stopped it, or its reader has had enough.
    let failed = !matches!(ending.status, 0 | 130 | 141);
    if !failed && run.blocks.is_empty() {
        return;
    }
    for block in &run.blocks {
        say(match block {
            Block::Network => "The sandbox blocked the network.".into(),
            Block::Loopback => "A loopback connection was refused: servers outside the sandbox cannot be reached.".into(),
            Block::Write => "The sandbox blocked a write outside the workspace, or to .git or another protected file.".into(),
            Block::Removal => "The sandbox blocked removing or moving a protected file.".into(),
            Block::Hidden(path) => format!("The sandbox hides {}.", path.display()),
        });
    }
    let touched_files =
        run.blocks.iter().any(|block| matches!(block, Block::Write | Block::Removal));
    for (applies, what, names) in [
        (
            touched_files,
            "Read-only there, because undo cannot save them",
            run.unsaved_files.iter().map(name).collect(),
        ),
        (failed, "Secret files are empty there", run.secret_files.iter().map(name).collect()),
        (failed, "Secret variables are unset there", run.withheld_variables.clone()),
    ] {
        if applies && !names.is_empty() {
            say(format!("{what}: {}.", some_of(&names)));
        }
    }
    say(format!(
        "This ran in a sandbox, with no network or secrets. That may have been in its way. {}",
        way_out()
    ));
}

fn some_of(names: &[String]) -> String {
    match names.split_at_checked(MAX_NAMES) {
        Some((shown, rest)) if !rest.is_empty() => {
            format!("{} and {} more", shown.join(", "), rest.len())
        }
        _ => names.join(", "),
    }
}

/// The sentence that says how to ask for a run outside the sandbox.
pub(super) fn way_out(home: &Home, command: Option<&str>) -> String {
    if approvald_sandbox::is_cut_off() {
        return "Running the same command with escalated permissions asks the user.".into();
    }
    let own = env::current_exe().unwrap_or_default();
    let is_own = |dir: PathBuf| dir.join("approvalctl").canonicalize().is_ok_and(|it| it == own);
    let on_path = env::split_paths(&env::var_os("PATH").unwrap_or_default()).any(is_own);
    let mut words = vec![if on_path { "approvalctl".into() } else { own.into_os_string() }];
    words.extend(["run".into(), "--unconfined".into()]);
    if !Home::from_env().is_ok_and(|default| default.state_dir() == home.state_dir()) {
        words.extend(home.flags());
    }
    let command = command.filter(|it| it.len() <= MAX_REPEATED && escape(it) == *it);
    words.extend(["--".into(), command.unwrap_or("THE COMMAND").into()]);
    let words: Vec<_> = words.iter().map(|word| word.to_string_lossy()).collect();
    let line = shlex::try_join(words.iter().map(|word| &**word)).unwrap_or_default();
    format!("`{line}` asks the user to run it outside.")
}
