//! What a repository's own files say of its branches and tags.

use approvald_base::places::path::{join, text};

use crate::analysis::Analysis;
use crate::facts::Repository;

/// Reads the refs of one repository. `None` from a method: its files cannot be read.
pub(super) struct Refs<'r, 'a> {
    pub analysis: &'r mut Analysis<'a>,
    pub repository: &'r Repository,
}

impl Refs<'_, '_> {
    /// The content of a file in the repository's own directory, which is empty if it is missing.
    fn file(&mut self, name: &str) -> Option<String> {
        if self.repository.setting("extensions.refstorage").is_some_and(|it| it != "files") {
            return None;
        }
        let dir =
            if name == "HEAD" { &self.repository.git_dir } else { &self.repository.common_dir };
        self.analysis.fs.text(&join(text(dir), name)).map(|content| content.to_string())
    }

    /// Whether there is a ref with this full name.
    pub fn has(&mut self, name: &str) -> Option<bool> {
        if !self.file(name)?.is_empty() {
            return Some(true);
        }
        let packed = self.file("packed-refs")?;
        Some(packed.lines().any(|line| line.split_once(' ').is_some_and(|it| it.1 == name)))
    }

    /// The branch that is checked out. `None` also if there is none.
    pub fn current_branch(&mut self) -> Option<String> {
        Some(self.file("HEAD")?.trim_end().strip_prefix("ref: refs/heads/")?.to_owned())
    }

    /// Whether `branch` is the default branch of `remote`, as last fetched, or is named like one.
    pub fn is_default(&mut self, remote: &str, branch: &str) -> Option<bool> {
        let head = self.file(&format!("refs/remotes/{remote}/HEAD"))?;
        let default = head.trim_end().strip_prefix(&format!("ref: refs/remotes/{remote}/"));
        let mut names = ["main", "master"].into_iter().chain(default);
        Some(names.any(|name| name.eq_ignore_ascii_case(branch)))
    }

    /// Whether this clone first heard of `branch` on `remote` by pushing it there.
    pub fn was_first_pushed(&mut self, remote: &str, branch: &str) -> Option<bool> {
        let log = self.file(&format!("logs/refs/remotes/{remote}/{branch}"))?;
        let first = log.lines().next().unwrap_or_default();
        let was_absent = first.split(' ').next().is_some_and(|id| id.bytes().all(|b| b == b'0'));
        Some(was_absent && first.ends_with("\tupdate by push"))
    }
}
