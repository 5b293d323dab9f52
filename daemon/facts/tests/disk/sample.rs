//! A throw-away home with one real git project, and a judge that looks at it through [`Disk`].

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;

use approvald_base::programs::SYSTEM_PATH;
use approvald_facts::Disk;
use approvald_policy::{
    Action, Context, Judgement, Machine, Mode, ProjectRules, Request, Settings, Workspace,
};
use tempfile::TempDir;

#[path = "../../../policy/tests/judging/files.rs"]
mod files;

pub struct Sample {
    _dir: TempDir,
    pub disk: Disk,
    pub root: PathBuf,
    pub settings: Settings,
    workspace: Workspace,
    machine: Machine,
}

impl Sample {
    pub fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        // Nested, so that nothing next to the home or above it counts as scratch space.
        let home = dir.path().canonicalize().unwrap().join("user");
        let mut sample = Self {
            disk: Disk::new(dir.path().to_owned()),
            _dir: dir,
            root: home.join("project"),
            settings: Settings::default(),
            workspace: Workspace::default(),
            machine: files::machine(&home),
        };
        fs::create_dir_all(&sample.root).unwrap();
        for (path, text) in files::FILES {
            sample.write(path, text);
        }
        symlink("/etc", sample.root.join("outside")).unwrap();
        for args in ["init -qb main", "add .", "commit -qm Start"] {
            sample.git(args);
        }
        sample.workspace = approvald_git::workspace(&sample.root, &home);
        sample
    }

    /// Writes a file, relative to the project.
    pub fn write(&self, path: &str, text: &str) {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
    }

    pub fn git(&self, args: &str) {
        let mut git = Command::new("git");
        git.env_clear().env("PATH", SYSTEM_PATH).env("HOME", &self.machine.home);
        git.args(["-c", "user.name=S", "-c", "user.email=s@example.com"]).args(args.split(' '));
        let output = git.current_dir(&self.root).output().unwrap();
        assert!(output.status.success(), "git {args}: {output:?}");
    }

    /// Puts this sample's home in the place of the one that commands are written for.
    pub fn localise(&self, text: &str) -> String {
        text.replace(files::HOME, self.machine.home.to_str().unwrap())
    }

    pub fn request(&self, command: &str) -> Request {
        let action = Action::Shell { command: self.localise(command), background: false };
        Request::new(action, &self.root, files::SEARCH_PATH)
    }

    pub fn judge(&self, request: &Request) -> Judgement {
        let context = Context {
            mode: Mode::Auto,
            settings: &self.settings,
            project: &ProjectRules::default(),
            workspace: &self.workspace,
            machine: &self.machine,
            sandbox: &files::sandbox(),
            grants: &[],
            facts: &self.disk,
        };
        approvald_policy::judge(request, &context)
    }
}
