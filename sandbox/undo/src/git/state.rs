//! The index, `HEAD`, the branches, the tags and the stashes of a repository: reads them, compares
//! them and puts them back, one item at a time.
//!
//! git itself does the work, since it alone knows all its formats. [`Runner`] keeps the
//! repository's hooks, filters and settings from it.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::{OsStr, OsString},
    fs,
    io::Write,
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::{Path, PathBuf},
    process::Stdio,
    thread,
};

use approvald_git::{Config, Layout, Runner};
use serde::{Deserialize, Serialize};

use crate::{
    error::{At, Error},
    scope::Settings,
};

const REFLOG_MESSAGE: &str = "approvalctl undo";

/// The files of a git directory that tell of a merge, a rebase or the like that is under way.
pub(crate) const OPERATION_FILES: [&str; 7] = [
    "CHERRY_PICK_HEAD",
    "MERGE_HEAD",
    "MERGE_MSG",
    "REVERT_HEAD",
    "rebase-apply",
    "rebase-merge",
    "sequencer",
];

/// One thing that a repository keeps.
#[derive(Clone, Debug, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
pub(crate) enum Key {
    /// A branch or a tag, by its full name. Its value is an object's id.
    Ref(OsString),
    /// Its value is the full name of a branch, or else an object's id.
    Head,
    /// A stash, by its commit's id. Its value is its message.
    Stash(OsString),
    /// A path of the index. Its value is its lines of `git ls-files -t --stage -z`.
    Staged(OsString),
}

/// An item with its value before and after a command.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub(crate) struct Difference {
    pub key: Key,
    pub before: Option<OsString>,
    pub after: Option<OsString>,
}

/// A repository at one moment. One that does not exist holds nothing.
#[derive(Debug, Default, Deserialize, Serialize)]
pub(crate) struct State {
    /// All but the index, in the order in which they are put back: the oldest stash first.
    refs: Vec<(Key, OsString)>,
    /// The paths whose staged content no commit holds. `None`: all of them.
    uncommitted: Option<BTreeSet<OsString>>,
    /// The output of `git ls-files -t --stage -z`.
    index: Vec<u8>,
}

impl State {
    /// The items that are different in `later`.
    pub fn differences(&self, later: &Self) -> Vec<Difference> {
        let mut found = Vec::new();
        let [earlier_refs, later_refs] = [self, later].map(State::refs);
        let created = later.refs.iter().filter(|(key, _)| !earlier_refs.contains_key(key));
        for (key, _) in self.refs.iter().chain(created) {
            let [before, after] =
                [&earlier_refs, &later_refs].map(|it| it.get(key).copied().cloned());
            if before != after {
                found.push(Difference { key: key.clone(), before, after });
            }
        }
        if self.index != later.index {
            let [mut before, after] = [self, later].map(State::staged);
            let mut note = |path: &[u8], before: Option<&[u8]>, after: Option<&[u8]>| {
                if before != after {
                    let key = Key::Staged(text(path));
                    found.push(Difference {
                        key,
                        before: before.map(text),
                        after: after.map(text),
                    });
                }
            };
            for (path, lines) in after {
                note(path, before.remove(path), Some(lines));
            }
            for (path, lines) in before {
                note(path, Some(lines), None);
            }
        }
        found
    }

    /// The values of `keys`.
    pub fn values<'k>(&self, keys: impl Iterator<Item = &'k Key>) -> Vec<Option<OsString>> {
        let staged = self.staged();
        let refs = self.refs();
        let value = |key: &Key| match key {
            Key::Staged(path) => staged.get(path.as_bytes()).copied().map(text),
            _ => refs.get(key).copied().cloned(),
        };
        keys.map(value).collect()
    }

    fn refs(&self) -> BTreeMap<&Key, &OsString> {
        self.refs.iter().map(|(key, value)| (key, value)).collect()
    }

    /// The lines of each path of the index. A path with a conflict has several.
    fn staged(&self) -> BTreeMap<&[u8], &[u8]> {
        let mut staged: Vec<(&[u8], &[u8])> = Vec::new();
        let mut end = 0;
        for line in self.index.split_inclusive(|byte| *byte == 0) {
            end += line.len();
            let path = split_at_byte(&line[..line.len() - 1], b'\t').1;
            match staged.last_mut().filter(|(last, _)| *last == path) {
                Some((_, lines)) => *lines = &self.index[end - line.len() - lines.len()..end],
                None => staged.push((path, line)),
            }
        }
        staged.into_iter().collect()
    }
}

/// git, for one work tree.
pub(crate) struct Git {
    runner: Runner,
    work_tree: PathBuf,
}

