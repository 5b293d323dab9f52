//! Parsers for the values that several commands take.

use approvald_sdk::Word;
use clap::builder::{PossibleValuesParser, TypedValueParser};

/// Parses one of the API's words, such as an outcome, and lists them in the help.
pub(crate) fn word<W: Word + Default + Send + Sync + 'static>() -> impl TypedValueParser<Value = W>
{
    PossibleValuesParser::new(W::WORDS.iter().filter(|word| **word != "unspecified"))
        .map(|word| W::from_word(&word.to_lowercase()).unwrap_or_default())
}

/// Parses a session's id. An empty one, as from an unset variable, would mean every session or none.
pub(crate) fn session_id(id: &str) -> Result<String, &'static str> {
    if id.trim().is_empty() { Err("a session's id cannot be empty") } else { Ok(id.into()) }
}
