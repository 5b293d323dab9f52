//! Weighs effects as mode `auto` does. This is the one path policy.

use approvald_base::gates::Need;
use approvald_base::places::path::file_name;
use approvald_base::places::{Device, Reading};

use super::at_risk::is_saved;
use super::concern::{About, Concern};
use crate::analysis::Analysis;
use crate::arg::{HOLE, cite};
use crate::cause::Cause;
use crate::context::Context;
use crate::permission::Permission;
use crate::step::{Effect, Target, Usage};
use crate::verdict::Risk;
use crate::zone::Zone;

pub(crate) fn concerns(analysis: &Analysis<'_>) -> Vec<Concern> {
    let mut concerns = Vec::new();
    for (index, step) in analysis.steps.iter().enumerate() {
        for effect in &step.effects {
            match effect {
                Effect::Plain(cause, text) => {
                    let permission = (*cause == Cause::Redirect).then_some(Permission::Undoable);
                    concerns
                        .push(Concern { permission, ..Concern::new(index, *cause, text.clone()) })
                }
                Effect::Path { usage, target, redirect } => {
                    path(analysis, index, *usage, target, *redirect, &mut concerns);
                }
                Effect::MeetsSecret(text) => {
                    // Like a secret that is named, it is out of reach of a rule for the program.
                    let about = About::Path { path: None, writes: false, redirect: false };
                    concerns.push(Concern {
                        about,
                        ..Concern::new(index, Cause::Secret, text.clone())
                    });
                }
                Effect::Host { host, sends } => {
                    let text = format!(
                        "It {} {}.",
                        if *sends { "sends data to" } else { "contacts" },
                        cite(host)
                    );
                    let about = About::Host { host: host.clone(), sends: *sends };
                    concerns.push(Concern { about, ..Concern::new(index, Cause::Network, text) });
                }
                Effect::Needs(need) => concerns.push(gate(index, need)),
                Effect::Tool(name) => {
                    let text =
                        format!("It calls the tool {}, which approvald cannot check.", cite(name));
                    concerns.push(Concern {
                        about: About::Tool(name.clone()),
                        ..Concern::new(index, Cause::Tool, text)
                    });
                }
                Effect::ChangesWorkTree | Effect::Impact(_) => {}
            }
        }
    }
    concerns
}

fn gate(step: usize, need: &Need) -> Concern {
    let cause = match need {
        Need::Packages | Need::Host { .. } | Need::Tunnel { .. } => Cause::Network,
        // The card for packages has been answered by then.
        Need::Registry(_) => Cause::Answered,
        Need::Port { .. } => Cause::Port,
        Need::SecretFile(_) | Need::Variable(_) => Cause::SecretGate,
        Need::Draft(_) => Cause::Configures,
        Need::CallOut(_) => Cause::CallOut,
    };
    let concern = Concern::new(step, cause, format!("It wants {}.", need.describe()));
    Concern { about: About::Gate(need.clone()), ..concern }
}

fn path(
    analysis: &Analysis<'_>,
    step: usize,
    usage: Usage,
    target: &Target,
    redirect: bool,
    concerns: &mut Vec<Concern>,
) {
    let context = analysis.context;
    let weighed = if usage.writes() {
        write(context, usage, target, analysis.is_shell())
    } else {
        read(context, usage, target)
    };
    let Some((cause, risk, predicate)) = weighed else { return };
    let name = match (&target.real, &target.named) {
        (Some(real), Some(named)) if real != named => {
            format!("{}, which leads to {},", cite(&target.written), cite(real))
        }
        _ => cite(&target.written),
    };
    let text = format!("{name} {predicate}.");
    let permission =
        (usage.writes() && is_undoable(analysis, target, cause)).then_some(Permission::Undoable);
    if redirect
        && cause == Cause::Edit
        && !matches!(target.real.as_deref(), Some("/dev/stderr" | "/dev/stdout"))
    {
        let text = format!("It redirects output to {}.", cite(&target.written));
        let permission = permission.clone();
        concerns.push(Concern { permission, ..Concern::new(step, Cause::Redirect, text) });
    }
    let scratch = target
        .real
        .as_deref()
        .is_some_and(|it| matches!(context.zone(it), Zone::Workspace | Zone::Temp));
    let about = About::Path { path: target.real.clone(), writes: usage.writes(), redirect };
    let concern = Concern::new(step, cause, text);
    // After a checkout in the same line, a path in the workspace may have become a link. Confined,
    // that is safe wherever it leads.
    let is_named_inside = target.real.is_none()
        && !target.written.contains(HOLE)
        && target.named.as_deref().is_some_and(|it| context.zone(it) == Zone::Workspace);
    let fits_sandbox = concern.fits_sandbox
        || (cause == Cause::Outside && is_named_inside)
        || (cause == Cause::Destructive && scratch && target.reading != Reading::Secret);
    concerns.push(Concern {
        risk: risk.max(concern.risk),
        about,
        permission,
        fits_sandbox,
        ..concern
    });
}

