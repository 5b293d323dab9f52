//! What a card offers besides "once": the permission that fits, else a prefix whose further words
//! are all known, else the exact call.

use std::collections::HashSet;

use approvald_base::gates::Need;
use approvald_base::places::path::text;

use super::answers::{UNCONFINED_KEY, is_open_ended};
use super::assess::Assessment;
use super::concern::{About, Concern};
use super::matching::{Matcher, only_reads};
use crate::cause::Cause;
use crate::judgement::Offers;
use crate::pattern::CommandPattern;
use crate::rule::{Rule, RuleAccess, Scope, Subject};
use crate::step::Step;
use crate::verdict::{Risk, Verdict};
use crate::{glob, syntax};

/// A grant of more rules than this could not be read on a card.
const MAX_RULES: usize = 8;

pub(super) fn of(matcher: &Matcher<'_>, assessment: &Assessment) -> Offers {
    let concerns = assessment.concerns.iter();
    let open: Vec<&Concern> = concerns.clone().filter(|it| it.verdict == Verdict::Ask).collect();
    let timed = assessment.allows_timed_grant(matcher.analysis.request);
    if !timed || open.iter().any(|it| it.cause.is_unanswerable()) {
        return Offers { timed, ..Offers::default() };
    }
    let inline = concerns.filter(|it| it.cause == Cause::InlineCode).map(|it| it.step).collect();
    Offers { timed, scope: scope(matcher, &open, &inline), trust_key: trust_key(matcher, &open) }
}

/// The rules that together answer all of the `open` concerns, if a few do. The `inline` steps run
/// code that is written on the line.
fn scope(matcher: &Matcher<'_>, open: &[&Concern], inline: &HashSet<usize>) -> Option<Scope> {
    // A rule that lifts confinement answers the command's other concerns too, so it comes first.
    let mut ordered = open.to_vec();
    ordered.sort_by_key(|it| !matches!(it.cause, Cause::Unconfined | Cause::NotConfinable));
    let mut rules: Vec<Rule> = Vec::new();
    for concern in ordered {
        if rules.iter().any(|rule| matcher.grant_answers(rule, concern)) {
            continue;
        }
        if rules.len() == MAX_RULES {
            return None;
        }
        let mut candidates = subjects(matcher, concern, inline.contains(&concern.step)).into_iter();
        let rule = candidates.find_map(|subject| {
            let rule = Rule { unconfined: matcher.lifts(concern), ..Rule::allowing(subject) };
            matcher.grant_answers(&rule, concern).then_some(rule)
        });
        rules.push(rule?);
    }
    Some(Scope(rules))
}

/// What a rule that answers `concern` could be about, the best first.
fn subjects(matcher: &Matcher<'_>, concern: &Concern, is_inline: bool) -> Vec<Subject> {
    if let Some(permission) = &concern.permission {
        return vec![Subject::Permission(permission.clone())];
    }
    let access = |writes| Some(if writes { RuleAccess::Write } else { RuleAccess::Read });
    let subject = match &concern.about {
        _ if concern.risk >= Risk::High => return Vec::new(),
        About::Setting(switch) => Subject::Setting(*switch),
        About::Tool(tool) => Subject::Tool(glob::escape(tool)),
        About::Host { host, sends } | About::Gate(Need::Host { host, sends }) => {
            Subject::Host(glob::escape(host), access(*sends))
        }
        About::Gate(Need::SecretFile(path)) => {
            Subject::Path(glob::escape(text(path)), access(false))
        }
        About::Path { path: Some(path), writes, .. }
            if !matcher.analysis.context.is_vital(path) =>
        {
            Subject::Path(glob::escape(path), access(*writes))
        }
        About::Path { path: Some(_), .. } => return Vec::new(),
        _ if is_inline => return Vec::new(),
        _ => return commands(&matcher.analysis.steps, concern.step),
    };
    vec![subject]
}

/// The step's name with any further words, and then the step as it is.
fn commands(steps: &[Step], index: usize) -> Vec<Subject> {
    let step = &steps[index];
    let command = |(words, open): (usize, bool)| {
        let pattern = CommandPattern::of(step.argv.get(..words)?, open)?;
        let access = only_reads(step).then_some(RuleAccess::Read);
        Some(Subject::Command { pattern, access, routine: true })
    };
    let prefix = if is_open_ended(step) { 0 } else { name_words(steps, index) };
    [(prefix, true), (step.argv.len(), false)].into_iter().filter_map(command).collect()
}

/// For a wrapper, its own words and those that name what it wraps.
fn name_words(steps: &[Step], index: usize) -> usize {
    let step = &steps[index];
    let wraps = |inner: &Step| {
        inner.parent == Some(index) && !inner.argv.is_empty() && step.argv.ends_with(&inner.argv)
    };
    let Some(offset) = steps[index..].iter().take(8).position(wraps) else {
        return step.name_words;
    };
    match name_words(steps, index + offset) {
        0 => 0,
        inner => step.argv.len() - steps[index + offset].argv.len() + inner,
    }
}

/// The trust key that answers all of `open`, if one does. It would hold where undo does not.
fn trust_key(matcher: &Matcher<'_>, open: &[&Concern]) -> Option<String> {
    let key_of = |concern: &Concern| matcher.lineage(concern.step).last()?.key.as_ref();
    let key = key_of(open.first()?)?;
    let is_covered = |concern: &&Concern| {
        key_of(concern) == Some(key)
            && concern.risk_without_undo() < Risk::High
            && matcher.may_trust(concern)
    };
    let start = if matcher.analysis.request.unconfined { UNCONFINED_KEY } else { "" };
    let is_stable = syntax::trust_key(key).as_ref() == Some(key);
    (is_stable && open.iter().all(is_covered)).then(|| format!("{start}{key}"))
}
