//! Recognises in a command's output that the sandbox was in its way.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use memchr::memmem::Finder;

use crate::{
    layout::{Access, CAN_MOUNT, Layout},
    report::Report,
};

/// How much of a line is searched for a path, on either side of an error message.
const LINE_BYTES: usize = 1024;
/// How many complaints about missing files are looked into.
const MAX_LOOKUPS: usize = 200;
const MAX_RULES_SEARCHED: usize = 500;
const MAX_HIDDEN: usize = 3;

/// Something that the sandbox refused.
#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Block {
    /// A connection or a name look-up.
    Network,
    /// A connection to a loopback port that nothing in the sandbox listens on.
    Loopback,
    /// A change to something read-only.
    Write,
    /// The removal or renaming of something protected.
    Removal,
    /// A look at a path that exists, but not in the sandbox.
    Hidden(PathBuf),
    /// The opening of a secret.
    Secret(PathBuf),
}

/// Error messages, and the block that each means. `None`: a file cannot be opened, perhaps by our doing.
const SIGNS: &[(&str, Option<Block>)] = &[
    ("Could not resolve host", Some(Block::Network)),
    ("EAI_AGAIN", Some(Block::Network)),
    ("Temporary failure in name resolution", Some(Block::Network)),
    ("because the network was disabled", Some(Block::Network)),
    ("etwork is unreachable", Some(Block::Network)),
    ("nodename nor servname provided", Some(Block::Network)),
    ("ead-only file system", Some(Block::Write)),
    ("evice or resource busy", Some(Block::Removal)),
    ("EBUSY: resource busy", Some(Block::Removal)),
    ("o such file or directory", None),
    ("peration not permitted", None),
    ("connect EPERM", None),
    ("ermission denied", None),
    // Node prints the path of an error on a line of its own.
    ("path: '", None),
];

/// Reads a command's output as it passes.
pub(crate) struct Signs<'a> {
    layout: &'a Layout,
    finders: Vec<Finder<'static>>,
    /// The line that the last read ended in.
    unfinished: Vec<u8>,
    lookups: usize,
    blocks: BTreeSet<Block>,
}

impl<'a> Signs<'a> {
    pub fn new(layout: &'a Layout) -> Self {
        let finders = SIGNS.iter().map(|(text, _)| Finder::new(text)).collect();
        Self { layout, finders, unfinished: Vec::new(), lookups: 0, blocks: BTreeSet::new() }
    }

    pub fn feed(&mut self, output: &[u8]) {
        let mut text = std::mem::take(&mut self.unfinished);
        text.extend_from_slice(output);
        let lines = memchr::memrchr(b'\n', &text).map_or(0, |at| at + 1);
        let keep_from = lines.max(text.len().saturating_sub(LINE_BYTES));
        self.scan(if keep_from == lines { &text[..lines] } else { &text });
        self.unfinished = text.split_off(keep_from);
    }

    /// `may_miss_port`: the command has failed, and ports have no gate here.
    pub fn blocks(mut self, report: &Report, may_miss_port: bool) -> Vec<Block> {
        self.feed(b"\n");
        self.blocks.extend(report.no_route.then_some(Block::Network));
        // Passing tests too wait for their own servers by connecting until it works.
        self.blocks.extend((report.refused && may_miss_port).then_some(Block::Loopback));
        self.blocks.into_iter().collect()
    }

    fn scan(&mut self, text: &[u8]) {
        for (finder, (_, block)) in self.finders.iter().zip(SIGNS) {
            if let Some(block) = block {
                self.blocks.extend(finder.find(text).map(|_| block.clone()));
                continue;
            }
            for at in finder.find_iter(text).take(MAX_LOOKUPS - self.lookups) {
                self.lookups += 1;
                let near = &text[at.saturating_sub(LINE_BYTES)..text.len().min(at + LINE_BYTES)];
                let (before, after) = near.split_at(at.min(LINE_BYTES));
                let start = memchr::memrchr(b'\n', before).map_or(0, |at| at + 1);
                let end = before.len() + memchr::memchr(b'\n', after).unwrap_or(after.len());
                let line = String::from_utf8_lossy(&near[start..end]);
                let known = self
                    .blocks
                    .iter()
                    .filter(|it| matches!(it, Block::Hidden(_) | Block::Secret(_)))
                    .count();
                self.blocks.extend(hidden_in(&line, self.layout).take(MAX_HIDDEN - known));
                self.blocks.extend(refused_by_seatbelt(&line, self.layout).filter(|_| !CAN_MOUNT));
            }
        }
    }
}

/// Seatbelt has one error for all that it refuses, so the rest of the line has to say what it was.
fn refused_by_seatbelt(line: &str, layout: &Layout) -> Option<Block> {
    let is_refusal = line.contains("not permitted") || line.contains("EPERM");
    if !is_refusal || hidden_in(line, layout).next().is_some() {
        return None;
    }
    let is_connection = ["connect", "Connect", "dial "].iter().any(|word| line.contains(word));
    Some(if is_connection { Block::Network } else { Block::Write })
}

/// The paths in `line` that exist, but not for confined code.
fn hidden_in(line: &str, layout: &Layout) -> impl Iterator<Item = Block> {
    let words = line.split(|c: char| c.is_whitespace() || "'\"`‘’:,()[]".contains(c));
    words.filter(|word| !word.is_empty()).filter_map(|word| {
        // The command may have changed its directory, so a secret is also known by its path's end.
        let is_secret = |access: &Access| matches!(access, Access::Locked | Access::Replaced(_));
        let real = Path::new(word).canonicalize().ok().or_else(|| {
            let tail = word.trim_start_matches("./");
            let mut rules = layout.rules.iter().take(MAX_RULES_SEARCHED);
            rules
                .find(|(path, access)| is_secret(access) && path.ends_with(tail))
                .map(|it| it.0.clone())
        })?;
        match layout.rule(&real) {
            Some((_, access)) if is_secret(access) => Some(Block::Secret(real)),
            _ if !layout.shows(&real) => Some(Block::Hidden(real)),
            _ => None,
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn blocks(layout: &Layout, output: &str) -> Vec<Block> {
        let mut signs = Signs::new(layout);
        output.as_bytes().chunks(3).for_each(|read| signs.feed(read));
        signs.blocks(&Report::default(), true)
    }

    #[test]
    fn a_sign_is_seen_across_reads_and_in_a_long_line() {
        let output = format!("{}touch: Read-only file system{0}\nEAI_AGAIN", "x".repeat(3000));
        assert_eq!(blocks(&Layout::default(), &output), [Block::Network, Block::Write]);
    }

    #[test]
    fn seatbelts_one_error_is_told_apart_by_its_line() {
        let block = |line| refused_by_seatbelt(line, &Layout::default());
        assert_eq!(block("touch: /opt/x: Operation not permitted"), Some(Block::Write));
        assert_eq!(block("Error: connect EPERM 127.0.0.1:5432"), Some(Block::Network));
        assert_eq!(block("cat: x: No such file or directory"), None);
    }

    #[test]
    fn a_missing_file_is_a_block_only_if_the_sandbox_hid_it() {
        let dir = tempfile::tempdir().unwrap();
        let hidden = dir.path().canonicalize().unwrap();
        let mut layout = Layout::default();
        layout.set(&hidden, Access::Hidden);
        let path = hidden.display();
        let absent = format!("cat: {path}/absent: No such file or directory\n{path}");
        assert_eq!(blocks(&layout, &absent), []);
        let node = format!("ENOENT: no such file or directory, open '{path}'");
        assert_eq!(blocks(&layout, &node), [Block::Hidden(hidden.clone())]);
    }
}
