//! From concerns to one verdict: the mode, rules, grants and the sandbox, in that order.

use super::concern::{About, Concern};
use super::matching::Matcher;
use super::openings;
use super::placement::{self, Place};
use crate::analysis::Analysis;
use crate::cause::Cause;
use crate::judgement::CallOut;
use crate::mode::Mode;
use crate::request::{Action, CredentialKind, Finding, Origin, Request};
use crate::rule::RuleAction;
use crate::step::Effect;
use crate::verdict::{Risk, Verdict};

/// The concerns with their final verdicts, and the request's.
pub(super) struct Assessment {
    pub verdict: Verdict,
    pub concerns: Vec<Concern>,
    /// The mode under which it was made.
    pub mode: Mode,
    /// A session grant answered one of the concerns.
    pub granted: bool,
    /// The permission `undoable` answered one.
    pub needs_undo: bool,
    /// Where it runs.
    pub place: Place,
    /// The commands that would be call-outs, should it run confined.
    pub call_outs: Vec<CallOut>,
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
    heed_origin(&request.origin, &mut concerns);
    // This has to see the concerns before grants answer them.
    let call_outs = openings::call_outs(analysis, &concerns);
    let mut assessment = Assessment {
        verdict: Verdict::Allow,
        call_outs: Vec::new(),
        concerns,
        mode,
        granted: false,
        needs_undo: false,
        place: Place::Outside,
    };
    assessment.answer(matcher, 0);
    assessment.lift_confinement(matcher);
    assessment.place = placement::place(analysis, mode, &mut assessment.concerns);
    assessment.call_outs = openings::answered(call_outs, &assessment.concerns);
    if assessment.place == Place::Forced {
        assessment.answer(matcher, 0);
    }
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

/// A call-out needs no second answer to what its line was allowed. One that confined code has made
/// up could carry the project's data anywhere, so no grant lets it use the network.
fn heed_origin(origin: &Origin, concerns: &mut Vec<Concern>) {
    let is_remote =
        |it: &Concern| matches!(it.cause, Cause::Network | Cause::RemoteRead | Cause::RemoteLoss);
    if *origin == Origin::Script && concerns.iter().any(is_remote) {
        let text = "Confined code makes this call, which the agent's command does not show.";
        concerns.push(Concern::new(0, Cause::MadeUp, text.into()));
    }
    for concern in concerns.iter_mut().filter(|it| it.verdict == Verdict::Ask) {
        let is_answered = match origin {
            Origin::Line { answered } => answered.contains(&concern.text),
            // That card has shown the command, and nothing of what it may destroy or disclose.
            Origin::Card => concern.risk < Risk::High && !concern.cause.is_unanswerable(),
            Origin::Agent | Origin::Script => false,
        };
        if is_answered {
            concern.text.push_str(" That was allowed along with the whole command.");
            concern.verdict = Verdict::Allow;
        }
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

    /// Answers the open concerns, where the mode or the person already has.
    fn answer(&mut self, matcher: &Matcher<'_>, first: usize) {
        for concern in self.concerns[first..].iter_mut().filter(|it| it.verdict == Verdict::Ask) {
            let cause = concern.cause;
            let by_mode = match self.mode {
                Mode::Always => !matches!(cause, Cause::Question | Cause::Credential),
                Mode::Trust => {
                    let leaves_sandbox = cause == Cause::Unconfined
                        || (cause == Cause::NotConfinable && concern.fits_sandbox);
                    !(cause.is_unanswerable()
                        || matcher.analysis.steps[concern.step].indirect
                        || leaves_sandbox)
                }
                _ => false,
            };
            let answer = if by_mode {
                format!("Mode `{}` lets it run.", self.mode)
            } else if self.mode <= Mode::Advisory || cause.is_unanswerable() {
                continue;
            } else if let Some(answer) = matcher.answer_to(concern) {
                self.granted |= answer.is_session_grant;
                self.needs_undo |= answer.needs_undo;
                answer.text
            } else {
                continue;
            };
            concern.text = format!("{} {answer}", concern.text);
            concern.verdict = Verdict::Allow;
        }
    }

    /// Lets the line out of the sandbox if the person has allowed that for all of its code, so that
    /// a grant for `--unconfined` applies to the plain command too.
    fn lift_confinement(&mut self, matcher: &Matcher<'_>) {
        let request = matcher.analysis.request;
        if self.mode <= Mode::Advisory || request.origin != Origin::Agent || request.unconfined {
            return;
        }
        let is_code = |it: &Concern| it.verdict == Verdict::Confine && it.cause != Cause::Listing;
        let lifting = |concern: &Concern| {
            matcher.answer_to(&Concern::new(concern.step, Cause::Unconfined, String::new()))
        };
        let code = self.concerns.iter().filter(|it| is_code(it));
        let Some(answers) = code.map(lifting).collect::<Option<Vec<_>>>() else { return };
        for (concern, answer) in self.concerns.iter_mut().filter(|it| is_code(it)).zip(answers) {
            self.granted |= answer.is_session_grant;
            concern.text = format!("{} {}", concern.text, answer.text);
            concern.verdict = Verdict::Allow;
        }
    }
}
