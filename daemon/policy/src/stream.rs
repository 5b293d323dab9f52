//! What is known of the data that flows between commands.

use std::rc::Rc;

use crate::arg::{Arg, Doubt};
use crate::fs::Sweep;

/// Where a program starts, and with what input.
#[derive(Clone, Copy)]
pub(crate) struct Launch<'l> {
    pub cwd: Option<&'l str>,
    pub input: &'l Stream,
}

/// What flows through a pipe.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Stream {
    /// Anything, through a pipe or from a file.
    #[default]
    Unknown,
    /// An input that may be no pipe or file at all: the line's own, or a device.
    Inherited,
    /// This text, perhaps with holes.
    Text(Rc<Arg>),
    /// The names of files.
    Names(Rc<Names>),
}

/// Names of the files that a sweep takes below some roots.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Names {
    pub cwd: String,
    pub roots: Vec<Arg>,
    pub sweep: Sweep,
    /// They are separated by NUL, and not by line breaks.
    pub null: bool,
}

impl Stream {
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text(Rc::new(Arg::known(text)))
    }

    /// One value of which only the kind is known.
    pub fn one(doubt: Doubt) -> Self {
        Self::Text(Rc::new(Arg::unknown(doubt)))
    }

    pub fn literal(&self) -> Option<&str> {
        match self {
            Self::Text(text) => text.literal(),
            _ => None,
        }
    }
}
