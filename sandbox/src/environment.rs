//! The variables of a confined command.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use approvald_base::places::is_secret_variable;

use crate::{layout::Layout, spec::SandboxSpec, user_dirs::UserDirs};

/// A shorter value cannot be recognised as a secret by its shape.
const SHORTEST_SECRET: usize = 12;

/// Variables that name a socket or service outside the sandbox, which cannot be reached.
const OUTSIDE: &[&str] = &[
    "DBUS_SESSION_BUS_ADDRESS",
    "DISPLAY",
    "DOCKER_HOST",
    "GPG_AGENT_INFO",
    "SSH_AGENT_PID",
    "SSH_AUTH_SOCK",
    "STY",
    "TMUX",
    "WAYLAND_DISPLAY",
    "XAUTHORITY",
    // The gateway goes through the person's proxy.
    "ALL_PROXY",
    "HTTPS_PROXY",
    "HTTP_PROXY",
    "all_proxy",
    "http_proxy",
    "https_proxy",
];

/// Without the gateway, retries only make failure slow: npm takes over a minute.
const OFFLINE: &[(&str, &str)] = &[
    ("CARGO_NET_RETRY", "0"),
    ("PIP_RETRIES", "0"),
    ("UV_OFFLINE", "1"),
    ("npm_config_fetch_retries", "0"),
];

/// The variables that the gateway and the caches set. `None` unsets one.
pub(crate) type Changes = BTreeMap<OsString, Option<OsString>>;

/// Adds `options` to those that the variable `name` already holds.
pub(crate) fn add_options(
    dirs: &UserDirs,
    spec: &SandboxSpec,
    changes: &mut Changes,
    name: &str,
    options: &str,
) {
    let persons = dirs.variable(name).filter(|value| !is_withheld(spec, name.as_ref(), value));
    let value = changes.entry(name.into()).or_insert_with(|| persons.map(OsString::from));
    value.get_or_insert_default().push(format!(" {options}"));
}

/// The caller's variables, less those that `is_withheld` names, and adapted to `layout`. `cache` is
/// the project's own folder for what tools should keep between commands.
pub(crate) fn confined(
    dirs: &UserDirs,
    spec: &SandboxSpec,
    layout: &Layout,
    cache: &Path,
    changes: &Changes,
) -> BTreeMap<OsString, OsString> {
    let mut variables = dirs.environment.clone();
    variables.retain(|name, value| {
        !OUTSIDE.iter().any(|it| name == *it) && !is_withheld(spec, name, value)
    });
    // Git refuses to run if `GIT_CONFIG_COUNT` counts a value that is unset, so it stays, empty.
    let is_setting = |name: &&OsString| name.as_encoded_bytes().starts_with(b"GIT_CONFIG_VALUE_");
    for name in dirs.environment.keys().filter(is_setting) {
        variables.entry(name.clone()).or_default();
    }
    for (name, value) in changes {
        match value {
            Some(value) => variables.insert(name.clone(), value.clone()),
            None => variables.remove(name),
        };
    }
    let mut set = |name: &str, value: &OsStr| variables.insert(name.into(), value.into());
    let offline = OFFLINE.iter().copied().filter(|_| !spec.has_gates);
    for (name, value) in approvald_gateway::quiet_variables().chain(offline) {
        set(name, value.as_ref());
    }
    let is_unwritable = |name| {
        dirs.variable(name).map(Path::new).is_some_and(|dir| {
            dir.is_absolute() && !layout.lets_write(&dir.canonicalize().unwrap_or(dir.into()))
        })
    };
    // No hard link crosses a mount, and uv would warn of that.
    set("UV_LINK_MODE", "copy".as_ref());
    set("GOCACHE", cache.join("go-build").as_ref());
    if is_unwritable("CARGO_TARGET_DIR") {
        set("CARGO_TARGET_DIR", cache.join("cargo-target").as_ref());
    }
    if is_unwritable("TMPDIR") && layout.own_temp_dir.is_none() {
        set("TMPDIR", "/tmp".as_ref());
    }
    let has_read_only_caches = !spec.has_gates && !spec.backend.capabilities.discards_cache_writes;
    if has_read_only_caches {
        // uv locks its cache, even to read it.
        set("UV_CACHE_DIR", cache.join("uv").as_ref());
    }
    let is_pytests =
        |dir: &PathBuf| dir.file_name().is_some_and(|it| it.as_bytes().starts_with(b"pytest-of-"));
    if spec.files.read_only.iter().chain(&spec.files.unsearched).any(is_pytests) {
        // It keeps one folder for all of a person's projects, and that is another's here.
        set("PYTEST_DEBUG_TEMPROOT", cache.as_ref());
    }
    let in_environment = |path: &PathBuf| {
        let mut dirs = path.ancestors().take_while(|dir| spec.in_workspace(dir));
        dirs.any(|dir| dir.join("pyvenv.cfg").exists())
    };
    let frozen = spec.files.read_only.iter().any(in_environment);
    if frozen {
        // Or every command would compile the packages again.
        set("PYTHONPYCACHEPREFIX", cache.join("python").as_ref());
    }
    if frozen || has_read_only_caches {
        set("UV_NO_SYNC", "1".as_ref());
    }
    variables
}

/// Whether a variable is kept from confined code, for its name or for what it holds.
pub(crate) fn is_withheld(spec: &SandboxSpec, name: &OsStr, value: &OsStr) -> bool {
    !spec.opened.variables.iter().any(|it| name == it.as_str()) && looks_secret(name, value)
}

/// The names of this process's variables that look secret.
pub(crate) fn secret_names() -> Vec<String> {
    let secret = std::env::vars_os().filter(|(name, value)| looks_secret(name, value));
    let secret = secret.filter_map(|(name, _)| name.into_string().ok());
    secret.filter(|name| !OUTSIDE.contains(&name.as_str())).collect()
}

fn looks_secret(name: &OsStr, value: &OsStr) -> bool {
    let (name, value) = (name.to_string_lossy(), value.to_string_lossy());
    let needed = matches!(&*name, "HOME" | "PATH" | "PWD") || name.starts_with("GIT_CONFIG_KEY_");
    // Most values are words or paths, and scanning them all would add a millisecond to each command.
    let is_path = value.starts_with('/') && !value.contains(['@', '=', ' ']);
    let is_plain = value.len() < SHORTEST_SECRET || is_path || name == "LS_COLORS";
    !needed && (is_secret_variable(&name) || (!is_plain && approvald_redact::mask(&value) != value))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variable_is_withheld_for_its_name_or_its_value_unless_the_person_opened_it() {
        let mut spec = SandboxSpec::default();
        spec.opened.variables.push("TEST_TOKEN".into());
        let withheld = |name: &str, value: &str| is_withheld(&spec, name.as_ref(), value.as_ref());
        assert!(withheld("GITHUB_TOKEN", "x"));
        assert!(withheld("UPSTREAM", "https://ada:hunter2hunter2@example.com/"));
        assert!(!withheld("TEST_TOKEN", "x"));
        assert!(!withheld("RUSTFLAGS", "-D warnings"));
    }
}
