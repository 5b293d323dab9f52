//! Where the links of a home lead at this moment. A repository of dot-files can be linked at any time.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use approvald_base::places::MovedDir;
use approvald_policy::Machine;

use crate::cache::Sources;

pub(crate) fn follow(machine: &Machine, own_files: &[PathBuf], sources: &mut Sources) -> Machine {
    let mut noted = HashSet::new();
    let mut real = |path: &Path| {
        let folders = path.ancestors().skip(1).take_while(|it| it.starts_with(&machine.home));
        let mut way: Vec<&Path> = folders.chain(path.parent()).collect();
        way.sort_unstable();
        way.push(path);
        // A name that comes or goes changes its folder. A link can also gain or lose its target.
        for step in way {
            let found = step.symlink_metadata().ok()?;
            if (step != path || found.is_symlink()) && noted.insert(step.to_owned()) {
                sources.add(step);
            }
        }
        path.canonicalize().ok()
    };
    let mut machine = machine.clone();
    machine.moved.extend(MovedDir::linked(&machine.home, &mut real));
    machine.own_paths.extend(own_files.iter().filter_map(|file| real(file)));
    machine.own_paths.sort();
    machine.own_paths.dedup();
    machine
}
