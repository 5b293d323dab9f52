//! The files that agents keep for themselves in the home.

use std::path::Path;

use super::{
    classifier::{Lookups, Places},
    path::below,
};
use crate::hosts::{self, Host, ProjectKey};

impl Places<'_> {
    /// Whether `path` is among an agent's plans, or its notes and output for this project.
    pub(super) fn is_for_agents(&self, path: &Path, lookups: &mut dyn Lookups) -> bool {
        let exact = path.to_string_lossy();
        let Some(in_home) = self.in_home_exactly(&exact) else { return false };
        let is_of = |host: &Host| {
            let Some(rest) = below(&in_home, host.settings_dir) else { return false };
            host.plans.is_some_and(|dir| below(rest, dir).is_some())
                || self.in_project_folder(host, path, rest, lookups).is_some()
        };
        hosts::ALL.into_iter().any(is_of)
    }

    /// Whether `path` is one of the plans of `host`, or one of its notes for this project.
    pub fn is_agent_note(&self, host: &Host, path: &Path, lookups: &mut dyn Lookups) -> bool {
        let exact = path.to_string_lossy();
        let Some(in_home) = self.in_home_exactly(&exact) else { return false };
        let Some(rest) = below(&in_home, host.settings_dir) else { return false };
        let Some((folder, name)) = rest.rsplit_once('/') else { return false };
        if !name.ends_with(".md") {
            return false;
        }
        let is_notes_folder = |in_project: &str| {
            let notes = host.projects.as_ref().map(|projects| projects.notes);
            in_project.rsplit('/').nth(1) == notes
        };
        host.plans == Some(folder)
            || self.in_project_folder(host, path, rest, lookups).is_some_and(is_notes_folder)
    }

    /// The end of `rest` below the folder that `host` keeps for this project. `rest` is the end of
    /// `path` below the host's settings.
    fn in_project_folder<'p>(
        &self,
        host: &Host,
        path: &Path,
        rest: &'p str,
        lookups: &mut dyn Lookups,
    ) -> Option<&'p str> {
        let projects = host.projects.as_ref()?;
        let in_projects = below(rest, projects.dir)?;
        let (name, inside) = in_projects.split_once('/').unwrap_or((in_projects, ""));
        let mut dirs = self.workspace.roots.iter().chain(&self.workspace.start);
        let is_ours = match projects.key {
            ProjectKey::DashedPath => dirs.any(|dir| dashed(dir) == name),
            ProjectKey::MarkerFile(marker) => {
                let folder = path.ancestors().nth(inside.split_terminator('/').count())?;
                let owner = lookups.text(&folder.join(marker))?;
                dirs.any(|dir| dir == Path::new(owner.trim_end()))
            }
        };
        is_ours.then_some(inside)
    }
}

/// `dir` with a dash for each UTF-16 unit that is no ASCII letter or digit.
fn dashed(dir: &Path) -> String {
    let keep = |unit: u16| u8::try_from(unit).ok().filter(u8::is_ascii_alphanumeric);
    dir.to_string_lossy().encode_utf16().map(|unit| keep(unit).map_or('-', char::from)).collect()
}
