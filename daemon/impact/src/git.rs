//! Asks git about a repository without letting the repository start a program.
//!
//! A repository names programs in its config (filters, fsmonitor, pagers, transports), in its hooks
//! directory, and in those of the repositories nested in it. Switching such keys off one by one
//! would miss the next that git adds, so git never gets to see any of them: `GIT_COMMON_DIR` points
//! at a stand-in that links to the repository's data and has no hooks, and a config of our own with
//! only the [`PLAIN_SETTINGS`]. Two commands see the real config, to find the repository and to list
//! its settings, and neither acts on any.

use std::{
    collections::HashMap,
    ffi::{OsStr, OsString},
    fs,
    io::Read,
    os::unix::{ffi::OsStrExt, fs::symlink},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::Instant,
};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tempfile::TempDir;

use crate::{Bounds, Consequence};

/// `PATH` is not searched, because it may name a directory that an agent can write.
const GIT_PROGRAMS: [&str; 4] = [
    "/usr/local/bin/git",
    "/opt/homebrew/bin/git",
    "/run/current-system/sw/bin/git",
    "/usr/bin/git",
];

/// The settings that say how to read the files. None names a program.
const PLAIN_SETTINGS: [&str; 9] = [
    "core.autocrlf",
    "core.checkstat",
    "core.eol",
    "core.excludesfile",
    "core.filemode",
    "core.ignorecase",
    "core.precomposeunicode",
    "core.symlinks",
    "core.trustctime",
];

/// What the stand-in shares with the repository.
const DATA: [&str; 7] = ["objects", "refs", "packed-refs", "reftable", "logs", "info", "shallow"];

/// The repositories met during one measurement, by the top of their work tree.
pub struct Repositories<'a> {
    bounds: &'a Bounds,
    opened: HashMap<PathBuf, Option<Repository>>,
}

struct Repository {
    program: &'static str,
    work_tree: PathBuf,
    settings: HashMap<String, String>,
    environment: Vec<(String, OsString)>,
    _stand_in: TempDir,
}

/// git, in one directory of one repository.
#[derive(Clone, Copy)]
pub struct Git<'a> {
    repository: &'a Repository,
    dir: &'a Path,
    deadline: Instant,
}

/// What git printed.
pub struct Output {
    bytes: Vec<u8>,
    /// Time ran out first.
    pub partial: bool,
}

impl<'a> Repositories<'a> {
    pub fn new(bounds: &'a Bounds) -> Self {
        Self { bounds, opened: HashMap::new() }
    }

    /// git in `dir`, if that lies in a repository that can be read in time.
    pub fn git<'b>(&'b mut self, dir: &'b Path) -> Option<Git<'b>> {
        let top = top_of(dir)?;
        let opened = self.opened.entry(top.into());
        let repository = opened.or_insert_with(|| Repository::open(top, self.bounds)).as_ref()?;
        Some(Git { repository, dir, deadline: self.bounds.deadline })
    }

    /// What `measure` finds in `dir`, or else `vaguely`. Nothing if `dir` is in no repository.
    pub fn with(
        &mut self,
        dir: &Path,
        vaguely: &str,
        measure: impl FnOnce(Git) -> Option<Consequence>,
    ) -> Option<Consequence> {
        top_of(dir)?;
        Some(self.git(dir).and_then(measure).unwrap_or_else(|| Consequence {
            partial: true,
            ..format!("{vaguely}; they could not be counted").into()
        }))
    }
}

/// The nearest directory at or above `path` that holds a `.git`.
pub fn top_of(path: &Path) -> Option<&Path> {
    path.ancestors().find(|dir| dir.join(".git").symlink_metadata().is_ok())
}

