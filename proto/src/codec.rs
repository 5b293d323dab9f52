//! tonic's protobuf codec, with a limit on the parts of a request.
//!
//! An empty item of a list takes two bytes to send and up to eighty once it is decoded. So the
//! parts of a request are counted before it is decoded.

use std::any::TypeId;

use prost::{
    Message,
    bytes::Buf,
    encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field},
};
use tonic::{
    Status,
    codec::{self, DecodeBuf},
};
use tonic_prost::{ProstCodec, ProstDecoder, ProstEncoder};

use crate::{CheckRequest, Request};

/// How many strings and messages one request may hold.
const MAX_PARTS: usize = 100_000;

/// The fields of a message that are messages and lead to a list, by their numbers.
struct Shape(&'static [(u32, Shape)]);

const FLAT: Shape = Shape(&[]);
const CARD: Shape = Shape(&[(12, FLAT), (14, FLAT), (19, FLAT)]);
const FILES: Shape = Shape(&[(1, FLAT)]);
const ACTION: Shape =
    Shape(&[(2, FILES), (3, FLAT), (8, Shape(&[(2, CARD)])), (9, Shape(&[(3, FILES)]))]);
const REQUEST: Shape = Shape(&[(4, ACTION)]);
const CHECK_REQUEST: Shape = Shape(&[(1, REQUEST)]);

/// The codec of every method of the API.
pub(crate) struct Codec<T, U>(ProstCodec<T, U>);

pub(crate) struct Decoder<U>(ProstDecoder<U>);

impl<T, U> Default for Codec<T, U> {
    fn default() -> Self {
        Self(ProstCodec::default())
    }
}

impl<T: Message + 'static, U: Message + Default + 'static> codec::Codec for Codec<T, U> {
    type Encode = T;
    type Decode = U;
    type Encoder = ProstEncoder<T>;
    type Decoder = Decoder<U>;

    fn encoder(&mut self) -> Self::Encoder {
        self.0.encoder()
    }

    fn decoder(&mut self) -> Self::Decoder {
        Decoder(self.0.decoder())
    }
}

impl<U: Message + Default + 'static> codec::Decoder for Decoder<U> {
    type Item = U;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<U>, Status> {
        let shape = match TypeId::of::<U>() {
            id if id == TypeId::of::<Request>() => &REQUEST,
            id if id == TypeId::of::<CheckRequest>() => &CHECK_REQUEST,
            _ => return self.0.decode(buffer),
        };
        // tonic holds a message in one piece, so its first chunk is all of it.
        if count_parts(buffer.chunk(), shape) > MAX_PARTS {
            return Err(Status::resource_exhausted(
                "the request is over the limit of 100,000 parts",
            ));
        }
        self.0.decode(buffer)
    }
}

/// The strings and messages in `bytes`, up to the first flaw, at which decoding stops too.
fn count_parts(mut bytes: &[u8], shape: &Shape) -> usize {
    let mut parts = 0;
    while let Ok((number, wire_type)) = decode_key(&mut bytes) {
        if wire_type != WireType::LengthDelimited {
            if skip_field(wire_type, number, &mut bytes, DecodeContext::default()).is_err() {
                break;
            }
            continue;
        }
        let Ok(length) = decode_varint(&mut bytes) else { break };
        let Some(part) = bytes.split_off(..length as usize) else { break };
        let nested = shape.0.iter().find(|(field, _)| *field == number);
        parts += 1 + nested.map_or(0, |(_, shape)| count_parts(part, shape));
    }
    parts
}

#[cfg(test)]
mod tests {
    use prost_types::{DescriptorProto, FileDescriptorSet, field_descriptor_proto::Label};

    use super::*;

    /// Checks that `shape`, if there is one, reaches every list in the message of this name.
    fn check_reaches_lists(messages: &[&DescriptorProto], name: &str, shape: Option<&Shape>) {
        let Some(message) = messages.iter().find(|it| name.ends_with(&format!(".{}", it.name())))
        else {
            return;
        };
        for field in &message.field {
            let is_list = field.label() == Label::Repeated;
            assert!(!is_list || shape.is_some(), "{name}.{} is not counted", field.name());
            let fields = shape.map_or(&[][..], |shape| shape.0);
            let nested = fields.iter().find(|(number, _)| number.cast_signed() == field.number());
            check_reaches_lists(messages, field.type_name(), nested.map(|(_, shape)| shape));
        }
    }

    #[test]
    fn every_list_that_a_request_can_hold_is_counted() {
        let files = FileDescriptorSet::decode(crate::DESCRIPTOR).unwrap().file;
        let messages: Vec<_> = files.iter().flat_map(|file| &file.message_type).collect();
        check_reaches_lists(&messages, ".CheckRequest", Some(&CHECK_REQUEST));
    }

    #[test]
    fn text_is_one_part_however_much_it_looks_like_a_message() {
        let request = Request::shell("\n".repeat(1 << 20), "/").encode_to_vec();
        assert_eq!(count_parts(&request, &REQUEST), 3);
    }
}
