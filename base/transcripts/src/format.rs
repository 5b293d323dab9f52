//! What a transcript format supplies, and what is read from it.

use std::path::{Path, PathBuf};

use approvald_base::hosts::Host;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

/// One host's transcript, which is a file of JSON lines.
pub(crate) trait Format: Sync {
    /// The host that writes it.
    fn host(&self) -> &'static Host;

    /// Every line that [`Self::usage`] needs holds one of these. Other lines are not parsed.
    fn usage_marks(&self) -> &'static [&'static str];

    /// The model request that `line` records, if it records one.
    fn usage(&self, line: &[u8], context: &mut Context) -> Option<UsageRecord>;

    /// The folder in which the sub-agents of `transcript` write their own, if no event names those.
    fn sub_agents(&self, _transcript: &Path, _session: &str) -> Option<PathBuf> {
        None
    }

    /// The folders of past transcripts, below the host's settings folder.
    fn history_dirs(&self) -> &'static [&'static str] {
        &[]
    }

    /// The tool calls in one record. `cwd` is the directory that the file last named.
    fn calls(&self, _record: &Value, _cwd: &mut Option<String>) -> Vec<PastCall> {
        Vec::new()
    }
}

/// What the earlier lines of a file say about the next ones. It is stored with the place in the
/// file.
#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct Context {
    /// The model of the current turn.
    pub(crate) model: String,
    /// The host's own running total of tokens, as last seen.
    pub(crate) total: u64,
    /// The host writes a request in two kinds of record, and this says which came last.
    pub(crate) counted: Counted,
    /// While the file is still copying another session's history: the time of the last copied line,
    /// in Unix milliseconds.
    pub(crate) copied_at: Option<i64>,
}

/// The kind of record from which the latest request was counted, until its twin has been seen.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
pub(crate) enum Counted {
    #[default]
    Neither,
    FromRecord,
    FromTotal,
}

/// A model request, as one line records it.
pub(crate) struct UsageRecord {
    pub(crate) call: ModelCall,
    /// In a form that sorts by time.
    pub(crate) timestamp: String,
}

impl UsageRecord {
    pub(crate) fn new(id: String, model: String, tokens: Tokens, timestamp: &Value) -> Self {
        Self { call: ModelCall { id, model, tokens }, timestamp: text(timestamp) }
    }
}

/// One model request.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ModelCall {
    /// The provider's id for it. Empty: it cannot be told from a repeat, and always counts.
    pub id: String,
    /// The model. A Claude model in fast mode has `-fast` after its name.
    pub model: String,
    /// Its tokens.
    pub tokens: Tokens,
}

/// The tokens of one model request. No count includes another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tokens {
    /// Input that did not touch the cache.
    pub input: u64,
    /// Output, reasoning included.
    pub output: u64,
    /// Input read from the cache.
    pub cache_read: u64,
    /// Input written to the cache.
    pub cache_write: u64,
    /// Input written to the cache for an hour.
    pub cache_write_hour: u64,
}

impl Tokens {
    /// The tokens of a host whose count of input includes the cached ones.
    pub(crate) fn inclusive(input: u64, output: u64, cache_read: u64, cache_write: u64) -> Self {
        let input = input.saturating_sub(cache_read).saturating_sub(cache_write);
        Self { input, output, cache_read, cache_write, cache_write_hour: 0 }
    }

    /// The counts, in the order of the fields.
    pub fn counts(self) -> [u64; 5] {
        [self.input, self.output, self.cache_read, self.cache_write, self.cache_write_hour]
    }

    /// Their sum, which stops at the largest number.
    pub fn total(self) -> u64 {
        self.counts().into_iter().fold(0, u64::saturating_add)
    }
}

/// One tool call that an agent made.
#[derive(Debug)]
pub struct PastCall {
    /// The host whose tool it is.
    pub host: &'static Host,
    /// The host's id for the call, if the file has one.
    pub id: Option<String>,
    /// Tells its session from the others of a [`History`](crate::History).
    pub session: String,
    /// The tool, as the host's hook names it.
    pub tool: String,
    /// Its input, as the host's hook gets it. Null if a script computed that.
    pub input: Value,
    /// Where it ran, if the file says.
    pub cwd: Option<String>,
}

impl PastCall {
    pub(crate) fn new(host: &'static Host, tool: &str, input: Value, cwd: Option<String>) -> Self {
        Self { host, id: None, session: String::new(), tool: tool.into(), input, cwd }
    }
}

/// Parses the members of a line that `T` names. The rest, which may be large, is skipped.
pub(crate) fn parse<T: DeserializeOwned>(line: &[u8]) -> Option<T> {
    serde_json::from_slice(line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line)).ok()
}

/// A count as written. A negative one is none, and one too large for an integer is the largest.
pub(crate) fn count(value: &Value) -> u64 {
    value.as_u64().or_else(|| value.as_f64().map(|number| number as u64)).unwrap_or(0)
}

/// The text of a string. Empty for any other value.
pub(crate) fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

/// The text of a string.
pub(crate) fn optional_text(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned)
}
