//! The shape of `config.toml`, with its defaults.

use std::{collections::BTreeMap, num::NonZeroU32, path::PathBuf};

use approvald_budget::{Limits, Prices};
use approvald_policy::{CredentialKind, Mode, Permission, Program, Rule, Subject};
use serde::Deserialize;

use super::verify::Verify;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct File {
    pub(super) shell: Shell,
    pub(super) approval: Approval,
    pub(super) sandbox: Sandbox,
    pub(super) run_budget: Limits,
    pub(super) audit: Audit,
    pub(super) rule: Vec<LastingRule>,
    pub(super) program: Vec<Program>,
    pub(super) hook: Vec<Hook>,
    pub(super) credentials: BTreeMap<String, CredentialSet>,
    pub(super) prices: Prices,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Shell {
    pub(super) approval_mode: Mode,
    pub(super) trusted_commands: Vec<String>,
    pub(super) input_wait_timeout_secs: u32,
    pub(super) workspace_redirects: bool,
    pub(super) remote_reads: bool,
}

impl Default for Shell {
    fn default() -> Self {
        Self {
            approval_mode: Mode::Auto,
            trusted_commands: Vec::new(),
            input_wait_timeout_secs: 120,
            workspace_redirects: false,
            remote_reads: false,
        }
    }
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Approval {
    pub(super) require: Vec<CredentialKind>,
    pub(crate) verify: Verify,
    pub(super) permissions: Vec<Lasting>,
    pub(crate) ttl_secs: u32,
    pub(crate) timeout_secs: NonZeroU32,
    pub(crate) remind_secs: NonZeroU32,
    pub(crate) notify_command: Option<Argv>,
}

impl Default for Approval {
    fn default() -> Self {
        Self {
            require: CredentialKind::ALL.to_vec(),
            verify: Verify::default(),
            permissions: Vec::new(),
            ttl_secs: 900,
            timeout_secs: const { NonZeroU32::new(120).unwrap() },
            remind_secs: const { NonZeroU32::new(45).unwrap() },
            notify_command: None,
        }
    }
}

/// A permission that may outlast a session.
#[derive(Deserialize)]
#[serde(try_from = "Permission")]
pub(super) struct Lasting(pub(super) Permission);

impl TryFrom<Permission> for Lasting {
    type Error = String;

    fn try_from(permission: Permission) -> Result<Self, String> {
        if permission.may_last() {
            Ok(Self(permission))
        } else {
            Err(format!("{permission} can only be given for a session"))
        }
    }
}

/// A rule that may outlast a session.
#[derive(Deserialize)]
#[serde(try_from = "Rule")]
pub(super) struct LastingRule(pub(super) Rule);

impl TryFrom<Rule> for LastingRule {
    type Error = String;

    fn try_from(rule: Rule) -> Result<Self, String> {
        rule.permission().cloned().map(Lasting::try_from).transpose()?;
        Ok(Self(rule))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Sandbox {
    /// Unset: on, unless the mode is `always`.
    pub(super) enabled: Option<bool>,
    /// The `bwrap` to use, where it is not in a system directory.
    pub(super) bubblewrap: Option<PathBuf>,
    pub(super) project: Vec<Opening>,
}

/// What the person has opened to one project's confined code. Paths may start with `~`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Opening {
    pub(crate) path: PathBuf,
    #[serde(default)]
    pub(crate) read: Vec<PathBuf>,
    #[serde(default)]
    pub(crate) write: Vec<PathBuf>,
    #[serde(default)]
    pub(crate) env_files: bool,
    #[serde(default)]
    pub(crate) ports: Vec<u16>,
    #[serde(default)]
    pub(crate) variables: Vec<String>,
    #[serde(default)]
    pub(crate) private_tmp: bool,
}

impl Opening {
    /// The permissions that it gives to its project.
    pub(super) fn rules(&self) -> impl Iterator<Item = Rule> {
        let ports = self.ports.iter().copied().map(Permission::Port);
        let variables = self.variables.iter().cloned().map(Permission::Variable);
        let permissions =
            ports.chain(variables).chain(self.env_files.then_some(Permission::EnvFiles));
        permissions.map(|permission| Rule {
            project: Some(self.path.clone()),
            ..Rule::allowing(Subject::Permission(permission))
        })
    }
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Audit {
    pub(super) enabled: bool,
    pub(super) retention_days: u32,
}

impl Default for Audit {
    fn default() -> Self {
        Self { enabled: true, retention_days: 30 }
    }
}

/// A program of the user's that sees each request.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Hook {
    pub(crate) command: Argv,
    pub(crate) timeout_ms: Option<NonZeroU32>,
}

pub(crate) type CredentialSet = BTreeMap<Variable, Source>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Source {
    pub(crate) command: Argv,
}

/// A program and its arguments. No shell reads them.
#[derive(Clone, Deserialize)]
#[serde(try_from = "Vec<String>")]
pub(crate) struct Argv {
    pub(crate) program: String,
    pub(crate) args: Vec<String>,
}

impl TryFrom<Vec<String>> for Argv {
    type Error = &'static str;

    fn try_from(words: Vec<String>) -> Result<Self, Self::Error> {
        let mut words = words.into_iter();
        let program = words.next().filter(|program| !program.is_empty());
        Ok(Self {
            program: program.ok_or(r#"a command is a list such as ["program", "argument"]"#)?,
            args: words.collect(),
        })
    }
}

/// The name of an environment variable.
#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(try_from = "String")]
pub(crate) struct Variable(pub(crate) String);

impl TryFrom<String> for Variable {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let valid = name.starts_with(|first: char| !first.is_ascii_digit())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        if valid {
            Ok(Self(name))
        } else {
            Err(format!("{name:?} cannot be the name of a variable"))
        }
    }
}
