//! `approvalctl run`, and the commands around running: `confine` and `undo`.

pub(crate) mod confine;
mod credentials;
mod explain;
mod gates;
mod here;
pub(crate) mod jobs;
pub(crate) mod undo;

use std::{
    path::Path,
    process::{Command, ExitCode},
    time::Duration,
};

use anyhow::{Context, Result};
use approvald_base::text::escape;
use approvald_sandbox::shell::Shell;
use approvald_sdk::{
    Decision, Outcome, Request,
    proto::{Execution, Finished, OwnPrompt, action, event},
};
use approvald_terminal::{Job, Kind, Prompt, Turn};

use crate::{
    ask::{self, Line, Options},
    ui::{self, Ui, Usage},
};

/// As from a shell, for a command that was found and could not be run.
const EXIT_NOT_RUN: u8 = 126;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    options: Options,
    /// Show the card in this terminal, and take the answer here
    #[arg(long, conflicts_with = "auto_approve")]
    here: bool,
    /// Give the command the variables of [credentials.NAME], and mask them in its output
    #[arg(long = "set", value_name = "NAME")]
    sets: Vec<String>,
    /// Ask to run it outside the sandbox
    #[arg(long)]
    unconfined: bool,
    #[command(flatten)]
    line: Line,
}

pub(crate) async fn run(ui: &Ui, args: Args) -> Result<ExitCode> {
    let line = args.line.text()?;
    let prompt = args.here.then(Prompt::open).flatten();
    if args.here && prompt.is_none() {
        ui::note(
            "approvalctl: there is no terminal for --here, so a card goes to the queue alone.",
        );
    }
    let request = Request {
        credential_sets: args.sets,
        unconfined: args.unconfined,
        can_confine: true,
        own_prompt: if prompt.is_some() { OwnPrompt::Terminal } else { OwnPrompt::None }.into(),
        ..args.options.request(line.clone())?
    };
    if !matches!(
        request.action.as_ref().and_then(|it| it.kind.as_ref()),
        Some(action::Kind::Shell(_))
    ) {
        let mistake =
            "run takes no --kind but shell: use --set NAME for credentials, or `ask --kind`";
        return Err(Usage(mistake.into()).into());
    }
    let (session, cwd) = (request.session.clone(), request.cwd.clone());
    let session_id = session.as_ref().map(|session| session.id.as_str());

    let asker = ui.asker().await?;
    let decision = match prompt {
        Some(prompt) => here::decide(ui, &asker, request, prompt).await?,
        None => asker.start(request).decision(|card| ask::tell_queued(ui, card)).await?,
    };
    let goes_ahead = decision.outcome().goes_ahead();
    if ui.json || !goes_ahead {
        ask::tell_decision(ui, &decision, session_id)?;
    } else {
        decision.evidence.iter().for_each(|evidence| ui::note(&evidence.text));
    }
    match decision.outcome() {
        Outcome::Paused => return Ok(ui::exit_code(Outcome::Paused)),
        _ if !goes_ahead => return Ok(EXIT_NOT_RUN.into()),
        _ => {}
    }

    let ran = execute(ui, &decision, &line, Path::new(&cwd), session_id.unwrap_or_default());
    let exit_status = ran.as_ref().ok().map(|status| i32::from(*status));
    let finished =
        event::Kind::Finished(Finished { call: decision.id, exit_status, duration_ms: None });
    // The command has run, and its status stands whatever becomes of the report.
    match asker.report(session, finished).await {
        Ok(receipt) => receipt.evidence.iter().for_each(|evidence| ui::note(&evidence.text)),
        Err(cause) => {
            ui::note(format_args!("approvalctl: the command's end was not recorded: {cause}"))
        }
    }
    Ok(ran.unwrap_or_else(|error| not_run(&error)).into())
}

/// Runs what was let through, in the way that the decision says.
fn execute(ui: &Ui, decision: &Decision, line: &str, cwd: &Path, session: &str) -> Result<u8> {
    let execution = decision.execution.as_ref().context("approvald did not say how to run it")?;
    let Execution { read_only, environment, credentials, input_wait_timeout_secs, .. } = execution;
    let limit = Duration::from_secs((*input_wait_timeout_secs).into());
    let (mut turn, mut kind) = (None, Kind::Plain);
    let mut command;
    if decision.outcome() == Outcome::Confined {
        let (program, arguments) = decision.argv.split_first().context("there is no sandbox")?;
        (command, kind) = (Command::new(program), Kind::Runner);
        command.args(arguments);
    } else if *read_only {
        command = Shell::bash()?.command(line);
        command.env_clear().envs(environment);
    } else {
        command = Shell::of_user()?.command(line);
        let waiting = || ui::note("approvalctl: waiting for an earlier approved command to end.");
        turn = Turn::take(&ui.home.state_dir().join("turns"), session, waiting)
            .context("its turn could not be taken")?;
    }
    turn.iter().for_each(|turn| turn.lend_to(&mut command));
    anyhow::ensure!(cwd.is_dir(), "the directory {} is gone", cwd.display());
    // By name, as it was judged: this process may sit in a folder that has been moved meanwhile.
    command.current_dir(cwd);
    let secrets =
        credentials::inject(&mut command, credentials, &ui.home.user_home()?, cwd, limit)?;
    // A confined command's own runner minds its waits.
    let input_wait = (kind == Kind::Plain).then_some(limit);
    let ending = Job { kind, secrets: &secrets, input_wait, ..Job::new(command) }.run()?;
    explain::interruption(ending, limit);
    Ok(ending.status)
}

fn not_run(error: &anyhow::Error) -> u8 {
    ui::note(format_args!(
        "approvalctl: the command did not run: {}",
        escape(&format!("{error:#}"))
    ));
    EXIT_NOT_RUN
}
