//! Stores content of any size as chunks, cut where the content itself says so. A change in a large
//! file thus costs the chunks around it, even if it shifts all that follows.

use std::{
    fs::File,
    io::{self, Read, Seek},
};

use fastcdc::v2020::{FastCDC, StreamCDC};
use rayon::prelude::*;
use rustix::{fs::SeekFrom, io::Errno};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{
    files,
    packs::{Batch, Digest, Packs},
};
use crate::error::Error;

const MIN_CHUNK_BYTES: usize = 8 << 10;
const USUAL_CHUNK_BYTES: usize = 32 << 10;
/// Content up to this size is one chunk, and no chunk is larger.
pub(crate) const WHOLE_BYTES: usize = 128 << 10;

/// Takes one piece of content, and its offset.
pub(crate) type Take<'a> = &'a mut dyn FnMut(u64, &[u8]) -> Result<(), Error>;

/// Names stored content.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub(crate) enum Blob {
    /// It is this chunk.
    Whole(Digest),
    /// This chunk lists its chunks.
    Chunked(Digest),
}

/// The chunks of one content, each with its offset. Where there is none, the content has a hole.
#[derive(Deserialize, Serialize)]
struct ChunkList {
    length: u64,
    chunks: Vec<(u64, Digest)>,
}

impl Batch<'_> {
    pub fn put(&self, bytes: &[u8]) -> Result<Blob, Error> {
        if bytes.len() <= WHOLE_BYTES {
            return self.put_chunk(bytes).map(Blob::Whole);
        }
        let cuts: Vec<_> =
            FastCDC::new(bytes, MIN_CHUNK_BYTES, USUAL_CHUNK_BYTES, WHOLE_BYTES).collect();
        let chunks = cuts.par_iter().map(|cut| {
            Ok((cut.offset as u64, self.put_chunk(&bytes[cut.offset..][..cut.length])?))
        });
        let chunks = chunks.collect::<Result<_, Error>>()?;
        self.put_list(&ChunkList { length: bytes.len() as u64, chunks })
    }

    pub fn put_value(&self, value: &impl Serialize) -> Result<Blob, Error> {
        self.put(&files::encode(value, self.packs.dir())?)
    }

    /// Stores the first `length` bytes of `file`, without its holes. `None` if it cannot be read.
    pub fn put_file(&self, mut file: &File, length: u64) -> Result<Option<Blob>, Error> {
        let mut chunks = Vec::new();
        let mut offset = 0;
        while let Some((start, end)) = next_data(file, offset, length) {
            if file.seek(io::SeekFrom::Start(start)).is_err() {
                return Ok(None);
            }
            let data = file.take(end - start);
            for cut in StreamCDC::new(data, MIN_CHUNK_BYTES, USUAL_CHUNK_BYTES, WHOLE_BYTES) {
                let Ok(cut) = cut else { return Ok(None) };
                chunks.push((start + cut.offset, self.put_chunk(&cut.data)?));
            }
            offset = end;
        }
        self.put_list(&ChunkList { length, chunks }).map(Some)
    }

    fn put_list(&self, list: &ChunkList) -> Result<Blob, Error> {
        self.put_chunk(&files::encode(list, self.packs.dir())?).map(Blob::Chunked)
    }
}

/// The start and end of the first stretch of `file` from `offset` on that is not a hole.
pub(crate) fn next_data(file: &File, offset: u64, length: u64) -> Option<(u64, u64)> {
    let start = match rustix::fs::seek(file, SeekFrom::Data(offset)) {
        Ok(start) => start,
        Err(Errno::NXIO) => return None,
        // The file system cannot tell, so all of it counts as data.
        Err(_) => offset,
    };
    let end = rustix::fs::seek(file, SeekFrom::Hole(start)).map_or(length, |end| end.min(length));
    (start < end).then_some((start, end))
}

impl Packs {
    /// Passes each piece of the content to `take` with its offset, in order, and returns the
    /// content's length.
    pub fn read(&self, blob: Blob, take: Take<'_>) -> Result<u64, Error> {
        match blob {
            Blob::Whole(digest) => {
                let bytes = self.chunk(&digest)?;
                take(0, &bytes)?;
                Ok(bytes.len() as u64)
            }
            Blob::Chunked(digest) => {
                let list = self.chunk_list(&digest)?;
                for (offset, digest) in &list.chunks {
                    take(*offset, &self.chunk(digest)?)?;
                }
                Ok(list.length)
            }
        }
    }

    /// The bytes that were given to [`Batch::put`].
    pub fn bytes(&self, blob: Blob) -> Result<Vec<u8>, Error> {
        let mut all = Vec::new();
        self.read(blob, &mut |_, bytes| {
            all.extend_from_slice(bytes);
            Ok(())
        })?;
        Ok(all)
    }

    pub fn value<T: DeserializeOwned>(&self, blob: Blob) -> Result<T, Error> {
        files::decode(&self.bytes(blob)?, self.dir())
    }

    /// Every chunk that `blob` needs, as far as they can be told.
    pub fn chunks_of(&self, blob: Blob) -> Vec<Digest> {
        match blob {
            Blob::Whole(digest) => vec![digest],
            Blob::Chunked(digest) => {
                let chunks = self.chunk_list(&digest).map(|list| list.chunks).unwrap_or_default();
                chunks.into_iter().map(|(_, chunk)| chunk).chain([digest]).collect()
            }
        }
    }

    /// Whether all of `blob` is here.
    pub fn holds(&self, blob: Blob) -> bool {
        match blob {
            Blob::Whole(digest) => self.length(&digest).is_some(),
            Blob::Chunked(digest) => self
                .chunk_list(&digest)
                .is_ok_and(|list| list.chunks.iter().all(|(_, it)| self.length(it).is_some())),
        }
    }

    fn chunk_list(&self, digest: &Digest) -> Result<ChunkList, Error> {
        files::decode(&self.chunk(digest)?, self.dir())
    }
}
