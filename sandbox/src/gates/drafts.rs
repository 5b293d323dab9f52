//! The gate to what configures programs outside the sandbox.
//!
//! When confined code first writes to such a file or folder, the guard lays a copy over it, and the
//! command works on that. Afterwards one card shows how the copies differ from their originals. An
//! allow applies what the card showed, from memory, so no later write can ride along.

mod repository;
mod tree;

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
};

use approvald_base::gates::Need;
use approvald_sdk::{
    Outcome,
    proto::{Access, FileAccess, Files},
};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

pub(crate) use self::tree::Entry;
use self::tree::Tree;
use super::keeper::Gates;

const MAX_DRAFTS: usize = 64;
/// The most text that one card compares.
const MAX_SHOWN_BYTES: usize = 1 << 20;

/// The drafts of one run. Any thread may use it.
#[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux has a guard"))]
pub(crate) struct Drafts {
    gates: Arc<Gates>,
    /// The folder of the copies.
    dir: PathBuf,
    drafts: Mutex<Vec<Draft>>,
}

struct Draft {
    real: PathBuf,
    copy: PathBuf,
    /// What `real` held when it was copied, or when the draft was last applied.
    before: Tree,
    /// What was put at `real` for the copy to lie on, if nothing was there.
    placeholder: Option<Entry>,
    was_applied: bool,
}

/// One path that differs between a draft and its original.
struct Change {
    path: PathBuf,
    before: Option<Entry>,
    after: Option<Entry>,
}

/// What became of the drafts.
#[derive(Debug, Default)]
pub(crate) struct Settled {
    /// The files and folders that have been changed, this time or earlier.
    pub applied: Vec<PathBuf>,
    /// Some write of the command's was thrown away.
    pub is_discarded: bool,
}

#[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux has a guard"))]
impl Drafts {
    pub fn new(dir: PathBuf, gates: Arc<Gates>) -> Self {
        Self { gates, dir, drafts: Mutex::default() }
    }

    /// Copies the file or folder at `real`, and returns where the copy is. If nothing is there, both
    /// start as `empty`, which configures nothing.
    pub fn start(&self, real: &Path, empty: Option<Entry>) -> io::Result<PathBuf> {
        let mut drafts = self.drafts();
        if drafts.len() >= MAX_DRAFTS {
            return Err(io::ErrorKind::QuotaExceeded.into());
        }
        let before = tree::read(real)?;
        let placeholder = match (before.is_empty(), empty) {
            (false, _) => None,
            (true, None) => return Err(io::ErrorKind::NotFound.into()),
            (true, empty) => empty,
        };
        fs::create_dir_all(&self.dir)?;
        let copy = tempfile::tempdir_in(&self.dir)?.keep().join("draft");
        for (name, entry) in &before {
            tree::put(&tree::join(&copy, name), Some(entry))?;
        }
        if let Some(empty) = &placeholder {
            tree::put(&copy, Some(empty))?;
            tree::put(real, Some(empty))?;
        }
        drafts.push(Draft {
            real: real.into(),
            copy: copy.clone(),
            before,
            placeholder,
            was_applied: false,
        });
        Ok(copy)
    }

    /// Gives up the draft of `real` that has just been started.
    pub fn cancel(&self, real: &Path) {
        if let Some(draft) = self.drafts().pop_if(|draft| draft.real == real) {
            draft.remove_placeholder();
        }
    }

    /// Removes the file or empty folder at `real`, if its draft is all that there is of it. `None` if
    /// it was there before the draft.
    pub fn remove_new(&self, real: &Path, is_folder: bool) -> Option<io::Result<()>> {
        let mut drafts = self.drafts();
        let at = drafts.iter().rposition(|it| it.real == real && it.placeholder.is_some())?;
        let copy = &drafts[at].copy;
        let removed = if is_folder { fs::remove_dir(copy) } else { fs::remove_file(copy) };
        Some(removed.map(|()| drafts.remove(at).remove_placeholder()))
    }

