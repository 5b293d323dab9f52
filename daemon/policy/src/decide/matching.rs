//! Which rules, grants and trust keys bear on a step, and the rules that would answer a card.

use std::cell::Cell;
use std::path::Path;

use approvald_base::gates::Need;
use approvald_base::places::DEPENDENCY_FOLDERS;
use approvald_base::places::path::{below, file_name, join, normalise, parent, text};

use super::concern::{About, Concern};
use crate::analysis::Analysis;
use crate::arg::cite;
use crate::cause::Cause;
use crate::context::Sandbox;
use crate::facts::{EntryKind, Node};
use crate::pattern::{CommandPattern, Fit};
use crate::programs::network;
use crate::rule::{Rule, RuleAccess, RuleAction, Subject, Switch};
use crate::step::{Effect, Step, Target, Usage};
use crate::verdict::{Risk, Verdict};
use crate::{glob, syntax};

/// The directory entries that one request may compare with rules.
const MAX_COMPARED: usize = 50_000;
/// What a trust key for a run outside the sandbox starts with.
const UNCONFINED_KEY: &str = "approvalctl run --unconfined -- ";

/// An allow for writing covers reading too. A rule that tightens means just what it says.
fn access_fits(access: Option<RuleAccess>, writes: bool, action: RuleAction) -> bool {
    match access {
        Some(RuleAccess::Read) => !writes,
        Some(RuleAccess::Write) => writes || action == RuleAction::Allow,
        None => true,
    }
}

fn only_reads(step: &Step) -> bool {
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

/// Whether a command is more than its name suggests.
fn is_unusual(effect: &Effect) -> bool {
    matches!(effect, Effect::Plain(Cause::UnknownFlag | Cause::InlineCode, _))
}

/// Whether a path pattern can match in any directory.
fn floats(pattern: &str) -> bool {
    pattern.starts_with("**") || !pattern.trim_end_matches('/').contains('/')
}

fn tool_fits(pattern: &str, tool: &str) -> bool {
    let as_host_names_it = || format!("mcp__{}", tool.replacen('/', "__", 1));
    glob::matches(pattern, tool)
        || (pattern.starts_with("mcp__") && glob::matches(pattern, &as_host_names_it()))
}

/// Compares the steps of one finished analysis with rules.
pub(super) struct Matcher<'m> {
    pub analysis: &'m Analysis<'m>,
    /// How many directory entries have been compared with rules.
    compared: Cell<usize>,
}

impl<'m> Matcher<'m> {
    pub fn new(analysis: &'m Analysis<'m>) -> Self {
        Self { analysis, compared: Cell::new(0) }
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
    fn path_fits(&self, pattern: &str, path: &str, action: RuleAction) -> bool {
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

    /// A step, then the steps that run it.
    fn lineage(&self, index: usize) -> impl Iterator<Item = &Step> {
        std::iter::successors(Some(&self.analysis.steps[index]), |step| {
            Some(&self.analysis.steps[step.parent?])
        })
    }

    /// Whether allowing the concern would take code out of a sandbox that works.
    fn lifts(&self, concern: &Concern) -> bool {
        let works = matches!(self.analysis.context.sandbox, Sandbox::Works { .. })
            && self.analysis.request.can_confine;
        concern.cause == Cause::Unconfined || (works && concern.cause == Cause::NotConfinable)
    }

    /// Whether `pattern` takes in the whole of a folder above `path` that is too wide to allow.
    fn opens_too_much(&self, pattern: &str, path: &str) -> bool {
        let places = self.analysis.fs.places;
        let mut wide = Path::new(path).ancestors().filter(|dir| places.is_too_wide(dir));
        // No pattern spells out a name with a NUL, so only one that takes any name matches it.
        wide.any(|dir| self.path_fits(pattern, &join(text(dir), "\0"), RuleAction::Allow))
    }

    /// What to allow so that the private `path` can be read: its folder, or the file alone where
    /// that folder is too wide.
    fn folder_of<'p>(&self, path: &'p str) -> &'p str {
        let is_dir = self.analysis.context.facts.node(Path::new(path)) == Node::Directory;
        let folder = parent(path);
        if is_dir || self.analysis.fs.places.is_too_wide(Path::new(folder)) { path } else { folder }
    }

