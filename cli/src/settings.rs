//! `approvalctl passphrase`, `mode` and `sandbox`: the commands that change settings.

use std::process::ExitCode;

use anyhow::{Result, bail};
use approvald_base::text::escape;
use approvald_sdk::{
    Answerer, Decision, Outcome, Word,
    proto::{Mode, ModeChange, change::Kind},
};
use serde_json::{Value, json};
use zeroize::Zeroizing;

use crate::{
    admit::{self, Admit},
    ui::{self, Ui, Usage},
    values::{session_id, word},
};

#[derive(clap::Args)]
pub(crate) struct PassphraseArgs {
    /// Read the new passphrase from standard input. Two lines are the old one, then the new one
    #[arg(long)]
    passphrase_stdin: bool,
}

const MODES: &str = "\
Modes, strictest first:
  recommend  Nothing runs; the agent gets the explanation
  advisory   Every command and edit asks, and no grant applies
  ask        Every shell command asks
  auto       The harmless runs, project code is confined, and the rest asks
  trust      What would ask runs, except the irrecoverable. For one session
  always     Everything runs, with the sandbox off. For disposable machines";

#[derive(clap::Args)]
#[command(after_help = MODES)]
pub(crate) struct ModeArgs {
    /// The mode to set
    #[arg(value_name = "NAME", value_parser = word::<Mode>(), ignore_case = true, hide_possible_values = true)]
    mode: Option<Mode>,
    /// This word is needed after `trust`
    #[arg(value_name = "confirm", value_parser = ["confirm"], hide_possible_values = true)]
    confirm: Option<String>,
    /// For this session alone, until it ends
    #[arg(long, value_name = "ID", value_parser = session_id)]
    session: Option<String>,
    /// The same as `confirm`
    #[arg(long)]
    yes: bool,
    #[command(flatten)]
    admit: Admit,
}

#[derive(clap::Args)]
pub(crate) struct SandboxArgs {
    /// Turning it off needs your approval. `approvalctl status` says whether it works here
    #[arg(value_name = "on|off", value_parser = ["on", "off"], hide_possible_values = true)]
    state: String,
    #[command(flatten)]
    admit: Admit,
}

pub(crate) async fn passphrase(ui: &Ui, args: PassphraseArgs) -> Result<ExitCode> {
    let answerer = ui.answerer().await?;
    let new = if args.passphrase_stdin {
        let first = admit::passphrase_of_stdin()?;
        match admit::line_of_stdin()?.filter(|second| !second.is_empty()) {
            Some(second) if answerer.status().await?.passphrase => {
                answerer.admit(&first).await?;
                second
            }
            Some(second) if second != first => {
                bail!(Usage("no passphrase is set yet, so give only the new one".into()))
            }
            _ => first,
        }
    } else {
        new_passphrase()?
    };
    let unadmitted = Admit { passphrase_stdin: false, desktop_code: false };
    let decision = unadmitted.change(ui, &answerer, Kind::Passphrase(new.to_string())).await?;
    tell(ui, &decision, json!({}), "The passphrase is set. Answer cards with `approvalctl watch`.")
}

/// A new passphrase, typed twice.
pub(crate) fn new_passphrase() -> Result<Zeroizing<String>> {
    let new = admit::typed("New passphrase: ")?;
    if admit::typed("The same again: ")? != new {
        bail!("the two differ, so nothing was changed");
    }
    Ok(new)
}

