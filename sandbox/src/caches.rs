//! The package caches that last for a project, and that nothing outside the sandbox uses.
//!
//! Confined code can put anything in a cache, so it never writes to the person's own. Where a project
//! cannot be built without what the person has fetched already, `seeds` brings that in.

pub(crate) mod environments;
mod folder;
mod layered;
mod seeds;

use std::{
    env,
    fs::File,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use approvald_base::{
    file::read_bounded,
    places::{MovedDir, Places},
};
use approvald_gateway::{Settings, SettingsCopy};

use self::{folder::Folder, seeds::Seed};
use crate::{
    classifier::Classifier,
    environment::Changes,
    error::{At, Error},
    layout::{self, Access, CAN_MOUNT, Layout},
    spec::SandboxSpec,
    user_dirs::{UserDirs, create_dir},
};

/// A cache that a variable moves.
struct Moved {
    variable: &'static str,
    /// The name of its folder among the project's.
    name: &'static str,
    /// Where the person's own lies in the home.
    place: &'static str,
    seed: Seed,
}

const fn moved(
    variable: &'static str,
    name: &'static str,
    place: &'static str,
    seed: Seed,
) -> Moved {
    Moved { variable, name, place, seed }
}

const MOVED: &[Moved] = &[
    moved("BUN_INSTALL_CACHE_DIR", "bun", ".bun/install/cache", Seed::Nothing),
    moved("COMPOSER_CACHE_DIR", "composer", ".cache/composer", Seed::Nothing),
    moved("COREPACK_HOME", "corepack", ".cache/node/corepack", Seed::Corepack),
    moved("CYPRESS_CACHE_FOLDER", "cypress", ".cache/Cypress", Seed::Links(1)),
    moved("DENO_DIR", "deno", ".cache/deno", Seed::Nothing),
    moved("GOMODCACHE", "go-mod", "go/pkg/mod", Seed::GoModules),
    moved("PDM_CACHE_DIR", "pdm", ".cache/pdm", Seed::Nothing),
    moved("PIPENV_CACHE_DIR", "pipenv", ".cache/pipenv", Seed::Nothing),
    moved("PIPX_HOME", "pipx", ".local/share/pipx", Seed::Nothing),
    moved("PIP_CACHE_DIR", "pip", ".cache/pip", Seed::Nothing),
    moved("PLAYWRIGHT_BROWSERS_PATH", "playwright", ".cache/ms-playwright", Seed::Links(1)),
    moved("POETRY_CACHE_DIR", "poetry", ".cache/pypoetry", Seed::Nothing),
    moved("PRE_COMMIT_HOME", "pre-commit", ".cache/pre-commit", Seed::File("db.db")),
    moved("PUPPETEER_CACHE_DIR", "puppeteer", ".cache/puppeteer", Seed::Links(2)),
    moved("UV_CACHE_DIR", "uv", ".cache/uv", Seed::Nothing),
    // `uvx` locks this folder.
    moved("UV_TOOL_DIR", "uv-tools", ".local/share/uv/tools", Seed::Links(1)),
    moved("YARN_GLOBAL_FOLDER", "yarn-berry", ".yarn/berry", Seed::Nothing),
    moved("npm_config_cache", "npm", ".npm", Seed::Nothing),
];

/// Those that move only where nothing can be mounted or linked in their place.
const MOVED_WITHOUT_MOUNTS: &[Moved] = &[
    moved("CLANG_MODULE_CACHE_PATH", "clang", ".cache/clang", Seed::Nothing),
    moved("XDG_CACHE_HOME", "xdg", ".cache", Seed::Nothing),
];

/// Caches that have no such variable. Where the person has none, a link leads to the project's.
const LINKED: &[&str] = &[
    ".cache/node-gyp",
    ".cache/pnpm",
    ".cache/prek",
    ".cache/prisma",
    ".cache/yarn",
    ".m2/repository",
];

/// How the names start of the caches that tools keep in the temp folder, one for all of a person's projects.
const IN_TEMP: &[&str] = &[
    ".dotnet",
    "MSBuildTemp",
    "NuGetScratch",
    "hsperfdata_",
    "jest_",
    "metro-cache",
    "node-compile-cache",
    "playwright-transform-cache",
    "tsx-",
    "v8-compile-cache",
];

/// So that what an install leaves in the project does not lead into the project's cache.
const SELF_CONTAINED: &[(&str, &str)] = &[
    ("PDM_INSTALL_CACHE", "false"),
    ("POETRY_VIRTUALENVS_IN_PROJECT", "true"),
    // A Python that uv fetched would be missing outside.
    ("UV_PYTHON_DOWNLOADS", "never"),
];

/// Sets up one command's caches.
pub(crate) struct Caches<'a> {
    pub dirs: &'a UserDirs,
    pub spec: &'a SandboxSpec,
    /// The project's folder, which confined code can write.
    pub dir: &'a Path,
    pub layout: &'a mut Layout,
    pub changes: &'a mut Changes,
}

