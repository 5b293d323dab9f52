//! The hook's command line, which `approvald-hook` and `approvalctl hook` share.
//!
//! The hook takes nothing from the environment, which a project can set.

use std::{process::ExitCode, time::Duration};

use approvald_base::hosts::{self, Host};
use approvald_sdk::{Home, Launch, args::HomeArgs};
use clap::{
    Parser,
    builder::{PossibleValuesParser, TypedValueParser},
};

pub use crate::hook::EXIT_REFUSED;
use crate::{adapters, hook};

/// What the hook needs to know beside its home.
#[derive(clap::Args)]
pub struct HookArgs {
    /// The agent that calls
    #[arg(value_parser = host_parser())]
    host: &'static Host,
    /// How long the host waits for this hook
    #[arg(long, value_name = "SECS")]
    host_timeout: Option<u64>,
}

/// Answers a coding agent's hook event on standard input. `approvalctl setup` wires it.
#[derive(Parser)]
#[command(name = "approvald-hook", version)]
pub struct CommandLine {
    #[command(flatten)]
    home: HomeArgs,
    #[command(flatten)]
    hook: HookArgs,
}

/// The `approvald-hook` program.
pub fn main() -> ExitCode {
    let CommandLine { home, hook } = approvald_sdk::args::parse_args_or(|| EXIT_REFUSED);
    run(&home, &hook)
}

/// Answers the event on standard input.
pub fn run(home: &HomeArgs, args: &HookArgs) -> ExitCode {
    let launch = Launch::Approvalctl { program: None, inherit_env: false };
    let home = home.resolve(Home::of_account).map(|home| home.launching(launch));
    let timeout = Duration::from_secs(args.host_timeout.unwrap_or(args.host.hook_timeout_secs));
    match adapters::HOOK_SIDES.iter().find(|adapter| adapter.host().name == args.host.name) {
        Some(adapter) => hook::run(*adapter, home, timeout),
        None => EXIT_REFUSED.into(),
    }
}

/// Parses a host's name, and lists the names in the help.
pub fn host_parser() -> impl TypedValueParser<Value = &'static Host> {
    PossibleValuesParser::new(hosts::ALL.map(|host| host.name))
        .try_map(|name| hosts::named(&name).ok_or("no such host"))
}
