//! A small log in front of sled, which makes a batch durable with one write and one sync.
//!
//! sled's own flush wakes a pool of threads, grows its file and waits for the disk, and still needs
//! a sync after it. This file never changes its length, so syncing it touches no metadata. When it
//! is full, or the store is idle, sled is synced and the log starts again in a new generation.
//!
//! A frame is a length, a checksum over the generation and the batch, and the batch. The log ends at
//! the first frame that does not check: a torn one, or one of an earlier generation.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::FileExt,
    path::Path,
};

use prost::Message;
use sha2::{Digest, Sha256};

use crate::layout::Batch;

/// Well under one sled segment, which bounds what sled holds unsynced.
const LENGTH: usize = 128 << 10;
const HEADER: usize = 12;

pub(crate) struct Wal {
    file: File,
    generation: u64,
    end: usize,
}

impl Wal {
    /// Opens the log, and returns the batches of `generation` that it holds.
    pub(crate) fn open(path: &Path, generation: u64) -> io::Result<(Self, Vec<Batch>)> {
        let file = File::options().write(true).create(true).truncate(false).open(path)?;
        let bytes = fs::read(path)?;
        if bytes.len() < LENGTH {
            // A page at a time, or the kernel may make one large page of it and write all of that each time.
            (bytes.len()..LENGTH)
                .step_by(4096)
                .try_for_each(|at| file.write_all_at(&[0; 4096], at as u64))?;
            file.sync_all()?;
            File::open(path.parent().unwrap_or(path))?.sync_all()?;
        }
        let (mut log, mut batches) = (Self { file, generation, end: 0 }, Vec::new());
        while let Some(payload) = log.payload_in(&bytes[log.end..]) {
            batches.push(Batch::decode(payload)?);
            log.end += HEADER + payload.len();
        }
        Ok((log, batches))
    }

    /// Makes `batch` durable. `false`: there is no room for it.
    pub(crate) fn append(&mut self, batch: &Batch) -> io::Result<bool> {
        if self.end + HEADER + batch.encoded_len() > LENGTH {
            return Ok(false);
        }
        let payload = batch.encode_to_vec();
        let frame = [&(payload.len() as u32).to_be_bytes()[..], &self.checksum(&payload), &payload]
            .concat();
        self.file.write_all_at(&frame, self.end as u64)?;
        self.file.sync_data()?;
        self.end += frame.len();
        Ok(true)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.end == 0
    }

    pub(crate) fn next_generation(&self) -> u64 {
        self.generation + 1
    }

    /// Call this once sled durably holds every batch, and the next generation's number.
    pub(crate) fn restart(&mut self) {
        (self.generation, self.end) = (self.next_generation(), 0);
    }

    fn payload_in<'a>(&self, frame: &'a [u8]) -> Option<&'a [u8]> {
        let (length, rest) = frame.split_first_chunk::<4>()?;
        let (checksum, rest) = rest.split_first_chunk::<8>()?;
        rest.get(..u32::from_be_bytes(*length) as usize)
            .filter(|payload| self.checksum(payload) == *checksum)
    }

    fn checksum(&self, payload: &[u8]) -> [u8; 8] {
        let hash = Sha256::new()
            .chain_update(self.generation.to_be_bytes())
            .chain_update(payload)
            .finalize();
        std::array::from_fn(|at| hash[at])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn batch(byte: u8, length: usize) -> Batch {
        let mut batch = Batch::default();
        batch.insert(vec![byte], &vec![byte; length]);
        batch.remove(vec![0]);
        batch
    }

    #[test]
    fn only_whole_frames_of_the_present_generation_come_back() {
        let dir = tempfile::TempDir::new().unwrap();
        let path = dir.path().join("ahead");
        let (mut log, _) = Wal::open(&path, 7).unwrap();
        (1..=4).for_each(|byte| assert!(log.append(&batch(byte, 100)).unwrap()));
        assert!(!log.append(&batch(5, LENGTH)).unwrap());
        assert_eq!(Wal::open(&path, 7).unwrap().1.len(), 4);

        log.restart();
        (5..=6).for_each(|byte| assert!(log.append(&batch(byte, 100)).unwrap()));
        assert_eq!(Wal::open(&path, 8).unwrap().1, [batch(5, 100), batch(6, 100)]);
        log.file.write_all_at(b"torn", log.end as u64 - 50).unwrap();
        assert_eq!(Wal::open(&path, 8).unwrap().1, [batch(5, 100)]);
    }
}
