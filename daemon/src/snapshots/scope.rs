//! What the snapshot of a call takes in.

use std::path::PathBuf;

use approvald_policy::Impact;
use approvald_sandbox::SandboxSpec;
use approvald_undo::{Label, Promise, Scope};

use crate::{call::Call, judge::Judged};

/// The snapshot that a confined command is to get when it starts.
#[derive(Default)]
pub(crate) struct Wanted {
    pub(crate) label: Label,
    pub(crate) scope: Scope,
}

impl Wanted {
    pub(crate) fn for_command(
        call: &Call,
        judged: &Judged,
        code: &str,
        spec: &SandboxSpec,
    ) -> Self {
        let Scope { deleted, written, .. } = named(call, judged, &[]);
        let scope =
            Scope { deleted, written, ..confined(call.command().unwrap_or_default(), spec) };
        Self { label: label(call, code), scope }
    }

    /// For a hook that git starts on behalf of the request `parent`.
    pub(crate) fn for_git_hook(
        hook: &str,
        parent: &str,
        session: &str,
        spec: &SandboxSpec,
    ) -> Self {
        let label = Label::new(&format!("{parent}-hook"), "", hook);
        let label = Label { session: session.into(), parent: parent.into(), ..label };
        Self { label, scope: confined(hook, spec) }
    }
}

pub(super) fn label(call: &Call, code: &str) -> Label {
    let session = call.session.key.id.to_string();
    let parent = call.parent.as_ref().map(|it| it.request_id.clone()).unwrap_or_default();
    Label { session, parent, ..Label::new(&call.request.id, code, &call.input()) }
}

fn confined(line: &str, spec: &SandboxSpec) -> Scope {
    let whole = !spec.workspaces.is_empty();
    Scope {
        work_trees: if whole { spec.workspaces.clone() } else { vec![spec.cwd.clone()] },
        whole,
        confined: true,
        guarded: spec.backend.capabilities.guards_files && spec.has_gates,
        temp_dirs: if spec.opened.private_tmp { Vec::new() } else { spec.temp_dirs.clone() },
        mentions: format!("{line} {}", spec.cwd.display()),
        ..Scope::default()
    }
}

/// The scope of a call that runs outside our sandbox. `None` if it puts nothing at risk.
pub(super) fn unconfined(call: &Call, judged: &Judged, temp_dirs: &[PathBuf]) -> Option<Scope> {
    let snapshot = &judged.judgement.conditions.snapshot;
    let has_workspace = !judged.placement.work_trees.is_empty();
    let scope = Scope {
        whole: has_workspace && (snapshot.whole || runs_in_hosts_sandbox(judged)),
        git: has_workspace && snapshot.git,
        prunes: snapshot.prunes,
        promise: promise(&judged.judgement.impacts),
        ..named(call, judged, temp_dirs)
    };
    let names_any = !scope.deleted.is_empty() || !scope.written.is_empty();
    if scope.whole || scope.git || names_any { Some(scope) } else { None }
}

/// Whether unknown code would run with only its host's sandbox around it, if ours does not start.
pub(super) fn runs_in_hosts_sandbox(judged: &Judged) -> bool {
    let conditions = &judged.judgement.conditions;
    conditions.confined && !conditions.hooks_only
}

fn named(call: &Call, judged: &Judged, temp_dirs: &[PathBuf]) -> Scope {
    let snapshot = &judged.judgement.conditions.snapshot;
    let mut work_trees = judged.placement.work_trees.clone();
    // A file tool can reach any work tree of the repository, and the record is listed in each.
    for path in snapshot.deleted.iter().chain(&snapshot.written) {
        let around = judged.workspace.roots.iter().filter(|root| path.starts_with(root)).max();
        work_trees.extend(around.filter(|root| !work_trees.contains(root)).cloned());
    }
    // With no workspace, the record is listed where the command ran.
    if work_trees.is_empty() {
        work_trees.push(call.request.cwd.clone().into());
    }
    Scope {
        work_trees,
        deleted: snapshot.deleted.clone(),
        written: snapshot.written.clone(),
        temp_dirs: temp_dirs.to_vec(),
        ..Scope::default()
    }
}

/// What a card speaks of besides the paths that the call names.
fn promise(impacts: &[Impact]) -> Promise {
    if impacts.iter().any(|impact| matches!(impact, Impact::Clean { .. })) {
        Promise::Everything
    } else if impacts.iter().any(|impact| matches!(impact, Impact::DiscardChanges { .. })) {
        Promise::Tracked
    } else {
        Promise::Nothing
    }
}
