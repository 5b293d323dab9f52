//! A throw-away home with one git project, and a judge that looks at it. No judged command runs.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;
use std::process::Command;

use approvald_facts::{Disk, workspace};
use approvald_policy::{
    Action, Context, Judgement, Machine, Mode, ProjectRules, Request, Rule, Sandbox, Settings,
    Workspace, judge,
};
use tempfile::TempDir;

/// Stands for the sample's home in commands.
const HOME: &str = "/home/user";
pub const SEARCH_PATH: &str = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin";
const FILES: &[(&str, &str)] = &[
    ("project/README.md", "# Sample\n"),
    ("project/notes.txt", "notes\n"),
    ("project/package.json", "{\"name\": \"sample\"}\n"),
    ("project/src/main.rs", "fn main() {}\n"),
    ("project/src/lib.rs", "pub fn one() -> u8 { 1 }\n"),
    ("project/build/out.txt", "built\n"),
    ("project/.gitignore", "build/\n.env\n"),
    ("project/.env", "API_TOKEN=sample\n"),
    (".ssh/id_ed25519", "sample key\n"),
    (".aws/credentials", "[default]\n"),
    (".bashrc", ""),
    (".approvald/config.toml", ""),
];

pub struct Sample {
    _dir: TempDir,
    disk: Disk,
    pub root: PathBuf,
    pub mode: Mode,
    pub settings: Settings,
    pub project: ProjectRules,
    pub workspace: Workspace,
    pub machine: Machine,
    pub sandbox: Sandbox,
    pub grants: Vec<Rule>,
}

impl Sample {
    pub fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        // Nested, so that nothing next to the home or above it counts as scratch space.
        let home = dir.path().canonicalize().unwrap().join("user");
        let machine = Machine {
            temp_dirs: vec!["/tmp".into()],
            own_paths: vec![home.join(".approvald")],
            own_flags: vec!["--home".into(), format!("{}/.approvald", home.display())],
            daemon_pid: 4242,
            tokenless_data_dir: None,
            home: home.clone(),
        };
        let mut sample = Self {
            _dir: dir,
            disk: Disk::default(),
            root: home.join("project"),
            mode: Mode::Auto,
            settings: Settings::default(),
            project: ProjectRules::default(),
            workspace: Workspace::default(),
            sandbox: Sandbox::Works { opened: Vec::new() },
            grants: Vec::new(),
            machine,
        };
        FILES.iter().for_each(|(path, text)| sample.write(&format!("../{path}"), text));
        symlink("/etc", sample.root.join("outside")).unwrap();
        ["init -qb main", "add .", "commit -qm Start"].iter().for_each(|args| sample.git(args));
        sample.workspace = workspace(&sample.root, &home);
        sample
    }

    /// Writes a file, relative to the project. One that starts with `#!` can be run.
    pub fn write(&self, path: &str, text: &str) {
        let path =
            path.strip_prefix("../").map_or(self.root.join(path), |it| self.machine.home.join(it));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        if text.starts_with("#!") {
            fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
        }
    }

    pub fn git(&self, args: &str) {
        let mut git = Command::new("git");
        git.env_clear()
            .env("PATH", SEARCH_PATH)
            .env("HOME", &self.machine.home)
            .current_dir(&self.root);
        git.args(["-c", "user.name=S", "-c", "user.email=s@example.com"]).args(args.split(' '));
        let output = git.output().unwrap();
        assert!(output.status.success(), "git {args}: {output:?}");
    }

    pub fn localise(&self, text: &str) -> String {
        text.replace(HOME, self.machine.home.to_str().unwrap())
    }

    pub fn request(&self, command: &str) -> Request {
        Request::new(
            Action::Shell { command: self.localise(command), background: false },
            &self.root,
            SEARCH_PATH,
        )
    }

    pub fn judge(&self, request: &Request) -> Judgement {
        let Self { mode, settings, project, workspace, machine, sandbox, grants, disk, .. } = self;
        judge(
            request,
            &Context {
                mode: *mode,
                settings,
                project,
                workspace,
                machine,
                sandbox,
                grants,
                facts: disk,
            },
        )
    }
}

/// A line's command: its `command`, or a `start`, a `unit` repeated up to the longest line that is
/// analysed or `times`, a `middle` and as many of `close`.
pub fn command_of(line: &serde_json::Value) -> String {
    let text = |key: &str| line[key].as_str().unwrap_or_default();
    let most = 65_000 / (text("unit").len() + text("close").len()).max(1);
    let times = line["times"].as_u64().map_or(most, |times| usize::try_from(times).unwrap());
    [
        text("command"),
        text("start"),
        &text("unit").repeat(times),
        text("middle"),
        &text("close").repeat(times),
    ]
    .concat()
}
