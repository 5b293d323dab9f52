//! Finds the narrowest permission that covers each concern. A concern with none is out of reach of
//! every permission.

use std::path::Path;

use approvald_base::gates::Need;
use approvald_base::places::path::{parent, text};

use super::concern::{About, Concern};
use super::remote::{self, Outcome};
use crate::analysis::Analysis;
use crate::cause::Cause;
use crate::facts::Node;
use crate::permission::Permission;
use crate::programs::network::is_loopback;
use crate::rule::Switch;
use crate::step::{Effect, Step};
use crate::verdict::Risk;

/// How many scripts for other machines are judged for one request.
const MAX_REMOTE_SCRIPTS: usize = 16;

/// Gives each of `concerns` its permission, and adds what is risky on other machines.
pub(super) fn assign(analysis: &Analysis<'_>, concerns: &mut Vec<Concern>) {
    let of_steps = of_steps(analysis, concerns);
    for concern in concerns {
        let of_step = of_steps[concern.step].as_ref();
        concern.permission = match &concern.about {
            About::Path { .. } if is_new_work_tree(analysis, concern, of_step) => of_step.cloned(),
            About::Path { path: Some(path), .. } if concern.cause == Cause::Private => {
                folder(analysis, path)
            }
            // These were settled when their paths were weighed.
            About::Path { .. } | About::Setting(Switch::WorkspaceRedirects) => {
                concern.permission.take()
            }
            About::Host { host, sends } => match analysis.steps[concern.step].ports[..] {
                [] => download(host, *sends),
                [port] if is_loopback(host) => Some(Permission::Port(port)),
                _ => None,
            },
            About::Gate(need) => of_gate(analysis, need),
            About::Tool(tool) => tool.split_once('/').and_then(|(server, _)| named("mcp", server)),
            _ => of_step.filter(|permission| is_about(permission, concern.cause)).cloned(),
        };
        if concern.permission == Some(Permission::Undoable) {
            concern.risk = concern.risk.min(Risk::Medium);
        }
    }
}

fn of_gate(analysis: &Analysis<'_>, need: &Need) -> Option<Permission> {
    match need {
        Need::Packages => Some(Permission::Packages),
        Need::Host { host, sends } => download(host, *sends),
        Need::Tunnel { host, port } => named("tunnel", &format!("{host}:{port}")),
        Need::Port { port, .. } => Some(Permission::Port(*port)),
        Need::SecretFile(path) => {
            analysis.context.in_workspace(text(path)).map(|_| Permission::EnvFiles)
        }
        Need::Variable(name) => named("variable", name),
        Need::Registry(_) | Need::Draft(_) | Need::CallOut(_) => None,
    }
}

fn download(host: &str, sends: bool) -> Option<Permission> {
    named("host", host).filter(|_| !sends && !is_loopback(host))
}

/// The permission `kind:value`, if `value` can be written as one, and holds no wildcard.
fn named(kind: &str, value: &str) -> Option<Permission> {
    format!("{kind}:{value}").parse().ok().filter(|_| !value.contains('*'))
}

/// The folder of the private `path`, unless many programs share that.
fn folder(analysis: &Analysis<'_>, path: &str) -> Option<Permission> {
    let is_dir = analysis.context.facts.node(Path::new(path)) == Node::Directory;
    let folder = if is_dir { path } else { parent(path) };
    let is_narrow = !analysis.fs.places.is_too_wide(Path::new(folder));
    is_narrow.then(|| Permission::Folder(folder.to_owned()))
}

fn is_new_work_tree(analysis: &Analysis<'_>, concern: &Concern, of: Option<&Permission>) -> bool {
    let step = &analysis.steps[concern.step];
    concern.cause == Cause::Outside && of == Some(&Permission::Undoable) && step.adds_work_tree
}

/// Whether `cause` is the kind of thing that `permission` was given for.
fn is_about(permission: &Permission, cause: Cause) -> bool {
    use Cause::{
        Container, Delete, Destructive, History, Network, Process, RemoteLoss, RemoteRead,
    };
    match permission {
        Permission::Undoable => matches!(cause, Delete | Destructive | History),
        Permission::ForgeReads => matches!(cause, Network | RemoteRead),
        Permission::Branches => matches!(cause, Network | RemoteLoss),
        Permission::Port(_) | Permission::Ssh(_) | Permission::SshRead(_) => cause == Network,
        Permission::Reads(_) => matches!(cause, Container | Network | Process),
        _ => false,
    }
}

/// For each step, the permission that covers what its command does.
fn of_steps(analysis: &Analysis<'_>, concerns: &mut Vec<Concern>) -> Vec<Option<Permission>> {
    let mut permissions = Vec::new();
    let mut scripts = 0;
    // For each step: a variable that was set for it may send it elsewhere, or start a program.
    let mut is_steered: Vec<bool> = Vec::new();
    let mut is_exported = false;
    for (index, step) in analysis.steps.iter().enumerate() {
        let sets_variable = has(step, |cause| cause == Cause::Environment);
        let wraps = analysis.steps.get(index + 1).is_some_and(|it| it.parent == Some(index));
        is_exported |= sets_variable && !wraps;
        let is_inherited = step.parent.is_some_and(|parent| is_steered[parent]);
        is_steered.push(is_exported || sets_variable || is_inherited);

        let mut permission = step.permission.clone();
        if let Some(remote) = step.remote.as_ref().filter(|_| scripts < MAX_REMOTE_SCRIPTS) {
            scripts += 1;
            match remote::judge(analysis, remote) {
                Outcome::Covered(covering) => permission = Some(covering),
                Outcome::Risky(why) => {
                    let text = format!("On {}: {why}", remote.host);
                    concerns.push(Concern::new(index, Cause::RemoteLoss, text));
                }
                Outcome::Unknown => {}
            }
        }
        let is_odd =
            has(step, |it| matches!(it, Cause::Code | Cause::InlineCode | Cause::UnknownFlag));
        permissions.push(permission.filter(|_| !is_steered[index] && !is_odd));
    }
    permissions
}

fn has(step: &Step, wanted: impl Fn(Cause) -> bool) -> bool {
    step.effects.iter().any(|effect| matches!(effect, Effect::Plain(cause, _) if wanted(*cause)))
}
