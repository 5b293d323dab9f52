//! The file system as a command will find it: what is there now, less what earlier parts of the
//! same line change.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use approvald_base::links::FileId;
use approvald_base::places::Places;
use approvald_base::places::path::{below, join, normalise, parent, text};

use crate::context::Context;
use crate::facts::{ChangedPaths, Discovery, EntryKind, GitQuery, Listing, Node, Repository};
use crate::glob;
use crate::request::Request;

/// The look-ups that one request may make.
const MAX_LOOKUPS: usize = 60_000;
const MAX_LINKS: usize = 40;
const MAX_PATH_BYTES: usize = 4096;
const MAX_MATCHES: usize = 2_000;
/// The comparisons of a pattern's byte with a name that one request may make.
const MAX_MATCH_WORK: usize = 2_000_000;
const MAX_REPOSITORIES: usize = 512;
const MAX_GIT_QUERIES: usize = 16;
const MAX_CHANGES: usize = 256;

/// A view of the file system for one request.
pub(crate) struct FsView<'a> {
    pub context: &'a Context<'a>,
    pub places: Places<'a>,
    cwd: &'a str,
    nodes: HashMap<String, Node>,
    texts: HashMap<String, Option<Arc<str>>>,
    /// The secrets that have several names, once a file with several names has been met.
    pub(super) linked_secrets: Option<HashSet<FileId>>,
    lookups: usize,
    match_work: usize,
    git_queries: usize,
    /// Paths at or below which anything may lie by now, a link too.
    pub replaced: Vec<String>,
    /// Paths that have been created or written.
    pub written: Vec<String>,
    /// A directory has been copied or moved, perhaps with a repository in it.
    pub imported: bool,
    /// Directories whose untracked files the line has staged, nested repositories among them.
    pub staged: Vec<String>,
    /// The line has staged a change to a tracked secret, which a diff would then show.
    pub staged_secret: bool,
    /// The line has fetched commits from elsewhere than the branches of the project's remotes.
    pub fetched_foreign: bool,
    /// Where files have been moved to, each with where it came from.
    pub moves: Vec<(String, Option<String>)>,
    repositories: Vec<(String, Discovery)>,
}

/// A path with its links resolved, and what lies there.
pub(crate) struct Resolved {
    pub path: String,
    pub node: Node,
}

impl<'a> FsView<'a> {
    pub fn new(context: &'a Context<'a>, request: &'a Request) -> Self {
        Self {
            context,
            places: Places { search_path: &request.search_path, ..context.places() },
            cwd: text(&request.cwd),
            nodes: HashMap::new(),
            texts: HashMap::new(),
            linked_secrets: None,
            lookups: 0,
            match_work: 0,
            git_queries: 0,
            replaced: Vec::new(),
            written: Vec::new(),
            imported: false,
            staged: Vec::new(),
            staged_secret: false,
            fetched_foreign: false,
            moves: Vec::new(),
            repositories: Vec::new(),
        }
    }

    /// Counts one look-up. False: the request has made too many.
    fn spend(&mut self) -> bool {
        self.lookups += 1;
        self.lookups <= MAX_LOOKUPS
    }

    /// What lies at `path`, whose parent holds no link.
    pub fn node(&mut self, path: &str) -> Node {
        if let Some(node) = self.nodes.get(path) {
            return node.clone();
        }
        if !self.spend() {
            return Node::Unknown;
        }
        let node = self.context.facts.node(Path::new(path));
        self.nodes.insert(path.to_owned(), node.clone());
        node
    }

    pub fn list(&mut self, dir: &str) -> Option<Arc<Listing>> {
        if !self.spend() {
            return None;
        }
        self.context.facts.list(Path::new(dir))
    }

    /// The repository around the resolved directory `dir`, as it is now.
    pub fn repository(&mut self, dir: &str) -> Discovery {
        if let Some((_, found)) = self.repositories.iter().find(|(known, _)| known == dir) {
            return found.clone();
        }
        if self.repositories.len() >= MAX_REPOSITORIES {
            return Discovery::Unknown;
        }
        let found = self.context.facts.repository(Path::new(dir), &self.context.machine.home);
        self.repositories.push((dir.to_owned(), found.clone()));
        found
    }

