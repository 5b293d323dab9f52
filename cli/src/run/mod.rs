//! `approvalctl run`.

use std::process::{Command, ExitCode};

use anyhow::Result;
use approvald_sdk::Request;

use crate::{
    ask::{self, Line, Options},
    ui::Ui,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    line: Line,
}

pub(crate) async fn run(ui: &Ui, args: Args) -> Result<ExitCode> {
    let line = args.line.text()?;
    let request: Request = args.options.request(line.clone())?;
    let session = request.session.clone().map(|session| session.id);
    let decision =
        ui.asker().await?.start(request).decision(|card| ask::tell_queued(ui, card)).await?;
    if !decision.outcome().goes_ahead() {
        ask::tell_decision(ui, &decision, session.as_deref())?;
        return Ok(126.into());
    }
    Ok(Command::new("bash")
        .args(["-c", &line])
        .status()?
        .code()
        .map_or(ExitCode::FAILURE, |code| (code as u8).into()))
}
