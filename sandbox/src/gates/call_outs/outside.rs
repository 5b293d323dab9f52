//! The supervisor's side of a call-out: what is judged, and how it is run.
//!
//! The program gets the agent's own variables. Of those that confined code has changed, the ones
//! that the program heeds are written into the judged line, and the rest are dropped.

use std::{
    collections::BTreeMap,
    env,
    ffi::{OsStr, OsString},
    fs::File,
    io::{self, Read, Write},
    net::Shutdown,
    os::{fd::OwnedFd, unix::net::UnixStream},
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
    thread,
};

use approvald_base::{gates::Need, process::Process};
use approvald_git::{Config, Layout, hooks::COMMITTING};
use approvald_sdk::{
    Decision, Outcome, Request,
    proto::{Finished, event::Kind},
};
use rustix::{
    fs::FileType,
    process::{Pid, Signal},
};

use super::{
    lfs,
    message::{self, Call, Reply},
    nested::NestedRepositories,
    pin,
    route::{self, Git},
    stand_in::EXIT_NOT_RUN,
};
use crate::{
    descriptors,
    gates::{Gates, files::FileGates},
};

/// Carries the whole `PATH` past git, to the sandbox of a hook.
pub(crate) const HOOK_PATH: &str = "APPROVALD_HOOK_PATH";
/// Confined code holds the program's streams, and could type a shell command into any of these.
const EDITORS: &[&str] = &["GIT_EDITOR", "GIT_SEQUENCE_EDITOR", "GH_EDITOR", "EDITOR", "VISUAL"];
const PAGERS: &[&str] = &["GIT_PAGER", "GH_PAGER", "GLAB_PAGER", "PAGER"];
/// These make no connection, so they can do without the variables that say how to log in.
const LOCAL_VERBS: &[&str] = &["add", "commit", "tag"];
const LOGIN_VARIABLES: &[&str] = &["GIT_ASKPASS", "GIT_SSH_COMMAND"];
/// What a shell changes by itself.
const SHELL_VARIABLES: &[&str] = &["_", "OLDPWD", "PATH", "PWD", "SHLVL"];

pub(super) struct Outside {
    pub gates: Arc<Gates>,
    pub files: Arc<FileGates>,
    /// Where each program really is, by its name.
    pub programs: BTreeMap<String, PathBuf>,
    pub safe_path: OsString,
    /// The variables that the sandbox started with.
    pub first_variables: BTreeMap<OsString, OsString>,
    pub work_trees: Vec<PathBuf>,
    pub git_dirs: Vec<PathBuf>,
    pub scratch_dir: PathBuf,
    pub nested: NestedRepositories,
}

/// A call that is to be judged.
struct Plan {
    argv: Vec<String>,
    cwd: PathBuf,
    /// The workspace's repository, if the program is to use that.
    repository: Option<Layout>,
    /// The changed variables that the program heeds.
    assignments: Vec<(String, String)>,
}

impl Outside {
    /// Serves one stand-in.
    pub fn answer(&self, stream: &UnixStream) -> io::Result<()> {
        let receive = || descriptors::receive(stream);
        let streams = [receive()?, receive()?, receive()?];
        let mut errors = File::from(streams[2].try_clone()?);
        let call: Call = message::receive(stream)?;
        let reply = self.carry_out(&call, streams, stream).unwrap_or_else(|cause| {
            let _ = writeln!(errors, "approvald: the call failed: {cause}");
            Reply::Ended(EXIT_NOT_RUN)
        });
        drop(errors);
        message::send(stream, &reply)?;
        stream.shutdown(Shutdown::Both)
    }

