//! Rules, which also serve as session and project grants.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::pattern::CommandPattern;
use crate::permission::{Permission, PermissionError};

/// A `[[rule]]` table.
#[derive(Clone, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(try_from = "Table", into = "Table")]
pub struct Rule {
    /// What happens to a part that matches.
    pub action: RuleAction,
    /// What it matches.
    pub subject: Subject,
    /// Shown as the reason.
    pub message: Option<String>,
    /// It holds only in the workspace with this root.
    pub project: Option<PathBuf>,
    /// An allow also covers a request to run outside the sandbox.
    pub unconfined: bool,
}

/// What a rule does. A later variant beats an earlier one.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum RuleAction {
    /// Answers the card.
    Allow,
    /// Raises a card.
    Ask,
    /// Refuses.
    Deny,
}

/// What a rule matches.
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Subject {
    /// One parsed command.
    Command {
        /// Its words.
        pattern: CommandPattern,
        /// Only while it reads, or also when it writes.
        access: Option<RuleAccess>,
        /// Only routine uses: nothing of high risk, no inline code and no path that asks by itself.
        routine: bool,
    },
    /// A path and what lies below it, with `*` and `**` as wildcards.
    Path(String, Option<RuleAccess>),
    /// A host, with `*` as a wildcard.
    Host(String, Option<RuleAccess>),
    /// A tool, as `server/name`, with `*` as a wildcard.
    Tool(String),
    /// What one of the settings would allow.
    Setting(Switch),
    /// What a named permission covers.
    Permission(Permission),
}

/// The kind of use that a rule is about.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum RuleAccess {
    /// Reading.
    Read,
    /// Writing, or sending data.
    Write,
}

/// A setting that a rule can turn on for one session or project.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Switch {
    /// Read-only queries to the project's remotes.
    RemoteReads,
    /// Redirections into the workspace.
    WorkspaceRedirects,
}