impl Repository {
    fn open(top: &Path, bounds: &Bounds) -> Option<Self> {
        let program = GIT_PROGRAMS.into_iter().find(|path| Path::new(path).is_file())?;
        let stand_in =
            tempfile::Builder::new().prefix("git-").tempdir_in(&bounds.private_dir).ok()?;
        let own = stand_in.path();
        let mut environment: Vec<(String, OsString)> = vec![
            ("HOME".into(), (&bounds.user_home).into()),
            // git cannot find even itself, which is how it would enter a nested repository.
            ("PATH".into(), own.into()),
            ("GIT_EXEC_PATH".into(), own.into()),
            ("GIT_OPTIONAL_LOCKS".into(), "0".into()),
        ];
        let ask = |args: &[&str]| {
            let output = run(program, top, &environment, args, bounds.deadline)?;
            (!output.partial).then_some(output)
        };
        let places = ask(&["rev-parse", "--show-toplevel", "--git-dir", "--git-common-dir"])?;
        let places: Vec<_> =
            places.split(b'\n').map(|line| top.join(OsStr::from_bytes(line))).collect();
        let [work_tree, git_dir, common_dir] = <[PathBuf; 3]>::try_from(places).ok()?;
        let settings: HashMap<String, String> = (ask(&["config", "--list", "-z"])?.split(0))
            .map(String::from_utf8_lossy)
            .map(|entry| {
                let (key, value) = entry.split_once('\n').unwrap_or((&entry, "true"));
                (key.into(), value.into())
            })
            .collect();

        for name in DATA {
            symlink(common_dir.join(name), own.join(name)).ok()?;
        }
        let mut format = String::from("[core]\nrepositoryformatversion = 1\n[extensions]\n");
        for (key, value) in [("objectformat", "sha256"), ("refstorage", "reftable")] {
            if settings.get(&format!("extensions.{key}")).is_some_and(|set| set == value) {
                format += &format!("{key} = {value}\n");
            }
        }
        fs::write(own.join("config"), format).ok()?;

        let plain: Vec<_> =
            PLAIN_SETTINGS.iter().filter_map(|key| settings.get_key_value(*key)).collect();
        for (number, (key, value)) in plain.iter().enumerate() {
            environment.push((format!("GIT_CONFIG_KEY_{number}"), key.into()));
            environment.push((format!("GIT_CONFIG_VALUE_{number}"), value.into()));
        }
        environment.extend([
            ("GIT_CONFIG_COUNT".into(), plain.len().to_string().into()),
            ("GIT_CONFIG_NOSYSTEM".into(), "1".into()),
            ("GIT_CONFIG_GLOBAL".into(), "/dev/null".into()),
            ("GIT_COMMON_DIR".into(), own.into()),
            ("GIT_DIR".into(), git_dir.into()),
            ("GIT_WORK_TREE".into(), (&work_tree).into()),
        ]);
        Some(Self { program, work_tree, settings, environment, _stand_in: stand_in })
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
        let Repository { program, environment, .. } = self.repository;
        run(program, self.dir, environment, args, self.deadline)
    }

    /// The one line that a query prints.
    pub fn line(self, args: &[&str]) -> Option<String> {
        Some(String::from_utf8_lossy(self.query(args)?.split(b'\n').next()?).into())
    }

    /// The value of one of the repository's settings.
    pub fn setting(self, key: &str) -> Option<&'a str> {
        self.repository.settings.get(key).map(String::as_str)
    }

    /// The file that git names from the top of the work tree.
    pub fn file(self, name: &[u8]) -> PathBuf {
        self.repository.work_tree.join(OsStr::from_bytes(name))
    }
}

impl Output {
    /// The whole records, each ended by `end`.
    pub fn split(&self, end: u8) -> impl Iterator<Item = &[u8]> {
        let records = self.bytes.split_inclusive(move |&byte| byte == end);
        records.filter_map(move |record| record.strip_suffix(&[end]))
    }
}

/// Runs git until it ends or the deadline comes.
fn run(
    program: &str,
    dir: &Path,
    environment: &[(String, OsString)],
    args: impl IntoIterator<Item: AsRef<OsStr>>,
    deadline: Instant,
) -> Option<Output> {
    let time_left = || Timespec::try_from(deadline.checked_duration_since(Instant::now())?).ok();
    time_left()?;
    let mut child = Command::new(program)
        .args(args)
        .current_dir(dir)
        .env_clear()
        .envs(environment.iter().map(|(name, value)| (name, value)))
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .ok()?;
    let (mut pipe, mut chunk) = (child.stdout.take()?, vec![0; 1 << 16]);
    let mut output = Output { bytes: Vec::new(), partial: true };
    while output.partial
        && let Some(time) = time_left()
    {
        if poll(&mut [PollFd::new(&pipe, PollFlags::IN)], Some(&time)) == Ok(1)
            && let Ok(length) = pipe.read(&mut chunk)
        {
            output.bytes.extend(&chunk[..length]);
            output.partial = length > 0;
        }
    }
    if output.partial {
        let _ = child.kill();
    }
    let succeeded = child.wait().ok()?.success();
    (succeeded || output.partial && !output.bytes.is_empty()).then_some(output)
}
