//! The command-line flags that approvald's own programs share.

use std::{path::PathBuf, process};

use clap::{Args, Parser};

use crate::{Error, Home};

/// The exit code for a command line that makes no sense.
pub const EXIT_USAGE: u8 = 64;

/// Where approvald keeps its files.
#[derive(Args, Clone, Debug, Default)]
pub struct HomeArgs {
    /// Keep the config, state and sockets under DIR [env: APPROVALD_HOME]
    #[arg(long, global = true, value_name = "DIR")]
    pub home: Option<PathBuf>,
    /// The directory of config.toml
    #[arg(long, global = true, hide = true, requires = "state_dir", conflicts_with = "home")]
    pub config_dir: Option<PathBuf>,
    /// The directory of the state and sockets
    #[arg(long, global = true, hide = true, requires = "config_dir")]
    pub state_dir: Option<PathBuf>,
    /// The person's home directory
    #[arg(long, global = true, hide = true)]
    pub user_home: Option<PathBuf>,
}

impl HomeArgs {
    /// The home that the flags name, or else the one that `fallback` gives.
    pub fn resolve(&self, fallback: fn() -> Result<Home, Error>) -> Result<Home, Error> {
        let home = match (&self.home, &self.config_dir, &self.state_dir) {
            (Some(dir), ..) => Home::at(dir),
            (None, Some(config), Some(state)) => Home::split(config, state),
            _ => fallback()?,
        };
        Ok(match &self.user_home {
            Some(user_home) => home.for_user(user_home),
            None => home,
        })
    }
}

/// How to run the daemon.
#[derive(Args, Clone, Debug)]
pub struct DaemonArgs {
    /// Leave the starting process's session and descriptors behind
    #[arg(long, hide = true)]
    pub detach: bool,
}

/// Parses the command line, or exits: with 0 after help, and with [`EXIT_USAGE`] after a mistake.
pub fn parse_args<T: Parser>() -> T {
    parse_args_or(|| EXIT_USAGE)
}

/// As [`parse_args`], but a mistake exits with the status that `status_of_mistake` gives.
pub fn parse_args_or<T: Parser>(status_of_mistake: fn() -> u8) -> T {
    T::try_parse().unwrap_or_else(|error| {
        let _ = error.print();
        process::exit(if error.use_stderr() { status_of_mistake().into() } else { 0 })
    })
}
