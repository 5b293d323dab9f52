//! Asks git about a repository without letting the repository start a program.
//!
//! A repository names programs in its config (filters, fsmonitor, pagers, transports), in its hooks
//! directory, and in those of the repositories nested in it. Switching such keys off one by one
//! would miss the next that git adds, so git never gets to see any of them: `GIT_COMMON_DIR` points
//! at a stand-in that links to the repository's data and has no hooks, and a config of our own with
//! only the `PLAIN_SETTINGS`. Two commands see the real config, to find the repository and to list
//! its settings, and neither acts on any.

use std::{
    collections::HashMap,
    ffi::{OsStr, OsString},
    fs,
    io::Read,
    os::unix::{ffi::OsStrExt, fs::symlink},
    path::{Path, PathBuf},
    process::{ChildStdout, Command, Stdio},
    time::Instant,
};

use approvald_base::programs;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tempfile::TempDir;

use crate::layout::Layout;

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

type Environment = Vec<(String, OsString)>;

/// Runs git's queries in one repository.
#[derive(Debug)]
pub struct Runner {
    program: PathBuf,
    work_tree: PathBuf,
    settings: HashMap<String, String>,
    environment: Environment,
    _stand_in: TempDir,
}

/// What git printed.
#[derive(Debug)]
pub struct Output {
    /// Its standard output.
    pub bytes: Vec<u8>,
    /// Time ran out before git had finished.
    pub partial: bool,
}

impl Output {
    /// The whole records, each ended by `end`.
    pub fn split(&self, end: u8) -> impl Iterator<Item = &[u8]> {
        let records = self.bytes.split_inclusive(move |&byte| byte == end);
        records.filter_map(move |record| record.strip_suffix(&[end]))
    }
}

impl Runner {
    /// Opens the repository around `dir`, with the settings that git finds there. The stand-in is
    /// made in `private_dir`, which confined code must not be able to write. `None`: git is
    /// missing, rejects the repository, or is too slow.
    pub fn open(dir: &Path, home: &Path, private_dir: &Path, deadline: Instant) -> Option<Self> {
        let program = programs::installed("git")?;
        let environment = bare_environment(home);
        let ask = |args: &[&str]| {
            let mut command = command(&program, dir, &environment);
            run(command.args(args), deadline).filter(|output| !output.partial)
        };
        let places = ask(&["rev-parse", "--show-toplevel", "--git-dir", "--git-common-dir"])?;
        let places = places.split(b'\n').map(|line| dir.join(OsStr::from_bytes(line)));
        let [work_tree, git_dir, common_dir] = places.collect::<Vec<_>>().try_into().ok()?;
        let settings = parse_settings(&ask(&["config", "--list", "-z"])?);
        Self::with_settings(Layout { work_tree, git_dir, common_dir }, settings, home, private_dir)
    }

    /// The same for a repository that has been read already. It starts no process.
    pub fn with_settings(
        layout: Layout,
        settings: HashMap<String, String>,
        home: &Path,
        private_dir: &Path,
    ) -> Option<Self> {
        let Layout { work_tree, git_dir, common_dir } = layout;
        let program = programs::installed("git")?;
        let stand_in = tempfile::Builder::new().prefix("git-").tempdir_in(private_dir).ok()?;
        fill_stand_in(stand_in.path(), &common_dir, &settings).ok()?;
        let mut environment = bare_environment(home);
        environment.extend(plain_settings(&settings));
        environment.extend([
            ("GIT_CONFIG_NOSYSTEM".into(), "1".into()),
            ("GIT_CONFIG_GLOBAL".into(), "/dev/null".into()),
            ("GIT_COMMON_DIR".into(), stand_in.path().into()),
            ("GIT_DIR".into(), git_dir.into()),
            ("GIT_WORK_TREE".into(), (&work_tree).into()),
        ]);
        Some(Self { program, work_tree, settings, environment, _stand_in: stand_in })
    }

    /// The top of the work tree.
    pub fn work_tree(&self) -> &Path {
        &self.work_tree
    }

    /// The value that one of the repository's real settings has.
    pub fn setting(&self, key: &str) -> Option<&str> {
        self.settings.get(key).map(String::as_str)
    }