pub(crate) async fn mode(ui: &Ui, args: ModeArgs) -> Result<ExitCode> {
    let answerer = ui.answerer().await?;
    let Some(mode) = args.mode else {
        return show_mode(ui, &answerer, args.session.as_deref()).await;
    };
    if mode == Mode::Trust && args.confirm.is_none() && !args.yes {
        bail!(Usage(
            "in mode trust, whatever would ask runs with no card, except the irrecoverable; \
             `approvalctl mode trust confirm` sets it for one session"
                .into()
        ));
    }
    let session = match args.session {
        None if mode == Mode::Trust => only_session(&answerer).await?,
        named => named.unwrap_or_default(),
    };
    let change = Kind::Mode(ModeChange { mode: mode.into(), session: session.clone() });
    let is_new =
        !session.is_empty() && answerer.sessions().await?.iter().all(|live| live.id != session);
    let was_always = answerer.status().await?.mode() == Mode::Always;
    let decision = args.admit.change(ui, &answerer, change).await?;
    let name = mode.word();
    let id = escape(&session);
    let done = if is_new {
        format!(
            "The mode is now {name} for session {id}, which is new and belongs to this shell.\n\
             If you meant an agent's, `approvalctl sessions` lists them."
        )
    } else if !session.is_empty() {
        format!("The mode is now {name} for session {id}.")
    } else if mode == Mode::Always {
        "The mode is now always, and the sandbox is off. `approvalctl sandbox on` takes both back."
            .into()
    } else if was_always {
        format!(
            "The mode is now {name}. Mode always turned the sandbox off; \
             `approvalctl sandbox on` turns it on."
        )
    } else {
        format!("The mode is now {name}.")
    };
    tell(ui, &decision, json!({"mode": mode.word(), "session": session}), &done)
}

async fn show_mode(ui: &Ui, answerer: &Answerer, session: Option<&str>) -> Result<ExitCode> {
    let status = answerer.status().await?;
    let own = answerer.sessions().await?.into_iter().find(|live| Some(live.id.as_str()) == session);
    let mode = own.map_or(status.mode(), |live| live.mode()).word();
    status.problems.iter().for_each(ui::note);
    ui.result(&json!({"mode": mode, "session": session, "problems": status.problems}), || {
        mode.into()
    })
}

async fn only_session(answerer: &Answerer) -> Result<String> {
    match answerer.sessions().await?.as_slice() {
        [only] => Ok(only.id.clone()),
        _ => bail!(Usage(
            "trust is for one session: name it with --session (`approvalctl sessions` lists them)"
                .into()
        )),
    }
}

pub(crate) async fn sandbox(ui: &Ui, args: SandboxArgs) -> Result<ExitCode> {
    let answerer = ui.answerer().await?;
    let enabled = args.state == "on";
    let decision = args.admit.change(ui, &answerer, Kind::Sandbox(enabled)).await?;
    let status = answerer.status().await?;
    let mode = status.mode().word();
    let done = match status.sandbox.filter(|sandbox| enabled && !sandbox.available) {
        Some(sandbox) => format!(
            "The sandbox is on, but does not work here. {} The mode is {mode}.",
            sandbox.detail
        ),
        None => format!("The sandbox is {}. The mode is {mode}.", args.state),
    };
    tell(ui, &decision, json!({"sandbox": enabled, "mode": mode}), &done)
}

/// Reports how a change ended. Its JSON is the decision, with the members of `made` if it was made.
pub(crate) fn tell(ui: &Ui, decision: &Decision, mut made: Value, done: &str) -> Result<ExitCode> {
    let why_not = match decision.outcome() {
        Outcome::Allowed => "",
        Outcome::Denied => "it was denied",
        Outcome::Lapsed => "nobody answered its card in time",
        Outcome::Unattended => {
            "it needs your approval, and there is no way to ask you yet; \
             run `approvalctl passphrase` first"
        }
        _ => &decision.message,
    };
    if !why_not.is_empty() {
        ui::note(format_args!(
            "approvalctl: nothing was changed (code {}): {why_not}",
            decision.code
        ));
        made = json!({});
    }
    made["type"] = "decision".into();
    made["outcome"] = decision.outcome().word().into();
    made["code"] = decision.code.clone().into();
    made["note"] = decision.note.clone().into();
    if ui.json || why_not.is_empty() {
        ui.result(&made, || done.into())?;
    }
    Ok(ui::exit_code(decision.outcome()))
}
