//! Which files a recursive command takes.

use approvald_base::places::is_secret_file_name;
use approvald_base::places::path::file_name;

use crate::arg::{Arg, Doubt, HOLE};
use crate::glob;

/// Which files below a directory a command reads.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub(crate) struct Sweep {
    /// It follows symbolic links.
    pub follows_links: bool,
    /// It opens the links among the files that it takes, without going into linked directories.
    pub opens_links: bool,
    /// It skips names that start with a dot.
    pub skips_hidden: bool,
    /// It skips what ignore files name.
    pub skips_ignored: bool,
    /// It takes only what git tracks, which a secret file that git ignores is assumed not to be.
    pub tracked: bool,
    /// If any are given, it reads the files that match one, hidden or ignored, and no others.
    pub only: Vec<String>,
    /// It skips the files with these names.
    pub except_files: Vec<String>,
    /// It skips the directories with these names.
    pub except_dirs: Vec<String>,
    /// The names are passed on unquoted, so odd ones are a hazard.
    pub needs_plain_names: bool,
}

impl Sweep {
    /// What stands for its files when they are not proved safe. It keeps the name of a secret that
    /// is sought.
    pub fn any_file(&self, doubt: Doubt) -> Arg {
        match self.only.iter().find(|name| is_secret_file_name(name.trim_end_matches('*'))) {
            Some(name) => {
                let text = format!("{HOLE}/{}", name.trim_end_matches('*'));
                Arg { text, ..Arg::unknown(doubt) }
            }
            None => Arg::unknown(doubt),
        }
    }

    /// Whether it takes a file of this name.
    pub fn wants(&self, name: &str) -> bool {
        // Letter case, braces and directories in a pattern only ever widen what is assumed read.
        let matches = |pattern: &str| {
            glob::matches(pattern, name)
                || glob::matches(&pattern.to_lowercase(), &name.to_lowercase())
        };
        let may_match = |pattern: &String| match file_name(pattern).split_once('{') {
            None => matches(file_name(pattern)),
            Some((start, rest)) => rest.split_once('}').is_none_or(|(choices, end)| {
                rest.contains('{')
                    || choices.split(',').any(|it| matches(&[start, it, end].concat()))
            }),
        };
        (self.only.is_empty() || self.only.iter().any(may_match))
            && !is_excepted(&self.except_files, name)
    }
}

pub(super) fn is_excepted(patterns: &[String], name: &str) -> bool {
    patterns.iter().any(|pattern| !pattern.contains('[') && glob::matches(pattern, name))
}
