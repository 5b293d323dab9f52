//! Files that are deleted or overwritten, and whether git could bring them back.

use std::{
    collections::{BTreeMap, HashMap},
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
    thread,
};

use approvald_base::figures::{count, figure, size};
use approvald_git::Layout;
use walkdir::WalkDir;

use crate::{
    bounds::Bounds,
    consequence::Consequence,
    git::{Git, Repositories},
};

/// With more paths than this, git lists its whole index sooner than it matches them.
const MAX_PATHSPECS: usize = 64;

/// What git has of a file.
#[derive(Clone, Copy)]
enum Standing {
    Saved,
    Changed,
    Untracked,
    Unknown,
}

/// What git has of each tracked file. `None` if it could not say.
type Index = Option<HashMap<OsString, Standing>>;

#[derive(Default)]
struct Tally {
    files: Vec<PathBuf>,
    bytes: u64,
    /// Files of each [`Standing`].
    standings: [usize; 4],
    /// The work trees whose `.git` directory goes too.
    repositories: Vec<PathBuf>,
    partial: bool,
    git_failed: bool,
}

/// Each path comes with whether it is deleted recursively. With `and_unknown`, other paths go
/// too.
pub fn delete(
    paths: Vec<(&Path, bool)>,
    and_unknown: bool,
    repositories: &mut Repositories,
    bounds: &Bounds,
) -> Vec<Consequence> {
    let unknown = and_unknown.then(|| {
        Consequence::partial("deletes paths that cannot be measured before it runs".into())
    });
    let has_paths = !paths.is_empty();
    let mut tally = Tally::of(paths, repositories, bounds);
    if !has_paths || (and_unknown && tally.files.is_empty() && !tally.partial) {
        return unknown.into_iter().collect();
    }
    tally.partial |= and_unknown;
    let histories = match tally.repositories.as_slice() {
        [] => None,
        [one] => Some(format!("deletes the git history of {}", one.display())),
        all => Some(format!(
            "deletes the git history of {}",
            count(all.len(), "project", tally.partial)
        )),
    };
    let text = match tally.files.len() {
        0 if tally.partial => "deletes files that could not be counted".into(),
        0 => "deletes no file that exists now".into(),
        files => format!("deletes {} {}", count(files, "file", tally.partial), tally.account()),
    };
    let files = tally.into_consequence(text);
    [files].into_iter().chain(unknown).chain(histories.map(Into::into)).collect()
}

pub fn overwrite(
    paths: Vec<&Path>,
    repositories: &mut Repositories,
    bounds: &Bounds,
) -> Option<Consequence> {
    let files = paths.into_iter().filter(|path| path.is_file()).map(|path| (path, false));
    let tally = Tally::of(files.collect(), repositories, bounds);
    let text = match tally.files.as_slice() {
        [] if tally.partial => "overwrites files that could not be counted".into(),
        [] => return None,
        [one] if !tally.partial => {
            format!("overwrites {} {}", one.file_name()?.display(), tally.account())
        }
        all => {
            format!("overwrites {} {}", count(all.len(), "file", tally.partial), tally.account())
        }
    };
    Some(tally.into_consequence(text))
}

impl Tally {
    fn of(mut paths: Vec<(&Path, bool)>, repositories: &mut Repositories, bounds: &Bounds) -> Self {
        // No file is counted twice: a path goes if it repeats another, or lies in a deleted one.
        paths.sort_by_key(|&(path, recursive)| (path, !recursive));
        paths.dedup_by(|later, (earlier, recursive)| {
            later.0 == *earlier || (*recursive && later.0.starts_with(earlier))
        });
        let mut tally = Self::default();
        let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (path, recursive) in paths {
            if bounds.is_over() {
                tally.partial = true;
                break;
            }
            groups
                .entry(path.parent().and_then(Layout::top_of))
                .or_default()
                .push((path, recursive));
        }
        for (top, paths) in groups {
            // git reads its index while the files are counted, so that each has all of the time.
            let first = tally.files.len();
            let mut nested = Vec::new();
            let index = thread::scope(|scope| {
                let asking = scope.spawn(|| match top {
                    Some(top) => index(repositories.git(top)?, &paths),
                    None => Some(HashMap::new()),
                });
                for &(path, recursive) in &paths {
                    tally.walk(path, recursive, &mut nested, bounds);
                }
                asking.join().ok().flatten()
            });
            tally.git_failed |= index.is_none();
            for (file, is_nested) in tally.files[first..].iter().zip(nested) {
                let standing = match &index {
                    Some(index) if !is_nested => {
                        *index.get(file.as_os_str()).unwrap_or(&Standing::Untracked)
                    }
                    _ => Standing::Unknown,
                };
                tally.standings[standing as usize] += 1;
            }
        }
        tally
    }

