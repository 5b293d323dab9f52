//! Finds the tool calls in a script of Codex's `exec` tool, which is JavaScript. Only arguments that
//! are written out can be read: nothing is evaluated.

use serde_json::{Map, Value};

/// One `tools.NAME(…)` of a script.
#[derive(Debug, PartialEq)]
pub(super) struct ScriptCall {
    pub(super) name: String,
    /// A text, or an object with those of its members that are texts. Null if it is computed.
    pub(super) argument: Value,
}

pub(super) fn calls(script: &str) -> Vec<ScriptCall> {
    let mut calls = Vec::new();
    let mut rest = script;
    while let Some(first) = rest.chars().next() {
        if let Some((_, after)) = literal(rest) {
            rest = after;
        } else if rest.starts_with("//") {
            rest = rest.split_once('\n').map_or("", |(_, after)| after);
        } else if let Some((name, after)) = rest.strip_prefix("tools.").map(identifier)
            && let Some(after) = after.trim_start().strip_prefix('(')
        {
            calls.push(ScriptCall { name: name.into(), argument: argument(script, after) });
            rest = after;
        } else {
            rest = &rest[first.len_utf8()..];
        }
    }
    calls
}

fn identifier(text: &str) -> (&str, &str) {
    let end = text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len());
    text.split_at(end)
}

fn argument(script: &str, text: &str) -> Value {
    let Some(mut rest) = text.trim_start().strip_prefix('{') else {
        return string(script, text).map_or(Value::Null, Value::from);
    };
    let mut members = Map::new();
    loop {
        rest = rest.trim_start();
        let (key, after) = match literal(rest) {
            Some((key, after)) => (key.unwrap_or_default(), after),
            None => (identifier(rest).0.to_owned(), identifier(rest).1),
        };
        // `{cmd}` is short for `{cmd: cmd}`.
        let value = after.trim_start().strip_prefix(':').unwrap_or(rest);
        members.extend(string(script, value).map(|text| (key, text.into())));
        match next_member(value) {
            Some(next) => rest = next,
            None => return members.into(),
        }
    }
}

/// What follows the comma that ends the member at the start of `rest`. `None`: it is the last.
fn next_member(mut rest: &str) -> Option<&str> {
    let mut depth = 0_usize;
    loop {
        if let Some((_, after)) = literal(rest) {
            rest = after;
            continue;
        }
        let first = rest.chars().next()?;
        rest = &rest[first.len_utf8()..];
        match first {
            '(' | '[' | '{' => depth += 1,
            ')' | ']' | '}' => depth = depth.checked_sub(1)?,
            ',' if depth == 0 => return Some(rest),
            _ => {}
        }
    }
}

/// The value of the expression that `text` starts with, if it is a literal, or a constant that the
/// script sets once to a literal.
fn string(script: &str, text: &str) -> Option<String> {
    let ends = |rest: &str| rest.trim_start().starts_with([',', '}', ')', ';']);
    let text = text.trim_start();
    if let Some((value, rest)) = literal(text) {
        return value.filter(|_| ends(rest));
    }
    let (name, rest) = identifier(text);
    let declaration = format!("const {name} =");
    let mut definitions = script.split(&declaration).skip(1);
    let definition = definitions.next().filter(|_| ends(rest) && definitions.next().is_none())?;
    let (value, rest) = literal(definition.trim_start())?;
    value.filter(|_| !rest.trim_start().starts_with(['+', '.']))
}

/// The string literal that `text` starts with, and what follows it. A template with a `${…}` has
/// no value.
fn literal(text: &str) -> Option<(Option<String>, &str)> {
    let mut characters = text.chars();
    let quote = characters.next().filter(|first| matches!(first, '"' | '\'' | '`'))?;
    let mut value = String::new();
    let mut is_computed = false;
    loop {
        match characters.next()? {
            end if end == quote => {
                return Some(((!is_computed).then_some(value), characters.as_str()));
            }
            '\n' if quote != '`' => return None,
            '$' if quote == '`' && characters.as_str().starts_with('{') => is_computed = true,
            '\\' => match characters.next()? {
                'n' => value.push('\n'),
                't' => value.push('\t'),
                'r' => value.push('\r'),
                '\n' => {}
                'u' => {
                    let digits: String = characters.by_ref().take(4).collect();
                    let code = u32::from_str_radix(&digits, 16).ok().and_then(char::from_u32);
                    value.push(code.unwrap_or(char::REPLACEMENT_CHARACTER));
                }
                other => value.push(other),
            },
            other => value.push(other),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn arguments(script: &str) -> Vec<Value> {
        calls(script).into_iter().map(|call| call.argument).collect()
    }

    #[test]
    fn arguments_are_read_in_every_kind_of_quotes() {
        let script = r#"
            const patch = "*** Begin\nPatch";
            // tools.exec_command({cmd: "in a comment"})
            const [a, b] = await Promise.all([
              tools.exec_command({max: f(1, 2), cmd: 'echo "tools.x()" it\'s', "workdir": `/a`}),
              tools.apply_patch(patch),
            ]);"#;
        assert_eq!(
            arguments(script),
            [json!({"cmd": "echo \"tools.x()\" it's", "workdir": "/a"}), json!("*** Begin\nPatch")]
        );
    }

    #[test]
    fn what_a_script_computes_is_left_out() {
        for call in ["{cmd: `rm ${dir}`}", "{cmd: 'rm ' + dir}", "{cmd}", "{cmd: \"cut off"] {
            assert_eq!(arguments(&format!("tools.exec_command({call})")), [json!({})], "{call}");
        }
    }
}
