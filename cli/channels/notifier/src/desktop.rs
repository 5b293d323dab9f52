//! A desktop on which dialogs can be shown.

use std::{collections::BTreeMap, ffi::OsString, path::PathBuf};

use approvald_sdk::Home;

use crate::program::Program;

/// A desktop that can be reached, and the program that draws on it.
#[derive(Clone)]
pub struct Desktop {
    pub program: &'static Program,
    pub path: PathBuf,
    /// All that the program gets of an environment.
    pub environment: BTreeMap<&'static str, OsString>,
}

impl PartialEq for Desktop {
    fn eq(&self, other: &Self) -> bool {
        self.path == other.path && self.environment == other.environment
    }
}

/// Whether this is the person's everyday daemon. One with a home of its own, as in a test, must not
/// put dialogs on a desktop that it was not started on.
pub fn is_default_home(home: &Home) -> bool {
    let account = Home::of_account().and_then(|account| account.user_home());
    home.config_dir() != home.state_dir()
        && matches!((home.user_home(), account), (Ok(ours), Ok(theirs)) if ours == theirs)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_private_home_never_borrows_the_accounts_desktop() {
        assert!(is_default_home(&Home::of_account().unwrap()));
        assert!(!is_default_home(&Home::at("/tmp/private")));
        assert!(!is_default_home(&Home::split("/tmp/c", "/tmp/s").for_user("/tmp/private")));
    }
}