    fn carry_out(
        &self,
        call: &Call,
        streams: [OwnedFd; 3],
        caller: &UnixStream,
    ) -> io::Result<Reply> {
        #[cfg(target_os = "linux")]
        if let Some(status) = self.signal_jobs(call, caller) {
            return Ok(Reply::Ended(status));
        }
        let Some(plan) = self.plan(call) else { return Ok(Reply::RunInside) };
        // The program could open any path below one, as `/dev/stdin/NAME`.
        for stream in &streams {
            if FileType::from_raw_mode(rustix::fs::fstat(stream)?.st_mode) == FileType::Directory {
                return Err(io::Error::other("one of its streams is a folder"));
            }
        }
        let runs_hooks = plan.argv[0] == "git"
            && Git::parse(&call.argv)
                .is_some_and(|git| git.verb == "push" || COMMITTING.contains(&git.verb));
        // As in `pre-commit install && git commit`, which must not skip the hook.
        if runs_hooks && self.files.drafts.settle().is_discarded {
            return Err(io::Error::other("the changes before it were not applied"));
        }
        let repository = plan.repository.clone();
        repository.iter().try_for_each(|it| self.nested.before_call(it))?;
        let line = plan.line().map_err(io::Error::other)?;
        let request = Request {
            can_confine: true,
            search_path: self.safe_path.to_string_lossy().into(),
            ..Request::shell(&line, &plan.cwd)
        };
        let decision = self.gates.decide(&Need::CallOut(line), request);
        let decision = decision.ok_or_else(|| io::Error::other("it was not allowed"))?;
        if decision.outcome() == Outcome::Confined && decision.argv.is_empty() {
            self.finished(&decision, None);
            return Ok(Reply::RunInside);
        }
        if route::is_about_processes(&plan.argv[0]) {
            self.gates.note_listing();
        }
        let status = self.run(call, plan, &decision, streams, caller);
        self.finished(&decision, status.as_ref().ok().copied());
        if let Some((repository, git)) = repository.zip(self.programs.get("git")) {
            self.nested.after_call(&repository, git)?;
        }
        status.map(Reply::Ended)
    }

    /// Does the work of a `pkill` or `killall` that means only the session's jobs. A script clears up
    /// after itself, so its call never means a stranger.
    #[cfg(target_os = "linux")]
    fn signal_jobs(&self, call: &Call, caller: &UnixStream) -> Option<u8> {
        let by_name = super::by_name::ByName::parse(&call.argv)?;
        let matches = by_name.matches(self.programs.get("pgrep")?, &self.gates, caller)?;
        let means_stranger = matches.has_stranger && self.gates.line_names(&call.argv[0]);
        (!means_stranger).then(|| matches.send_signal())
    }

    /// `None` for a call that is to run inside.
    fn plan(&self, call: &Call) -> Option<Plan> {
        let name = call.argv.first().filter(|name| self.programs.contains_key(*name))?.as_str();
        let (mut argv, mut cwd) = (call.argv.clone(), call.cwd.clone());
        let (mut needs_repository, mut is_local) = (false, false);
        if name == "git" {
            let git = Git::parse(&call.argv)?;
            if !git.needs_outside(self.gates.line_names(git.verb)) {
                return None;
            }
            needs_repository = !matches!(git.verb, "clone" | "ls-remote");
            is_local = LOCAL_VERBS.contains(&git.verb);
            cwd.extend(git.dirs);
            argv = git.argv;
        } else if matches!(name, "pkill" | "killall") && !self.gates.line_names(name) {
            // A script clears up after itself, so it looks only among its own processes.
            return None;
        }
        let cwd = cwd.canonicalize().ok()?;
        // A push has allowed the upload for the repository whose hook this is, and for no other.
        if lfs::is_upload(&argv) && cwd != env::current_dir().ok()? {
            return None;
        }
        let mut repository = None;
        if matches!(name, "git" | "gh" | "glab") {
            // A repository that is still a draft shows here as an empty `.git`.
            let top = Layout::top_of(&cwd);
            repository = top.and_then(Layout::at).filter(|it| self.is_own(it));
            if repository.is_none() && (needs_repository || top.is_some()) {
                return None;
            }
        }
        if name == "git" && Git::parse(&argv)?.verb == "diff" {
            self.fix_output(&mut argv, &cwd)?;
        }
        let mut assignments: Vec<_> =
            self.changes(call).filter(|(key, _)| heeds(name, key)).collect();
        // npm sets these for every call.
        assignments.retain(|(key, _)| !(is_local && LOGIN_VARIABLES.contains(&key.as_str())));
        let moves_repository =
            |key: &str| matches!(key, "GIT_DIR" | "GIT_WORK_TREE" | "GIT_COMMON_DIR");
        if assignments.iter().any(|(key, _)| moves_repository(key)) {
            return None;
        }
        Some(Plan { argv, cwd, repository, assignments })
    }

