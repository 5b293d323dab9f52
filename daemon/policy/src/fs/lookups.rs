//! Answers the classifier's questions.

use std::path::Path;
use std::sync::Arc;

use approvald_base::places::path::{below, join, parent, text};
use approvald_base::places::toolchains::SCRATCH_IN_HOME;
use approvald_base::places::{Area, Content, Lookups, Reading};

use super::view::FsView;
use crate::facts::{File, Node};

impl FsView<'_> {
    /// What reading the resolved `path` would show.
    pub fn reading(&mut self, path: &str) -> Reading {
        let places = self.places;
        places.reading(Path::new(path), self)
    }

    /// Whether confined code would miss something at the resolved `path`. Outside the home, a word
    /// such as `/api/users` counts as a path only if something `exists` there.
    pub fn is_hidden(&mut self, path: &str, exists: bool) -> bool {
        let places = self.places;
        let in_home = below(path, self.context.home());
        (exists || in_home.is_some())
            && places.area(Path::new(path)) == Area::Private
            && !in_home.is_some_and(|rest| SCRATCH_IN_HOME.contains(&rest))
            && !self.context.is_opened(path)
            && !places.is_in_missing_tree(Path::new(path), self)
    }

    /// Whether the resolved `path` is a secret. `None`: that cannot be known.
    pub fn is_secret(&mut self, path: &str) -> Option<bool> {
        let places = self.places;
        places.is_secret(Path::new(path), self)
    }
}

impl Lookups for FsView<'_> {
    fn content(&mut self, file: &Path) -> Content {
        match self.node(text(file)) {
            Node::File(_) => self.context.facts.content(file),
            Node::Missing => Content::Missing,
            Node::Denied | Node::Unknown => Content::Unknown,
            Node::Directory | Node::Link(_) | Node::Special => Content::Plain,
        }
    }

    fn is_tracked(&mut self, file: &Path) -> bool {
        let file = text(file);
        self.known_repository(parent(file)).is_some_and(|repository| repository.tracks(file))
    }

    fn is_work_tree(&mut self, dir: &Path) -> bool {
        matches!(self.node(&join(text(dir), ".git")), Node::Directory | Node::File(_))
    }

    fn is_restricted(&mut self, file: &Path) -> bool {
        matches!(self.node(text(file)), Node::File(File { restricted: true, .. }))
    }

    fn is_linked_to_secret(&mut self, file: &Path) -> bool {
        let Node::File(File { linked: Some(id), .. }) = self.node(text(file)) else { return false };
        if self.linked_secrets.is_none() {
            self.linked_secrets = self.context.facts.linked_secrets(&self.places);
        }
        self.linked_secrets.as_ref().is_none_or(|secrets| secrets.contains(&id))
    }

    fn text(&mut self, file: &Path) -> Option<Arc<str>> {
        FsView::text(self, text(file))
    }
}