    /// The same as [`Self::settle`], once the sandbox has ended. The changes of a command that
    /// `was_stopped` are thrown away.
    pub fn settle_at_end(&self, was_stopped: bool) -> Settled {
        // While the command ran, the supervisor has learnt to survive Ctrl+C.
        let is_waiting = Arc::new(AtomicBool::new(true));
        if !self.drafts().is_empty() {
            for signal in [SIGHUP, SIGINT, SIGTERM] {
                // Without it, the card still ends by its timeout.
                let _ = signal_hook::flag::register_conditional_default(signal, is_waiting.clone());
            }
        }
        let settled = self.conclude(!was_stopped);
        is_waiting.store(false, Ordering::SeqCst);
        settled
    }

    /// Asks whether to apply what has changed in the drafts, and does so after an allow.
    pub fn settle(&self) -> Settled {
        self.conclude(true)
    }

    fn conclude(&self, may_ask: bool) -> Settled {
        // The guard must not wait for a card, so it starts other drafts meanwhile.
        let mut drafts = std::mem::take(&mut *self.drafts());
        let mut settled = Settled::default();
        match self.review(&drafts, may_ask) {
            Ok(Some(trees)) => {
                for (draft, after) in drafts.iter_mut().zip(trees) {
                    if draft.before != after {
                        draft.was_applied = true;
                        draft.before = after;
                        draft.placeholder = None;
                    }
                }
            }
            Ok(None) => settled.is_discarded = true,
            Err(cause) => {
                let need = Need::Draft(drafts.iter().map(|draft| draft.real.clone()).collect());
                self.gates.refuse(&need, Outcome::Unspecified, &format!("{cause}."));
                settled.is_discarded = true;
            }
        }
        drafts.iter().for_each(Draft::remove_placeholder);
        let applied = drafts.iter().filter(|draft| draft.was_applied);
        settled.applied = applied.map(|draft| draft.real.clone()).collect();
        // What the command has left running may write to them again.
        self.drafts().append(&mut drafts);
        settled
    }

    /// The content of each draft, once that has been applied. `None` after a refusal.
    fn review(&self, drafts: &[Draft], may_ask: bool) -> io::Result<Option<Vec<Tree>>> {
        let trees: Vec<Tree> =
            drafts.iter().map(|it| tree::read(&it.copy)).collect::<Result<_, _>>()?;
        let changes: Vec<Change> =
            drafts.iter().zip(&trees).flat_map(|(draft, after)| draft.changes(after)).collect();
        if changes.is_empty() {
            return Ok(Some(trees));
        }
        if !may_ask {
            return Err(io::Error::other("The command did not run to its end"));
        }
        let mut to_ask = Vec::new();
        for (draft, after) in drafts.iter().zip(&trees) {
            to_ask.extend(draft.changes_to_ask(after)?);
        }
        let files = for_card(&to_ask)?;
        let need =
            Need::Draft(files.accesses.iter().map(|file| file.path.clone().into()).collect());
        if !to_ask.is_empty() && !self.gates.ask_showing(&need, Some(files)) {
            return Ok(None);
        }
        for (draft, after) in drafts.iter().zip(&trees) {
            draft.check_is_as_it_was(after)?;
        }
        apply(&changes)?;
        Ok(Some(trees))
    }

