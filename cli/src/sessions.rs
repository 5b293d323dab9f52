//! `approvalctl sessions` and `grants`.

use std::process::ExitCode;

use anyhow::Result;
use approvald_base::text::duration;
use approvald_sdk::{
    Reach, Word,
    proto::{Grant, SessionInfo},
};
use approvald_view::{now, seconds_left};
use serde_json::json;

use crate::{
    table::{LongCell, folder, table},
    ui::Ui,
    values::session_id,
};

#[derive(clap::Args)]
pub(crate) struct GrantsArgs {
    #[command(subcommand)]
    command: Option<GrantsCommand>,
}

#[derive(clap::Subcommand)]
enum GrantsCommand {
    /// End grants
    Revoke {
        /// Their ids
        #[arg(required_unless_present_any = ["all", "session"])]
        ids: Vec<String>,
        /// End every grant of this session
        #[arg(long, value_name = "ID", value_parser = session_id, conflicts_with = "ids")]
        session: Option<String>,
        /// End every grant, the allow rules and trusted commands in the config included
        #[arg(long, conflicts_with_all = ["ids", "session"])]
        all: bool,
    },
}

pub(crate) async fn sessions(ui: &Ui) -> Result<ExitCode> {
    let sessions = ui.answerer().await?.sessions().await?;
    let row = |session: &SessionInfo| {
        let budget = session.budget.clone().unwrap_or_default();
        let cost = budget.meters.first().map(|cost| cost.text.clone()).unwrap_or_default();
        let spent = if budget.paused { format!("paused, {cost}") } else { cost };
        let idle = duration(seconds_left(now(), session.active_at));
        [
            session.id.clone(),
            session.agent.clone(),
            session.mode().word().into(),
            session.waiting.to_string(),
            idle,
            spent,
            folder(&session.project),
        ]
    };
    let headings = ["SESSION", "AGENT", "MODE", "CARDS", "IDLE", "COST", "PROJECT"];
    ui.result(&sessions, || {
        table(headings, sessions.iter().map(row), "No agent session is live.", LongCell::Cut)
    })
}

pub(crate) async fn grants(ui: &Ui, args: GrantsArgs) -> Result<ExitCode> {
    let answerer = ui.answerer().await?;
    let grants = answerer.grants().await?;
    if let Some(GrantsCommand::Revoke { mut ids, session, all }) = args.command {
        ids.extend(
            grants
                .into_iter()
                .filter(|grant| all || Some(&grant.session) == session.as_ref())
                .map(|grant| grant.id),
        );
        ids.sort();
        ids.dedup();
        for id in &ids {
            answerer.revoke(id).await?;
        }
        return ui.result(&json!({"revoked": ids}), || {
            format!("Revoked {} grant{}.", ids.len(), if ids.len() == 1 { "" } else { "s" })
        });
    }
    let row = |grant: &Grant| {
        let lasts = match grant.reach() {
            Reach::Timed => format!("{} more", duration(seconds_left(grant.expires_at, now()))),
            reach => reach.word().into(),
        };
        [
            grant.id.clone(),
            lasts,
            grant.session.clone(),
            folder(&grant.project),
            grant.covers.clone(),
        ]
    };
    ui.result(&grants, || {
        table(
            ["ID", "FOR", "SESSION", "PROJECT", "COVERS"],
            grants.iter().map(row),
            "No grant is in force.",
            LongCell::Below,
        )
    })
}
