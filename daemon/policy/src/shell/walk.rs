//! Follows a script's lists, pipelines, branches and loops. Every command is read, whether or not
//! it would be reached.

use std::rc::Rc;

use rable::{ListItem, ListOperator, Node, NodeKind};

use super::Walker;
use super::state::{Flow, Shell, any_number, either, is_number};
use crate::arg::{Arg, Doubt};
use crate::cause::Cause;
use crate::step::Effect;
use crate::stream::Stream;
use crate::syntax::{Source, is_name, raw};
use crate::verdict::Verdict;

/// The longest list whose items a loop is read with one by one.
const MAX_TURNS: usize = 256;

impl Walker<'_, '_> {
    pub(super) fn sequence(
        &mut self,
        nodes: &[Node],
        source: &Source<'_>,
        shell: Shell,
        input: &Stream,
    ) -> Flow {
        let items = nodes.iter().map(|node| (node, None));
        self.list(items, source, shell, input)
    }

    fn list<'n>(
        &mut self,
        items: impl Iterator<Item = (&'n Node, Option<ListOperator>)>,
        source: &Source<'_>,
        shell: Shell,
        input: &Stream,
    ) -> Flow {
        let mut flow =
            Flow { succeeded: Some(shell.clone()), output: Stream::text(""), ..Flow::default() };
        let mut joint = None;
        let mut last = shell;
        // Where the current chain of `&&` and `||` began.
        let mut chain = (last.clone(), self.analysis.steps.len());
        for (index, (node, operator)) in items.enumerate() {
            let start = match joint {
                Some(ListOperator::And) => flow.succeeded.take(),
                Some(ListOperator::Or) => flow.failed.take(),
                _ => flow.next(),
            };
            let reached = start.is_some();
            last = start.unwrap_or(last);
            if !matches!(joint, Some(ListOperator::And | ListOperator::Or)) {
                chain = (last.clone(), self.analysis.steps.len());
            }
            // An earlier command may have taken part of the input, or replaced it.
            let rest = if index == 0 { input } else { &Stream::Inherited };
            let mut ended = self.walk(node, source, last.clone(), rest);
            let output =
                if index == 0 { std::mem::take(&mut ended.output) } else { Stream::Unknown };
            if reached {
                flow = flow.or(ended);
            }
            flow.output = output;
            if operator == Some(ListOperator::Background) {
                self.left_running(chain.1, source);
                flow = Flow { jumped: flow.jumped, ..Flow::of(chain.0.clone(), Stream::Unknown) };
            }
            joint = operator;
        }
        flow
    }

    /// The steps from `first` on run in the background. The sandbox would end them with the line.
    fn left_running(&mut self, first: usize, source: &Source<'_>) {
        self.racing = true;
        let mut last_words = source.text.rsplit(['\n', ';', '&']).map(str::trim);
        if last_words.find(|words| !words.is_empty()) == Some("wait") {
            return;
        }
        self.outlives_line(first);
    }

    /// Adds that the opaque steps from `first` on go on after the line has ended.
    pub(super) fn outlives_line(&mut self, first: usize) {
        let opaque = |effect: &Effect| match effect {
            Effect::Plain(cause, _) => {
                cause.verdict() == Verdict::Confine && *cause != Cause::Listing
            }
            _ => false,
        };
        for step in
            self.analysis.steps[first..].iter_mut().filter(|step| step.effects.iter().any(opaque))
        {
            step.effects
                .push(Effect::Plain(Cause::Server, "It is left running in the background.".into()));
        }
    }

    pub(super) fn walk(
        &mut self,
        node: &Node,
        source: &Source<'_>,
        shell: Shell,
        input: &Stream,
    ) -> Flow {
        self.analysis.spend(shell.variable_count() / 16);
        self.nested(|this| this.node(node, source, shell, input)).unwrap_or_default()
    }

    fn node(&mut self, node: &Node, source: &Source<'_>, shell: Shell, input: &Stream) -> Flow {
        match &node.kind {
            NodeKind::Command { .. } => {
                let cwds = shell.cwds.iter();
                let flows = cwds.map(|cwd| {
                    self.simple_command(node, source, shell.moved_to(cwd.clone()), input)
                });
                flows.reduce(Flow::or).unwrap_or_default()
            }
            NodeKind::List { items } => {
                let items = items.iter().map(|ListItem { command, operator }| (command, *operator));
                self.list(items, source, shell, input)
            }
            NodeKind::Pipeline { commands, .. } => self.pipeline(commands, source, shell, input),
            NodeKind::Negation { pipeline } => {
                let flow = self.walk(pipeline, source, shell, input);
                Flow { succeeded: flow.failed, failed: flow.succeeded, ..flow }
            }
            NodeKind::Time { pipeline, .. } => self.walk(pipeline, source, shell, input),
            NodeKind::Empty | NodeKind::Comment { .. } => Flow::of(shell, Stream::text("")),
            _ => {
                let (text, span) = source.locate(node);
                self.step(text, span, source.parent, |this| {
                    this.compound(node, source, shell, input)
                })
            }
        }
    }