    /// Whether an allow rule answers a concern.
    pub fn answers(&self, rule: &Rule, concern: &Concern) -> bool {
        if self.lifts(concern) && !rule.unconfined {
            return false;
        }
        let allow = RuleAction::Allow;
        match (&rule.subject, &concern.about) {
            (Subject::Setting(switch), About::Setting(wanted)) => switch == wanted,
            (Subject::Tool(pattern), About::Tool(tool)) => tool_fits(pattern, tool),
            (
                Subject::Host(pattern, access),
                About::Host { host, sends } | About::Gate(Need::Host { host, sends }),
            ) => access_fits(*access, *sends, allow) && glob::matches(pattern, host),
            (Subject::Path(pattern, access), About::Path { path: Some(path), writes, .. }) => {
                // A rule for a directory does not reach the secrets and settings in it.
                let named = || {
                    glob::matches(file_name(pattern), file_name(path))
                        && !pattern.ends_with('*')
                        && !self.path_fits(pattern, parent(path), allow)
                };
                let delicate = matches!(concern.cause, Cause::Secret | Cause::Configures);
                if concern.cause == Cause::Private && self.opens_too_much(pattern, path) {
                    return false;
                }
                let meant = !delicate
                    || named()
                    || pattern.ends_with("/**")
                        && (pattern.contains("/.") || pattern.starts_with('.'));
                meant
                    && concern.cause != Cause::Destructive
                    && access_fits(*access, *writes, allow)
                    && self.path_fits(pattern, path, allow)
            }
            (
                Subject::Command { .. },
                About::Path { redirect: true, .. } | About::Setting(Switch::WorkspaceRedirects),
            ) => false,
            (Subject::Command { pattern, access, routine }, about) => {
                let step = &self.analysis.steps[concern.step];
                let about_path = matches!(about, About::Path { .. })
                    && concern.cause.verdict() > Verdict::Confine
                    && concern.cause != Cause::Mode;
                let unusual = about_path || step.effects.iter().any(is_unusual);
                let delicate = about_path
                    && matches!(concern.cause, Cause::Secret | Cause::Private | Cause::Configures);
                let stretched = (*routine && concern.risk >= Risk::High)
                    || (!pattern.is_fixed() && (delicate || (*routine && unusual)));
                // A wrapper's rule covers what it wraps only if the pattern spells out its name.
                let fits = |outer: &Step| {
                    let reaches = pattern.is_fixed()
                        || std::ptr::eq(outer, step)
                        || (outer.argv.ends_with(&step.argv)
                            && pattern.fixed_words() > outer.argv.len() - step.argv.len());
                    reaches && pattern.fits(&outer.argv, Fit::Exact, self.analysis.context.home())
                };
                !stretched
                    && access_fits(*access, !only_reads(step), allow)
                    && self.lineage(concern.step).any(fits)
            }
            _ => false,
        }
    }

    /// The `trusted_commands`, in the form of the steps' keys.
    pub fn trusted_keys(&self) -> Vec<String> {
        let entries = self.analysis.context.settings.trusted_commands.iter().map(String::as_str);
        let entries = entries.filter_map(|entry| {
            if self.analysis.request.unconfined {
                entry.strip_prefix(UNCONFINED_KEY)
            } else {
                Some(entry)
            }
        });
        entries.filter_map(syntax::trust_key).collect()
    }

    /// A key lifts confinement only for a line that is that command and nothing else.
    fn may_trust(&self, concern: &Concern) -> bool {
        let commands = self
            .analysis
            .steps
            .iter()
            .filter(|step| step.parent.is_none() && !step.argv.is_empty());
        !self.lifts(concern) || commands.take(2).count() == 1
    }

    pub fn is_trusted(&self, keys: &[String], concern: &Concern) -> bool {
        !keys.is_empty()
            && self.may_trust(concern)
            && self
                .lineage(concern.step)
                .filter_map(|step| step.key.as_ref())
                .any(|key| keys.contains(key))
    }

    /// The trust key that answers all of `open`, if one does.
    pub fn trust_key(&self, open: &[&Concern]) -> Option<String> {
        let key_of = |concern: &&Concern| self.lineage(concern.step).last()?.key.as_ref();
        let key = key_of(open.first()?)?;
        let start = if self.analysis.request.unconfined { UNCONFINED_KEY } else { "" };
        (open.iter().all(|it| key_of(it) == Some(key) && self.may_trust(it))
            && syntax::trust_key(key).as_ref() == Some(key))
        .then(|| format!("{start}{key}"))
    }

    /// The narrowest useful rule that answers a concern.
    pub fn rule_for(&self, concern: &Concern) -> Option<Rule> {
        let access = |writes| Some(if writes { RuleAccess::Write } else { RuleAccess::Read });
        let unconfined = self.lifts(concern);
        let rule = |subject| Rule {
            action: RuleAction::Allow,
            subject,
            message: None,
            project: None,
            unconfined,
        };
        let step = &self.analysis.steps[concern.step];
        let subject = match &concern.about {
            About::Setting(switch) => Subject::Setting(*switch),
            About::Tool(tool) => Subject::Tool(glob::escape(tool)),
            About::Host { host, sends } | About::Gate(Need::Host { host, sends }) => {
                Subject::Host(host.clone(), access(*sends))
            }
            About::Path { path: Some(path), .. } if self.analysis.context.is_vital(path) => {
                return None;
            }
            About::Path { path: Some(path), .. } if concern.cause == Cause::Private => {
                Subject::Path(glob::escape(self.folder_of(path)), access(false))
            }
            About::Path { path: Some(path), writes, .. } => {
                Subject::Path(glob::escape(path), access(*writes))
            }
            _ => {
                let command = |words: usize, open| {
                    let pattern = CommandPattern::of(step.argv.get(..words)?, open)?;
                    let access = only_reads(step).then_some(RuleAccess::Read);
                    Some(rule(Subject::Command { pattern, access, routine: true }))
                        .filter(|it| self.answers(it, concern))
                };
                return command(self.name_words(concern.step), true)
                    .or_else(|| command(step.argv.len(), false));
            }
        };
        Some(rule(subject)).filter(|rule| self.answers(rule, concern))
    }

    /// For a wrapper, its own words and those that name what it wraps.
    fn name_words(&self, index: usize) -> usize {
        let step = &self.analysis.steps[index];
        let wraps = |inner: &Step| {
            inner.parent == Some(index)
                && !inner.argv.is_empty()
                && step.argv.ends_with(&inner.argv)
        };
        match self.analysis.steps[index..]
            .iter()
            .take(8)
            .position(wraps)
            .map(|offset| index + offset)
        {
            Some(inner) if self.name_words(inner) == 0 => 0,
            Some(inner) => {
                step.argv.len() - self.analysis.steps[inner].argv.len() + self.name_words(inner)
            }
            None => step.name_words,
        }
    }
}
