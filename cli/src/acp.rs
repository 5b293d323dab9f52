//! `approvalctl acp`.

use std::{ffi::OsString, os::unix::process::ExitStatusExt, process::ExitCode};

use anyhow::Result;

use crate::ui::Ui;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Never pass a permission request to the editor. For editors that accept them by themselves
    #[arg(long)]
    cards_only: bool,
    /// The agent's program
    agent: OsString,
    /// Its arguments
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    args: Vec<OsString>,
}

pub(crate) async fn acp(ui: &Ui, args: Args) -> Result<ExitCode> {
    let status =
        approvald_acp::run(ui.home.clone(), args.agent, &args.args, !args.cards_only).await?;
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    Ok(code.and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from))
}
