//! What `undo` prints for a person.

use std::{collections::HashSet, path::Path, time::SystemTime};

use anyhow::Result;
use approvald_base::{
    figures::{count, figure},
    text::escape,
};
use approvald_undo::{Change, Gap, Item, Obstacle, Plan, Record, Step, Tally, Texts};
use jiff::Timestamp;
use similar::TextDiff;

use crate::table::{LongCell, folder, local_time, table};

/// The most lines shown under one heading. `--json` has them all.
const MAX_LINES: usize = 40;

pub(super) fn list(records: &[Record]) -> String {
    let rows = records.iter().map(|record| {
        let effect = match record.tally {
            Some(tally) => effect(tally),
            None if record.is_tentative => "may not have run".into(),
            None => "end unknown".into(),
        };
        [
            record.label.id.clone(),
            local_time(millis(record.at)),
            folder(&record.workspace().to_string_lossy()),
            record.label.session.chars().take(8).collect(),
            effect,
            record.label.command.clone(),
        ]
    });
    let headings = ["ID", "WHEN", "PROJECT", "SESSION", "FILES", "COMMAND"];
    table(headings, rows, "There is nothing to undo.", LongCell::Cut)
}

fn effect(Tally { changed, deleted, created, git }: Tally) -> String {
    let counts = [(changed, "changed"), (deleted, "deleted"), (created, "new"), (git, "in git")];
    let counts = counts.iter().filter(|(number, _)| *number > 0);
    let words: Vec<_> =
        counts.map(|(number, what)| format!("{} {what}", figure(*number, false))).collect();
    words.join(", ")
}

/// The commands, and what undoing them would do.
pub(super) fn of_plan(plan: &Plan, with_diff: bool) -> Result<String> {
    let command = |Record { label, at, .. }: &Record| {
        format!("{}  {}  {}\n", label.id, local_time(millis(*at)), escape(&label.command))
    };
    let commands = shortened(plan.records.iter().map(command).collect(), "");
    let diff = if with_diff { diff(plan)? } else { String::new() };
    Ok(commands + &groups(plan.steps.iter(), workspace(plan)) + &diff)
}

/// What was done, and what went other than the plan said.
pub(super) fn of_outcome(plan: &Plan, steps: &[Step], undo_id: &str) -> String {
    let foreseen: HashSet<_> =
        plan.steps.iter().filter(|it| it.obstacle.is_some()).map(|it| &it.item).collect();
    let surprises = steps.iter().filter(|it| it.obstacle.is_some() && !foreseen.contains(&it.item));
    let surprises = groups(surprises, workspace(plan));
    let done = steps.iter().filter(|step| step.obstacle.is_none());
    let (paths, git): (Vec<_>, Vec<_>) =
        done.partition(|it| matches!(it.item, Item::File(_) | Item::Folder(_)));
    let what = match (paths.len(), git.len()) {
        (0, 0) => return format!("{surprises}Nothing was restored."),
        (paths, 0) => count(paths, "path", false),
        (0, git) => format!("{} in git", count(git, "item", false)),
        (paths, git) => {
            format!("{} and {} in git", count(paths, "path", false), count(git, "item", false))
        }
    };
    format!("{surprises}Restored {what}. `approvalctl undo {undo_id}` takes that back.")
}

/// What would change in each file, as a unified diff from the present. It shows no secret.
pub(super) fn diff(plan: &Plan) -> Result<String> {
    let mut text = String::new();
    for step in plan.doable() {
        let name = name(&step.item, workspace(plan));
        match plan.texts(step)? {
            None => {}
            Some(Texts::Secret) => {
                text += &format!("\n{name} is a secret file, and is not shown.\n")
            }
            Some(Texts::Binary) => {
                text += &format!("\n{name} is binary or large, and is not shown.\n")
            }
            Some(Texts::Lines { now, restored }) if now == restored => {}
            Some(Texts::Lines { now, restored }) => {
                text += &format!("\n--- {name} (now)\n+++ {name} (after undo)\n");
                let hunks = TextDiff::from_lines(&now, &restored).unified_diff().to_string();
                for line in approvald_redact::mask(&hunks).lines() {
                    let fields: Vec<_> = line.split('\t').map(escape).collect();
                    text += &(fields.join("\t") + "\n");
                }
            }
        }
    }
    Ok(text)
}

fn workspace(plan: &Plan) -> &Path {
    plan.records.last().map_or(Path::new("/"), Record::workspace)
}

