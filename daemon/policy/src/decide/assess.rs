//! From concerns to one verdict: the mode, rules, grants and the sandbox, in that order.

use std::collections::HashSet;

use super::concern::{About, Concern};
use super::matching::Matcher;
use crate::analysis::Analysis;
use crate::arg::cite;
use crate::cause::Cause;
use crate::context::Sandbox;
use crate::mode::Mode;
use crate::request::{Action, CredentialKind, Finding, Request};
use crate::rule::RuleAction;
use crate::step::{Effect, Usage};
use crate::verdict::Verdict;

/// The concerns with their final verdicts, and the request's.
pub(super) struct Assessment {
    pub verdict: Verdict,
    pub concerns: Vec<Concern>,
    /// The mode under which it was made.
    pub mode: Mode,
    /// A session grant answered one of the concerns.
    pub granted: bool,
    /// Only git's hooks are to be confined, and process listings masked.
    pub hooks_only: bool,
}

pub(super) fn assess(matcher: &Matcher<'_>, mut concerns: Vec<Concern>) -> Assessment {
    let analysis = matcher.analysis;
    let request = analysis.request;
    let context = analysis.context;
    let has_settings_fault =
        request.findings.iter().any(|it| matches!(it, Finding::SettingsFault(_)));
    let mode = match context.mode {
        _ if has_settings_fault => Mode::Recommend,
        Mode::Advisory | Mode::Ask | Mode::Auto if request.auto_approve => Mode::Trust,
        mode => mode,
    };
    add_rules(matcher, &mut concerns);
    concerns.retain(|it| !analysis.steps[it.step].deferred || it.verdict == Verdict::Deny);
    add_demands(analysis, mode, &mut concerns);
    let mut assessment =
        Assessment { verdict: Verdict::Allow, concerns, mode, granted: false, hooks_only: false };
    assessment.answer(matcher, 0);
    assessment.distrust_proofs(analysis);
    assessment.place(matcher);
    // Doubts are added after the answers, so that nothing but the person answers them.
    for finding in &request.findings {
        if let Finding::Doubt(text) = finding {
            assessment.concerns.push(Concern::new(0, Cause::Unanalysed, text.clone()));
        }
    }

    let verdict = assessment.concerns.iter().map(|it| it.verdict).max().unwrap_or(Verdict::Allow);
    let refusal = match mode {
        Mode::Recommend if !matches!(request.action, Action::Question) => {
            Some("In mode `recommend`, nothing runs.")
        }
        _ if verdict == Verdict::Ask && request.auto_approve => {
            Some("Under `--auto-approve`, what would ask is refused.")
        }
        _ => None,
    };
    assessment.concerns.extend(refusal.map(|text| Concern {
        verdict: Verdict::Deny,
        ..Concern::new(0, Cause::Mode, text.into())
    }));
    assessment.verdict = if refusal.is_some() { Verdict::Deny } else { verdict };
    assessment
}

/// Adds what `ask` and `deny` rules say.
fn add_rules(matcher: &Matcher<'_>, concerns: &mut Vec<Concern>) {
    let analysis = matcher.analysis;
    let context = analysis.context;
    let rules = context.settings.rules.iter().chain(context.project.rules());
    let mut denies = false;
    for rule in rules.filter(|rule| rule.action != RuleAction::Allow && matcher.applies(rule)) {
        denies |= rule.action == RuleAction::Deny;
        concerns
            .extend((0..analysis.steps.len()).filter_map(|step| matcher.tightening(rule, step)));
    }
    // With no card to fall back on, what cannot be checked against a deny rule is refused.
    if denies
        && context.mode == Mode::Always
        && concerns.iter().any(|it| it.cause == Cause::Unanalysed)
    {
        concerns.push(Concern::new(
            0,
            Cause::DenyRule,
            "It cannot be checked against the rules that deny.".into(),
        ));
    }
}

