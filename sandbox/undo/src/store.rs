//! The store of snapshots, and all that can be asked of it.
//!
//! Each project has a folder of its own, with its own history and its own lock, so that one can
//! neither hold up another nor push out its records. A file there is never changed, only replaced
//! whole. So the daemon and an undo can work at once, and the lock is only against pruning.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, HashMap},
    path::{Path, PathBuf},
    sync::Arc,
    time::Instant,
};

use parking_lot::Mutex;

use crate::{
    coverage::Coverage,
    error::Error,
    legacy,
    record::{Label, Record, Tally},
    scope::{Limits, Retention, Scope, Settings},
    storage::files,
    taking::{Inventory, Project, Snapshot},
    undoing::{Options, Plan, Step},
};

/// The snapshots of one approvald home. Its clones share their indexes. Every call may block.
#[derive(Clone, Debug)]
pub struct Store {
    dir: PathBuf,
    settings: Arc<Settings>,
    /// The projects that this process has worked in, by their folders.
    projects: Arc<Mutex<HashMap<PathBuf, Arc<Mutex<Project>>>>>,
}

impl Store {
    /// The store below approvald's state directory, for the person whose home is `home`. Nothing is
    /// created until it is needed.
    pub fn new(state_dir: &Path, home: &Path) -> Self {
        Self::with_limits(state_dir, home, Limits::default())
    }

    /// The same, with other limits.
    pub fn with_limits(state_dir: &Path, home: &Path, limits: Limits) -> Self {
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let settings = Settings { state_dir: real(state_dir), home: real(home), limits };
        Self {
            dir: files::store_dir(&settings.state_dir),
            settings: Arc::new(settings),
            projects: Arc::default(),
        }
    }

    /// Saves `scope` before a command. When this returns, and what it calls
    /// [unsynced](Snapshot::unsynced) is synced, the snapshot would survive a power cut.
    pub fn begin(&self, label: Label, scope: &Scope) -> Result<Snapshot, Error> {
        files::create_store(&self.dir)?;
        self.project(self.project_dir(scope)).lock().begin(label, scope, None)
    }

    /// The lists for the confined command that began under `id`, as they are now. It is cheap
    /// enough to call several times a second.
    pub fn inventory(&self, id: &str) -> Result<Inventory, Error> {
        self.project_of(id)?.lock().inventory(id)
    }

    /// Those of `names` that stand in the project's own code, as the command that began under `id`
    /// found it. Docs and the files of CI are not searched. Only what has changed is read again.
    pub fn mentioned(&self, id: &str, names: &[String]) -> Result<Vec<String>, Error> {
        Ok(self.project_of(id)?.lock().mentioned(id, names))
    }

    /// Looks at the files of a [tentative](Scope::tentative) command again, so that what the person
    /// edits while its host's prompt waits is neither lost nor taken for the command's. Call it
    /// many times a second: a state counts once two looks have found it.
    pub fn follow(&self, id: &str) -> Result<(), Error> {
        self.project_of(id)?.lock().follow(id)
    }

    /// Says when a command that was [followed](Self::follow) started. Call it before it is finished.
    pub fn started_at(&self, id: &str, time: Instant) -> Result<(), Error> {
        self.project_of(id)?.lock().started_at(id, time);
        Ok(())
    }

    /// Takes all that has changed since the snapshot for the work of others, because the command
    /// has had to wait, and starts only now.
    pub fn starts_now(&self, id: &str) -> Result<(), Error> {
        self.follow(id)?;
        self.follow(id)?;
        self.started_at(id, Instant::now())
    }

    /// Notes what the command left. Its record is dropped if it touched nothing.
    pub fn finish(&self, id: &str) -> Result<Tally, Error> {
        self.finish_apart_from(id, &[])
    }

    /// The same for a command that could not change `shut`. What changed there is another's work, and
    /// is left out of its record.
    pub fn finish_apart_from(&self, id: &str, shut: &[PathBuf]) -> Result<Tally, Error> {
        self.project_of(id)?.lock().finish(id, shut)
    }

    /// Drops the record of a command that did not run.
    pub fn discard(&self, id: &str) -> Result<(), Error> {
        self.project_of(id)?.lock().discard(id)
    }

    /// What [`Self::begin`] would save of `scope`.
    pub fn coverage(&self, scope: Scope) -> Coverage {
        let project_dir = self.project_dir(&scope);
        Coverage::new(scope, self.settings.clone(), &project_dir)
    }

