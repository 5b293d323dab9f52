//! Which files a recursive command takes.

use approvald_base::places::is_secret_file_name;
use approvald_base::places::path::file_name;

use crate::arg::{Arg, Doubt, HOLE};
use crate::glob;

/// Which files below a directory a command reads.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub(crate) struct Sweep {
    pub purpose: Purpose,
    /// It follows symbolic links.
    pub follows_links: bool,
    /// It opens the links among the files that it takes, without going into linked directories.
    pub opens_links: bool,
    /// It skips names that start with a dot.
    pub skips_hidden: bool,
    /// It skips what ignore files name.
    pub skips_ignored: bool,
    /// It takes only what git tracks.
    pub tracked: bool,
    /// If any are given, it reads the files that match one, hidden or ignored, and no others.
    pub only: Vec<String>,
    /// It skips the files with these names.
    pub except_files: Vec<String>,
    /// It skips the directories with these names.
    pub except_dirs: Vec<String>,
    /// It skips these absolute paths.
    pub except_paths: Vec<String>,
    /// The names are passed on unquoted, so odd ones are a hazard.
    pub needs_plain_names: bool,
}

/// What becomes of the files of a sweep.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub(crate) enum Purpose {
    /// They are looked through, and the result is of use even with the secrets left out.
    #[default]
    Search,
    /// They are copied, packed or compared, and the result would be wrong without the secrets.
    Copy,
    /// Git stores those that it does not track yet.
    Stage,
}

impl Sweep {
    /// One that copies everything.
    pub fn copying(follows_links: bool) -> Self {
        Self { purpose: Purpose::Copy, follows_links, ..Self::default() }
    }

    /// Whether one of its patterns picks the file or folder at `path`, hidden or ignored.
    pub fn picks(&self, path: &str) -> bool {
        self.only.iter().any(|pattern| may_match(pattern, path))
    }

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

    /// Whether it takes the file at `path`.
    pub fn wants(&self, path: &str) -> bool {
        (self.only.is_empty() || self.picks(path))
            && !is_excepted(&self.except_files, file_name(path))
    }
}

pub(super) fn is_excepted(patterns: &[String], name: &str) -> bool {
    patterns.iter().any(|pattern| !pattern.contains('[') && glob::matches(pattern, name))
}

/// Whether any tool could take `pattern` to match `path`. Tools differ on letter case, on braces
/// and on where a pattern with folders starts, so each of those only widens it.
fn may_match(pattern: &str, path: &str) -> bool {
    let fixed = pattern.split(['*', '?', '[', '{', '(', '\\']).next().unwrap_or_default();
    let folders = fixed.rsplit_once('/').map_or("", |(folders, _)| folders);
    let mut folders = folders.split('/').filter(|name| !matches!(*name, "" | "." | ".." | "~"));
    if !folders.all(|folder| path.split('/').any(|name| name.eq_ignore_ascii_case(folder))) {
        return false;
    }
    let name = file_name(path);
    let matches = |pattern: &str| {
        glob::matches(pattern, name) || glob::matches(&pattern.to_lowercase(), &name.to_lowercase())
    };
    let last = file_name(pattern);
    match last.split_once('{') {
        // An extended glob, or a choice that has a slash in it.
        _ if last.contains('(') || last.matches('{').count() != last.matches('}').count() => true,
        None => matches(last),
        Some((start, rest)) => rest.split_once('}').is_none_or(|(choices, end)| {
            rest.contains('{') || choices.split(',').any(|it| matches(&[start, it, end].concat()))
        }),
    }
}
