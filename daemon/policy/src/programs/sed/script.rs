//! Scans a `sed` script for the files that it uses.

use crate::step::Usage;

/// The files that a script uses. `None`: it runs a command, or GNU and BSD could read it apart.
pub(super) fn read(script: &str) -> Option<Vec<(Usage, &str)>> {
    let mut text = Text(script);
    let mut files = Vec::new();
    loop {
        text.skip(|c| c.is_ascii_whitespace() || c == ';');
        if text.0.is_empty() {
            return Some(files);
        }
        text.address()?;
        if text.eat(',') {
            text.address()?;
        }
        text.skip(|c| " \t!".contains(c));
        match text.next()? {
            '{' | '}' => continue,
            '#' => {
                text.line();
            }
            '=' | 'd' | 'D' | 'F' | 'g' | 'G' | 'h' | 'H' | 'n' | 'N' | 'p' | 'P' | 'x' | 'z' => {}
            'l' | 'q' | 'Q' => text.skip(|c| c == ' ' || c.is_ascii_digit()),
            // BSD reads a label to the end of the line, and so sees no more commands than GNU.
            ':' | 'b' | 't' | 'T' => {
                text.skip(|c| c == ' ');
                text.skip(|c| c.is_ascii_alphanumeric() || c == '_');
            }
            'a' | 'i' | 'c' => {
                while text.line().bytes().rev().take_while(|&byte| byte == b'\\').count() % 2 == 1 {
                    text.next();
                }
            }
            'r' | 'R' => files.push((Usage::Read, text.line().trim_start())),
            'w' | 'W' => files.push((Usage::Replace, text.line().trim_start())),
            'y' => {
                let delimiter = text.next()?;
                text.part(delimiter, false)?;
                text.part(delimiter, false)?;
            }
            's' => {
                let delimiter = text.next()?;
                text.part(delimiter, true)?;
                text.part(delimiter, false)?;
                text.skip(|c| c.is_ascii_digit() || "gpiImM".contains(c));
                if text.eat('w') {
                    files.push((Usage::Replace, text.line().trim_start()));
                }
            }
            _ => return None,
        }
        text.skip(|c| c == ' ' || c == '\t');
        if !(text.0.is_empty() || text.0.starts_with([';', '\n', '}', '#'])) {
            return None;
        }
    }
}

struct Text<'a>(&'a str);

impl<'a> Text<'a> {
    fn next(&mut self) -> Option<char> {
        let mut chars = self.0.chars();
        let next = chars.next();
        self.0 = chars.as_str();
        next
    }

    fn eat(&mut self, wanted: char) -> bool {
        self.0.strip_prefix(wanted).map(|rest| self.0 = rest).is_some()
    }

    fn skip(&mut self, skipped: impl Fn(char) -> bool) {
        self.0 = self.0.trim_start_matches(skipped);
    }

    fn line(&mut self) -> &'a str {
        let (line, rest) = self.0.split_at(self.0.find('\n').unwrap_or(self.0.len()));
        self.0 = rest;
        line
    }

    fn address(&mut self) -> Option<()> {
        self.skip(|c| c == ' ');
        let delimiter = if self.eat('\\') { self.next() } else { self.eat('/').then_some('/') };
        match delimiter {
            Some(delimiter) => {
                self.part(delimiter, true)?;
                self.skip(|c| "IM ".contains(c));
            }
            None => self.skip(|c| c.is_ascii_digit() || "$+~ ".contains(c)),
        }
        Some(())
    }

    /// Skips to the end of a pattern or a replacement. Versions of `sed` differ on whether a
    /// delimiter inside brackets ends a pattern, but one that thinks so rejects the open bracket.
    fn part(&mut self, delimiter: char, pattern: bool) -> Option<()> {
        if !delimiter.is_ascii() || "\\\n[]0123456789".contains(delimiter) {
            return None;
        }
        loop {
            match self.next()? {
                '\\' => {
                    self.next()?;
                }
                end if end == delimiter => return Some(()),
                '\n' => return None,
                '[' if pattern => self.bracket()?,
                _ => {}
            }
        }
    }

    fn bracket(&mut self) -> Option<()> {
        self.eat('^');
        self.eat(']');
        loop {
            match self.next()? {
                ']' => return Some(()),
                '\n' => return None,
                '[' if self.0.starts_with(['.', '=']) => return None,
                '[' if self.eat(':') => {
                    self.skip(|c| c.is_ascii_alphabetic());
                    if !(self.eat(':') && self.eat(']')) {
                        return None;
                    }
                }
                _ => {}
            }
        }
    }
}