    /// Every record that can be read, the last to end first.
    pub fn records(&self) -> Vec<Record> {
        let records = self.project_dirs().flat_map(|dir| Record::all_in(&dir));
        let mut records: Vec<Record> = records.chain(legacy::records(&self.dir)).collect();
        records.sort_by_key(|record| Reverse(record.latest_time()));
        records
    }

    /// The record with this id, the newest with this code, or the one whose id starts so.
    pub fn find(&self, name: &str) -> Result<Record, Error> {
        let mut records = self.records();
        records.retain(|it| {
            !name.is_empty() && (it.label.id.starts_with(name) || it.label.code == name)
        });
        if let Some(exact) =
            records.iter().position(|it| it.label.id == name || it.label.code == name)
        {
            return Ok(records.swap_remove(exact));
        }
        match (records.pop(), records.is_empty()) {
            (Some(record), true) => Ok(record),
            (Some(_), false) => Err(Error::Ambiguous(name.into())),
            (None, _) => Err(Error::Unknown(name.into())),
        }
    }

    /// The records of the commands that ran in the session with this name, or in the only session
    /// whose name starts so.
    pub fn session(&self, name: &str) -> Result<Vec<Record>, Error> {
        let mut records = self.records();
        records.retain(|it| {
            !name.is_empty() && !it.is_tentative && it.label.session.starts_with(name)
        });
        if records.iter().any(|it| it.label.session == name) {
            records.retain(|it| it.label.session == name);
        }
        match records.iter().map(|it| &it.label.session).collect::<BTreeSet<_>>().len() {
            0 => Err(Error::UnknownSession(name.into())),
            1 => Ok(records),
            _ => Err(Error::Ambiguous(name.into())),
        }
    }

    /// Works out what undoing the commands of `records` would do. It changes nothing.
    pub fn plan(&self, records: Vec<Record>, options: Options) -> Result<Plan, Error> {
        Plan::new(records, &self.records(), options, self.settings.clone())
    }

    /// Does what `shown` says, under a record of its own called `label`, and tells how each step
    /// went. What has changed since the plan was made is left alone.
    pub fn undo(&self, shown: &Plan, label: Label) -> Result<Vec<Step>, Error> {
        let mut plan = self.plan(shown.records.clone(), shown.options.clone())?;
        plan.keep_to(shown);
        let (scope, modes) = plan.scope();
        files::create_store(&self.dir)?;
        let project = self.project(self.project_dir(&scope));
        let snapshot = project.lock().begin(label, &scope, Some(&modes))?;
        let steps = plan.carry_out(&snapshot.gaps);
        project.lock().finish(&snapshot.id, &[])?;
        Ok(steps)
    }

    /// Drops old records, looks for changes that went unreported, and gives back the memory of idle
    /// projects. With `everywhere` it also prunes the projects that have had no command lately.
    pub fn tend(&self, retention: Retention, everywhere: bool) -> Result<(), Error> {
        let mut outcome = legacy::prune(&self.dir, retention.age);
        for dir in self.project_dirs() {
            let known = self.projects.lock().get(&dir).cloned();
            let Some(project) =
                known.clone().or_else(|| everywhere.then(|| self.project(dir.clone())))
            else {
                continue;
            };
            let mut locked = project.lock();
            let is_idle = locked.rest_if_idle() || known.is_none();
            if everywhere || locked.needs_tending() {
                outcome = outcome.and(locked.tend(retention));
            }
            if is_idle && locked.is_unused() {
                drop(known);
                let mut projects = self.projects.lock();
                // Nobody else may be waiting for it, or the project would have two writers.
                if Arc::strong_count(&project) == 2 {
                    projects.remove(&dir);
                }
            }
        }
        outcome
    }

    fn project_dirs(&self) -> impl Iterator<Item = PathBuf> + use<> {
        files::list(&files::projects_dir(&self.settings.state_dir))
    }

    fn project_dir(&self, scope: &Scope) -> PathBuf {
        let workspace = scope.work_trees.first().map_or(Path::new("/"), PathBuf::as_path);
        files::projects_dir(&self.settings.state_dir).join(files::name_for(workspace))
    }

    fn project(&self, dir: PathBuf) -> Arc<Mutex<Project>> {
        let new = |dir: &PathBuf| Arc::new(Mutex::new(Project::new(dir, self.settings.clone())));
        self.projects.lock().entry(dir).or_insert_with_key(new).clone()
    }

    fn project_of(&self, id: &str) -> Result<Arc<Mutex<Project>>, Error> {
        for dir in self.project_dirs() {
            if Record::file_in(&dir, id)?.exists() {
                return Ok(self.project(dir));
            }
        }
        Err(Error::Unknown(id.into()))
    }
}
