//! The repositories that one measurement looks into, each opened once.

use std::{
    collections::HashMap,
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    time::Instant,
};

use approvald_git::{Layout, Output, Runner};

use crate::{bounds::Bounds, consequence::Consequence};

/// The repositories met during one measurement, by the top of their work tree.
pub struct Repositories<'a> {
    bounds: &'a Bounds,
    opened: HashMap<PathBuf, Option<Runner>>,
}

/// git, in one directory of one repository.
#[derive(Clone, Copy)]
pub struct Git<'a> {
    runner: &'a Runner,
    dir: &'a Path,
    deadline: Instant,
}

impl<'a> Repositories<'a> {
    pub fn new(bounds: &'a Bounds) -> Self {
        Self { bounds, opened: HashMap::new() }
    }

    /// git in `dir`, if that lies in a repository that can be read in time.
    pub fn git<'b>(&'b mut self, dir: &'b Path) -> Option<Git<'b>> {
        let Bounds { private_dir, user_home, deadline } = self.bounds;
        let top = Layout::top_of(dir)?;
        let open = || Runner::open(top, user_home, private_dir, *deadline);
        let runner = self.opened.entry(top.into()).or_insert_with(open).as_ref()?;
        Some(Git { runner, dir, deadline: *deadline })
    }

    /// What `measure` finds in `dir`. If it finds nothing, `fallback` says in general what is lost.
    /// `None` if `dir` is in no repository.
    pub fn with(
        &mut self,
        dir: &Path,
        fallback: &str,
        measure: impl FnOnce(Git) -> Option<Consequence>,
    ) -> Option<Consequence> {
        Layout::top_of(dir)?;
        let uncounted = || Consequence::partial(format!("{fallback}; they could not be counted"));
        Some(self.git(dir).and_then(measure).unwrap_or_else(uncounted))
    }
}

impl<'a> Git<'a> {
    /// Keeps half of the time that is left for working on what git says.
    pub fn in_half_the_time(mut self) -> Self {
        self.deadline -= self.deadline.saturating_duration_since(Instant::now()) / 2;
        self
    }

    pub fn is_over(self) -> bool {
        Instant::now() >= self.deadline
    }

    /// Runs a query. `None` if it fails.
    pub fn query(self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Option<Output> {
        self.runner.query(self.dir, args, self.deadline)
    }

    /// The one line that a query prints.
    pub fn line(self, args: &[&str]) -> Option<String> {
        Some(String::from_utf8_lossy(self.query(args)?.split(b'\n').next()?).into())
    }

    /// The value of one of the repository's settings.
    pub fn setting(self, key: &str) -> Option<&'a str> {
        self.runner.setting(key)
    }

    /// The file that git names from the top of the work tree.
    pub fn file(self, name: &[u8]) -> PathBuf {
        self.runner.work_tree().join(OsStr::from_bytes(name))
    }
}
