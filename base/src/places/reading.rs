//! Whether a path may be read with no card.

use std::path::Path;

use super::{
    area::{Area, is_program_data},
    classifier::{Content, Lookups, Places},
    names::sounds_public,
    path::{below, file_name, text},
    secrets::Secrecy,
    spelling::{fold, fold_name, is_within_any},
    system::SERVICE_PATHS,
};

/// What reading a path would show.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Reading {
    /// Nothing that needs a card.
    Free,
    /// The person's private files.
    Private,
    /// A secret.
    Secret,
    /// Perhaps a secret: a look-up failed.
    Unknown,
}

impl Places<'_> {
    /// What reading `path` would show. For a folder, it does not look at the files in it.
    pub fn reading(&self, path: &Path, lookups: &mut dyn Lookups) -> Reading {
        match self.is_secret(path, lookups) {
            Some(true) => Reading::Secret,
            _ if self.is_private(path, lookups) => Reading::Private,
            Some(false) => Reading::Free,
            None => Reading::Unknown,
        }
    }

    /// Whether `path` is a secret. `None`: its content decides, and could not be read.
    ///
    /// A file with a secret's name is one even if git tracks it. Hiding such a file from confined
    /// code would be of no use, since that code can read the repository.
    pub fn is_secret(&self, path: &Path, lookups: &mut dyn Lookups) -> Option<bool> {
        match self.secrecy(path) {
            Secrecy::Always => Some(true),
            Secrecy::Never => Some(false),
            Secrecy::UnlessPublic => Some(match lookups.content(path) {
                Content::Public => false,
                Content::Missing => !sounds_public(file_name(&fold(path))),
                Content::Plain | Content::Secret | Content::Unknown => true,
            }),
            Secrecy::ByContent if lookups.is_linked_to_secret(path) => Some(true),
            Secrecy::ByContent if self.is_of_service(path) && lookups.is_restricted(path) => {
                Some(true)
            }
            Secrecy::ByContent => match lookups.content(path) {
                Content::Missing | Content::Plain | Content::Public => Some(false),
                Content::Secret | Content::Unknown if lookups.is_tracked(path) => Some(false),
                Content::Secret => Some(true),
                Content::Unknown => None,
            },
        }
    }

    /// Whether `path` lies in the private area, and is none of the things there that an agent may
    /// read: another repository, its own files, a public key, or approvald's settings.
    pub fn is_private(&self, path: &Path, lookups: &mut dyn Lookups) -> bool {
        let is_public_key = || self.is_secret_place(path) && self.secrecy(path) != Secrecy::Always;
        self.area(path) == Area::Private
            && !self.is_own(path)
            && !is_public_key()
            && !self.is_in_missing_tree(path, lookups)
            && !self.is_for_agents(path, lookups)
            && !self.possible_work_trees(path).any(|dir| lookups.is_work_tree(dir))
    }

    /// Whether `path` lies in a tree of the home that does not exist, such as a repository that is
    /// not cloned here. Using it can only fail, so it needs no card.
    ///
    /// A missing file is not enough: one can be saved or downloaded into a folder at any moment.
    /// Nor does this hold for programs' data, where a login makes its folders and its token at
    /// once.
    pub fn is_in_missing_tree(&self, path: &Path, lookups: &mut dyn Lookups) -> bool {
        let Some(in_home) = below(text(path), text(self.home)) else { return false };
        let Some(tree) = path.ancestors().nth(2) else { return false };
        !is_program_data(&fold_name(in_home)) && lookups.content(tree) == Content::Missing
    }

    fn is_of_service(&self, path: &Path) -> bool {
        is_within_any(&fold(path), SERVICE_PATHS) && self.area(path) == Area::System
    }
}
