//! Compares steps with rules, and finds those that a rule asks about or denies.

use std::cell::{Cell, OnceCell};
use std::path::Path;

use approvald_base::gates::Need;
use approvald_base::places::DEPENDENCY_FOLDERS;
use approvald_base::places::path::{below, file_name, join, normalise, text};

use super::concern::Concern;
use crate::analysis::Analysis;
use crate::arg::cite;
use crate::cause::Cause;
use crate::facts::{EntryKind, Node};
use crate::glob;
use crate::pattern::Fit;
use crate::programs::network;
use crate::rule::{Rule, RuleAccess, RuleAction, Subject};
use crate::step::{Effect, Step, Target, Usage};

/// The directory entries that one request may compare with rules.
const MAX_COMPARED: usize = 50_000;

/// An allow for writing covers reading too. A rule that tightens means just what it says.
pub(super) fn access_fits(access: Option<RuleAccess>, writes: bool, action: RuleAction) -> bool {
    match access {
        Some(RuleAccess::Read) => !writes,
        Some(RuleAccess::Write) => writes || action == RuleAction::Allow,
        None => true,
    }
}

pub(super) fn only_reads(step: &Step) -> bool {
    step.effects.iter().all(|effect| match effect {
        Effect::Plain(cause, _) => {
            matches!(
                cause,
                Cause::ReadOnly
                    | Cause::Query
                    | Cause::Listing
                    | Cause::RemoteRead
                    | Cause::MaySeeSecret
            )
        }
        Effect::Path { usage, redirect, .. } => !usage.writes() || *redirect,
        Effect::Host { sends, .. } => !sends,
        _ => false,
    })
}

/// Whether a path pattern can match in any directory.
fn floats(pattern: &str) -> bool {
    pattern.starts_with("**") || !pattern.trim_end_matches('/').contains('/')
}

pub(super) fn tool_fits(pattern: &str, tool: &str) -> bool {
    let as_host_names_it = || format!("mcp__{}", tool.replacen('/', "__", 1));
    glob::matches(pattern, tool)
        || (pattern.starts_with("mcp__") && glob::matches(pattern, &as_host_names_it()))
}

/// Compares the steps of one finished analysis with rules.
pub(super) struct Matcher<'m> {
    pub analysis: &'m Analysis<'m>,
    /// How many directory entries have been compared with rules.
    compared: Cell<usize>,
    /// The rules that the settings' switches and `permissions` stand for.
    pub standing: Vec<Rule>,
    /// The keys of the `trusted_commands`, each with whether it is for a run outside the sandbox.
    pub trusted: OnceCell<Vec<(String, bool)>>,
}

impl<'m> Matcher<'m> {
    pub fn new(analysis: &'m Analysis<'m>) -> Self {
        let standing = analysis.context.settings.implied_rules();
        Self { analysis, compared: Cell::new(0), standing, trusted: OnceCell::new() }
    }

    pub fn applies(&self, rule: &Rule) -> bool {
        rule.project.as_deref().is_none_or(|project| {
            let project = project
                .strip_prefix("~")
                .map_or(project.to_owned(), |rest| self.analysis.context.machine.home.join(rest));
            self.analysis.context.workspace.roots.contains(&project)
        })
    }

    /// A relative pattern counts from the workspace. One that tightens and has no slash matches
    /// that name anywhere.
    pub fn path_fits(&self, pattern: &str, path: &str, action: RuleAction) -> bool {
        let (pattern, path) = match pattern.strip_prefix("~/").or((pattern == "~").then_some("")) {
            Some(rest) => (rest, below(path, self.analysis.context.home())),
            None if pattern.starts_with('/') => (pattern, Some(path)),
            None if action != RuleAction::Allow && floats(pattern) => {
                return glob::matches_path(&format!("**/{pattern}/**"), path);
            }
            None => (pattern.trim_start_matches("./"), self.analysis.context.in_workspace(path)),
        };
        path.is_some_and(|path| glob::matches_path(&join(pattern, "**"), path))
    }

    /// Whether a path that a tightening rule names lies below `dir`.
    fn lies_below(&self, pattern: &str, dir: &str) -> bool {
        let root = self.analysis.context.workspace.root().map_or("/", text);
        let absolute = pattern.strip_prefix("~/").map_or_else(
            || normalise(root, pattern),
            |rest| join(self.analysis.context.home(), rest),
        );
        below(&absolute, dir).is_some()
            || ((floats(pattern) || glob::has_wildcard(pattern))
                && self.is_found_below(pattern, dir))
    }

