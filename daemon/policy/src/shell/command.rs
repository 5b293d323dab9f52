//! One simple command: its assignments, words and redirections.

use approvald_base::places::path::file_name;
use rable::{Node, NodeKind};

use super::Walker;
use super::state::{Flow, Shell, either};
use crate::arg::{Arg, Doubt};
use crate::cause::Cause;
use crate::stream::{Launch, Stream};
use crate::syntax::{Source, is_name, key_of, raw};

impl Walker<'_, '_> {
    pub(super) fn simple_command(
        &mut self,
        node: &Node,
        source: &Source<'_>,
        shell: Shell,
        input: &Stream,
    ) -> Flow {
        let NodeKind::Command { assignments, words, redirects } = &node.kind else {
            return Flow::default();
        };
        let (text, span) = source.locate(node);
        self.step(text, span, source.parent, |this| {
            this.analysis.current().key = key_of(node);
            let mut argv = Vec::new();
            let mut optional = Vec::new();
            for word in words {
                let start = argv.len().max(1);
                // `export a=$b` takes its operands as assignments, which are not split.
                let declares = argv.first().is_some_and(super::builtins::declares);
                match raw(word).split_once('=') {
                    Some((name, _)) if declares && is_name(name) => {
                        argv.push(this.value(raw(word), &shell))
                    }
                    _ => this.expand(raw(word), &shell, &mut argv),
                }
                let quoted = raw(word).starts_with('"');
                optional.extend((start..argv.len()).filter(|&at| !quoted && may_vanish(&argv[at])));
            }
            let first_step = this.analysis.steps.len();
            let name = words.first().map_or("", |word| file_name(raw(word)));
            if name.contains(['*', '?']) && !name.contains(['\'', '"']) {
                this.analysis.does(name, Cause::Computed);
            }
            let routing = this.redirects(redirects, source, &shell, input);
            let mut assigned = shell.clone();
            let mut prefix = Vec::new();
            for assignment in assignments {
                let (name, value) = this.assignment(raw(assignment), &assigned);
                let splits_line = name == "IFS" && argv.first().is_some_and(|it| it.is("read"));
                if !splits_line {
                    this.assigns(name, &value, !argv.is_empty());
                }
                prefix.push(Arg { text: format!("{name}={}", value.text), ..value.clone() });
                assigned.set(name, value);
            }
            let shorter = this.without_any_of(&optional, &argv, &assigned, &routing.input);
            let mut flow = if argv.is_empty() {
                this.analysis.current().argv = prefix;
                Flow::of(
                    assigned,
                    if redirects.is_empty() { Stream::text("") } else { Stream::Unknown },
                )
            } else if prefix.is_empty() {
                this.in_shell(argv, shell.clone(), &routing.input)
            } else {
                let whole = prefix.into_iter().chain(argv.iter().cloned());
                this.analysis.current().argv = whole.collect();
                // The command sees the values, and whether they outlast it depends on the shell.
                let seen = assigned.merge(&shell);
                let names =
                    matches!(&routing.input, Stream::Names(_)) && raw(&assignments[0]) != "IFS=";
                let input = if names { &Stream::Unknown } else { &routing.input };
                this.inner_step(&argv.clone(), |this| this.in_shell(argv, seen, input))
            };
            flow = Flow { output: std::mem::take(&mut flow.output), ..flow.or(shorter) };
            if name.contains(['$', '`', ')']) {
                let current = this.analysis.current;
                this.analysis.steps[current].indirect = true;
                for step in &mut this.analysis.steps[first_step..] {
                    step.indirect = true;
                }
            }
            if routing.diverts {
                flow.failed = either(flow.failed, Some(shell));
                let counts = flow.output == Stream::one(Doubt::Number) && !routing.diverts_output;
                flow.output = if counts { Stream::one(Doubt::Numbers) } else { Stream::Unknown };
            }
            flow
        })
    }

    /// Reads the command without each choice of its `optional` words. When a word vanishes, the
    /// later ones move up into other roles: `awk -F $none 1 'file'` runs `file` as its program.
    fn without_any_of(
        &mut self,
        optional: &[usize],
        argv: &[Arg],
        shell: &Shell,
        input: &Stream,
    ) -> Flow {
        const MAX_OPTIONAL: usize = 3;
        if optional.is_empty() || argv[0].is("echo") {
            return Flow::default();
        } else if optional.len() > MAX_OPTIONAL {
            self.analysis.say(Cause::UnknownFlag, "Too many of its words may expand to nothing.");
            return Flow::default();
        }
        (1..1_usize << optional.len()).fold(Flow::default(), |flow, choice| {
            let mut words = argv.to_vec();
            for (_, &at) in optional.iter().enumerate().rev().filter(|it| choice >> it.0 & 1 == 1) {
                words.remove(at);
            }
            flow.or(
                self.inner_step(&words, |this| this.in_shell(words.clone(), shell.clone(), input))
            )
        })
    }

    fn assignment<'r>(&mut self, raw: &'r str, shell: &Shell) -> (&'r str, Arg) {
        let (target, _) = raw.split_once('=').unwrap_or((raw, ""));
        let whole = self.value(raw, shell);
        let value = whole.part(whole.text.split_once('=').map_or(&whole.text, |(_, value)| value));
        match target.strip_suffix('+') {
            Some(name) => (name, Arg::unknown(Doubt::Word)),
            // The shell also expands a tilde after a colon.
            None if raw.contains(":~") => (target, Arg::unknown(Doubt::Word)),
            None => (target, Arg { doubt: value.doubt.clone().min(Doubt::Word), ..value }),
        }
    }

    /// Runs `argv` as the shell itself would: a function, a builtin or a program.
    pub(super) fn in_shell(&mut self, argv: Vec<Arg>, shell: Shell, input: &Stream) -> Flow {
        self.analysis.current().argv.clone_from(&argv);
        let function = argv[0].literal().and_then(|name| self.functions.get(name)).cloned();
        let called = function.map(|body| {
            let mut inner = shell.clone();
            for (number, arg) in argv.iter().enumerate().skip(1).take(9) {
                inner.set(&number.to_string(), arg.clone());
            }
            let source = self.source("", Some(self.analysis.current));
            self.walk(&body, &source, inner, input)
        });
        // A definition may not have been reached, so the name is read in its usual sense too.
        let flow = self.builtin(&argv, &shell, input).unwrap_or_else(|| {
            let output = self.program(&argv, &Launch { cwd: shell.cwd(), input });
            Flow::of(shell, output)
        });
        called.into_iter().fold(flow, Flow::or)
    }
}

/// Whether a word that is otherwise taken as one harmless word may expand to none.
fn may_vanish(word: &Arg) -> bool {
    (Doubt::Numbers..=Doubt::SafeFile).contains(&word.doubt) && word.is_wholly_computed()
}