    /// Whether `repository` is the project's or a submodule's. Confined code can write the settings of
    /// any other, and so start programs. It can also point a `.git` of its own at the project's.
    fn is_own(&self, repository: &Layout) -> bool {
        let points_back = || {
            let Ok(config) = Config::read(repository, Path::new("/nonexistent")) else {
                return false;
            };
            let is_main = repository.git_dir == repository.common_dir;
            is_main
                && config.values("core.worktree").next().is_some()
                && !config.moves_work_tree(repository)
        };
        self.git_dirs.iter().any(|dir| repository.git_dir.starts_with(dir))
            && (self.work_trees.contains(&repository.work_tree) || points_back())
    }

    /// Names each output of a diff by its real path. `None` if one lies elsewhere than in git's own
    /// folder, where confined code cannot put a link in its place.
    fn fix_output(&self, argv: &mut [String], cwd: &Path) -> Option<()> {
        for at in 1..argv.len() {
            let (flag, path) = match argv[at].strip_prefix("--output=") {
                Some(path) => ("--output=", path),
                None if argv[at - 1] == "--output" => ("", argv[at].as_str()),
                None => continue,
            };
            let path = cwd.join(path);
            let dir = path.parent()?.canonicalize().ok()?;
            self.git_dirs.iter().find(|own| dir.starts_with(own))?;
            argv[at] = format!("{flag}{}", dir.join(path.file_name()?).to_str()?);
        }
        Some(())
    }

    /// The variables that confined code has set.
    fn changes(&self, call: &Call) -> impl Iterator<Item = (String, String)> {
        let is_new = |(name, value): &(&String, &String)| {
            let first = self.first_variables.get(OsStr::new(name));
            first.is_none_or(|first| first.to_string_lossy() != **value)
        };
        call.variables.iter().filter(is_new).map(|(name, value)| (name.clone(), value.clone()))
    }

    fn run(
        &self,
        call: &Call,
        mut plan: Plan,
        decision: &Decision,
        [input, output, errors]: [OwnedFd; 3],
        caller: &UnixStream,
    ) -> io::Result<u8> {
        let mut _copies = None;
        let mut command;
        // A launcher confines git's hooks and masks listings. Its supervisor pins the files.
        if let Some((launcher, arguments)) = decision.argv.split_first() {
            command = Command::new(launcher);
            command.args(arguments);
        } else {
            let files = decision.execution.iter().flat_map(|it| &it.pinned_files);
            _copies = pin(&mut plan.argv, files, &self.scratch_dir)?;
            command = Command::new(&self.programs[&plan.argv[0]]);
            command.args(&plan.argv[1..]).envs(plan.assignments.iter().cloned());
        }
        self.set_variables(&mut command, call, &plan);
        let mut _work_tree = None;
        if let Some(own) = plan.repository.as_ref().filter(|_| lfs::is_upload(&plan.argv)) {
            _work_tree = Some(lfs::pin_settings(&mut command, &own.work_tree, &self.scratch_dir)?);
        }
        command.current_dir(&plan.cwd).stdin(input).stdout(output).stderr(errors);
        let mut child = command.spawn()?;
        drop(command);
        end_when_closed(caller.try_clone()?, child.id());
        Ok(approvald_terminal::exit_code(child.wait()?))
    }

