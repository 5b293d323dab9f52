//! Judges what `ssh` runs on another machine, of whose files only the names are known.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use approvald_base::links::FileId;
use approvald_base::places::{Content, Places};

use super::weigh;
use crate::action;
use crate::analysis::Analysis;
use crate::cause::Cause;
use crate::context::{Context, Machine, Sandbox, Workspace};
use crate::facts::{ChangedPaths, Discovery, Facts, GitQuery, Listing, Node};
use crate::permission::Permission;
use crate::request::{Action, Request};
use crate::settings::Settings;
use crate::step::Remote;
use crate::verdict::Risk;

const HOME: &str = "/home/remote";
/// A `PATH` in which nothing is found, so that each name is taken for the known program.
const SEARCH_PATH: &str = "/nowhere";

/// What a script does on another machine.
pub(super) enum Outcome {
    /// This permission covers it.
    Covered(Permission),
    /// It is of high risk, for this reason.
    Risky(String),
    /// It goes on to a third machine.
    Unknown,
}

pub(super) fn judge(local: &Analysis<'_>, remote: &Remote) -> Outcome {
    let action = Action::Shell { command: remote.script.clone(), background: false };
    let request = Request::new(action, HOME, SEARCH_PATH);
    let context = Context {
        settings: &Settings::default(),
        workspace: &Workspace::default(),
        machine: &Machine {
            home: HOME.into(),
            temp_dirs: vec!["/tmp".into()],
            ..Machine::default()
        },
        sandbox: &Sandbox::Off,
        grants: &[],
        facts: &Unseen,
        ..*local.context
    };
    let analysis = action::analyse(&request, &context);
    let concerns = weigh::concerns(&analysis);
    if let Some(concern) = concerns.iter().find(|it| it.risk >= Risk::High) {
        return Outcome::Risky(concern.text.clone());
    }
    if analysis.steps.iter().any(|step| step.remote.is_some()) {
        return Outcome::Unknown;
    }
    let only_reads = concerns.iter().all(|concern| {
        let shows = matches!(analysis.steps[concern.step].permission, Some(Permission::Reads(_)));
        match concern.cause {
            Cause::ReadOnly | Cause::Query | Cause::Private => true,
            Cause::Container => shows,
            _ => false,
        }
    });
    let host = remote.host.clone();
    Outcome::Covered(if only_reads && remote.may_be_read {
        Permission::SshRead(host)
    } else {
        Permission::Ssh(host)
    })
}

/// A file system in which any path may be a folder, and none can be listed.
struct Unseen;

impl Facts for Unseen {
    fn node(&self, path: &Path) -> Node {
        if path.starts_with(SEARCH_PATH) { Node::Missing } else { Node::Directory }
    }

    fn list(&self, _: &Path) -> Option<Arc<Listing>> {
        None
    }

    fn text(&self, _: &Path) -> Option<Arc<str>> {
        None
    }

    fn content(&self, _: &Path) -> Content {
        Content::Unknown
    }

    fn linked_secrets(&self, _: &Places<'_>) -> Option<HashSet<FileId>> {
        None
    }

    fn changed_paths(&self, _: &GitQuery<'_>) -> Option<ChangedPaths> {
        None
    }

    fn repository(&self, _: &Path, _: &Path) -> Discovery {
        Discovery::Unknown
    }
}
