//! Offers to run what a missing sandbox needs.

use anyhow::{Context, Result};
use approvald_sdk::proto::Mode;
use tokio::process::Command;

use super::plan::agrees;
use crate::{
    status,
    ui::{self, Ui},
};

/// Call it only on a terminal. A failure is left for the checks that follow to report.
pub(super) async fn offer(ui: &Ui) -> Result<()> {
    let status = status::fetch(&ui.home).await?;
    let works = status.sandbox.as_ref().is_some_and(|sandbox| sandbox.available);
    let mut commands = approvald_sandbox::remedy();
    if works || status.mode() == Mode::Always || commands.is_empty() {
        return Ok(());
    }
    if !rustix::process::geteuid().is_root() {
        commands.iter_mut().for_each(|words| words.insert(0, "sudo"));
    }
    let lines: String = commands.iter().map(|words| format!("    {}\n", words.join(" "))).collect();
    ui::note(format_args!(
        "\nWithout the sandbox, every test and build asks. It needs:\n\n{lines}"
    ));
    if !agrees("Run that now?")? {
        return Ok(());
    }
    for words in commands {
        let ran = Command::new(words[0]).args(&words[1..]).status().await;
        match ran.with_context(|| format!("{} cannot be run", words[0])) {
            Ok(status) if status.success() => continue,
            Ok(status) => ui::note(format_args!("`{}` failed, with {status}.", words.join(" "))),
            Err(cause) => ui::note(format_args!("{cause:#}.")),
        }
        break;
    }
    // The next daemon tests the sandbox afresh.
    status::stop_daemon(&ui.home).await?;
    Ok(())
}
