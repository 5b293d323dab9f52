//! What a path means for one request: the classifier's answers, with what the person has opened.

use std::path::Path;

use approvald_base::places::path::{below, text};
use approvald_base::places::{Device, Places};

use crate::context::{Context, Sandbox};

/// What writing to a path would touch.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Zone {
    /// approvald's files, or an agent's wiring to it.
    Own,
    /// A file that configures programs.
    Config,
    Workspace,
    Temp,
    Device(Device),
    Outside,
}

impl<'a> Context<'a> {
    /// The classifier. It knows no `PATH`, which only matters for reading.
    pub(crate) fn places(&self) -> Places<'a> {
        Places {
            temp_dirs: &self.machine.temp_dirs,
            own_paths: &self.machine.own_paths,
            moved: &self.machine.moved,
            ..Places::new(&self.machine.home, self.workspace)
        }
    }

    pub(crate) fn home(&self) -> &str {
        text(&self.machine.home)
    }

    /// `path` relative to the innermost root of the workspace that holds it.
    pub(crate) fn in_workspace<'p>(&self, path: &'p str) -> Option<&'p str> {
        self.places().in_workspace(path)
    }

    /// Whether confined code that is running could write `path` between a verdict and the run.
    pub(crate) fn may_change_meanwhile(&self, path: &str) -> bool {
        matches!(self.sandbox, Sandbox::Works { code_is_running: true, .. })
            && matches!(self.zone(path), Zone::Workspace | Zone::Temp)
    }

    /// Whether confined code could have written `path`.
    pub(crate) fn is_scratch(&self, path: &str) -> bool {
        self.in_workspace(path).is_some()
            || self.places().in_temp(path).is_some()
            || self.is_opened(path)
    }

    /// Whether the person has opened `path` to this project's confined code.
    pub(crate) fn is_opened(&self, path: &str) -> bool {
        let Sandbox::Works { opened, .. } = self.sandbox else { return false };
        opened.iter().any(|dir| below(path, text(dir)).is_some())
    }

    pub(crate) fn is_own(&self, path: &str) -> bool {
        self.places().is_own(Path::new(path))
    }

    /// Whether deleting or moving the directory `path` would take approvald's files with it.
    pub(crate) fn holds_own(&self, path: &str) -> bool {
        self.places().holds_protected(Path::new(path))
    }

    /// Whether `path` is the home, a directory above it, or one that the system needs to start.
    pub(crate) fn is_vital(&self, path: &str) -> bool {
        self.places().is_vital(Path::new(path))
    }

    pub(crate) fn zone(&self, path: &str) -> Zone {
        let places = self.places();
        if places.is_protected(Path::new(path)) {
            Zone::Own
        } else if places.configures(Path::new(path)) {
            Zone::Config
        } else if places.in_workspace(path).is_some() {
            Zone::Workspace
        } else if places.in_temp(path).is_some() {
            Zone::Temp
        } else {
            places.device(Path::new(path)).map_or(Zone::Outside, Zone::Device)
        }
    }
}
