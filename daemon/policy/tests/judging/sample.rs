//! A home with one git project, in memory, and short ways to state what the judge should say there.

use std::path::{Path, PathBuf};

use approvald_base::places::path::normalise;
use approvald_policy::{
    Access, Action, Context, FileAccess, GitSetting, Judgement, Machine, Mode, Node, ProjectRules,
    Request, Rule, Sandbox, Settings, Verdict, Workspace, judge,
};

use crate::fake::Fake;
pub use crate::files::SEARCH_PATH;
use crate::files::{self, FILES, HOME};

const ROOT: &str = "/home/user/project";

/// A rule from the keys of its table, with `; ` between them.
pub fn rule(keys: &str) -> Rule {
    toml::from_str(&keys.replace("; ", "\n")).unwrap()
}

pub struct Sample {
    pub fake: Fake,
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
        let root = PathBuf::from(ROOT);
        let mut sample = Self {
            fake: Fake::default(),
            mode: Mode::Auto,
            settings: Settings::default(),
            project: ProjectRules::default(),
            workspace: Workspace {
                roots: vec![root.clone()],
                git_dirs: vec![root.join(".git")],
                start: None,
            },
            machine: files::machine(Path::new(HOME)),
            sandbox: files::sandbox(),
            grants: Vec::new(),
            root,
        };
        for (path, text) in FILES {
            sample.write(path, text);
        }
        for program in ["cat", "git", "ls", "wc"] {
            sample.write(&format!("/usr/bin/{program}"), "#!");
        }
        for file in ["/etc/hostname", "/etc/hosts", "/etc/passwd", "/etc/profile", "/etc/shadow"] {
            sample.write(file, "");
        }
        for device in ["/dev/null", "/dev/tty", "/dev/zero"] {
            sample.fake.add(Path::new(device), Node::Special);
        }
        sample.fake.add(Path::new("/tmp"), Node::Directory);
        sample.link("outside", "/etc");
        sample.fake.init(Path::new(ROOT));
        sample.track(&[]);
        sample.fake.changed = Some(Vec::new());
        sample
    }

    /// Writes a file, relative to the project. One that starts with `#!` can be run.
    pub fn write(&mut self, path: &str, text: &str) {
        self.fake.write(Path::new(&normalise(ROOT, path)), text);
    }

    /// Makes the project track its usual files and `more`.
    pub fn track(&mut self, more: &[&str]) {
        const USUAL: &[&str] = &[
            ".gitignore",
            "README.md",
            "notes.txt",
            "outside",
            "package.json",
            "src/lib.rs",
            "src/main.rs",
        ];
        self.fake.track(&self.root, &[USUAL, more].concat());
    }

    /// Makes a symbolic link, relative to the project.
    pub fn link(&mut self, path: &str, target: &str) {
        self.fake.add(Path::new(&normalise(ROOT, path)), Node::Link(target.into()));
    }

    /// Adds a setting to the project's git config.
    pub fn set_git(&mut self, key: &str, value: &str) {
        self.add_git_setting(GitSetting { key: key.into(), value: value.into(), local: true });
    }

    /// Adds a setting to the user's git config.
    pub fn set_user_git(&mut self, key: &str, value: &str) {
        self.add_git_setting(GitSetting { key: key.into(), value: value.into(), local: false });
    }

    fn add_git_setting(&mut self, setting: GitSetting) {
        self.fake.repositories.get_mut(&self.root).unwrap().settings.push(setting);
    }

    pub fn request(&self, command: &str) -> Request {
        let action = Action::Shell { command: command.into(), background: false };
        Request::new(action, &self.root, SEARCH_PATH)
    }

    pub fn judge(&self, request: &Request) -> Judgement {
        let context = Context {
            mode: self.mode,
            settings: &self.settings,
            project: &self.project,
            workspace: &self.workspace,
            machine: &self.machine,
            sandbox: &self.sandbox,
            grants: &self.grants,
            facts: &self.fake,
        };
        judge(request, &context)
    }

    pub fn shell(&self, command: &str) -> Judgement {
        self.judge(&self.request(command))
    }

    pub fn call(&self, action: Action) -> Judgement {
        self.judge(&Request::new(action, &self.root, SEARCH_PATH))
    }

    pub fn file(&self, access: Access, path: &str) -> Verdict {
        self.call(Action::Files(vec![FileAccess::new(path, access)])).verdict
    }

    pub fn fetch(&self, url: &str) -> Judgement {
        self.call(Action::Fetch { urls: vec![url.into()] })
    }

    pub fn tool(&self, server: &str, name: &str) -> Judgement {
        self.call(Action::Tool { server: server.into(), name: name.into() })
    }

    #[track_caller]
    pub fn expect(&self, verdict: Verdict, commands: &[&str]) {
        for command in commands {
            let judgement = self.shell(command);
            assert_eq!(judgement.verdict, verdict, "{command}: {:?}", judgement.reasons);
        }
    }
}
