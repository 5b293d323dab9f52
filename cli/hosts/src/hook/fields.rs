//! Reading a payload.

use std::io;

use serde_json::Value;

/// What is wrong with a payload. Each message continues "the hook's input".
#[derive(Debug, thiserror::Error)]
pub(crate) enum BadPayload {
    #[error("could not be read: {0}")]
    Unreadable(io::Error),
    #[error("did not arrive within 10 s")]
    Unfinished,
    #[error("is over the limit of 64 MiB")]
    Oversized,
    #[error("is not valid UTF-8")]
    NotUtf8,
    #[error("is not valid JSON ({0})")]
    NotJson(serde_json::Error),
    #[error("has no text in its field `{0}`")]
    Missing(&'static str),
}

/// A JSON value whose fields may be missing.
#[derive(Clone, Copy)]
pub(crate) struct Fields<'a>(&'a Value);

impl<'a> Fields<'a> {
    pub(crate) fn of(value: &'a Value) -> Self {
        Self(value)
    }

    pub(crate) fn value(self) -> &'a Value {
        self.0
    }

    pub(crate) fn at(self, key: &str) -> Self {
        Self(&self.0[key])
    }

    pub(crate) fn has(self, key: &str) -> bool {
        !self.0[key].is_null()
    }

    /// The field's text. Empty if there is none.
    pub(crate) fn text(self, key: &str) -> &'a str {
        self.0[key].as_str().unwrap_or_default()
    }

    /// The field's text, which must be there.
    pub(crate) fn need(self, key: &'static str) -> Result<&'a str, BadPayload> {
        self.need_any(&[key])
    }

    /// The text of the first of these fields that is there.
    pub(crate) fn need_any(self, keys: &[&'static str]) -> Result<&'a str, BadPayload> {
        let found = keys.iter().find_map(|key| self.0[key].as_str());
        found.ok_or(BadPayload::Missing(keys.first().copied().unwrap_or_default()))
    }

    /// The field's texts, whether it holds one or a list.
    pub(crate) fn texts(self, key: &str) -> Vec<&'a str> {
        match &self.0[key] {
            Value::Array(items) => items.iter().filter_map(Value::as_str).collect(),
            one => one.as_str().into_iter().collect(),
        }
    }

    /// Whether a switch is on. Some hosts take the word as well as the value.
    pub(crate) fn on(self, key: &str) -> bool {
        self.0[key] == true || self.0[key] == "true"
    }

    pub(crate) fn count(self, key: &str) -> u64 {
        self.0[key].as_u64().unwrap_or_default()
    }
}
