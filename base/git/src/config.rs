//! Reads every setting that may apply to a repository.

use std::path::{Path, PathBuf};

use gix_config::file::Metadata;

use crate::{error::Error, file, layout::Layout};

const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_FILES: usize = 64;

/// One git setting.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Setting {
    /// `section.name` or `section.subsection.name`, with section and name in lower case.
    pub key: String,
    /// Its value. It is empty for a key that stands alone, which git reads as true.
    pub value: String,
    /// It comes from the repository, and not from the user's or the system's config.
    pub local: bool,
}

impl Setting {
    fn is_include(&self) -> bool {
        self.key == "include.path"
            || (self.key.starts_with("includeif.") && self.key.ends_with(".path"))
    }
}

/// The settings of the system, the user and one repository.
///
/// Every conditional include is followed, whatever its condition: a branch can change between a
/// look at the settings and the command that they were read for.
#[derive(Clone, Debug, Default)]
pub struct Config {
    /// The settings, from the system's to the work tree's. A file's own come before those of the
    /// files that it includes.
    pub settings: Vec<Setting>,
    /// The files that they come from, or would if the files existed.
    pub files: Vec<PathBuf>,
}

impl Config {
    /// Reads the settings for the user whose home is `home`.
    pub fn read(layout: &Layout, home: &Path) -> Result<Self, Error> {
        Self::read_noting(layout, home, |_| {})
    }

    /// The same, for a cache: `note` gets the path of each file just before it is read.
    pub fn read_noting(
        layout: &Layout,
        home: &Path,
        mut note: impl FnMut(&Path),
    ) -> Result<Self, Error> {
        let mut config = Self::default();
        let mut pending = vec![
            (layout.git_dir.join("config.worktree"), true),
            (layout.common_dir.join("config"), true),
            (home.join(".gitconfig"), false),
            (home.join(".config/git/config"), false),
            (PathBuf::from("/etc/gitconfig"), false),
        ];
        while let Some((file, local)) = pending.pop() {
            if config.files.len() == MAX_FILES {
                return Err(Error::not_understood(file, "too many files are included"));
            }
            note(&file);
            let settings = read_file(&file, local)?;
            for include in settings.iter().filter(|setting| setting.is_include()) {
                let included = path_value(&include.value, file.parent().unwrap_or(&file), home)?;
                let local = local || included.starts_with(&layout.work_tree);
                pending.push((included, local));
            }
            config.settings.extend(settings);
            config.files.push(file);
        }
        Ok(config)
    }

    /// Every value of `key`, which is spelled as in [`Setting::key`].
    pub fn values<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a str> {
        self.settings.iter().filter(move |it| it.key == key).map(|it| it.value.as_str())
    }

    /// The directories in which git may look for hooks.
    pub fn hook_dirs(&self, layout: &Layout, home: &Path) -> Result<Vec<PathBuf>, Error> {
        let named = self.values("core.hookspath");
        let named = named.map(|dir| path_value(dir, &layout.work_tree, home));
        named.chain([Ok(layout.common_dir.join("hooks"))]).collect()
    }

    /// Whether `core.worktree` may send git to other files than those of the layout's work tree.
    pub fn moves_work_tree(&self, layout: &Layout) -> bool {
        let is_linked = layout.git_dir != layout.common_dir;
        self.values("core.worktree").any(|tree| match layout.git_dir.join(tree).canonicalize() {
            Ok(tree) => tree != layout.work_tree && !is_linked,
            Err(_) => true,
        })
    }
}

/// The settings of one file, without those that it includes.
pub(crate) fn read_file(path: &Path, local: bool) -> Result<Vec<Setting>, Error> {
    let bytes = file::read(path, MAX_FILE_BYTES)?;
    let file =
        gix_config::File::from_bytes_no_includes(&bytes, Metadata::api(), Default::default())
            .map_err(|error| Error::not_understood(path, error))?;
    let mut settings = Vec::new();
    for section in file.sections() {
        let header = section.header();
        let mut prefix = header.name().to_string().to_ascii_lowercase();
        if let Some(subsection) = header.subsection_name() {
            prefix = format!("{prefix}.{subsection}");
        }
        // In the old spelling, `[section.subsection]`, git ignores the case of both parts.
        if header.is_legacy() {
            prefix.make_ascii_lowercase();
        }
        for (name, value) in section.body() {
            let key = format!("{prefix}.{}", name.to_ascii_lowercase());
            settings.push(Setting { key, value: value.to_string(), local });
        }
    }
    Ok(settings)
}

/// The path that a setting names, where a relative one starts from `base`.
fn path_value(value: &str, base: &Path, home: &Path) -> Result<PathBuf, Error> {
    match value.strip_prefix("~/") {
        Some(rest) => Ok(home.join(rest)),
        None if value.starts_with(['~', '%']) => {
            Err(Error::not_understood(value, "it is in another user's home or in git's prefix"))
        }
        None => Ok(base.join(value)),
    }
}
