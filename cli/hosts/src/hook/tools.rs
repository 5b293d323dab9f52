//! The actions that hosts' tools come down to.

use std::path::{Component, Path, PathBuf};

use approvald_sdk::{
    Home, Request,
    proto::{
        Access, Bookkeeping, Fetch, FileAccess, Files, MAX_REQUEST_BYTES, Shell, ToolCall,
        action::Kind,
    },
};
use prost::Message;
use serde_json::Value;

use super::fields::Fields;

/// The most files or addresses that one call may name.
pub(crate) const MAX_TARGETS: usize = 10_000;
/// The largest input that is parsed and written anew. A larger one would take too much memory.
const MAX_NORMALISED_BYTES: usize = 32 << 10;

pub(crate) const BOOKKEEPING: Kind = Kind::Bookkeeping(Bookkeeping {});

pub(crate) fn shell(command: &str, background: bool) -> Kind {
    Kind::Shell(Shell { command: command.into(), background })
}

pub(crate) fn read(path: &str) -> Kind {
    files([access(Access::Read, path)])
}

pub(crate) fn write(path: &str, content: &str) -> Kind {
    files([FileAccess { new_text: content.into(), ..access(Access::Write, path) }])
}

pub(crate) fn edit(path: &str, old: &str, new: &str) -> Kind {
    files([FileAccess { old_text: old.into(), new_text: new.into(), ..access(Access::Edit, path) }])
}

/// Several replacements in one file. `old` and `new` name the fields of each.
pub(crate) fn edits(path: &str, edits: Fields, old: &str, new: &str) -> Kind {
    let all = |key| edits.items().map(|edit| edit.text(key)).collect::<Vec<_>>().join("\n");
    files([FileAccess { old_text: all(old), new_text: all(new), ..access(Access::Edit, path) }])
}

/// Lists the names that match `pattern` below each of `dirs`, or below the working directory.
pub(crate) fn list(dirs: &[&str], pattern: &str) -> Kind {
    let dirs = if dirs.is_empty() { &[""] } else { dirs };
    files(dirs.iter().map(|dir| access(Access::List, &reach(dir, pattern))))
}

/// Searches the content of the files below each of `dirs`, or below the working directory. If there
/// are `globs`, it takes the files that match one. With `includes_ignored`, ignore files do not count.
pub(crate) fn search(dirs: &[&str], globs: &[&str], includes_ignored: bool) -> Kind {
    let dirs = if dirs.is_empty() { &[""] } else { dirs };
    // Some tools follow a glob out of the directory, and others match it against what is inside.
    let leads_out = |glob: &&&str| glob.starts_with(['/', '~']) || glob.contains("..");
    let mut roots: Vec<String> = dirs.iter().map(|dir| reach(dir, "")).collect();
    for glob in globs.iter().filter(leads_out) {
        roots.extend(
            dirs.iter().map(|dir| reach(if glob.starts_with('~') { "" } else { dir }, glob)),
        );
    }
    files(roots.iter().map(|root| search_below(root, globs, includes_ignored)))
}

pub(crate) fn search_below(root: &str, globs: &[&str], includes_ignored: bool) -> FileAccess {
    let globs = globs.iter().filter(|glob| !glob.is_empty()).map(|&glob| glob.into()).collect();
    FileAccess { globs, includes_ignored, ..access(Access::Search, root) }
}

/// The deepest path that holds everything that a glob below `dir` can match.
pub(crate) fn reach(dir: &str, pattern: &str) -> String {
    let fixed_length = match pattern.find(['*', '?', '[', '{', '(']) {
        Some(wildcard) => pattern[..wildcard].rfind('/').map_or(0, |slash| slash + 1),
        None => pattern.len(),
    };
    let (fixed, rest) = pattern.split_at(fixed_length);
    if rest.contains("..") || rest.contains("{/") || rest.contains(",/") {
        return "/".into();
    }
    let path = if fixed.is_empty() { dir.into() } else { Path::new(dir).join(fixed) };
    if path.as_os_str().is_empty() { ".".into() } else { path.to_string_lossy().into() }
}

pub(crate) fn fetch(urls: &[&str], query: &str) -> Kind {
    Kind::Fetch(Fetch { urls: urls.iter().map(|&url| url.into()).collect(), query: query.into() })
}

