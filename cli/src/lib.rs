//! `approvalctl`. Its commands reach the daemon through the SDK, as any other client does.

mod acp;
mod admit;
mod allow;
mod args;
mod ask;
mod budget;
mod cards;
mod check;
mod manual;
mod phone;
mod records;
mod remote;
mod replay;
mod run;
mod sessions;
mod settings;
mod setup;
mod status;
mod table;
mod ui;
mod values;
mod watch;

use std::{env, process::ExitCode};

use anyhow::Result;
use approvald_hosts::command as hook;
use approvald_sdk::{
    Home, Launch,
    args::{DaemonArgs, EXIT_USAGE, HomeArgs, parse_args_or},
};
use clap::CommandFactory;

use crate::{
    args::{Cli, Command},
    ui::Ui,
};

/// The `approvalctl` program. `run_daemon` is its hidden `daemon` command.
pub fn main(run_daemon: fn(&HomeArgs, &DaemonArgs) -> ExitCode) -> ExitCode {
    if let Some(status) = approvald_sandbox::run_helper(env::args_os().skip(1)) {
        return status.into();
    }
    approvald_base::names::avoid_system_modules();
    let Cli { home, json, command } = parse_args_or(status_of_mistake);
    match &command {
        Command::Daemon(args) => return run_daemon(&home, args),
        Command::Hook { .. } => return hook::main().into(),
        Command::Confine(args) => return run::confine::confine(&home, args),
        Command::CallOut(call_out) => return call_out.run().into(),
        Command::ConfineHook(args) => return run::confine::confine_hook(&home, args),
        _ => {}
    }
    let run = || {
        let home = home
            .resolve(Home::from_env)?
            .launching(Launch::Approvalctl { program: None, inherit_env: true });
        setup::lasting::hand_over(&home)?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let exit = runtime.block_on(dispatch(&Ui { home, json }, command));
        // A read of standard input may still be blocked.
        runtime.shutdown_background();
        exit
    };
    run().unwrap_or_else(|error| ui::fail(&error, json))
}

/// The exit status for a command line that cannot be parsed. A hook's must read as a refusal.
fn status_of_mistake() -> u8 {
    let grammar = Cli::command();
    let command = env::args_os().skip(1).find(|word| grammar.find_subcommand(word).is_some());
    if command.is_some_and(|name| name == "hook") { hook::EXIT_REFUSED } else { EXIT_USAGE }
}

async fn dispatch(ui: &Ui, command: Command) -> Result<ExitCode> {
    match command {
        Command::Check(args) => check::check(ui, args).await,
        Command::Replay(args) => replay::replay(ui, args).await,
        Command::Ask(args) => ask::ask(ui, args).await,
        Command::Run(args) => run::run(ui, args).await,
        Command::Undo(args) => run::undo::undo(ui, &args),
        Command::Jobs(args) => run::jobs::jobs(ui, args),
        Command::ProbeSandbox(probe) => run::confine::probe(&ui.home, &probe),
        Command::Watch(args) => watch::watch(ui, args).await,
        Command::Queue(args) => cards::queue(ui, args).await,
        Command::Show(args) => cards::show(ui, args).await,
        Command::Approve(args) => cards::approve(ui, args).await,
        Command::Deny(args) => cards::deny(ui, args).await,
        Command::Passphrase(args) => settings::passphrase(ui, args).await,
        Command::Mode(args) => settings::mode(ui, args).await,
        Command::Sandbox(args) => settings::sandbox(ui, args).await,
        Command::Sessions => sessions::sessions(ui).await,
        Command::Allow(args) => allow::allow(ui, args).await,
        Command::Grants(args) => sessions::grants(ui, args).await,
        Command::Budget(command) => budget::budget(ui, command).await,
        Command::Pair(args) => remote::pair(ui, args).await,
        Command::Accept(args) => remote::accept(ui, args).await,
        Command::Listen => remote::listen(ui).await,
        Command::Devices(args) => remote::devices(ui, args).await,
        Command::Relay(command) => remote::relay(ui, command).await,
        Command::Log(args) => records::log(ui, args).await,
        Command::Audit(command) => records::audit(ui, command).await,
        Command::Status => status::status(ui).await,
        Command::Setup(args) => setup::setup(ui, args).await,
        Command::Doctor(args) => setup::doctor(ui, args).await,
        Command::Uninstall(args) => setup::uninstall(ui, args).await,
        Command::Completions(args) => manual::completions(ui, args, &Cli::command()),
        Command::Man(args) => manual::man(ui, args, Cli::command()),
        Command::Acp(args) => acp::acp(ui, args).await,
        Command::MaskListing { argv } => Ok(approvald_sandbox::listings::run_masked(&argv)?),
        Command::Stop => status::stop(ui).await,
        Command::Notifier => {
            Ok(approvald_notifier::run(&ui.home).await.map(|()| ExitCode::SUCCESS)?)
        }
        Command::Hook { .. }
        | Command::Daemon(_)
        | Command::Confine(_)
        | Command::ConfineHook(_)
        | Command::CallOut(_) => {
            anyhow::bail!("this command does not run on the async runtime")
        }
    }
}
