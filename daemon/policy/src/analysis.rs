//! The record of one request's analysis, and the ways to add effects to it.

use std::ops::Range;
use std::path::{Path, PathBuf};

use approvald_base::places::path::{file_name, normalise};
use approvald_base::places::{Reading, Secrecy, is_secret_file_name};

use crate::arg::{Arg, Doubt, HOLE, cite};
use crate::cause::Cause;
use crate::context::Context;
use crate::facts::{Discovery, Node};
use crate::fs::{Deleted, FsView, Hazard, Purpose, Sweep};
use crate::impact::Impact;
use crate::request::{Action, Request};
use crate::step::{Effect, Step, Target, Usage};
use crate::stream::Stream;

/// The steps, words and loop turns that one request may take to analyse.
const FUEL: usize = 20_000;

/// The steps that one request has been found to take, and the file system as they leave it.
pub(crate) struct Analysis<'a> {
    pub request: &'a Request,
    pub context: &'a Context<'a>,
    pub fs: FsView<'a>,
    pub steps: Vec<Step>,
    /// The step to which effects are added.
    pub current: usize,
    /// Where the known programs were found.
    pub programs: Vec<PathBuf>,
    /// The names of the catalogued programs.
    pub program_names: Vec<&'static str>,
    /// The limit that the request has passed.
    pub limit: Option<&'static str>,
    /// Where safe files were found, and how many paths had changed by then.
    scanned_at: Option<(String, usize)>,
    fuel: usize,
}

impl<'a> Analysis<'a> {
    pub fn is_shell(&self) -> bool {
        matches!(self.request.action, Action::Shell { .. })
    }

    pub fn new(request: &'a Request, context: &'a Context<'a>) -> Self {
        Self {
            request,
            context,
            fs: FsView::new(context, request),
            steps: Vec::new(),
            current: 0,
            programs: Vec::new(),
            program_names: Vec::new(),
            limit: None,
            scanned_at: None,
            fuel: FUEL,
        }
    }

    /// Takes fuel. False: it has run out, and the request will ask.
    pub fn spend(&mut self, fuel: usize) -> bool {
        self.fuel = self.fuel.saturating_sub(fuel);
        if self.fuel == 0 {
            self.limit.get_or_insert("it expands to too many commands or words");
        }
        self.limit.is_none()
    }

    /// Whether there is enough fuel to go through a loop's turns one by one.
    pub fn is_fresh(&self) -> bool {
        self.fuel > FUEL / 2
    }

    /// Makes a new step the current one, and returns the one that was.
    pub fn begin_step(&mut self, text: &str, span: Range<usize>, parent: Option<usize>) -> usize {
        self.spend(1 + text.len() / 256);
        self.steps.push(Step { text: text.to_owned(), span, parent, ..Step::default() });
        std::mem::replace(&mut self.current, self.steps.len() - 1)
    }

    pub fn current(&mut self) -> &mut Step {
        &mut self.steps[self.current]
    }

    pub fn add(&mut self, effect: Effect) {
        self.current().effects.push(effect);
    }

    /// Adds an effect in a sentence of its own.
    pub fn say(&mut self, cause: Cause, sentence: impl Into<String>) {
        self.add(Effect::Plain(cause, sentence.into()));
    }

    /// Adds that `subject` does what `cause` stands for.
    pub fn does(&mut self, subject: &str, cause: Cause) {
        self.say(cause, format!("{} {}.", cite(subject), cause.predicate()));
    }

    pub fn impact(&mut self, impact: Impact) {
        self.add(Effect::Impact(impact));
    }

    /// Notes whether the current step, which works in `cwd`, does so outside the session's project.
    pub fn works_in(&mut self, cwd: Option<&str>) {
        let is_own = cwd.is_some_and(|cwd| {
            let real = self.fs.resolve("/", cwd, true).map_or_else(|| cwd.into(), |it| it.path);
            let start = self.context.workspace.start.as_ref().unwrap_or(&self.request.cwd);
            // A temp folder is the project's own, unless another repository lies there.
            self.context.in_workspace(&real).is_some()
                || Path::new(&real) == start
                || (self.context.is_scratch(&real)
                    && matches!(self.fs.repository(&real), Discovery::Absent))
        });
        self.current().is_elsewhere = !is_own;
    }

