//! `approvalctl hook`. It runs before every tool call, so it skips the rest of the command line's
//! grammar, and it takes nothing from the environment, which a project can set.

use std::{env, ffi::OsString, io::Write, process::ExitCode, time::Duration};

use approvald_hosts::{Host, hook};
use approvald_sdk::args::HomeArgs;
use approvald_sdk::{Home, Launch};
use clap::{
    Parser,
    builder::{PossibleValuesParser, TypedValueParser},
};

/// The status that every host reads as a refusal. They let a call through on any other failure.
const REFUSED: u8 = 2;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The agent that calls
    #[arg(value_parser = host())]
    host: Host,
    /// How long the host waits for this hook
    #[arg(long, value_name = "SECS")]
    host_timeout: Option<u64>,
}

/// Answer an agent's hook event on standard input
#[derive(Parser)]
#[command(name = "approvalctl hook", bin_name = "approvalctl hook")]
struct CommandLine {
    #[command(flatten)]
    home: HomeArgs,
    #[command(flatten)]
    args: Args,
    #[arg(long, hide = true)]
    json: bool,
}

/// Parses a host's name, and lists them in the help.
pub(crate) fn host() -> impl TypedValueParser<Value = Host> {
    PossibleValuesParser::new(Host::ALL.map(|host| host.name))
        .try_map(|name| Host::named(&name).ok_or("no such host"))
}

/// Runs the hook, if that is the command.
pub(crate) fn run_if_called() -> Option<ExitCode> {
    let mut words: Vec<_> = env::args_os().collect();
    let mut at = 1;
    while let Some(flag) = words.get(at)?.as_encoded_bytes().strip_prefix(b"--") {
        at += if flag == b"json" || flag.contains(&b'=') { 1 } else { 2 };
    }
    (words.remove(at) == "hook").then(|| {
        match usual(&words).map_or_else(|| CommandLine::try_parse_from(&words), Ok) {
            Ok(CommandLine { home, args, .. }) => match home.resolve(Home::of_account) {
                Ok(home) => {
                    let home =
                        home.launching(Launch::Approvalctl { program: None, inherit_env: false });
                    hook::run(args.host, &home, args.host_timeout.map(Duration::from_secs))
                }
                Err(cause) => hook::refuse(args.host, &cause),
            },
            Err(mistake) => {
                let _ = mistake.print().and_then(|()| std::io::stdout().flush());
                ExitCode::from(if mistake.use_stderr() { REFUSED } else { 0 })
            }
        }
    })
}

/// The command line as `setup` writes it. Building a parser takes a twentieth of a hook's time, so
/// that is left for help, mistakes and every other spelling.
fn usual(words: &[OsString]) -> Option<CommandLine> {
    let (mut home, mut host, mut host_timeout) = (HomeArgs::default(), None, None);
    let mut words = words.iter().skip(1);
    while let Some(word) = words.next() {
        let mut value = || words.next().filter(|value| value.as_encoded_bytes().starts_with(b"/"));
        match word.to_str()? {
            "--home" => home.home = Some(value()?.into()),
            "--config-dir" => home.config_dir = Some(value()?.into()),
            "--state-dir" => home.state_dir = Some(value()?.into()),
            "--user-home" => home.user_home = Some(value()?.into()),
            "--host-timeout" => host_timeout = Some(words.next()?.to_str()?.parse().ok()?),
            name if host.is_none() => host = Some(Host::named(name)?),
            _ => return None,
        }
    }
    let is_split = home.config_dir.is_some();
    let is_one_home = is_split == home.state_dir.is_some() && !(is_split && home.home.is_some());
    is_one_home.then_some(CommandLine {
        home,
        args: Args { host: host?, host_timeout },
        json: false,
    })
}
