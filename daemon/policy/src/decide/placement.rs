//! Decides where a line runs. Project code stays confined, whoever allows the line. Where that
//! cannot be, running it outside is a card of its own.

use std::collections::HashSet;

use super::concern::{About, Concern};
use super::openings;
use crate::analysis::Analysis;
use crate::arg::{Arg, cite};
use crate::cause::Cause;
use crate::context::{Capabilities, Sandbox};
use crate::mode::Mode;
use crate::programs::network::is_loopback;
use crate::request::Origin;
use crate::step::{Effect, Step, Usage};
use crate::verdict::Verdict;

/// Where a call runs.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Place {
    /// Nothing in it needs the sandbox.
    Outside,
    /// Something in it needs the sandbox, and cannot have it.
    Forced,
    /// Only git's hooks are confined, and process listings masked.
    HooksOnly,
    Confined,
}

/// What keeps a line out of the sandbox.
enum Obstacle {
    /// The mode or the request says so.
    Wanted,
    /// The asker cannot confine. For another, it could run there.
    Asker,
    /// This sentence says what.
    Because(String),
}

pub(super) fn place(analysis: &Analysis<'_>, mode: Mode, concerns: &mut Vec<Concern>) -> Place {
    let may_confine = analysis.is_shell()
        && analysis.request.can_confine
        && !analysis.request.unconfined
        && mode != Mode::Always;
    if may_confine && analysis.request.origin == Origin::Agent {
        distrust_proofs(analysis, concerns);
        signal_from_inside(analysis, concerns);
        connect_from_inside(analysis, concerns);
    }
    if !concerns.iter().any(is_confined) {
        return Place::Outside;
    }
    let hooks_only = concerns.iter().filter(|it| is_confined(it)).all(is_hook_or_listing);
    match obstacle(analysis, mode, concerns, hooks_only) {
        None if hooks_only => Place::HooksOnly,
        None => Place::Confined,
        Some(obstacle) => {
            ask_to_run_outside(concerns, &obstacle);
            Place::Forced
        }
    }
}

fn is_confined(concern: &Concern) -> bool {
    concern.verdict == Verdict::Confine
}

fn is_hook_or_listing(concern: &Concern) -> bool {
    matches!(concern.cause, Cause::GitHooks | Cause::Listing)
}

/// Whether all that is confined has been proved, and is confined only in case that goes stale.
pub(super) fn is_proved(concerns: &[Concern]) -> bool {
    concerns.iter().filter(|it| is_confined(it)).all(|it| it.cause == Cause::StaleProof)
}

/// Confines the steps that use the workspace's files while confined code is running there. That
/// code could put a link to a secret in a file's place, between the proof and the step.
fn distrust_proofs(analysis: &Analysis<'_>, concerns: &mut Vec<Concern>) {
    let context = analysis.context;
    if !matches!(context.sandbox, Sandbox::Works { code_is_running: true, .. })
        || concerns.iter().any(|it| it.verdict >= Verdict::Ask)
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
        concerns.iter().filter(|it| !it.fits_sandbox).map(|it| it.step).collect();
    for (index, step) in analysis.steps.iter().enumerate() {
        let is_exposed = step.searches || step.effects.iter().any(uses_scratch);
        if is_exposed && !step.deferred && !outside.contains(&index) {
            let text = "Confined code is running here, and could change the files that it uses.";
            concerns.push(Concern::new(index, Cause::StaleProof, text.into()));
        }
    }
}

/// Confines `kill` and its kin where it may be meant for confined code, whose process ids are its own. The
/// sandbox lets a signal reach the session's jobs, and asks before it reaches anyone else.
fn signal_from_inside(analysis: &Analysis<'_>, concerns: &mut [Concern]) {
    let Sandbox::Works { capabilities, jobs, .. } = analysis.context.sandbox else { return };
    let runs_code = concerns.iter().any(|it| it.cause.is_opaque() && !is_hook_or_listing(it));
    if !capabilities.holds_calls || !(jobs.any || runs_code) {
        return;
    }
    let is_kill = |step: &Step| {
        // These go by names, which a stand-in on `PATH` looks up.
        let is_by_name =
            |it: &Arg| step.call_out_dir.is_some() && (it.is("pkill") || it.is("killall"));
        step.argv.first().is_some_and(|program| program.is("kill") || is_by_name(program))
    };
    for concern in concerns.iter_mut() {
        if concern.cause == Cause::Process && is_kill(&analysis.steps[concern.step]) {
            let text = "It signals the session's own jobs. Any other process asks.";
            *concern = Concern::new(concern.step, Cause::Job, text.into());
        }
    }
}