/// Adds the cards that the request, the user's hooks and the mode call for.
fn add_demands(analysis: &Analysis<'_>, mode: Mode, concerns: &mut Vec<Concern>) {
    let request = analysis.request;
    let context = analysis.context;
    let mut demand =
        |step, cause, text: &str| concerns.push(Concern::new(step, cause, text.to_owned()));
    for finding in &request.findings {
        match finding {
            Finding::Ask(message) => demand(0, Cause::Hook, message),
            Finding::Deny(message) => demand(0, Cause::DenyRule, message),
            Finding::Doubt(_) | Finding::SettingsFault(_) => {}
        }
    }
    if let Some(fault) = context.project.fault() {
        // With no card to fall back on, its deny rules would be lost.
        let cause = if mode == Mode::Always { Cause::DenyRule } else { Cause::AskRule };
        demand(0, cause, &format!("The project's rules cannot be read: {fault}"));
    }
    if !request.credential_sets.is_empty()
        && context.settings.require.contains(&CredentialKind::Run)
    {
        demand(0, Cause::Credential, "It is given live credentials.");
    }
    let acts = |index: &usize| {
        let step = &analysis.steps[*index];
        if step.deferred || step.forwards {
            return false;
        }
        step.effects.iter().any(|it| matches!(it, Effect::Plain(..) | Effect::Host { .. }))
            || (!step.argv.is_empty()
                && analysis.steps.get(index + 1).is_none_or(|next| next.parent != Some(*index)))
    };
    if analysis.is_shell() && (request.unconfined || matches!(mode, Mode::Ask | Mode::Advisory)) {
        let mut commands: Vec<usize> = (0..analysis.steps.len()).filter(acts).collect();
        if commands.is_empty() && !analysis.steps.iter().any(|it| it.forwards) {
            commands.push(0);
        }
        for step in commands {
            if request.unconfined {
                demand(step, Cause::Unconfined, "It is to run outside the sandbox.");
            }
            if mode < Mode::Auto {
                demand(step, Cause::Mode, &format!("In mode `{mode}`, every command asks."));
            }
        }
    }
    if !matches!(mode, Mode::Ask | Mode::Advisory) {
        return;
    }
    for (index, step) in analysis.steps.iter().enumerate().filter(|_| !analysis.is_shell()) {
        for effect in &step.effects {
            let Effect::Path { usage, target, .. } = effect else { continue };
            let inside =
                target.real.as_deref().is_some_and(|it| context.in_workspace(it).is_some());
            let text = match mode {
                Mode::Advisory if usage.writes() => {
                    "In mode `advisory`, every edit asks.".to_owned()
                }
                _ if !inside => format!("In mode `{mode}`, files outside the workspace ask."),
                _ => continue,
            };
            let about =
                About::Path { path: target.real.clone(), writes: usage.writes(), redirect: false };
            concerns.push(Concern { about, ..Concern::new(index, Cause::Mode, text) });
        }
    }
}

impl Assessment {
    /// Whether a timed grant for exactly this call may answer its card.
    pub fn allows_timed_grant(&self, request: &Request) -> bool {
        let has_doubt = request.findings.iter().any(|it| matches!(it, Finding::Doubt(_)));
        let can_be_timed = |concern: &Concern| {
            !concern.cause.is_unanswerable()
                || matches!(concern.cause, Cause::Credential | Cause::Computed | Cause::Unanalysed)
        };
        let mut open = self.concerns.iter().filter(|it| it.verdict == Verdict::Ask);
        self.mode > Mode::Advisory && !has_doubt && open.all(can_be_timed)
    }

    /// Answers the cards of the concerns from `first` on, where the mode or the person already has.
    fn answer(&mut self, matcher: &Matcher<'_>, first: usize) {
        let analysis = matcher.analysis;
        let context = analysis.context;
        let mut keys = None;
        for concern in self.concerns[first..].iter_mut().filter(|it| it.verdict == Verdict::Ask) {
            let cause = concern.cause;
            let by_mode = match self.mode {
                Mode::Always => !matches!(cause, Cause::Question | Cause::Credential),
                Mode::Trust => {
                    let leaves_sandbox = cause == Cause::Unconfined
                        || (cause == Cause::NotConfinable && concern.fits_sandbox);
                    !(cause.is_unanswerable()
                        || analysis.steps[concern.step].indirect
                        || leaves_sandbox)
                }
                _ => false,
            };
            let mut rules = context
                .settings
                .rules
                .iter()
                .filter(|it| it.action == RuleAction::Allow && matcher.applies(it));
            let answer = if by_mode {
                format!("Mode `{}` lets it run.", self.mode)
            } else if self.mode <= Mode::Advisory || cause.is_unanswerable() {
                continue;
            } else if let Some(rule) = rules.find(|rule| matcher.answers(rule, concern)) {
                format!("A rule allows {}.", cite(&rule.to_string()))
            } else if matcher
                .is_trusted(keys.get_or_insert_with(|| matcher.trusted_keys()), concern)
            {
                "It is one of the `trusted_commands`.".to_owned()
            } else if let Some(rule) =
                context.grants.iter().find(|rule| matcher.answers(rule, concern))
            {
                self.granted = true;
                format!("The session's grant covers {}.", cite(&rule.to_string()))
            } else {
                continue;
            };
            concern.text = format!("{} {answer}", concern.text);
            concern.verdict = Verdict::Allow;
        }
    }

    /// Confines the steps that use the workspace's files while confined code is running there. That
    /// code could put a link to a secret in a file's place, between the proof and the step.
    fn distrust_proofs(&mut self, analysis: &Analysis<'_>) {
        let context = analysis.context;
        if !matches!(context.sandbox, Sandbox::Works { code_is_running: true, .. })
            || !analysis.is_shell()
            || !analysis.request.can_confine
            || self.mode == Mode::Always
            || self
                .concerns
                .iter()
                .any(|it| it.verdict >= Verdict::Ask || it.cause == Cause::Unconfined)
        {
            return;
        }
        let uses_scratch = |effect: &Effect| match effect {
            Effect::Path { usage: Usage::List, .. } => false,
            Effect::Path { target, .. } => {
                target.real.as_deref().is_some_and(|it| context.is_scratch(it))
            }
            _ => false,
        };
        let outside: HashSet<usize> =
            self.concerns.iter().filter(|it| !it.fits_sandbox).map(|it| it.step).collect();
        for (index, step) in analysis.steps.iter().enumerate() {
            let is_exposed = step.searches || step.effects.iter().any(uses_scratch);
            if is_exposed && !step.deferred && !outside.contains(&index) {
                let text =
                    "Confined code is running here, and could change the files that it uses.";
                self.concerns.push(Concern::new(index, Cause::StaleProof, text.into()));
            }
        }
    }

