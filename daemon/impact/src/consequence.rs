//! The result of a measurement.

use std::path::PathBuf;

/// One consequence of a call.
#[derive(Clone, Debug, Default)]
pub struct Consequence {
    /// It, in words. Names in it are raw: mask them and escape them.
    pub text: String,
    /// The files whose present content would be lost, as far as they were counted.
    pub files: Vec<PathBuf>,
    /// The size of those files, where it was added up.
    pub bytes: u64,
    /// It concerns commits or stashes, and not the work tree.
    pub in_history: bool,
    /// There may be more than was counted.
    pub partial: bool,
}

impl Consequence {
    pub(crate) fn partial(text: String) -> Self {
        Self { partial: true, ..text.into() }
    }

    pub(crate) fn in_history(text: String) -> Self {
        Self { in_history: true, ..text.into() }
    }
}

impl From<String> for Consequence {
    fn from(text: String) -> Self {
        Self { text, ..Self::default() }
    }
}
