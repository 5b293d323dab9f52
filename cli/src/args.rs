//! The commands of `approvalctl`. Each one's own flags are beside its code.

use std::ffi::OsString;

use approvald_sdk::args::{DaemonArgs, HomeArgs};
use clap::{Parser, Subcommand};

use crate::{
    acp, allow, ask, budget, cards, check, manual, records, remote, replay, run, sessions,
    settings, setup, watch,
};

/// Decides your coding agents' tool calls: proves them harmless, confines them, or asks you.
#[derive(Parser)]
#[command(name = "approvalctl", version, max_term_width = 100)]
#[command(after_help = "Exit codes: 0 allowed, 1 refused, 2 budget pause, 64 usage, 69 no daemon.")]
pub(crate) struct Cli {
    #[command(flatten, next_help_heading = "Common options")]
    pub(crate) home: HomeArgs,
    /// Print JSON
    #[arg(long, global = true, help_heading = "Common options")]
    pub(crate) json: bool,
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Judge a command and explain the verdict, without running it or asking anyone
    Check(check::Args),
    /// Judge your agents' past sessions, to see what would have asked. Nothing runs
    Replay(replay::Args),
    /// Ask whether a command may run, and wait for the decision
    Ask(ask::Args),
    /// Ask, then run the command
    Run(run::Args),
    /// Bring back what a command changed or deleted
    Undo(run::undo::Args),
    /// List or stop the servers and other commands that are running in the sandbox
    Jobs(run::jobs::Args),

    /// Answer every agent's cards in a live inbox
    Watch(watch::Args),
    /// List the waiting cards
    Queue(cards::QueueArgs),
    /// Show a waiting card in full
    Show(cards::ShowArgs),
    /// Allow a waiting card, or the next try of a missed one
    Approve(cards::ApproveArgs),
    /// Refuse a waiting card
    Deny(cards::DenyArgs),

    /// Set the passphrase that lets you answer from a terminal
    Passphrase(settings::PassphraseArgs),
    /// Show or set how much runs without a card
    Mode(settings::ModeArgs),
    /// Turn the sandbox on or off
    Sandbox(settings::SandboxArgs),
    /// List the live agent sessions
    Sessions,
    /// Stop asking about one kind of thing
    Allow(allow::Args),
    /// List or revoke grants
    Grants(sessions::GrantsArgs),
    /// Show, report to or extend a session's budget
    #[command(subcommand)]
    Budget(budget::Command),

    /// Let a phone or another machine answer this one's cards
    Pair(remote::PairArgs),
    /// Take a pairing code, to answer another machine's cards here
    Accept(remote::AcceptArgs),
    /// Put the cards of paired machines in this queue
    Listen,
    /// List or remove paired machines and phones
    Devices(remote::DevicesArgs),
    /// Run the mailbox through which paired machines talk
    #[command(subcommand)]
    Relay(remote::RelayCommand),

    /// Read the journal
    Log(records::LogArgs),
    /// Read, check or export the audit timeline
    #[command(subcommand)]
    Audit(records::AuditCommand),

    /// Put every agent on this machine behind approvald
    Setup(setup::Args),
    /// Check that the daemon, the sandbox and each agent's hook really work here
    Doctor(setup::DoctorArgs),
    /// Take back what `setup` did
    Uninstall(setup::UninstallArgs),
    /// Print a shell's completion script
    Completions(manual::CompletionsArgs),
    /// Write the man pages
    Man(manual::ManArgs),
    /// Guard an editor's agent, as an Agent Client Protocol proxy
    Acp(acp::Args),

    /// Describe the daemon
    Status,
    /// Stop the daemon
    Stop,
    /// Answer an agent's hook event on standard input
    #[command(disable_help_flag = true, override_help = approvald_hosts::command::help())]
    Hook {
        /// HOST, and the flags that `approvald-hook --help` lists
        #[arg(value_name = "HOST", trailing_var_arg = true, allow_hyphen_values = true)]
        words: Vec<OsString>,
    },
    /// Run a command in the sandbox, as a confined decision says to
    #[command(hide = true)]
    Confine(run::confine::Args),
    /// Run a git hook in the sandbox
    #[command(hide = true)]
    ConfineHook(run::confine::HookArgs),
    /// Run `ps` or one of its kin, and mask the secrets in its output
    #[command(hide = true)]
    MaskListing {
        /// The program's name and its arguments
        #[arg(last = true)]
        argv: Vec<std::ffi::OsString>,
    },
    /// Have the sandbox's supervisor run a program that cannot work inside
    #[command(hide = true)]
    CallOut(approvald_sandbox::CallOut),
    /// Test the sandbox, and print what was found
    #[command(hide = true)]
    ProbeSandbox(approvald_sandbox::Probe),
    /// Run the daemon
    #[command(hide = true)]
    Daemon(DaemonArgs),
    /// Show cards on the desktop. Only the daemon can start it
    #[command(hide = true)]
    Notifier,
}