impl Caches<'_> {
    pub fn add(mut self, project: &Path, settings: &mut Settings) -> Result<(), Error> {
        let classifier =
            Classifier::with_variables(self.spec, |it| self.dirs.variable(it).map(Into::into));
        let places = classifier.places();
        let own = Folder::open(self.dir).at(self.dir)?;
        for cache in MOVED.iter().chain(MOVED_WITHOUT_MOUNTS.iter().filter(|_| !CAN_MOUNT)) {
            self.add_moved(cache, &places, &own);
        }
        self.add_maven(&places, &own);
        self.add_gradle(&places, &own);
        self.add_nuget(&places);
        for (name, value) in SELF_CONTAINED {
            self.set(name, value);
        }
        if yarn_reads_from_cache(project) {
            self.set("YARN_ENABLE_GLOBAL_CACHE", "false");
        }
        environments::open(&places, self.dirs, self.spec, self.layout, self.changes);

        let private = self.dirs.project_private(project)?;
        self.add_cargo(&places, &private, &own)?;
        self.add_pnpm(&places, project, &private, settings)?;
        self.add_temp_caches(&private)?;
        for place in LINKED.iter().filter(|_| CAN_MOUNT) {
            let name = place.trim_start_matches('.').replace('/', "-");
            if self.layout.link_if_hidden(&persons(&places, place), &self.dir.join(&name)) {
                own.make(name.as_ref());
            }
        }
        Ok(())
    }

    fn set(&mut self, name: &str, value: impl AsRef<Path>) {
        self.changes.insert(name.into(), Some(value.as_ref().into()));
    }

    /// The folder that the person has named in `variable`.
    fn named(&self, variable: &str) -> Option<&Path> {
        self.dirs.variable(variable).or(self.dirs.variable(&variable.to_uppercase())).map(Path::new)
    }

    /// Points `variable` at `name` among the project's folders, unless the person keeps that cache
    /// in the project, or has opened it.
    fn move_variable(&mut self, variable: &str, name: &str) -> bool {
        if self.named(variable).is_some_and(|dir| dir.is_relative() || self.layout.lets_write(dir))
        {
            return false;
        }
        self.changes.insert(variable.to_uppercase().into(), None);
        self.set(variable, self.dir.join(name));
        true
    }

    fn sow(&self, seed: Seed, theirs: &Path, own: &Folder, name: &str) {
        if seed != Seed::Nothing
            && let Some(theirs) = self.read_only(theirs)
            && let Some(ours) = own.make(name.as_ref())
        {
            seed.sow(&theirs, &ours, self.spec);
        }
    }

    fn add_moved(&mut self, cache: &Moved, places: &Places<'_>, own: &Folder) {
        if !self.move_variable(cache.variable, cache.name) {
            return;
        }
        let named = self.named(cache.variable);
        let theirs = named.map_or_else(|| persons(places, cache.place), Path::to_owned);
        self.sow(cache.seed, &theirs, own, cache.name);
        // Nothing writes to the person's own any more, and an overlay takes time to set up.
        let overlays = self.layout.rules.range_mut(theirs.clone()..);
        for (_, access) in overlays.take_while(|(path, _)| path.starts_with(&theirs)) {
            if *access == Access::Cache {
                *access = Access::Read;
            }
        }
    }

    /// Where the person's `cache` really is, if confined code can read it and cannot change it.
    fn read_only(&self, cache: &Path) -> Option<PathBuf> {
        layout::real(cache).filter(|real| self.layout.shows(real) && !self.layout.lets_write(real))
    }

    /// Cargo builds again whatever has moved, so its cache keeps the path that it has outside.
    fn add_cargo(
        &mut self,
        places: &Places<'_>,
        private: &Path,
        own: &Folder,
    ) -> Result<(), Error> {
        let home = persons(places, ".cargo");
        if self.layout.lets_write(&home) || !(home.exists() || is_on_path(places, "cargo")) {
            return Ok(());
        }
        let theirs = self.read_only(&home);
        let ours = if CAN_MOUNT {
            let dir = private.join("cargo");
            for name in ["git", "registry"] {
                self.mount(&home.join(name), &dir.join(name), create_dir)?;
            }
            // The project's commands take turns by this lock.
            self.mount(&home.join(".package-cache"), &dir.join("lock"), create_file)?;
            Folder::open(&dir).ok()
        } else {
            self.set("CARGO_HOME", self.dir.join("cargo"));
            let ours = own.make("cargo".as_ref());
            // Cargo also looks in the folders above the project, and would read this twice.
            if let Some(ours) =
                ours.as_ref().filter(|_| !self.spec.cwd.starts_with(home.with_file_name("")))
            {
                ours.link("config.toml".as_ref(), &home.join("config.toml"));
            }
            ours
        };
        if let (Some(theirs), Some(ours)) = (theirs, ours) {
            Seed::Crates.sow(&theirs, &ours, self.spec);
        }
        Ok(())
    }

    /// pnpm notes its store's path in `node_modules`, and refuses to go on with another.
    fn add_pnpm(
        &mut self,
        places: &Places<'_>,
        project: &Path,
        private: &Path,
        settings: &mut Settings,
    ) -> Result<(), Error> {
        let home = persons(places, ".local/share/pnpm");
        if !project.join("pnpm-lock.yaml").exists() && !is_on_path(places, "pnpm") {
            return Ok(());
        }
        let store = settings.pnpm_store.clone().unwrap_or_else(|| pnpm_store(&home, project));
        if !CAN_MOUNT {
            self.set("PNPM_HOME", self.dir.join("pnpm"));
            return Ok(());
        }
        self.mount(&store, &private.join("pnpm-store"), create_dir)?;
        // Where it keeps the other versions of itself that projects ask for.
        self.mount(&home.join(".tools"), &private.join("pnpm-tools"), create_dir)?;
        // Left to itself, it would see that it cannot link from there, and choose another place.
        self.set("pnpm_config_store_dir", &store);
        let setting = format!("store-dir={}\n", store.display());
        let path = persons(places, ".config").join("pnpm/rc");
        match settings.copies.iter_mut().find(|copy| copy.path == path) {
            Some(copy) => (copy.text, copy.differs) = (setting + &copy.text, true),
            None => settings.copies.push(SettingsCopy {
                path,
                variable: None,
                text: setting,
                differs: true,
            }),
        }
        Ok(())
    }

    /// Like other programs' temp files, those made outside are read-only, and their tools would fail.
    fn add_temp_caches(&mut self, private: &Path) -> Result<(), Error> {
        let spec = self.spec;
        for dir in spec.files.read_only.iter().chain(&spec.files.unsearched).filter(|_| CAN_MOUNT) {
            let name = dir.file_name().unwrap_or_default().to_string_lossy();
            let is_cache = IN_TEMP.iter().any(|start| name.starts_with(start))
                && spec.temp_dirs.iter().any(|temp| dir.parent() == Some(temp))
                && dir.symlink_metadata().is_ok_and(|found| found.is_dir());
            if is_cache {
                let ours = private.join("temp").join(&*name);
                self.mount(dir, &ours, create_dir)?;
                // .NET would make this in /tmp and move it here, which cannot cross a mount.
                if let Some(ours) = Folder::open(&ours).ok().filter(|_| name == ".dotnet") {
                    ours.make("shm".as_ref());
                }
            }
        }
        Ok(())
    }

    /// Puts `source` at `place`. `create` makes a file or folder of its kind.
    fn mount(
        &mut self,
        place: &Path,
        source: &Path,
        create: fn(&Path) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let is_shown = self.layout.shows(place);
        // A mount needs something to lie on. The tool would make the same when it first runs.
        if self.layout.lets_write(place) || (is_shown && !place.exists() && create(place).is_err())
        {
            return Ok(());
        }
        let place = layout::real(place).filter(|_| is_shown).unwrap_or_else(|| place.into());
        if !self.layout.lets_write(&place) && !self.spec.cwd.starts_with(&place) {
            create(source)?;
            self.layout.rules.retain(|path, _| !path.starts_with(&place));
            self.layout.set(place, Access::Redirected(source.into()));
        }
        Ok(())
    }
}

