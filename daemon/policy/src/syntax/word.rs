//! Reads the quotes and expansions of one word, which the parser leaves as raw text.
//!
//! The scanner and the parser check each other: a word in which the scanner meets a live
//! separator, or a substitution whose inside does not parse, makes the whole line unanalysed.

use std::borrow::Cow;

use super::script::is_name;

const MAX_DEPTH: usize = 32;

/// One piece of a word.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Piece<'a> {
    /// Unquoted text, in which wildcards, braces and a tilde are live.
    Bare(&'a str),
    /// Text that stands for itself.
    Quoted(Cow<'a, str>),
    /// `$name`, or `${name…}` with an operator and its operand.
    Parameter { name: &'a str, operator: &'a str, operand: Vec<Piece<'a>>, quoted: bool },
    /// `$(script)` or backticks.
    Command { script: Cow<'a, str>, quoted: bool },
    /// `<(script)` or `>(script)`.
    Process(&'a str),
    /// `$((expression))`.
    Arithmetic(Vec<Piece<'a>>),
    /// The elements of `name=(…)`.
    Array(Vec<Piece<'a>>),
    /// An expansion that can run code, or that shells read differently, with what it holds.
    Unproved(Vec<Piece<'a>>),
}

/// Scans one word. `None`: it is malformed.
pub(crate) fn scan(word: &str) -> Option<Vec<Piece<'_>>> {
    Scanner { rest: word, depth: 0 }.pieces(Within::Word)
}

/// Scans the body of a here-document whose delimiter is not quoted, or an arithmetic expression.
pub(crate) fn scan_text(text: &str) -> Option<Vec<Piece<'_>>> {
    Scanner { rest: text, depth: 0 }.pieces(Within::Text)
}

/// The word's value, if it is made of text alone.
pub(crate) fn fixed(pieces: &[Piece<'_>]) -> Option<String> {
    pieces.iter().try_fold(String::new(), |value, piece| match piece {
        Piece::Bare(text) => Some(value + text),
        Piece::Quoted(text) => Some(value + text),
        _ => None,
    })
}

#[derive(Clone, Copy, PartialEq)]
enum Within {
    Word,
    Array,
    DoubleQuotes,
    Text,
    Braces { quoted: bool },
}

struct Scanner<'a> {
    rest: &'a str,
    depth: usize,
}

impl<'a> Scanner<'a> {
    fn take(&mut self, bytes: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(bytes);
        self.rest = rest;
        taken
    }

    fn eat(&mut self, start: &str) -> bool {
        self.rest.strip_prefix(start).map(|rest| self.rest = rest).is_some()
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        self.take(self.rest.find(|c| !wanted(c)).unwrap_or(self.rest.len()))
    }

    /// Takes the text up to `end`, which a backslash escapes if `escapes`, and skips `end`.
    fn until(&mut self, end: u8, escapes: bool) -> Option<&'a str> {
        let mut at = 0;
        while *self.rest.as_bytes().get(at)? != end {
            at += if escapes && self.rest.as_bytes()[at] == b'\\' { 2 } else { 1 };
        }
        let taken = self.take(at);
        self.take(1);
        Some(taken)
    }

    /// Reads up to and including the end of the construct that `within` names.
    fn pieces(&mut self, within: Within) -> Option<Vec<Piece<'a>>> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return None;
        }
        let quoted =
            !matches!(within, Within::Word | Within::Array | Within::Braces { quoted: false });
        let mut pieces = Vec::new();
        loop {
            let Some(c) = self.rest.chars().next() else {
                if !matches!(within, Within::Word | Within::Text) {
                    return None;
                }
                break;
            };
            let before = self.rest;
            self.take(c.len_utf8());
            match (c, within) {
                ('"', Within::DoubleQuotes)
                | ('}', Within::Braces { .. })
                | (')', Within::Array) => break,
                ('\\', _) => pieces.extend(self.escape(within, quoted)),
                ('$', _) => self.dollar(quoted, &mut pieces)?,
                ('`', _) => {
                    let script = unescape_backticks(self.until(b'`', true)?, within).into();
                    pieces.push(Piece::Command { script, quoted });
                }
                ('"', Within::Word | Within::Array | Within::Braces { .. }) => {
                    pieces.push(Piece::Quoted("".into()));
                    pieces.extend(self.pieces(Within::DoubleQuotes)?);
                }
                ('\'', _) if !quoted => {
                    pieces.push(Piece::Quoted(self.until(b'\'', false)?.into()))
                }
                // Here single quotes hide the closing brace, but not always a substitution.
                ('\'', Within::Braces { .. }) => {
                    let text = self.until(b'\'', false)?;
                    if text.contains(['$', '`', '}', '"']) {
                        return None;
                    }
                    pieces.push(Piece::Unproved(Vec::new()));
                }
                ('<' | '>', _) if !quoted && self.eat("(") => {
                    pieces.push(Piece::Process(self.script()?))
                }
                ('(', Within::Word) if starts_array(&pieces) => {
                    pieces.push(Piece::Array(self.pieces(Within::Array)?));
                    // zsh would run what follows as a command.
                    if !self.rest.is_empty() {
                        return None;
                    }
                }
                // In zsh this can start a glob qualifier or a substitution, and both run code.
                ('(', Within::Braces { quoted: false }) => pieces.push(Piece::Unproved(Vec::new())),
                (' ' | '\t' | '\n', Within::Array) => pieces.push(Piece::Bare(" ")),
                (
                    ' ' | '\t' | '\n' | ';' | '&' | '|' | '<' | '>' | '(' | ')',
                    Within::Word | Within::Array,
                )
                | ('#', Within::Array) => return None,
                _ => {
                    let special: &str = if quoted { "\\$`\"'}" } else { "\\$`\"'} \t\n;&|<>()" };
                    let closes = matches!(within, Within::Braces { .. });
                    let run = self.take_while(|c| !special.contains(c) || (c == '}' && !closes));
                    let text = &before[..c.len_utf8() + run.len()];
                    pieces.push(if quoted {
                        Piece::Quoted(text.into())
                    } else {
                        Piece::Bare(text)
                    });
                }
            }
        }
        self.depth -= 1;
        Some(pieces)
    }

    fn escape(&mut self, within: Within, quoted: bool) -> Option<Piece<'a>> {
        let text = match self.rest.chars().next() {
            Some('\n') => {
                self.take(1);
                return None;
            }
            Some(c) if !quoted || matches!(c, '$' | '`' | '\\') => self.take(c.len_utf8()),
            Some('"') if within != Within::Text => self.take(1),
            Some('}' | '\'') if matches!(within, Within::Braces { .. }) => self.take(1),
            _ => "\\",
        };
        Some(Piece::Quoted(text.into()))
    }

    /// Reads what follows a `$`.
    fn dollar(&mut self, quoted: bool, pieces: &mut Vec<Piece<'a>>) -> Option<()> {
        // A line continuation vanishes before the shell looks at what follows the `$`.
        if self.rest.starts_with("\\\n") {
            return None;
        }
        let piece = if self.eat("((") {
            let expression = self.balanced(b'(', b')')?;
            if !self.eat(")") {
                return None;
            }
            Piece::Arithmetic(self.nested(expression)?)
        } else if self.eat("(") {
            Piece::Command { script: self.script()?.into(), quoted }
        } else if self.eat("[") {
            let expression = self.balanced(b'[', b']')?;
            Piece::Unproved(self.nested(expression)?)
        } else if self.eat("{") {
            self.braces(quoted)?
        } else if !quoted && self.eat("'") {
            decode(self.until(b'\'', true)?)
                .map_or(Piece::Unproved(vec![]), |it| Piece::Quoted(it.into()))
        } else if !quoted && self.eat("\"") {
            Piece::Unproved(self.pieces(Within::DoubleQuotes)?)
        } else {
            let name = self.name(false);
            let zsh_flag = self.rest.starts_with(['=', '~', '^', '+'])
                && self.rest[1..].starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
            if name.is_empty() && zsh_flag {
                Piece::Unproved(Vec::new())
            } else if name.is_empty() {
                Piece::Quoted("$".into())
            } else {
                if self.rest.starts_with("\\\n") {
                    return None;
                }
                let plain = Piece::Parameter { name, operator: "", operand: Vec::new(), quoted };
                if is_zsh_suffix(self.rest) { Piece::Unproved(vec![plain]) } else { plain }
            }
        };
        pieces.push(piece);
        Some(())
    }

    fn nested(&self, text: &'a str) -> Option<Vec<Piece<'a>>> {
        Scanner { rest: text, depth: self.depth }.pieces(Within::Text)
    }

    fn name(&mut self, braced: bool) -> &'a str {
        match self.rest.chars().next() {
            Some('0'..='9') if braced => self.take_while(|c| c.is_ascii_digit()),
            Some('0'..='9' | '@' | '*' | '#' | '?' | '-' | '$' | '!') => self.take(1),
            _ => self.take_while(|c| c.is_ascii_alphanumeric() || c == '_'),
        }
    }

    /// Reads what follows `${`. The length of a parameter has the operator `len`.
    fn braces(&mut self, quoted: bool) -> Option<Piece<'a>> {
        const OPERATORS: &[&str] = &[
            ":-", ":+", ":?", "-", "+", "?", "##", "#", "%%", "%", "//", "/", "^^", "^", ",,", ",",
            ":",
        ];
        // `${ command; }` runs a command in newer shells.
        if self.rest.starts_with([' ', '\t', '\n', '|', '\\']) {
            return None;
        }
        let length = !self.rest.starts_with("#}") && self.eat("#");
        let name = self.name(true);
        let index = self.rest.strip_prefix('[').and_then(|rest| rest.split_once(']'));
        let plain = |it: &str| matches!(it, "@" | "*") || it.bytes().all(|b| b.is_ascii_digit());
        let element = index.filter(|(it, _)| plain(it)).map(|(_, rest)| self.rest = rest).is_some();
        let assigns = self.rest.starts_with(":=");
        let operator = OPERATORS.iter().copied().find(|it| !assigns && self.eat(it)).unwrap_or("");
        let mut operand = self.pieces(Within::Braces { quoted })?;
        let numeric = |it: String| it.chars().all(|c| c.is_ascii_digit() || " :-".contains(c));
        let understood = match operator {
            "" => operand.is_empty(),
            ":" => fixed(&operand).is_some_and(numeric),
            _ => !length && name != "!",
        };
        if name.is_empty() || !understood {
            operand.push(Piece::Parameter { name, operator: "", operand: Vec::new(), quoted });
            return Some(Piece::Unproved(operand));
        }
        let operator = if length {
            "len"
        } else if element {
            "[]"
        } else {
            operator
        };
        Some(Piece::Parameter { name, operator, operand, quoted })
    }

    /// Takes the text up to the `close` that matches an `open` already read.
    fn balanced(&mut self, open: u8, close: u8) -> Option<&'a str> {
        let mut depth = 1_usize;
        let end = self.rest.bytes().position(|byte| {
            depth = depth + usize::from(byte == open) - usize::from(byte == close);
            depth == 0
        })?;
        let inside = self.take(end);
        self.take(1);
        (!inside.contains(['\'', '\\'])).then_some(inside)
    }

    /// Takes a script up to the `)` that ends a substitution.
    fn script(&mut self) -> Option<&'a str> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return None;
        }
        let start = self.rest;
        let mut open = 0_usize;
        let mut word_start = true;
        let mut command_start = true;
        let mut heredocs = Vec::new();
        // For each `case` that has not ended, how many parentheses were open at its start.
        let mut cases = Vec::new();
        let mut first_pattern_end = None;
        loop {
            if command_start {
                if self.rest.starts_with("case ") {
                    cases.push(open);
                } else if self.rest.starts_with("esac") {
                    cases.pop();
                }
            }
            let c = self.rest.chars().next()?;
            self.take(c.len_utf8());
            match c {
                ')' if cases.last() == Some(&open) => {
                    first_pattern_end.get_or_insert(start.len() - self.rest.len());
                }
                ')' if open == 0 => break,
                ')' => open -= 1,
                '(' => open += 1,
                '\\' => {
                    self.escape(Within::Word, false);
                }
                '\'' => {
                    self.until(b'\'', false)?;
                }
                '`' => {
                    self.until(b'`', true)?;
                }
                '"' => {
                    self.pieces(Within::DoubleQuotes)?;
                }
                '$' => self.dollar(false, &mut Vec::new())?,
                '#' if word_start => {
                    self.take_while(|c| c != '\n');
                }
                '<' if !self.eat("<<") && self.eat("<") => {
                    let strips = self.eat("-");
                    self.take_while(|c| c == ' ' || c == '\t');
                    let raw = self.take_while(|c| !" \t\n;&|<>()".contains(c));
                    heredocs.push((raw.replace(['\'', '"', '\\'], ""), strips));
                }
                '\n' => {
                    for (delimiter, strips) in heredocs.drain(..) {
                        let tabs: &[char] = if strips { &['\t'] } else { &[] };
                        while self.until(b'\n', false)?.trim_start_matches(tabs) != delimiter {}
                    }
                }
                _ => {}
            }
            word_start = " \t\n;&|(".contains(c);
            command_start = "\n;&|(".contains(c) || (command_start && word_start);
        }
        self.depth -= 1;
        let script = &start[..start.len() - self.rest.len() - 1];
        // The bash of macOS ends the substitution at a pattern, so the rest must quote nothing.
        let rest = first_pattern_end.map_or("", |end| &script[end..]);
        let is_clear = heredocs.is_empty() && !rest.contains(['\'', '"', '\\', '#', '<']);
        is_clear.then_some(script)
    }
}

