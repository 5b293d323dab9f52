//! Showing changes to files before they are made.

use std::{
    io::{self, IsTerminal},
    path::Path,
    process::ExitCode,
};

use anyhow::{Result, bail};
use approvald_base::text::escape;
use approvald_hosts::wiring::{Change, Draft, Error, Fault};
use serde::Serialize;
use serde_json::json;
use similar::TextDiff;

use super::checks::{self, Check};
use crate::{
    admit,
    ui::{self, Ui, Usage},
};

#[derive(clap::Args)]
pub(super) struct Consent {
    /// Show the changes as a diff, and make none
    #[arg(long)]
    pub(super) dry_run: bool,
    /// Make the changes without asking
    #[arg(long, short)]
    pub(super) yes: bool,
}

/// One file that changes.
#[derive(Serialize)]
pub(super) struct File {
    subject: &'static str,
    action: &'static str,
    path: String,
    /// `None` for what is deleted whole.
    #[serde(skip)]
    change: Option<Change>,
}

/// What is to change, and what cannot.
#[derive(Default)]
pub(super) struct Plan {
    files: Vec<File>,
    failures: Vec<(&'static str, String)>,
}

impl Plan {
    /// Takes in the changes for one host or the service, and gives them back if they can be made.
    pub(super) fn add(
        &mut self,
        subject: &'static str,
        draft: Result<Draft, Error>,
    ) -> Option<Draft> {
        let draft = draft.inspect_err(|error| self.failed(subject, error)).ok()?;
        self.files.extend(draft.changes().map(|(path, change)| {
            let action = match (&change.before, &change.after) {
                (None, _) => "create",
                (_, None) => "remove",
                _ => "edit",
            };
            File {
                subject,
                action,
                path: path.to_string_lossy().into(),
                change: Some(change.clone()),
            }
        }));
        Some(draft)
    }

    /// Lists a file or folder that the caller is going to delete.
    pub(super) fn add_deletion(&mut self, subject: &'static str, path: &Path) {
        self.files.push(File {
            subject,
            action: "remove",
            path: path.to_string_lossy().into(),
            change: None,
        });
    }

    pub(super) fn failed(&mut self, subject: &'static str, error: &Error) {
        self.files.retain(|file| file.subject != subject);
        self.failures.push((subject, error.to_string()));
    }

    pub(super) fn has_failed(&self, subject: &str) -> bool {
        self.failures.iter().any(|failure| failure.0 == subject)
    }

    pub(super) fn is_whole(&self) -> bool {
        self.failures.is_empty()
    }

    pub(super) fn files(&self) -> &[File] {
        &self.files
    }

    pub(super) fn failures(&self) -> impl Iterator<Item = Check> {
        self.failures.iter().map(|(subject, why)| {
            let fault = Fault::new(format!("left alone: {why}"), "mend that, and run this again");
            Check::failed(subject, fault)
        })
    }

    pub(super) fn exit_code(&self) -> ExitCode {
        if self.is_whole() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
    }

    /// Shows the plan. Gives an exit code if the command is to end here.
    pub(super) fn put_to_person(&self, ui: &Ui, consent: &Consent) -> Result<Option<ExitCode>> {
        if consent.dry_run {
            let failures: Vec<_> = self.failures().collect();
            let value = json!({ "ok": self.is_whole(), "changes": self.files, "checks": failures });
            ui.result(&value, || self.listing() + &self.diff() + &checks::describe(&failures))?;
            return Ok(Some(self.exit_code()));
        }
        if ui.json {
            ui::note(self.listing())
        } else {
            ui::print(self.listing())?
        }
        if consent.yes || self.files.is_empty() {
            return Ok(None);
        }
        if !io::stdin().is_terminal() {
            bail!(Usage("nothing was changed; pass --yes to go ahead without a terminal".into()));
        }
        if agrees("Go ahead?")? {
            return Ok(None);
        }
        ui::note("Nothing was changed.");
        Ok(Some(ExitCode::FAILURE))
    }

    fn listing(&self) -> String {
        if self.files.is_empty() {
            return "No file needs to change.\n".into();
        }
        let line = |file: &File| {
            format!("{:<12} {:<6} {}\n", file.subject, file.action, escape(&file.path))
        };
        self.files.iter().map(line).collect()
    }

    fn diff(&self) -> String {
        let mut shown = String::new();
        for File { path, change, .. } in &self.files {
            let Some(change) = change else { continue };
            let [before, after] =
                [&change.before, &change.after].map(|it| it.as_deref().unwrap_or_default());
            let diff = TextDiff::from_lines(before, after);
            let diff = diff.unified_diff().context_radius(1).header(path, path).to_string();
            for line in [""].into_iter().chain(diff.lines()) {
                shown.extend([&escape(&line.replace('\t', "    ")), "\n"]);
            }
        }
        shown
    }
}

/// Asks on the terminal. Only a yes is one.
pub(crate) fn agrees(question: &str) -> Result<bool> {
    eprint!("{question} [y/N] ");
    let typed = admit::line_of_stdin()?.map(|line| line.trim().to_lowercase());
    Ok(matches!(typed.as_deref(), Some("y" | "yes")))
}
