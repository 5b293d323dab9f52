//! What one program does by itself: by its catalogue entry, and by a reader where its arguments are
//! a language of their own.
//!
//! A reader only adds effects to the current step. It sees nothing of the shell's state, and starts
//! no other command: programs that do are in [`shell`](crate::shell).

pub(crate) mod awk;
pub(crate) mod control;
pub(crate) mod database;
pub(crate) mod files;
pub(crate) mod gh;
pub(crate) mod git;
pub(crate) mod help;
pub(crate) mod locate;
pub(crate) mod naming;
pub(crate) mod network;
pub(crate) mod opaque;
pub(crate) mod packages;
pub(crate) mod processes;
pub(crate) mod search;
pub(crate) mod sed;
pub(crate) mod small;
pub(crate) mod ssh;
pub(crate) mod table;
pub(crate) mod tar;
pub(crate) mod transfer;
pub(crate) mod views;
