//! Decides what an undo does with git's index and refs, and does it.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use approvald_git::Layout;

use super::{
    history::Traced,
    step::{Action, Change, Item, Obstacle, Options, Step},
};
use crate::{
    error::Error,
    git::{
        pins,
        state::{Difference, Git, Key},
    },
    scope::Settings,
};

/// How much of a commit's id is shown.
const SHORT_ID_CHARS: usize = 12;

pub(super) fn steps(
    changes: &[(PathBuf, Traced<Difference>)],
    options: &Options,
    settings: &Settings,
) -> Result<Vec<Step>, Error> {
    let mut steps = Vec::new();
    for work_tree in changes.iter().map(|(tree, _)| tree).collect::<BTreeSet<_>>() {
        let changes =
            changes.iter().filter(|(tree, _)| tree == work_tree).map(|(_, traced)| traced);
        let is_picked = |traced: &&Traced<Difference>| {
            let picks = |picked: &PathBuf| {
                item(work_tree, &traced.change).path().is_some_and(|it| it.starts_with(picked))
            };
            options.paths.is_empty() || options.paths.iter().any(picks)
        };
        let changes: Vec<_> = changes.filter(is_picked).collect();
        if changes.is_empty() {
            continue;
        }
        let state = Git::open(work_tree, settings)?.map(|git| git.state()).transpose()?;
        let present = state.unwrap_or_default().values(changes.iter().map(|it| &it.change.key));
        for (traced, now) in changes.into_iter().zip(present) {
            let Difference { key, before, after } = traced.change.clone();
            let item = item(work_tree, &traced.change);
            let change = Change::between(&before, &after);
            let step = |obstacle, action| Step {
                item: item.clone(),
                change,
                obstacle,
                action,
                record: traced.record,
            };
            if now != before {
                // Taking a path out of the index leaves its file, and belongs with moving a branch.
                let is_new = before.is_none() && !matches!(key, Key::Staged(_));
                let obstacle = match &traced.doubt {
                    _ if is_new && !options.remove_created => Some(Obstacle::New),
                    _ if options.force => None,
                    Some(Obstacle::EndUnknown)
                        if now.is_none() && !matches!(key, Key::Staged(_)) =>
                    {
                        None
                    }
                    Some(doubt) => Some(doubt.clone()),
                    None => Some(Obstacle::EditedSince).filter(|_| now != after),
                };
                let difference = Difference { key, before, after: now };
                steps
                    .push(step(obstacle, Action::Git { work_tree: work_tree.clone(), difference }));
            }
            if traced.was_interrupted {
                steps.push(step(Some(Obstacle::EditedBetween), Action::None));
            }
        }
    }
    Ok(steps)
}

fn item(work_tree: &Path, difference: &Difference) -> Item {
    let value = difference.before.as_ref().or(difference.after.as_ref());
    let value = value.map(|it| it.to_string_lossy()).unwrap_or_default();
    match &difference.key {
        Key::Staged(path) => Item::Staged(work_tree.join(path)),
        Key::Stash(_) => Item::Stash(value.into()),
        Key::Head => match value.strip_prefix("refs/heads/") {
            Some(branch) => Item::Head(branch.into()),
            None => Item::Head(value.chars().take(SHORT_ID_CHARS).collect()),
        },
        Key::Ref(name) => {
            let name = name.to_string_lossy();
            match name.strip_prefix("refs/tags/") {
                Some(tag) => Item::Tag(tag.into()),
                None => Item::Branch(name.strip_prefix("refs/heads/").unwrap_or(&name).into()),
            }
        }
    }
}