impl Git {
    /// `None` if `work_tree` is not the top of a repository.
    pub fn open(work_tree: &Path, settings: &Settings) -> Result<Option<Self>, Error> {
        let Some(layout) = Layout::at(work_tree).filter(Layout::is_valid) else { return Ok(None) };
        let runner = Config::read(&layout, &settings.home).ok().and_then(|config| {
            // A key that stands alone is true.
            let value = |value: String| if value.is_empty() { "true".into() } else { value };
            let values = config.settings.into_iter().map(|it| (it.key, value(it.value))).collect();
            Runner::with_settings(layout, values, &settings.home, &settings.state_dir)
        });
        match runner {
            Some(runner) => Ok(Some(Self { runner, work_tree: work_tree.into() })),
            None => Err(Error::Git {
                work_tree: work_tree.into(),
                message: "it is not installed, or its settings cannot be read".into(),
            }),
        }
    }

    /// Makes an empty repository where `.git` has gone. Its settings come back as a file.
    pub fn recreate(work_tree: &Path) -> Result<(), Error> {
        let dir = work_tree.join(".git");
        for folder in ["objects/pack", "refs/heads"].map(|name| dir.join(name)) {
            fs::create_dir_all(&folder).at(&folder)?;
        }
        fs::write(dir.join("HEAD"), "ref: refs/heads/main\n").at(&dir)
    }

    /// Each command that writes to git waits for this twice, so its queries run side by side.
    pub fn state(&self) -> Result<State, Error> {
        let staged = || self.ask(&["diff-index", "--cached", "--name-only", "-z", "HEAD", "--"]);
        let index = || self.ask(&["ls-files", "-t", "--stage", "-z"]);
        let (refs, (staged, index)) = rayon::join(|| self.refs(), || rayon::join(staged, index));
        let uncommitted =
            staged.ok().map(|names| names.split(|byte| *byte == 0).map(text).collect());
        Ok(State { refs: refs?, uncommitted, index: index? })
    }

    fn refs(&self) -> Result<Vec<(Key, OsString)>, Error> {
        let format = "--format=%(HEAD)%(objectname) %(refname)";
        let listed =
            self.ask(&["for-each-ref", format, "refs/heads", "refs/tags", "refs/stash"])?;
        let (mut refs, mut current_branch) = (Vec::new(), None);
        for line in lines(&listed) {
            let (id, name) = split_at_byte(&line[1..], b' ');
            if line[0] == b'*' {
                current_branch = Some(name.to_vec());
            }
            if name == b"refs/stash" {
                let stashes = self.stashes()?.into_iter().rev();
                refs.extend(stashes.map(|(id, message)| (Key::Stash(id), message)));
            } else {
                refs.push((Key::Ref(text(name)), text(id)));
            }
        }
        let head = match current_branch {
            Some(name) => name,
            None => {
                self.ask(&["symbolic-ref", "HEAD"]).or_else(|_| self.ask(&["rev-parse", "HEAD"]))?
            }
        };
        refs.push((Key::Head, text(head.trim_ascii_end())));
        Ok(refs)
    }

    /// The id and the message of each stash, the newest first.
    fn stashes(&self) -> Result<Vec<(OsString, OsString)>, Error> {
        let listed = self.ask(&["log", "--walk-reflogs", "--format=%H %gs", "refs/stash", "--"])?;
        let stashes = lines(&listed).map(|line| split_at_byte(line, b' '));
        Ok(stashes.map(|(id, message)| (text(id), text(message))).collect())
    }

    /// Whether `difference` took away something that was nowhere else. A commit does not.
    pub fn is_loss(&self, difference: &Difference, earlier: &State) -> bool {
        match (&difference.key, &difference.before, &difference.after) {
            (_, None, _) | (Key::Head, ..) => false,
            (Key::Staged(path), ..) => {
                earlier.uncommitted.as_ref().is_none_or(|it| it.contains(path))
            }
            (Key::Ref(_), Some(before), Some(after)) => self
                .run(&["merge-base".as_ref(), "--is-ancestor".as_ref(), before, after], b"")
                .is_err(),
            _ => true,
        }
    }