    /// Whether all that is confined has been proved, and is confined only in case that goes stale.
    pub fn is_proved(&self) -> bool {
        let mut confined = self.concerns.iter().filter(|it| it.verdict == Verdict::Confine);
        confined.all(|it| it.cause == Cause::StaleProof)
    }

    /// Decides where opaque code runs. It is confined if the whole line can be. If not, running it
    /// outside is a card of its own.
    fn place(&mut self, matcher: &Matcher<'_>) {
        let analysis = matcher.analysis;
        let opaque = |it: &&Concern| it.verdict == Verdict::Confine;
        if !self.concerns.iter().any(|it| opaque(&it)) {
            return;
        }
        let hooks_only = self
            .concerns
            .iter()
            .filter(opaque)
            .all(|it| matches!(it.cause, Cause::GitHooks | Cause::Listing));
        let obstacle = self.obstacle(analysis, hooks_only);
        let asks = self.concerns.iter().any(|it| it.verdict == Verdict::Ask);
        if obstacle.is_none() && !asks {
            self.hooks_only = hooks_only;
            return;
        }
        let first = self.concerns.len();
        for index in 0..first {
            if self.concerns[index].verdict != Verdict::Confine {
                continue;
            }
            let Some((cause, text, fits_sandbox)) = obstacle.clone() else { continue };
            // A command that needs the network anyway gains nothing from leaving the sandbox.
            let concern = &self.concerns[index];
            let needs_outside = |it: &Concern| {
                it.step == concern.step
                    && it.cause.verdict() == Verdict::Ask
                    && !it.fits_sandbox
                    && it.about == About::Command
                    && it.cause != Cause::Unconfined
            };
            let own = self.concerns[index.saturating_sub(16)..first.min(index + 16)]
                .iter()
                .any(needs_outside);
            if cause == Cause::NotConfinable && !own {
                let about =
                    if analysis.is_shell() { About::Command } else { concern.about.clone() };

                self.concerns.push(Concern {
                    fits_sandbox,
                    about,
                    ..Concern::new(concern.step, cause, text)
                });
                self.concerns[index].verdict = Verdict::Allow;
            } else {
                self.concerns[index].verdict = Verdict::Ask;
            }
        }
        self.answer(matcher, 0);
    }

    /// What keeps the line out of the sandbox, and whether it could run there for another asker.
    fn obstacle(&self, analysis: &Analysis<'_>, hooks_only: bool) -> Option<(Cause, String, bool)> {
        let request = analysis.request;
        let context = analysis.context;
        let known = |text: String| Some((Cause::NotConfinable, text, false));
        match context.sandbox {
            _ if self.mode == Mode::Always || request.unconfined || !analysis.is_shell() => {
                return Some((Cause::Unconfined, String::new(), false));
            }
            Sandbox::Off => return known("The sandbox is off.".into()),
            Sandbox::Unavailable { cause } => {
                return known(format!("No sandbox works here: {cause}"));
            }
            Sandbox::Works { capabilities, .. }
                if hooks_only && !capabilities.confines_git_hooks =>
            {
                return known("No sandbox here can confine git's hooks or mask a listing.".into());
            }
            Sandbox::Works { capabilities, .. }
                if !capabilities.hides_secrets
                    && self.concerns.iter().any(|it| it.cause == Cause::MaySeeSecret) =>
            {
                return known("The agent's own sandbox hides no secrets.".into());
            }
            Sandbox::Works { .. } => {}
        }
        let is_proved = self.is_proved();
        let outside =
            self.concerns.iter().find(|it| !it.fits_sandbox && it.cause != Cause::Answered);
        if let Some(concern) = outside.filter(|it| !hooks_only && it.cause != Cause::Credential) {
            let part = cite(&analysis.steps[concern.step].text);
            return known(format!(
                "It would run outside the sandbox, because {part} cannot run inside."
            ));
        }
        for effect in analysis.steps.iter().flat_map(|step| &step.effects).filter(|_| !hooks_only) {
            let Effect::Path { usage, target, .. } = effect else { continue };
            let Some(path) = &target.real else { continue };
            let is_shown = is_proved && *usage == Usage::Read;
            if target.is_hidden && !is_shown && (*usage != Usage::Mention || path != context.home())
            {
                return known(format!("The sandbox hides {}.", cite(path)));
            }
        }
        (!request.can_confine)
            .then(|| (Cause::NotConfinable, "The asker cannot run it in the sandbox.".into(), true))
    }
}
