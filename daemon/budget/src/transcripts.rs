//! Follows a session's transcripts, reading each byte once.

use std::{
    collections::BTreeMap,
    fs::{self, File, Metadata},
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom},
    os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use memchr::memmem::Finder;
use serde::{Deserialize, Serialize};

use crate::{Format, ModelCall, fingerprint};

/// A longer line is passed over, so that memory stays bounded. Usage records are far shorter.
const MAX_LINE: u64 = 8 << 20;
const MAX_FILES: usize = 2000;
/// How much of what was last read is checked, to see that the file is still the same one.
const TAIL_BYTES: u64 = 256;

/// The files that one session's usage is read from.
#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Transcripts {
    files: BTreeMap<PathBuf, Cursor>,
    #[serde(skip)]
    sub_agents: Option<(Format, PathBuf)>,
}

#[derive(Debug, Deserialize, Serialize)]
struct Cursor {
    format: Format,
    offset: u64,
    tail: u64,
    /// The latest timestamp that was counted.
    latest: String,
    /// After the file was replaced: records older than this have been counted already.
    counted_before: String,
    #[serde(skip)]
    seen: Option<(u64, u64, i64, i64)>,
}

fn stamp(file: &Metadata) -> (u64, u64, i64, i64) {
    (file.ino(), file.len(), file.mtime(), file.mtime_nsec())
}

impl Transcripts {
    /// Follows `path` from now on, and the files of its sub-agents.
    pub fn follow(&mut self, format: Format, path: &Path, session: &str) {
        self.add(format, path);
        self.sub_agents = format.sub_agents(path, session).map(|dir| (format, dir));
    }

    /// Whether it follows no file.
    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    fn add(&mut self, format: Format, path: &Path) {
        if !self.files.contains_key(path) && self.files.len() < MAX_FILES {
            let (latest, counted_before) = Default::default();
            self.files.insert(
                path.into(),
                Cursor { format, offset: 0, tail: 0, latest, counted_before, seen: None },
            );
        }
    }

    /// The files that have changed, each with about how many bytes reading it would take.
    pub fn changed(&mut self) -> Vec<(PathBuf, u64)> {
        if let Some((format, dir)) = self.sub_agents.clone() {
            let files = fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path());
            files
                .filter(|path| path.extension().is_some_and(|end| end == "jsonl"))
                .for_each(|path| self.add(format, &path));
        }
        let changed = |(path, cursor): (&PathBuf, &Cursor)| {
            let file = fs::metadata(path)
                .ok()
                .filter(|file| file.is_file() && cursor.seen != Some(stamp(file)))?;
            let appended =
                cursor.seen.is_some_and(|seen| seen.0 == file.ino() && seen.1 < file.len());
            Some((
                path.clone(),
                if appended { file.len().saturating_sub(cursor.offset) } else { file.len() },
            ))
        };
        self.files.iter().filter_map(changed).collect()
    }

    /// Passes each model request that is new in `path` to `found`. After an error, the next call
    /// goes on from the last whole line.
    pub fn read(&mut self, path: &Path, found: impl FnMut(ModelCall)) -> io::Result<()> {
        let Some(cursor) = self.files.get_mut(path) else { return Ok(()) };
        // The path is the asker's word, and opening a pipe would otherwise wait for a writer.
        let file = File::options()
            .read(true)
            .custom_flags(rustix::fs::OFlags::NONBLOCK.bits().cast_signed())
            .open(path)?;
        let metadata = file.metadata()?;
        if !metadata.is_file() {
            return Ok(());
        }
        if cursor.offset > 0 && tail(&file, cursor.offset).ok() != Some(cursor.tail) {
            (cursor.offset, cursor.counted_before) = (0, cursor.latest.clone());
        }
        let read = cursor.advance(&file, metadata.len(), found);
        cursor.tail = tail(&file, cursor.offset)?;
        cursor.seen = read.is_ok().then(|| stamp(&metadata));
        read
    }
}

impl Cursor {
    fn advance(
        &mut self,
        mut file: &File,
        length: u64,
        mut found: impl FnMut(ModelCall),
    ) -> io::Result<()> {
        file.seek(SeekFrom::Start(self.offset))?;
        let mut lines =
            BufReader::with_capacity(64 << 10, file.take(length.saturating_sub(self.offset)));
        let (marker, mut line) = (Finder::new(self.format.marker()), Vec::new());
        loop {
            line.clear();
            let size = (&mut lines).take(MAX_LINE).read_until(b'\n', &mut line)? as u64;
            let record = marker.find(&line).and_then(|_| self.format.read(&line));
            // A last line that is still being written is left for next time.
            if record.is_none() && !line.ends_with(b"\n") && size < MAX_LINE {
                return Ok(());
            }
            self.offset += size;
            if let Some((call, timestamp)) =
                record.filter(|(_, timestamp)| *timestamp >= self.counted_before)
            {
                found(call);
                self.latest = timestamp.max(std::mem::take(&mut self.latest));
            }
        }
    }
}

fn tail(file: &File, end: u64) -> io::Result<u64> {
    let mut bytes = vec![0; end.min(TAIL_BYTES) as usize];
    file.read_exact_at(&mut bytes, end.saturating_sub(TAIL_BYTES))?;
    Ok(fingerprint(&bytes))
}