/// Confines a call to the loopback while a server may be starting there. The sandbox lets it reach
/// the session's jobs, and asks before it reaches any other server.
fn connect_from_inside(analysis: &Analysis<'_>, concerns: &mut [Concern]) {
    let Sandbox::Works { capabilities, jobs, .. } = analysis.context.sandbox else { return };
    let starts_server = concerns.iter().any(|it| it.cause == Cause::Server);
    if !capabilities.holds_calls || !(jobs.any || starts_server) {
        return;
    }
    for concern in concerns.iter_mut().filter(|it| it.cause == Cause::Network) {
        let is_local = matches!(&concern.about, About::Host { host, .. } if is_loopback(host));
        if is_local && !analysis.steps[concern.step].ports.is_empty() {
            let text = "It calls the session's own servers. Any other port asks.";
            *concern = Concern::new(concern.step, Cause::Job, text.into());
        }
    }
}

fn obstacle(
    analysis: &Analysis<'_>,
    mode: Mode,
    concerns: &[Concern],
    hooks_only: bool,
) -> Option<Obstacle> {
    let because = |text: &str| Some(Obstacle::Because(text.into()));
    let has = |cause| concerns.iter().any(|it| it.cause == cause);
    let capabilities = match analysis.context.sandbox {
        _ if mode == Mode::Always || analysis.request.unconfined || !analysis.is_shell() => {
            return Some(Obstacle::Wanted);
        }
        Sandbox::Off => return because("The sandbox is off."),
        Sandbox::Unavailable { cause } => {
            return because(&format!("No sandbox works here: {cause}"));
        }
        Sandbox::Works { capabilities, .. } => *capabilities,
    };
    if hooks_only && !capabilities.confines_git_hooks {
        return because("No sandbox here can confine git's hooks or mask a listing.");
    }
    if !capabilities.hides_secrets && has(Cause::MaySeeSecret) {
        return because("The agent's own sandbox hides no secrets.");
    }
    if !capabilities.holds_calls && has(Cause::Server) {
        return because("No sandbox here can keep a server, so it would run outside.");
    }
    let is_apples = |name: &&str| matches!(*name, "swift" | "xcodebuild");
    if !capabilities.runs_apple_tools && analysis.program_names.iter().any(is_apples) {
        return because("Apple's build tools cannot work in the sandbox, so it would run outside.");
    }
    if !hooks_only && let Some(text) = misfit(analysis, concerns, capabilities) {
        return because(&text);
    }
    (!analysis.request.can_confine).then_some(Obstacle::Asker)
}

/// Names a part of the line that could not work in the sandbox.
fn misfit(
    analysis: &Analysis<'_>,
    concerns: &[Concern],
    capabilities: Capabilities,
) -> Option<String> {
    let calls_out =
        if capabilities.has_gates { openings::calling_out(analysis, concerns) } else { [].into() };
    let fits = |concern: &Concern| {
        concern.fits_sandbox
            || matches!(concern.cause, Cause::Answered | Cause::Credential)
            || (calls_out.contains(&concern.step) && !openings::is_redirection(concern))
            || openings::can_be_opened(analysis, concern, capabilities)
    };
    if let Some(concern) = concerns.iter().find(|it| !fits(it)) {
        let part = cite(&analysis.steps[concern.step].text);
        return Some(format!(
            "It would run outside the sandbox, because {part} cannot run inside."
        ));
    }
    let is_proved = is_proved(concerns);
    let opened = openings::paths(concerns);
    let inside = analysis.steps.iter().enumerate().filter(|(index, _)| !calls_out.contains(index));
    for effect in inside.flat_map(|(_, step)| &step.effects) {
        let Effect::Path { usage, target, .. } = effect else { continue };
        let Some(path) = target.real.as_deref().filter(|_| target.is_hidden) else { continue };
        let is_shown = (is_proved && *usage == Usage::Read) || opened.contains(path);
        if !is_shown && (*usage != Usage::Mention || path != analysis.context.home()) {
            return Some(format!("It would run outside the sandbox, which hides {}.", cite(path)));
        }
    }
    None
}

fn ask_to_run_outside(concerns: &mut Vec<Concern>, obstacle: &Obstacle) {
    let (text, fits_sandbox) = match obstacle {
        Obstacle::Wanted => (None, false),
        Obstacle::Asker => (Some("The asker cannot run it in the sandbox."), true),
        Obstacle::Because(text) => (Some(text.as_str()), false),
    };
    let mut steps = Vec::new();
    for concern in concerns.iter_mut().filter(|it| is_confined(it)) {
        concern.verdict = if text.is_some() { Verdict::Allow } else { Verdict::Ask };
        steps.push(concern.step);
    }
    let Some(text) = text else { return };
    steps.dedup();
    concerns.extend(steps.into_iter().map(|step| Concern {
        fits_sandbox,
        about: About::Command,
        ..Concern::new(step, Cause::NotConfinable, text.into())
    }));
}
