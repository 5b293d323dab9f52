//! Reads the text of a git config file.

use std::iter::Peekable;
use std::str::Chars;

/// Its keys and values. `None`: git would reject it.
pub(crate) fn parse(text: &str) -> Option<Vec<(String, String)>> {
    let text = text.replace("\r\n", "\n");
    let mut chars = text.chars().peekable();
    let (mut section, mut settings) = (String::new(), Vec::new());
    while let Some(c) = chars.next() {
        match c {
            '#' | ';' => while chars.next_if(|&c| c != '\n').is_some() {},
            '[' => section = header(&mut chars)?,
            _ if c.is_ascii_whitespace() => {}
            _ if c.is_ascii_alphabetic() => {
                let name = format!("{c}{}", word(&mut chars)).to_ascii_lowercase();
                while chars.next_if(|&c| c == ' ' || c == '\t').is_some() {}
                let value = match chars.next() {
                    Some('=') => value(&mut chars)?,
                    Some('\n') | None => "true".to_owned(),
                    Some(_) => return None,
                };
                settings.push((format!("{section}.{name}"), value));
            }
            _ => return None,
        }
    }
    Some(settings)
}

fn word(chars: &mut Peekable<Chars<'_>>) -> String {
    std::iter::from_fn(|| chars.next_if(|&c| c.is_ascii_alphanumeric() || c == '-' || c == '.'))
        .collect()
}

fn header(chars: &mut Peekable<Chars<'_>>) -> Option<String> {
    let mut section = word(chars).to_ascii_lowercase();
    while chars.next_if(char::is_ascii_whitespace).is_some() {}
    if chars.next_if_eq(&'"').is_some() {
        section.push('.');
        while let Some(c) = chars.next().filter(|&c| c != '"') {
            section.push(if c == '\\' { chars.next()? } else { c });
        }
    }
    chars.next_if_eq(&']').map(|_| section)
}

fn value(chars: &mut Peekable<Chars<'_>>) -> Option<String> {
    let (mut value, mut quoted, mut kept) = (String::new(), false, 0);
    while let Some(c) = chars.next().filter(|&c| c != '\n') {
        match c {
            '#' | ';' if !quoted => while chars.next_if(|&c| c != '\n').is_some() {},
            '"' => quoted = !quoted,
            '\\' => match chars.next()? {
                '\n' => {}
                'n' => value.push('\n'),
                't' => value.push('\t'),
                'b' => value.push('\x08'),
                escaped @ ('"' | '\\') => value.push(escaped),
                _ => return None,
            },
            _ if c.is_ascii_whitespace() && !quoted && value.is_empty() => {}
            _ => value.push(c),
        }
        if quoted || !(c.is_ascii_whitespace() || c == '#' || c == ';') {
            kept = value.len();
        }
    }
    value.truncate(kept);
    (!quoted).then_some(value)
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn keys_are_found_however_they_are_written() {
        let text = "[CORE] FsMonitor = \"./a b\" ; note\r\n[diff \"X\\\"\"]\n\ttextconv = a\\\nb\n[a.b]\nc";
        let found = parse(text).unwrap();
        let found: Vec<_> = found.iter().map(|(key, value)| (&**key, &**value)).collect();
        assert_eq!(
            found,
            [("core.fsmonitor", "./a b"), ("diff.X\".textconv", "ab"), ("a.b.c", "true")]
        );
    }

    #[test]
    fn a_broken_file_is_not_read() {
        assert!(parse("[core\nx = 1").is_none() && parse("[a]\nb = \"c").is_none());
    }
}
