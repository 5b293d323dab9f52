//! Reads the payload from standard input, within limits of time and size.

use std::io;

use rustix::{
    buffer::spare_capacity,
    event::{PollFd, PollFlags, Timespec, poll},
    io::Errno,
};

use super::fields::{BadPayload, Payload};

/// Payloads hold a tool's output too, so they may be well over the limit of a request.
const MAX_BYTES: usize = 64 << 20;
const SILENCE_TIMEOUT: Timespec = Timespec { tv_sec: 10, tv_nsec: 0 };
const READ_BYTES: usize = 16 << 10;

/// As much of the payload as can be read. [`Payload::check`] says whether that is all of it.
pub(super) fn read_payload() -> Payload {
    let mut bytes = Vec::new();
    let read = read_to_end(&mut bytes);
    let payload = Payload::from_bytes(bytes);
    match read {
        Ok(()) => payload,
        Err(flaw) => payload.with_flaw(flaw),
    }
}

fn read_to_end(bytes: &mut Vec<u8>) -> Result<(), BadPayload> {
    let stdin = io::stdin();
    loop {
        if bytes.len() == bytes.capacity() {
            bytes.reserve_exact(bytes.len() / 2 + READ_BYTES);
        }
        if poll(&mut [PollFd::new(&stdin, PollFlags::IN)], Some(&SILENCE_TIMEOUT)) == Ok(0) {
            return Err(BadPayload::Unfinished);
        }
        match rustix::io::read(&stdin, spare_capacity(bytes)) {
            Ok(0) => return Ok(()),
            Ok(_) if bytes.len() > MAX_BYTES => return Err(BadPayload::Oversized),
            Ok(_) | Err(Errno::INTR) => {}
            Err(cause) => return Err(BadPayload::Unreadable(io::Error::from(cause).to_string())),
        }
    }
}
