//! Saves the part of sled's file that sled may destroy when it opens it.
//!
//! sled 0.34 takes a damaged message for the end of its log. It zeroes what follows, or reuses it,
//! before anyone can tell that something is missing. It does that only to segments that it replays,
//! which are those written since its last snapshot, and to segments whose header it cannot read.

use std::{
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom},
    os::unix::fs::FileExt,
};

use crate::directory::{Directory, names_starting};

const SEGMENT_BYTES: u64 = 512 << 10;

/// Copies those segments to a new saved file. It need not be synced: it is needed for seconds.
pub(crate) fn save_recent(dir: &Directory) -> io::Result<()> {
    let path = dir.new_saved_file();
    let copied = File::create(&path).and_then(|mut saved| copy_recent(dir, &mut saved));
    if copied.is_err() {
        // Most likely the disk is full, and the half copy would keep it so.
        let _ = fs::remove_file(path);
    }
    copied
}

fn copy_recent(dir: &Directory, saved: &mut File) -> io::Result<()> {
    let snapshot = snapshot_position(dir);
    let mut data = File::open(&dir.data_file)?;
    for offset in (0..data.metadata()?.len()).step_by(SEGMENT_BYTES as usize) {
        if segment_position(&data, offset).is_none_or(|start| start + SEGMENT_BYTES > snapshot) {
            data.seek(SeekFrom::Start(offset))?;
            io::copy(&mut (&data).take(SEGMENT_BYTES), saved)?;
        }
    }
    Ok(())
}

/// The position in sled's log up to which its snapshot reaches. It is in the file's name.
fn snapshot_position(dir: &Directory) -> u64 {
    let snapshots = names_starting(&dir.sled, "snap.");
    let positions = snapshots
        .iter()
        .filter_map(|path| u64::from_str_radix(path.extension()?.to_str()?, 16).ok());
    positions.min().unwrap_or(0)
}

/// The position in sled's log at which the segment at `offset` starts, if its header is whole.
fn segment_position(data: &File, offset: u64) -> Option<u64> {
    let mut header = [0; 20];
    data.read_exact_at(&mut header, offset).ok()?;
    let (checksum, positions) = header.split_first_chunk::<4>()?;
    if !u32::from_le_bytes(*checksum) != crc32fast::hash(positions) {
        return None;
    }
    Some(u64::from_le_bytes(*positions.first_chunk()?) ^ (u64::MAX >> 1))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tree::open_sled;

    #[test]
    fn segments_from_before_sleds_snapshot_are_not_saved() {
        let home = tempfile::tempdir().unwrap();
        let dir = Directory::open(&home.path().join("store")).unwrap();
        let saved_bytes = || {
            dir.discard_saved().unwrap();
            save_recent(&dir).unwrap();
            fs::metadata(&dir.saved_files()[0]).unwrap().len()
        };
        let sled = open_sled(&dir.sled).unwrap();
        for key in 0..1000_u32 {
            sled.insert(key.to_be_bytes(), vec![1; 2000]).unwrap();
        }
        drop(sled);
        drop(open_sled(&dir.sled).unwrap());
        let length = fs::metadata(&dir.data_file).unwrap().len();
        let data = File::open(&dir.data_file).unwrap();
        // How many segments are free depends on timing, but the records fill at least three.
        let offsets = (0..length).step_by(SEGMENT_BYTES as usize);
        let in_use = offsets.filter_map(|offset| segment_position(&data, offset)).count() as u64;
        assert!(in_use >= 3 && saved_bytes() <= length - (in_use - 2) * SEGMENT_BYTES);

        names_starting(&dir.sled, "snap.").iter().for_each(|path| fs::remove_file(path).unwrap());
        assert_eq!(saved_bytes(), length);
    }
}
