//! Reads a shell line as bash would run it, and records what each of its commands does.

mod approvalctl;
mod builtins;
mod command;
mod expand;
mod find;
mod program;
mod redirect;
mod state;
mod variables;
mod walk;
mod wrappers;

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::rc::Rc;

use approvald_base::places::path::normalise;

use crate::analysis::Analysis;
use crate::arg::{Arg, spell};
use crate::cause::Cause;
use crate::request::Action;
use crate::stream::Stream;
use crate::syntax;
use crate::syntax::{Source, Unparsed};

use self::state::{Flow, Shell};

/// How deep commands may be nested in one another.
const MAX_DEPTH: usize = 100;

/// Adds the steps of the request's shell line.
pub(crate) fn analyse(analysis: &mut Analysis<'_>, line: &str) {
    let mut walker = Walker {
        analysis,
        functions: HashMap::new(),
        counters: HashSet::new(),
        racing: false,
        traces: false,
        probed: false,
        depth: 0,
        parse_cost: 0,
    };
    walker.line(line);
}

/// Walks one line. A script holds commands, and a command such as `sh -c` holds a script, so the
/// modules below this one call each other through it.
struct Walker<'w, 'a> {
    analysis: &'w mut Analysis<'a>,
    /// The shell functions that the line has defined.
    functions: HashMap<String, Rc<rable::Node>>,
    /// The variables that arithmetic has changed.
    counters: HashSet<String>,
    /// Some part of the line goes on while later ones run.
    racing: bool,
    /// A shell has been told to print the commands that it runs.
    traces: bool,
    /// A secret variable has been tested for being empty.
    probed: bool,
    /// How deep the commands now being read are nested.
    depth: usize,
    /// What parsing has cost so far.
    parse_cost: usize,
}

impl Walker<'_, '_> {
    fn line(&mut self, line: &str) {
        let cwd = self.analysis.request.cwd.to_str().filter(|cwd| cwd.starts_with('/'));
        let shell = Shell::new(
            cwd.filter(|cwd| !cwd.contains("/..")).map(|cwd| normalise("/", cwd)).as_deref(),
        );
        self.step(line, 0..line.len(), None, |this| {
            if line.len() > syntax::MAX_BYTES {
                this.analysis.limit = Some("it is longer than 64 KiB");
            } else {
                this.read_script(line, shell.clone(), &Stream::Inherited, None);
            }
            // Parts that run at the same time may each find what another has changed.
            if this.racing && this.analysis.fs.changes() > 0 {
                this.read_script(line, shell, &Stream::Inherited, None);
            }
        });
    }

    /// Reads a script that the current step runs.
    fn script(&mut self, script: &str, shell: Shell, input: &Stream) -> Flow {
        self.read_script(script, shell, input, Some(self.analysis.current))
    }

    /// Reads a command substitution, and returns what it prints.
    fn substitute(&mut self, script: &str, shell: &Shell) -> Stream {
        self.read_script(script, shell.clone(), &Stream::Inherited, None).output
    }

    fn read_script(
        &mut self,
        script: &str,
        shell: Shell,
        input: &Stream,
        parent: Option<usize>,
    ) -> Flow {
        match syntax::parse(script, &mut self.parse_cost) {
            Ok(nodes) => {
                let source = self.source(script, parent);
                return self.sequence(&nodes, &source, shell, input);
            }
            Err(Unparsed::Budget) => {
                self.analysis.limit = Some("it is nested past the parser's budget")
            }
            Err(Unparsed::Syntax) => {
                self.analysis.say(Cause::Unanalysed, "The command does not parse as bash.")
            }
        }
        Flow::of(shell, Stream::Unknown)
    }

    fn source<'s>(&self, script: &'s str, parent: Option<usize>) -> Source<'s> {
        let line = match &self.analysis.request.action {
            Action::Shell { command, .. } => command.as_str(),
            _ => "",
        };
        Source::new(script, line, self.analysis.steps[self.analysis.current].span.clone(), parent)
    }

    /// Runs `read` one level deeper. `None`: a limit has been passed.
    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> T) -> Option<T> {
        if self.depth >= MAX_DEPTH {
            self.analysis.limit.get_or_insert("it is nested too deeply");
        }
        self.analysis.spend(1).then(|| {
            self.depth += 1;
            let result = read(self);
            self.depth -= 1;
            result
        })
    }

    /// Runs `read` with a new step as the current one.
    fn step<T>(
        &mut self,
        text: &str,
        span: Range<usize>,
        parent: Option<usize>,
        read: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let outer = self.analysis.begin_step(text, span, parent);
        let result = read(self);
        self.analysis.current = outer;
        result
    }

    /// Runs `read` in a step of its own for a command that the current step runs.
    fn inner_step<T>(&mut self, argv: &[Arg], read: impl FnOnce(&mut Self) -> T) -> T {
        let span = self.analysis.current().span.clone();
        let text = spell(argv);
        self.analysis.spend(argv.len());
        self.step(&text, span, Some(self.analysis.current), |this| {
            this.analysis.current().argv = argv.to_vec();
            this.analysis.current().key =
                argv.iter().all(|arg| arg.literal().is_some()).then(|| text.clone());
            read(this)
        })
    }
}
