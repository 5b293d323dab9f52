//! What has to be saved for undo before a call runs.

use std::path::{Path, PathBuf};

use approvald_base::places::path::text;

use crate::{
    analysis::Analysis,
    cause::Cause,
    context::Context,
    impact::Impact,
    judgement::Snapshot,
    step::{Effect, Step, Target, Usage},
};

/// The commands of git that delete objects.
const PRUNING: &[&str] = &["filter-branch", "filter-repo", "gc", "maintenance", "prune", "repack"];

pub(super) fn snapshot(analysis: &Analysis<'_>) -> Snapshot {
    let mut snapshot = Snapshot::default();
    let steps = analysis.steps.iter().filter(|step| !step.deferred);
    for effect in steps.flat_map(|step| &step.effects) {
        match effect {
            Effect::ChangesWorkTree => snapshot.whole = true,
            Effect::Plain(Cause::GitHooks | Cause::Listing, _) => {}
            Effect::Plain(
                Cause::GitWrite | Cause::History | Cause::Delete | Cause::Destructive,
                _,
            ) => {
                snapshot.git = true;
            }
            Effect::Plain(cause, _) => snapshot.whole |= cause.is_opaque() && analysis.is_shell(),
            Effect::Impact(Impact::Delete { paths, .. }) => {
                let saved = paths.iter().filter(|path| is_saved(analysis.context, text(path)));
                snapshot.deleted.extend(saved.cloned());
            }
            Effect::Path { usage, target, .. } if usage.writes() => {
                add_path(&mut snapshot, analysis, *usage, target);
            }
            _ => {}
        }
    }
    snapshot.prunes = analysis.steps.iter().any(prunes_git);
    snapshot.git |= snapshot.whole;
    for paths in [&mut snapshot.deleted, &mut snapshot.written] {
        paths.sort_unstable();
        paths.dedup();
    }
    snapshot
}

fn prunes_git(step: &Step) -> bool {
    let argv = if step.plain_argv.is_empty() { &step.argv } else { &step.plain_argv };
    let [program, verb, ..] = &argv[..] else { return false };
    Path::new(&program.text).ends_with("git") && PRUNING.contains(&verb.text.as_str())
}

fn add_path(snapshot: &mut Snapshot, analysis: &Analysis<'_>, usage: Usage, target: &Target) {
    // `mkdir -p` or `touch` on what is there takes nothing away.
    if usage == Usage::Create && target.exists {
        return;
    }
    let Some(real) = target.real.as_deref() else {
        snapshot.whole |= target.exists;
        return;
    };
    let holds_workspace = holds_workspace(analysis.context, Path::new(real));
    if !is_saved(analysis.context, real) {
        snapshot.whole |= holds_workspace;
        return;
    }
    match usage {
        Usage::Delete | Usage::DeleteTree | Usage::MoveAway => {
            snapshot.deleted.push(PathBuf::from(real))
        }
        // What is written into the workspace's own folder is no reason to copy all of it.
        _ if holds_workspace => snapshot.whole = true,
        _ => snapshot.written.push(PathBuf::from(real)),
    }
}

/// Whether a snapshot can hold the resolved `path`: it lies in the workspace or in a temp directory.
pub(super) fn is_saved(context: &Context<'_>, real: &str) -> bool {
    let path = Path::new(real);
    // A home or a workspace may lie in a temp directory.
    let is_temp = context.machine.temp_dirs.iter().any(|dir| {
        let home = &context.machine.home;
        let is_home = home.starts_with(path) || (path.starts_with(home) && !dir.starts_with(home));
        path.starts_with(dir) && path != dir && !is_home && !holds_workspace(context, path)
    });
    is_temp || context.in_workspace(real).is_some()
}

fn holds_workspace(context: &Context<'_>, path: &Path) -> bool {
    context.workspace.root().is_some_and(|root| root.starts_with(path))
}
