//! The gate to the workspace's secret files.
//!
//! Each has a stand-in with its size, mode and time, and with no content. The guard holds any attempt
//! to open one. After an allow the stand-in is filled, so a program that has looked at the file
//! before opening it, as `cp` does, finds it to be the same file.

use std::{
    collections::HashMap,
    fs::{self, File, Metadata},
    io,
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use approvald_base::{file::read_without_links, gates::Need};
use approvald_redact::{MAX_CONTENT_BYTES, secret_values};
use approvald_sdk::Outcome;
use approvald_terminal::LaterSecrets;

use super::keeper::Gates;
use crate::{
    classifier::Classifier,
    layout::{Access, Layout},
    spec::SandboxSpec,
};

/// So many secrets get a stand-in of their own, or have their values masked from the start.
const MAX_PREPARED: usize = 64;
/// Where no open can be held, so many are asked for before the command starts.
const MAX_ASKED_UP_FRONT: usize = 4;
/// Each value that is masked slows the command's output down.
const MAX_VALUES_OF_FILE: usize = 200;
/// A larger file is not copied into the sandbox.
const MAX_BYTES: u64 = 256 << 20;

/// The secret files of one run. Any thread may use it.
#[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux has a guard"))]
pub(crate) struct SecretFiles {
    gates: Arc<Gates>,
    /// The values that must not show in the command's output.
    pub masks: LaterSecrets,
    /// The guard has to hold every open, since some file is behind this gate.
    pub holds_opens: bool,
    stand_ins: HashMap<PathBuf, StandIn>,
    any_opened: AtomicBool,
}

struct StandIn {
    name: PathBuf,
    file: File,
    is_filled: AtomicBool,
}

#[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux has a guard"))]
impl SecretFiles {
    /// Gives the secrets that `layout` covers their stand-ins or, where no open can be held, asks
    /// for the `.env` files at once. A program that cannot open one tends to go on without it.
    pub fn prepare(spec: &SandboxSpec, layout: &mut Layout, gates: Arc<Gates>) -> Self {
        let mut secrets: Vec<&PathBuf> = spec.files.secrets.iter().collect();
        secrets.retain(|path| spec.in_workspace(path) && !spec.only_searches);
        secrets.sort_by_cached_key(|path| (!is_dotenv(path), path.components().count()));
        let (open, shut): (Vec<&PathBuf>, Vec<_>) =
            secrets.into_iter().partition(|path| !path.is_symlink() && layout.shows(path));
        let is_guarded = spec.backend.capabilities.guards_files;
        let mut this = Self {
            gates,
            masks: LaterSecrets::default(),
            holds_opens: is_guarded && !shut.is_empty(),
            stand_ins: HashMap::new(),
            any_opened: AtomicBool::new(!open.is_empty()),
        };
        for path in open.into_iter().chain(&spec.files.committed_secrets).take(MAX_PREPARED) {
            this.mask_values_of(path);
        }
        let unreadable = Access::Replaced(layout.stand_ins.unreadable());
        let mut files = shut;
        files.retain(|path| spec.has_gates && layout.rules.get(*path) == Some(&unreadable));
        files.truncate(MAX_PREPARED);
        if !files.is_empty() {
            let classifier = Classifier::of(spec);
            files.retain(|path| classifier.has_gate(path));
        }
        if is_guarded {
            for (number, path) in files.into_iter().enumerate() {
                // If it cannot be made, the file keeps the stand-in that nobody can open.
                if let Ok(stand_in) = StandIn::create(layout.stand_ins.gated(number), path) {
                    layout.set(path, Access::Replaced(stand_in.name.clone()));
                    this.stand_ins.insert(path.clone(), stand_in);
                }
            }
        } else if spec.runs_code {
            for path in files.into_iter().filter(|it| is_dotenv(it)).take(MAX_ASKED_UP_FRONT) {
                if !this.gates.has_unanswered() && this.ask(path) {
                    this.mask_values_of(path);
                    layout.set(path, Access::Read);
                }
            }
        }
        this
    }

    /// Whether the command may read the secret at `path`. It blocks while a card waits.
    pub fn ask(&self, path: &Path) -> bool {
        let is_allowed = self.gates.ask(&Need::SecretFile(path.into()));
        self.any_opened.fetch_or(is_allowed, Ordering::SeqCst);
        is_allowed
    }

    /// Whether the command has been given any secret file.
    pub fn any_opened(&self) -> bool {
        self.any_opened.load(Ordering::SeqCst)
    }

    /// Notes that `path` stays shut, for a reason other than an answer.
    pub fn refuse(&self, path: &Path, why: &str) {
        self.gates.refuse(&Need::SecretFile(path.into()), Outcome::Unspecified, why);
    }

    /// What the allowed secret at `path` holds now. Its values are masked from here on.
    pub fn content(&self, path: &Path) -> io::Result<(Vec<u8>, Metadata)> {
        let (bytes, found) = read_without_links(path, MAX_BYTES)?;
        self.mask_values_in(&bytes);
        Ok((bytes, found))
    }

    /// Whether the secret at `path` has a stand-in of its own.
    pub fn has_stand_in(&self, path: &Path) -> bool {
        self.stand_ins.contains_key(path)
    }

    /// Masks the values of the allowed secret at `path`, and copies it into its stand-in, if any.
    pub fn fill(&self, path: &Path) -> io::Result<()> {
        let (bytes, found) = self.content(path)?;
        let Some(stand_in) = self.stand_ins.get(path) else { return Ok(()) };
        stand_in.file.write_all_at(&bytes, 0)?;
        stand_in.resemble(bytes.len() as u64, &found)?;
        stand_in.is_filled.store(true, Ordering::SeqCst);
        Ok(())
    }

    /// Keeps a stand-in that has been filled in step with its file.
    pub fn refresh(&self, path: &Path) {
        if self.stand_ins.get(path).is_some_and(|it| it.is_filled.load(Ordering::SeqCst)) {
            // A file that has gone again is no news to the command.
            let _ = self.fill(path);
        }
    }

    /// The secret whose stand-in lies at `name`, if that is still without content.
    pub fn unfilled_at(&self, name: &Path) -> Option<&Path> {
        let (path, stand_in) = self.stand_ins.iter().find(|(_, it)| it.name == name)?;
        (!stand_in.is_filled.load(Ordering::SeqCst)).then_some(path)
    }

    fn mask_values_of(&self, path: &Path) {
        if let Ok((bytes, _)) = read_without_links(path, MAX_CONTENT_BYTES as u64) {
            self.mask_values_in(&bytes);
        }
    }

    fn mask_values_in(&self, bytes: &[u8]) {
        let text = String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_CONTENT_BYTES)]);
        for value in secret_values(&text).into_iter().take(MAX_VALUES_OF_FILE) {
            self.masks.add(value.as_bytes().to_vec().into());
        }
    }
}

impl StandIn {
    fn create(name: PathBuf, original: &Path) -> io::Result<Self> {
        let found = fs::symlink_metadata(original)?;
        let file = File::options().write(true).create_new(true).mode(0o600).open(&name)?;
        let stand_in = Self { name, file, is_filled: AtomicBool::new(false) };
        stand_in.resemble(found.len(), &found)?;
        Ok(stand_in)
    }

    fn resemble(&self, length: u64, original: &Metadata) -> io::Result<()> {
        self.file.set_len(length)?;
        self.file.set_permissions(original.permissions())?;
        self.file.set_modified(original.modified()?)
    }
}

fn is_dotenv(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".env"))
}
