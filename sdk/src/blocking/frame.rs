//! The frames of HTTP/2 (RFC 9113, sections 4 and 6).

/// What a client sends before its first frame.
pub(super) const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
/// The largest payload that every peer accepts.
pub(super) const MAX_PAYLOAD: usize = 16 << 10;
/// The size of each flow-control window until the peer says otherwise.
pub(super) const DEFAULT_WINDOW: u32 = 65_535;
/// The largest window, and the largest stream id. The bit above them is reserved.
pub(super) const MAX_U31: u32 = u32::MAX >> 1;

pub(super) const DATA: u8 = 0x0;
pub(super) const HEADERS: u8 = 0x1;
pub(super) const RST_STREAM: u8 = 0x3;
pub(super) const SETTINGS: u8 = 0x4;
pub(super) const PING: u8 = 0x6;
pub(super) const GOAWAY: u8 = 0x7;
pub(super) const WINDOW_UPDATE: u8 = 0x8;
pub(super) const CONTINUATION: u8 = 0x9;

pub(super) const ACK: u8 = 0x1;
pub(super) const END_STREAM: u8 = 0x1;
pub(super) const END_HEADERS: u8 = 0x4;
const PADDED: u8 = 0x8;
const PRIORITY: u8 = 0x20;

pub(super) const HEADER_TABLE_SIZE: u16 = 0x1;
pub(super) const ENABLE_PUSH: u16 = 0x2;
pub(super) const INITIAL_WINDOW_SIZE: u16 = 0x4;

const HEADER_BYTES: usize = 9;
const PRIORITY_BYTES: usize = 5;

/// One frame. Stream 0 is the connection itself.
pub(super) struct Frame<'a> {
    pub(super) kind: u8,
    pub(super) flags: u8,
    pub(super) stream: u32,
    pub(super) payload: &'a [u8],
}

impl<'a> Frame<'a> {
    /// The frame at the start of `bytes` and what follows it, once all of the frame is there.
    pub(super) fn split_off(bytes: &'a [u8]) -> Option<(Self, &'a [u8])> {
        let (header, rest) = bytes.split_first_chunk::<HEADER_BYTES>()?;
        let length = u32::from_be_bytes([0, header[0], header[1], header[2]]);
        let (payload, rest) = rest.split_at_checked(length as usize)?;
        let frame = Self { kind: header[3], flags: header[4], stream: u31(&header[5..])?, payload };
        Some((frame, rest))
    }

    pub(super) fn write_to(&self, output: &mut Vec<u8>) {
        output.extend(&(self.payload.len() as u32).to_be_bytes()[1..]);
        output.extend([self.kind, self.flags]);
        output.extend(self.stream.to_be_bytes());
        output.extend(self.payload);
    }

    pub(super) fn has(&self, flag: u8) -> bool {
        self.flags & flag != 0
    }

    /// The payload of `DATA` or `HEADERS` without padding and priority. `None` if it is too short.
    pub(super) fn content(&self) -> Option<&'a [u8]> {
        let mut content = self.payload;
        if self.has(PADDED) {
            let (padding, rest) = content.split_first()?;
            content = &rest[..rest.len().checked_sub(usize::from(*padding))?];
        }
        if self.kind == HEADERS && self.has(PRIORITY) {
            content = content.get(PRIORITY_BYTES..)?;
        }
        Some(content)
    }

    /// The identifiers and values of a `SETTINGS` frame.
    pub(super) fn settings(&self) -> impl Iterator<Item = (u16, u32)> {
        let (settings, _) = self.payload.as_chunks();
        settings.iter().map(|&[id_high, id_low, value @ ..]: &[u8; 6]| {
            (u16::from_be_bytes([id_high, id_low]), u32::from_be_bytes(value))
        })
    }
}

/// The payload of a `SETTINGS` frame.
pub(super) fn settings_payload(settings: &[(u16, u32)]) -> Vec<u8> {
    let mut payload = Vec::new();
    for (id, value) in settings {
        payload.extend(id.to_be_bytes());
        payload.extend(value.to_be_bytes());
    }
    payload
}

/// The stream id or window increment at the start of `bytes`.
pub(super) fn u31(bytes: &[u8]) -> Option<u32> {
    Some(u32::from_be_bytes(*bytes.first_chunk()?) & MAX_U31)
}