/// Whether undo takes back a write to `target`, which is weighed as `cause`.
fn is_undoable(analysis: &Analysis<'_>, target: &Target, cause: Cause) -> bool {
    let context = analysis.context;
    let Some(path) = target.real.as_deref() else { return false };
    let keeps_nothing = cause == Cause::Edit && matches!(context.zone(path), Zone::Device(_));
    let is_plain = matches!(cause, Cause::Edit | Cause::Delete | Cause::Destructive)
        && target.reading != Reading::Secret
        && !target.holds_guarded
        && context.in_workspace(path) != Some("");
    keeps_nothing || (is_plain && is_saved(context, path))
}

type Weight = (Cause, Risk, &'static str);

fn read(context: &Context<'_>, usage: Usage, target: &Target) -> Option<Weight> {
    let paths = || target.real.iter().chain(&target.named);
    let is_guarded =
        |path: &String| context.zone(path) == Zone::Own && file_name(path) != "approvalctl";
    let is_descriptor = |path: &String| path.starts_with("/dev/fd/") && path != "/dev/fd/63";
    match (usage, target.reading) {
        (Usage::List, _) => None,
        (Usage::Mention, _) if paths().any(is_guarded) => Some((
            Cause::Tampers,
            Risk::High,
            "belongs to approvald, or ties an agent to it, and this code could change it",
        )),
        (Usage::Mention, Reading::Secret)
            if target.exists && target.real.as_ref().is_some_and(|it| !context.is_opened(it)) =>
        {
            Some((Cause::Secret, Risk::High, "holds secrets, which the sandbox hides"))
        }
        (Usage::Mention, _) => None,
        (_, Reading::Secret) => Some((Cause::Secret, Risk::High, "holds secrets")),
        (_, Reading::Private) => Some((
            Cause::Private,
            Risk::Medium,
            "is private: it is part of no project or toolchain",
        )),
        (_, Reading::Free) if !target.real.iter().any(is_descriptor) => None,
        (_, Reading::Free | Reading::Unknown) => Some((
            Cause::MaySeeSecret,
            Risk::Low,
            "cannot be looked at in advance, and could be a secret",
        )),
    }
}

fn write(context: &Context<'_>, usage: Usage, target: &Target, by_shell: bool) -> Option<Weight> {
    let tree = matches!(usage, Usage::DeleteTree | Usage::MoveAway);
    let deletes = matches!(usage, Usage::Delete | Usage::DeleteTree);
    let paths = || target.real.iter().chain(&target.named).map(String::as_str);
    let named_zone = target.named.as_deref().map(|path| context.zone(path));
    let zone = target.real.as_deref().map(|path| context.zone(path));
    let in_zone = |wanted| zone == Some(wanted) || named_zone == Some(wanted);
    let is_root = |path: &str| {
        context.in_workspace(path) == Some("")
            || context.machine.temp_dirs.iter().any(|it| it.as_os_str() == path)
    };
    Some(match zone {
        _ if tree && paths().any(|path| context.is_vital(path)) => {
            (Cause::Irrecoverable, Risk::High, "holds the home or the system, and would be lost")
        }
        _ if in_zone(Zone::Device(Device::Disk)) => {
            (Cause::Irrecoverable, Risk::High, "is a disk or a kernel switch")
        }
        _ if in_zone(Zone::Own) || (tree && paths().any(|path| context.holds_own(path))) => {
            (Cause::Tampers, Risk::High, "belongs to approvald, or ties an agent to it")
        }
        Some(Zone::Device(Device::Sink)) if !deletes && !tree => {
            (Cause::Edit, Risk::Low, "keeps nothing")
        }
        _ if target.is_own_note => {
            (Cause::Bookkeeping, Risk::Low, "is one of the agent's own plans or notes")
        }
        Some(Zone::Device(Device::Terminal)) => (Cause::Typing, Risk::High, "is another terminal"),
        _ if in_zone(Zone::Config) => {
            (Cause::Configures, Risk::High, "configures programs, and would change")
        }
        None if deletes => {
            (Cause::Destructive, Risk::High, "would be deleted, and cannot be resolved in advance")
        }
        None => {
            (Cause::Outside, Risk::Medium, "would be written, and cannot be resolved in advance")
        }
        _ if (target.exists || deletes) && target.reading == Reading::Secret => {
            (Cause::Destructive, Risk::High, "holds secrets, and would be changed or deleted")
        }
        _ if usage == Usage::DeleteTree => {
            (Cause::Destructive, Risk::High, "would be deleted, with all that it holds")
        }
        _ if tree && paths().any(is_root) => {
            (Cause::Destructive, Risk::High, "would be moved away whole")
        }
        Some(Zone::Workspace) if deletes && by_shell => {
            (Cause::Delete, Risk::Medium, "would be deleted")
        }
        Some(Zone::Workspace) => (Cause::Edit, Risk::Low, "is changed in the workspace"),
        Some(Zone::Temp) => (Cause::Edit, Risk::Low, "is changed in the temp directory"),
        _ if deletes => {
            (Cause::Outside, Risk::High, "would be deleted, and lies outside the workspace")
        }
        _ => (Cause::Outside, Risk::Medium, "would be written, and lies outside the workspace"),
    })
}