fn is_on_path(places: &Places<'_>, program: &str) -> bool {
    env::split_paths(places.search_path).any(|dir| dir.join(program).exists())
}

fn create_file(path: &Path) -> Result<(), Error> {
    File::options().create(true).append(true).open(path).map(drop).at(path)
}

/// Where the person's tools keep what is usually at `place` in the home.
fn persons(places: &Places<'_>, place: &str) -> PathBuf {
    let in_moved = |moved: &MovedDir| {
        Some((
            moved.stands_for.len(),
            moved.dir.join(Path::new(place).strip_prefix(moved.stands_for).ok()?),
        ))
    };
    let nearest = places.moved.iter().filter_map(in_moved).max();
    let usual = || match place.strip_prefix(".cache/").filter(|_| cfg!(target_os = "macos")) {
        Some(name) if places.home.join("Library/Caches").join(name).exists() => {
            places.home.join("Library/Caches").join(name)
        }
        _ => places.home.join(place),
    };
    nearest.map_or_else(usual, |(_, dir)| dir.components().collect())
}

/// The store that pnpm would choose outside: in its home, or at the top of the project's file system.
fn pnpm_store(home: &Path, project: &Path) -> PathBuf {
    let device =
        |path: &Path| path.ancestors().find_map(|it| it.metadata().ok()).map(|it| it.dev());
    if device(home) == device(project) {
        return home.join("store");
    }
    let on_device = project.ancestors().take_while(|dir| device(dir) == device(project));
    let writable =
        on_device.filter(|dir| rustix::fs::access(*dir, rustix::fs::Access::WRITE_OK).is_ok());
    writable.last().unwrap_or(project).join(".pnpm-store")
}

/// Whether the project uses Yarn's Plug'n'Play, which loads packages straight from the cache.
fn yarn_reads_from_cache(project: &Path) -> bool {
    let settings = read_bounded(&project.join(".yarnrc.yml"), 1 << 20).unwrap_or_default();
    let has_other_linker = |line: &str| {
        line.strip_prefix("nodeLinker:")
            .is_some_and(|it| it.contains("node-modules") || it.contains("pnpm"))
    };
    !String::from_utf8_lossy(&settings).lines().any(has_other_linker)
}
