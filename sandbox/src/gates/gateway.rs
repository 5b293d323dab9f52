//! Puts the gateway in front of one command: its settings, its listeners, and its questions.

mod keeper;
mod variables;

use std::{
    ffi::OsString,
    fs, io,
    net::{Ipv4Addr, TcpListener},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
};

use approvald_base::places::Area;
use approvald_gateway::{
    Authority, Endpoint, Entrance, Gateway, Serving, Settings, SettingsCopy, Sources, SystemNetwork,
};

use self::keeper::Keeper;
use super::{
    Gates,
    network::{Network, loopback},
};
use crate::{
    classifier::Classifier,
    environment::Changes,
    error::{At, Error},
    layout::{self, Access, CAN_MOUNT, Layout},
    spec::SandboxSpec,
    user_dirs::{UserDirs, create_dir},
};

/// The gateway's port on the sandbox's own loopback. It lies below the ports that the kernel hands
/// out, and no well-known server uses it.
pub(crate) const PORT: u16 = 28_173;

/// The person's settings for package managers.
pub(crate) fn read_settings(dirs: &UserDirs, spec: &SandboxSpec, layout: &Layout) -> Settings {
    let classifier = Classifier::of(spec);
    let is_trusted =
        |path: &Path| !layout.lets_write(path) && classifier.places().area(path) != Area::Workspace;
    let (home, variables) = (&spec.user_home, &dirs.environment);
    Settings::read(Sources { home, root: Path::new("/"), variables, is_trusted: &is_trusted })
}

/// One command's way out.
pub(crate) struct Outlet {
    settings: Arc<Settings>,
    /// The folder of the files that the command's tools are pointed at.
    dir: PathBuf,
    keeper: Arc<Keeper>,
    /// The person's registries on the machine's loopback, which get a listener inside.
    registries: Vec<Endpoint>,
    serving: Mutex<Option<Serving>>,
}

impl Outlet {
    /// Adds to `layout` and `changes` what points the command's tools at the gateway.
    pub fn new(
        dirs: &UserDirs,
        spec: &SandboxSpec,
        gates: Arc<Gates>,
        settings: Settings,
        has_own_network: bool,
        layout: &mut Layout,
        changes: &mut Changes,
    ) -> Result<Self, Error> {
        let dir = layout.stand_ins.dir.join("gateway");
        create_dir(&dir)?;
        variables::trust(dirs, &dir, changes);
        for (number, copy) in settings.copies.iter().enumerate() {
            show_copy(copy, &dir.join(number.to_string()), spec, layout, changes).at(&copy.path)?;
        }
        for (name, value) in &settings.variables {
            if !spec.opened.variables.contains(name) {
                changes.insert(name.into(), value.as_ref().map(OsString::from));
            }
        }

        let mut registries = settings.loopback_registries();
        registries.retain(|registry| !spec.opened.ports.contains(&registry.port));
        let project = spec.workspaces.first().map(|project| dirs.project_private(project));
        let keeper = Arc::new(Keeper::new(gates, project.transpose()?));
        let outlet = Self {
            settings: settings.into(),
            dir: dir.clone(),
            keeper,
            registries,
            serving: Mutex::default(),
        };
        if has_own_network {
            variables::proxy(dirs, spec, PORT, None, &dir, changes);
        } else {
            // Other users share this loopback, and must not borrow the person's credentials.
            let password = approvald_sdk::new_id();
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).at("the loopback")?;
            let port = listener.local_addr().at("the loopback")?.port();
            variables::proxy(dirs, spec, port, Some(&password), &dir, changes);
            layout.gateway_port = Some(port);
            let entrance = Entrance::Proxy { listener, password: Some(password) };
            outlet.serve(|| vec![entrance]).at("the gateway")?;
        }
        Ok(outlet)
    }

    /// Starts to serve in the sandbox's own network. Call it while the backend builds the sandbox.
    pub fn open(&self, network: &Network) {
        let entrances = || {
            // This fails only if the sandbox has not started, which says why by itself.
            let proxy = network.listen((Ipv4Addr::LOCALHOST, PORT).into());
            let mut entrances =
                Vec::from_iter(proxy.map(|listener| Entrance::Proxy { listener, password: None }));
            for registry in &self.registries {
                // The machine may have no IPv6.
                let listeners =
                    loopback(registry.port).into_iter().flat_map(|it| network.listen(it));
                entrances.extend(listeners.map(|it| Entrance::Registry(it, registry.clone())));
            }
            entrances
        };
        if let Err(cause) = self.serve(entrances) {
            self.keeper.note(format!("The gateway could not start: {cause}."));
        }
    }

    /// `entrances` may have to wait for the sandbox, so all else is done first.
    fn serve(&self, entrances: impl FnOnce() -> Vec<Entrance>) -> io::Result<()> {
        let mut serving = self.serving.lock().unwrap_or_else(PoisonError::into_inner);
        let authority = Authority::new()?;
        variables::write_roots(&authority, &self.settings, &self.dir)?;
        let network = Arc::new(SystemNetwork);
        let gateway = Gateway::new(authority, self.settings.clone(), self.keeper.clone(), network);
        *serving = Some(Arc::new(gateway).serve(entrances())?);
        Ok(())
    }

    /// What went wrong besides refusals, as sentences.
    pub fn problems(&self) -> Vec<String> {
        self.keeper.problems()
    }
}

/// Makes the tool find `copy`, which is written to `file`, in place of the person's own settings.
fn show_copy(
    copy: &SettingsCopy,
    file: &Path,
    spec: &SandboxSpec,
    layout: &mut Layout,
    changes: &mut Changes,
) -> io::Result<()> {
    let real = layout::real(&copy.path).unwrap_or_else(|| copy.path.clone());
    let is_opened = spec.opened.paths().any(|path: &PathBuf| *path == copy.path || *path == real);
    if is_opened || (layout.shows(&copy.path) && layout.shows(&real) && !copy.differs) {
        return Ok(());
    }
    fs::write(file, &copy.text)?;
    if layout.shows(&real) || matches!(layout.rules.get(&real), Some(Access::Replaced(_))) {
        layout.set(&real, Access::Replaced(file.into()));
    }
    if !CAN_MOUNT {
        changes.extend(copy.variable.map(|name| (name.into(), Some(file.into()))));
        return Ok(());
    }
    for path in [&copy.path, &real] {
        layout.link_if_hidden(path, file);
    }
    Ok(())
}