    fn drafts(&self) -> MutexGuard<'_, Vec<Draft>> {
        self.drafts.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Draft {
    /// What differs in `after`, each folder before what it holds.
    fn changes(&self, after: &Tree) -> Vec<Change> {
        let mut names: Vec<_> = self.before.keys().chain(after.keys()).collect();
        names.sort_unstable();
        names.dedup();
        names.retain(|name| self.before.get(*name) != after.get(*name));
        let change = |name: &PathBuf| Change {
            path: tree::join(&self.real, name),
            before: self.before.get(name).cloned(),
            after: after.get(name).cloned(),
        };
        names.into_iter().map(change).collect()
    }

    /// The same, as far as the person has to see it.
    fn changes_to_ask(&self, after: &Tree) -> io::Result<Vec<Change>> {
        if !self.real.ends_with(".git") {
            Ok(self.changes(after))
        } else if repository::needs_no_card(&self.real, after) {
            Ok(Vec::new())
        } else {
            repository::readable(&self.real, self.changes(after))
        }
    }

    /// Fails if somebody else has changed a path that `after` changes too.
    fn check_is_as_it_was(&self, after: &Tree) -> io::Result<()> {
        let mut now = tree::read(&self.real)?;
        now.retain(|name, entry| {
            !name.as_os_str().is_empty() || self.placeholder.as_ref() != Some(entry)
        });
        let theirs = self.changes(&now);
        let is_theirs_too = |own: &&Change| {
            theirs.iter().any(|other| other.path == own.path && other.after != own.after)
        };
        match self.changes(after).iter().find(is_theirs_too) {
            Some(Change { path, .. }) => {
                Err(io::Error::other(format!("{} was changed meanwhile", path.display())))
            }
            None => Ok(()),
        }
    }

    fn remove_placeholder(&self) {
        let is_unused = |empty| tree::read(&self.real).is_ok_and(|now| now.values().eq([empty]));
        if self.placeholder.as_ref().is_some_and(is_unused) {
            // If it stays, the daemon sets it aside.
            let _ = tree::put(&self.real, None);
        }
    }
}

/// Each change as the text that goes and the text that comes. A folder is listed only if nothing
/// in it is.
fn for_card(changes: &[Change]) -> io::Result<Files> {
    let mut accesses = Vec::new();
    for (position, change) in changes.iter().enumerate() {
        let is_folder_or_nothing =
            |entry: &Option<Entry>| matches!(entry, None | Some(Entry::Folder));
        let holds_next =
            changes.get(position + 1).is_some_and(|it| it.path.starts_with(&change.path));
        if holds_next && is_folder_or_nothing(&change.before) && is_folder_or_nothing(&change.after)
        {
            continue;
        }
        let unshowable = || {
            let path = change.path.display();
            io::Error::other(format!("{path} is not text, so no card can show it"))
        };
        let text = |entry: &Option<Entry>| match entry {
            Some(entry) => entry.as_text().ok_or_else(unshowable),
            None => Ok(String::new()),
        };
        accesses.push(FileAccess {
            path: change.path.to_str().ok_or_else(unshowable)?.into(),
            access: if change.after.is_some() { Access::Write } else { Access::Delete }.into(),
            old_text: text(&change.before)?,
            new_text: text(&change.after)?,
            ..FileAccess::default()
        });
    }
    let bytes: usize = accesses.iter().map(|it| it.old_text.len() + it.new_text.len()).sum();
    if bytes > MAX_SHOWN_BYTES {
        return Err(io::Error::other("The changes are too large for a card"));
    }
    Ok(Files { accesses })
}

fn apply(changes: &[Change]) -> io::Result<()> {
    let named = |change: &Change, cause: io::Error| {
        io::Error::other(format!(
            "It was applied only as far as {}: {cause}",
            change.path.display()
        ))
    };
    let is_folder = |entry: &Option<Entry>| *entry == Some(Entry::Folder);
    // What is in the way goes first, from the inside out.
    for change in changes.iter().rev().filter(|it| it.before.is_some()) {
        if change.after.is_none() || is_folder(&change.before) || is_folder(&change.after) {
            tree::put(&change.path, None).map_err(|cause| named(change, cause))?;
        }
    }
    for change in changes.iter().filter(|it| it.after.is_some()) {
        tree::put(&change.path, change.after.as_ref()).map_err(|cause| named(change, cause))?;
    }
    Ok(())
}