    fn pipeline(
        &mut self,
        commands: &[Node],
        source: &Source<'_>,
        shell: Shell,
        input: &Stream,
    ) -> Flow {
        let read = |this: &mut Self| {
            let start = Flow { output: input.clone(), ..Flow::default() };
            commands.iter().fold(start, |last, command| {
                this.walk(command, source, shell.clone(), &last.output)
            })
        };
        let changes = self.analysis.fs.replaced.len();
        let mut last = read(self);
        // The commands run at the same time, so each may find what another has changed.
        if self.analysis.fs.replaced.len() != changes {
            last = read(self);
        }
        // zsh runs the last command in the shell itself, and bash does not.
        let after = last.next().map_or(shell.clone(), |changed| changed.merge(&shell));
        Flow { jumped: last.jumped, ..Flow::of(after, last.output) }
    }

    fn compound(
        &mut self,
        node: &Node,
        source: &Source<'_>,
        mut shell: Shell,
        input: &Stream,
    ) -> Flow {
        let routed = self.redirects(redirects_of(node), source, &shell, input);
        let input = &routed.input;
        let mut flow = match &node.kind {
            NodeKind::Subshell { body, .. } => {
                let output = self.walk(body, source, shell.clone(), input).output;
                Flow::of(shell.clone(), output)
            }
            NodeKind::BraceGroup { body, .. } => self.walk(body, source, shell.clone(), input),
            NodeKind::If { condition, then_body, else_body, .. } => {
                let tested = self.walk(condition, source, shell.clone(), input);
                let input = &Stream::Inherited;
                let then =
                    self.walk(then_body, source, tested.succeeded.unwrap_or(shell.clone()), input);
                let failed = tested.failed.unwrap_or(shell.clone());
                let otherwise = match else_body {
                    Some(body) => self.walk(body, source, failed, input),
                    None => Flow::of(failed, Stream::Unknown),
                };
                then.or(otherwise).or(Flow { jumped: tested.jumped, ..Flow::default() })
            }
            NodeKind::While { condition, body, .. } | NodeKind::Until { condition, body, .. } => {
                let until = matches!(node.kind, NodeKind::Until { .. });
                self.repeat(shell.clone(), |this, shell| {
                    let names = matches!(input, Stream::Names(_))
                        && source.text.matches("read ").count() == 1;
                    let line = if names { input.clone() } else { Stream::Inherited };
                    let mut tested = this.walk(condition, source, shell.clone(), &line);
                    let start = if until { tested.failed.take() } else { tested.succeeded.take() };
                    this.walk(body, source, start.unwrap_or(shell), &Stream::Inherited).or(tested)
                })
            }
            NodeKind::For { var, words, body, .. } => self.for_loop(
                var,
                words.as_deref(),
                body,
                source,
                shell.clone(),
                &Stream::Inherited,
            ),
            NodeKind::ForArith { init, cond, incr, body, .. } => {
                self.arithmetic_text(init, &shell);
                if let Some((name, _)) = init.split_once('=').filter(|it| !it.1.starts_with('=')) {
                    shell.set(name.trim(), Arg::unknown(Doubt::Number));
                }
                self.repeat(shell.clone(), |this, shell| {
                    this.arithmetic_text(cond, &shell);
                    this.arithmetic_text(incr, &shell);
                    this.walk(body, source, shell, &Stream::Inherited)
                })
            }
            NodeKind::Case { word, patterns, .. } => {
                let mut flow = Flow::of(shell.clone(), Stream::Unknown);
                self.value(raw(word), &shell);
                for case in patterns {
                    for pattern in case.patterns.iter() {
                        self.value(raw(pattern), &shell);
                    }
                    let Some(body) = &case.body else { continue };
                    let ended = self.walk(body, source, shell.clone(), &Stream::Inherited);
                    if case.terminator != ";;" {
                        shell = ended.clone().next().map_or(shell.clone(), |it| it.merge(&shell));
                    }
                    flow = flow.or(ended);
                }
                flow
            }
            NodeKind::ConditionalExpr { body, redirects }
                if redirects.iter().all(|it| !is_heredoc(it)) =>
            {
                self.condition(body, &shell);
                Flow::of(shell.clone(), Stream::text(""))
            }
            NodeKind::ArithmeticCommand { raw_content, redirects, .. } if redirects.is_empty() => {
                self.arithmetic_text(raw_content, &shell);
                Flow::of(shell.clone(), Stream::text(""))
            }
            NodeKind::Function { name, body } => {
                self.analysis
                    .say(Cause::InlineCode, "A shell function can stand in for any program.");
                self.walk(body, source, shell.clone(), &Stream::Inherited);
                self.functions.insert(name.clone(), Rc::new((**body).clone()));
                Flow::of(shell.clone(), Stream::text(""))
            }
            _ => {
                self.analysis
                    .say(Cause::Unanalysed, "This kind of compound command is not analysed.");
                Flow::of(shell.clone(), Stream::Unknown)
            }
        };
        if routed.diverts {
            // If the file cannot be opened, the command does not run.
            flow.failed = either(flow.failed, Some(shell));
            flow.output = Stream::Unknown;
        }
        flow
    }

