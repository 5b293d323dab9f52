//! `approvalctl ask`, and the asking half of `run`.

use std::{
    env,
    ffi::OsString,
    io::{self, IsTerminal},
    path::{self, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result};
use approvald_sdk::{
    Card, Decision, Outcome, Request, Session, Word,
    proto::{CardKind, CredentialKind, CredentialUse, Owner, Question, action::Kind},
};
use serde_json::json;

use crate::{
    ui::{self, Ui, Usage},
    values::session_id,
};

const KINDS: [&str; 6] = ["shell", "run", "add", "reveal", "request", "ask_user"];

/// The command to decide on.
#[derive(clap::Args)]
pub(crate) struct Line {
    /// One argument is a shell line; several are a program and its arguments
    #[arg(value_name = "CMD", required = true, trailing_var_arg = true)]
    words: Vec<OsString>,
}

impl Line {
    pub(crate) fn text(&self) -> Result<String> {
        let words = self.words.iter().map(|word| {
            word.to_str().ok_or_else(|| Usage("the command is not valid UTF-8".into()))
        });
        Ok(match words.collect::<Result<Vec<_>, _>>()?.as_slice() {
            [line] => (*line).into(),
            argv => shlex::try_join(argv.iter().copied())?,
        })
    }
}

/// How to ask.
#[derive(clap::Args)]
pub(crate) struct Options {
    /// The session that this belongs to. Its owner is this command's parent process
    #[arg(long, value_name = "ID", value_parser = session_id)]
    session: Option<String>,
    /// How long a card may wait [default: the timeout_secs setting]
    #[arg(long, value_name = "SECS", value_parser = clap::value_parser!(u32).range(1..))]
    timeout: Option<u32>,
    /// Judge as in mode trust, and refuse whatever would still ask
    #[arg(long)]
    auto_approve: bool,
    /// What CMD is: a command, a use of a credential, or a question for the person
    #[arg(long, default_value = "shell", value_parser = KINDS)]
    kind: String,
}

impl Options {
    pub(crate) fn request(&self, line: String) -> Result<Request> {
        let cwd = directory(None)?;
        let request = match CredentialKind::from_word(&self.kind) {
            Some(kind) => Request::new(
                Kind::Credential(CredentialUse { kind: kind.into(), subject: line }),
                cwd,
            ),
            None if self.kind == "ask_user" => {
                Request::new(Kind::Question(Question { text: line }), cwd)
            }
            None => Request::shell(line, cwd),
        };
        let session = Session {
            owner: Owner::Parent.into(),
            ..Session::new("", self.session.clone().unwrap_or_default())
        };
        Ok(Request {
            session: self.session.is_some().then_some(session),
            timeout_secs: self.timeout.unwrap_or(0),
            auto_approve: self.auto_approve,
            no_wait_on_pause: self.auto_approve || !io::stdin().is_terminal(),
            search_path: search_path(),
            ..request
        })
    }
}

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    line: Line,
}

pub(crate) async fn ask(ui: &Ui, args: Args) -> Result<ExitCode> {
    let request = args.options.request(args.line.text()?)?;
    let session = args.options.session.as_deref();
    let decision = ui.asker().await?.start(request).decision(|card| tell_queued(ui, card)).await?;
    tell_decision(ui, &decision, session)?;
    Ok(ui::exit_code(decision.outcome()))
}

pub(crate) fn tell_queued(ui: &Ui, card: &Card) {
    if ui.json {
        let kind = card.kind().word();
        let _ =
            ui::print(json!({"type": "queued", "id": card.id, "code": card.code, "kind": kind}));
    } else {
        let what = if card.kind() == CardKind::Budget { "a budget check-in" } else { "approval" };
        ui::say(&format!(
            "Waiting for {what} (code {}). `approvalctl watch` can answer it.",
            card.code
        ));
    }
}

pub(crate) fn tell_decision(ui: &Ui, decision: &Decision, session: Option<&str>) -> Result<()> {
    let Decision { id, code, message, note, evidence, resume, .. } = decision;
    let is_paused = decision.outcome() == Outcome::Paused;
    if ui.json {
        ui::print(json!({
            "type": "decision",
            "outcome": decision.outcome().word(),
            "code": code,
            "note": note,
            "id": id,
            "message": message,
            "evidence": evidence,
        }))?;
        if is_paused {
            ui::print(json!({
                "type": "run_budget_paused",
                "session": session,
                "evidence": evidence,
                "resume": resume,
            }))?;
        }
        return Ok(());
    }
    for evidence in evidence {
        ui::note(&evidence.text);
    }
    if is_paused {
        ui::note(format_args!("The run is paused (code {code}). To let it go on:\n  {resume}"));
    } else if decision.outcome().goes_ahead() {
        ui::print(message)?;
    } else {
        ui::say(message);
    }
    Ok(())
}

/// `named`, or the working directory, as an absolute path.
pub(crate) fn directory(named: Option<PathBuf>) -> Result<String> {
    let dir = named
        .map_or_else(env::current_dir, path::absolute)
        .context("the working directory cannot be found")?;
    if !dir.is_dir() {
        return Err(Usage(format!("{} is not a directory", dir.display())).into());
    }
    dir.into_os_string()
        .into_string()
        .map_err(|dir| Usage(format!("the directory {} is not valid UTF-8", dir.display())).into())
}

pub(crate) fn search_path() -> String {
    env::var_os("PATH").unwrap_or_default().to_string_lossy().into()
}