fn is_assignment(start: &str) -> bool {
    start.strip_suffix("+=").or(start.strip_suffix('=')).is_some_and(is_name)
}

/// Whether zsh would take what follows `$name` as a subscript or a modifier.
fn is_zsh_suffix(rest: &str) -> bool {
    let modifier = |it: &str| it.starts_with(|c| "aAcehlPqQrstu".contains(c));
    rest.starts_with('[') || rest.strip_prefix(':').is_some_and(modifier)
}

fn unescape_backticks(body: &str, within: Within) -> String {
    let mut script = String::with_capacity(body.len());
    let mut chars = body.chars().peekable();
    while let Some(c) = chars.next() {
        let escaped =
            |it: &char| "$`\\".contains(*it) || (*it == '"' && within == Within::DoubleQuotes);
        script.push(if c == '\\' { chars.next_if(escaped).unwrap_or(c) } else { c });
    }
    script
}

/// Decodes backslash escapes as `$'…'` does. `None`: shells differ on one, or it is no text.
pub(crate) fn decode(body: &str) -> Option<String> {
    let mut text = String::with_capacity(body.len());
    let mut rest = body;
    while let Some((plain, escape)) = rest.split_once('\\') {
        text.push_str(plain);
        let first = escape.chars().next()?;
        rest = &escape[first.len_utf8()..];
        let mut number = |digits: &'_ str, radix: u32, most: usize| {
            let length = digits.chars().take(most).take_while(|c| c.is_digit(radix)).count();
            rest = &escape[escape.len() - digits.len() + length..];
            let code = u32::from_str_radix(&digits[..length], radix).ok()?;
            char::from_u32(code).filter(|&c| c != '\0' && (most > 3 || c.is_ascii()))
        };
        text.push(match first {
            'a' => '\x07',
            'b' => '\x08',
            'e' | 'E' => '\x1b',
            'f' => '\x0c',
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            'v' => '\x0b',
            '\\' | '\'' | '"' | '?' => first,
            '0'..='7' => number(escape, 8, 3)?,
            'x' => number(&escape[1..], 16, 2)?,
            'u' => number(&escape[1..], 16, 4)?,
            'U' => number(&escape[1..], 16, 8)?,
            _ => return None,
        });
    }
    Some(text + rest)
}

/// Whether a parenthesis after `pieces` opens an array's value, as in `name=(`.
fn starts_array(pieces: &[Piece<'_>]) -> bool {
    matches!(pieces, [Piece::Bare(start)] if is_assignment(start))
}
