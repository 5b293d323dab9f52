//! The settings: read from `config.toml` and the daemon's environment, and read again after an edit.

mod edit;
mod file;
mod parse;
mod projects;
mod settings;
#[cfg(test)]
mod tests;
mod values;
mod verify;
mod watched;

pub(crate) use self::{
    edit::Edit,
    file::{Argv, Hook},
    projects::Projects,
    settings::Settings,
    values::{Config, OwnMode},
};