/// A tool that cannot be seen into. `server` is empty for one of the host's own.
pub(crate) fn opaque(server: &str, name: &str, input: Fields) -> Kind {
    Kind::Tool(ToolCall { server: server.into(), name: name.into(), input_json: normalised(input) })
}

/// The input with its keys sorted and no spaces, so that it is the same in every event of a call.
fn normalised(input: Fields) -> String {
    let json = input.json();
    if json.len() <= MAX_NORMALISED_BYTES
        && let Ok(mut value) = serde_json::from_str::<Value>(json)
    {
        value.sort_all_objects();
        return value.to_string();
    }
    json.into()
}

/// A tool named `{prefix}SERVER{separator}TOOL`, or failing that an unknown one of the host's own.
pub(crate) fn mcp(name: &str, prefix: &str, separator: &str, input: Fields) -> Kind {
    let parts = name.strip_prefix(prefix).and_then(|name| name.split_once(separator));
    let (server, name) = parts.unwrap_or(("", name));
    opaque(server, name, input)
}

pub(crate) fn access(how: Access, path: &str) -> FileAccess {
    FileAccess { path: path.into(), access: how.into(), ..FileAccess::default() }
}

/// A host may drop `link/..` from a path where the kernel would follow the link, so both readings
/// are judged.
pub(crate) fn files(accesses: impl IntoIterator<Item = FileAccess>) -> Kind {
    let mut action = Kind::Files(Files { accesses: accesses.into_iter().collect() });
    add_readings(&mut action, without_parents);
    action
}

/// Adds an access for each path that a host may take to mean another.
pub(crate) fn add_readings(action: &mut Kind, reading: impl Fn(&str) -> Option<String>) {
    let Kind::Files(files) = action else { return };
    // Such a request is refused anyway, and each reading would double its size.
    if files.encoded_len() > MAX_REQUEST_BYTES {
        return;
    }
    let accesses = &mut files.accesses;
    let others: Vec<_> = accesses
        .iter()
        .filter_map(|access| {
            let path = reading(&access.path).filter(|path| *path != access.path)?;
            Some(FileAccess { path, ..access.clone() })
        })
        .collect();
    accesses.extend(others);
}

/// `path` with each `name/..` dropped, if it has any.
pub(crate) fn without_parents(path: &str) -> Option<String> {
    let mut plain = PathBuf::from(".");
    let mut changed = false;
    for part in Path::new(path).components() {
        if part == Component::ParentDir && plain.file_name().is_some() {
            changed = plain.pop();
        } else {
            plain.push(part);
        }
    }
    changed.then(|| plain.to_string_lossy().into())
}

/// Where a host that is told to run a command in `dir` runs it.
pub(crate) fn working_dir(cwd: &Path, dir: &str) -> PathBuf {
    let joined: PathBuf = cwd.join(dir).components().collect();
    without_parents(&joined.to_string_lossy()).map_or(joined, PathBuf::from)
}

/// Some hosts read a leading `~` as the home.
pub(super) fn expand_home(request: &mut Request, home: &Home) {
    let Some(action) = request.action.as_mut().and_then(|action| action.kind.as_mut()) else {
        return;
    };
    add_readings(action, |path| {
        let below = Path::new(path).strip_prefix("~").ok()?;
        Some(home.user_home().ok()?.join(below).to_string_lossy().into())
    });
}

/// The number after the last `label` in a tool's output.
pub(crate) fn number_after(text: &str, label: &str) -> Option<i32> {
    let rest = text.rsplit_once(label)?.1;
    rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_glob_reaches_as_far_as_its_pattern_leads() {
        for (dir, pattern, expected) in [
            ("", "*.rs", "."),
            ("src", "**/*.rs", "src"),
            ("src", "lib/a*/b", "src/lib/"),
            ("src", "/etc/*", "/etc/"),
            ("", "../other/*", "../other/"),
            ("", "*/../../*", "/"),
            ("", "{a,/etc}/*", "/"),
        ] {
            assert_eq!(reach(dir, pattern), expected, "{pattern}");
        }
    }

    #[test]
    fn a_path_through_a_parent_has_two_readings() {
        assert_eq!(without_parents("link/../.env").as_deref(), Some("./.env"));
        assert_eq!(without_parents("/a/b/../../c").as_deref(), Some("/c"));
        assert_eq!(without_parents("../../a"), None);
    }
}
