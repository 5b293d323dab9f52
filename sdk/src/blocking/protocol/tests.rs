//! What a real daemon seldom sends. `tests/sdk.rs` has the client against the real one.

use approvald_proto::Name;

use super::*;

/// A connection with one call under way, whose message is about `size` bytes.
fn calling(size: usize) -> Protocol {
    let mut protocol = Protocol::new();
    protocol.output.drain(..frame::PREFACE.len());
    protocol.call("/Service/Method", &Name { name: "a".repeat(size) });
    protocol
}

fn feed(protocol: &mut Protocol, kind: u8, flags: u8, stream: u32, payload: &[u8]) {
    let mut bytes = Vec::new();
    Frame { kind, flags, stream, payload }.write_to(&mut bytes);
    assert_eq!(protocol.take_input(&bytes[..bytes.len() - 1]).unwrap(), 0, "half a frame waits");
    assert_eq!(protocol.take_input(&bytes).unwrap(), bytes.len());
}

/// The kind, flags and size of each frame that the client would write now.
fn written(protocol: &mut Protocol) -> Vec<(u8, u8, usize)> {
    let mut frames = Vec::new();
    while protocol.prepare_output() {
        let output = std::mem::take(&mut protocol.output);
        let mut rest = &output[..];
        while let Some((frame, after)) = Frame::split_off(rest) {
            frames.push((frame.kind, frame.flags, frame.payload.len()));
            rest = after;
        }
    }
    frames
}

fn data_bytes(frames: &[(u8, u8, usize)]) -> usize {
    frames.iter().filter(|frame| frame.0 == frame::DATA).map(|frame| frame.2).sum()
}

#[test]
fn a_small_call_needs_one_write() {
    let mut protocol = calling(100);
    let kinds: Vec<_> = written(&mut protocol).iter().map(|frame| frame.0).collect();
    assert_eq!(kinds, [frame::SETTINGS, frame::WINDOW_UPDATE, frame::HEADERS, frame::DATA]);
    feed(&mut protocol, frame::SETTINGS, 0, 0, &[]);
    assert!(protocol.is_accepted);
    assert_eq!(written(&mut protocol), []);
}

#[test]
fn a_large_call_stays_within_both_windows() {
    let mut protocol = calling(100_000);
    assert_eq!(data_bytes(&written(&mut protocol)), 65_535);
    feed(&mut protocol, frame::WINDOW_UPDATE, 0, 0, &1_000_000_u32.to_be_bytes());
    assert_eq!(data_bytes(&written(&mut protocol)), 0);
    let larger = frame::settings_payload(&[(frame::INITIAL_WINDOW_SIZE, 70_000)]);
    feed(&mut protocol, frame::SETTINGS, 0, 0, &larger);
    assert_eq!(written(&mut protocol), [(frame::SETTINGS, frame::ACK, 0), (frame::DATA, 0, 4465)]);
    assert!(!protocol.is_reusable());
    feed(&mut protocol, frame::WINDOW_UPDATE, 0, 1, &1_000_000_u32.to_be_bytes());
    assert_eq!(written(&mut protocol).pop().unwrap().1, frame::END_STREAM);
    assert!(protocol.is_reusable());
}

#[test]
fn messages_are_whole_however_the_frames_cut_them() {
    const PADDED: u8 = 0x8;
    let mut protocol = calling(1);
    feed(&mut protocol, frame::DATA, 0, 1, b"\0\0\0\0\x03a");
    assert_eq!(protocol.reply().unwrap(), None);
    feed(&mut protocol, frame::DATA, PADDED, 1, b"\x02bc\0\0\0\0\x01d..");
    assert_eq!(protocol.reply().unwrap(), Some(Reply::Message(b"abc".into())));
    assert_eq!(protocol.reply().unwrap(), Some(Reply::Message(b"d".into())));
}

#[test]
fn a_reply_to_an_earlier_call_is_dropped() {
    let mut protocol = calling(1);
    protocol.call("/Service/Method", &Name::default());
    feed(&mut protocol, frame::DATA, 0, 1, b"\0\0\0\0\0");
    feed(&mut protocol, frame::RST_STREAM, 0, 1, &[0; 4]);
    assert_eq!(protocol.reply().unwrap(), None);
}

#[test]
fn trailers_in_several_frames_give_the_status_and_its_message() {
    let trailers = [(&b"grpc-status"[..], &b"3"[..]), (b"grpc-message", b"caf%C3%A9 100%25")];
    let block = loona_hpack::Encoder::new().encode(trailers);
    let mut protocol = calling(1);
    feed(&mut protocol, frame::HEADERS, frame::END_STREAM, 1, &block[..7]);
    assert_eq!(protocol.reply().unwrap(), None);
    feed(&mut protocol, frame::CONTINUATION, frame::END_HEADERS, 1, &block[7..]);
    feed(&mut protocol, frame::RST_STREAM, 0, 1, &[0; 4]);
    assert!(matches!(protocol.reply(), Err(Error::Invalid(why)) if why == "café 100%"));
}

#[test]
fn a_ping_is_answered_at_once() {
    let mut protocol = calling(1);
    written(&mut protocol);
    feed(&mut protocol, frame::PING, 0, 0, &[7; 8]);
    assert_eq!(written(&mut protocol), [(frame::PING, frame::ACK, 8)]);
}

#[test]
fn a_call_that_is_reset_or_turned_away_counts_as_a_lost_connection() {
    for (kind, stream) in [(frame::RST_STREAM, 1), (frame::GOAWAY, 0)] {
        let mut protocol = calling(1);
        feed(&mut protocol, kind, 0, stream, &[0; 8]);
        assert!(matches!(protocol.reply(), Err(Error::Disconnected)));
    }
}

#[test]
fn a_daemon_that_is_going_away_may_finish_the_call_but_gets_no_other() {
    let mut protocol = calling(1);
    written(&mut protocol);
    feed(&mut protocol, frame::GOAWAY, 0, 0, &[0, 0, 0, 1, 0, 0, 0, 0]);
    assert_eq!(protocol.reply().unwrap(), None);
    assert!(!protocol.is_reusable());
}
