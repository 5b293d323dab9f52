//! `approvalctl jobs`.

use std::process::ExitCode;

use anyhow::Result;
use approvald_base::text::duration;
use approvald_sdk::{
    blocking::Asker,
    proto::{Job, JobQuery},
};
use approvald_view::{now, seconds_left};

use crate::{
    table::{LongCell, folder, table},
    ui::Ui,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// End jobs, and all that they have started
    Stop {
        /// Their ids
        #[arg(required_unless_present = "all")]
        ids: Vec<String>,
        /// End every job
        #[arg(long, conflicts_with = "ids")]
        all: bool,
    },
}

pub(crate) fn jobs(ui: &Ui, args: Args) -> Result<ExitCode> {
    let asker = Asker::connect(&ui.home)?;
    if let Some(Command::Stop { ids, .. }) = args.command {
        let stopped = asker.stop_jobs(&JobQuery { ids, ..JobQuery::default() })?;
        let plural = if stopped.len() == 1 { "" } else { "s" };
        return ui.result(&stopped, || format!("Stopped {} job{plural}.", stopped.len()));
    }
    let jobs = asker.jobs(&JobQuery::default())?;
    let row = |job: &Job| {
        let ports: Vec<String> = job.ports.iter().map(u32::to_string).collect();
        [
            job.id.clone(),
            job.agent.clone(),
            folder(&job.project),
            ports.join(","),
            duration(seconds_left(now(), job.started_at)),
            job.command.clone(),
        ]
    };
    let headings = ["ID", "AGENT", "PROJECT", "PORTS", "AGE", "COMMAND"];
    ui.result(&jobs, || table(headings, jobs.iter().map(row), "No job is running.", LongCell::Cut))
}
