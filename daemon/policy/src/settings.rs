//! The settings that bear on verdicts.

use serde::Deserialize;

use crate::{CredentialKind, Permission, Program, Rule, RuleAction, Subject, Switch};

/// The user's settings, gathered from the tables of `config.toml`.
#[derive(Clone, Debug)]
pub struct Settings {
    /// Whole commands that need no card.
    pub trusted_commands: Vec<String>,
    /// Treat redirections into the workspace as edits.
    pub workspace_redirects: bool,
    /// Allow read-only queries to the project's remotes.
    pub remote_reads: bool,
    /// The permissions that hold everywhere.
    pub permissions: Vec<Permission>,
    /// The kinds of credential use that ask.
    pub require: Vec<CredentialKind>,
    /// The `[[rule]]` tables.
    pub rules: Vec<Rule>,
    /// The rules that the `[[sandbox.project]]` tables stand for.
    pub openings: Vec<Rule>,
    /// The `[[program]]` tables.
    pub programs: Vec<Program>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            trusted_commands: Vec::new(),
            workspace_redirects: false,
            remote_reads: false,
            permissions: Vec::new(),
            require: CredentialKind::ALL.to_vec(),
            rules: Vec::new(),
            openings: Vec::new(),
            programs: Vec::new(),
        }
    }
}

impl Settings {
    /// The allow rules that the other settings stand for.
    pub(crate) fn implied_rules(&self) -> Vec<Rule> {
        let switches = [
            (self.remote_reads, Switch::RemoteReads),
            (self.workspace_redirects, Switch::WorkspaceRedirects),
        ];
        let switches = switches.into_iter().filter(|it| it.0).map(|it| Subject::Setting(it.1));
        let permissions = self.permissions.iter().cloned().map(Subject::Permission);
        switches.chain(permissions).map(Rule::allowing).chain(self.openings.clone()).collect()
    }
}

/// A project's `.approvald.toml`: rules that ask or deny, and nothing that allows.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProjectRules {
    #[serde(default, rename = "rule")]
    rules: Vec<Tightening>,
    #[serde(skip)]
    fault: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Rule")]
struct Tightening(Rule);

impl TryFrom<Rule> for Tightening {
    type Error = &'static str;

    fn try_from(rule: Rule) -> Result<Self, Self::Error> {
        match rule.action {
            RuleAction::Allow => {
                Err("a project's rules can only ask or deny; put allow rules in your own config")
            }
            RuleAction::Ask | RuleAction::Deny => Ok(Self(rule)),
        }
    }
}

impl ProjectRules {
    /// The file's name, in the workspace's root.
    pub const FILE_NAME: &'static str = ".approvald.toml";

    /// Stands in for a file that could not be read. Every call then asks, or in mode `always` is
    /// refused, and names `fault`.
    pub fn unreadable(fault: impl Into<String>) -> Self {
        Self { rules: Vec::new(), fault: Some(fault.into()) }
    }

    /// The rules.
    pub fn rules(&self) -> impl Iterator<Item = &Rule> {
        self.rules.iter().map(|rule| &rule.0)
    }

    /// Why the file could not be read.
    pub fn fault(&self) -> Option<&str> {
        self.fault.as_deref()
    }
}
