//! What an allow opens to a confined line: what its card named, and nothing else.

use std::collections::HashSet;
use std::path::Path;

use approvald_base::gates::Need;

use super::concern::{About, Concern};
use crate::analysis::Analysis;
use crate::arg::Arg;
use crate::cause::Cause;
use crate::context::Capabilities;
use crate::judgement::{CallOut, Conditions};
use crate::request::Origin;
use crate::step::{Effect, Step, Usage};
use crate::verdict::Verdict;

pub(super) fn is_redirection(concern: &Concern) -> bool {
    matches!(concern.about, About::Path { redirect: true, .. })
}

/// The steps that would be run outside for the sandbox. A step that starts unchecked code is none.
pub(super) fn calling_out(analysis: &Analysis<'_>, concerns: &[Concern]) -> HashSet<usize> {
    // A call-out that cannot work as it stands, or with the variables that it is given, is judged as
    // a line that has to leave the sandbox.
    let sets_variables = |it: &Concern| it.cause == Cause::Environment;
    let mut unchecked = concerns.iter().filter(|it| it.cause.is_opaque());
    let only_sets_variables = concerns.iter().any(sets_variables)
        && unchecked.all(|it| sets_variables(it) || it.cause == Cause::GitHooks);
    if analysis.request.origin != Origin::Agent || only_sets_variables {
        return HashSet::new();
    }
    let steps = analysis.steps.iter().enumerate();
    let mut steps: HashSet<usize> =
        steps.filter(|(_, step)| step.call_out_dir.is_some()).map(|(index, _)| index).collect();
    for concern in concerns {
        // A path that is unknown now is looked up again when the call-out is judged.
        let is_settled_later = matches!(concern.cause, Cause::GitHooks | Cause::Server)
            || matches!(concern.about, About::Path { path: None, .. });
        if concern.cause.is_opaque() && !is_settled_later {
            steps.remove(&concern.step);
        }
    }
    steps
}

/// The call-outs that stand in the line. Each comes with its step's number, and the reasons for which
/// it would ask.
pub(super) fn call_outs(analysis: &Analysis<'_>, concerns: &[Concern]) -> Vec<(usize, CallOut)> {
    let mut call_outs: Vec<(usize, CallOut)> = Vec::new();
    for concern in concerns.iter().filter(|it| it.cause.verdict() == Verdict::Ask) {
        let step = &analysis.steps[concern.step];
        let Some(dir) = &step.call_out_dir else { continue };
        if step.argv.iter().any(Arg::may_be_option) {
            continue;
        }
        let known = call_outs.iter().rposition(|(index, _)| *index == concern.step);
        let at = known.unwrap_or_else(|| {
            let argv = step.argv.iter().map(|arg| arg.literal().map(str::to_owned)).collect();
            call_outs.push((concern.step, CallOut { argv, cwd: dir.into(), answered: Vec::new() }));
            call_outs.len() - 1
        });
        call_outs[at].1.answered.push(concern.text.clone());
    }
    call_outs
}

/// Those of `call_outs` that the line's allow answers. A `pkill` that is meant for the session's jobs
/// has had no card, so it asks if it turns out to mean another process.
pub(super) fn answered(call_outs: Vec<(usize, CallOut)>, concerns: &[Concern]) -> Vec<CallOut> {
    let is_for_jobs = |step| concerns.iter().any(|it| it.step == step && it.cause == Cause::Job);
    let answered = call_outs.into_iter().filter(|(step, _)| !is_for_jobs(*step));
    answered.map(|(_, call_out)| call_out).collect()
}

