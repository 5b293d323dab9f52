//! `approvalctl undo`.

use std::{
    env,
    path::{Path, PathBuf},
    process::ExitCode,
    time::SystemTime,
};

use anyhow::{Context, Result};
use approvald_base::text::escape;
use approvald_sdk::new_id;
use approvald_undo::{Change, Label, Obstacle, Options, Plan, Record, Step, Store, Tally};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    setup::plan::agrees,
    table::{LongCell, folder, local_time, table},
    ui::{self, Ui},
};

/// The most paths shown under one heading. `--json` has them all.
const MAX_PATHS: usize = 40;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The request's id or code. Default: the last command that changed or deleted files here
    #[arg(conflicts_with = "list")]
    id: Option<String>,
    /// List the commands that can be undone in this project
    #[arg(long)]
    list: bool,
    /// List those of every project
    #[arg(long, requires = "list")]
    all: bool,
    /// Only show what would be restored
    #[arg(long, visible_alias = "preview")]
    dry_run: bool,
    /// Also overwrite later edits. They are saved first
    #[arg(long)]
    force: bool,
    /// Also remove the files that the command created
    #[arg(long)]
    remove_new: bool,
    /// Do not ask before restoring
    #[arg(long, short)]
    yes: bool,
}

pub(crate) fn undo(ui: &Ui, args: &Args) -> Result<ExitCode> {
    let store = Store::in_state_dir(ui.home.state_dir());
    let options = Options { force: args.force, remove_created: args.remove_new };
    if args.list {
        return list(ui, &if args.all { store.records() } else { records_here(&store)? });
    }
    let plan = match &args.id {
        Some(id) => store.plan(store.find(id)?, options)?,
        None => last_plan(&store, options)?,
    };
    let record = &plan.record;
    let can_act = plan.doable().next().is_some();
    if !ui.json {
        let Label { id, command, .. } = &record.label;
        ui::print(format_args!("{id}  {}  {}", local_time(millis(record.at)), escape(command)))?;
        ui::print(preview(&plan.steps, &record.scope.workspace).trim_end())?;
    }
    if args.dry_run || !can_act {
        let verdict =
            if can_act { "Nothing was changed." } else { "There is nothing that can be restored." };
        ui.result(&as_json(record, &plan.steps, None), || verdict.into())?;
        return Ok(if args.dry_run { ExitCode::SUCCESS } else { exit_code(&plan.steps) });
    }
    if !args.yes && !agrees("Go ahead?")? {
        ui.result(&as_json(record, &plan.steps, None), || {
            "Nothing was changed. --yes goes ahead without asking.".into()
        })?;
        return Ok(ExitCode::FAILURE);
    }
    let id = new_id();
    let steps =
        store.undo(&plan, Label::new(&id, "", &format!("undo of: {}", record.label.command)))?;
    ui.result(&as_json(record, &steps, Some(&id)), || {
        let surprises: Vec<Step> = steps
            .iter()
            .filter(|it| it.obstacle.is_some() && !plan.steps.contains(it))
            .cloned()
            .collect();
        let done = steps.iter().filter(|step| step.obstacle.is_none()).count();
        let paths = if done == 1 { "path" } else { "paths" };
        let surprises = preview(&surprises, &record.scope.workspace);
        format!("{surprises}Restored {done} {paths}. `approvalctl undo {id}` takes that back.")
    })?;
    Ok(exit_code(&steps))
}

/// The records of the project around the working directory, newest first.
fn records_here(store: &Store) -> Result<Vec<Record>> {
    // The command may have deleted the directory from under the shell.
    let cwd = env::current_dir().ok().or_else(|| env::var_os("PWD").map(PathBuf::from));
    let cwd = cwd.context("the working directory cannot be found")?;
    let mut records = store.records();
    records.retain(|record| cwd.starts_with(&record.scope.workspace));
    Ok(records)
}

fn last_plan(store: &Store, options: Options) -> Result<Plan> {
    for record in records_here(store)? {
        let only_created = record.tally.is_some_and(|tally| tally.changed + tally.deleted == 0);
        if !only_created || record.is_undo || options.remove_created {
            let plan = store.plan(record, options)?;
            // One whose end is unknown may never have run.
            if plan.record.tally.is_some()
                || plan.steps.iter().any(|it| it.change != Change::Created)
            {
                return Ok(plan);
            }
        }
    }
    anyhow::bail!(
        "no saved command changed or deleted files here; `approvalctl undo --list --all` shows every project"
    )
}

