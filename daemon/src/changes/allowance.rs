//! Grants that the person gives by name, with `approvalctl allow`.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use approvald_policy::{Permission, Rule, Scope, Subject};
use approvald_proto::{self as pb, Reach};

use crate::{
    config::{Edit, Settings},
    error::{Error, Result},
    installation::Installation,
    sessions::{MAX_PATH, Session, Sessions},
    text::shown,
    workers::off_thread,
};

const MAX_NAMES: usize = 500;

/// Allow rules that have been checked, and where they are to hold.
pub(super) struct Allowance {
    rules: Scope,
    place: Place,
}

enum Place {
    Session(Arc<Session>),
    Project(PathBuf),
    Everywhere,
}

impl Allowance {
    pub(super) async fn check(
        asked: pb::Allowance,
        installation: &Installation,
        sessions: &Sessions,
    ) -> Result<Self> {
        if !(1..=MAX_NAMES).contains(&asked.names.len()) {
            return Err(Error::invalid("name 1 to 500 permissions or patterns"));
        }
        let rules = asked.names.iter().map(|name| rule(name, installation));
        let rules = Scope(rules.collect::<Result<_>>()?);
        let place = match asked.reach() {
            Reach::Session => Place::Session(session(sessions, &asked.session)?),
            _ if !rules.0.iter().all(Rule::may_last) => {
                return Err(Error::invalid(
                    "ssh:HOST is for one session only; name it with --session",
                ));
            }
            Reach::Project => Place::Project(project(asked.dir, installation).await?),
            Reach::Everywhere => Place::Everywhere,
            _ => return Err(Error::invalid("a grant is for a session, a project or everywhere")),
        };
        Ok(Self { rules, place })
    }

    /// Where it holds, and then one line for each rule.
    pub(super) fn describe(&self) -> String {
        let mut text = match &self.place {
            Place::Session(session) => format!("Allow in session {}:", shown(&session.key.id)),
            Place::Project(root) => format!("Allow in {}:", shown(&root.to_string_lossy())),
            Place::Everywhere => "Allow in every project:".into(),
        };
        for rule in &self.rules.0 {
            text.extend(["\n", &shown(&rule.to_string())]);
        }
        text
    }

    pub(super) fn warning(&self) -> &'static str {
        if self.rules.permissions().is_some() {
            "What it covers would run with no card."
        } else {
            "What it covers would run with no card. A `*` takes any words, risky ones too."
        }
    }

    pub(super) async fn give(self, settings: &Settings) -> Result<()> {
        let root = match &self.place {
            Place::Session(session) => {
                session.state.lock().grants.add(self.rules.0);
                return Ok(());
            }
            Place::Project(root) => Some(root.as_path()),
            Place::Everywhere => None,
        };
        settings.edit(self.rules.0.into_iter().map(|it| Edit::granting(it, root)).collect()).await
    }
}

fn rule(name: &str, installation: &Installation) -> Result<Rule> {
    if name.len() > MAX_PATH || approvald_redact::mask(name) != name {
        return Err(Error::invalid("a grant is at most 4,096 bytes, and holds no secret"));
    }
    let rule =
        Rule::allowing_named(name).map_err(|cause| Error::invalid(shown(&cause.to_string())))?;
    if let Subject::Permission(Permission::Folder(folder)) = &rule.subject
        && installation.machine.is_too_wide(folder)
    {
        return Err(Error::invalid(format!(
            "many programs keep their data in {}; name a folder below it",
            shown(folder)
        )));
    }
    Ok(rule)
}

fn session(sessions: &Sessions, id: &str) -> Result<Arc<Session>> {
    let mut live = sessions.list().into_iter();
    live.find(|session| *session.key.id == *id && session.takes_grants()).ok_or_else(|| {
        Error::not_found("no live session has this id; `approvalctl sessions` lists them")
    })
}

async fn project(dir: String, installation: &Installation) -> Result<PathBuf> {
    if !Path::new(&dir).is_absolute() || dir.len() > MAX_PATH {
        return Err(Error::invalid("a project's directory is an absolute path"));
    }
    let home = installation.machine.home.clone();
    let workspace = off_thread(move || approvald_git::workspace(Path::new(&dir), &home)).await?;
    workspace.root().map(Into::into).ok_or_else(|| {
        Error::invalid("this directory is no project; run it in one, or pass --everywhere")
    })
}