/// Whether the sandbox can be opened just so far that what `concern` is about works inside.
pub(super) fn can_be_opened(
    analysis: &Analysis<'_>,
    concern: &Concern,
    capabilities: Capabilities,
) -> bool {
    let step = &analysis.steps[concern.step];
    let runs_code = || step.effects.iter().any(|it| matches!(it, Effect::Plain(Cause::Code, _)));
    let names_files =
        || step.effects.iter().any(|it| matches!(it, Effect::Path { usage, .. } if usage.writes()));
    let fetches_from_known_host = || {
        step.argv.first().is_some_and(|program| program.is("curl") || program.is("wget"))
            && step.effects.iter().any(|it| matches!(it, Effect::Host { .. }))
    };
    match (&concern.about, concern.cause) {
        (About::Gate(_) | About::Host { .. }, _) => capabilities.has_gates,
        (About::Path { path: Some(_), writes: false, .. }, Cause::Secret | Cause::Private) => {
            capabilities.hides_secrets
        }
        // Each secret that it meets is a gate.
        (About::Path { path: None, writes: false, .. }, Cause::Secret) => capabilities.holds_calls,
        (About::Path { path: Some(path), redirect: true, .. }, Cause::Outside) => {
            capabilities.hides_secrets && !path.starts_with("/dev/")
        }
        // The write goes to a draft, whose card shows it.
        (About::Path { path: Some(path), redirect: true, .. }, Cause::Configures) => {
            capabilities.holds_calls && gets_draft(analysis, step, path)
        }
        (About::Command, Cause::Destructive) if step.call_out_dir.is_none() => {
            // Each file has a concern of its own. A database's reset reaches the database by a port.
            names_files() || (capabilities.holds_calls && runs_code())
        }
        (About::Command, Cause::Network) => capabilities.has_gates && fetches_from_known_host(),
        _ => false,
    }
}

/// Whether the sandbox lays a draft over `path` when `step` writes to it. It does not in git's own
/// folder, beside an agent's hook wiring, or for a write that goes through a link.
fn gets_draft(analysis: &Analysis<'_>, step: &Step, path: &str) -> bool {
    let Some(rest) = analysis.context.in_workspace(path) else { return false };
    let places = &analysis.fs.places;
    let mut folders = Path::new(path).ancestors().filter(|it| places.configures(it));
    let is_link_to_it = |effect: &Effect| {
        matches!(effect, Effect::Path { target, .. }
            if target.real.as_deref() == Some(path) && target.named != target.real)
    };
    !rest.split('/').any(|name| name == ".git")
        && !folders.any(|folder| places.holds_protected(folder))
        && !step.effects.iter().any(is_link_to_it)
}

/// The paths that the line's allow opens.
pub(super) fn paths(concerns: &[Concern]) -> HashSet<&str> {
    let opened = concerns.iter().filter_map(|concern| match (&concern.about, concern.cause) {
        (About::Path { path, .. }, Cause::Secret | Cause::Private | Cause::Outside) => {
            path.as_deref()
        }
        _ => None,
    });
    opened.collect()
}

/// Adds what is open to a confined line. A call-out opens nothing to the code around it.
pub(super) fn add(analysis: &Analysis<'_>, concerns: &[Concern], conditions: &mut Conditions) {
    let calling_out = calling_out(analysis, concerns);
    let inside = |it: &&Concern| !calling_out.contains(&it.step) || is_redirection(it);
    for concern in concerns.iter().filter(inside) {
        let ports = &analysis.steps[concern.step].ports;
        match (&concern.about, concern.cause) {
            (About::Gate(need), _) => conditions.opens.push(need.clone()),
            (About::Host { host, sends }, _) => {
                let port = |&port| Need::Port { port, listener: String::new() };
                conditions.opens.extend(ports.iter().map(port));
                conditions.opens.push(Need::Host { host: host.clone(), sends: *sends });
            }
            (About::Path { path: Some(path), .. }, Cause::Secret)
                if analysis.context.in_workspace(path).is_some() =>
            {
                conditions.opens.push(Need::SecretFile(path.into()));
            }
            (About::Path { path: Some(path), .. }, Cause::Secret | Cause::Private) => {
                conditions.reads.push(path.into());
            }
            (About::Path { path: Some(path), .. }, Cause::Outside) => {
                conditions.outputs.push(path.into());
            }
            _ => {}
        }
    }
    conditions.opens.dedup();
}

/// The files of the workspace and the temp folders that a call-out is told to read.
pub(super) fn pinned_files(analysis: &Analysis<'_>) -> Vec<(String, String)> {
    let effects = analysis.steps.iter().flat_map(|step: &Step| &step.effects);
    let pinned = effects.filter_map(|effect| {
        let Effect::Path { usage: Usage::Read, target, .. } = effect else { return None };
        let real = target.real.as_ref()?;
        let mut names = target.named.iter().chain([real]);
        let can_change = names.any(|path| analysis.context.is_scratch(path));
        can_change.then(|| (target.written.clone(), real.clone()))
    });
    pinned.collect()
}