    /// Looks through a tree for a path that a tightening rule names. In doubt, there is one.
    fn is_found_below(&self, pattern: &str, root: &str) -> bool {
        let facts = self.analysis.context.facts;
        if facts.node(Path::new(root)) != Node::Directory {
            return false;
        }
        let mut todo = vec![root.to_owned()];
        while let Some(dir) = todo.pop() {
            let within_budget = self.compared.get() < MAX_COMPARED;
            let listing = within_budget.then(|| facts.list(Path::new(&dir))).flatten();
            let Some(listing) = listing else { return true };
            self.compared.set(self.compared.get() + 1 + listing.size());
            for entry in &listing.entries {
                let path = join(&dir, &entry.name);
                if self.path_fits(pattern, &path, RuleAction::Ask) {
                    return true;
                }
                let fetched = DEPENDENCY_FOLDERS.contains(&entry.name.as_str());
                if entry.kind == EntryKind::Directory && !fetched {
                    todo.push(path);
                }
            }
        }
        false
    }

    /// The concern that an `ask` or `deny` rule raises about a step.
    pub fn tightening(&self, rule: &Rule, index: usize) -> Option<Concern> {
        let step = &self.analysis.steps[index];
        let action = rule.action;
        let mut sure = false;
        let mut possible = false;
        if let Subject::Command { pattern, access, .. } = &rule.subject {
            let fits = |fit| {
                [&step.argv, &step.plain_argv]
                    .iter()
                    .any(|argv| pattern.fits(argv, fit, self.analysis.context.home()))
            };
            let relevant = access_fits(*access, !only_reads(step), action);
            sure = relevant && fits(Fit::Wide);
            possible = relevant && fits(Fit::Possible);
        }
        for effect in &step.effects {
            match (&rule.subject, effect) {
                (
                    Subject::Path(pattern, access),
                    Effect::Path { usage, target: Target { real, named, .. }, .. },
                ) if *usage != Usage::List && access_fits(*access, usage.writes(), action) => {
                    sure |=
                        real.iter().chain(named).any(|path| self.path_fits(pattern, path, action));
                    possible |= !sure
                        && matches!(usage, Usage::Read | Usage::DeleteTree | Usage::MoveAway)
                        && real.as_ref().is_some_and(|dir| self.lies_below(pattern, dir));
                }
                (Subject::Path(pattern, access), Effect::Needs(Need::SecretFile(path))) => {
                    sure |= access_fits(*access, false, action)
                        && self.path_fits(pattern, text(path), action);
                }
                (
                    Subject::Host(pattern, access),
                    Effect::Host { host, sends } | Effect::Needs(Need::Host { host, sends }),
                ) => {
                    sure |= access_fits(*access, *sends, action) && glob::matches(pattern, host);
                }
                (Subject::Host(pattern, access), Effect::Needs(Need::Registry(host))) => {
                    sure |= access_fits(*access, false, action) && glob::matches(pattern, host);
                }
                (Subject::Host(pattern, _), Effect::Needs(Need::Tunnel { host, .. })) => {
                    sure |= glob::matches(pattern, host);
                }
                (
                    Subject::Host(pattern, _),
                    Effect::Plain(Cause::Network | Cause::RemoteLoss, _),
                ) => {
                    let hosts =
                        step.argv.iter().skip(1).filter_map(|arg| network::host_of(&arg.text));
                    sure |= hosts.into_iter().any(|host| glob::matches(pattern, &host));
                }
                (Subject::Tool(pattern), Effect::Tool(tool)) => {
                    sure |= tool_fits(pattern, tool) || glob::matches(pattern, file_name(tool));
                }
                _ => {}
            }
        }
        let denies = action == RuleAction::Deny;
        (sure || possible).then(|| {
            let matches = if sure { "matches" } else { "may match" };
            let verb = if denies { "denies" } else { "asks about" };
            let own = format!("It {matches} the rule that {verb} {}.", cite(&rule.to_string()));
            let text =
                rule.message.as_ref().filter(|it| !it.is_empty()).map_or(own.clone(), |message| {
                    format!("{message} ({})", own.trim_end_matches('.'))
                });
            Concern::new(index, if sure && denies { Cause::DenyRule } else { Cause::AskRule }, text)
        })
    }
}
