//! Stands in for the watcher on macOS. FSEvents reports changes some time after they were made, so
//! a snapshot could not be sure to have heard of them all. Each snapshot walks the work tree there.

use std::{fs::File, path::Path};

use super::report::Report;
use crate::scope::Limits;

#[derive(Debug)]
pub(crate) enum Watcher {}

impl Watcher {
    pub fn start(_: &Limits) -> Option<Self> {
        None
    }

    pub fn watch(&self, _: &File, _: &Path) {
        match *self {}
    }

    pub fn is_broken(&self) -> bool {
        match *self {}
    }

    pub fn take(&self) -> Report {
        match *self {}
    }
}
