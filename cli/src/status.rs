//! `approvalctl status` and `stop`.

use std::{fs::File, process::ExitCode, time::Duration};

use anyhow::{Context, Result};
use approvald_sdk::{
    Answerer, Error, Home, Launch, Word,
    proto::{Facility, Status},
};
use approvald_view::{Row, Tone};
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::{
    table::local_time,
    ui::{self, Ui},
};

const STOP_TIMEOUT: Duration = Duration::from_secs(15);
/// People run these commands when something seems stuck, so they do not wait long for the daemon.
const ACCEPT_TIMEOUT: Duration = Duration::from_secs(2);

/// The daemon's status, starting it if need be.
pub(crate) async fn fetch(home: &Home) -> Result<Status, Error> {
    Answerer::connect(&home.clone().accept_timeout(ACCEPT_TIMEOUT)).await?.status().await
}

pub(crate) async fn status(ui: &Ui) -> Result<ExitCode> {
    let status = fetch(&ui.home).await?;
    ui.result(&status, || ui::rows(&describe(&status)))
}

fn describe(status: &Status) -> Vec<Row> {
    let row = |label, text: String| Row::labelled(label, text, Tone::Plain);
    let facility = |facility: &Option<Facility>| {
        let Facility { available, detail } = facility.clone().unwrap_or_default();
        let state = if available { "Works" } else { "Not available" };
        let detail = detail.trim_end_matches('.');
        if detail.is_empty() { format!("{state}.") } else { format!("{state}: {detail}.") }
    };
    let mut rows = vec![
        Row::ours(
            format!(
                "approvald {}, pid {}, since {}",
                status.version,
                status.pid,
                local_time(status.started_at)
            ),
            Tone::Strong,
        ),
        row("Mode", status.mode().word().into()),
        row("Config", status.config_path.clone()),
        row("Waiting", status.waiting.to_string()),
        row("Sandbox", facility(&status.sandbox)),
        row("Desktop", facility(&status.desktop)),
        row(
            "Terminal",
            if status.passphrase {
                "A passphrase is set."
            } else {
                "No passphrase is set; `approvalctl passphrase` sets one."
            }
            .into(),
        ),
        row("Devices", format!("{} paired to answer", status.devices)),
    ];
    rows.extend(
        status
            .problems
            .iter()
            .map(|problem| Row::labelled("Problem", problem.clone(), Tone::Strong)),
    );
    rows
}

pub(crate) async fn stop(ui: &Ui) -> Result<ExitCode> {
    let stopped = stop_daemon(&ui.home).await?;
    let text = if stopped { "approvald has stopped." } else { "approvald was not running." };
    ui.result(&json!({"stopped": stopped}), || text.into())
}

/// Stops the daemon and waits until it has gone. Says whether one was running.
pub(crate) async fn stop_daemon(home: &Home) -> Result<bool> {
    let impatient = home.clone().launching(Launch::Never).accept_timeout(ACCEPT_TIMEOUT);
    let answerer = match Answerer::connect(&impatient).await {
        Err(Error::NotRunning) => return Ok(false),
        connected => connected?,
    };
    match answerer.stop().await {
        Ok(()) | Err(Error::Disconnected) => {}
        Err(failure) => return Err(failure.into()),
    }
    // The daemon holds its lock until it has exited, so the next one can start at once.
    let lock = File::open(home.lock_file())?;
    let exited = async {
        while lock.try_lock_shared().is_err() {
            sleep(Duration::from_millis(5)).await;
        }
    };
    timeout(STOP_TIMEOUT, exited)
        .await
        .context("approvald was told to stop, and is still running")?;
    Ok(true)
}
