//! Opens the store from whatever is on disk: nothing, an older format, a crash, or damage.

use std::fs::File;

use crate::{
    Error,
    builder::Builder,
    directory::{Contents, Directory},
    format1,
    layout::{Changes, State},
    pass::Pass,
    salvage, segments,
    tip::Tip,
    tree::Tree,
    view::{Pending, View},
    wal::{Logged, Wal},
};

/// How much of the check of every value is done before the store opens: about 10,000 values. A
/// larger store is checked to its end in between commits.
const CHECK_STEPS: usize = 40;

/// A store that is ready for commits. Its log is empty.
pub(crate) struct Opened {
    pub(crate) tree: Tree,
    pub(crate) wal: Wal,
    pub(crate) tip: Tip,
    /// The check, if it has not reached the end.
    pub(crate) pass: Option<Pass>,
}

/// `logged` is what the logs held, if this process had the store open before.
pub(crate) fn open(dir: &Directory, logged: Option<Logged>) -> Result<Opened, Error> {
    let contents = dir.inspect()?;
    dir.check_room(&File::open(&dir.path)?, 0)?;
    let logged = logged.map_or_else(|| Logged::read(&dir.path), Ok)?;
    match contents {
        Contents::Nothing if logged.state.is_none() => {
            start(dir, Builder::new(dir, State::fresh())?.install()?, None)
        }
        Contents::Format1 => start(dir, format1::migrate(dir)?, None),
        _ => match resume(dir, &logged) {
            Err(Error::Damaged(cause)) => repair(dir, logged, &cause),
            resumed => resumed,
        },
    }
}

/// Rebuilds a store that has shown itself to be damaged.
pub(crate) fn repair(dir: &Directory, logged: Logged, cause: &str) -> Result<Opened, Error> {
    tracing::warn!("the store is damaged ({cause}), and is rebuilt from what can be read");
    start(dir, salvage::rebuild(dir, logged)?, None)
}

/// Opens sled, checks it, and gives it the commits that only the log holds.
fn resume(dir: &Directory, logged: &Logged) -> Result<Opened, Error> {
    if let Err(cause) = segments::save_recent(dir) {
        tracing::warn!("the end of sled's file could not be copied before opening it: {cause}");
    }
    let mut tree = Tree::open(&dir.sled)?;
    if tree.state.is_open && !logged.is_whole {
        return Err(Error::Damaged("its write-ahead log and the mirror are both cut short".into()));
    }
    let mut pass = Pass::check();
    for _ in 0..CHECK_STEPS {
        pass.step(dir, &tree)?;
    }

    let mut changes = Changes::new();
    for number in tree.state.commit + 1..=logged.last_commit() {
        let Some(commit) = logged.commits.get(&number) else {
            return Err(Error::Damaged("sled is further behind than the log reaches".into()));
        };
        tree.state.commit = number;
        tree.state.seq = commit.seq;
        changes.extend(commit.clone().into_changes());
    }
    if !changes.is_empty() {
        pass.follow(&tree, &changes)?;
        tree.apply(&changes)?;
    }
    // After a kill, what sled has just read may still be only in the kernel's cache.
    tree.sync()?;
    dir.write_format()?;
    start(dir, tree, Some(pass).filter(|pass| !pass.is_done()))
}

/// Gives a new log to `tree`, which durably holds every commit.
pub(crate) fn start(dir: &Directory, mut tree: Tree, pass: Option<Pass>) -> Result<Opened, Error> {
    let tip = Tip::read(&View { tree: &tree, pending: &Pending::default() })?;
    if pass.is_none() {
        dir.discard_saved()?;
    }
    let mut wal = Wal::create(&dir.path, &tree.state)?;
    // Only now that there is a log may the state say that one is needed.
    if !tree.state.is_open {
        tree.state.is_open = true;
        tree.state.commit += 1;
        tree.apply(&Changes::new())?;
        tree.sync()?;
        wal.restart(&tree.state)?;
    }
    Ok(Opened { tree, wal, tip, pass })
}
