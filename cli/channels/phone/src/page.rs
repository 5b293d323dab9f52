//! The files of the page, built into the program. Their source is in this crate's `page/`.

use std::sync::LazyLock;

use ring::digest::{Context, SHA256};

/// The page's content policy. It runs only its own files, and may talk to any relay.
pub const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self'; manifest-src 'self'; worker-src 'self'; \
    connect-src 'self' https: http://localhost:* http://127.0.0.1:*; base-uri 'none'; \
    form-action 'none'; require-trusted-types-for 'script'; trusted-types worker";

/// The file that a browser gets for the page's own URL.
pub const INDEX: &str = "index.html";

macro_rules! sources {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_bytes!(concat!("../page/", $name)))),*]
    };
}

const SOURCES: &[(&str, &[u8])] = sources![
    "index.html",
    "style.css",
    "manifest.json",
    "icon.png",
    "worker.js",
    "main.js",
    "bytes.js",
    "connection.js",
    "mailbox.js",
    "pairing.js",
    "passkey.js",
    "protocol.js",
    "push.js",
    "store.js",
    "screens/card.js",
    "screens/dom.js",
    "screens/pair.js",
    "screens/queue.js",
    "screens/settings.js",
    "screens/tap-guard.js",
];

/// One file of the page.
pub struct File {
    /// Its path below the page's URL.
    pub name: &'static str,
    /// Its content.
    pub bytes: Vec<u8>,
}

impl File {
    /// Its media type.
    pub fn media_type(&self) -> &'static str {
        match self.name.rsplit('.').next() {
            Some("html") => "text/html; charset=utf-8",
            Some("css") => "text/css; charset=utf-8",
            Some("js") => "text/javascript; charset=utf-8",
            Some("json") => "application/manifest+json",
            Some("png") => "image/png",
            _ => "application/octet-stream",
        }
    }
}

/// Every file of the page.
pub fn files() -> &'static [File] {
    static FILES: LazyLock<Vec<File>> = LazyLock::new(|| {
        SOURCES.iter().map(|(name, source)| File { name, bytes: filled_in(source) }).collect()
    });
    &FILES
}

/// The file with this name.
pub fn file(name: &str) -> Option<&'static File> {
    files().iter().find(|file| file.name == name)
}

/// A hash of the page's source, by which a phone learns that its copy is out of date.
pub fn version() -> &'static str {
    static VERSION: LazyLock<String> = LazyLock::new(|| {
        let mut hash = Context::new(&SHA256);
        SOURCES.iter().for_each(|(_, source)| hash.update(source));
        hex::encode(&hash.finish().as_ref()[..8])
    });
    &VERSION
}

/// `source` with its placeholders replaced, if it is text.
fn filled_in(source: &[u8]) -> Vec<u8> {
    let Ok(text) = str::from_utf8(source) else { return source.into() };
    let names: Vec<_> = SOURCES.iter().map(|(name, _)| *name).collect();
    text.replace("{{version}}", version())
        .replace("{{policy}}", CONTENT_POLICY)
        .replace("{{files}}", &names.join(" "))
        .into()
}

#[cfg(test)]
mod tests {
    use std::path::{Component, Path, PathBuf};

    use super::*;

    #[test]
    fn the_whole_page_is_under_100_kb() {
        let bytes: usize = files().iter().map(|file| file.bytes.len()).sum();
        assert!(bytes < 100_000, "{bytes}");
    }

    #[test]
    fn every_module_that_the_page_imports_is_built_in() {
        for File { name, bytes } in files() {
            let text = String::from_utf8_lossy(bytes);
            let imports = text.lines().filter_map(|line| line.strip_suffix(".js\";"));
            for imported in imports.filter_map(|line| Some(line.split_once("from \"")?.1)) {
                let mut path = PathBuf::new();
                for part in Path::new(name).with_file_name(imported).components() {
                    match part {
                        Component::ParentDir => assert!(path.pop()),
                        Component::CurDir => {}
                        part => path.push(part),
                    }
                }
                let path = format!("{}.js", path.display());
                assert!(file(&path).is_some(), "{name} imports {path}");
            }
        }
    }
}