/// Carries out the doable steps that concern git. `project_dirs` hold the pins of its objects.
pub(super) fn put_back(steps: &mut [Step], project_dirs: &[&Path], settings: &Settings) {
    for step in steps.iter_mut().filter(|step| step.obstacle.is_none()) {
        // Only the index and the `HEAD` of a work tree may have named some objects.
        if let Some(objects_dir) = objects_of_returned_work_tree(step) {
            let outcome = put_back_objects(&objects_dir, project_dirs);
            step.obstacle = outcome.err().map(|error| Obstacle::Failed(error.to_string()));
        }
    }
    let work_trees: BTreeSet<PathBuf> =
        steps.iter().filter_map(|it| Some(doable(it)?.0.into())).collect();
    for work_tree in &work_trees {
        let is_here = |step: &&mut Step| doable(step).is_some_and(|(tree, _)| tree == work_tree);
        let mut steps: Vec<&mut Step> = steps.iter_mut().filter(is_here).collect();
        let differences: Vec<Difference> =
            steps.iter().filter_map(|it| Some(doable(it)?.1.clone())).collect();
        let outcomes = match open_with_objects(work_tree, &differences, project_dirs, settings) {
            Ok(git) => apply(&git, &differences),
            Err(error) => vec![Err(error.to_string()); differences.len()],
        };
        for (step, outcome) in steps.iter_mut().zip(outcomes) {
            step.obstacle = outcome.err().map(Obstacle::Failed);
        }
    }
}

/// The folder of objects, if `step` has brought back git's own folder for a linked work tree.
fn objects_of_returned_work_tree(step: &Step) -> Option<PathBuf> {
    let Action::Path { change, now: None } = &step.action else { return None };
    let list = Path::new(&change.path).parent()?;
    let common_dir = list.parent().filter(|_| change.is_git_file && list.ends_with("worktrees"))?;
    Some(common_dir.join("objects"))
}

fn put_back_objects(objects_dir: &Path, project_dirs: &[&Path]) -> Result<(), Error> {
    let from = |dir: &&Path| pins::put_back(&pins::dir_for(dir, objects_dir), objects_dir);
    project_dirs.iter().try_for_each(from)
}

fn doable(step: &Step) -> Option<(&Path, &Difference)> {
    match &step.action {
        Action::Git { work_tree, difference } if step.obstacle.is_none() => {
            Some((work_tree, difference))
        }
        _ => None,
    }
}

/// Opens the repository, and sees to it that it has the objects that `differences` go back to.
fn open_with_objects(
    work_tree: &Path,
    differences: &[Difference],
    project_dirs: &[&Path],
    settings: &Settings,
) -> Result<Git, Error> {
    let failure =
        |message: &str| Error::Git { work_tree: work_tree.into(), message: message.into() };
    if Layout::at(work_tree).is_none_or(|layout| !layout.is_valid()) {
        Git::recreate(work_tree)?;
    }
    let opened = Git::open(work_tree, settings)?.zip(Layout::at(work_tree));
    let (git, layout) = opened.ok_or_else(|| failure("it is no repository any more"))?;
    let needed = || differences.iter().filter_map(|it| Some((&it.key, it.before.as_deref()?)));
    if git.has_objects(needed()) {
        return Ok(git);
    }
    put_back_objects(&layout.common_dir.join("objects"), project_dirs)?;
    if git.has_objects(needed()) {
        Ok(git)
    } else {
        Err(failure("it has dropped objects that are needed"))
    }
}

/// How each difference went.
fn apply(git: &Git, differences: &[Difference]) -> Vec<Result<(), String>> {
    let staged = differences.iter().filter_map(|it| match &it.key {
        Key::Staged(path) => Some((path.as_os_str(), it.before.as_deref())),
        _ => None,
    });
    let staged: Vec<_> = staged.collect();
    let index = if staged.is_empty() { Ok(()) } else { git.set_staged(staged.into_iter()) };
    let index = index.map_err(|error| error.to_string());
    let apply_one = |Difference { key, before, after }: &Difference| match key {
        Key::Staged(_) => index.clone(),
        _ => git.set(key, before.as_deref(), after.as_deref()).map_err(|error| error.to_string()),
    };
    differences.iter().map(apply_one).collect()
}