fn list(ui: &Ui, records: &[Record]) -> Result<ExitCode> {
    let effect = |tally: Tally| {
        let counts =
            [(tally.changed, "changed"), (tally.deleted, "deleted"), (tally.created, "new")];
        let counts = counts.iter().filter(|(count, _)| *count > 0);
        counts.map(|(count, what)| format!("{count} {what}")).collect::<Vec<_>>().join(", ")
    };
    let rows = records.iter().map(|record| {
        [
            record.label.id.clone(),
            local_time(millis(record.at)),
            folder(&record.scope.workspace.to_string_lossy()),
            record.tally.map_or("end unknown".into(), effect),
            record.label.command.clone(),
        ]
    });
    ui.result(&records.iter().map(summary).collect::<Vec<_>>(), || {
        table(
            ["ID", "WHEN", "PROJECT", "FILES", "COMMAND"],
            rows,
            "There is nothing to undo.",
            LongCell::Cut,
        )
    })
}

/// The steps, grouped by what becomes of them.
fn preview(steps: &[Step], workspace: &Path) -> String {
    let mut groups: Vec<(String, Vec<String>)> = Vec::new();
    for step in steps {
        let heading = heading(step);
        let at = groups.iter().position(|(it, _)| *it == heading).unwrap_or_else(|| {
            groups.push((heading, Vec::new()));
            groups.len() - 1
        });
        let name = step.path.strip_prefix(workspace).unwrap_or(&step.path).to_string_lossy();
        let name = if name.is_empty() { ".".into() } else { escape(&name) };
        groups[at].1.push(format!("  {name}{}\n", if step.is_folder() { "/" } else { "" }));
    }
    groups.sort_by_key(|(heading, _)| heading.starts_with("Leave"));
    let group = |(heading, mut names): (String, Vec<String>)| {
        if names.len() > MAX_PATHS {
            let rest = names.split_off(MAX_PATHS).len();
            names.push(format!("  and {rest} more\n"));
        }
        format!("{heading}:\n{}", names.concat())
    };
    groups.into_iter().map(group).collect()
}

fn heading(step: &Step) -> String {
    match (&step.obstacle, step.change) {
        (None, Change::Deleted) => "Bring back".into(),
        (None, Change::Changed) => "Revert".into(),
        (None, Change::Created) => "Remove".into(),
        (Some(obstacle), _) => format!("Leave ({})", reason(obstacle)),
    }
}

fn reason(obstacle: &Obstacle) -> String {
    match obstacle {
        Obstacle::EditedSince => "edited since; --force overwrites".into(),
        Obstacle::EndUnknown => {
            "the command's end is unknown, so this may be a later edit; --force overwrites".into()
        }
        Obstacle::New => "new; --remove-new removes".into(),
        Obstacle::NeverSaved(gap) => format!("never saved: {}", gap.reason()),
        Obstacle::Irreplaceable(gap) => {
            format!("what is there now cannot be saved first: {}", gap.reason())
        }
        Obstacle::InTheWay => "its folder is now a file or a link".into(),
        Obstacle::Failed(cause) => format!("failed: {}", escape(cause)),
    }
}

/// Failure, if anything that the command changed or deleted stays so.
fn exit_code(steps: &[Step]) -> ExitCode {
    let is_done = |step: &Step| matches!(step.obstacle, None | Some(Obstacle::New));
    if steps.iter().all(is_done) { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn summary(record: &Record) -> Value {
    let Label { id, code, command } = &record.label;
    json!({
        "id": id, "code": code, "command": command, "files": record.tally,
        "at": Timestamp::from_millisecond(millis(record.at)).unwrap_or_default().to_string(),
        "project": record.scope.workspace.to_string_lossy(),
    })
}

/// `undo_id` names the undo itself, once it has been done.
fn as_json(record: &Record, steps: &[Step], undo_id: Option<&str>) -> Value {
    let step = |step: &Step| {
        let left = step.obstacle.as_ref().map(reason);
        json!({"path": step.path.to_string_lossy(), "change": step.change, "left": left})
    };
    let mut value = summary(record);
    value["paths"] = steps.iter().map(step).collect();
    value["undo_id"] = undo_id.into();
    value
}

fn millis(at: SystemTime) -> i64 {
    Timestamp::try_from(at).unwrap_or_default().as_millisecond()
}
