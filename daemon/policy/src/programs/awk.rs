//! `awk`: whether its program does more than read its input and print.

use crate::analysis::Analysis;
use crate::catalogue::Call;
use crate::cause::Cause;
use crate::step::Usage;
use crate::syntax::is_name;

/// Words that start programs, open files or see the environment.
const REACHING: &[&str] = &["ARGC", "ARGV", "ENVIRON", "SYMTAB", "extension", "getline", "system"];
/// After these, a slash starts a pattern. After any other word, it divides.
const KEYWORDS: &[&str] = &["case", "do", "else", "exit", "in", "print", "printf", "return"];

pub(crate) fn analyse(analysis: &mut Analysis<'_>, call: &Call<'_>, cwd: Option<&str>) {
    let mut operands = call.operands.iter();
    if !call.has("-f --file")
        && !operands.next().and_then(|it| it.script()).is_some_and(|it| only_prints(&it))
    {
        analysis.say(Cause::InlineCode, "The `awk` program may open files or run commands.");
    }
    for operand in operands {
        let assigns = operand.text.split_once('=').is_some_and(|(name, _)| is_name(name));
        if operand.text.starts_with("/inet") {
            analysis.does("awk", Cause::Network);
        } else if !assigns && !operand.is("-") {
            analysis.uses(cwd, operand, Usage::Read);
        }
    }
}

/// What came before, which decides what a slash means.
#[derive(Clone, Copy, PartialEq)]
enum Before {
    Operand,
    Operator,
    /// Implementations differ.
    Either,
}

fn only_prints(program: &str) -> bool {
    scan(program).is_some()
}

fn scan(program: &str) -> Option<()> {
    let mut rest = program;
    let mut before = Before::Operator;
    let mut printing = false;
    let mut continued = false;
    // For each open parenthesis: whether it holds the condition of a statement.
    let mut open: Vec<bool> = Vec::new();
    let mut last_word = "";
    let mut print_depth = 0;
    while let Some(c) = rest.chars().next() {
        let length =
            rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(rest.len());
        let (token, after) = rest.split_at(length.max(c.len_utf8()));
        rest = after;
        before = match c {
            ' ' | '\t' | '\r' => continue,
            '\\' => {
                rest = rest.strip_prefix('\n')?;
                continue;
            }
            '#' => {
                rest = &rest[rest.find('\n').unwrap_or(rest.len())..];
                continue;
            }
            '\n' if continued => continue,
            '"' => {
                rest = after_literal(rest, '"')?;
                Before::Operand
            }
            '/' if before == Before::Either => return None,
            '/' if before == Before::Operator => {
                rest = after_literal(rest, '/')?;
                Before::Either
            }
            '|' => {
                rest = rest.strip_prefix('|')?;
                Before::Operator
            }
            '@' => return None,
            '>' if printing && open.len() <= print_depth => return None,
            '(' => {
                open.push(matches!(last_word, "if" | "while" | "for"));
                Before::Operator
            }
            ')' if open.pop()? => Before::Either,
            ')' | ']' | '.' => Before::Operand,
            '+' | '-' if rest.starts_with(c) => {
                rest = &rest[1..];
                Before::Either
            }
            '$' => Before::Either,
            ';' | '\n' | '}' => {
                printing = false;
                Before::Operator
            }
            _ if length == 0 => Before::Operator,
            _ if token == "getline" && reads_next_record(rest) => Before::Either,
            // A number may run straight into a word, as in `1system`.
            _ if REACHING.iter().any(|word| token.ends_with(word)) => return None,
            _ if token.ends_with("print") || token.ends_with("printf") => {
                printing = true;
                print_depth = open.len();
                if KEYWORDS.contains(&token) { Before::Operator } else { Before::Either }
            }
            _ if KEYWORDS.contains(&token) || token == "length" => Before::Either,
            _ => Before::Operand,
        };
        last_word = token;
        continued = matches!(c, ',' | '&' | '|' | '?' | ':');
    }
    Some(())
}

/// Whether what follows `getline` leaves it reading the program's own input.
fn reads_next_record(rest: &str) -> bool {
    let after = rest.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || "_ ".contains(c));
    after.starts_with([';', '}', ')', '>'])
}

/// The text after a string or a pattern.
fn after_literal(text: &str, end: char) -> Option<&str> {
    let mut chars = text.chars();
    // Implementations differ on a slash inside brackets.
    let mut brackets = 0_usize;
    let mut fresh = false;
    loop {
        let c = chars.next()?;
        match c {
            '\\' => {
                chars.next()?;
            }
            '\n' => return None,
            '[' if end == '/' && (brackets == 0 || chars.as_str().starts_with(':')) => {
                brackets += 1
            }
            ']' if !fresh => brackets = brackets.saturating_sub(1),
            _ if c == end => return (brackets == 0).then_some(chars.as_str()),
            _ => {}
        }
        fresh = (c == '[' && brackets == 1) || (c == '^' && fresh);
    }
}
