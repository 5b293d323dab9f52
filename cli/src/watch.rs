//! `watch`: the live inbox.

use std::{
    io::{self, IsTerminal},
    process::ExitCode,
};

use anyhow::{Context, Result};
use approvald_inbox::Exit;
use approvald_sdk::{Error, proto::queue_change::Change};
use serde_json::json;

use crate::{
    admit::Admit,
    ui::{self, DONE, Ui, Usage},
};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    admit: Admit,
    /// Start without the passphrase: look and deny, and press u to unlock
    #[arg(long, conflicts_with_all = ["passphrase_stdin", "desktop_code"])]
    locked: bool,
}

pub(crate) async fn watch(ui: &Ui, Args { mut admit, locked }: Args) -> Result<ExitCode> {
    if ui.json {
        return print_changes(ui).await;
    }
    if !io::stdout().is_terminal() {
        let advice = "the inbox needs a terminal; `watch --json` prints the queue's changes";
        return Err(Usage(advice.into()).into());
    }
    let mut admitted = !locked;
    loop {
        let answerer = ui.answerer().await?;
        if admitted {
            admit.admit(&answerer).await?;
        }
        let exit = approvald_inbox::run(answerer, admitted).await;
        match exit.context("the terminal cannot be used")? {
            Exit::Quit => return DONE,
            Exit::Unlock => {
                admitted = true;
                // Standard input has been read, so the passphrase is asked for on the terminal.
                admit.passphrase_stdin = false;
            }
        }
    }
}

/// Prints the waiting cards and then every change, until the daemon goes.
async fn print_changes(ui: &Ui) -> Result<ExitCode> {
    let answerer = ui.answerer().await?;
    let mut changes = answerer.watch(false).await?;
    loop {
        let (kind, mut line) = match changes.next().await?.ok_or(Error::Disconnected)?.change {
            Some(Change::Raised(card)) => ("raised", json!(card)),
            Some(Change::Settled(settled)) => ("settled", json!(settled)),
            Some(Change::CaughtUp(_)) => ("caught_up", json!({})),
            Some(Change::Notice(text)) => ("notice", json!({ "text": text })),
            _ => continue,
        };
        line["type"] = kind.into();
        ui::print(line)?;
    }
}
