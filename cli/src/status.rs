//! `approvalctl status` and `stop`.

use std::{fs::File, process::ExitCode, time::Duration};

use anyhow::{Context, Result};
use approvald_sdk::{
    Answerer, Error, Launch, Word,
    proto::{Facility, Status},
};
use approvald_view::{Row, Tone};
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::{
    table::local_time,
    ui::{self, Ui},
};

const STOP_WITHIN: Duration = Duration::from_secs(15);

pub(crate) async fn status(ui: &Ui) -> Result<ExitCode> {
    let status = ui.answerer().await?.status().await?;
    ui.result(&status, || ui::rows(&describe(&status)))
}

fn describe(status: &Status) -> Vec<Row> {
    let row = |label, text: String| Row::labelled(label, text, Tone::Plain);
    let facility = |facility: &Option<Facility>| {
        let Facility { available, detail } = facility.clone().unwrap_or_default();
        format!("{} {detail}", if available { "Works." } else { "Not available." })
            .trim_end()
            .to_owned()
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
    let answerer = match Answerer::connect(&ui.home.clone().launching(Launch::Never)).await {
        Err(Error::NotRunning) => {
            return ui.result(&json!({"stopped": false}), || "approvald was not running.".into());
        }
        connected => connected?,
    };
    match answerer.stop().await {
        Ok(()) | Err(Error::Disconnected) => {}
        Err(failure) => return Err(failure.into()),
    }
    // The daemon holds its lock until it has exited, so the next one can start at once.
    let lock = File::open(ui.home.lock_file())?;
    let exited = async {
        while lock.try_lock_shared().is_err() {
            sleep(Duration::from_millis(5)).await;
        }
    };
    timeout(STOP_WITHIN, exited)
        .await
        .context("approvald was told to stop, and is still running")?;
    ui.result(&json!({"stopped": true}), || "approvald has stopped.".into())
}
