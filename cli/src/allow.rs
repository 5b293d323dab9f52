//! `approvalctl allow`: gives permissions, or rules for commands.

use std::process::ExitCode;

use anyhow::Result;
use approvald_base::text::escape;
use approvald_sdk::{
    Reach, Word,
    proto::{Allowance, change::Kind},
};
use serde_json::json;

use crate::{admit::Admit, ask, settings, ui::Ui, values::session_id};

/// The permissions that `setup` offers, each with what it covers.
pub(crate) const COMMON: [(&str, &str); 4] = [
    ("undoable", "changes in the workspace that undo can take back"),
    ("packages", "downloading packages from known registries, in the sandbox"),
    ("forge-reads", "reading from the hosts of the project's remotes"),
    ("branches", "pushing your own branches, and opening or commenting on pull requests"),
];

const OTHERS: [(&str, &str); 10] = [
    ("ssh-read:HOST", "commands there that only read"),
    ("ssh:HOST", "any command or copy there that is not of high risk; needs --session"),
    ("reads:PROGRAM", "the verbs of aws, kubectl, docker and their kind that only read"),
    ("host:NAME", "downloading from that host"),
    ("tunnel:HOST:PORT", "any traffic of confined code to that host and port"),
    ("port:N", "that port on this machine"),
    ("env-files", "the workspace's secret files, to its confined code"),
    ("variable:NAME", "that variable, to confined code"),
    ("folder:PATH", "reading that folder, secrets aside"),
    ("mcp:SERVER", "every tool of that MCP server"),
];

fn permissions_help() -> String {
    let line = |(name, covers): &(&str, &str)| format!("\n  {name:<17} {covers}");
    format!("Permissions:{}", COMMON.iter().chain(&OTHERS).map(line).collect::<String>())
}

#[derive(clap::Args)]
#[command(after_help = permissions_help())]
pub(crate) struct Args {
    /// A permission, or a command in quotes, in which `*` stands for any further words
    #[arg(value_name = "NAME|PATTERN", required = true)]
    names: Vec<String>,
    /// In every project, and not only in this one
    #[arg(long)]
    everywhere: bool,
    /// For this session alone, until it ends
    #[arg(long, value_name = "ID", value_parser = session_id, conflicts_with = "everywhere")]
    session: Option<String>,
    #[command(flatten)]
    admit: Admit,
}

pub(crate) async fn allow(ui: &Ui, args: Args) -> Result<ExitCode> {
    let (reach, place) = match &args.session {
        Some(_) => (Reach::Session, "for that session"),
        None if args.everywhere => (Reach::Everywhere, "in every project"),
        None => (Reach::Project, "in this project"),
    };
    let allowance = Allowance {
        names: args.names.clone(),
        reach: reach.into(),
        dir: ask::directory(None)?,
        session: args.session.unwrap_or_default(),
    };
    let decision = args.admit.change(ui, &ui.answerer().await?, Kind::Allow(allowance)).await?;
    let done = format!(
        "Allowed {place}: {}. `approvalctl grants` lists and revokes grants.",
        escape(&args.names.join("; "))
    );
    settings::tell(ui, &decision, json!({"allowed": args.names, "reach": reach.word()}), &done)
}
