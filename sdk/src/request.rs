//! Completes and checks messages before they are sent, for both askers.

use std::{
    hash::{BuildHasher, RandomState},
    time::SystemTime,
};

use approvald_proto::{CheckRequest, Event, MAX_REQUEST_BYTES, Mode, Request, Session, event};
use prost::Message;

use crate::Error;

/// A new request id. Ids sort by time, and are unique without being secret.
pub fn new_id() -> String {
    let seconds = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    // Each `RandomState` has keys of its own, from the system's randomness.
    format!("{seconds:08x}{:012x}", RandomState::new().hash_one(()) >> 16)
}

/// Gives a request the id by which the daemon knows it when it is sent again.
pub(crate) fn with_id(mut request: Request) -> Request {
    if request.id.is_empty() {
        request.id = new_id();
    }
    request
}

pub(crate) fn within_limit(request: &Request) -> Result<(), Error> {
    let size = request.encoded_len();
    if size > MAX_REQUEST_BYTES {
        let message = format!("the request is {size} bytes, over the limit of 8 MiB");
        return Err(Error::OverLimit(message));
    }
    Ok(())
}

pub(crate) fn check(request: Request, mode: Option<Mode>) -> Result<CheckRequest, Error> {
    within_limit(&request)?;
    Ok(CheckRequest { request: Some(request), mode: mode.unwrap_or_default().into() })
}

/// Usage gets an id, so that it counts once if it is sent again.
pub(crate) fn event(session: Option<Session>, kind: event::Kind) -> Event {
    let id = if matches!(kind, event::Kind::Usage(_)) { new_id() } else { String::new() };
    Event { session, kind: Some(kind), id, parent: String::new() }
}
