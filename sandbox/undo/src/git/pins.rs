//! Keeps a repository's objects from `git gc` and `rm -rf .git`, by a hard link to each file.
//!
//! git never changes such a file, so a link is as good as a copy, and takes no space while git has
//! the file too. The pins are laid out like a folder of objects.

use std::{
    collections::{HashMap, HashSet},
    ffi::OsString,
    fs::{self, File},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::SystemTime,
};

use rayon::prelude::*;

use crate::{
    error::{At, Error},
    storage::files,
};

/// Where links cannot be made, the objects are copied if that takes no more than this.
const MAX_COPIED_BYTES: u64 = 512 << 20;
/// The file that says since when each pin has been the only name of its object.
const ORPHANS: &str = "orphans";
/// The file that names the folder of objects.
const SOURCE: &str = "source";

/// The folder that holds a project's pins, in one folder for each repository.
pub(crate) fn parent_dir(project_dir: &Path) -> PathBuf {
    project_dir.join("git")
}

/// The pins that the project in `project_dir` keeps of the objects in `objects_dir`.
pub(crate) fn dir_for(project_dir: &Path, objects_dir: &Path) -> PathBuf {
    parent_dir(project_dir).join(files::name_for(objects_dir))
}

/// Whether [`update`] would pin every object. `state_dir` is the existing folder around the pins.
pub(crate) fn would_fit(pins: &Path, objects_dir: &Path, state_dir: &Path) -> bool {
    let device = |dir: &Path| fs::metadata(dir).ok().map(|it| it.dev());
    device(objects_dir) == device(state_dir)
        || can_copy(&missing(objects_dir, pins), objects_dir, state_dir)
}

fn can_copy(names: &[PathBuf], objects_dir: &Path, to: &Path) -> bool {
    let size = |name: &PathBuf| fs::metadata(objects_dir.join(name)).map_or(0, |it| it.len());
    names.iter().map(size).sum::<u64>() <= MAX_COPIED_BYTES.min(files::room(to))
}

/// Pins every object that is not pinned yet. False if they can be neither linked nor copied.
pub(crate) fn update(pins: &Path, objects_dir: &Path) -> Result<bool, Error> {
    files::create_dir(pins)?;
    files::write_hint(&pins.join(SOURCE), &objects_dir.as_os_str());
    let unlinked: Vec<PathBuf> = missing(objects_dir, pins)
        .into_par_iter()
        .filter(|name| link(objects_dir, pins, name).is_err())
        .collect();
    if !can_copy(&unlinked, objects_dir, pins) {
        return Ok(false);
    }
    unlinked.par_iter().try_for_each(|name| match copy(objects_dir, pins, name) {
        // git has packed it meanwhile.
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        copied => copied.at(&pins.join(name)),
    })?;
    Ok(true)
}

/// Gives the repository back every pinned file that it has lost.
pub(crate) fn put_back(pins: &Path, objects_dir: &Path) -> Result<(), Error> {
    missing(pins, objects_dir).par_iter().try_for_each(|name| {
        link(pins, objects_dir, name)
            .or_else(|_| copy(pins, objects_dir, name))
            .at(&objects_dir.join(name))
    })
}

/// Drops the pins that git let go of before `needed_since`, the time of the oldest record that may
/// need any. With no such record it drops them all.
pub(crate) fn prune(pins: &Path, needed_since: Option<SystemTime>) -> Result<(), Error> {
    let Some(needed_since) = needed_since else { return files::remove(pins) };
    let Ok(objects_dir) = files::read_value::<OsString>(&pins.join(SOURCE)) else { return Ok(()) };
    let known: HashMap<OsString, SystemTime> =
        files::read_value(&pins.join(ORPHANS)).unwrap_or_default();
    let mut orphans = HashMap::new();
    for name in missing(pins, objects_dir.as_ref()) {
        let since = known.get(name.as_os_str()).copied().unwrap_or_else(SystemTime::now);
        if since < needed_since {
            files::remove(&pins.join(name))?;
        } else {
            orphans.insert(name.into_os_string(), since);
        }
    }
    files::write_hint(&pins.join(ORPHANS), &orphans);
    Ok(())
}

/// The files of objects that `from` has and `to` lacks, relative to either.
fn missing(from: &Path, to: &Path) -> Vec<PathBuf> {
    let names =
        |dir: PathBuf| files::list(&dir).filter_map(|path| Some(path.file_name()?.to_owned()));
    let folders: Vec<_> =
        names(from.into()).filter(|name| name == "pack" || name.len() == 2).collect();
    let is_object = |name: &OsString| {
        let name = name.to_string_lossy();
        let is_pack = name.starts_with("pack-") || name.starts_with("loose-");
        let is_needed =
            [".pack", ".idx", ".mtimes", ".promisor"].iter().any(|end| name.ends_with(end));
        (is_pack && is_needed) || name.bytes().all(|byte| byte.is_ascii_hexdigit())
    };
    let in_folder = |folder: OsString| {
        let present: HashSet<_> = names(to.join(&folder)).collect();
        let lacking =
            names(from.join(&folder)).filter(move |it| !present.contains(it) && is_object(it));
        lacking.map(move |name| Path::new(&folder).join(name))
    };
    folders.into_par_iter().flat_map_iter(in_folder).collect()
}

fn link(from: &Path, to: &Path, name: &Path) -> io::Result<()> {
    let target = to.join(name);
    fs::hard_link(from.join(name), &target).or_else(|_| {
        fs::create_dir_all(target.parent().unwrap_or(to))?;
        fs::hard_link(from.join(name), &target)
    })
}

fn copy(from: &Path, to: &Path, name: &Path) -> io::Result<()> {
    let mut original = File::open(from.join(name))?;
    let mut draft = tempfile::NamedTempFile::new_in(to)?;
    io::copy(&mut original, draft.as_file_mut())?;
    draft.as_file().set_permissions(original.metadata()?.permissions())?;
    draft.as_file().sync_all()?;
    draft.persist(to.join(name))?;
    Ok(())
}
