//! Rules, which also serve as session and project grants.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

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
    /// One parsed command. A final `*` stands for any further arguments.
    Command(String),
    /// A host, or with `*.` its subdomains.
    Host(String),
    /// A tool, as `server/name`.
    Tool(String),
}

/// Why a `[[rule]]` table makes no sense.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RuleError {
    /// It has no subject, or several.
    #[error("a rule needs exactly one of command, path, host and tool")]
    Subject,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Table {
    action: RuleAction,
    command: Option<String>,
    host: Option<String>,
    tool: Option<String>,
    message: Option<String>,
    project: Option<PathBuf>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    unconfined: bool,
}

impl TryFrom<Table> for Rule {
    type Error = RuleError;

    fn try_from(table: Table) -> Result<Self, RuleError> {
        let subject = match (table.command, table.host, table.tool) {
            (Some(command), None, None) => Subject::Command(command),
            (None, Some(host), None) => Subject::Host(host),
            (None, None, Some(tool)) => Subject::Tool(tool),
            _ => return Err(RuleError::Subject),
        };
        let Table { action, message, project, unconfined, .. } = table;
        Ok(Self { action, subject, message, project, unconfined })
    }
}

impl From<Rule> for Table {
    fn from(Rule { action, subject, message, project, unconfined }: Rule) -> Self {
        let (command, host, tool) = match subject {
            Subject::Command(command) => (Some(command), None, None),
            Subject::Host(host) => (None, Some(host), None),
            Subject::Tool(tool) => (None, None, Some(tool)),
        };
        Self { action, command, host, tool, message, project, unconfined }
    }
}

/// Spells out what the rule covers, without its action or project.
impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Subject::Command(text) | Subject::Host(text) | Subject::Tool(text)) = &self.subject;
        f.write_str(text)
    }
}

/// The allow rules that together answer one card. For a project grant, set each rule's
/// [`project`](Rule::project) and write it to the user's config.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Width(pub Vec<Rule>);

impl fmt::Display for Width {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, rule) in self.0.iter().enumerate() {
            write!(f, "{}{rule}", if index == 0 { "" } else { "; " })?;
        }
        Ok(())
    }
}
