//! What a name says of a file or a variable, wherever it lies.

use std::{path::Path, sync::LazyLock};

use super::spelling::{fold, fold_name, is_among, within};
use crate::hosts;

/// Files and folders of a project that configure programs which run outside the sandbox.
pub static PROJECT_CONFIG_NAMES: LazyLock<Vec<&str>> = LazyLock::new(|| {
    let of_hosts = hosts::ALL.iter().flat_map(|host| host.project_config);
    TOOL_CONFIG_NAMES.iter().chain(of_hosts).copied().collect()
});
const TOOL_CONFIG_NAMES: &[&str] = &[
    ".approvald.toml",
    ".cursor",
    ".devcontainer",
    ".envrc",
    ".git",
    ".githooks",
    ".husky",
    ".idea",
    ".lfsconfig",
    ".vscode",
    ".zed",
];

/// Folders of fetched or built files. Packages come with sample keys, so there only a hidden file
/// can be a secret, and only by its name.
pub const DEPENDENCY_FOLDERS: &[&str] = &[
    ".git",
    ".mypy_cache",
    ".tox",
    ".venv",
    "__pycache__",
    "node_modules",
    "site-packages",
    "target",
    "venv",
];

/// Folders that hold nothing but secrets.
pub(super) const SECRET_FOLDER_NAMES: &[&str] = &[".aws", ".gnupg", ".ssh"];
const SECRET_NAMES: &[&str] = &[
    ".boto",
    ".credentials.json",
    ".dev.vars",
    ".dockercfg",
    ".git-credentials",
    ".htpasswd",
    ".my.cnf",
    ".netrc",
    ".pgpass",
    ".pypirc",
    ".s3cfg",
    ".secrets",
    ".vault-token",
    ".vault_pass",
    "_netrc",
    "credentials.json",
    "credentials.toml",
    "id_dsa",
    "id_ecdsa",
    "id_ecdsa_sk",
    "id_ed25519",
    "id_ed25519_sk",
    "id_rsa",
    "kubeconfig",
    "secrets.json",
    "secrets.toml",
    "secrets.yaml",
    "secrets.yml",
    "service-account.json",
    "terraform.tfstate.backup",
    "terraform.tfvars",
];
const SECRET_EXTENSIONS: &[&str] = &[
    "env",
    "jks",
    "kdbx",
    "key",
    "keystore",
    "keytab",
    "kubeconfig",
    "ovpn",
    "p12",
    "p8",
    "pem",
    "pfx",
    "ppk",
    "tfstate",
];
const SAMPLE_MARKS: &[&str] =
    &["defaults", "dist", "example", "sample", "schema", "template", "tmpl", "tpl"];

/// Whether a file of this name holds secrets wherever it lies: `.env`, but not `.env.example`.
pub fn is_secret_file_name(name: &str) -> bool {
    let name = &*fold_name(name);
    let dotenv = name.get(..5).is_some_and(|start| is_among(start, &[".env.", ".env-", ".env_"]));
    let secret = dotenv
        || is_among(name, SECRET_NAMES)
        || is_downloaded_key(name)
        || name
            .rsplit_once('.')
            .is_some_and(|(_, extension)| is_among(extension, SECRET_EXTENSIONS))
        || (name.starts_with("ssh_host_") && name.ends_with("_key"));
    secret && !name.split(['.', '-', '_']).any(|word| is_among(word, SAMPLE_MARKS))
}

/// Whether the name is one that clouds give to the keys that they hand out as JSON files, such as
/// `serviceAccountKey.json`, however its words are joined.
fn is_downloaded_key(name: &str) -> bool {
    const ANYWHERE: &[&str] = &["clientsecret", "firebaseadminsdk", "serviceaccountkey"];
    const ENDS: &[&str] =
        &["accountkey", "gcpkey", "keyfile", "privatekey", "serviceaccount", "credentials"];
    let Some((stem, extension)) = name.rsplit_once('.') else { return false };
    if !extension.eq_ignore_ascii_case("json") {
        return false;
    }
    let words = stem.to_ascii_lowercase().replace(['-', '_', '.'], "");
    ANYWHERE.iter().any(|mark| words.contains(mark)) || ENDS.iter().any(|end| words.ends_with(end))
}

/// Whether the last name of `path`, or a folder in it, is that of a secret.
pub fn has_secret_name(path: &str) -> bool {
    let path = fold_name(path);
    path.rsplit('/').next().is_some_and(is_secret_file_name)
        || path.split('/').any(|name| is_among(name, SECRET_FOLDER_NAMES))
}

/// Whether a file of this name may turn out to hold only certificates or public keys.
pub(super) fn may_be_public(name: &str) -> bool {
    name.rsplit_once('.').is_some_and(|(_, extension)| is_among(extension, &["key", "pem"]))
}

/// Whether the name is one that is given to certificates and public keys.
pub(super) fn sounds_public(name: &str) -> bool {
    const PUBLIC: &[&str] = &[
        "ca",
        "cacert",
        "cert",
        "certificate",
        "certs",
        "chain",
        "crt",
        "fullchain",
        "pub",
        "public",
    ];
    let has = |marks| name.split(['.', '-', '_']).any(|word| is_among(word, marks));
    has(PUBLIC) && !has(&["key", "priv", "private", "privkey"])
}

/// Whether any part of `path` is one of the [`PROJECT_CONFIG_NAMES`].
pub fn has_config_name(path: &str) -> bool {
    let path = fold_name(path);
    let mut rest = &*path;
    loop {
        // Undo asks this of every file of a workspace, and the first letter rules out most names.
        let first = rest.bytes().next().map(|byte| byte.to_ascii_lowercase());
        let starts_alike =
            |name: &&&str| name.bytes().next().map(|it| it.to_ascii_lowercase()) == first;
        if PROJECT_CONFIG_NAMES.iter().filter(starts_alike).any(|name| within(rest, name).is_some())
        {
            return true;
        }
        match rest.split_once('/') {
            Some((_, below)) => rest = below,
            None => return false,
        }
    }
}

/// Whether `path` is the config of a repository, of a submodule or of a user.
pub fn is_git_config(path: &Path) -> bool {
    let path = fold(path);
    let mut names = path.rsplit('/');
    let name = names.next().unwrap_or_default();
    let is_git_dir = |dir: &str| is_among(dir.rsplit('.').next().unwrap_or(dir), &["git"]);
    is_among(name, &[".gitconfig"])
        || (is_among(name, &["config", "config.worktree"]) && names.any(is_git_dir))
}

/// Whether an environment variable's name suggests that its value is a secret.
pub fn is_secret_variable(name: &str) -> bool {
    const ANYWHERE: &[&str] =
        &["APIKEY", "CREDENTIAL", "PASSPHRASE", "PASSWD", "PASSWORD", "SECRET", "WEBHOOK"];
    const WORDS: &[&str] = &["AUTH", "BEARER", "COOKIE", "DSN", "JWT", "KEY", "PASS", "PAT", "PWD"];
    const STORES: &[&str] = &["AMQP", "DATABASE", "DB", "MONGO", "MONGODB", "POSTGRES", "REDIS"];
    let name = name.to_ascii_uppercase();
    let has = |list: &[&str]| name.split('_').any(|word| list.contains(&word));
    ANYWHERE.iter().any(|mark| name.contains(mark))
        || name.split('_').any(|word| word.ends_with("TOKEN"))
        || (has(WORDS) && name != "PWD")
        || (has(STORES) && has(&["URI", "URL"]))
        || name.ends_with("CONNECTION_STRING")
        || name.starts_with("OP_SESSION")
        || name == "BW_SESSION"
}
