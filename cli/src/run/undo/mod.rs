//! `approvalctl undo`. It works on the store directly, so it needs no daemon.

mod choice;
mod json;
mod preview;

use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;
use approvald_base::figures::count;
use approvald_sdk::new_id;
use approvald_undo::{Gap, Label, Obstacle, Options, Plan, Step, Store};

use self::choice::Here;
use crate::{
    setup::plan::agrees,
    ui::{self, Ui},
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The request's id or code. Default: the last command that changed or deleted something here
    #[arg(conflicts_with_all = ["list", "session"])]
    id: Option<String>,
    /// Take back every command of this session
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// List the commands that can be undone in this project
    #[arg(long)]
    list: bool,
    /// List those of every project, and those that may never have run
    #[arg(long, requires = "list")]
    all: bool,
    /// Only show what would be restored
    #[arg(long, visible_alias = "preview")]
    dry_run: bool,
    /// Only show what would be restored, line by line
    #[arg(long, conflicts_with = "list")]
    diff: bool,
    /// Also overwrite later edits, and files that are in use. They are saved first
    #[arg(long)]
    force: bool,
    /// Also remove the files, branches, tags and stashes that the command created
    #[arg(long)]
    remove_new: bool,
    /// Do not ask before restoring
    #[arg(long, short)]
    yes: bool,
    /// Restore only these files and folders
    #[arg(last = true, value_name = "PATH", conflicts_with = "list")]
    paths: Vec<PathBuf>,
}

pub(crate) fn undo(ui: &Ui, args: &Args) -> Result<ExitCode> {
    let store = Store::new(ui.home.state_dir(), &ui.home.user_home()?);
    let here = Here::find()?;
    if args.list {
        return list(ui, &store, &here, args);
    }
    let paths = args.paths.iter().map(|path| here.resolve(path)).collect();
    let options = Options { force: args.force, remove_created: args.remove_new, paths };
    let plan = match (&args.id, &args.session) {
        (Some(id), _) => store.plan(vec![store.find(id)?], options)?,
        (None, Some(session)) => store.plan(store.session(session)?, options)?,
        (None, None) => here.last_plan(&store, &options)?,
    };
    if !ui.json {
        ui::print(preview::of_plan(&plan, args.diff)?.trim_end())?;
    }
    let unchanged = |message: &str| ui.result(&json::of_plan(&plan, args.diff)?, || message.into());
    if plan.doable().next().is_none() {
        let is_done = plan.steps.is_empty();
        unchanged(if is_done {
            "It is all as it was before."
        } else {
            "Nothing can be restored."
        })?;
        return Ok(if args.dry_run || args.diff {
            ExitCode::SUCCESS
        } else {
            exit_code(&plan.steps)
        });
    }
    if args.dry_run || args.diff {
        return unchanged("Nothing was changed.");
    }
    if !args.yes && !agrees("Go ahead?")? {
        unchanged("Nothing was changed. --yes goes ahead without asking.")?;
        return Ok(ExitCode::FAILURE);
    }
    carry_out(ui, &store, &plan)
}

fn list(ui: &Ui, store: &Store, here: &Here, args: &Args) -> Result<ExitCode> {
    let records = match &args.session {
        Some(session) => store.session(session)?,
        None if args.all => store.records(),
        None => here.records(store),
    };
    ui.result(&records.iter().map(json::of_record).collect::<Vec<_>>(), || preview::list(&records))
}

fn carry_out(ui: &Ui, store: &Store, plan: &Plan) -> Result<ExitCode> {
    let id = new_id();
    let subject = match &plan.records[..] {
        [record] => record.label.command.clone(),
        records => count(records.len(), "command", false),
    };
    let steps = store.undo(plan, Label::new(&id, "", &format!("undo of: {subject}")))?;
    ui.result(&json::of_outcome(plan, &steps, Some(&id)), || {
        preview::of_outcome(plan, &steps, &id)
    })?;
    Ok(exit_code(&steps))
}

/// Failure, if something that the command changed stays so and no tool can make it again.
fn exit_code(steps: &[Step]) -> ExitCode {
    let is_settled = |step: &Step| {
        step.obstacle.as_ref().is_none_or(|obstacle| {
            matches!(
                obstacle,
                Obstacle::New
                    | Obstacle::EditedBetween
                    | Obstacle::OtherCommand(_)
                    | Obstacle::FromOutside
                    | Obstacle::NeverSaved(Gap::Derived)
            )
        })
    };
    if steps.iter().all(is_settled) { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