    /// The repository around the resolved directory `dir`, if there is one that can be read.
    pub fn known_repository(&mut self, dir: &str) -> Option<Arc<Repository>> {
        match self.repository(dir) {
            Discovery::Found(repository) => Some(repository),
            Discovery::Absent | Discovery::Unknown => None,
        }
    }

    /// The files that a git command would show. `None`: git cannot say, or was asked too often.
    pub fn changed_paths(&mut self, query: &GitQuery<'_>) -> Option<ChangedPaths> {
        self.git_queries += 1;
        if self.git_queries > MAX_GIT_QUERIES {
            return Some(ChangedPaths::default());
        }
        self.context.facts.changed_paths(query)
    }

    /// The content of a small file: empty if it is missing, `None` if it cannot be known.
    pub fn text(&mut self, file: &str) -> Option<Arc<str>> {
        let found = self.resolve("/", file, true).filter(|it| !self.is_written(&it.path))?;
        if found.node == Node::Missing {
            return Some("".into());
        }
        let facts = self.context.facts;
        self.texts.entry(found.path).or_insert_with_key(|file| facts.text(Path::new(file))).clone()
    }

    /// Notes that `path` is written. If `replaced`, anything may lie at or below it afterwards.
    pub fn change(&mut self, path: &str, replaced: bool) {
        let list = if replaced { &mut self.replaced } else { &mut self.written };
        if list.len() >= MAX_CHANGES {
            self.replaced = vec!["/".into()];
        } else if !list.iter().any(|known| known == path) {
            list.push(path.to_owned());
        }
    }

    pub fn changes(&self) -> usize {
        self.replaced.len() + self.written.len()
    }

    pub fn is_written(&self, path: &str) -> bool {
        self.written.iter().any(|written| written == path)
    }

    /// Whether something new, which no listing shows, may lie below `dir`.
    pub fn is_replaced_below(&self, dir: &str) -> bool {
        self.replaced.iter().any(|changed| below(changed, dir).is_some())
    }

    /// Resolves `path` from the absolute directory `cwd`, as the kernel would. A link in last
    /// place is followed only if `follow`.
    pub fn resolve(&mut self, cwd: &str, path: &str, follow: bool) -> Option<Resolved> {
        let mut todo = if path.starts_with('/') { path.to_owned() } else { join(cwd, path) };
        if todo.len() > MAX_PATH_BYTES {
            return None;
        }
        let mut done = self.known_prefix(&todo).to_owned();
        let mut at = done.len();
        let mut node = Node::Directory;
        let mut links = 0;
        while at < todo.len() {
            let name = todo[at..].split('/').next().unwrap_or_default();
            at += name.len() + 1;
            match name {
                "" | "." => continue,
                ".." => {
                    done.truncate(done.rfind('/').unwrap_or(0));
                    node = Node::Directory;
                    continue;
                }
                _ => done.extend(["/", name]),
            }
            let rest = todo.get(at..).unwrap_or_default();
            if is_per_process(&done) {
                return per_process(&done, rest);
            }
            // Only the name itself is used in last place, so it does not matter what lies there.
            let looks_through = follow || at <= todo.len();
            let changed =
                |it: &String| below(&done, it).is_some_and(|r| looks_through || !r.is_empty());
            if self.replaced.iter().any(changed) && !self.is_fixed(&done) {
                return None;
            }
            if node != Node::Missing {
                node = self.node(&done);
            }
            match &node {
                Node::Denied | Node::Unknown => return None,
                Node::Link(target) if looks_through => {
                    links += 1;
                    if links > MAX_LINKS {
                        return None;
                    }
                    let keep = if target.starts_with('/') { 0 } else { done.rfind('/')? };
                    done.truncate(keep);
                    todo = if at <= todo.len() { join(target, rest) } else { target.clone() };
                    at = 0;
                    node = Node::Directory;
                }
                _ => {}
            }
        }
        Some(Resolved { path: if done.is_empty() { "/".into() } else { done }, node })
    }

    /// When git replaces what is in a work tree, its root and the shell's directory stay.
    fn is_fixed(&self, path: &str) -> bool {
        let is_root = |dir: &str| self.context.in_workspace(dir) == Some("");
        let mut causes = self.replaced.iter().filter(|it| below(path, it).is_some());
        (is_root(path) || below(self.cwd, path).is_some()) && causes.all(|it| is_root(it))
    }