/// Why a `[[rule]]` table makes no sense.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RuleError {
    /// It has no subject, or several.
    #[error(
        "a rule needs exactly one of command, path, host, tool, permission and setting, not empty"
    )]
    Subject,
    /// Its command is not one simple command.
    #[error("{0:?} is not one command made of plain words; write one rule for each command")]
    Command(String),
    /// Its host is a URL or has a port.
    #[error("{0:?} is not a host name; leave out the scheme, port and path")]
    Host(String),
    /// It names a permission wrongly.
    #[error(transparent)]
    Permission(#[from] PermissionError),
    /// A key does not go with its subject or action.
    #[error("{0}")]
    Misplaced(&'static str),
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Table {
    action: RuleAction,
    command: Option<String>,
    path: Option<String>,
    host: Option<String>,
    tool: Option<String>,
    setting: Option<Switch>,
    permission: Option<Permission>,
    access: Option<RuleAccess>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    routine: bool,
    message: Option<String>,
    project: Option<PathBuf>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    unconfined: bool,
}

impl Rule {
    /// The rule that allows `subject`, in every project.
    pub fn allowing(subject: Subject) -> Self {
        Self { action: RuleAction::Allow, subject, message: None, project: None, unconfined: false }
    }

    /// The allow rule for a permission's name, or else for a command's pattern. A lone word is taken
    /// for a permission, so that a slip in one is not stored as a command.
    pub fn allowing_named(text: &str) -> Result<Self, RuleError> {
        let first = text.split_whitespace().next().unwrap_or_default();
        let subject = match text.parse() {
            Ok(permission) => Subject::Permission(permission),
            Err(error) if first == text.trim() && !text.ends_with('*') => {
                return Err(RuleError::Permission(error));
            }
            Err(error @ PermissionError::Value { .. }) if first.contains(':') => {
                return Err(RuleError::Permission(error));
            }
            Err(_) => Subject::Command {
                pattern: CommandPattern::parse(text).ok_or(RuleError::Command(text.into()))?,
                access: None,
                routine: false,
            },
        };
        Ok(Self::allowing(subject))
    }

    /// The permission that it gives, if it is a rule for one.
    pub fn permission(&self) -> Option<&Permission> {
        match &self.subject {
            Subject::Permission(permission) => Some(permission),
            _ => None,
        }
    }

    /// Whether it may outlast a session.
    pub fn may_last(&self) -> bool {
        self.permission().is_none_or(Permission::may_last)
    }
}

impl TryFrom<Table> for Rule {
    type Error = RuleError;

    fn try_from(table: Table) -> Result<Self, RuleError> {
        let Table { action, access, routine, message, project, unconfined, .. } = table;
        let is_url = |host: &str| host.contains(['/', ' ']) || host.matches(':').count() == 1;
        let subject = match (table.command, table.path, table.host, table.tool, table.setting) {
            (None, None, None, None, None) => {
                Subject::Permission(table.permission.ok_or(RuleError::Subject)?)
            }
            _ if table.permission.is_some() => return Err(RuleError::Subject),
            (Some(text), None, None, None, None) => {
                let pattern = CommandPattern::parse(&text).ok_or(RuleError::Command(text))?;
                Subject::Command { pattern, access, routine }
            }
            (None, Some(path), None, None, None) if !path.is_empty() => Subject::Path(path, access),
            (None, None, Some(host), None, None) if is_url(&host) => {
                return Err(RuleError::Host(host));
            }
            (None, None, Some(host), None, None) if !host.is_empty() => {
                Subject::Host(host.to_ascii_lowercase(), access)
            }
            (None, None, None, Some(tool), None) if !tool.is_empty() => Subject::Tool(tool),
            (None, None, None, None, Some(switch)) => Subject::Setting(switch),
            _ => return Err(RuleError::Subject),
        };
        let allows = action == RuleAction::Allow;
        let fault = match subject {
            Subject::Tool(_) | Subject::Setting(_) | Subject::Permission(_) if access.is_some() => {
                "access goes with a command, a path or a host"
            }
            Subject::Setting(_) if !allows => "a rule for a setting can only allow",
            Subject::Permission(_) if !allows => "a rule for a permission can only allow",
            Subject::Permission(_) if unconfined => "no permission lets code leave the sandbox",
            _ if !allows && (routine || unconfined) => "routine and unconfined go with allow",
            _ if project.as_ref().is_some_and(|it| !it.is_absolute() && !it.starts_with("~")) => {
                "project must be an absolute path"
            }
            _ => return Ok(Self { action, subject, message, project, unconfined }),
        };
        Err(RuleError::Misplaced(fault))
    }
}

impl From<Rule> for Table {
    fn from(Rule { action, subject, message, project, unconfined }: Rule) -> Self {
        let bare = Self {
            action,
            command: None,
            path: None,
            host: None,
            tool: None,
            setting: None,
            permission: None,
            access: None,
            routine: false,
            message,
            project,
            unconfined,
        };
        match subject {
            Subject::Command { pattern, access, routine } => {
                Self { command: Some(pattern.to_string()), access, routine, ..bare }
            }
            Subject::Path(path, access) => Self { path: Some(path), access, ..bare },
            Subject::Host(host, access) => Self { host: Some(host), access, ..bare },
            Subject::Tool(tool) => Self { tool: Some(tool), ..bare },
            Subject::Setting(switch) => Self { setting: Some(switch), ..bare },
            Subject::Permission(name) => Self { permission: Some(name), ..bare },
        }
    }
}

/// Spells out what the rule covers, without its action or project.
impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use RuleAccess::{Read, Write};
        match &self.subject {
            Subject::Command { pattern, access: Some(Read), .. } => {
                write!(f, "{pattern} (reading only)")
            }
            Subject::Command { pattern, .. } => write!(f, "{pattern}"),
            Subject::Path(path, Some(Read)) => write!(f, "reading {path}"),
            Subject::Path(path, Some(Write)) => write!(f, "writing {path}"),
            Subject::Path(path, None) => f.write_str(path),
            Subject::Host(host, Some(Read)) => write!(f, "fetching from {host}"),
            Subject::Host(host, _) => write!(f, "requests to {host}"),
            Subject::Tool(tool) => write!(f, "the tool {tool}"),
            Subject::Permission(name) => write!(f, "{name} ({})", name.covers()),
            Subject::Setting(Switch::RemoteReads) => {
                f.write_str("read-only queries to this project's remotes")
            }
            Subject::Setting(Switch::WorkspaceRedirects) => {
                f.write_str("redirecting output within the workspace")
            }
        }?;
        f.write_str(if self.unconfined { " outside the sandbox" } else { "" })
    }
}

/// The allow rules that together answer one card. For a project grant, set each rule's
/// [`project`](Rule::project) and write it to the user's config.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Scope(pub Vec<Rule>);

impl Scope {
    /// Its permissions, if it is made of nothing else.
    pub fn permissions(&self) -> Option<Vec<&Permission>> {
        self.0.iter().map(Rule::permission).collect()
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, rule) in self.0.iter().enumerate() {
            write!(f, "{}{rule}", if index == 0 { "" } else { "; " })?;
        }
        Ok(())
    }
}
