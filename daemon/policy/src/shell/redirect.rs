//! Redirections and here-documents.

use std::rc::Rc;

use rable::{Node, NodeKind};

use super::Walker;
use super::state::Shell;
use crate::arg::{Arg, Doubt};
use crate::cause::Cause;
use crate::step::{Effect, Usage};
use crate::stream::Stream;
use crate::syntax::{Source, is_neutral, raw};

/// How a command's streams are connected.
pub(super) struct Routing {
    pub input: Stream,
    /// A redirection may fail, or changes what the command's output holds.
    pub diverts: bool,
    /// More than its input is diverted.
    pub diverts_output: bool,
}

impl Walker<'_, '_> {
    pub(super) fn redirects(
        &mut self,
        nodes: &[Node],
        source: &Source<'_>,
        shell: &Shell,
        input: &Stream,
    ) -> Routing {
        let mut routing = Routing { input: input.clone(), diverts: false, diverts_output: false };
        let mut inputs = 0;
        for node in nodes {
            let (fd, given) = match &node.kind {
                NodeKind::Redirect { op, .. } if is_neutral(node) => {
                    routing.diverts |= op == ">&";
                    routing.diverts_output |= op == ">&";
                    continue;
                }
                NodeKind::HereDoc { delimiter, content, quoted, fd, .. } => {
                    self.analysis.spend(source.text.len() / 256);
                    if self.analysis.limit.is_none() && source.has_doubtful_end(delimiter) {
                        self.analysis
                            .say(Cause::Unanalysed, "It is not clear where a here-document ends.");
                    }
                    let body =
                        if *quoted { Arg::known(content) } else { self.text(content, shell) };
                    (*fd, Stream::Text(Rc::new(body)))
                }
                NodeKind::Redirect { op, target, fd, varfd: None } if op == "<<<" => {
                    let mut body = self.value(raw(target), shell);
                    body.text.push('\n');
                    (*fd, Stream::Text(Rc::new(body)))
                }
                NodeKind::Redirect { op, target, fd: fd @ ..=9, varfd: None } => {
                    routing.diverts = true;
                    routing.diverts_output |= op != "<";
                    self.redirect(op, raw(target), *fd, shell);
                    if !op.starts_with('<') && op != ">&-" && *fd != 0 {
                        continue;
                    }
                    (*fd, Stream::Inherited)
                }
                _ => {
                    self.analysis
                        .say(Cause::Unanalysed, "This kind of redirection is not analysed.");
                    continue;
                }
            };
            if fd <= 0 {
                // zsh joins several inputs, a pipe among them, where bash takes the last.
                if given.literal().is_some() && *input != Stream::Inherited {
                    self.analysis.say(
                        Cause::InlineCode,
                        "bash and zsh differ on which input a command gets.",
                    );
                }
                routing.input = if inputs == 0 { given } else { Stream::Inherited };
                inputs += 1;
            }
        }
        routing
    }

    fn redirect(&mut self, operator: &str, raw: &str, fd: i32, shell: &Shell) {
        let mut targets = Vec::new();
        self.expand(raw, shell, &mut targets);
        if raw.is_empty() {
            self.analysis.say(Cause::Unanalysed, "A redirection has no target.");
        }
        for target in &targets {
            let descriptor =
                target.literal().is_some_and(|it| it.bytes().all(|b| b.is_ascii_digit()));
            let socket =
                target.text.strip_prefix("/dev/tcp/").or(target.text.strip_prefix("/dev/udp/"));
            let usage = match operator {
                ">&-" if fd == 2 => continue,
                ">&-" => {
                    self.analysis.say(Cause::Redirect, "Its output is suppressed.");
                    continue;
                }
                ">&" | "<&" if descriptor && matches!(target.text.as_str(), "1" | "2") => continue,
                ">&" | "<&" if descriptor => {
                    self.analysis
                        .say(Cause::Redirect, "Its streams are routed through other descriptors.");
                    self.analysis
                        .say(Cause::UnknownFlag, "What a descriptor leads to is not followed.");
                    continue;
                }
                _ if socket.is_some() => {
                    let host = socket.and_then(|it| it.split('/').next()).unwrap_or_default();
                    self.analysis
                        .add(Effect::Host { host: host.to_ascii_lowercase(), sends: true });
                    continue;
                }
                // A file opened as standard output can be written through `/dev/stdout`.
                "<" if !matches!(fd, 1 | 2) => Usage::Read,
                "<" | "<>" | "<&" => {
                    self.analysis.uses_by(shell.cwd(), target, Usage::Read, true);
                    Usage::Edit
                }
                ">>" | "&>>" => Usage::Edit,
                _ => Usage::Replace,
            };
            // A computed name may be one of bash's network paths.
            if target.doubt > Doubt::SafeFile && usage == Usage::Read {
                self.analysis.say(Cause::MaySeeSecret, "Its input comes from a computed path.");
            }
            if usage.writes() && target.text.starts_with('!') {
                self.analysis
                    .say(Cause::Unanalysed, "zsh reads `>!` as an operator, and bash does not.");
            }
            self.analysis.uses_by(shell.cwd(), target, usage, true);
        }
    }
}