    /// git in `dir`, without arguments, for a caller that needs its streams. It works for as long
    /// as this runner lives.
    pub fn command(&self, dir: &Path) -> Command {
        command(&self.program, dir, &self.environment)
    }

    /// Runs a query in `dir`, until it ends or the deadline comes. `None` if it fails.
    pub fn query(
        &self,
        dir: &Path,
        args: impl IntoIterator<Item: AsRef<OsStr>>,
        deadline: Instant,
    ) -> Option<Output> {
        run(self.command(dir).args(args), deadline)
    }
}

fn bare_environment(home: &Path) -> Environment {
    vec![
        ("HOME".into(), home.into()),
        // git cannot find even itself, which is how it would enter a nested repository.
        ("PATH".into(), "/dev/null".into()),
        ("GIT_EXEC_PATH".into(), "/dev/null".into()),
        ("GIT_OPTIONAL_LOCKS".into(), "0".into()),
    ]
}

fn parse_settings(listed: &Output) -> HashMap<String, String> {
    let mut settings = HashMap::new();
    for entry in listed.split(0).map(String::from_utf8_lossy) {
        let (key, value) = entry.split_once('\n').unwrap_or((&entry, "true"));
        settings.insert(key.to_owned(), value.to_owned());
    }
    settings
}

/// Links the repository's data into the stand-in, and says in which formats the data is.
fn fill_stand_in(
    stand_in: &Path,
    common_dir: &Path,
    settings: &HashMap<String, String>,
) -> std::io::Result<()> {
    for name in DATA {
        symlink(common_dir.join(name), stand_in.join(name))?;
    }
    let mut config = String::from("[core]\nrepositoryformatversion = 1\n[extensions]\n");
    for (key, value) in [("objectformat", "sha256"), ("refstorage", "reftable")] {
        if settings.get(&format!("extensions.{key}")).is_some_and(|set| set == value) {
            config += &format!("{key} = {value}\n");
        }
    }
    fs::write(stand_in.join("config"), config)
}

/// The variables that pass the plain settings on to git.
fn plain_settings(settings: &HashMap<String, String>) -> Environment {
    let plain: Vec<_> =
        PLAIN_SETTINGS.iter().filter_map(|key| settings.get_key_value(*key)).collect();
    let mut environment = vec![("GIT_CONFIG_COUNT".into(), plain.len().to_string().into())];
    for (number, (key, value)) in plain.into_iter().enumerate() {
        environment.push((format!("GIT_CONFIG_KEY_{number}"), key.into()));
        environment.push((format!("GIT_CONFIG_VALUE_{number}"), value.into()));
    }
    environment
}

fn command(program: &Path, dir: &Path, environment: &Environment) -> Command {
    let mut command = Command::new(program);
    command.current_dir(dir).env_clear().envs(environment.iter().cloned());
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    command
}

/// Runs git until it ends or the deadline comes.
fn run(command: &mut Command, deadline: Instant) -> Option<Output> {
    if Instant::now() >= deadline {
        return None;
    }
    let mut child = command.spawn().ok()?;
    let output = read_until(child.stdout.take()?, deadline);
    if output.partial {
        // It may have ended meanwhile, which is as good.
        let _ = child.kill();
    }
    let succeeded = child.wait().ok()?.success();
    let is_usable = succeeded || (output.partial && !output.bytes.is_empty());
    is_usable.then_some(output)
}

fn read_until(mut pipe: ChildStdout, deadline: Instant) -> Output {
    let mut bytes = Vec::new();
    let mut chunk = vec![0; 1 << 16];
    while let Some(time_left) = deadline.checked_duration_since(Instant::now()) {
        let timeout = Timespec::try_from(time_left).ok();
        if poll(&mut [PollFd::new(&pipe, PollFlags::IN)], timeout.as_ref()) != Ok(1) {
            continue;
        }
        match pipe.read(&mut chunk) {
            Ok(0) => return Output { bytes, partial: false },
            Ok(length) => bytes.extend(&chunk[..length]),
            Err(_) => {}
        }
    }
    Output { bytes, partial: true }
}
