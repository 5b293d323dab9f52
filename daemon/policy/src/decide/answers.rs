//! Which allow rules, grants and trust keys answer a concern.

use std::path::Path;

use approvald_base::gates::Need;
use approvald_base::places::path::{file_name, join, parent, text};

use super::concern::{About, Concern};
use super::matching::{Matcher, access_fits, only_reads, tool_fits};
use crate::arg::cite;
use crate::cause::Cause;
use crate::context::Sandbox;
use crate::pattern::{CommandPattern, Fit};
use crate::permission::Permission;
use crate::rule::{Rule, RuleAccess, RuleAction, Subject, Switch};
use crate::step::{Effect, Step};
use crate::verdict::{Risk, Verdict};
use crate::{glob, syntax};

/// What a trust key for a run outside the sandbox starts with.
pub(super) const UNCONFINED_KEY: &str = "approvalctl run --unconfined -- ";

/// Something by which the person has allowed a concern beforehand.
pub(super) struct Answer {
    /// The sentence that says what.
    pub text: String,
    pub is_session_grant: bool,
    /// It holds only if undo can save what is at risk.
    pub needs_undo: bool,
}

impl Answer {
    fn by(rule: &Rule, is_session_grant: bool) -> Self {
        let name = rule.permission().map_or_else(|| rule.to_string(), Permission::to_string);
        let giver = if is_session_grant { "The session's grant covers" } else { "A rule allows" };
        Self {
            text: format!("{giver} {}.", cite(&name)),
            is_session_grant,
            needs_undo: rule.permission() == Some(&Permission::Undoable),
        }
    }
}

/// Whether a command is more than its name suggests.
fn is_unusual(effect: &Effect) -> bool {
    matches!(effect, Effect::Plain(Cause::UnknownFlag | Cause::InlineCode, _))
}

/// Whether further words could make the step do something else of a kind that asks.
pub(super) fn is_open_ended(step: &Step) -> bool {
    let asks =
        |effect: &Effect| matches!(effect, Effect::Plain(it, _) if it.verdict() >= Verdict::Ask);
    !step.is_described && step.effects.iter().any(asks)
}

