//! Homes: whose they are, and where they keep credentials.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use super::{
    spelling::{is_within_any, within},
    toolchains::TOOLCHAIN_VARIABLES,
};
use crate::hosts;

/// Files and folders that hold credentials, relative to a home.
///
/// Most of a home is private whether or not it is listed here. These stay shut even inside a
/// toolchain, a workspace or a folder that the person has allowed.
pub static SECRET_HOME_PATHS: LazyLock<Vec<&str>> = LazyLock::new(|| {
    let of_hosts = hosts::ALL.iter().flat_map(|host| host.secrets);
    TOOL_SECRETS.iter().chain(of_hosts).copied().collect()
});
const TOOL_SECRETS: &[&str] = &[
    ".ansible/galaxy_token",
    ".aws",
    ".azure",
    ".bash_history",
    ".bash_sessions",
    ".boto",
    ".bundle/config",
    ".cache/huggingface/stored_tokens",
    ".cache/huggingface/token",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".composer/auth.json",
    ".config/.wrangler",
    ".config/1Password",
    ".config/Bitwarden",
    ".config/BraveSoftware",
    ".config/Claude/claude_desktop_config.json",
    ".config/age",
    ".config/chromium",
    ".config/com.vercel.cli",
    ".config/composer/auth.json",
    ".config/configstore",
    ".config/containers/auth.json",
    ".config/doctl",
    ".config/gcloud",
    ".config/gh/hosts.yml",
    ".config/git/credentials",
    ".config/github-copilot",
    ".config/glab-cli",
    ".config/google-chrome",
    ".config/hcloud",
    ".config/helm/registry",
    ".config/helm/repositories.yaml",
    ".config/hub",
    ".config/microsoft-edge",
    ".config/netlify",
    ".config/ngrok",
    ".config/op",
    ".config/pypoetry/auth.toml",
    ".config/rclone",
    ".config/sops",
    ".config/stripe",
    ".config/vivaldi",
    ".cursor/mcp.json",
    ".databrickscfg",
    ".docker/config.json",
    ".dotnet/corefx",
    ".fly",
    ".gem/credentials",
    ".git-credentials",
    ".gnupg",
    ".gradle/gradle.properties",
    ".histfile",
    ".julia/servers",
    ".kaggle",
    ".kube",
    ".local/share/fish/fish_history",
    ".local/share/gem/credentials",
    ".local/share/keyrings",
    ".local/share/kwalletd",
    ".local/share/uv/credentials",
    ".m2/settings-security.xml",
    ".m2/settings.xml",
    ".mozilla",
    ".my.cnf",
    ".mysql_history",
    ".netrc",
    ".node_repl_history",
    ".npmrc",
    ".oci",
    ".password-store",
    ".pgpass",
    ".pki",
    ".psql_history",
    ".pulumi/credentials.json",
    ".pypirc",
    ".python_history",
    ".rediscli_history",
    ".s3cfg",
    ".sqlite_history",
    ".ssh",
    ".supabase/access-token",
    ".terraform.d/credentials.tfrc.json",
    ".terraformrc",
    ".thunderbird",
    ".vault-token",
    ".wrangler",
    ".yarnrc.yml",
    ".zsh_history",
    ".zsh_sessions",
    "AppData/Local/Google/Chrome",
    "AppData/Roaming/Microsoft/Credentials",
    "AppData/Roaming/Mozilla",
    "Library/Application Support/Firefox",
    "Library/Application Support/Google/Chrome",
    "Library/Application Support/Microsoft Edge",
    "Library/Cookies",
    "Library/Keychains",
    "snap/chromium",
    "snap/firefox",
];

/// The folders of a home in which Linux programs keep their settings and data.
const XDG_DIRS: &[&str] = &[".config", ".local/share"];
/// Where the same programs keep them on a Mac and on Windows.
const XDG_MIRRORS: &[&str] =
    &["Library/Application Support", "Library/Preferences", "AppData/Roaming", "AppData/Local"];
/// Folders of a home that many programs share.
const SHARED_DIRS: &[&str] = &[
    ".cache",
    ".local/state",
    ".var/app",
    "Library/Caches",
    "Library/Containers",
    "Library/Group Containers",
    "snap",
];