    /// The longest start of `path` that is known to be a directory without links.
    fn known_prefix(&self, path: &str) -> &'a str {
        let context = self.context;
        let known = context.workspace.roots.iter().chain([&context.machine.home]);
        let holding = known.map(|dir| text(dir)).filter(|dir| below(path, dir).is_some());
        holding.max_by_key(|dir| dir.len()).map_or("", |dir| dir.trim_end_matches('/'))
    }

    /// The paths that a shell pattern matches, spelled as the shell would give them. With `**` it
    /// gives what zsh finds, which includes what bash finds. `None`: they cannot be known.
    pub fn glob(&mut self, cwd: &str, pattern: &str) -> Option<Vec<String>> {
        let mut found = vec![String::new()];
        let mut parts = pattern.split('/').peekable();
        let mut unchecked = false;
        while let Some(part) = parts.next() {
            let slash = if parts.peek().is_some() { "/" } else { "" };
            if glob::has_wildcard(part) {
                unchecked = false;
                let mut next = Vec::new();
                for start in &found {
                    self.match_names(cwd, start, part, slash, &mut next)?;
                }
                found = next;
            } else {
                unchecked |= !part.is_empty();
                let name = glob::unescape(part);
                for path in &mut found {
                    path.extend([&name, slash]);
                }
            }
        }
        let mut existing = Vec::new();
        for path in found {
            let there = !unchecked || {
                let found = self.resolve(cwd, &path, false)?;
                found.node != Node::Missing || self.is_written(&found.path)
            };
            if there {
                existing.push(path);
            }
        }
        Some(existing)
    }

    fn match_names(
        &mut self,
        cwd: &str,
        start: &str,
        part: &str,
        slash: &str,
        found: &mut Vec<String>,
    ) -> Option<()> {
        let dir = self.resolve(cwd, if start.is_empty() { "." } else { start }, true)?;
        if self.written.iter().chain(&self.replaced).any(|changed| parent(changed) == dir.path) {
            return None;
        }
        if dir.node != Node::Directory {
            return Some(());
        }
        let recursive = part.starts_with("**") && part.bytes().all(|b| b == b'*') && slash == "/";
        if recursive {
            found.push(start.to_owned());
        }
        // Before bash 5.2, a pattern that starts with a dot can match the parent directory.
        if part.starts_with('.') && slash == "/" && glob::matches(part, "..") {
            found.push(format!("{start}../"));
        }
        let listing = self.list(&dir.path)?;
        self.match_work += listing.size() * part.len();
        if self.match_work > MAX_MATCH_WORK {
            return None;
        }
        for entry in &listing.entries {
            let visible = !entry.name.starts_with('.') || part.starts_with('.');
            let fits = slash.is_empty() || entry.kind != EntryKind::Other;
            if visible && fits && glob::matches(part, &entry.name) {
                let path = [start, &entry.name, slash].concat();
                if recursive && entry.kind == EntryKind::Directory {
                    self.match_names(cwd, &path, part, slash, found)?;
                } else {
                    found.push(path);
                }
            }
        }
        if found.len() > MAX_MATCHES {
            return None;
        }
        Some(())
    }
}

/// Whether the path means something else to each process, so that the daemon cannot look at it.
fn is_per_process(path: &str) -> bool {
    let process = |name: &str| name.ends_with("self") || name.bytes().all(|b| b.is_ascii_digit());
    path.strip_prefix("/proc/").is_some_and(process)
        || matches!(path, "/dev/fd" | "/dev/stdin" | "/dev/stdout" | "/dev/stderr")
}

/// Only the files directly in such a place are what they seem.
fn per_process(place: &str, rest: &str) -> Option<Resolved> {
    // A standard stream can be an open folder.
    let is_below_stream = place.starts_with("/dev/std") && !rest.is_empty();
    let plain =
        !is_below_stream && !rest.contains('/') && !matches!(rest, ".." | "cwd" | "root" | "exe");
    plain.then(|| Resolved { path: normalise(place, rest), node: Node::Special })
}