    fn set_variables(&self, command: &mut Command, call: &Call, plan: &Plan) {
        command.env("PATH", &self.safe_path).envs(env::var_os("PATH").map(|it| (HOOK_PATH, it)));
        for name in EDITORS {
            let accepts =
                |name: &str| call.variables.get(name).is_some_and(|it| it == "true" || it == ":");
            command
                .env(name, if accepts(name) || accepts("GIT_EDITOR") { "true" } else { "false" });
        }
        command.envs(PAGERS.iter().map(|name| (name, "cat")));
        command.envs(self.changes(call).filter(|(name, _)| is_harmless(name)));
        // A hook's tools unset what git has told the hook, to work on the repository as a whole.
        for name in ["GIT_DIR", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_WORK_TREE"] {
            if !call.variables.contains_key(name) {
                command.env_remove(name);
            }
        }
        // A repository could be planted between the verdict and the run. A clone would take these for its own.
        let clones = match &plan.argv[..] {
            [name, ..] if name == "git" => {
                Git::parse(&plan.argv).is_some_and(|git| git.verb == "clone")
            }
            [_, noun, verb, ..] => noun == "repo" && verb == "clone",
            _ => false,
        };
        match &plan.repository {
            Some(_) if clones => {}
            Some(own) => {
                command.env("GIT_DIR", &own.git_dir).env("GIT_WORK_TREE", &own.work_tree);
            }
            None if plan.argv[0] != "git" => {
                command.env("GIT_DIR", "/dev/null");
            }
            _ => {}
        }
    }

    /// Closes the call's snapshot. If the daemon does not hear of it, the session's next step does.
    fn finished(&self, decision: &Decision, status: Option<u8>) {
        let finished = Finished {
            call: decision.id.clone(),
            exit_status: status.map(i32::from),
            ..Finished::default()
        };
        let _ = self
            .gates
            .asker()
            .map(|it| it.report_for_run(self.gates.run(), Kind::Finished(finished)));
    }
}

impl Plan {
    fn line(&self) -> Result<String, shlex::QuoteError> {
        let mut line = String::new();
        for (name, value) in &self.assignments {
            line += &format!("{name}={} ", shlex::try_quote(value)?);
        }
        Ok(line + &shlex::try_join(self.argv.iter().map(String::as_str))?)
    }
}

/// Whether the variable `name` would change what `program` does.
fn heeds(program: &str, name: &str) -> bool {
    let is_name = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        && !name.starts_with(|letter: char| letter.is_ascii_digit());
    let starts = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
    let is_heeded = match program {
        "git" => starts(&["GIT_"]),
        "gh" | "glab" => starts(&["GH_", "GITHUB_TOKEN", "GITLAB_", "GLAB_", "GIT_"]),
        // Compose puts any variable into its files.
        "docker" | "docker-compose" | "podman" => {
            !SHELL_VARIABLES.contains(&name) && !starts(&["npm_"])
        }
        _ => false,
    };
    let is_set_here = is_harmless(name) || EDITORS.contains(&name) || PAGERS.contains(&name);
    is_name && is_heeded && !is_set_here && !name.is_empty()
}

/// Whether the variable `name` only bears on wording, on who is named as an author, or on which hooks
/// are skipped, as with `--no-verify`.
fn is_harmless(name: &str) -> bool {
    let identity = name.strip_prefix("GIT_AUTHOR_").or(name.strip_prefix("GIT_COMMITTER_"));
    matches!(identity, Some("NAME" | "EMAIL" | "DATE"))
        || matches!(name, "HUSKY" | "LEFTHOOK" | "SKIP")
        || matches!(name, "GIT_OPTIONAL_LOCKS" | "GIT_TERMINAL_PROMPT" | "COLUMNS" | "NO_COLOR")
}

/// Ends the program `pid` if its stand-in goes first, as on Ctrl+C.
fn end_when_closed(mut caller: UnixStream, pid: u32) {
    let program = Process::find(pid).map(|process| process.id);
    thread::spawn(move || {
        let _ = caller.read(&mut [0]);
        if let Some(pid) =
            program.filter(|it| it.is_alive()).and_then(|it| Pid::from_raw(it.pid.cast_signed()))
        {
            let _ = rustix::process::kill_process(pid, Signal::TERM);
        }
    });
}
