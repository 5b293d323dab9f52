//! Keeps bytes on the disk: each distinct chunk once, under the hash of its content.

mod blobs;
pub(crate) mod files;
mod packs;

pub(crate) use blobs::{Blob, Take, WHOLE_BYTES, next_data};
pub(crate) use packs::{Batch, Digest, Packs};
