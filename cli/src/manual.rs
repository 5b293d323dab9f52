//! `approvalctl completions` and `man`, both made from the command line's own grammar.

use std::{fs, path::PathBuf, process::ExitCode};

use anyhow::{Context, Result};
use approvald_sdk::args::HomeArgs;
use clap::{Args, Command};
use clap_complete::Shell;
use serde_json::json;

use crate::ui::Ui;

#[derive(clap::Args)]
pub(crate) struct CompletionsArgs {
    /// The shell to complete for
    shell: Shell,
}

#[derive(clap::Args)]
pub(crate) struct ManArgs {
    /// Where to write them, such as ~/.local/share/man/man1
    dir: PathBuf,
}

/// The grammar without its hidden commands, which clap_complete would offer.
fn public(all: &Command) -> Command {
    let shown = all.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let flags = all.get_arguments().filter(|flag| !flag.is_hide_set());
    let flags = flags.map(|flag| flag.clone().conflicts_with(clap::builder::Resettable::Reset));
    Command::new("approvalctl").args(flags).subcommands(shown)
}

pub(crate) fn completions(ui: &Ui, args: CompletionsArgs, grammar: &Command) -> Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut public(grammar), "approvalctl", &mut script);
    let script = String::from_utf8(script)?;
    ui.result(&json!({ "script": script }), || script.clone())
}

pub(crate) fn man(ui: &Ui, ManArgs { dir }: ManArgs, grammar: Command) -> Result<ExitCode> {
    let daemon = HomeArgs::augment_args(Command::new("approvald"))
        .about("The daemon behind approvalctl, in the foreground")
        .version(env!("CARGO_PKG_VERSION"));
    let hook = Command::new("approvald-hook")
        .about("The hook that coding agents call")
        .long_about(approvald_hosts::command::help())
        .version(env!("CARGO_PKG_VERSION"));
    fs::create_dir_all(&dir)
        .and_then(|()| clap_mangen::generate_to(grammar, &dir))
        .and_then(|()| clap_mangen::generate_to(daemon, &dir))
        .and_then(|()| clap_mangen::generate_to(hook, &dir))
        .with_context(|| format!("cannot write to {}", dir.display()))?;
    ui.result(&json!({ "dir": dir.to_string_lossy() }), || {
        format!("The man pages are in {}.", dir.display())
    })
}