/// The steps, grouped by what becomes of them. What stays as it is comes last.
fn groups<'a>(steps: impl Iterator<Item = &'a Step>, workspace: &Path) -> String {
    let mut steps: Vec<&Step> = steps.collect();
    // Stable, so that paths keep their order. Refs go before the index, which can be long.
    steps.sort_by_key(|step| (step.obstacle.is_some(), matches!(step.item, Item::Staged(_))));
    let mut groups: Vec<(String, Vec<String>)> = Vec::new();
    for step in steps {
        let heading = heading(step);
        let line = format!("  {}\n", name(&step.item, workspace));
        match groups.iter_mut().find(|(it, _)| *it == heading) {
            Some((_, lines)) => lines.push(line),
            None => groups.push((heading, vec![line])),
        }
    }
    groups
        .into_iter()
        .map(|(heading, lines)| format!("{heading}:\n{}", shortened(lines, "  ")))
        .collect()
}

fn shortened(mut lines: Vec<String>, indent: &str) -> String {
    if lines.len() > MAX_LINES {
        let rest = lines.split_off(MAX_LINES).len();
        lines.push(format!("{indent}and {} more\n", figure(rest, false)));
    }
    lines.concat()
}

fn name(item: &Item, workspace: &Path) -> String {
    let relative = |path: &Path| match path.strip_prefix(workspace) {
        Ok(rest) if rest.as_os_str().is_empty() => ".".into(),
        rest => rest.unwrap_or(path).to_string_lossy().into_owned(),
    };
    let name = match item {
        Item::File(path) => relative(path),
        Item::Folder(path) => relative(path) + "/",
        Item::Staged(path) => format!("{} in the index", relative(path)),
        Item::Branch(name) => format!("branch {name}"),
        Item::Tag(name) => format!("tag {name}"),
        Item::Head(name) => format!("HEAD, to {name}"),
        Item::Stash(message) => format!("stash \"{message}\""),
    };
    escape(&name).into()
}

fn heading(step: &Step) -> String {
    let is_git = !matches!(step.item, Item::File(_) | Item::Folder(_));
    match (&step.obstacle, step.change) {
        (Some(obstacle @ Obstacle::NeverSaved(_)), _) => {
            format!("Cannot bring back ({})", reason(obstacle))
        }
        (Some(obstacle @ Obstacle::EditedBetween), _) => {
            format!("Keep earlier edits ({})", reason(obstacle))
        }
        (Some(obstacle), _) => format!("Leave ({})", reason(obstacle)),
        (None, Change::Created) if !matches!(step.item, Item::Staged(_)) => "Remove".into(),
        (None, _) if is_git => "Put back in git".into(),
        (None, Change::Deleted) => "Bring back".into(),
        (None, _) => "Revert".into(),
    }
}

pub(super) fn reason(obstacle: &Obstacle) -> String {
    match obstacle {
        Obstacle::EditedSince => "edited since; --force overwrites".into(),
        Obstacle::EditedBetween => {
            "somebody else edited it in between; --force goes back further".into()
        }
        Obstacle::EndUnknown => {
            "the command's end is unknown, so this may be a later edit; --force overwrites".into()
        }
        Obstacle::WhileWaiting => {
            "probably changed while the agent's prompt waited; --force overwrites".into()
        }
        Obstacle::OtherCommand(id) => {
            format!("changed by command {id}, which ran meanwhile; --force overwrites")
        }
        Obstacle::FromOutside => {
            "changed meanwhile from outside the sandbox; --force overwrites".into()
        }
        Obstacle::New => "new; --remove-new removes".into(),
        Obstacle::InUse { program, pid } => {
            format!(
                "{} (process {pid}) has it open; stop that first, or use --force",
                escape(program)
            )
        }
        Obstacle::NeverSaved(Gap::Derived) => {
            "build output or a dependency; build or install again".into()
        }
        Obstacle::NeverSaved(gap) => format!("never saved: {}", gap.reason()),
        Obstacle::Irreplaceable(gap) => {
            format!("what is there now cannot be saved first: {}", gap.reason())
        }
        Obstacle::InTheWay => "its folder is now a file or a link".into(),
        Obstacle::Failed(cause) => format!("failed: {}", escape(cause)),
    }
}

pub(super) fn millis(at: SystemTime) -> i64 {
    Timestamp::try_from(at).unwrap_or_default().as_millisecond()
}