    /// Adds the files at `path`, and for each whether it belongs to a repository that goes too.
    fn walk(&mut self, path: &Path, recursive: bool, are_nested: &mut Vec<bool>, bounds: &Bounds) {
        let depth = if recursive { usize::MAX } else { 0 };
        let mut nested: Option<PathBuf> = None;
        for entry in WalkDir::new(path).follow_root_links(false).max_depth(depth) {
            if bounds.is_over() {
                self.partial = true;
                return;
            }
            let entry = match entry {
                Ok(entry) => entry,
                Err(error) => {
                    self.partial |= error.depth() > 0 || path.symlink_metadata().is_ok();
                    continue;
                }
            };
            nested.take_if(|top| !entry.path().starts_with(top));
            if !entry.file_type().is_dir() {
                are_nested.push(nested.is_some());
                self.bytes += entry.metadata().map_or(0, |file| file.len());
                self.files.push(entry.into_path());
            } else if recursive && entry.file_name() == ".git" {
                self.repositories.extend(entry.path().parent().map(Into::into));
                nested.get_or_insert_with(|| entry.path().into());
            } else if nested.is_none() && entry.path().join(".git").exists() {
                nested = Some(entry.into_path());
            }
        }
    }

    fn into_consequence(self, text: String) -> Consequence {
        Consequence { files: self.files, bytes: self.bytes, partial: self.partial, ..text.into() }
    }

    /// The size, and what git has, as in "(3.1 MB); 3 are not in git".
    fn account(&self) -> String {
        let [saved, changed, untracked, unknown] = self.standings;
        let (total, partial) = (self.files.len(), self.partial);
        let clause = |number, one, many| match number {
            0 => String::new(),
            1 if total == 1 && !partial => format!("; it {one}"),
            _ => {
                let verb = if number == 1 { one } else { many };
                format!("; {} {verb}", figure(number, partial || unknown > 0))
            }
        };
        let in_git = match total {
            _ if self.git_failed => "; what git has could not be checked".into(),
            1 if !partial && saved == 1 => "; git has it".into(),
            2.. if !partial && saved == total => "; git has them all".into(),
            2.. if !partial && untracked == total => "; none is in git".into(),
            _ => {
                clause(untracked, "is not in git", "are not in git")
                    + &clause(changed, "has uncommitted changes", "have uncommitted changes")
            }
        };
        format!("({}){in_git}", size(self.bytes))
    }
}

fn index(git: Git, paths: &[(&Path, bool)]) -> Index {
    let query = ["--literal-pathspecs", "ls-files", "-z", "-v", "-cm", "--full-name", "--"];
    let named = if paths.len() <= MAX_PATHSPECS { paths } else { &[] };
    let args = query.into_iter().map(OsStr::new).chain(named.iter().map(|(path, _)| path.as_ref()));
    let output = git.query(args).filter(|output| !output.partial)?;
    // A changed file is listed twice, and the second entry replaces the first.
    let entries = output.split(0).filter_map(|entry| {
        let standing = match entry.first()? {
            b'H' => Standing::Saved,
            b'C' | b'M' => Standing::Changed,
            // git has been told not to look at this one.
            _ => Standing::Unknown,
        };
        Some((git.file(entry.get(2..)?).into(), standing))
    });
    Some(entries.collect())
}
