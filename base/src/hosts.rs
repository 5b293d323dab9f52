//! What approvald knows of each coding agent that hosts its hook.
//!
//! The policy, the sandbox, the store and the adapters all read this table. How a host speaks is in
//! its adapter, in `approvald-hosts`.

use std::{
    env,
    path::{Path, PathBuf},
};

/// A coding agent that can call the hook.
#[derive(Debug, Eq, PartialEq)]
pub struct Host {
    /// Its name on the command line and on cards, which is also the name of its program.
    pub name: &'static str,
    /// Its name for people.
    pub title: &'static str,
    /// How long it waits for a hook whose entry names no timeout.
    pub hook_timeout_secs: u64,
    /// The folder of its settings, below the user's home.
    pub settings_dir: &'static str,
    /// The variable that moves that folder, and the path from the variable's value to it.
    pub moved_by: (&'static str, &'static str),
    /// The files and folders that wire the hook or can switch it off, below the settings folder.
    pub wiring: &'static [&'static str],
    /// The files and folders of its skills and instructions, below the settings folder.
    pub skills: &'static [&'static str],
    /// The folder in which it writes plans for any project, below the settings folder.
    pub plans: Option<&'static str>,
    /// Where it keeps notes and output for each project.
    pub projects: Option<ProjectFolders>,
    /// The files that hold its credentials, below the user's home.
    pub secrets: &'static [&'static str],
    /// The files and folders of a project that configure it.
    pub project_config: &'static [&'static str],
}

/// The folders that a host keeps for its projects, one for each.
#[derive(Debug, Eq, PartialEq)]
pub struct ProjectFolders {
    /// The folder that holds them, below the settings folder.
    pub dir: &'static str,
    /// What says which project a folder is for.
    pub key: ProjectKey,
    /// The name of the folders in one that hold the agent's notes.
    pub notes: &'static str,
}

/// What ties a host's folder to a project.
#[derive(Debug, Eq, PartialEq)]
pub enum ProjectKey {
    /// Its name is the project's path, with dashes for all but letters and digits.
    DashedPath,
    /// The file of this name in it holds the project's path.
    MarkerFile(&'static str),
}

/// Every host.
pub const ALL: [&Host; 6] = [&CLAUDE, &CODEX, &GEMINI, &COPILOT, &OPENCODE, &PI];

/// Claude Code.
pub const CLAUDE: Host = Host {
    name: "claude",
    title: "Claude Code",
    hook_timeout_secs: 600,
    settings_dir: ".claude",
    moved_by: ("CLAUDE_CONFIG_DIR", ""),
    wiring: &["settings.json"],
    skills: &[
        "CLAUDE.md",
        "agents",
        "commands",
        "plugins/cache",
        "plugins/marketplaces",
        "rules",
        "skills",
    ],
    plans: Some("plans"),
    projects: Some(ProjectFolders {
        dir: "projects",
        key: ProjectKey::DashedPath,
        notes: "memory",
    }),
    secrets: &[".claude.json", ".claude/.credentials.json"],
    project_config: &[".claude", ".mcp.json"],
};

/// Codex.
pub const CODEX: Host = Host {
    name: "codex",
    title: "Codex",
    hook_timeout_secs: 600,
    settings_dir: ".codex",
    moved_by: ("CODEX_HOME", ""),
    wiring: &["config.toml", "hooks.json", "rules"],
    skills: &["AGENTS.md", "plugins/cache", "prompts", "skills"],
    plans: None,
    projects: None,
    secrets: &[".codex/auth.json"],
    project_config: &[".codex"],
};

/// Gemini CLI.
pub const GEMINI: Host = Host {
    name: "gemini",
    title: "Gemini CLI",
    hook_timeout_secs: 60,
    settings_dir: ".gemini",
    moved_by: ("GEMINI_CLI_HOME", ".gemini"),
    wiring: &["settings.json"],
    skills: &["GEMINI.md", "commands", "skills"],
    plans: None,
    projects: Some(ProjectFolders {
        dir: "tmp",
        key: ProjectKey::MarkerFile(".project_root"),
        notes: "plans",
    }),
    secrets: &[".gemini/oauth_creds.json"],
    project_config: &[".gemini"],
};

/// GitHub Copilot CLI.
pub const COPILOT: Host = Host {
    name: "copilot",
    title: "Copilot CLI",
    hook_timeout_secs: 30,
    settings_dir: ".copilot",
    moved_by: ("COPILOT_HOME", ""),
    wiring: &["hooks", "settings.json"],
    skills: &["agents", "copilot-instructions.md", "skills"],
    plans: None,
    projects: None,
    secrets: &[".copilot/config.json"],
    project_config: &[".copilot", ".github/copilot", ".github/hooks"],
};

/// opencode, whose plugin waits for as long as the hook takes.
pub const OPENCODE: Host = Host {
    name: "opencode",
    title: "opencode",
    hook_timeout_secs: 86_400,
    settings_dir: ".config/opencode",
    moved_by: ("XDG_CONFIG_HOME", "opencode"),
    wiring: &["plugins"],
    skills: &["AGENTS.md", "agents", "commands", "skills"],
    plans: None,
    projects: None,
    secrets: &[".local/share/opencode/auth.json"],
    project_config: &[".opencode", "opencode.json", "opencode.jsonc"],
};

/// pi, whose extension waits for as long as the hook takes.
pub const PI: Host = Host {
    name: "pi",
    title: "pi",
    hook_timeout_secs: 86_400,
    settings_dir: ".pi/agent",
    moved_by: ("PI_CODING_AGENT_DIR", ""),
    wiring: &["extensions", "settings.json"],
    skills: &["AGENTS.md", "prompts", "skills"],
    plans: None,
    projects: None,
    secrets: &[".pi/agent/auth.json", ".pi/agent/mcp-auth.json", ".pi/agent/models.json"],
    project_config: &[".pi"],
};

/// The host of that name.
pub fn named(name: &str) -> Option<&'static Host> {
    ALL.into_iter().find(|host| host.name == name)
}

impl Host {
    /// The folder of the user's settings, as the host finds it in this process's environment.
    pub fn dir(&self, user_home: &Path) -> PathBuf {
        let (variable, below) = self.moved_by;
        match env::var_os(variable).map(PathBuf::from).filter(|dir| dir.is_absolute()) {
            Some(dir) => dir.join(below).components().collect(),
            None => user_home.join(self.settings_dir),
        }
    }
}
