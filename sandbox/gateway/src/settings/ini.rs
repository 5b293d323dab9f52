//! The `key = value` files of npm, pip and Go.

/// One setting.
#[derive(Clone, Debug, Eq, PartialEq)]
pub(super) struct Entry {
    pub section: String,
    pub key: String,
    /// The lines of a value that has several are joined by spaces.
    pub value: String,
}

/// In pip's dialect a colon also ends a key, and an indented line continues the value before it.
pub(super) fn parse(text: &str, is_pips: bool) -> Vec<Entry> {
    let separators: &[char] = if is_pips { &['=', ':'] } else { &['='] };
    let mut entries: Vec<Entry> = Vec::new();
    let mut section = "";
    // The indentation of the key whose value may go on.
    let mut open_at = None;
    for raw in text.split(['\n', '\r']) {
        let (line, indentation) = (raw.trim(), raw.len() - raw.trim_start().len());
        if line.is_empty() || line.starts_with(['#', ';']) {
            continue;
        }
        let continues = is_pips && open_at.is_some_and(|open_at| indentation > open_at);
        if let Some(entry) = entries.last_mut().filter(|_| continues) {
            entry.value = format!("{} {line}", entry.value).trim_start().into();
        } else if let Some(name) = line.strip_prefix('[').and_then(|it| it.strip_suffix(']')) {
            (section, open_at) = (name, None);
        } else if let Some((key, value)) = line.split_once(separators) {
            let (key, value) = (key.trim().into(), without_comment(value).trim().into());
            entries.push(Entry { section: section.into(), key, value });
            open_at = Some(indentation);
        }
    }
    entries
}

fn without_comment(value: &str) -> &str {
    let comment = [" #", " ;"].iter().filter_map(|start| value.find(start)).min();
    let is_quoted = value.trim_start().starts_with(['"', '\'']);
    comment.filter(|_| !is_quoted).map_or(value, |at| &value[..at])
}

pub(super) fn write(entries: &[Entry]) -> String {
    let (mut text, mut section) = (String::new(), "");
    for entry in entries {
        if entry.section != section {
            section = &entry.section;
            text += &format!("[{section}]\n");
        }
        text += &format!("{}={}\n", entry.key, entry.value);
    }
    text
}

pub(super) fn unquoted(value: &str) -> &str {
    let inside = |quote| value.strip_prefix(quote)?.strip_suffix(quote);
    inside('"').or_else(|| inside('\'')).unwrap_or(value)
}
