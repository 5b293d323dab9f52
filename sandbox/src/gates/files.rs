//! The gates of one run that have to do with its files and variables.

use std::{collections::BTreeMap, ffi::OsString, sync::Arc};

use super::{drafts::Drafts, keeper::Gates, secrets::SecretFiles, variables};
use crate::{layout::Layout, spec::SandboxSpec, user_dirs::UserDirs};

/// The supervisor shares these with its guard.
pub(crate) struct FileGates {
    pub secrets: SecretFiles,
    pub drafts: Drafts,
    /// The withheld variables that the command gets after all.
    pub variables: BTreeMap<OsString, OsString>,
}

impl FileGates {
    /// Asks for all that has to be known before the command starts, and adapts `layout` to it.
    pub fn prepare(
        spec: &SandboxSpec,
        dirs: &UserDirs,
        layout: &mut Layout,
        gates: &Arc<Gates>,
    ) -> Self {
        let secrets = SecretFiles::prepare(spec, layout, gates.clone());
        Self {
            variables: variables::ask(spec, dirs, gates, &secrets.masks),
            drafts: Drafts::new(layout.stand_ins.drafts(), gates.clone()),
            secrets,
        }
    }

    /// Whether the command has been given a secret, of which whatever it makes may hold a copy.
    pub fn gave_secret(&self) -> bool {
        self.secrets.any_opened() || !self.variables.is_empty()
    }
}