/// A folder or file that an environment variable or a link has moved from its place in the home.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct MovedDir {
    /// Where it is.
    pub dir: PathBuf,
    /// The place that it stands for, relative to the home.
    pub stands_for: &'static str,
}

impl MovedDir {
    /// The folders of toolchains, agents and settings that the environment has moved. `variable`
    /// gives a variable's value.
    pub fn all(home: &Path, variable: impl Fn(&str) -> Option<OsString>) -> Vec<Self> {
        // A toolchain with no usual place is visible as a whole, as `~/sdk` is.
        let toolchains =
            TOOLCHAIN_VARIABLES.iter().map(|&(name, place)| (name, "", place.unwrap_or("sdk")));
        let agents = hosts::ALL.map(|host| (host.moved_by.0, host.moved_by.1, host.settings_dir));
        let xdg = [("XDG_CONFIG_HOME", "", ".config"), ("XDG_DATA_HOME", "", ".local/share")];
        let mut moved = Vec::new();
        for (name, below, stands_for) in toolchains.chain(agents).chain(xdg) {
            let Some(value) = variable(name) else { continue };
            let dir: PathBuf = Path::new(&value).join(below).components().collect();
            if dir.is_absolute() && !home.starts_with(&dir) && dir != home.join(stands_for) {
                moved.push(Self { dir, stands_for });
            }
        }
        moved
    }

    /// The secrets and the agents' wiring that links in `home` lead to, as with a repository of
    /// dot-files. `real` resolves a path that exists.
    pub fn linked(home: &Path, mut real: impl FnMut(&Path) -> Option<PathBuf>) -> Vec<Self> {
        static WIRING: LazyLock<Vec<String>> = LazyLock::new(|| {
            let of_host = |host: &&'static hosts::Host| {
                let dir = host.settings_dir;
                host.wiring.iter().map(move |file| format!("{dir}/{file}"))
            };
            hosts::ALL.iter().flat_map(of_host).collect()
        });
        let places = SECRET_HOME_PATHS.iter().copied().chain(WIRING.iter().map(String::as_str));
        let linked = |stands_for: &'static str| {
            let usual = home.join(stands_for);
            // A history file is often a link to `/dev/null`.
            let is_elsewhere =
                |dir: &PathBuf| *dir != usual && !home.starts_with(dir) && !dir.starts_with("/dev");
            real(&usual).filter(is_elsewhere).map(|dir| Self { dir, stands_for })
        };
        places.filter_map(linked).collect()
    }
}

/// The rest of the folded `path` below the home of any user, found by the usual places of homes.
pub(super) fn in_any_home(path: &str) -> Option<&str> {
    let after_name = |rest| str::split_once(rest, '/').map_or("", |(_, rest)| rest);
    if let Some(rest) = ["/root", "/var/root"].iter().find_map(|home| within(path, home)) {
        return Some(rest);
    }
    let users = ["/home", "/Users", "/var/home"].iter().find_map(|dir| within(path, dir));
    // WSL shows Windows' homes as `/mnt/c/Users/NAME`.
    let users = users.or_else(|| within(after_name(within(path, "/mnt")?), "Users"));
    users.map(after_name)
}

/// Whether `rest`, a folded path relative to a home, lies in a place that holds credentials.
pub(super) fn is_secret_in_home(rest: &str) -> bool {
    let Some(mirrored) = XDG_MIRRORS.iter().find_map(|dir| within(rest, dir)) else {
        return is_within_any(rest, &SECRET_HOME_PATHS);
    };
    SECRET_HOME_PATHS.iter().any(|secret| {
        let on_linux = XDG_DIRS.iter().find_map(|dir| within(secret, dir));
        within(rest, secret).is_some() || on_linux.is_some_and(|it| within(mirrored, it).is_some())
    })
}

/// Whether `rest`, a folded path relative to a home, is the home or holds many programs' data.
pub(super) fn is_shared_in_home(rest: &str) -> bool {
    let mut shared = XDG_DIRS.iter().chain(XDG_MIRRORS).chain(SHARED_DIRS);
    shared.any(|dir| within(dir, rest).is_some())
}
