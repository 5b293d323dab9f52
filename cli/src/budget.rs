//! `approvalctl budget`.

use std::process::ExitCode;

use anyhow::Result;
use approvald_sdk::{
    Session, Word,
    proto::{Budget, Meter, Owner, Usage, change, event},
};
use serde_json::json;

use crate::{
    admit::Admit,
    settings,
    ui::{self, Ui},
    values::session_id,
};

const BAR_CELLS: u64 = 20;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Show what a session has spent
    Show {
        /// The session. Without it, every live one
        #[arg(long, value_name = "ID", value_parser = session_id)]
        session: Option<String>,
    },
    /// Add model usage to a session
    Report {
        /// The session
        #[arg(long, value_name = "ID", value_parser = session_id)]
        session: String,
        /// Cost, in millionths of a dollar
        #[arg(long, value_name = "N", default_value_t, allow_negative_numbers = true)]
        usd_micros: u64,
        /// Tokens with no known price
        #[arg(long, value_name = "N", default_value_t, allow_negative_numbers = true)]
        tokens: u64,
        /// Model requests
        #[arg(long, value_name = "N", default_value_t, allow_negative_numbers = true)]
        turns: u64,
    },
    /// Add half the original limits, so that a paused run can go on
    Extend {
        /// The session
        #[arg(long, value_name = "ID", value_parser = session_id)]
        session: String,
        #[command(flatten)]
        admit: Admit,
    },
}

pub(crate) async fn budget(ui: &Ui, command: Command) -> Result<ExitCode> {
    let answerer = ui.answerer().await?;
    match command {
        Command::Show { session: Some(session) } => {
            let budget = answerer.budget(&session).await?;
            ui.result(&budget, || bars(&budget))
        }
        Command::Show { session: None } => {
            let budgets: Vec<_> = answerer
                .sessions()
                .await?
                .into_iter()
                .filter_map(|session| session.budget)
                .collect();
            ui.result(&budgets, || {
                if budgets.is_empty() {
                    return "No agent session is live.".into();
                }
                budgets.iter().map(bars).collect::<Vec<_>>().join("\n")
            })
        }
        Command::Report { session, usd_micros, tokens, turns } => {
            let owned = Session { owner: Owner::Parent.into(), ..Session::new("", &session) };
            let usage = event::Kind::Usage(Usage { usd_micros, tokens, turns, call: None });
            let receipt = ui.asker().await?.report(Some(owned), usage).await?;
            if !ui.json {
                receipt.evidence.iter().for_each(|evidence| ui::note(&evidence.text));
            }
            let budget = answerer.budget(&session).await?;
            ui.result(&receipt, || bars(&budget))
        }
        Command::Extend { session, admit } => {
            let decision =
                admit.change(ui, &answerer, change::Kind::ExtendBudget(session.clone())).await?;
            let budget = answerer.budget(&session).await?;
            settings::tell(ui, &decision, json!({"budget": budget}), &bars(&budget))
        }
    }
}

fn bars(budget: &Budget) -> String {
    let bar = |meter: &Meter| {
        let full = (u128::from(meter.used) * u128::from(BAR_CELLS))
            .checked_div(meter.max.into())
            .map_or(0, |full| full.min(BAR_CELLS.into())) as usize;
        let name = meter.limit().word().replace('_', " ");
        format!(
            "  {name:<15}  {}{}  {}\n",
            "█".repeat(full),
            "░".repeat(BAR_CELLS as usize - full),
            meter.text
        )
    };
    let state = match budget.extensions {
        _ if budget.paused => ": paused".into(),
        0 => String::new(),
        1 => ", extended once".into(),
        times => format!(", extended {times} times"),
    };
    let mut text = format!("Session {}{state}\n", budget.session);
    text.extend(budget.meters.iter().map(bar));
    text.extend(budget.evidence.iter().map(|evidence| format!("{}\n", evidence.text)));
    if budget.usage_is_missing {
        text +=
            "No model usage was found for its calls, so its cost, tokens and turns are too low.\n";
    }
    text
}
