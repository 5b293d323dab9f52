//! Wraps a message so that it can be found, and checked, in any bytes that still hold it.
//!
//! A frame is a marker, a CRC-32 of the rest, a length, and the message as protobuf. Everything that
//! the store writes is framed, so a damaged file can be searched without knowing its structure.

use prost::Message;

const HEADER_BYTES: usize = 14;

/// A message that is written as a frame.
pub(crate) trait Framed: Message + Default {
    /// Tells its frames from those of other messages.
    const TAG: u8;
}

/// Neither UTF-8 text nor protobuf's own numbers can hold these bytes, so nothing that an agent
/// sends can pass for a frame.
fn marker<M: Framed>() -> [u8; 6] {
    [0xff, 0x00, 0xfe, 0x00, 0xfd, M::TAG]
}

pub(crate) fn encode<M: Framed>(message: &M) -> Vec<u8> {
    let length = message.encoded_len();
    let mut frame = Vec::with_capacity(HEADER_BYTES + length);
    frame.extend(marker::<M>());
    frame.extend([0; 4]);
    frame.extend((length as u32).to_be_bytes());
    // A vector grows, so encoding into it cannot fail.
    let _ = message.encode(&mut frame);
    let checksum = crc32fast::hash(&frame[10..]);
    frame[6..10].copy_from_slice(&checksum.to_be_bytes());
    frame
}

/// The message of the frame at the start of `bytes`, and the frame's length, if the frame is whole.
pub(crate) fn decode<M: Framed>(bytes: &[u8]) -> Option<(M, usize)> {
    let (checksum, rest) = bytes.strip_prefix(&marker::<M>())?.split_first_chunk::<4>()?;
    let length = u32::from_be_bytes(*rest.first_chunk()?) as usize;
    let checked = rest.get(..length.checked_add(4)?)?;
    if crc32fast::hash(checked) != u32::from_be_bytes(*checksum) {
        return None;
    }
    Some((M::decode(&checked[4..]).ok()?, HEADER_BYTES + length))
}

/// Every whole frame of `M` in `bytes`: its offset, its message and its length.
pub(crate) fn find_all<M: Framed>(bytes: &[u8]) -> Vec<(usize, M, usize)> {
    let marker = marker::<M>();
    let found = memchr::memmem::find_iter(bytes, &marker).filter_map(|offset| {
        let (message, length) = decode(&bytes[offset..])?;
        Some((offset, message, length))
    });
    found.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Framed for String {
        const TAG: u8 = 0;
    }

    #[test]
    fn a_flipped_bit_costs_only_the_frame_that_it_is_in() {
        let frames = ["one", "two", "three"].map(|text| encode(&text.to_owned()));
        let middle = frames[0].len()..frames[0].len() + frames[1].len();
        for (at, bit) in middle.flat_map(|at| (0..8).map(move |bit| (at, bit))) {
            let mut bytes = frames.concat();
            bytes[at] ^= 1 << bit;
            let found: Vec<String> = find_all(&bytes).into_iter().map(|found| found.1).collect();
            assert_eq!(found, ["one", "three"]);
        }
    }
}