    /// Resolves a path argument. A link in last place is followed only if `follow`.
    pub fn target(&mut self, cwd: Option<&str>, arg: &Arg, follow: bool) -> (Target, Node) {
        let cwd = cwd.or(arg.text.starts_with('/').then_some("/"));
        let place = cwd.zip(arg.literal());
        let found = place.and_then(|(cwd, path)| self.fs.resolve(cwd, path, follow));
        let (real, node) = found.map_or((None, Node::Unknown), |it| (Some(it.path), it.node));
        let target = Target {
            written: arg.text.clone(),
            named: cwd.filter(|_| !arg.text.starts_with(HOLE)).map(|cwd| normalise(cwd, &arg.text)),
            exists: node != Node::Missing,
            real,
            reading: Reading::Free,
            is_hidden: false,
            is_own_note: false,
            holds_guarded: false,
        };
        (target, node)
    }

    /// Adds a use of a path, and returns where it leads.
    pub fn uses(&mut self, cwd: Option<&str>, arg: &Arg, usage: Usage) -> Option<String> {
        self.uses_by(cwd, arg, usage, false)
    }

    /// Like [`Self::uses`], and says whether the shell opens the path for a redirection.
    pub fn uses_by(
        &mut self,
        cwd: Option<&str>,
        arg: &Arg,
        usage: Usage,
        redirect: bool,
    ) -> Option<String> {
        if !self.spend(1)
            || (arg.doubt == Doubt::SafeFile && !usage.writes() && self.is_still_safe(cwd))
        {
            return None;
        }
        let removes = matches!(usage, Usage::Delete | Usage::DeleteTree | Usage::MoveAway);
        let (mut target, node) = self.target(cwd, arg, !removes);
        let is_plain_folder =
            usage == Usage::Mention && node == Node::Directory && self.only_sounds_secret(&target);
        target.reading = if is_plain_folder { Reading::Free } else { self.reading(&target, usage) };
        target.is_hidden =
            target.real.as_ref().is_some_and(|it| self.fs.is_hidden(it, target.exists));
        let real = target.real.clone();
        if let Some(real) = real.as_deref().filter(|_| usage == Usage::DeleteTree) {
            target.holds_guarded = self.fs.holds_guarded(real, Deleted::All);
        }
        if let Some(real) = real.as_deref().filter(|_| usage.writes()) {
            let leaves_gap = removes && matches!(node, Node::Link(_) | Node::Directory);
            self.fs.change(real, leaves_gap);
        }
        self.add(Effect::Path { usage, target, redirect });
        real
    }

    /// Whether the folder `target` is in the workspace and has the name of a secret file, as a Python
    /// environment in `.env` does. Naming it to confined code gives nothing away.
    fn only_sounds_secret(&self, target: &Target) -> bool {
        let Some(dir) = target.real.as_deref() else { return false };
        is_secret_file_name(file_name(dir))
            && self.context.in_workspace(dir).is_some()
            && !self.fs.places.is_secret_place(Path::new(dir))
    }

    /// What `target` holds, as far as that matters for `usage`.
    fn reading(&mut self, target: &Target, usage: Usage) -> Reading {
        if matches!(usage, Usage::List | Usage::Create) {
            return Reading::Free;
        }
        // A link with a secret's name is one, wherever it leads.
        let other_name = target.named.as_deref().filter(|it| Some(*it) != target.real.as_deref());
        let by_name = other_name.map(|name| self.fs.places.secrecy(Path::new(name)));
        match (&target.real, by_name) {
            (_, Some(Secrecy::Always)) | (None, Some(Secrecy::UnlessPublic)) => Reading::Secret,
            (None, None) if is_secret_file_name(file_name(&target.written)) => Reading::Secret,
            (None, _) => Reading::Unknown,
            (Some(real), _) if usage == Usage::Read => self.fs.reading(real),
            (Some(real), _) if self.fs.is_secret(real) == Some(true) => Reading::Secret,
            (Some(_), _) => Reading::Free,
        }
    }

    /// Adds that a program sends its output to a file. Emptying one of the workspace is what a
    /// redirection does, and asks like one.
    pub fn outputs_to(&mut self, cwd: Option<&str>, file: &Arg) {
        let (place, node) = self.target(cwd, file, true);
        let inside = place.real.is_some_and(|it| self.context.in_workspace(&it).is_some());
        self.uses_by(cwd, file, Usage::Replace, inside && node != Node::Missing);
    }

