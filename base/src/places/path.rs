//! Absolute paths as text, taken apart and put together without a look at the file system.

use std::path::Path;

/// The rest of `path` below `dir`: empty if they are the same.
pub fn below<'a>(path: &'a str, dir: &str) -> Option<&'a str> {
    let rest = path.strip_prefix(dir.trim_end_matches('/'))?;
    if rest.is_empty() { Some(rest) } else { rest.strip_prefix('/') }
}

/// The last name of `path`.
pub fn file_name(path: &str) -> &str {
    path.trim_end_matches('/').rsplit('/').next().unwrap_or(path)
}

/// The directory that holds `path`.
pub fn parent(path: &str) -> &str {
    path.rfind('/').map_or(".", |slash| &path[..slash.max(1)])
}

/// The path of `name` in `dir`.
pub fn join(dir: &str, name: &str) -> String {
    [dir.trim_end_matches('/'), "/", name].concat()
}

/// Makes `path` absolute and takes out `.` and `..`, without looking at any link.
pub fn normalise(cwd: &str, path: &str) -> String {
    let base = if path.starts_with('/') { "" } else { cwd.trim_end_matches('/') };
    let mut normal = String::with_capacity(base.len() + path.len() + 1);
    normal.push_str(base);
    for name in path.split('/') {
        match name {
            "" | "." => {}
            ".." => normal.truncate(normal.rfind('/').unwrap_or(0)),
            name => normal.extend(["/", name]),
        }
    }
    if normal.is_empty() { "/".into() } else { normal }
}

/// `path` as text.
pub fn text(path: &Path) -> &str {
    // No resolved path can lie below this stand-in, so a place that is not UTF-8 holds nothing.
    path.to_str().unwrap_or("/\0")
}
