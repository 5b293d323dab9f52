//! Carries out a plan.
//!
//! The command may have put a link where a folder was, and may still be running. So every folder on
//! the way to a path is opened without following links, and the work is done relative to it.

use std::{
    collections::HashMap,
    ffi::OsStr,
    fs::{self, File, Permissions},
    io,
    os::{fd::OwnedFd, unix::fs::PermissionsExt},
    path::Path,
    process,
    time::SystemTime,
};

use rustix::{
    fs::{AtFlags, FileType, Mode, OFlags, RawMode},
    io::Errno,
};

use crate::{
    At, Error, Label, Obstacle, Options, Plan, Record, Step, Store,
    manifest::{self, State},
    plan,
};

/// Opens a folder that can be passed through but not listed, where the system has a way.
#[cfg(target_os = "linux")]
const PASS_THROUGH: OFlags = OFlags::PATH;
#[cfg(not(target_os = "linux"))]
const PASS_THROUGH: OFlags = OFlags::RDONLY;

impl Store {
    /// Works out what undoing `record` would do. It changes nothing in the workspace.
    pub fn plan(&self, record: Record, mut options: Options) -> Result<Plan, Error> {
        let _lock = self.share()?;
        options.remove_created |= record.is_undo;
        let now = self.recapture(&record, &self.latest(&record.scope))?;
        let states = |chunks| manifest::states(&self.objects, chunks);
        let after = record.after.as_deref().map(states).transpose()?;
        let steps = plan::steps(&states(&record.before)?, after.as_ref(), &states(&now)?, options);
        Ok(Plan { record, steps, options, now })
    }

    /// Does what `shown` says, under a record of its own called `label`, and tells how each step
    /// went. A path that has changed since the plan was made is left alone.
    pub fn undo(&self, shown: &Plan, label: Label) -> Result<Vec<Step>, Error> {
        let _lock = self.share()?;
        let Plan { record, mut steps, now, .. } = self.plan(shown.record.clone(), shown.options)?;
        let agreed: HashMap<_, _> = shown.doable().map(|step| (&step.path, step)).collect();
        for step in steps.iter_mut().filter(|step| step.obstacle.is_none()) {
            if agreed.get(&step.path) != Some(&&*step) {
                step.obstacle = Some(Obstacle::EditedSince);
            }
        }
        let (id, at) = (label.id.clone(), SystemTime::now());
        let (tally, after) = (None, None);
        self.write(&Record { label, at, is_undo: true, tally, before: now, after, ..record })?;

        let attempt = |step: &mut Step, act: &dyn Fn(&Step) -> Result<(), Error>| {
            if step.obstacle.is_none() {
                step.obstacle = act(step).err().map(|error| Obstacle::Failed(error.to_string()));
            }
        };
        steps.iter_mut().for_each(|step| attempt(step, &|step| self.put_back(step)));
        // Last and from the inside out, since a folder's own mode may forbid filling it.
        steps.iter_mut().rev().for_each(|step| attempt(step, &set_folder_mode));
        // What lay in a folder that has made way for a file is gone with it.
        steps.retain(|step| {
            step.obstacle != Some(Obstacle::New) || step.path.symlink_metadata().is_ok()
        });
        self.finish(&id)?;
        Ok(steps)
    }

    fn put_back(&self, step: &Step) -> Result<(), Error> {
        let path = &*step.path;
        let (dir, name) = match open_parent(path, step.before.is_some()) {
            Err(Errno::NOENT | Errno::NOTDIR) if step.before.is_none() => return Ok(()),
            opened => opened.at(path)?,
        };
        let found = rustix::fs::statat(&dir, name, AtFlags::SYMLINK_NOFOLLOW).ok();
        let is_dir = found.is_some_and(|it| FileType::from_raw_mode(it.st_mode).is_dir());
        let clear = || match found {
            Some(_) if is_dir => fs::remove_dir_all(path),
            Some(_) => Ok(rustix::fs::unlinkat(&dir, name, AtFlags::empty())?),
            None => Ok(()),
        };
        match &step.before {
            None | Some(State::Unsaved(_)) => clear().at(path),
            Some(State::Folder { .. }) if is_dir => {
                rustix::fs::chmodat(&dir, name, Mode::RWXU, AtFlags::empty()).at(path)
            }
            Some(State::Folder { .. }) => {
                clear().at(path)?;
                rustix::fs::mkdirat(&dir, name, Mode::RWXU).at(path)
            }
            Some(State::Link { target }) => {
                clear().at(path)?;
                rustix::fs::symlinkat(target, &dir, name).at(path)
            }
            Some(State::File { mode, content }) => {
                let mut saved = self.objects.open(content)?;
                if is_dir {
                    clear().at(path)?;
                }
                write_whole(&dir, name, &mut saved, *mode).at(path)
            }
        }
    }
}

/// Replaces the file in one step. A hard link to the old one is thus not written through.
fn write_whole(dir: &OwnedFd, name: &OsStr, content: &mut File, mode: u32) -> io::Result<()> {
    let draft = format!(".approvald-undo-{}", process::id());
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let mut file = File::from(rustix::fs::openat(dir, &draft, flags, Mode::RUSR | Mode::WUSR)?);
    let written = io::copy(content, &mut file)
        .and_then(|_| file.set_permissions(Permissions::from_mode(mode)))
        .and_then(|()| Ok(rustix::fs::renameat(dir, &draft, dir, name)?));
    if written.is_err() {
        rustix::fs::unlinkat(dir, &draft, AtFlags::empty())?;
    }
    written
}

fn set_folder_mode(step: &Step) -> Result<(), Error> {
    let Some(State::Folder { mode }) = step.before else { return Ok(()) };
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    open_parent(&step.path, false)
        .and_then(|(dir, name)| rustix::fs::openat(dir, name, flags, Mode::empty()))
        .and_then(|folder| rustix::fs::fchmod(folder, Mode::from_raw_mode(mode as RawMode)))
        .at(&step.path)
}

fn open_parent(path: &Path, create: bool) -> Result<(OwnedFd, &OsStr), Errno> {
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
    let flags = PASS_THROUGH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let mut dir = rustix::fs::open("/", flags, Mode::empty())?;
    for folder in parent.iter().skip(1) {
        dir = match rustix::fs::openat(&dir, folder, flags, Mode::empty()) {
            Err(Errno::NOENT) if create => {
                rustix::fs::mkdirat(&dir, folder, Mode::from_raw_mode(0o777))?;
                rustix::fs::openat(&dir, folder, flags, Mode::empty())?
            }
            opened => opened?,
        };
    }
    Ok((dir, name))
}
