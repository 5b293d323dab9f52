//! What analysis finds: a request is a list of steps, and each step has effects.

use std::ops::Range;

use crate::{Cause, Impact};

/// One command, redirection, file access, fetch or tool call.
#[derive(Clone, Debug, Default)]
pub(crate) struct Step {
    /// Its text, as written.
    pub text: String,
    /// Where the shell line holds it.
    pub span: Range<usize>,
    /// A command's words after expansion.
    pub argv: Vec<Arg>,
    /// The same without the options that come before a subcommand, where there are any.
    pub plain_argv: Vec<Arg>,
    /// How many of its words name what it does, as `cargo test` does. Zero: all of them.
    pub name_words: usize,
    /// Its trust key, if its words are fixed.
    pub key: Option<String>,
    /// The step that runs this one, as `timeout` or `sh -c` does.
    pub parent: Option<usize>,
    /// It will reach the daemon as a request of its own, and is judged in full then.
    pub deferred: bool,
    /// It only sends such a request.
    pub forwards: bool,
    /// Its program's name comes from an expansion, which could be resolved.
    pub indirect: bool,
    /// What it does.
    pub effects: Vec<Effect>,
}

/// One thing that a step does.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Effect {
    /// Something that needs no further weighing, with the sentence that says so.
    Plain(Cause, String),
    /// It uses a path.
    Path { usage: Usage, target: Target, redirect: bool },
    /// It contacts a host, and perhaps sends it data.
    Host { host: String, sends: bool },
    /// It calls a tool, named as `server/name`.
    Tool(String),
    /// It may change any file of the workspace.
    ChangesWorkTree,
    /// It puts something at stake.
    Impact(Impact),
}

/// What is done with a path.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Usage {
    /// Only names and metadata are seen.
    List,
    /// Opaque code is given it.
    Mention,
    /// Its content is read.
    Read,
    /// It is created if missing, or its metadata changes.
    Create,
    /// Its content is changed or added to.
    Edit,
    /// Its content is replaced.
    Replace,
    /// It is moved elsewhere, with all that it holds.
    MoveAway,
    /// It is deleted, unless it is a directory.
    Delete,
    /// It is deleted with all that it holds.
    DeleteTree,
}

impl Usage {
    pub fn writes(self) -> bool {
        !matches!(self, Self::List | Self::Mention | Self::Read)
    }
}

/// A path that a step names.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Target {
    /// As the step gives it.
    pub written: String,
    /// Absolute and without `.` or `..`, with links left as they are. `None`: it is computed.
    pub named: Option<String>,
    /// With links resolved. `None`: it cannot be resolved ahead of time.
    pub real: Option<String>,
    /// Something is there now.
    pub exists: bool,
}

/// Stands for the computed part of an [`Arg`].
pub(crate) const HOLE: char = '…';

/// A word after expansion.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub(crate) struct Arg {
    /// Its text, with a [`HOLE`] for each part that is only known at run time.
    pub text: String,
    /// What the holes may hold.
    pub doubt: Doubt,
    /// It is a match of a glob that takes everything in its directory.
    pub sweeps: bool,
}

/// How little is known of a word. A later variant knows less.
#[derive(Clone, Debug, Default, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) enum Doubt {
    /// It has no holes.
    #[default]
    None,
    /// Each of its holes is one number.
    Number,
    /// Its holes hold any number of numbers, perhaps none.
    Numbers,
    /// Its holes hold no blank or wildcard, and do not start with a dash.
    Token,
    /// It is the plain name of a file that holds no secret, or several such names.
    SafeFile,
    /// It is one word.
    Word,
    /// It is any number of words.
    Words,
}

impl Arg {
    pub fn known(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub fn unknown(doubt: Doubt) -> Self {
        Self { text: HOLE.into(), doubt, sweeps: false }
    }

    /// Its text, if it has no holes.
    pub fn literal(&self) -> Option<&str> {
        (self.doubt == Doubt::None).then_some(&self.text)
    }

    pub fn is(&self, text: &str) -> bool {
        self.literal() == Some(text)
    }

    /// Its text, if only numbers are missing, with `1` for each. Good for reading a script.
    pub fn script(&self) -> Option<String> {
        match self.doubt {
            Doubt::None => Some(self.text.clone()),
            Doubt::Number => Some(self.text.replace(HOLE, "1")),
            _ => None,
        }
    }

    /// Like [`Self::script`], for arithmetic, where a number that is missing can do no harm.
    pub fn expression(&self) -> Option<String> {
        (self.doubt <= Doubt::Numbers).then(|| self.text.replace(HOLE, "1"))
    }

    /// Whether it is made of holes alone.
    pub fn is_wholly_computed(&self) -> bool {
        self.doubt != Doubt::None && self.text.chars().all(|c| c == HOLE)
    }

    /// Whether it could be several words.
    pub fn may_be_several(&self) -> bool {
        matches!(self.doubt, Doubt::SafeFile | Doubt::Words)
    }

    /// Whether a hole could turn it into an option, or into further words.
    pub fn may_be_option(&self) -> bool {
        self.doubt == Doubt::Words || (self.doubt == Doubt::Word && self.text.starts_with(HOLE))
    }

    /// A part of this word, such as an option's value.
    pub fn part(&self, text: &str) -> Self {
        let doubt = if text.contains(HOLE) { self.doubt.clone() } else { Doubt::None };
        Self { text: text.to_owned(), doubt, sweeps: false }
    }
}

/// Quotes a word so that a shell reads it back unchanged.
pub(crate) fn quote(word: &str) -> String {
    let plain = |c: char| c.is_alphanumeric() || c == HOLE || "%+,-./:=@_".contains(c);
    if !word.is_empty() && word.chars().all(plain) {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

/// The shell line that gives `argv`.
pub(crate) fn spell(argv: &[Arg]) -> String {
    argv.iter().map(|arg| quote(&arg.text)).collect::<Vec<_>>().join(" ")
}

/// Sets a piece of the input apart in a sentence, cut to a readable length.
pub(crate) fn cite(text: &str) -> String {
    const MAX_CHARS: usize = 240;
    if text.chars().nth(MAX_CHARS).is_none() {
        return format!("`{text}`");
    }
    // Cut between words: half of a secret would no longer be recognised and masked.
    let breaks = text.char_indices().take(MAX_CHARS).filter(|(_, c)| c.is_whitespace());
    format!("`{}{HOLE}`", &text[..breaks.last().map_or(0, |(at, _)| at)])
}
