//! `approvalctl check`.

use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;
use approvald_sdk::{
    Request, Word,
    proto::{Judgement, Mode, Verdict},
};
use approvald_view::{Row, Tone};

use crate::{
    ask::{self, Line},
    ui::{self, Ui},
    values::word,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Judge it as if it ran in this directory
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// Judge it under this mode
    #[arg(long, value_parser = word::<Mode>(), ignore_case = true)]
    mode: Option<Mode>,
    #[command(flatten)]
    line: Line,
}

pub(crate) async fn check(ui: &Ui, args: Args) -> Result<ExitCode> {
    let request = Request {
        can_confine: true,
        search_path: ask::search_path(),
        ..Request::shell(args.line.text()?, ask::directory(args.cwd)?)
    };
    let judgement = ui.asker().await?.check(request, args.mode).await?;
    ui.result(&judgement, || ui::rows(&explain(&judgement)))
}

fn explain(judgement: &Judgement) -> Vec<Row> {
    let meaning = match judgement.verdict() {
        Verdict::Allow => "it runs with no card",
        Verdict::Confine => "it runs in the sandbox, with no card",
        Verdict::Ask => "it raises a card",
        Verdict::Deny | Verdict::Unspecified => "it is refused",
    };
    let verdict = judgement.verdict().word();
    let risk = judgement.risk().word();
    let mode = judgement.mode().word();
    let mut rows =
        vec![Row::ours(format!("{verdict}: {meaning} ({risk} risk, mode {mode})"), Tone::Strong)];
    for reason in &judgement.reasons {
        // The reasons of a part are listed under that part.
        if !judgement.parts.iter().any(|part| part.reasons.contains(reason)) {
            rows.push(Row::ours(reason, Tone::Plain));
        }
    }
    if !judgement.parts.is_empty() {
        rows.push(Row::BLANK);
    }
    for part in &judgement.parts {
        rows.push(Row::labelled(part.verdict().word(), part.text.clone(), Tone::Strong));
        rows.extend(
            part.reasons.iter().map(|reason| Row::labelled("", reason.clone(), Tone::Plain)),
        );
    }
    if !judgement.remedies.is_empty() {
        rows.extend([Row::BLANK, Row::ours("To change this:", Tone::Strong)]);
        rows.extend(
            judgement.remedies.iter().map(|remedy| Row::ours(format!("- {remedy}"), Tone::Plain)),
        );
    }
    rows
}