    /// Adds a read of `arg` and, if it is a directory, of what `sweep` takes below it.
    pub fn sweeps(&mut self, cwd: Option<&str>, arg: &Arg, sweep: &Sweep) {
        // A safe name may be that of a directory with a secret in it.
        let arg =
            &if arg.doubt == Doubt::SafeFile { Arg::unknown(Doubt::Word) } else { arg.clone() };
        let Some(root) = self.uses(cwd, arg, Usage::Read) else { return };
        let node = self.fs.node(&root);
        if node == Node::Directory || node.is_unknown() {
            self.meets_below(&root, &arg.text, sweep);
        }
    }

    /// Adds the secrets that `sweep` meets below the resolved `root`, which was `written` so.
    pub fn meets_below(&mut self, root: &str, written: &str, sweep: &Sweep) {
        self.current().searches |= sweep.purpose == Purpose::Search;
        let Err(hazard) = self.fs.sweep(root, sweep) else { return };
        let (doing, verb) = match sweep.purpose {
            Purpose::Search => ("Reading", "meet"),
            Purpose::Copy => ("Using", "take"),
            Purpose::Stage => ("Staging", "take"),
        };
        let all = format!("{doing} all of {}", cite(written));
        let name = |path: &str| cite(self.context.in_workspace(path).unwrap_or(path));
        self.add(match hazard {
            Hazard::Exposed(path) => Effect::MeetsSecret(format!(
                "{all} would {verb} {}, which holds secrets.",
                name(&path)
            )),
            Hazard::Repository(path) => Effect::Plain(
                Cause::Configures,
                format!(
                    "{all} would take the repository {}. Git would then obey its settings, which \
                     confined code can change.",
                    name(&path)
                ),
            ),
            Hazard::Hidden(path) => {
                Effect::Plain(Cause::MaySeeSecret, format!("{all} would {verb} {}.", name(&path)))
            }
            Hazard::Unseen if sweep.purpose == Purpose::Stage => {
                Effect::MeetsSecret(format!("{all} could {verb} a secret."))
            }
            Hazard::Unseen => {
                Effect::Plain(Cause::MaySeeSecret, format!("{all} could {verb} a secret."))
            }
        });
    }

    /// What stands for the files that `sweep` takes below `roots`, if none of them is a secret.
    pub fn safe_files(&mut self, cwd: Option<&str>, roots: &[Arg], sweep: &Sweep) -> Option<Arg> {
        if self.context.guards_paths() {
            for root in roots {
                self.uses(cwd, root, Usage::Read);
            }
        }
        for root in roots {
            let (target, node) = self.target(cwd, root, true);
            let real = target.real?;
            match self.fs.reading(&real) {
                Reading::Free => {}
                Reading::Private => {
                    self.uses(cwd, root, Usage::Read);
                }
                Reading::Secret | Reading::Unknown => return None,
            }
            if node != Node::Directory {
                continue;
            }
            match self.fs.sweep(&real, sweep) {
                Ok(()) => {}
                Err(Hazard::Exposed(_)) => {
                    self.meets_below(&real, &root.text, sweep);
                    return None;
                }
                Err(_) => return None,
            }
        }
        let here = (cwd?.to_owned(), self.fs.changes());
        let first = self.scanned_at.get_or_insert_with(|| here.clone());
        (*first == here).then(|| Arg::unknown(Doubt::SafeFile))
    }

    /// Whether a safe file's name still means the file that was scanned.
    fn is_still_safe(&self, cwd: Option<&str>) -> bool {
        self.scanned_at.as_ref().is_some_and(|(dir, changes)| {
            Some(dir.as_str()) == cwd && *changes == self.fs.changes()
        })
    }

    /// What stands for the names that `stream` carries, when they are used in `cwd`.
    pub fn named_files(&mut self, stream: &Stream, cwd: Option<&str>, splits: bool) -> Arg {
        let Stream::Names(names) = stream else { return Arg::unknown(Doubt::Words) };
        let sweep = Sweep { needs_plain_names: splits, ..names.sweep.clone() };
        let plain = |root: &Arg| !root.text.contains(|c: char| c <= ' ' || "'\"\\*?[".contains(c));
        let clean = cwd == Some(&names.cwd) && names.roots.iter().all(plain);
        let safe = clean.then(|| self.safe_files(cwd, &names.roots, &sweep)).flatten();
        safe.unwrap_or_else(|| sweep.any_file(Doubt::Words))
    }
}
