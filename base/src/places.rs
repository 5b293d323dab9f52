//! The names and places that need care. The judge and the sandbox both read them from here.

pub mod path;
pub mod toolchains;
mod workspace;

pub use workspace::Workspace;

/// Files and folders that hold credentials, relative to the home.
pub const SECRET_HOME_PATHS: &[&str] = &[
    ".ansible/galaxy_token",
    ".aws",
    ".azure",
    ".bash_history",
    ".boto",
    ".bundle/config",
    ".cache/huggingface/stored_tokens",
    ".cache/huggingface/token",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".claude.json",
    ".claude/.credentials.json",
    ".codex/auth.json",
    ".composer/auth.json",
    ".config/BraveSoftware",
    ".config/chromium",
    ".config/composer/auth.json",
    ".config/containers/auth.json",
    ".config/doctl",
    ".config/gcloud",
    ".config/gh/hosts.yml",
    ".config/git/credentials",
    ".config/github-copilot",
    ".config/glab-cli",
    ".config/google-chrome",
    ".config/hub",
    ".config/op",
    ".config/pypoetry/auth.toml",
    ".config/rclone",
    ".config/sops",
    ".copilot/config.json",
    ".databrickscfg",
    ".docker/config.json",
    ".fly",
    ".gem/credentials",
    ".gemini/oauth_creds.json",
    ".git-credentials",
    ".gnupg",
    ".gradle/gradle.properties",
    ".kaggle",
    ".kube",
    ".local/share/fish/fish_history",
    ".local/share/keyrings",
    ".local/share/kwalletd",
    ".local/share/opencode/auth.json",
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
    ".s3cfg",
    ".ssh",
    ".terraform.d/credentials.tfrc.json",
    ".terraformrc",
    ".thunderbird",
    ".vault-token",
    ".yarnrc.yml",
    ".zsh_history",
    "Library/Application Support/Firefox",
    "Library/Application Support/Google/Chrome",
    "Library/Cookies",
    "Library/Keychains",
];

/// Files and folders of a project that configure programs which run outside the sandbox.
pub const PROJECT_CONFIG_NAMES: &[&str] = &[
    ".approvald.toml",
    ".claude",
    ".codex",
    ".copilot",
    ".cursor",
    ".devcontainer",
    ".envrc",
    ".gemini",
    ".git",
    ".githooks",
    ".github/copilot",
    ".github/hooks",
    ".husky",
    ".idea",
    ".mcp.json",
    ".opencode",
    ".vscode",
    ".zed",
    "opencode.json",
    "opencode.jsonc",
];

/// Folders of fetched or built files. Searches for secrets and nested repositories skip them.
pub const DEPENDENCY_FOLDERS: &[&str] =
    &[".git", ".mypy_cache", ".tox", ".venv", "__pycache__", "node_modules", "target", "venv"];

const SECRET_NAMES: &[&str] = &[
    ".dev.vars",
    ".git-credentials",
    ".htpasswd",
    ".netrc",
    ".pgpass",
    ".pypirc",
    ".secrets",
    ".vault-token",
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
const SECRET_EXTENSIONS: &[&str] =
    &["env", "jks", "kdbx", "key", "keystore", "p12", "p8", "pem", "pfx", "ppk", "tfstate"];
const SAMPLE_MARKS: &[&str] =
    &["defaults", "dist", "example", "sample", "schema", "template", "tmpl", "tpl"];

/// Whether a file of this name holds secrets wherever it lies: `.env`, but not `.env.example`.
pub fn is_secret_file_name(name: &str) -> bool {
    let listed = |list: &[&str], word: &str| list.iter().any(|it| it.eq_ignore_ascii_case(word));
    let dotenv = name.get(..5).is_some_and(|start| listed(&[".env.", ".env-", ".env_"], start));
    let secret = dotenv
        || listed(SECRET_NAMES, name)
        || name.rsplit_once('.').is_some_and(|(_, extension)| listed(SECRET_EXTENSIONS, extension))
        || (name.starts_with("ssh_host_") && name.ends_with("_key"));
    secret && !name.split(['.', '-', '_']).any(|word| listed(SAMPLE_MARKS, word))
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
