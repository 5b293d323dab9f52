//! The client's side of gRPC over HTTP/2, for one call at a time. It does no I/O.
//!
//! `h2` needs an async runtime, whose start would cost a hook more than the call does.

use percent_encoding::percent_decode;
use prost::Message;
use tonic::Code;

use super::frame::{self, DEFAULT_WINDOW, Frame, MAX_U31};
use crate::Error;

/// A gRPC message starts with a byte for compression and four for its length.
const PREFIX_BYTES: usize = 5;
/// How much of a large request is framed ahead of the socket.
const MAX_OUTPUT_BYTES: usize = 256 << 10;

/// The next part of the daemon's answer to a call.
#[derive(Debug, PartialEq)]
pub(super) enum Reply {
    Message(Vec<u8>),
    /// The call has ended, with the status OK.
    End,
}

/// The state of one connection.
pub(super) struct Protocol {
    /// Bytes for the daemon.
    pub(super) output: Vec<u8>,
    /// The daemon has sent its settings, so it has accepted the connection.
    pub(super) is_accepted: bool,
    /// The daemon may be waiting for `output`. An acknowledgement of its settings alone can go with
    /// the next write, which saves both sides a system call.
    output_is_due: bool,
    is_going_away: bool,
    send_window: i64,
    initial_stream_window: i64,
    /// Bytes of `DATA` that have arrived since the connection's window was last refilled.
    received: u32,
    stream: Stream,
}

/// The state of the latest call.
#[derive(Default)]
struct Stream {
    id: u32,
    request: Vec<u8>,
    sent: usize,
    send_window: i64,
    /// Reply bytes that have not been handed out yet.
    replies: Vec<u8>,
    /// The latest header block.
    headers: Vec<u8>,
    /// That block ends the stream, so it holds the status.
    are_trailers: bool,
    end: Option<End>,
}

enum End {
    Trailers,
    /// It was reset, refused or closed with no status.
    Broken,
}

impl Protocol {
    pub(super) fn new() -> Self {
        let mut protocol = Self {
            output: frame::PREFACE.into(),
            is_accepted: false,
            output_is_due: false,
            is_going_away: false,
            send_window: DEFAULT_WINDOW.into(),
            initial_stream_window: DEFAULT_WINDOW.into(),
            received: 0,
            stream: Stream::default(),
        };
        // With no header table, each header block can be decoded without those before it. So only
        // the trailers of a call that gave no result are ever decoded.
        let settings = frame::settings_payload(&[
            (frame::HEADER_TABLE_SIZE, 0),
            (frame::ENABLE_PUSH, 0),
            (frame::INITIAL_WINDOW_SIZE, MAX_U31),
        ]);
        protocol.write(frame::SETTINGS, 0, 0, &settings);
        protocol.write(frame::WINDOW_UPDATE, 0, 0, &(MAX_U31 - DEFAULT_WINDOW).to_be_bytes());
        protocol
    }

    /// Starts a call. Whatever still arrives for the one before it is dropped.
    pub(super) fn call(&mut self, method: &str, message: &impl Message) {
        let length = message.encoded_len();
        let mut request = Vec::with_capacity(PREFIX_BYTES + length);
        request.push(0);
        request.extend((length as u32).to_be_bytes());
        // A `Vec` never runs out of room, which is the only way for this to fail.
        let _ = message.encode(&mut request);

        let id = if self.stream.id == 0 { 1 } else { self.stream.id + 2 };
        let send_window = self.initial_stream_window;
        self.stream = Stream { id, request, send_window, ..Stream::default() };
        self.write(frame::HEADERS, frame::END_HEADERS, id, &request_headers(method));
        self.output_is_due = true;
    }

    /// Frames as much of the request as the daemon has room for, and says whether to write now.
    pub(super) fn prepare_output(&mut self) -> bool {
        let stream = &mut self.stream;
        while stream.end.is_none() && self.output.len() < MAX_OUTPUT_BYTES {
            let window = usize::try_from(self.send_window.min(stream.send_window)).unwrap_or(0);
            let unsent = &stream.request[stream.sent..];
            let payload = &unsent[..unsent.len().min(window).min(frame::MAX_PAYLOAD)];
            if payload.is_empty() {
                break;
            }
            let flags = if payload.len() == unsent.len() { frame::END_STREAM } else { 0 };
            Frame { kind: frame::DATA, flags, stream: stream.id, payload }
                .write_to(&mut self.output);
            stream.sent += payload.len();
            stream.send_window -= payload.len() as i64;
            self.send_window -= payload.len() as i64;
            self.output_is_due = true;
        }
        if self.output.is_empty() {
            self.output_is_due = false;
        }
        self.output_is_due
    }

    /// Takes in the whole frames at the start of `input`, and says how many bytes those were.
    pub(super) fn take_input(&mut self, input: &[u8]) -> Result<usize, Error> {
        let mut rest = input;
        while let Some((frame, after)) = Frame::split_off(rest) {
            self.take_frame(&frame).ok_or_else(Error::unknown_reply)?;
            rest = after;
        }
        Ok(input.len() - rest.len())
    }

