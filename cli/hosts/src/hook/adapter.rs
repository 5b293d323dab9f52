//! What the hook needs of a host.

use approvald_base::hosts::Host;
use serde_json::Value;

use super::{
    event::Event,
    fields::{BadPayload, Fields},
    reply::Reply,
};

/// One host's payloads and answers.
pub(crate) trait Adapter: Sync {
    /// The host.
    fn host(&self) -> &'static Host;

    /// What a payload says has happened.
    fn read(&self, payload: Fields) -> Result<Event, BadPayload>;

    /// Whether the payload is certainly of an event that decides nothing, such as the end of a
    /// call. A failure then refuses nothing either. The payload may be only the start of a broken
    /// one.
    fn only_reports(&self, payload: Fields) -> bool;

    /// `reply` as the host wants it. `None` prints nothing. The payload may be broken here too.
    fn write(&self, payload: Fields, reply: &Reply) -> Option<Value>;

    /// A line that shows `text` to the person at once, ahead of the answer. Most hosts would take
    /// it for a broken answer.
    fn announce(&self, _text: &str) -> Option<Value> {
        None
    }

    /// Whether the host has closed its own prompt since `since`, in Unix milliseconds.
    fn prompt_closed(&self, _since: u128) -> bool {
        false
    }
}
