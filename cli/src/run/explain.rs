//! Tells whoever reads a command's output what got in its way, and what to do about it.

use std::{
    env,
    path::{Path, PathBuf},
    time::Duration,
};

use approvald_base::text::{self, escape};
use approvald_sandbox::{
    Block, Findings, LeftRunning, Obstacles, SandboxSpec, quarantine::Quarantined,
};
use approvald_sdk::{
    Home,
    proto::{RunReport, SetAside},
};
use approvald_terminal::{Ending, Wait};

use super::gates;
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

/// Says that a command has ended, and has left something running.
pub(super) fn job(left: &LeftRunning, spec: &SandboxSpec) {
    left.refusals.iter().for_each(|refusal| say(gates::note(refusal)));
    say(format!(
        "What this left running goes on in the sandbox as job {0}, until the session ends or \
         `approvalctl jobs stop {0}` is run. Output that is not redirected to a file is dropped.",
        spec.run
    ));
}

/// Says what the daemon found when it cleaned up.
pub(super) fn clean_up(report: &RunReport, cwd: &Path) {
    for SetAside { path, moved_to, error } in &report.set_aside {
        let moved_to = if error.is_empty() { Ok(Path::new(moved_to)) } else { Err(error.clone()) };
        set_aside(path.as_ref(), moved_to, cwd);
    }
    if !report.not_recorded.is_empty() {
        say(format!("What the command changed was not recorded: {}", report.not_recorded));
    }
}

fn set_aside(path: &Path, moved_to: Result<&Path, String>, cwd: &Path) {
    let fate = match moved_to {
        Ok(aside) => {
            format!("It was moved to {}; tell the user, who can move it back", relative(aside, cwd))
        }
        Err(cause) => format!("It could not be moved aside ({cause}); tell the user now"),
    };
    let name = relative(path, cwd);
    say(format!("{name} appeared, which configures programs outside the sandbox. {fate}."));
}

/// Says nothing of a command that was refused nothing.
pub(super) fn obstacles(
    met: &Obstacles,
    ending: Ending,
    spec: &SandboxSpec,
    way_out: impl Fn() -> String,
) {
    let names = |paths: &[PathBuf]| -> Vec<String> {
        paths.iter().map(|path| relative(path, &spec.cwd)).collect()
    };
    guarding(&met.findings, &spec.cwd);
    met.refusals.iter().for_each(|refusal| say(gates::note(refusal)));
    met.network_problems.iter().cloned().for_each(say);
    if spec.only_searches && !met.secret_files.is_empty() {
        say(format!("Secret files were left out: {}.", some_of(&names(&met.secret_files))));
    }
    let failed = match ending.status {
        // The person has stopped it, or its reader has had enough.
        0 | 130 | 141 => false,
        // A search that finds nothing.
        1 => !spec.only_searches,
        _ => true,
    };
    // Where there are gates, whatever the command has missed has a note of its own.
    let may_have_missed = failed && !spec.holds_calls();
    if !may_have_missed && met.blocks.is_empty() {
        return;
    }
    for block in &met.blocks {
        say(describe(block, spec));
    }
    let has_block = |wanted: fn(&Block) -> bool| met.blocks.iter().any(wanted);
    if has_block(|it| matches!(it, Block::Write | Block::Removal)) && !met.unsaved_files.is_empty()
    {
        let unsaved = some_of(&names(&met.unsaved_files));
        say(format!("Read-only there, because undo cannot save them: {unsaved}."));
    }
    let secrets_are_named = spec.only_searches || has_block(|it| matches!(it, Block::Secret(_)));
    if failed && !secrets_are_named && !met.secret_files.is_empty() {
        say(format!(
            "Secret files cannot be opened there: {}.",
            some_of(&names(&met.secret_files))
        ));
    }
    if failed && !met.withheld_variables.is_empty() {
        say(format!("Secret variables are unset there: {}.", some_of(&met.withheld_variables)));
    }
    say(format!("This ran in a sandbox, which may have been in its way. {}", way_out()));
}

/// Says what the guard has done, whatever the command's status.
fn guarding(findings: &Findings, cwd: &Path) {
    if let Some(cause) = &findings.failure {
        say(format!("The command was stopped, because its files could not be guarded: {cause}."));
    }
    for Quarantined { path, moved_to } in &findings.set_aside {
        set_aside(path, moved_to.as_deref().map_err(ToString::to_string), cwd);
    }
    if !findings.late_secrets.is_empty() {
        let names: Vec<_> = findings.late_secrets.iter().map(|path| relative(path, cwd)).collect();
        say(format!(
            "Secret files were saved while the command ran, and it could not open them: {}. If it \
             needs them, run it again.",
            some_of(&names)
        ));
    }
    if !findings.refused.is_empty() {
        let names: Vec<_> = findings.refused.iter().map(|path| relative(path, cwd)).collect();
        say(format!(
            "The sandbox refused to create what configures programs outside it: {}. Writing such a \
             file with a file tool asks the user.",
            some_of(&names)
        ));
    }
}

fn describe(block: &Block, spec: &SandboxSpec) -> String {
    let fix = |path: &Path| {
        let in_project = spec.workspaces.first().and_then(|root| path.strip_prefix(root).ok());
        format!(
            "The user can open it to this project with `read = [{:?}]` under [[sandbox.project]] in \
             approvald's config.",
            in_project.unwrap_or(path)
        )
    };
    match block {
        Block::Network if spec.has_gates => {
            "The sandbox blocked the network. Only programs that use HTTPS_PROXY can ask for it."
                .into()
        }
        Block::Network => "The sandbox blocked the network.".into(),
        Block::Loopback => "A loopback connection was refused: servers outside the sandbox cannot \
                            be reached."
            .into(),
        Block::Write => "The sandbox blocked a write outside the workspace, or to .git or another \
                         protected file."
            .into(),
        Block::Removal => "The sandbox blocked removing or moving a protected file.".into(),
        Block::Hidden(path) => format!("The sandbox hides {}. {}", path.display(), fix(path)),
        Block::Secret(path) => {
            let name = relative(path, &spec.cwd);
            format!("The sandbox refused to open {name}, which is a secret. {}", fix(path))
        }
    }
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
    let command = command.filter(|it| it.len() <= MAX_REPEATED && escape(it) == *it);
    let line = home.command_line(
        &env::current_exe().unwrap_or_default(),
        &env::var_os("PATH").unwrap_or_default(),
        &["run", "--unconfined", "--"].into_iter().chain(command).collect::<Vec<_>>(),
    );
    match command {
        Some(_) => format!("`{line}` asks the user to run it outside."),
        None => {
            format!("`{line}`, followed by the command in quotes, asks the user to run it outside.")
        }
    }
}