    /// Whether the repository has all the objects that these values name.
    pub fn has_objects<'a>(&self, items: impl Iterator<Item = (&'a Key, &'a OsStr)>) -> bool {
        let mut ids: Vec<&[u8]> = Vec::new();
        for (key, value) in items {
            match key {
                Key::Stash(id) => ids.push(id.as_bytes()),
                Key::Ref(_) | Key::Head => ids.push(value.as_bytes()),
                Key::Staged(_) => {
                    let fields = index_lines(value).map(|line| split_at_byte(&line[2..], b' '));
                    // A submodule's commit lies in the submodule.
                    let blobs = fields.filter(|(mode, _)| *mode != b"160000");
                    ids.extend(blobs.map(|(_, rest)| split_at_byte(rest, b' ').0));
                }
            }
        }
        ids.retain(|id| !id.starts_with(b"refs/"));
        let walk =
            ["rev-list", "--objects", "--quiet", "--stdin", "--not", "--all"].map(OsStr::new);
        ids.is_empty() || self.run(&walk, &ids.join(&b'\n')).is_ok()
    }

    /// Gives a ref, `HEAD` or a stash this value. `present` is what it must have until then.
    pub fn set(
        &self,
        key: &Key,
        value: Option<&OsStr>,
        present: Option<&OsStr>,
    ) -> Result<(), Error> {
        let word = OsStr::new;
        let update = |rest: &[&OsStr]| {
            self.run(&[&[word("update-ref"), word("-m"), word(REFLOG_MESSAGE)], rest].concat(), b"")
        };
        let present = present.unwrap_or_default();
        match (key, value) {
            (Key::Ref(name), Some(id)) => update(&[name, id, present]),
            (Key::Ref(name), None) => update(&[word("-d"), name, present]),
            (Key::Head, Some(name)) if name.as_bytes().starts_with(b"refs/") => self.run(
                &[word("symbolic-ref"), word("-m"), word(REFLOG_MESSAGE), word("HEAD"), name],
                b"",
            ),
            (Key::Head, Some(id)) => update(&[word("--no-deref"), word("HEAD"), id]),
            (Key::Stash(id), Some(message)) => {
                // `git reflog expire` leaves the ref, and git lists no stash that it is at already.
                if self.stashes().is_ok_and(|stashes| stashes.is_empty()) {
                    let _ = update(&[word("-d"), word("refs/stash"), id]);
                }
                self.run(&[word("stash"), word("store"), word("-m"), message, id], b"")
            }
            (Key::Stash(id), None) => {
                let position = self.stashes()?.iter().position(|(it, _)| it == id);
                let Some(position) = position else { return Ok(()) };
                self.ask(&["stash", "drop", &format!("stash@{{{position}}}")])
            }
            (Key::Head, None) | (Key::Staged(_), _) => return Ok(()),
        }
        .map(drop)
    }

    /// Gives paths of the index these values, all at once.
    pub fn set_staged<'a>(
        &self,
        paths: impl Iterator<Item = (&'a OsStr, Option<&'a OsStr>)>,
    ) -> Result<(), Error> {
        let is_sha256 = self.runner.setting("extensions.objectformat") == Some("sha256");
        let removal = format!("0 {}\t", "0".repeat(if is_sha256 { 64 } else { 40 }));
        let mut entries = Vec::new();
        let mut additions: Vec<u8> = Vec::new();
        let mut sparse = Vec::new();
        for (path, value) in paths {
            entries.extend([removal.as_bytes(), path.as_bytes(), b"\0"].concat());
            for line in index_lines(value.unwrap_or_default()) {
                additions.extend(&line[2..]);
                if line.starts_with(b"S") {
                    sparse.extend([path.as_bytes(), b"\0"].concat());
                }
            }
        }
        entries.extend(additions);
        self.run(&["update-index", "-z", "--index-info"].map(OsStr::new), &entries)?;
        if !sparse.is_empty() {
            self.run(
                &["update-index", "-z", "--skip-worktree", "--stdin"].map(OsStr::new),
                &sparse,
            )?;
        }
        Ok(())
    }

    fn ask(&self, args: &[&str]) -> Result<Vec<u8>, Error> {
        self.run(&args.iter().map(OsStr::new).collect::<Vec<_>>(), b"")
    }

    fn run(&self, args: &[&OsStr], input: &[u8]) -> Result<Vec<u8>, Error> {
        let mut command = self.runner.command(&self.work_tree);
        command.args(args).stderr(Stdio::piped());
        if !input.is_empty() {
            command.stdin(Stdio::piped());
        }
        let mut child = command.spawn().at(&self.work_tree)?;
        let stdin = child.stdin.take();
        let output = thread::scope(|scope| {
            // If git stops reading, its exit status says why.
            if let Some(mut stdin) = stdin {
                scope.spawn(move || stdin.write_all(input));
            }
            child.wait_with_output()
        });
        let output = output.at(&self.work_tree)?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let said = String::from_utf8_lossy(&output.stderr);
        let message = said.lines().next().unwrap_or("it gave no reason").into();
        Err(Error::Git { work_tree: self.work_tree.clone(), message })
    }
}

fn text(bytes: &[u8]) -> OsString {
    OsString::from_vec(bytes.into())
}

fn lines(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|byte| *byte == b'\n').filter(|line| !line.is_empty())
}

/// The lines of a staged path's value. Each is a tag, a space, and what `--index-info` takes.
fn index_lines(value: &OsStr) -> impl Iterator<Item = &[u8]> {
    value.as_bytes().split_inclusive(|byte| *byte == 0).filter(|line| line.len() > 2)
}

/// What comes before and after the first `separator`.
fn split_at_byte(bytes: &[u8], separator: u8) -> (&[u8], &[u8]) {
    match bytes.iter().position(|byte| *byte == separator) {
        Some(position) => (&bytes[..position], &bytes[position + 1..]),
        None => (bytes, &[]),
    }
}
