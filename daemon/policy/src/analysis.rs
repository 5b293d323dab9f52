//! The record of one request's analysis, and the ways to add effects to it.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::path::PathBuf;
use std::rc::Rc;

use crate::effect::{Arg, Doubt, Effect, HOLE, Step, Target, Usage, cite};
use crate::fs_view::FsView;
use crate::secret_scan::{Hazard, Sweep};
use crate::zone::{join, normalise, text};
use crate::{Access, Action, Cause, Context, FileAccess, Impact, Node, Request};

/// The steps, words and loop turns that one request may take to analyse.
const FUEL: usize = 20_000;

/// One request's analysis, in progress or complete.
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
    /// The shell functions that the line has defined.
    pub functions: HashMap<String, Rc<rable::Node>>,
    /// The variables that arithmetic has changed.
    pub counters: HashSet<String>,
    /// Directories whose untracked files the line has staged, nested repositories among them.
    pub staged: Vec<String>,
    /// Some part of the line goes on while later ones run.
    pub racing: bool,
    /// A shell has been told to print the commands that it runs.
    pub traces: bool,
    /// A secret variable has been tested for being empty.
    pub probed: bool,
    /// The directory entries that have been compared with rules.
    pub compared: Cell<usize>,
    /// How deep the commands now being read are nested.
    pub depth: usize,
    /// What parsing has cost so far.
    pub parse_cost: usize,
    /// The limit that the request has passed.
    pub limit: Option<&'static str>,
    /// Where safe files were found, and how many paths had changed by then.
    scanned_at: Option<(String, usize)>,
    fuel: usize,
}

impl<'a> Analysis<'a> {
    /// Finds out what a request does.
    pub fn of(request: &'a Request, context: &'a Context<'a>) -> Self {
        let mut this = Self::new(request, context);
        let mut part = |text: &str, effect| this.step(text, 0..0, None, |this| this.add(effect));
        let plain = |cause: Cause| Effect::Plain(cause, format!("The call {}.", cause.predicate()));
        match &request.action {
            Action::Shell { command, .. } => this.shell_line(command),
            Action::Files(accesses) => accesses.iter().for_each(|access| this.file_access(access)),
            Action::Fetch { urls } if urls.is_empty() => {
                part("web search", Effect::Tool("web_search".into()))
            }
            Action::Fetch { urls } => {
                urls.iter().for_each(|url| {
                    this.step(url, 0..0, None, |this| this.contacts(&Arg::known(url), false))
                });
            }
            Action::Tool { server, name } if server.is_empty() => {
                part(name, Effect::Tool(name.clone()))
            }
            Action::Tool { server, name } => part(name, Effect::Tool(format!("{server}/{name}"))),
            Action::Credential(kind) if context.settings.require.contains(kind) => {
                part("credential", plain(Cause::Credential))
            }
            Action::Credential(_) => {
                part(
                    "credential",
                    Effect::Plain(
                        Cause::Answered,
                        "`require` does not list this kind of use.".into(),
                    ),
                );
            }
            Action::Question => part("question", plain(Cause::Question)),
            Action::Bookkeeping => part("bookkeeping", plain(Cause::Bookkeeping)),
        }
        if this.steps.is_empty() {
            this.step("", 0..0, None, |this| {
                this.say(Cause::Unanalysed, "The call names no file.")
            });
        }
        if let Some(limit) = this.limit {
            this.say(Cause::Unanalysed, format!("The call is not analysed: {limit}."));
        }
        this
    }

