//! The programs that draw dialogs.

// All three are built and tested everywhere, though a platform uses only its own.
#[cfg_attr(target_os = "macos", allow(dead_code, reason = "for Linux"))]
pub mod kdialog;
#[cfg_attr(not(target_os = "macos"), allow(dead_code, reason = "for macOS"))]
pub mod osascript;
#[cfg_attr(target_os = "macos", allow(dead_code, reason = "for Linux"))]
pub mod zenity;

use crate::page::{Choice, Page};

/// How to speak to one dialog program.
pub struct Program {
    /// Its file name.
    pub name: &'static str,
    /// Variables that it needs.
    pub environment: &'static [(&'static str, &'static str)],
    /// The arguments that show a page.
    pub ask: fn(&Page) -> Vec<String>,
    /// Reads its exit status and output. `None`: it failed.
    pub reply: fn(&Page, i32, &str) -> Option<Reply>,
    /// The arguments that show the text on its standard input.
    pub show_input: &'static [&'static str],
    /// The arguments that post a notification, which takes no focus.
    pub notify: fn(&str) -> Vec<String>,
}

/// What a program's exit status and output say.
#[derive(Debug, Eq, PartialEq)]
pub enum Reply {
    /// The person chose.
    Chose(Choice),
    /// The person closed the dialog, or else the program failed: it exits the same way for both.
    ClosedOrFailed,
}
