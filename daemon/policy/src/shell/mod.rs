//! Reads a shell line as bash would run it, and records what each of its commands does.

mod braces;
mod builtins;
mod command;
mod expand;
mod redirect;
mod state;
mod syntax;
mod variables;
mod walk;
pub(crate) mod word;

pub(crate) use command::trust_key;
pub(crate) use state::{Flow, Names, Shell, Stream};
pub(crate) use variables::is_name;

use self::syntax::{Source, Unparsed};
use crate::analysis::Analysis;
use crate::zone::normalise;
use crate::{Action, Cause};

/// How deep commands may be nested in one another.
const MAX_DEPTH: usize = 100;

impl Analysis<'_> {
    /// Reads the request's whole line.
    pub fn shell_line(&mut self, line: &str) {
        let cwd = self.request.cwd.to_str().filter(|cwd| cwd.starts_with('/'));
        let shell = Shell::new(
            cwd.filter(|cwd| !cwd.contains("/..")).map(|cwd| normalise("/", cwd)).as_deref(),
        );
        self.step(line, 0..line.len(), None, |this| {
            if line.len() > syntax::MAX_BYTES {
                this.limit = Some("it is longer than 64 KiB");
            } else {
                this.read_script(line, shell.clone(), &Stream::Inherited, None);
            }
            // Parts that run at the same time may each find what another has changed.
            if this.racing && this.fs.changes() > 0 {
                this.read_script(line, shell, &Stream::Inherited, None);
            }
        });
    }

    /// Reads a script that the current step runs.
    pub fn script(&mut self, script: &str, shell: Shell, input: &Stream) -> Flow {
        self.read_script(script, shell, input, Some(self.current))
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
        match syntax::parse(script, self) {
            Ok(nodes) => {
                let source = self.source(script, parent);
                return self.sequence(&nodes, &source, shell, input);
            }
            Err(Unparsed::Budget) => self.limit = Some("it is nested past the parser's budget"),
            Err(Unparsed::Syntax) => {
                self.say(Cause::Unanalysed, "The command does not parse as bash.")
            }
        }
        Flow::of(shell, Stream::Unknown)
    }

    fn source<'s>(&self, script: &'s str, parent: Option<usize>) -> Source<'s> {
        let line = match &self.request.action {
            Action::Shell { command, .. } => command.as_str(),
            _ => "",
        };
        Source::new(script, line, self.steps[self.current].span.clone(), parent)
    }

    /// Runs `read` one level deeper. `None`: a limit has been passed.
    pub fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> T) -> Option<T> {
        if self.depth >= MAX_DEPTH {
            self.limit.get_or_insert("it is nested too deeply");
        }
        self.spend(1).then(|| {
            self.depth += 1;
            let result = read(self);
            self.depth -= 1;
            result
        })
    }
}