impl Matcher<'_> {
    /// What answers `concern`, of all that the person has allowed.
    pub fn answer_to(&self, concern: &Concern) -> Option<Answer> {
        let context = self.analysis.context;
        let mut rules = self.standing.iter().chain(&context.settings.rules);
        let standing = rules.find(|rule| {
            rule.action == RuleAction::Allow
                && rule.may_last()
                && self.applies(rule)
                && if rule.project.is_some() {
                    self.grant_answers(rule, concern)
                } else {
                    self.answers(rule, concern)
                }
        });
        if let Some(rule) = standing {
            return Some(Answer::by(rule, false));
        }
        if self.is_trusted(concern) {
            let text = "It is one of the `trusted_commands`.".to_owned();
            return Some(Answer { text, is_session_grant: false, needs_undo: false });
        }
        let granted = context.grants.iter().find(|rule| self.grant_answers(rule, concern))?;
        Some(Answer::by(granted, true))
    }

    /// Whether a rule that was given for this session or project answers a concern. It reaches no
    /// step that works in another project, unless it names the path that the step uses.
    pub fn grant_answers(&self, rule: &Rule, concern: &Concern) -> bool {
        let names_path =
            matches!(rule.subject, Subject::Path(..) | Subject::Permission(Permission::Folder(_)));
        let is_elsewhere = self.analysis.steps[concern.step].is_elsewhere;
        let is_own_file = concern.permission == Some(Permission::Undoable)
            && matches!(concern.about, About::Path { .. } | About::Setting(_));
        (!is_elsewhere || names_path || is_own_file) && self.answers(rule, concern)
    }

    /// A step, then the steps that run it.
    pub fn lineage(&self, index: usize) -> impl Iterator<Item = &Step> {
        std::iter::successors(Some(&self.analysis.steps[index]), |step| {
            Some(&self.analysis.steps[step.parent?])
        })
    }

    /// Whether allowing the concern would take code out of a sandbox that works.
    pub fn lifts(&self, concern: &Concern) -> bool {
        let works = matches!(self.analysis.context.sandbox, Sandbox::Works { .. })
            && self.analysis.request.can_confine;
        concern.cause == Cause::Unconfined || (works && concern.cause == Cause::NotConfinable)
    }

    fn answers(&self, rule: &Rule, concern: &Concern) -> bool {
        if self.lifts(concern) && !rule.unconfined {
            return false;
        }
        match (&rule.subject, &concern.about) {
            (
                Subject::Permission(Permission::Folder(folder)),
                About::Path { path: Some(path), .. },
            ) => {
                concern.cause == Cause::Private
                    && self.path_answers(&glob::escape(folder), path, concern.cause)
            }
            (Subject::Permission(given), _) => {
                concern.permission.as_ref().is_some_and(|needed| given.includes(needed))
            }
            (Subject::Setting(switch), About::Setting(wanted)) => switch == wanted,
            (Subject::Tool(pattern), About::Tool(tool)) => tool_fits(pattern, tool),
            (
                Subject::Host(pattern, access),
                About::Host { host, sends } | About::Gate(Need::Host { host, sends }),
            ) => access_fits(*access, *sends, RuleAction::Allow) && glob::matches(pattern, host),
            (Subject::Path(pattern, access), About::Path { path: Some(path), writes, .. }) => {
                access_fits(*access, *writes, RuleAction::Allow)
                    && self.path_answers(pattern, path, concern.cause)
            }
            (Subject::Path(pattern, _), About::Gate(Need::SecretFile(path))) => {
                self.path_answers(pattern, text(path), Cause::Secret)
            }
            (
                Subject::Command { .. },
                About::Path { redirect: true, .. } | About::Setting(Switch::WorkspaceRedirects),
            ) => false,
            (Subject::Command { pattern, access, routine }, _) => {
                self.command_answers(pattern, *access, *routine, concern)
            }
            _ => false,
        }
    }

    fn path_answers(&self, pattern: &str, path: &str, cause: Cause) -> bool {
        let fits = |path| self.path_fits(pattern, path, RuleAction::Allow);
        // A rule for a directory does not reach the secrets and settings in it.
        let is_named = || {
            let is_the_file = glob::matches(file_name(pattern), file_name(path))
                && !pattern.ends_with('*')
                && !fits(parent(path));
            let is_hidden_tree =
                pattern.ends_with("/**") && (pattern.contains("/.") || pattern.starts_with('.'));
            is_the_file || is_hidden_tree
        };
        let is_meant = match cause {
            Cause::Destructive => false,
            Cause::Secret | Cause::Configures => is_named(),
            Cause::Private => !self.opens_too_much(pattern, path),
            _ => true,
        };
        is_meant && fits(path)
    }

    /// Whether `pattern` takes in the whole of a folder above `path` that is too wide to allow.
    fn opens_too_much(&self, pattern: &str, path: &str) -> bool {
        let places = self.analysis.fs.places;
        let mut wide = Path::new(path).ancestors().filter(|dir| places.is_too_wide(dir));
        // No pattern spells out a name with a NUL, so only one that takes any name matches it.
        wide.any(|dir| self.path_fits(pattern, &join(text(dir), "\0"), RuleAction::Allow))
    }

    fn command_answers(
        &self,
        pattern: &CommandPattern,
        access: Option<RuleAccess>,
        routine: bool,
        concern: &Concern,
    ) -> bool {
        let step = &self.analysis.steps[concern.step];
        let is_about_path = matches!(concern.about, About::Path { .. })
            && concern.cause.verdict() > Verdict::Confine
            && concern.cause != Cause::Mode;
        let is_delicate = is_about_path
            && matches!(concern.cause, Cause::Secret | Cause::Private | Cause::Configures);
        let is_routine = !is_about_path && !step.effects.iter().any(is_unusual);
        let takes_more = !pattern.is_fixed() && pattern.fixed_words() < step.argv.len();
        let is_stretched = (routine && concern.risk_without_undo() >= Risk::High)
            || (routine && takes_more && is_open_ended(step))
            || (!pattern.is_fixed() && (is_delicate || (routine && !is_routine)));
        // A wrapper's rule covers what it wraps only if the pattern spells out its name.
        let fits = |outer: &Step| {
            let reaches = pattern.is_fixed()
                || std::ptr::eq(outer, step)
                || (outer.argv.ends_with(&step.argv)
                    && pattern.fixed_words() > outer.argv.len() - step.argv.len()
                    && !(routine && is_open_ended(step)));
            reaches && pattern.fits(&outer.argv, Fit::Exact, self.analysis.context.home())
        };
        !is_stretched
            && access_fits(access, !only_reads(step), RuleAction::Allow)
            && self.lineage(concern.step).any(fits)
    }

    /// A key lifts confinement only for a line that is that command and nothing else.
    pub fn may_trust(&self, concern: &Concern) -> bool {
        let steps = self.analysis.steps.iter();
        let commands = steps.filter(|step| step.parent.is_none() && !step.argv.is_empty());
        !self.lifts(concern) || commands.take(2).count() == 1
    }

    fn is_trusted(&self, concern: &Concern) -> bool {
        let trusted = self.trusted.get_or_init(|| {
            let entries = self.analysis.context.settings.trusted_commands.iter();
            let keys = entries.filter_map(|entry| {
                let bare = entry.strip_prefix(UNCONFINED_KEY);
                Some((syntax::trust_key(bare.unwrap_or(entry))?, bare.is_some()))
            });
            keys.collect()
        });
        let must_lift = self.analysis.request.unconfined || concern.cause == Cause::Unconfined;
        let is_listed = |key: &String| {
            trusted.iter().any(|(listed, lifts)| listed == key && (*lifts || !must_lift))
        };
        !trusted.is_empty()
            && self.may_trust(concern)
            && self.lineage(concern.step).filter_map(|step| step.key.as_ref()).any(is_listed)
    }
}
