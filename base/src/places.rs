//! One answer to "what is this path?", for the judge, the sandbox and undo.
//!
//! [`Places`] gives the answers. It does no I/O: most of them follow from the path alone, and
//! [`Places::reading`] asks the rest of its caller's [`Lookups`].
//!
//! Paths are absolute, with symbolic links resolved. A rule that guards a path holds under every
//! spelling by which some file system reaches it. A rule that frees a path holds only for its
//! exact spelling.

mod agents;
mod area;
mod classifier;
mod homes;
mod names;
pub mod path;
mod reading;
mod secrets;
mod spelling;
mod system;
#[cfg(test)]
mod tests;
pub mod toolchains;
mod workspace;
mod writing;

pub use self::{
    area::Area,
    classifier::{Content, Lookups, Places},
    homes::{MovedDir, SECRET_HOME_PATHS},
    names::{
        DEPENDENCY_FOLDERS, PROJECT_CONFIG_NAMES, has_config_name, has_secret_name, is_git_config,
        is_secret_file_name, is_secret_variable,
    },
    reading::Reading,
    secrets::Secrecy,
    system::{Device, PRIVATE_SYSTEM_PATHS, SECRET_SYSTEM_PATHS},
    workspace::Workspace,
};