    /// The next part of the answer, if it has arrived. A status other than OK is an error.
    pub(super) fn reply(&mut self) -> Result<Option<Reply>, Error> {
        let replies = &mut self.stream.replies;
        if let Some((&[is_compressed, length @ ..], rest)) =
            replies.split_first_chunk::<PREFIX_BYTES>()
            && let Some(message) = rest.get(..u32::from_be_bytes(length) as usize)
        {
            if is_compressed != 0 {
                return Err(Error::unknown_reply());
            }
            let message = message.to_vec();
            replies.drain(..PREFIX_BYTES + message.len());
            return Ok(Some(Reply::Message(message)));
        }
        match self.stream.end {
            None => Ok(None),
            Some(End::Trailers) => status(&self.stream.headers).map(|()| Some(Reply::End)),
            Some(End::Broken) => Err(Error::Disconnected),
        }
    }

    /// Whether another call can follow this one.
    pub(super) fn is_reusable(&self) -> bool {
        let is_sent = self.stream.sent == self.stream.request.len();
        is_sent && !self.is_going_away && self.stream.id < MAX_U31
    }

    /// `None` means that the frame is malformed.
    fn take_frame(&mut self, frame: &Frame) -> Option<()> {
        match frame.kind {
            frame::SETTINGS if !frame.has(frame::ACK) => self.take_settings(frame),
            frame::PING if !frame.has(frame::ACK) => {
                self.write(frame::PING, frame::ACK, 0, frame.payload);
                self.output_is_due = true;
            }
            frame::GOAWAY => {
                self.is_going_away = true;
                let last_served = frame::u31(frame.payload)?;
                if self.stream.id > last_served {
                    self.stream.end.get_or_insert(End::Broken);
                }
            }
            frame::WINDOW_UPDATE if frame.stream == 0 => {
                self.send_window += i64::from(frame::u31(frame.payload)?);
            }
            frame::DATA => self.count_received(frame.payload.len() as u32),
            _ => {}
        }
        if frame.stream == self.stream.id && self.stream.end.is_none() {
            self.stream.take_frame(frame)?;
        }
        Some(())
    }

    fn take_settings(&mut self, frame: &Frame) {
        for (_, window) in frame.settings().filter(|(id, _)| *id == frame::INITIAL_WINDOW_SIZE) {
            self.stream.send_window += i64::from(window) - self.initial_stream_window;
            self.initial_stream_window = window.into();
        }
        self.write(frame::SETTINGS, frame::ACK, 0, &[]);
        // The daemon counts by its own window size only once that is acknowledged.
        self.output_is_due |= self.stream.sent < self.stream.request.len();
        self.is_accepted = true;
    }

    /// Refills the connection's window when half of it is used. No one call uses up its own.
    fn count_received(&mut self, bytes: u32) {
        self.received += bytes;
        if self.received > MAX_U31 / 2 {
            self.write(frame::WINDOW_UPDATE, 0, 0, &self.received.to_be_bytes());
            self.output_is_due = true;
            self.received = 0;
        }
    }

    fn write(&mut self, kind: u8, flags: u8, stream: u32, payload: &[u8]) {
        Frame { kind, flags, stream, payload }.write_to(&mut self.output);
    }
}

impl Stream {
    /// `None` means that the frame is malformed.
    fn take_frame(&mut self, frame: &Frame) -> Option<()> {
        match frame.kind {
            frame::DATA => {
                self.replies.extend(frame.content()?);
                if frame.has(frame::END_STREAM) {
                    self.end = Some(End::Broken);
                }
            }
            frame::HEADERS | frame::CONTINUATION => {
                if frame.kind == frame::HEADERS {
                    self.headers.clear();
                    self.are_trailers = frame.has(frame::END_STREAM);
                }
                self.headers.extend(frame.content()?);
                if self.are_trailers && frame.has(frame::END_HEADERS) {
                    self.end = Some(End::Trailers);
                }
            }
            frame::WINDOW_UPDATE => self.send_window += i64::from(frame::u31(frame.payload)?),
            frame::RST_STREAM => self.end = Some(End::Broken),
            _ => {}
        }
        Some(())
    }
}

fn request_headers(method: &str) -> Vec<u8> {
    let headers = [
        (":method", "POST"),
        (":scheme", "http"),
        (":path", method),
        (":authority", "localhost"),
        ("content-type", "application/grpc"),
        ("te", "trailers"),
    ];
    // A new encoder refers to no earlier block, and these names differ, so it refers to the static
    // table alone.
    loona_hpack::Encoder::new()
        .encode(headers.map(|(name, value)| (name.as_bytes(), value.as_bytes())))
}

/// The gRPC status in a block of trailers.
fn status(trailers: &[u8]) -> Result<(), Error> {
    let trailers =
        loona_hpack::Decoder::new().decode(trailers).map_err(|_| Error::unknown_reply())?;
    let value_of = |name: &str| {
        trailers.iter().find(|(key, _)| key == name.as_bytes()).map(|(_, value)| value.as_slice())
    };
    match Code::from_bytes(value_of("grpc-status").ok_or_else(Error::unknown_reply)?) {
        Code::Ok => Ok(()),
        code => {
            let message = percent_decode(value_of("grpc-message").unwrap_or_default());
            Err(Error::of_status(code, message.decode_utf8_lossy().into()))
        }
    }
}

#[cfg(test)]
mod tests;