    fn arithmetic_text(&mut self, raw: &str, shell: &Shell) {
        let expression = self.text(raw, shell);
        self.arithmetic(&expression, shell);
    }

    fn for_loop(
        &mut self,
        name: &str,
        words: Option<&[Node]>,
        body: &Node,
        source: &Source<'_>,
        mut shell: Shell,
        input: &Stream,
    ) -> Flow {
        let mut items = Vec::new();
        match words {
            Some(words) => {
                for word in words {
                    self.expand(raw(word), &shell, &mut items);
                }
            }
            None => items.push(Arg::unknown(Doubt::Words)),
        }
        self.assigns(name, &Arg::unknown(Doubt::Word), false);
        if items.is_empty() || items.len() > MAX_TURNS || !self.analysis.is_fresh() {
            let numbers = !items.is_empty() && items.iter().all(is_number);
            items = vec![if numbers { any_number(&items) } else { Arg::unknown(Doubt::Word) }];
        }
        let split = words.unwrap_or_default().iter().all(|word| !raw(word).contains(['"', '\'']));
        let mut jumped = None;
        for mut item in items {
            item.doubt = match item.doubt {
                Doubt::Numbers if split && item.is_wholly_computed() => Doubt::Number,
                doubt => doubt.min(Doubt::Word),
            };
            let turn = |this: &mut Self, mut shell: Shell| {
                shell.set(name, item.clone());
                this.walk(body, source, shell, input)
            };
            // A word with a hole may stand for any number of items.
            let mut flow = match item.literal() {
                Some(_) => turn(self, shell.clone()),
                None => self.repeat(shell.clone(), turn),
            };
            jumped = either(jumped, flow.jumped.clone());
            shell = either(flow.next(), flow.jumped).unwrap_or(shell);
        }
        let after = jumped.iter().fold(shell, Shell::merge);
        Flow { jumped, ..Flow::of(after, Stream::Unknown) }
    }

    /// Reads a loop's turn until another would teach nothing new.
    fn repeat(&mut self, mut shell: Shell, turn: impl Fn(&mut Self, Shell) -> Flow) -> Flow {
        let changes = |this: &Self| (this.analysis.fs.changes(), this.counters.len());
        loop {
            let before = changes(self);
            let mut flow = turn(self, shell.clone());
            let after = either(flow.next(), flow.jumped.clone());
            let merged = after.iter().fold(shell.clone(), Shell::merge);
            if (merged == shell && changes(self) == before) || !self.analysis.spend(1) {
                // `break 2` leaves the loop around this one too.
                return Flow { jumped: flow.jumped, ..Flow::of(merged, Stream::Unknown) };
            }
            shell = merged;
        }
    }

    /// Reads the inside of `[[ … ]]`.
    fn condition(&mut self, node: &Node, shell: &Shell) {
        self.nested(|this| match &node.kind {
            NodeKind::CondAnd { left, right } | NodeKind::CondOr { left, right } => {
                this.condition(left, shell);
                this.condition(right, shell);
            }
            NodeKind::CondNot { operand: inner } | NodeKind::CondParen { inner } => {
                this.condition(inner, shell)
            }
            NodeKind::UnaryTest { op, operand } => {
                let first = this.analysis.current().effects.len();
                let name = this.value(raw(operand), shell);
                if matches!(op.as_str(), "-n" | "-z") {
                    this.only_probes(first);
                }
                if matches!(op.as_str(), "-v" | "-R") && !name.literal().is_some_and(is_name) {
                    this.analysis
                        .say(Cause::InlineCode, "Testing a computed variable name can run code.");
                }
            }
            NodeKind::BinaryTest { op, left, right } => {
                let left = this.value(raw(left), shell);
                let right = if op == "=~" {
                    this.text(raw(right), shell)
                } else {
                    this.value(raw(right), shell)
                };
                if op == "=~" && (right.text.contains("<(") || right.text.contains(">(")) {
                    this.analysis.say(Cause::Unanalysed, "A pattern holds a process substitution.");
                }
                if matches!(op.as_str(), "-eq" | "-ne" | "-lt" | "-le" | "-gt" | "-ge") {
                    this.arithmetic(&left, shell);
                    this.arithmetic(&right, shell);
                }
            }
            _ => this.analysis.say(Cause::Unanalysed, "This kind of test is not analysed."),
        });
    }
}

fn is_heredoc(node: &Node) -> bool {
    matches!(node.kind, NodeKind::HereDoc { .. })
}

fn redirects_of(node: &Node) -> &[Node] {
    match &node.kind {
        NodeKind::If { redirects, .. }
        | NodeKind::While { redirects, .. }
        | NodeKind::Until { redirects, .. }
        | NodeKind::For { redirects, .. }
        | NodeKind::ForArith { redirects, .. }
        | NodeKind::Case { redirects, .. }
        | NodeKind::Subshell { redirects, .. }
        | NodeKind::BraceGroup { redirects, .. }
        | NodeKind::ConditionalExpr { redirects, .. } => redirects,
        _ => &[],
    }
}
