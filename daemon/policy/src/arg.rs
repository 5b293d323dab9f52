//! A word after expansion, of which some parts may be known only at run time.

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

/// Words joined by blanks, as a program does before it hands them to a shell.
pub(crate) fn joined(words: &[Arg]) -> Arg {
    Arg {
        text: words.iter().map(|word| word.text.as_str()).collect::<Vec<_>>().join(" "),
        doubt: words.iter().map(|word| word.doubt.clone()).max().unwrap_or_default(),
        sweeps: false,
    }
}
