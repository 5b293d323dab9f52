//! Reads git repositories, without letting one start a program.
//!
//! A repository is untrusted: project code may have written it. [`Layout`], [`Config`] and
//! [`Index`] only read its files, each up to a bound. [`Runner`] is for the questions that need git
//! itself, and hides the repository's settings and hooks from it.

mod config;
mod error;
mod file;
pub mod hooks;
mod index;
mod layout;
mod runner;

pub use crate::{
    config::{Config, Setting},
    error::Error,
    index::{Entry, EntryKind, FileTimes, Index, ObjectId, tracked},
    layout::{Layout, workspace},
    runner::{Output, Runner},
};
