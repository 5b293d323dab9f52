//! The hook's command line, for both `approvald-hook` and `approvalctl hook`.
//!
//! It is parsed with lexopt, because building even a small clap parser takes a tenth of a hook's
//! time. The hook takes nothing from the environment, which a project can set.

use std::{
    io::{self, Write},
    time::Duration,
};

use approvald_base::{hosts, names};
use approvald_sdk::{Home, Launch, args::HomeArgs};
use lexopt::{Error, Parser, prelude::*};

pub use crate::hook::EXIT_REFUSED;
use crate::{
    adapters,
    hook::{self, Adapter},
};

enum Command {
    Answer { adapter: &'static dyn Adapter, home: HomeArgs, host_timeout: Duration },
    Help,
    Version,
}

/// Runs the hook on this process's arguments, and gives its exit status.
pub fn main() -> u8 {
    let text = match parse(Parser::from_env()) {
        Ok(Command::Answer { adapter, home, host_timeout }) => {
            let launch = Launch::Approvalctl { program: None, inherit_env: false };
            let of_account = || {
                names::avoid_system_modules();
                Home::of_account()
            };
            let home = home.resolve(of_account).map(|home| home.launching(launch));
            return hook::run(adapter, home, host_timeout);
        }
        Ok(Command::Help) => help(),
        Ok(Command::Version) => format!("approvald-hook {}", env!("CARGO_PKG_VERSION")),
        Err(mistake) => {
            let _ = writeln!(io::stderr(), "approvald-hook: {mistake}\n\n{}", help());
            return EXIT_REFUSED;
        }
    };
    let _ = writeln!(io::stdout(), "{text}");
    0
}

/// What `--help` prints.
pub fn help() -> String {
    format!(
        "\
Answers a coding agent's hook event on standard input. `approvalctl setup` wires it.

Usage: approvald-hook [--home DIR] HOST [--host-timeout SECS]
       approvalctl [--home DIR] hook HOST [--host-timeout SECS]

  HOST                 The agent that calls: {}
  --home DIR           Where the config, state and sockets are kept
  --host-timeout SECS  How long the agent waits for this hook",
        hosts::ALL.map(|host| host.name).join(", ")
    )
}

fn parse(mut parser: Parser) -> Result<Command, Error> {
    let mut home = HomeArgs::default();
    let mut adapter = None;
    let mut timeout_secs = None;
    while let Some(arg) = parser.next()? {
        match arg {
            Long("home") => home.home = Some(parser.value()?.into()),
            Long("config-dir") => home.config_dir = Some(parser.value()?.into()),
            Long("state-dir") => home.state_dir = Some(parser.value()?.into()),
            Long("user-home") => home.user_home = Some(parser.value()?.into()),
            Long("host-timeout") => timeout_secs = Some(parser.value()?.parse()?),
            // Every command of `approvalctl` takes this, and the hook prints JSON anyway.
            Long("json") => {}
            Long("help") | Short('h') => return Ok(Command::Help),
            Long("version") | Short('V') => return Ok(Command::Version),
            Value(word) if adapter.is_none() && word == "hook" => {}
            Value(name) if adapter.is_none() => {
                let named = adapters::HOOK_SIDES.iter().find(|it| name == it.host().name);
                adapter = Some(*named.ok_or_else(|| format!("there is no host {name:?}"))?);
            }
            _ => return Err(arg.unexpected()),
        }
    }
    let is_split = home.config_dir.is_some();
    if is_split != home.state_dir.is_some() || (is_split && home.home.is_some()) {
        return Err("give either --home, or both --config-dir and --state-dir".into());
    }
    let adapter = adapter.ok_or("HOST is missing")?;
    let seconds = timeout_secs.unwrap_or(adapter.host().hook_timeout_secs);
    Ok(Command::Answer { adapter, home, host_timeout: Duration::from_secs(seconds) })
}
