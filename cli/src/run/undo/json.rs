//! What `undo --json` prints.

use anyhow::Result;
use approvald_undo::{Item, Label, Plan, Record, Step};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::preview;

pub(super) fn of_record(record: &Record) -> Value {
    let Label { id, code, command, session, .. } = &record.label;
    let at = Timestamp::from_millisecond(preview::millis(record.at)).unwrap_or_default();
    json!({
        "id": id,
        "code": code,
        "command": command,
        "session": session,
        "at": at.to_string(),
        "project": record.workspace().to_string_lossy(),
        "files": record.tally,
        "ran": !record.is_tentative,
    })
}

pub(super) fn of_plan(plan: &Plan, with_diff: bool) -> Result<Value> {
    let mut value = of_outcome(plan, &plan.steps, None);
    if with_diff {
        value["diff"] = preview::diff(plan)?.into();
    }
    Ok(value)
}

/// The top level tells of the last command. `undo_id` names the undo itself, once it has been done.
pub(super) fn of_outcome(plan: &Plan, steps: &[Step], undo_id: Option<&str>) -> Value {
    let mut paths = Vec::new();
    let mut git = Vec::new();
    for step in steps {
        let mut value = json!({
            "change": step.change,
            "left": step.obstacle.as_ref().map(preview::reason),
        });
        let (kind, name) = match &step.item {
            Item::File(path) | Item::Folder(path) => {
                value["path"] = path.to_string_lossy().into();
                paths.push(value);
                continue;
            }
            Item::Staged(path) => ("staged", path.to_string_lossy()),
            Item::Branch(name) => ("branch", name.into()),
            Item::Tag(name) => ("tag", name.into()),
            Item::Head(name) => ("head", name.into()),
            Item::Stash(message) => ("stash", message.into()),
        };
        value["kind"] = kind.into();
        value["name"] = name.into();
        git.push(value);
    }
    let mut value = plan.records.last().map(of_record).unwrap_or_default();
    value["commands"] = plan.records.iter().map(of_record).collect();
    value["paths"] = paths.into();
    value["git"] = git.into();
    value["undo_id"] = undo_id.into();
    value
}