    fn file_access(&mut self, FileAccess { path, access }: &FileAccess) {
        let cwd = self.request.cwd.to_str().filter(|cwd| cwd.starts_with('/'));
        // Some hosts expand a tilde, and some take `..` off the name before they follow links.
        let mut paths = vec![path.clone()];
        paths.extend(
            path.strip_prefix("~/")
                .or((path == "~").then_some(""))
                .map(|rest| join(self.context.home(), rest)),
        );
        paths.extend(cwd.filter(|_| path.contains("..")).map(|cwd| normalise(cwd, path)));
        self.step(path, 0..0, None, |this| {
            for path in paths.into_iter().map(Arg::known) {
                let usage = match access {
                    Access::Read => Usage::Read,
                    Access::List => Usage::List,
                    Access::Write => Usage::Replace,
                    Access::Edit => Usage::Edit,
                    Access::Delete => Usage::Delete,
                    Access::Search => {
                        this.sweeps(cwd, &path, &Sweep { skips_ignored: true, ..Sweep::default() });
                        continue;
                    }
                };
                this.uses(cwd, &path, usage);
            }
        });
    }

    pub fn is_shell(&self) -> bool {
        matches!(self.request.action, Action::Shell { .. })
    }

    fn new(request: &'a Request, context: &'a Context<'a>) -> Self {
        Self {
            request,
            context,
            fs: FsView::new(context, text(&request.cwd)),
            steps: Vec::new(),
            current: 0,
            programs: Vec::new(),
            program_names: Vec::new(),
            functions: HashMap::new(),
            counters: HashSet::new(),
            staged: Vec::new(),
            racing: false,
            traces: false,
            probed: false,
            compared: Cell::new(0),
            depth: 0,
            parse_cost: 0,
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

    /// Runs `read` with a new step as the current one.
    pub fn step<T>(
        &mut self,
        text: &str,
        span: Range<usize>,
        parent: Option<usize>,
        read: impl FnOnce(&mut Self) -> T,
    ) -> T {
        self.spend(1 + text.len() / 256);
        let outer = std::mem::replace(&mut self.current, self.steps.len());
        self.steps.push(Step { text: text.to_owned(), span, parent, ..Step::default() });
        let result = read(self);
        self.current = outer;
        result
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
        let (target, node) = self.target(cwd, arg, !removes);
        let real = target.real.clone();
        if let Some(real) = real.as_deref().filter(|_| usage.writes()) {
            let leaves_gap = removes && matches!(node, Node::Link(_) | Node::Directory);
            self.fs.change(real, leaves_gap);
        }
        if let Some(file) = real.as_deref().filter(|_| usage == Usage::Read) {
            self.reads_git_config(file);
        }
        self.add(Effect::Path { usage, target, redirect });
        real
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
        if self.fs.node(&root) != Node::Directory {
            return;
        }
        let place = cite(&arg.text);
        match self.fs.sweep(&root, sweep) {
            Ok(()) => {}
            Err(Hazard::Secret(path)) => {
                let secret = cite(self.context.in_workspace(&path).unwrap_or(&path));
                self.say(
                    Cause::MaySeeSecret,
                    format!("Reading all of {place} would meet {secret}."),
                );
            }
            Err(Hazard::Unseen) => {
                self.say(
                    Cause::MaySeeSecret,
                    format!("Reading all of {place} could meet a secret."),
                );
            }
        }
    }

    /// What stands for the files that `sweep` takes below `roots`, if none of them is a secret.
    pub fn safe_files(&mut self, cwd: Option<&str>, roots: &[Arg], sweep: &Sweep) -> Option<Arg> {
        if self.guards_paths() {
            roots.iter().for_each(|root| drop(self.uses(cwd, root, Usage::Read)));
        }
        for root in roots {
            let (target, node) = self.target(cwd, root, true);
            let root = target.real.filter(|root| !self.context.is_secret(root))?;
            (node != Node::Directory || self.fs.sweep(&root, sweep).is_ok()).then_some(())?;
        }
        let here = (cwd?.to_owned(), self.fs.changes());
        (*self.scanned_at.get_or_insert_with(|| here.clone()) == here)
            .then(|| Arg::unknown(Doubt::SafeFile))
    }

    /// Whether a safe file's name still means the file that was scanned.
    fn is_still_safe(&self, cwd: Option<&str>) -> bool {
        self.scanned_at.as_ref().is_some_and(|(dir, changes)| {
            Some(dir.as_str()) == cwd && *changes == self.fs.changes()
        })
    }
}
