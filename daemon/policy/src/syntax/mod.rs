//! Reads shell text into its parts. What the parts do is for [`shell`](crate::shell) to say.

pub(crate) mod braces;
mod key;
mod script;
pub(crate) mod word;

pub(crate) use self::key::{is_neutral, key_of, trust_key};
pub(crate) use self::script::{MAX_BYTES, Source, Unparsed, is_name, parse, raw};
pub(crate) use self::word::Piece;
