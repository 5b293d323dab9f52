//! `approvalctl queue`, `show`, `approve` and `deny`.

use std::{
    io::{self, IsTerminal},
    process::ExitCode,
};

use anyhow::{Result, bail};
use approvald_base::text::duration;
use approvald_sdk::{
    Card, Outcome, Reach, Word,
    proto::{CardAnswer, JournalQuery},
};
use approvald_view::{Terminal, now, seconds_left};

use crate::{
    admit::Admit,
    records::{self, HEADINGS},
    table::{LongCell, folder, table},
    ui::{self, Ui},
    values::word,
};

const MISSED_WITHIN_MILLIS: i64 = 24 * 3_600_000;
const MAX_MISSED: u32 = 100;

#[derive(clap::Args)]
pub(crate) struct QueueArgs {
    /// List what lapsed, or found nobody to ask, in the last 24 hours
    #[arg(long)]
    missed: bool,
}

#[derive(clap::Args)]
pub(crate) struct ShowArgs {
    /// The card's id or code
    id: String,
}

#[derive(clap::Args)]
pub(crate) struct ApproveArgs {
    /// The card's id or code
    id: String,
    /// How far the allow reaches. `show` says what each would cover
    #[arg(long = "for", value_name = "REACH", default_value = "once", value_parser = word::<Reach>())]
    reach: Reach,
    /// A note for the agent
    #[arg(long, value_name = "TEXT")]
    note: Option<String>,
    #[command(flatten)]
    admit: Admit,
}

#[derive(clap::Args)]
pub(crate) struct DenyArgs {
    /// The card's id or code
    id: String,
    /// A note for the agent. It needs the passphrase
    #[arg(long, value_name = "TEXT")]
    note: Option<String>,
    #[command(flatten)]
    admit: Admit,
}

pub(crate) async fn queue(ui: &Ui, args: QueueArgs) -> Result<ExitCode> {
    if args.missed {
        return missed(ui).await;
    }
    let cards = ui.answerer().await?.cards().await?;
    let row = |card: &Card| {
        let who = if card.remote_host.is_empty() {
            card.agent.clone()
        } else {
            format!("{}@{}", card.agent, card.remote_host)
        };
        let left = duration(seconds_left(card.expires_at, now()));
        [
            card.code.clone(),
            card.risk().word().into(),
            left,
            who,
            folder(&card.project),
            card.preview.clone(),
        ]
    };
    // The daemon has shortened each preview around its risky part. Another cut could hide that part.
    let whole = || {
        table(
            ["CODE", "RISK", "LEFT", "AGENT", "PROJECT", "REQUEST"],
            cards.iter().map(row),
            "No card is waiting.",
            LongCell::Below,
        )
    };
    ui.result(&cards, whole)
}

async fn missed(ui: &Ui) -> Result<ExitCode> {
    let outcomes = vec![Outcome::Lapsed.into(), Outcome::Unattended.into()];
    let query = JournalQuery {
        limit: MAX_MISSED,
        since_at: now() - MISSED_WITHIN_MILLIS,
        outcomes,
        ..JournalQuery::default()
    };
    let answerer = ui.answerer().await?;
    let codes: Vec<_> = answerer.missed_cards().await?.into_iter().map(|card| card.code).collect();
    let mut feed = answerer.journal(query).await?;
    let mut entries = Vec::new();
    while let Some(entry) = feed.next().await? {
        entries.push(entry);
    }
    let rows = entries.iter().map(records::cells);
    ui.result(&entries, || {
        let table =
            table(HEADINGS, rows, "Nothing was missed in the last 24 hours.", LongCell::Cut);
        if codes.is_empty() {
            return table;
        }
        let codes = codes.join(", ");
        format!("{table}\n`approvalctl approve CODE` lets the next try through, for {codes}.")
    })
}

pub(crate) async fn show(ui: &Ui, args: ShowArgs) -> Result<ExitCode> {
    let card = ui.answerer().await?.card(&args.id).await?;
    ui.result(&card, || Terminal::of(io::stdout()).card(&card))
}

pub(crate) async fn approve(ui: &Ui, args: ApproveArgs) -> Result<ExitCode> {
    let answerer = ui.answerer().await?;
    let card = answerer.card(&args.id).await?;
    if card.offer(args.reach).is_none() && !card.offers.is_empty() {
        let offered: Vec<_> = card.offers.iter().map(|offer| offer.reach().word()).collect();
        bail!(
            "this card does not offer --for {}; it offers {}",
            args.reach.word(),
            offered.join(", ")
        );
    }
    // Show the card before asking for the passphrase, so that the person knows what they allow.
    if !args.admit.passphrase_stdin && io::stderr().is_terminal() {
        ui::note(Terminal::of(io::stderr()).card(&card));
    }
    args.admit.admit(&answerer).await?;
    let answer = CardAnswer {
        reach: args.reach.into(),
        note: args.note.unwrap_or_default(),
        ..CardAnswer::to(&card)
    };
    let settled = answerer.answer(answer).await?;
    let covers = card.offer(args.reach).map_or("", |offer| &offer.covers);
    ui.result(&settled, || match settled.outcome() {
        Outcome::Allowed => format!("Allowed {}: {covers}.", card.code),
        _ => format!(
            "{0} was blocked all the same: a setting or a file changed while it waited. \
             `approvalctl log {0}` says more.",
            card.code
        ),
    })?;
    Ok(ui::exit_code(settled.outcome()))
}

pub(crate) async fn deny(ui: &Ui, args: DenyArgs) -> Result<ExitCode> {
    let answerer = ui.answerer().await?;
    let settled = if args.note.is_some() || args.admit.passphrase_stdin {
        let card = answerer.card(&args.id).await?;
        args.admit.admit(&answerer).await?;
        answerer.deny(&card, &args.note.unwrap_or_default()).await?
    } else {
        answerer.refuse(&args.id).await?
    };
    ui.result(&settled, || format!("Denied {}.", settled.code))
}
