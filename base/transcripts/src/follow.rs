//! Follows a session's transcripts, reading each byte once.

use std::{
    collections::BTreeMap,
    fs::{self, File, Metadata},
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom},
    os::unix::fs::{FileExt, MetadataExt},
    path::{Path, PathBuf},
};

use approvald_base::file::open_regular;
use memchr::memmem::Finder;
use serde::{Deserialize, Serialize, de::IgnoredAny};

use crate::{
    fingerprint,
    format::{Context, Counted, ModelCall, parse},
    formats,
};

/// A longer line is passed over, so that memory stays bounded. Usage records are far shorter.
const MAX_LINE: u64 = 8 << 20;
const MAX_FILES: usize = 2000;
/// How much of what was last read is checked, to see that the file is still the same one.
const TAIL_BYTES: u64 = 256;

/// The files that one session's usage is read from. It is stored, so no field may be renamed.
#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Transcripts {
    files: BTreeMap<PathBuf, Cursor>,
    /// The host, and the folder of its sub-agents' transcripts.
    #[serde(skip)]
    sub_agents: Option<(&'static str, PathBuf)>,
}

/// How far one file has been read.
#[derive(Debug, Default, Deserialize, Serialize)]
struct Cursor {
    /// The name of the host that writes the file.
    format: String,
    offset: u64,
    /// The fingerprint of the bytes before `offset`.
    tail: u64,
    /// The latest timestamp that was counted.
    latest: String,
    /// After the file was replaced: records older than this have been counted already.
    counted_before: String,
    #[serde(default = "after_a_record")]
    context: Context,
    #[serde(skip)]
    seen: Option<Seen>,
}

/// The context of a cursor that was stored without one. Only a usage record led to storing it.
fn after_a_record() -> Context {
    Context { counted: Counted::FromRecord, ..Context::default() }
}

/// A file as it was when it was last read to its end.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Seen {
    inode: u64,
    length: u64,
    modified: (i64, i64),
}

impl Seen {
    fn of(file: &Metadata) -> Self {
        Self { inode: file.ino(), length: file.len(), modified: (file.mtime(), file.mtime_nsec()) }
    }
}

impl Transcripts {
    /// Follows the transcript that `host` writes at `path`, and those of its sub-agents. Does
    /// nothing for a host whose format is not known.
    pub fn follow(&mut self, host: &str, path: &Path, session: &str) {
        let Some(format) = formats::of_host(host) else { return };
        self.add(host, path);
        self.sub_agents = format.sub_agents(path, session).map(|dir| (format.host().name, dir));
    }

    /// Whether it follows no file.
    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    fn add(&mut self, host: &str, path: &Path) {
        if !self.files.contains_key(path) && self.files.len() < MAX_FILES {
            self.files.insert(path.into(), Cursor { format: host.into(), ..Cursor::default() });
        }
    }

    /// The files that have changed, each with about how many bytes reading it would take.
    pub fn changed(&mut self) -> Vec<(PathBuf, u64)> {
        if let Some((host, dir)) = self.sub_agents.clone() {
            for entry in fs::read_dir(dir).into_iter().flatten().flatten() {
                let path = entry.path();
                if path.extension().is_some_and(|extension| extension == "jsonl") {
                    self.add(host, &path);
                }
            }
        }
        let changed = |(path, cursor): (&PathBuf, &Cursor)| {
            let now = Seen::of(&fs::metadata(path).ok().filter(Metadata::is_file)?);
            let unread = match cursor.seen {
                Some(seen) if seen == now => return None,
                Some(seen) if seen.inode == now.inode && seen.length < now.length => {
                    now.length.saturating_sub(cursor.offset)
                }
                _ => now.length,
            };
            Some((path.clone(), unread))
        };
        self.files.iter().filter_map(changed).collect()
    }

    /// Passes each model request that is new in `path` to `found`. After an error, the next call
    /// goes on from the last whole line.
    pub fn read(&mut self, path: &Path, found: impl FnMut(ModelCall)) -> io::Result<()> {
        let Some(cursor) = self.files.get_mut(path) else { return Ok(()) };
        let file = open_regular(path)?;
        let metadata = file.metadata()?;
        let is_replaced = cursor.offset > 0 && tail(&file, cursor.offset).ok() != Some(cursor.tail);
        if is_replaced {
            cursor.offset = 0;
            cursor.counted_before = cursor.latest.clone();
            cursor.context = Context::default();
        }
        let read = cursor.advance(&file, metadata.len(), found);
        cursor.tail = tail(&file, cursor.offset)?;
        cursor.seen = read.is_ok().then(|| Seen::of(&metadata));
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
        let Some(format) = formats::of_host(&self.format) else { return Ok(()) };
        let marks: Vec<_> = format.usage_marks().iter().map(Finder::new).collect();
        file.seek(SeekFrom::Start(self.offset))?;
        let unread = file.take(length.saturating_sub(self.offset));
        let mut lines = BufReader::with_capacity(64 << 10, unread);
        let mut line = Vec::new();
        loop {
            line.clear();
            let size = (&mut lines).take(MAX_LINE).read_until(b'\n', &mut line)? as u64;
            let is_marked = marks.iter().any(|mark| mark.find(&line).is_some());
            let is_whole = line.ends_with(b"\n") || parse::<IgnoredAny>(&line).is_some();
            // A last line that is still being written is left for next time.
            if !is_whole && size < MAX_LINE {
                return Ok(());
            }
            self.offset += size;
            let record = if is_marked { format.usage(&line, &mut self.context) } else { None };
            if let Some(record) = record.filter(|it| it.timestamp >= self.counted_before) {
                found(record.call);
                if record.timestamp > self.latest {
                    self.latest = record.timestamp;
                }
            }
        }
    }
}

fn tail(file: &File, end: u64) -> io::Result<u64> {
    let mut bytes = vec![0; end.min(TAIL_BYTES) as usize];
    file.read_exact_at(&mut bytes, end.saturating_sub(TAIL_BYTES))?;
    Ok(fingerprint(&bytes))
}
