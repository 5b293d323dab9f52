//! Expands words as far as they can be known before the line runs.

use approvald_base::places::is_secret_variable;
use approvald_base::places::path::file_name;

use super::Walker;
use super::state::{Shell, any_number, is_number};
use crate::arg::{Arg, Doubt, HOLE, cite};
use crate::cause::Cause;
use crate::glob;
use crate::stream::Stream;
use crate::syntax::{Piece, braces, is_name, word};

/// The longest value that is kept.
const MAX_VALUE_BYTES: usize = 64 << 10;

/// One word in the making.
#[derive(Default)]
struct Field {
    /// Its text as a wildcard pattern, with what was quoted escaped.
    pattern: String,
    doubt: Doubt,
    /// It stays a word even if it is empty.
    quoted: bool,
}

impl Field {
    fn push(&mut self, value: &Arg) {
        self.pattern.push_str(&glob::escape(&value.text));
        let alone = self.doubt == Doubt::None && self.pattern.len() == value.text.len();
        let doubt =
            if value.doubt == Doubt::SafeFile && !alone { &Doubt::Word } else { &value.doubt };
        self.doubt = self.doubt.clone().max(doubt.clone());
    }

    fn finish(self) -> Arg {
        if self.pattern.len() > MAX_VALUE_BYTES {
            return Arg::unknown(self.doubt.max(Doubt::Word));
        }
        let text = glob::unescape(&self.pattern);
        let altered = self.doubt == Doubt::SafeFile && text.chars().ne([HOLE]);
        Arg { text, doubt: if altered { Doubt::Word } else { self.doubt }, sweeps: false }
    }
}

/// Whether every shell takes the text as arithmetic. Some run `((a) | (b))` as commands.
fn is_expression(text: &str) -> bool {
    let depth = text.chars().try_fold(0_usize, |depth, c| match c {
        '(' => Some(depth + 1),
        ')' => depth.checked_sub(1),
        _ => (c.is_ascii_alphanumeric() || "_ \t\n+-*/%<>=!&|^~?:,.".contains(c)).then_some(depth),
    });
    depth == Some(0)
}

/// The result of `${name%.*}` and its kin, where the pattern's only wildcard is a live `*`.
fn trimmed(value: &Arg, operator: &str, operand: &[Piece<'_>], quoted: bool) -> Option<String> {
    const MAX_BYTES: usize = 256;
    let pattern: &str = match operand {
        [Piece::Bare(pattern)] => pattern,
        [Piece::Quoted(pattern)] if quoted => pattern,
        _ => return None,
    };
    let plain =
        pattern.len() < 16 && pattern.chars().all(|c| c.is_alphanumeric() || "*./-_:".contains(c));
    let text = value.literal().filter(|text| plain && text.len() <= MAX_BYTES)?;
    let mut cuts = (0..=text.len()).filter_map(|at| text.split_at_checked(at));
    let is_start = |cut: &(&str, &str)| glob::matches(pattern, cut.0);
    let is_end = |cut: &(&str, &str)| glob::matches(pattern, cut.1);
    let rest = match operator {
        "#" => cuts.find(is_start).map(|cut| cut.1),
        "##" => cuts.rfind(is_start).map(|cut| cut.1),
        "%" => cuts.rfind(is_end).map(|cut| cut.0),
        "%%" => cuts.find(is_end).map(|cut| cut.0),
        _ => return None,
    };
    Some(rest.unwrap_or(text).to_owned())
}

impl Walker<'_, '_> {
    /// Expands a command's word into the arguments that it gives.
    pub(super) fn expand(&mut self, raw: &str, shell: &Shell, args: &mut Vec<Arg>) {
        let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"%+,-./:@_".contains(&byte);
        if !self.analysis.spend(1) || raw.bytes().all(plain) {
            return args.push(Arg::known(raw));
        }
        if !raw.contains('{') || !(raw.contains(',') || raw.contains("..")) {
            return self.expand_one(raw, shell, args);
        }
        match braces::expand(raw) {
            Some(words) => {
                for word in &words {
                    self.expand_one(word, shell, args);
                }
            }
            None => {
                self.value(raw, shell);
                self.analysis
                    .say(Cause::UnknownFlag, "A brace expansion is too large or odd to follow.");
                args.push(Arg::unknown(Doubt::Words));
            }
        }
    }

    fn expand_one(&mut self, raw: &str, shell: &Shell, args: &mut Vec<Arg>) {
        let Some(pieces) = self.scanned(raw, word::scan(raw)) else {
            return args.push(Arg::unknown(Doubt::Words));
        };
        for field in self.fields(&pieces, shell, true) {
            if !glob::has_wildcard(&field.pattern) {
                let vanishes = field.pattern.is_empty() && !field.quoted;
                if !vanishes {
                    args.push(field.finish());
                }
                continue;
            }
            let cwd = shell.cwd().or(field.pattern.starts_with('/').then_some("/"));
            let cwd = cwd.filter(|_| field.doubt == Doubt::None);
            let last = field.pattern.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
            let sweeps = last.bytes().all(|byte| byte == b'*');
            match cwd.and_then(|cwd| self.analysis.fs.glob(cwd, &field.pattern)) {
                Some(found) if found.is_empty() => args.push(Arg { sweeps, ..field.finish() }),
                Some(found) => {
                    self.analysis.spend(found.len());
                    args.extend(found.into_iter().map(|path| Arg { sweeps, ..Arg::known(path) }));
                }
                None => {
                    let text = format!("{}{HOLE}", field.finish().text);
                    args.push(Arg { text, doubt: Doubt::Words, sweeps });
                }
            }
        }
    }

    fn scanned<T>(&mut self, raw: &str, pieces: Option<T>) -> Option<T> {
        if pieces.is_none() {
            self.analysis
                .say(Cause::Unanalysed, format!("The quoting of {} could not be read.", cite(raw)));
        }
        self.analysis.spend(1 + raw.len() / 256);
        pieces.filter(|_| self.analysis.limit.is_none())
    }

    /// Expands a word that is neither split nor matched against files, such as an assigned value.
    pub(super) fn value(&mut self, raw: &str, shell: &Shell) -> Arg {
        let pieces = self.scanned(raw, word::scan(raw));
        pieces.map_or(Arg::unknown(Doubt::Word), |pieces| self.joined(&pieces, shell))
    }

    /// Expands the body of a here-document.
    pub(super) fn text(&mut self, raw: &str, shell: &Shell) -> Arg {
        let pieces = self.scanned(raw, word::scan_text(raw));
        pieces.map_or(Arg::unknown(Doubt::Word), |pieces| self.joined(&pieces, shell))
    }

    pub(super) fn joined(&mut self, pieces: &[Piece<'_>], shell: &Shell) -> Arg {
        self.fields(pieces, shell, false).pop().unwrap_or_default().finish()
    }

    fn fields(&mut self, pieces: &[Piece<'_>], shell: &Shell, splits: bool) -> Vec<Field> {
        let mut fields = Vec::new();
        let mut field = Field::default();
        for (index, piece) in pieces.iter().enumerate() {
            let (mut value, quoted) = match piece {
                Piece::Bare(text) => {
                    let rest = if index == 0 {
                        self.start(text, pieces.len(), shell, &mut field)
                    } else {
                        text
                    };
                    field.pattern.push_str(rest);
                    continue;
                }
                Piece::Quoted(text) => {
                    field.quoted = true;
                    field.pattern.push_str(&glob::escape(text));
                    continue;
                }
                Piece::Parameter { name, operator, operand, quoted } => {
                    let trimmed = trimmed(&self.lookup(name, shell), operator, operand, *quoted);
                    let value = self.parameter(name, operator, operand, shell);
                    (trimmed.map_or(value, Arg::known), *quoted)
                }
                Piece::Command { script, quoted } => {
                    let output = self.substitute(script, shell);
                    (self.captured(&output, shell, *quoted || !splits), *quoted)
                }
                Piece::Process(script) => {
                    self.racing = true;
                    self.substitute(script, shell);
                    (Arg::known("/dev/fd/63"), true)
                }
                Piece::Arithmetic(expression) => {
                    let expression = self.joined(expression, shell);
                    self.arithmetic(&expression, shell);
                    (Arg::unknown(Doubt::Number), true)
                }
                Piece::Array(elements) => {
                    if self.joined(elements, shell).text.contains("]=") || splits {
                        self.analysis
                            .say(Cause::InlineCode, "What looks like an array here can run code.");
                    }
                    (Arg::unknown(Doubt::Words), true)
                }
                Piece::Unproved(inner) => {
                    self.joined(inner, shell);
                    let sentence = "An expansion can run code, or is read differently by zsh.";
                    self.analysis.say(Cause::InlineCode, sentence);
                    (Arg::unknown(Doubt::Words), true)
                }
            };
            self.analysis.spend(value.text.len() / 256);
            let changes = |c: char| " \t\n*?[\\".contains(c);
            if quoted || !splits || !(value.text.contains(changes) || value.doubt == Doubt::Word) {
                field.push(&value);
            } else if value.doubt == Doubt::None {
                if matches!(piece, Piece::Parameter { .. }) {
                    let sentence = "bash splits an unquoted variable into words, and zsh does not.";
                    self.analysis.say(Cause::UnknownFlag, sentence);
                }
                for (index, part) in value.text.split([' ', '\t', '\n']).enumerate() {
                    if index > 0 {
                        fields.push(std::mem::take(&mut field));
                    }
                    field.pattern.push_str(&part.replace('\\', r"\\"));
                }
            } else {
                value.doubt = Doubt::Words;
                field.push(&value);
            }
        }
        fields.push(field);
        fields
    }

    /// Expands what is special at a word's start, and returns the rest of its first piece.
    fn start<'t>(
        &mut self,
        text: &'t str,
        pieces: usize,
        shell: &Shell,
        field: &mut Field,
    ) -> &'t str {
        let command = |name: &str| name.starts_with(|c: char| c.is_ascii_alphabetic());
        if text.strip_prefix('=').is_some_and(command) && !text[1..].contains('=') {
            self.analysis
                .say(Cause::UnknownFlag, format!("zsh reads {} as a program's path.", cite(text)));
        }
        // bash also expands a tilde after `name=`, as in `dd of=~/file`.
        let assigned = text.split_once("=~").filter(|(name, _)| is_name(name));
        let (before, tilde) = text.split_at(assigned.map_or(0, |(name, _)| name.len() + 1));
        let Some(after) = tilde.strip_prefix('~') else { return text };
        let (user, rest) = after.split_at(after.find('/').unwrap_or(after.len()));
        field.pattern.push_str(before);
        let home = self.analysis.context.home();
        field.push(&match user {
            _ if rest.is_empty() && pieces > 1 => Arg::unknown(Doubt::Word),
            "" => self.lookup("HOME", shell),
            "+" => self.lookup("PWD", shell),
            _ if user == file_name(home) => Arg::known(home),
            _ => Arg::unknown(Doubt::Word),
        });
        rest
    }

    /// The value that a command substitution gives.
    fn captured(&mut self, output: &Stream, shell: &Shell, whole: bool) -> Arg {
        match output {
            Stream::Text(text) => text.part(text.text.trim_end_matches('\n')),
            Stream::Names(names) if !names.null => {
                let files = self.analysis.named_files(output, shell.cwd(), true);
                if whole { Arg { doubt: files.doubt.min(Doubt::Word), ..files } } else { files }
            }
            _ => Arg::unknown(Doubt::Word),
        }
    }

    pub(super) fn lookup(&self, name: &str, shell: &Shell) -> Arg {
        match (shell.variable(name), name) {
            (_, "@" | "*") => Arg::unknown(Doubt::Words),
            (_, "_" | "REPLY" | "OLDPWD" | "BASH_REMATCH") => Arg::unknown(Doubt::Word),
            (_, "!") => Arg::unknown(Doubt::Numbers),
            (_, "?" | "$" | "#" | "RANDOM" | "SECONDS" | "LINENO" | "UID" | "PPID") => {
                Arg::unknown(Doubt::Number)
            }
            (Some(value), _) if !is_number(value) && !self.counters.contains(name) => value.clone(),
            (Some(value), _) if !is_number(value) => Arg::unknown(Doubt::Word),
            (Some(value), _) if self.counters.contains(name) => any_number([value]),
            (None, _) if self.counters.contains(name) => Arg::unknown(Doubt::Numbers),
            (Some(value), _) => value.clone(),
            (None, "HOME") => Arg::known(self.analysis.context.home()),
            (None, "PWD") => shell.cwd().map_or(Arg::unknown(Doubt::Word), Arg::known),
            (None, "USER" | "LOGNAME" | "HOSTNAME" | "SHELL") => Arg::unknown(Doubt::Token),
            (None, _) => Arg::unknown(Doubt::Word),
        }
    }

    fn parameter(
        &mut self,
        name: &str,
        operator: &str,
        operand: &[Piece<'_>],
        shell: &Shell,
    ) -> Arg {
        let operand = self.joined(operand, shell);
        let value = self.lookup(name, shell);
        // A computed value may still be the inherited one, but those have names in upper case.
        let set_here = shell.variable(name).is_some_and(|value| {
            value.doubt < Doubt::Word || !name.contains(|c: char| c.is_ascii_uppercase())
        });
        if !set_here && !matches!(operator, "len" | "+" | ":+") && is_secret_variable(name) {
            self.analysis.say(Cause::Secret, format!("`${name}` looks like a secret."));
        }
        let affix = operand.literal().filter(|text| !glob::has_wildcard(text));
        match (operator, value.literal(), affix) {
            ("", ..) => value,
            ("len", ..) => Arg::unknown(Doubt::Number),
            ("[]", ..) if name == "PIPESTATUS" => Arg::unknown(Doubt::Number),
            ("[]", ..) => Arg::unknown(Doubt::Words),
            (":-" | ":?", Some(text), _) if !text.is_empty() => value,
            ("%" | "%%", Some(text), Some(end)) => {
                Arg::known(text.strip_suffix(end).unwrap_or(text))
            }
            ("#" | "##", Some(text), Some(start)) => {
                Arg::known(text.strip_prefix(start).unwrap_or(text))
            }
            _ => Arg::unknown(value.doubt.max(operand.doubt).max(Doubt::Word)),
        }
    }

    /// Checks an arithmetic expression. A variable's value is evaluated in turn, and can run code
    /// unless it is a number.
    pub(super) fn arithmetic(&mut self, expression: &Arg, shell: &Shell) {
        let text = expression.expression().unwrap_or_else(|| "[".into());
        let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let names: Vec<&str> = words.filter(|word| is_name(word)).collect();
        let initialised =
            text.split_once('=').filter(|(_, value)| value.trim().parse::<u32>().is_ok());
        let numeric = |name: &&str| {
            is_number(&self.lookup(name, shell))
                || initialised.is_some_and(|it| it.0.trim() == *name)
        };
        let changes = text.contains("++") || text.contains("--") || text.contains('=');
        if !is_expression(&text) || !names.iter().all(numeric) {
            self.analysis.say(
                Cause::InlineCode,
                "Arithmetic on a value that may be no number can run code.",
            );
        } else if changes {
            for name in &names {
                self.assigns(name, &Arg::unknown(Doubt::Number), false);
                self.counters.insert((*name).to_owned());
            }
        }
    }
}
